from typing import Any

import click

from voxwave_cli.matrices import MatrixCommand, matrix_operand
from voxwave_cli.operands import file_operand, given
from voxwave_cli.options import PATH, index_base_option, order_option, precision_option
from voxwave_cli.step_command import Steps


class _Spmv(MatrixCommand):
    def axis_of_vectors(self, step: Any) -> int:
        return 0 if step.product.transposes else 1


@click.command(
    cls=_Spmv,
    is_light=True,
    inputs=click.argument("inputs", nargs=-1, type=PATH, metavar="[X...]"),
    batch_options=[
        click.option("--ones", is_flag=True, help="Multiply a vector of ones, in place of X."),
        order_option,
    ],
)
@click.argument("matrix", type=PATH, metavar="MATRIX")
@click.option(
    "--alpha", default="1", show_default=True, metavar="NUMBER", help="Scales the product."
)
@click.option("--y", type=PATH, metavar="FILE", help="Add this, times --beta.")
@click.option("--beta", metavar="NUMBER", help="Scales y.  [default: 1 with --y]")
@click.option("--transpose", is_flag=True, help="Use the transpose of the matrix.")
@click.option("--adjoint", is_flag=True, help="Use its conjugate transpose.")
@click.option("--transpose-x", is_flag=True, help="Use the transpose of a 2-D X.")
@click.option("--adjoint-x", is_flag=True, help="Use its conjugate transpose.")
@click.option("--iterations", type=int, metavar="N", help="Apply the product N times.")
@click.option("--normalize", is_flag=True, help="Keep the vector's length at 1: power iteration.")
@click.option("--tolerance", type=float, help="Stop at this relative change or residual.")
@click.option("--axes", metavar="AXES", help="Multiply each image over these axes, flattened.")
@click.option("--shape", metavar="SIZES", help="The shape of each of those results, as in 64,64.")
@index_base_option
@precision_option
def spmv(matrix: str, y: str | None, index_base: int, **options: Any) -> Steps:
    """Multiply a sparse matrix by vectors: alpha A x + beta y.

    MATRIX is Matrix Market, a sparse NPZ, or a dense NPY or TIFF. Each X is a vector, or a matrix
    with one in each column; all share one reading of MATRIX.

    \b
    Examples:
      voxwave spmv sample_data/matrices/membrane.mtx sample_data/matrices/load.npy -o force.npy
      voxwave spmv sample_data/matrices/membrane.mtx --ones -o row_sums.csv
    """
    from voxwave.ops.shared.sparse.product import parse_factor
    from voxwave.ops.spmv.step import Spmv

    if options["beta"] and parse_factor("beta", options["beta"]) and y is None:
        raise click.UsageError("--beta scales y, so it needs --y")
    A = matrix_operand(matrix, index_base)
    added = None if y is None else file_operand(y, coordinate="none")
    return [Spmv(matrix=A, y=added, is_traced=given("preview") is not None, **options)]
