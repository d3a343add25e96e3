from typing import Any

import click

from voxwave.core.choices import EXTENTS, SHAPE_MEASURES, STATISTICS
from voxwave_cli.operands import labels_operand, operand_or_input
from voxwave_cli.options import PATH, axes_option, offering, precision_option, skipping_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand, is_light=True)
@click.option(
    "--op",
    metavar="NAMES",
    shell_complete=offering(*STATISTICS, *EXTENTS, *SHAPE_MEASURES),
    help=f"One, or for a table several: {', '.join(STATISTICS)}.",
)
@axes_option
@click.option("--bin", metavar="LENGTHS", help="Reduce groups of neighbours, as in y=2,x=2 or 1d.")
@click.option(
    "--window", metavar="LENGTHS", help="Or the window around each sample, as in 5 or 7d."
)
@click.option("--causal", is_flag=True, help="Let each window end at its sample.")
@click.option("--histogram", type=int, metavar="N", help="Instead of --op, count values in N bins.")
@click.option(
    "--by",
    type=PATH,
    metavar="LABELS",
    help=f"A row for each object; adds the ops {', '.join((*EXTENTS, *SHAPE_MEASURES))}.",
)
@click.option(
    "--of",
    type=PATH,
    metavar="input|FILE",
    help="Or take the step's input as the labels, and measure this.",
)
@skipping_option
@precision_option
def reduce(by: str | None, of: str | None, **options: Any) -> Steps:
    """Project, bin, roll, or tabulate statistics.

    An array takes one statistic. A table gets a column for each, and a row for each place on the
    axes that are left; several inputs can share one table.

    \b
    Examples:
      voxwave reduce sample_data/beads.tif -o mip.tif --op max --axes z
      voxwave reduce sample_data/planes -o stats.csv --op mean,std,p99.5
      voxwave reduce sample_data/beads.tif -o binned.tif --op mean --bin y=2,x=2
      voxwave reduce sample_data/signals/hum.wav -o level.wav --op rms --window 100ms
      voxwave reduce sample_data/beads.tif -o histogram.csv --histogram 256
    """
    from voxwave.ops.reduce.step import Reduce

    return [Reduce(by=labels_operand(by), of=operand_or_input(of), **options)]
