"""sinc, several axes, gaps and repeats; and slices by position."""

import warnings

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import voxwave
from engine_runs import interp_with, run
from support import call_here, noise
from voxwave import Array, ParameterError, ShapeError, Table


@pytest.mark.parametrize("rate", [16_000, 44_100, 96_000, 12_345.678])
@pytest.mark.parametrize("axis", [0, 1])
def test_sinc_keeps_what_fits_and_removes_the_rest(device, rate, axis):
    nyquist = min(rate, 48_000) / 2
    tones = np.array(
        [
            1000,
            0.8 * nyquist,
            *([10_000] if rate == 16_000 else []),
            *([1.01 * nyquist] if rate < 48_000 else []),
        ]
    )
    x = np.moveaxis(
        np.sin(2 * np.pi * tones * np.arange(30_000)[:, None] / 48_000).astype("f4"), 0, axis
    ).copy()
    with warnings.catch_warnings(action="error"):
        made = voxwave.interp(
            None,
            Array(device.put(x), ["TC", "CT"][axis], {"t": "48kHz"}),
            step=f"{rate}Hz",
            method="sinc",
        )
    result = np.moveaxis(device.get(made.data), axis, 0)
    expected = np.sin(2 * np.pi * tones * np.arange(len(result))[:, None] / rate) * (
        tones < nyquist
    )
    assert abs(result - expected)[99:-99].max() < 1e-4


