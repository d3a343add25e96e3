"""The one route of an input: open, bind, passes, plan, blocks, publish."""

import math
import time
import traceback
from collections.abc import Hashable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any

from voxwave.core.chain import Chain, warnings_of
from voxwave.core.deferred_warnings import collected_warnings
from voxwave.core.errors import strict_error
from voxwave.core.inputs import HeldArray, Input, Operand
from voxwave.core.measurements import with_rows
from voxwave.core.passes import prepared
from voxwave.core.regions import Box, whole
from voxwave.core.step import BoundStep, Findings, Reduction, add_findings
from voxwave.cuda.runtime import device_errors
from voxwave.engine.batch.job import Batch
from voxwave.engine.batch.pairs import FilePair
from voxwave.engine.plan.blocks import Plan
from voxwave.engine.plan.memory import Allowance, TooLittleMemory, chunks_like
from voxwave.engine.run import matrices
from voxwave.engine.run.computed import Computed
from voxwave.engine.run.executor import Executor
from voxwave.engine.run.file_run import FileRun, Observer
from voxwave.engine.run.merging import Gathered, Merger
from voxwave.engine.run.passes import FilePasses
from voxwave.engine.run.pictures import Picture, Scene, previewing
from voxwave.engine.run.records import FileRecord
from voxwave.io.contract import ChunkedFormat, Source
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.publish.staging import Staging
from voxwave.io.read_options import ReadOptions
from voxwave.io.registry import usual_format
from voxwave.io.sink import Sink
from voxwave.io.writing import Output, commit_together, following_format, left_out
from voxwave.system.session import current_session

# So many inputs a thread are under way or unreported. With all of them, memory would grow.
_AHEAD = 4


def run_files(
    batch: Batch, executor: Executor, observer: Observer | None = None
) -> Iterator[FileRecord]:
    """Yield each input's record as it finishes. What is left stops with the session."""
    files = current_session().threads(executor.files_at_once, "file")
    waiting = iter(batch.pairs)
    finished: SimpleQueue[Future[FileRecord]] = SimpleQueue()

    def start(count: int) -> None:
        for pair in islice(waiting, count):
            route = Route(batch, pair, executor, observer or Observer())
            files.submit(route.attempt).add_done_callback(finished.put)

    current_session().batches += 1
    start(_AHEAD * executor.files_at_once)
    for _ in batch.pairs:
        record = finished.get().result()
        start(1)
        yield record
    current_session().batches -= 1


