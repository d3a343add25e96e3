"""convert --colors, --range, --scale-bar and --outlines."""

import os
import shlex
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from scipy import ndimage

import voxwave
from support import call_here, ok, shell

pytestmark = pytest.mark.usefixtures("here", "files")
CELLS = np.random.default_rng(0).integers(100, 4000, (3, 200, 300), np.uint16)
LABELS = np.zeros((200, 300), np.uint16)
LABELS[:30, 20:60] = 1
LABELS[30:130, 20:160] = 700
YELLOW = [255, 255, 0]


@pytest.fixture
def files(here):
    voxwave.write("cells.tif", voxwave.Array(CELLS, "CYX", "y=1um,x=0.25um"))
    voxwave.write("stack.tif", voxwave.Array(np.stack([CELLS, CELLS[::-1]]), "ZCYX", "0.25um"))
    np.save("labels.npy", LABELS)


def drawn(line):
    assert ok(f"convert {line} -o figure.png") == ""
    return imagecodecs.imread("figure.png")


def stretched(x, low, high):
    return np.rint(np.clip((x.astype(float) - low) / (high - low), 0, 1) * 255)


def test_channels_are_blended_between_their_own_percentiles():
    blue, green, magenta = (stretched(x, *np.percentile(x, [0.1, 99.9])) for x in CELLS)
    expected = np.dstack([magenta, green, np.minimum(blue + magenta, 255)])
    figure = drawn("cells.tif --colors blue,green,magenta --range 0.1%,99.9%")
    np.testing.assert_array_equal(figure, expected)


def test_each_channel_may_have_its_own_range():
    figure = drawn("cells.tif --colors 'red,#00ff00,none' --range 0,1020,1000,100%,0,1")
    np.testing.assert_array_equal(figure[..., 0], stretched(CELLS[0], 0, 1020))
    np.testing.assert_array_equal(figure[..., 1], stretched(CELLS[1], 1000, CELLS[1].max()))
    assert not figure[..., 2].any()


def test_a_colour_map_spans_the_finite_values_and_leaves_gaps_black():
    matplotlib = pytest.importorskip("matplotlib")
    np.save("x.npy", [[*np.linspace(-3, 5, 256), np.nan, np.inf]] * 2)
    colours = matplotlib.colormaps["viridis"](np.arange(256))[:, :3] * 255
    expected = [*colours, [0, 0, 0], colours[-1]]
    np.testing.assert_allclose(drawn("x.npy --colors Viridis")[0], expected, atol=0.5)


def test_a_colour_picture_keeps_its_colours():
    x = (CELLS >> 5).astype("u1").transpose(1, 2, 0) // np.uint8([1, 2, 3])
    voxwave.write("x.png", x)
    np.testing.assert_array_equal(drawn("x.png --scale-bar 20")[:150], x[:150])
    expected = stretched(x, x.min(), x.max())
    np.testing.assert_allclose(drawn("x.png --range 0%,100%"), expected, atol=1)


@pytest.mark.parametrize(("length", "pixels"), [("10um", 40), ("0.075mm", 300), ("77", 77)])
def test_a_scale_bar_has_its_length_along_x(length, pixels):
    figure = drawn(f"cells.tif --colors none,none,none --scale-bar {length}")
    parts = ndimage.find_objects(ndimage.label((figure == 255).all(axis=2))[0])
    assert max(across.stop - across.start for _, across in parts) == pixels
    assert not figure[:150].any()


def test_outlines_are_the_rims_of_objects():
    segmentation = pytest.importorskip("skimage.segmentation")
    plain = drawn("cells.tif --slice c=0 --colors blue")
    plain[segmentation.find_boundaries(LABELS, mode="inner")] = YELLOW
    figure = drawn("cells.tif --slice c=0 --colors blue --outlines labels.npy")
    np.testing.assert_array_equal(figure, plain)


def test_labels_get_a_colour_each():
    np.save("mask.npy", np.kron(np.eye(4, dtype=bool), np.ones((9, 9), bool)))
    ok("label mask.npy -o labels.tif")
    figure = drawn("labels.tif --scale-bar 3")
    assert len({tuple(figure[9 * n + 1, 9 * n + 1]) for n in range(4)} - {(0, 0, 0)}) == 4
    assert not figure[0, 20].any()


def test_small_blocks_a_chain_and_a_batch_draw_the_same():
    pytest.importorskip("matplotlib")
    options = "--range 1%,99% --scale-bar 50um --outlines labels.npy"
    figure = drawn(f"cells.tif {options}")
    ok(f"convert cells.tif -o small.tif {options} --memory 1M --preview p.png")
    ok(f"chain cells.tif -o chain.npy --do 'calc --expr x*2' --do 'convert {options}' --memory 2M")
    os.link("cells.tif", "more.tif")
    ok(f"convert cells.tif more.tif -o out/ --format png {options}")
    for name in "small.tif", "chain.npy", "out/cells.png", "out/more.png":
        np.testing.assert_array_equal(voxwave.read(name).data, figure)
    assert voxwave.read("small.tif").spacing == voxwave.read("cells.tif").spacing


@pytest.mark.parametrize(
    ("options", "outlines"),
    [
        ("--colors red,green,blue --range 0,4080 --spacing x=1um", ""),
        ("--slice c=1 --range 0,4080", "labels.npy"),
        ("--slice c=1 --range 0,4080", "deep.npy"),
    ],
)
def test_a_stack_is_refused_with_the_call_that_projects_it(options, outlines):
    np.save("deep.npy", np.stack([LABELS, 0 * LABELS]))
    options += outlines and f" --outlines {outlines}"
    status, message = call_here(f"convert stack.tif -o 'my figure.png' {options}")
    assert (status, Path("my figure.png").exists()) == (1, False)
    shell(message.partition("project it: ")[2])
    figure = imagecodecs.imread("my figure.png")
    expected = stretched(np.maximum(CELLS, CELLS[::-1])[1], 0, 4080)
    np.testing.assert_array_equal(figure[150:, :, 1], expected[150:])
    assert (figure[30, 100].tolist() == YELLOW) == bool(outlines)


@pytest.mark.parametrize(("options", "shape"), [("", (200, 300, 3)), ("--slice c=1", (200, 300))])
def test_the_projecting_call_works_without_the_options_of_a_figure(options, shape):
    message = call_here(f"convert stack.tif -o a.png {options}")[1]
    ok(shlex.join(shlex.split(message.partition("project it: ")[2])[1:]))
    assert imagecodecs.imread("a.png").shape == shape


def test_planes_without_a_label_may_be_channels():
    np.save("x.npy", CELLS)
    assert "--layout CYX" in call_here("convert x.npy -o a.png --colors red,green,blue")[1]
    figure = drawn("x.npy --layout CYX --colors red,green,blue")
    np.testing.assert_array_equal(figure, drawn("cells.tif --colors red,green,blue"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--colors red", "1 colour for 3 channels"),
        ("--colors red,gren,blue", "'gren'"),
        ("--range 1,2,3,4", "2 pairs for 3 channels"),
        *((f"--range {text}", "--range takes") for text in ("5", "9,1", "1%,101%", "a,b", "0,nan")),
        ("--scale-bar 1mm", "to 0.075mm, the image's width"),
        ("--scale-bar 1nm", "from 250nm"),
        ("--scale-bar 1s", "measures time"),
        ("--outlines labels.npy --slice x=:9", "have shape (200, 300)"),
        ("--outlines stack.tif", "are a stack"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, words):
    status, message = call_here(f"convert cells.tif -o a.png {options}")
    assert status and words in message
    assert not Path("a.png").exists()
