import os
from typing import Any

import click

from voxwave.core.choices import AVERAGES, NORMS, SPECTRA, STORAGES, TRENDS, WINDOWS
from voxwave_cli.operands import templated_operand
from voxwave_cli.options import axes_option, choice_option, offering, precision_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@axes_option
@click.option("--inverse", is_flag=True, help="From a spectrum to its signal.")
@click.option("--real", is_flag=True, help="The signal is real: n/2+1 bins on the last axis.")
@click.option(
    "-n",
    "n",
    metavar="LENGTHS",
    help="Pad or crop, in the order of --axes; the length of a real inverse.",
)
@choice_option("--norm", NORMS, "Which direction is divided by the length.")
@choice_option("--spectrum", SPECTRA, "What to write of each value.")
@click.option("--shift", is_flag=True, help="Frequency 0 lies in the middle of the spectrum.")
@click.option(
    "--window",
    metavar=f"[{'|'.join(WINDOWS)}|kaiser:BETA]",
    shell_complete=offering(*WINDOWS, "kaiser:8"),
    help="Taper the signal first.",
)
@click.option("--detrend", is_flag=True, help="Remove the mean first.")
@click.option(
    "--trend", type=click.Choice(TRENDS), help="Remove the mean first, a line or nothing."
)
@click.option("--frame", metavar="LENGTH", help="Make a spectrogram of such frames: 256 or 20ms.")
@click.option(
    "--hop", metavar="LENGTH", help="The distance between frames.  [default: half of one]"
)
@click.option(
    "--average", type=click.Choice(AVERAGES), help="Of the frames, as Welch's method does."
)
@click.option(
    "--reference", metavar="CHANNEL|FILE", help="The other signal, for csd, coherence and transfer."
)
@click.option("--radial", is_flag=True, help="Average over rings of one frequency, into a table.")
@click.option(
    "--frequency-unit", metavar="UNIT", help="Give frequencies in cycles per this, as in d."
)
@click.option("--rate", metavar="HZ", help="Samples a second, for a table's frequencies.")
@click.option("--interleaved", is_flag=True, help="Complex values are a last axis of 2.")
@click.option(
    "--storage", type=click.Choice(STORAGES), help="With --interleaved, keep values in 16 bits."
)
@click.option(
    "--radix",
    multiple=True,
    default=["auto"],
    show_default=True,
    metavar="PLAN",
    help="One radix, as in 4; the stages in order, as in 4,5,6; or for each axis, y=4,4,8.",
)
@precision_option
def fft(reference: str | None, **options: Any) -> Steps:
    """Take the Fourier transform, of any length.

    \b
    Examples:
      voxwave fft sample_data/beads.tif -o spectrum.tif --spectrum db --shift
      voxwave fft sample_data/signals/chirp.wav -o spectrum.csv --real --spectrum magnitude
      voxwave fft sample_data/signals/chirp.wav -o frames.npy --real --frame 256 --window hann
      voxwave fft sample_data/signals/chirp.wav --real --frame 256 --spectrum psd --average mean
      voxwave fft sample_data/beads.tif -o rows.npy --axes x --radix 4,4,8
    """
    from voxwave.ops.fft.step import Fft

    return [Fft(**options, reference=_channel_or_file(reference), widens=True)]


def _channel_or_file(given: str | None) -> Any:
    if given is None:
        return None
    if given.removeprefix("-").isdecimal():
        return int(given)
    is_file = given == "-" or "{" in given or (os.path.exists(given) and not given.isidentifier())
    return templated_operand(given) if is_file else given
