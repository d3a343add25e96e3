"""Running a batch: starting its executor, and following it to the end."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing

from voxwave.core.errors import VoxwaveError
from voxwave.core.inputs import Operand
from voxwave.core.step import Step
from voxwave.core.units import counted
from voxwave.cuda import driver
from voxwave.cuda.request import DeviceRequest
from voxwave.engine.batch.job import Batch
from voxwave.engine.batch.joining import JoinedTable
from voxwave.engine.batch.pairs import FilePair
from voxwave.engine.cluster.failure import ClusterFailure
from voxwave.engine.plan.device import open_device, weigh_devices
from voxwave.engine.run.executor import Executor, LocalExecutor
from voxwave.engine.run.forks import Copies, ForkingExecutor, copies_for_gpu, useful_processes
from voxwave.engine.run.records import FileRecord
from voxwave.engine.run.route import run_files
from voxwave.engine.run.timings import TimingsLog
from voxwave.io.writing import Output
from voxwave_cli.batch import Options, make_batch
from voxwave_cli.call import current_call
from voxwave_cli.progress import ProgressReport
from voxwave_cli.reporting import report_input


def run_batch(
    command: str, steps: Sequence[Step], given: Options, stand_in: Operand | None
) -> None:
    call = current_call()
    batch = make_batch(command, steps, given, stand_in)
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
        first = batch.pairs[0]
        if first.format and not is_idle:
            call.threads(1, "import").submit(first.format.import_writer)
        if first.is_joined and first.format and not is_idle:
            output = cleanup.enter_context(Output(first.output, first.format, batch.writing))
            table = JoinedTable(output)
        statuses = _follow(command, batch, executor, log, table, reading)
        executor.dismiss()
        if table:
            _publish(table, batch.pairs, given["keep_going"])
    if len(batch.pairs) > 1:
        counts = ", ".join(f"{statuses[s]} {s}" for s in ("ok", "skipped", "failed") if statuses[s])
        where = "cluster" if executor.is_remote else executor.device()[0].upper()
        call.summary(f"{counts}, in {time.perf_counter() - call.started:.2f} s on the {where}")


def _start_here(batch: Batch, device: DeviceRequest) -> Executor:
    call = current_call()
    processes = useful_processes(batch) if call.owns_process and not driver.is_started() else 0
    wants_gpu, reason = weigh_devices(
        device, batch.core_seconds, processes, call.is_warm, len(batch.pairs)
    )
    if wants_gpu:
        processes = copies_for_gpu(batch, processes)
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

    call = current_call()
    if not call.debug:  # Dask's failures reach the user as ours
        call.cleanup.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
    executor = cleanup.enter_context(on_cluster(batch, device, address, call.operand_names))
    call.detail(f"workers: {executor.cluster.workers}; their threads: {executor.cluster.threads}")
    return executor


def _follow(
    command: str,
    batch: Batch,
    executor: Executor,
    log: TimingsLog | None,
    table: JoinedTable | None,
    reading: float,
) -> Counter[str]:
    """Run the batch, and count how its inputs end. ``reading`` is the time of its operands."""
    call = current_call()
    call.before_work()
    statuses: Counter[str] = Counter()
    is_cluster_lost = False
    startup = time.perf_counter() - call.started
    with ProgressReport(command, batch.pairs) as progress:
        for record in run_files(batch, executor, progress):
            record.seconds["startup"] += startup - reading
            record.seconds["read"] += reading
            record.seconds["total"] += startup
            startup = 0.0
            reading = 0.0
            statuses[record.status] += 1
            if table and record.rows and record.status == "ok":
                table.add(record.pair, record.rows)
            if log:
                log.append(record.timings(command, call.is_warm))
            if isinstance(record.error, BrokenPipeError):
                raise record.error
            progress.finish(record.pair)
            if not isinstance(record.error, ClusterFailure):
                report_input(record, alone=len(batch.pairs) == 1)
            elif not is_cluster_lost:
                call.error(record.error)
                is_cluster_lost = True
    return statuses


def _publish(table: JoinedTable, pairs: Sequence[FilePair], keeps_going: bool) -> None:
    done = [pair for pair in pairs if pair in table]
    if done and (keeps_going or len(done) == len(pairs)):
        current_call().shared_warnings(table.publish(done))
    elif done:
        failed = counted(len(pairs) - len(done), "input")
        current_call().error(
            VoxwaveError(
                f"the table is not written, since {failed} failed; --keep-going writes the rest"
            )
        )
