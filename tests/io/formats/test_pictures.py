"""PNG and JPEG, held against Pillow."""

import errno
import os
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest

import voxwave
from support import CORPUS, call_here, noise, ok, refused, voxwave_command

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")
pytestmark = pytest.mark.usefixtures("here")
GREY = np.random.default_rng(0).integers(0, 256, (21, 35), np.uint8)
COLOURS = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])


def by_hand(name, width, height, bits, rows, colour_type=0, interlacing=0, more=()):
    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, interlacing)
    chunks = [(b"IHDR", header), *more, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    parts = [
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks
    ]
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "x",
    [GREY, GREY > 99, GREY * np.uint16(251), COLOURS, COLOURS[..., :2], np.dstack([COLOURS, GREY])],
)
def test_png_holds_the_values_exactly(x):
    Image.fromarray(x).save("a.png")
    found = voxwave.read("a.png")
    assert found.axes == "YXS"[: x.ndim]
    assert_same(found.data, x)
    assert ok("convert a.png -o b.png") == ""
    assert_same(np.asarray(Image.open("b.png")), x)
    assert_same(voxwave.read("b.png", slice="y=3:9,x=30:").data, x[3:9, 30:])


def test_colours_of_sixteen_bits_in_any_order_of_axes():
    x = COLOURS * np.uint16(251)
    voxwave.write("a.png", voxwave.Array(x.T[None], "ZSXY"))
    assert_same(imagecodecs.imread("a.png"), x)
    assert_same(voxwave.read("a.png").data, x)


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
@pytest.mark.parametrize(
    ("is_grey", "options", "mode"),
    [(False, {}, "RGB"), (False, {"transparency": 1}, "RGBA"), (True, {}, "L")],
)
def test_a_palette_gives_its_colours_or_its_indices(bits, is_grey, options, mode):
    indices = GREY >> (8 - bits)
    image = Image.fromarray(indices)
    palette = COLOURS.reshape(-1, 3)[: 2**bits]
    image.putpalette((palette[:, [0, 0, 0]] if is_grey else palette).tobytes())
    image.save("a.png", bits=bits, **options)
    assert_same(voxwave.read("a.png").data, np.asarray(Image.open("a.png").convert(mode)))
    assert_same(voxwave.read("a.png", select="indices").data, indices)


def test_greys_of_few_bits_keep_their_numbers():
    by_hand("a.png", 4, 1, 2, b"\0\x1b")
    assert voxwave.read("a.png").data.tolist() == [[0, 1, 2, 3]]


def test_a_transparent_colour_becomes_alpha():
    Image.fromarray(GREY).save("a.png", transparency=int(GREY[0, 0]))
    assert_same(voxwave.read("a.png").data, np.asarray(Image.open("a.png").convert("LA")))


def test_libpng_keeps_its_remarks_to_itself():
    by_hand("a.png", 2, 2, 8, b"\0\1\0\2\0\3\4", interlacing=1, more=[(b"iCCP", b"a\0\0xx")])
    assert not voxwave_command("convert a.png -o a.npy -q").stderr
    assert np.load("a.npy").tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_picture_is_turned_as_its_exif_says(name, orientation):
    exif = Image.Exif()
    exif[271] = "a camera"
    exif[274] = orientation
    Image.fromarray(COLOURS).save(name, exif=exif, dpi=(25400, 12700))
    found = voxwave.read(name)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(name)))
    np.testing.assert_allclose(found.data, expected, atol=1)
    steps = [found.spacing[axis].value for axis in "yx"]
    assert steps == ([1, 2] if 5 <= orientation <= 8 else [2, 1])


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("dpi", [1, 15.367, 72, 93, 137.3, 96, 100, 110, 144, 300, 1200, 2400])
def test_a_screen_or_a_printer_is_no_calibration(name, dpi):
    Image.fromarray(GREY).save(name, dpi=(dpi, dpi))
    assert not voxwave.read(name).spacing


def test_png_keeps_spacing_and_labels():
    voxwave.write("x.tif", voxwave.Array(GREY > 200, "YX", "y=0.3um,x=0.25um"))
    ok("label x.tif -o labels.png")
    assert np.divide(25400, Image.open("labels.png").info["dpi"]) == pytest.approx([0.25, 0.3])
    assert voxwave.read("labels.png").spacing == voxwave.read("x.tif").spacing
    assert "holds labels" in call_here("smooth labels.png -o b.tif --sigma 1")[1]
    assert "spoil a mask or labels" in call_here("convert labels.png -o b.jpg")[1]
    assert "spoil a mask or labels" in call_here("convert x.tif -o b.jpg")[1]
    assert sorted(os.listdir()) == ["labels.png", "x.tif"]


@pytest.mark.parametrize(("mode", "is_progressive"), [("L", False), ("RGB", True), ("CMYK", False)])
def test_jpeg_is_read_as_pillow_reads_it(mode, is_progressive):
    Image.fromarray(COLOURS).convert(mode).save("a.jpg", progressive=is_progressive)
    np.testing.assert_allclose(voxwave.read("a.jpg").data, np.asarray(Image.open("a.jpg")), atol=1)


def test_jpeg_takes_only_a_figure_silently():
    np.save("x.npy", GREY)
    assert "only for looking at" in ok("convert x.npy -o a.jpg")
    np.testing.assert_allclose(np.asarray(Image.open("a.jpg")), GREY, atol=12)
    assert call_here("convert x.npy -o b.jpg --strict")[0] == 1
    assert ok("convert x.npy -o c.jpeg --colors red --strict") == ""
    assert sorted(os.listdir()) == ["a.jpg", "c.jpeg", "x.npy"]


