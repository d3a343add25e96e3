"""SparseMatrix and spmv in the library, against dense products and cases worked on paper."""

from contextlib import nullcontext

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from support import GPU, noise
from voxwave import (
    ConvergenceError,
    DTypeError,
    FormatError,
    ParameterError,
    ShapeError,
    SparseMatrix,
    VoxwaveWarning,
    spmv,
)
from voxwave.core.csr import Csr
from voxwave.cuda.runtime import describe_gpu
from voxwave.ops.shared.sparse import gpu
from voxwave.ops.shared.sparse.tiles import cut_into_tiles

NAN, INF = np.nan, np.inf
TYPES = ["f4", "f8", "c8", "c16"]
ROW_LENGTHS = {
    "tails": [0, 1, 31, 33, 70],
    "even": [7] * 700,
    "skewed": [0, 0, 5000, 1, 0, 2, 300, *[3] * 50, 40, 2016, 2016, 9000, 0],
    "mostly empty": [*[0] * 20000, 4, *[0] * 9001],
    "long": [150] * 41,
}


def random_matrix(device, lengths, width, dtype="f4", base=0, index="i4"):
    """With columns in no order, some of them twice; and the same as a dense array."""
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=int)])
    columns = np.random.default_rng(0).integers(0, max(width, 1), offsets[-1])
    values, dense = noise(offsets[-1], dtype) - 0.5, np.zeros((len(lengths), width), complex)
    np.add.at(dense, (np.repeat(np.arange(len(lengths)), lengths), columns), values)
    arrays = ((offsets + base).astype(index), (columns + base).astype(index), values)
    return SparseMatrix(*map(device.put, arrays), dense.shape, base), dense


def assert_near(actual, expected, dtype):
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    bound = 2e-5 if actual.real.dtype == np.float32 else 1e-12
    assert (abs(actual - expected) <= bound * np.maximum(1, abs(expected).max(initial=0))).all()


@pytest.mark.parametrize("lengths", ROW_LENGTHS)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("columns", [(), (3,), (16,)])
def test_rows_of_any_length(device, lengths, dtype, columns):
    matrix, dense = random_matrix(device, ROW_LENGTHS[lengths], 83, dtype)
    for options, used in (
        ({}, dense),
        ({"transpose": True}, dense.T),
        ({"adjoint": True}, dense.T.conj()),
    ):
        x, y = (noise((length, *columns), dtype, 1) for length in used.shape[::-1])
        result = spmv(matrix, device.put(x), alpha=1.25, beta=-0.5, y=y, **options)
        assert_near(device.get(result), 1.25 * used @ x - 0.5 * y, dtype)


@pytest.mark.parametrize("columns", [0, 1, 2, 5, 33, 132, 300])
def test_any_number_of_columns(device, columns):
    matrix, dense = random_matrix(device, ROW_LENGTHS["skewed"], 50)
    x = noise((50, columns))
    assert_near(device.get(spmv(matrix, x)), dense @ x, "f4")


@pytest.mark.parametrize(("base", "index"), [(0, "i8"), (1, "i4"), (1, "u8"), (1, ">i2")])
def test_index_bases_types_and_strides(device, base, index):
    index = index.strip(">") if device == GPU else index
    matrix, dense = random_matrix(device, ROW_LENGTHS["tails"], 83, base=base, index=index)
    x, y, buffer = noise(166), noise(15), device.put(np.full(10, 9, "f4"))
    spmv(matrix, device.put(x)[::-2], y=device.put(y)[::3], out=buffer[::2])
    assert_near(device.get(buffer)[::2], dense @ x[::-2] + y[::3], "f4")
    assert (device.get(buffer)[1::2] == 9).all()
    assert (matrix.base, matrix.nnz, int(matrix.indptr[0])) == (base, 135, base)


def warning_of_nan(device):
    """A call on the GPU does not wait to count them."""
    return pytest.warns(VoxwaveWarning, match="NaN") if device.name == "cpu" else nullcontext()


def test_y_takes_part_in_ieee_arithmetic(device):
    arrays = map(device.put, map(np.array, ([0, 0, 1, 2], [0, 1], [INF, 1])))
    with warning_of_nan(device):
        result = spmv(SparseMatrix(*arrays, (3, 2)), [1, NAN], y=[NAN, 0, 0], beta=0)
    np.testing.assert_array_equal(device.get(result), [NAN, INF, NAN])


