"""Starting, asking and stopping a server."""

import fcntl
import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from voxwave.core.errors import ParameterError, VoxwaveError, file_errors
from voxwave_cli.call import current_call
from voxwave_cli.warm import protocol
from voxwave_cli.warm.client import Cold, connect, greet

_START_SECONDS = 120
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def status() -> dict[str, Any] | None:
    """Return the server's status, or None if no server is up."""
    with suppress(Cold), ExitStack() as cleanup:
        connection = connect(_folder_name())
        cleanup.callback(connection.close)
        found: dict[str, Any] = json.loads(greet(connection, protocol.STATUS)[1])
        return found
    return None


def start(idle_seconds: float) -> dict[str, Any]:
    """Return the status once the first worker is ready, or at once if a server was up."""
    name = os.path.abspath(_folder_name())
    deadline = time.monotonic() + _START_SECONDS
    with file_errors("start a warm server"):
        with suppress(FileExistsError):
            os.mkdir(name, 0o700)
        server = _launch(name, idle_seconds)
    while not (found := status()) or (server and found["busy"] and not found["calls"]):
        if time.monotonic() > deadline or (server and server.poll() is not None):
            raise VoxwaveError("the warm server did not start; voxwave doctor may say why")
        time.sleep(0.01)
    if other := found["differs_in"]:
        raise VoxwaveError(f"a warm server with another {other} is up; run voxwave warm stop first")
    return found


def stop() -> bool:
    """Whether one was up. Calls that are under way finish first."""
    try:
        connection = connect(_folder_name())
    except Cold:
        with suppress(OSError), ExitStack() as cleanup:  # the socket of one that was killed
            cleanup.callback(os.close, folder := protocol.open_folder(_folder_name()))
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.unlink(protocol.SOCKET, dir_fd=folder)
        return False
    connection.settimeout(None)
    with suppress(Cold):  # its answer is to end
        greet(connection, protocol.STOP)
    connection.close()
    return True


def around(command: Sequence[str]) -> int:
    """Run a command with a server of its own, and give its status."""
    if protocol.folder_name() is None:
        return _run(command, {})
    with ExitStack() as cleanup, file_errors("start a warm server"):
        name = tempfile.mkdtemp(prefix="voxwave-", dir=protocol.runtime_folder())
        cleanup.callback(shutil.rmtree, name, ignore_errors=True)
        # The server ends when this pipe closes, however this process ends.
        lifeline, held_end = os.pipe()
        server = _launch(name, math.inf, lifeline)
        assert server
        os.close(lifeline)
        cleanup.callback(server.wait)
        cleanup.callback(os.close, held_end)
        return _run(command, {protocol.VARIABLE: name})


def _run(command: Sequence[str], variables: dict[str, str]) -> int:
    # Signals now go to the command, and this process waits for what that makes of them.
    heard = {signal.SIGCHLD, *(n for n in _STOP_SIGNALS if signal.getsignal(n) != signal.SIG_IGN)}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, heard)
    try:
        defaults = (signal.SIGPIPE, signal.SIGXFSZ)  # which Python ignores
        child = os.posix_spawnp(
            command[0],
            list(command),
            _first_environment() | variables,
            setsigmask=before,
            setsigdef=defaults,
        )
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            sent = signal.sigtimedwait(heard, 1)
            if sent and sent.si_signo != signal.SIGCHLD and sent.si_pid:  # a terminal tells both
                os.kill(child, sent.si_signo)
    except OSError as error:
        current_call().error(VoxwaveError(f"cannot run {command[0]}: {error.strerror}"))
        return 127 if isinstance(error, FileNotFoundError) else 126
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _first_environment() -> dict[str, str]:
    """Return the environment without what this process has set for itself, such as threads."""
    with open("/proc/self/environ", "rb") as file:
        return dict(
            entry.partition("=")[::2]
            for entry in os.fsdecode(file.read()).split("\0")
            if len(entry) > 1
        )


def _folder_name() -> str:
    if (name := protocol.folder_name()) is None:
        raise ParameterError(
            f"{protocol.VARIABLE} is {protocol.OFF}; unset it to use a warm server"
        )
    return name


def _launch(name: str, idle_seconds: float, *lifeline: int) -> "subprocess.Popen[bytes] | None":
    """Start a server, or return None if one is up. It listens at once, so early calls wait."""
    with ExitStack() as cleanup:
        cleanup.callback(os.close, folder := protocol.open_folder(name))
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        with suppress(FileNotFoundError):
            os.unlink(protocol.SOCKET, dir_fd=folder)
        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(protocol.address(folder))
        listener.listen(socket.SOMAXCONN)
        passed = (folder, listener.fileno(), *lifeline)
        # With -P, a user's random.py in the working folder does not pass for Python's.
        line = [
            sys.executable,
            "-P",
            "-m",
            "voxwave_cli.warm.server",
            name,
            *map(str, (idle_seconds, *passed)),
        ]
        null = subprocess.DEVNULL
        return subprocess.Popen(
            line, stdin=null, stdout=null, stderr=null, pass_fds=passed, start_new_session=True
        )
