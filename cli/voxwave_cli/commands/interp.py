from typing import Any

import click

from voxwave.core.choices import EXTRAPOLATIONS, GAP_POLICIES, METHODS
from voxwave_cli.operands import read_positions
from voxwave_cli.options import choice_option, offering, precision_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@click.option(
    "--at",
    metavar="LIST|FILE",
    shell_complete=offering(or_files=True),
    help="The positions to interpolate at.",
)
@click.option("--step", metavar="LENGTH", help="Or an even grid, as in 0.5, 0.2um, 1d or 16kHz.")
@click.option("--num", type=int, help="Or this many points, from the first sample to the last.")
@click.option(
    "--x",
    shell_complete=offering(or_files=True),
    metavar="LIST|FILE",
    help="The samples' positions.  [default: a table's coordinate, or index times spacing]",
)
@click.option("--axis", metavar="AXIS", help="As in z or 0.  [default: the first signal axis]")
@choice_option("--method", METHODS, "nearest gives a tie to the lower sample.")
@click.option(
    "--extrapolation",
    shell_complete=offering(*EXTRAPOLATIONS),
    default=EXTRAPOLATIONS[0],
    show_default=True,
    metavar=f"[{'|'.join(EXTRAPOLATIONS)}|NUMBER]",
    help="What lies outside the samples' range.",
)
@choice_option("--nan", GAP_POLICIES, "fill interpolates across NaN and Inf.")
@precision_option
def interp(x: str | None, at: str | None, **options: Any) -> Steps:
    """Resample along one axis: a table, a sound or a stack.

    \b
    Examples:
      voxwave interp sample_data/beads.tif -o isotropic.tif --axis z --step 0.1um
      voxwave interp sample_data/signals/gauge.csv -o hourly.csv --step 1h --nan fill
      voxwave interp sample_data/signals/chirp.wav -o fine.wav --step 48kHz --method spline
    """
    from voxwave.ops.interp.step import interp_step

    return [interp_step(x=read_positions(x), at=read_positions(at), **options)]
