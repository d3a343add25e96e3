from typing import Any

import click

from voxwave_cli.operands import given, templated_operand
from voxwave_cli.options import precision_option, skipping_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand, is_light=True)
@click.option("--expr", required=True, metavar="TEXT", help="What to work out, as in 'x - 100'.")
@click.option(
    "--with",
    "files",
    multiple=True,
    metavar="NAME=FILE",
    help="Another array. FILE may be a template, as in 'masks/{stem}.tif'.",
)
@skipping_option
@precision_option
def calc(files: tuple[str, ...], **options: Any) -> Steps:
    """Work out an expression, value by value.

    x is the step's input, and input the chain's; x["GFP"] and x[0] pick a channel or a series.
    There are Python's arithmetic and comparisons, & | ~, and NumPy's usual functions. min, max,
    sum, mean, std, median, percentile and the thresholds otsu, li and triangle reduce the signal
    axes, or those named last.

    \b
    Examples:
      voxwave calc sample_data/beads.tif -o mask.tif --expr 'x > otsu(x)'
      voxwave calc sample_data/beads.tif -o rise.tif --expr 'x / percentile(x, 10, "z") - 1'
      voxwave calc sample_data/planes -o less/ --expr 'x - a' --with a=sample_data/planes/plane1.tif
    """
    from voxwave.ops.calc.step import Calc

    arrays = []
    coordinate = "none" if given("coordinate") == "none" else None
    for text in files:
        name, _, file = text.partition("=")
        if not file:
            raise click.UsageError(f"--with takes NAME=FILE, as in dark=dark.tif, not {text!r}")
        arrays.append((name.strip(), templated_operand(file, coordinate=coordinate)))
    return [Calc(arrays=tuple(arrays), **options)]
