from typing import Any

import click

from voxwave_cli.operands import labels_operand, operand_or_input
from voxwave_cli.options import axes_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@click.option("--split", is_flag=True, help="Cut touching objects at their necks.")
@click.option(
    "--split-depth",
    metavar="DEPTH",
    help="How much narrower than both sides a neck must be, as in 2 or 0.5um.  [default: 1 sample]",
)
@click.option("--seeds", metavar="FILE", help="Grow these labels through the mask.")
@click.option(
    "--relief", metavar="FILE|input", help="Flood this image from its low values, not the distance."
)
@click.option("--fill-holes", is_flag=True, help="First give each object what it encloses.")
@click.option(
    "--min-size",
    default=1,
    type=str,
    metavar="SIZE",
    help="Drop smaller objects: 50, 20um2.",
)
@click.option("--max-size", metavar="SIZE", help="Drop larger objects.")
@click.option("--clear-border", is_flag=True, help="Drop objects that touch the border.")
@click.option("--keep-ids", is_flag=True, help="Filter labels without renumbering them.")
@click.option(
    "--connectivity", default=1, show_default=True, help="1 joins faces, 2 edges too, 3 corners."
)
@axes_option
def label(seeds: str | None, relief: str | None, **options: Any) -> Steps:
    """Number the objects of a mask, in each time point and channel.

    \b
    Examples:
      voxwave label sample_data/terrain_with_gaps.npy -o valid_parts.tif --connectivity 2
      voxwave chain sample_data/beads.tif -o labels.tif --do 'compare --gt 200' --do 'label --split'
    """
    from voxwave.ops.label.step import Label

    return [Label(seeds=labels_operand(seeds), relief=operand_or_input(relief), **options)]
