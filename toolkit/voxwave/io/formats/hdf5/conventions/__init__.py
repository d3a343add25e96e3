"""The formats that are ways of using HDF5. ``table`` lists them."""
