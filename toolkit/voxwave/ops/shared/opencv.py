"""Whether OpenCV is worth its import, for work that NumPy can do too, with the same result."""

import sys

_IMPORT_SECONDS = 0.04


def is_worth_importing(seconds_saved: float) -> bool:
    return "cv2" in sys.modules or seconds_saved > _IMPORT_SECONDS
