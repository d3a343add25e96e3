from typing import Any

import click

from voxwave_cli.options import filter_options, sigma_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@sigma_option(required=True)
@click.option("--scale-normalize", is_flag=True, help="Multiply each axis's term by sigma squared.")
@filter_options
def log(**options: Any) -> Steps:
    """Take the Laplacian of Gaussian.

    Bright blobs come out negative. The result is per sample squared, or per unit squared
    where sigma is physical. An axis whose sigma is 0 is left out.

    \b
    Examples:
      voxwave log sample_data/beads.tif -o log.tif --sigma 0.3um
      voxwave log sample_data/cells.ome.tif -o blobs.tif --sigma 3 --axes yx --scale-normalize
    """
    from voxwave.ops.log.step import Log

    return [Log(**options)]
