"""The script that users write today: `peer_script.py cupy|scipy INPUT OUTPUT SIGMA`."""

import sys

import numpy as np
import tifffile

library, source, target, sigma = sys.argv[1:]
if library == "cupy":
    import cupy
    from cupyx.scipy import ndimage

    volume = cupy.asarray(tifffile.imread(source))
    result = ndimage.gaussian_filter(volume, float(sigma), output=np.float32).get()
else:
    from scipy import ndimage

    result = ndimage.gaussian_filter(tifffile.imread(source), float(sigma), output=np.float32)
tifffile.imwrite(target, result)
