"""Handing a batch to the engine, and telling the user how each input went."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import click

from voxwave.core.errors import VoxwaveError
from voxwave.core.inputs import Operand
from voxwave.core.regions import format_shape
from voxwave.core.step import Step
from voxwave.core.units import counted, parse_bytes
from voxwave.cuda import driver
from voxwave.cuda.request import MANY_FILES, DeviceRequest
from voxwave.engine.batch.collisions import check_collisions
from voxwave.engine.batch.job import Batch
from voxwave.engine.batch.pairs import FilePair, list_inputs, make_pairs
from voxwave.engine.batch.templates import is_folder
from voxwave.engine.cluster.failure import ClusterFailure
from voxwave.engine.plan.device import open_device, weigh_devices
from voxwave.engine.run.executor import Executor, LocalExecutor
from voxwave.engine.run.forks import GPU_HELPERS, Copies, ForkingExecutor, useful_processes
from voxwave.engine.run.records import FileRecord
from voxwave.engine.run.timings import STAGES, STDERR, TimingsLog
from voxwave.io.opening import known_format
from voxwave.io.publish.destination import STDOUT
from voxwave.io.read_options import CopyTarget, ReadOptions
from voxwave.io.registry import output_format
from voxwave.io.write_options import WriteOptions
from voxwave.io.writing import Output
from voxwave.ops.shared.cast import Cast
from voxwave.ops.shared.unmarked_cast import UnmarkedCast
from voxwave_cli.call import current_call
from voxwave_cli.options import READING
from voxwave_cli.painter import load_painter
from voxwave_cli.progress import ProgressReport
from voxwave_cli.projecting import with_projecting_call

#: The options about files, by their parameters' names.
Options = dict[str, Any]


def run_batch(
    command: str, steps: Sequence[Step], given: Options, stand_in: Operand | None
) -> None:
    call = current_call()
    batch = _batch(command, steps, given, stand_in)
    device = given["device"]
    if not batch.pairs:
        call.warning("the list of inputs is empty")
        return
    call.cleanup.push(batch.inputs)
    is_idle = all(map(batch.is_skipped, batch.pairs))
    with ExitStack() as cleanup:
        log = given["timings"] and cleanup.enter_context(closing(TimingsLog(given["timings"])))
        try:
            start = time.perf_counter()
            for operand in () if is_idle else batch.operands:
                call.shared_warnings(batch.inputs.shared(operand).warnings)
            reading = time.perf_counter() - start
            if given["scheduler"] is None or is_idle:
                executor = _start_here(batch, device)
            else:
                executor = _start_cluster(batch, device, given["scheduler"], cleanup)
        except VoxwaveError as error:
            kind = "gpu" if device.kind == "gpu" else "cpu"
            for pair in batch.pairs if log else ():
                log.append(FileRecord(pair, kind, None, error=error).timings(command, call.is_warm))
            raise
        table = None
        if (first := batch.pairs[0]).is_joined and first.format and not is_idle:
            table = cleanup.enter_context(Output(first.output, first.format, batch.writing))
            with table.errors():
                table.place()  # so that long work does not end in a refusal
        records = _follow(command, batch, executor, log, reading)
        statuses = Counter(record.status for record in records.values())
        if table:
            _join(table, [records[pair] for pair in batch.pairs], given["keep_going"])
    if len(batch.pairs) > 1:
        counts = ", ".join(f"{statuses[s]} {s}" for s in ("ok", "skipped", "failed") if statuses[s])
        where = "cluster" if executor.is_remote else executor.device()[0].upper()
        call.summary(f"{counts}, in {time.perf_counter() - call.started:.2f} s on the {where}")


def _batch(command: str, steps: Sequence[Step], given: Options, stand_in: Operand | None) -> Batch:
    call = current_call()
    listing = given["from_list"]
    timings = given["timings"]
    preview = given["preview"]
    if not given["inputs"] and not listing:
        raise click.UsageError("name at least one INPUT: a file, a folder, or - for stdin")
    steps = _fitted_to_output(steps, given["output"], given["format_name"])
    reading = ReadOptions.parse(
        **{name: given[name] for name in READING if name in given},
        first_column=next((step.first_column for step in steps if step.first_column), None),
    )
    writing = WriteOptions.parse(
        given["compress"],
        given.get("order", "C"),
        given["chunks"],
        given["levels"],
        given["downsample"],
        given["dialect"],
    )
    limit = None if given["memory"] is None else parse_bytes(given["memory"])
    others = [*call.operand_names, *([timings] if timings and timings != STDERR else [])]
    if steps and steps[-1].gives_rows and given["output"] not in (None, STDOUT):
        others.append(given["output"])  # a folder's table may lie in it
    names = (
        given["inputs"]
        if stand_in
        else list_inputs(given["inputs"], call.warning, listing, others, known_format(reading))
    )
    shape = given.get("stack", False), steps
    pairs = make_pairs(
        names,
        given["output"],
        given["format_name"],
        writing,
        *shape,
        preview,
        known_format(reading),
    )
    if command == "convert" and pairs:
        reading = _for_copying(reading, steps, pairs)
    if all(pair.format and not pair.format.holds_nodata for pair in pairs):
        steps = _without_last_marker(steps)
    batch = Batch(
        pairs,
        steps,
        reading,
        writing,
        limit,
        given["skip_existing"],
        None,
        call.is_strict,
        stand_in,
    )
    also_read = [*call.operand_names, *filter(None, [listing])]
    check_collisions(pairs, given["force"], timings, also_read, batch.is_skipped)
    return batch if preview is None or not pairs else replace(batch, painter=load_painter())


def _for_copying(
    reading: ReadOptions, steps: Sequence[Step], pairs: Sequence[FilePair]
) -> ReadOptions:
    """Return options that keep stored values, where the outputs can declare what they mean."""
    chosen = pairs[0].format
    if any(pair.format is not chosen for pair in pairs):
        return reading
    target = CopyTarget(chosen.name if chosen else None, pairs[0].output)
    if Cast("bool") in steps:  # A mask has neither a marker nor a scale.
        return reading
    changes_type = any(step != Cast("same") for step in steps)
    unscale = True if changes_type and reading.unscale is None else reading.unscale
    return replace(reading, nodata_as_nan=False, unscale=unscale, copied_to=target)


def _without_last_marker(steps: Sequence[Step]) -> Sequence[Step]:
    if steps and isinstance(last := steps[-1], Cast):
        return [*steps[:-1], UnmarkedCast(last.dtype)]
    return steps


def _fitted_to_output(
    steps: Sequence[Step], output: str | None, format_name: str | None
) -> list[Step]:
    named = output_format("" if is_folder(output) else output or "", format_name)
    fitted = list(steps)
    if own := [number for number, step in enumerate(steps) if not isinstance(step, Cast)]:
        fitted[own[-1]] = steps[own[-1]].written_as(named.holds_columns if named else None)
    if any(step.gives_rows for step in fitted[:-1]):
        raise click.UsageError(
            "a step that gives a table must be the last: no --do and no --dtype can follow it"
        )
    return [*fitted, *fitted[-1].before_writing] if fitted else []


def _start_here(batch: Batch, device: DeviceRequest) -> Executor:
    call = current_call()
    processes = useful_processes(batch) if call.owns_process and not driver.is_started() else 0
    wants_gpu, reason = weigh_devices(device, batch.core_seconds, processes, call.is_warm)
    if wants_gpu:
        processes = min(processes, GPU_HELPERS) if len(batch.pairs) >= MANY_FILES else 0
    if processes:
        call.before_work()
    copies = Copies(batch, processes, wants_gpu) if processes else None
    gpu, reason, warning = open_device(device, wants_gpu, reason)
    call.shared_warnings([warning] if warning else [])
    call.detail(f"device: {'gpu, ' + gpu.name if gpu else 'cpu'} ({reason})")
    if copies:
        return ForkingExecutor(batch, copies, gpu)
    return LocalExecutor(gpu, batch.memory, is_batch=batch.overlaps_files)


def _start_cluster(
    batch: Batch, device: DeviceRequest, address: str, cleanup: ExitStack
) -> Executor:
    from voxwave.engine.cluster.executor import on_cluster

    if not (call := current_call()).debug:  # Dask's failures reach the user as ours
        call.cleanup.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
    executor = cleanup.enter_context(on_cluster(batch, device, address, call.operand_names))
    call.detail(f"workers: {executor.cluster.workers}; their threads: {executor.cluster.threads}")
    return executor


def _follow(
    command: str, batch: Batch, executor: Executor, log: TimingsLog | None, reading: float
) -> dict[FilePair, FileRecord]:
    """Run the batch. ``reading`` is the time of its operands."""
    (call := current_call()).before_work()
    records = {}
    is_cluster_lost = False
    startup = time.perf_counter() - call.started
    with ProgressReport(command, batch.pairs) as progress:
        for record in batch.run(executor, progress):
            record.seconds["startup"] += startup - reading
            record.seconds["read"] += reading
            record.seconds["total"] += startup
            startup = 0.0
            reading = 0.0
            # A table's columns would be held until the batch ends.
            records[record.pair] = replace(record, source=None, output=None, error=None)
            if log:
                log.append(record.timings(command, call.is_warm))
            if isinstance(record.error, BrokenPipeError):
                raise record.error
            progress.finish(record.pair)
            if not isinstance(record.error, ClusterFailure):
                _report(record, alone=len(batch.pairs) == 1)
            elif not is_cluster_lost:
                call.error(record.error)
                is_cluster_lost = True
    return records


def _join(table: Output, records: Sequence[FileRecord], keeps_going: bool) -> None:
    done = [(one.pair.name, one.rows) for one in records if one.rows and one.status == "ok"]
    if done and (keeps_going or len(done) == len(records)):
        from voxwave.engine.batch.joining import write_joined

        current_call().shared_warnings(write_joined(table, done))
    elif done:
        failed = counted(len(records) - len(done), "input")
        current_call().error(
            VoxwaveError(
                f"the table is not written, since {failed} failed; --keep-going writes the rest"
            )
        )


def _report(record: FileRecord, alone: bool) -> None:
    call = current_call()
    pair = record.pair
    say = call.summary if alone else call.detail
    for line in (line for report in record.reports for line in report.details):
        call.detail(f"{pair.label}: {line}")
    for warning in record.warnings:
        call.warning(f"{pair.label}: {warning}")
    if record.error:
        call.error(with_projecting_call(record.error), pair.label)
    elif record.output is None:
        say(f"{pair.label}: skipped, since {pair.output} exists")
    else:
        seconds = record.seconds
        stages = ", ".join(f"{stage} {seconds[stage]:.3f}" for stage in STAGES if seconds[stage])
        say(
            f"{pair.label} -> {pair.output}: {format_shape(record.output.shape)} "
            f"{record.output.dtype}, {seconds['total']:.2f} s on the {record.device.upper()} "
            f"({stages})"
        )
        for report in record.reports:
            for line in report.summary:
                (call.result if report.is_result else call.summary)(f"{pair.label}: {line}")
        was_complex = record.source and record.source.dtype.kind == "c"
        if (
            record.format
            and record.output.dtype.kind == "c"
            and not was_complex
            and record.format.complex_advice
        ):
            say(record.format.complex_advice)
