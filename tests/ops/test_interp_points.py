"""interp --points, against SciPy."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.interpolate import interpn

import voxwave
from engine_runs import small_blocks
from support import assert_close, corpus, noise, ok, refused
from voxwave import Array

ORDERS = {"nearest": 0, "linear": 1, "spline": 3}


def scattered(shape, count=50):
    points = noise((count, len(shape)), "float64", seed=3) * (np.array(shape) - 1)
    points[0] = 0
    points[1] = np.array(shape) - 1
    return points


def by_scipy(x, points, method="linear"):
    return ndimage.map_coordinates(x.astype(float), points.T, order=ORDERS[method], mode="mirror")


@pytest.mark.parametrize("method", ORDERS)
def test_a_volume_in_blocks_equals_scipy(here, device, method):
    x = noise((9, 40, 50))
    points = scattered(x.shape, 300)
    np.save("in.npy", x)
    np.save("points.npy", points)
    with small_blocks(8):
        ok(f"interp in.npy -o out.npy --points points.npy --method {method} --device {device.name}")
    assert_close(np.load("out.npy"), by_scipy(x, points, method))
    values = voxwave.interp(None, device.put(x), points=points, method=method)
    assert_close(device.get(values), by_scipy(x, points, method))


@settings(max_examples=20)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.sampled_from(list(ORDERS)))
def test_any_small_shape(shape, method):
    x = noise(shape, "float64")
    points = scattered(shape, 9)
    assert_close(voxwave.interp(None, x, points=points, method=method), by_scipy(x, points, method))


def test_a_table_keeps_its_columns_and_gains_one_a_channel(here, device):
    x = noise((2, 3, 20, 30), "uint16")
    voxwave.write("in.tif", Array(x, "TCYX", "y=0.5um,x=0.25um"))
    Path("points.csv").write_text("name,X (nm),y\na,500,1.5\nb,1125,19\nc,9000,3\n")
    said = ok(f"interp in.tif -o out.csv --points points.csv --device {device.name}")
    assert "1 of 3 points lie outside" in said
    table = voxwave.read("out.csv", coordinate="none")
    assert table.names == ("X (nm)", "y", "t", "value_0", "value_1", "value_2")
    assert table["name"].tolist() == ["a", "b", "c"] * 2
    points = np.array([[1.5, 2], [19, 4.5]])
    for t, rows in enumerate(table.data.reshape(2, 3, -1)):
        expected = [by_scipy(plane, points) for plane in x[t]]
        np.testing.assert_allclose(rows[:2, 3:].T, expected, rtol=1e-6)
        assert np.isnan(rows[2, 3:]).all()


def test_what_lies_outside():
    x = np.arange(12, dtype="uint8").reshape(3, 4)
    points = [[-1, 1], [1, 9], [0.5, 0.5], [np.nan, 0]]
    for beyond, expected in ("clamp", [1, 7, 2.5, np.nan]), (-5, [-5, -5, 2.5, np.nan]):
        values = voxwave.interp(None, x, points=points, extrapolation=beyond)
        np.testing.assert_array_equal(values, expected)
    with pytest.raises(voxwave.ParameterError, match="2 of 4 points"):
        voxwave.interp(None, x, points=points, extrapolation="error")


def test_labels_are_looked_up():
    labels = voxwave.label(Array(np.array([[1, 0, 1], [1, 0, 1]], bool), "YX"))
    table = voxwave.interp(None, labels, points={"y": [0.5, 1, 7], "x": [0.5, 1.6, 0]})
    assert table["value"].tolist() == [1, 2, 0]


def test_named_coordinates(here):
    xarray = pytest.importorskip("xarray")
    days = np.array(["2020-01-01", "2020-01-03", "2020-01-08"], "M8[ns]")
    places = {"time": days, "lat": [60.0, 50, 20, 10], "lon": [0.0, 5, 30]}
    x = noise((3, 4, 3), "float64")
    field = Array.from_xarray(xarray.DataArray(x, places, name="heat"))
    points = {"lon": [2.5, 29 - 360], "lat": [55, 11], "time": days[:2] + np.timedelta64(1, "D")}
    expected = interpn(([0, 2, 7], places["lat"], places["lon"]), x, [[1, 55, 2.5], [3, 11, 29]])
    assert_close(voxwave.interp(None, field, points=points)["heat"], expected)


def test_a_map_is_sampled_in_its_own_coordinates():
    image = voxwave.read(corpus("tiff/world.byte.tif"))
    row, column = (one.coordinate for one in image._description.dimensions)
    points = {"y": row.at([300, 700]), "x": column.at([1500, 900])}
    values = voxwave.interp(None, image, points=points)["value"]
    assert values.tolist() == image.data[[300, 700], [1500, 900]].tolist()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--at points.csv", 1, "give it as --points"),
        ("--points other.csv", 1, "no column that is named"),
        ("--points points.csv --method pchip", 2, "takes --method"),
        ("--points points.csv --axis y", 2, "none of --x"),
        ("--points units.csv", 1, "--spacing y=1um,x=1um"),
    ],
)
def test_refusals(here, options, status, message):
    voxwave.write("in.tif", Array(noise((5, 6)), "YX"))
    for name, header in ("points", "y,x"), ("other", "a,b"), ("units", "y,x_um"):
        Path(f"{name}.csv").write_text(f"{header}\n1,2\n3,1\n")
    assert message in refused(f"interp in.tif -o out.csv {options}", status)


@pytest.mark.gpu
@pytest.mark.huge
def test_indices_beyond_32_bits():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 4 * 2**30:
        pytest.skip("needs 4 GiB of GPU memory")
    x = cupy.zeros((1300, 1300, 1300), np.uint8)
    x[-1, -1, -1] = 80
    assert voxwave.interp(None, x, points=[[1298.5] * 3, [1299] * 3]).tolist() == [10, 80]
    del x
    cupy.get_default_memory_pool().free_all_blocks()


def write_globe(name, longitudes):
    xarray = pytest.importorskip("xarray")
    lat = ("lat", np.arange(-80.0, 81, 20), {"units": "degrees_north"})
    field = xarray.Dataset(
        coords={"lat": lat, "lon": ("lon", longitudes, {"units": "degrees_east"})}
    )
    field["v"] = 1000 * field.lat + field.lon % 360
    field.to_netcdf(name)
    return field["v"].values


@pytest.mark.parametrize(
    "names",
    ["lat,long", "Latitude,Longitude", "lat_deg,lon_deg", "y,x", "lat (°N),lon (degrees_east)"],
)
def test_the_usual_names_of_places_on_the_globe(here, names):
    write_globe("in.nc", np.arange(0.0, 360, 10))
    Path("p.csv").write_text(f"{names}\n5,-25\n3,7\n")
    ok("interp in.nc -o out.npy --points p.csv --strict")
    assert_close(np.load("out.npy"), np.array([5335.0, 3007]), 5000)


@pytest.mark.parametrize("name", ["lon (°W)", "decimalLongitude", "site_lon"])
def test_a_longitude_of_another_name_is_not_passed_over(here, name):
    write_globe("in.nc", np.arange(0.0, 360, 10))
    Path("p.csv").write_text(f"lat,{name}\n5,25\n3,7\n")
    assert "none for x" in refused("interp in.nc -o out.npy --points p.csv")


def test_like_takes_longitudes_that_count_from_elsewhere(here):
    write_globe("in.nc", np.arange(0.0, 360, 10))
    expected = write_globe("like.nc", np.arange(-175.0, 180, 25))
    ok("interp in.nc -o out.npy --like like.nc --method linear --strict")
    assert_close(np.load("out.npy"), expected, 80000)


@pytest.mark.parametrize("longitudes", [(0.0, 360, 10), (-175.0, 180, 10), (350, -1, -10)])
def test_a_global_grid_is_closed_at_its_seam(here, device, longitudes):
    lon = np.arange(*longitudes)
    field = write_globe("in.nc", lon)
    wanted = np.arange(-179.5, 180)
    expected = np.array([np.interp(wanted, lon, row, period=360) for row in field])
    write_globe("like.nc", wanted)
    line = f"interp in.nc --strict --device {device.name}"
    ok(f"{line} -o out.npy --like like.nc --method linear --preview like.png")
    assert_close(np.load("out.npy"), expected, 80000)
    Path("p.csv").write_text("lat,lon\n" + "".join(f"0,{one}\n" for one in wanted))
    ok(f"{line} -o out.csv --points p.csv --preview points.png")
    assert_close(voxwave.read("out.csv", coordinate="none")["v"], expected[4], 1000)


def test_no_column_of_points_is_passed_over_or_misread(here):
    voxwave.write("in.tif", Array(np.arange(20.0).reshape(4, 5), "YX", "y=0.5um,x=0.5um"))
    line = "interp in.tif -o out.npy --points p.csv"
    Path("p.csv").write_text("y,x (px)\n1,2\n3,0.5\n")
    ok(line)
    assert np.load("out.npy").tolist() == [7, 15.5]
    for header, message in ("n,y,xpos", "none for x"), (" ,X,Y", "ImageJ"):
        Path("p.csv").write_text(f"{header}\n1,1,2\n2,3,0.5\n")
        assert message in refused(line)
