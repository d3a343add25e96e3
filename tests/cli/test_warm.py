"""Real warm servers, each in a folder of its own."""

import csv
import json
import os
import resource
import shlex
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from support import COMMAND, environment, noise, records, shell
from support import voxwave_command as run
from voxwave_cli.warm import protocol

psutil = pytest.importorskip("psutil")
SLOW = "smooth slow.npy -o out.npy --sigma 3 --memory 2M -qq --device cpu"


@pytest.fixture(autouse=True)
def files(here, monkeypatch):
    np.save("a.npy", noise((20, 30)))
    np.save("slow.npy", noise((60, 400, 400), "u1"))
    monkeypatch.setenv("VOXWAVE_WARM", str(here / "server"))


@pytest.fixture
def server(files):
    run("warm start")
    yield
    run("warm stop")


@pytest.fixture
def used_server(files, warm_folder, monkeypatch):
    """That of the whole run, for a test that neither counts its calls nor harms it."""
    monkeypatch.setenv("VOXWAVE_WARM", warm_folder)


def status():
    return json.loads(run("warm status --json").stdout)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def hidden_files():
    return [name for name in os.listdir() if name.startswith(".")]


def started(line, **options):
    return subprocess.Popen(
        [*COMMAND, *line.split()], env=environment(), stderr=subprocess.PIPE, **options
    )


def was_warm(**variables):
    said = run("convert a.npy -o b.npy -v --timings t", env=variables).stderr
    assert ("cold run" in said) != records("t")[-1]["warm"] or variables == {"VOXWAVE_WARM": "off"}
    return records("t")[-1]["warm"], said


def test_a_warm_call_gives_what_a_cold_one_does(server, device):
    np.save("gap.npy", np.where(noise((40, 50)) < 0.01, np.nan, 1))
    for line, code in ("smooth gap.npy --sigma 2", 0), ("fft missing", 1), ("log a.npy", 2):
        warm, cold = (
            run(f"{line} --device {device.name}", status=code, env=variables)
            for variables in ({}, {"VOXWAVE_WARM": "off"})
        )
        assert (warm.stdout, warm.stderr) == (cold.stdout, cold.stderr) and warm.stderr
    assert status()["calls"] == 3


