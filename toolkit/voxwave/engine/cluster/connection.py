"""A Dask client: reaching the scheduler, checking the workers, and calling a function on one.

Calls travel as bytes inside a function that is pickled by value. So the scheduler needs no voxwave,
and a worker with another version says so instead of misreading its task.
"""

import asyncio
import os
import pickle
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any, TypeVar

from voxwave.core.errors import (
    DeviceError,
    ParameterError,
    VoxwaveError,
    errors_about,
    load_extra,
)
from voxwave.cuda.request import DeviceRequest
from voxwave.cuda.runtime import first_line
from voxwave.engine.cluster.failure import ClusterFailure
from voxwave.engine.cluster.local import close_quietly, local_cluster
from voxwave.engine.cluster.watch import ANSWER_SECONDS, LOST, SentTask, Watch
from voxwave.engine.run.messages import unseen_path

T = TypeVar("T")
LOCAL = "local"
_SILENT = f"not every worker has answered within {ANSWER_SECONDS} s"
_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 15
_RESEND_SECONDS = 2
_MOST_DROPS = 20


class _Stuck(Exception):
    """The watch has given up on a task's worker, or on the whole cluster."""


class _Dropped(Exception):
    """A task was cancelled, or its result was lost."""


def _portable() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return functions that name nothing outside themselves."""

    def probe(paths: list[str]) -> tuple[str | None, list[str]]:
        import importlib
        import os

        try:
            version = importlib.import_module("voxwave").__version__
        except ImportError:
            return None, []
        return version, [path for path in paths if not os.path.exists(path)]

    def call(wanted: str, payload: bytes) -> bytes | str | None:
        if (version := probe([])[0]) != wanted:
            return version
        from voxwave.engine.run.messages import serve

        return serve(payload)

    return probe, call


class Cluster:
    def __init__(self, client: Any, is_local: bool, cleanup: ExitStack) -> None:
        self._client = client
        self._probe, self._call = _portable()
        self._version = self._probe([])[0]
        #: Names this run's tasks and events.
        self.token = f"voxwave-{uuid.uuid4().hex}"
        state = self._answer(
            "the scheduler does not answer", client.scheduler.identity, n_workers=-1
        )
        workers = state["workers"].values()
        self.workers = len(workers)
        self.threads = sum(one["nthreads"] for one in workers)
        #: The least memory that a worker is allowed, if any has a limit.
        self.memory: int | None = min(
            filter(None, (w["memory_limit"] for w in workers)), default=None
        )
        self._watch = Watch(client, gets_new_workers=not is_local)
        self._given_up = self._start(self._watch.run)
        cleanup.callback(self._given_up.cancel)

    def check(self, paths: Sequence[str]) -> None:
        """Make sure that every worker has this version, and sees these paths."""
        answers = self._answer(
            _SILENT, self._client.run, self._probe, list(paths), on_error="ignore"
        )
        for worker, (version, unseen) in sorted(answers.items()):
            if version != self._version:
                raise self._other_version(f"the worker {worker}", version)
            if unseen:
                raise unseen_path(f"the worker {worker}", unseen[0])

    def listen(self, hear: Callable[[Any], None]) -> None:
        """Listen to what workers log under ``token``."""
        self._client.subscribe_topic(self.token, lambda event: hear(event[1]))

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call on some worker, and on another if that one stops. Many threads may wait."""
        payload = pickle.dumps((function, arguments))
        drops = 0
        with _cluster_errors("the cluster failed"):
            while not self._given_up.done():
                try:
                    result: T = self._unpacked(self._send(payload))
                    return result
                except _Stuck:
                    continue
                except _Dropped:
                    drops += 1
                # A lost scheduler drops every task too, which the watch is about to notice.
                if not wait([self._given_up], _RESEND_SECONDS).done and drops > _MOST_DROPS:
                    raise DeviceError(
                        "the cluster keeps dropping its task; see the scheduler's log"
                    )
            raise copy(self._given_up.exception() or CancelledError())

    def _send(self, payload: bytes) -> bytes | str | None:
        if self._client.status != "running":
            raise _Dropped
        key = f"{self.token}-{uuid.uuid4().hex}"
        workers = self._watch.working
        future = self._client.submit(self._call, self._version, payload, key=key, workers=workers)
        task = self._watch.tasks[key] = SentTask(future, workers)
        answer = self._start(self._fetch, future)
        try:
            ends = [answer, task.is_stuck, self._given_up]
            if answer not in wait(ends, return_when=FIRST_COMPLETED).done:
                raise _Stuck
            packed: bytes | str | None = answer.result()
            return packed
        finally:
            del self._watch.tasks[key]
            answer.cancel()
            future.release()

    async def _fetch(self, future: Any) -> Any:
        """Ask for this result alone.

        ``Client.gather`` joins the requests of all threads into one. A stopped worker would hold
        up the others' results, and to cancel one request would cancel them all.
        """
        if error := await future.exception():
            raise error
        if future.cancelled():
            raise _Dropped
        try:
            reply = await self._client.scheduler.gather(keys=[future.key])
        except (OSError, AttributeError):  # a closed client has no scheduler
            raise _Dropped from None
        if reply["status"] != "OK":  # its worker has died since
            raise _Dropped
        return reply["data"][future.key]

    def call_each(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call on every worker. An error names the first on which it fails."""
        payload = pickle.dumps((function, arguments))
        answers = self._answer(_SILENT, self._client.run, self._call, self._version, payload)
        for worker, answer in sorted(answers.items()):
            with errors_about(f"the worker {worker}"):
                self._unpacked(answer)

    def _unpacked(self, answer: bytes | str | None) -> Any:
        if not isinstance(answer, bytes):
            raise self._other_version("a worker that joined", answer)
        result, failure = pickle.loads(answer)
        if failure:
            raise failure.rebuilt()
        return result

    def _other_version(self, who: str, version: str | None) -> DeviceError:
        found = "no voxwave" if version is None else f"voxwave {version}"
        return DeviceError(f"{who} has {found}; install version {self._version} there, as here")

    def _start(self, request: Callable[..., Any], *arguments: Any, **named: Any) -> Future[Any]:
        """Start a call from the client's event loop, where its methods do not block."""

        async def ask() -> Any:
            return await request(*arguments, **named)

        return asyncio.run_coroutine_threadsafe(ask(), self._client.loop.asyncio_loop)

    def _answer(self, problem: str, *request: Any, **named: Any) -> Any:
        with _cluster_errors(problem):
            return self._start(*request, **named).result(ANSWER_SECONDS)


@contextmanager
def connect(address: str, device: DeviceRequest) -> Iterator[Cluster]:
    """Connect to a scheduler's address, to its file, or to ``LOCAL``."""
    distributed = load_extra("cluster", "--scheduler")
    with ExitStack() as cleanup:
        is_local = address == LOCAL
        security = None  # which leaves it to Dask's configuration
        if is_local:
            address, security = cleanup.enter_context(local_cluster(device))
        where = {"scheduler_file" if os.path.isfile(address) else "address": address}
        if "address" in where:
            _check_address(address)
        with _cluster_errors(
            f"no Dask scheduler answers at {address}", "start one with dask scheduler"
        ):
            client = distributed.Client(
                **where, security=security, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        cleanup.callback(close_quietly, client)
        try:
            client.wait_for_workers(1, _FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise DeviceError(
                f"the scheduler at {address} has no workers; start some with dask worker"
            ) from None
        yield Cluster(client, is_local, cleanup)


def _check_address(address: str) -> None:
    if not re.fullmatch(r"\w+://\S+|\S+:\d{1,5}", address):
        raise ParameterError(
            f"--scheduler takes an address such as tcp://host:8786, a scheduler file, or {LOCAL}; "
            f"not {address!r}"
        )


@contextmanager
def _cluster_errors(problem: str, remedy: str = "see the logs of the workers") -> Iterator[None]:
    try:
        yield
    except VoxwaveError:
        raise
    except (Exception, asyncio.CancelledError) as error:
        if isinstance(error, CancelledError | asyncio.CancelledError):
            raise ClusterFailure(LOST) from error
        if type(error).__name__ == "KilledWorker":
            raise DeviceError(
                "several workers died on it, perhaps for lack of memory; give a smaller --memory"
            ) from error
        raise DeviceError(f"{problem} ({first_line(error)[:160]}); {remedy}") from error
