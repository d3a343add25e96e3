from typing import Any

import click

from voxwave_cli.operands import labels_operand
from voxwave_cli.options import PATH, axes_option, precision_option, sigma_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand, takes_dtype=False)
@sigma_option(required=True)
@click.option("--max-sigma", metavar="LENGTHS", help="Search sizes from --sigma up to this.")
@click.option("--scales", type=int, metavar="N", help="How many.  [default: 3 for each doubling]")
@click.option(
    "--threshold",
    default="auto",
    show_default=True,
    metavar="HEIGHT|auto",
    help="The least height above background, in the image's own units; or one per channel.",
)
@click.option("--dark", is_flag=True, help="Find dark spots.")
@click.option("--min-distance", metavar="LENGTHS", help="Of nearer spots, keep the strongest.")
@click.option("--labels", type=PATH, metavar="FILE", help="Add the label that each spot lies on.")
@axes_option
@precision_option
def spots(labels: str | None, **options: Any) -> Steps:
    """Find spots in 2-D or 3-D, and write a table of them.

    Each time point and channel is searched on its own. The automatic threshold follows the
    local noise, and leaves out edges and the rings of bright spots.

    \b
    Examples:
      voxwave spots sample_data/beads.tif -o beads.csv --sigma 0.3um
      voxwave spots sample_data/cells.ome.tif -o cells.csv --sigma 1.5 --max-sigma 8 --threshold 50
      voxwave spots sample_data/beads.tif -o beads.csv --sigma 0.3um --preview beads.png
    """
    from voxwave.ops.spots.step import FindSpots

    return [FindSpots(labels=labels_operand(labels), **options)]
