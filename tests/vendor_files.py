"""Small files as instruments write them, for the formats that have no writer of ours."""

import math
import struct
import zlib
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np


def _variant(name, value):
    """Return a value in the binary form in which ND2 holds its metadata."""
    label = f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else [("", item) for item in value]
        content = b"".join(_variant(*item) for item in items)
        kind = 11
        body = struct.pack("<IQ", len(value), 14 + len(label) + len(content)) + content
        body += bytes(8 * len(value))
    elif isinstance(value, str):
        kind = 8
        body = f"{value}\0".encode("utf-16-le")
    else:
        kind, code = {bool: (1, "<?"), int: (2, "<i"), float: (6, "<d")}[type(value)]
        body = struct.pack(code, value)
    return bytes([kind, len(label) // 2]) + label + body


def _nd2_experiment(loops):
    (letter, count), *inner = loops.items()
    kind, settings = {
        "T": (1, {"dStart": 0.0, "dPeriod": 2000.0, "dDuration": 0.0}),
        "P": (2, {"Points": [{"dPosX": 100.0 * n} for n in range(count)]}),
        "Z": (4, {"dZStep": 1.5, "iType": 2}),
    }[letter]
    level = {"eType": kind, "uLoopPars": {"uiCount": count, **settings}}
    return level | ({"ppNextLevelEx": [_nd2_experiment(dict(inner))]} if inner else {})


def write_nd2(path, frames, loops, shape, names=("a",), times=None, compress=False):
    """Write uint16 frames of Y, X and components, with pixels of 0.25 um.

    A frame of None is left out, and one of 0 is a hole in a sparse file.
    """
    height, width, components = shape
    row_bytes = math.ceil(width * components / 2) * 4
    places = {}
    with open(path, "wb") as file:

        def chunk(name, data, hole=0):
            places[name] = (file.tell(), len(data) + hole)
            head = struct.pack("<IIQ", 0x0ABECEDA, 4072, len(data) + hole)
            file.write(head + name.ljust(4072, b"\0") + data)
            file.seek(hole, 1)

        signature = b"ND2 FILE SIGNATURE CHUNK NAME01!"
        file.write(struct.pack("<IIQ32s64s", 0x0ABECEDA, 32, 64, signature, b"Ver3.0"))
        for number, frame in enumerate(frames):
            name = b"ImageDataSeq|%d!" % number
            if isinstance(frame, int):
                chunk(name, bytes(8), height * row_bytes)
            elif frame is not None:
                rows = np.zeros((height, row_bytes // 2), "<u2")
                rows[:, : width * components] = frame.reshape(height, -1)
                chunk(name, bytes(8) + (zlib.compress(rows, 1) if compress else rows.tobytes()))
        attributes = {
            "uiWidth": width,
            "uiWidthBytes": row_bytes,
            "uiHeight": height,
            "uiComp": components,
            "uiBpcInMemory": 16,
            "uiBpcSignificant": 16,
            "uiSequenceCount": len(places),
            "eCompression": 0 if compress else 2,
        }
        planes = {
            f"a{n}": {"sDescription": name, "uiColor": 255, "uiCompCount": components // len(names)}
            for n, name in enumerate(names)
        }
        picture = {
            "bCalibrated": True,
            "dCalibration": 0.25,
            "sPicturePlanes": {"uiCount": len(names), "sPlaneNew": planes},
        }
        chunk(b"ImageAttributesLV!", _variant("SLxImageAttributes", attributes))
        chunk(b"ImageMetadataSeqLV|0!", _variant("SLxPictureMetadata", picture))
        if loops:
            chunk(b"ImageMetadataLV!", _variant("SLxExperiment", _nd2_experiment(loops)))
        if times is not None:
            chunk(b"CustomData|AcqTimesCache!", (1000 * np.array(times, "<f8")).tobytes())
        listed = b"".join(name + struct.pack("<QQ", *place) for name, place in places.items())
        ending = b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", file.tell())
        chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", listed + ending)


def _lif_element(name, axes, data, block):
    element = Element("Element", Name=name)
    described = SubElement(SubElement(SubElement(element, "Data"), "Image"), "ImageDescription")
    channels = SubElement(described, "Channels")
    dimensions = SubElement(described, "Dimensions")
    strides = [math.prod(data.shape[a + 1 :]) * data.itemsize for a in range(data.ndim)]
    records = [("Gray", 0, 0)]
    for letter, length, stride in zip(axes, data.shape, strides, strict=True):
        if letter in "CS":
            tables = ("Green", "Red", "Blue") if letter == "C" else ("Blue", "Green", "Red")
            records = [
                (tables[n], 0 if letter == "C" else 3 - n, n * stride) for n in range(length)
            ]
            continue
        number, step, unit = {
            "X": (1, 5e-7, "m"),
            "Y": (2, 5e-7, "m"),
            "Z": (3, -2e-6, "m"),
            "T": (4, 3.0, "s"),
            "M": (10, 0, ""),
        }[letter]
        fields = {"DimID": number, "NumberOfElements": length, "Origin": 0, "Unit": unit}
        fields |= {"Length": step * (length - 1), "BytesInc": stride, "BitInc": 0}
        SubElement(dimensions, "DimensionDescription", {k: str(v) for k, v in fields.items()})
    for table, tag, offset in records:
        fields = {"DataType": 0, "ChannelTag": tag, "Resolution": 8 * data.itemsize, "Unit": ""}
        fields |= {"NameOfMeasuredQuantity": "", "Min": 0, "Max": 255, "LUTName": table}
        fields |= {"IsLUTInverted": 0, "BytesInc": offset, "BitInc": 0}
        SubElement(channels, "ChannelDescription", {k: str(v) for k, v in fields.items()})
    SubElement(element, "Memory", Size=str(data.nbytes), MemoryBlockID=block)
    return element


def write_lif(path, images, sparse=False):
    """Write images, each a name, axes and an array. Pixels are 0.5 um, and z falls by 2 um."""
    root = Element("LMSDataContainerHeader", Version="2")
    children = SubElement(SubElement(root, "Element", Name="project"), "Children")
    children.extend(_lif_element(*image, f"MemBlock_{n}") for n, image in enumerate(images))
    text = tostring(root, "unicode").encode("utf-16-le")
    with open(path, "wb") as file:
        file.write(struct.pack("<IIBI", 0x70, len(text) + 5, 0x2A, len(text) // 2) + text)
        for number, (_, _, data) in enumerate(images):
            name = f"MemBlock_{number}".encode("utf-16-le")
            fields = (0x70, len(name) + 14, 0x2A, data.nbytes, 0x2A, len(name) // 2)
            file.write(struct.pack("<IIBQBI", *fields) + name)
            if sparse:
                file.truncate(file.seek(data.nbytes, 1))
            else:
                data.tofile(file)


def write_czi(path, tiles, compress=False):
    """Write tiles, each an array with the arguments that place it. Pixels are 0.5 um, z is 2."""
    from pylibCZIrw import czi

    packing = "zstd0:ExplicitLevel=1" if compress else "uncompressed:"
    with czi.create_czi(str(path), exist_ok=True, compression_options=packing) as file:
        for data, place in tiles:
            file.write(data, **place)
        names = {0: "DAPI", 1: "GFP"}
        file.write_metadata(channel_names=names, scale_x=5e-7, scale_y=5e-7, scale_z=2e-6)


def write_edf(path, signals):
    """Write signals, each a label, a rate, a unit and values between -100 and 100."""
    import edfio

    made = [
        edfio.EdfSignal(
            values, rate, label=label, physical_dimension=unit, physical_range=(-100, 100 + n)
        )
        for n, (label, rate, unit, values) in enumerate(signals)
    ]
    edfio.Edf(made, annotations=[edfio.EdfAnnotation(0, None, "start")]).write(path)


def small_files(folder):
    """Write one file of each format in the ``formats`` extra."""
    import mrcfile
    import nibabel

    data = np.random.default_rng(0).integers(0, 4000, (3, 12, 16), "u2")
    write_nd2(folder / "nd2.nd2", data, {"Z": 3}, (12, 16, 1))
    write_czi(folder / "czi.czi", [(plane, {"plane": {"Z": z}}) for z, plane in enumerate(data)])
    write_lif(folder / "lif.lif", [("image", "ZYX", data)])
    write_edf(folder / "edf.edf", [(f"E{n}", 64, "uV", data[n].ravel() / 50) for n in range(3)])
    mrcfile.write(folder / "mrc.mrc", data, voxel_size=2)
    for name in "nii.nii", "nii_gz.nii.gz":
        nibabel.save(nibabel.Nifti1Image(data.T, np.diag([1, 2, 3, 1])), folder / name)
