"""What an option gives in place of a file or beside one: operands, and files of positions."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from voxwave.core.columns import Column
from voxwave.core.errors import FormatError, errors_about, file_errors
from voxwave.core.inputs import HostArray, Input, Opener, Operand
from voxwave.core.regions import Box
from voxwave.io.cache import SegmentCache
from voxwave.io.contract import SeveralArrays, Source
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.read_options import ReadOptions
from voxwave.io.views.base import View


@dataclass(frozen=True)
class FileOperand(Operand):
    file: InputFile
    options: ReadOptions
    #: Whether the step takes it as a sparse matrix: of a dense array, the entries that are not 0.
    is_matrix: bool = False

    def open(self, opener: Opener) -> Source:
        return self.open_with(opener.cache)

    def open_with(self, cache: SegmentCache) -> Source:
        with errors_about(self.file.label), file_errors("read it"), ExitStack() as cleanup:
            cleanup.callback(self.file.close)
            try:
                source = _Named(
                    cleanup.enter_context(
                        open_source(
                            self.file, replace(self.options, wants_matrix=self.is_matrix), cache
                        )
                    ),
                    self.file,
                )
            except SeveralArrays as several:
                if self.options.select is not None:
                    raise
                raise FormatError(
                    f"the file holds several arrays ({', '.join(several.contents)}), and --select "
                    "is for the inputs; pass on one, as in "
                    f"<(voxwave convert {self.file.name} --select KEY)"
                ) from None
            cleanup.pop_all()
        return source


class _Named(View):
    """An operand whose errors and warnings bear its name, lest they pass for the main input's."""

    def __init__(self, base: Source, file: InputFile) -> None:
        super().__init__(base)
        self.matrix = base.matrix if base.description.entries is not None else None
        self._file = file
        self.warnings = tuple(f"{file.label}: {message}" for message in base.warnings)

    def read(self, box: Box, out: HostArray) -> None:
        with errors_about(self._file.label), file_errors("read it"):
            self.base.read(box, out)

    def require_unchanged(self) -> None:
        with errors_about(self._file.label):
            self.base.require_unchanged()

    def close(self) -> None:
        self.base.close()
        self._file.close()


def positions_in(source: Input, name: str | None) -> Column:
    """Return all of a source's values, or one column of a table with a header.

    That is the one with this name, or else its coordinate, or else its first.
    """
    metadata = source.description.metadata
    coordinate = source.description.coordinate(0)
    names = metadata.channel_names if metadata.table else ()
    if coordinate and name not in names:
        return replace(coordinate, name="")
    values = source.load()
    if len(names) > 1:
        values = values[:, names.index(name) if name in names else 0]
    elif metadata.table and len(values) == 1:  # a list on one line
        values = values.reshape(-1)
    return Column("", values, utc_offset=metadata.utc_offset)
