"""An output's name holds the old file or the whole new one, and memory stays bounded."""

import ctypes
import os
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from preloading import Forked
from support import COMMAND, environment, noise, preloaded_command, shell
from support import voxwave_command as run

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full or /proc")


@pytest.fixture(autouse=True)
def files(here):
    np.save("in.npy", noise((40, 400, 400), "uint8"))
    Path("out.npy").write_text("old")


def hidden_files():
    return [name for name in os.listdir() if name.startswith(".")]


def use_two_cores():
    """Each core needs buffers of its own, which a small --memory would not hold."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def prepare_process():
    use_two_cores()
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case of nohup


def start_writing():
    """A run that takes a while, returned once its hidden file exists."""
    line = [
        "smooth",
        "in.npy",
        "-o",
        "out.npy",
        "--sigma",
        "3",
        "--memory",
        "2M",
        "-qq",
        "--device",
        "cpu",
    ]
    process = subprocess.Popen(
        [*COMMAND, *line],
        env=environment(),
        stderr=subprocess.PIPE,
        preexec_fn=prepare_process,
    )
    while not hidden_files():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_old_file_and_leaves_nothing_else(number):
    process = start_writing()
    process.send_signal(number)
    assert (process.communicate()[1], process.returncode) == (b"", 128 + number)
    assert Path("out.npy").read_text() == "old" and not hidden_files()


@linux_only
def test_a_signal_that_lands_on_a_worker_thread_stops_the_run_too():
    process = start_writing()
    worker = max(map(int, os.listdir(f"/proc/{process.pid}/task")))
    assert ctypes.CDLL(None).tgkill(process.pid, worker, signal.SIGTERM) == 0
    assert (process.communicate()[1], process.returncode) == (b"", 143)
    assert Path("out.npy").read_bytes() == b"old" and not hidden_files()


def test_a_closed_stdin_is_an_error():
    assert "stdin: cannot read" in shell("voxwave convert - -o b.npy <&-", status=1).stderr


def test_a_signal_ends_a_wait_for_stdin():
    with subprocess.Popen(
        [*COMMAND, "convert", "-", "-o", "b.npy", "-v"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(VOXWAVE_DEVICE="cpu"),
    ) as process:
        assert process.stderr.readline().startswith(b"device")
        process.terminate()
        assert process.wait(timeout=30) == 143


def test_after_a_kill_the_old_file_is_whole_and_the_next_run_clears_up():
    process = start_writing()
    process.kill()
    process.communicate()
    assert Path("out.npy").read_text() == "old" and hidden_files()
    run("convert in.npy -o out.npy")
    assert not hidden_files()


def test_a_second_writer_leaves_the_first_one_its_file():
    process = start_writing()
    process.send_signal(signal.SIGSTOP)
    try:
        run("convert in.npy -o out.npy")
        assert np.load("out.npy").dtype == np.uint8 and len(hidden_files()) == 1
    finally:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("options", ["", "--format tiff", "--format tiff --compress zlib"])
def test_a_write_that_fails_half_way_keeps_the_old_file(options):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    done = run(f"convert in.npy -o out.npy {options}", status=1, preexec_fn=limit)
    assert "cannot write out.npy" in done.stderr
    assert Path("out.npy").read_text() == "old" and not hidden_files()


@linux_only
@pytest.mark.parametrize(
    "line",
    [
        "convert in.npy -o /dev/full",
        "convert in.npy > /dev/full",
        "info in.npy > /dev/full",
        "convert in.npy -o b.npy --timings /dev/full",
    ],
)
def test_a_full_device_is_an_error(line):
    assert "No space left" in shell(f"voxwave {line}", status=1).stderr


def test_replacing_honours_symlinks_permissions_and_the_umask():
    os.symlink("out.npy", "link.npy")
    os.chmod("out.npy", 0o600)
    shell("umask 027; voxwave convert in.npy -o link.npy; voxwave convert in.npy -o new.npy")
    assert os.path.islink("link.npy") and np.load("out.npy").shape == (40, 400, 400)
    assert [os.stat(name).st_mode & 0o777 for name in ("out.npy", "new.npy")] == [0o600, 0o640]


def test_force_replaces_the_input_with_its_result():
    x = np.load("in.npy")
    run("smooth in.npy -o in.npy --taps 2 --axes x --force --memory 1M")
    np.testing.assert_array_equal(np.load("in.npy"), 2.0 * x)


def peak_megabytes(script):
    """Of the largest process in the script. A small parent is needed: a child inherits the peak."""
    probe = "import os, resource, sys; assert not os.system(sys.argv[1]); "
    probe += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    line = script.replace("voxwave", shlex.join(COMMAND))
    output = subprocess.check_output(
        [sys.executable, "-c", probe, line], env=environment(), preexec_fn=use_two_cores
    )
    return int(output) / 1024


@linux_only
@pytest.mark.parametrize(
    "script",
    [
        "voxwave log {} -o out.tif --sigma 1 {}",
        "cat {} | voxwave smooth - --sigma 1 --dtype same --compress zlib -o out.tif {}",
    ],
)
def test_memory_is_bounded_whatever_the_size(script):
    np.save("tiny.npy", np.zeros((9, 9), "u2"))
    np.lib.format.open_memmap("large.npy", "w+", "u2", (100, 1000, 1000)).flush()
    tiny, large = (
        peak_megabytes(script.format(name, "--memory 64M --device cpu"))
        for name in ("tiny.npy", "large.npy")
    )
    os.remove("out.tif")
    assert large - tiny < 64


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("name", ["out.tif", "out.csv"])
def test_at_any_moment_the_name_holds_the_old_file_or_the_whole_new_one(number, name):
    line = f"convert in.npy -o {name} -qq " + (
        "--slice 0=:3,2=0" if "csv" in name else "--compress zlib"
    )
    run("--version")  # so that the time is not that of the first fork
    start = time.perf_counter()
    run(line)
    seconds, whole = time.perf_counter() - start, Path(name).read_bytes()
    for fraction in np.linspace(0.05, 1.1, 8):
        Path(name).write_bytes(b"old")
        with Forked(
            [*preloaded_command(), *line.split()], env=environment(), stderr=subprocess.DEVNULL
        ) as process:
            time.sleep(fraction * seconds)
            process.send_signal(number)
        assert Path(name).read_bytes() in (b"old", whole)
        assert number == signal.SIGKILL or not hidden_files()


def test_what_a_kill_leaves_is_never_taken_as_input():
    process = start_writing()
    process.kill()
    process.communicate()
    os.remove("out.npy")
    run("convert . -o copies/")
    assert hidden_files() and os.listdir("copies") == ["in.npy"]


def test_processes_that_write_one_output_leave_one_whole_result():
    shell("for n in 1 2 3 4; do voxwave smooth in.npy -o out.npy --taps $n --axes x & done; wait")
    result, x = np.load("out.npy"), np.load("in.npy")
    assert any((result == factor * x.astype(int)).all() for factor in (1, 2, 3, 4))
    assert not hidden_files()


def test_a_read_only_folder_is_an_error():
    def without_privileges():
        drop_capability, override_permissions = 24, 1  # or root would write there anyway
        if os.geteuid() == 0:
            assert ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0) == 0

    os.mkdir("locked")
    Path("locked/out.npy").write_text("old")
    os.chmod("locked", 0o555)
    try:
        said = run(
            "convert in.npy -o locked/out.npy", status=1, preexec_fn=without_privileges
        ).stderr
    except subprocess.SubprocessError:
        pytest.skip("root cannot give up its privileges here")
    finally:
        os.chmod("locked", 0o755)
    assert "permissions" in said and os.listdir("locked") == ["out.npy"]
    assert Path("locked/out.npy").read_text() == "old"


def test_an_input_that_vanishes_in_a_batch_fails_alone():
    # Every worker waits for a pipe, so the last file is not opened before it is gone.
    pipes = [f"pipe{number}" for number in range(6)]
    for name in pipes:
        os.mkfifo(name)
    for name in "gone.npy", "last.npy":
        np.save(name, np.arange(3))
    line = ["convert", *pipes, "gone.npy", "last.npy", "-o", "out/{stem}.npy", "--device", "cpu"]
    with subprocess.Popen([*COMMAND, *line], env=environment(), stderr=subprocess.PIPE) as process:
        for name in pipes:
            with open(name, "wb") as pipe:
                Path("gone.npy").unlink(missing_ok=True)
                pipe.write(Path("last.npy").read_bytes())
        said = process.communicate()[1].decode()
    assert process.returncode == 1 and said.count("error") == 1 and "gone.npy" in said
    assert sorted(os.listdir("out")) == ["last.npy", *(f"{name}.npy" for name in pipes)]
