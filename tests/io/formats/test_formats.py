"""Reading and writing, checked against tifffile and NumPy."""

import logging
import math
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import voxwave
from support import CORPUS, corpus, noise
from voxwave import Array, FileError, FormatError, Quantity, ShapeError
from voxwave.core.description import Description
from voxwave.core.regions import index_of, tiles, whole
from voxwave.core.units import canonical_unit, parse_bytes
from voxwave.io.cache import SegmentCache
from voxwave.io.formats.tiff.extras import TiffExtras
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.read_options import ReadOptions
from voxwave.io.registry import format_of_extension
from voxwave.io.write_options import WriteOptions
from voxwave.io.writing import Output

pytestmark = pytest.mark.usefixtures("here")
UM = {"z": Quantity(0.5, "um"), "y": Quantity(0.1, "um"), "x": Quantity(0.125, "um")}


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=False)
    assert actual.shape == expected.shape
    assert actual.dtype == expected.dtype.newbyteorder("=")


@contextmanager
def open_sink(name, description, options):
    with Output(name, format_of_extension(name), options) as output:
        yield (sink := output.create(description))
        sink.finish()
        output.commit()


def assert_reads_by_region(path, expected, tile):
    with open_source(InputFile(str(path)), ReadOptions(), SegmentCache(2**16)) as source:
        for box in tiles(whole(expected.shape), tile):
            assert_same(source.load(box), expected[index_of(box)])


def needs_codec(name):
    if name in ("lzw", "zstd"):
        pytest.importorskip("imagecodecs")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "bigtiff": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True},
        {"tile": (16, 32)},
        {"tile": (2, 16, 16), "volumetric": True},
        {"compression": "zlib", "rowsperstrip": 7, "predictor": True},
        {"compression": "zlib", "tile": (32, 16), "byteorder": ">", "metadata": None},
    ],
    ids=str,
)
def test_every_tiff_layout_reads_by_region(options):
    x = noise((5, 45, 70), "uint16")
    tifffile.imwrite("a.tif", x, **options)
    assert_reads_by_region("a.tif", x, (2, 19, 33))


def test_many_small_strips_read_by_region():
    x = noise((2, 3, 700, 300), "uint16")
    options = {"photometric": "rgb", "planarconfig": "separate", "rowsperstrip": 3}
    tifffile.imwrite("a.tif", x, compression="zlib", **options)
    assert_reads_by_region("a.tif", x, (1, 2, 333, 200))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_colour_pages_written_one_by_one_read_by_region(planar, compression):
    x = noise((4, 3, 20, 21) if planar == "separate" else (4, 20, 21, 3), "uint8")
    with tifffile.TiffWriter("a.tif") as writer:
        for page in x:
            writer.write(
                page, photometric="rgb", planarconfig=planar, compression=compression, metadata=None
            )
    assert_reads_by_region("a.tif", x, (3, 2, 9, 2))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">i2", "?", "c16", "U3"])
@pytest.mark.parametrize("shape", [(), (9,), (5, 6, 7), (3, 40, 3000)])
def test_npy_reads_by_region(order, dtype, shape):
    x = np.asarray(noise(shape, "f8" if dtype == "U3" else dtype), dtype, order=order)
    np.save("a.npy", x)
    np.savez_compressed("a.npz", x)
    for name in "a.npy", "a.npz":
        assert_reads_by_region(name, x, [n // 2 + 1 for n in shape])
        assert_same(voxwave.read(name).data, x)


@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=5),
    st.sampled_from(["uint8", "int16", "uint64", "float16", "float32", "complex64"]),
    st.sampled_from([("a.npy", "none"), ("a.tif", "none"), ("a.tif", "zlib")]),
)
def test_boxes_written_in_any_order_make_the_array(axes, dtype, target):
    (shape, tile), (name, compress) = zip(*axes, strict=True), target
    x = noise(shape, dtype)
    with open_sink(name, Description.bare(shape, x.dtype), WriteOptions(compress)) as sink:
        for box in reversed(list(tiles(whole(shape), tile))):
            sink.write(box, x[index_of(box)])
    assert_same(np.load(name) if name == "a.npy" else tifffile.imread(name), x)
    assert_reads_by_region(name, x, tile)


