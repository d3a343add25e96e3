"""align's measurements on the CPU, on images of (count, z, y, x). gpu.py has the same functions."""

import itertools
from typing import Any

import numpy as np

from voxwave.core.regions import Box, Shape, index_of, spliced, tiles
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
_TILE = 2**15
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
    result = np.zeros_like(images)

    def run(number: int) -> list[float]:
        image = images[number]
        valid = np.isfinite(image)
        has_gaps = not valid.all()
        pairs = np.zeros(image.shape, np.uint8)
        for axis, arm in itertools.product(range(3), range(1, ARMS + 1)):
            own, total, count = (np.moveaxis(a, axis, 0) for a in (image, result[number], pairs))
            reach = arm * step
            if 2 * reach >= len(own):
                continue
            with np.errstate(all="ignore"):
                rise = own[reach:-reach] - own[: -2 * reach]
                rise += own[reach:-reach] - own[2 * reach :]
            is_known = np.isfinite(rise) if has_gaps else np.True_
            total[reach:-reach] += np.where(is_known, rise, 0) if has_gaps else rise
            count[reach:-reach] += is_known
        result[number] /= 2 * np.maximum(pairs, 1)
        sizes = abs(result[number]).sum(dtype=float)
        return [valid.sum(), (image[valid] if has_gaps else image).sum(dtype=float), sizes]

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
    of P; R², RF and F²; the same for their rises from row to row; and the number of those rises.
    """

    def run(placing: Any) -> Any:
        number = placing["frame"]
        its = number % len(references)
        covered = tuple(map(range, placing["low"], placing["high"]))
        total = np.zeros((2 + dims) * (3 + dims) + dims + 7)
        planes = _PLANES if dims == 3 else 1
        rows = max(_TILE // planes // frames.shape[3], _PLANES)
        for box in tiles(covered, (planes, rows, _TILE)):
            with np.errstate(all="ignore"):
                total += _sums(frames[number], references[its], probes[its], placing, box, dims)
        return total

    return np.array(in_parallel(run, placings))


def _sums(frame: Any, reference: Any, probe: Any, placing: Any, box: Box, dims: int) -> Any:
    axes = range(3 - dims, 3)
    taps = tuple(
        range(span.start + tap, span.stop + tap + 3) if axis in axes else span
        for axis, (span, tap) in enumerate(zip(box, placing["tap"].tolist(), strict=True))
    )
    fields = [_clamped(frame, taps) - placing["frame_level"]]
    for axis in axes:
        slope = _filtered(fields[0], placing["slopes"][axis], axis)
        fields = [*(_filtered(one, placing["weights"][axis], axis) for one in fields), slope]
    wanted = reference[index_of(box)] - placing["reference_level"]
    terms = np.stack([np.ones_like(wanted), wanted, *fields]).reshape(3 + dims, -1)
    wider = tuple(range(s.start - (a in axes), s.stop + (a in axes)) for a, s in enumerate(box))
    faded = _faded(_clamped(probe, wider), wider, placing)
    probes = [terms[0].reshape(wanted.shape), faded[index_of(box, wider)]]
    for axis in axes:
        along = np.moveaxis(faded[index_of(spliced(box, axis, (wider[axis],)), wider)], axis, 0)
        probes.append(np.moveaxis(along[2:] - along[:-2], 0, axis))
    if not (valid := np.isfinite(terms[1] + terms[2])).all():
        terms[:, ~valid] = 0
    stacked = np.stack(probes).reshape(2 + dims, -1)
    products = stacked @ terms.T
    powers = np.square(stacked[2:]) @ terms[0]
    squares = terms[1:3] @ terms[1:3].T
    rows = terms[:3].reshape(3, *wanted.shape)
    are_pairs = rows[0, :, 1:] * rows[0, :, :-1]
    rises = (np.diff(rows[1:], axis=2) * are_pairs).reshape(2, -1)
    upper = ([0, 0, 1], [0, 1, 1])
    parts = (products.ravel(), powers, squares[upper], (rises @ rises.T)[upper], [are_pairs.sum()])
    return np.concatenate(parts, dtype=float)


def _faded(values: Any, box: Box, placing: Any) -> Any:
    for axis, indices in enumerate(np.ix_(*box)):
        if rate := placing["fade"][axis]:
            inward = np.minimum(indices - placing["low"][axis], placing["high"][axis] - 1 - indices)
            values = values * (inward.astype(np.float32) * rate).clip(0, 1)
    return values


def _filtered(values: Any, taps: Any, axis: int) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(values, 4, axis)
    total = windows[..., 0] * taps[0]
    for tap in range(1, 4):
        total += windows[..., tap] * taps[tap]
    return total


def _clamped(image: Any, box: Box) -> Any:
    """Return a box of an image, whose edges are repeated as far as the box overhangs."""
    overhangs = [span.start < 0 or span.stop > n for span, n in zip(box, image.shape, strict=True)]
    pairs = zip(box, overhangs, strict=True)
    part = image[tuple(slice(None) if is_over else slice(s.start, s.stop) for s, is_over in pairs)]
    for axis, span in enumerate(box):
        if overhangs[axis]:
            part = part.take(np.arange(span.start, span.stop), axis, mode="clip")
    return part
