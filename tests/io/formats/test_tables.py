"""Text tables as people have them, and as they are written."""

import csv
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import voxwave
from support import corpus
from voxwave import DTypeError, FormatError, ShapeError, VoxwaveWarning

pytestmark = pytest.mark.usefixtures("here")
NAN = np.nan


def read(text, encoding="utf-8", **options):
    Path("in.csv").write_bytes(text.encode(encoding))
    return voxwave.read("in.csv", **options)


def copied(text, name="out.csv", **options):
    voxwave.write(name, read(text, **options))
    return Path(name).read_text()


@pytest.mark.parametrize(
    "text",
    [
        "t,é\n0,1.5\n1,\n2,-3e-2\n",
        "t,é\r\n0,1.5\r\n1,NA\r\n2,-0.03",
        "t,é\r0,1.5\r1,nan\r2,-0.03\r",
        '\ufeff"t","é"\n"0","1.5"\n"1",""\n"2","-0.03"\n',
        "t;é\n0;1,5\n1;#N/A\n2;-0,03\n",
        'sep=,\nt,é\n0,"1,5"\n1,-\n2,"-0,03"\n',
        "t\té\n0\t1,5\n1\t\n2\t−0,03\n",
        "  t     é\n  0   1.5\n  1   NaN\n  2 -.03  \n",
        "t é\n0 1,5\n1 null\n2 -0,03\n",
        "t|é\n0|+1.5\n1|?\n2|-3D-2\n",
        "t , é\n0 , 1.5\n1 , \n2 , -0.03\n",
        "t,é,\n0,1.5,\n1,,\n2,-0.03,\n,,\n",
        "t,é\n0,1.5,\n1,,\n2,-0.03,\n",
        "Run 7\n\nt,é\n\n0,1.5\n  \n1,\n,\n2,-0.03\n\n",
        "Run 7,\nRate,1000\n,\nt,é\n0,1.5\n1,\n2,-0.03\n",
        "# one, two\nt,é\n0,1.5\n#0.5,9\n1,\n% it's 5\" long\n2,-0.03\n# end\n",
        't, "é"\n-, -\n0, "1.5"\n1, \n2, -0.03\n',
        "# t é\n0 1.5\n1 nan\n2 -0.03\n",
    ],
)
def test_every_spelling_gives_the_clean_table(text):
    assert copied(text) == "t,é\n0,1.5\n1,nan\n2,-0.03\n"


def test_the_coordinates_unit_moves_from_the_row_of_units_to_its_name():
    assert copied("t,é\ns,mV\n0,1.5\n1,\n2,-0.03\n") == "t (s),é\n0,1.5\n1,nan\n2,-0.03\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8-sig"])
def test_encodings(encoding):
    assert read("t,°C €\n0,1\n1,2\n", encoding).names == ("°C €",)


@pytest.mark.parametrize(
    "cells",
    [
        "2024-02-01|2024-02-13",
        "20240201|20240213",
        "2024/2/1|2024/2/13",
        "01/02/2024|13/02/2024",
        "2/1/24|2/13/24",
        "01.02.2024|13.02.2024",
        "Feb-1-2024|Feb-13-2024",
        "1 February 2024|13 FEB 2024",
        '"Thu, Feb 1st, 2024"|"February 13, 2024"',
        "01-Feb-24|13-Feb-24",
        "2024-02-01 00:00|2024-02-13T00:00:00.000",
        "2/1/2024 12:00 AM|2/13/2024 0:00",
    ],
)
def test_dates_come_back_as_dates(cells):
    text = "when,v\n" + "".join(f"{cell},1\n" for cell in cells.split("|"))
    assert copied(text) == "when,v\n2024-02-01,1\n2024-02-13,1\n"


@pytest.mark.parametrize(
    "cells",
    [
        "2024-02-01T10:00:00.250|2024-02-01T10:00:00.500",
        "2024-02-01T10:00:00.000000001|2024-02-01T10:00:00.000000002",
        "2024-02-01T23:00:00+05:30|2024-02-02T00:00:00+05:30",
        "2024-02-01T00:00:00Z|2024-02-02T00:00:00Z",
        "1600-01-01|2500-01-01",
        "09:59:59.500|25:00:00.000",
        "1700000000000000001|1700000000000000002",
    ],
)
def test_a_coordinate_keeps_every_digit(cells):
    text = "t,v\n" + "".join(f"{cell},1\n" for cell in cells.split("|"))
    assert copied(text) == text


def test_a_change_of_zone_does_not_move_the_clock():
    table = read("t,v\n2024-03-31T01:00+01:00,1\n2024-03-31T03:00+02:00,2\n")
    assert np.diff(table.coordinate) == np.timedelta64(1, "h")


