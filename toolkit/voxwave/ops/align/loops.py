"""align's loops for the CPU. cpu.py says what they give.

Each inner loop runs along a row and adds into an array, so that it compiles to vector instructions.
They allocate nothing and take no views, either of which would take seconds to compile.
"""

from typing import Any

import numpy as np

from voxwave.ops.shared.jit import compiled

_ZERO = np.float32(0)
_ONE = np.float32(1)


@compiled
def relief(image: Any, result: Any, reaches: Any, pairs: Any, sums: Any) -> None:
    """``result`` and ``sums`` start at 0. The sums are by column, and ``pairs`` is a spare row."""
    depth, height, width = image.shape
    for z in range(depth):
        for y in range(height):
            for arm in range(len(reaches)):
                dz, dy, dx = reaches[arm, 0], reaches[arm, 1], reaches[arm, 2]
                if dz <= z < depth - dz and dy <= y < height - dy:
                    for left in range(width - 2 * dx):
                        # An unsigned index needs no check for counting from the end.
                        at, right = np.uint64(left + dx), np.uint64(left + 2 * dx)
                        rise = image[z, y, at] - image[z - dz, y - dy, left]
                        rise += image[z, y, at] - image[z + dz, y + dy, right]
                        is_known = rise - rise == 0
                        result[z, y, at] += rise if is_known else _ZERO
                        pairs[at] += _ONE + _ONE if is_known else _ZERO
            for x in range(width):
                result[z, y, x] /= pairs[x] if pairs[x] else _ONE
                pairs[x] = 0
            for x in range(width):
                is_known = image[z, y, x] - image[z, y, x] == 0
                sums[0, x] += is_known
                sums[1, x] += image[z, y, x] if is_known else _ZERO
                sums[2, x] += abs(result[z, y, x])


@compiled
def blend(source: Any, result: Any, steps: Any, taps: Any) -> None:
    """Weigh four samples that lie these steps apart, from each one's own place on."""
    depth, height, width = result.shape
    dz, dy, dx = steps
    first, second, third, fourth = taps
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                total = first * source[z, y, x] + second * source[z + dz, y + dy, np.uint64(x + dx)]
                total += third * source[z + 2 * dz, y + 2 * dy, np.uint64(x + 2 * dx)]
                total += fourth * source[z + 3 * dz, y + 3 * dy, np.uint64(x + 3 * dx)]
                result[z, y, x] = total


@compiled
def add_products(terms: Any, probes: Any, factors: Any, rows: Any, sums: Any) -> None:
    """Add to each row of ``sums`` the products of the two ``rows`` that ``factors`` names.

    ``terms`` is (R, F and its slopes, z, y, x), and ``probes`` is (P and its differences, z, y, x).
    The rows are: 1 where a sample is known, the terms, that 1 again, the probes, the rises of R and
    F, the same times their weight, that weight, and the first three as they were in the row above.
    """
    count, depth, height, width = terms.shape
    probed = count + 1
    rises = probed + count
    weight = rises + 4
    above = weight + 1
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                both = terms[0, z, y, x] + terms[1, z, y, x]
                rows[0, x] = _ONE if both - both == 0 else _ZERO
            for x in range(width):
                rows[probed, x] = rows[0, x]
                rows[weight, x] = 0
            for k in range(count):
                for x in range(width):
                    rows[1 + k, x] = terms[k, z, y, x] if rows[0, x] else _ZERO
            for k in range(count - 1):
                for x in range(width):
                    rows[probed + 1 + k, x] = probes[k, z, y, x] * rows[0, x]
                if k and y:
                    for x in range(width):
                        slope = rows[probed + 1 + k, x]
                        rows[weight, x] += slope * slope * rows[above, x]
            for k in range(2):
                for x in range(width):
                    rows[rises + k, x] = rows[1 + k, x] - rows[above + 1 + k, x]
                for x in range(width):
                    rows[rises + 2 + k, x] = rows[rises + k, x] * rows[weight, x]
            for k in range(3):
                for x in range(width):
                    rows[above + k, x] = rows[k, x]
            for k in range(len(factors)):
                one, other = factors[k, 0], factors[k, 1]
                for x in range(width):
                    sums[k, x] += rows[one, x] * rows[other, x]
