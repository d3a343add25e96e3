"""With no option, a table gives the right values, or a message that names what settles it."""

import csv
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import voxwave
from support import call_here
from voxwave import FormatError, ParameterError, ShapeError

pytestmark = pytest.mark.usefixtures("here")
NAN = np.nan


def read(text, saved_as="utf-8", **options):
    Path("in.csv").write_bytes(text.encode(saved_as))
    return voxwave.read("in.csv", **options)


def copied(text, **options):
    voxwave.write("out.csv", read(text, **options))
    return Path("out.csv").read_text("utf-8")


def days(table):
    return [str(day) for day in table.coordinate.astype("M8[D]")]


def dated(cells, **options):
    return read("date,v\n" + "".join(f"{cell},1\n" for cell in cells.split()), **options)


@pytest.mark.parametrize(
    "text",
    [
        "time,zip,well,genotype,v\n0,00501,1E5,+/+,1\n1,01234,007,-/-,2\n",
        "id,v\n001,5\n002,6\n100,7\n",
        "t,sim,v\n0,89014103211118510720,1\n1,5,2\n",
        "t,id,v\n0,007,1\n1,A12,2\n2,12,3\n3,,4\n",
        "t,'=name,v\n0,'=A1,1\n1,''=A1,2\n2,'tis,3\n",
    ],
)
def test_cells_come_out_as_they_went_in(text):
    assert copied(text) == text
    assert call_here("convert in.csv -o a.parquet") == (0, "")
    assert call_here("convert a.parquet -o back.csv") == (0, "")
    assert Path("back.csv").read_text() == text


def test_what_is_escaped_for_spreadsheets_is_read_back_as_it_was():
    cells = ["=1+1", "'=x", "@a", "-x", "+/+", "'+/+", "'"]
    voxwave.write("a.csv", voxwave.Table({"=name": cells, "v": np.zeros(len(cells))}))
    assert voxwave.read("a.csv")["=name"].tolist() == cells
    assert read("g,v\n'+/+,1\n")["g"].tolist() == ["+/+"]


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ("year,month,day,hour,minute", "2020,04,09,00,20", "2020,04,09,01,00"),
        ("YY,doy,hhmm", "20,100,0020", "20,100,0100"),
        ("Year,DOY,hour", "2020,100,20", "2020,100,100"),
        ("date,time", "2020-04-09,0020", "2020-04-09,0100"),
        ("date,time", "20200409,002000", "20200409,010000"),
        ("date,hh,mm", "2020-04-09,00,20", "2020-04-09,01,00"),
        ("date,minute of day", "2020-04-09,20", "2020-04-09,60"),
    ],
)
def test_a_time_of_day_in_digits_is_part_of_the_coordinate(names, first, second):
    for options in {}, {"columns": "v"}:
        table = read(f"{names},v\n{first},1\n{second},2\n", **options)
        assert list(table.coordinate) == [np.datetime64(f"2020-04-09T{t}") for t in ("00:20", "01")]
        assert table.names == ("v",)


def test_hours_are_binned_by_the_clock_or_the_column_is_named():
    rows = "".join(f"2020,100,{t},{10 + t // 100 * 10}\n" for t in (0, 20, 40, 100, 120, 140))
    hourly = voxwave.reduce(read(f"Year,DOY,MST,temp\n{rows}", columns="temp"), "mean", bin="1h")
    assert hourly.data.tolist() == [10, 20]
    unread = read(f"Year,DOY,when,temp\n{rows}", columns="temp")
    with pytest.raises(ShapeError, match=r"column 'when'.*hhmm"):
        voxwave.reduce(unread, "mean", bin="1h")
    assert voxwave.reduce(unread, "mean", bin="1d").data.tolist() == [15]


@pytest.mark.parametrize(
    "cells",
    ["24-01-05 24-01-06", "24/01/05 24/01/06", "24.01.05 24.01.06", "24-Jan-05 24-Jan-06"],
)
def test_a_year_that_may_come_first_is_asked_for(cells):
    with pytest.raises(FormatError, match="--dates"):
        dated(cells)
    assert days(dated(cells, dates="ymd")) == ["2024-01-05", "2024-01-06"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("13/02/24 14/02/24", "2024-02-13 2024-02-14"),
        ("99-12-31 00-01-01", "1999-12-31 2000-01-01"),
        ("1/13/67 1/13/68 1/13/69", "1967-01-13 1968-01-13 1969-01-13"),
        ("1/13/70 1/13/24", "1970-01-13 2024-01-13"),
    ],
)
def test_short_years_are_one_run(cells, expected):
    assert days(dated(cells)) == expected.split()