def test_what_is_ambiguous_names_the_option_that_settles_it():
    dates, thousands = "t,v\n01/02/2024,1\n02/02/2024,2\n", 't,v\n0,"1,234"\n1,5\n'
    with pytest.raises(FormatError, match=r"line 2.*01/02/2024.*--dates"):
        read(dates)
    assert str(read(dates, dates="mdy").coordinate[0]).startswith("2024-01-02")
    with pytest.raises(FormatError, match=r"line 2.*--decimal"):
        read(thousands)
    assert [read(thousands, decimal=mark).data[0] for mark in ("point", "comma")] == [1234, 1.234]
    assert read("t;v\n0;1.234,5\n1;2\n").data[0] == 1234.5
    with pytest.warns(VoxwaveWarning, match="decimal marks"):
        assert read("v\n1,5\n2,25\n").data.tolist() == [1.5, 2.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,v\n# c\n0,1\n\n1,abc\n2,3\n", "line 5, column 'v': 'abc' is not a number"),
        ("t,v\n0,1..2\n1,2\n2,3\n", "line 2"),
        ("t,v\noops,1\n1,2\n2,3\n", "line 2"),
        ("0,oops\n1,2\n2,3\n", "line 1"),
        ("t,v\n0,1\n1,0x10\n2,3\n", "line 3"),
        ("t,v\n0,1\n1\n2,3\n", "line 3 has 1 cells"),
        ("t,v\n0,1\n1,2,5\n2,3\n3,4\n", "line 3 has 3 cells"),
        ("t,v\n0,1,5\n1,2,5\n", "line 1 has 2 names for 3"),
        ("t,v\n2023-02-28,1\n2023-02-29,2\n", "line 3.*not a date"),
        ('t,v,s\n0,1,"a\n1,2,b\n', "line 2"),
        ('t,v,s\n0,1,"a\n1,2,b\n2,3,"d"\n3,4,e\n', "line 2"),
        ("# nothing\n", "no table"),
    ],
)
def test_a_fault_is_reported_with_its_line(text, message):
    with pytest.raises(FormatError, match=message):
        read(text)


def test_prose_is_not_a_table():
    Path("scan.tif").write_text("<html>\n<body>Not found</body>\n</html>\n")
    with pytest.raises(FormatError, match="no table of numbers"):
        voxwave.read("scan.tif")


def test_which_column_is_the_coordinate():
    assert read("Time (ms),v\n2,1\n1,2\n3,3\n").coordinate_name == "Time (ms)"
    assert read("a,b\n2,1\n1,2\n3,3\n").shape == (3, 2)
    assert read("t\n1\n2\n").coordinate is None
    for text in "a,b\n1,5\n2,6\n", "2,5\n1,6\n":
        with pytest.warns(VoxwaveWarning, match="taken as the coordinate"):
            assert read(text).data.tolist() == [5, 6]
        assert read(text, coordinate="none").shape == (2, 2)
        assert read(text, coordinate=1).coordinate.tolist() == [5, 6]
    with pytest.raises(ShapeError, match=r"no column 'c'.*'a', 'b'"):
        read("a,b\n1,2\n", coordinate="c")
    with pytest.raises(DTypeError, match="neither numbers nor dates"):
        read("a,b\nx,2\n", coordinate="a")


def test_columns_and_rows_can_be_chosen():
    text = "t,a,junk,b,s\n0,1,x,2,p\n1,3,7,4,q\n2,5,8,6,r\n"
    assert copied(text, columns="b,s,a", slice="t=1:") == "t,b,s,a\n1,4,q,3\n2,6,r,5\n"
    assert read(text, columns="t").data.tolist() == [0, 1, 2]


def test_headers_of_numbers():
    assert read("t,400,410\n0,1,2\n1,3,4\n").names == ("400", "410")
    assert read("400,410\n9,2\n9,4\n", header=1).names == ("400", "410")


def test_an_empty_row_is_a_gap_where_rows_have_no_position():
    np.testing.assert_array_equal(read("a,b\n1,2\n,\n1,3\n,\n").data, [[1, 2], [NAN] * 2, [1, 3]])
    np.testing.assert_array_equal(read('a\n1\n""\n3\n').data, [1, NAN, 3])


@pytest.mark.parametrize("header", ["", "a b"])
@pytest.mark.parametrize(("gaps", "numbers"), [(1, 0), (3, 0), (500, 2)])
def test_columns_between_spaces_may_start_with_only_nan(header, gaps, numbers):
    values = np.vstack([np.full((gaps, 2), NAN), np.ones((numbers, 2))])
    np.savetxt("in.txt", values, header=header, comments="")
    np.testing.assert_array_equal(voxwave.read("in.txt", coordinate="none").data, values)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.txt"])
@given(arrays(np.float64, st.tuples(st.integers(1, 9), st.integers(2, 4))))
def test_numbers_round_trip_exactly(name, values):
    voxwave.write(name, values)
    by_numpy = np.loadtxt(name, delimiter="," if name == "out.csv" else None, ndmin=2)
    for result in by_numpy, voxwave.read(name, coordinate="none").data:
        np.testing.assert_array_equal(result, values)
        assert (np.signbit(result) == np.signbit(values))[values == 0].all()


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n9007199254740993,1\n9007199254740993,-2\n",
        "a,b\n18446744073709551615,0.1\n18446744073709551615,nan\n",
        "a,b\n1,9007199254740993\n1,nan\n",
        "t,v\n",
        "0,nan\nnan,nan\n",
        "t,z_real,z_imag\n0,1,-2\n1,0.5,3\n",
        'label,t,v\n"a,b",5,1\n"say ""hi""\nagain",5,2\n 007 x,5,3\n',
    ],
)
def test_a_copy_is_the_same_text(text):
    assert copied(text) == text


