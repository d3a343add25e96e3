"""voxwave's own copy of tifffile's module, whose log it can read.

tifffile reports most damage only through ``logging``, which a program may have silenced. A handler
would then hear nothing, and a patch would change tifffile for the whole program. So the installed
package is loaded a second time, under a private name, and only that copy logs to us.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["logged_messages", "tifffile"]

_PRIVATE_NAME = "_voxwave_tifffile"


class _Recorder(logging.Logger):
    """A logger that keeps warnings and errors, however logging is configured."""

    def __init__(self) -> None:
        super().__init__("tifffile")
        self.messages: list[str] = []

    def isEnabledFor(self, level: int) -> bool:
        return level >= logging.WARNING

    def handle(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


_recorder: ContextVar[_Recorder | None] = ContextVar("recorder", default=None)


@contextmanager
def logged_messages() -> Iterator[list[str]]:
    """Collect what tifffile logs in this thread, in place of showing it."""
    recorder = _Recorder()
    token = _recorder.set(recorder)
    try:
        yield recorder.messages
    finally:
        _recorder.reset(token)


def _logger() -> logging.Logger:
    return _recorder.get() or logging.getLogger("tifffile")


def _load_private_copy() -> ModuleType:
    installed = find_spec("tifffile")
    spec = spec_from_file_location(_PRIVATE_NAME, installed.origin) if installed else None
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("No module named 'tifffile'", name="tifffile")
    package = module_from_spec(spec)
    sys.modules[_PRIVATE_NAME] = package
    spec.loader.exec_module(package)
    vars(package.tifffile)["logger"] = _logger
    return package


if TYPE_CHECKING:
    import tifffile
else:
    tifffile = _load_private_copy()
