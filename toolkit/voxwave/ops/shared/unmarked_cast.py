"""``--dtype`` for an output whose format cannot declare a marker for missing samples."""

from dataclasses import dataclass, replace

from voxwave.core.description import Description
from voxwave.core.errors import DTypeError
from voxwave.core.step import Counts
from voxwave.ops.shared.cast import BoundCast, Cast


@dataclass(frozen=True)
class UnmarkedCast(Cast):
    """A marker would pass for a value there, so missing samples cannot become integers."""

    takes_markers = False

    def bind(self, source: Description, *others: Description) -> BoundCast:
        usual = super().bind(source)
        if source.metadata.nodata is None or usual.output.dtype.kind not in "iu":
            return usual
        unmarked = super().bind(replace(source, metadata=replace(source.metadata, nodata=None)))
        return _RefusingGaps(unmarked.source, unmarked.output)


class _RefusingGaps(BoundCast):
    def warnings(self, counts: Counts) -> dict[str, str]:
        if counts["nan"]:
            raise DTypeError(
                f"{counts['nan']} samples are missing, which this format cannot declare in "
                f"{self.output.dtype}; --dtype float64 writes them as NaN, and "
                "calc --expr 'where(isnan(x), 0, x)' gives them a value"
            )
        return super().warnings(counts)
