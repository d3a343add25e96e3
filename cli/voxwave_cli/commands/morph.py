from typing import Any

import click

from voxwave.core.choices import MORPHS, SHAPES
from voxwave_cli.options import choice_option, window_options
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@click.option(
    "--op",
    type=click.Choice(MORPHS),
    required=True,
    help="tophat removes a background. The last four take a mask or labels.",
)
@choice_option("--shape", SHAPES, "Of the window.")
@click.option("--distance", metavar="LENGTH", help="How far expand and ring reach: 5 or 2um.")
@window_options(needs_size=False)
def morph(**options: Any) -> Steps:
    """Erode, dilate, remove a background; expand, thin, map distances.

    \b
    Example:
      voxwave morph sample_data/beads.tif -o flat.tif --op tophat --size y=15,x=15
    """
    from voxwave.ops.morph.step import Morph

    return [Morph(**options)]