@pytest.mark.parametrize(
    ("name", "x", "axes", "words"),
    [
        ("a.png", GREY / 2, "YX", "--colors, --range, --scale-bar or --outlines"),
        ("a.png", GREY.astype("i2"), "YX", "--dtype uint16"),
        ("a.png", COLOURS.T, "CXY", "--colors"),
        ("a.png", COLOURS.T, "ZYX", "reduce --op max --axes z"),
        ("a.png", GREY[0], "X", "--preview"),
        ("a.png", GREY[:0], "YX", "needs an image"),
        ("a.png", np.zeros((1, 1_000_001), "u1"), "YX", "at most 1000000"),
        ("a.jpg", np.zeros((1, 65_501), "u1"), "YX", "at most 65500"),
        ("a.jpg", GREY.astype("u2"), "YX", "--range"),
    ],
)
def test_what_a_picture_cannot_hold_is_refused(name, x, axes, words):
    with pytest.raises(voxwave.VoxwaveError, match=words):
        voxwave.write(name, voxwave.Array(x, axes))
    assert not os.listdir()


def test_missing_samples_must_be_given_a_value():
    np.save("x.npy", GREY)
    marked = f"x.npy -o a.png --missing {GREY[0, 0]}"
    remedy = "--expr 'where(isnan(x), 0, x)' --dtype uint8"
    assert remedy in call_here(f"convert {marked}")[1]
    ok(f"calc {marked} {remedy}")
    assert_same(imagecodecs.imread("a.png"), np.where(GREY[0, 0] == GREY, 0, GREY))


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_file_that_is_cut_anywhere_is_refused(name):
    Image.fromarray(COLOURS).save(name)
    content = Path(name).read_bytes()
    for length in [*range(8, len(content), 37), len(content) - 1]:
        Path(name).write_bytes(content[:length])
        with pytest.raises(voxwave.FormatError, match="damaged or cut short"):
            voxwave.read(name)


def test_any_changed_bit_of_a_png_is_noticed():
    voxwave.write("a.png", GREY[:4, :4])
    content = Path("a.png").read_bytes()
    for at in range(8, len(content)):
        Path("a.png").write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        with pytest.raises(voxwave.FormatError, match="damaged"):
            voxwave.read("a.png")


def test_a_header_that_promises_too_much_is_refused():
    by_hand("a.png", 900_000, 900_000, 8, b"\0")
    with pytest.raises(voxwave.FormatError, match="promises"):
        voxwave.read("a.png")
    by_hand("a.png", 2, 2, 8, b"\0\1\2")
    with pytest.raises(voxwave.FormatError, match="damaged"):
        voxwave.read("a.png")


def test_an_animation_is_not_taken_for_its_first_frame():
    Image.fromarray(GREY).save("a.png", save_all=True, append_images=[Image.fromarray(~GREY)])
    with pytest.raises(voxwave.FormatError, match="animated"):
        voxwave.read("a.png")


@pytest.mark.parametrize("fault", [SystemError(), MemoryError(), OSError(errno.EIO, "I/O error")])
@pytest.mark.parametrize(("name", "function"), [("a.png", "png_decode"), ("a.jpg", "jpeg8_decode")])
def test_a_fault_of_the_machine_is_no_damage(monkeypatch, name, function, fault):
    def fail(*arguments):
        raise fault

    Image.fromarray(GREY).save(name)
    monkeypatch.setattr(imagecodecs, function, fail)
    with pytest.raises(type(fault)) as caught:
        voxwave.read(name)
    assert "damaged" not in str(caught.value)


def test_a_folder_counts_its_pictures_but_not_its_previews():
    pytest.importorskip("matplotlib")
    os.mkdir("in")
    Image.fromarray(GREY).save("in/a.png")
    Image.fromarray(GREY).save("in/b.JPG")
    np.save("in/c.npy", noise((9, 9)))
    for _ in range(2):
        ok("smooth in -o out/ --sigma 1 --preview 'in/{stem}_preview.png'")
        assert sorted(os.listdir("out")) == ["a.tif", "b.tif", "c.npy"]
    assert len(os.listdir("in")) == 6
    assert "is an input" in call_here("smooth in -o out/ --sigma 1 --preview in/")[1]


def test_a_pipe_stays_png_while_that_holds_the_result():
    Image.fromarray(GREY).save("a.png")
    assert_same(imagecodecs.png_decode(voxwave_command("convert a.png").stdout), GREY)
    assert voxwave_command("smooth a.png --sigma 1").stdout.startswith(b"II")


@pytest.mark.skipif(not (CORPUS / "more/cell.png").exists(), reason="the corpus is absent")
def test_a_public_png():
    found = voxwave.read(CORPUS / "more/cell.png")
    assert (found.data.shape, found.data.sum(), found.axes) == ((660, 550), 24669746, "YX")


@pytest.mark.parametrize(
    ("axes", "order", "name"), [("YX", "XY", "o.png"), ("TZYX", "ZTYX", "o.nii")]
)
def test_a_format_with_its_own_order_of_axes_refuses_another(axes, order, name):
    pytest.importorskip("nibabel")
    voxwave.write("x.tif", voxwave.Array(np.zeros((2, 3, 4, 5)[: len(axes)], "u1"), axes))
    assert "would change nothing" in refused(f"convert x.tif -o {name} --transpose {order}")
    ok(f"convert x.tif -o {name} --transpose {axes}")
