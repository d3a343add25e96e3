"""The priorities and limits of a caller, which the server looks up so that no client is slowed.

A worker could lower its own, but could not raise them again for the next call. So a call that has
other ones than the server runs cold.
"""

import ctypes
import os
import resource
from contextlib import suppress
from pathlib import Path, PurePath

# The C library has no function for ioprio_get.
_IOPRIO_GET = {"x86_64": 252, "aarch64": 31, "riscv64": 31, "ppc64le": 274, "s390x": 283}
_IOPRIO_WHO_PROCESS = 1
_LIMITS = {name: kind for name, kind in vars(resource).items() if name.startswith("RLIMIT_")}
# Java and make raise these for whatever they start, which must not make their calls cold.
_OFTEN_RAISED = (resource.RLIMIT_NOFILE, resource.RLIMIT_STACK)
_GROUPS = Path("/sys/fs/cgroup")
_GROUP_LIMITS = ("memory.max", "memory.high", "cpu.max", "io.max")

_libc = ctypes.CDLL(None)


def differing_restraint(caller: int) -> str | None:
    """Return the name of one that this process does not share with the caller's."""
    if not caller:  # it lies in another namespace
        return "view of the processes"
    own = os.getpid()
    try:
        for name, look_up in (("priority", _priority), ("I/O priority", _io_priority)):
            if look_up(caller) != look_up(own):
                return name
        if not _has_same_group_limits(caller, own):
            return "control group"
        for name, kind in _LIMITS.items():
            if not _can_honour(kind, resource.prlimit(caller, kind)[0]):
                return f"resource limit ({name})"
    except OSError:
        return "view of the processes"
    return None


def take_file_limit(caller: int) -> None:
    """Allow this process as many open files as the caller's."""
    soft = resource.prlimit(caller, resource.RLIMIT_NOFILE)[0]
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _can_honour(kind: int, wanted: int) -> bool:
    soft, hard = resource.getrlimit(kind)
    if kind in _OFTEN_RAISED:
        return _size(soft) <= _size(wanted) <= _size(hard)
    return wanted == soft


def _size(limit: int) -> float:
    return float("inf") if limit == resource.RLIM_INFINITY else limit


def _priority(pid: int) -> tuple[int, int]:
    return os.getpriority(os.PRIO_PROCESS, pid), os.sched_getscheduler(pid)


def _io_priority(pid: int) -> int | None:
    number = _IOPRIO_GET.get(os.uname().machine)
    return None if number is None else int(_libc.syscall(number, _IOPRIO_WHO_PROCESS, pid))


def _has_same_group_limits(first: int, second: int) -> bool:
    """Every login has a control group of its own, so only those that limit something count."""
    one, other = (Path(f"/proc/{pid}/cgroup").read_bytes() for pid in (first, second))
    return one == other or _limiting_groups(one) == _limiting_groups(other)


def _limiting_groups(listing: bytes) -> set[tuple[str, str]]:
    found = set()
    for line in os.fsdecode(listing).splitlines():
        _, controllers, path = line.split(":", 2)
        if {"memory", "cpu", "blkio"} & set(controllers.split(",")):  # of version 1
            found.add((controllers, path))
        elif not controllers:
            group = PurePath(path.lstrip("/"))
            found |= {("", str(one)) for one in (group, *group.parents) if _sets_limit(one)}
    return found


def _sets_limit(group: PurePath) -> bool:
    for name in _GROUP_LIMITS:
        with suppress(OSError):
            value = (_GROUPS / group / name).read_text()
            if value and not value.startswith("max"):
                return True
    return False
