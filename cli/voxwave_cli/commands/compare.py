import errno
import os
from typing import Any

import click

from voxwave.core.choices import BROADCASTS, RELATIONS
from voxwave.core.errors import FileError
from voxwave.core.units import parse_number
from voxwave_cli.operands import file_operand, given
from voxwave_cli.options import choice_option, offering, together
from voxwave_cli.step_command import StepCommand, Steps

_MEANINGS = ("At most", "Less than", "At least", "Greater than", "Equal to", "Not equal to")


@click.command(cls=StepCommand, is_light=True)
@together(
    *(
        click.option(
            f"--{relation}",
            multiple=True,
            metavar="V",
            shell_complete=offering(or_files=True),
            help=f"{meaning} V.",
        )
        for relation, meaning in zip(RELATIONS, _MEANINGS, strict=True)
    )
)
@click.option("--text", is_flag=True, help="V is a string, not a number or a file.")
@click.option("--chars", is_flag=True, help="Take strings as the codes of their characters.")
@choice_option("--broadcast", BROADCASTS, "Align shapes at their last axes, or at their first.")
def compare(text: bool, chars: bool, broadcast: str, **values: tuple[str, ...]) -> Steps:
    """Make a mask of where the input meets every condition.

    V is a number or a file. Values are compared exactly, whatever their types.

    \b
    Examples:
      voxwave compare sample_data/beads.tif -o mask.tif --ge 100 --lt 300
      voxwave compare sample_data/planes -o brighter/ --gt sample_data/planes/plane1.tif
    """
    from voxwave.ops.compare.step import Compare

    conditions = tuple(
        (relation, value if text else _number_or_file(value))
        for relation in RELATIONS
        for value in values[relation]
    )
    return [Compare(conditions=conditions, broadcast=broadcast, chars=chars, warns_of_nan=True)]


def _number_or_file(value: str) -> Any:
    if (number := parse_number(value)) is not None:
        return number
    if value != "-" and not os.path.lexists(value):
        cause = f"{value}: cannot read it: {os.strerror(errno.ENOENT)}"
        raise FileError(errno.ENOENT, f"{cause}; to compare with a string, add --text")
    # A table is compared with another series by series.
    return file_operand(value, coordinate="none" if given("coordinate") == "none" else None)
