"""Does the imports, and then forks for each stand-in, until its own stdin is closed."""

import fcntl
import gc
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from stand_in import MOST_DESCRIPTORS, circumstances


def next_connection(listener):
    """Return only in a child, with the connection that it is to serve."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()
    os._exit(0)


def send_number(connection, number):
    connection.sendall(number.to_bytes(4, "little", signed=True))


def supervise(connection, pid):
    alive = threading.Lock()

    def end_with_stand_in():
        with suppress(OSError):
            connection.recv(1)
        with alive:
            os.kill(pid, signal.SIGKILL)

    try:
        threading.Thread(target=end_with_stand_in).start()
        send_number(connection, pid)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        alive.acquire()  # once it is reaped, its ID may pass to another process
        send_number(connection, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def take_descriptors(received, numbers):
    above = max(numbers) + 1
    moved = [fcntl.fcntl(one, fcntl.F_DUPFD, above) for one in received]
    for one in received:
        os.close(one)
    for one, number in zip(moved, numbers, strict=True):
        os.dup2(one, number)
        os.close(one)
    # Python's streams remember what kind of file they were opened on.
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115


def run(option, program, *arguments):
    sys.argv = [option, *arguments]
    sys.path.insert(0, os.getcwd())
    if command := sys.modules.get("voxwave_cli.main"):
        command.STARTED = time.perf_counter()
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {"__name__": "__main__"})


def main(descriptor, imports):
    del sys.path[0]
    own = circumstances()
    exec(imports, {})
    gc.freeze()
    connection = next_connection(socket.socket(fileno=int(descriptor)))
    received = socket.recv_fds(connection, 1, MOST_DESCRIPTORS)[1]
    with connection.makefile("rb") as stream:
        theirs, arguments, variables, folder, umask, numbers = marshal.load(stream)
    if theirs != own:
        send_number(connection, 0)
        os._exit(0)
    if pid := os.fork():
        for one in received:
            os.close(one)
        supervise(connection, pid)
    connection.close()
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(variables)
    take_descriptors(received, numbers)
    run(*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
