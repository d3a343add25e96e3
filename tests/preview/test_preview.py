import itertools
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxwave
from planted import planted
from support import CORPUS, ROOT, command_here, environment, noise, voxwave_command
from voxwave.core.regions import index_of, tiles, whole
from voxwave.preview.digest import Digest
from voxwave_cli.main import cli

pytest.importorskip("matplotlib")
SAMPLES = ROOT / "sample_data"


@pytest.fixture
def drawn(here, monkeypatch):
    """Runs a command in this process, and gives the panels of its picture."""
    from matplotlib.figure import Figure

    figures, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda f, *a, **k: (figures.append(f), save(f, *a, **k | {"dpi": 30}))
    )

    def run(line, *paths):
        arguments = [*shlex.split(line), *map(str, paths), "--preview", "p.png"]
        assert not cli.main(arguments, standalone_mode=False)
        assert Path("p.png").read_bytes().startswith(b"\x89PNG")
        return figures[-1].axes

    return run


def texts(panel):
    return [text.get_text() for text in panel.texts]


@given(
    st.lists(st.tuples(*[st.integers(1, n) for n in (4, 3, 7)]), min_size=1, max_size=3),
    st.sampled_from(["mean", "min", "max"]),
)
def test_a_digest_is_the_reduction_of_each_bin_whatever_the_blocks(axes, reduction):
    bins, widths, tile = zip(*axes, strict=True)
    x = noise(np.multiply(bins, widths), "f8")
    digest = Digest(whole(x.shape), dict(enumerate(bins)), reduction)
    for box in tiles(whole(x.shape), tile):
        digest.write(box, x[index_of(box)])
    split = x.reshape(*itertools.chain(*zip(bins, widths, strict=True)))
    expected = getattr(split, reduction)(axis=tuple(range(1, 2 * x.ndim, 2)))
    np.testing.assert_allclose(digest.result(), expected)


def test_a_volume_has_three_views_in_true_proportions_and_a_scale_bar(drawn):
    before, after = drawn("log -o a.tif --sigma 0.3um", SAMPLES / "beads.tif")
    for panel in before, after:
        sizes = [np.abs(np.diff(image.get_extent())[::2]) for image in panel.images]
        np.testing.assert_allclose(sizes, [(12.8, 12.8), (12.8, 6), (6, 12.8)])
        assert "2 µm" in texts(panel)
        assert np.ptp(panel.lines[0].get_xdata()) == pytest.approx(2)
    low, high = after.child_axes[0].get_ylim()
    assert low == -high < 0 < before.child_axes[0].get_ylim()[0]


def test_blocks_do_not_change_the_picture_nor_the_picture_the_result(here, device):
    line = f"smooth --sigma 1 --device {device.name} {SAMPLES / 'beads.tif'}"
    command_here(f"{line} -o plain.tif")
    command_here(f"{line} -o a.tif --preview a.png")
    piped = command_here(f"{line} --preview b.png --memory 1M").stdout
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()
    assert Path("plain.tif").read_bytes() == Path("a.tif").read_bytes() == piped


def test_spots_are_circled_where_they_are(drawn):
    np.save("a.npy", planted((20, 50, 80), [(6, 30, 61)], 2))
    _, panel = drawn("spots a.npy -o a.csv --sigma 2")
    centres = [circles.get_offsets()[0] for circles in panel.collections]
    np.testing.assert_allclose(centres, [(61.5, 30.5), (61.5, 58.5), (88.5, 30.5)], atol=0.01)


def test_in_a_chain_they_are_circled_on_what_was_searched(drawn):
    np.save("a.npy", planted((20, 50, 80), [(6, 30, 61)], (1, 2, 2)))
    _, panel = drawn("chain a.npy -o a.csv --do 'interp --step 0.5' --do 'spots --sigma 2'")
    side = panel.images[1].get_array()[..., 0]
    assert side.shape == (39, 80) and side.sum(axis=1).argmax() == 12
    np.testing.assert_allclose(panel.collections[1].get_offsets(), [(61.5, 64.5)], atol=0.01)


@pytest.mark.parametrize("options", ["--real", "", "--shift", "--real --spectrum db"])
def test_a_tone_peaks_at_its_frequency(drawn, options):
    tone = np.sin(2 * np.pi * 125 * np.arange(800) / 8000) / 2
    voxwave.write("a.wav", voxwave.Array(tone, "T", "8kHz"))
    _, panel = drawn(f"fft a.wav -o a.npy --window hann {options}")
    x, y = panel.lines[0].get_data()
    assert abs(x[np.nanargmax(y)]) == pytest.approx(125, abs=6) and "Hz" in panel.get_xlabel()
    _, panel = drawn(f"fft a.wav -o a.npy --frame 128 {options}")
    mesh = panel.collections[0]
    edges, row = mesh.get_coordinates()[:, 0, 1], mesh.get_array()[:, 0].argmax()
    assert abs(edges[row : row + 2].mean()) == pytest.approx(125)


