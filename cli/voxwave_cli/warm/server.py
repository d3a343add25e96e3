"""The process that listens. It never opens a GPU, so each worker can be a fork of it.

Run as a module, it takes the socket's folder, the seconds that it may idle, and descriptors: that
folder, locked; the listening socket; and perhaps a pipe, with which it ends.
"""

import fcntl
import gc
import json
import os
import pkgutil
import selectors
import signal
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module

from voxwave_cli.warm import protocol
from voxwave_cli.warm.restraints import differing_restraint

_GREETING_SECONDS = 5
# A call that finds no place for so long runs cold, so no call can block another for good.
_WAITING_SECONDS = 10
# What a worker may take, on the host and on the GPU.
_WORKER_BYTES = 3 * 2**29
_MOST_WORKERS = 64
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(eq=False)
class _Worker:
    pid: int
    channel: socket.socket
    is_idle: bool = False
    has_gpu: bool = False


@dataclass(eq=False)
class _Visitor:
    connection: socket.socket
    deadline: float
    greeting: bytearray = field(default_factory=bytearray)


class _Server:
    def __init__(self, listener: socket.socket, identity: dict[str, str], idle: float) -> None:
        from voxwave.system.host import free_memory, usable_cores

        self._listener = listener
        self._identity = identity
        self._idle_seconds = idle
        self._events = selectors.DefaultSelector()
        #: The last to become idle comes last.
        self._workers: list[_Worker] = []
        self._greeting: list[_Visitor] = []
        self._waiting: list[_Visitor] = []
        #: Those who are told when it has stopped.
        self._stoppers: list[socket.socket] = []
        self._bound = max(min(2 * usable_cores(), free_memory() // _WORKER_BYTES, _MOST_WORKERS), 1)
        self._calls = 0
        self._last_call = time.monotonic()
        self._is_open = True
        self._is_ended = False

    def run(self, endings: list[int]) -> None:
        """Serve until it is stopped or has idled, or one of these descriptors can be read."""
        self._listener.setblocking(False)
        self._events.register(self._listener, selectors.EVENT_READ, self._accept)
        for ending in endings:
            self._events.register(ending, selectors.EVENT_READ, self._end)
        self._fork(opens_gpu=True)
        while not self._is_ended:
            for key, _ in self._events.select(0.5):
                key.data()
            self._tend()
        for worker in self._workers:
            worker.channel.close()  # at which it tidies up and ends
        for worker in self._workers:
            _reap(worker.pid)

    def _end(self) -> None:
        self._is_ended = True

    def _accept(self) -> None:
        with suppress(OSError):
            connection = self._listener.accept()[0]
            if not protocol.is_same_user(connection):
                connection.close()
                return
            connection.setblocking(False)
            self._greeting.append(
                visitor := _Visitor(connection, time.monotonic() + _GREETING_SECONDS)
            )
            self._events.register(connection, selectors.EVENT_READ, partial(self._listen, visitor))

    def _listen(self, visitor: _Visitor) -> None:
        piece = b""
        with suppress(OSError):
            piece = visitor.connection.recv(protocol.LONGEST_GREETING)
        visitor.greeting += piece
        size = int.from_bytes(visitor.greeting[:4], "big")
        if piece and size <= protocol.LONGEST_GREETING and len(visitor.greeting) < 4 + size:
            return
        self._stop_listening(visitor)
        kind, *facts = bytes(visitor.greeting[4:]).split(b"\0")
        theirs = dict(os.fsdecode(fact).partition("=")[::2] for fact in facts)
        other = next(
            (name for name, value in self._identity.items() if theirs.get(name) != value), None
        )
        other = other or differing_restraint(protocol.peer_process(visitor.connection))
        if len(visitor.greeting) != 4 + size:
            visitor.connection.close()
        elif kind == protocol.STATUS:
            _answer(visitor.connection, protocol.DONE, json.dumps(self._status(other)))
        elif kind == protocol.STOP:
            self._stoppers.append(visitor.connection)
            self._is_open = False
        elif kind not in (protocol.CALL, protocol.PIPED_CALL):
            visitor.connection.close()
        elif other:
            _answer(visitor.connection, protocol.COLD, f"the warm server has another {other}")
        else:
            self._admit(visitor, may_wait=kind == protocol.CALL)

    def _stop_listening(self, visitor: _Visitor) -> None:
        self._events.unregister(visitor.connection)
        self._greeting.remove(visitor)

    def _admit(self, visitor: _Visitor, may_wait: bool) -> None:
        self._last_call = time.monotonic()
        visitor.deadline = self._last_call + (_WAITING_SECONDS if may_wait else 0)
        self._waiting.insert(len(self._waiting) if may_wait else 0, visitor)

    def _tend(self) -> None:
        now = time.monotonic()
        for visitor in [one for one in self._greeting if now > one.deadline]:
            self._stop_listening(visitor)
            visitor.connection.close()
        while self._is_open and self._waiting and (worker := self._free_worker()):
            with self._waiting.pop(0).connection as connection, suppress(OSError):
                worker.is_idle = False
                self._calls = self._calls + 1
                socket.send_fds(worker.channel, [b"."], [connection.fileno()])
        for visitor in [one for one in self._waiting if now >= one.deadline or not self._is_open]:
            self._waiting.remove(visitor)
            state = "has no free place" if self._is_open else "is stopping"
            _answer(visitor.connection, protocol.COLD, f"the warm server {state}")
        if not all(worker.is_idle for worker in self._workers):
            self._last_call = now
        elif not self._is_open or now > self._last_call + self._idle_seconds:
            self._end()

    def _free_worker(self) -> _Worker | None:
        if idle := [worker for worker in reversed(self._workers) if worker.is_idle]:
            return max(idle, key=lambda worker: worker.has_gpu)
        with suppress(OSError):  # no more processes
            return self._fork(opens_gpu=False) if len(self._workers) < self._bound else None
        return None

    def _fork(self, opens_gpu: bool) -> _Worker:
        """Start a worker. One that does not open the GPU at once is for a waiting call."""
        from voxwave_cli.warm.worker import work

        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            # The objects that own these are never collected: the worker ends in os._exit.
            os.closerange(protocol.CALLERS_DESCRIPTORS, theirs.fileno())
            os.closerange(theirs.fileno() + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
            work(theirs, opens_gpu)
        theirs.close()
        self._workers.append(worker := _Worker(pid, ours))
        self._events.register(ours, selectors.EVENT_READ, partial(self._hear, worker))
        return worker

    def _hear(self, worker: _Worker) -> None:
        report = b""
        with suppress(OSError):
            report = worker.channel.recv(64)
        self._workers.remove(worker)
        if report:
            has_gpu, free = map(int, report.split())
            worker.is_idle = True
            worker.has_gpu = bool(has_gpu)
            self._bound = min(self._bound, max(free // _WORKER_BYTES, 1)) if free else self._bound
            self._workers.append(worker)
            return
        self._events.unregister(worker.channel)
        worker.channel.close()
        _reap(worker.pid)

    def _status(self, other: str | None) -> dict[str, object]:
        return {
            "pid": os.getpid(),
            "workers": [worker.pid for worker in self._workers],
            "busy": sum(not worker.is_idle for worker in self._workers),
            "with_gpu": sum(worker.has_gpu for worker in self._workers),
            "most_workers": self._bound,
            "calls": self._calls,
            "differs_in": other,
        }


def _answer(connection: socket.socket, kind: bytes, text: str) -> None:
    with connection, suppress(OSError):
        connection.send(protocol.packed(kind, os.fsencode(text)))


def _reap(pid: int) -> None:
    deadline = time.monotonic() + _GREETING_SECONDS
    while not os.waitpid(pid, os.WNOHANG)[0]:
        if time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.001)


def _import_everything() -> None:
    """Import all but the extras, which few calls need and which read settings as they load."""
    from voxwave_cli.main import take_over_process

    take_over_process()
    # Numba would add half to the wait for a server. With this entry, its users are left for later.
    sys.modules["numba"] = None  # type: ignore[assignment]
    for package in map(import_module, ("voxwave.ops", "voxwave.io")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            with suppress(ModuleNotFoundError):
                import_module(module.name)
    del sys.modules["numba"]
    import_module("voxwave_cli.running")
    import_module("voxwave_cli.warm.worker")
    from voxwave.core.errors import DeviceError
    from voxwave.cuda import driver, runtime
    from voxwave.system import process

    if driver.cuda_version():
        with suppress(DeviceError):
            runtime.load_cupy()
    process.reuse_freed_memory()
    gc.freeze()


def _moved_up(descriptor: int) -> int:
    moved: int = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, protocol.CALLERS_DESCRIPTORS)
    os.close(descriptor)
    return moved


def _main(name: str, idle: str, *inherited: str) -> None:
    identity = protocol.identity()
    folder, listener, *lifeline = (_moved_up(int(number)) for number in inherited)
    for number in range(3, protocol.CALLERS_DESCRIPTORS):
        os.dup2(0, number)
    signals, wakeup = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wakeup)
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    try:
        _import_everything()
        os.chdir("/")
        server = _Server(socket.socket(fileno=listener), identity, float(idle))
        server.run([signals, *lifeline])
    finally:
        with suppress(OSError):
            os.unlink(protocol.SOCKET, dir_fd=folder)
            if lifeline:
                os.rmdir(name)
        os.close(folder)
        os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
