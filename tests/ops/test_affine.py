"""affine and convert --transpose, against SciPy and NumPy."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from engine_runs import small_blocks
from support import assert_close, noise, ok, refused
from voxwave import Array, Table
from voxwave.core.metadata import Kind
from voxwave.ops.shared.warping import cpu, gpu

ORDERS = {"nearest": 0, "linear": 1, "cubic": 3}
PADS = {"constant": "constant", "reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}
MODES = [*PADS, "wrap"]
MATRICES = {
    2: np.array([[0.9137, 0.4211, -7.313], [-0.3719, 1.0523, 9.127]]),
    3: np.array(
        [[0.93, 0.11, -0.05, 0.717], [-0.21, 1.02, 0.31, -4.331], [0.1, -0.28, 0.87, 5.113]]
    ),
}


def by_scipy(x, matrix, method="linear", mode="constant", **options):
    mode = "grid-wrap" if mode == "wrap" else mode
    wide = x.astype(np.result_type(x, float))
    return ndimage.affine_transform(wide, matrix, order=ORDERS[method], mode=mode, **options)


@pytest.mark.parametrize("method", ORDERS)
@pytest.mark.parametrize("shape", [(45, 70), (14, 21, 37)])
def test_a_matrix_equals_scipy(device, shape, method):
    x, matrix = noise(shape), MATRICES[len(shape)]
    for mode in MODES:
        result = device.run(voxwave.affine, x, matrix=matrix, method=method, mode=mode)
        assert_close(result, by_scipy(x, matrix, method, mode))


@pytest.mark.parametrize("method", ORDERS)
def test_the_compiled_loops_equal_scipy(method, monkeypatch):
    monkeypatch.setattr(cpu, "FEWEST_COMPILED", 0)
    monkeypatch.setattr(cpu, "_SAMPLES", 2000)
    x = noise((14, 21, 37))
    for mode in MODES:
        result = voxwave.affine(x, matrix=MATRICES[3], method=method, mode=mode)
        assert_close(result, by_scipy(x, MATRICES[3], method, mode))
        result = voxwave.affine(x, matrix=MATRICES[2], axes="1,2", method=method, mode=mode)
        assert_close(result, np.array([by_scipy(one, MATRICES[2], method, mode) for one in x]))


@pytest.mark.parametrize("dtype", ["float64", "complex64", "uint16"])
def test_other_types(device, dtype):
    x = noise((33, 40), dtype)
    result = device.run(voxwave.affine, x, matrix=MATRICES[2], method="cubic")
    assert result.dtype == np.result_type(dtype, np.float32)
    assert_close(result, by_scipy(x, MATRICES[2], "cubic"), abs(x).max())


@pytest.mark.parametrize("axes", [(1, 2), (0, 2), (0, 1)])
def test_a_rotation_equals_scipy(device, axes, monkeypatch):
    monkeypatch.setattr(gpu, "_FEWEST_BLOCKS", 1)
    x = noise((19, 35, 41))
    for fit, angle in (False, 31), (True, -131):
        expected = ndimage.rotate(x.astype(float), angle, axes, reshape=fit, order=1)
        assert_close(device.run(voxwave.affine, x, rotate=angle, axes=axes, fit=fit), expected)


def test_slices_on_both_sides_of_an_axis(device, monkeypatch):
    monkeypatch.setattr(gpu, "_FEWEST_BLOCKS", 1)
    x = noise((7, 20, 3, 33))
    expected = ndimage.rotate(x.astype(float), 45, (1, 3), reshape=False, order=1, cval=2)
    assert_close(device.run(voxwave.affine, x, rotate=45, axes=(1, 3), cval=2), expected)


@given(st.integers(0, 9999), st.sampled_from(MODES), st.integers(1, 3))
def test_any_small_matrix(seed, mode, rank):
    random = np.random.default_rng(seed)
    x = noise(random.integers(2, 9, rank), "float64")
    matrix = random.normal(0, 2, (rank, rank + 1))
    assert_close(voxwave.affine(x, matrix=matrix, mode=mode), by_scipy(x, matrix, mode=mode))


@pytest.mark.parametrize("dtype", ["uint16", "int64"])
def test_exact_moves_keep_the_type(device, dtype):
    x = noise((3, 70, 133), dtype)
    moved = np.zeros_like(x)
    moved[:, 4:, :-7] = x[:, :-4, 7:]
    for options, expected in [
        ({"flip": "x"}, x[..., ::-1]),
        ({"rotate": 90}, np.rot90(x, 1, (1, 2))),
        ({"rotate": "-450deg", "flip": "z"}, np.rot90(x[::-1], -1, (1, 2))),
        ({"rotate": 180, "method": "cubic"}, x[:, ::-1, ::-1]),
        ({"shift": "y=4,x=-7"}, moved),
        ({"shift": (1, 4, -300), "mode": "wrap"}, np.roll(x, (1, 4, -300), (0, 1, 2))),
    ]:
        np.testing.assert_array_equal(
            device.run(voxwave.affine, x, **options), expected, strict=True
        )


@given(st.integers(1, 5), st.integers(0, 40), st.integers(0, 40), st.sampled_from(MODES))
def test_padding_equals_numpy(length, before, after, mode):
    x = noise((length, 3), "uint8")
    expected = np.pad(x, (before, after), PADS.get(mode, mode))
    np.testing.assert_array_equal(voxwave.affine(x, pad=f"{before}:{after}", mode=mode), expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "moves", ["--rotate 37 --shift x=30.5 --method cubic", "--rotate 90 --pad 9:50", "--shift 7.25"]
)
def test_blocks_agree_with_the_whole(here, device, moves, mode):
    np.save("in.npy", noise((60, 75)))
    line = f"affine in.npy {moves} --mode {mode} --device {device.name} -o"
    ok(f"{line} whole.npy")
    with small_blocks(16):
        ok(f"{line} parts.npy")
    assert_close(np.load("parts.npy"), np.load("whole.npy"))


def centre_of(image):
    return np.array(ndimage.center_of_mass(image.data))


def blob(shape, at, sigma):
    grid = np.ix_(*map(np.arange, shape))
    return np.exp(-sum(((i - a) / s) ** 2 for i, a, s in zip(grid, at, sigma, strict=True)) / 2)


def test_angles_are_true_in_space():
    # The blob lies 3 um to the right of the centre.
    x = Array(blob((41, 3, 101), (20, 1, 80), (1, 9, 4)), "ZYX", "z=0.4um,y=1um,x=0.1um")
    turned = voxwave.affine(x, rotate="30deg", axes="zx")
    expected = [20 - 1.5 / 0.4, 1, 50 + 3 * math.sqrt(0.75) / 0.1]
    np.testing.assert_allclose(centre_of(turned), expected, atol=0.02)
    quarter = voxwave.affine(x, rotate=90, axes="zx")
    assert quarter.shape == (101, 3, 41)
    assert [str(quarter.spacing[name]) for name in "zx"] == ["0.1um", "0.4um"]


@pytest.mark.parametrize("angle", [31.5, -31.5])
def test_deskew_makes_a_sphere_round(angle):
    scan, _, along = np.ix_(np.arange(90) * 0.3, [0], np.arange(80) * 0.1)
    turn = math.radians(angle)
    across, height = np.sign(angle) * (scan - 13) + (along - 4) * math.cos(turn), along - 4
    sphere = np.exp(-(across**2 + (height * math.sin(turn)) ** 2) / 2 / 0.5**2)
    level = voxwave.affine(Array(sphere, "ZYX", "z=0.3um,x=0.1um"), deskew=angle, method="cubic")
    assert str(level.spacing["z"]) == str(level.spacing["x"]) == "0.1um"
    assert_close(level.data.round(9), blob(level.shape, centre_of(level), (5, 1, 5)), 2e9)


def test_moves_compose_in_their_order():
    x = noise((40, 50), "float64")
    result = voxwave.affine(x, flip="x", rotate=90, shift="y=2.5", pad="x=1:2")
    expected = ndimage.shift(np.rot90(x[:, ::-1]), (2.5, 0), order=1)
    assert_close(result, np.pad(expected, ((0, 0), (1, 2))))


def test_a_table_of_shifts(here, device):
    x = noise((3, 2, 30, 40))
    voxwave.write("a.tif", Array(x, "TCYX", "y=2um,x=2um"))
    Path("a.csv").write_text("t,shift_x_um,shift_y,quality\n2,-3,4,1\n0,0,0,1\n1,5,0.25,1\n")
    shifts = [(0, 0, 0), (0, 0.25, 2.5), (0, 4, -1.5)]
    expected = [ndimage.shift(*pair, order=1, cval=np.nan) for pair in zip(x, shifts, strict=True)]
    for name in "a.csv", "{stem}.csv":
        with small_blocks():
            ok(f"affine a.tif -o out.tif --shifts {name} --device {device.name}")
        assert_close(voxwave.read("out.tif").data, np.array(expected))
    assert "one row for each" in refused("affine a.tif -o out.tif --shifts a.csv --slice t=:2")


def test_fit_holds_every_shifted_image():
    x = Array(noise((2, 6, 7)), "TYX")
    result = voxwave.affine(x, shifts=Table({"t": [0, 1], "shift_x": [-2, 3]}), fit=True).data
    assert result.shape == (2, 6, 12)
    np.testing.assert_array_equal([result[0, :, :7], result[1, :, 5:]], x.data)


def test_a_gap_stays_off_whole_positions(device):
    x = noise((45, 70))
    x[20, 30] = np.nan
    result = device.run(voxwave.affine, x, shift=(1, 0.5))
    assert np.argwhere(np.isnan(result)).tolist() == [[21, 30], [21, 31]]


def test_labels_are_never_mixed():
    plain = Array(noise((20, 30), "uint8"), "YX")
    labels = Array._described(plain.data, plain._description.with_metadata(kind=Kind.LABELS))
    expected = ndimage.rotate(plain.data, 20, reshape=False, order=0)
    np.testing.assert_array_equal(voxwave.affine(labels, rotate=20).data, expected, strict=True)
    with pytest.raises(voxwave.DTypeError, match="--method nearest"):
        voxwave.affine(labels, rotate=20, method="linear")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one or more of"),
        ({"rotate": "3um"}, "an angle"),
        ({"rotate": 10, "axes": "zx"}, "--spacing z="),
        ({"rotate": 10, "axes": "zyx"}, "name two"),
        ({"deskew": 0}, "not 0"),
        ({"shift": "c=1"}, "channels"),
        ({"shift": "x=1e13"}, "would move"),
        ({"pad": "x=1.5"}, "whole samples"),
        ({"matrix": np.ones((3, 5))}, "3 axes take"),
        ({"matrix": [[1, 0, 2], [0, 1, 3], [0, 0, 1]]}, "--axes yx"),
        ({"matrix": np.zeros((2, 2)), "fit": True}, "no inverse"),
        ({"flip": "x", "mode": "wrap", "cval": 1}, "--mode constant"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(voxwave.VoxwaveError, match=message):
        voxwave.affine(Array(noise((4, 2, 5, 6)), "ZCYX", "y=1um,x=1um"), **options)


@pytest.mark.parametrize("order", ["ZCYX", "XYZC", "ZYXC"])
def test_transpose(here, device, order):
    x = Array(noise((2, 9, 70, 131), "uint16"), "CZYX", "z=2um,x=1um")
    voxwave.write("in.zarr", x)
    with small_blocks(3):
        ok(f"convert in.zarr -o out.h5 --transpose {order} --device {device.name}")
    result = voxwave.read("out.h5")
    assert (result.axes, result.spacing) == (order, x.spacing)
    expected = x.data.transpose(["CZYX".index(letter) for letter in order])
    np.testing.assert_array_equal(result.data, expected, strict=True)
    assert "each of the axes" in refused("convert in.zarr -o out.h5 --transpose YX")


@pytest.mark.gpu
@pytest.mark.huge
def test_indices_beyond_32_bits():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 16 * 2**30:
        pytest.skip("needs 16 GiB of GPU memory")
    x = cupy.zeros((1300, 1300, 1300), np.uint8)
    plane = noise((1300, 1300), "uint8")
    x[-1] = cupy.asarray(plane)
    turned = ndimage.rotate(plane.astype(float), 31, reshape=False, order=1)
    assert_close(voxwave.affine(x, rotate=31, axes=(1, 2))[-1].get(), turned, 255)
    shifted = ndimage.shift(plane / 2, 0.25, order=1)
    assert_close(voxwave.affine(x, shift=(0.5, 0.25, 0.25))[-1].get(), shifted, 255)
    assert (voxwave.affine(x, rotate=90, axes=(0, 2))[::-1, :, -1].get() == plane.T).all()
    del x
    cupy.get_default_memory_pool().free_all_blocks()


def test_shifts_keep_their_length_at_another_spacing(here):
    x = noise((2, 8, 9))
    voxwave.write("in.tif", Array(x, "TYX", "y=0.4um,x=0.4um"))
    (here / "s.csv").write_text("t,shift_x,shift_x_um\n0,2,0.4\n1,4,0.8\n")
    ok("affine in.tif -o out.npy --shifts s.csv")
    np.testing.assert_allclose(np.load("out.npy")[1, :, 2:], x[1, :, :-2], atol=1e-6)
    (here / "s.csv").write_text("t,shift_x,shift_x_um\n0,1,0.4\n1,5,0.8\n")
    assert "contradict" in refused("affine in.tif -o edited.npy --shifts s.csv", 1)


@pytest.mark.parametrize(
    "text", [",0,1\n0,0.9,0.1\n1,-0.213,1.117\n", '"","V1","V2"\n"1",0.9,0.1\n"2",-0.213,1.117\n']
)
def test_the_row_labels_of_a_matrix_are_no_column_of_it(here, text):
    x = noise((20, 24))
    np.save("in.npy", x)
    Path("m.csv").write_text(text)
    ok("affine in.npy -o out.npy --matrix m.csv --strict")
    assert_close(
        np.load("out.npy"), ndimage.affine_transform(x, [[0.9, 0.1], [-0.213, 1.117]], order=1)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("0,1,2\n1,0,5\n0,1,3\n", "pandas"), ("[1, 0, 0, 5]\n[0, 1, 0, 3]\n", "brackets")],
)
def test_a_matrix_is_not_made_of_part_of_a_file(here, text, message):
    np.save("in.npy", noise((5, 6, 7)))
    Path("m.csv").write_text(text)
    assert message in refused("affine in.npy -o out.npy --matrix m.csv")


@pytest.mark.parametrize(
    ("name", "cell"), [("shift_x_px", 2), ("Shift X", 2), ("shift_x (µm)", 1), ("shift_x", "02")]
)
def test_no_column_of_shifts_is_passed_over(here, name, cell):
    x = noise((2, 8, 9))
    voxwave.write("in.tif", Array(x, "TYX", "y=0.5um,x=0.5um"))
    Path("s.csv").write_text(f"t,shift_y,{name}\n00,0,0\n01,1,{cell}\n", "utf-8")
    ok("affine in.tif -o out.npy --shifts s.csv --cval 0 --strict")
    assert_close(np.load("out.npy"), np.stack([x[0], ndimage.shift(x[1], (1, 2), order=0)]))
    Path("s.csv").write_text("t,shift_y,shift_x_steps\n0,0,0\n1,1,2\n")
    assert "no known unit" in refused("affine in.tif -o out.npy --shifts s.csv")


def test_a_picture_is_transposed_by_the_call_that_the_refusal_gives(here):
    x = noise((5, 7), "uint8")
    voxwave.write("in.png", Array(x, "YX"))
    hint = refused("convert in.png -o out.png --transpose XY").partition("give ")[2]
    ok(f"{hint} in.png -o out.png")
    np.testing.assert_array_equal(voxwave.read("out.png").data, x.T)
