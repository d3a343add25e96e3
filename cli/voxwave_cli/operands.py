"""Options that take values or a file. What parses as values is values; ./3 is a file."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from voxwave.core.errors import ParameterError
from voxwave_cli.terminal import terminal

if TYPE_CHECKING:
    from voxwave.core.columns import Column
    from voxwave.formats.side_files import FileOperand

_SHARED_OPTIONS = ("delimiter", "decimal", "dates")


def operand_names() -> list[str]:
    """The files that this command has opened beside its inputs."""
    names: list[str] = click.get_current_context().meta.setdefault("operands", [])
    return names


def open_operand(
    name: str, first_column: str | None, coordinate: str | None = None
) -> "FileOperand":
    from voxwave.formats.opening import ReadOptions
    from voxwave.formats.side_files import FileOperand

    given = click.get_current_context().params
    if name == "-" and "-" in (*operand_names(), *given["inputs"], given["from_list"]):
        raise ParameterError("stdin can be read only once; name - at most once")
    spelling: dict[str, Any] = {option: given[option] for option in _SHARED_OPTIONS}
    options = ReadOptions.parse(
        None, None, None, None, True, first_column, None, coordinate, **spelling
    )
    operand = FileOperand(name, options)
    operand_names().append(name)
    for warning in operand.warnings:
        terminal.warning(warning)
    return operand


def read_positions(text: str | None) -> "Column | None":
    from voxwave.formats.side_files import listed_positions

    if text is None:
        return None
    listed = listed_positions(text, click.get_current_context().params["dates"])
    return listed or replace(open_operand(text, "declared").positions(), name="")
