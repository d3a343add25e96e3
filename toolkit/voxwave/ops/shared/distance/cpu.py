"""One axis of a distance map on the CPU, by the operations of ``envelope.cu``."""

from typing import Any

import numpy as np

from voxwave.core.regions import ceil_div
from voxwave.ops.shared.jit import compiled
from voxwave.system.parallel import in_parallel

#: So many lines are copied out side by side, which uses whole lines of the cache.
_BUNDLE = 16
_SAMPLES_A_TASK = 2**18


def along_axis(objects: Any, squares: Any, weight: float, scale: float, out: Any) -> None:
    """The arrays have three axes, and the lines lie along the middle one. One input may be None."""
    outer, length, inner = out.shape
    objects = np.empty((0, 0, 0), np.uint8) if objects is None else objects.view()
    squares = np.empty((0, 0, 0), np.float32) if squares is None else squares.view()
    # Numba would compile again for each mix of arrays that can and cannot be written.
    objects.flags.writeable = squares.flags.writeable = False
    bundles = outer * ceil_div(inner, _BUNDLE)
    each = ceil_div(_SAMPLES_A_TASK, length * min(inner, _BUNDLE))
    in_parallel(
        lambda first: _bundles(
            objects, squares, weight, scale, out, first, min(first + each, bundles)
        ),
        range(0, bundles, each),
    )


@compiled
def _bundles(
    objects: Any, squares: Any, weight: float, scale: float, out: Any, first: int, stop: int
) -> None:
    _, length, inner = out.shape
    across = (inner + _BUNDLE - 1) // _BUNDLE
    # The padding keeps the copies from sharing a few sets of the cache.
    shape = min(inner, _BUNDLE), length + 16
    names, lines = np.empty(shape, objects.dtype), np.empty(shape, np.float32)
    places, heights = np.empty(length + 1, np.int64), np.empty(length + 1, np.float64)
    for bundle in range(first, stop):
        image, left = bundle // across, bundle % across * _BUNDLE
        width = min(_BUNDLE, inner - left)
        for i in range(length):
            for k in range(width):
                height = squares[image, i, left + k] if squares.size else np.float32(np.inf)
                lines[k, i] = height
                if objects.size:
                    names[k, i] = objects[image, i, left + k]
                else:
                    names[k, i] = height != 0
        for k in range(width):
            _line(names[k], lines[k], length, weight, scale, places, heights)
        for i in range(length):
            for k in range(width):
                out[image, i, left + k] = lines[k, i]


@compiled
def _line(
    names: Any, line: Any, length: int, weight: float, scale: float, places: Any, heights: Any
) -> None:
    """Replace a line's squares, run by run. ``places`` and ``heights`` are a stack of parabolas."""
    end = 0
    while end < length:
        start, name = end, names[end]
        if not name:
            line[start] = 0
            end += 1
            continue
        top = 0 if start else -1
        places[0], heights[0] = start - 1, 0.0
        while end < length and names[end] == name:
            height = np.float64(line[end])
            if height < np.inf:
                while top > 0:
                    left, right = float(places[top] - places[top - 1]), float(end - places[top])
                    rise = (heights[top] - heights[top - 1]) * right
                    fall = (heights[top] - height) * left
                    if rise + fall < (weight * (left + right)) * (left * right):
                        break
                    top -= 1
                top += 1
                places[top], heights[top] = end, height
            end += 1
        for i in range(end - 1, start - 1, -1):
            least = heights[top] + weight * float(i - places[top]) ** 2 if top >= 0 else np.inf
            while top > 0:
                other = heights[top - 1] + weight * float(i - places[top - 1]) ** 2
                if other > least:
                    break
                least = other
                top -= 1
            if end < length:
                least = min(least, weight * float(end - i) ** 2)
            square = np.float32(least)
            line[i] = np.float64(np.sqrt(square)) * scale if scale else square
