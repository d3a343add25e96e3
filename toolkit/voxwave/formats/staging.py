"""A hidden folder in which an output is built by name: a store, or a file of another host."""

import ctypes
import errno
import os
import shutil
from contextlib import ExitStack, suppress
from typing import Self

from voxwave.formats import partials
from voxwave.formats.destination import require_space
from voxwave.formats.table import is_valid_store
from voxwave.system.session import current_session

_WANTED = ".wanted"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class Staging:
    """Build the output at ``path``; ``commit`` then gives it its name."""

    def __init__(self, name: str, may_be_store: bool = True) -> None:
        self._target, self._may_be_store = os.path.realpath(name), may_be_store
        self._refuse_plain_folder()
        with ExitStack() as cleanup:
            partial, lock = partials.create_partial(self._target)
            cleanup.callback(os.close, lock)
            cleanup.callback(partials.discard, partial)
            # Never the same twice, or a worker that outlived one run could write into the next.
            self._folder = os.path.join(partials.folder_of(partial), os.urandom(6).hex())
            self.path = os.path.join(self._folder, "new", os.path.basename(name.rstrip("/")))
            with current_session().changing:
                os.makedirs(os.path.dirname(self.path))
                open(_marker(self.path), "x").close()
            self._cleanup = cleanup.pop_all()

    def require_space(self, size: int) -> None:
        require_space(self._folder, size)

    def commit(self) -> None:
        built, target = self.path, self._target
        if not is_wanted(built):
            raise lost_output()
        self._may_be_store = os.path.isdir(built)
        self._refuse_plain_folder()
        with suppress(OSError):  # an output that was private stays so
            if os.path.isdir(built) == os.path.isdir(target):
                shutil.copymode(target, built)
        with current_session().changing:
            if not os.path.lexists(target) or not (os.path.isdir(built) or os.path.isdir(target)):
                try:
                    os.replace(built, target)
                    return
                except OSError as error:  # another run may have finished meanwhile
                    if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                        raise
                    self._refuse_plain_folder()
            if not _exchange(built, target):
                os.rename(target, old := os.path.join(self._folder, "old"))
                try:
                    os.rename(built, target)
                except OSError:
                    os.rename(old, target)
                    raise

    def _refuse_plain_folder(self) -> None:
        """And any folder, where the output is a file."""
        if os.path.isdir(self._target) and not self._may_be_store:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if os.path.isdir(self._target) and not is_valid_store(self._target):
            reason = "it is a folder and no Zarr store, so it is not replaced; choose another name"
            raise OSError(errno.EISDIR, reason)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


def lost_output() -> OSError:
    return OSError(errno.ENOENT, "its hidden folder was emptied during the run; run again")


def is_wanted(path: str) -> bool:
    """Whether the run that made this ``Staging.path`` still waits for it."""
    return os.path.exists(_marker(path))


def remove_remains(path: str) -> None:
    """What a writer made of an unwanted ``Staging.path`` after its run had tidied up."""
    folder = os.path.dirname(_marker(path))
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        os.rmdir(os.path.dirname(folder))


def _marker(path: str) -> str:
    return os.path.join(os.path.dirname(os.path.dirname(path)), _WANTED)


def _exchange(first: str, second: str) -> bool:
    """Swap two names at once, where Linux and the file system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    names = (_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second))
    return rename is not None and not rename(*names, _RENAME_EXCHANGE)
