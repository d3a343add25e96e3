"""Work under way. rich takes a while to import, so a job that is over in a moment gets no bar."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from voxwave.core.regions import format_shape
from voxwave.core.units import counted, format_bytes
from voxwave.engine.batch.pairs import FilePair
from voxwave.engine.plan.blocks import Plan
from voxwave.engine.run.file_run import Observer
from voxwave_cli.call import current_call

if TYPE_CHECKING:
    from rich.progress import Progress

_SMALL_JOB_BYTES = 2**24


class ProgressReport(Observer):
    """The bar counts bytes of input, which are known before any file is opened."""

    def __init__(self, command: str, pairs: Sequence[FilePair]) -> None:
        self._bar: Progress | None = None
        self._call = current_call()
        if not self._call.is_watched:
            return
        self._sizes = {pair: pair.size() for pair in pairs}
        self._left = dict(self._sizes)
        total = sum(self._sizes.values())
        if len(pairs) > 1 or total > _SMALL_JOB_BYTES:
            self._bar = _rich_bar()
            self._row = self._bar.add_task(command, total=total, files=self._files_done())

    def planned(self, pair: FilePair, plan: Plan) -> None:
        self._call.detail(
            f"{pair.label}: {counted(plan.blocks, 'block')} of "
            f"{format_shape(plan.block)}, taking up to {format_bytes(plan.memory)} each"
            + (f"; chunks of {format_shape(plan.grain)}" if plan.grain else "")
        )
        if plan.warning:
            self._call.warning(f"{pair.label}: {plan.warning}")

    def advanced(self, pair: FilePair, fraction: float) -> None:
        if self._bar:
            done = int(fraction * self._sizes[pair])
            self._left[pair] -= done
            self._bar.advance(self._row, done)

    def finish(self, pair: FilePair) -> None:
        if self._bar:
            self._bar.advance(self._row, self._left.pop(pair))
            self._bar.update(self._row, files=self._files_done())

    def _files_done(self) -> str:
        return f"{len(self._sizes) - len(self._left)}/{len(self._sizes)} files"

    def __enter__(self) -> Self:
        if self._bar:
            self._call.shows_bar = True
            self._bar.start()
            # rich has put itself there, to print messages above the bar.
            self._plain = self._call.err
            self._call.err = sys.stderr
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._call.err = self._plain
            self._bar.stop()
            self._call.shows_bar = False


def _rich_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[files]}"),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        # Messages pass through this console while the bar is up, and must stay plain text.
        console=Console(
            file=current_call().err, markup=False, emoji=False, highlight=False, soft_wrap=True
        ),
        transient=True,
        redirect_stdout=False,
    )
