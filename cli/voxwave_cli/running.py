"""Handing a batch to the engine, and telling the user how each input went."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import click

from voxwave.core.errors import VoxwaveError
from voxwave.core.host import share_one_heap
from voxwave.core.job import Job
from voxwave.core.regions import format_shape
from voxwave.core.step import Step
from voxwave.core.units import parse_bytes
from voxwave.cuda.request import DeviceRequest
from voxwave.engine.batch import Batch
from voxwave.engine.device_choice import choose_device
from voxwave.engine.results import Result
from voxwave.engine.tasks import check_collisions, list_inputs, make_tasks
from voxwave.engine.timings import STAGES, STDERR, TimingsLog
from voxwave.engine.whole import WholeBatch
from voxwave.formats.opening import ReadOptions
from voxwave_cli import STARTED
from voxwave_cli.operands import operand_names
from voxwave_cli.progress import ProgressReport
from voxwave_cli.terminal import terminal


def run_batch(
    command: str,
    steps: Sequence[Step],
    *,
    inputs: Sequence[str],
    output: str | None,
    from_list: str | None,
    format_name: str | None,
    compress: str,
    skip_existing: bool,
    force: bool,
    device: DeviceRequest,
    memory: str | None,
    timings: str | None,
    stack: bool = False,
    order: str = "C",
    make_job: Callable[[], Job] | None = None,
    operands: Sequence[str] = (),
    **reading_options: Any,
) -> None:
    """``make_job`` stands in for steps. It opens ``operands``, once the names have been checked."""
    if not inputs and not from_list:
        raise click.UsageError("name at least one INPUT: a file, a folder, or - for stdin")
    reading = ReadOptions.parse(
        **reading_options,
        # Copying a file is no reason to turn its nodata marker into NaN.
        nodata_as_nan=command != "convert",
        first_column=next((step.first_column for step in steps if step.first_column), None),
    )
    limit = None if memory is None else parse_bytes(memory)
    operands = [*operands, *operand_names()]
    others = [*operands, *([timings] if timings and timings != STDERR else [])]
    tasks = make_tasks(list_inputs(inputs, from_list, others), output, format_name, compress, stack)
    check_collisions(tasks, force, timings, operands)
    if not tasks:
        terminal.warning("the list of inputs is empty")
        return
    share_one_heap()
    settings = (tasks, steps, reading, compress, limit, skip_existing, order)
    batch, preparing = Batch(*settings), 0.0

    with ExitStack() as cleanup:
        log = cleanup.enter_context(closing(TimingsLog(timings))) if timings else None
        try:
            if make_job and not all(map(batch.is_skipped, tasks)):
                preparing = time.perf_counter()
                batch = WholeBatch(*settings, job=make_job())
                preparing = time.perf_counter() - preparing
            choice = choose_device(device, batch.core_seconds)
        except VoxwaveError as error:
            if log:
                for task in tasks:
                    log.append(
                        Result(
                            task, "gpu" if device.kind == "gpu" else "cpu", None, error=error
                        ).record(command)
                    )
            raise
        if choice.warning:
            terminal.warning(choice.warning)
        terminal.detail(
            f"device: {'gpu, ' + choice.gpu.name if choice.gpu else 'cpu'} ({choice.reason})"
        )

        statuses: Counter[str] = Counter()
        startup = time.perf_counter() - STARTED
        with (
            ProgressReport(command, tasks) as progress,
            closing(batch.run(choice.gpu, progress)) as results,
        ):
            for result in results:
                result.seconds["startup"] += startup - preparing
                result.seconds["read"] += preparing
                result.seconds["total"] += startup
                startup = preparing = 0.0
                statuses[result.status] += 1
                if log:
                    log.append(result.record(command))
                if isinstance(result.error, BrokenPipeError):
                    raise result.error
                progress.finish(result.task)
                _report(result, alone=len(tasks) == 1)
    if len(tasks) > 1:
        counts = ", ".join(f"{statuses[s]} {s}" for s in ("ok", "skipped", "failed") if statuses[s])
        where = "GPU" if choice.gpu else "CPU"
        terminal.summary(f"{counts}, in {time.perf_counter() - STARTED:.2f} s on the {where}")
    if statuses["failed"]:
        raise click.exceptions.Exit(1)


def _report(result: Result, alone: bool) -> None:
    task, say = result.task, terminal.summary if alone else terminal.detail
    for line in (line for report in result.reports for line in report.lines):
        terminal.detail(f"{task.label}: {line}")
    for warning in result.warnings:
        terminal.warning(f"{task.label}: {warning}")
    if result.error:
        terminal.error(result.error, task.label)
    elif result.output is None:
        say(f"{task.label}: skipped, since {task.output} exists")
    else:
        seconds = result.seconds
        stages = ", ".join(f"{stage} {seconds[stage]:.3f}" for stage in STAGES if seconds[stage])
        say(
            f"{task.label} -> {task.output}: {format_shape(result.output.shape)} "
            f"{result.output.dtype}, {seconds['total']:.2f} s on the {result.device.upper()} "
            f"({stages})"
        )
        for finding in (finding for report in result.reports for finding in report.findings):
            terminal.summary(f"{task.label}: {finding}")
        is_spectrum = any("plan" in report.fields for report in result.reports)
        if is_spectrum and result.format == "tiff" and result.output.dtype.kind == "c":
            say("viewers cannot open a complex TIFF; for that, use --spectrum magnitude --shift")