@pytest.mark.parametrize("grid", [{"step": 2.5}, {"step": 0.3}, {"num": 777}, {"step": 40}])
@pytest.mark.parametrize("dtype", ["u2", "c16"])
def test_sinc_does_not_depend_on_blocks_or_devices(device, here, grid, dtype):
    x = noise((3, 1000, 2), dtype)
    expected = voxwave.interp(None, x, axis=1, method="sinc", **grid)
    result = run(x, [interp_with(method="sinc", **grid)], device, (2, len(expected[0]) // 4, 2))[0]
    np.testing.assert_allclose(result, expected, atol=3e-6 * abs(x).max())


def test_sinc_keeps_a_level_and_its_samples_and_a_nan_local(device):
    np.testing.assert_allclose(
        device.run(lambda x: voxwave.interp(None, x, step=1.7, method="sinc"), np.full(5, 9.0)), 9
    )
    x = noise(400, "f8")
    np.testing.assert_allclose(
        device.run(lambda x: voxwave.interp(None, x, step=0.25, method="sinc"), x)[::4],
        x,
        atol=1e-12,
    )
    x[200] = np.nan
    with warnings.catch_warnings(action="ignore"):
        spoiled = np.flatnonzero(
            np.isnan(device.run(lambda x: voxwave.interp(None, x, step=0.5, method="sinc"), x))
        )
    assert (spoiled.min(), spoiled.max()) == (344, 455)


def test_sinc_on_tables(here):
    t = np.arange(2000) / 100
    voxwave.write("a.csv", Table({"time": t, "v": np.sin(t) + np.sin(200 * t)}))
    assert call_here("interp a.csv -o b.csv --step 0.1 --method sinc --preview b.png") == (0, "")
    np.testing.assert_allclose(
        voxwave.read("b.csv").data[30:-30], np.sin(t[::10])[30:-30], atol=1e-3
    )
    assert "--method sinc" in call_here("interp a.csv -o b.csv --step 0.1")[1]
    with pytest.raises(ShapeError, match="evenly"):
        voxwave.interp(t**2, t, step=1, method="sinc")


def test_several_axes(device, here):
    x = noise((2, 5, 9, 12), "f8")
    voxwave.write("x.ome.tif", Array(x, "CZYX", {"z": "1um", "y": "500nm", "x": "0.25um"}))
    expected = ndimage.zoom(x, (1, 17 / 5, 17 / 9, 1), order=1)
    for grid in "--step finest", "--step z=0.25um,y=0.5", "--num y=17,z=17":
        assert call_here(
            f"interp x.ome.tif -o y.tif {grid} --device {device.name} --preview y.png"
        ) == (0, "")
        result = voxwave.read("y.tif")
        assert [step.to("um") for step in result.spacing.values()] == pytest.approx([0.25] * 3)
        np.testing.assert_allclose(result.data, expected)


def test_long_gaps_stay_open(device):
    x, y = np.array([0, 1, 4, 8, 9]), np.array([[0, 1, 4, 8, 9], [0, np.nan, 4, 8, 9]]).T
    result = device.get(voxwave.interp(x, device.put(y), step=1, max_gap=3, nan="fill"))
    gaps = np.full((10, 2), False)
    gaps[5:8], gaps[1:4, 1] = True, True
    np.testing.assert_array_equal(result, np.where(gaps, np.nan, np.arange(10)[:, None]))
    hours = np.datetime64("2024-03-01T00") + x
    assert np.isnan(voxwave.interp(hours, y[:, 0], step="1h", max_gap="2h")).sum() == 5


@pytest.mark.parametrize(("rule", "middle"), [("first", 2), ("last", 9), ("mean", 5)])
def test_repeats(device, here, rule, middle):
    x, y = [1, 0, 1, 2, 1, 1], np.array([2, 0, 4, 8, 9, np.nan])
    assert device.get(
        voxwave.interp(x, device.put(y), step=1, repeats=rule, nan="fill")
    ).tolist() == [0, middle, 8]
    voxwave.write("a.csv", Table({"time": x[:-1], "v": y[:-1]}))
    assert call_here(f"interp a.csv -o b.csv --step 1 --repeats {rule} --preview b.png") == (0, "")
    assert voxwave.read("b.csv").data.tolist() == [0, middle, 8]
    with pytest.raises(ParameterError, match="--repeats"):
        voxwave.interp(x, y, step=1)


def test_slices_by_position_and_name(here):
    x = noise((30, 3, 4, 5))
    metadata = {"axes": "ZCYX", "PhysicalSizeZ": 0.1, "Channel": {"Name": ["DAPI", "GFP", "561"]}}
    tifffile.imwrite("x.tif", x, ome=True, photometric="minisblack", metadata=metadata)
    for options, expected in (
        ({"slice": "z=0.3um:700nm,c=gfp"}, x[3:7, 1]),
        ({"slice": "z=2.05um::2"}, x[21::2]),
        ({"slice": "z=1um"}, x[10]),
        ({"columns": "561,0"}, x[:, [2, 0]]),
    ):
        np.testing.assert_array_equal(voxwave.read("x.tif", **options).data, expected)
    assert voxwave.read("x.tif", columns="GFP,DAPI").channel_names == ("GFP", "DAPI")
    for cut, message in ("c=RFP", "the names are"), ("z=5um:6um", "from 0 to 2.9um"):
        with pytest.raises(ShapeError, match=message):
            voxwave.read("x.tif", slice=cut)


def test_slices_of_sound_and_of_dates(here):
    voxwave.write("a.wav", Array(x := noise((48_000, 3)) / 2, "TC", {"t": "48kHz"}))
    np.testing.assert_array_equal(
        voxwave.read("a.wav", slice="t=0.1s:300ms", columns="2,0").data, x[4800:14_400, [2, 0]]
    )
    (here / "g.csv").write_text(
        "date,v\n2024-02-29 23:00+02:00,1\n2024-03-01 00:00+02:00,2\n2024-03-09 "
        "08:30+02:00,3\n2024-04-01 00:00+02:00,4\n"
    )
    for cut, values in (
        ("2024-03-01..2024-04-01", [2, 3]),
        ("2024-03-09T08:30..", [3, 4]),
        ("1h:30d", [2, 3]),
    ):
        assert voxwave.read("g.csv", slice=f"t={cut}").data.tolist() == values
