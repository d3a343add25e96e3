"""compare in the library, against Python's own comparisons, which are exact."""

import itertools
import operator
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import voxwave
from support import noise
from voxwave import ComplexOrderError, DTypeError, ShapeError
from voxwave.core.choices import RELATIONS

TYPES = ["?", "u1", "i1", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
EDGES = [
    *[0, 1, -1, 127, 255, 300, 2**24 + 1, 2**31, 2**53, 2**53 + 1, -(2**53) - 1, -(2**63)],
    *[2**63 - 1, 2**63, 2**64 - 1, 2**64, 10**400, -(10**400)],
    *[0.1, -0.0, 0.5, 6e-8, 1e-45, -1e-45, 5e-324, 65504.0, 1e300, np.inf, -np.inf, np.nan],
]


def edges_of(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array([v for v in EDGES if abs(v) != 10**400], float).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array([low, high, *(v for v in EDGES if type(v) is int and low <= v <= high)], dtype)


def run(device, a, relation, b, **options):
    b = device.put(b) if isinstance(b, np.ndarray) else b
    result = device.run(voxwave.compare, a, relation, b, **options)
    assert result.dtype == bool
    return result


@pytest.mark.parametrize(
    ("first", "second"), list(itertools.product(TYPES, [*TYPES[1::2], "f8", "u8"]))
)
def test_mixed_types_compare_by_exact_value(device, first, second):
    a, b = edges_of(first), edges_of(second)
    for relation in RELATIONS:
        expected = [[getattr(operator, relation)(x, y) for y in b.tolist()] for x in a.tolist()]
        assert run(device, a[:, None], relation, b).tolist() == expected


@pytest.mark.parametrize("dtype", TYPES)
def test_a_number_is_never_rounded_or_wrapped(device, dtype):
    a = edges_of(dtype)
    for number, relation in itertools.product([*EDGES, Fraction(1, 10), True], RELATIONS):
        expected = [getattr(operator, relation)(x, number) for x in a.tolist()]
        assert run(device, a, relation, number).tolist() == expected, (relation, number)


def test_other_kinds_of_number():
    assert voxwave.compare([0.1], "gt", Decimal("0.1")).all()
    assert voxwave.compare([0.1], "lt", np.float32(0.1)).all()
    assert voxwave.compare([2**53 + 1, 0.5], "gt", 2**53).tolist() == [True, False]
    assert voxwave.compare(3, "le", [1, 4]).tolist() == [False, True]


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("start", [0, 1])
def test_long_arrays_at_any_alignment(device, dtype, start):
    a, b = noise(40001, dtype), noise(40001, dtype, 1)
    first, second = device.put(a)[start:], device.put(b)[start:]
    assert (device.get(voxwave.compare(first, "le", second)) == (a <= b)[start:]).all()
    assert (device.get(voxwave.compare(first, "gt", a[7])) == (a > a[7])[start:]).all()


@given(mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=4, max_dims=4))
def test_shapes_broadcast_from_either_end(device, shapes):
    a, b = (noise(shape, "f4", seed) for seed, shape in enumerate(shapes.input_shapes))
    np.testing.assert_array_equal(run(device, a, "lt", b), a < b, strict=True)
    np.testing.assert_array_equal(run(device, a.T, "lt", b.T, broadcast="matlab"), (a < b).T)


def test_a_mismatch_names_both_shapes():
    with pytest.raises(ShapeError, match=r"\(2, 3\) and \(2,\).*matlab"):
        voxwave.compare(np.zeros((2, 3)), "le", np.zeros(2))


def test_complex_values_are_equal_or_not_but_have_no_order(device):
    a = np.array([1, 1 + 2j, complex(np.nan, 0), 0.1], "c8")
    assert run(device, a, "eq", 1).tolist() == [True, False, False, False]
    assert run(device, a, "ne", 1 + 2j).tolist() == [True, False, True, True]
    assert run(device, a, "eq", np.array([1, 1, 1, 0.1])).tolist() == [True, False, False, False]
    assert run(device, np.array([1, 2]), "ne", 1 + 0j).tolist() == [False, True]
    assert run(device, np.array([1, 1]), "eq", a[:2]).tolist() == [True, False]
    for first, second in (a, 1), (a.real, 1j):
        with pytest.raises(ComplexOrderError):
            run(device, first, "le", second)
    assert issubclass(ComplexOrderError, DTypeError)


def test_strings_compare_by_code_point():
    words = ["apple", "carrot", "Zebra", "banana ", "é", "", "\U0001f600"]
    for relation in RELATIONS:
        expected = [getattr(operator, relation)(word, "banana") for word in words]
        assert voxwave.compare(words, relation, "banana").tolist() == expected
    assert voxwave.compare(np.array([b"a", b"c"]), "le", np.array(["b", "b"], object)).tolist() == [
        1,
        0,
    ]


def test_characters_compare_with_numbers_only_on_request(device):
    with pytest.raises(DTypeError, match="chars"):
        voxwave.compare("abc", "le", 98)
    assert voxwave.compare("abc", "le", 98, chars=True).tolist() == [True, True, False]
    assert voxwave.compare(["aé", "ba"], "gt", 97, chars=True).tolist() == [[0, 1], [1, 0]]
    assert voxwave.compare("", "le", 98, chars=True).shape == (0,)
    assert run(device, np.array([97, 0, 99]), "eq", "abc", chars=True).tolist() == [1, 0, 1]
    with pytest.raises(ShapeError, match="one length"):
        voxwave.compare(["a", "bc"], "le", 98, chars=True)


def test_labels_and_spacing_are_kept():
    image = voxwave.Array(np.eye(3), "YX", "2um")
    mask = voxwave.compare(image, "gt", np.zeros((2, 1, 1)))
    assert (mask.axes, mask.spacing, mask.shape) == ("QYX", image.spacing, (2, 3, 3))


@pytest.mark.gpu
@pytest.mark.huge
def test_indices_beyond_32_bits():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 10 * 2**30:
        pytest.skip("needs 10 GiB of GPU memory")
    a = cupy.zeros((2**31 + 5, 2), "u1")
    a[-1, 1] = 9
    for b in 8, cupy.array([0, 8]):
        assert voxwave.compare(a, "gt", b)[-2:].get().tolist() == [[0, 0], [0, 1]]
    del a
    cupy.get_default_memory_pool().free_all_blocks()
