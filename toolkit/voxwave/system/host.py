"""The cores and the memory of this machine, as far as this process may use them."""

import math
import os
import resource
from contextlib import suppress
from functools import cache

_OWN_GROUPS = "/proc/self/cgroup"
_MOUNTS = "/proc/self/mountinfo"


def usable_cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [count or 1, *_slurm("CPUS_PER_TASK"), *_slurm("CPUS_ON_NODE")]
    for group in _control_groups("cpu"):
        with suppress(ValueError):  # no such file, or "max"
            words = _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            quota, period = map(int, words)
            limits.append(math.ceil(quota / period))
    return min(limit for limit in limits if limit > 0)


@cache
def processor_name() -> str:
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return os.uname().machine


def free_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [1024 * size for size in _values(_words("/proc", "meminfo"), "MemAvailable:")]
    for group in _control_groups("memory"):
        # What a group holds of files gives way, so only the rest counts as taken.
        taken = sum(_values(_words(group, "memory.stat"), "anon", "total_rss"))
        words = _words(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        limits += [max(int(word) - taken, int(word) // 8) for word in words if word.isdecimal()]
    limits += [size * 2**20 for size in _slurm("MEM_PER_NODE")]
    cpus = _slurm("CPUS_ON_NODE") or _slurm("CPUS_PER_TASK") or [1]
    limits += [size * 2**20 * cpus[0] for size in _slurm("MEM_PER_CPU")]
    # Libraries and the stacks of threads take the rest of these.
    for kind, share in (resource.RLIMIT_AS, 0.5), (resource.RLIMIT_DATA, 0.75):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(int(limit * share))
    return min(limits)


def _slurm(name: str) -> list[int]:
    """Read Slurm's limit, since not every site enforces it by control groups. 0 means all."""
    value = os.environ.get(f"SLURM_{name}", "")
    return [int(value)] if value.isdecimal() and int(value) else []


@cache
def _control_groups(controller: str) -> tuple[str, ...]:
    """Give the folders of this process's group and of those around it, in versions 1 and 2."""
    own = (line.split(":", 2)[1:] for line in _text(_OWN_GROUPS).splitlines())
    paths = {bool(names): path for names, path in own if {controller, ""} & set(names.split(","))}
    folders: list[str] = []
    for line in _text(_MOUNTS).splitlines():
        mount, kind = (part.split() for part in line.split(" - ", 1))
        is_old = kind[0] == "cgroup" and controller in kind[-1].split(",")
        if (is_old or kind[0] == "cgroup2") and is_old in paths:
            # In a container, the mount may show only a part of the tree.
            inner = paths[is_old].removeprefix(mount[3]).strip("/").split("/")
            folders += ("/".join([mount[4], *inner[:n]]) for n in range(len(inner) + 1))
    return tuple(dict.fromkeys(folder.rstrip("/") for folder in folders))


def _text(path: str) -> str:
    with suppress(OSError), open(path, errors="surrogateescape") as file:
        return file.read()
    return ""


def _words(folder: str, *names: str) -> list[str]:
    return [word for name in names for word in _text(f"{folder}/{name}").split()]


def _values(words: list[str], *keys: str) -> list[int]:
    return [int(words[words.index(key) + 1]) for key in keys if key in words]
