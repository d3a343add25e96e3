from typing import Any

import click

from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand, takes_dtype=False, is_light=True)
@click.option("--height", metavar="MIN|MIN,MAX", help="The least value of a peak.")
@click.option("--prominence", metavar="MIN|MIN,MAX", help="Its least rise above its higher base.")
@click.option("--min-distance", metavar="LENGTH", help="Of nearer peaks, keep the highest.")
@click.option("--width", metavar="MIN|MIN,MAX", help="Its least width, at half its prominence.")
@click.option("--top", type=int, metavar="N", help="Keep the N highest of each series.")
@click.option("--dark", is_flag=True, help="Find troughs, with values of at most --height.")
@click.option("--axis", metavar="AXIS", help="Search along this.  [default: time]")
def peaks(**options: Any) -> Steps:
    """Find the peaks of signals, and write a table of them.

    A length is a number of samples, or has a unit, as in 250ms or along a spectrum 10Hz.

    \b
    Examples:
      voxwave peaks sample_data/signals/hum.wav -o troughs.csv --dark --top 5
      voxwave peaks sample_data/signals/hum.wav -o crests.csv --min-distance 15ms --height 0
    """
    from voxwave.ops.peaks.step import FindPeaks

    return [FindPeaks(**options)]
