"""calc against NumPy."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.filters import threshold_otsu

import voxwave
from engine_runs import run
from support import GPU, noise
from voxwave import Array, ComplexOrderError, DTypeError, ParameterError, ShapeError, VoxwaveWarning
from voxwave.ops.calc.step import Calc
from voxwave.ops.shared.expressions.functions import FUNCTIONS
from voxwave.ops.smooth.step import Smooth

SPECIAL = np.array([0, -0.0, 1, -1, 0.1, 0.5, -2.5, 2, 3.5, 7, -40, np.inf, -np.inf, np.nan])


def calc(device, x, expr, **arrays):
    return device.get(
        voxwave.calc(device.put(x), expr, **{k: device.put(v) for k, v in arrays.items()})
    )


def step(expr, nan=None):
    return Calc(expr=expr, arrays=(), nan=nan, precision=None)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in FUNCTIONS if not name.startswith("logical")])
def test_each_function(device, name):
    function = FUNCTIONS[name]
    values = [SPECIAL[:, None].astype("f4"), SPECIAL.astype("f4"), SPECIAL[::-1].astype("f4")]
    finite = [
        (noise(shape, "c16", seed) - 0.5 - 0.5j) * 5 for seed, shape in enumerate([(9, 1), 9, 9])
    ]
    for arrays in [values, finite][: 1 + function.takes_complex]:
        expr = f"{name}({', '.join('xab'[: function.arguments])})"
        result = calc(device, arrays[0], expr, a=arrays[1], b=arrays[2])
        expected = getattr(np, name)(*arrays[: function.arguments])
        assert result.dtype == expected.dtype
        np.testing.assert_allclose(result, expected, rtol=2e-6 if arrays is values else 1e-12)


@pytest.mark.parametrize(
    "shape", [(5, 33, 47), (3, 64, 32), (9, 1, 4), (), (2, 0, 3), (70001,), (40, 200, 201)]
)
def test_flat_field_has_numpys_bits(device, shape):
    x, dark = noise(shape, "u2"), noise(shape[-2:], "u2", 1) // 4
    flat = np.asarray(dark + 1 + noise(shape[-2:], "u1", 2))
    result = calc(
        device, x, "(x - dark) / (flat - dark) * 0.3 + 1", dark=np.asarray(dark), flat=flat
    )
    x, dark, flat = (one.astype("f4") for one in (x, dark, flat))
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result, (x - dark) / (flat - dark) * 0.3 + 1)


@pytest.mark.parametrize(
    ("dtype", "expr", "result"),
    [
        ("u1", "-x", "f4"),
        ("i4", "x + 1", "f8"),
        ("f2", "x * 2", "f4"),
        ("?", "x + x", "f4"),
        ("?", "~x | x", "?"),
        ("u2", "x", "u2"),
        ("u2", "max(x)", "u2"),
        ("u2", "mean(x)", "f4"),
        ("f4", "x * 1j", "c8"),
        ("c16", "abs(x)", "f8"),
        ("u2", "3", "f4"),
    ],
)
def test_the_type_rule(device, dtype, expr, result):
    made = calc(device, noise((4, 6), dtype), expr)
    assert (made.dtype, made.shape) == (result, () if expr in ("max(x)", "mean(x)") else (4, 6))


def test_comparisons_are_exact(device):
    big = np.array([2**53, 2**53 + 1, 2**63 - 1])
    assert calc(device, big, "x > 2**53").tolist() == [False, True, True]
    assert calc(device, big, "x == y", y=big.astype("f8")).tolist() == [True, False, False]
    assert calc(device, np.float32([0.1, np.nan]), "0.1 < x").tolist() == [True, False]
    assert calc(device, np.uint8([0, 5, 255]), "-1 < x <= 5.5").tolist() == [True, True, False]
    assert calc(device, np.complex64([1, 1j, 0.1]), "(x == 1j) | (x == 0.1)").tolist() == [
        False,
        True,
        False,
    ]
    assert calc(device, np.uint8([0, 255, 2]), "x & (y > 0)", y=np.int8([1, 1, 0])).tolist() == [
        False,
        True,
        False,
    ]


EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "y", "(x * 2.5)", "(1 - y)"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("where({} > 0.5, {}, {})".format, inner, inner, inner)
        | st.builds("{}({})".format, st.sampled_from(["abs", "floor", "round", "real"]), inner)
        | st.builds("clip({}, 0.25, {})".format, inner, inner)
    ),
    max_leaves=8,
)


@given(EXPRESSIONS)
def test_any_expression_agrees_with_numpy(expr):
    arrays = {"x": noise((3, 7)), "y": noise((3, 7), seed=1)}
    before = {name: one.copy() for name, one in arrays.items()}
    np.testing.assert_array_equal(
        voxwave.calc(arrays["x"], expr, y=arrays["y"]), eval(expr, vars(np) | arrays)
    )
    np.testing.assert_equal(arrays, before)


def test_rounding_to_digits(device):
    x = noise(99, "f8") * 1000
    for digits in 2, -1:
        np.testing.assert_array_equal(calc(device, x, f"round(x, {digits})"), np.round(x, digits))


@pytest.mark.parametrize(
    ("labels", "shape", "index"),
    [
        ("YX", (5, 8), np.s_[:]),
        ("CYX", (3, 5, 8), np.s_[:]),
        ("Z", (4,), np.s_[:, None, None, None]),
        ("TC", (2, 3), np.s_[:, None, :, None, None]),
    ],
)
def test_operands_broadcast_by_label(device, labels, shape, index):
    x, other = noise((2, 4, 3, 5, 8)), noise(shape, seed=1)
    result = voxwave.calc(
        Array(device.put(x), "TZCYX", {"z": "2um"}), "a - x", a=Array(device.put(other), labels)
    )
    assert (result.axes, str(result.spacing["z"])) == ("TZCYX", "2um")
    np.testing.assert_array_equal(device.get(result.data), other[index] - x)


def test_labels_in_another_order_and_colours(device):
    x, flat = noise((6, 6, 3)), noise((6, 6), seed=1)
    result = voxwave.calc(Array(device.put(x), "YXS"), "x * f", f=Array(device.put(flat), "XY"))
    np.testing.assert_array_equal(device.get(result.data), x * flat.T[..., None])


def test_operands_that_disagree():
    x = Array(noise((2, 4, 4)), "ZYX", {"x": "1um"})
    with pytest.raises(ShapeError, match="along x they have other spacings"):
        voxwave.calc(x, "x - a", a=Array(noise((4, 4)), "YX", {"x": "2um"}))
    with warnings.catch_warnings(action="error"):
        voxwave.calc(x, "x - a", a=Array(noise((4, 4)), "YX", {"x": "1000nm"}))
    with pytest.warns(VoxwaveWarning, match="result has TZYX"):
        assert voxwave.calc(x, "x - a", a=Array(noise((3, 4, 4)), "TYX")).shape == (3, 2, 4, 4)
    with pytest.raises(ShapeError, match=r"a, of shape \(3, 4\)"):
        voxwave.calc(x, "x - a", a=noise((3, 4)))


def test_statistics_go_by_time_point_and_channel(device):
    x = noise((6, 2, 9, 12), "u2")
    wide = x.astype("f8")

    def of(expr):
        return device.get(voxwave.calc(device.put(x), expr, layout="TCYX"))

    each = {"axis": (2, 3), "keepdims": True}
    np.testing.assert_allclose(
        of("(x - mean(x)) / std(x)"), (wide - wide.mean(**each)) / wide.std(**each), atol=1e-5
    )
    np.testing.assert_allclose(
        of('x / percentile(x, 10, "t") - 1'),
        wide / np.percentile(wide, 10, 0) - 1,
        rtol=1e-5,
        atol=1e-6,
    )
    np.testing.assert_array_equal(of("x > percentile(x, 99.5)"), x > np.percentile(x, 99.5, **each))
    np.testing.assert_allclose(
        of("median(abs(x[1] - median(x[1])))"),
        np.median(abs(wide - np.median(wide, **each)), (2, 3))[:, 1],
    )
    np.testing.assert_array_equal(of('sum(x > 9999, "tcyx")'), (x > 9999).sum())


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4", "f8"])
def test_otsu_is_that_of_scikit_image(device, dtype):
    random = np.random.default_rng(0)
    x = (random.normal(60, 9, (3, 40, 50)) + 70 * (random.random((3, 40, 50)) < 0.3)).astype(dtype)
    masks = device.get(voxwave.calc(device.put(x), "x > otsu(x)", layout="CYX"))
    np.testing.assert_array_equal(masks, [one > threshold_otsu(one) for one in x])


@pytest.mark.parametrize("memory", [None, 2**19])
def test_a_chain_in_blocks(device, here, memory):
    x = noise((20, 61, 70), "u2")
    defaults = {
        name: value
        for name, value in voxwave.smooth.__kwdefaults__.items()
        if name not in ("dtype", "layout", "spacing", "out")
    }
    steps = [
        step("sqrt(x)"),
        Smooth(sigma=1, **defaults),
        step("input - x * x"),
        step('x > percentile(x, 70) + mean(x, "z")'),
    ]
    rest = x - voxwave.smooth(np.sqrt(x.astype("f4")), 1) ** 2
    margin = rest - (np.percentile(rest, 70) + rest.mean(0))
    mask, _ = run(x, steps, device, memory=memory)
    assert np.array_equal(mask[abs(margin) > 1], margin[abs(margin) > 1] > 0)


def test_new_nan_and_inf_are_counted():
    x = np.float32([0, 1, np.nan, 0])
    with pytest.warns(VoxwaveWarning, match="^2 finite values"):
        voxwave.calc(x, "1 / x")
    with warnings.catch_warnings(action="error"):
        voxwave.calc(x, "where(x != 0, 1 / x, 0)")
        voxwave.calc(x, "where(x > 0, x, nan)")
        assert voxwave.calc(x, "x - max(x)", nan="ignore")[0] == -1


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        ("__import__('os').system('true')", "column 1,"),
        ("x.T", "no attributes"),
        ("np.sqrt(x)", "no attributes"),
        ("x + drak", "column 5, .*drak is unknown"),
        ("'é' + x", "column 1,"),
        ("x['é'] + y", "column 10,"),
        ("sqr(x)", "did you mean sqrt"),
        ("x +", "at its end"),
        ("(x", "never closed"),
        ("x # - 1", "no meaning"),
        ("x > 1 & x < 5", "parentheses"),
        ("x ^ 2", "for a power"),
        ("x > 1 and x < 5", "use &"),
        ("1 if x else 2", "where"),
        ("max(x, 0)", "maximum"),
        ("mean(x, axis=0)", "without their names"),
        ("percentile(x, 101)", "from 0 to 100"),
        ("percentile(x, x)", "from 0 to 100"),
        ("clip(x, 1)", "takes 3"),
        ("x[1:2]", "--slice"),
        ("[x for x in x]", "only numbers"),
        ("lambda: x", "only numbers"),
        ("sqrt(*x)", "only numbers"),
        ("x @ x", "only numbers"),
        ("x\0", "expression"),
        ("x + \udcff", "expression"),
        ("", "give an expression"),
        ("-" * 150 + "x", "nested"),
        ("-" * 1900 + "x", "nested"),
        ("x+" * 1500 + "x", "too long"),
        ("(0<" * 30 + "x" + "<1)" * 30, "too long"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_what_is_no_expression(expr, message):
    with pytest.raises(ParameterError, match=message):
        voxwave.calc(noise(3), expr)


@given(st.text("x1e.+-*/()<>=&~, j[]'\"", max_size=12))
def test_any_text_gives_a_result_or_our_error(text):
    with warnings.catch_warnings(action="ignore"):
        try:
            assert voxwave.calc(noise(3), text).shape == (3,)
        except voxwave.VoxwaveError as error:
            assert str(error)


def test_huge_numbers_take_no_time():
    with warnings.catch_warnings(action="error"):
        assert voxwave.calc(noise(2), "x + 9 ** 9 ** 9 ** 9").tolist() == [np.inf, np.inf]


def test_wrong_types():
    with pytest.raises(ComplexOrderError):
        voxwave.calc(noise(3, "c8"), "x > 0")
    with pytest.raises(DTypeError, match="masks"):
        voxwave.calc(noise(3), "x & x")
    with pytest.raises(DTypeError, match="text"):
        voxwave.calc(np.array(["a"]), "x + 1")


def test_series_of_a_table():
    table = voxwave.Table({"time": [0, 1.0], "a": [1, 2], "B": [4, 16]})
    ratio = voxwave.calc(table, 'x["a"] / x["b"]')
    assert (ratio.names, ratio.data.tolist(), ratio.coordinate.tolist()) == (
        ("result",),
        [0.25, 0.125],
        [0, 1],
    )
    assert voxwave.calc(table, "x / x[0] - min(x)").data.tolist() == [[0, 0], [0, 4]]
    with pytest.raises(ShapeError, match="the names are 'a', 'B'"):
        voxwave.calc(table, 'x["c"]')


def test_out_may_be_an_operand(device):
    x = noise(999)
    held = device.put(x.copy())
    voxwave.calc(held, "x * 2 + x", out=held)
    np.testing.assert_array_equal(device.get(held), x * 2 + x)


@pytest.mark.gpu
def test_neither_numbers_nor_names_reach_the_kernel(launched):
    x = GPU.put(noise(64, "u1"))
    voxwave.calc(x, "where(x > 3, x ** 2, 2) + secret", secret=x)
    before = set(launched)
    voxwave.calc(x, "where(x > -0.5, x ** 1.7, 9) + other", other=x)
    assert set(launched) == before
    assert not any("secret" in kernel.source() for kernel in before)
