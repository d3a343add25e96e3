import csv
import itertools
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import voxwave
from engine_runs import run
from planted import errors, normal, planted, positions, scattered
from support import GPU, ROOT, command_here, corpus, records, voxwave_command
from voxwave.engine.run.lanes import GpuLane
from voxwave.ops.smooth.step import Smooth
from voxwave.ops.spots import gpu
from voxwave.ops.spots.step import FindSpots


def spots(device, x, *arguments, **options):
    return voxwave.spots(device.put(np.asarray(x)), *arguments, **options)


def spots_with(sigma, **options):
    defaults = dict(voxwave.spots.__kwdefaults__)
    del defaults["layout"], defaults["spacing"]
    return FindSpots(sigma=sigma, **{**defaults, **options})


def stack(seed=0):
    shape = (30, 120, 140)
    centres = scattered(shape, (10, 20, 20), seed)
    return 100 + 10 * normal(shape, seed) + planted(shape, centres, (1, 2, 2), 50), centres


@pytest.mark.parametrize("seed", range(3))
def test_spots_of_five_times_the_noise_are_found_within_a_third_of_a_voxel(device, seed):
    x, centres = stack(seed)
    found = positions(spots(device, x.astype("uint16"), (1, 2, 2)))
    distances = errors(found, centres)
    hits = distances < 1.5
    assert hits.mean() >= 0.98 and hits.sum() / len(found) >= 0.98
    assert np.sqrt(np.mean(distances[hits] ** 2)) <= 0.3


@pytest.mark.parametrize("shape", [(40, 128, 128), (700, 900)])
@pytest.mark.parametrize("options", [{}, {"max_sigma": 5}, {"dark": True}])
def test_noise_gives_next_to_none(device, shape, options):
    assert len(spots(device, normal(shape).astype("f4"), 1.5, **options)) <= 2


@pytest.mark.parametrize("sigma", [(2, 2), (0.8, 5), (1.5, 1.5, 1.5), (0.6, 2, 3)])
def test_the_response_is_the_height_above_any_background(device, sigma):
    shape, centre = (41,) * len(sigma), [20] * len(sigma)
    x = 1000 + planted(shape, [centre], sigma, 70)
    table = spots(device, x, sigma, threshold=69)
    assert table.data[0].tolist() == pytest.approx([*centre, sigma[-1], 70, 1070], rel=1e-3)
    assert table.threshold == 69 and len(spots(device, x, sigma, threshold=71)) == 0


def test_a_spot_between_samples_keeps_its_place_and_height(device):
    table = spots(device, planted((20, 30, 30), [(9.5, 14.3, 15.5)], (1, 2, 2), 10), (1, 2, 2))
    assert positions(table) == pytest.approx(np.array([[9.5, 14.3, 15.5]]), abs=0.02)
    assert table["response"] == pytest.approx([10], rel=0.04)


def test_the_threshold_is_eight_deviations_of_the_response(device):
    x = 3 * normal((600, 600))
    response = ndimage.gaussian_laplace(x, 2) * 2**2 / 0.5
    assert spots(device, x, 2).threshold == pytest.approx(8 * response.std(), rel=0.04)


@pytest.mark.parametrize("sigma", [1.5, 3, 4.5])
@pytest.mark.parametrize("padding", [0.2, 0.7])
def test_padding_does_not_lower_the_threshold(device, padding, sigma):
    x = (100 + normal((400, 800))).astype("f4")
    plain = spots(device, x, sigma).threshold
    x[:, : int(800 * padding)] = 100
    table = spots(device, x, sigma)
    assert table.threshold == pytest.approx(plain, rel=0.15) and len(table) == 0


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
@pytest.mark.parametrize("level", [0, 1000])
@pytest.mark.parametrize("dark", [False, True])
def test_without_noise_there_are_the_spots_and_nothing_else(device, dtype, level, dark):
    centres, level = [(20, 30), (50.5, 70.5), (80, 20)], level + 1000 * dark
    x = level + planted((100, 100), centres, 2, [900, 500, 200]) * (-1 if dark else 1)
    x = (np.rint(x) if dtype == "uint16" else x).astype(dtype)
    assert positions(spots(device, x, 2, dark=dark)) == pytest.approx(np.array(centres), abs=0.02)
    assert len(spots(device, np.full_like(x, level), 2, threshold=0, dark=dark)) == 0