@pytest.mark.parametrize("columns", [(), (4,)])
def test_a_nan_in_x_reaches_only_the_rows_that_use_it(device, columns):
    x = np.multiply.outer([NAN, 2, INF], np.ones(columns))
    with warning_of_nan(device):
        result = spmv(SparseMatrix([0, 1, 1, 2], [1, 2], [3.0, 1], (3, 3)), device.put(x), beta=5)
    np.testing.assert_array_equal(
        device.get(result), np.multiply.outer([6, 0, INF], np.ones(columns))
    )


@pytest.mark.parametrize(
    ("stored", "given", "alpha", "expected"),
    [("f4", "f8", 1, "f8"), ("f8", "c8", 1, "c16"), ("c8", "f2", 1, "c8"), ("f4", "f4", 2j, "c8")],
)
def test_types_are_promoted(device, stored, given, alpha, expected):
    matrix, dense = random_matrix(device, ROW_LENGTHS["tails"], 9, stored)
    x = noise(9, given)
    assert_near(device.get(spmv(matrix, x, alpha=alpha)), alpha * dense @ x, expected)


def test_integers(device):
    matrix = SparseMatrix(device.put(np.full((1, 3), 100, "i1")))
    assert matrix.dtype == "f4" and device.get(spmv(matrix, np.ones(3, "f4"))).tolist() == [300]
    with pytest.raises(DTypeError, match="astype"):
        spmv(matrix, np.ones(3, "i1"))


@pytest.mark.parametrize("order", ["C", "F"])
def test_dense_operands_in_either_order(device, order):
    matrix, dense = random_matrix(device, [3, 0, 9], 6, "c8")
    x = device.put(np.array(noise((4, 6), "c8"), order=order))
    result = spmv(matrix, x, adjoint_x=True, order=order)
    assert result.flags.f_contiguous == (order == "F")
    assert_near(device.get(result), dense @ device.get(x).conj().T, "c8")
    assert_near(device.get(spmv(matrix, x, transpose_x=True)), dense @ device.get(x).T, "c8")


def test_only_a_column_pairs_with_a_vector(device):
    matrix = SparseMatrix(device.put(np.eye(3)))
    assert device.get(spmv(matrix, np.ones((3, 1)), y=np.ones(3))).tolist() == [[2]] * 3
    for x, y in ((3,), (1, 3)), ((3, 2), (3,)), ((3,), ()), ((1, 3), None), ((4,), None):
        with pytest.raises(ShapeError):
            spmv(matrix, np.ones(x), y=None if y is None else np.ones(y))


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (0, 0), (4, 4)])
def test_empty_matrices(device, shape):
    matrix, dense = random_matrix(device, [0] * shape[0], shape[1])
    for transpose, (rows, columns) in (False, shape), (True, shape[::-1]):
        result = spmv(matrix, np.ones(columns), y=np.ones(rows), beta=2, transpose=transpose)
        assert device.get(result).tolist() == [2] * rows
    np.testing.assert_array_equal(device.get(matrix.to_dense()), dense)


@pytest.mark.parametrize("iterations", [1, 2, 3])
def test_the_result_may_replace_x_or_y(device, iterations):
    matrix, dense = random_matrix(device, [9] * 600, 600, "f8")
    for replaced in range(2):
        x, y = noise(600, "f8"), noise(600, "f8", 1)
        expected = x
        for _ in range(iterations):
            expected = 0.5 * dense @ expected + y
        pair = device.put(x), device.put(y)
        spmv(matrix, pair[0], alpha=0.5, y=pair[1], iterations=iterations, out=pair[replaced])
        assert_near(device.get(pair[replaced]), expected, "f8")


