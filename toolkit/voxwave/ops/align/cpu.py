"""align's measurements on the CPU, on images of (count, z, y, x). gpu.py has the same functions."""

import itertools
from functools import cache
from typing import Any

import numpy as np

from voxwave.core.regions import Box, Shape, index_of, shape_of, spliced, tiles
from voxwave.system.parallel import in_parallel

#: The pairs of neighbours on each axis that a relief compares a sample with.
ARMS = 3
#: A peak within so many lags of the highest is a part of it.
APART = 2
#: Where a frame lies on its reference, and the weights that interpolate it there.
PLACING = np.dtype(
    [
        ("frame", "i4"),
        ("tap", "i4", 3),
        ("low", "i4", 3),
        ("high", "i4", 3),
        ("weights", "f4", (3, 4)),
        ("slopes", "f4", (3, 4)),
        ("fade", "f4", 3),
        ("frame_level", "f4"),
        ("reference_level", "f4"),
    ]
)
_TILE = 2**16
_PLANES = 12


def binned(images: Any, bins: Shape) -> Any:
    """Return the mean of the finite samples in each bin of (count, layers, z, y, x)."""
    shape = [length // size for length, size in zip(images.shape[2:], bins, strict=True)]
    result = np.empty((len(images), *shape), np.float32)

    def sums(values: Any) -> Any:
        total = values.sum(0, np.float64 if len(values) > 64 else np.float32)
        for axis, size in enumerate(bins):
            before = [slice(None)] * axis
            parts = [total[(*before, slice(k, shape[axis] * size, size))] for k in range(size)]
            total = sum(parts[1:], parts[0])
        return total

    def run(number: int) -> None:
        image = images[number]
        with np.errstate(all="ignore"):
            result[number] = sums(image) / (len(image) * np.prod(bins).item())
            if image.dtype.kind == "f" and not np.isfinite(result[number]).all():
                valid = np.isfinite(image)
                result[number] = sums(np.where(valid, image, 0)) / sums(valid)

    in_parallel(run, range(len(images)))
    return result


def relief(images: Any, step: int) -> tuple[Any, Any]:
    """Return each sample less the mean of opposite neighbours, which is 0 on any even slope.

    With it come each image's count and sum of finite samples, and the sum of the relief's sizes.
    """
    from voxwave.ops.align import loops

    result = np.zeros(images.shape, np.float32)
    reaches = np.vstack([np.eye(3, dtype=int) * step * arm for arm in range(1, ARMS + 1)])

    def run(number: int) -> Any:
        # Numba would compile anew for each layout, and for an array that can be written.
        image = np.ascontiguousarray(images[number]).view()
        image.flags.writeable = False
        sums = np.zeros((3, image.shape[2]))
        loops.relief(image, result[number], reaches, np.zeros_like(sums[0], np.float32), sums)
        return sums.sum(1)

    return result, np.array(in_parallel(run, range(len(images))), float)


def squash(images: Any, factors: Any) -> None:
    """Scale each image, and level its values off towards 1."""
    images *= factors.astype(np.float32).reshape(-1, 1, 1, 1)
    images /= np.sqrt(1 + images * images)


def correlate(spectra: Any, references: Any) -> None:
    spectra *= references.conj()


def summits(surfaces: Any, image: Shape, reach: Shape, limit: Shape) -> Any:
    """Search circular correlations, each scored over the root of the overlap, to ``reach`` lags.

    A row has the highest score within the limit, the next peak there, the highest anywhere, and
    the sum of squares. Then come the first one's lag, and the scores before and after it by axis.
    """
    lags = np.ix_(*(np.arange(-n, n + 1) for n in reach))
    overlap = np.ones((), np.float32)
    for lag, length in zip(lags, image, strict=True):
        overlap = overlap * (length - abs(lag)).astype(np.float32)
    scale = np.sqrt(overlap)
    allowed = tuple(range(n - most, n + most + 1) for n, most in zip(reach, limit, strict=True))

    def run(surface: Any) -> list[float]:
        for axis, lag in enumerate(lags):
            surface = surface.take(lag.ravel(), axis, mode="wrap")
        scores = surface / scale
        inner = scores[index_of(allowed)]
        at = np.array(np.unravel_index(inner.argmax(), inner.shape))
        edged = np.pad(scores, [(min(n, 1),) * 2 for n in reach], "edge")
        is_peak = np.ones(inner.shape, bool)
        beside = []
        for by, axis in itertools.product((-1, 1), range(3)):
            starts = [
                span.start + (reach[own] > 0) * (1 + by * (own == axis))
                for own, span in enumerate(allowed)
            ]
            moved = edged[tuple(map(slice, starts, np.add(starts, inner.shape)))]
            is_peak &= inner >= moved
            beside.append(moved[tuple(at)])
        is_peak[tuple(slice(max(index - APART, 0), index + APART + 1) for index in at)] = False
        squares = np.square(scores, dtype=float).sum()
        second = inner[is_peak].max(initial=0)
        return [inner[tuple(at)], second, scores.max(), squares, *(at - limit), *beside]

    return np.array(in_parallel(run, surfaces), float)


def overlap_sums(frames: Any, references: Any, probes: Any, placings: Any, dims: int) -> Any:
    """Return sums over the finite samples where each placed frame F covers its reference R.

    They are those of (1, P, the differences of P) times (1, R, F, the slopes of F), in C order,
    for the faded probe P and the last ``dims`` axes. Then come the squares of each difference
    of P; R², RF and F²; the same for their rises from row to row, weighted by the sum of those
    squares; and the sum of those weights.
    """

    def run(placing: Any) -> Any:
        number = placing["frame"]
        its = number % len(references)
        covered = tuple(map(range, placing["low"].tolist(), placing["high"].tolist()))
        total = np.zeros((2 + dims) * (3 + dims) + dims + 7)
        planes = _PLANES if dims == 3 else 1
        rows = max(_TILE // planes // frames.shape[3], 2 * _PLANES)
        for box in tiles(covered, (planes, rows, _TILE)):
            with np.errstate(all="ignore"):
                total += _sums(frames[number], references[its], probes[its], placing, box, dims)
        return total

    return np.array(in_parallel(run, placings))


def _sums(frame: Any, reference: Any, probe: Any, placing: Any, box: Box, dims: int) -> Any:
    from voxwave.ops.align import loops

    axes = range(3 - dims, 3)
    taps = tuple(
        range(span.start + tap, span.stop + tap + 3) if axis in axes else span
        for axis, (span, tap) in enumerate(zip(box, placing["tap"].tolist(), strict=True))
    )
    terms = np.empty((2 + dims, *shape_of(box)), np.float32)
    np.subtract(reference[index_of(box)], placing["reference_level"], out=terms[0])
    fields = [np.subtract(_clamped(frame, taps), placing["frame_level"], order="C")]
    for axis in axes:
        shape = spliced(fields[0].shape, axis, (len(box[axis]),))
        results = terms[1:] if axis == 2 else np.empty((len(fields) + 1, *shape), np.float32)
        steps = tuple(int(own == axis) for own in range(3))
        for field, result in zip(fields, results, strict=False):
            loops.blend(field, result, steps, tuple(placing["weights"][axis]))
        loops.blend(fields[0], results[-1], steps, tuple(placing["slopes"][axis]))
        fields = list(results)
    wider = tuple(range(s.start - (a in axes), s.stop + (a in axes)) for a, s in enumerate(box))
    faded = _faded(_clamped(probe, wider), wider, placing)
    probes = np.empty_like(terms[1:])
    probes[0] = faded[index_of(box, wider)]
    for axis, result in zip(axes, probes[1:], strict=True):
        along = faded[index_of(spliced(box, axis, (wider[axis],)), wider)].swapaxes(0, axis)
        np.subtract(along[2:], along[:-2], out=result.swapaxes(0, axis))
    factors = _factors(dims)
    sums = np.zeros((len(factors), len(box[2])), np.float32)
    loops.add_products(terms, probes, factors, np.zeros_like(sums), sums)
    return sums.sum(1, float)


@cache
def _factors(dims: int) -> Any:
    """Return the two rows of ``add_products`` whose products make each sum."""
    probed, rises = 3 + dims, 5 + 2 * dims
    upper = np.array([(0, 0), (0, 1), (1, 1)])
    products = itertools.product(range(probed, rises), range(probed))
    powers = [(row, row) for row in range(probed + 2, rises)]
    weighted = np.add(upper, (rises, rises + 2))
    return np.array([*products, *powers, *(upper + 1), *weighted, (rises + 4, 0)], np.uint64)


def _faded(values: Any, box: Box, placing: Any) -> Any:
    values = np.array(values)
    ends = zip(box, *(placing[name].tolist() for name in ("low", "high", "fade")), strict=True)
    for axis, (span, low, high, rate) in enumerate(ends):
        if rate:
            indices = np.arange(span.start, span.stop, dtype=np.float32)
            shares = np.maximum(np.minimum(indices - low, high - 1 - indices) * rate, 0)
            edges = np.flatnonzero(shares < 1)
            values.swapaxes(axis, 2)[..., edges] *= shares[edges]
    return values


def _clamped(image: Any, box: Box) -> Any:
    """Return a box of an image, whose edges are repeated as far as the box overhangs."""
    overhangs = [span.start < 0 or span.stop > n for span, n in zip(box, image.shape, strict=True)]
    pairs = zip(box, overhangs, strict=True)
    part = image[tuple(slice(None) if is_over else slice(s.start, s.stop) for s, is_over in pairs)]
    for axis, span in enumerate(box):
        if overhangs[axis]:
            part = part.take(np.arange(span.start, span.stop), axis, mode="clip")
    return part
