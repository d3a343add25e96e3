import click

from voxwave.core.choices import DUPLICATES
from voxwave_cli.options import choice_option, index_base_option, order_option
from voxwave_cli.step_command import StepCommand, Steps

_BATCH_OPTIONS = [
    click.option("--stack", is_flag=True, help="Join the inputs along a new first axis."),
    order_option,
    index_base_option,
    choice_option("--duplicates", DUPLICATES, "For a sparse matrix's entries that share a cell."),
]


@click.command(cls=StepCommand, is_light=True, batch_options=_BATCH_OPTIONS)
def convert() -> Steps:
    """Change the format, type or labels, take a part, or stack planes.

    Packed values stay packed where the output can declare their scale, unless
    --unscale or --dtype is given. A change of type does not stretch values.

    \b
    Examples:
      voxwave convert sample_data/beads.tif -o beads.npy --slice z=10:20
      voxwave convert sample_data/planes/ --stack -o volume.tif --spacing z=0.5um
      voxwave convert sample_data/beads.tif -o beads.ome.tif --compress zlib
      voxwave convert sample_data/matrices/membrane.mtx -o membrane.npz
    """
    return []
