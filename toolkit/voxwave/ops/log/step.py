"""The log step: its options, and the taps that they make for one input."""

from dataclasses import dataclass

from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.units import Quantity
from voxwave.ops.shared.options import Flag, Widths
from voxwave.ops.shared.separable.stage import Stage
from voxwave.ops.shared.separable.steps import GaussianFilter, sigma_in_samples


@dataclass(frozen=True, kw_only=True)
class Log(GaussianFilter):
    """The Laplacian of Gaussian, over the axes whose σ is not zero."""

    sigma: Widths
    scale_normalize: Flag
    #: It is no option here, since taps that sum to zero cannot skip a sample.
    nan: str = "propagate"

    def check(self) -> None:
        super().check()
        if not any(sigma.value for sigma in self.sigma.values):
            raise ParameterError("log needs a sigma above 0 on at least one axis")

    def _names_axes(self) -> bool:
        return self.axes is not None or not self.sigma.is_for_all

    def _stages(self, source: Description, warnings: dict[str, str]) -> list[Stage]:
        sigmas = {a: s for a, s in source.assigned(self.sigma, self.axes).items() if s.value}
        if not sigmas:
            raise ParameterError("log needs at least one axis to filter")
        self._warn_of_truncation(warnings)
        # Terms are added up, so 300nm on one axis and 0.3um on another must share a unit.
        units: dict[str, str] = {}
        stages = []
        for axis, given in sigmas.items():
            unit = units.setdefault(given.measures, given.unit)
            sigma, step = sigma_in_samples(Quantity(given.to(unit), unit), source, axis, True)
            taps, curvature = self._taps(source, axis, sigma, (0, 2))
            scale = sigma**2 if self.scale_normalize else step**-2
            stages.append(Stage(source.shape, axis, self.mode, taps, curvature * scale))
        if len(units) > 1 and not self.scale_normalize:
            warnings["units"] = (
                f"sigma mixes {' and '.join(units)}, so the Laplacian adds terms of different "
                "units; --scale-normalize makes them comparable"
            )
        return stages
