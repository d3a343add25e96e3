"""Writing a large file from many threads at once.

The kernel lets one thread at a time ``write`` to a file. Copies into a shared map have no such
lock, but are quicker only where the file system backs the map with huge pages. A map also turns a
failed write into SIGBUS. So only reserved space is mapped, and each part is made writable by a call
that can fail before it is touched.
"""

import ctypes
import errno
import mmap
import os
import resource
import sys
from typing import Self

import numpy as np

from voxwave.system.session import cores

#: Less is written as quickly in the usual way.
LEAST_FILE_BYTES = 2**26
LEAST_RUN_BYTES = 2**16
_LEAST_CORES = 4
_HUGE_PAGE = 2**21
# ext4, XFS and tmpfs. One that copies on write can run out of space that it has reserved.
_FILE_SYSTEMS = (0xEF53, 0x58465342, 0x01021994)
_DONTNEED = 4
_HUGEPAGE = 14
_POPULATE_WRITE = 23
_KEEP_SIZE = 1
_AWAIT_WRITES = 1

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: int) -> int:
    """Call libc, and return errno. Unlike the methods of ``mmap``, it releases the GIL."""
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return errno.ENOSYS
    return ctypes.get_errno() if getattr(_libc, name)(*map(ctypes.c_int64, arguments)) else 0


def reserve(fd: int, size: int) -> bool:
    """Allocate the space at once, on a disk of this machine. That makes any writing quicker."""
    status = (ctypes.c_int64 * 32)()
    if _call("fstatfs", fd, ctypes.addressof(status)) or status[0] not in _FILE_SYSTEMS:
        return False
    if (error := _call("fallocate", fd, _KEEP_SIZE, 0, size)) in (errno.ENOSPC, errno.EDQUOT):
        raise OSError(error, os.strerror(error))
    return not error


def check_writes(fd: int) -> None:
    """Raise what has gone wrong so far in writing the file's pages to its disk."""
    if (error := _call("sync_file_range", fd, 0, 0, _AWAIT_WRITES)) not in (0, errno.ENOSYS):
        raise OSError(error, os.strerror(error))


class FileMap:
    def __init__(self, fd: int, size: int) -> None:
        self._fd = fd
        self._size = size
        self._map = mmap.mmap(fd, size)
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._map))

    @classmethod
    def where_it_pays(cls, fd: int, size: int) -> Self | None:
        """Map a file whose first ``size`` bytes are reserved, and grow it to that size."""
        if size < LEAST_FILE_BYTES or cores() < _LEAST_CORES:
            return None
        if os.fstat(fd).st_size < size:
            os.ftruncate(fd, size)
        try:
            mapped = cls(fd, size)
        except OSError:  # as under a limit on address space
            return None
        return mapped if mapped._has_huge_pages() else None

    def write(self, data: memoryview, offset: int) -> None:
        start = offset - offset % mmap.PAGESIZE
        stop = offset + len(data)
        if _call("madvise", self._address + start, stop - start, _POPULATE_WRITE):
            # A plain write names the cause, unless that has passed.
            os.pwrite(self._fd, data, offset)
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        np.copyto(
            np.frombuffer(self._map, np.uint8, len(data), offset), np.frombuffer(data, np.uint8)
        )
        self._release(start, stop)

    def _release(self, start: int, stop: int) -> None:
        """The pages stay in the file, but no longer count as this process's memory."""
        start = start - start % _HUGE_PAGE
        stop = min(stop + -stop % _HUGE_PAGE, self._size)
        _call("madvise", self._address + start, stop - start, _DONTNEED)

    def _has_huge_pages(self) -> bool:
        """Whether the map has huge pages, by the faults that it takes to fill one near the end."""
        if _call("madvise", self._address, self._size, _HUGEPAGE):
            return False
        before = resource.getrusage(resource.RUSAGE_THREAD)
        failed = _call(
            "madvise",
            self._address + (self._size // _HUGE_PAGE - 2) * _HUGE_PAGE,
            _HUGE_PAGE,
            _POPULATE_WRITE,
        )
        after = resource.getrusage(resource.RUSAGE_THREAD)
        faults = after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt
        return not failed and faults < 64
