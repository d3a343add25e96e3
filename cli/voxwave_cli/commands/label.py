from typing import Any

import click

from voxwave_cli.options import axes_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@click.option(
    "--connectivity", default=1, show_default=True, help="1 joins faces, 2 edges too, 3 corners."
)
@click.option("--min-size", default=1, metavar="N", help="Drop objects of fewer samples.")
@click.option("--clear-border", is_flag=True, help="Drop objects that touch the border.")
@axes_option
def label(**options: Any) -> Steps:
    """Number the objects of a mask, in each time point and channel.

    \b
    Examples:
      voxwave label sample_data/terrain_with_gaps.npy -o valid_parts.tif --connectivity 2
      voxwave chain sample_data/beads.tif -o labels.tif --do 'compare --gt 200' --do label
    """
    from voxwave.ops.label.step import Label

    return [Label(**options)]
