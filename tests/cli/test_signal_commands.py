"""interp and compare as steps of the engine, and as real commands."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

import voxwave
from engine_runs import interp_with, run
from support import (
    ROOT,
    call_here,
    command_here,
    corpus,
    info,
    noise,
    records,
    shell,
    voxwave_command,
)
from voxwave.core.choices import METHODS
from voxwave.io.input_file import InputFile
from voxwave.io.operands import FileOperand
from voxwave.io.read_options import ReadOptions
from voxwave.ops.compare.step import Compare

pytestmark = pytest.mark.usefixtures("here")
BEADS = ROOT / "sample_data" / "beads.tif"


@given(
    st.sampled_from(METHODS),
    st.sampled_from(["index", "rising", "falling", "shuffled"]),
    st.sampled_from(["grid", "rising", "falling", "shuffled"]),
    st.sampled_from(["propagate", "fill"]),
    st.integers(2, 90),
    st.integers(1, 7),
)
def test_any_blocks_give_the_result_and_the_warnings_of_one(
    device, method, knots, queries, nan, count, parts
):
    def arranged(values, how):
        shuffled = np.random.default_rng(0).permutation(values)
        return {"rising": values, "falling": values[::-1], "shuffled": shuffled}.get(how)

    y = noise((2, 300, 3), "f8")
    y[0, [7, 150, 151, 298], 1] = np.nan
    x = arranged(np.cumsum(noise(300, "f8") + 0.5), knots)
    at = arranged(np.sort(noise(count, "f8") * 320 - 10), queries)
    steps = [interp_with(x, at, num=count if at is None else None, method=method, nan=nan)]
    whole, first = run(y, steps, block=(2, count, 3))
    cut, second = run(y, pickle.loads(pickle.dumps(steps)), device, (1, -(-count // parts), 2))
    np.testing.assert_allclose(cut, whole, rtol=1e-11, atol=1e-11)
    assert first.warnings == second.warnings


def test_a_long_signal_streams_in_little_memory(device):
    y = noise(300_000, "f4")
    out, result = run(y, [interp_with(axis=0, step=0.4, method="spline")], device, memory=2**23)
    assert result.plan.blocks > 4
    np.testing.assert_allclose(out, voxwave.interp(None, y, step=0.4, method="spline"), atol=1e-5)


@pytest.mark.parametrize("block", [(4, 5, 6), (1, 2, 6), (3, 5, 4)])
def test_operands_are_read_block_by_block(device, block):
    a, low, high = noise((5, 1), "f4"), noise((4, 1, 6), "f8", 1), noise((5, 6), "u1")
    np.save("low.npy", low)
    np.save("high.npy", high)
    files = [FileOperand(InputFile(name), ReadOptions()) for name in ("low.npy", "high.npy")]
    conditions = [("ge", files[0]), ("lt", files[1]), ("ne", a[0, 0])]
    step = Compare(conditions=conditions, broadcast="numpy", chars=False)
    out, _ = run(a, [pickle.loads(pickle.dumps(step))], device, block)
    np.testing.assert_array_equal(out, (a >= low) & (a < high) & (a != a[0, 0]), strict=True)


def text_of(line, text, **options):
    done = voxwave_command(line, input=text.encode(), **options)
    return done.stdout.decode(), done.stderr


def test_a_table_through_a_pipe(device):
    table = "depth\ta\tb\tsite\n3\t40\t400\tp\n1\t10\t100\tq\n2\t20\t200\tr\n"
    out, said = text_of(f"interp - --at 1.5,2.5,9 --device {device.name}", table)
    assert out == "depth\ta\tb\n1.5\t15\t150\n2.5\t30\t300\n9\tnan\tnan\n"
    assert "'depth' is taken" in said and "'site' is dropped" in said and "1 of 3 points" in said


def test_given_x_a_rising_first_column_is_a_series():
    out, said = text_of(
        "interp - --x 1,2,3 --at 1.2,2.5 --method nearest", "10,100\n20,200\n40,400"
    )
    assert (out, said) == ("10,100\n20,200\n", "")


def test_grids_are_spelled_as_they_were_asked_for():
    assert text_of("interp - --step 0.1", "t,v\n0.1,0\n0.4,3\n")[0].split()[3].startswith("0.3,")
    assert text_of("interp - --step 500ms", "t_s,v\n0,0\n1,2\n")[0] == "t_s,v\n0,0\n0.5,1\n1,2\n"
    big = "t,v\n1700000000000000001,0\n1700000000000000005,4\n"
    assert text_of("interp - --num 3", big)[0].split()[2] == "1700000000000000003,2"
    assert text_of("interp - --at=", "t,v\n0,0\n1,2\n")[0] == "t,v\n"


@pytest.mark.parametrize("at", ["2024-02-29", "20240229", "29/02/2024", "other.csv", "only.csv"])
def test_dates_as_queries(at):
    Path("other.csv").write_text("day,w\n2024-02-29,7\n")
    Path("only.csv").write_text("2024-02-29\n")
    out, _ = text_of(f"interp - --at {at}", "date,v\n2024-02-28,0\n2024-03-01,8\n")
    assert out == "date,v\n2024-02-29,4\n"


def test_public_co2_is_filled_and_made_daily():
    said = command_here("interp -o out.csv --step 1d --nan fill", corpus("csv/co2.csv")).stderr
    weekly, daily = voxwave.read(corpus("csv/co2.csv")), voxwave.read("out.csv")
    known = np.isfinite(weekly.data)
    expected = np.interp(np.arange(len(daily.data)), 7 * np.flatnonzero(known), weekly.data[known])
    np.testing.assert_allclose(daily.data, expected)
    assert not said and (daily.coordinate[::7] == weekly.coordinate).all()


def test_a_stack_becomes_isotropic_in_a_chain_as_in_a_pipe(device):
    steps = ["smooth --sigma 1", "interp --axis z --step 0.1um", "compare --gt 90 --le 200"]
    pipe = " | ".join(f"voxwave {step} -" for step in steps)
    shell(f"cat {BEADS} | {pipe} > piped.tif", VOXWAVE_DEVICE=device.name)
    chain = " ".join(f"--do '{step}'" for step in steps)
    command_here(f"chain {BEADS} -o chained.tif {chain} --memory 3M --device {device.name}")
    assert Path("piped.tif").read_bytes() == Path("chained.tif").read_bytes()
    facts = info("chained.tif")
    assert (facts["shape"], facts["dtype"], facts["dialect"]) == ([58, 128, 128], "uint8", "imagej")
    assert facts["spacing"]["z"] == {"value": 0.1, "unit": "um"}
    assert set(np.unique(tifffile.imread("chained.tif"))) == {0, 1}


def test_downsampling_warns_of_aliasing():
    wavfile.write("tone.wav", 1000, np.sin(2 * np.pi * 230 * np.arange(1000) / 1000) / 2)
    said = command_here("interp tone.wav -o out.wav --step 10ms --method linear").stderr
    assert "alias" in said and "sinc" in said and wavfile.read("out.wav")[0] == 100
    assert not command_here("interp tone.wav -o out.wav --step 44.1kHz").stderr
    assert wavfile.read("out.wav")[0] == 44100


def test_resampling_keeps_a_map_in_its_place():
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 500, 900, 0))]
    tifffile.imwrite("map.tif", noise((3, 5)), extratags=tags)
    command_here("interp map.tif -o out.tif --axis x --step 0.5")
    with tifffile.TiffFile("out.tif") as file:
        found = file.pages[0].tags
        # The first pixel's centre was at 505, and still is.
        assert (found[33550].value[:2], found[33922].value[3:5]) == ((5, 10), (502.5, 900))


def test_masks_in_tables():
    table = "t,a,note\n0,1,x\n1,4,y\n2,,z\n"
    out, said = text_of("compare - --le 3", table)
    assert out == "t,a,note\n0,1,x\n1,0,y\n2,0,z\n" and "1 of the input's samples held NaN" in said
    assert text_of("compare - --ge y --text --columns note", table)[0] == "t,note\n0,0\n1,1\n2,1\n"
    assert text_of("compare - --le 9007199254740992", "9007199254740993\n")[0] == "0\n"
    assert text_of("compare - --le 9007199254740993", "9007199254740993\n0.5\n")[0] == "1\n1\n"


def test_strings_are_compared_on_the_host(device):
    np.save("in.npy", ["apple", "carrot"])
    command_here(f"compare in.npy -o out.npy --le banana --text --device {device.name} --timings t")
    assert np.load("out.npy").tolist() == [True, False] and records("t")[0]["device"] == "cpu"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("interp y.npy --x 0,1,1,2 --at 1", 1, "duplicate value 1, in rows 2 and 3"),
        ("interp y.npy --at 9 --extrapolation error", 1, "1 of 1 points"),
        ("interp y.npy --at nowhere.npy", 1, "nowhere.npy"),
        ("interp y.npy --step 1um", 1, "--spacing x=1um"),
        ("interp y.npy --step 1e-300", 1, "larger"),
        ("interp y.npy --step 0", 2, "positive"),
        ("interp y.npy --step 1 --num 3", 2, "exactly one"),
        ("interp y.npy --num 3 --extrapolation zero", 2, "a number"),
        ("interp - --at -", 2, "only once"),
        ("compare y.npy", 2, "at least one"),
        ("compare y.npy --le banana", 1, "--text"),
        ("compare y.npy --le banana --text", 1, "strings"),
        ("compare y.npy --le 1j", 1, "no order"),
        ("compare y.npy --le out.npy", 2, "--force"),
        ("smooth y.npy --sigma 1 --columns a", 1, "--slice"),
    ],
)
def test_errors_leave_the_old_output(line, status, message):
    np.save("y.npy", np.zeros(4))
    np.save("out.npy", 7)
    assert message in command_here(f"{line} -o out.npy", status=status).stderr
    assert np.load("out.npy") == 7


def test_a_table_on_a_full_disk_is_an_error():
    assert "space" in text_of("convert - -o /dev/full", "t,v\n0,1\n", status=1)[1]


def test_only_the_samples_near_the_queries_are_read():
    y = np.arange(2_000_000, dtype="f4")
    out, _ = run(y, [interp_with(axis=0, at=np.array([5.5, 1_900_000]))], memory=2**20)
    assert out.tolist() == [5.5, 1_900_000]


def test_the_plan_knows_its_hardest_block():
    at = np.arange(40_000) / 4
    at[12_345:] += 900_000
    _, result = run(np.zeros(10**6, "f4"), [interp_with(axis=0, at=at)], block=(100,))
    assert result.plan.memory > 4 * 900_000


def test_queries_come_from_one_column_of_a_table():
    table = "depth,v\n0,0\n1,10\n2,20\n"
    for queries in "w,depth\n1,0.5\n2,1.5\n", "level,w\n0.5,1\n1.5,2\n", "0.5,1.5\n":
        Path("q.csv").write_text(queries)
        out, _ = text_of("interp - --at q.csv --coordinate depth", table)
        assert out == "depth,v\n0.5,5\n1.5,15\n"


def test_tables_are_compared_row_by_row():
    table = "t,a,b\n0,1,5\n1,2,6\n"
    Path("one.csv").write_text("t,a\n0,9\n1,0\n")
    Path("swapped.csv").write_text("t,b,a\n0,9,0\n1,9,0\n")
    assert text_of("compare - --gt one.csv", table) == ("t,a,b\n0,0,0\n1,1,1\n", "")
    assert text_of("compare - --gt swapped.csv", table) == ("t,a,b\n0,1,0\n1,1,0\n", "")
    Path("later.csv").write_text("t,a\n0,9\n5,0\n")
    assert "grids that differ" in call_here("compare one.csv --gt later.csv -o out.csv")[1]
