"""The CF conventions, by which NetCDF, HDF5, Zarr and xarray say what an array means."""
