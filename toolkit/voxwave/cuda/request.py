"""``--device`` as given. Quick to import, so that a GPU can start while NumPy loads."""

import re
from typing import NamedTuple

from voxwave.core.errors import ParameterError
from voxwave.cuda import driver

# From this much input, filters and transforms nearly always go to the GPU.
_LIKELY_BYTES = 3 * 2**28
#: A GPU is shared with one more process for each so many inputs, which pay for its context.
FILES_A_GPU_COPY = 40


class DeviceRequest(NamedTuple):
    #: auto, cpu or gpu.
    kind: str
    number: int = 0
    #: Whether that number was given.
    is_numbered: bool = False


def parse_device(text: str) -> DeviceRequest:
    """Read auto, cpu, gpu or gpu:N."""
    match = re.fullmatch(r"(auto|cpu|gpu)|gpu:([0-9]{1,4})", text.strip().lower())
    if not match:
        raise ParameterError(f"the device must be auto, cpu, gpu or gpu:N, not {text!r}")
    return DeviceRequest(match[1] or "gpu", int(match[2] or 0), match[2] is not None)


def start_early(request: DeviceRequest, size: int) -> bool:
    """Start the GPU in the background if it is asked for, or if auto is likely to take it.

    ``size`` is that of the largest input.
    """
    is_likely = request.kind == "gpu" or (request.kind == "auto" and size >= _LIKELY_BYTES)
    if is_likely:
        driver.start_context(request.number)
    return is_likely