def test_the_client_imports_neither_click_nor_numpy(used_server):
    said = run("info a.npy", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "warm.client" in said and "click" not in said and "numpy" not in said


def test_the_folder_variables_umask_and_descriptors_are_the_callers(used_server):
    shell(
        """mkdir deeper; cd deeper; umask 027
        voxwave convert <(cat ../a.npy) -o /dev/fd/7 --timings t 7> b.npy
        voxwave convert b.npy -o c.npy --timings t
        ! VOXWAVE_DEVICE=nonsense voxwave convert b.npy -o d.npy
        voxwave convert - --timings t < b.npy | voxwave convert - -o e.npy --timings t"""
    )
    assert [record["warm"] for record in records("deeper/t")] == [True] * 4
    assert stat.S_IMODE(os.stat("deeper/c.npy").st_mode) == 0o640
    assert Path("deeper/e.npy").read_bytes() == Path("a.npy").read_bytes()


def test_a_pipeline_longer_than_the_pool_does_not_wait(used_server):
    count = status()["most_workers"] + 2
    shell("cat slow.npy " + "| voxwave convert - " * count + "> b.npy")
    assert Path("b.npy").read_bytes() == Path("slow.npy").read_bytes()


def test_calls_beyond_the_bound_wait_for_a_place(server):
    count = status()["most_workers"] + 3
    call = "voxwave smooth slow.npy -o $n.npy --sigma 1 >/dev/null"
    shell(f"for n in $(seq {count}); do {call} & done; wait")
    assert len(status()["workers"]) <= count - 3 and os.path.exists(f"{count}.npy")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_caller_stops_its_job(server, number):
    (worker,) = status()["workers"]
    with started(SLOW) as caller:
        wait_until(hidden_files)
        caller.send_signal(number)
        assert caller.wait() == (-number if number == signal.SIGKILL else 128 + number)
        assert number == signal.SIGKILL or not hidden_files()
    wait_until(lambda: is_gone(worker))
    assert not hidden_files() and not os.path.exists("out.npy") and was_warm()[0]


def test_a_worker_that_dies_fails_its_one_call_and_is_replaced(server):
    (worker,) = status()["workers"]
    with started(SLOW) as caller:
        wait_until(hidden_files)
        os.kill(worker, signal.SIGKILL)
        assert b"warm server died" in caller.stderr.read() and caller.wait() == 1
    assert was_warm()[0]


@pytest.mark.gpu
def test_a_worker_whose_context_is_spoilt_is_replaced(here):
    Path("sitecustomize.py").write_text(
        "import os, sys\n"
        "def hook(event, arguments):\n"
        "    if event == 'open' and arguments[0] == 'spoil.npy':\n"
        "        code = 'extern \"C\" __global__ void trap() { __trap(); }'\n"
        "        sys.modules['cupy'].RawKernel(code, 'trap')((1,), (1,), ())\n"
        "sys.addaudithook(hook)\n"
    )
    os.link("a.npy", "spoil.npy")
    paths = {"PYTHONPATH": os.pathsep.join([str(here), environment()["PYTHONPATH"]])}
    run("warm start", env=paths)
    try:
        run("smooth spoil.npy -o b.npy --sigma 1 --device gpu", status=1, env=paths)
        run("smooth a.npy -o b.npy --sigma 1 --device gpu --timings t", env=paths)
        assert records("t")[0]["warm"]
    finally:
        run("warm stop")


@pytest.mark.gpu
def test_auto_knows_that_the_gpu_is_open(server):
    run("smooth slow.npy -o b.npy --sigma 2 --timings t")
    run("smooth slow.npy -o b.npy --sigma 2 --timings t", env={"VOXWAVE_WARM": "off"})
    assert [record["device"] for record in records("t")] == ["gpu", "cpu"]


def test_what_the_server_cannot_take_on_means_a_cold_run(server, here):
    assert was_warm()[0] and not was_warm(VOXWAVE_WARM="off")[0]
    assert "another CUDA_VISIBLE_DEVICES" in was_warm(CUDA_VISIBLE_DEVICES="7")[1]
    assert "another installation" in was_warm(PYTHONPATH=environment()["PYTHONPATH"] + ":/other")[1]
    os.chmod("server", 0o750)
    assert "mode 0700" in was_warm()[1]
    os.chmod("server", 0o700)


def test_a_call_with_other_priorities_or_limits_runs_cold(used_server):
    tools = ["nice -n 5", "ionice -c 3", "chrt --batch 0"]
    limits = ["ulimit -n 64;", "ulimit -s 2048;", "ulimit -u 999;", "ulimit -f 9999;"]
    line = f"{shlex.join(COMMAND)} convert a.npy -o b.npy -v --timings t"
    for prefix in *filter(lambda tool: shutil.which(tool.split()[0]), tools), *limits:
        assert "the warm server has another" in shell(f"{prefix} {line}").stderr, prefix
    assert not any(record["warm"] for record in records("t"))


def test_a_worker_takes_on_a_higher_limit_of_open_files(files):
    shell("ulimit -Sn 500; voxwave warm start")
    try:
        shell("ulimit -Sn 600; voxwave convert a.npy -o b.npy --timings t")
        (worker,) = status()["workers"]
        assert records("t")[0]["warm"]
        assert resource.prlimit(worker, resource.RLIMIT_NOFILE)[0] == 600
    finally:
        run("warm stop")


def test_a_stale_socket_means_a_cold_run_and_a_new_server_can_start(server):
    found = status()
    os.kill(found["pid"], signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, [found["pid"], *found["workers"]])))
    assert "stale" in was_warm()[1]
    run("warm status", status=1)
    run("warm start")
    assert was_warm()[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to become another user")
def test_another_user_does_not_get_in(server):
    folder = os.open("server", os.O_RDONLY)
    os.chmod("server", 0o777), os.chmod("server/socket", 0o777)
    code = f"""import os, socket
os.fchdir({folder}); os.seteuid(12345)
with socket.socket(socket.AF_UNIX) as s:
    s.connect("socket")
    assert not s.recv(9)"""
    try:
        subprocess.run([sys.executable, "-c", code], pass_fds=[folder], check=True, timeout=3)
    finally:
        os.chmod("server", 0o700)
        os.close(folder)


def test_a_malformed_request_is_dropped_and_harms_no_other(server):
    workers = status()["workers"]
    for sent in b"\xff" * 64, b".\0\0\0\3abc", b".\xff\0\0\0", b"\0\0\0\0", b"":
        for is_greeted in False, True:
            assert_dropped(sent, is_greeted)
            assert was_warm()[0] and status()["workers"] == workers, (sent, is_greeted)


def assert_dropped(sent, is_greeted):
    code = f"""from voxwave_cli.warm import client, protocol
connection = client.connect("server")
assert not {is_greeted} or client.greet(connection, protocol.CALL) == [protocol.GO]
connection.sendall({sent!r})
connection.shutdown(1)
try:
    assert not connection.recv(9)
except ConnectionResetError:
    pass"""
    subprocess.run([sys.executable, "-c", code], env=environment(), check=True)


def test_a_silent_visitor_holds_up_no_call(server):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.connect(f"server/{protocol.SOCKET}")
        assert was_warm()[0]


def test_memory_and_descriptors_do_not_grow(server):
    code = """import sys
from voxwave_cli.warm.client import call_server
for number in range(int(sys.argv[1])):
    name = "a.npy" if number % 5 else "missing.npy"
    status = call_server(["smooth", name, "-o", "b.tif", "--sigma", str(1 + number / 999)])
    assert status == (number % 5 == 0)"""
    first = status()
    sizes = []
    for count in 150, int(os.environ.get("VOXWAVE_WARM_CALLS", 300)):
        subprocess.run(
            [sys.executable, "-c", code, str(count)],
            env=environment(),
            check=True,
            stderr=subprocess.DEVNULL,
        )
        # However fast one call follows another, it needs no second worker.
        assert status()["workers"] == first["workers"]
        time.sleep(1.5)  # it rests
        family = [psutil.Process(pid) for pid in (first["pid"], *first["workers"])]
        sizes.append(
            [
                max(map(measure, family))
                for measure in (psutil.Process.num_fds, lambda p: p.memory_info().rss)
            ]
        )
    assert sizes[1][0] == sizes[0][0] and sizes[1][1] < sizes[0][1] + 2**22


def test_an_idle_server_ends(here):
    run("warm start --idle 0.3s")
    wait_until(lambda: not os.listdir("server"))
    run("warm status", status=1)


@pytest.mark.parametrize("ending", ["exit 7", "kill -TERM $PPID; sleep 60", "kill -KILL $PPID"])
def test_a_server_for_one_command_leaves_nothing(here, ending):
    voxwave = " ".join(COMMAND)
    Path("job.sh").write_text(
        f"{voxwave} convert a.npy -o b.npy --timings t\n{voxwave} warm status --json > status\n"
        f"echo $VOXWAVE_WARM > folder\n{ending.replace('sleep', 'exec sleep')}"
    )
    code = {"exit 7": 7, "kill -KILL $PPID": -9}.get(ending, 143)
    run("warm -- sh job.sh", status=code)
    found, folder = json.loads(Path("status").read_text()), Path("folder").read_text().strip()

    def is_tidy():
        return not os.path.exists(folder) and all(map(is_gone, [found["pid"], *found["workers"]]))

    wait_until(is_tidy) if code == -9 else None
    assert is_tidy() and records("t")[0]["warm"]


def test_a_command_that_cannot_run_has_the_shells_status():
    assert "cannot run no-such" in run("warm -- no-such-program", status=127).stderr
    run("warm", status=2)
    run("warm start --idle 3um", status=2)


def test_timings_append_to_a_csv_with_the_first_releases_columns():
    columns = "schema,command,input,output,status,device,device_name,shape,dtype,output_shape,"
    columns += "output_dtype,error,message,startup,read,upload,compute,download,write,total,plan,"
    Path("old.csv").write_text(columns + "iterations,eigenvalue,threshold\r\n")
    for name, width in ("old.csv", 24), ("new.csv", 26):
        run(f"convert a.npy -o b.npy --timings {name}")
        assert [len(row) for row in csv.reader(Path(name).read_text().splitlines())] == [width] * 2


def test_a_command_under_it_gets_the_callers_own_environment(here):
    variables = {"VOXWAVE_WARM": "", "XDG_RUNTIME_DIR": str(here / "missing")}
    seen = run("warm -- env", env=variables).stdout.decode()
    assert "VOXWAVE_WARM=/tmp/voxwave-" in seen
    assert ("OPENCV_FOR_THREADS_NUM" in seen) == ("OPENCV_FOR_THREADS_NUM" in os.environ)
