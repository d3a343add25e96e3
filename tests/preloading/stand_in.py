"""Hands a program to the server, and ends as it does. It imports as little as it can."""

import _signal
import _socket
import marshal
import os
import resource
import sys

#: How the variables begin that Python or a library reads as it loads.
_READ_EARLY = (
    *("PYTHON", "LD_PRELOAD", "LC_", "LANG", "TZ", "HOME", "TMPDIR", "XDG_"),
    *("OPENBLAS_NUM_THREADS", "HDF5_USE_FILE_LOCKING", "ZARR_", "DASK_", "MPL"),
)
MOST_DESCRIPTORS = 64


def circumstances():
    """Return what must be alike for a fork to pass for a new process."""
    limits = sorted(name for name in dir(resource) if name.startswith("RLIMIT_"))
    return (
        {name: value for name, value in os.environ.items() if name.startswith(_READ_EARLY)},
        [resource.getrlimit(getattr(resource, name)) for name in limits],
        (os.nice(0), os.geteuid(), os.sched_getaffinity(0), os.readlink("/proc/self/ns/mnt")),
        [os.path.exists(f"/proc/self/fd/{number}") for number in range(3)],
    )


def _tell(pipe, pid):
    if pipe:
        os.write(int(pipe), b"%d\n" % pid)
        os.close(int(pipe))


def _receive_number(connection):
    return int.from_bytes(connection.recv(4, _socket.MSG_WAITALL), "little", signed=True)


def main(address, *arguments):
    pipe = os.environ.pop("STAND_IN_PID_PIPE", None)
    descriptors = [
        int(name)
        for name in os.listdir("/proc/self/fd")
        if name != pipe and os.path.exists(f"/proc/self/fd/{name}")
    ]
    umask = os.umask(0)
    os.umask(umask)
    request = circumstances(), arguments, dict(os.environ), os.getcwd(), umask, descriptors
    packed = b"".join(number.to_bytes(4, sys.byteorder) for number in descriptors)
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(address)
    connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
    connection.sendall(marshal.dumps(request))
    pid = _receive_number(connection)
    _tell(pipe, pid or os.getpid())
    if not pid:
        os.execv(sys.executable, [sys.executable, *arguments])
    for number in descriptors:  # or a pipe would stay open after the program has closed it
        os.close(number)
    ending = connection.recv(4, _socket.MSG_WAITALL)
    status = int.from_bytes(ending, "little", signed=True) if ending else -_signal.SIGKILL
    if status < 0:
        if -status != _signal.SIGKILL:
            _signal.signal(-status, _signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
