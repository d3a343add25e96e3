"""ScanImage's stacks, whose frames tifffile does not sort into volumes.

Channels vary fastest, then the frames of a slice, then the slices, each volume ending in the frames
that were taken while the focus flew back.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.core.units import Quantity, declared_spacing
from voxwave.io.formats.tiff.library import tifffile


class _Settings:
    def __init__(self, tiff: Any) -> None:
        self._fields = (tiff.scanimage_metadata or {}).get("FrameData") or {}
        if self._fields:
            return
        # Before 2016 the settings stand in a tag, among other text.
        for text in tiff.pages.first.software, tiff.pages.first.description:
            with suppress(Exception):
                self._fields |= tifffile.matlabstr2py(text)

    def __call__(self, *endings: str, usual: Any = None) -> Any:
        """Return the first setting that ends so, since names start differently in each version."""
        found = (
            value
            for end in endings
            for key, value in self._fields.items()
            if key.endswith(f".{end}")
        )
        return next((value for value in found if value is not None and np.size(value)), usual)

    @property
    def slices(self) -> int:
        if not self("hStackManager.enable", usual=True):
            return 1
        return max(int(self("actualNumSlices", "numSlices", "stackNumSlices", usual=1)), 1)


def sort_into_volumes(tiff: Any, series: Any) -> tuple[Any, list[str]]:
    """Return the frames as volumes, slices and channels, and warnings about those left out."""
    settings = _Settings(tiff)
    saved = settings("channelSave", "channelsSave")
    if saved is None:
        return series, []
    channels = int(np.size(saved))
    slices = settings.slices
    pages = list(series)
    frames, flyback = _frame_counts(settings)
    used = slices * frames * channels
    each = used + flyback * channels
    if len(pages) < used:  # The stack was stopped early.
        slices = len(pages) // (frames * channels)
        used = each = slices * frames * channels
    if not used:
        return series, []
    volumes = (len(pages) - used) // each + 1
    rest = len(pages) - volumes * each
    warnings = []
    if rest > 0:
        warnings.append(f"its last {rest} frames make no whole volume, and are left out")
    kept = [
        page for start in range(0, volumes * each, each) for page in pages[start : start + used]
    ]
    counts = volumes, slices, frames, channels
    letters = "TZRC" if volumes > 1 else "RZTC"
    lengths = {letter: n for letter, n in zip(letters, counts, strict=True) if n > 1}
    axes = "".join(lengths) + series.keyframe.axes
    shape = (*lengths.values(), *series.keyframe.shape)
    return tifffile.TiffPageSeries(kept, shape, series.dtype, axes, kind="scanimage"), warnings


def _frame_counts(settings: _Settings) -> tuple[int, int]:
    """Return the frames that are saved of each slice, and the flyback frames of each volume."""
    slices = settings.slices
    if slices == 1:
        return 1, 0
    if not settings("hFastZ.enable", "fastZEnable"):
        taken = settings("framesPerSlice", "acqNumFrames", usual=1)
        averaged = max(settings("logAverageFactor", "acqNumAveragedFrames", usual=1), 1)
        frames = taken // averaged if math.isfinite(taken) else 1
        return max(int(frames), 1), 0
    frames = settings("numFramesPerVolume", usual=slices) // slices
    with_flyback = settings("numFramesPerVolumeWithFlyback")
    if with_flyback is not None:
        flyback = max(with_flyback - slices * frames, 0)
    elif settings("discardFlybackFrames", "fastZDiscardFlybackFrames", usual=True):
        flyback = settings("numDiscardFlybackFrames", "fastZNumDiscardFrames", usual=0)
    else:
        flyback = 0
    return max(int(frames), 1), int(flyback)


def spacings(tiff: Any, page: Any) -> dict[str, Quantity | None]:
    settings = _Settings(tiff)
    found = {}
    steps = np.unique(np.abs(np.diff(np.ravel(settings("hStackManager.zs", usual=[])))).round(6))
    if len(steps) == 0:
        step = settings("actualStackZStepSize", "stackZStepSize")
    else:
        step = steps[0] if len(steps) == 1 else None
    found["z"] = step and declared_spacing(abs(step), "um", "length")
    if settings.slices == 1:
        period = settings("scanFramePeriod", usual=0) * settings("logAverageFactor", usual=1)
        found["t"] = declared_spacing(period, "s", "time")
    elif settings("hFastZ.enable") and (rate := settings("scanVolumeRate")):
        found["t"] = declared_spacing(1 / rate, "s", "time")
    corners = np.array(settings("imagingFovUm", usual=[]), float)
    if corners.shape == (4, 2) and not settings("mroiEnable"):
        for name, side, count in (
            ("x", corners[1], page.imagewidth),
            ("y", corners[3], page.imagelength),
        ):
            found[name] = declared_spacing(
                f"{np.hypot(*(side - corners[0])) / count:.12g}", "um", "length"
            )
    return {name: step or None for name, step in found.items()}
