"""Positions through slices, stacks, tables and TIFF, against GDAL and xarray where they know."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile

import voxwave
from support import call_here, info, noise

pytestmark = pytest.mark.usefixtures("here")
NORTH_UP = (30, 0, 500000, 0, -30, 4000000)
ROTATED = (24, 18, 500000, 18, -24, 4000000)


def done(line):
    assert call_here(line) == (0, "")


def refusal(line):
    status, said = call_here(line)
    assert status, said
    return said


def write_map(name, values, transform=NORTH_UP, crs="EPSG:32633", **tags):
    rasterio = pytest.importorskip("rasterio")
    height, width = values.shape
    place = {"crs": crs, "transform": rasterio.Affine(*transform)}
    with rasterio.open(name, "w", "GTiff", width, height, 1, dtype=values.dtype, **place) as file:
        file.write(values, 1)
        file.update_tags(**tags)


def write_field(name, latitudes, dtype="f8"):
    xr = pytest.importorskip("xarray")
    lat = xr.Variable("lat", np.array(latitudes, dtype), {"units": "degrees_north"})
    lon = xr.Variable("lon", [0.0, 1.0], {"units": "degrees_east"})
    values = np.repeat(np.array(latitudes, float)[:, None], 2, 1)
    field = xr.DataArray(values, {"lat": lat, "lon": lon}, ("lat", "lon"), "wind", {"units": "m/s"})
    field.to_netcdf(name)


@pytest.mark.parametrize("raster_type", ["Area", "Point"])
@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:2263", "+proj=laea +lat_0=50 +lon_0=9"])
@pytest.mark.parametrize("transform", [NORTH_UP, ROTATED, (30, 0, 500000, 0, 30, 4000000)])
def test_a_slice_of_a_map_stays_in_place(transform, crs, raster_type):
    write_map("a.tif", noise((9, 8)), transform, crs, AREA_OR_POINT=raster_type)
    done("convert a.tif --slice y=2::3,x=1::2 -o b.tif")
    rasterio = pytest.importorskip("rasterio")
    with rasterio.open("a.tif") as before, rasterio.open("b.tif") as after:
        assert after.crs == before.crs
        assert after.xy(2, 3) == pytest.approx(before.xy(8, 7), abs=1e-6)


def test_a_map_stays_in_place_under_a_spacing():
    write_map("a.tif", noise((9, 8)), crs="EPSG:25832")
    done("smooth a.tif --spacing 10m --sigma 10m -o b.tif")
    with pytest.importorskip("rasterio").open("b.tif") as after:
        assert after.transform[:6] == NORTH_UP
    assert info("b.tif")["spacing"]["x"] == {"value": 10, "unit": "m"}


@pytest.mark.parametrize(
    "other", [{"crs": "EPSG:32618"}, {"transform": (30, 0, 500030, 0, -30, 4000000)}]
)
def test_maps_of_other_places_are_not_stacked(other):
    write_map("a.tif", noise((4, 5)))
    write_map("b.tif", noise((4, 5)), **other)
    said = refusal("convert a.tif b.tif --stack -o c.tif")
    done(f"convert a.tif b.tif --stack -o c.tif {re.search('--spacing .*', said)[0]}")


def test_a_stack_flips_a_map_that_is_stored_the_other_way_up():
    values = noise((4, 5))
    write_map("a.tif", values)
    write_map("b.tif", values[::-1], (30, 0, 500000, 0, 30, 4000000 - 120), AREA_OR_POINT="Point")
    done("convert a.tif b.tif --stack --slice y=1:3 -o c.tif")
    np.testing.assert_array_equal(tifffile.imread("c.tif"), [values[1:3]] * 2)
    assert info("c.tif")["dimensions"][1]["first"] == 4000000 - 45


def test_a_stack_pairs_channels_by_name():
    values = noise((3, 4, 5))
    for name, order in ("a.ome.tif", [0, 1, 2]), ("b.ome.tif", [2, 0, 1]):
        fields = {"axes": "CYX", "Channel": {"Name": ["pqr"[index] for index in order]}}
        tifffile.imwrite(name, values[order], photometric="minisblack", metadata=fields)
    done("convert a.ome.tif b.ome.tif --stack -o c.ome.tif")
    np.testing.assert_array_equal(tifffile.imread("c.ome.tif"), [values] * 2)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("cut", "expected"),
    [
        ("40.1deg:60.1deg", [40.1, 50.1]),
        ("40.1..60.1", [40.1, 50.1]),
        ("45deg..", [50.1, 60.1]),
        (":40.1deg", [30.1]),
        ("48deg", [50.1]),
        ("30.1deg", [30.1]),
    ],
)
def test_a_slice_means_positions_whichever_way_they_run(cut, expected, direction):
    write_field("a.nc", [30.1, 40.1, 50.1, 60.1][::direction], "f4")
    done(f"convert a.nc --slice y={cut},x=0 -o b.npy")
    assert np.load("b.npy").ravel().tolist() == expected[::direction]


def test_dates_are_sliced_and_shown_in_their_own_calendar():
    xr = pytest.importorskip("xarray")
    days = xr.Variable("time", np.arange(90), {"units": "days since 2001-01-01"})
    days.attrs["calendar"] = "360_day"
    xr.DataArray(np.arange(90.0), {"time": days}, "time", "rain").to_netcdf("a.nc")
    done("convert a.nc --slice t=2001-02-30..2001-03-02 -o b.csv")
    assert Path("b.csv").read_text().split() == [
        "time,rain",
        "2001-02-30T00:00:00,59",
        "2001-03-01T00:00:00,60",
    ]
    assert info("a.nc")["dimensions"][0]["last"] == "2001-03-30T00:00:00"


def test_a_slice_of_a_grid_means_distances():
    values = noise((9, 8))
    write_map("a.tif", values)
    done("convert a.tif --slice y=60..120,x=0.03km..90m -o b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), values[2:4, 1:3])


def test_each_hint_for_a_coordinate_without_a_unit_works():
    Path("a.csv").write_text("time,v\n" + "".join(f"{100 + 10 * n},{n}\n" for n in range(9)))
    said = refusal("convert a.csv --slice t=120ms:140ms -o b.npy")
    assert "t=FROM..TO" in said and "--spacing t=10ms" in said
    for number, options in enumerate(["t=120..140", "t=120ms:140ms --spacing t=10ms"]):
        done(f"calc a.csv --expr x --slice {options} -o {number}.npy")
        assert np.load(f"{number}.npy").tolist() == [2, 3]
    assert "--spacing t=10ms" in refusal("smooth a.csv --sigma 20ms -o b.csv")
    done("smooth a.csv --sigma 20ms --spacing t=10ms -o b.csv")
    assert Path("b.csv").read_text().startswith("time (ms),v\n100,")


@pytest.mark.parametrize("table", ["a.csv", "a.parquet"])
def test_a_coordinate_that_we_write_names_its_unit(table):
    from scipy.io import wavfile

    wavfile.write("a.wav", 1000, np.sin(2 * np.pi * np.arange(1000) / 100).astype("f4") / 2)
    done(f"convert a.wav -o {table}")
    done(f"filter {table} --coordinate time --lowpass 100Hz --strict -o b.csv")
    done(f"fft {table} --real --spectrum amplitude --frequency-unit s -o c.csv")
    done("convert c.csv --slice t=8Hz..13Hz -o d.csv")
    rows = np.loadtxt("d.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(rows.T, [[8, 9, 10, 11, 12], [0, 0, 0.5, 0, 0]], atol=1e-6)
    done(f"fft {table} --real --spectrum amplitude -o e.csv")
    done("convert e.csv --slice t=8Hz..13Hz -o f.csv --strict")
    np.testing.assert_array_equal(np.loadtxt("f.csv", delimiter=",", skiprows=1), rows)


@pytest.mark.parametrize("dialect", ["plain", "imagej", "ome"])
def test_every_dialect_keeps_kinds_names_and_positions(dialect):
    np.save("a.npy", np.eye(5, dtype="u1"))
    done(f"label a.npy --dtype uint16 --dialect {dialect} -o labels.tif")
    done(f"compare a.npy --gt 0 --dialect {dialect} -o mask.tif")
    assert [info(f"{name}.tif")["kind"] for name in ("labels", "mask")] == ["labels", "mask"]
    xr = pytest.importorskip("xarray")
    depth = xr.Variable("depth", [0.0, 10.0, 100.0], {"units": "m", "positive": "down"})
    field = xr.DataArray(noise((3, 4, 5)), {"depth": depth}, ("depth", "y", "x"), "salt")
    field.assign_attrs(units="g/kg").to_netcdf("a.nc")
    done(f"convert a.nc --dialect {dialect} -o a.tif")
    found = info("a.tif")
    assert (found["name"], found["unit"]) == ("salt", "g/kg")
    expected = {"axis": "z", "name": "depth", "first": 0, "last": 100, "unit": "m", "even": False}
    assert found["dimensions"][0] == expected


def test_the_first_releases_record_is_read():
    record = {"version": 1, "spacing": [None, [0.5, "um"], None], "channel_names": ["a", "b"]}
    text = json.dumps({"shape": [2, 4, 5], "axes": "CXY", "voxwave": record})
    tifffile.imwrite("a.tif", noise((2, 4, 5)), description=text, metadata=None)
    found = info("a.tif")
    assert found["spacing"] == {"x": {"value": 0.5, "unit": "um"}}
    assert found["channel_names"] == ["a", "b"]


def planes_of(name, field):
    with tifffile.TiffFile(name) as tiff:
        return [float(one) for one in re.findall(f' {field}="([^"]*)"', tiff.ome_metadata)]


def test_stage_positions_go_to_zarr_and_back():
    pytest.importorskip("zarr")
    planes = {"PositionX": [-2.0] * 3, "PositionY": [0.3] * 3, "PositionZ": [7.0, 9.0, 11.0]}
    planes |= {
        f"Position{name}Unit": [unit] * 3
        for name, unit in zip("XYZ", ("mm", "mm", "µm"), strict=True)
    }
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    fields = {"axes": "ZYX", "Plane": planes, **sizes}
    tifffile.imwrite("a.ome.tif", noise((3, 6, 5)), photometric="minisblack", metadata=fields)
    done("convert a.ome.tif --slice z=1:,y=2: -o b.ome.zarr")
    done("convert b.ome.zarr -o c.ome.tif")
    found = [planes_of("c.ome.tif", f"Position{name}") for name in "ZYX"]
    assert found == [[9, 11], [301, 301], [-2000, -2000]]


@pytest.mark.parametrize(
    ("times", "kept"),
    [([5, 15.01, 25, 35.01], [5, 15, 25, 35]), ([0, 10, 24, 31], [0, 10, 24, 31])],
)
def test_plane_times_are_kept_and_jitter_stops_nothing(times, kept):
    fields = {"axes": "TYX", "TimeIncrement": 10, "Plane": {"DeltaT": times}}
    tifffile.imwrite("a.ome.tif", noise((4, 6, 5)), photometric="minisblack", metadata=fields)
    done("smooth a.ome.tif --sigma t=10s -o b.ome.tif")
    assert planes_of("b.ome.tif", "DeltaT") == kept
    assert planes_of("b.ome.tif", "TimeIncrement") == [10]


def test_recordings_whose_clocks_differ_a_little_are_combined():
    for name, step in ("a.ome.tif", 10.02), ("b.ome.tif", 10.05):
        times = (step * np.arange(40)).tolist()
        fields = {"axes": "TYX", "TimeIncrement": 10, "Plane": {"DeltaT": times}}
        tifffile.imwrite(name, noise((40, 6, 5)), metadata=fields)
    done("convert a.ome.tif b.ome.tif --stack -o c.ome.tif")
    done("convert b.ome.tif -o d.ome.tif")
    assert planes_of("d.ome.tif", "DeltaT") == pytest.approx(times)


@pytest.mark.parametrize("bits", [8, 16])
def test_cielab_has_a_signed_a_and_b(bits):
    step = 2 ** (bits - 8)
    stored = np.array([[[-1, -100 * step, 20 * step], [0, 5 * step, -step]]] * 2, f"i{bits // 8}")
    tifffile.imwrite("a.tif", stored.view(f"u{bits // 8}"), photometric="cielab")
    np.testing.assert_allclose(voxwave.read("a.tif").data, [[[100, -100, 20], [0, 5, -1]]] * 2)


def test_reduce_says_that_it_leaves_padded_digits_out():
    Path("a.csv").write_text("time,speed,heading,note\n0,1,090,calm\n1,3,180,gust\n")
    status, said = call_here("reduce a.csv --op mean -o b.csv")
    assert status == 0 and "'heading'" in said and "note" not in said


@pytest.mark.parametrize("first", [0, -180])
def test_longitudes_may_count_from_either_end(tmp_path, first):
    xarray = pytest.importorskip("xarray")
    lon = first + np.arange(0.0, 360, 10)
    field = xarray.DataArray(np.tile(lon % 360, (2, 1)), {"lat": [0.0, 10], "lon": lon}, name="v")
    field.lon.attrs["units"] = "degrees_east"
    field.to_netcdf(name := tmp_path / "a.nc")

    def taken(cut):
        return np.atleast_1d(voxwave.read(name, slice=cut).data[0]).tolist()

    assert taken("x=-60..-30") == taken("x=300deg:330deg") == [300, 310, 320]
    assert taken("x=-20deg") == taken("x=340deg") == [340]
    assert len(taken("x=-180..180")) == len(taken("x=0..360")) == 36
    seam = first + 360
    with pytest.raises(voxwave.ShapeError, match=f"x={seam - 20}.. and x=..{first + 20},"):
        taken(f"x={first - 20}..{first + 20}")
    parts = taken(f"x={seam - 20}..") + taken(f"x=..{first + 20}")
    assert parts == [(seam + step) % 360 for step in (-20, -10, 0, 10)]
