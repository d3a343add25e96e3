"""Writing NIfTI, whose dimensions have a fixed order and meaning."""

from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Kind, Metadata
from voxwave.core.orientation import Orientation
from voxwave.core.regions import Box
from voxwave.core.units import Quantity
from voxwave.io.contract import Writing
from voxwave.io.formats.nifti.affine import affine_of, grids_of, orientation_of
from voxwave.io.formats.nifti.header import (
    LABEL_INTENT,
    LENGTH_UNITS,
    LETTERS,
    TIME_UNITS,
    NiftiExtras,
    length_unit,
    parse_header,
)
from voxwave.io.formats.shared.gzipped import ArrayFile
from voxwave.io.formats.shared.instruments import load_library
from voxwave.io.sink import Sink

#: For the types that NIfTI lacks, one that holds them.
_STORED = {"b1": "u1", "f2": "f4"}
_COLOUR_TYPES = {3: "RGB", 4: "RGBA"}
_LONGEST_IN_VERSION_1 = 2**15 - 1
#: The number of a space that is only known to fit other files.
_ALIGNED = 2
_INTENT_FIELDS = ("intent_code", "intent_name", "intent_p1", "intent_p2", "intent_p3")
_SLICE_FIELDS = ("dim_info", "slice_start", "slice_end", "slice_code", "slice_duration")
_CIFTI_INTENTS = range(3000, 3100)


class NiftiSink(Sink):
    def __init__(self, output: Writing, description: Description) -> None:
        nibabel = load_library("nibabel", "NIfTI")
        stored = _stored_type(description)
        has_colours = _has_colours(description)
        places = _places(description.names[:-1] if has_colours else description.names)
        lengths = [1 if axis is None else description.shape[axis] for axis in places]
        axes = [None if axis is None else description.dimensions[axis] for axis in places]
        axes += [None] * (len(LETTERS) - len(axes))
        is_long = max(lengths) > _LONGEST_IN_VERSION_1
        header = (nibabel.Nifti2Header if is_long else nibabel.Nifti1Header)(endianness="<")
        header.set_data_shape(lengths)
        header.set_data_dtype(_COLOUR_TYPES[description.shape[-1]] if has_colours else stored)
        header.set_data_offset(header.single_vox_offset)
        extras = description.metadata.extras
        before = parse_header(extras.header) if isinstance(extras, NiftiExtras) else None
        self._warn_of_uneven(description, places[:4])
        self._place(header, axes[:3], before)
        _set_times(header, axes[3], before)
        _set_meaning(header, description.metadata, before)
        self._header = header
        self._order = [axis for axis in reversed(places) if axis is not None]
        if has_colours:
            self._order.append(len(description.shape) - 1)
        shape = tuple(description.shape[axis] for axis in self._order)
        self._file = ArrayFile(output, header.single_vox_offset, shape, stored)
        self.is_parallel = self._file.samples.is_parallel

    def write(self, box: Box, data: HostArray) -> None:
        turned = data.transpose(self._order)
        self._file.samples.write(tuple(box[axis] for axis in self._order), turned)

    def finish(self) -> None:
        self._file.finish(self._header.binaryblock.ljust(self._header.single_vox_offset, b"\0"))

    def close(self) -> None:
        self._file.close()

    def _warn_of_uneven(self, description: Description, places: list[int | None]) -> None:
        for axis in places:
            listed = None if axis is None else description.coordinate(axis)
            if axis is not None and listed and listed.unit and not listed.is_even:
                self.warnings += (
                    f"the positions along {description.names[axis]} are left out, "
                    "since NIfTI holds only even ones",
                )

    def _place(self, header: Any, axes: list[Axis | None], before: Any) -> None:
        """Set the size of a voxel, and the affines."""
        steps = [axis and axis.spacing for axis in axes]
        known = [step for step in steps if step and step.measures == "length"]
        orientation = next(filter(None, map(orientation_of, axes)), None)
        if orientation is None and not known:
            return
        if orientation is None and before is not None:
            # Axes that were resampled at listed positions still run as the input's did.
            orientation = orientation_of(Axis(coordinate=grids_of(before)[0]))
        if orientation is None:
            unit = known[0].unit
            if unit not in LENGTH_UNITS:
                unit = "um" if Quantity(1, unit).to("mm") < 1 else "mm"
            square = tuple(map(tuple, np.eye(3).tolist()))
            space = _ALIGNED if before is None else 0
            orientation = Orientation(square, 0, space, (0, 0, 0), (1, 1, 1), unit)
            if len(known) < len(list(filter(None, axes))):
                self.warnings += (f"NIfTI needs a spacing on each axis, so 1{unit} stands in",)
        affine = affine_of(axes, orientation)
        header["xyzt_units"] = LENGTH_UNITS[orientation.unit]
        header["pixdim"][1:4] = np.linalg.norm(affine[:3, :3], axis=0)
        if not orientation.space:
            return
        header.set_sform(affine, _ALIGNED)
        header["sform_code"] = orientation.space
        _set_qform(header, affine, orientation, before)