@pytest.mark.parametrize(
    ("options", "knots"), [("--step 0.5", [0, 1, 2]), ("--x 4,0,1 --num 5", [0, 1, 4])]
)
def test_samples_lie_under_their_curve(drawn, options, knots):
    np.save("a.npy", [5.0, 1, 2])
    (panel,) = drawn(f"interp a.npy -o b.npy {options}")
    dots, curve = panel.lines
    assert list(dots.get_xdata()) == knots
    np.testing.assert_allclose(curve.get_ydata(), np.load("b.npy"))
    np.testing.assert_allclose(np.interp(knots, *curve.get_data()), dots.get_ydata())


def test_a_matrix_shows_its_pattern_and_its_convergence(drawn):
    dense = np.diag([4.0, 2, 1]) + np.eye(3, k=2)
    np.save("a.npy", dense)
    pattern, vector, residuals = drawn("spmv a.npy --ones -o x.npy --normalize --iterations 12")
    np.testing.assert_array_equal(~pattern.images[0].get_array().mask, dense != 0)
    np.testing.assert_allclose(vector.lines[0].get_ydata(), np.load("x.npy"))
    history = residuals.lines[0].get_ydata()
    assert len(history) == 12 and history[-1] / history[-2] == pytest.approx(0.5, rel=0.01)


@pytest.mark.parametrize("order", [1, -1])
def test_a_field_is_drawn_on_its_coordinates_with_north_up(drawn, order):
    xarray = pytest.importorskip("xarray")
    latitudes = np.arange(-60.0, 61, 30)[::order]
    coordinates = {
        "time": np.array(["2020-03-01", "2020-03-02"], "M8[ns]"),
        "lat": ("lat", latitudes, {"units": "degrees_north"}),
        "lon": ("lon", np.arange(100.0, 200, 20), {"units": "degrees_east"}),
    }
    values = np.broadcast_to(latitudes[:, None], (2, 5, 5))
    xarray.DataArray(values, coordinates, list(coordinates), "wind", {"units": "m/s"}).to_netcdf(
        "w.nc"
    )
    (panel,) = drawn("info w.nc")
    assert (np.diff(panel.images[0].get_array()[:, 0, 0]) < 0).all()
    assert [text.get_text() for text in panel.get_yticklabels()] == ["-60", "-30", "0", "30", "60"]
    np.testing.assert_allclose(panel.get_yticks(), [135, 105, 75, 45, 15])
    assert panel.get_ylabel() == "lat (degrees_north)" and "time = 2020-03-01" in panel.get_title()
    assert panel.child_axes[0].get_ylabel() == "wind (m/s)"
    (panel,) = drawn("info w.nc --slice y=0,x=0")
    np.testing.assert_array_equal(panel.lines[0].get_xdata(), coordinates["time"])
    assert panel.get_ylabel() == "wind (m/s)"


def numbers(panel):
    """Where each number is written, as y and x."""
    return {
        int(t.get_text()): t.get_position()[::-1] for t in panel.texts if t.get_text().isdigit()
    }


def two_boxes():
    x = np.zeros((32, 40), np.float32)
    x[2:9, 2:9] = 5
    x[20:25, 20:30] = 8
    return x


def test_each_label_has_an_outline_of_its_own_colour_and_its_number(drawn):
    np.save("mask.npy", np.kron(np.ones((3, 3)), np.pad(np.ones((2, 2)), 1)) > 0)
    _, panel = drawn("label mask.npy -o labels.npy")
    pixels = np.asarray(panel.images[1].get_array())
    assert len(np.unique(pixels[pixels[..., 3] > 0], axis=0)) == 9
    middles = list(itertools.product([2, 6, 10], repeat=2))
    np.testing.assert_allclose([numbers(panel)[n] for n in range(1, 10)], middles, atol=0.05)


def test_labels_of_a_projection_lie_over_the_projected_input(drawn):
    np.save("x.npy", np.stack([two_boxes(), *np.zeros((4, 32, 40))]))
    steps = "--do 'reduce --op max --axes 0' --do 'compare --gt 1' --do label"
    _, panel = drawn(f"chain x.npy -o labels.npy {steps}")
    backdrop, _ = (image.get_array() for image in panel.images)
    np.testing.assert_array_equal(backdrop.any(axis=-1), two_boxes() > 0)
    assert sorted(numbers(panel)) == [1, 2]


