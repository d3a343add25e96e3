"""Files in the conventions on top of HDF5, laid out as their specifications say."""

import h5py
import numpy as np


def _set_texts(group, **attributes):
    for name, value in attributes.items():
        group.attrs[name] = np.frombuffer(str(value).encode(), "S1")


def write_imaris(path, data, chunks=(4, 8, 8), levels=1, seconds=None, sparse=False, **settings):
    """Write TCZYX data with voxels of 2 × 0.5 × 0.5 µm, padded to whole chunks."""
    times, channels, depth, height, width = data.shape
    with h5py.File(path, "w") as file:
        _set_texts(file, ImarisDataSet="ImarisDataSet", ImarisVersion="5.5.0")
        for level, time, channel in np.ndindex(levels, times, channels):
            volume = data[time, channel, :, :: 2**level, :: 2**level]
            name = f"DataSet/ResolutionLevel {level}/TimePoint {time}/Channel {channel}"
            group = file.create_group(name)
            sizes = zip("ZYX", volume.shape, strict=True)
            _set_texts(group, **{f"ImageSize{letter}": size for letter, size in sizes})
            padded = [-(-n // side) * side for n, side in zip(volume.shape, chunks, strict=True)]
            stored = group.create_dataset("Data", padded, data.dtype, chunks=chunks, **settings)
            if not sparse:
                stored[tuple(map(slice, volume.shape))] = volume
            group["Histogram"] = np.zeros(256, "u8")
        image = file.create_group("DataSetInfo/Image")
        _set_texts(image, X=width, Y=height, Z=depth, Unit="um", ExtMin0=10, ExtMin1=0, ExtMin2=0)
        _set_texts(image, ExtMax0=10 + width / 2, ExtMax1=height / 2, ExtMax2=2 * depth)
        for channel in range(channels):
            group = file.create_group(f"DataSetInfo/Channel {channel}")
            _set_texts(group, Name=f"dye {channel}", Color="0.000 1.000 0.000", ColorRange="5 90")
        clock = file.create_group("DataSetInfo/TimeInfo")
        for time, second in enumerate(seconds or ()):
            _set_texts(clock, **{f"TimePoint{time + 1}": f"2024-01-01 10:00:{second:06.3f}"})


def write_bigdataviewer(path, setups):
    """Write each TZYX array of uint16 as a setup of two levels."""
    with h5py.File(path, "w") as file:
        for setup, data in enumerate(setups):
            file[f"s{setup:02}/resolutions"] = [[1.0, 1, 1], [2, 2, 1]]
            file[f"s{setup:02}/subdivisions"] = [[4, 4, 4]] * 2
            for time, level in np.ndindex(len(data), 2):
                volume = data[time, :, :: 2**level, :: 2**level]
                file[f"t{time:05}/s{setup:02}/{level}/cells"] = volume.view("i2")


def write_nwb(path, data, kind="ElectricalSeries", beside=None, **attributes):
    """Write one series, at 1 kHz from 5 s on unless ``beside`` holds its timestamps."""
    with h5py.File(path, "w") as file:
        file.attrs.update(nwb_version="2.7.0", neurodata_type="NWBFile")
        series = file.create_group("acquisition/probe")
        series.attrs["neurodata_type"] = kind
        series["data"] = data
        series["data"].attrs.update(attributes)
        series["electrodes"] = np.arange(2)
        series.update(beside or {})
        file["general/plane/grid_spacing"] = [1e-6, 2e-6]
        series["imaging_plane"] = h5py.SoftLink("/general/plane")
        if "timestamps" not in series:
            series["starting_time"] = 5.0
            series["starting_time"].attrs["rate"] = np.float32(1000)


def write_nexus(path, data, fields, name="entry/scan", **attributes):
    """Add a group of the class NXdata. Each field is a pair of values and attributes."""
    with h5py.File(path, "a") as file:
        file.require_group(name.split("/")[0]).attrs["NX_class"] = "NXentry"
        group = file.create_group(name)
        group.attrs.update(NX_class="NXdata", **attributes)
        group["counts"] = data
        for key, (values, own) in fields.items():
            if values is not None:
                group[key] = values
            group[key].attrs.update(own)


def small_files(folder):
    """Write a small file of each convention, and return their paths."""
    data = np.arange(2 * 2 * 3 * 5 * 6, dtype="u2").reshape(2, 2, 3, 5, 6)
    paths = [folder / name for name in ("a.ims", "bdv.h5", "a.nwb", "a.nxs")]
    write_imaris(paths[0], data, seconds=[0, 1])
    write_bigdataviewer(paths[1], [data[0]])
    write_nwb(paths[2], data[0, 0, 0], conversion=0.5, unit="volts")
    fields = {"y": (np.arange(5.0), {"units": "mm"})}
    write_nexus(paths[3], data[0, 0, 0], fields, signal="counts", axes=["y", "."])
    return paths
