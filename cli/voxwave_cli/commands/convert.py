from typing import Any

import click

from voxwave.core.choices import DUPLICATES
from voxwave_cli.operands import labels_operand
from voxwave_cli.options import PATH, choice_option, index_base_option, order_option
from voxwave_cli.step_command import StepCommand, Steps

_BATCH_OPTIONS = [
    click.option("--stack", is_flag=True, help="Join the inputs along a new first axis."),
    order_option,
    index_base_option,
    choice_option("--duplicates", DUPLICATES, "For a sparse matrix's entries that share a cell."),
]


@click.command(cls=StepCommand, is_light=True, batch_options=_BATCH_OPTIONS)
@click.option("--transpose", metavar="AXES", help="Put the axes in this order, as in ZCYX.")
@click.option(
    "--colors", metavar="NAMES", help="Draw a figure, with a colour or a colour map a channel."
)
@click.option(
    "--range", metavar="LOW,HIGH", help="Its darkest and brightest values, as in 0.1%,99.9%."
)
@click.option("--scale-bar", metavar="LENGTH", help="Draw a bar of this length on it, as in 10um.")
@click.option("--outlines", type=PATH, metavar="LABELS", help="Outline these objects on it.")
def convert(transpose: Any, outlines: str | None, **drawing: str | None) -> Steps:
    """Change the format or type, take a part, stack planes, or draw a figure.

    Packed values stay packed where the output can declare their scale, unless
    --unscale or --dtype is given. A change of type does not stretch values.

    \b
    Examples:
      voxwave convert sample_data/beads.tif -o beads.npy --slice z=10:20
      voxwave convert sample_data/planes/ --stack -o volume.tif --spacing z=0.5um
      voxwave convert sample_data/beads.tif -o beads.ome.tif --compress zlib
      voxwave convert sample_data/matrices/membrane.mtx -o membrane.npz
      voxwave convert sample_data/cells.ome.tif -o figure.png --slice t=0 --colors blue,green
    """
    steps: Steps = []
    if transpose is not None:
        from voxwave.ops.convert.transposing import Transpose

        steps.append(Transpose(transpose=transpose))
    if outlines is not None or any(value is not None for value in drawing.values()):
        from voxwave.ops.convert.step import Figure

        steps.append(Figure(outlines=labels_operand(outlines), **drawing))
    return steps