def test_peaks_are_those_of_scipys_laplacian(device):
    x = normal((20, 33, 47))
    response = -ndimage.gaussian_laplace(x, 1.5)
    is_peak = (response == ndimage.maximum_filter(response, 3)) & (response > 0)
    table = spots(device, x, 1.5, threshold=0)
    assert len(table) == pytest.approx(is_peak.sum(), abs=2)
    assert np.mean(errors(positions(table), np.argwhere(is_peak)) < 0.87) > 0.98


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float16", "float32", "float64"])
def test_the_pixel_type_changes_nothing(device, dtype):
    x = np.rint(stack()[0])
    table, expected = spots(device, x.astype(dtype), (1, 2, 2)), voxwave.spots(x, (1, 2, 2))
    np.testing.assert_allclose(table.data, expected.data, atol=2e-3)
    assert table.threshold == pytest.approx(expected.threshold, rel=1e-4)


@pytest.mark.parametrize("axes", [2, 3])
def test_sizes_are_found_with_their_heights(device, axes):
    sizes, shape = [1.5, 3, 6], (64,) * (axes - 1) + (150,)
    centres = [(*[32] * (axes - 1), x) for x in (20, 55, 110)]
    x = planted(shape, centres, np.c_[sizes], 80) + normal(shape)
    table = spots(device, x.astype("f4"), 1.5, max_sigma=6, scales=7)
    order = np.argsort(table["x"])
    assert table["sigma"][order] == pytest.approx(sizes)
    assert table["response"] == pytest.approx([80] * 3, rel=0.04)
    assert positions(table)[order] == pytest.approx(np.array(centres), abs=0.15)


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("overexposure", [1.5, 4, 30, 1000])
@pytest.mark.parametrize("max_sigma", [None, 4])
def test_a_saturated_spot_counts_once(device, axes, overexposure, max_sigma):
    shape, sigma = (40, 60, 90)[-axes:], (1.3, 2, 2)[-axes:]
    centres = np.array([(20, 30, 25), (19.5, 28.3, 60.5)])[:, -axes:]
    x = 20 + planted(shape, centres, sigma, 255 * overexposure) + 2 * normal(shape)
    table = spots(device, x.clip(0, 255).astype("uint8"), sigma, max_sigma=max_sigma)
    assert len(table) == 2 and errors(positions(table), centres).max() < 0.75


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("overexposure", [3, 10, 100])
@pytest.mark.parametrize("blur", [0, 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_flat_top_counts_once_with_noise_on_it_or_smoothed(
    device, axes, overexposure, blur, sign
):
    shape = (32, 120, 150)[-axes:]
    centres = scattered(shape, (32, 30, 30)[-axes:])
    x = planted(shape, centres, 2, 255 * overexposure).clip(0, 255) + 2 * normal(shape)
    table = spots(device, sign * ndimage.gaussian_filter(x, blur), 2, dark=sign < 0, threshold=30)
    assert len(table) == len(centres) and np.median(errors(positions(table), centres)) < 1


def test_close_spots_stay_apart(device):
    centres = [(20, 20), (20, 25.6), (50, 20), (50, 29)]
    x = planted((70, 50), centres, 2, [100, 100, 100, 30]) + 0.1 * normal((70, 50))
    assert errors(positions(spots(device, x, 2, threshold=5)), centres).max() < 0.8


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_single_counts_are_no_spots(device, dtype):
    x = np.random.default_rng(0).poisson(0.002, (32, 100, 100)).astype(dtype)
    table = spots(device, x, (1, 2, 2))
    assert len(table) == 0 and table.threshold == pytest.approx(0.75)


@pytest.mark.parametrize("radius", [1, 3, 6, 10])
def test_a_disc_and_a_square_count_once(device, radius):
    y, x = np.ogrid[-30:30, -30:90]
    image = (y**2 + x**2 <= radius**2) | ((abs(y) <= radius) & (abs(x - 60) <= radius))
    table = spots(device, image.astype("u1") * 200, 2, threshold=20)
    assert len(table) == 2 and errors(positions(table), [(30, 30), (30, 90)]).max() < 0.6


def test_min_distance_keeps_the_strongest(device):
    centres = [(20, 20), (20, 28), (20, 36), (40, 20)]
    x = planted((60, 60), centres, 1.5, [10, 8, 6, 5])
    for distance, kept in (7, [0, 1, 2, 3]), (9, [0, 2, 3]), (17, [0, 3]), ("y=25,x=1", [0, 1, 2]):
        found = positions(spots(device, x, 1.5, threshold=1, min_distance=distance))
        assert len(found) == len(kept) and errors(found, np.take(centres, kept, 0)).max() < 0.2


@pytest.mark.parametrize("layout", ["TCZYX", "TZCYX", "CTZYX", "ZYXCT"])
def test_each_time_and_channel_is_searched_alone_in_a_fixed_order(device, layout):
    x = np.array([[stack(t)[0][:12, :50, :60] * 30**c for c in range(2)] for t in range(3)], "f4")
    moved = device.put(x.transpose(["TCZYX".index(letter) for letter in layout]))
    table = voxwave.spots(voxwave.Array(moved, layout, "z=0.2um,y=0.1um,x=100nm"), "0.2um")
    assert ",".join(table.names) == "t,c,z,y,x,z_um,y_um,x_nm,sigma,response,intensity"
    np.testing.assert_allclose(table["x_nm"], 100 * table["x"])
    alone = [spots(device, x[t, c], (1, 2, 2)) for t, c in itertools.product(range(3), range(2))]
    np.testing.assert_array_equal(positions(table), np.concatenate(list(map(positions, alone))))
    assert np.ravel(table.threshold).tolist() == [one.threshold for one in alone]
    assert set(table["sigma"]) == {0.2} and len(table) > 30


def test_a_sigma_of_zero_searches_plane_by_plane(device):
    x = np.stack([planted((30, 30), [(10 + z, 15)], 2) for z in range(3)])
    for options in {"sigma": (0, 2, 2)}, {"sigma": 2, "axes": "yx"}:
        found = positions(spots(device, x, threshold=0.5, **options))
        assert found == pytest.approx(np.array([(z, 10 + z, 15) for z in range(3)]), abs=0.01)
    assert spots(device, x[:1], 2)["response"] == pytest.approx([1], rel=0.01)


def test_a_gap_hides_only_its_surroundings():
    x = planted((60, 90), [(30, 20), (30, 70)], 2, 50) + normal((60, 90))
    x[28, 22], x[5, 45] = np.nan, np.inf
    with pytest.warns(voxwave.VoxwaveWarning, match="2 of the input's samples"):
        assert positions(voxwave.spots(x, 2)) == pytest.approx(np.array([[30, 70]]), abs=0.2)


@given(st.lists(st.integers(0, 9), min_size=2, max_size=3), st.booleans())
def test_tiny_images_give_what_the_cpu_gives(device, shape, has_gaps):
    x = normal(shape)
    x[x > 2] = np.nan if has_gaps else 2
    with warnings.catch_warnings(action="ignore", category=voxwave.VoxwaveWarning):
        table, expected = spots(device, x, 0.8, threshold=0), voxwave.spots(x, 0.8, threshold=0)
        assert spots(device, x, 0.8, max_sigma=2).names == expected.names
    np.testing.assert_allclose(table.data, expected.data, atol=1e-9)
    assert ((positions(table) >= 0) & (positions(table) <= np.array(shape) - 1)).all()


@pytest.mark.parametrize("block", [(30, 120, 140), (15, 60, 70), (7, 30, 33), (30, 120, 10)])
@pytest.mark.parametrize("options", [{}, {"max_sigma": 3, "min_distance": 22}, {"threshold": 9}])
def test_the_blocks_change_no_bit(here, device, block, options):
    x = stack()[0] + planted((30, 120, 140), [(15, 60, 70), (14.5, 29.5, 99)], (1, 2, 2), 9000)
    x = x.clip(0, 255).astype("uint8")
    rows, result = run(x, [spots_with((1, 2, 2), **options)], device, block)
    table = spots(device, x, (1, 2, 2), **options)
    np.testing.assert_array_equal(rows, table.data)
    assert result.timings("spots")["threshold"] == table.threshold


def test_a_large_image_is_surveyed_in_patches_after_other_steps(here, device):
    shape = (2, 1200, 1300)
    x = (normal(shape) + planted(shape[1:], scattered(shape[1:], (99, 99)), 1, 30)).astype("f4")
    options = {"taps": None, "truncate": 4, "derivative": None, "kernel": "corrected", "cval": 0}
    smooth = Smooth(sigma=1, axes="yx", mode="wrap", nan=None, precision=None, **options)
    rows, _ = run(x, [smooth, spots_with(1, axes="yx")], device, (2, 500, 333))
    smoothed = voxwave.smooth(device.put(x), 1, axes="yx", mode="wrap")
    np.testing.assert_array_equal(rows, voxwave.spots(smoothed, 1, axes="yx").data)
    assert len(rows) == pytest.approx(2 * 12 * 13, abs=2)


@pytest.mark.gpu
def test_a_gpu_that_runs_short_cuts_between_images_only(here, monkeypatch):
    import cupy

    failures, plain = [cupy.cuda.memory.OutOfMemoryError(1, 1)], GpuLane.run

    def fail_once(*arguments):
        if failures:
            raise failures.pop()
        plain(*arguments)

    monkeypatch.setattr(GpuLane, "run", fail_once)
    x = stack()[0][:3]
    rows, _ = run(x, [spots_with(2, axes="yx")], GPU, x.shape)
    np.testing.assert_array_equal(rows, spots(GPU, x, 2, axes="yx").data)


@pytest.mark.gpu
def test_a_list_that_outgrows_its_room_is_searched_again(monkeypatch):
    x = normal((700, 700))
    expected = voxwave.spots(x, 1, threshold=0)
    for room in 2**17, 10:
        monkeypatch.setattr(gpu, "FIRST_CAPACITY", room)
        np.testing.assert_allclose(spots(GPU, x, 1, threshold=0).data, expected.data, atol=1e-9)


@pytest.mark.gpu
@pytest.mark.huge
def test_indices_beyond_32_bits():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 32 * 2**30:
        pytest.skip("needs 32 GiB of GPU memory")
    x = cupy.zeros((1300, 1300, 1300), np.uint8)
    x[-20:, -20:, -20:] = cupy.asarray(np.rint(planted((20,) * 3, [(9, 10, 11)], 1.5, 200)))
    assert positions(voxwave.spots(x, 1.5)) == pytest.approx(np.array([[1289, 1290, 1291]]))
    del x
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.mark.parametrize(
    ("shape", "options", "error"),
    [
        ((50,), {}, voxwave.ShapeError),
        ((5, 5, 5, 5), {}, voxwave.ShapeError),
        ((9, 9), {"sigma": 0}, voxwave.ParameterError),
        ((9, 9), {"sigma": "1um"}, voxwave.ParameterError),
        ((9, 9), {"max_sigma": 0.5}, voxwave.ParameterError),
        ((9, 9), {"max_sigma": 3, "scales": 1}, voxwave.ParameterError),
        ((9, 9), {"scales": 3}, voxwave.ParameterError),
        ((9, 9), {"threshold": -1}, voxwave.ParameterError),
        ((9, 9), {"threshold": "high"}, voxwave.ParameterError),
        ((9, 9), {"min_distance": np.nan}, voxwave.ParameterError),
    ],
)
def test_what_makes_no_sense_is_refused(shape, options, error):
    with pytest.raises(error):
        voxwave.spots(np.zeros(shape), **{"sigma": 1, **options})


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


def test_the_command_writes_the_librarys_table_and_reports_its_threshold(here):
    beads = ROOT / "sample_data/beads.tif"
    done = command_here("spots -o a.csv --sigma 0.3um -v --timings t.jsonl", beads)
    expected = voxwave.spots(voxwave.read(beads), "0.3um")
    written = voxwave.read("a.csv", coordinate="none")
    assert written.names == expected.names and (written.data == expected.data).all()
    assert records("t.jsonl")[0]["threshold"] == expected.threshold
    assert f"{len(expected)} spots above an automatic threshold of" in done.stderr
    line = f"spots - --sigma 0.3um --threshold {expected.threshold!r}"
    piped = voxwave_command(line, input=beads.read_bytes()).stdout.decode()
    assert len(rows_of(piped)) == len(expected)


def test_no_spots_give_the_header_alone_and_a_batch_names_its_tables(here):
    for name in "ab":
        tifffile.imwrite(f"{name}.tif", np.zeros((2, 20, 20), "u2"), metadata={"axes": "TYX"})
    command_here("spots a.tif b.tif -o out/ --sigma 2")
    assert Path("out/b.csv").read_text() == "t,y,x,sigma,response,intensity\n"
    command_here("spots a.tif b.tif -o one.csv --sigma 2")
    assert Path("one.csv").read_text() == "file,t,y,x,sigma,response,intensity\n"
    command_here("spots a.tif -o out.tif --sigma 2", status=2)


def test_it_ends_a_chain_and_nothing_may_follow(here):
    np.save("a.npy", stack()[0])
    line = "chain a.npy --do 'smooth --sigma 0.5' --do 'spots --sigma 1,2,2'"
    expected = voxwave.spots(voxwave.smooth(stack()[0], 0.5), (1, 2, 2))
    assert [float(r["x"]) for r in rows_of(command_here(line).stdout.decode())] == list(
        expected["x"]
    )
    for more, message in ("--do 'log --sigma 1'", "follow"), ("--dtype uint8", "no --dtype"):
        assert message in command_here(f"{line} {more}", status=2).stderr


def test_the_bead_of_a_public_stack_is_its_strongest_spot():
    stack = voxwave.read(corpus("tiff/Bead_Image1_crop.tif"))
    table = voxwave.spots(stack, 3)
    brightest = ndimage.maximum_position(ndimage.gaussian_filter(stack.data * 1.0, 3))
    assert np.abs(positions(table)[table["response"].argmax()] - brightest).max() < 3