class Route(FileRun):
    def __init__(self, batch: Batch, pair: FilePair, executor: Executor, observer: Observer):
        super().__init__(batch, FileRecord(pair, *executor.device()), observer)
        self._executor = executor
        self._forget()

    def _forget(self) -> None:
        """Let go of the input, since an error or a cycle of references may keep this run."""
        self.answers = []
        self._source: Input | None = None
        #: The side results by their names, and under None the main one.
        self._outputs: dict[Hashable, Output] = {}
        #: For each step, those of the last pass that ran it.
        self._findings: dict[int, tuple[BoundStep, Findings]] = {}

    def attempt(self) -> FileRecord:
        record = self.record
        start = time.perf_counter()
        if self.batch.is_skipped(self.pair):
            record.status = "skipped"
            return record
        try:
            self._executor.run_file(self)
            record.status = "ok"
        except Exception as error:
            record.error = _without_locals(error)
        record.seconds = {**self.stopwatch.seconds(), "total": time.perf_counter() - start}
        self._forget()
        return record

    def process(self) -> None:
        batch = self.batch
        pair = self.pair
        record = self.record
        with self.naming(), device_errors(), ExitStack() as held:
            deferred = held.enter_context(collected_warnings())
            with self.stopwatch.timing("read"):
                self._source = source = held.enter_context(batch.inputs.opened(pair))
            record.source = source.description
            self._warn(*source.warnings)
            own = batch.inputs.own_operands(pair, held)
            self._warn(*(message for one in own.values() for message in one.warnings))
            bound = batch.inputs.bind(source, own)
            self._warn(*deferred)
            self._open_outputs(source, bound, held)
            if self._executor.gpu:
                held.enter_context(
                    current_session().offering_rehearsal(partial(self._compile, source, own))
                )
            try:
                self._work(source, bound)
            except TooLittleMemory as refusal:
                if batch.memory is None:
                    raise
                from voxwave.engine.run.rehearsal import enough_memory

                allowance = self._executor.allowance
                raise enough_memory(refusal, bound, allowance, self._plan_output) from None

    def run_pass(self, chain: Chain, plan: Plan, sink: Sink) -> None:
        for name, output in self._outputs.items():
            if name is not None or not self.pair.is_joined:
                with output.errors():
                    output.place()  # so that long work does not end in a refusal
        if plan.warning and plan is not self.record.plan:  # the observer hears of the last pass's
            self._warn(*{plan.warning} - {*self.record.warnings})
        if self.record.device != "gpu" or not self._findings:  # a pass on the GPU counts
            self.record.device, self.record.device_name = self._executor.device(chain)
        if isinstance(chain.step, Reduction):
            merger = Merger(chain.step, plan.block, sink, self.batch.memory)
            findings = self._executor.run_blocks(self, chain, plan, merger)
            with self.stopwatch.timing("compute"):
                merger.finish()
            add_findings(findings[-1:], [merger.findings])
        else:
            findings = self._executor.run_blocks(self, chain, plan, sink)
        self._findings |= {id(one[0]): one for one in zip(chain.steps, findings, strict=True)}

    def scratch_space(self, size: int) -> Staging:
        return self._outputs[None].scratch_space(size)

    def write_side_result(self, name: Hashable, chain: Chain) -> None:
        output = self._outputs[name]
        description = chain.description
        plan = self._plan_output(self._executor.allowance, name, chain)
        output.chunks = plan.grain
        with output.errors():
            with self.stopwatch.timing("write"):
                sink = output.create(description)
            self.run_pass(chain, plan, sink)
            with self.stopwatch.timing("write"):
                sink.finish()
        self._warn(*sink.warnings)
        self._warn(*left_out(description, output.format, is_copy=False))

    def _open_outputs(self, source: Input, bound: Chain, held: ExitStack) -> None:
        pair = self.pair
        own = source.format if isinstance(source, Source) else usual_format("array")
        chosen = pair.format or own
        if not matrices.stays_sparse(source, bound, chosen):
            if source.matrix and bound.obeys_memory_limit:
                matrices.require_dense_fit(source.description)
            chosen = pair.format or following_format(own, bound.description, pair.output)
        self.record.format = chosen
        described = {name: of for step in bound.steps for name, of in step.side_results.items()}
        for side in pair.side_outputs:
            fitting = side.format or following_format(own, described[side.template], side.name)
            output = Output(side.name, fitting, side.template.writing)
            self._outputs[side.template] = held.enter_context(output)
        # It is published last, so that where it exists, all do.
        self._outputs[None] = held.enter_context(Output(pair.output, chosen, self.batch.writing))

    def _work(self, source: Input, bound: Chain) -> None:
        batch = self.batch
        pair = self.pair
        record = self.record
        output = self._outputs[None]
        is_sparse = matrices.stays_sparse(source, bound, output.format)
        with output.errors():
            if is_sparse:
                chain = matrices.of_stored_values(source, batch.steps, bound.description)
            else:
                chain = prepared(bound, FilePasses(self, self._executor))
        record.plan = plan = self._plan_output(self._executor.allowance, None, chain)
        if plan.warning and batch.is_strict:
            raise strict_error([plan.warning])
        self.observer.planned(pair, plan)
        output.chunks = plan.grain
        self._samples = max(math.prod(chain.step.domain), 1)
        scene = Scene(
            pair.label,
            source,
            None if is_sparse else bound,
            lambda which: self._input_of(chain, which),
        )
        with previewing(batch.painter, pair.preview, scene, record.reports) as picture:
            with output.errors():
                self._write(chain, plan, picture, is_sparse)
                record.output = bound.description if is_sparse else record.output
                for one in bound.sources:
                    one.require_unchanged()
            outputs = list(self._outputs.values())
            with self.stopwatch.timing("write"):
                commit_together(outputs[:-1] if pair.is_joined else outputs)
            if picture and not self._sees(chain):
                stored = InputFile(pair.output), ReadOptions(nodata_as_nan=False)
                with open_source(*stored, batch.inputs.cache) as result:
                    picture.copy_from(result)

    def _compile(self, source: Input, own: dict[Operand, Input]) -> None:
        from voxwave.engine.run.rehearsal import compile_kernels

        assert self._executor.gpu
        compile_kernels(
            self.batch.steps,
            source,
            partial(self.batch.inputs.operand, own),
            self._executor.allowance,
            lambda allowance, _, chain: allowance.plan(chain),
            self._executor.gpu,
        )

    def _sees(self, chain: Chain) -> bool:
        """Whether the result passes through this process."""
        return not self._executor.is_remote or self.batch.gives_rows or chain.reduces

    def _plan_output(self, allowance: Allowance, name: Hashable, chain: Chain) -> Plan:
        output = self._outputs[name]
        description = chain.description
        given = output.options.chunks
        grain = output.format.grain(description, output.options)
        if isinstance(output.format, ChunkedFormat):
            assert self._source
            like = chunks_like(self._source, description.shape)
            grain = output.format.chunks(description, given, like)
        return allowance.plan(chain, grain, not given)

    def _write(self, chain: Chain, plan: Plan, picture: Picture | None, is_sparse: bool) -> None:
        record = self.record
        output = self._outputs[None]
        description = chain.description
        rows = Gathered(description) if self.batch.gives_rows else None
        if rows:  # its sink must wait for their number
            self.run_pass(chain, plan, rows)
            description = with_rows(description, rows.values)
        record.output = description
        sink: Sink
        with self.stopwatch.timing("write"):
            if rows and self.pair.is_joined:
                record.rows = HeldArray(rows.values, description)
                sink = Gathered(description)
            else:
                sink = (
                    matrices.MatrixSink(output, chain) if is_sparse else output.create(description)
                )
        target = _Both(sink, picture) if picture and not is_sparse and self._sees(chain) else sink
        if not rows:
            self.run_pass(chain, plan, target)
        with self.stopwatch.timing("write"):
            if rows and description.size:
                target.write(whole(description.shape), rows.values)
            sink.finish()
        results = self._findings.values()
        record.reports += [findings.report for _, findings in results if findings.report]
        dropped = left_out(description, output.format, is_copy=not self.batch.steps)
        self._warn(*warnings_of(results).values(), *sink.warnings, *dropped)

    def _input_of(self, chain: Chain, which: int) -> Input:
        node = chain.inputs[which]
        if isinstance(node, Chain):
            return Computed(node, self._executor.allowance.plan(node).block)
        return node

    def _warn(self, *messages: str) -> None:
        if messages and self.batch.is_strict:
            raise strict_error(messages)
        self.record.warnings += messages


class _Both(Sink):
    def __init__(self, *sinks: Sink) -> None:
        self._sinks = sinks
        self.is_parallel = sinks[0].is_parallel

    def write(self, box: Box, data: Any) -> None:
        for sink in self._sinks:
            sink.write(box, data)


def _without_locals(error: Exception) -> Exception:
    """Clear the traceback, whose frames hold blocks: a record is kept until the batch ends."""
    link: BaseException | None = error
    while link:
        traceback.clear_frames(link.__traceback__)
        link = link.__cause__ or link.__context__
    return error
