"""The real command: options, exit statuses, messages and timings."""

import contextlib
import csv
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import voxwave
from support import (
    COMMAND,
    assert_close,
    command_here,
    corpus,
    environment,
    info,
    noise,
    records,
    shell,
)
from support import voxwave_command as run

pytestmark = pytest.mark.usefixtures("both_ways")

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(autouse=True)
def stack(here):
    x = noise((12, 20, 22), "uint16")
    fields = {"axes": "ZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite("a.tif", x, imagej=True, resolution=(2, 2), metadata=fields)
    return x.astype(float)


def test_a_physical_sigma_uses_the_spacing_and_keeps_it(device, stack):
    done = run(f"smooth a.tif -o new/b.tif --sigma 1um --device {device.name} --timings t.jsonl")
    assert (done.stdout, done.stderr) == (b"", "")
    assert_close(tifffile.imread("new/b.tif"), ndimage.gaussian_filter(stack, (0.5, 2, 2)), 65535)
    described = info("new/b.tif")
    assert (described["shape"], described["dtype"], described["axes"]) == (
        [12, 20, 22],
        "float32",
        "ZYX",
    )
    assert described["spacing"]["x"] == {"value": 0.5, "unit": "um"}
    assert described["spacing"] == info("a.tif")["spacing"]

    (record,) = records("t.jsonl")
    expected = {
        "schema": 1,
        "command": "smooth",
        "input": "a.tif",
        "output": "new/b.tif",
        "status": "ok",
    }
    assert {**expected, "device": device.name, "shape": [12, 20, 22]}.items() <= record.items()
    seconds = record["seconds"]
    assert list(seconds) == ["startup", "read", "upload", "compute", "download", "write", "total"]
    assert (seconds["upload"] > 0) == (seconds["download"] > 0) == (device.name == "gpu")
    assert max(seconds.values()) == seconds["total"]


def test_a_public_bead_stack_is_smoothed_as_scipy_does(device):
    path = corpus("tiff/Bead_Image1_crop.tif")
    run(f"smooth -o b.tif --sigma 0.3um --device {device.name}", path)
    sigma = (0.3 / 0.125, 0.3 * 44.460534, 0.3 * 44.460534)
    assert_close(
        tifffile.imread("b.tif"), ndimage.gaussian_filter(tifffile.imread(path) * 1.0, sigma), 255
    )


def test_every_filter_option_reaches_the_library(stack):
    run(
        "log a.tif -o b.npy --sigma 1,2 --axes zx --mode constant --cval -3 --truncate 5 "
        "--kernel sampled --scale-normalize --precision float64"
    )
    options = {"mode": "constant", "cval": -3, "truncate": 5, "kernel": "sampled"}
    assert_close(
        np.load("b.npy"), voxwave.log(stack, (1, 0, 2), scale_normalize=True, **options), 65535
    )
    run("smooth a.tif -o c.npy --taps -1,0,1 --axes -1 --slice z=3 --dtype int32")
    np.testing.assert_array_equal(np.load("c.npy"), ndimage.convolve1d(stack[3], [-1, 0, 1]))


def test_a_chain_equals_its_commands_and_same_means_the_input_type(device):
    shell(
        """voxwave smooth a.tif -o b.tif --sigma 1 --mode wrap
        voxwave smooth b.tif -o c.tif --sigma 1um --dtype uint16
        voxwave chain a.tif -o d.tif --do 'smooth --sigma 1 --mode wrap' \
            --do 'smooth --sigma 1um' --dtype same""",
        VOXWAVE_DEVICE=device.name,
    )
    assert Path("c.tif").read_bytes() == Path("d.tif").read_bytes()


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("smooth a.tif -o b.tif", "--sigma"),
        ("smooth -o b.tif --sigma 1", "INPUT"),
        ("smooth a.tif -o b.tif --sigma -1", "negative"),
        ("smooth a.tif -o b.tif --sigma nan", "finite"),
        ("log a.tif -o b.tif --sigma 0,0,0", "above 0"),
        ("smooth a.tif -o b.tif --sigma 1 --mode edge", "reflect"),
        ("smooth a.tif -o b.tif --taps 1,-2,1 --mode normalize", "normalize"),
        ("smooth a.tif -o b.tif --sigma 1 --device tpu", "gpu:N"),
        ("convert a.tif -o b.bmp", "--format"),
        ("convert a.tif -o b.tif --dtype str", "uint16"),
        ("convert a.tif -o b.tif --memory lots", "512M"),
        ("convert a.tif -o b.tif --slice z=::-1", "STEP"),
        ("convert a.tif -o b.tif --spacing z=2", "unit"),
        ("convert a.tif -o b.npy --compress zlib", "TIFF"),
        ("convert a.tif -o ./a.tif", "--force"),
        ("convert a.tif -o b.tif --timings a.tif", "--timings"),
        ("convert a.tif -o '{stme}.tif'", "{stem}"),
        ("convert - - -o b/", "once"),
        ("chain a.tif -o b.tif --do 'info'", "smooth"),
        ("chain a.tif -o b.tif --do 'smooth --sigma 1 -o c.tif'", "outside"),
        ("chain a.tif -o b.tif --do 'log'", "--sigma"),
    ],
)
def test_bad_usage_exits_2_with_the_remedy_and_writes_nothing(line, mention):
    message = command_here(line, status=2).stderr
    assert mention in message and len(message.splitlines()) <= 2
    assert os.listdir() == ["a.tif"]


