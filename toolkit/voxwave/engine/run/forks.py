"""Many small files on many cores. Most of their time is Python's, which threads cannot share."""

import os
import pickle
import queue
import signal
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from voxwave.core.errors import DeviceError
from voxwave.cuda.request import FILES_A_GPU_COPY
from voxwave.cuda.runtime import Gpu, load_cupy, open_gpu
from voxwave.engine.batch.job import Batch
from voxwave.engine.plan.memory import Allowance
from voxwave.engine.run.executor import LocalExecutor
from voxwave.engine.run.file_run import FileRun, Observer
from voxwave.engine.run.messages import portable
from voxwave.engine.run.route import Route
from voxwave.io.operands import FileOperand
from voxwave.io.publish.destination import is_stream
from voxwave.system.session import Session, cores, current_session

# With a GPU, a process works on several files, since each often waits for it or for the disk.
_FILES_ON_GPU = 2
# A card with less free memory than this for each process is not shared.
_GPU_BYTES_A_PROCESS = 2**32
_FEWEST_PROCESSES = 4
_FILES_A_PROCESS = 4
# A file takes about this many times its size while it is worked on.
_MEMORY_A_BYTE = 12
_BROKEN = (OSError, EOFError, pickle.UnpicklingError)


class _Orders(NamedTuple):
    """What a copy is told before its first file."""

    gpu: int | None
    sharers: int


