"""Options that take values or a file. What parses as values is values; ./3 is a file."""

from typing import TYPE_CHECKING, Any

import click

from voxwave.core.errors import FileError, ParameterError
from voxwave_cli.call import current_call
from voxwave_cli.options import in_home

if TYPE_CHECKING:
    from voxwave.core.columns import Column
    from voxwave.core.inputs import Operand
    from voxwave.engine.batch.templates import TemplatedOperand
    from voxwave.io.operands import FileOperand
    from voxwave.io.read_options import ReadOptions

_SHARED_OPTIONS = ("delimiter", "decimal", "dates", "encoding", "missing", "unscale")


def given(option: str) -> Any:
    """Return an option about files, which in a chain stands outside any --do."""
    return click.get_current_context().params.get(option)


def file_operand(
    name: str, select: str | None = None, is_matrix: bool = False, **reading: Any
) -> "FileOperand":
    """``reading`` is for ``ReadOptions``. How text is spelled comes from the command line."""
    from voxwave.io.input_file import InputFile
    from voxwave.io.operands import FileOperand

    name = in_home(name)
    names = current_call().operand_names
    if name == "-" and "-" in (*names, *given("inputs"), given("from_list")):
        raise ParameterError("stdin can be read only once; name - at most once")
    names.append(name)
    return FileOperand(InputFile(name), _read_options(select, reading), is_matrix)


def templated_operand(template: str, **reading: Any) -> "TemplatedOperand | FileOperand":
    """Return an operand that is another file for each input, if the name has fields."""
    from voxwave.engine.batch.templates import TemplatedOperand

    if "{" not in template:
        return file_operand(template, **reading)
    return TemplatedOperand(in_home(template), _read_options(None, reading))


def labels_operand(template: str | None) -> "TemplatedOperand | FileOperand | None":
    """Return an operand of labels, to which options about the input's values do not apply."""
    return None if template is None else templated_operand(template, missing=None, unscale=False)


def operand_or_input(template: str | None) -> "Operand | None":
    """Return an operand for which the word input names the chain's own input."""
    from voxwave.core.inputs import CHAIN_INPUT

    if template is None:
        return None
    return CHAIN_INPUT if template == "input" else templated_operand(template)


def _read_options(select: str | None, reading: dict[str, Any]) -> "ReadOptions":
    from voxwave.io.read_options import ReadOptions

    return ReadOptions.parse(select, **{name: given(name) for name in _SHARED_OPTIONS} | reading)


def read_positions(text: str | None) -> "tuple[Column | None, tuple[str, ...]]":
    """Return them, and the names of all columns if the first of a table was taken unasked."""
    import numpy as np

    from voxwave.core.calendars import is_iso_date
    from voxwave.core.columns import Column
    from voxwave.io.cache import SegmentCache
    from voxwave.io.operands import positions_in
    from voxwave.io.positions import listed_positions

    if text is None:
        return None, ()
    try:
        if listed := listed_positions(text, given("dates")):
            return listed, ()
    except ParameterError:
        if not all(map(is_iso_date, dates := text.split(","))):
            raise
        return Column("", np.array(dates)), ()  # the input's calendar may have a 30 February
    try:
        with file_operand(text, first_column="declared").open_with(SegmentCache()) as source:
            current_call().shared_warnings(source.warnings)
            names = source.description.metadata.channel_names
            if first := source.description.coordinate(0):
                names = (first.name, *names)
            chosen = given("coordinate")
            return positions_in(source, chosen), () if chosen in names else names
    except FileError as error:
        if text.isidentifier():
            error.strerror = f"{error}; a column of the input is named with --coordinate"
        raise
