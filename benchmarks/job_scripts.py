"""The scripts that users write today for whole jobs: `job_scripts.py JOB ARGUMENT...`.

Each imports only what it needs.
"""

import os
import sys


def cells_on_gpu(source, labels_folder, table):
    import cupy
    import pandas
    import tifffile
    from cucim.skimage import filters, measure
    from cupyx.scipy import ndimage

    os.makedirs(labels_folder)
    tables = []
    for name in sorted(os.listdir(source)):
        image = cupy.asarray(tifffile.imread(os.path.join(source, name)))
        planes = (1,) * (image.ndim - 2)
        clean = ndimage.median_filter(image, (*planes, 3, 3))
        clean = ndimage.white_tophat(clean, (*planes, 51, 51))
        clean = ndimage.gaussian_filter(clean, 2, output="float32")
        labels = measure.label(clean > filters.threshold_otsu(clean), connectivity=1)
        is_kept = cupy.bincount(labels.ravel()) >= 50
        is_kept[0] = False
        labels = (cupy.cumsum(is_kept) * is_kept).astype("uint16")[labels]
        tifffile.imwrite(os.path.join(labels_folder, name), labels.get())
        wanted = "label", "num_pixels", "intensity_mean", "centroid"
        columns = measure.regionprops_table(labels, image, properties=wanted)
        rows = pandas.DataFrame({key: values.get() for key, values in columns.items()})
        tables.append(rows.assign(file=name))
    pandas.concat(tables).to_csv(table, index=False)


def labels_on_cpu(source, labels_folder):
    import cv2
    import numpy as np
    import tifffile

    os.makedirs(labels_folder)
    box = np.ones((51, 51), np.uint8)
    for name in sorted(os.listdir(source)):
        clean = cv2.medianBlur(tifffile.imread(os.path.join(source, name)), 3)
        clean = cv2.morphologyEx(clean, cv2.MORPH_TOPHAT, box).astype(np.float32)
        clean = cv2.GaussianBlur(clean, (17, 17), 2, borderType=cv2.BORDER_REFLECT)
        low, high, _, _ = cv2.minMaxLoc(clean)
        counts = cv2.calcHist([clean], [0], None, [256], [low, high * (1 + 1e-6)]).ravel()
        below, moment = np.cumsum(counts, dtype=float), np.cumsum(counts * np.arange(256))
        above = below[-1] - below
        with np.errstate(all="ignore"):
            between = below * above * (moment / below - (moment[-1] - moment) / above) ** 2
        threshold = low + (np.nan_to_num(between).argmax() + 0.5) * (high - low) / 256
        mask = (clean > np.float32(threshold)).view(np.uint8)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
        is_kept = stats[:, cv2.CC_STAT_AREA] >= 50
        is_kept[0] = False
        numbers = (np.cumsum(is_kept) * is_kept).astype(np.uint16)
        tifffile.imwrite(os.path.join(labels_folder, name), numbers[labels])


def rise_on_gpu(source, target):
    import cupy
    import tifffile

    movie = cupy.asarray(tifffile.imread(source)).astype("float32")
    baseline = cupy.percentile(movie, 10, axis=0).astype("float32")
    tifffile.imwrite(target, (movie / baseline - 1).get())


def band_on_gpu(source, target, channels, taps):
    import cupy
    import numpy as np
    from cupyx.scipy import signal

    samples = cupy.asarray(np.fromfile(source, "int16")).reshape(-1, int(channels))
    kernel = cupy.asarray(np.load(taps), "float32")[:, None]
    np.save(target, signal.oaconvolve(samples.astype("float32"), kernel, "same", axes=0).get())


globals()[sys.argv[1]](*sys.argv[2:])
