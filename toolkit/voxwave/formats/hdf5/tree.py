"""The objects of an HDF5 file. Nothing that lies in another file is ever opened."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from voxwave.core.errors import FormatError, VoxwaveError, load_extra
from voxwave.formats.opening import Reading

_MOST_LINKS, _MOST_OBJECTS = 16, 2**17


def library() -> Any:
    return load_extra("hdf5", "HDF5")


@contextmanager
def damage_as_errors() -> Iterator[None]:
    try:
        yield
    except (VoxwaveError, MemoryError):
        raise
    except Exception as error:  # h5py turns the library's faults into all kinds
        cause = " ".join(str(error).split())[:160]
        raise FormatError(f"the HDF5 file is damaged or cut short ({cause})") from error


def open_file(reading: Reading) -> Any:
    # Locks fail on many network file systems, and changes to an input are noticed anyway.
    settings = {"locking": False} if reading.path else {}
    return library().File(reading.path or reading.file, "r", rdcc_nbytes=2**24, **settings)


def walk(file: Any) -> Iterator[tuple[str, Any]]:
    """Each dataset and group once, and each link to another file, by their paths."""
    h5py, groups, seen = library(), [("", file)], {file.id}
    while groups and len(seen) < _MOST_OBJECTS:
        prefix, group = groups.pop(0)
        for name in sorted(name for name in group if not name.startswith("#")):
            link = group.get(name, getlink=True)
            if isinstance(link, h5py.ExternalLink):
                yield prefix + name, link
            elif isinstance(link, h5py.HardLink) and (node := group[name]).id not in seen:
                seen.add(node.id)
                if isinstance(node, h5py.Group):
                    groups.append((f"{prefix}{name}/", node))
                yield prefix + name, node


def find(file: Any, path: str, links_left: int = _MOST_LINKS) -> Any:
    """The object at a path, or None. h5py would follow a link into another file."""
    h5py, node, parts = library(), file, [part for part in path.split("/") if part not in ("", ".")]
    for depth, part in enumerate(parts):
        link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
        if isinstance(link, h5py.ExternalLink):
            raise elsewhere(path, link.filename)
        if isinstance(link, h5py.SoftLink) and links_left:
            target = posixpath.join("/", *parts[:depth], link.path, *parts[depth + 1 :])
            return find(file, target, links_left - 1)
        if not isinstance(link, h5py.HardLink):
            return None
        node = node[part]
    return node


def elsewhere(path: str, other: str) -> FormatError:
    return FormatError(
        f"{path} points to another file, {other!r}, which is not followed; "
        "read that file itself, or merge them with h5repack --merge"
    )


def require_own_storage(dataset: Any, links_left: int = _MOST_LINKS) -> None:
    if dataset.external:
        raise elsewhere(dataset.name, dataset.external[0][0])
    for part in dataset.virtual_sources() if dataset.is_virtual else ():
        if part.file_name != ".":
            raise elsewhere(dataset.name, part.file_name)
        if not links_left or (source := find(dataset.file, part.dset_name)) is None:
            raise FormatError(f"{dataset.name} is made of {part.dset_name}, which is missing")
        require_own_storage(source, links_left - 1)


def attribute(node: Any, name: str) -> Any:
    """With text as ``str``; None if it is absent or cannot be read."""
    with suppress(AttributeError, OSError, KeyError, TypeError, ValueError):
        value = node.attrs[name]
        if isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "SO":
            value = value.item()
        return value.decode(errors="replace") if isinstance(value, bytes) else value
    return None