def test_text_cannot_become_a_formula():
    cells = ["=1+1", "@SUM(A1)", "+x", "-x", "-", "-5", "plain"]
    voxwave.write("out.csv", voxwave.Table({"=name": cells, "v": np.zeros(7)}))
    with open("out.csv", newline="") as file:
        first = [row[0] for row in csv.reader(file)]
    assert first == ["'=name", "'=1+1", "'@SUM(A1)", "'+x", "'-x", "-", "-5", "plain"]


def test_a_structured_array_is_a_table():
    np.save(
        "in.npy",
        np.array([(0, 1.5, "a"), (2, 2.5, "b")], "i4,>f4,U1").view(
            [("time", "i4"), ("v", ">f4"), ("s", "U1")]
        ),
    )
    table = voxwave.read("in.npy")
    assert (table["time"].tolist(), table["v"].tolist()) == ([0, 2], [1.5, 2.5])
    with pytest.warns(VoxwaveWarning) as caught:
        voxwave.write("out.npy", table)
    assert ["'s'" in str(caught[0].message), "'time'" in str(caught[1].message)] == [True, True]


@pytest.mark.filterwarnings("ignore:.*'t' names no unit")
def test_lengths_follow_the_coordinate():
    values = np.random.default_rng(0).random(50)
    for name, step, sigma in ("t", 0.25, "500ms"), ("t (ms)", 4, "0.008s"), ("x [um]", 1, "2um"):
        table = voxwave.Table({name: np.arange(50) * step, "v": values, "note": ["a"] * 50})
        result = voxwave.smooth(table, sigma)
        np.testing.assert_allclose(result["v"], voxwave.smooth(values, 2))
        assert (result[name] == table[name]).all() and result["note"][0] == "a"


def test_filtering_on_an_uneven_coordinate_is_refused():
    with pytest.raises(ShapeError, match=r"unevenly.*interp"):
        voxwave.smooth(voxwave.Table({"t": [0, 1, 3, 4, 5], "v": [1, 2, 3, 4, 5]}), "1s")


@pytest.mark.parametrize(
    ("name", "shape", "first", "missing"),
    [
        ("co2", (2284,), "1958-03-29", 59),
        ("elec_equip", (257,), "1995-01-01", 0),
        ("elnino", (61, 12), "1950", 0),
        ("sunspots", (309,), "1700", 0),
    ],
)
def test_public_tables(name, shape, first, missing):
    table = voxwave.read(corpus(f"csv/{name}.csv"))
    expected = np.genfromtxt(corpus(f"csv/{name}.csv"), delimiter=",", skip_header=1)[:, 1:]
    np.testing.assert_array_equal(table.data, expected.reshape(shape))
    assert str(table.coordinate[0]).startswith(first) and np.isnan(table.data).sum() == missing
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        voxwave.smooth(table, 2, nan="fill", truncate=8)
    assert not caught


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t;a;b\n0;1.234;2,5\n1;998;3,5\n", "t,a,b\n0,1234,2.5\n1,998,3.5\n"),
        ('v\n""\n3\n""\n', "v\nnan\n3\nnan\n"),
        ("v\n+9007199254740993\n2.0\n", "v\n9007199254740993\n2\n"),
        ("t,v\n9999-12-31 00:00:00.0000000,1\n", "t,v\n9999-12-31,1\n"),
        ("t,v\n23:59:59,1\n00:00:01,2\n", "t,v\n23:59:59,1\n24:00:01,2\n"),
        ("Date,Time,v\n13.01.2024,10:00:00,1\n", "Date,v\n2024-01-13T10:00:00,1\n"),
        ('t, s, v\n0, "a, b,\ne, f", 1\n', 't,s,v\n0,"a, b,\ne, f",1\n'),
        ("%RH,T\n5,1\n5,2\n", "%RH,T\n5,1\n5,2\n"),
    ],
)
def test_what_loggers_and_spreadsheets_write(text, expected):
    assert copied(text) == expected


def test_rows_of_words_below_a_given_header_are_skipped():
    text = "TOA5,site\nTIMESTAMP,T\nTS,degC\n,Avg\n2024-01-01,1\n2024-01-02,2\n"
    assert copied(text, header=2) == "TIMESTAMP,T\n2024-01-01,1\n2024-01-02,2\n"


def test_two_fields_of_a_clock_may_mislead():
    with pytest.warns(VoxwaveWarning, match="hours and minutes"):
        read("t,v\n00:58,1\n00:59,2\n")
