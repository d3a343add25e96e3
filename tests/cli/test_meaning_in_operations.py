"""What operations make of coordinates, labels, units and the keys of tables."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

import voxwave
from planted import planted
from support import call_here, noise
from voxwave import Array

pytestmark = pytest.mark.usefixtures("here")
xr = pytest.importorskip("xarray")
pytest.importorskip("netCDF4")

_UNITS = {"lat": "degrees_north", "lon": "degrees_east", "depth": "m"}
_LON = [10.0, 20.0, 30.0]


def succeeds(line):
    status, messages = call_here(f"{line} --strict")
    assert status == 0, messages


def refusal(line):
    status, messages = call_here(line)
    assert status
    return messages


def columns(path):
    with open(path, newline="") as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def numbers(cells):
    return [float(cell) for cell in cells]


def ramp(name, **axes):
    """Write a field that equals the position along its first axis."""
    coords = {axis: (axis, values, {"units": _UNITS[axis]}) for axis, values in axes.items()}
    values = np.meshgrid(*axes.values(), indexing="ij")[0].astype(float)
    xr.DataArray(values, coords, name="wind", attrs={"units": "m s-1"}).to_netcdf(name)


def dated(name, calendar, hours):
    """Write a field that equals the hours since its epoch."""
    time = ("time", hours, {"units": "hours since 2001-01-01", "calendar": calendar})
    coords = {"time": time, "lat": ("lat", [0.0, 1.0], {"units": "degrees_north"})}
    coords["lon"] = ("lon", _LON, {"units": "degrees_east"})
    values = np.broadcast_to(np.array(hours, float)[:, None, None], (len(hours), 2, 3))
    xr.DataArray(values, coords, name="age").to_netcdf(name)


@pytest.fixture
def both_ways_up():
    ramp("rising.nc", lat=[30.0, 40.0, 50.0, 60.0], lon=_LON)
    ramp("falling.nc", lat=[60.0, 50.0, 40.0, 30.0], lon=_LON)


@pytest.mark.parametrize("name", ["rising.nc", "falling.nc"])
def test_interp_and_derivatives_go_by_position(device, both_ways_up, name):
    on = f"--device {device.name}"
    succeeds(f"interp {name} --axis y --at 30deg,45deg -o at.nc {on}")
    at = xr.load_dataarray("at.nc")
    assert at.lat.values.tolist() == at.values[:, 0].tolist() == [30, 45]
    assert (at.name, at.units, at.lat.units) == ("wind", "m s-1", "degrees_north")
    succeeds(f"interp {name} --step y=5deg -o fine.nc {on}")
    fine, given = xr.load_dataarray("fine.nc"), xr.load_dataarray(name).lat.values
    assert fine.lat.values.tolist() == np.linspace(given[0], given[-1], 7).tolist()
    succeeds(f"smooth {name} --sigma 0deg --derivative y=1 -o slope.npy {on}")
    np.testing.assert_allclose(np.load("slope.npy")[1:-1], 1)


def test_an_uneven_axis_is_resampled_and_binned_but_not_filtered_by_length():
    ramp("deep.nc", depth=[0.0, 10.0, 30.0, 100.0], lat=[0.0, 1.0], lon=_LON)
    succeeds("interp deep.nc --axis z --at 55m -o at.npy")
    np.testing.assert_allclose(np.load("at.npy"), 55)
    succeeds("reduce deep.nc --op mean --bin z=3 -o bins.nc")
    bins = xr.load_dataarray("bins.nc")
    np.testing.assert_allclose(bins.depth, bins[:, 0, 0])
    succeeds("reduce deep.nc --op mean --axes yx -o means.csv")
    table = columns("means.csv")
    assert list(table) == ["z", "z_m", "mean"]
    assert numbers(table["z_m"]) == numbers(table["mean"]) == [0, 10, 30, 100]
    assert "unevenly" in refusal("smooth deep.nc --sigma z=5m -o s.npy")


def test_an_operand_that_runs_the_other_way_is_flipped(device, both_ways_up):
    on = f"--device {device.name}"
    succeeds(f"calc rising.nc --expr x-f --with f=falling.nc -o d.npy {on}")
    succeeds(f"compare rising.nc --eq falling.nc -o e.npy {on}")
    assert not np.load("d.npy").any() and np.load("e.npy").all()
    succeeds(f"reduce rising.nc --op mean --by falling.nc -o by.csv {on}")
    assert numbers(columns("by.csv")["mean"]) == numbers(columns("by.csv")["label"])
    np.save("eye.npy", np.eye(12))
    succeeds(f"spmv eye.npy rising.nc --axes yx --y falling.nc --beta -1 -o y.npy {on}")
    assert not np.load("y.npy").any()


def test_like_makes_an_operand_of_another_grid(device, both_ways_up):
    ramp("other.nc", lat=np.float32([59.9, 52, 41, 30]), lon=[10.0, 15.0, 20.0])
    for line in "calc other.nc --expr x-r --with r=rising.nc", "compare other.nc --eq rising.nc":
        assert "interp --like" in refusal(f"{line} -o d.npy")
    result = voxwave.interp(None, voxwave.read("rising.nc"), like=voxwave.read("other.nc"))
    np.testing.assert_allclose(voxwave.calc(result, "x-o", o=voxwave.read("other.nc")).data, 0)
    succeeds(f"interp rising.nc --like other.nc -o like.nc --device {device.name}")
    difference = xr.load_dataarray("like.nc") - xr.load_dataarray("other.nc")
    np.testing.assert_allclose(difference, np.zeros((4, 3)), atol=1e-12, strict=True)


@pytest.mark.parametrize("count", [5, 12])
def test_images_share_their_first_sample(count):
    coarse = Array(np.tile(np.arange(4.0), (4, 1)), "YX", "1um")
    fine = Array(np.zeros((count, count)), "YX", "500nm")
    result = voxwave.interp(None, coarse, like=fine, extrapolation="extrapolate")
    expected = np.tile(np.arange(count) / 2, (count, 1))
    np.testing.assert_allclose(voxwave.calc(result, "x+f", f=fine).data, expected)


@pytest.mark.parametrize(
    ("calendar", "date", "day", "february"),
    [("standard", "2001-03-01", 59, 31), ("360_day", "2001-02-30", 59, 30)],
)
def test_dates_follow_their_calendar(calendar, date, day, february):
    dated("ages.nc", calendar, np.arange(0, 24 * 70, 6))
    succeeds(f"interp ages.nc --axis t --at {date}T03:00 -o at.nc")
    at = xr.load_dataarray("at.nc")
    assert str(at.time.dt.strftime("%Y-%m-%d %H").item()) == f"{date} 03"
    np.testing.assert_allclose(at, 24 * day + 3)
    succeeds("interp ages.nc --step t=3h -o fine.nc")
    fine = xr.load_dataarray("fine.nc", decode_times=False)
    np.testing.assert_allclose(fine.time, fine[:, 0, 0])
    for width, rule in ("1d", "1D"), ("1mo", "MS"):
        succeeds(f"reduce ages.nc --op mean --bin {width} -o {width}.nc")
        expected = xr.load_dataarray("ages.nc").resample(time=rule).mean()
        xr.testing.assert_allclose(xr.load_dataarray(f"{width}.nc"), expected)
    succeeds("reduce ages.nc --op max -o table.csv")
    table = columns("table.csv")
    assert list(table) == ["t", "time", "max"]
    assert table["time"][4 * february].startswith("2001-02-01")


def test_labels_are_selected_and_never_mixed(device):
    labels = voxwave.label(Array(device.put(np.eye(4, dtype=bool)), "YX", "1um"), connectivity=1)
    finer = voxwave.interp(None, labels, axis="x", num=7)
    assert finer.data.dtype == labels.data.dtype
    assert finer.data.tolist() == np.diag([1, 2, 3, 4])[:, [0, 0, 1, 1, 2, 2, 3]].tolist()
    with pytest.warns(voxwave.VoxwaveWarning, match="give 0"):
        assert voxwave.interp(None, labels, [3, 9], axis="x").data[3].tolist() == [4, 0]
    binned = voxwave.reduce(labels, "max", bin=2)
    for mix in (
        lambda: voxwave.smooth(finer, 1),
        lambda: voxwave.smooth(binned, 1),
        lambda: voxwave.interp(None, labels, num=7, method="linear"),
        lambda: voxwave.smooth(labels, 1),
        lambda: voxwave.log(labels, 1),
        lambda: voxwave.filter(labels, kernel=[1, 1]),
        lambda: voxwave.reduce(labels, "mean", bin=2),
        lambda: voxwave.reduce(labels, "sum", axes="y"),
    ):
        with pytest.raises(voxwave.DTypeError, match="labels"):
            mix()


def test_a_kernel_of_another_spacing_is_resampled_as_the_error_says():
    taps = np.exp(-((np.arange(-50, 51) / 20) ** 2))
    voxwave.write("psf.tif", Array(np.outer(taps, taps), "YX", "0.022um"))
    voxwave.write("dot.tif", Array(np.pad([[1.0]], 4), "YX", "0.51um"))
    message = refusal("filter dot.tif --kernel psf.tif -o out.npy")
    options = re.search("interp KERNEL (.*) and restore", message)[1]
    assert call_here(f"interp psf.tif {options} -o fit.tif")[0] == 0
    succeeds("filter dot.tif --kernel fit.tif -o out.npy")
    expected = np.exp(-((np.arange(-2, 3) * 0.51 / 0.44) ** 2))
    np.testing.assert_allclose(np.load("out.npy")[4, 2:7], expected, atol=0.03)
    succeeds(
        f"filter dot.tif --kernel psf.tif -o as_is.npy {message[message.index('--spacing') :]}"
    )


def test_channels_go_by_name_unless_one_is_picked():
    x = voxwave.Table({"a": [1.0, 2.0], "b": [10.0, 20.0]})
    r = voxwave.Table({"b": [10.0, 20.0], "a": [1.0, 2.0]})
    assert not voxwave.calc(x, "x - r", r=r).data.any()
    assert voxwave.compare(x, "eq", r).data.all()
    assert voxwave.calc(x, "x[1] - r[0]", r=r).data.tolist() == [0, 0]
    with pytest.raises(voxwave.ShapeError, match="another order"):
        voxwave.calc(x, "x - r + r[0]", r=r)


def test_tables_of_objects_keep_their_keys_and_pair_by_them():
    Path("x.csv").write_text("c,label,mean,max\n0,1,2,4\n0,2,6,8\n1,1,10,12\n1,2,14,16\n")
    Path("r.csv").write_text("c,label,max,mean\n1,2,8,7\n0,1,2,1\n1,1,6,5\n0,2,4,3\n")
    Path("one.csv").write_text("label,mean\n2,2\n1,1\n")
    succeeds("calc x.csv --expr x/r --with r=r.csv -o ratio.csv")
    ratio = {name: numbers(cells) for name, cells in columns("ratio.csv").items()}
    assert ratio == {"c": [0, 0, 1, 1], "label": [1, 2, 1, 2], "mean": [2] * 4, "max": [2] * 4}
    succeeds("""calc x.csv --expr 'x["max"]/r["mean"]' --with r=one.csv -o picked.csv""")
    assert list(columns("picked.csv")) == ["c", "label", "result"]
    assert numbers(columns("picked.csv")["result"]) == [4, 4, 12, 8]
    Path("one.csv").write_text("label,mean\n3,2\n1,1\n")
    assert "no row with label=2" in refusal("calc x.csv --expr x/r --with r=one.csv -o no.csv")


def test_rows_give_their_time_and_keep_it_in_calc():
    frames = np.stack([planted((20, 24), [(9, 11)], 1.5, 900)] * 3)
    movie = Array(frames, "TYX", {"t": "2s", "y": "1um", "x": "1um"})
    objects = voxwave.reduce(movie, "mean,centroid", by=noise((20, 24), "u1") // 128)
    for table in objects, voxwave.spots(movie, 1.5, threshold=100):
        ratio = voxwave.calc(table, "x / (2 * r)", r=table)
        assert ratio.names == table.names and table.names[:2] == ("t", "t_s")
        assert ratio["t_s"].tolist() == [0, 2, 4]
        assert ratio["mean" if table is objects else "response"].tolist() == [0.5] * 3


def test_statistics_alone_give_one_value_for_each_image(device):
    values = noise((3, 2, 4, 5))
    movie = Array(device.put(values), "TCYX", {"t": "2s"})
    result = voxwave.calc(movie, "max(x) - min(x)")
    assert result.axes == "TC"
    np.testing.assert_allclose(result.data.tolist(), np.ptp(values, (2, 3)), 1e-6)
    sums = voxwave.calc(movie, 'sum(max(x, "y"))').data.tolist()
    np.testing.assert_allclose(sums, values.max(2).sum(2), 1e-6)
