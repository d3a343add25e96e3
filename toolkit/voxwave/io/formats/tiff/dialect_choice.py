"""Choosing the kind of TIFF that holds a description, and the order of axes that it needs."""

import re
from dataclasses import replace
from typing import NamedTuple

from voxwave.core.axes import ALL_UNLABELLED
from voxwave.core.description import Description
from voxwave.core.errors import FormatError, ParameterError
from voxwave.io.formats.shared.channel_colours import ramp
from voxwave.io.formats.tiff import tags
from voxwave.io.formats.tiff.extras import extras_of
from voxwave.io.formats.tiff.placement import placement_for

_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_NOT_OME_TYPES = ("int64", "uint64", "float16")
_TITLES = {"imagej": "ImageJ's dialect", "ome": "OME"}
_PRIMARIES = (b"\xff\0\0", b"\0\xff\0", b"\0\0\xff")


class Target(NamedTuple):
    """What an output's name and options ask of its headers."""

    wants_ome: bool
    wants_bigtiff: bool
    #: The value of ``--dialect``.
    dialect: str | None

    @classmethod
    def of(cls, name: str, dialect: str | None) -> "Target":
        match = re.search(r"(\.ome)?\.[a-z0-9]+$", name.lower())
        ending = match[0] if match else ""
        if dialect not in (None, "ome") and ending.startswith(".ome."):
            raise ParameterError(f"the name says OME, and --dialect says {dialect}; change one")
        return cls(ending.startswith(".ome."), ending.endswith((".btf", ".tf8")), dialect)


def arranged(description: Description, dialect: str | None) -> tuple[Description, tuple[int, ...]]:
    """Return the description as that dialect stores it, and the permutation of its axes."""
    order = tuple(range(len(description.shape)))
    if dialect not in _TITLES:
        return description, order
    names = description.names
    metadata = description.metadata
    # Further axes without a label take the places that are free.
    free = (letter for letter in "tcz" if letter not in names)
    letters = [next(free, name) if name.upper() in ALL_UNLABELLED else name for name in names]
    if (
        "s" in letters
        and "c" not in letters
        and (dialect == "imagej" or description.shape[letters.index("s")] == 1)
        and not _is_rgb(description)
    ):
        count = description.shape[letters.index("s")]
        is_coloured = metadata.photometric in (None, tags.RGB) and count in (3, 4)
        tables = tuple(map(ramp, (*_PRIMARIES, b"\xff" * 3)[:count])) if is_coloured else ()
        metadata = replace(metadata.without_colours(), channel_luts=tables)
        letters[letters.index("s")] = "c"
    labelled = replace(description, metadata=metadata).with_letters("".join(letters).upper())
    if set(letters) <= set("tzcyxs") and not (dialect == "ome" and _is_hyperstack(labelled)):
        order = tuple(letters.index(letter) for letter in "tzcyxs" if letter in letters)
    return labelled.transposed(order), order


def choose_dialect(
    description: Description, target: Target, needs_bigtiff: bool
) -> tuple[str, list[str]]:
    """Return the dialect to write, and warnings about what viewers will make of it."""
    wanted = target.dialect or ("ome" if target.wants_ome else _usual_dialect(description))
    if wanted == "plain":
        return wanted, [] if target.dialect else _colour_warnings(description)
    not_ome = _why_not_ome(description)
    if wanted == "ome":
        problem = not_ome
    else:
        problem = _why_not_imagej(description, needs_bigtiff or target.wants_bigtiff)
    if not problem:
        return wanted, [] if target.dialect or target.wants_ome else _colour_warnings(description)
    if target.dialect:
        raise FormatError(f"{_TITLES[wanted]} cannot hold {problem}")
    chosen = "plain" if not_ome else "ome"
    if target.wants_ome:
        return chosen, [f"it is a plain TIFF despite its name, since OME cannot hold {problem}"]
    # No dialect makes ImageJ open complex numbers or BigTIFF.
    is_viewable = description.dtype.kind != "c" and not target.wants_bigtiff
    is_flattened = wanted == "imagej" and is_viewable and _is_hyperstack(description)
    warnings = _colour_warnings(description)
    if warnings or not is_flattened:
        return chosen, warnings
    kind = "plain" if not_ome else "OME"
    return chosen, [
        f"it is written as {kind} TIFF, of which ImageJ's own opener shows only the planes, "
        f"since ImageJ's dialect cannot hold {problem}"
    ]


