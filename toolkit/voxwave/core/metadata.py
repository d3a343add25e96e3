"""What a file says of its values and channels, and how much of that a result can still say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple, Self

from voxwave.core.columns import Columns
from voxwave.core.dtypes import DType
from voxwave.core.spectra import Spectrum

#: The ``photometric`` of a colour image.
RGB = 2


class Kind(Enum):
    """What the values are."""

    MEASUREMENT = "measurement"
    MASK = "mask"
    #: Integers that number objects, and so must never be mixed.
    LABELS = "labels"
    SPECTRUM = "spectrum"

    @classmethod
    def named(cls, name: Any, dtype: DType) -> "Kind":
        """Return the kind that a file names, if values of this type can still be of it."""
        types = {cls.MASK: "biu", cls.LABELS: "iu", cls.SPECTRUM: "iufc"}
        fitting = (kind for kind, own in types.items() if kind.value == name and dtype.kind in own)
        return next(fitting, cls.MASK if dtype.kind == "b" else cls.MEASUREMENT)


class Scaling(NamedTuple):
    """A stored value means ``scale`` times it, plus ``offset``."""

    scale: float
    offset: float


@dataclass(frozen=True)
class Metadata:
    """What a file said that its result should say too."""

    #: The name of the values, as of a NetCDF variable, and their unit as the file spells it.
    name: str = ""
    unit: str = ""
    kind: Kind = Kind.MEASUREMENT
    #: What else the file says of the measured quantity, by CF's names, such as ``long_name``.
    attributes: tuple[tuple[str, Any], ...] = ()
    channel_names: tuple[str, ...] = ()
    #: ImageJ's display table for each channel, 3 × 256 bytes.
    channel_luts: tuple[bytes, ...] = ()
    #: The values that each channel is shown from and to.
    channel_ranges: tuple[tuple[float, float], ...] = ()
    #: Of stored values that are only copied or shown: one for all, or one for each channel.
    scalings: tuple[Scaling, ...] = ()
    #: TIFF's PhotometricInterpretation and ExtraSamples, where they still apply.
    photometric: int | None = None
    extra_samples: tuple[int, ...] = ()
    #: The value that marks missing samples in the data as it is now.
    nodata: float | None = None
    #: The type and the marker that the input was stored with, for ``--dtype same``.
    stored_dtype: DType | None = None
    stored_nodata: float | None = None
    #: The type of integers that became floats only so that NaN could mark the missing ones.
    widened_from: DType | None = None
    table: Columns | None = None
    #: Where the data itself is dates: as in ``Column``.
    utc_offset: int | None = None
    #: For sound, whose full scale is 1: how to store it, as u8, i16, i24, i32, f32 or f64.
    encoding: str | None = None
    #: Once a step has worked on a sound: how the input was stored, for ``--dtype same``.
    stored_encoding: str | None = None
    #: WAV's mask of the speakers that the channels feed.
    speakers: int = 0
    #: How a spectrum was made, where that is known.
    spectrum: Spectrum | None = None
    #: For labels: the names of the signal axes along which their numbers start again.
    restarts_along: str = ""
    #: Whether it is a caller's plain array, whose axes mean no more than they do in NumPy.
    is_bare: bool = False
    #: Free text about the measurement, such as ImageJ's Info. It may name a person.
    notes: str = ""
    #: What only the input's format knows, and no operation changes: one hashable value.
    extras: Any = None

    def without_channels(self) -> Self:
        """Return the metadata of a result whose C axis no longer holds the input's channels."""
        return replace(self.of_channels(()), speakers=0)

    def of_channels(self, indices: Sequence[int]) -> Self:
        def chosen(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return (
                tuple(values[index] for index in indices if index < len(values)) if values else ()
            )

        return replace(
            self,
            channel_names=chosen(self.channel_names),
            channel_luts=chosen(self.channel_luts),
            channel_ranges=chosen(self.channel_ranges),
            scalings=chosen(self.scalings) if len(self.scalings) > 1 else self.scalings,
        )

    def in_other_units(self) -> Self:
        """Return the metadata of a result whose values are no longer on the input's scale."""
        if not (self.channel_ranges or self.notes or self.unit or self.attributes):
            return self
        return replace(self, channel_ranges=(), notes="", unit="", attributes=())

    def as_computed(self, dtype: DType) -> Self:
        """Return the metadata of computed values. Those of a sound may pass full scale."""
        if self.encoding is None:
            return self
        return replace(
            self,
            encoding="f64" if dtype.itemsize > 4 else "f32",
            stored_encoding=self.stored_encoding or self.encoding,
        )

    @property
    def colour_names(self) -> tuple[str, ...]:
        return ("red", "green", "blue") if self.photometric == RGB else ()

    def without_colours(self) -> Self:
        """Return the metadata of a result whose samples no longer mean the input's colours."""
        return replace(self, photometric=None, extra_samples=())
