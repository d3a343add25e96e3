"""Names, units, coordinates and kinds, through each format and as other libraries read them."""

import sys

import numpy as np
import pytest

import voxwave
from support import call_here, noise
from voxwave.core.coordinates import STAGE, Axis, Grid
from voxwave.core.description import Description
from voxwave.core.metadata import Kind, Metadata
from voxwave.data.array import description_of
from voxwave.data.table import container
from voxwave.io.formats.hdf5 import tree

xr = pytest.importorskip("xarray")
pytest.importorskip("netCDF4")
pytest.importorskip("zarr")
pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.filterwarnings("ignore:.*(Zarr|[cC]onsolidated|numpy.ndarray size)"),
]


def opened(name, with_record=False):
    options = (
        {"engine": "zarr", "consolidated": False} if ".zarr" in name else {"engine": "netcdf4"}
    )
    dataset = xr.load_dataset(name, **options)
    for variable in () if with_record else dataset.data_vars.values():
        variable.attrs.pop("voxwave", None)
        variable.attrs.pop("DIMENSION_LABELS", None)
    return dataset


def save(dataset, name):
    if name.endswith(".zarr"):
        dataset.to_zarr(name, zarr_format=2 if "2" in name else 3, consolidated=False)
    else:
        dataset.to_netcdf(name)


def run(line):
    assert call_here(f"{line} --strict") == (0, "")


def weather(calendar="standard"):
    time = {"units": "hours since 1900-01-01 00:00:00", "calendar": calendar, "bounds": "cells"}
    coordinates = {
        "member": ["control", "größer"],
        "time": ("time", np.array([10**6, 10**6 + 6, 10**6 + 30], "i4"), time),
        "level": ("level", [850], {"units": "hPa"}),
        "latitude": ("latitude", np.float32(60 - 0.1 * np.arange(4)), {"units": "degrees_north"}),
        "longitude": ("longitude", 0.1 + np.arange(5) / 3, {"units": "degrees_east"}),
        "area": (("latitude", "longitude"), noise((4, 5)), {"units": "km2"}),
        "height": ((), 10.0, {"units": "m"}),
        "crs": ((), 0, {"grid_mapping_name": "latitude_longitude", "semi_major_axis": 6371e3}),
    }
    attributes = {"units": "m s-1", "long_name": "Wind über Land", "grid_mapping": "crs"}
    wind = (tuple(coordinates)[:5], noise((2, 3, 1, 4, 5)), attributes)
    dataset = xr.Dataset({"wind": wind}, coordinates)
    dataset["cells"] = ("time", "ends"), dataset.time.values[:, None] + np.int32([0, 6])
    return dataset


def assert_same_meaning(result, source):
    xr.testing.assert_identical(result.copy(data=source.values), source)
    assert all(
        result[name].dtype == source[name].dtype for name in source.coords if name != "member"
    )
    difference = result - source
    assert difference.shape == source.shape and not difference.isnull().any()


@pytest.mark.parametrize("output", ["b.nc", "b.h5", "b.zarr"])
@pytest.mark.parametrize(
    ("source", "calendar"), [("a.nc", "standard"), ("a2.zarr", "360_day"), ("a3.zarr", "noleap")]
)
def test_xarray_subtracts_a_result_from_its_input(source, calendar, output):
    save(weather(calendar), source)
    run(f"smooth {source} --sigma 1 -o {output}")
    run(f"convert {output} -o c.nc")
    for name in output, "c.nc":
        assert_same_meaning(opened(name).wind, opened(source).wind)
        np.testing.assert_array_equal(opened(name).cells, opened(source).cells)


@pytest.mark.parametrize("ending", ["nc", "zarr"])
@pytest.mark.parametrize(
    "dimensions", [("number", "lat", "lon"), ("y", "x", "run"), ("station", "time")]
)
def test_a_named_axis_is_not_smoothed_along(ending, dimensions):
    other = next(name for name in dimensions if name in ("number", "run", "station"))
    field = xr.DataArray(np.zeros((5,) * len(dimensions)), dims=dimensions, name="v")
    field += xr.DataArray(100.0 * np.arange(5), dims=other)
    save(field.to_dataset(), f"a.{ending}")
    run(f"smooth a.{ending} --sigma 1 -o b.{ending}")
    xr.testing.assert_allclose(opened(f"b.{ending}").v, field)


def test_auxiliary_coordinates_are_cut_with_the_data_or_dropped():
    coordinates = {
        name: (("y", "x"), noise((4, 6), seed=n)) for n, name in enumerate(["lat", "lon"])
    }
    field = xr.DataArray(noise((4, 6)), coordinates, ("y", "x"), "v")
    save(field.to_dataset(), "a.nc")
    run("convert a.nc --slice y=1:,x=1:5:2 -o b.nc")
    xr.testing.assert_identical(opened("b.nc").v, field[1:, 1:5:2])
    run("reduce a.nc --op mean --axes x -o c.nc")
    assert not opened("c.nc").coords
    save(weather(), "w.nc")
    run("convert w.nc --slice t=1:,y=::2 -o d.zarr")
    part = opened("w.nc").isel(time=slice(1, None), latitude=slice(None, None, 2))
    xr.testing.assert_identical(opened("d.zarr"), part)


