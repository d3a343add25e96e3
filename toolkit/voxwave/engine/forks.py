"""Many small files on many cores. Most of their time is Python's, which threads cannot share."""

import os
import pickle
import queue
import signal
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from voxwave.core.errors import DeviceError
from voxwave.engine.allowance import Allowance
from voxwave.engine.batch import Batch
from voxwave.engine.executor import LocalExecutor
from voxwave.engine.messages import portable
from voxwave.engine.route import FileRun, Observer
from voxwave.formats.destination import is_stream
from voxwave.system.session import Session, cores, current_session

_FEWEST_PROCESSES, _FILES_A_PROCESS = 4, 4
# A file takes about this many times its size while it is worked on.
_MEMORY_A_BYTE = 12


def useful_processes(batch: Batch) -> int:
    """0 where threads do as well."""
    count = min(cores(), len(batch.pairs) // _FILES_A_PROCESS)
    if count < _FEWEST_PROCESSES or batch.memory or batch.operands:
        return 0
    for pair in batch.pairs:
        if any(map(is_stream, (pair.name, pair.output))):
            return 0
    largest = max(pair.size() for pair in batch.pairs)
    count = min(count, Allowance(None, 1).total // (_MEMORY_A_BYTE * max(largest, 1)))
    return count if count >= _FEWEST_PROCESSES else 0


class ForkingExecutor(LocalExecutor):
    """Hands each input to a copy of this process, which must not have opened a GPU."""

    def __init__(self, batch: Batch, count: int) -> None:
        super().__init__(None, None)
        self.files_at_once, self._numbers = count, {pair: n for n, pair in enumerate(batch.pairs)}
        #: None stands for a copy that has died, whose share is done here.
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._children: list[int] = []
        # The copies end when this closes, however this process ends.
        lifeline, self._held_end = os.pipe()
        session = current_session()
        session.unfinished["the copies' outputs"] = self._stop
        session.cleanup.callback(self._stop)
        for _ in range(count):
            ours, theirs = socket.socketpair()
            with ours, theirs:
                if not (child := os.fork()):
                    os.close(self._held_end)
                    _serve(batch, theirs.makefile("rwb"), lifeline, count)
                self._children.append(child)
                self._idle.put(session.cleanup.enter_context(ours.makefile("rwb")))
        os.close(lifeline)

    def run_file(self, run: FileRun) -> None:
        channel = self._idle.get()
        try:
            if channel is None:
                return run.process()
            try:
                pickle.dump(self._numbers[run.pair], channel)
                channel.flush()
                record, failure = pickle.load(channel)
            except (OSError, EOFError, pickle.UnpicklingError):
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

    def _stop(self) -> None:
        if children := self._children:
            self._children = []
            os.close(self._held_end)
        for child in children:
            with suppress(ChildProcessError):
                os.waitpid(child, 0)


def _serve(batch: Batch, channel: Any, lifeline: int, count: int) -> NoReturn:
    session = Session()

    def leave() -> NoReturn:
        session.abandon()
        os._exit(0)

    try:
        signal.set_wakeup_fd(-1)  # the parent hears of signals, and then lets go of the lifeline
        threading.Thread(target=lambda: os.read(lifeline, 1) or leave(), daemon=True).start()
        with session:
            session.cores = max(session.cores // count, 1)
            executor = LocalExecutor(None, None, 1)
            executor.allowance = replace(executor.allowance, sharers=count)
            while True:
                pair = batch.pairs[pickle.load(channel)]
                pickle.dump(portable(FileRun(batch, pair, executor, Observer()).attempt()), channel)
                channel.flush()
    finally:
        leave()