@pytest.mark.parametrize("scale", [1, -1, 1e30, 1j])
def test_power_iteration(device, scale):
    matrix = SparseMatrix(
        device.put((scale * np.array([[2, 1], [1, 2]])).astype("c8" if scale == 1j else "f4"))
    )
    vector = device.get(spmv(matrix, np.array([1, 0], "f4"), normalize=True, tolerance=1e-6))
    np.testing.assert_allclose(abs(vector), [0.5**0.5] * 2, rtol=1e-5)
    with pytest.raises(ConvergenceError, match="after 2 iterations"):
        spmv(matrix, np.array([1, 0], "f4"), normalize=True, tolerance=1e-6, iterations=2)
    with pytest.raises(ConvergenceError, match="zero"):
        spmv(matrix, np.zeros(2, "f4"), normalize=True)


def test_dense_forms_and_their_gradients(device):
    arrays = [0, 3, 3, 5], [2, 0, 2, 3, 1], [1.0, 2, 7, -4, 5]
    matrix = SparseMatrix(*map(device.put, map(np.array, arrays)), (3, 4))
    assert [device.get(a).tolist() for a in (matrix.indptr, matrix.indices, matrix.values)] == [
        *arrays
    ]
    assert device.get(matrix.to_dense()).tolist() == [[2, 0, 8, 0], [0] * 4, [0, 5, 0, -4]]
    last = matrix.to_dense(order="F", duplicates="last")
    assert last.flags.f_contiguous and device.get(last)[0].tolist() == [2, 0, 7, 0]
    grad = 10.0 * np.arange(1, 4)[:, None] + np.arange(4)
    assert device.get(matrix.to_dense_backward(grad)).tolist() == [12, 10, 12, 33, 31]
    assert device.get(matrix.to_dense_backward(grad, duplicates="last")).tolist() == [
        0,
        10,
        12,
        33,
        31,
    ]


def test_many_duplicates(device):
    matrix, dense = random_matrix(device, [700, 0, 33], 3, "f8")
    assert_near(device.get(matrix.to_dense()), dense, "f8")


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_from_scipy(kind):
    dense = noise((6, 8)) * (noise((6, 8), seed=1) < 0.3)
    for container in scipy.sparse.csr_array, scipy.sparse.csr_matrix:
        np.testing.assert_array_equal(
            SparseMatrix(container(dense).asformat(kind)).to_dense(), dense
        )


def test_the_callers_arrays_are_not_kept():
    values = np.array([1.0, 2])
    matrix = SparseMatrix([0, 2], [0, 1], values, (1, 2))
    values[0] = 9
    assert spmv(matrix, np.ones(2)).tolist() == [3] and not matrix.values.flags.writeable


@pytest.mark.parametrize(
    ("offsets", "columns", "base", "error", "message"),
    [
        ([0, 1, 2], [0, 7], 0, FormatError, "column 7.*2 columns"),
        ([0, 1, 2], [0, -1], 0, FormatError, "column -1"),
        ([0, 1, 2], [0, 2**32], 0, FormatError, "column 4294967296"),
        ([1, 2, 3], [1, 0], 1, FormatError, "column 0"),
        ([1, 2, 3], [1, 1], 0, FormatError, "index-base 1"),
        ([0, 3, 2], [0, 1], 0, FormatError, "falls"),
        ([0, 1, 5], [0, 1], 0, FormatError, "promises 5"),
        ([0, 2], [0, 1], 0, ShapeError, "2 rows need 3"),
        ([0, 1, 2], [0], 0, ShapeError, "1 indices for 2"),
        ([0, 1, 2], [0.5, 1], 0, DTypeError, "integers"),
        ([0, 1, 2], [0, 1], 2, ParameterError, "0 or 1"),
    ],
)
def test_a_bad_structure_is_refused(device, offsets, columns, base, error, message):
    with pytest.raises(error, match=message):
        SparseMatrix(device.put(np.array(offsets)), columns, [1.0, 1.0], (2, 2), base)


@given(st.lists(st.sampled_from([0, 0, 0, 1, 5, 32, 33, 64, 200]), min_size=1, max_size=400))
def test_tiles_cover_the_matrix_within_their_capacity(lengths):
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    tiles = cut_into_tiles(Csr(offsets, None, np.empty(offsets[-1]), (len(lengths), 1)), 96)
    entry, row = tiles.edges.T
    assert 0 <= np.diff(entry).min() <= np.diff(entry).max() <= 96 and np.diff(row).min() >= 0
    assert (offsets[row] <= entry).all() and (entry[-1], row[-1]) == (offsets[-1], len(lengths))
    assert tiles.joins[:, 0].tolist() == sorted(set(row[entry > offsets[row]]))


