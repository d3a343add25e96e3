from typing import Any

import click

from voxwave.core.choices import NAN_POLICIES
from voxwave_cli.options import filter_options, sigma_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@sigma_option(required=False)
@click.option("--taps", metavar="LIST", help="Instead of --sigma, convolve with this, as in 1,2,1.")
@click.option("--savgol", metavar="WINDOW,DEGREE", help="Or fit polynomials, as in 11,3 or 50ms,2.")
@click.option("--derivative", metavar="ORDERS", help="0, 1 or 2 for each axis, as in 0,1,0 or y=1.")
@click.option(
    "--nan",
    type=click.Choice(NAN_POLICIES),
    help="What to do with NaN and Inf.  [default: propagate, or ignore for declared nodata]",
)
@filter_options
def smooth(**options: Any) -> Steps:
    """Smooth with a Gaussian, or take its derivatives.

    Time, channel and colour axes are never mixed unless you name them.

    \b
    Examples:
      voxwave smooth sample_data/beads.tif -o smooth.tif --sigma 0.3um
      voxwave smooth sample_data/ -o 'out/{stem}_s2.tif' --sigma 2 --nan fill
      voxwave smooth sample_data/beads.tif -o slope.tif --sigma 1 --derivative z=1
    """
    from voxwave.ops.smooth.step import Smooth

    return [Smooth(**options)]
