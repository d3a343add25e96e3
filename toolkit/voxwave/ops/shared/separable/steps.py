"""What the steps of smooth and log share: options, and how taps are fitted to an input."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any

from voxwave.core.choices import KERNELS, MODES, NAN_POLICIES
from voxwave.core.description import Description
from voxwave.core.dtypes import result_type
from voxwave.core.errors import ParameterError
from voxwave.core.limits import WIDEST_SIGMA
from voxwave.core.step import BoundStep
from voxwave.core.units import Quantity, parse_real
from voxwave.ops.shared.options import AxisKeys, Precision, Real, StepWithOptions, one_of
from voxwave.ops.shared.separable.bound import bind_stages
from voxwave.ops.shared.separable.gaussian import gaussian_taps
from voxwave.ops.shared.separable.stage import Stage

# SciPy's derivative taps grow as 1 / σ², without bound.
_NARROWEST_SAMPLED = 1e-15


def _truncate(name: str, given: Any) -> float:
    radius = parse_real(name, given)
    if not 0 < radius < math.inf:
        raise ParameterError(f"{name} must be positive and finite, not {radius:g}")
    return radius


@dataclass(frozen=True, kw_only=True)
class SeparableFilter(StepWithOptions):
    """A filter that runs along one axis after the other."""

    axes: AxisKeys | None
    mode: Annotated[str, one_of(MODES)]
    cval: Real
    #: None leaves it to the input: ``ignore`` if that declares a nodata value.
    nan: Annotated[str, one_of(NAN_POLICIES)] | None
    precision: Precision | None
    mixes_values = True

    def check(self) -> None:
        if self._is_weightless() and (self.mode == "normalize" or self.nan in ("ignore", "fill")):
            option = "--mode normalize" if self.mode == "normalize" else f"--nan {self.nan}"
            raise ParameterError(
                f"{option} divides by the sum of the taps, which is zero for a derivative and for "
                "taps that cancel; use another mode, or fill gaps first with smooth --nan fill"
            )

    def _is_weightless(self) -> bool:
        """Whether the taps sum to zero, so that they cannot be renormalised."""
        return False

    @abstractmethod
    def _names_axes(self) -> bool:
        """Whether the user chose the axes, so that time or channels may be among them."""

    @abstractmethod
    def _stages(self, source: Description, warnings: dict[str, str]) -> list[Stage]: ...

    def bind(self, source: Description, *others: Description) -> BoundStep:
        dtype = result_type(source.dtype, self.precision)
        has_nodata = source.metadata.nodata is not None and not self._is_weightless()
        nan = self.nan or ("ignore" if has_nodata else "propagate")
        warnings: dict[str, str] = {}
        stages = self._stages(source, warnings) if source.size else []
        source.require_no_mixing([stage.axis for stage in stages], self._names_axes())
        return bind_stages(source, dtype, stages, self.cval, nan, warnings)


@dataclass(frozen=True, kw_only=True)
class GaussianFilter(SeparableFilter):
    """A filter whose taps are those of a Gaussian, or of its derivatives."""

    truncate: Annotated[float, _truncate]
    kernel: Annotated[str, one_of(KERNELS)]

    def _taps(self, source: Description, axis: int, sigma: float, orders: tuple[int, ...]) -> Any:
        if max(orders) and self.kernel == "sampled" and sigma < _NARROWEST_SAMPLED:
            raise ParameterError("--kernel sampled has no derivative at sigma 0; leave it out")
        length = source.shape[axis]
        return gaussian_taps(sigma, self.truncate, orders, self.kernel, length, self.mode)

    def _warn_of_truncation(self, warnings: dict[str, str]) -> None:
        if self.truncate < 4:
            warnings["truncate"] = (
                f"--truncate {self.truncate:g} cuts the kernel short, which biases derivatives; "
                "use 4 or more"
            )


def sigma_in_samples(
    sigma: Quantity, source: Description, axis: int, derive: bool
) -> tuple[float, float]:
    """Return σ in samples, and the distance between samples in σ's unit."""
    step = source.step_in(sigma, axis) if sigma.value or derive else 1.0
    samples = sigma.value / step
    if samples > WIDEST_SIGMA:
        raise ParameterError(
            f"sigma is {samples:g} samples on axis {source.names[axis]}; "
            f"{WIDEST_SIGMA:g} is the most"
        )
    return samples, step
