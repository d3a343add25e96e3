from typing import Any

import click

from voxwave_cli.call import current_call
from voxwave_cli.operands import file_operand, given
from voxwave_cli.options import PATH, precision_option
from voxwave_cli.step_command import StepCommand, Steps


@click.command(cls=StepCommand)
@click.option(
    "--psf",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="The image of a point. Give it once, or once per channel.",
)
@click.option("--sigma", metavar="WIDTHS", help="Or a Gaussian: 2, or z=0.4um,y=0.1um,x=0.1um.")
@click.option(
    "--optics",
    multiple=True,
    metavar="VALUES",
    help="Or wide-field optics: na=1.4,wavelength=520nm,index=1.515.",
)
@click.option("--iterations", default=20, show_default=True, metavar="N", help="How many rounds.")
@click.option(
    "--no-accelerate", "is_plain", is_flag=True, help="Use the plain iteration, with no momentum."
)
@click.option(
    "--background",
    default="0",
    show_default=True,
    metavar="LEVELS",
    help="The camera's offset, or one per channel.",
)
@click.option(
    "--psf-background",
    metavar="LEVELS",
    help="The same for --psf.  [default: measured in its corners]",
)
@click.option("--axes", metavar="AXES", help="As in yx or 0,-1.  [default: the signal axes]")
@precision_option
def deconvolve(psf: tuple[str, ...], optics: Any, is_plain: bool, **options: Any) -> Steps:
    """Undo a known blur, by Richardson-Lucy iteration.

    The PSF is centred, normalised and resampled to the image's spacing. What lies outside the
    image is taken as unknown. --preview shows the fit of each round.

    \b
    Examples:
      voxwave deconvolve sample_data/beads.tif -o sharp.tif --sigma 0.15um --background 40
      voxwave deconvolve sample_data/beads.tif -o rl.tif --optics na=1.2,wavelength=520nm,index=1.33
    """
    from voxwave.io.cache import SegmentCache
    from voxwave.io.formats.tiff.opening import NO_Z_STEP
    from voxwave.ops.deconvolve.step import Deconvolve, GivenPsf

    psfs = []
    for name in psf:
        operand = file_operand(name, first_column="declared", missing=None)
        with operand.open_with(SegmentCache()) as source:
            one = GivenPsf.of(source.load(), source.description)
            if source.format.name == "mat" and one.axes == "QQQ" and min(one.shape) > 1:
                first, second, third = one.shape
                one = one._replace(may_end_in_z=first == second or second != third)
            warnings = [text for text in source.warnings if NO_Z_STEP not in text]
            if len(warnings) < len(source.warnings):
                one = one.without_spacing("Z")
                if given("spacing") is None:
                    warnings.append(f"{name}: {NO_Z_STEP}, so it is taken to have the input's")
            current_call().shared_warnings(tuple(warnings))
            psfs.append(one)
    return [
        Deconvolve(
            psf=tuple(psfs) or None,
            optics=optics or None,
            accelerate=not is_plain,
            is_traced=given("preview") is not None,
            **options,
        )
    ]
