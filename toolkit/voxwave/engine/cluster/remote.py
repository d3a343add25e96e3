"""What runs on a worker: one input, or some blocks of one.

Each reads and writes shared storage through the local lanes, and writes only under a staging
folder. The client publishes that, so a task that is repeated or abandoned does no harm.
"""

import math
import pickle
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from voxwave.core.chain import Chain, Node
from voxwave.core.errors import file_errors, strict_error
from voxwave.core.passes import PassRunner, Round, prepared
from voxwave.core.regions import Box
from voxwave.core.step import Findings
from voxwave.cuda.request import DeviceRequest
from voxwave.cuda.runtime import open_gpu
from voxwave.engine.batch.job import Batch
from voxwave.engine.batch.pairs import FilePair
from voxwave.engine.plan.blocks import Plan
from voxwave.engine.plan.device import open_device, weigh_devices
from voxwave.engine.run.executor import Cancelled, LocalExecutor
from voxwave.engine.run.file_run import Observer
from voxwave.engine.run.lanes import BlockWork
from voxwave.engine.run.messages import Failure, portable, unseen_path
from voxwave.engine.run.records import FileRecord
from voxwave.engine.run.route import Route
from voxwave.engine.run.timings import Stopwatch
from voxwave.io.publish.staging import is_wanted, remove_remains
from voxwave.io.sink import Sink
from voxwave.system import process
from voxwave.system.host import usable_cores
from voxwave.system.session import current_session

T = TypeVar("T")
_PROGRESS_SECONDS = 0.5
_preparing = threading.RLock()


class Settings(NamedTuple):
    """What all tasks of a run share. It is unpickled once on each worker."""

    token: str
    device: DeviceRequest
    #: A pickled ``Batch`` without pairs.
    batch: bytes


class BlocksDone(NamedTuple):
    findings: list[Findings]
    partials: list[tuple[Box, Any]]
    seconds: dict[str, float]
    device: tuple[str, str]
    warnings: list[str]


def require_gpu(index: int) -> None:
    open_gpu(index)


def run_file(settings: Settings, pair: FilePair, number: int) -> tuple[FileRecord, Failure | None]:
    """Run a pair whose outputs and preview are staging paths. ``number`` names it in events."""
    with _while_wanted(*pair.outputs, pair.preview), _returning_memory():
        start = time.perf_counter()
        batch, executor, warnings = _prepared(settings)
        waited = time.perf_counter() - start
        record = Route(batch, pair, executor, _Reporter(settings.token, number)).attempt()
    record.seconds["startup"] += waited
    record.warnings[:0] = warnings
    return portable(record)


def run_regions(
    settings: Settings, recipe: bytes, plan: Plan, sink: Sink | None, regions: list[Box]
) -> BlocksDone:
    """Compute regions. ``recipe`` holds a pair and the answers of its passes so far."""
    stopwatch = Stopwatch()
    partials = []
    action = f"write a block on {_this_worker()}"
    with stopwatch.timing("startup"):
        _batch, executor, warnings = _prepared(settings)  # held, so that its operands stay open
    with stopwatch.timing("read"):
        chain = _next_chain(settings, recipe)

    def deliver(box: Box, data: Any) -> None:
        if sink is None:
            partials.append(
                (box, data.copy() if isinstance(data, np.ndarray) else data)
            )  # it may be a buffer
            return
        with stopwatch.timing("write"), file_errors(action):
            sink.write(box, data)

    with _returning_memory():
        findings = executor.run_regions(
            BlockWork(chain, deliver, stopwatch, plan.grain, sink is not None),
            plan,
            regions,
            lambda _: None,
        )
    return BlocksDone(findings, partials, stopwatch.seconds(), executor.device(chain), warnings)


class _Unanswered(Exception):
    """Its argument is the chain of the pass that the client is at."""


