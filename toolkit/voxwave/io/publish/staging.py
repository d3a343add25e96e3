"""A hidden folder in which an output is built by name: a store, or a file of another host."""

import ctypes
import errno
import os
import shutil
from contextlib import ExitStack, suppress
from typing import Self

from voxwave.io.publish import partials
from voxwave.io.publish.access import Access
from voxwave.io.publish.destination import is_stream, require_space
from voxwave.io.publish.syncing import sync_path
from voxwave.io.registry import is_valid_store, store_at
from voxwave.system.parallel import in_parallel
from voxwave.system.session import current_session

_WANTED = ".wanted"
_GROUP_SHARES = 0o060
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


class Staging:
    """Build the output at ``path``; ``commit`` then gives it its name."""

    def __init__(self, name: str, may_be_store: bool = True, result: str | None = None) -> None:
        """``result`` names the output whose data it holds, if that is not ``name``."""
        self._target = os.path.realpath(name)
        self._may_be_store = may_be_store
        self._is_ready_to_replace = False
        self._refuse_plain_folder()
        with ExitStack() as cleanup:
            partial, lock = partials.create_partial(self._target)
            cleanup.callback(os.close, lock)
            cleanup.callback(partials.discard, partial)
            # Never the same twice, or a worker that outlived one run could write into the next.
            self._folder = os.path.join(partials.folder_of(partial), os.urandom(6).hex())
            self.path = os.path.join(self._folder, "new", os.path.basename(name.rstrip("/")))
            with current_session().changing:
                _make_guarded_folder(self._folder, result or self._target)
                os.mkdir(os.path.dirname(self.path))
                open(_marker(self.path), "x").close()
            self._cleanup = cleanup.pop_all()

    def require_space(self, size: int) -> None:
        require_space(self._folder, size)

    def get_ready(self) -> None:
        """Do all that publishing takes, and that a full disk could fail, but the renaming."""
        if not is_wanted(self.path):
            raise lost_output()
        self._may_be_store = os.path.isdir(self.path)
        if os.path.lexists(self._target) and not self._is_ready_to_replace:
            self._refuse_plain_folder()
            _prepare_to_replace(self.path, self._target)
            sync_path(os.path.dirname(self.path))
            self._is_ready_to_replace = True

    def commit(self) -> None:
        self.get_ready()
        if os.path.lexists(self._target) or not self._take_free_name():
            self._replace()

    def _take_free_name(self) -> bool:
        """Return False if another run has taken it meanwhile."""
        try:
            with current_session().changing:
                os.replace(self.path, self._target)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        return True

    def _replace(self) -> None:
        built = self.path
        target = self._target
        self.get_ready()
        with current_session().changing:
            if not (os.path.isdir(built) or os.path.isdir(target)):
                os.replace(built, target)
            elif not _exchange(built, target):
                old = os.path.join(self._folder, "old")
                os.rename(target, old)
                try:
                    os.rename(built, target)
                except OSError:
                    os.rename(old, target)
                    raise
            # An old store now lies in the hidden folder, and goes with that.
            sync_path(os.path.dirname(target))

    def _refuse_plain_folder(self) -> None:
        """Refuse to replace a folder that is no store, or any folder if the output is a file."""
        if os.path.isdir(self._target) and not self._may_be_store:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if os.path.isdir(self._target) and not is_valid_store(self._target):
            reason = "it is a folder and no Zarr store, so it is not replaced; choose another name"
            raise OSError(errno.EISDIR, reason)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()


def _make_guarded_folder(path: str, result: str) -> None:
    """Make a folder that lets in nobody who could not read the result."""
    if is_stream(result):
        os.makedirs(path, 0o700)
    elif access := Access.of(result):
        os.makedirs(path, 0o700)
        if access.mode & _GROUP_SHARES == _GROUP_SHARES:  # workers may run as another member
            access._replace(owner=-1, mode=0o2770, access_list=None).give_to(path)
    else:
        os.makedirs(path)


def _prepare_to_replace(built: str, target: str) -> None:
    """Give each file and folder of the new output the old one's access, and sync it."""
    outer = Access.of(target)
    for_files = outer
    if outer and (store := store_at(target)):
        documents = (Access.of(os.path.join(target, name)) for name in store.documents)
        for_files = next(filter(None, documents), None)
    for_folders = None
    if outer:
        # The readers of a file may enter the store that replaces it. Its owner must move it.
        entering = 0 if os.path.isdir(target) else (outer.mode & 0o044) >> 2
        for_folders = outer._replace(mode=outer.mode | entering | 0o700)

    def prepare(path: str) -> None:
        if access := for_folders if os.path.isdir(path) else for_files:
            access.give_to(path)
        sync_path(path)

    inner = [
        os.path.join(folder, name)
        for folder, folders, files in os.walk(built)
        for name in (*files, *folders)
    ]
    in_parallel(prepare, [*inner, built])


def lost_output() -> OSError:
    return OSError(errno.ENOENT, "its hidden folder was emptied during the run; run again")


def is_wanted(path: str) -> bool:
    """Whether the run that made this ``Staging.path`` still waits for it."""
    return os.path.exists(_marker(path))


def remove_remains(path: str) -> None:
    """Remove what a writer made of an unwanted ``Staging.path`` after its run had tidied up."""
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
