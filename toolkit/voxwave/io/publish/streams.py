"""Copying a finished file to a stream, and a stream to a file, with the fewest copies."""

import errno
import fcntl
import os
import stat
from collections import deque
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial

import numpy as np

from voxwave.io.plain_array import read_exactly, write_exactly
from voxwave.io.publish import mapping
from voxwave.system.parallel import in_parallel
from voxwave.system.session import current_session

_PIECE_BYTES = 2**22
_GROWTH_BYTES = 2**28
# What any user may ask for.
_PIPE_BYTES = 2**20
# Holds the signature of every binary format, and makes a text no text while it is zeros.
_START_BYTES = 64


def send(source: int, stream: int) -> None:
    size = os.fstat(source).st_size
    status = os.fstat(stream)
    is_appending = fcntl.fcntl(stream, fcntl.F_GETFL) & os.O_APPEND
    if stat.S_ISREG(status.st_mode) and not (
        status.st_size or is_appending or os.lseek(stream, 0, os.SEEK_CUR)
    ):
        # Other processes may share the descriptor, so its place is claimed in one step.
        _fill_file(source, stream, size, os.lseek(stream, size, os.SEEK_CUR) - size)
        return
    if size > 16 * _PIPE_BYTES:
        _widen(stream)
    sent = 0
    try:
        while sent < size:  # a pipe takes the pages themselves
            sent += os.sendfile(stream, source, sent, min(size - sent, 2**30))
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSOCK):
            raise
        while sent < size:
            sent += os.write(stream, os.pread(source, _PIECE_BYTES, sent))


def receive(stream: int, target: int) -> None:
    """Append all that comes. Other threads write it, so that the pipe keeps flowing."""
    _widen(stream)
    session = current_session()
    size = os.fstat(target).st_size
    room = mapping.LEAST_FILE_BYTES
    mapped = None
    writing: deque[Future[None]] = deque()
    try:
        while piece := _next_piece(stream, _PIECE_BYTES - size % _PIECE_BYTES):
            if size + len(piece) > room:
                session.on_large_pipe(size)
                room = size + _GROWTH_BYTES
                mapped = None
                with suppress(OSError):  # the rest may need less
                    mapped = (
                        mapping.FileMap.where_it_pays(target, room)
                        if mapping.reserve(target, room)
                        else None
                    )
            write = mapped.write if mapped else partial(write_exactly, target)
            writing.append(session.helpers.submit(write, piece, size))
            size += len(piece)
            if len(writing) > (4 if mapped else 1):
                writing.popleft().result()
    finally:
        wait(writing)
    for future in writing:
        future.result()
    os.ftruncate(target, size)


def _next_piece(stream: int, size: int) -> memoryview:
    piece = np.empty(size, np.uint8).data
    filled = 0
    while filled < size and (count := os.readv(stream, [piece[filled:]])):
        filled += count
    return piece[:filled]


def _widen(pipe: int) -> None:
    with suppress(OSError, AttributeError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _fill_file(source: int, target: int, size: int, base: int) -> None:
    """Copy to ``> FILE``. The start comes last, so that no reader takes a part for the whole."""
    session = current_session()
    name = f"/dev/fd/{target}"

    def take_back() -> None:
        if os.lseek(target, 0, os.SEEK_CUR) == base + size:  # nobody has written after it
            os.ftruncate(target, os.lseek(target, base, os.SEEK_SET))

    session.unfinished[name] = take_back
    try:
        mapped = None if base else _mapped(target, size)

        def copy(offset: int) -> None:
            length = min(_PIECE_BYTES - offset % _PIECE_BYTES, size - offset)
            piece = np.empty(length, np.uint8).data
            read_exactly(source, piece, offset)
            if mapped:
                mapped.write(piece, offset)
            else:
                write_exactly(target, piece, base + offset)

        starts = (
            [_START_BYTES, *range(_PIECE_BYTES, size, _PIECE_BYTES)] if size > _START_BYTES else []
        )
        if mapped:
            in_parallel(copy, starts)
            mapping.check_writes(target)
        else:
            for start in starts:
                copy(start)
        with session.changing:
            write_exactly(target, memoryview(os.pread(source, _START_BYTES, 0)), base)
            del session.unfinished[name]
    finally:
        with suppress(KeyError, OSError):
            session.unfinished.pop(name)()


def _mapped(target: int, size: int) -> mapping.FileMap | None:
    if size < mapping.LEAST_FILE_BYTES or not mapping.reserve(target, size):
        return None
    try:  # the shell has opened it for writing only
        fd = os.open(f"/proc/self/fd/{target}", os.O_RDWR)
    except OSError:
        return None
    current_session().cleanup.callback(os.close, fd)
    return mapping.FileMap.where_it_pays(fd, size)