class _Replay(PassRunner):
    def __init__(self, answers: list[Any]) -> None:
        self._answers = answers

    def reduce(self, chain: Chain) -> Any:
        if not self._answers:
            raise _Unanswered(chain)
        return self._answers.pop(0)

    block = fits = keep = reduce

    def is_worth_keeping(self, node: Node) -> bool:
        return bool(self._answers.pop(0))

    def give(self, name: Hashable, chain: Chain) -> None:
        self.reduce(chain)

    def checkpoint(self, loop: object, reached: Round) -> Round:
        latest: Round = self._answers.pop(0)
        return latest


class _Reporter(Observer):
    def __init__(self, topic: str, number: int) -> None:
        self._topic = topic
        self._number = number
        self._worker = _dask_worker()
        self._done = 0.0
        self._said = time.monotonic()

    def advanced(self, pair: FilePair, fraction: float) -> None:
        if not is_wanted(pair.output):
            raise Cancelled
        self._done += fraction
        if time.monotonic() > self._said + _PROGRESS_SECONDS:
            self._said = time.monotonic()
            self._worker.log_event(self._topic, (self._number, self._done))


@contextmanager
def _while_wanted(*staged: str | None) -> Iterator[None]:
    paths = list(filter(None, staged))
    for path in paths:
        if not is_wanted(path):
            raise unseen_path(_this_worker(), path)
    try:
        yield
    finally:
        for path in paths:
            if not is_wanted(path):
                remove_remains(path)


@contextmanager
def _returning_memory() -> Iterator[None]:
    """Dask pauses a worker near its limit, and counts what the allocator keeps for later."""
    try:
        yield
    finally:
        limit = (worker := _dask_worker()).memory_manager.memory_limit
        if limit and worker.monitor.get_process_memory() > limit / 2:
            process.return_freed_memory()


def _dask_worker() -> Any:
    from distributed import get_worker

    return get_worker()


def _this_worker() -> str:
    return f"the worker {_dask_worker().address}"


class _Latest(Generic[T]):
    """Keeps what a function last gave. An earlier answer closes its files once no task uses it."""

    def __init__(self, function: Callable[..., T]) -> None:
        self._function = function
        self._kept: tuple[tuple[Any, ...], T] | None = None

    def __call__(self, *arguments: Any) -> T:
        with _preparing:  # only one of a worker's threads works it out
            if self._kept is None or self._kept[0] != arguments:
                self._kept = arguments, self._function(*arguments)
            return self._kept[1]


@_Latest
def _prepared(settings: Settings) -> tuple[Batch, LocalExecutor, list[str]]:
    batch = pickle.loads(settings.batch)
    weakref.finalize(batch, batch.inputs.close)
    executor, warnings = _executor(settings.device, batch.memory)
    if warnings and batch.is_strict:
        raise strict_error(warnings)
    return batch, executor, warnings


@_Latest
def _executor(device: DeviceRequest, memory: int | None) -> tuple[LocalExecutor, list[str]]:
    process.keep_libraries_to_one_thread()
    process.reuse_freed_memory()
    # A worker outlives the run, so starting its GPU always pays.
    choice = open_device(device, *weigh_devices(device, lambda: math.inf))
    # On the CPU it keeps to its threads. With a GPU it has few, and needs more to read and write.
    threads = None if choice.gpu else min(_dask_worker().state.nthreads, usable_cores())
    current_session().cores = threads or usable_cores()
    return LocalExecutor(choice.gpu, memory, threads), list(filter(None, [choice.warning]))


@_Latest
def _next_chain(settings: Settings, recipe: bytes) -> Chain:
    inputs = _prepared(settings)[0].inputs
    cleanup = ExitStack()
    pair, answers = pickle.loads(recipe)
    source = cleanup.enter_context(inputs.open(pair))
    try:
        chain = prepared(inputs.bind(source, inputs.own_operands(pair, cleanup)), _Replay(answers))
    except _Unanswered as unanswered:
        chain = unanswered.args[0]
    weakref.finalize(chain, cleanup.close)
    return chain
