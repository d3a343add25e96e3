"""The scripts that users write today: `peer_script.py JOB ARGUMENT...`.

Each imports only what it needs, and uses the threads that its libraries offer.
"""

import os
import sys


def on_gpu(volume, sigma):
    import cupy
    from cupyx.scipy import ndimage

    return ndimage.gaussian_filter(cupy.asarray(volume), float(sigma), output="float32").get()


def cupy(source, target, sigma):
    import tifffile

    tifffile.imwrite(target, on_gpu(tifffile.imread(source, maxworkers=os.cpu_count()), sigma))


def scipy(source, target, sigma):
    import tifffile
    from scipy import ndimage

    volume = tifffile.imread(source)
    tifffile.imwrite(target, ndimage.gaussian_filter(volume, float(sigma), output="float32"))


def loop(source, target, sigma):
    os.makedirs(target)
    for name in os.listdir(source):
        cupy(os.path.join(source, name), os.path.join(target, name), sigma)


def compress(source, target):
    import tifffile

    tifffile.imwrite(target, tifffile.imread(source), compression="zstd", maxworkers=os.cpu_count())


def store(source, target, sigma):
    import tensorstore

    def spec(path):
        # By default it forces each chunk to disk, which voxwave does not do either.
        return {"driver": "zarr3", "kvstore": f"file://{path}", "context": {"file_io_sync": False}}

    volume = tensorstore.open(spec(f"{source}/0")).result()
    result = on_gpu(volume.read().result(), sigma)
    layout = tensorstore.ChunkLayout(chunk_shape=volume.chunk_layout.read_chunk.shape)
    options = {"dtype": result.dtype, "shape": result.shape, "chunk_layout": layout}
    tensorstore.open(spec(target), create=True, **options).result().write(result).result()


def spmv(matrix, vector, target):
    import numpy as np
    from scipy import sparse

    np.save(target, sparse.load_npz(matrix) @ np.load(vector))


globals()[sys.argv[1]](*sys.argv[2:])