def useful_processes(batch: Batch) -> int:
    """Return 0 where threads do as well."""
    count = min(cores(), len(batch.pairs) // _FILES_A_PROCESS)
    if count < _FEWEST_PROCESSES or batch.memory:
        return 0
    names = [name for pair in batch.pairs for name in (pair.name, pair.output)]
    largest = max(pair.size() for pair in batch.pairs)
    for operand in batch.operands:  # each copy opens them again
        if not isinstance(operand, FileOperand) or batch.inputs.shared(operand).matrix:
            return 0
        names.append(operand.file.name)
        largest = max(largest, operand.file.size())
    if any(map(is_stream, names)):
        return 0
    count = min(count, Allowance(None, 1).total // (_MEMORY_A_BYTE * max(largest, 1)))
    return count if count >= _FEWEST_PROCESSES else 0


def copies_for_gpu(batch: Batch, processes: int) -> int:
    """Return how many of so many useful processes should share a GPU with this one."""
    # Each has two threads that keep a core busy while they wait for the GPU.
    return min(max(processes // _FILES_ON_GPU - 1, 0), len(batch.pairs) // FILES_A_GPU_COPY)


class Copies:
    """Copies of this process, which must not have started a GPU. They wait for their orders."""

    def __init__(self, batch: Batch, count: int, expects_gpu: bool) -> None:
        #: For each copy, a channel for each file that it can work on at once.
        self.channels: list[list[Any]] = []
        self._children: list[int] = []
        # The copies end when this closes, however this process ends.
        lifeline, held_end = os.pipe()
        self._held_ends = [held_end]
        session = current_session()
        session.unfinished["the copies' outputs"] = self._stop
        for _ in range(count):
            ends = [socket.socketpair() for _ in range(_FILES_ON_GPU if expects_gpu else 1)]
            if not (child := os.fork()):
                os.close(held_end)
                channels = [theirs.makefile("rwb") for _, theirs in ends]
                _serve(batch, channels, lifeline, expects_gpu)
            self._children.append(child)
            self.channels.append([ours.makefile("rwb") for ours, _ in ends])
            for end in (end for pair in ends for end in pair):
                end.close()  # each channel keeps its own socket open
        for channel in (channel for channels in self.channels for channel in channels):
            session.cleanup.enter_context(channel)
        session.cleanup.callback(self._stop)
        os.close(lifeline)

    def dismiss(self) -> None:
        """Tell the copies to end. Closing a GPU takes them a while."""
        with suppress(IndexError):  # a signal's thread may have come first
            os.close(self._held_ends.pop())

    def _stop(self) -> None:
        self.dismiss()
        children, self._children = self._children, []
        for child in children:
            with suppress(ChildProcessError):
                os.waitpid(child, 0)


class ForkingExecutor(LocalExecutor):
    """Hands inputs to the copies. With a GPU it works too, since they take a while to open it."""

    def __init__(self, batch: Batch, copies: Copies, gpu: Gpu | None) -> None:
        helpers = copies.channels
        if gpu:
            with load_cupy().cuda.Device(gpu.index) as device:
                helpers = helpers[: max(device.mem_info[0] // _GPU_BYTES_A_PROCESS - 1, 0)]
        sharers = len(helpers) + bool(gpu)
        super().__init__(gpu, None, None, sharers, is_batch=True)
        self._copies = copies
        self._numbers = {pair: number for number, pair in enumerate(batch.pairs)}
        #: None stands for work that is done here, as is the share of a copy that has died.
        self._idle: queue.SimpleQueue[Any | None] = queue.SimpleQueue()
        own_files = _FILES_ON_GPU if gpu else 0
        self.files_at_once = own_files + sum(map(len, helpers))
        for _ in range(own_files):
            self._idle.put(None)
        orders = _Orders(gpu.index if gpu else None, sharers)
        for channels in helpers:
            threading.Thread(target=self._enlist, args=(channels, orders), daemon=True).start()

    def _enlist(self, channels: list[Any], orders: _Orders) -> None:
        """Use a copy once it is ready. Some cards admit only one process, and then it never is."""
        try:
            _send(channels[0], orders)
            pickle.load(channels[0])
        except (*_BROKEN, ValueError):  # the last, if the batch has ended meanwhile
            self._idle.put(None)
            return
        for channel in channels:
            self._idle.put(channel)

    def dismiss(self) -> None:
        self._copies.dismiss()

    def run_file(self, run: FileRun) -> None:
        channel = self._idle.get()
        try:
            if channel is None:
                return run.process()
            try:
                _send(channel, self._numbers[run.pair])
                record, failure = pickle.load(channel)
            except _BROKEN:
                channel = None
                raise DeviceError(
                    f"{run.pair.label}: its process died, perhaps for lack of memory"
                ) from None
        finally:
            self._idle.put(channel)
        run.adopt(record)
        if failure:
            raise failure.rebuilt()
        return None


def _send(channel: Any, message: object) -> None:
    pickle.dump(message, channel)
    channel.flush()


def _serve(batch: Batch, channels: list[Any], lifeline: int, expects_gpu: bool) -> NoReturn:
    session = Session()
    # Files that the parent has open share their position with it. It also does the skipping.
    batch = replace(batch, skip_existing=False)

    def leave() -> NoReturn:
        session.abandon()
        os._exit(0)

    def work(channel: Any, executor: LocalExecutor) -> None:
        try:
            while True:
                pair = batch.pairs[pickle.load(channel)]
                _send(channel, portable(Route(batch, pair, executor, Observer()).attempt()))
        finally:
            leave()

    try:
        signal.set_wakeup_fd(-1)  # the parent hears of signals, and then lets go of the lifeline
        threading.Thread(target=lambda: os.read(lifeline, 1) or leave(), daemon=True).start()
        with session:
            if expects_gpu:
                with suppress(DeviceError):  # the parent reports that
                    load_cupy()
            orders = pickle.load(channels[0])
            session.cores = max(session.cores // orders.sharers, 1)
            gpu = None if orders.gpu is None else open_gpu(orders.gpu)
            executor = LocalExecutor(gpu, None, len(channels), orders.sharers, is_batch=True)
            batch.inputs  # noqa: B018 - made here, so that the threads share one
            _send(channels[0], "ready")
            threads = session.threads(len(channels), "file")
            for channel in channels[1:]:
                threads.submit(work, channel, executor)
            work(channels[0], executor)
    finally:
        leave()
