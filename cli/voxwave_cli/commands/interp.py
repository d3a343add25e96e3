from typing import Any

import click

from voxwave.core.choices import ALL_METHODS, EXTRAPOLATIONS, GAP_POLICIES, REPEATS
from voxwave_cli.call import current_call
from voxwave_cli.joining import JoiningCommand, joined_tables
from voxwave_cli.operands import file_operand, read_positions
from voxwave_cli.options import choice_option, offering, precision_option
from voxwave_cli.step_command import Steps


@click.command(cls=JoiningCommand)
@click.option(
    "--at",
    metavar="LIST|FILE",
    shell_complete=offering(or_files=True),
    help="The positions to interpolate at.",
)
@click.option(
    "--step", metavar="LENGTHS", help="Or an even grid: 0.5, 1d, 16kHz, z=1um,x=1um or finest."
)
@click.option(
    "--num", metavar="COUNTS", help="Or so many points from end to end: 99, or y=512,x=512."
)
@click.option(
    "--like",
    metavar="FILE",
    shell_complete=offering(or_files=True),
    help="Or this file's grid, on all axes that both have.",
)
@click.option(
    "--points",
    metavar="FILE",
    shell_complete=offering(or_files=True),
    help="Or scattered points: a table with columns such as y and x.",
)
@click.option("--join", is_flag=True, help="Put all inputs side by side, in one table on one grid.")
@click.option(
    "--x",
    shell_complete=offering(or_files=True),
    metavar="LIST|FILE",
    help="The samples' positions.  [default: the coordinate, or index times spacing]",
)
@click.option("--axis", metavar="AXIS", help="As in z or 0.  [default: the first signal axis]")
@click.option(
    "--method",
    type=click.Choice(ALL_METHODS),
    help="nearest gives a tie to the lower sample.  [default: linear; nearest for labels; sinc "
    "to lower a rate]",
)
@click.option(
    "--extrapolation",
    shell_complete=offering(*EXTRAPOLATIONS),
    default=EXTRAPOLATIONS[0],
    show_default=True,
    metavar=f"[{'|'.join(EXTRAPOLATIONS)}|NUMBER]",
    help="What lies outside the samples' range.",
)
@click.option(
    "--nan",
    type=click.Choice(GAP_POLICIES),
    help="fill interpolates across NaN and Inf.  [default: propagate, with a warning]",
)
@click.option("--max-gap", metavar="LENGTH", help="Leave NaN across longer gaps, as in 3h.")
@choice_option("--repeats", REPEATS, "What to make of samples at one position.")
@precision_option
def interp(
    x: str | None, at: str | None, like: str | None, points: str | None, join: Any, **options: Any
) -> Steps:
    """Resample a table, a sound or a stack.

    \b
    Examples:
      voxwave interp sample_data/beads.tif -o isotropic.tif --axis z --step 0.1um
      voxwave interp sample_data/signals/gauge.csv -o hourly.csv --step 1h --nan fill
      voxwave interp sample_data/signals/chirp.wav -o coarse.wav --step 4kHz
    """
    from voxwave.io.cache import SegmentCache
    from voxwave.ops.interp.places import Points
    from voxwave.ops.interp.step import Interp

    model = None
    if like is not None:
        with file_operand(like).open_with(SegmentCache()) as source:
            current_call().shared_warnings(source.warnings)
            model = source.description
    options |= joined_tables(join)
    if points is not None:
        operand = file_operand(points, coordinate="none", missing=None, unscale=False)
        with operand.open_with(SegmentCache()) as source:
            current_call().shared_warnings(source.warnings)
            options["points"] = Points.of(source.load(), source.description)
    knots, _ = read_positions(x)
    queries, columns = read_positions(at)
    return [Interp(x=knots, at=queries, at_columns=columns, like=model, **options)]
