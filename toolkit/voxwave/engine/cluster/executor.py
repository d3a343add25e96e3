"""The client's side of a cluster: it hands out whole inputs or their blocks, and publishes."""

import os
import pickle
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice

from voxwave.core.chain import Chain
from voxwave.core.errors import ParameterError, VoxwaveError, file_errors
from voxwave.core.regions import Box, size_of
from voxwave.core.step import Findings, add_findings
from voxwave.cuda.request import DeviceRequest
from voxwave.engine.batch.job import Batch
from voxwave.engine.cluster import remote
from voxwave.engine.cluster.connection import Cluster, connect
from voxwave.engine.plan.blocks import Plan
from voxwave.engine.plan.memory import DEFAULT_MEMORY, USUAL_LANES, Allowance
from voxwave.engine.run.executor import Executor, in_turns
from voxwave.engine.run.file_run import FileRun
from voxwave.engine.run.merging import Gathered, Merger
from voxwave.engine.run.messages import unseen_path
from voxwave.io.opening import known_format
from voxwave.io.publish.destination import is_stream
from voxwave.io.publish.staging import Staging
from voxwave.io.sink import Sink
from voxwave.system.session import current_session

# Each staged input holds a file open, and each task a thread.
_MOST_FILES = 256
_MOST_TASKS = 1024
# A task of several blocks lets a worker overlap them, and read their common halos once.
_BLOCKS_A_TASK = 8
_TASKS_A_THREAD = 8


@contextmanager
def on_cluster(
    batch: Batch, device: DeviceRequest, address: str, operands: Sequence[str]
) -> Iterator["ClusterExecutor"]:
    """Give a cluster's executor, once it is certain that the workers can take the batch."""
    outputs = [name for pair in batch.pairs for name in (*pair.outputs, pair.preview) if name]
    if any(map(is_stream, outputs)):
        raise ParameterError("workers cannot write to a pipe or a device; give -o FILE")
    pickle.dumps((batch.pairs, batch.steps))  # which refuses an input that is a pipe
    # A path that is missing here too is the fault of its input alone.
    files = (file.name for pair in batch.pairs for file in pair.files)
    one_a_folder = {os.path.dirname(name): name for name in files if os.path.exists(name)}
    paths = map(os.path.abspath, (*one_a_folder.values(), *filter(os.path.exists, operands)))
    with connect(address, device) as cluster:
        cluster.check([*paths, *set(map(_nearest_folder, outputs))])
        if device.kind == "gpu":
            cluster.call_each(remote.require_gpu, device.number)
        yield ClusterExecutor(cluster, batch, device)


