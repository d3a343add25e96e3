"""Handing a call to the server. Like the protocol, it uses only modules that load at once."""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import stat
import sys

from voxwave_cli.warm import protocol

# Beyond this, the server is taken to be stuck.
_ANSWER_SECONDS = 20
_DESCRIPTOR_FOLDERS = ("/dev/fd/", "/proc/self/fd/")


class Cold(Exception):
    """The call must run in this process. The text says why, unless no server was meant to be up."""


def connect(name: str) -> _socket.socket:
    try:
        folder = protocol.open_folder(name)
    except PermissionError as error:
        raise Cold(error) from None
    except OSError:
        raise Cold from None
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(_ANSWER_SECONDS)
        connection.connect(protocol.address(folder))
        if not protocol.is_same_user(connection):
            raise Cold("the warm server is another user's")
    except BaseException as error:
        connection.close()
        if isinstance(error, OSError):
            is_absent = isinstance(error, FileNotFoundError)
            raise Cold("" if is_absent else "the warm server's socket is stale") from None
        raise
    finally:
        os.close(folder)
    return connection


def greet(connection: _socket.socket, kind: bytes) -> list[bytes]:
    facts = (os.fsencode(f"{name}={value}") for name, value in protocol.identity().items())
    try:
        connection.sendall(protocol.packed(kind, *facts))
        return protocol.receive(connection, protocol.LONGEST_GREETING)
    except (OSError, EOFError):
        raise Cold("the warm server does not answer") from None


def call_server(arguments: list[str]) -> int:
    """Have the server run the call, and return the exit status."""
    name = protocol.folder_name()
    is_about_warmth = next((one for one in arguments if one[:1] != "-"), None) == "warm"
    if not name or is_about_warmth or not os.path.lexists(f"{name}/{protocol.SOCKET}"):
        raise Cold
    descriptors = _descriptors(arguments)
    connection = connect(name)
    try:
        kind = protocol.PIPED_CALL if _is_piped(arguments) else protocol.CALL
        answer, *reason = greet(connection, kind)
        if answer != protocol.GO:
            raise Cold(os.fsdecode(b"".join(reason)))
        _send_call(connection, arguments, descriptors)
    except (OSError, Cold) as error:
        connection.close()
        raise (error if isinstance(error, Cold) else Cold("the warm server broke off")) from None
    return _status(connection)


def _descriptors(arguments: list[str]) -> list[int]:
    """Return the inherited descriptors. A call runs cold if one cannot be passed on."""
    listed = (int(name) for name in os.listdir("/proc/self/fd"))
    found = [
        n for n in listed if n < protocol.CALLERS_DESCRIPTORS and os.path.lexists(f"/dev/fd/{n}")
    ]
    if not {0, 1, 2} <= set(found):
        raise Cold("a standard stream is closed")
    for argument in arguments:
        if argument.partition("=")[0] == "--scheduler":
            raise Cold("a cluster does the work")
        numbers = (argument.partition(folder)[2].split(" ")[0] for folder in _DESCRIPTOR_FOLDERS)
        if "/dev/tty" in argument or any(n.isdecimal() and int(n) not in found for n in numbers):
            raise Cold(f"{argument} cannot be passed to the warm server")
    return found


def _is_piped(arguments: list[str]) -> bool:
    words = (
        word.strip("'\"") for one in arguments[:1000] for word in {one, *one.split()}
    )  # as in --do
    places: list[int | str] = [
        0,
        1,
        *(word.removeprefix("-o").rpartition("=")[2] for word in words),
    ]
    modes = (os.stat(one).st_mode for one in places if os.path.exists(one))
    return any(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes)


def _send_call(connection: _socket.socket, arguments: list[str], descriptors: list[int]) -> None:
    umask = os.umask(0)
    folder = os.open(".", os.O_PATH)
    os.umask(umask)
    passed = b"".join(number.to_bytes(4, sys.byteorder) for number in (folder, *descriptors))
    try:
        connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed)])
    finally:
        os.close(folder)
    numbers = ([umask], [len(arguments)], descriptors, os.sched_getaffinity(0))
    codings = (f"{stream.encoding} {stream.errors}" for stream in (sys.stdout, sys.stderr))
    fields = [*(" ".join(map(str, row)) for row in numbers), *codings, *arguments]
    variables = (name + b"=" + value for name, value in os.environb.items())
    connection.sendall(protocol.packed(*map(os.fsencode, fields), *variables))


def _status(connection: _socket.socket) -> int:
    signals = []

    def stop(number: int, _: object) -> None:
        signals.append(number)
        connection.shutdown(_socket.SHUT_WR)  # the worker tidies up, and then closes its end

    for number in _signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP:
        if number != _signal.SIGHUP or _signal.getsignal(number) != _signal.SIG_IGN:
            _signal.signal(number, stop)
    connection.settimeout(None)
    try:
        return int(protocol.receive(connection, protocol.LONGEST_GREETING)[1])
    except (OSError, EOFError):
        if signals:
            return 128 + signals[0]
    os.write(2, b"voxwave: error: the warm server died, perhaps for lack of memory; run again\n")
    return 1