def _usual_dialect(description: Description) -> str:
    metadata = description.metadata
    spacing = description.named_spacing
    if metadata.spectrum and (description.dtype.kind == "c" or metadata.spectrum.has_pairs):
        return "plain"
    if (own := extras_of(description).dialect) != "plain":
        return own
    # Viewers look for these in the two dialects alone, both of which drop axes of length 1.
    has_more = "z" in spacing or "t" in spacing or metadata.channel_names
    is_map = placement_for(description) or any(one.measures == "angle" for one in spacing.values())
    return "imagej" if has_more and 1 not in description.shape and not is_map else "plain"


def _is_hyperstack(description: Description) -> bool:
    lengths = dict(zip(description.names, description.shape, strict=True))
    is_image = re.fullmatch("[tzc]*(yxs?|syx)", description.names)
    return bool(is_image) and 1 not in (lengths["x"], lengths.get("s"))


def _is_rgb(description: Description) -> bool:
    samples = dict(zip(description.names, description.shape, strict=True)).get("s")
    is_grey = description.metadata.photometric == tags.MIN_IS_BLACK
    return description.dtype.name in ("uint8", "bool") and samples == 3 and not is_grey


def _why_not_either(description: Description) -> str | None:
    if not _is_hyperstack(description):
        remedy = (
            "--dialect reorders them"
            if set("yx") <= set(description.names) <= set("tzcyxs")
            else "--layout relabels them"
        )
        return f"the axes {description.axes} of shape {description.shape}; {remedy}"
    for axis, step in description.named_spacing.items():
        if step.measures != {"t": "time", "z": "length", "y": "length", "x": "length"}.get(axis):
            return f"a spacing of {step} along {axis}; --spacing sets another"
    return None


def _why_not_ome(description: Description) -> str | None:
    if description.dtype.name in _NOT_OME_TYPES:
        return f"{description.dtype}; give a --dtype such as int32 or float32"
    return _why_not_either(description)


def _why_not_imagej(description: Description, needs_bigtiff: bool) -> str | None:
    spacing = description.named_spacing
    if description.dtype.name not in _IMAGEJ_TYPES:
        return f"{description.dtype}; give --dtype float32, or uint16 if the values fit"
    if problem := _why_not_either(description):
        return problem
    if not re.fullmatch("t?z?c?yxs" if _is_rgb(description) else "t?z?c?yx", description.names):
        is_both = {"c", "s"} <= set(description.names)
        remedy = "--slice takes one channel" if is_both else "--dialect imagej reorders them"
        return f"the axes {description.axes}; {remedy}"
    if needs_bigtiff:
        return "BigTIFF, as a compressed file over 4 GB must be; leave --compress out"
    sizes = [
        spacing[axis].to(spacing["x"].unit) for axis in "yx" if axis in spacing and "x" in spacing
    ]
    if ("x" in spacing) != ("y" in spacing) or not all(1e-6 < size < 1e6 for size in sizes):
        return "this spacing of y and x; --spacing sets both"
    return None


def _colour_warnings(description: Description) -> list[str]:
    metadata = description.metadata
    names = description.names
    is_colour = (
        names.endswith("yxs")
        and description.shape[-1] in (3, 4)
        and metadata.photometric in (None, tags.RGB)
    )
    if not is_colour or description.dtype.kind != "f" or placement_for(description):
        return []
    return [
        f"ImageJ cannot open RGB in {description.dtype}; --dtype same keeps the input's type, "
        "and --dialect imagej writes the colours as channels"
    ]
