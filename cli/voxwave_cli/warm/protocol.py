"""Where the server is, and what it and its clients say. Every import here delays every call."""

import _socket
import os
import sys

import voxwave

VARIABLE = "VOXWAVE_WARM"
OFF = "off"
SOCKET = "socket"
#: A worker keeps the descriptors below this free, to give the caller's their own numbers.
CALLERS_DESCRIPTORS = 128
LONGEST_GREETING = 2**15
LONGEST_REQUEST = 2**24
#: The first field of a greeting. A piped call may be feeding another, so it never waits.
CALL = b"call"
PIPED_CALL = b"piped call"
STATUS = b"status"
STOP = b"stop"
#: The first field of an answer.
GO = b"go"
COLD = b"cold"
DONE = b"done"
# A process cannot take these on once it runs.
_FIXED_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "PYTHONWARNINGS", "SLURM_JOB_ID")


def folder_name() -> str | None:
    """Return the socket's folder, or None where warm calls are turned off."""
    if given := os.environ.get(VARIABLE):
        return None if given.lower() == OFF else given
    return f"{runtime_folder()}/voxwave-{os.geteuid()}"


def runtime_folder() -> str:
    """Return the folder for sockets. It is not TMPDIR, which often differs between jobs."""
    given = os.environ.get(
        "XDG_RUNTIME_DIR", ""
    )  # under Slurm or su it may be missing, or another's
    return given if os.access(given, os.W_OK) else "/tmp"


def open_folder(name: str) -> int:
    """Raises PermissionError unless it is this user's alone."""
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    status = os.fstat(folder)
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        os.close(folder)
        raise PermissionError(f"{name} is not a folder of this user's, with mode 0700")
    return folder


def address(folder: int) -> str:
    """Return a path through the checked folder, short enough for a socket at any depth."""
    return f"/proc/self/fd/{folder}/{SOCKET}"


def is_same_user(connection: _socket.socket) -> bool:
    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[4:8], sys.byteorder) == os.geteuid()


def peer_process(connection: _socket.socket) -> int:
    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[:4], sys.byteorder)


def identity() -> dict[str, str]:
    """Return what a call and its server must share, by the name that ``-v`` gives it."""
    with open("/proc/self/status", "rb") as status:
        rights = [line for line in status if line.startswith((b"Gid", b"Groups", b"CapEff"))]
    installed = (sys.prefix, voxwave.__file__, __file__, os.stat(voxwave.__file__).st_mtime_ns)
    return {
        "version": voxwave.__version__,
        "installation": ascii((*installed, os.environ.get("PYTHONPATH"))),
        **{name: ascii(os.environ.get(name)) for name in _FIXED_VARIABLES},
        "encoding of names": sys.getfilesystemencoding(),
        "set of groups and privileges": str(rights),
        "view of the file system": os.readlink("/proc/self/ns/mnt"),
    }


def packed(*fields: bytes) -> bytes:
    body = b"\0".join(fields)
    return len(body).to_bytes(4, "big") + body


def receive(connection: _socket.socket, most: int) -> list[bytes]:
    """Raises EOFError for a message that is cut short or too long."""
    size = int.from_bytes(_exactly(connection, 4), "big")
    if size > most:
        raise EOFError
    return _exactly(connection, size).split(b"\0")


def _exactly(connection: _socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (piece := connection.recv(size - len(data))):
            raise EOFError
        data += piece
    return bytes(data)
