"""What the formats of the ``formats`` extra share."""

import io
import os
from importlib import import_module
from typing import IO, Any

from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, VoxwaveError
from voxwave.io.contract import Format, Writing
from voxwave.io.sink import Sink
from voxwave.system.extras import install_advice


class ReadOnlyFormat(Format):
    is_written_back = False
    results_are = "image"

    def create(self, output: Writing, description: Description) -> Sink:
        raise ParameterError(f"{self.title} cannot be written; write .tif or .h5")

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        return self.results_are


def load_library(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        advice = install_advice("formats")
        raise VoxwaveError(f"{purpose} needs the formats extra; {advice}") from error


def path_of(file: IO[bytes]) -> str:
    """Return a path that opens this very file, even the nameless copy of a pipe."""
    return f"/dev/fd/{file.fileno()}"


class BoundedFile(io.BufferedReader):
    """A second handle for a library, on which a damaged length cannot ask for all memory."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(io.FileIO(path_of(file)))
        self._size = os.fstat(self.fileno()).st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._size))
