"""What Parquet has no place for, in the metadata of a file and of its fields."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.io.formats.shared.record import KEY, parsed_record
from voxwave.io.formats.shared.spectra import spectrum_entries, with_spectrum
from voxwave.io.formats.shared.tables import row_positions

#: The key in a field's metadata for a zone that has no name: its ``ObservedZone``, in JSON.
CLOCK_CHANGES = b"voxwave.clock_changes"


def file_metadata(description: Description) -> dict[str, str] | None:
    """Return the record of a spectrum. The columns say all there is to say of other tables."""
    record = spectrum_entries(description)
    if not record:
        return None
    record |= {"shape": description.shape, "positions": _checksum_of_positions(description)}
    return {KEY: json.dumps(record)}


def with_recorded_spectrum(
    found: Description, metadata: Mapping[bytes, bytes], has_all_columns: bool
) -> Description:
    """Return the description with the file's record of a spectrum, if that still fits its rows.

    pyarrow keeps a file's metadata while it sorts and drops rows. The frequencies then decide.
    """
    record = parsed_record(metadata.get(KEY.encode(), b"").decode(errors="replace"))
    shape = record.get("shape")
    if not isinstance(shape, list) or record.get("positions") != _checksum_of_positions(found):
        return found
    recorded = with_spectrum(found, record)
    made = recorded.metadata.spectrum
    if made is None or (has_all_columns and tuple(shape) == found.shape):
        return recorded
    # Each series is a spectrum of its own, so some of them may be left out.
    runs_down = [one.place for one in made.axes] == [-len(shape)]
    if runs_down and not made.has_pairs and found.coordinate(0):
        places = [0, None][: len(shape)]
        return recorded.with_metadata(spectrum=made.moved(places, len(found.shape)))
    return found


def _checksum_of_positions(description: Description) -> int | None:
    column = row_positions(description)
    if column is None or column.values.dtype.kind not in "iuf":
        return None
    values: Any = column.values[0 : description.shape[0]]
    return zlib.crc32(np.ascontiguousarray(values, "<f8").data)
