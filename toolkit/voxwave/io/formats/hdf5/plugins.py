"""The filters of a dataset, and the plugins that decode those which HDF5 lacks."""

from contextlib import suppress
from importlib import import_module
from typing import Any

from voxwave.core.errors import FormatError
from voxwave.system.extras import install_advice

# Lower codes are the library's own.
_FIRST_PLUGIN = 256


def filters_of(dataset: Any) -> dict[int, str]:
    """Return the name of each filter by its code, in the order in which they were applied."""
    settings = dataset.id.get_create_plist()
    filters = map(settings.get_filter, range(settings.get_nfilters()))
    return {code: name.decode(errors="replace") for code, _, _, name in filters}


def load_plugins(dataset: Any) -> bool:
    """Load those that the dataset needs, or raise. Return whether it needs any."""
    from h5py import h5z

    filters = filters_of(dataset)
    advice = f"{install_advice('formats')}, or set HDF5_PLUGIN_PATH"
    if not all(map(h5z.filter_avail, filters)):
        with suppress(ImportError):
            import_module("hdf5plugin")  # This registers its filters.
            advice = "set HDF5_PLUGIN_PATH to the folder that holds it"
    for code, name in filters.items():
        if not h5z.filter_avail(code):
            raise FormatError(
                f"it is compressed with the plugin {name.partition(';')[0] or code}, which is not "
                f"installed; {advice}"
            )
    return any(code >= _FIRST_PLUGIN for code in filters)
