"""The order and the names of an image's axes in a store.

OME-Zarr wants time, then one channel or other axis, then two or three of space. Axes are stored in
that order, and an attribute of our own brings back the order and labels that they had.
"""

from voxwave.core.description import Description


def stored_order(description: Description) -> tuple[int, ...] | None:
    """Return the description's axes in OME's order, or None if OME-Zarr cannot hold them."""
    names = description.names
    others = [name for name in names if name not in "tzyx"]
    if len(others) > 1 or sum(name in "zyx" for name in names) < 2:
        return None
    return tuple(names.index(name) for name in ("t", *others, *"zyx") if name in names)


def dimension_names(description: Description, order: tuple[int, ...]) -> list[str]:
    names = description.names.replace("s", "c") if stored_order(description) else description.names
    return [names[a] if names.count(names[a]) == 1 else f"{names[a]}{a}" for a in order]
