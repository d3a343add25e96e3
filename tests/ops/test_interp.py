"""interp in the library, against SciPy and cases worked on paper."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate

import engine_runs
import voxwave
from support import GPU, noise, ok, refused
from voxwave import DTypeError, ParameterError, ShapeError, VoxwaveWarning
from voxwave.core.choices import METHODS

NAN, INF = np.nan, np.inf


def scipy_interp(x, y, xq, method, axis=0):
    order = np.argsort(x)
    x, y = x[order], np.take(y, order, axis).astype(np.result_type(y, float))
    if method == "pchip":
        return interpolate.PchipInterpolator(x, y, axis)(xq)
    if method == "spline":
        return interpolate.CubicSpline(x, y, axis)(xq)
    return interpolate.interp1d(x, y, method, axis, fill_value="extrapolate")(xq)


def run(device, x, y, xq=None, **options):
    x, y, xq = (one if one is None else device.put(np.asarray(one)) for one in (x, y, xq))
    return device.get(voxwave.interp(x, y, xq, **options))


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", VoxwaveWarning)
        return run(*arguments, **options)


def uneven(count, seed=1):
    return np.cumsum(noise(count, "f8", seed) + 0.05)


def assert_near(actual, expected):
    bound = 2e-5 if actual.real.dtype == np.float32 else 1e-11
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=bound, atol=bound)


def test_the_worked_example(device):
    x, y = [1, 2, 3], [[10.0, 100], [20, 200], [40, 400]]
    assert_near(run(device, x, y, [1.2, 2.5]), np.array([[12, 120], [30, 300]]))
    assert run(device, x, y, [1.2, 2.5], method="nearest").tolist() == [[10, 100], [20, 200]]
    assert run(device, x, y, [1.2, 2.5], method="nearest-up").tolist() == [[10, 100], [40, 400]]
    assert_near(run(device, [2, 1], [0.2, 0.1], [1.5]), np.array([0.15]))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        *[((n,), 0) for n in (2, 3, 4, 5, 700, 9000)],
        ((3, 2), 0),
        ((9, 1301), 0),
        ((6, 4400), 0),
        ((7, 300), 1),
        ((5, 11, 12), -2),
    ],
)
def test_every_method_equals_scipy(device, method, dtype, shape, axis):
    x, y = uneven(shape[axis]), noise(shape, dtype)
    between = x[0] - 0.1 + noise(37, "f8", 2) * (x[-1] - x[0] + 0.2)
    xq = np.concatenate([between, x[:40], x[-1:], (x[:-1] / 2 + x[1:] / 2)[:9]])
    result = run(device, x, y, xq, method=method, axis=axis, extrapolation="extrapolate")
    assert result.dtype == dtype
    assert_near(result, scipy_interp(x, y, xq, method, axis))


@given(
    st.integers(2, 30), st.sampled_from(METHODS), st.sampled_from([1, -1, 0]), st.integers(0, 99)
)
def test_x_may_come_in_any_order(device, count, method, direction, seed):
    x, y = uneven(count, seed), noise((count, 3), "f8", seed)
    x = x[::direction] if direction else np.random.default_rng(seed).permutation(x)
    xq = np.linspace(x.min(), x.max(), 12).reshape(3, 4)
    assert_near(run(device, x, y, xq, method=method), scipy_interp(x, y, xq, method))


def test_clustered_knots_and_many_queries(device):
    x = np.concatenate([np.geomspace(1e-12, 1, 900), [1e6]])
    xq = np.concatenate([np.exp(noise(9001, "f8") * -27), x])
    assert_near(run(device, x, np.log(x), xq), np.interp(xq, x, np.log(x)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("knots", "count"), [(31, 9), (512, 9001), (9001, 777), (9001, 50_001)])
def test_knots_in_clumps_with_wide_gaps(device, knots, count, dtype):
    x, y = np.cumsum(noise(knots, "f8") ** 40 + 1e-6), noise(knots, dtype)
    xq = np.append(noise(count, "f8", 2) * (x[-1] - x[0]) + x[0], x[::7])
    assert_near(run(device, x, y, xq), np.interp(xq, x, y))
    np.testing.assert_array_equal(
        run(device, x, y, xq, method="previous"), y[np.searchsorted(x, xq, "right") - 1]
    )


@pytest.mark.parametrize("knots", [70, 9001])
@pytest.mark.parametrize("place", [0, 31, 32, -1])
@pytest.mark.parametrize("fault", [NAN, INF, 40.0])
def test_a_bad_coordinate_leaves_out_and_the_next_call_alone(device, knots, place, fault):
    x, xq = np.arange(float(knots)), device.put(np.linspace(-1, 60, 40_000))
    good, out = device.put(x.copy()), device.put(np.zeros(40_000))
    x[place] = fault
    with pytest.raises(ParameterError, match=r"finite position|duplicate value"):
        voxwave.interp(device.put(x), good, xq, out=out)
    assert not out.any()
    with pytest.warns(VoxwaveWarning, match="656 of 40000 points") as heard:
        voxwave.interp(good, good, xq, out=out)
    assert heard[0].filename == __file__
    assert voxwave.interp(good, good, abs(xq), out=out) is out
    assert_near(device.get(out), abs(device.get(xq)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("series", [(), (3,)])
def test_a_knot_gives_its_sample_exactly_whatever_lies_beside_it(device, method, series):
    y = np.multiply.outer([0.1, 2, INF, 4, NAN, 0.7], np.ones(series))
    x = np.arange(6) / 10
    np.testing.assert_array_equal(quietly(device, x, y, x, method=method), y)


def test_an_infinite_sample_takes_both_its_pieces(device):
    y = np.array([[1, 1], [INF, -INF], [3, 3]])
    assert quietly(device, [0, 1, 2], y, [0.5, 1.5]).tolist() == [[INF, -INF]] * 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("series", [(), (2,)])
@pytest.mark.parametrize(
    ("extrapolation", "ends"), [("clamp", (5, 7)), (-1, (-1, -1)), ("nan", (NAN, NAN))]
)
def test_extrapolation(device, method, series, extrapolation, ends):
    y, xq = np.multiply.outer([5.0, 9, 7], np.ones(series)), [-INF, 0.9, 1, NAN, 3, 3.1, INF]
    result = quietly(device, [1, 2, 3], y, xq, method=method, extrapolation=extrapolation)
    expected = [ends[0], ends[0], 5, NAN, 7, ends[1], ends[1]]
    np.testing.assert_array_equal(result, np.multiply.outer(expected, np.ones(series)))


@pytest.mark.parametrize("series", [(), (5, 600)])
def test_points_outside_are_counted_once(device, series):
    y = np.zeros((2, *series))
    with pytest.warns(VoxwaveWarning, match="2 of 5 points lie outside the range 1 to 2"):
        run(device, [1, 2], y, [0, 1, 2, 3, NAN])
    with pytest.raises(ParameterError, match="1 of 2 points"):
        run(device, [1, 2], y, [1, 3], extrapolation="error")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(12,), (4, 12, 5), (2, 400, 1)])
def test_fill_equals_scipy_on_each_series_without_its_gaps(device, method, shape):
    axis = len(shape) // 2
    x, y = uneven(shape[axis]), noise(shape, "f8")
    y[noise(shape, "f8", 5) < 0.4] = NAN
    xq = np.linspace(x[0], x[-1], 33)
    result = run(device, x, y, xq, method=method, axis=axis, nan="fill", extrapolation="clamp")

    def one(series):
        own = x[np.isfinite(series)]
        return scipy_interp(own, series[np.isfinite(series)], xq.clip(own[0], own[-1]), method)

    assert_near(result, np.apply_along_axis(one, axis, y))


@pytest.mark.parametrize("method", ["linear", "pchip", "spline"])
def test_fill_with_few_valid_samples(device, method):
    y = np.array([[NAN] * 4, [NAN, 5, NAN, INF], [0, NAN, NAN, 3], [0, 1, NAN, 3]])
    with pytest.warns(VoxwaveWarning, match="7 values lack a valid sample"):
        result = run(device, range(4), y, range(4), axis=1, nan="fill", method=method)
    assert_near(result, np.array([[NAN] * 4, [NAN, 5, NAN, NAN], [0, 1, 2, 3], [0, 1, 2, 3]]))


def test_a_nan_reaches_64_knots_of_a_spline(device):
    y = noise(400, "f8")
    clean = run(device, None, y, np.arange(399) + 0.5, method="spline")
    y[200] = NAN
    result = quietly(device, None, y, np.arange(399) + 0.5, method="spline")
    assert np.flatnonzero(np.isnan(result)).tolist() == list(range(135, 265))
    assert_near(result[:135], clean[:135])


@pytest.mark.parametrize("method", ["linear", "nearest", "spline"])
def test_complex_samples(device, method):
    x, y, xq = uneven(9), noise((9, 2), "c8"), np.array([1.0, 2.5, 99])
    result = run(device, x, y, xq, method=method, extrapolation=2)
    assert_near(result[:2], scipy_interp(x, y, xq[:2], method))
    assert result[2].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("x", "xq"),
    [
        ([1700000000, 1700000010], 1700000005),
        ([1700000000.0, 1700000010.0], 1700000005),
        ([2**62 + 1, 2**62 + 3], 2**62 + 2),
        (np.array([2**64 - 3, 2**64 - 1], "u8"), np.uint64(2**64 - 2)),
        (np.array([-100, 100], "i1"), 0),
        (np.array([200, 0], "u1"), 100),
    ],
)
def test_coordinates_keep_their_precision(device, x, xq):
    result = run(device, x, np.array([0, 1], "f4"), [xq])
    assert result.dtype == np.float32 and result.tolist() == [0.5]


def test_knots_that_no_float64_can_tell_apart(device):
    x = [0, 2**60, 2**60 + 2]
    assert run(device, x, [0.0, 1, 2], [2**60 + 1, 2**59]).tolist() == [1.5, 0.5]


def test_dates(device):
    x = np.array(["2024-02-28", "2024-03-01"], "M8[D]")
    at = np.array(["2024-02-29T12:00", "NaT"], "M8[ns]")
    result = voxwave.interp(x, device.put(np.array([0.0, 8])), at)
    np.testing.assert_array_equal(device.get(result), [6, NAN])
    assert voxwave.interp(x, [0, 8], ["2024-02-29"]).tolist() == [4]
    assert voxwave.interp(x, [0, 8], step="12h").tolist() == [0, 2, 4, 6, 8]


def test_grids_start_at_the_first_coordinate_and_stay_within_the_last(device):
    assert_near(run(device, [0, 0.3], [0.0, 3], step=0.1), np.arange(4.0))
    assert_near(
        run(device, np.array([0.1, 0.5], "f4"), [0.0, 4], step=0.1).astype("f4"), np.arange(5)
    )
    assert_near(run(device, [1, 0], [0.0, 1], step=0.4), np.array([0, 0.4, 0.8]))
    assert run(device, [np.pi, 11 / 3], [0.0, 1], num=50)[[0, -1]].tolist() == [0, 1]
    assert run(device, None, [3.0, 5], num=1).tolist() == [3]


def test_a_stack_is_made_isotropic(device):
    data = noise((4, 3, 5), "u2")
    stack = voxwave.Array(device.put(data), "ZYX", "0.6um,0.2um,0.2um")
    result = voxwave.interp(None, stack, step="200nm")
    assert result.axes == "ZYX" and set(result.spacing.values()) == {(0.2, "um")}
    np.testing.assert_array_equal(device.get(result.data)[::3], data)
    np.testing.assert_array_equal(device.get(voxwave.interp(None, stack, [1.8]).data), data[3:])


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1, 2, 3)])
def test_the_axis_takes_the_shape_of_the_queries(device, shape):
    result = run(device, [0, 1], np.ones((4, 2, 5)), np.zeros(shape), axis=1)
    assert result.shape == (4, *shape, 5) and (result == 1).all()


def test_strided_operands_and_out(device):
    x, y, xq = uneven(20), noise((20, 6), "f8"), np.linspace(2, 5, 14)
    buffer = device.put(np.zeros((7, 6)))
    put = device.put
    voxwave.interp(put(x)[::2], put(y)[::2, ::2], put(xq)[::-2], out=buffer[:, 1::2])
    assert_near(device.get(buffer)[:, 1::2], scipy_interp(x[::2], y[::2, ::2], xq[::-2], "linear"))
    assert not device.get(buffer)[:, ::2].any()


def test_the_queries_may_be_the_output(device):
    xq = device.put(noise(70000, "f8"))
    expected = 3 * device.get(xq) + 1
    y = device.put(np.array([1.0, 4]))
    assert_near(device.get(voxwave.interp([0, 1], y, xq, method="pchip", out=xq)), expected)


@pytest.mark.parametrize(
    ("x", "count", "error", "message"),
    [
        ([0, 1, 1, 2], 4, ParameterError, "duplicate value 1, in rows 2 and 3"),
        ([2.5, 0, 2.5], 3, ParameterError, "duplicate value 2.5, in rows 1 and 3"),
        ([0, NAN, 2], 3, ParameterError, "NaN in row 2"),
        ([0, 1, INF], 3, ParameterError, "inf in row 3"),
        ([0], 1, ShapeError, "at least 2"),
        ([0, 1], 3, ShapeError, r"\(2,\).* 3 samples"),
        ([0j, 1], 2, DTypeError, "real numbers"),
    ],
)
def test_a_bad_coordinate_is_named(device, x, count, error, message):
    with pytest.raises(error, match=message):
        run(device, x, np.zeros(count), [0.5])


@pytest.mark.gpu
@pytest.mark.huge
def test_indices_beyond_32_bits():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 20 * 2**30:
        pytest.skip("needs 20 GiB of GPU memory")
    y = cupy.zeros((2, 2**29 + 1), "f4")
    y[1, -1] = 4
    assert GPU.get(voxwave.interp([0, 1], y, num=5)[:, -1]).tolist() == [0, 1, 2, 3, 4]
    del y
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_grid_point_within_rounding_of_a_knot_is_on_it(device, dtype):
    x, y = np.linspace(0, 1, 11).astype(dtype), np.arange(11.0)
    for method in "previous", "next":
        for grid in {"num": 11}, {"step": 0.1}:
            assert run(device, x, y, method=method, **grid).tolist() == y.tolist()
    assert run(device, x, y, step=1e300).tolist() == [0]


def test_only_missing_samples_that_reach_a_result_are_counted():
    y = np.ones(1000)
    y[[530, 900]] = NAN
    assert voxwave.interp(None, y, [500.5]).tolist() == [1]
    with pytest.warns(VoxwaveWarning, match="1 of the samples"):
        voxwave.interp(None, y, [500.5], method="spline")


@pytest.mark.parametrize(
    "options", [{"step": np.ones(2)}, {"num": np.ones(2)}, {"num": 2, "extrapolation": 10**400}]
)
def test_odd_arguments(options):
    with pytest.raises(ParameterError):
        voxwave.interp([0, 1], [0, 1], **options)


@pytest.mark.parametrize("shape", [(1, 32), (3, 129), (5, 700), (1, 5001)])
def test_a_spline_along_the_last_axis_is_scipys_and_keeps_a_gap_local(device, shape):
    random = np.random.default_rng(0)
    x, y = np.cumsum(random.uniform(0.1, 2, shape[1])), random.normal(size=shape)
    queries = np.linspace(x[0], x[-1], 999)
    options = {"method": "spline", "axis": 1}
    result = device.get(voxwave.interp(x, device.put(y), queries, **options))
    np.testing.assert_allclose(result, interpolate.CubicSpline(x, y, 1)(queries), atol=1e-11)
    y[-1, shape[1] // 3] = np.nan
    with warnings.catch_warnings(action="ignore", category=voxwave.VoxwaveWarning):
        result = device.get(voxwave.interp(x, device.put(y), queries, **options))
        np.testing.assert_allclose(result, voxwave.interp(x, y, queries, **options), atol=1e-11)


@pytest.mark.parametrize("block", [(2, 3), (1, 1), (2, 2)])
@pytest.mark.parametrize("at", [[1.5, 10.5, 11.5], [11.5, 10.5, 1.5]])
def test_only_the_nan_that_reach_a_result_are_counted_and_each_once(device, here, at, block):
    y = np.ones((2, 20))
    y[0, [1, 5, 11]] = np.nan
    y[1, [12, 19]] = np.inf
    _, result = engine_runs.run(y, [engine_runs.interp_with(at=np.array(at))], device, block)
    assert [message.partition(" held")[0] for message in result.warnings] == [
        "3 of the samples that were used"
    ]


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["linear", "pchip", "spline"])
@pytest.mark.parametrize(("shape", "axis"), [((40,), 0), ((40, 70), 0), ((3, 40, 5), -2)])
def test_one_binding_serves_any_knots_on_the_gpu(method, shape, axis):
    import cupy

    random = np.random.default_rng(0)
    y = random.random(shape)
    queries = random.uniform(1, 38, (6, 4))
    rising = np.arange(40) + random.random(40) / 2
    for x in rising, rising**1.1, random.permutation(rising), rising[::-1], rising:
        found = voxwave.interp(*map(cupy.asarray, (x, y, queries)), method=method, axis=axis)
        expected = scipy_interp(x, y, queries, method, axis)
        np.testing.assert_allclose(found.get(), expected, atol=1e-9)
    with pytest.warns(voxwave.VoxwaveWarning, match="24 of 24 points lie outside"):
        voxwave.interp(*map(cupy.asarray, (x, y, queries + 40)), method=method, axis=axis)
    with pytest.raises(voxwave.ParameterError, match="duplicate"):
        voxwave.interp(*map(cupy.asarray, (x.round(-1), y, queries)), method=method, axis=axis)
    with pytest.raises(voxwave.ParameterError, match="method must be"):
        voxwave.interp(*map(cupy.asarray, (x, y, queries)), method="", axis=axis)


def test_gaps_that_are_expected_pass_strict(here):
    x = np.array([0, 2, np.nan, 6, 8])
    np.save("in.npy", x)
    line = "interp in.npy -o out.npy --at 0.5,1.5,3.5 --strict"
    assert "--nan propagate" in refused(line)
    ok(f"{line} --nan propagate")
    np.testing.assert_array_equal(np.load("out.npy"), np.interp([0.5, 1.5, 3.5], range(5), x))
