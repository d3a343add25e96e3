"""Messages on stderr. They are plain text, so a file's name is never taken for markup."""

import os
import sys
from contextlib import suppress

from voxwave.core.errors import VoxwaveError


def printable(text: str) -> str:
    """With control characters spelled out, so that a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Terminal:
    def __init__(self) -> None:
        #: 0 by default; each -v adds one and each -q takes one away.
        self.verbosity = 0
        self.debug = False
        self.shows_bar = False

    @property
    def is_watched(self) -> bool:
        """Whether someone is there to see progress."""
        return self.verbosity >= 0 and sys.stderr is not None and sys.stderr.isatty()

    def summary(self, message: str) -> None:
        if self.is_watched or self.verbosity > 0:
            self._say(message)

    def detail(self, message: str) -> None:
        if self.verbosity > 0:
            self._say(message)

    def warning(self, message: str) -> None:
        if self.verbosity > -2:
            self._say(f"voxwave: warning: {message}")

    def error(self, error: Exception, about: str | None = None) -> None:
        if self.debug:
            import traceback

            traceback.print_exception(error)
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

    def restore(self) -> None:
        """Erase a progress bar that was interrupted, and show the cursor that it hid."""
        if self.shows_bar:
            with suppress(OSError):
                os.write(2, b"\r\x1b[2K\x1b[?25h")

    def _say(self, message: str) -> None:
        if sys.stderr is not None:
            sys.stderr.write(printable(message) + "\n")
            sys.stderr.flush()


terminal = Terminal()
