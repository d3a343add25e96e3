"""What the commands have in common that take a matrix, and then vectors or ``--ones``."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from voxwave_cli.call import current_call
from voxwave_cli.operands import file_operand, given
from voxwave_cli.step_command import StepCommand, Steps

if TYPE_CHECKING:
    from voxwave.core.inputs import Operand


class MatrixCommand(StepCommand):
    #: What its help calls the vectors.
    vectors = "X"

    def axis_of_vectors(self, step: Any) -> int:
        """Return the axis of the matrix that is as long as they are."""
        return 0

    def stand_in(self, steps: Steps, options: dict[str, Any]) -> "Operand | None":
        from voxwave.ops.shared.sparse.options import Ones

        if options["ones"] == bool(options["inputs"] or options["from_list"]):
            raise click.UsageError(f"give {self.vectors}, a file or - for stdin; or else --ones")
        if not options["ones"]:
            return None
        if options["cuts"] or options["columns"]:
            raise click.UsageError(
                f"--slice and --columns apply to {self.vectors}; convert takes a part of MATRIX"
            )
        options["inputs"] = [given("matrix")]
        return Ones(steps[0].operands[0], self.axis_of_vectors(steps[0]))


def matrix_operand(name: str, index_base: int) -> "Operand":
    if given("device") != "gpu":  # while the matrix is read
        current_call().helpers.submit(import_module, "scipy.sparse")
    select = given("select") if given("ones") else None
    return file_operand(name, select, is_matrix=True, coordinate="none", index_base=index_base)