def test_labels_that_do_not_fit_the_input_are_drawn_alone(drawn):
    np.save("x.npy", two_boxes())
    steps = "--do 'reduce --op max --bin 2' --do 'compare --gt 1' --do label"
    _, panel = drawn(f"chain x.npy -o labels.npy {steps}")
    assert [image.get_array().shape for image in panel.images] == [(16, 20, 3)]
    assert sorted(numbers(panel)) == [1, 2]


def test_channels_have_their_own_colours(drawn):
    tifffile = pytest.importorskip("tifffile")
    x = np.stack([two_boxes()] * 2)
    luts = [np.outer(colour, np.arange(256)).astype("u1") for colour in ((0, 0, 1), (1, 0, 0))]
    tifffile.imwrite("own.tif", x, imagej=True, metadata={"axes": "CYX", "LUTs": luts})
    voxwave.write("usual.tif", voxwave.Array(x, "CYX"))
    for name, colours in ("own", [(0, 0, 1), (1, 0, 0)]), ("usual", [(0, 1, 0), (1, 0, 1)]):
        panels = drawn(f"info {name}.tif")
        assert [tuple(panel.images[0].get_array()[22, 22, :3]) for panel in panels] == colours


ODD_ARRAYS = [
    np.float32(3),
    np.zeros((0, 4)),
    np.ones(1),
    np.full((5, 6), np.nan),
    np.array([[1e308, -1e308], [np.inf, 0]]),
    np.zeros((2, 30000), "u1"),
    noise((3, 2, 4, 5, 6), "c8"),
    noise((9, 8, 3), "u1"),
    noise((40, 2), "f2"),
]


@pytest.mark.parametrize("number", range(len(ODD_ARRAYS)))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_array_gets_a_picture(drawn, number):
    x = ODD_ARRAYS[number]
    np.save("a.npy", x)
    layout = "--layout YXS" if x.shape[2:] == (3,) else ""
    lines = ["info", "compare -o b.npy --eq 1", f"smooth -o b.npy --sigma 1 {layout}"]
    lines += [f"fft -o b.npy {layout}", "fft -o b.npy --axes 0 --spectrum phase"] * bool(
        x.ndim and x.size
    )
    for line in lines:
        assert drawn(line, "a.npy")


@pytest.mark.parametrize(
    "line",
    [
        "fft signals/chirp.wav -o b.npy --real --frame 64 --spectrum power",
        "fft cells.ome.tif -o b.npy --real --axes x",
        "interp signals/gauge.csv -o b.csv --step 1h",
        "convert planes --stack -o b.tif",
        "convert matrices/membrane.mtx -o b.npz",
        "smooth matrices/membrane.mtx -o b.npy --sigma 1",
        "spots cells.ome.tif -o b.csv --sigma 2 --threshold 1e9",
    ],
)
def test_each_kind_of_job_gets_one(drawn, line):
    command, name, options = line.split(maxsplit=2)
    assert any(panel.has_data() for panel in drawn(f"{command} {options}", SAMPLES / name))


@pytest.mark.parametrize("path", sorted(CORPUS.glob("[cnw]*/*")), ids=lambda path: path.name)
def test_public_files_get_one(drawn, path):
    assert any(panel.has_data() for panel in drawn("info", path))


def test_names_stay_text(drawn):
    Path("$\\bad{$.csv").write_text("time,$\\nope$,_b\n0,1,2\n1,3,4\n")
    (panel,) = drawn("info", "$\\bad{$.csv")
    assert [text.get_text() for text in panel.get_legend().get_texts()] == [r"\$\nope\$", "_b"]


def test_a_batch_takes_a_template_and_no_picture_overwrites_another(here):
    planes = [SAMPLES / f"planes/plane{number}.tif" for number in (1, 2)]
    command_here("log -o out/ --sigma 1 --preview 'png/{stem}_log.png'", *planes)
    command_here("info --preview png/", *planes)
    assert len(os.listdir("png")) == 4
    for line in (
        "log -o x/ --sigma 1 --preview a.png",
        "info --preview a.png",
        "info --preview a.tif",
    ):
        command_here(line, *planes, status=2)
    assert sorted(os.listdir()) == ["out", "png"]


def test_a_failure_leaves_no_picture(here):
    command_here(
        "log -o a.tif --sigma 1um --preview a.png", SAMPLES / "planes/plane1.tif", status=1
    )
    assert not os.listdir()


def test_no_extra_is_imported_unless_it_is_asked_for(here):
    command = [sys.executable, "-X", "importtime", "-m", "voxwave_cli", "smooth", "--sigma", "1"]
    command += [SAMPLES / "beads.tif", "-o", "a.tif"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"matplotlib", "zarr", "distributed", "dask"}


