"""A real scheduler and real workers, each a process of its own, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import voxwave
from preloading import Forked, Preloaded
from small_steps import Bind, CumulativeSum, RunningMaximum
from support import (
    COMMAND,
    IMPORTS,
    ROOT,
    call_here,
    command_here,
    do,
    environment,
    noise,
    records,
    voxwave_command,
)
from voxwave.cuda.request import DeviceRequest
from voxwave.engine.batch.job import Batch
from voxwave.engine.batch.pairs import make_pairs
from voxwave.engine.cluster import watch
from voxwave.engine.cluster.executor import ClusterExecutor, on_cluster
from voxwave.engine.cluster.local import local_cluster
from voxwave.engine.run.route import run_files
from voxwave.io.read_options import ReadOptions
from voxwave.system.session import Session

distributed, zarr = pytest.importorskip("distributed"), pytest.importorskip("zarr")
psutil = pytest.importorskip("psutil")
SAMPLES = ROOT / "sample_data"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Workers must find the steps that the tests make up.
_WORKER_ENVIRONMENT = environment()
_WORKER_ENVIRONMENT["PYTHONPATH"] += f"{os.pathsep}{ROOT / 'tests'}"
_WITH_DASK = Preloaded(
    f"{IMPORTS}\nimport distributed.cli.dask_scheduler, distributed.cli.dask_worker",
    _WORKER_ENVIRONMENT,
)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Cluster:
    def __init__(self, folder, cleanup):
        self.folder, self.cleanup, self.file = folder, cleanup, folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", self.file)
        self.client = cleanup.enter_context(
            distributed.Client(scheduler_file=self.file, timeout=60, set_as_default=False)
        )
        self.option = f"--scheduler {self.client.scheduler.address}"

    def start(self, *arguments):
        """In a folder of its own, as on another machine."""
        process = Forked(
            _WITH_DASK.standing_in([sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]),
            cwd=self.folder,
            env=_WORKER_ENVIRONMENT,
            stderr=subprocess.DEVNULL,
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def add_workers(self, count):
        total = len(self.client.nthreads()) + count
        options = ["--no-nanny", "--nthreads", 1, "--local-directory", self.folder]
        workers = [
            self.start("worker", self.client.scheduler.address, *options) for _ in range(count)
        ]
        self.client.wait_for_workers(total, 60)
        return workers

    def address_of(self, worker):
        pids = self.client.run(os.getpid)
        return next(address for address, pid in pids.items() if pid == worker.program_pid)

    def tasks_done(self):
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    def is_idle(self):
        return not any(self.client.run(lambda dask_worker: len(dask_worker.active_keys)).values())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as cleanup:
        started = Cluster(tmp_path_factory.mktemp("cluster"), cleanup)
        started.add_workers(2)
        yield started


@contextmanager
def running(line):
    command = _WITH_DASK.standing_in([*COMMAND, *line.split()])
    with Forked(command, env=_WORKER_ENVIRONMENT, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def has_begun():
    return any(path.stat().st_size for path in Path("out").glob(".*/*/new/**/*") if path.is_file())


def slow_input():
    zarr.create_array("a.zarr", shape=(256, 512, 512), chunks=(32, 128, 128), dtype="u1")
    zarr.open_array("a.zarr")[::37, ::11] = 200


def same_as_here(cluster, line, status=0):
    """Outputs, messages and records. {out} is the folder to write to."""
    runs = []
    for out, option in ("here", ""), ("there", cluster.option):
        full = f"{line.replace('{out}', out)} {option} --device cpu --timings {out}.jsonl"
        messages = command_here(full, status=status).stderr.replace(out + "/", "")
        kept = [
            {name: value for name, value in record.items() if name not in ("seconds", "output")}
            for record in sorted(records(f"{out}.jsonl"), key=lambda record: record["input"])
        ]
        runs.append((contents(out), sorted(messages.splitlines()), kept))
    assert runs[0] == runs[1] and runs[0][0]
    return runs[1]


def test_one_input_is_spread_by_block_with_its_warnings_once(here, cluster):
    x = noise((40, 150, 170))
    x[3, 4, 5] = x[30, 100, 100] = np.nan
    voxwave.write("a.zarr", voxwave.Array(x, "ZYX", "1um"), chunks=(16, 64, 64))
    before = cluster.tasks_done()
    line = "log a.zarr -o {out}/b.zarr --sigma 1um --mode wrap --memory 8M --compress zstd"
    _, (warning,), _ = same_as_here(cluster, line + " --preview {out}/b.png")
    assert "2 of the input's samples" in warning
    assert all(done > before[worker] for worker, done in cluster.tasks_done().items())
    assert records("there.jsonl")[0]["seconds"]["compute"] > 0


@pytest.mark.parametrize(
    ("source", "saved"),
    [("plate", "labels/"), ("plate/A01.tif", "labels.zarr"), ("plate/A01.tif", "labels.tif")],
)
def test_saved_results_are_those_of_one_machine(here, cluster, source, saved):
    steps = do(
        "median --size 3",
        'calc --expr "x > otsu(x)"',
        "label --min-size 50",
        f"save {{out}}/{saved}",
        "reduce --of input --op count,mean,centroid",
    )
    line = f"chain {SAMPLES / source} -o {{out}}/cells.csv --slice c=0 --memory 256K {steps}"
    files, messages, _ = same_as_here(cluster, line)
    assert len(files) > 1 and not messages


@pytest.mark.parametrize("ending", ["tif", "zarr"])
def test_workers_publish_nothing_if_a_later_step_fails(here, cluster, ending):
    steps = do(f"save out/mid.{ending}", "calc --expr log(-x-1)")
    line = f"chain {SAMPLES}/beads.tif -o out/last.{ending} {steps} --strict {cluster.option}"
    assert "NaN" in command_here(line, status=1).stderr
    assert not contents("out")


def test_a_worker_gets_only_the_last_round_of_a_loop(here, cluster, monkeypatch):
    x, sent, run_blocks = noise((8, 150_000), "u2").astype("i4"), [], ClusterExecutor.run_blocks

    def noting(executor, run, *others):
        sent.append((len(run.answers), sum(path.is_dir() for path in here.glob(".*scr*"))))
        return run_blocks(executor, run, *others)

    monkeypatch.setattr(ClusterExecutor, "run_blocks", noting)
    np.save("x.npy", x)
    steps = [Bind(RunningMaximum), Bind(CumulativeSum)]
    batch = Batch(make_pairs(["x.npy"], "out.zarr"), steps, ReadOptions(), memory=2**23)
    address = cluster.client.scheduler.address
    with Session(), batch.inputs, on_cluster(batch, DeviceRequest("cpu"), address, []) as executor:
        (record,) = run_files(batch, executor)
    assert record.error is None
    np.testing.assert_array_equal(voxwave.read("out.zarr").data, np.maximum.accumulate(x).cumsum(0))
    # Each of the nine rounds has two passes, and holds the old state and the new one.
    assert sent[2:18] == [(1, 1), (2, 2)] * 8
    assert sorted(os.listdir()) == ["out.zarr", "x.npy"]


def test_a_batch_is_spread_by_file_and_a_bad_one_fails_alone(here, cluster):
    Path("bad.tif").write_bytes((SAMPLES / "beads.tif").read_bytes()[:99999])
    line = f"smooth {SAMPLES}/planes bad.tif missing.tif -o {{out}}/ --sigma 2 --dtype int8"
    files, messages, kept = same_as_here(cluster, line, status=1)
    assert len(files) == 12 and any("clipped" in message for message in messages)
    assert {record["error"] for record in kept} == {None, "FormatError", "FileError"}


@pytest.mark.parametrize(
    "line",
    [
        "spots s/cells.ome.tif -o {out}/a.csv --sigma 2 --preview {out}/a.png",
        "compare s/planes/plane1.tif -o {out}/a.zarr --gt s/planes/plane2.tif",
        "convert s/planes --stack -o {out}/a.zarr",
        "interp s/signals/gauge.csv -o {out}/a.csv --step 1h --nan fill",
        "fft s/beads.tif -o {out}/a.zarr --axes yx --memory 4M",
        "spmv s/matrices/membrane.mtx s/matrices/load.npy -o {out}/a.npy --normalize",
        "spmv s/matrices/membrane.mtx --ones -o {out}/a.zarr",
    ],
)
def test_every_command_equals_the_local_run(here, cluster, line):
    os.symlink(SAMPLES, "s")
    same_as_here(cluster, line)


def test_killing_a_worker_midway_loses_nothing(here, cluster):
    slow_input()
    line = "log a.zarr --sigma 2 --memory 64M --device cpu"
    (victim,) = cluster.add_workers(1)
    address = cluster.address_of(victim)
    with running(f"{line} -o out/b.zarr {cluster.option}") as process:
        wait_until(lambda: cluster.tasks_done()[address] and cluster.client.processing()[address])
        victim.kill()
        assert process.poll() is None
        assert (process.stderr.read(), process.wait()) == ("", 0)
    command_here(f"{line} -o expected/b.zarr")
    assert contents("out") == contents("expected")


@pytest.mark.parametrize("name", ["b.zarr", "b.tif"])
def test_ctrl_c_cancels_and_leaves_no_output(here, cluster, name):
    slow_input()
    with running(f"log a.zarr -o out/{name} --sigma 4 --memory 64M {cluster.option}") as process:
        wait_until(lambda: has_begun() and not cluster.is_idle())
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 130)
    wait_until(cluster.is_idle)
    assert os.listdir("out") == []
    wait_until(
        lambda: (
            not cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
    )


def test_a_reduction_and_its_survey_are_spread_by_block(here, cluster):
    before = cluster.tasks_done()
    same_as_here(cluster, f"spots {SAMPLES}/beads.tif -o {{out}}/a.csv --sigma 1 --memory 3M")
    assert sum(cluster.tasks_done().values()) > sum(before.values()) + 4


def test_a_large_batch_loses_no_file(here, cluster):
    many_files(600)
    voxwave_command(f"convert in -o out/ {cluster.option}")
    assert contents("out") == contents("in")


def test_the_work_of_a_frozen_worker_moves_to_the_others(here, cluster, monkeypatch):
    monkeypatch.setattr(watch, "_STALLED_SECONDS", 3)
    slow_input()
    line = "log a.zarr --sigma 2 --memory 64M --device cpu"
    (victim,) = cluster.add_workers(1)
    address = cluster.address_of(victim)

    def stop():
        wait_until(lambda: cluster.client.processing()[address])
        victim.send_signal(signal.SIGSTOP)

    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(stop)
        try:
            command_here(f"{line} -o out/b.zarr {cluster.option}")
            stopping.result()
        finally:
            victim.kill()
    wait_until(lambda: address not in cluster.client.nthreads())
    command_here(f"{line} -o expected/b.zarr")
    assert contents("out") == contents("expected")


def many_files(count):
    os.mkdir("in")
    for number in range(count):
        np.save(f"in/{number}.npy", np.full(2, number))


def test_a_batch_loses_no_file_to_a_stopped_worker(here, cluster, monkeypatch):
    monkeypatch.setattr(watch, "_STALLED_SECONDS", 3)
    many_files(600)
    (victim,) = cluster.add_workers(1)
    address = cluster.address_of(victim)

    def stop():
        wait_until(lambda: cluster.tasks_done()[address] > 10)
        victim.send_signal(signal.SIGSTOP)

    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(stop)
        outcome = call_here(f"convert in -o out/ {cluster.option}")
        stopping.result()
    victim.kill()
    wait_until(lambda: address not in cluster.client.nthreads())
    assert outcome == (0, "") and contents("out") == contents("in")


def test_a_cancelled_task_is_sent_again(here, cluster):
    def cancel_all(dask_scheduler):
        keys = list(dask_scheduler.tasks)
        for client in list(dask_scheduler.clients):
            dask_scheduler.stimulus_cancel(keys, client, force=True, reason="test", msg="")
        return keys

    many_files(200)
    with running(f"convert in -o out/ {cluster.option}") as process:
        while not cluster.client.run_on_scheduler(cancel_all):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert contents("out") == contents("in")


def test_a_batch_reports_a_lost_scheduler_once(here, tmp_path_factory):
    many_files(600)
    with ExitStack() as cleanup:
        own = Cluster(tmp_path_factory.mktemp("doomed"), cleanup)
        own.add_workers(1)
        own.client.close()
        with running(f"convert in -o out/ {own.option} --timings t.jsonl") as process:
            wait_until(lambda: any(Path("out").glob("[0-9]*.npy")))
            own.scheduler.kill()
            (message,) = process.stderr.readlines()
            assert process.wait() == 1
    assert "error: the scheduler was lost" in message
    assert {record["error"] for record in records("t.jsonl")} == {None, "DeviceError"}
    assert len(records("t.jsonl")) == 600


def pause(dask_worker):
    dask_worker.periodic_callbacks.pop("memory_monitor").stop()
    dask_worker.status = distributed.Status.paused


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("frozen scheduler", "scheduler has not answered"),
        ("frozen worker", "frozen or paused"),
        ("paused worker", "frozen or paused"),
    ],
)
def test_a_cluster_that_stops_is_an_error(here, tmp_path_factory, monkeypatch, fault, said):
    for name in "ANSWER_SECONDS", "_STALLED_SECONDS", "_DESERTED_SECONDS":
        monkeypatch.setattr(watch, name, 2)
    slow_input()
    with ExitStack() as cleanup:
        own = Cluster(tmp_path_factory.mktemp("stopped"), cleanup)
        (worker,) = own.add_workers(1)

        def stop():
            wait_until(has_begun)
            if fault == "paused worker":
                own.client.run(types.FunctionType(pause.__code__, {"distributed": distributed}))
            else:
                (worker if fault == "frozen worker" else own.scheduler).send_signal(signal.SIGSTOP)

        stopping = cleanup.enter_context(ThreadPoolExecutor()).submit(stop)
        status, message = call_here(f"log a.zarr -o out/b.zarr --sigma 4 --memory 64M {own.option}")
        stopping.result()
        own.scheduler.send_signal(signal.SIGCONT)
    assert status == 1 and said in message and os.listdir("out") == []


def test_a_worker_keeps_opencv_to_its_threads(here, cluster):
    command_here(f"smooth {SAMPLES}/planes -o out/ --sigma 2 {cluster.option}")
    threads = cluster.client.run(lambda: __import__("cv2").getNumThreads())
    assert set(threads.values()) == {1}


def test_a_file_never_replaces_a_store(here, cluster):
    voxwave.write("a.zarr", np.ones((2, 2)))
    line = f"convert -o a.zarr --format tiff {cluster.option}"
    assert "directory" in command_here(line, SAMPLES / "beads.tif", status=1).stderr
    assert voxwave.read("a.zarr").shape == (2, 2)


def test_a_gpu_that_a_worker_lacks_is_one_error(here, cluster):
    line = f"log -o out/ --sigma 1 --device gpu:99 {cluster.option}"
    (message,) = command_here(line, SAMPLES / "planes", status=1).stderr.splitlines()
    assert "the worker tcp://" in message


def test_local_workers_end_with_a_command_that_is_stopped_as_they_start(here):
    slow_input()
    with running("smooth a.zarr --sigma 1 -o b.zarr --scheduler local") as process:
        wait_until(psutil.Process(process.program_pid).children)
        workers = psutil.Process(process.program_pid).children()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, workers)), 30)


def test_another_version_is_refused(here, cluster):
    def pretend(version):
        import voxwave

        voxwave.__version__ = version

    worker = min(cluster.client.nthreads())
    cluster.client.run(pretend, "0.0.1", workers=[worker])
    try:
        done = command_here(f"convert -o a.zarr {cluster.option}", SAMPLES / "beads.tif", status=1)
    finally:
        cluster.client.run(pretend, voxwave.__version__)
    assert f"{worker} has voxwave 0.0.1" in done.stderr and not os.listdir()


def test_a_path_that_workers_cannot_see_is_refused(here, cluster):
    np.save("a.npy", np.ones(9))
    line = f"smooth /proc/self/cwd/a.npy -o b.npy --sigma 1 --scheduler {cluster.file}"
    assert "cannot see /proc/self/cwd/a.npy" in command_here(line, status=1).stderr
    assert os.listdir() == ["a.npy"]


def test_an_unreachable_scheduler_is_one_line(here):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        done = voxwave_command(
            f"convert -o a.npy --scheduler {address}", SAMPLES / "beads.tif", status=1
        )
    (message,) = done.stderr.splitlines()
    assert f"no Dask scheduler answers at {address}" in message and not os.listdir()


def test_losing_the_scheduler_is_an_error(here, tmp_path_factory):
    slow_input()
    with ExitStack() as cleanup:
        own = Cluster(tmp_path_factory.mktemp("doomed"), cleanup)
        own.add_workers(1)
        own.client.close()
        with running(f"log a.zarr -o out/b.zarr --sigma 4 --memory 64M {own.option}") as process:
            wait_until(has_begun)
            own.scheduler.kill()
            assert len(process.stderr.readlines()) == 1 and process.wait() == 1
    assert os.listdir("out") == []


@pytest.mark.parametrize("line", ["- -o a.npy", "a.npy -o -", "a.npy -o b.npy --scheduler what"])
def test_pipes_and_malformed_addresses_are_bad_usage(here, line):
    np.save("a.npy", np.ones(9))
    command_here(f"convert --scheduler local {line}".replace("- -o a", "- -o b"), status=2)


def test_the_local_cluster_admits_only_the_holder_of_its_key():
    with local_cluster(DeviceRequest("cpu")) as (address, security):
        connect = partial(distributed.Client, timeout=2, set_as_default=False)
        with connect(address, security=security, timeout=60) as client:
            assert all(worker.startswith("tls://127.0.0.1:") for worker in client.nthreads())
        with pytest.raises(OSError):
            connect(address.replace("tls:", "tcp:"))
        stranger = distributed.Security.temporary()
        stranger.tls_ca_file = security.tls_ca_file  # so that it is the scheduler that refuses
        with pytest.raises(OSError):
            connect(address, security=stranger)


def test_local_workers_listen_on_loopback_only_and_end_with_the_command(here, device):
    slow_input()
    line = f"smooth a.zarr --sigma 1 --device {device.name}"
    with running(f"{line} -o out/b.zarr --scheduler local --timings t.jsonl") as process:
        wait_until(lambda: process.poll() is not None or has_begun())
        family = [parent := psutil.Process(process.program_pid), *parent.children()]
        sockets = [one for member in family for one in member.net_connections()]
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    # One port for each process leaves none for a dashboard.
    assert sum(one.status == "LISTEN" for one in sockets) == len(family)
    assert family[1:] and not any(member.is_running() for member in family)
    command_here(f"{line} -o expected/b.zarr")
    assert contents("out") == contents("expected")
    assert records("t.jsonl")[0]["device"] == device.name