def test_packed_positions_characters_and_nanoseconds():
    times = np.datetime64("2024-01-01", "ns") + np.array([0, 1, 5], "m8[ns]")
    coordinates = {"site": ["a", "bcd"], "time": times, "depth": [0.5, 1, 4]}
    dataset = xr.Dataset({"v": (tuple(coordinates), noise((2, 3, 3)))}, coordinates)
    packed = {"dtype": "i2", "scale_factor": np.float32(0.1), "_FillValue": -1}
    dataset.to_netcdf("a.nc", encoding={"site": {"dtype": "S1"}, "depth": packed})
    run("convert a.nc -o b.zarr")
    xr.testing.assert_identical(opened("b.zarr"), opened("a.nc"))


def image(kind):
    axes = (
        Axis("C"),
        Axis("Y", Grid(0.3, "um", 12.5, STAGE)),
        Axis("X", Grid(0.3, "um", -7.25, STAGE)),
    )
    dtype = {Kind.MASK: "u1", Kind.LABELS: "u2"}.get(kind, "f4")
    data = (noise((2, 4, 5)) * 2).astype(dtype)
    metadata = Metadata("signal", "counts", kind, (("long_name", "Light"),), ("a", "b"))
    return container(data, Description(data.shape, data.dtype, axes, metadata))


def field():
    save(weather("noleap"), "weather.nc")
    return voxwave.read("weather.nc")


def log():
    times = np.datetime64("2024-03-01T00:00:00") + np.array([0, 60, 500], "m8[s]")
    return voxwave.Table({"when": times, "a": [1.0, 2, 3], "b": [4.0, 5, 6]})


def elevation():
    rasterio = pytest.importorskip("rasterio")
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
    with rasterio.open("map.tif", "w", "GTiff", 5, 4, 1, dtype="float32", **place) as file:
        file.write(noise((1, 4, 5)))
    return voxwave.read("map.tif")


def meaning(array):
    own = description_of(array)
    axes = [
        (axis.letter, axis.name, one if isinstance(one, Grid | None) else listed(one))
        for axis in own.dimensions
        for one in [axis.coordinate]
    ]
    names = "name", "unit", "kind", "attributes", "channel_names"
    return axes, [getattr(own.metadata, name) for name in names]


def listed(column):
    values = column.values
    return (
        column.name,
        values.tolist(),
        values.dtype,
        column.unit,
        column.calendar,
        column.attributes,
    )


SPECIMENS = {
    "image": lambda: image(Kind.MEASUREMENT),
    "mask": lambda: image(Kind.MASK),
    "labels": lambda: image(Kind.LABELS),
    "spectrum": lambda: voxwave.fft(image(Kind.MEASUREMENT), spectrum="magnitude"),
    "field": field,
    "log": log,
    "map": elevation,
}


@pytest.mark.parametrize("ending", ["nc", "h5", "zarr", "tif"])
@pytest.mark.parametrize("specimen", SPECIMENS)
def test_every_format_holds_every_property(specimen, ending):
    array, name = SPECIMENS[specimen](), f"a.{ending}"
    voxwave.write(name, array)
    back = voxwave.read(name)
    np.testing.assert_array_equal(back.data, array.data)
    assert meaning(back) == meaning(array)
    is_image = specimen in ("image", "mask", "labels")
    if ending == "tif":
        if specimen == "map":
            assert_on_the_map(name)
    elif ending == "zarr" and is_image:
        assert_ome_zarr(name, array)
    elif ending != "zarr" or specimen in ("field", "log"):
        theirs, ours = (
            opened(name)[description_of(array).metadata.name or "data"],
            array.to_xarray(),
        )
        xr.testing.assert_equal(theirs, ours)
        assert theirs.attrs.get("units", "") == description_of(array).metadata.unit
        if is_image:
            np.testing.assert_array_equal(theirs.x, -7.25 + 0.3 * np.arange(5))
        elif specimen == "map":
            np.testing.assert_array_equal(theirs.y, 4e6 - 15 - 30 * np.arange(4))
        elif specimen == "log":
            np.testing.assert_array_equal(theirs.when, array.coordinate)
    if specimen == "map":
        voxwave.write("back.tif", back)
        assert_on_the_map("back.tif")


def assert_on_the_map(name):
    with pytest.importorskip("rasterio").open(name) as file:
        assert (file.crs.to_epsg(), file.transform[:6]) == (32633, (30, 0, 5e5, 0, -30, 4e6))


