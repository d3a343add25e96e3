"""What only a machine of many cores uses, forced here: maps, and forked copies."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile

from preloading import Forked, Preloaded
from support import IMPORTS, assert_close, do, environment, noise, records, shell

# Maps are taken whatever the file system makes of them, and each leaves a mark.
FORCED = """
import os, sys
from voxwave.io.publish import mapping, streams
from voxwave.system import session
from voxwave.cuda import request
session.usable_cores = lambda: 8
request.FILES_A_GPU_COPY = 8
mapping.LEAST_FILE_BYTES, streams._GROWTH_BYTES = 2**22, 2**23
mapping.FileMap._has_huge_pages = lambda _: open(os.environ["MARK"], "w").close() is None
"""
COMMAND = [sys.executable, "-c", f"{FORCED}from voxwave_cli.main import main; main()"]
_PRELOADED = Preloaded(FORCED + IMPORTS, environment())
X = noise((60, 400, 400), "u2")


@pytest.fixture(autouse=True)
def files(here, monkeypatch, tmp_path_factory):
    from voxwave.io.publish import mapping

    monkeypatch.setenv("MARK", str(tmp_path_factory.mktemp("mark") / "mapped"))
    np.save("in.npy", X)
    with open("out.npy", "w") as old:
        old.write("old")
        if not mapping.reserve(old.fileno(), 9):
            pytest.skip("this file system is never mapped")


def forced(script, status=0):
    command = shlex.join(_PRELOADED.standing_in(COMMAND))
    return shell(f'fast() {{ {command} "$@"; }}; {script}', status)


def hidden_files(folder="."):
    return [name for name in os.listdir(folder) if name.startswith(".")]


def started(line, folder=".", **options):
    command = _PRELOADED.standing_in([*COMMAND, *line.split()])
    process = Forked(command, env=environment(), stderr=subprocess.PIPE, text=True, **options)
    while not (os.path.isdir(folder) and hidden_files(folder)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)
    return process


@pytest.mark.parametrize(
    "line",
    ["in.npy -o a.tif", "in.npy -o a.tif --memory 6M", "- --format tiff < <(cat in.npy) > a.tif"],
)
def test_a_map_gives_the_bytes_of_plain_writes(device, line):
    options = f"--sigma 1 --device {device.name}"
    forced(f"fast smooth {line} {options}; voxwave smooth in.npy -o b.tif {options}")
    assert Path("a.tif").read_bytes() == Path("b.tif").read_bytes()
    assert os.path.exists(os.environ["MARK"])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_keeps_the_old_file(number):
    with started("smooth in.npy -o out.npy --sigma 3 --memory 8M -qq --device cpu") as process:
        process.send_signal(number)
    assert Path("out.npy").read_text() == "old" and bool(hidden_files()) == (
        number == signal.SIGKILL
    )


def test_an_input_that_is_cut_short_during_the_run_is_an_error():
    with started("smooth in.npy -o out.npy --sigma 3 --memory 8M -qq --device cpu") as process:
        os.truncate("in.npy", 10**6)
        assert "in.npy" in process.stderr.read() and process.wait() == 1
    assert Path("out.npy").read_text() == "old" and not hidden_files()


@pytest.mark.parametrize("target", ["-o out.npy", "> new.npy"])
def test_a_limit_on_the_size_of_files_is_an_error(target):
    assert "cannot write" in forced(f"ulimit -f 9000; fast convert in.npy {target}", 1).stderr
    assert Path("out.npy").read_text() == "old" and not hidden_files()
    assert not os.path.exists("new.npy") or not os.path.getsize("new.npy")


@pytest.mark.parametrize("target", ["-o small/out.npy", "> small/new.npy"])
def test_a_full_disk_is_an_error_and_no_crash(target):
    os.mkdir("small")
    if subprocess.run(
        ["unshare", "-rm", "mount", "-t", "tmpfs", "none", "small"], capture_output=True
    ).returncode:
        pytest.skip("cannot mount a small disk here")
    inner = "mount -t tmpfs -o size=12m none small; echo old > small/out.npy; "
    inner += f"{shlex.join(COMMAND)} convert in.npy {target}"
    done = shell(
        f"unshare -rm bash -c {shlex.quote(inner + '; echo $?; cat small/*; ls -A small')}"
    )
    assert "No space left" in done.stderr and done.stdout.split()[:2] == ["1", "old"]
    assert "partial" not in done.stdout


def test_a_page_that_cannot_be_written_is_an_error_and_no_signal():
    from voxwave.io.publish.mapping import FileMap

    with open("m", "w+b") as file:
        file.truncate(2**20)
        mapped = FileMap(file.fileno(), 2**20)
        file.truncate(0)
        with pytest.raises(OSError):
            mapped.write(memoryview(bytes(2**16)), 2**16)


def test_a_redirected_file_is_never_whole_before_its_end(monkeypatch):
    from voxwave.io.publish import streams

    seen, write = [], streams.write_exactly
    monkeypatch.setattr(
        streams, "write_exactly", lambda *a: (seen.append(Path("b").read_bytes()[:6]), write(*a))
    )
    with open("in.npy", "rb") as source, open("b", "wb") as target:
        streams.send(source.fileno(), target.fileno())
    assert len(seen) > 3 and b"\x93NUMPY" not in seen and np.array_equal(np.load("b"), X)


def test_a_large_compressed_file_has_the_same_bytes_in_every_run(device):
    line = f"convert in.npy --dtype float32 --compress zstd --device {device.name}"
    forced(f"fast {line} -o a.tif; fast {line} -o b.tif --memory 9M")
    assert Path("a.tif").read_bytes() == Path("b.tif").read_bytes()
    np.testing.assert_array_equal(tifffile.imread("a.tif"), X)


def small_files(count=40):
    os.mkdir("in")
    for number in range(count):
        np.save(f"in/{number}.npy", X[number % 60 :][:8] + 0.5)


def test_copies_of_the_process_give_what_threads_do():
    from scipy import ndimage

    small_files()
    Path("in/bad.npy").write_text("\0")
    line = "smooth in --sigma 1 --dtype uint8 --device cpu"
    said = [
        sorted(forced(f"{how} {line} -o {how}/ --timings {how}.jsonl", 1).stderr.splitlines())
        for how in ("fast", "voxwave")
    ]
    assert said[0] == said[1] and len(said[0]) == 41
    forced("diff -r fast voxwave; fast smooth in/[0-9]* --sigma 1 -o floats/")
    assert sorted(one["status"] for one in records("fast.jsonl")) == ["failed", *["ok"] * 40]
    assert_close(np.load("floats/7.npy"), ndimage.gaussian_filter(X[7:15] + 0.5, 1), 2**16)


def test_copies_save_and_measure_as_threads_do(device):
    small_files()
    np.save("dark.npy", X[0])
    for how, options in ("fast", ""), ("voxwave", "--memory 1G"):  # a bound rules out copies
        steps = do(
            'calc --expr "x - dark > 50000" --with dark=dark.npy',
            "label --min-size 4",
            f"save {how}/",
            "reduce --of input --op count,max",
        )
        forced(f"{how} chain in -o {how}/cells.csv {steps} --device {device.name} {options}")
    forced("diff -r fast voxwave")
    assert len(os.listdir("fast")) == 41


@pytest.mark.parametrize("victim", ["command", "copy"])
def test_copies_stop_with_the_command_and_one_that_dies_fails_one_input(victim):
    psutil = pytest.importorskip("psutil")
    small_files()
    with started("log in -o out/ --sigma 5 --device cpu", "out") as process:
        copies = psutil.Process(process.program_pid).children()
        (process if victim == "command" else copies[0]).send_signal(
            signal.SIGTERM if victim == "command" else signal.SIGKILL
        )
        said = process.stderr.read()
    assert len(copies) > 3 and not any(copy.is_running() for copy in copies)
    if victim == "command":
        assert (process.returncode, said, hidden_files("out")) == (143, "", [])
    else:
        assert process.returncode == 1 and said.count("died") == 1
        assert len(os.listdir("out")) - len(hidden_files("out")) >= 39
