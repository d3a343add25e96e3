"""The filter steps: their parameters, and how those become taps on the axes of an input."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.axes import AxisKey, PerAxis
from voxwave.core.choices import KERNELS, MODES, NAN_POLICIES, check_choice
from voxwave.core.description import Description
from voxwave.core.dtypes import result_type
from voxwave.core.errors import ParameterError
from voxwave.core.limits import WIDEST_SIGMA
from voxwave.core.step import Step
from voxwave.core.units import Quantity
from voxwave.ops.shared.edges.folding import fold
from voxwave.ops.shared.separable.bound import BoundFilter, bind_stages
from voxwave.ops.shared.separable.gaussian import gaussian_taps
from voxwave.ops.shared.separable.stage import Stage

# SciPy's derivative taps grow as 1 / σ², without bound.
_NARROWEST_SAMPLED = 1e-15


@dataclass(frozen=True, kw_only=True)
class _Filter(Step):
    axes: tuple[AxisKey, ...] | None
    mode: str
    cval: float
    #: None leaves it to the input: ``ignore`` if that declares a nodata value.
    nan: str | None
    precision: str | None
    mixes_values = True

    def __post_init__(self) -> None:
        check_choice("mode", self.mode, MODES)
        if self.nan is not None:
            check_choice("nan", self.nan, NAN_POLICIES)
        if self._weightless() and (self.mode == "normalize" or self.nan in ("ignore", "fill")):
            option = "--mode normalize" if self.mode == "normalize" else f"--nan {self.nan}"
            raise ParameterError(
                f"{option} divides by the sum of the taps, which is zero for a derivative and for "
                "taps that cancel; use another mode, or fill gaps first with smooth --nan fill"
            )

    def _weightless(self) -> bool:
        """Whether the taps sum to zero, so that they cannot be renormalised."""
        return False

    def _names_axes(self) -> bool:
        return self.axes is not None

    @abstractmethod
    def _stages(self, source: Description, notes: dict[str, str]) -> list[Stage]: ...

    def bind(self, source: Description, *others: Description) -> BoundFilter:
        dtype = result_type(source.dtype, self.precision)
        has_nodata = source.metadata.nodata is not None and not self._weightless()
        nan = self.nan or ("ignore" if has_nodata else "propagate")
        notes: dict[str, str] = {}
        stages = self._stages(source, notes) if source.size else []
        source.require_no_mixing([stage.axis for stage in stages], self._names_axes())
        return bind_stages(source, dtype, stages, self.cval, nan, notes)


@dataclass(frozen=True, kw_only=True)
class Separable(_Filter):
    """True convolution with given taps. None leaves an axis as it is."""

    taps: PerAxis[tuple[float, ...] | None]

    def _weightless(self) -> bool:
        return any(
            abs(math.fsum(taps)) <= 1e-7 * math.fsum(map(abs, taps))
            for taps in self.taps.values
            if taps
        )

    def _names_axes(self) -> bool:
        return True

    def _stages(self, source: Description, notes: dict[str, str]) -> list[Stage]:
        shape = source.shape
        mode = self.mode
        return [
            Stage(shape, axis, mode, fold(np.array(taps[::-1]), shape[axis], mode))
            for axis, taps in self.taps.assign(source.axes, self.axes).items()
            if taps
        ]


@dataclass(frozen=True, kw_only=True)
class _Gaussian(_Filter):
    sigma: PerAxis[Quantity]
    truncate: float
    kernel: str

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("kernel", self.kernel, KERNELS)
        if not 0 < self.truncate < math.inf:
            raise ParameterError(f"truncate must be positive and finite, not {self.truncate:g}")

    def _names_axes(self) -> bool:
        return self.axes is not None or not self.sigma.is_for_all

    def _taps(self, source: Description, axis: int, sigma: float, orders: tuple[int, ...]) -> Any:
        if max(orders) and self.kernel == "sampled" and sigma < _NARROWEST_SAMPLED:
            raise ParameterError("--kernel sampled has no derivative at sigma 0; leave it out")
        length = source.shape[axis]
        return gaussian_taps(sigma, self.truncate, orders, self.kernel, length, self.mode)

    def _note_truncation(self, notes: dict[str, str]) -> None:
        if self.truncate < 4:
            notes["truncate"] = (
                f"--truncate {self.truncate:g} cuts the kernel short, which biases derivatives; "
                "use 4 or more"
            )


@dataclass(frozen=True, kw_only=True)
class Smooth(_Gaussian):
    """A Gaussian, or a derivative of one."""

    derivative: PerAxis[int] | None

    def _weightless(self) -> bool:
        return self.derivative is not None and any(self.derivative.values)

    def _stages(self, source: Description, notes: dict[str, str]) -> list[Stage]:
        sigmas = source.assigned(self.sigma, self.axes)
        orders = source.assigned(self.derivative, self.axes) if self.derivative else {}
        units = {sigma.unit for sigma in sigmas.values() if sigma.value}
        stages = []
        for axis in sorted(sigmas | orders):
            order = orders.get(axis, 0)
            given = sigmas.get(axis, Quantity(0))
            if given == Quantity(0) and len(units) == 1:  # a derivative follows the other axes
                given = Quantity(0, *units)
            sigma, step = _in_samples(given, source, axis, order > 0)
            (taps,) = self._taps(source, axis, sigma, (order,))
            if order:
                self._note_truncation(notes)
            if order or len(taps) > 1:
                step *= source.dimensions[axis].direction
                stages.append(Stage(source.shape, axis, self.mode, taps / step**order))
        return stages


@dataclass(frozen=True, kw_only=True)
class Log(_Gaussian):
    """The Laplacian of Gaussian, over the axes whose σ is not zero."""

    scale_normalize: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(sigma.value for sigma in self.sigma.values):
            raise ParameterError("log needs a sigma above 0 on at least one axis")

    def _stages(self, source: Description, notes: dict[str, str]) -> list[Stage]:
        sigmas = {a: s for a, s in source.assigned(self.sigma, self.axes).items() if s.value}
        if not sigmas:
            raise ParameterError("log needs at least one axis to filter")
        self._note_truncation(notes)
        # Terms are added up, so 300nm on one axis and 0.3um on another must share a unit.
        units: dict[str, str] = {}
        stages = []
        for axis, given in sigmas.items():
            unit = units.setdefault(given.measures, given.unit)
            sigma, step = _in_samples(Quantity(given.to(unit), unit), source, axis, True)
            taps, curvature = self._taps(source, axis, sigma, (0, 2))
            scale = sigma**2 if self.scale_normalize else step**-2
            stages.append(Stage(source.shape, axis, self.mode, taps, curvature * scale))
        if len(units) > 1 and not self.scale_normalize:
            notes["units"] = (
                f"sigma mixes {' and '.join(units)}, so the Laplacian adds terms of different "
                "units; --scale-normalize makes them comparable"
            )
        return stages


def _in_samples(
    sigma: Quantity, source: Description, axis: int, derive: bool
) -> tuple[float, float]:
    """σ in samples, and the distance between samples in σ's unit."""
    step = source.step_in(sigma, axis) if sigma.value or derive else 1.0
    samples = sigma.value / step
    if samples > WIDEST_SIGMA:
        raise ParameterError(
            f"sigma is {samples:g} samples on axis {source.names[axis]}; "
            f"{WIDEST_SIGMA:g} is the most"
        )
    return samples, step
