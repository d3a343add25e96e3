"""Files that no Python library writes."""

import json
import struct

import numpy as np


def micromanager_stack(path, planes, settings, positions=None):
    """A multipage TIFF as Micro-Manager lays it out, from uint16 of (T, position, Z, C, Y, X).

    ``positions`` are those that this file of a set holds.
    """
    *counts, height, width = planes.shape
    summary = dict(zip(("Frames", "Positions", "Slices", "Channels"), counts, strict=True))
    summary = json.dumps({"MicroManagerVersion": "2.0", **summary, **settings}).encode()
    note = json.dumps({"PixelSizeUm": settings.get("PixelSize_um", 0)}).encode() + b"\0"
    indices = [i for i in np.ndindex(*counts) if positions is None or i[1] in positions]
    first, body, index_map = 40 + len(summary), b"", b""
    for t, position, z, c in indices:
        offset, pixels = first + len(body), planes[t, position, z, c].astype("<u2").tobytes()
        after = offset + 162 + len(pixels)
        tags = [
            *[(256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1)],
            *[(262, 3, 1, 1), (273, 4, 1, offset + 162), (277, 3, 1, 1), (278, 3, 1, height)],
            *[(279, 4, 1, len(pixels)), (282, 5, 1, after), (283, 5, 1, after), (296, 3, 1, 3)],
            (51123, 2, len(note), after + 8),
        ]
        following = 0 if (t, position, z, c) == indices[-1] else after + 8 + len(note)
        body += struct.pack("<H", 13) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        # 10,000 pixels a centimetre is what it writes when it knows no size.
        body += struct.pack("<I", following) + pixels + struct.pack("<II", 10_000, 1) + note
        index_map += struct.pack("<5I", c, z, t, position, offset)
    header = (first, 54773648, first + len(body), 483765892, 0, 99384722, 0, 2355492, len(summary))
    tail = struct.pack("<II", 3453623, len(indices)) + index_map
    path.write_bytes(b"II*\0" + struct.pack("<9I", *header) + summary + body + tail)
