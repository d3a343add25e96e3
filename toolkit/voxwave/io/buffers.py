"""The size that readers, views and writers agree on for their buffers."""

#: The size of the buffers through which data is reordered or converted on its way.
SCRATCH_BYTES = 2**20
