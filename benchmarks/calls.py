"""The time that one call on the GPU keeps Python busy: `python benchmarks/calls.py`."""

from collections.abc import Iterator
from functools import partial

import voxwave
from measuring import host_microseconds
from reporting import Table, benchmark, main
from spmv import matrices
from voxwave.cuda.runtime import load_cupy, open_gpu


@benchmark("calls-gpu", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    from cupyx.scipy import ndimage, sparse

    cupy, rows = load_cupy(), []
    volume = cupy.random.random((128,) * 3, "float32")
    lines = volume.reshape(-1, 128).astype("complex64")
    _, arrays = next(matrices(cupy, (128, 8), 8))
    vector, shape = volume.ravel(), (volume.size,) * 2
    matrix = voxwave.SparseMatrix(*arrays[::-1], shape)
    for name, ours, theirs in (
        ("smooth", partial(voxwave.smooth, volume, 2), partial(ndimage.gaussian_filter, volume, 2)),
        ("fft", partial(voxwave.fft, lines, axes=1), partial(cupy.fft.fft, lines)),
        (
            "spmv",
            partial(voxwave.spmv, matrix, vector),
            partial(sparse.csr_matrix(arrays, shape).dot, vector),
        ),
    ):
        out = ours()
        assert float(abs(out - theirs()).max()) < 1e-4 * float(abs(out).max())
        rows.append([name, host_microseconds(partial(ours, out=out)), host_microseconds(theirs)])
    yield Table("calls-gpu", ["µs", "voxwave", "CuPy"], rows)


if __name__ == "__main__":
    main()
