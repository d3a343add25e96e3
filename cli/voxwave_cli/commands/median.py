from typing import Any

import click

from voxwave.core.choices import NAN_POLICIES
from voxwave_cli.options import choice_option, window_options
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@window_options(needs_size=True)
@choice_option("--nan", NAN_POLICIES, "ignore works around NaN and Inf, and fill fills them too.")
def median(**options: Any) -> Steps:
    """Take the median of each window, which removes hot pixels.

    \b
    Example:
      voxwave median sample_data/beads.tif -o clean.tif --size y=3,x=3
    """
    from voxwave.ops.median.step import Median

    return [Median(**options)]
