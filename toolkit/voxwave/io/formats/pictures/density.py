"""The spacing in a picture's header, unless it describes a screen or a printer."""

from voxwave.core.units import Quantity, declared_spacing

INCH = 0.0254
CENTIMETRE = 0.01
METRE = 1.0
#: In dots an inch. Nothing that is measured in so large pixels is saved as a picture.
_COARSEST = 10
_FINEST_SCREEN = 1200


def spacing_of(dots: int, metres: float) -> Quantity | None:
    """Return the size of a pixel, where a whole number of them in this length was measured."""
    from voxwave.io.formats.tiff.resolution import is_calibration

    dots_an_inch = dots * INCH / metres
    # A program that thinks in dots an inch has rounded or cut them to the header's unit.
    if abs(round(dots_an_inch) * metres / INCH - dots) < 1 and dots_an_inch <= _FINEST_SCREEN:
        dots_an_inch = round(dots_an_inch)
    if dots_an_inch < _COARSEST or not is_calibration(dots_an_inch):
        return None
    microns = f"{metres * 1e6 / dots:.12g}"
    # Drawing programs export at any coarse resolution, but seldom at one of round pixels.
    if dots_an_inch <= _FINEST_SCREEN and not microns.isdigit():
        return None
    return declared_spacing(microns, "um", "length")
