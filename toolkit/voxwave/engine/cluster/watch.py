"""Dask waits for ever for a worker or a scheduler that has stopped. This notices, and acts."""

import asyncio
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from voxwave.engine.cluster.failure import ClusterFailure

LOST = "the scheduler was lost; check it, and run again"
#: How long the scheduler may take to answer.
ANSWER_SECONDS = 30
_LOOK_SECONDS = 1
# A worker that is silent for this long, or paused with nothing to finish, loses its tasks.
_STALLED_SECONDS = 15
# Long enough for a nanny or a queue to replace the last worker; and for a result to arrive.
_DESERTED_SECONDS = 45
_FETCH_SECONDS = 45


@dataclass
class SentTask:
    #: Dask's.
    future: Any
    #: Those that may take it; None for any.
    workers: list[str] | None
    #: Is set if it should be sent again.
    is_stuck: Future[None] = field(default_factory=Future)
    finished: float | None = None


class Watch:
    def __init__(self, client: Any, gets_new_workers: bool) -> None:
        self._client = client
        self._gets_new_workers = gets_new_workers
        self.tasks: dict[str, SentTask] = {}
        #: While some workers are stalled, the others.
        self.working: list[str] | None = None
        #: For each worker, its last heartbeat by the scheduler's clock, and when we saw it.
        self._alive: dict[str, tuple[float, float]] = {}

    async def run(self) -> None:
        """Until it is cancelled, or raises the reason to give up."""
        staffed = time.monotonic()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._client.status != "running":
                raise ClusterFailure(LOST)
            workers = (await self._ask("identity", n_workers=-1))["workers"]
            stalled = [name for name, state in workers.items() if self._is_stalled(name, state)]
            working = [name for name in workers if name not in stalled]
            now = time.monotonic()
            self.working = working if stalled and working else None
            if working:
                staffed = now
                await self._free_tasks(stalled, working)
            elif now > staffed + _DESERTED_SECONDS or not (workers or self._gets_new_workers):
                state = "frozen or paused" if workers else "gone"
                raise ClusterFailure(
                    f"all workers are {state}, perhaps for lack of memory; run again"
                )

    def _is_stalled(self, name: str, state: dict[str, Any]) -> bool:
        is_busy = state["metrics"].get("task_counts", {}).get("executing")
        beat, seen = self._alive.get(name, (0.0, 0.0))
        if not seen or (state["last_seen"] != beat and (state["status"] == "running" or is_busy)):
            self._alive[name] = state["last_seen"], time.monotonic()
            return False
        return time.monotonic() > seen + _STALLED_SECONDS

    async def _free_tasks(self, stalled: list[str], working: list[str]) -> None:
        held: set[str] = set()
        for question in ("processing", "has_what") if stalled else ():
            with suppress(KeyError):  # that worker has just left
                held.update(*(await self._ask(question, workers=stalled)).values())
        for key, task in list(self.tasks.items()):
            is_stranded = task.workers and not set(task.workers) & set(working)
            if (key in held or is_stranded) and not task.is_stuck.done():
                task.is_stuck.set_result(None)
            elif task.future.done():
                task.finished = task.finished or time.monotonic()
                if time.monotonic() > task.finished + _FETCH_SECONDS:
                    raise ClusterFailure(
                        f"a finished result has not arrived in {_FETCH_SECONDS} s; "
                        "check the network between the scheduler and the workers"
                    )

    async def _ask(self, question: str, **arguments: Any) -> Any:
        try:
            request = getattr(self._client.scheduler, question)(**arguments)
            return await asyncio.wait_for(request, ANSWER_SECONDS)
        except TimeoutError:
            raise ClusterFailure(
                f"the scheduler has not answered for {ANSWER_SECONDS} s; check it, and run again"
            ) from None
        except (OSError, AttributeError) as error:  # a closed client has no scheduler
            raise ClusterFailure(LOST) from error
