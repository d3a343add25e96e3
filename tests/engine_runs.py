"""The engine, run in this process."""

import numpy as np
import pytest

from support import GPU
from voxwave.cuda.runtime import open_gpu
from voxwave.engine.batch import Batch
from voxwave.engine.planning import Planner
from voxwave.engine.tasks import make_tasks
from voxwave.formats.opening import ReadOptions


def run(x, steps, device=None, block=None, memory=None):
    """The engine's output for x, in blocks of the given shape or of its own choice."""
    np.save("in.npy", x)
    batch = Batch(
        make_tasks(["in.npy"], "out.npy", None, "none", False), steps, ReadOptions(), memory=memory
    )
    with pytest.MonkeyPatch.context() as patch:
        if block:
            patch.setattr(Planner, "best", lambda planner, *_: planner.plan(block))
        (result,) = batch.run(open_gpu() if device == GPU else None)
    if result.error:
        raise result.error
    return np.load("out.npy"), result
