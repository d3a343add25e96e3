"""Where a TIFF keeps voxwave's record: in tifffile's JSON if it is plain, or else in a tag."""

import json
from contextlib import suppress
from typing import Any

from voxwave.core.axes import ALL_UNLABELLED
from voxwave.core.description import Description
from voxwave.io.formats.shared.record import KEY, MALFORMED, parsed_record, record_of, with_record
from voxwave.io.formats.tiff import tags


def shaped_description(description: Description) -> str:
    """Return tifffile's own description, which restores any shape, with the record in it."""
    axes = description.axes
    if len(axes) > 1 and axes[-1] in ALL_UNLABELLED and axes[-2] in ALL_UNLABELLED:
        axes = axes[:-2] + description.names[-2:].upper()
    record = record_of(description.with_letters(axes), is_whole=True)
    return json.dumps({"shape": record.pop("shape"), "axes": record.pop("axes"), KEY: record})


def record_tags(description: Description) -> list[tuple[int, str, int, str, bool]]:
    """Return the tag for ImageJ's and OME's dialects, unless they can say everything themselves.

    A program that saves the image again drops a tag that it does not know, so it is never stale.
    """
    record = record_of(description.with_letters(description.names.upper()))
    if record.keys() <= {"axes", "shape"}:
        return []
    return [(tags.RECORD, "s", 0, json.dumps(record), True)]


def with_own_record(description: Description, keyframe: Any) -> Description:
    shaped = parsed_record(keyframe.shaped_description)
    with suppress(*MALFORMED):
        if KEY in shaped:
            record = shaped[KEY] | {"axes": shaped["axes"], "shape": shaped["shape"]}
            return with_record(description, record)
        if tags.RECORD in keyframe.tags:
            return with_record(description, parsed_record(keyframe.tags.valueof(tags.RECORD)))
    return description
