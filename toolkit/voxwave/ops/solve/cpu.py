"""Vector work on the CPU: in pieces that stay in the cache from one term to the next."""

from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.ops.solve.space import Scalars, Space
from voxwave.system.parallel import in_parallel

# It does not depend on the number of cores, so neither does the order of a sum.
_PIECE_VALUES = 2**16
# Fewer pieces than this are not worth waking a thread for.
_FEWEST_SHARED = 4


class CpuSpace(Space):
    xp = np

    def _combine(
        self,
        out: Block | None,
        terms: Any,
        weights: Block | None,
        partner: Block | None,
        sums: bool,
    ) -> Scalars:
        (factor, first), *others = [(self._factor(factor), one) for factor, one in terms]
        wide = np.result_type(self.dtype, np.float64)
        rows = _PIECE_VALUES // self.width

        def run(start: int) -> Any:
            piece = slice(start, start + rows)
            target = None if out is None else out[piece]
            result = first[piece]
            with np.errstate(all="ignore"):
                if factor is not None:
                    result = np.multiply(result, factor, out=target)
                for scale, vectors in others:
                    term = vectors[piece] if scale is None else vectors[piece] * scale
                    result = np.add(result, term, out=target)
                if weights is not None:
                    result = np.multiply(result, weights[piece, None], out=target)
                if target is not None and result is not target:
                    target[...] = result
                if not sums:
                    return None
                other = result if partner is None else partner[piece]
                # BLAS would start threads of its own, and add in an order that depends on them.
                return np.einsum("ij,ij->j", other.conj(), result, dtype=wide)

        starts = range(0, len(first), rows)
        is_shared = len(starts) >= _FEWEST_SHARED
        found = in_parallel(run, starts) if is_shared else [run(start) for start in starts]
        return sum(found) if sums else None

    def _factor(self, given: Scalars) -> Any:
        """Return it in the vectors' type, or None for a plain 1."""
        if isinstance(given, int) and given == 1:
            return None
        return np.asarray(given, self.dtype)
