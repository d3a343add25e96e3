"""A call owns its settings, files and threads; and what --strict makes of its warnings."""

import gc
import logging
import os
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, assert_close, call_here, noise, records

MATRIX, LOAD = (ROOT / "sample_data/matrices" / name for name in ("membrane.mtx", "load.npy"))


@pytest.fixture(autouse=True)
def files(here):
    x = noise((20, 30))
    np.save("a.npy", x)
    x[3, 4] = np.nan
    np.save("gap.npy", x)
    Path("bad.tif").write_bytes(b"II*\0 cut short")
    Path("guessed.csv").write_text("a,b\n1,5\n2,4\n3,7\n")


def state_of_the_process():
    return {
        "descriptors": sorted(os.listdir("/proc/self/fd")),
        "threads": sorted(one.name for one in threading.enumerate()),
        "collector": (gc.isenabled(), gc.get_freeze_count()),
        "logging": (logging.root.manager.disable, logging.getLogger("matplotlib").level),
        "warnings": list(warnings.filters),
        "environment": dict(os.environ),
    }


def test_many_calls_leave_no_descriptor_thread_or_setting_behind():
    lines = {
        "smooth gap.npy -o b.npy --sigma 1 -qq": 0,
        "compare a.npy -o b.tif --gt gap.npy -v": 0,
        "compare a.npy -o b.npy --gt bad.tif": 1,
        "log a.npy bad.tif missing.npy -o out/ --sigma 1 --timings t.csv --debug": 1,
        f"spmv {MATRIX} --ones -o b.csv": 0,
        "interp guessed.csv -o b.csv --at guessed.csv": 0,
        "spots a.npy --sigma 2": 0,
        "smooth a.npy -o b.npy": 2,
        "smooth gap.npy -o b.npy --sigma 1 --strict": 1,
        "info a.npy bad.tif": 1,
    }
    first = {line: call_here(line) for line in lines}
    assert call_here("info a.npy --preview a.png")[0] == 0
    gc.collect()
    before = state_of_the_process()
    gc.disable()  # which would close what the calls have not
    try:
        for line in [*lines] * 20:
            status, said = call_here(line)
            assert status == lines[line]
            assert len(said.splitlines()) == len(first[line][1].splitlines())
    finally:
        gc.enable()
    assert state_of_the_process() == before
    assert "warning" in call_here("smooth gap.npy -o b.npy --sigma 1")[1]


@pytest.mark.parametrize(
    "line",
    [
        "smooth gap.npy --sigma 1 -o b.npy",
        "convert guessed.csv -o b.csv",
        "convert a.npy -o b.wav --slice 0=3 --spacing 1=7ms",
        "compare a.npy --gt guessed.csv -o b.npy",
        f"spmv {MATRIX} --ones --alpha 1e9 --dtype int8 -o b.npy",
        "convert a.npy -o b.zarr --layout AB",
    ],
)
def test_under_strict_a_warning_fails_the_input_and_nothing_is_written(line):
    before = sorted(os.listdir())
    status, said = call_here(f"{line} --strict -qq --preview b.png")
    assert status == 1 and "--strict" in said and sorted(os.listdir()) == before


def test_under_strict_the_other_inputs_go_on():
    assert call_here("smooth a.npy gap.npy -o out/ --sigma 1 --strict --timings t")[0] == 1
    assert os.listdir("out") == ["a.npy"]
    assert {one["input"]: one["status"] for one in records("t")} == {
        "a.npy": "ok",
        "gap.npy": "failed",
    }
    assert [call_here(f"info {name} --strict")[0] for name in ("a.npy", "guessed.csv")] == [0, 1]


def test_spmv_is_a_step_of_a_chain(device):
    from scipy import io, ndimage

    steps = f"--do 'smooth --sigma 2' --do 'spmv {MATRIX} --alpha 2' --do 'smooth --sigma 1'"
    assert call_here(f"chain {LOAD} -o b.npy {steps} --device {device.name} --memory 1K") == (0, "")
    product = 2 * io.mmread(MATRIX) @ ndimage.gaussian_filter(np.load(LOAD), 2)
    assert_close(np.load("b.npy"), ndimage.gaussian_filter(product, 1), 1e8 * abs(product).max())
