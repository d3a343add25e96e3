"""The filter step: its parameters, and the kernel that they make for one input."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from voxwave.core.axes import axis_names, chosen_axes
from voxwave.core.choices import BANDS, MODES
from voxwave.core.columns import Column
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, require_numbers, result_type
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.pairing import is_same_step
from voxwave.core.passes import InTurn
from voxwave.core.regions import Shape
from voxwave.core.step import BoundStep
from voxwave.core.units import Quantity
from voxwave.ops.filter.bands import band_taps, edges_in_cycles, parse_frequency
from voxwave.ops.filter.bound import BoundConvolve
from voxwave.ops.filter.designs import (
    BoundRecursive,
    Design,
    Sections,
    notch_sections,
    parse_design,
    parse_quality,
    parse_sections,
    require_stable,
)
from voxwave.ops.filter.lags import Extend, head_start
from voxwave.ops.shared.options import AxisKeys, Flag, Precision, Real, StepWithOptions, one_of
from voxwave.ops.shared.recursion.recurrence import MOST_SECTIONS


class Weights(NamedTuple):
    """A kernel as a value, so that calls with the same one share their binding."""

    shape: Shape
    axes: str
    spacing: tuple[Quantity | None, ...]
    doubles: bytes
    #: Its axes, if one lists its positions or runs backwards. Those keep calls from sharing.
    dimensions: tuple[Axis, ...] = ()

    @classmethod
    def of(cls, values: Any, description: Description) -> Self:
        require_numbers(values.dtype)
        if values.dtype.kind == "c":
            raise DTypeError("the kernel must be real; filter with each of its parts in turn")
        if not values.size or not values.ndim or not np.isfinite(values).all():
            raise ParameterError("the kernel needs one or more taps, all of them finite")
        axes = description.dimensions
        is_placed = any(isinstance(one.coordinate, Column) or one.direction < 0 for one in axes)
        doubles = values.astype(np.float64).tobytes()
        return cls(values.shape, description.axes, description.spacing, doubles, axes * is_placed)


def _frequencies(name: str, given: Any) -> tuple[Quantity, ...]:
    if isinstance(given, str):
        given = given.split(",")
    elif isinstance(given, Quantity) or not isinstance(given, Iterable):
        given = [given]
    if not (found := tuple(parse_frequency(name, one) for one in given)):
        raise ParameterError(f"{name} needs a frequency")
    return found


def _edges(band: str, given: Any) -> tuple[Quantity, ...]:
    edges = _frequencies(band, given)
    if len(edges) != (2 if band.startswith("band") else 1):
        raise ParameterError(
            "a band takes two edges, as in 1Hz,40Hz; a low or a high pass takes one"
        )
    return edges


Edges = Annotated[tuple[Quantity, ...], _edges]
Frequencies = Annotated[tuple[Quantity, ...], _frequencies]
_USUAL_QUALITY = 30


@dataclass(frozen=True, kw_only=True)
class Filter(StepWithOptions):
    lowpass: Edges | None
    highpass: Edges | None
    bandpass: Edges | None
    bandstop: Edges | None
    transition: Frequencies | None
    design: Annotated[Design, parse_design] | None = None
    notch: Frequencies | None = None
    quality: Annotated[float, parse_quality] | None = None
    sos: Annotated[Sections, parse_sections] | None = None
    causal: Flag = False
    kernel: Weights | None
    correlate: Flag
    lags: Flag = False
    axes: AxisKeys | None
    mode: Annotated[str, one_of(MODES[:-1])]
    cval: Real
    precision: Precision | None
    mixes_values = True

    def check(self) -> None:
        kinds = (*BANDS, "notch", "sos", "kernel")
        if sum(getattr(self, name) is not None for name in kinds) != 1:
            listed = ", ".join(f"--{name}" for name in kinds[:-1])
            raise ParameterError(f"give exactly one of {listed} and --kernel")
        band = self.band
        has_edges = self.mode != MODES[0] or self.cval
        for is_wrong, message in (
            (self.kernel and self.transition, "--transition is for a band, and not for --kernel"),
            (self.design and not band, "--design needs a band, such as --lowpass"),
            (self.lags and not self.kernel, "--lags needs --kernel"),
            (self.lags and has_edges, "--lags takes neither --mode nor --cval"),
            (self.quality and not self.notch, "--quality needs --notch"),
            (
                self.causal and not self._is_recursive,
                "--causal needs a recursive filter: --design, --notch or --sos",
            ),
            (
                self._is_recursive and (self.transition or self.correlate or has_edges),
                "a recursive filter takes neither --transition, --correlate, --mode nor --cval",
            ),
            (
                band and len(self.transition or ()) > len(getattr(self, band)),
                "--transition takes one width, or one for each edge",
            ),
            (
                len(self.notch or ()) > MOST_SECTIONS,
                f"--notch takes at most {MOST_SECTIONS} frequencies",
            ),
        ):
            if is_wrong:
                raise ParameterError(message)

    @property
    def _is_recursive(self) -> bool:
        return bool(self.design or self.notch or self.sos)

    @property
    def band(self) -> str | None:
        """This is the name of the option that gave edges, if one did."""
        return next((band for band in BANDS if getattr(self, band)), None)

    def bind(self, source: Description, *others: Description) -> BoundStep:
        dtype = result_type(source.dtype, self.precision)
        if self._is_recursive:
            return self._recursive(source, dtype)
        if self.lags and self.kernel:
            return self._at_all_lags(self.kernel, source)
        warnings: dict[str, str] = {}
        if self.kernel:
            axes, weights = self._placed(self.kernel, source)
            _require_same_spacing(self.kernel, source, self._lies_on(self.kernel, source, axes))
        else:
            axes = [source.line_axis(self.axes, "a band filter")]
            band = str(self.band)
            weights = band_taps(
                band, getattr(self, band), self.transition, source, axes[0], warnings
            )
        # Even kernels are centred as in SciPy. Then it is a correlation.
        weights = np.pad(weights, [(0, 1 - length % 2) for length in weights.shape])
        source.require_even(axes)
        source.require_no_mixing(axes, self.axes is not None)
        return BoundConvolve(
            source,
            dtype,
            axes,
            weights if self.correlate else np.flip(weights),
            self.mode,
            self.cval,
            warnings,
            self.band,
        )

    def _at_all_lags(self, kernel: Weights, source: Description) -> InTurn:
        axis = source.line_axis(self.axes, "--lags")
        source.require_even([axis])
        taps = math.prod(kernel.shape)
        if taps != max(kernel.shape) or not source.shape[axis]:
            raise ShapeError(
                f"--lags needs samples, and a kernel of one series, not of shape {kernel.shape}; "
                "take one with convert --columns or --slice"
            )
        long = kernel.shape.index(taps)
        _require_same_spacing(kernel, source, {long: axis})
        ours = source.dimensions[axis]
        theirs = Axis("T", Grid.of(kernel.spacing[long]))
        theirs = kernel.dimensions[long] if kernel.dimensions else theirs
        Description((taps,), source.dtype, (theirs,)).require_even([0])
        is_turned = theirs.coordinate and theirs.direction != ours.direction
        doubles = np.frombuffer(kernel.doubles)[:: -1 if is_turned else 1].tobytes()
        line = Weights((taps,), "Q", (None,), doubles)
        plain = replace(
            self, kernel=line, lags=False, correlate=True, mode="constant", axes=(axis,)
        )
        return InTurn([Extend(axis, taps, head_start(ours, theirs)), plain], source)

    def _recursive(self, source: Description, dtype: DType) -> BoundRecursive:
        axis = source.line_axis(self.axes, "a recursive filter")
        source.require_even([axis])
        if self.design:
            cycles = edges_in_cycles(getattr(self, str(self.band)), source, axis)
            sections = self.design.sections(str(self.band), sorted(cycles))
        elif self.notch:
            cycles = edges_in_cycles(tuple(dict.fromkeys(self.notch)), source, axis)
            sections = notch_sections(cycles, self.quality or _USUAL_QUALITY)
        else:
            sections = np.array(self.sos)
        require_stable(sections, self.causal)
        return BoundRecursive(source, dtype, axis, sections, self.causal)

    def _goes_by_labels(self, kernel: Weights, source: Description) -> bool:
        return self.axes is None and set(kernel.axes) <= set(source.axes) - {"Q", "I", "T", "C"}

    def _lies_on(self, kernel: Weights, source: Description, axes: list[int]) -> dict[int, int]:
        """Return the input's axis for each axis of the kernel that has several taps."""
        if self._goes_by_labels(kernel, source):
            axes = [source.axes.index(label) for label in kernel.axes]
        long = [own for own, length in enumerate(kernel.shape) if length > 1]
        if len(axes) == len(kernel.shape):
            return {own: axes[own] for own in long}
        return dict(zip(long, axes, strict=False))

    def _placed(self, kernel: Weights, source: Description) -> tuple[list[int], Any]:
        """Return the axes that the kernel lies on, in array order, and its weights."""
        weights = np.frombuffer(kernel.doubles).reshape(kernel.shape)
        if self._goes_by_labels(kernel, source):
            axes = [source.axes.index(label) for label in kernel.axes]
            return sorted(axes), weights.transpose(np.argsort(axes))
        axes = chosen_axes(self.axes, source.axes)
        if weights.ndim > len(axes):  # as for taps that were saved as one row
            weights = np.atleast_1d(weights.squeeze())
        if self.axes is None and weights.ndim == len(source.shape):
            axes = list(range(weights.ndim))
        if weights.ndim > len(axes) or (self.axes and weights.ndim < len(axes)):
            raise ShapeError(
                f"a kernel of shape {kernel.shape} does not fit the axes "
                f"{''.join(source.axes[a] for a in axes)}; choose its axes with --axes"
            )
        longer = source.signal_axes(self.axes)
        if weights.ndim <= len(longer) < len(axes):
            axes = longer
        return axes[len(axes) - weights.ndim :], weights


