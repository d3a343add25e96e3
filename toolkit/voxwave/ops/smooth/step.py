"""The steps of smooth and separable: their options, and the taps that those make."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.blocks import to_host
from voxwave.core.choices import MODES
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.passes import InTurn
from voxwave.core.step import BoundStep
from voxwave.core.units import Quantity, parse_real
from voxwave.ops.shared.edges.folding import fold
from voxwave.ops.shared.options import Widths, per_axis
from voxwave.ops.shared.separable.bound import BoundFilter, bind_stages
from voxwave.ops.shared.separable.stage import Stage
from voxwave.ops.shared.separable.steps import GaussianFilter, SeparableFilter, sigma_in_samples
from voxwave.ops.smooth.finishing import Finished
from voxwave.ops.smooth.savgol import HIGHEST_DEGREE, Fit, Savgol, parse_fit

#: A kernel for each axis. None leaves an axis as it is.
Taps = PerAxis[tuple[float, ...] | None]
_ORDERS = "a derivative's order must be 0, 1 or 2, or with --savgol at most its degree"


def _kernel(given: Any) -> tuple[float, ...]:
    listed = given.split(",") if isinstance(given, str) else to_host(given)
    if not hasattr(listed, "__len__") or np.asarray(listed, dtype=object).ndim != 1:
        raise ParameterError("taps must be a list of numbers, such as 1,2,1")
    if np.iscomplexobj(listed):
        raise ParameterError("taps must be real numbers")
    taps = tuple(parse_real("each tap", tap) for tap in listed)
    if len(taps) % 2 == 0:
        raise ParameterError(
            f"there must be an odd number of taps, to have a centre, not {len(taps)}"
        )
    if not all(map(math.isfinite, taps)):
        raise ParameterError("taps must be finite")
    return taps


def _same_taps(_: str, given: Any) -> Taps:
    return given if isinstance(given, PerAxis) else PerAxis("taps", (_kernel(given),))


def _taps_per_axis(_: str, given: Any) -> Taps:
    if isinstance(given, PerAxis):
        return given
    if isinstance(given, str) or not hasattr(given, "__iter__"):
        given = [given]
    elif not isinstance(given, Mapping):
        listed = list(to_host(given))
        given = [listed] if all(map(_is_number, listed)) else listed
    return PerAxis.parse("taps", given, lambda one: None if one is None else _kernel(one))


def _is_number(item: Any) -> bool:
    return hasattr(item, "__float__") and not getattr(item, "ndim", 0)


def _order(name: str, given: Any) -> int:
    order = parse_real(name, given)
    if order not in range(HIGHEST_DEGREE + 1):
        raise ParameterError(f"{_ORDERS}, not {given}")
    return int(order)


@dataclass(frozen=True, kw_only=True)
class Smooth(GaussianFilter):
    """A Gaussian or a derivative of one; or else the same given taps on each axis."""

    sigma: Widths | None
    taps: Annotated[Taps, _same_taps] | None
    derivative: Annotated[PerAxis[int], per_axis(_order)] | None
    savgol: Annotated[Fit, parse_fit] | None = None

    def check(self) -> None:
        if sum(one is not None for one in (self.sigma, self.taps, self.savgol)) != 1:
            raise ParameterError("give either --sigma or --taps, or else --savgol")
        if self.savgol and (self.nan in ("ignore", "fill") or self.mode == "normalize"):
            raise ParameterError(
                "--savgol needs whole windows, so it takes neither --mode normalize nor --nan; "
                "first fill gaps with interp --nan fill"
            )
        if not self.savgol and self.derivative and max(self.derivative.values, default=0) > 2:
            raise ParameterError(_ORDERS)
        if self.taps and self.derivative:
            raise ParameterError("--derivative needs --sigma; it cannot be combined with --taps")
        super().check()

    def bind(self, source: Description, *others: Description) -> BoundStep:
        if not self.savgol or not source.size:
            return self._convolved(source)
        orders = source.assigned(self.derivative, self.axes) if self.derivative else {}
        axes = sorted({*source.signal_axes(self.axes), *(a for a in orders if orders[a])})
        source.require_no_mixing(axes, self.axes is not None)
        if not self.cval:  # derivatives go first, and remove an offset before it is rounded
            axes.sort(key=lambda axis: not orders.get(axis))
        mode = None if self.mode == MODES[0] else self.mode
        fits = [
            Savgol(self.savgol, axis, orders.get(axis, 0), mode, self.cval, self.precision)
            for axis in axes
        ]
        return InTurn(fits, source)

    def _convolved(self, source: Description) -> BoundStep:
        plain = super().bind(source)
        assert isinstance(plain, BoundFilter)
        if not self.derivative or not plain.is_signed or len(plain.stages) > 1 or self.precision:
            return plain
        # A signal often rides on an offset, whose rounding in float32 would swamp its slope.
        dtype = plain.output.dtype
        stages = list(plain.stages)
        wide = np.promote_types(dtype, np.float64)
        inner = bind_stages(source, wide, stages, self.cval, plain.nan, plain.known_warnings)
        return plain if wide == dtype else Finished(inner, dtype, stages[0].axis, None)

    def _is_weightless(self) -> bool:
        if self.taps:
            return _sum_to_zero(self.taps)
        return self.derivative is not None and any(self.derivative.values)

    def _names_axes(self) -> bool:
        return self.axes is not None or self.sigma is None or not self.sigma.is_for_all

    def _stages(self, source: Description, warnings: dict[str, str]) -> list[Stage]:
        if self.taps:
            return _convolutions(self, self.taps, source)
        assert self.sigma
        sigmas = source.assigned(self.sigma, self.axes)
        orders = source.assigned(self.derivative, self.axes) if self.derivative else {}
        units = {sigma.unit for sigma in sigmas.values() if sigma.value}
        stages = []
        for axis in sorted(sigmas | orders):
            order = orders.get(axis, 0)
            given = sigmas.get(axis, Quantity(0))
            if given == Quantity(0) and len(units) == 1:  # a derivative follows the other axes
                given = Quantity(0, *units)
            sigma, step = sigma_in_samples(given, source, axis, order > 0)
            (taps,) = self._taps(source, axis, sigma, (order,))
            if order:
                self._warn_of_truncation(warnings)
            if order or len(taps) > 1:
                step *= source.dimensions[axis].direction
                stages.append(Stage(source.shape, axis, self.mode, taps / step**order))
        return stages


@dataclass(frozen=True, kw_only=True)
class Separable(SeparableFilter):
    """True convolution, with given taps for each axis."""

    taps_per_axis: Annotated[Taps, _taps_per_axis]

    def _is_weightless(self) -> bool:
        return _sum_to_zero(self.taps_per_axis)

    def _names_axes(self) -> bool:
        return True

    def _stages(self, source: Description, warnings: dict[str, str]) -> list[Stage]:
        return _convolutions(self, self.taps_per_axis, source)


def _sum_to_zero(kernels: Taps) -> bool:
    return any(
        abs(math.fsum(taps)) <= 1e-7 * math.fsum(map(abs, taps)) for taps in kernels.values if taps
    )


def _convolutions(step: SeparableFilter, kernels: Taps, source: Description) -> list[Stage]:
    shape = source.shape
    return [
        Stage(shape, axis, step.mode, fold(np.array(taps[::-1]), shape[axis], step.mode))
        for axis, taps in kernels.assign(source.axes, step.axes).items()
        if taps
    ]
