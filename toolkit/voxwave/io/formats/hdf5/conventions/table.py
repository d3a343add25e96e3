"""The table of conventions on top of HDF5."""

from voxwave.io.formats.hdf5.conventions import bigdataviewer, imaris, nexus, nwb
from voxwave.io.formats.hdf5.conventions.contract import Convention

CONVENTIONS = (
    Convention(imaris.recordings, imaris.interpret, lists_other_datasets=False),
    Convention(bigdataviewer.recordings, bigdataviewer.interpret, lists_other_datasets=False),
    Convention(nwb.recordings, nwb.interpret, lists_other_datasets=True),
    Convention(nexus.recordings, nexus.interpret, lists_other_datasets=True),
)