def test_short_years_in_their_own_column_are_one_run():
    rows = "".join(f"{year % 100:02},1,5\n" for year in range(1958, 2025))
    assert days(read(f"yy,month,v\n{rows}")) == [f"{year}-01-01" for year in range(1958, 2025)]


def test_dates_in_doubt_do_not_give_way_to_the_rows_numbers():
    with pytest.raises(FormatError, match="--dates"):
        read("n,when,v\n1,03/04/2024,5\n2,03/05/2024,6\n")


def test_a_header_tells_minutes_from_hours():
    assert np.diff(read("t (mm:ss),v\n59:58,1\n59:59,2\n").coordinate) == np.timedelta64(1, "s")
    with pytest.raises(FormatError, match=r"\(mm:ss\)"):
        read("t,v\n59:58,1\n59:59,2\n")


def write_zoned(form, times):
    frame, local = pd.DataFrame({"time": times, "v": 1.0}), times.tz_localize(None)
    if form == "parquet":
        frame.to_parquet("in.parquet")
        return "in.parquet"
    if form == "column":
        frame = pd.DataFrame({"time": local, "tz": str(times.tz), "v": 1.0})
    elif form == "header":
        frame = pd.DataFrame({f"time ({times.tz})": local, "v": 1.0})
    elif form == "cells":
        frame["time"] = local.strftime(f"%Y-%m-%d %H:%M {times.tz}")
    elif form == "letters":
        frame["time"] = times.strftime("%Y-%m-%d %H:%M %Z")
    frame.to_csv("in.csv", index=False)
    return "in.csv"


@pytest.mark.parametrize("form", ["parquet", "offsets", "column", "header", "cells", "letters"])
@pytest.mark.parametrize(
    ("zone", "start", "hours"),
    [("Europe/Paris", "2024-03-30", [24, 23, 24]), ("America/Chicago", "2024-11-02", [24, 25, 24])],
)
def test_days_are_local_across_a_change_of_clocks(form, zone, start, hours):
    times = pd.date_range(start, periods=sum(hours), freq="h", tz=zone)
    name = write_zoned(form, times)
    assert list(voxwave.read(name).coordinate) == list(times.tz_convert(None).to_numpy())
    midnights = [one.isoformat() for one in pd.date_range(start, periods=3, freq="D", tz=zone)]
    for copy in "copy.csv", "copy.parquet":
        assert call_here(f"convert {name} -o {copy}") == (0, "")
        assert call_here(f"reduce {copy} --op sum --bin 1d -o out.csv") == (0, "")
        _, *rows = csv.reader(Path("out.csv").read_text().splitlines())
        assert rows == [[day, str(count)] for day, count in zip(midnights, hours, strict=True)]
    assert voxwave.reduce(voxwave.read(name), "sum", bin="1h").data.tolist() == [1] * sum(hours)
    assert voxwave.smooth(voxwave.read("out.csv"), 1).shape == (3,)


def test_a_frames_zone_is_kept():
    times = pd.date_range("2024-02-01", "2024-04-30 23:00", freq="h", tz="Europe/Paris", name="t")
    series = pd.Series(1.0, times, name="v")
    months = voxwave.reduce(voxwave.Table.from_pandas(series), "sum", bin="1mo").to_pandas()
    expected = series.resample("MS").sum()
    assert (list(months["t"]), list(months["v"])) == (list(expected.index), list(expected))
    assert str(months["t"].dt.tz) == "Europe/Paris"


def test_zones_in_a_header_or_a_column_are_applied_or_refused():
    utc = np.datetime64("2024-01-01T14:00")
    assert read('"Date Time, GMT-05:00",v\n2024-01-01 09:00,1\n').coordinate[0] == utc
    text = "time,tz,v\n2024-01-01 15:00,Europe/Paris,1\n2024-01-01 14:00,Europe/London,2\n"
    assert list(read(text).coordinate) == [utc, utc]
    for cells in (
        "2024-01-01 15:00,IST",
        "2024-03-31 02:30,Europe/Paris",
        "2024-10-27 02:30,Europe/Paris",
    ):
        text = f"time,tz,v\n2024-01-01 10:00,UTC,1\n{cells},2\n"
        with pytest.raises(FormatError, match="--coordinate none"):
            read(text)
        assert read(text, coordinate="none")["v"].tolist() == [1, 2]


