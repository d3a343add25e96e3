"""Unfinished outputs: hidden files beside their names, which a failure or the next run removes.

A partial file may own a folder, named like it with ``.d`` added.
"""

import fcntl
import functools
import itertools
import os
import shutil
import zlib
from contextlib import suppress

from voxwave.system.session import current_session


def folder_of(partial: str) -> str:
    return f"{partial}.d"


def create_partial(path: str, is_private: bool = False) -> tuple[str, int]:
    """Create a locked file beside ``path``. Missing folders are made.

    Names are predictable, so that the next run finds what a killed one left: a file whose lock is
    free. They include the host, because not every shared file system shares its locks.
    """
    folder, name = os.path.split(path)
    with suppress(FileExistsError):  # a file in the way is reported below, as what it is
        os.makedirs(folder)
    mode = 0o600 if is_private else 0o666
    tag = zlib.crc32(os.fsencode(os.uname().nodename + name))
    for slot in itertools.count():
        partial = os.path.join(folder, f".{name[:40]}.{tag:08x}-{slot}.partial")
        _remove_if_abandoned(partial)
        with current_session().changing:
            try:
                fd = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
            except FileExistsError:
                continue
            with suppress(OSError):  # without locks, nobody can take it for abandoned either
                fcntl.flock(fd, fcntl.LOCK_EX)
            if _is_still_named(fd, partial):
                current_session().unfinished[partial] = functools.partial(_remove, partial)
                return partial, fd
        os.close(fd)
    raise AssertionError("unreachable")


def rename_partial(partial: str, path: str) -> None:
    with current_session().changing:
        os.replace(partial, path)
        current_session().unfinished.pop(partial)


def discard(partial: str) -> None:
    with current_session().changing:
        current_session().unfinished.pop(partial)()


def _remove(partial: str) -> None:
    _remove_folder(folder_of(partial))
    with suppress(OSError):
        os.unlink(partial)


def _remove_folder(folder: str) -> None:
    if os.path.islink(folder) or not os.path.isdir(folder):
        return
    with suppress(OSError):
        for name in os.listdir(folder):  # whoever still writes there loses the way
            os.rename(os.path.join(folder, name), os.path.join(folder, f"{name}~"))
    for _ in range(3):  # a write that was under way may land behind the first attempt
        shutil.rmtree(folder, ignore_errors=True)


def _remove_if_abandoned(partial: str) -> None:
    with suppress(OSError):
        fd = os.open(partial, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _is_still_named(fd, partial):
                _remove_folder(folder_of(partial))
                os.unlink(partial)
        finally:
            os.close(fd)


def _is_still_named(fd: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(fd), os.lstat(path))
    except FileNotFoundError:
        return False
