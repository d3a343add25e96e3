"""The limits of control groups and of Slurm, on made-up trees."""

import gc
import importlib.util
import os
import weakref

import pytest

from voxwave.system.parallel import in_parallel
from voxwave.system.session import Session

MIB = 2**20


@pytest.fixture
def host():
    """A copy of the module, which remembers nothing of this machine."""
    spec = importlib.util.find_spec("voxwave.system.host")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def groups(host, tmp_path, monkeypatch):
    def lay_out(own, mounts, files):
        mounts = "".join(
            f"1 2 0:3 {root} {tmp_path / at} rw - {kind}\n" for root, at, kind in mounts
        )
        for name, text in {"own": own, "mounts": mounts, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    monkeypatch.setattr(host, "_OWN_GROUPS", str(tmp_path / "own"))
    monkeypatch.setattr(host, "_MOUNTS", str(tmp_path / "mounts"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)
    return lay_out


def test_the_tightest_of_nested_groups_holds(host, groups):
    files = {
        "v2/job/cpu.max": "250000 100000",
        "v2/job/memory.max": 300 * MIB,
        "v2/job/memory.stat": f"anon {100 * MIB}\nfile {150 * MIB}\n",
        "v2/job/step/cpu.max": "max 100000",
        "v2/job/step/memory.max": "max",
        "v2/other/cpu.max": "100000 100000",
    }
    groups("0::/job/step\n", [("/", "v2", "cgroup2 none rw")], files)
    assert (host.usable_cores(), host.free_memory()) == (3, 200 * MIB)


def test_version_1_in_a_container_that_sees_a_part_of_the_tree(host, groups):
    own = "5:cpuset:/\n4:cpu,cpuacct:/pod/a\n3:memory:/pod/a\n"
    mounts = [
        ("/pod", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
        ("/pod", "mem", "cgroup cgroup rw,memory"),
    ]
    files = {
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/a/cpu.cfs_quota_us": 500000,
        "cpu/a/cpu.cfs_period_us": 100000,
        "mem/memory.limit_in_bytes": 128 * MIB,
        "mem/a/memory.limit_in_bytes": 2**63 - 4096,
    }
    groups(own, mounts, files)
    assert (host.usable_cores(), host.free_memory()) == (5, 128 * MIB)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"CPUS_PER_TASK": 4, "CPUS_ON_NODE": 8, "MEM_PER_NODE": 100}, (4, 100 * MIB)),
        ({"CPUS_ON_NODE": 6, "MEM_PER_CPU": 20, "MEM_PER_NODE": 0}, (6, 120 * MIB)),
        ({"CPUS_PER_TASK": 2, "MEM_PER_CPU": 20}, (2, 40 * MIB)),
    ],
)
def test_the_limits_of_a_slurm_job_hold(host, groups, monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (host.usable_cores(), host.free_memory()) == expected


def test_parallel_work_lets_go_of_its_data():
    class Block:
        pass

    def work(block):
        return in_parallel(lambda _: bool(block), range(9))

    gc.disable()
    try:
        with Session() as session:
            session.cores, left = 4, weakref.ref(block := Block())
            assert work(block) == [True] * 9
        del block
        assert left() is None
    finally:
        gc.enable()