LEGEND = "".join(f"{name}: what column {name} is about, in words\n" for name in "abcdefgh")


@pytest.mark.parametrize("first", ["0|1|2", "2024-01-01|2024-01-02|2024-01-03", "ann|bob|cy"])
@pytest.mark.parametrize(
    "footer",
    [
        "Totals, ,6\n",
        "\nTotal,15,6\nMean,5,2\nMax,6,3\n",
        ",15,6\n",
        "Count,3,3\nSum,15,6\n",
        "Source: the station,,\n",
        "*** end of data ***\n",
        f"\n{LEGEND}",
        "\nQuality flags\n1,good\n2,bad\n",
        "Total,15,6\n\nMade on 2024-02-01\n",
    ],
)
def test_totals_legends_and_notes_are_no_data(first, footer):
    rows = "".join(f"{cell},{n + 4},{n + 1}\n" for n, cell in enumerate(first.split("|")))
    for options in {}, {"columns": "v"}, {"missing": "Totals,Total"}:
        assert read(f"t,u,v\n{rows}{footer}", **options)["v"].tolist() == [1, 2, 3]


def test_rows_that_only_resemble_totals_stay():
    assert read("name,age\nAnn,3\nBob,4\nMax,4\n")["age"].tolist() == [3, 4, 4]
    assert read("op,v\nmin,1\nmax,9\nmean,3\n")["v"].tolist() == [1, 9, 3]
    assert read("a,b\n1,5\n1,3\n,4\n")["b"].tolist() == [5, 3, 4]
    assert read("city,v\nRome,1\nOslo,2\nNew York,\n").shape == (3,)
    for last in "x2,3", "oops,7", "2":
        with pytest.raises(FormatError, match="line 5"):
            read(f"t,v\n0,1\n1,2\n2,2\n{last}\n")


@pytest.mark.parametrize("second", ["t,a,b\n2,3,4\n3,4,5\n", "t\n2\n3\n", "t,v\n2,3\n3,4\n"])
def test_neither_of_two_tables_is_passed_over(second):
    with pytest.raises(FormatError, match="line"):
        read(f"t,v\n0,1\n1,2\n\nRun 2\n{second}")


@pytest.mark.parametrize("rows", ["Subtotal,3\n2,4\n3,5\n", "Keskiarvo,1.5\n", "t,v\n2,4\n3,5\n"])
def test_no_hint_makes_a_total_or_a_header_a_row(rows):
    with pytest.raises(FormatError) as caught:
        read(f"t,v\n0,1\n1,2\n{rows}")
    assert "line 4" in str(caught.value) and "--" not in str(caught.value)


@pytest.mark.parametrize("sign", [";", ",", "\t"])
def test_names_with_spaces_may_stand_behind_a_hash(sign):
    rows = "".join(f"2020-06-01T12:0{n}/2020-06-01T12:0{n + 1};{17 + n};14.5\n" for n in range(4))
    table = read(f"# Made by: a model\n# Time span;top;clear sky\n{rows}".replace(";", sign))
    assert table.names == ("top", "clear sky")
    assert table.data.mean(axis=0).tolist() == [18.5, 14.5]


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize("names", ["time,a", "depth,a", "time,a,b", "depth,a,b"])
@pytest.mark.parametrize(
    "setting", ["{key},on", "{key},{n}", "{key},{n},V", "{key},on,auto", "{key}: {n}", "{n},{key}"]
)
@pytest.mark.filterwarnings("ignore:.*taken as the coordinate")
def test_the_names_are_those_right_above_the_data(setting, names, gap):
    blocks = "".join(
        f"[{title}]\n"
        + "".join(setting.format(key=f"{title}{key}", n=n) + "\n" for n, key in enumerate("uvwxyz"))
        + gap
        for title in ("Device", "Channel")
    )
    series = names.split(",")[1:]
    rows = "".join(f"{n}{f',{n * n}.5' * len(series)}\n" for n in range(4))
    table = read(f"{blocks}{names}\n{rows}")
    assert list(table.names) == series and table["a"].tolist() == [0.5, 1.5, 4.5, 9.5]


