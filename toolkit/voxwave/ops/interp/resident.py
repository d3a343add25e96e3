"""One series whose knots, samples and queries are all on the GPU, and need no conversion.

Binding would wait for the GPU to check the knots, which takes longer than most such calls. Here the
kernels check them as they go, and write nothing unless they rise.
"""

import warnings
from functools import lru_cache
from typing import Any

from voxwave.core.blocks import Block, on_gpu
from voxwave.core.choices import METHODS
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import VoxwaveWarning
from voxwave.core.regions import Shape
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.interp.bound import GIVE_NAN, lie_outside
from voxwave.ops.interp.gpu import DISORDER, points_for
from voxwave.ops.interp.knots import Knots, spelled_position
from voxwave.ops.interp.rule import Rule
from voxwave.ops.interp.step import parse_extrapolation
from voxwave.ops.shared.repeating import Repeat, is_plain_float


def interp_resident(x: Any, y: Any, xq: Any, method: Any, extrapolation: Any, out: Any) -> Block:
    """The result, or None for a call that needs binding after all."""
    if not (on_gpu(y) and type(x) is type(y) is type(xq)) or x.shape != y.shape:
        return None
    if type(method) is not str or type(extrapolation) not in (str, float, int):
        return None
    if type(extrapolation) is float and not is_plain_float(extrapolation):
        return None
    types = x.dtype.char + xq.dtype.char
    repeat = _repeat(types, y.dtype, y.shape, xq.shape, method, extrapolation, y.data.device_id)
    return repeat and repeat(y, out, x, xq)


@lru_cache(maxsize=64)
def _repeat(
    types: str, real: DType, knots: Shape, shape: Shape, method: str, beyond: Any, device: int
) -> Repeat | None:
    is_series = len(knots) == 1 and knots[0] > 1 and 0 not in shape
    if not is_series or types != "dd" or real not in ("f4", "f8") or method not in METHODS:
        return None
    rule = Rule(method, *parse_extrapolation(beyond))
    if rule.beyond == "error" or (rule.beyond == "fill" and rule.fill.imag):
        return None
    output = Description.bare(shape, real)
    points = points_for(real, knots[0], output.size, rule, device)

    def fill(y: Block, out: Block | None, x: Block, queries: Block) -> Block | None:
        out = load_cupy().empty(shape, real) if out is None else out
        if (outside := points(x, y, queries, out, True)) >= DISORDER:
            return None
        if outside and rule.beyond == "nan":
            ends = map(spelled_position, Knots(len(x), x).ends)
            message = lie_outside(outside, output.size, *ends) + GIVE_NAN
            warnings.warn(message, VoxwaveWarning, stacklevel=5)
        return out

    return Repeat(output, device, fill)
