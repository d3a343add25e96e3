"""The engine, run in this process."""

from contextlib import contextmanager

import numpy as np
import pytest

import voxwave
from support import GPU
from voxwave.core.binding import bind_chain
from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.inputs import HeldArray
from voxwave.cuda.runtime import open_gpu
from voxwave.engine.batch.job import Batch
from voxwave.engine.batch.pairs import make_pairs
from voxwave.engine.plan.blocks import Planner
from voxwave.engine.run.executor import LocalExecutor
from voxwave.engine.run.route import run_files
from voxwave.io.read_options import ReadOptions
from voxwave.ops.fft.step import Fft
from voxwave.ops.interp.step import Interp
from voxwave.system.session import Session


def fft_with(**options):
    """The step, with the function's defaults."""
    defaults = dict(voxwave.fft.__kwdefaults__)
    for name in "dtype", "layout", "spacing", "out":
        del defaults[name]
    return Fft(**{**defaults, **options})


def interp_with(x=None, at=None, **options):
    defaults = {"step": None, "num": None, "axis": 1, "method": "linear", "precision": None}
    options = {**defaults, "extrapolation": "nan", "nan": None, **options}
    options = {"like": None, "max_gap": None, "repeats": "error", **options}
    x, at = (None if values is None else Column("", values) for values in (x, at))
    return Interp(x=x, at=at, **options)


def run_batch(source, target, steps, device=None, **settings):
    """The record of one input."""
    batch = Batch(make_pairs([str(source)], str(target)), steps, ReadOptions(), **settings)
    with Session(), batch.inputs:
        (record,) = run_files(
            batch, LocalExecutor(open_gpu() if device == GPU else None, batch.memory)
        )
    return record


def run(x, steps, device=None, block=None, memory=None):
    """The engine's output for x, in blocks of the given shape or of its own choice."""
    np.save("in.npy", x)
    with pytest.MonkeyPatch.context() as patch:
        if block:
            patch.setattr(Planner, "best", lambda planner, *_: planner.plan(block))
        record = run_batch("in.npy", "out.npy", steps, device, memory=memory)
    if record.error:
        raise record.error
    return np.load("out.npy"), record


@contextmanager
def small_blocks(count=12):
    """Cut every pass into at least so many blocks, as far as its steps can be cut.

    Yields a list that gets each pass's number of blocks.
    """
    numbers = []

    def best(planner, *_):
        for plan in planner.halvings(planner.uncut.block):
            if plan.blocks >= count:
                break
        numbers.append(plan.blocks)
        return plan

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Planner, "best", best)
        yield numbers


def bound(steps, shape, dtype):
    """The chain for an input that is never read."""
    return bind_chain(steps, HeldArray(None, Description.bare(shape, np.dtype(dtype))), None)
