"""A process of the pool. It serves one call at a time, as if it were the caller."""

import codecs
import gc
import os
import select
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, NoReturn, TextIO

from voxwave.core.errors import DeviceError
from voxwave.cuda import driver
from voxwave.cuda.runtime import contexts_work, load_cupy, open_gpu
from voxwave.engine.run.gpu_lanes import release_gpu_memory
from voxwave.system import process
from voxwave_cli.call import Call
from voxwave_cli.main import run
from voxwave_cli.warm import protocol
from voxwave_cli.warm.restraints import take_file_limit

_REQUEST_SECONDS = 5
# After so long without a call, the memory of its blocks is given back.
_REST_SECONDS = 1
# So much of the host's is kept, since faulting it in again would double a small call's work.
_KEPT_BYTES = 2**26
# voxwave sets these for its libraries, some of which read them late.
_OWN_VARIABLES = {b"CUPY_CACHE_DIR", b"OPENBLAS_NUM_THREADS", b"OPENCV_FOR_THREADS_NUM"}


class _Request(NamedTuple):
    umask: int
    cores: list[int]
    #: The encoding and the handling of errors, of stdout and of stderr.
    codings: list[list[str]]
    arguments: list[str]
    variables: dict[bytes, bytes]
    folder: int
    #: Ours, by the caller's numbers.
    descriptors: dict[int, int]


def work(server: socket.socket, opens_gpu: bool) -> NoReturn:
    """It tells the server whenever it becomes idle; at first, how much memory the GPU has free."""
    try:
        if opens_gpu:
            free = 0
            with suppress(DeviceError):  # a call that needs it says why
                free = load_cupy().cuda.Device(open_gpu().index).mem_info[0]
            server.send(b"%d %d" % (driver.is_started(), free))
        rested = process.resident_bytes()
        while True:
            if not select.select([server], [], [], _REST_SECONDS)[0]:
                gc.collect()
                release_gpu_memory()
                if process.resident_bytes() > rested + _KEPT_BYTES:
                    process.return_freed_memory()
                    rested = process.resident_bytes()
            if not (passed := socket.recv_fds(server, 1, 1)[1]):
                break
            with socket.socket(fileno=passed[0]) as client:
                status = _serve(client, server)
                # The server hears first, or the caller's next call would start a second worker.
                with suppress(OSError):
                    server.send(b"%d 0" % driver.is_started())
                if status is not None:
                    _tell_status(client, status)
    finally:
        os._exit(0)


def _serve(client: socket.socket, server: socket.socket) -> int | None:
    """Return the call's exit status, or None if the request could not be read."""
    with ExitStack() as caller:
        try:
            client.settimeout(_REQUEST_SECONDS)
            client.sendall(protocol.packed(protocol.GO))
            take_file_limit(protocol.peer_process(client))
            caller.enter_context(_as_the_caller(request := _read_request(client, caller)))
        except (OSError, EOFError, ValueError, LookupError):
            return None
        with Call() as call, _stopping_with(call, client, server):
            call.is_warm = True
            status = run(call, request.arguments)
            # After these, only a new process is sure to be sound.
            if call.batches or (status and not contexts_work()):
                call.abandon()
                _tell_status(client, status)
                os._exit(0)
    return status


def _tell_status(client: socket.socket, status: int) -> None:
    with suppress(OSError):
        client.sendall(protocol.packed(protocol.DONE, b"%d" % status))


def _read_request(client: socket.socket, cleanup: ExitStack) -> _Request:
    passed = socket.recv_fds(client, 1, protocol.CALLERS_DESCRIPTORS + 1)[1]
    for descriptor in passed:
        cleanup.callback(os.close, descriptor)
    fields = protocol.receive(client, protocol.LONGEST_REQUEST)
    (umask,), (count,), numbers, cores = ([*map(int, field.split())] for field in fields[:4])
    codings = [field.decode().split() for field in fields[4:6]]
    for encoding, errors in codings:
        codecs.lookup(encoding), codecs.lookup_error(errors)
    if not {0, 1, 2} <= set(numbers) <= set(range(protocol.CALLERS_DESCRIPTORS)) or umask >> 9:
        raise ValueError
    arguments = [*map(os.fsdecode, fields[6 : 6 + count])]
    variables = dict(field.split(b"=", 1) for field in fields[6 + count :])
    descriptors = dict(zip(numbers, passed[1:], strict=True))
    return _Request(umask, cores, codings, arguments, variables, passed[0], descriptors)


@contextmanager
def _as_the_caller(request: _Request) -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(os.chdir, "/")
        os.fchdir(request.folder)
        os.umask(request.umask)
        os.sched_setaffinity(0, request.cores)
        nothing = undo.enter_context(open(os.devnull, "r+b", 0)).fileno()
        for number, descriptor in request.descriptors.items():
            undo.callback(os.dup2, nothing, number)
            os.dup2(descriptor, number)
        for name in os.environb.keys() - request.variables.keys() - _OWN_VARIABLES:
            del os.environb[name]
        for name, value in request.variables.items() - os.environb.items():
            os.environb[name] = value
        tempfile.tempdir = None
        for role, number, (encoding, errors) in zip(
            ("stdout", "stderr"), (1, 2), request.codings, strict=True
        ):
            stream = open(number, "w", encoding=encoding, errors=errors, closefd=False)  # noqa: SIM115
            undo.callback(_close_quietly, stream)
            setattr(sys, role, stream)
        yield


def _close_quietly(stream: TextIO) -> None:
    with suppress(OSError):  # what it could not write must not reach the next caller
        stream.close()


@contextmanager
def _stopping_with(call: Call, *peers: socket.socket) -> Iterator[None]:
    """The job stops, and this process with it, as soon as either end lets go."""
    ended, ending = socket.socketpair()

    def watch() -> None:
        if ended not in select.select([ended, *peers], [], [])[0]:
            call.abandon()
            os._exit(0)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    with ended:
        try:
            yield
        finally:
            ending.close()
            watcher.join()
