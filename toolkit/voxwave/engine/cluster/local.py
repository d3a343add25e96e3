"""``--scheduler local``: a scheduler in this process and workers beside it, on loopback only.

Other users can reach loopback too. So each port asks for a TLS key that is made for the run.

Run as a module, this is one of those workers. It is in a session of its own, so that Ctrl-C reaches
only the command, and it ends when the command does, however that ends.
"""

import asyncio
import logging
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from voxwave.core.errors import DeviceError, VoxwaveError
from voxwave.core.regions import ceil_div
from voxwave.cuda import driver
from voxwave.cuda.request import DeviceRequest
from voxwave.system.extras import install_advice
from voxwave.system.session import cores

_HOST = "127.0.0.1"
# In the run's temporary folder, which only this user can enter.
_KEY_FILE = "security.pickle"
_START_SECONDS = 120
# More threads than this in one process mostly wait for Python's lock.
_THREADS = 4


@contextmanager
def local_cluster(device: DeviceRequest) -> Iterator[tuple[str, Any]]:
    """Give the scheduler's address and Dask's ``Security`` for it, once all workers have joined."""
    import dask
    from distributed import Scheduler, SpecCluster

    security = _new_security()
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(
            TemporaryDirectory(prefix="voxwave-", ignore_cleanup_errors=True)
        )
        cleanup.enter_context(dask.config.set(temporary_directory=scratch))
        log = cleanup.enter_context(TemporaryFile("w+", errors="replace"))
        Path(scratch, _KEY_FILE).write_bytes(pickle.dumps(security))
        options = {"host": _HOST, "port": 0, "protocol": "tls", "security": security}
        scheduler = {"cls": _without_http(Scheduler), "options": options | {"dashboard": False}}
        cluster = SpecCluster(scheduler=scheduler, security=security, silence_logs=logging.WARNING)
        cleanup.callback(close_quietly, cluster)
        workers = []
        for threads, variables in _layout(device):
            # With -P, a user's random.py in the working folder does not pass for Python's.
            arguments = ["-P", "-m", __name__, cluster.scheduler_address, str(threads), scratch]
            worker = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | variables,
                start_new_session=True,
            )
            workers.append(cleanup.enter_context(worker))
        deadline = time.monotonic() + _START_SECONDS
        while len(cluster.scheduler.running) < len(workers):
            if time.monotonic() > deadline or any(one.poll() is not None for one in workers):
                log.seek(0)
                cause = log.read().strip().rpartition("\n")[2]
                raise DeviceError(f"the local workers did not start ({cause}); try dask worker")
            time.sleep(0.01)
        yield cluster.scheduler_address, security


def _new_security() -> Any:
    from distributed import Security

    try:
        return Security.temporary()
    except ImportError as error:
        raise VoxwaveError(
            f"--scheduler local needs the cryptography package; {install_advice('cluster')}"
        ) from error


def _without_http(server: Any) -> Any:
    """Turn off Dask's HTTP routes, which tell its state to anyone even without a dashboard."""
    return type(server.__name__, (server,), {"start_http_server": lambda *_, **__: None})


def _layout(device: DeviceRequest) -> list[tuple[int, dict[str, str]]]:
    """Return the threads and the variables of each worker."""
    count = 0 if device.kind == "cpu" else driver.device_count()
    if device.kind == "gpu" and (device.is_numbered or not count):
        return [(2, {})]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    cards = visible[:count] if visible[0] else map(str, range(count))
    if count:  # with two threads, one task's start hides the other's end
        return [(2, {"CUDA_VISIBLE_DEVICES": card}) for card in cards]
    processes = min(max(ceil_div(cores(), _THREADS), 2), cores())
    return [((cores() + number) // processes, {}) for number in range(processes)]


def close_quietly(client_or_cluster: Any) -> None:
    with suppress(Exception):  # the work is done, or has failed in a way that says more
        client_or_cluster.close(timeout=2)


async def _work(address: str, threads: int, scratch: str) -> None:
    from distributed import Worker

    security = pickle.loads(Path(scratch, _KEY_FILE).read_bytes())
    where = {"host": _HOST, "protocol": "tls", "security": security, "local_directory": scratch}
    # The engine bounds its memory itself, and Dask holds nothing that it could spill.
    async with _without_http(Worker)(address, nthreads=threads, memory_limit=0, **where) as worker:
        await worker.finished()


def _end_with_parent(scratch: str) -> None:
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=(sys.argv[3],), daemon=True).start()
    asyncio.run(_work(sys.argv[1], int(sys.argv[2]), sys.argv[3]))
