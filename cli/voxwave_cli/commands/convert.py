from typing import TYPE_CHECKING

import click

from voxwave_cli.step_command import StepCommand

if TYPE_CHECKING:
    from voxwave.core.step import Step


_STACK = click.Option(
    ["--stack"], is_flag=True, help="Join the inputs, in natural order, along a new first axis."
)


@click.command(cls=StepCommand, batch_options=[_STACK])
def convert() -> list["Step"]:
    """Change the format, type or labels, take a part, or stack planes.

    Values are never rescaled.

    \b
    Examples:
      voxwave convert sample_data/beads.tif -o beads.npy --slice z=10:20
      voxwave convert sample_data/planes/ --stack -o volume.tif --spacing z=0.5um
      voxwave convert sample_data/beads.tif -o beads.ome.tif --compress zlib
    """
    return []
