from typing import TYPE_CHECKING, Any

import click

from voxwave_cli.call import current_call
from voxwave_cli.operands import file_operand, templated_operand
from voxwave_cli.options import PATH, sampling_options
from voxwave_cli.step_command import StepCommand, Steps

if TYPE_CHECKING:
    from voxwave.ops.affine.tables import Numbers


@click.command(cls=StepCommand)
@click.option("--shift", metavar="LENGTHS", help="Move it towards higher indices: y=1.5,x=2um.")
@click.option("--rotate", metavar="ANGLE", help="Turn it anticlockwise about its centre: 30deg.")
@click.option("--flip", metavar="AXES", help="Reverse these axes.")
@click.option("--pad", metavar="LENGTHS", help="Add this at both ends, or at each: y=10,x=0:5.")
@click.option("--deskew", metavar="ANGLE", help="Level a stage-scanned light sheet: 31.5deg.")
@click.option(
    "--matrix", type=PATH, metavar="FILE", help="From the result's indices to the input's."
)
@click.option("--shifts", type=PATH, metavar="FILE", help="Apply this table from align.")
@click.option("--fit", is_flag=True, help="Resize the result to hold all of the image.")
@click.option(
    "--axes", metavar="AXES", help="As in zx.  [default: yx to turn, else the signal axes]"
)
@sampling_options("0; nan with --shifts or nodata")
def affine(matrix: str | None, shifts: str | None, **options: Any) -> Steps:
    """Shift, rotate, flip, pad or deskew, in one resampling.

    The order is --shifts, --deskew, --matrix, --flip, --rotate, --shift, --fit and --pad.
    Flips, quarter turns and whole shifts are exact, and keep the type.

    \b
    Examples:
      voxwave affine sample_data/beads.tif -o turned.tif --rotate 30deg --fit
      voxwave affine sample_data/beads.tif -o moved.tif --flip x --shift y=1.5,x=2um
      voxwave affine sample_data/beads.tif -o level.tif --deskew 31.5deg --dtype same
    """
    from voxwave.ops.affine.step import Affine

    if shifts is not None and "{" in shifts:
        table: Any = templated_operand(shifts, coordinate="none", missing=None)
    else:
        table = _numbers("--shifts", shifts)
    return [Affine(matrix=_numbers("--matrix", matrix), shifts=table, **options)]


def _numbers(option: str, name: str | None) -> "Numbers | None":
    from voxwave.io.cache import SegmentCache
    from voxwave.ops.affine.tables import Numbers

    if name is None:
        return None
    with file_operand(name, coordinate="none", missing=None).open_with(SegmentCache()) as source:
        current_call().shared_warnings(source.warnings)
        return Numbers.of(option, source.load(), source.description)
