"""What a user would write in place of solve: `solve_script.py scipy|cupy A.npz b.npy x.npy`."""

import sys

import numpy as np
import scipy.sparse

library, matrix, given, output = sys.argv[1:]
A = scipy.sparse.load_npz(matrix)
b = np.load(given)
if library == "cupy":
    import cupy
    from cupyx.scipy.sparse import csr_matrix
    from cupyx.scipy.sparse.linalg import cg

    x, failure = cg(csr_matrix(A), cupy.asarray(b), rtol=1e-8)
    x = x.get()
else:
    from scipy.sparse.linalg import cg

    x, failure = cg(A, b, rtol=1e-8)
assert not failure
np.save(output, x)