def assert_ome_zarr(name, array):
    reader = pytest.importorskip("ome_zarr.reader")
    (node,) = reader.Reader(pytest.importorskip("ome_zarr.io").parse_url(name))()
    np.testing.assert_array_equal(node.data[0], array.data)
    scale, translation = node.metadata["coordinateTransformations"][0]
    assert (scale["scale"], translation["translation"]) == ([1, 0.3, 0.3], [0, 12.5, -7.25])
    assert node.metadata["channel_names"] == ["a", "b"]


def test_a_microscopes_dataset_is_also_ome_zarr():
    save(image(Kind.MEASUREMENT).to_xarray().to_dataset(), "a.nc")
    run("convert a.nc -o b.zarr")
    xr.testing.assert_equal(opened("b.zarr"), opened("a.nc"))
    assert_ome_zarr("b.zarr", image(Kind.MEASUREMENT))


@pytest.mark.parametrize("ending", ["nc", "zarr"])
def test_coordinates_overrule_a_stale_record(ending):
    voxwave.write("a.nc", image(Kind.MEASUREMENT))
    changed = opened("a.nc", with_record=True).isel(
        c=[1, 0], y=slice(None, None, -1), x=slice(1, None, 2)
    )
    save(changed.rename(signal="other").drop_encoding(), f"b.{ending}")
    back = voxwave.read(f"b.{ending}")
    assert back.channel_names == ("b", "a") and back.to_xarray().name == "other"
    xr.testing.assert_equal(back.to_xarray(), changed.signal)


@pytest.mark.parametrize("kind", [Kind.MASK, Kind.LABELS])
def test_a_pyramid_of_labels_or_of_a_mask_is_by_nearest(kind):
    voxwave.write("a.h5", image(kind))
    run("convert a.h5 -o a.zarr --levels 2")
    level = voxwave.read("a.zarr", select=1)
    np.testing.assert_array_equal(level.data, image(kind).data[:, ::2, ::2])
    assert description_of(level).metadata.kind is kind


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_the_exchange_with_xarray(calendar):
    save(weather(calendar), "a.nc")
    wind = opened("a.nc").wind
    del wind.time.attrs["bounds"]
    xr.testing.assert_identical(voxwave.read("a.nc").to_xarray(), wind)
    array = voxwave.Array.from_xarray(wind)
    assert array.axes == "MTZYX"
    assert_same_meaning(voxwave.smooth(array, 1).to_xarray(), wind)
    labels = voxwave.Array.from_xarray(image(Kind.LABELS).to_xarray())
    assert meaning(labels)[1] == meaning(image(Kind.LABELS))[1]
    with pytest.raises(voxwave.ParameterError, match="choose one variable"):
        voxwave.Array.from_xarray(opened("a.nc"))


@pytest.mark.parametrize("series", [["a"], ["a", "b"]])
def test_a_table_is_exchanged_with_xarray(series):
    columns = {"when": log().coordinate} | {name: log()[name] for name in series}
    table = voxwave.Table(columns | {"note": ["x", "y", "z"]})
    assert table.to_xarray().note.sel(when="2024-03-01T00:01:00") == "y"
    assert voxwave.Table.from_xarray(table.to_xarray()).to_pandas().equals(table.to_pandas())


def test_our_own_group_is_read_without_the_zarr_package(monkeypatch):
    wind = field()
    voxwave.write("a.zarr", wind)
    monkeypatch.setitem(sys.modules, "zarr", None)
    assert meaning(voxwave.read("a.zarr")) == meaning(wind)


def test_xarrays_mask_stays_one_until_it_is_smoothed():
    mask = xr.DataArray(noise((4, 5), bool), dims=("y", "x"), name="land")
    save(mask.to_dataset(), "a.nc")
    run("convert a.nc -o b.nc")
    run("smooth a.nc --sigma 1 -o c.nc")
    run("compare c.nc --gt 0.5 -o d.nc")
    assert opened("b.nc").land.dtype == opened("d.nc").data.dtype == bool
    assert 0 < opened("c.nc").land.min() < opened("c.nc").land.max() < 1


def test_a_projection_and_a_single_value_go_where_they_no_longer_hold():
    save(weather().isel(member=0, level=0), "a.nc")
    run("convert a.nc --spacing x=1km -o b.nc")
    assert "crs" not in opened("b.nc") and "grid_mapping" not in opened("b.nc").wind.attrs
    save(weather().isel(member=1, level=0), "c.nc")
    run("convert a.nc c.nc --stack -o d.nc")
    assert "crs" in opened("d.nc") and "member" not in opened("d.nc")


def test_a_file_of_too_many_objects_is_refused(monkeypatch):
    monkeypatch.setattr(tree, "_MOST_OBJECTS", 3)
    with pytest.importorskip("h5py").File("a.h5", "w") as file:
        file["a/b/c"] = np.ones(3)
    assert voxwave.read("a.h5").shape == (3,)
    with pytest.importorskip("h5py").File("a.h5", "a") as file:
        file["a/b/d"] = np.zeros(3)
    with pytest.raises(voxwave.FormatError, match="more than 3 objects"):
        voxwave.read("a.h5")
