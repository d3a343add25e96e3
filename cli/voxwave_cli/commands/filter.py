from typing import Any

import click

from voxwave.core.choices import MODES
from voxwave_cli.call import current_call
from voxwave_cli.operands import file_operand
from voxwave_cli.options import PATH, choice_option, precision_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command("filter", cls=StepCommand)
@click.option("--lowpass", metavar="F", help="Keep what is slower than this.")
@click.option("--highpass", metavar="F", help="Keep what is faster.")
@click.option("--bandpass", metavar="F1,F2", help="Keep what lies between.")
@click.option("--bandstop", metavar="F1,F2", help="Remove what lies between.")
@click.option(
    "--transition", metavar="F|F,F2", help="The edges' width.  [default: the lowest edge / 5]"
)
@click.option(
    "--design",
    metavar="NAME:N",
    help="Recursive: butter:N, cheby1:N:RIPPLE, bessel:N or ellip:N:RIPPLE:STOP.",
)
@click.option("--notch", metavar="LIST", help="Instead, remove these frequencies.")
@click.option("--quality", type=float, help="A notch's frequency over its width.  [default: 30]")
@click.option("--sos", type=PATH, metavar="FILE", help="Instead, apply second-order sections.")
@click.option("--causal", is_flag=True, help="Run a recursive filter forwards only.")
@click.option("--kernel", type=PATH, metavar="FILE", help="Instead, convolve with these weights.")
@click.option("--correlate", is_flag=True, help="Do not flip them.")
@click.option("--lags", is_flag=True, help="Correlate at every shift, with the lag as coordinate.")
@click.option(
    "--axis",
    "--axes",
    "axes",
    metavar="AXES",
    help="Filter along these.  [default: time, or the signal axes]",
)
@choice_option("--mode", MODES[:-1], "What lies outside the array.")
@click.option("--cval", default=0.0, show_default=True, help="The value for --mode constant.")
@precision_option
def filter_command(kernel: str | None, sos: str | None, **options: Any) -> Steps:
    """Keep or remove a band of frequencies, or apply any kernel.

    F is a frequency such as 50Hz, a period such as 30h or 2um, or a number of cycles a sample.
    Band filters have zero phase, half gain at F, and are 80 dB down beyond the transition.
    --design, --notch and --sos are recursive, and run forwards and back unless --causal.

    \b
    Examples:
      voxwave filter sample_data/signals/chirp.wav -o band.wav --bandpass 300Hz,1kHz
      voxwave filter sample_data/signals/hum.wav -o clean.wav --notch 50Hz
      voxwave filter sample_data/signals/hum.wav -o low.wav --lowpass 200Hz --design butter:4
      voxwave filter sample_data/beads.tif -o rows.tif --axis x --lowpass 0.2 --transition 0.2
    """
    from voxwave.data.table import container
    from voxwave.io.cache import SegmentCache
    from voxwave.ops.filter.step import Filter, Weights

    weights = None
    if kernel is not None:
        with file_operand(kernel, first_column="declared").open_with(SegmentCache()) as source:
            current_call().shared_warnings(source.warnings)
            weights = Weights.of(source.load(), source.description)
    sections: Any = None
    if sos is not None:
        with file_operand(sos, first_column="declared").open_with(SegmentCache()) as source:
            current_call().shared_warnings(source.warnings)
            sections = container(source.load(), source.description)
    return [Filter(kernel=weights, sos=sections, **options)]
