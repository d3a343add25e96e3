"""The optional dependencies, and the command that installs each."""

import shlex
import sys

#: The module that each extra brings.
EXTRAS = {
    "plot": "matplotlib",
    "zarr": "zarr",
    "cluster": "distributed",
    "hdf5": "h5py",
    "sound": "soundfile",
}


def install_advice(extra: str) -> str:
    from importlib.metadata import distributions

    # By name only where pip will find it installed, and so fetch nothing but the extra.
    if any(distributions(name="voxwave")):
        return f"run {shlex.quote(sys.executable)} -m pip install 'voxwave[{extra}]'"
    return f"run pip install '.[{extra}]' in the voxwave checkout"
