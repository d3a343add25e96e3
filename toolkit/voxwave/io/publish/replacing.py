"""Refusing an output that would take other arrays with the file or store that it replaces."""

import os
import stat
from collections.abc import Sequence
from contextlib import closing, suppress

from voxwave.core.errors import FormatError, ParameterError
from voxwave.io.input_file import InputFile
from voxwave.io.publish.destination import is_stream
from voxwave.io.registry import is_valid_store

_MOST_NAMED = 8
#: Containers that no format reads, but that share the extensions of our outputs.
_UNREAD_CONTAINERS = {b"CDF\5": "CDF-5", b"\x0e\3\x13\1": "HDF4"}


def check_replaceable(name: str, force: bool = False, is_input: bool = False) -> None:
    """Raise unless the name is free, or holds one array with its coordinates, levels or parts.

    ``force`` allows more to be lost, but not from a file that the call also reads: whoever
    writes one array back does not mean to delete the rest.
    """
    if force and not is_input:
        return
    if loss := _loss(name):
        remedy = (
            "it is also the input, so write to another name"
            if is_input
            else "write to another name, or give --force to replace all of it"
        )
        raise ParameterError(f"{name} {loss}; {remedy}")


def holds_result(name: str) -> bool:
    """Return whether the output is there. An empty file is what a shell or a crash leaves."""
    if is_stream(name):
        return False
    return os.path.getsize(name) > 0 if os.path.isfile(name) else is_valid_store(name)


def _loss(name: str) -> str | None:
    try:
        names = _several_arrays(name)
    except Exception as error:  # each format's library raises its own kinds
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        return f"may hold other arrays, which would be lost, but cannot be read ({cause})"
    return f"holds {_listed(names)}, which would be lost" if names else None


def _several_arrays(name: str) -> Sequence[str]:
    """Ask the format of the content, which need not be the one that the name suggests."""
    try:
        mode = os.stat(name).st_mode
    except (OSError, ValueError):  # writing reports whatever is wrong with the name
        return ()
    if is_stream(name) or (stat.S_ISDIR(mode) and not is_valid_store(name)):
        return ()
    found = None
    with closing(InputFile(name)) as file, suppress(FormatError):
        found = file.format()
    if found and found.has_signature:
        return found.several_arrays(name)
    with open(name, "rb") as unread:
        container = _UNREAD_CONTAINERS.get(unread.read(4))
    if container:
        raise FormatError(f"it is {container}")
    return ()


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    return f"{shown} and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else shown