@pytest.mark.parametrize("compress", ["none", "zlib", "zstd", "lzw"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64", "int64"])
@pytest.mark.parametrize("axes", ["YX", "ZYX", "TZCYX", "CZYX", "ZYXS", "SYX", "ZXY", "X", "MZYX"])
@pytest.mark.filterwarnings("ignore:.*ImageJ")
def test_write_then_read_is_the_identity(axes, dtype, compress):
    needs_codec(compress)
    spacing = {
        name: step for name, step in {**UM, "t": Quantity(5, "ms")}.items() if name.upper() in axes
    }
    array = Array(noise([{"S": 3, "X": 9, "Y": 8}.get(a, 4) for a in axes], dtype), axes, spacing)
    voxwave.write("a.tif", array, compress=compress)
    back = voxwave.read("a.tif")
    assert_same(back.data, array.data)
    assert_same(tifffile.imread("a.tif"), array.data)
    assert (back.axes, back.spacing) == (axes, spacing)


@pytest.mark.parametrize("planes", [3, 4])
@pytest.mark.parametrize("axes", ["ZYX", None])
def test_three_or_four_planes_do_not_become_colours(planes, axes):
    voxwave.write("a.tif", Array(noise((planes, 10, 11), "uint16"), axes))
    with tifffile.TiffFile("a.tif") as tiff:
        assert (len(tiff.pages), tiff.pages[0].photometric) == (planes, 1)


def test_imagej_stays_imagej_where_the_type_allows():
    fields = {"axes": "TZCYX", "unit": "micron", "spacing": 0.5, "finterval": 2, "Info": "notes"}
    labels = {"Labels": ["DAPI", "GFP"] * 6, "mode": "composite"}
    x = noise((2, 3, 2, 8, 9), "uint16")
    tifffile.imwrite("a.tif", x, imagej=True, resolution=(8, 10), metadata=fields | labels)
    array = voxwave.read("a.tif")
    assert array.spacing == {"t": (2, "s"), **UM}
    voxwave.write("b.tif", voxwave.smooth(array, 1))
    with tifffile.TiffFile("b.tif") as tiff:
        expected = {"unit": "um", "spacing": 0.5, "finterval": 2, "Info": "notes", **labels}
        assert expected.items() <= tiff.imagej_metadata.items()
        assert (tiff.series[0].axes, tiff.pages[0].resolution) == ("TZCYX", (8, 10))
    with pytest.warns(voxwave.VoxwaveWarning, match="cannot hold float64"):
        voxwave.write("c.tif", voxwave.smooth(array, 1, precision="float64"))
    with tifffile.TiffFile("c.tif") as tiff:
        assert tiff.is_ome
    wide = voxwave.read("c.tif")
    assert (wide.spacing, wide.channel_names) == (array.spacing, ("DAPI", "GFP"))


def test_ome_stays_ome_and_its_text_stays_text():
    names = ['<b a="1">&amp;', "µ 488"]
    fields = {
        "axes": "CYX",
        "PhysicalSizeX": 125,
        "PhysicalSizeXUnit": "nm",
        "Channel": {"Name": names},
    }
    tifffile.imwrite("a.tif", noise((2, 8, 9)), ome=True, metadata=fields)
    voxwave.write("b.tif", voxwave.read("a.tif"))
    pixels = tifffile.xml2dict(tifffile.tiffcomment("b.tif"))["OME"]["Image"]["Pixels"]
    assert [channel["Name"] for channel in pixels["Channel"]] == names
    assert (pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"]) == (125, "nm")


@pytest.mark.parametrize(
    ("fields", "known"),
    [
        ({"axes": "TYX", "unit": "um", "spacing": 3}, "yx"),
        ({"axes": "ZYX", "unit": "pixel", "spacing": 3}, ""),
        ({"axes": "ZYX", "unit": "um", "spacing": 0, "finterval": 4}, "yx"),
    ],
)
def test_a_missing_or_misplaced_spacing_is_unknown(fields, known):
    tifffile.imwrite("a.tif", noise((5, 8, 9)), imagej=True, resolution=(2, 2), metadata=fields)
    assert "".join(voxwave.read("a.tif").spacing) == known


def test_a_z_spacing_alone_does_not_invent_the_others():
    voxwave.write("a.tif", Array(noise((5, 8, 9)), "ZYX", "z=2um"))
    assert voxwave.read("a.tif").spacing == {"z": (2, "um")}


@pytest.mark.parametrize(
    ("dots", "spacing"), [(72, {}), (1, {}), (254, {"y": (100, "um"), "x": (100, "um")})]
)
def test_a_resolution_counts_unless_it_is_a_default(dots, spacing):
    tifffile.imwrite("a.tif", noise((8, 9)), resolution=(dots, dots), resolutionunit="inch")
    assert voxwave.read("a.tif").spacing == spacing


def test_orientation_is_carried_and_not_applied():
    x = noise((8, 9))
    tifffile.imwrite("a.tif", x, extratags=[(274, "H", 1, 6, False)])
    voxwave.write("b.tif", voxwave.read("a.tif"))
    with tifffile.TiffFile("b.tif") as tiff:
        assert tiff.pages[0].tags[274].value == 6
        assert_same(tiff.asarray(), x)


@pytest.mark.parametrize("dialect", ["imagej", "ome", "plain"])
def test_beyond_4_gb_imagej_keeps_its_form_and_the_others_become_bigtiff(dialect):
    bare = Description.bare((1100, 2048, 2048), np.dtype("uint8")).relabelled("ZYX", None)
    description = replace(bare, metadata=replace(bare.metadata, extras=TiffExtras(dialect)))
    last = noise((1, 2048, 2048), "uint8")
    with open_sink("a.tif", description, WriteOptions()) as sink:  # the rest stays a hole
        sink.write((range(1099, 1100), range(2048), range(2048)), last)
    with tifffile.TiffFile("a.tif") as tiff:
        assert (tiff.is_imagej, tiff.is_bigtiff) == (dialect == "imagej", dialect != "imagej")
    assert_same(np.array(tifffile.memmap("a.tif", mode="r")[-1:]), last)
    assert_same(voxwave.read("a.tif", slice="z=-1:").data, last)
    os.remove("a.tif")


def test_a_slice_keeps_what_still_holds():
    x = noise((9, 3, 20, 21))
    fields = {"axes": "ZCYX", "PhysicalSizeZ": 2, "Channel": {"Name": ["a", "b", "c"]}}
    tifffile.imwrite("a.ome.tif", x, metadata=fields, compression="zlib")
    part = voxwave.read("a.ome.tif", slice="c=1:,z=1::3,y=-2,x=2:99:2")
    assert_same(part.data, x[1::3, 1:, -2, 2::2])
    assert (part.axes, part.spacing, part.channel_names) == ("ZCX", {"z": (6, "um")}, ("b", "c"))
    for empty in "z=9", "z=5:2":
        with pytest.raises(ShapeError, match="0 to 8"):
            voxwave.read("a.ome.tif", slice=empty)


def write_geotiff(name, x, nodata):
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3076, 0, 1, 9001)
    extra = [(33550, "d", 3, (30, 20, 0)), (33922, "d", 6, (0, 0, 0, 5000, 9000, 0))]
    tifffile.imwrite(name, x, extratags=[*extra, (34735, "H", 12, keys), (42113, "s", 0, nodata)])


def test_a_sliced_geotiff_stays_in_place():
    write_geotiff("a.tif", noise((20, 21)), "nan")
    voxwave.write("b.tif", voxwave.read("a.tif", slice="y=5:,x=2::3"))
    with tifffile.TiffFile("b.tif") as tiff:
        geo = tiff.geotiff_metadata
    # The first pixel is now 90 m wide, and still centred on 5000 + 2.5 · 30.
    assert (geo["ModelPixelScale"], geo["ModelTiepoint"]) == ([90, 20, 0], [0, 0, 0, 5030, 8900, 0])


def test_nodata_is_worked_around_and_written_back():
    x = np.full((9, 9), 100, np.int16)
    x[4, 4] = -9999
    write_geotiff("a.tif", x, "-9999")
    array = voxwave.read("a.tif")
    assert np.isnan(array.data).sum() == 1
    voxwave.write("b.tif", voxwave.smooth(array, "40m", dtype="same"))
    with tifffile.TiffFile("b.tif") as tiff:
        assert_same(tiff.asarray(), x)
        assert tiff.pages[0].nodata == -9999


def test_only_a_true_colour_palette_is_expanded():
    x, colours = noise((8, 9), "uint8"), noise((3, 256), "uint8", 1)
    tifffile.imwrite("colour.tif", x, colormap=colours.astype("u2") * 257)
    tifffile.imwrite("lut.tif", x, colormap=colours.astype("u2") * 257, imagej=True)
    assert_same(voxwave.read("colour.tif").data, colours.T[x])
    assert_same(voxwave.read("lut.tif").data, x)


def test_several_arrays_need_a_choice_but_a_thumbnail_does_not():
    x = noise((8, 9))
    for name, kind in ("two.tif", 0), ("thumbnail.tif", 1):
        with tifffile.TiffWriter(name) as writer:
            writer.write(x[:2, :5], subfiletype=kind)
            writer.write(x)
    np.savez("two.npz", small=x[:2], full=x)
    for name, key in ("two.tif", 1), ("two.npz", "full"):
        with pytest.raises(FormatError, match=r"--select.*8x9"):
            voxwave.read(name)
        assert_same(voxwave.read(name, select=key).data, x)
    assert_same(voxwave.read("thumbnail.tif").data, x)


@pytest.mark.parametrize("kept", [0, 0.001, 0.3, 0.5, 0.85])
@pytest.mark.parametrize(
    "options",
    [None, {"imagej": True}, {"ome": True}, {"metadata": None}, {"compression": "zlib"}],
    ids=str,
)
def test_a_file_cut_short_is_an_error(options, kept):
    x, name = noise((6, 50, 60), "uint16"), "a.npy" if options is None else "a.tif"
    np.save(name, x) if options is None else tifffile.imwrite(name, x, **options)
    os.truncate(name, int(os.path.getsize(name) * kept))
    with pytest.raises(FormatError, match=name):
        voxwave.read(name)


def test_pages_that_lead_in_a_circle_are_an_error():
    tifffile.imwrite("a.tif", noise((3, 8, 9), "u1"), photometric="minisblack", metadata=None)
    with tifffile.TiffFile("a.tif") as tiff:
        first, last = tiff.pages[0].offset, tiff.pages[2]
        link = last.offset + 2 + 12 * len(last.tags)
    with open("a.tif", "r+b") as file:
        file.seek(link)
        file.write(first.to_bytes(4, "little"))
    with pytest.raises(voxwave.FormatError, match="circle"):
        voxwave.read("a.tif")


@pytest.fixture
def cut_stack():
    """Return an ImageJ stack whose damage tifffile only logs."""
    tifffile.imwrite("a.tif", noise((6, 50, 60), "uint16"), imagej=True)
    os.truncate("a.tif", 20000)
    return "a.tif"


def test_damage_is_an_error_even_with_logging_silenced(cut_stack, monkeypatch, caplog):
    caplog.set_level(logging.CRITICAL, "tifffile")
    monkeypatch.setattr(logging.getLogger("tifffile"), "disabled", True)
    logging.disable()
    try:
        with pytest.raises(FormatError):
            voxwave.read(cut_stack)
    finally:
        logging.disable(logging.NOTSET)


def test_a_programs_own_tifffile_is_left_as_it_was(cut_stack, caplog):
    with pytest.raises(FormatError):
        voxwave.read(cut_stack)
    assert not caplog.records
    assert tifffile.tifffile.logger.__module__ == "tifffile.tifffile"
    assert tifffile.imread(cut_stack).shape == (50, 60)
    assert caplog.records


def test_damage_in_one_thread_is_not_blamed_on_another(cut_stack):
    tifffile.imwrite("b.tif", noise((6, 50, 60), "uint16"), imagej=True)
    with ThreadPoolExecutor(4) as threads:
        reads = [threads.submit(voxwave.read, name) for name in [cut_stack, "b.tif"] * 20]
    assert [type(one.exception()) for one in reads] == [FormatError, type(None)] * 20


def test_an_ome_set_reads_whole_and_names_a_missing_file():
    x = noise((2, 8, 9), "uint8")
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z in range(2):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" '
            'Type="uint8" SizeX="9" '
            f'SizeY="8" SizeZ="2" SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(f"z{z}.ome.tif", x[z], description=xml, metadata=None, ome=False)
    assert_same(voxwave.read("z1.ome.tif").data, x)
    os.remove("z1.ome.tif")
    with pytest.raises(FormatError, match=r"z1\.ome\.tif"):
        voxwave.read("z0.ome.tif")


@given(
    st.sampled_from(["a.npy", "a.npz", "a.tif", "z.tif"]),
    st.integers(0, 300),
    st.binary(min_size=1, max_size=4),
)
def test_a_damaged_header_gives_an_array_or_a_clean_error(name, position, junk):
    x = noise((3, 8, 9), "uint16")
    if name == "a.npz":
        np.savez(name, x)
    else:
        voxwave.write(name, Array(x, "ZYX", UM), compress="zlib" if name == "z.tif" else "none")
    with open(name, "r+b") as file:
        file.seek(position)
        file.write(junk)
    try:
        assert voxwave.read(name).data.nbytes <= 64 * x.nbytes
    except voxwave.VoxwaveError as error:
        assert name in str(error)


def test_pickles_are_never_loaded():
    np.save("a.npy", np.array([{}], object))
    with pytest.raises(FormatError, match="pickle"):
        voxwave.read("a.npy")


def test_the_content_gives_the_format_not_the_name():
    voxwave.write("a.tif", np.arange(3), format="npy")
    assert voxwave.read("a.tif").data.tolist() == [0, 1, 2]


def test_a_missing_file_is_a_voxwave_error_and_an_os_error():
    with pytest.raises(FileError, match=r"nothing\.tif.*No such file") as caught:
        voxwave.read("nothing.tif")
    assert isinstance(caught.value, OSError)


@pytest.mark.parametrize("x", [np.zeros((0, 3)), np.array(["a"])])
def test_what_a_tiff_cannot_hold_leaves_no_file_and_fits_an_npy(x):
    with pytest.raises(FormatError, match="NPY"):
        voxwave.write("a.tif", x)
    assert not os.listdir()
    voxwave.write("a.npy", x)
    assert_same(np.load("a.npy"), x)


@pytest.mark.parametrize("spelling", ["um", "µm", "μm", "\\u00B5m", "Microns", "micrometre"])
def test_every_spelling_of_a_micron_is_known(spelling):
    assert canonical_unit(spelling) == "um"


def test_sizes_are_powers_of_1024():
    assert [parse_bytes(s) for s in ("512M", "1.5GiB", "64kb", "100")] == [
        2**29,
        3 * 2**29,
        2**16,
        100,
    ]


# Where reading differs from tifffile on purpose.
REINTERPRETED = ("palette-1c-8b.tiff", "nodata", "goes")


@pytest.mark.parametrize("name", sorted(path.name for path in CORPUS.glob("tiff/*")))
@pytest.mark.filterwarnings("ignore:.*no z spacing")
def test_public_tiffs_read_as_in_tifffile_and_survive_a_round_trip(name):
    path = corpus(f"tiff/{name}")
    try:
        stored = tifffile.imread(path)
    except (ValueError, NotImplementedError, ImportError) as error:
        pytest.skip(f"needs a codec: {error}")
    array = voxwave.read(path, select=0)
    if not any(word in name for word in REINTERPRETED):
        assert_same(array.data, stored)
    voxwave.write("a.tif", array)
    back = voxwave.read("a.tif")
    np.testing.assert_array_equal(back.data, array.data)
    assert (back.axes, back.spacing, back.channel_names) == (
        array.axes,
        array.spacing,
        array.channel_names,
    )


@pytest.mark.parametrize(
    ("name", "axes", "spacing"),
    [
        ("Bead_Image1_crop.tif", "ZYX", {"z": 0.125, "y": 0.0224919, "x": 0.0224919}),
        ("hyperstack_tzcyx.tiff", "TZCYX", {"t": 10, "z": 0.125, "y": 0.124242, "x": 0.124242}),
        ("032113-18.lsm", "CYX", {"y": 1.0378, "x": 1.0378}),
        ("sample_ovule.tiff", "ZYX", {"z": 1, "y": 1.5e-5, "x": 1.5e-5}),
        ("float_raster_with_extra_nodata.tif", "YX", {"y": 500, "x": 500}),
        ("z-series.ome.tif", "ZYX", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*it gives no z spacing")
def test_public_tiffs_have_their_published_spacing(name, axes, spacing):
    array = voxwave.read(corpus(f"tiff/{name}"))
    assert (array.axes, array.spacing.keys()) == (axes, spacing.keys())
    assert all(math.isclose(array.spacing[a].value, spacing[a], rel_tol=1e-4) for a in spacing)


@pytest.mark.parametrize("compression", ["lzw", "zlib", "zstd"])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u2", {}),
        ("i2", {"predictor": 2}),
        ("f4", {"predictor": 3}),
        (">u2", {"predictor": 2}),
        ("u1", {"predictor": 2, "photometric": "rgb"}),
    ],
)
def test_bands_of_strips_equal_what_was_written(compression, dtype, options):
    x = noise((2, 1000, 200, 3) if "photometric" in options else (2, 1000, 200), dtype)
    tifffile.imwrite(
        "a.tif",
        x,
        compression=compression,
        rowsperstrip=7,
        byteorder=x.dtype.str[0].strip("|") or None,
        **options,
    )
    assert_reads_by_region("a.tif", x.astype(x.dtype.newbyteorder("=")), (1, 411, 150, 2)[: x.ndim])
