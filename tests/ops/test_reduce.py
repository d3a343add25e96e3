"""reduce against NumPy."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxwave
from engine_runs import run
from support import noise
from voxwave import Array, ComplexOrderError, ParameterError, ShapeError, Table, VoxwaveWarning
from voxwave.ops.reduce.step import Reduce

OPS = [
    "min",
    "max",
    "sum",
    "mean",
    "std",
    "var",
    "median",
    "p0",
    "p99.5",
    "count",
    "argmin",
    "argmax",
]


def expected(x, op, axes, ignores=False):
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    rows = x.transpose(*kept, *axes).reshape(*(x.shape[axis] for axis in kept), -1)
    if op == "count":
        return np.isfinite(rows).sum(-1) if ignores else np.full(rows.shape[:-1], rows.shape[-1])
    rows = rows if op.endswith(("min", "max")) else rows.astype(np.result_type(rows, "f8"))
    prefix = "nan" * ignores
    if op[0] == "p":
        return getattr(np, prefix + "percentile")(rows, float(op[1:]), axis=-1)
    return getattr(np, prefix + op)(rows, axis=-1)


def check(result, x, op, axes, ignores=False):
    wanted = expected(x, op, axes, ignores)
    assert result.shape == wanted.shape
    if op.endswith(("min", "max", "count")):
        assert result.dtype == wanted.dtype
        np.testing.assert_array_equal(result, wanted)
    else:
        np.testing.assert_allclose(
            result, wanted, rtol=2e-7 if result.real.dtype == "f4" else 1e-11, atol=1e-15
        )


def step(op=None, axes=None, nan=None, bin=None, histogram=None):
    return Reduce(
        op=op, axes=axes, bin=bin, histogram=histogram, by=None, of=None, nan=nan, precision=None
    )


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", ["f4", "u2"])
def test_each_op_over_any_axes(device, op, dtype):
    x = noise((37, 20, 132), dtype)
    for axes in (0,), (1,), (2,), (0, 2), (1, 2), (0, 1, 2):
        check(device.run(voxwave.reduce, x, op, axes=axes), x, op, axes)


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", "i2", "i4", "u4", "i8", "u8", "f2", "f8", ">f4"]
)
def test_every_type(device, dtype):
    x = noise((3, 9001), dtype)
    for op in "max", "argmin", "std", "median":
        for axis in 0, 1:
            result = device.get(
                voxwave.reduce(
                    device.put(x.astype(x.dtype.newbyteorder("="))) if device.name == "gpu" else x,
                    op,
                    axes=axis,
                )
            )
            check(result, x.astype(x.dtype.newbyteorder("=")), op, (axis,))


@pytest.mark.parametrize(
    "shape", [(1,), (2_000_003,), (700_001, 3), (3, 700_001), (70_000, 8), (2, 40_000, 5)]
)
def test_long_and_narrow(device, shape):
    x, axis = noise(shape) - 0.3, int(np.argmax(shape))
    for op in "argmax", "sum", "std", "p37":
        check(device.run(voxwave.reduce, x, op, axes=axis), x, op, (axis,))


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.sampled_from(OPS), st.data())
def test_any_small_shape(shape, op, data):
    axes = tuple(sorted(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))))
    x = noise(shape, "i1") // 32
    check(voxwave.reduce(x, op, axes=axes), x, op, axes)


def test_no_cancellation_and_no_overflow(device):
    x = 1e9 + noise((300, 400), "f8")
    for axes in (0,), (1,), (0, 1):
        np.testing.assert_allclose(
            device.run(voxwave.reduce, x, "std", axes=axes), (x - 1e9).std(axes), rtol=1e-6
        )
    assert device.run(voxwave.reduce, np.full(2**25 + 8, 1, "f4"), "sum") == 2**25 + 8
    assert device.run(voxwave.reduce, np.full(1000, 255, "u1"), "sum") == 255_000


@pytest.mark.parametrize("op", OPS)
def test_missing_samples(device, op):
    x = noise((9, 9000))
    x[noise(x.shape, seed=1) < 0.0001] = np.nan
    for axes in (0,), (1,):
        with warnings.catch_warnings(action="ignore"):
            check(device.run(voxwave.reduce, x, op, axes=axes), x, op, axes)
        check(device.run(voxwave.reduce, x, op, axes=axes, nan="ignore"), x, op, axes, True)


def test_nan_is_reported_and_nothing_valid_is_nan(device):
    x = np.float32([[1, np.nan], [2, np.inf]])
    with pytest.warns(VoxwaveWarning, match="^2 of .* --nan ignore"):
        voxwave.reduce(x, "mean")
    for op, values in (
        ("max", [2, np.nan]),
        ("median", [1.5, np.nan]),
        ("sum", [3, 0]),
        ("argmax", [1, -1]),
    ):
        np.testing.assert_array_equal(
            device.run(voxwave.reduce, x, op, axes=0, nan="ignore"), values
        )


def test_complex(device):
    x = noise((7, 50), "c8")
    for op in "sum", "mean", "std":
        np.testing.assert_allclose(
            device.run(voxwave.reduce, x, op, axes=1), expected(x, op, (1,)), rtol=1e-6
        )
    with pytest.raises(ComplexOrderError):
        voxwave.reduce(x, "max")


@pytest.mark.parametrize("op", ["max", "argmin", "std", "median", "p12.5"])
@pytest.mark.parametrize("dtype", ["u2", "f4", "f8"])
def test_in_little_memory(device, here, op, dtype):
    x = noise((30, 90, 101), dtype)
    x[:, 10:30] = x[0, 0, 0]  # many ties
    for axes in (0,), (0, 2), (0, 1, 2):
        check(run(x, [step(op, axes)], device, memory=2**20)[0], x, op, axes)


def test_a_projection_keeps_what_still_holds():
    x = Array(
        noise((2, 5, 6, 8), "u2"), "TZYX", {"t": "3s", "z": "2um", "y": "0.5um", "x": "0.5um"}
    )
    mip = voxwave.reduce(x, "max", axes="z")
    assert (mip.axes, mip.dtype, list(mip.spacing)) == ("TYX", "u2", ["t", "y", "x"])
    assert voxwave.reduce(x, "mean").axes == "T"
    assert str(voxwave.reduce(x, "mean", bin="y=2,x=1um").spacing["x"]) == "1um"


@pytest.mark.parametrize("op", ["mean", "max", "median", "count"])
def test_the_last_bin_holds_what_is_left(device, here, op):
    x = noise((3, 7, 10), "u2")
    wanted = [
        [expected(x[:, y : y + 2, at : at + 4], op, (1, 2)) for at in (0, 4, 8)]
        for y in (0, 2, 4, 6)
    ]
    for result in (
        device.run(voxwave.reduce, x, op, bin="y=2,x=4"),
        run(x, [step(op, bin="y=2,x=4")], device, (2, 3, 2))[0],
    ):
        np.testing.assert_allclose(result, np.moveaxis(wanted, 2, 0), rtol=1e-6)


def test_a_table_is_binned_by_its_coordinate():
    times = np.array(
        ["2024-02-28T23:00", "2024-02-29T00:00", "2024-02-29T13:00", "2024-03-02T01:00"], "M8[s]"
    )
    daily = voxwave.reduce(
        Table({"when": times, "level": [1, 2, 4, 8], "flow": [0, 1, 0, 1]}), "mean", bin="1d"
    )
    assert daily.names == ("level", "flow")
    np.testing.assert_array_equal(
        daily.coordinate, np.arange("2024-02-28", "2024-03-03", dtype="M8[D]")
    )
    np.testing.assert_array_equal(daily["level"], [1, 3, np.nan, 8])
    uneven = voxwave.reduce(
        Table({"time (s)": [0.1, 0.25, 0.3, 0.31], "v": [1, 2, 3, 5]}), "max,count", bin="100ms"
    )
    np.testing.assert_allclose(uneven.coordinate, [0.1, 0.2, 0.3])
    assert (uneven.names, uneven.data.tolist()) == (("v_max", "v_count"), [[1, 1], [2, 1], [5, 2]])


def test_a_row_for_each_place(device):
    x = noise((2, 3, 8, 9), "u2")
    table = voxwave.reduce(device.put(x), "mean,p99.5,max", layout="TCYX")
    assert table.names == ("t", "c", "mean", "p99.5", "max")
    assert table["c"].tolist() == [0, 1, 2, 0, 1, 2]
    for op in table.names[2:]:
        np.testing.assert_allclose(table[op], expected(x, op, (2, 3)).ravel(), rtol=1e-12)


@pytest.mark.parametrize(("dtype", "bins"), [("u2", 256), ("f4", 10), ("f8", 5000), ("u1", 255)])
def test_histogram(device, dtype, bins):
    x = noise((50, 999), dtype)
    table, (counts, edges) = voxwave.reduce(device.put(x), histogram=bins), np.histogram(x, bins)
    np.testing.assert_array_equal(table["count"], counts)
    np.testing.assert_array_equal(np.append(table["low"], table["high"][-1]), edges)


def test_bad_requests():
    x = noise((3, 4))
    for options in (
        {},
        {"op": "mode"},
        {"op": "p101"},
        {"histogram": 0},
        {"op": "max", "histogram": 3},
        {"op": "max", "bin": 0},
    ):
        with pytest.raises(ParameterError):
            voxwave.reduce(x, **options)
    with pytest.raises(ShapeError, match="no samples"):
        voxwave.reduce(x[:0], "max")
    assert voxwave.reduce(x[:0], "sum", axes=0).tolist() == [0] * 4


def test_nanoseconds_since_1970_are_binned_exactly():
    times = 1_700_000_000_000_000_001 + np.arange(4)
    result = voxwave.reduce(Table({"t (ns)": times, "v": [1.0, 5, 2, 3]}), "max", bin=2)
    assert result["v"].tolist() == [1, 5, 3]
