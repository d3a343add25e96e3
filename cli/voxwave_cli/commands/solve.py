from typing import Any

import click

from voxwave.core.choices import PRECONDITIONERS, SOLVERS
from voxwave_cli.matrices import MatrixCommand, matrix_operand
from voxwave_cli.operands import templated_operand
from voxwave_cli.options import (
    PATH,
    choice_option,
    index_base_option,
    order_option,
    precision_option,
)
from voxwave_cli.step_command import Steps


class _Solve(MatrixCommand):
    vectors = "B"

    def _steps(self, dtype: str | None = None, **options: Any) -> Steps:
        return super()._steps(dtype, stored=dtype, **options)


@click.command(
    cls=_Solve,
    inputs=click.argument("inputs", nargs=-1, type=PATH, metavar="[B...]"),
    batch_options=[
        click.option("--ones", is_flag=True, help="Solve for a vector of ones, in place of B."),
        order_option,
    ],
)
@click.argument("matrix", type=PATH, metavar="MATRIX")
@choice_option("--method", SOLVERS, "auto factorises where that is cheap, and else iterates.")
@click.option("--tolerance", type=float, help="The largest relative residual.  [default: 1e-8]")
@click.option(
    "--iterations", type=int, metavar="N", help="At most N; without --tolerance, just that many."
)
@click.option("--start", type=PATH, metavar="FILE", help="Start from this x.  [default: zeros]")
@click.option("--damp", type=float, metavar="L", help="Keep x short: add L² |x|² to the squares.")
@click.option(
    "--precondition",
    type=click.Choice(PRECONDITIONERS),
    help="jacobi scales by the diagonal.  [default: jacobi; for lsmr, where needed]",
)
@click.option("--axes", metavar="AXES", help="Solve for each image over these axes, flattened.")
@click.option("--shape", metavar="SIZES", help="The shape of each solution, as in 64,64.")
@index_base_option
@precision_option
def solve(matrix: str, start: str | None, index_base: int, **options: Any) -> Steps:
    """Solve a sparse system A x = b, or fit x by least squares.

    MATRIX is as for spmv. Each B is a vector, or a matrix with one in each column. If the true
    residual misses the tolerance, or the matrix is singular, nothing is written.

    \b
    Examples:
      voxwave solve sample_data/matrices/membrane.mtx sample_data/matrices/load.npy -o sag.npy
      voxwave solve sample_data/matrices/membrane.mtx --ones -o x.csv --method cg --preview cg.png
    """
    from voxwave.ops.solve.step import Solve

    A = matrix_operand(matrix, index_base)
    first = None if start is None else templated_operand(start, coordinate="none")
    return [Solve(matrix=A, start=first, **options)]
