"""Work under way. rich takes a while to import, so a job that is over in a moment gets no bar."""

import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from voxwave.core.regions import format_shape
from voxwave.core.units import counted, format_bytes
from voxwave.engine.batch.pairs import FilePair
from voxwave.engine.plan.blocks import Plan
from voxwave.engine.run.file_run import Observer
from voxwave_cli.call import current_call

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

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
        self._is_large = len(pairs) > 1 or total > _SMALL_JOB_BYTES
        self._command = command
        self._loop_row: TaskID | None = None
        self._starting = threading.Lock()

    def planned(self, pair: FilePair, plan: Plan) -> None:
        self._call.detail(
            f"{pair.label}: {counted(plan.blocks, 'block')} of "
            f"{format_shape(plan.block)}, taking up to {format_bytes(plan.memory)} each"
            + (f"; chunks of {format_shape(plan.grain)}" if plan.grain else "")
        )
        if plan.warning:
            self._call.warning(f"{pair.label}: {plan.warning}")

    def advanced(self, pair: FilePair, fraction: float) -> None:
        if self._bar and self._is_large:
            done = int(fraction * self._sizes[pair])
            self._left[pair] -= done
            self._bar.advance(self._row, done)

    def finish(self, pair: FilePair) -> None:
        if self._bar and self._is_large:
            self._bar.advance(self._row, self._left.pop(pair))
            self._bar.update(self._row, note=self._files_done())

    def _files_done(self) -> str:
        return f"{len(self._sizes) - len(self._left)}/{len(self._sizes)} files"

    def _on_round(self, state: str, fraction: float) -> None:
        """Show a long loop in a row of its own, even for a small input."""
        with self._starting:
            bar = self._bar or self._start()
            if self._loop_row is None:
                self._loop_row = bar.add_task(self._command, total=1, note=state, is_loop=True)
        # A finished row would stop its clock, and another block's loop may follow.
        bar.update(self._loop_row, completed=min(fraction, 0.99), note=state)

    def _start(self) -> "Progress":
        self._bar = _rich_bar()
        self._call.shows_bar = True
        self._bar.start()
        # rich has put itself there, to print messages above the bar.
        self._plain = self._call.err
        self._call.err = sys.stderr
        return self._bar

    def __enter__(self) -> Self:
        if self._call.is_watched:
            self._call.shows_round = self._on_round
            if self._is_large:
                total = sum(self._sizes.values())
                note = self._files_done()
                self._row = self._start().add_task(self._command, total=total, note=note)
        return self

    def __exit__(self, *_: object) -> None:
        self._call.shows_round = None
        if self._bar:
            self._call.err = self._plain
            self._bar.stop()
            self._call.shows_bar = False


def _rich_bar() -> "Progress":
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class Speed(progress.TransferSpeedColumn):
        def render(self, task: progress.Task) -> Text:
            return Text() if task.fields.get("is_loop") else super().render(task)

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[note]}"),
        Speed(),
        progress.TimeRemainingColumn(),
        # Messages pass through this console while the bar is up, and must stay plain text.
        console=Console(
            file=current_call().err, markup=False, emoji=False, highlight=False, soft_wrap=True
        ),
        transient=True,
        redirect_stdout=False,
    )
