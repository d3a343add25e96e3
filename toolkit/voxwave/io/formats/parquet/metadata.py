"""What Parquet has no place for, in the metadata of a file and of its fields."""

#: The key in a field's metadata for a zone that has no name: its ``ObservedZone``, in JSON.
CLOCK_CHANGES = b"voxwave.clock_changes"
