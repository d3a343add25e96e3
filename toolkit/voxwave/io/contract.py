"""What every format offers: a record of what it can hold, a source to read, and a sink to write."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple, Protocol

from voxwave.core.axes import PerAxis
from voxwave.core.csr import Csr
from voxwave.core.description import Description
from voxwave.core.errors import FileError, FormatError
from voxwave.core.inputs import Input
from voxwave.core.regions import Shape
from voxwave.io.cache import SegmentCache
from voxwave.io.chunking import choose_chunks
from voxwave.io.publish.destination import Destination
from voxwave.io.read_options import ReadOptions
from voxwave.io.sink import Sink
from voxwave.io.write_options import WriteOptions

#: What a preview names as the software that made it.
PREVIEW_MARK = "voxwave preview"


class SeveralArrays(FormatError):
    """The file holds several arrays, and ``--select`` does not say which to read."""

    def __init__(self, select: str | None, contents: Mapping[str, str]) -> None:
        problem = (
            "the file holds several arrays" if select is None else f"there is no array {select}"
        )
        lines = [f"{key} ({summary})" for key, summary in contents.items()]
        shown = "; ".join(lines[:12]) + ("; ..." if len(lines) > 12 else "")
        super().__init__(f"{problem}; choose one with --select: {shown}")
        self.contents = contents


def choose_array(select: str | None, contents: Mapping[str, str], likely: Sequence[str]) -> str:
    """Return the key that ``--select`` gives, or else the only likely one."""
    if select in contents or (select is None and len(likely) == 1):
        return likely[0] if select is None else select
    if not contents:
        raise FormatError("the file holds no array of numbers")
    # The likely ones first, since info shows the first.
    raise SeveralArrays(select, {key: contents[key] for key in (*likely, *contents)})


class Reading(NamedTuple):
    """What a format opens."""

    #: At its start. A store has none.
    file: IO[bytes]
    #: None for a pipe.
    path: str | None
    options: ReadOptions
    cache: SegmentCache


class Writing(Protocol):
    """What a format needs of the output that it creates."""

    name: str
    options: WriteOptions
    #: Those of a chunked format, if the engine has settled them.
    chunks: Shape | None

    @property
    def destination(self) -> Destination:
        """Return the file to write to, which gets its name only when it is complete."""

    @property
    def folder(self) -> str:
        """Return the path at which a store is built."""

    def write_sparse(self, matrix: Csr) -> None: ...


class Format(ABC):
    """A file format, with what it can hold and how it is opened and created.

    Its module is imported for every input, so it imports what is slow only in its methods.
    """

    name: str
    #: As messages name a file of it.
    title: str
    #: Those that are written, the usual one first.
    extensions: tuple[str, ...]
    #: Those that a folder stands for, if they are not the same.
    in_folders: tuple[str, ...] | None = None
    #: Whether results are written in this format because their input was.
    is_written_back = True
    #: If not, they are written in the usual format for this: an image or an array.
    results_are = "array"
    #: Without one, a format gets only the content that no other takes.
    has_signature = True
    #: Whether it is read only where options describe it.
    needs_layout = False
    compressions: tuple[str, ...] = ()
    dialects: tuple[str, ...] = ()
    #: Text may go to a terminal, and takes long to parse.
    is_text = False
    #: The axes that it stores in this order, however an array has them.
    axis_order = ""
    #: What it can hold: the named columns of a table, or only its series; a sparse matrix.
    holds_columns = False
    holds_series = False
    holds_sparse = False
    #: Whether it can say which number marks missing samples.
    holds_nodata = False
    #: Whether it can declare a scale for all channels, though it has no such number.
    holds_one_scale = False
    #: Whether a file of it keeps the times of evenly spaced rows.
    holds_rate = False
    #: Whether it keeps the listed positions of an axis beside an array.
    holds_coordinates = False
    #: For a complex result of real data.
    complex_advice = ""

    def import_writer(self) -> None:  # noqa: B027
        """Import what writing needs, if that is slow, so that it can overlap with other work."""

    def recognises(self, start: bytes) -> bool:
        return False

    def recognises_further_on(self, fd: int) -> bool:
        """Whether a file that starts with no signature has this format's elsewhere."""
        return False

    @abstractmethod
    def open(self, reading: Reading) -> "Source":
        """Return a source, which is to close ``reading.file``."""

    @abstractmethod
    def create(self, output: Writing, description: Description) -> "Sink": ...

    def write_sparse(self, file: IO[bytes], matrix: Csr, compress: str) -> None:
        raise NotImplementedError

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        """Return the kind of format for a result that cannot be written back in this one.

        That is image, sound, table or array; None means that this format will do.
        """
        return None

    def grain(self, description: Description, options: WriteOptions) -> Shape | None:
        """Return the shape of the parts that are best written whole, if there are any."""
        return None

    def least_bytes(self, description: Description) -> int:
        """Return the least size of an uncompressed file."""
        return description.nbytes

    def companions(self, path: str) -> Sequence[str]:
        """Return the other files of a set that this one belongs to."""
        return ()

    def several_arrays(self, path: str) -> Sequence[str]:
        """Return the names of all that a file holds, or none if that is only one array.

        An array's coordinates, coarser levels and sparse parts belong to it.
        """
        return ()

    def is_preview(self, path: str) -> bool:
        """Whether ``--preview`` drew this file, which is then no data."""
        return False

    def facts(self, description: Description) -> dict[str, Any]:
        """Return what ``info`` says of this format alone."""
        return {}

    @property
    def is_store(self) -> bool:
        return isinstance(self, StoreFormat)

    def __reduce__(self) -> str:
        """Pickle it by name: it stands in capitals in the module that defines its class."""
        return self.name.upper()


class ChunkedFormat(Format):
    holds_coordinates = True

    def chunks(self, of: Description, given: PerAxis[int] | None, like: Shape | None) -> Shape:
        """Return an output's chunks. ``like`` holds those of an input of the same shape."""
        return choose_chunks(of, given, like)


class StoreFormat(ChunkedFormat):
    """A folder of chunks, which several machines can write at once: its sink can be pickled."""

    #: A folder that holds any of these is read as a store, and called damaged if it is none.
    documents: tuple[str, ...]

    @abstractmethod
    def is_valid(self, path: str) -> bool:
        """Whether it surely is a store, so that it may be replaced."""

    @abstractmethod
    def unpacked_bytes(self, path: str) -> int: ...


class Source(Input):
    """An open file."""

    format: Format
    #: If the file holds several arrays: a summary of each by its key, and which of them this is.
    contents: dict[str, str] | None = None
    selected: str | None = None
    #: The files that it reads, each with its ``stamp`` from when it was opened.
    stamps: Mapping[str, object] = {}

    def require_unchanged(self) -> None:
        if any(stamp(path) != before for path, before in list(self.stamps.items())):
            raise changed_input()


def stamp(path: str | int) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def changed_input() -> FileError:
    return FileError(errno.ESTALE, "it was removed or changed while it was read; run again")
