"""The objects of an HDF5 file. Nothing that lies in another file is ever opened."""

import errno
import fcntl
import math
import os
import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import IO, Any

import numpy as np

from voxwave.core.errors import FileError, FormatError, load_extra
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, Shape, index_of, pieces, shape_of, size_of
from voxwave.io.contract import Reading
from voxwave.io.damage import damage_reported
from voxwave.io.formats.hdf5.plugins import load_plugins

_MOST_LINKS = 16
_MOST_OBJECTS = 2**17
_CHUNKS_AT_ONCE = 256


def library() -> Any:
    return load_extra("hdf5", "HDF5")


def library_lock() -> Any:
    """Return h5py's lock. Before 3.16, its calls for raw chunks do not take it, and can crash."""
    return library()._objects.phil


def damage_as_errors() -> AbstractContextManager[None]:
    return damage_reported("the HDF5 file is damaged or cut short")


def open_file(reading: Reading) -> Any:
    """Open the file, unless a writer holds it open: a part of it may not be on disk yet."""
    settings = {} if _can_lock(reading.file) or not reading.path else {"locking": False}
    try:
        return library().File(reading.path or reading.file, "r", rdcc_nbytes=2**24, **settings)
    except OSError as error:
        if isinstance(error, BlockingIOError):
            raise _being_written_error() from error
        if "already open for write" in str(error):
            raise _being_written_error(
                ", or, if its writer crashed, run h5clear -s on it"
            ) from error
        raise


def _can_lock(file: IO[bytes]) -> bool:
    """Return whether locks work on the file, and raise if a writer holds one.

    The library sees no writer in this process, and gives up where locks do not work.
    """
    if os.environ.get("HDF5_USE_FILE_LOCKING") in ("FALSE", "0"):
        return True  # The library then takes none.
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise _being_written_error() from None
    except OSError:
        return False
    fcntl.flock(file, fcntl.LOCK_UN)
    return True


def _being_written_error(more: str = "") -> FileError:
    return FileError(
        errno.EAGAIN,
        f"a program has it open for writing, so it may be incomplete; close it there first{more}",
    )


def read_box(dataset: Any, box: Box) -> HostArray:
    """Read through the library, with the plugins that the dataset turns out to need."""
    try:
        return _read_in_groups(dataset, box)
    except OSError:
        if not load_plugins(dataset):
            raise
    return _read_in_groups(dataset, box)


def _read_in_groups(dataset: Any, box: Box) -> HostArray:
    """Read a few chunks at a time, since the library needs kilobytes for each that it touches."""
    parts = list(chunk_groups(box, dataset.chunks)) if dataset.chunks and size_of(box) else [box]
    if len(parts) == 1:
        return np.asarray(dataset[index_of(box)])
    values = np.empty(shape_of(box), dataset.dtype)
    for part in parts:
        values[index_of(part, box)] = dataset[index_of(part)]
    return values


def chunk_groups(box: Box, chunks: Shape) -> Iterator[Box]:
    return pieces(box, chunks, _CHUNKS_AT_ONCE * math.prod(chunks))


def names_in(group: Any) -> list[str]:
    return [decoded_name(name) for name in group]


def decoded_name(name: str | bytes) -> str:
    """Return a name as text. h5py leaves one that is not UTF-8 as bytes, and those are kept."""
    return name if isinstance(name, str) else name.decode(errors="surrogateescape")


def _stored_name(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _link(group: Any, name: str) -> Any:
    """Return what ``group.get`` would, which cannot take a name that is not UTF-8."""
    h5py = library()
    links = group.id.links
    stored = _stored_name(name)
    if not links.exists(stored):
        return None
    kind = links.get_info(stored).type
    if kind == h5py.h5l.TYPE_SOFT:
        return h5py.SoftLink(decoded_name(links.get_val(stored)))
    if kind == h5py.h5l.TYPE_EXTERNAL:
        return h5py.ExternalLink(*map(decoded_name, links.get_val(stored)))
    return h5py.HardLink() if kind == h5py.h5l.TYPE_HARD else None


def walk(file: Any) -> Iterator[tuple[str, Any]]:
    """Yield each dataset and group once, and each link to another file, by their paths."""
    h5py = library()
    groups = [("", file)]
    seen = {file.id}
    while groups:
        prefix, group = groups.pop(0)
        for name in sorted(name for name in names_in(group) if not name.startswith("#")):
            link = _link(group, name)
            if isinstance(link, h5py.ExternalLink):
                yield prefix + name, link
            elif isinstance(link, h5py.HardLink):
                node = group[_stored_name(name)]
                if node.id in seen:
                    continue
                if len(seen) > _MOST_OBJECTS:
                    raise FormatError(
                        f"it holds more than {_MOST_OBJECTS} objects, which are too many to "
                        "list; copy the dataset that you need into a new file with h5copy"
                    )
                seen.add(node.id)
                if isinstance(node, h5py.Group):
                    groups.append((f"{prefix}{name}/", node))
                yield prefix + name, node


def find(file: Any, path: str, links_left: int = _MOST_LINKS) -> Any:
    """Return the object at a path, or None. h5py would follow a link into another file."""
    h5py = library()
    node = file
    parts = [part for part in path.split("/") if part not in ("", ".")]
    for depth, part in enumerate(parts):
        link = _link(node, part) if isinstance(node, h5py.Group) else None
        if isinstance(link, h5py.ExternalLink):
            raise _external_link_error(path, link.filename)
        if isinstance(link, h5py.SoftLink) and links_left:
            target = posixpath.join("/", *parts[:depth], link.path, *parts[depth + 1 :])
            return find(file, target, links_left - 1)
        if not isinstance(link, h5py.HardLink):
            return None
        node = node[_stored_name(part)]
    return node


def find_within(group: Any, name: str) -> Any:
    """Return a member of a group, or None if it is absent or lies in another file."""
    with suppress(FormatError):
        return find(group.file, posixpath.join(decoded_name(group.name), name))
    return None


def _external_link_error(path: str, other: str) -> FormatError:
    return FormatError(
        f"{path} points to another file, {other!r}, which is not followed; "
        "read that file itself, or merge them with h5repack --merge"
    )


def require_own_storage(dataset: Any, links_left: int = _MOST_LINKS) -> None:
    if dataset.external:
        raise _external_link_error(dataset.name, dataset.external[0][0])
    for part in dataset.virtual_sources() if dataset.is_virtual else ():
        if part.file_name != ".":
            raise _external_link_error(dataset.name, part.file_name)
        source = find(dataset.file, part.dset_name) if links_left else None
        if source is None:
            raise FormatError(f"{dataset.name} is made of {part.dset_name}, which is missing")
        require_own_storage(source, links_left - 1)


def attribute(node: Any, name: str) -> Any:
    """Return an attribute, with text as ``str``, or None if it is absent or cannot be read."""
    with suppress(AttributeError, OSError, KeyError, TypeError, ValueError):
        value = node.attrs[name]
        if isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "SO":
            value = value.item()
        return value.decode(errors="replace") if isinstance(value, bytes) else value
    return None