@pytest.mark.parametrize(
    ("line", "mention", "error"),
    [
        ("smooth gone.tif --sigma 1", "gone.tif: cannot read", "FileError"),
        ("smooth /dev/zero --sigma 1", "no format that voxwave reads", "FormatError"),
        ("smooth - --sigma 1", "stdin: the input is empty", "FormatError"),
        ("smooth a.tif --sigma 1,2", "a.tif: sigma has 2 values for 3 axes", "ShapeError"),
        ("smooth a.tif --sigma 1um --layout TYX --axes t", "--spacing t=", "ParameterError"),
        ("smooth a.tif --sigma 1 --device gpu", "--device cpu", "DeviceError"),
    ],
)
def test_bad_input_exits_1_in_one_line_and_is_recorded(line, mention, error):
    message = run(f"{line} -o b.tif --timings t.jsonl", status=1, env=NO_GPU).stderr
    assert mention in message and len(message.splitlines()) == 1
    assert [(r["status"], r["error"]) for r in records("t.jsonl")] == [("failed", error)]
    assert sorted(os.listdir()) == ["a.tif", "t.jsonl"]


def test_debug_shows_the_traceback():
    assert "Traceback" in run("--debug convert gone.tif -o b.tif", status=1).stderr


def test_nan_gets_one_warning_with_its_count_even_when_quiet():
    x = np.ones((21, 21))
    x[10, 10] = np.nan
    np.save("n.npy", x)
    (warning,) = run("smooth n.npy -o b.npy --sigma 1 -q").stderr.splitlines()
    assert re.search(r"n\.npy: 1 of the input.*--nan fill", warning)
    assert np.isnan(np.load("b.npy")).sum() == 81
    assert run("smooth n.npy -o b.npy --sigma 1 -qq").stderr == ""


def test_parallel_processes_share_a_csv_of_timings_whose_names_stay_text():
    os.rename("a.tif", "=a,b.tif")
    shell("for i in 1 2 3 4; do voxwave convert =a,b.tif -o $i.npy --timings t.csv & done; wait")
    with open("t.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert sorted(row["output"] for row in rows) == ["1.npy", "2.npy", "3.npy", "4.npy"]
    assert all(row["input"] == "'=a,b.tif" and float(row["total"]) > 0 for row in rows)


def test_timings_can_go_to_stderr():
    assert json.loads(run("convert a.tif -o b.npy --timings -").stderr)["status"] == "ok"


def test_info_lists_series_and_goes_on_after_a_bad_file():
    np.savez("two.npz", first=np.ones(2), second=np.ones((3, 4)))
    done = run("info gone.tif two.npz a.tif", status=1)
    assert "gone.tif" in done.stderr
    assert b"--select second: 3x4" in done.stdout and b"z=2um,y=0.5um,x=0.5um" in done.stdout


def test_doctor_and_version_say_what_is_installed():
    assert run("--version").stdout.decode() == f"voxwave {voxwave.__version__}\n"
    report = run("doctor", env=NO_GPU).stdout.decode()
    assert np.__version__ in report and re.search("unusable: .*; ", report)


def test_compiling_ahead_needs_a_gpu():
    assert "needs a usable GPU" in run("doctor --compile", env=NO_GPU, status=1).stderr


def test_the_calls_that_fill_the_kernel_cache_are_valid(monkeypatch):
    from voxwave_cli import precompiling

    monkeypatch.setattr(precompiling, "_SHAPES", ((32, 32), (8, 16, 16)))
    assert all(call() is not None for call in precompiling.usual_calls(np.asarray))


@pytest.mark.gpu
def test_a_gpu_is_found_by_number_and_works_without_its_kernel_cache():
    assert b"ready" in run("doctor").stdout
    assert "no GPU 99" in run("convert a.tif -o b.tif --device gpu:99", status=1).stderr
    run("smooth a.tif -o b.tif --sigma 1 --device gpu:0", env={"CUPY_CACHE_DIR": "/dev/null/cache"})
    assert tifffile.imread("b.tif").dtype == np.float32


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "numpy"),
        ("smooth --help", "numpy"),
        ("smooth a.tif -o b.tif --sigma 2", "cupy|rich|scipy"),
    ],
)
def test_small_jobs_import_only_what_they_need(line, unwanted):
    imports = run(line, env={"PYTHONPROFILEIMPORTTIME": "1", "VOXWAVE_WARM": "off"}).stderr
    assert "click" in imports and not re.search(rf"\| +({unwanted})\b", imports)


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    env = environment(TERM="xterm", COLUMNS="120")
    with subprocess.Popen(
        [*COMMAND, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=env
    ) as process:
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while text := terminal.read(4096):
                screen += text
    return process.returncode, screen.decode()


@pytest.mark.parametrize("output", [[], ["-o", "-"], ["-o", "/dev/stdout"]])
def test_binary_data_never_reaches_a_terminal(output):
    status, screen = on_a_terminal("convert", "a.tif", *output)
    assert status == 2 and "terminal" in screen


def test_a_terminal_gets_a_summary_unless_quiet():
    assert re.search(
        r"a.tif -> b.npy: .* s on the CPU", on_a_terminal("convert", "a.tif", "-o", "b.npy")[1]
    )
    assert on_a_terminal("convert", "a.tif", "-o", "b.npy", "-q") == (0, "")


def test_a_batch_shows_a_bar_and_names_are_not_markup():
    status, screen = on_a_terminal("convert", "a.tif", "[red]:smile:\x1b[2J[/b].tif", "-o", "out/")
    assert status == 1 and "2/2 files" in screen and "1 ok, 1 failed" in screen
    assert r"[red]:smile:\x1b[2J[/b].tif" in screen


def test_awkward_names_work(stack):
    os.rename("a.tif", "-ä [1] {x}.tif")
    run("convert -o 'o/{stem}.npy' -- '-ä [1] {x}.tif'")
    np.testing.assert_array_equal(np.load("o/-ä [1] {x}.npy"), stack)
