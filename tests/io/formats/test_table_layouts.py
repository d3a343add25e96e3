"""Tables as loggers, oscilloscopes and spreadsheets write them."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxwave
from support import call_here, case, corpus
from voxwave import FormatError, VoxwaveWarning

pytestmark = pytest.mark.usefixtures("here")


def read(text, **options):
    Path("in.csv").write_text(text, "utf-8")
    return voxwave.read("in.csv", **options)


def copied(text, **options):
    voxwave.write("out.csv", read(text, **options))
    return Path("out.csv").read_text("utf-8")


def hours(*stamps):
    return [np.datetime64(stamp) for stamp in stamps]


@pytest.mark.parametrize("mark", ["########", "#SPILL!", "#REF!", "#NAME?", "#WERT!", "Err:502"])
def test_a_spreadsheets_error_is_a_missing_value_but_no_position(mark):
    np.testing.assert_array_equal(read(f"v\n1\n{mark}\n3\n").data, [1, np.nan, 3])
    np.testing.assert_array_equal(read(f"a,b\n5,1\n{mark},2\n1,3\n7,4\n")["b"], [1, 2, 3, 4])
    for name in "t", "depth":
        with pytest.raises(FormatError, match=r"line 3.*--coordinate none"):
            read(f"{name},v\n0,1\n{mark},2\n2,3\n")
    assert read(f"t,v\n0,1\n{mark},2\n2,3\n", coordinate="none")["v"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "t,a,b\n0,1,2\n# later\n########\n########,,\n1,3,4\n",
        "t a b\n0 1 2\n### run 2\n1 3 4\n",
        "t,a,b\n0,+ 1,+ 2\n1,+  3,+ 4\n",
        '"TOA5","Field","CR1000","1"\n"t","a","b"\n'
        '"TS","Volts","Deg C"\n"","Min","Avg"\n0,1,2\n1,3,4\n',
        "t,a,b,Start,Increment,\nSequence,Volt,Volt,-4e-06,1e-06\n0,1,2,\n1,3,4,\n",
        "Model,X1,\nRate,100,Hz\n\nt,a,b\n0,1,2\n1,3,4\n",
        "#t a b\n#s m/s hPa\n0 1 2\n1 3 4\n",
        "# made by hand\n# t,a,b\ns,V,V\n0,1,2\n1,3,4\n",
        "t,a,b,,Model,X1\n0,1,2,,Rate,100\n1,3,4\n",
        "t,a,b,note\n0,1,2\n1,3,4\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*4 names for 3")
def test_what_surrounds_the_data_is_passed_over(text):
    first = "t (s)" if re.search(r"^#?s[ ,]", text, re.MULTILINE) else "t"
    assert copied(text) == f"{first},a,b\n0,1,2\n1,3,4\n"


def test_settings_to_the_left_of_the_data_are_passed_over():
    settings = ["Record Length,6", "Sample Interval,0.5", "Source,CH1", ",", ",", ","]
    text = "".join(f"{left},,{n / 2},{n * n},\n" for n, left in enumerate(settings))
    assert read(text, coordinate="none").data.tolist() == [[n / 2, n * n] for n in range(6)]


def test_of_two_rows_of_words_the_first_names_the_columns():
    with pytest.warns(VoxwaveWarning, match="line 1 is taken as the header"):
        assert read("left,right,up\nfoo,qux,baz\n5,1,2\n1,3,4\n7,0,0\n").names == (
            "left",
            "right",
            "up",
        )
    assert read("left,right\nfoo,bar\n5,1\n1,3\n7,0\n", header=2).names == ("foo", "bar")


@given(st.lists(st.booleans(), min_size=2, max_size=9))
def test_a_row_may_lack_its_last_text(has_note):
    has_note = [*has_note, True]
    rows = "".join(f"{n},{2 * n}{',ok' * has}\n" for n, has in enumerate(has_note))
    table = read(f"t,v,note\n{rows}")
    assert table["v"].tolist() == [2 * n for n in range(len(has_note))]
    assert table["note"].tolist() == ["ok" * has for has in has_note]


def test_numbers_count_the_files_own_columns():
    assert read("time,,a,b\n0,,1,10\n1,,3,30\n", columns=2).names == ("a",)


@pytest.mark.parametrize("first", ["1|2", "shed|shed"])
def test_dates_after_row_numbers_or_text_are_the_coordinate(first):
    a, b = first.split("|")
    table = read(f'"#","When","Temp"\n{a},03/14/24 11:00 AM,10\n{b},03/14/24 12:00 PM,12\n')
    assert list(table.coordinate) == hours("2024-03-14T11", "2024-03-14T12")
    assert table["Temp"].tolist() == [10, 12]


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ("YY,MM,DD,hh,mm", "24,2,29,23,30", "24,3,1,0,0"),
        ("Day,Month,Year,Hour,Minute,Second", "29,Feb,2024,23,30,0", "1,Mar,2024,0,0,0"),
        ("year,doy,hhmm", "2024,60,2330", "2024,60,2400"),
        ("site,year,month,day,time", "A,2024,2,29,23:30", "A,2024,3,1,00:00"),
        ("n,day,clock", "1,2024-02-29,23:30:00", "2,2024-03-01,00:00:00"),
        ("time,tz", "2024-02-29 18:30,EST", "2024-02-29 20:00,EDT"),
        ("date,time,zone", "2024-03-01,00:30,+01:00", "2024-03-01,05:30,+05:30"),
    ],
)
def test_several_columns_are_one_time(names, first, second):
    for options in {}, {"columns": "v"}:
        table = read(f"{names},v\n{first},1.5\n{second},2.5\n", **options)
        assert list(table.coordinate) == hours("2024-02-29T23:30", "2024-03-01")
        assert table["v"].tolist() == [1.5, 2.5]


def test_the_parts_of_a_date_can_still_be_asked_for():
    text = "year,month,v\n2023,12,1\n2024,1,2\n"
    assert list(read(text).coordinate) == hours("2023-12-01", "2024-01-01")
    assert read(text, coordinate="none").names == ("year", "month", "v")
    assert read(text, columns="month").data.tolist() == [12, 1]


def test_missing_adds_marks_and_the_message_names_it():
    text = "t,a,b\n0,MM,-999.00\n1,2,***\n2,3,4\n"
    with pytest.raises(FormatError, match="--missing=MM"):
        read(text)
    data = read(text, missing="mm,***,-999").data
    np.testing.assert_array_equal(data, [[np.nan, np.nan], [2, np.nan], [3, 4]])


@pytest.mark.parametrize("cells", ["1.5 kg|2 kg|3 kg", "5%|7%|9%", "<0.1|<0.1|<0.2", "M|M|4"])
def test_a_column_that_looks_numeric_but_is_text_gets_a_warning(cells):
    with pytest.warns(VoxwaveWarning, match="'w' looks numeric"):
        read("t,v,w\n" + "".join(f"{n},1,{cell}\n" for n, cell in enumerate(cells.split("|"))))


@pytest.mark.parametrize(
    ("name", "sigma"), [("YEAR", "2yr"), ("days", "48h"), ("Elapsed hrs", "2h")]
)
@pytest.mark.filterwarnings("ignore:.*taken as the coordinate")
def test_a_coordinate_that_is_named_after_a_unit_has_it(name, sigma):
    table = read(f"{name},v\n" + "".join(f"{n},{n * n % 7}\n" for n in range(30)))
    np.testing.assert_allclose(voxwave.smooth(table, sigma).data, voxwave.smooth(table, 2).data)


@pytest.mark.parametrize(
    "line",
    [
        "smooth --sigma 2s",
        "interp --step 2s",
        "convert --slice t=1s:3s",
        "reduce --op mean --bin 2s",
    ],
)
def test_seconds_that_are_only_assumed_are_said(line):
    for header, is_assumed in ("t,v", True), ("t (s),v", False), ("t,v\ns,V", False):
        Path("in.csv").write_text(header + "".join(f"\n{n / 2},{n}" for n in range(10)))
        status, messages = call_here(f"{line} in.csv -o out.csv")
        assert (status, "taken as seconds" in messages) == (0, is_assumed)


@pytest.mark.parametrize(
    "line",
    [
        "smooth --sigma 20ms",
        "interp --step 5ms",
        "interp --at 25ms",
        "convert --slice t=10ms:30ms",
        "convert --slice t=10ms..30ms",
        "reduce --op mean --bin 20ms",
    ],
)
def test_a_coordinate_without_a_unit_gets_it_from_the_spacing_that_is_hinted(line):
    rows = "".join(f"\n{10 * n},{n * n}" for n in range(10))
    Path("bare.csv").write_text(f"t,v{rows}")
    Path("named.csv").write_text(f"t (ms),v{rows}")
    status, messages = call_here(f"{line} bare.csv -o out.csv")
    assert status and (hint := re.search("--spacing .*", messages))
    assert call_here(f"{line} bare.csv -o out.csv {hint[0]}") == (0, "")
    assert call_here(f"{line} named.csv -o expected.csv") == (0, "")
    assert Path("out.csv").read_text() == Path("expected.csv").read_text()


def test_a_gap_does_not_stretch_the_frequencies():
    times = np.delete(np.arange(240), np.s_[100:140])
    table = voxwave.Table({"t": times, "v": np.sin(0.2 * np.pi * times)})
    with pytest.raises(voxwave.ShapeError, match=r"unevenly.*interp --step 1\b"):
        voxwave.fft(table, real=True)
    voxwave.write("in.csv", table)
    assert call_here("interp in.csv --step 1 -o even.csv")[0] == 0
    spectrum = voxwave.fft(voxwave.read("even.csv"), real=True, spectrum="magnitude")
    assert spectrum.coordinate[spectrum.data.argmax()] == pytest.approx(0.1)


def test_one_long_cell_costs_only_its_own_room():
    Path("in.csv").write_text("name\n" + "a\n" * 20_000 + "x" * 50_000 + "\nb\n")
    tracemalloc.start()
    assert call_here("convert in.csv -o out.csv --header 1")[0] == 0
    assert call_here("compare in.csv -o mask.npy --header 1 --text --eq b")[0] == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**27 and np.load("mask.npy").nonzero()[0].tolist() == [20_001]
    assert Path("out.csv").read_text() == Path("in.csv").read_text()


def test_the_tables_of_known_instruments():
    assert call_here(f"interp {case('hobo.csv')} -o out.csv --step 30min") == (0, "")
    assert voxwave.read("out.csv").data[:, 1].tolist() == list(range(10, 17))
    logger = voxwave.read(case("toa5.dat"))
    assert (logger.coordinate_name, *logger.names) == (
        "TIMESTAMP",
        "RECORD",
        "BattV_Min",
        "AirT_Avg",
    )
    buoy = voxwave.read(case("ndbc.txt"), missing="MM")
    np.testing.assert_array_equal(buoy["WSPD"], [6, np.nan, 4, 5])
    assert buoy.coordinate[0] == np.datetime64("2024-03-14T10:10") and buoy.names[0] == "WDIR"
    assert call_here(f"fft {case('rigol.csv')} -o out.csv --real --rate 1e6 --spectrum power") == (
        0,
        "",
    )
    spectrum = voxwave.read("out.csv")
    assert spectrum.coordinate[spectrum["CH1"].argmax()] == 250_000
    assert voxwave.read(case("spaced_sign.csv"))["mass"].tolist() == [0.125, -0.25, 0.5, 0.375]
    spots = voxwave.read(corpus("csv/sunspots.csv"))
    np.testing.assert_allclose(voxwave.smooth(spots, "2yr").data, voxwave.smooth(spots, 2).data)


@pytest.mark.parametrize("title", ["Report,,\n", "Report,,\n,,\n", "Shed\nValues,,\n"])
def test_a_padded_title_is_no_header_where_the_names_start_with_a_hash(title):
    Path("a.csv").write_text(f"{title}#,level,flow\n1,5,7\n2,6,8\n")
    assert voxwave.read("a.csv", coordinate="none")["flow"].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Unit\tV\tV\t\nX0\tnone\t0\t\n***End***\t\t\t\nx\ta\tb\tComment\n", ["a", "b"]),
        ("x-axis\t1\t2\nsecond\tVolt\tVolt\n", ["1", "2"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*has 4 names for 3 columns")
def test_the_names_are_the_row_that_can_be_names(text, names):
    Path("a.tsv").write_text(text + "".join(f"{n}\t{n + 5}\t{n * n}\n" for n in range(9)))
    table = voxwave.read("a.tsv", coordinate=0)
    assert list(table.names) == names and table[names[1]].tolist() == [n * n for n in range(9)]


def test_rows_may_lack_the_last_cells_under_names_that_start_with_a_hash():
    rows = "".join(f"{n},2024-01-{n + 12} 10:00,{n / 2}\n" for n in range(2, 9))
    Path("a.csv").write_text(f'"#",when,v,on,off\n1,2024-01-13 10:00,0.5,Logged,\n{rows}')
    assert voxwave.read("a.csv")["v"].tolist() == [n / 2 for n in range(1, 9)]


def test_dates_after_a_stations_number_are_the_coordinate():
    Path("a.csv").write_text("id,when,v\n7250,2024-01-01T01:51,3\n7250,2024-01-01T02:51,4\n")
    assert voxwave.read("a.csv").coordinate[1] == np.datetime64("2024-01-01T02:51")


@pytest.mark.parametrize(("name", "cell"), [("duration", "01:30"), ("quality", "EST")])
def test_a_column_that_only_looks_like_part_of_the_time_stays(name, cell):
    text = f"date,{name},v\n2024-01-01,{cell},1\n2024-01-02,{cell},2\n"
    Path("a.csv").write_text(text)
    assert call_here("convert a.csv -o b.csv") == (0, "")
    assert Path("b.csv").read_text() == text


def test_numbers_among_the_settings_lead_to_an_option_that_works():
    Path("a.csv").write_text("Serial,Model\n123,7\n\ntime,v\n0,2\n1,3\n2,5\n")
    with pytest.raises(FormatError, match="--header LINE"):
        voxwave.read("a.csv")
    assert voxwave.read("a.csv", header=4)["v"].tolist() == [2, 3, 5]


@pytest.mark.parametrize("mark", [",", "\t", " ", ";"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ('"t"_"v"|"1"_0.5_2|"2"_1_NA|"3"_1.5_4', "t,v|0.5,2|1,nan|1.5,4"),
        ('"x"|"1"_NA|"2"_25|"3"_5', "x|nan|25|5"),
        ('"400"_"500"|"1"_3_2|"2"_1_7|"3"_2_4', "400,500|3,2|1,7|2,4"),
        ('"a"_"s"|"1"_3_"u v"|"2"_1_"w"|"3"_2_"w"', "a,s|3,u v|1,w|2,w"),
        ('"a"_"s"|"g1"_1.5_"u"|"g2"_2_"w"', ",a,s|g1,1.5,u|g2,2,w"),
        ('"a"_"b"|"g1"_1.5_3', ",a,b|g1,1.5,3"),
    ],
)
def test_a_table_from_r_has_no_name_above_its_row_names(lines, expected, mark):
    text = lines.replace("_", mark).replace("|", "\r\n") + "\r\n"
    assert copied(text).splitlines() == expected.split("|")


@pytest.mark.parametrize(
    "text",
    [
        "a,s\ng1,1.5,u\ng2,2,w\n",
        "t,v\n1,1,5\n2,2,5\n",
        "city,rain\nRome,1,5\nOslo,2,25\n",
        "time,v\n1,2.5,0\n2,2.6,0\n",
        "frame\tv\n1\t2.5\t0\n2\t2.6\t0\n",
        "cell_id;mass\nA;1.5;7\nB;2.5;8\n",
        '"a","v"\n"1","2.5","0"\n"2","2.6","0"\n',
    ],
)
def test_a_cell_too_many_is_not_always_a_row_name(text):
    with pytest.raises(FormatError, match="2 names for 3 columns"):
        read(text)


@pytest.mark.parametrize("mark", [",", "\t", " ", ";"])
def test_without_quotes_the_name_that_is_lacking_may_be_the_last(mark):
    text = "site_rain\nRome_1.5_2\nOslo_25_7\n".replace("_", mark)
    with pytest.raises(FormatError, match="2 names for 3 columns"):
        read(text)
    assert read(text, header="none").data.tolist() == [[1.5, 2], [25, 7]]
    assert read(f'""{mark}{text}')["rain"].tolist() == [2, 7]


def test_a_title_above_quoted_numbers_costs_no_column():
    text = '"Voltage trace"\n"1","2.5"\n"2","2.7"\n"3","2.9"\n'
    assert read(text, coordinate="none").data.tolist() == [[1, 2.5], [2, 2.7], [3, 2.9]]


@pytest.mark.parametrize("mark", ["\t", ", "])
def test_names_of_two_words_are_no_row_names(mark):
    text = "site_a_b\nOld Mill_5_3\nLong Lake_2_7\n".replace("_", mark)
    assert copied(text) == "site,a,b\nOld Mill,5,3\nLong Lake,2,7\n"


def test_a_coarse_clock_gives_the_rate_of_the_rows_and_not_its_own():
    times = np.arange(2000) * 10 // 16 * 0.016
    table = read("time (s),v\n" + "".join(f"{time:.3f},1\n" for time in times))
    with pytest.raises(voxwave.ShapeError, match="unevenly") as refusal:
        voxwave.fft(table)
    step = re.search(r"--spacing t=([\d.]+)s", str(refusal.value))[1]
    assert float(step) == pytest.approx(0.01, rel=1e-3)
