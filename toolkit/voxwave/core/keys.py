"""The columns that say which object a row is about, in the tables that reduce and spots write.

They are known by their names, since a CSV file keeps nothing else.
"""

import re
from collections.abc import Iterable

from voxwave.core.description import Description

_AXIS = r"(?:[a-z]|axis\d+)"
_KEY = re.compile(rf"file|label|(?:centroid_|bbox_)?{_AXIS}(?:_.+)?")
_MEASURE = re.compile(
    r"(?:arg)?(?:min|max)|sum|mean|std|var|median|p[\d.]+|count|size|response|result"
)


def keys_among(names: Iterable[str]) -> list[str]:
    """Return the names of the keys, or none unless these are the columns of such a table."""
    names = list(names)
    if not any(map(_MEASURE.fullmatch, names)):
        return []
    # A position stands beside its index, as t_s does beside t.
    return [
        name for name in names if _KEY.fullmatch(name) and (name[1:2] != "_" or name[0] in names)
    ]


def keys_of(table: Description) -> list[str]:
    metadata = table.metadata
    if metadata.table is None or not table.shape or table.dtype.kind not in "iuf":
        return []
    carried = [one.name for one in (table.coordinate(0), *metadata.table.text) if one]
    keys = keys_among([*carried, *metadata.channel_names])
    # A series over t or x alone is a signal, whose rows are paired by position.
    is_signal = keys == carried[:1] and keys in (["t"], ["x"])
    return [] if is_signal else keys
