"""ScanImage's stacks, whose frames tifffile does not sort into volumes.

Channels vary fastest, then the frames of a slice, then the slices, each volume ending in the frames
that were taken while the focus flew back.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import tifffile

from voxwave.core.units import Quantity, declared_spacing


class _Settings:
    def __init__(self, tiff: Any) -> None:
        self._fields = (tiff.scanimage_metadata or {}).get("FrameData") or {}
        for text in (
            () if self._fields else (tiff.pages.first.software, tiff.pages.first.description)
        ):
            with suppress(Exception):  # before 2016 they stand in a tag, among other text
                self._fields |= tifffile.matlabstr2py(text)

    def __call__(self, *endings: str, usual: Any = None) -> Any:
        """The first that is set. The start of a name changes from version to version."""
        found = (
            value
            for end in endings
            for key, value in self._fields.items()
            if key.endswith(f".{end}")
        )
        return next((value for value in found if value is not None and np.size(value)), usual)

    @property
    def slices(self) -> int:
        is_on = self("hStackManager.enable", usual=True)
        return (
            max(int(self("actualNumSlices", "numSlices", "stackNumSlices", usual=1)), 1)
            if is_on
            else 1
        )


def sorted_series(tiff: Any, series: Any) -> tuple[Any, list[str]]:
    """And the warnings."""
    settings = _Settings(tiff)
    if (saved := settings("channelSave", "channelsSave")) is None:
        return series, []
    channels = int(np.size(saved))
    slices = settings.slices
    pages = list(series)
    is_fast = bool(settings("hFastZ.enable", "fastZEnable"))
    frames = settings("framesPerSlice", "acqNumFrames", usual=1)
    flyback = 0
    frames = (
        frames // max(settings("logAverageFactor", "acqNumAveragedFrames", usual=1), 1)
        if math.isfinite(frames)
        else 1
    )
    if is_fast and slices > 1:
        frames = settings("numFramesPerVolume", usual=slices) // slices
        with_flyback = settings("numFramesPerVolumeWithFlyback")
        discards = settings("discardFlybackFrames", "fastZDiscardFlybackFrames", usual=True)
        flyback = (
            settings("numDiscardFlybackFrames", "fastZNumDiscardFrames", usual=0) if discards else 0
        )
        flyback = flyback if with_flyback is None else max(with_flyback - slices * frames, 0)
    frames = max(int(frames), 1) if slices > 1 else 1
    used = slices * frames * channels
    notes = []
    each = used + int(flyback) * channels
    if len(pages) < used:  # a stack that was stopped
        slices = len(pages) // (frames * channels)
        used = each = slices * frames * channels
    if not used:
        return series, []
    volumes = (len(pages) - used) // each + 1
    if (rest := len(pages) - volumes * each) > 0:
        notes.append(f"its last {rest} frames make no whole volume, and are left out")
    kept = [
        page for start in range(0, volumes * each, each) for page in pages[start : start + used]
    ]
    axes = "TZRC" if volumes > 1 else "RZTC"
    shape = (volumes, slices, frames, channels, *series.keyframe.shape)
    return tifffile.TiffPageSeries(
        kept, shape, series.dtype, axes + series.keyframe.axes, kind="scanimage"
    ), notes


def spacings(tiff: Any, page: Any) -> dict[str, Quantity | None]:
    settings = _Settings(tiff)
    found = {}
    steps = np.unique(np.abs(np.diff(np.ravel(settings("hStackManager.zs", usual=[])))).round(6))
    step = (
        steps[0]
        if len(steps) == 1
        else None
        if len(steps)
        else settings("actualStackZStepSize", "stackZStepSize")
    )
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
