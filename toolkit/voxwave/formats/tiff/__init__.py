"""TIFF in its plain, ImageJ, OME and GeoTIFF dialects."""
