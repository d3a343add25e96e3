"""Starting a Python program as a fork of a process that has already done its imports.

A stand-in takes the program's place in a shell or in ``subprocess``. The fork gets its arguments,
folder, umask and descriptors, and the stand-in ends as the fork does. With other variables, limits
or priorities than the server's, the stand-in runs the real program instead.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_HERE = Path(__file__).parent


class Preloaded:
    """A server, which runs the code ``imports`` once, with the variables ``env``."""

    def __init__(self, imports, env):
        self._imports = imports
        self._env = env

    def standing_in(self, command):
        """Return what stands in for a command line that starts with python -m or python -c."""
        return [sys.executable, "-S", str(_HERE / "stand_in.py"), self._address, *command[1:]]

    @cached_property
    def _address(self):
        """The server starts at its first use."""
        folder = tempfile.mkdtemp(prefix="preloaded-")
        address = os.path.join(folder, "socket")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(64)
            server = subprocess.Popen(
                [sys.executable, _HERE / "server.py", str(listener.fileno()), self._imports],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                cwd=folder,
                env=self._env,
            )
        weakref.finalize(self, _stop, server, folder)
        return address


def _stop(server, folder):
    server.communicate()
    shutil.rmtree(folder)


class Forked(subprocess.Popen):
    """A stand-in whose signals go to the fork, which has the process ID ``program_pid``."""

    def __init__(self, command, env, **options):
        reader, writer = os.pipe()
        with open(reader, "rb") as pipe:
            with open(writer, "wb"):
                env = env | {"STAND_IN_PID_PIPE": str(writer)}
                super().__init__(command, env=env, pass_fds=[writer], **options)
            self.program_pid = int(pipe.readline())

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.program_pid, number)
