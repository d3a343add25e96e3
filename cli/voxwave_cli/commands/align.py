import os
from typing import Any

import click

from voxwave.core.choices import REFERENCES
from voxwave_cli.operands import templated_operand
from voxwave_cli.options import PATH, offering, sampling_options
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@click.option("--along", metavar="AXIS", help="The axis of the frames: t, z or c.  [default: t]")
@click.option(
    "--to",
    default=REFERENCES[0],
    show_default=True,
    metavar=f"[{'|'.join(REFERENCES)}|FILE]",
    shell_complete=offering(*REFERENCES, or_files=True),
    help="What each frame is laid on.",
)
@click.option("--using", metavar="AXIS=INDEX", help="Match only this: c=DAPI.  [default: the mean]")
@click.option("--max-shift", metavar="LENGTHS", help="Look this far.  [default: half of each axis]")
@click.option("--shifts", type=PATH, metavar="FILE", help="Also write a table of the shifts.")
@click.option("--axes", metavar="AXES", help="The axes to shift.  [default: the signal axes]")
@sampling_options("nan")
def align(to: str, shifts: str | None, **options: Any) -> Steps:
    """Remove drift: shift each frame onto a reference.

    All channels move together, to a fraction of a sample. A frame that cannot be matched is
    flagged, and takes its neighbours' shift. What moves in from outside is missing.

    \b
    Examples:
      voxwave align sample_data/movies/calcium.tif -o steady.tif --to mean --shifts shifts.csv
      voxwave align sample_data/cells.ome.tif -o steady.tif --using c=nuclei --max-shift 2um
    """
    from voxwave.engine.batch.templates import OutputTemplate
    from voxwave.io.write_options import WriteOptions
    from voxwave.ops.align.step import Align

    if to not in REFERENCES and to.isalpha() and not os.path.exists(to):
        raise click.UsageError(f"--to takes {', '.join(REFERENCES)} or a file, and {to} is none")
    table = None
    if shifts is not None:
        table = OutputTemplate(shifts, None, WriteOptions(), "--shifts", is_table=True)
    return [Align(to=to if to in REFERENCES else templated_operand(to), shifts=table, **options)]