@pytest.mark.parametrize("name", ["x", "X (um)", "T", "T (°C)"])
def test_an_unordered_x_is_a_series(name):
    assert read(f"{name},y\n3,1\n1,2\n2,3\n").names == (name, "y")
    assert read(f"{name},y\n1,1\n2,2\n2,3\n").names == ("y",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("v\n1\n\n3\n4\n\n\n", [1, NAN, 3, 4]),
        ("\n1\r\n \r\n\r\n4\r\n", [1, NAN, NAN, 4]),
        ("v\n\n2\n3\n", [NAN, 2, 3]),
        ("v\n\n1\n\n2\n\n3\n\n", [1, 2, 3]),
        ("v\n1\n\n# later\n2\n", [1, 2]),
        ("a,b\n,\n1,2\n1,3\n", [[NAN, NAN], [1, 2], [1, 3]]),
    ],
)
def test_a_blank_line_in_one_column_is_a_missing_value(text, expected):
    np.testing.assert_array_equal(read(text).data, expected)


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1251", "Температура"), ("cp1252", "°C €"), ("shift_jis", "温度")]
)
def test_text_that_is_not_unicode_needs_its_encoding(encoding, name):
    text = f"t,{name},site\n0,1,{name}\n"
    with pytest.raises(FormatError, match="--encoding"):
        read(text, encoding)
    assert call_here(f"convert in.csv --encoding {encoding} -o out.csv") == (0, "")
    assert Path("out.csv").read_text("utf-8") == text


def test_a_stray_byte_garbles_no_name():
    Path("a.csv").write_bytes("t,Höhe,s\n0,1,".encode() + b"\xff\n")
    with pytest.raises(FormatError, match="--encoding"):
        voxwave.read("a.csv")
    assert voxwave.read("a.csv", encoding="utf-8").names == ("Höhe",)
    for name in "klingon", "hex":
        with pytest.raises(ParameterError, match="no encoding"):
            voxwave.read("a.csv", encoding=name)


@pytest.mark.parametrize("occurrence", range(3))
def test_parquet_whose_counts_of_rows_disagree_is_damaged(occurrence):
    parquet.write_table(pa.table({"v": np.zeros(400)}), "a.parquet", row_group_size=200)
    data = Path("a.parquet").read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    # Thrift spells a count of 200 so. It is that of a column's values, or of a group's rows.
    parts = data[start:].split(b"\x16\x90\x03")
    before, after = (
        b"\x16\x90\x03".join(p) for p in (parts[: occurrence + 1], parts[occurrence + 1 :])
    )
    Path("a.parquet").write_bytes(data[:start] + before + b"\x16\x90\x01" + after)
    with pytest.raises(FormatError, match="damaged"):
        voxwave.read("a.parquet")


def test_parquet_keeps_far_dates_fine_dates_and_decimals():
    far = pa.array([datetime(1, 1, 1), datetime(9999, 12, 31)])
    fine = pa.array([-1, 1700000000000000001], pa.timestamp("ns"))
    for times in far, fine:
        table = pa.table({"time": times, "price": [Decimal("19.99"), None]})
        parquet.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True)
        found = voxwave.read("a.parquet")
        np.testing.assert_array_equal(found.coordinate, times.to_numpy())
        np.testing.assert_array_equal(found.data, [19.99, NAN])


@pytest.mark.parametrize("index", [[1001, 1002, 1007], [7, 1, 3], range(1001, 1004)])
@pytest.mark.parametrize("first", ["time", "u"])
@pytest.mark.filterwarnings("ignore:.*taken as the coordinate")
def test_an_unnamed_index_is_kept_but_is_no_series(index, first):
    frame = pd.DataFrame({first: [1, 3, 2], "v": [4, 5, 6]}, index=index)
    frame.to_parquet("a.parquet")
    for table in voxwave.read("a.parquet"), voxwave.Table.from_pandas(frame):
        assert list(map(int, table["index"])) == list(index)
        assert table.names == (("v",) if first == "time" else ("u", "v"))


def test_timings_fill_the_columns_that_a_log_began_with():
    Path("log.csv").write_text("schema,status,gone,command\n")
    np.save("a.npy", np.zeros(3))
    assert call_here("convert a.npy -o b.npy --timings log.csv")[0] == 0
    assert Path("log.csv").read_text().splitlines()[1] == "1,ok,,convert"