@pytest.mark.gpu
@pytest.mark.parametrize("columns", [(), (16,)])
def test_every_run_gives_the_same_bits(columns):
    lengths = np.minimum(np.random.default_rng(0).zipf(1.6, 3000), 50000)
    x, results = GPU.put(noise((3000, *columns))), []
    for _ in range(3):
        matrix, _ = random_matrix(GPU, lengths, 3000)
        results.append([spmv(matrix, x, transpose=t).get().tobytes() for t in (False, True)])
    assert results[0] == results[1] == results[2]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("pages", "is_paged"), [(1, True), (32, True), (33, False)])
def test_columns_in_16_bits(monkeypatch, launched, dtype, pages, is_paged):
    monkeypatch.setattr(gpu, "FEWEST_PAGED", 1)
    offsets = np.cumsum([0, *ROW_LENGTHS["skewed"]])
    random = np.random.default_rng(0)
    columns = 3 * 2048 * random.integers(0, pages, offsets[-1]) + random.integers(
        0, 2048, offsets[-1]
    )
    peer = scipy.sparse.csr_array((noise(offsets[-1], dtype), columns, offsets))
    matrix, x = SparseMatrix(peer), noise(peer.shape[1], dtype)
    assert_near(spmv(matrix, GPU.put(x)).get(), peer @ x.astype(complex), dtype)
    (product,) = {kernel for kernel in launched if kernel.name == "vector"}
    assert dict(product.macros)["PAGED"] == is_paged


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("width", [500_003, 1_100_000])
def test_scattered_columns_are_read_in_stripes(launched, dtype, width):
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, 0, 30_000, 1, *random.integers(0, 46, width // 5), 0])
    columns = random.integers(0, width, offsets[-1])
    columns[:20_000] = random.integers(0, 999, 20_000)  # runs of several pages
    columns[-1] = width - 1
    peer = scipy.sparse.csr_array((noise(offsets[-1], dtype), columns, offsets))
    x, results = noise(width, dtype), []
    for matrix in SparseMatrix(peer), SparseMatrix(peer):
        results.append(spmv(matrix, GPU.put(x)).get())
    assert_near(results[0], peer @ x.astype(complex), dtype)
    assert results[0].tobytes() == results[1].tobytes()
    (product,) = {kernel for kernel in launched if kernel.name == "vector"}
    stripes = x.nbytes / describe_gpu(0).shared_memory
    assert dict(product.macros)["STRIPED"] or not 8 < stripes < 120


@pytest.mark.gpu
def test_from_cupy():
    sparse = pytest.importorskip("cupyx.scipy.sparse")
    dense = noise((6, 8)) * (noise((6, 8), seed=1) < 0.3)
    for container in sparse.csr_matrix, sparse.csc_matrix, sparse.coo_matrix:
        matrix = SparseMatrix(container(scipy.sparse.csr_matrix(dense)))
        np.testing.assert_array_equal(matrix.to_dense().get(), dense)


@pytest.mark.gpu
@pytest.mark.huge
def test_more_entries_than_32_bits_can_count():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 60 * 2**30:
        pytest.skip("needs 60 GiB of GPU memory")
    count = 2**31 + 5
    values = cupy.zeros(count, "f4")
    values[-9:] = 1
    matrix = SparseMatrix([0, count - 2, count], cupy.ones(count, "i1"), values, (2, 2))
    assert spmv(matrix, np.array([1, 3], "f4")).get().tolist() == [21, 6]
    assert spmv(matrix, np.ones((2, 2), "f4")).get().tolist() == [[7, 7], [2, 2]]
    del matrix, values
    cupy.get_default_memory_pool().free_all_blocks()


def test_normalising_outlasts_the_range_of_the_type(device):
    x = device.put(np.full(4, 3e38 + 3e38j, "c8"))
    vector = device.get(spmv(np.eye(4, dtype="f4"), x, normalize=True))
    np.testing.assert_allclose(vector, np.full(4, (1 + 1j) / 8**0.5), rtol=1e-6)