@pytest.mark.parametrize(
    ("module", "extra", "options"),
    [
        ("matplotlib", "plot", "-o a.tif --preview a.png"),
        ("distributed", "cluster", "-o a.tif --scheduler local"),
    ],
)
def test_a_missing_extra_is_one_line_with_its_remedy(here, module, extra, options):
    Path(f"{module}.py").write_text("raise ImportError")
    line = f"smooth --sigma 1 {options}"
    done = voxwave_command(
        line, SAMPLES / "beads.tif", status=1, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert len(done.stderr.splitlines()) == 1 and "pip install" in done.stderr
    assert f"[{extra}]" in done.stderr and os.listdir() == [f"{module}.py"]


@pytest.mark.parametrize(
    "line",
    [
        "chain x.npy --do 'compare --gt 1' --do label --do 'reduce --of input --op centroid,mean'",
        "reduce x.npy --by labels.npy --op centroid,mean",
        "reduce labels.npy --of x.npy --op centroid,mean",
    ],
)
def test_measured_objects_are_outlined_beside_a_histogram(drawn, line):
    x = two_boxes()
    np.save("x.npy", x)
    np.save("labels.npy", (x > 0).astype(int) + (x > 6))
    image, histogram = drawn(f"{line} -o a.csv")
    backdrop, outlines = (one.get_array() for one in image.images)
    np.testing.assert_allclose(backdrop[..., 0] / backdrop.max(), x / 8, atol=0.01)
    # Each sample is 16 cells wide, so this row runs through the first box.
    assert np.flatnonzero(outlines[88, :, 3]).tolist() == [32, 33, 34, 141, 142, 143]
    np.testing.assert_allclose([numbers(image)[n] for n in (1, 2)], [(5.5, 5.5), (22.5, 25)], 0.01)
    counts, edges, _ = histogram.patches[0].get_data()
    assert (counts[0], counts[-1], counts.sum(), edges[0], edges[-1]) == (1, 1, 2, 5, 8)
    assert histogram.get_xlabel() == "mean" and "2 rows" in histogram.get_title()


def test_histograms_have_units_and_show_a_shape_once_for_all_channels(drawn):
    x = two_boxes()
    voxwave.write("x.tif", voxwave.Array(np.stack([x, 2 * x]), "CYX", {"y": "2um", "x": "2um"}))
    np.save("labels.npy", (x > 0).astype(int) + (x > 6))
    *_, size, major, mean = drawn("reduce x.tif --by labels.npy --op size,major,mean -o a.csv")
    assert [one.get_xlabel() for one in (size, major, mean)] == ["size (µm²)", "major (µm)", "mean"]
    assert len(size.patches) == 1
    green, magenta = (np.sign(one.get_facecolor()[:3]).tolist() for one in mean.patches)
    assert (green, magenta) == ([0, 1, 0], [1, 0, 1])


@pytest.mark.parametrize(
    ("shape", "fill"), [((6, 7), 0), ((6, 7), 1), ((9,), 1), ((5, 6, 7), 1), ((0, 7), 0)]
)
def test_any_objects_get_a_picture(drawn, shape, fill):
    np.save("x.npy", noise(shape, "f4"))
    np.save("labels.npy", np.full(shape, fill))
    assert drawn("reduce x.npy --by labels.npy --op size,mean -o a.csv")


@pytest.mark.parametrize("memory", ["1G", "1M"])
def test_peaks_are_circled_and_the_close_up_holds_the_highest(drawn, memory):
    x = noise(100_000, "f8")
    x[[700, 80_000]] = 3, 5
    np.save("in.npy", x)
    *_, whole_line, close_up = drawn(f"peaks in.npy -o out.csv --height 2 --memory {memory}")
    assert whole_line.lines[-1].get_xydata().tolist() == [[80_000, 5], [700, 3]]
    np.testing.assert_array_equal(close_up.lines[0].get_ydata(), x[79_500:80_500])


def test_a_result_lies_over_its_input_unless_that_would_flatten_it(drawn):
    x = noise(5000, "f8")
    np.save("in.npy", x)
    _, close_up = drawn("reduce in.npy -o mean.npy --op mean --window 3")
    under, over = (line.get_ydata() for line in close_up.lines)
    np.testing.assert_array_equal(under, x[2000:3000])
    np.testing.assert_allclose(over, np.convolve(x, np.ones(3) / 3, "same")[2000:3000])
    assert len(drawn("reduce in.npy -o std.npy --op std --window 999")) == 4