class ClusterExecutor(Executor):
    is_remote = True

    def __init__(self, cluster: Cluster, batch: Batch, device: DeviceRequest) -> None:
        memory = batch.memory
        if not memory and cluster.memory and cluster.memory < 2 * DEFAULT_MEMORY:
            memory = cluster.memory // 3  # Dask pauses a worker well before its limit
        self.cluster = cluster
        self.allowance = Allowance(memory, USUAL_LANES)
        shared = replace(batch, pairs=(), skip_existing=False, memory=memory)
        self._settings = remote.Settings(cluster.token, device, pickle.dumps(shared))
        # Enough that each thread of the cluster has its next task waiting.
        self._in_flight = min(2 * cluster.threads + 2, _MOST_TASKS)
        self.files_at_once = min(self._in_flight, _MOST_FILES)
        self._threads = current_session().threads(self._in_flight, "task")
        #: The inputs that workers have whole, by their numbers in events, and how much is done.
        self._heard: dict[int, tuple[FileRun, list[float]]] = {}
        cluster.listen(lambda event: self._advance(*event))

    def run_file(self, run: FileRun) -> None:
        if self._is_spread(run):
            run.process()
            return
        pair = run.pair
        with ExitStack() as cleanup:
            with run.naming():
                stages = {}
                formats = {side.name: side.format for side in pair.side_outputs}
                formats[pair.output] = pair.format
                for name in filter(None, (*pair.outputs, pair.preview)):
                    chosen = formats.get(name)
                    may_be_store = name in formats and (not chosen or chosen.is_store)
                    with file_errors(f"write {name}"):
                        stages[name] = cleanup.enter_context(Staging(name, may_be_store))
                paths = {name: stage.path for name, stage in stages.items()}
                sides = tuple(side._replace(name=paths[side.name]) for side in pair.side_outputs)
                preview = paths.get(pair.preview or "")
                staged = replace(
                    pair, output=paths[pair.output], preview=preview, side_outputs=sides
                )
                self._heard[id(run)] = run, [0.0]
                cleanup.callback(self._heard.pop, id(run))
                answer, failure = self.cluster.call(
                    remote.run_file, self._settings, staged, id(run)
                )
            run.adopt(answer)
            for name, staging in stages.items():  # so that only renaming is left
                with run.naming(), file_errors(f"write {name}"):
                    if name != pair.preview and os.path.exists(staging.path):
                        staging.get_ready()
            # A fault in the preview costs no result.
            for name, staging in stages.items():
                with run.naming(), file_errors(f"write {name}"):
                    if os.path.exists(staging.path):
                        staging.commit()
                    elif not failure and not (pair.is_joined and name == pair.output):
                        raise unseen_path("this machine", staging.path)
        if failure:
            for name, path in paths.items():
                failure = failure._replace(message=failure.message.replace(path, name))
            raise failure.rebuilt()

    def run_blocks(self, run: FileRun, chain: Chain, plan: Plan, sink: Sink) -> list[Findings]:
        totals = chain.new_findings()
        devices = set()
        lock = threading.Lock()
        record = run.record
        # Partial and small results come back. Other blocks are written by the workers themselves.
        target = None if isinstance(sink, Merger | Gathered) else sink
        shared = (self._settings, pickle.dumps((run.pair, run.answers)), plan, target)

        def send(regions: list[Box]) -> None:
            answer = self.cluster.call(remote.run_regions, *shared, regions)
            for region, partial in answer.partials:
                sink.write(region, partial)
            run.stopwatch.add_all(answer.seconds)
            with lock:
                add_findings(totals, answer.findings)
                devices.add(answer.device)
                record.warnings += [one for one in answer.warnings if one not in record.warnings]
                run.advance(sum(map(size_of, regions)))

        length = min(
            max(plan.blocks // (_TASKS_A_THREAD * self.cluster.threads), 1), _BLOCKS_A_TASK
        )
        tasks = _batched(chain.step.regions(plan.block), length)
        in_turns(self._threads, min(self._in_flight, plan.blocks), tasks, send)
        if devices:
            record.device = max(kind for kind, _ in devices)
            record.device_name = ", ".join(sorted(name for _, name in devices))
        return totals

    def _is_spread(self, run: FileRun) -> bool:
        """Whether its blocks go to many workers. With inputs enough for all, they need not."""
        batch = run.batch
        pair = run.pair
        if not all(side.format and side.format.is_store for side in pair.side_outputs):
            return False
        if len(batch.pairs) < max(self.cluster.threads, 2) and (
            batch.gives_rows or (pair.format and pair.format.is_store)
        ):
            with suppress(VoxwaveError):  # a bad input is reported by the worker
                # Each worker would have to read all of such an input.
                return not (
                    (own := pair.files[0].format(known_format(batch.reading))).is_text
                    or own.holds_sparse
                )
        return False

    def _advance(self, number: int, done: float) -> None:
        if heard := self._heard.get(number):
            run, before = heard
            run.observer.advanced(run.pair, max(done - before[0], 0))
            before[0] = max(done, before[0])


def _batched(regions: Iterable[Box], length: int) -> Iterator[list[Box]]:
    remaining = iter(regions)
    return iter(lambda: list(islice(remaining, length)), [])


def _nearest_folder(name: str) -> str:
    folder = os.path.dirname(os.path.realpath(name))
    return folder if os.path.isdir(folder) else _nearest_folder(folder)
