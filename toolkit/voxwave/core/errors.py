"""The errors and the warning that voxwave raises. A message gives the cause, then the remedy."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from voxwave.system.extras import EXTRAS, install_advice


class VoxwaveError(Exception):
    """Base class of every error that voxwave raises on purpose."""


class ShapeError(VoxwaveError, ValueError):
    """Shapes or axes do not fit together."""


class DTypeError(VoxwaveError, TypeError):
    """The operation is not defined for this element type."""


class ComplexOrderError(DTypeError):
    """Complex values were asked which is the greater."""


class ParameterError(VoxwaveError, ValueError):
    """An argument is out of range, malformed, or at odds with another."""


class FormatError(VoxwaveError, ValueError):
    """A file is damaged or of an unknown kind, or its format cannot hold the data."""


class ConvergenceError(VoxwaveError, ArithmeticError):
    """An iteration did not reach its tolerance, or broke down."""


class DeviceError(VoxwaveError, RuntimeError):
    """The GPU is missing or unusable, or there is too little memory."""


class FileError(VoxwaveError, OSError):
    """The operating system refused a read or a write; ``errno`` says why."""

    def __str__(self) -> str:
        return str(self.strerror)


class VoxwaveWarning(UserWarning):
    """The result is what was asked for, but perhaps not what was meant."""


_REMEDIES = {
    errno.ENOSPC: "; free some space or write elsewhere",
    errno.EDQUOT: "; free some space or write elsewhere",
    errno.EACCES: "; check the permissions",
}


@contextmanager
def file_errors(action: str) -> Iterator[None]:
    """Turn an OSError into a FileError that says what was tried, as in "write out.tif"."""
    try:
        yield
    except (FileError, BrokenPipeError):
        raise
    except OSError as error:
        cause = f"{error.strerror or error}{_REMEDIES.get(error.errno or 0, '')}"
        raise FileError(error.errno, f"cannot {action}: {cause}") from error


@contextmanager
def errors_about(name: str) -> Iterator[None]:
    """Put a file's name in front of the message of any voxwave error."""
    try:
        yield
    except FileError as error:
        error.strerror = f"{name}: {error}"
        raise
    except VoxwaveError as error:
        error.args = (f"{name}: {error}",)
        raise


def strict_error(warnings: Iterable[str]) -> VoxwaveError:
    return VoxwaveError(f"{'; also, '.join(warnings)} (a warning, which --strict makes an error)")


def load_extra(extra: str, purpose: str) -> Any:
    """Import and return the module of an extra."""
    try:
        return import_module(EXTRAS[extra])
    except (ImportError, OSError) as error:
        raise VoxwaveError(f"{purpose} needs the {extra} extra; {install_advice(extra)}") from error
