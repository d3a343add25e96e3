"""One call of the command: its settings, and its messages on stderr.

Messages are plain text, so a file's name is never taken for markup.
"""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from voxwave.core.errors import VoxwaveError, strict_error
from voxwave.system import process
from voxwave.system.session import Session, current_session

if TYPE_CHECKING:
    from voxwave.cuda.request import DeviceRequest


def printable(text: str) -> str:
    """Return the text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Call(Session):
    def __init__(self, streams: tuple[int, int, int] = (0, 1, 2)) -> None:
        super().__init__(streams)
        #: 0 by default; each -v adds one and each -q takes one away.
        self.verbosity = 0
        self._process = os.getpid()
        self.debug = False
        self.is_strict = False
        self.shows_bar = False
        #: What shows the progress of a long loop, while someone is watching.
        self.shows_round: Callable[[str, float], None] | None = None
        self.has_failed = False
        #: What a heavy command was asked to run on.
        self.device: DeviceRequest | None = None
        #: Whether its process is there for it alone; and whether that was waiting for it.
        self.owns_process = False
        self.is_warm = False
        #: Why it is not warm, though a server seemed to be up.
        self.cold_reason: str | None = None
        #: The files that options have named.
        self.operand_names: list[str] = []
        self.out, self.err = (
            self._text(self.stdout, 1, sys.stdout),
            self._text(self.stderr, 2, sys.stderr),
        )

    @property
    def is_watched(self) -> bool:
        """Whether someone is there to see progress."""
        return self.verbosity >= 0 and self.err is not None and self.err.isatty()

    def before_work(self) -> None:
        """Prepare the process for its work, now that the imports are over."""
        if self.owns_process:
            process.reuse_freed_memory()
            gc.freeze()
            gc.enable()

    def on_large_pipe(self, size: int) -> None:
        from voxwave.cuda.driver import cuda_version
        from voxwave.cuda.request import start_early
        from voxwave.cuda.runtime import load_cupy

        if self.device and start_early(self.device, size) and cuda_version():
            self.helpers.submit(load_cupy)

    def on_round(self, state: str, fraction: float) -> None:
        # A forked copy of the process must not draw over the bar of its parent.
        if self.shows_round and os.getpid() == self._process:
            self.shows_round(state, fraction)

    def on_compiling(self) -> None:
        self.summary("compiling kernels for this GPU, which later calls will find in the cache")

    def summary(self, message: str) -> None:
        if self.is_watched or self.verbosity > 0:
            self._say(message)

    def result(self, message: str) -> None:
        if self.verbosity >= 0:
            self._say(message)

    def detail(self, message: str) -> None:
        if self.verbosity > 0:
            self._say(message)

    def warning(self, message: str) -> None:
        if self.is_strict:
            self.error(strict_error([message]))
        elif self.verbosity > -2:
            self._say(f"voxwave: warning: {message}")

    def shared_warnings(self, messages: Sequence[str]) -> None:
        """Give warnings that concern every input, so that under ``--strict`` they end the call."""
        if messages and self.is_strict:
            raise strict_error(messages)
        for message in messages:
            self.warning(message)

    def error(self, error: Exception, about: str | None = None) -> None:
        with self.changing:  # a call that is being abandoned says no more
            self.has_failed = True
        if self.debug:
            import traceback

            traceback.print_exception(error, file=self.err)
        if isinstance(error, VoxwaveError):
            self._say(f"voxwave: error: {error}")
            return
        where = f"{about}: " if about else ""
        if isinstance(error, OSError):
            self._say(f"voxwave: error: {where}{error.strerror or error}")
        else:
            cause = f"unexpected {type(error).__name__}: {error}"
            self._say(f"voxwave: error: {where}{cause}; please report it with the --debug output")

    def usage_error(self, message: str, command: str) -> None:
        self._say(f"voxwave: error: {' '.join(message.split())}")
        self._say(f"See '{command} --help'.")

    def abandon(self) -> None:
        super().abandon()
        if self.shows_bar:  # erase it, and show the cursor that it hid
            with suppress(OSError):
                os.write(self.stderr, b"\r\x1b[2K\x1b[?25h")

    def _say(self, message: str) -> None:
        if self.err is not None:
            self.err.write(printable(message) + "\n")
            self.err.flush()

    def _text(self, fd: int, usual_fd: int, usual: TextIO | None) -> TextIO | None:
        if fd == usual_fd:
            return usual
        return self.cleanup.enter_context(open(fd, "w", errors="backslashreplace", closefd=False))


def current_call() -> Call:
    call = current_session()
    assert isinstance(call, Call)
    return call