def _stored_type(description: Description) -> DType:
    dtype = description.dtype
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise FormatError(f"NIfTI cannot hold {dtype}; give --dtype float64, or write .npy")
    if not description.shape or not description.size:
        raise FormatError(f"NIfTI cannot hold an array of shape {description.shape}; write .npy")
    return np.dtype("<" + _STORED.get(dtype.str[1:], dtype.str[1:]))


def _has_colours(description: Description) -> bool:
    is_last = len(description.shape) > 1 and description.axes.endswith("S")
    return is_last and description.dtype == np.uint8 and description.shape[-1] in _COLOUR_TYPES


def _places(names: str) -> list[int | None]:
    """Return our axis for each of NIfTI's dimensions. Other axes than its own follow time."""
    places = [names.index(name) if name in names else None for name in LETTERS.lower()]
    others = [axis for axis in reversed(range(len(names))) if axis not in places]
    for dimension in range(LETTERS.index("T"), len(LETTERS)):
        # An unlabelled fourth axis is nearly always time.
        is_free = places[dimension] is None
        if others and is_free and (LETTERS[dimension] != "T" or names[others[0]] in "qi"):
            places[dimension] = others.pop(0)
    if others:
        raise FormatError(f"NIfTI has no room for the axes {names.upper()}; write .tif or .zarr")
    while places[-1] is None:
        places.pop()
    return places


def _set_qform(header: Any, affine: Any, orientation: Orientation, before: Any) -> None:
    """The input's second affine may lead to another space, so it moves as the first did."""
    code = orientation.space
    if before is not None and before["sform_code"]:
        if not before["qform_code"] or length_unit(before) != orientation.unit:
            return
        code = before["qform_code"]
        with suppress(ValueError), np.errstate(all="ignore"):
            moved = before.get_qform() @ np.linalg.solve(before.get_sform(), affine)
            affine = moved if np.isfinite(moved).all() and np.linalg.det(moved) else affine
    header.set_qform(affine, _ALIGNED)
    header["qform_code"] = code


def _set_times(header: Any, axis: Axis | None, before: Any) -> None:
    step = axis and axis.spacing
    if axis and step and step.measures == "time":
        unit = step.unit if step.unit in TIME_UNITS else "s"
        header["xyzt_units"] |= TIME_UNITS[unit]
        header["pixdim"][4] = step.to(unit)
        first = axis.positions(1)
        if first and first.unit and not first.calendar:
            header["toffset"] = Quantity(float(first.values[0]), first.unit).to(unit)
    elif before is not None and before["dim"][4] == header["dim"][4]:
        # A step without a unit, or one in hertz, is no spacing of ours.
        header["xyzt_units"] |= int(before["xyzt_units"]) & 0o70
        header["pixdim"][4] = before["pixdim"][4]
        header["toffset"] = before["toffset"]


def _set_meaning(header: Any, metadata: Metadata, before: Any) -> None:
    if len(metadata.scalings) > 1:
        raise FormatError("NIfTI declares one scale for all channels; read them unscaled")
    header.set_slope_inter(*(metadata.scalings[0] if metadata.scalings else (1, 0)))
    if metadata.kind is Kind.LABELS:
        header["intent_code"] = LABEL_INTENT
    if before is None:
        return
    if metadata.notes:
        header["descrip"] = before["descrip"]
    # CIFTI's meaning lies in an extension, which is not kept.
    is_own = before["intent_code"] not in (LABEL_INTENT, *_CIFTI_INTENTS)
    has_same_components = list(before["dim"][5:]) == list(header["dim"][5:])
    if metadata.kind is Kind.MEASUREMENT and is_own and has_same_components:
        for field in _INTENT_FIELDS:
            header[field] = before[field]
    if list(before["dim"][1:4]) == list(header["dim"][1:4]):
        for field in _SLICE_FIELDS:
            header[field] = before[field]