def _require_same_spacing(kernel: Weights, source: Description, axes: dict[int, int]) -> None:
    differences = []
    steps = []
    cuts = []
    as_it_is = []
    for own, axis in axes.items():
        theirs = kernel.spacing[own]
        ours = source.spacing[axis]
        name = axis_names(kernel.axes)[own]
        if not theirs or not ours or is_same_step(ours, theirs):
            continue
        differences.append(f"{theirs} against {ours} along {source.names[axis]}")
        as_it_is.append(f"{source.names[axis]}={theirs}")
        if theirs.measures == ours.measures:
            steps.append(f"{name}={ours}")
            # The new grid starts at the first tap, and must pass through the middle one.
            ratio = ours.to(theirs.unit) / theirs.value
            middle = (kernel.shape[own] - 1) / 2
            if first := math.floor(middle - math.floor(middle / ratio + 1e-6) * ratio + 1e-3):
                cuts.append(f"{name}={first}:")
    if not differences:
        return
    resample = f"interp KERNEL --step {','.join(steps)}"
    resample += f" --slice {','.join(cuts)}" if cuts else ""
    resample = f"resample the kernel with {resample} and restore its sum with calc, or "
    raise ShapeError(
        f"the kernel's spacing is not the input's: {', '.join(differences)}; "
        f"{resample if steps else ''}apply it as it is with --spacing {','.join(as_it_is)}"
    )
