from typing import Any

import click

from voxwave.core.choices import PRECISIONS, SPECTRUM_ENDS
from voxwave_cli.options import PATH, index_base_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(
    cls=StepCommand,
    takes_dtype=False,
    inputs=click.argument("inputs", nargs=-1, type=PATH, metavar="MATRIX..."),
    batch_options=[index_base_option],
)
@click.option("--count", type=int, metavar="N", help="How many.  [default: 6]")
@click.option(
    "--which", type=click.Choice(SPECTRUM_ENDS), help="With regard to sign.  [default: largest]"
)
@click.option("--near", type=float, metavar="VALUE", help="Find those nearest to this instead.")
@click.option("--vectors", type=PATH, metavar="FILE", help="Write a unit vector in each column.")
@click.option("--shape", metavar="SIZES", help="Write the vectors as images, as in 64,64.")
@click.option("--axes", metavar="AXES", help="Letters for the axes of those images, as in yx.")
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    help="The type of the vectors.  [default: the matrix's]",
)
def eigen(vectors: str | None, **options: Any) -> Steps:
    """Find a few eigenvalues of a symmetric sparse matrix.

    MATRIX is as for spmv, and may be Hermitian. The table has each value, as often as it is
    repeated, and the residual |A v - value v| of its unit vector.

    \b
    Examples:
      voxwave eigen sample_data/matrices/membrane.mtx -o largest.csv --count 3
      voxwave eigen sample_data/matrices/membrane.mtx -o low.csv --near 0 --vectors modes.npy
    """
    from voxwave.engine.batch.templates import OutputTemplate
    from voxwave.io.write_options import WriteOptions
    from voxwave.ops.eigen.step import Eigen

    if vectors is None and options["shape"] is not None:
        raise click.UsageError("--shape is that of the vectors, so it needs --vectors FILE")
    output = None if vectors is None else OutputTemplate(vectors, None, WriteOptions(), "--vectors")
    return [Eigen(vectors=output, **options)]
