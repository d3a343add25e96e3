"""The one route of an input: open, bind, passes, plan, blocks, publish."""

import math
import time
import traceback
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from voxwave.core.chain import Chain, PassRunner, warnings_of
from voxwave.core.doubts import collected_doubts
from voxwave.core.errors import DeviceError, errors_about, strict_error
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.measurements import with_rows
from voxwave.core.regions import Box, Shape, whole
from voxwave.core.step import BoundStep, Findings, Reduction, add_findings
from voxwave.cuda.runtime import device_errors
from voxwave.engine import matrices
from voxwave.engine.allowance import chunks_like
from voxwave.engine.computed import Computed
from voxwave.engine.executor import Executor
from voxwave.engine.merging import Gathered, Merger
from voxwave.engine.pairs import FilePair
from voxwave.engine.pictures import Picture, Scene, previewing
from voxwave.engine.planning import Plan
from voxwave.engine.records import FileRecord
from voxwave.engine.timings import Stopwatch
from voxwave.formats.base import ChunkedFormat, Format, Sink, Source
from voxwave.formats.inputs import InputFile
from voxwave.formats.opening import ReadOptions, open_source
from voxwave.formats.scratch import Scratch
from voxwave.formats.table import usual_format
from voxwave.formats.writing import Output, following_format, left_out

if TYPE_CHECKING:
    from voxwave.engine.batch import Batch

T = TypeVar("T")


class Observer:
    """Hears of work under way, from any thread."""

    def planned(self, pair: FilePair, plan: Plan) -> None: ...

    def advanced(self, pair: FilePair, fraction: float) -> None: ...


class FileRun(PassRunner):
    def __init__(self, batch: "Batch", pair: FilePair, executor: Executor, observer: Observer):
        self.batch, self.pair, self._executor, self.observer = batch, pair, executor, observer
        self.record, self.stopwatch = FileRecord(pair, *executor.device()), Stopwatch()
        #: What each request for a pass was given. From these, a worker prepares the same steps.
        self.answers: list[Any] = []
        #: For each step, those of the last pass that ran it.
        self._findings: dict[int, tuple[BoundStep, Findings]] = {}
        #: The samples that make up the progress; those of passes do not count.
        self._samples = math.inf

    def attempt(self) -> FileRecord:
        record, start = self.record, time.perf_counter()
        if self.batch.is_skipped(self.pair):
            record.status = "skipped"
            return record
        try:
            self._executor.run_file(self)
            record.status = "ok"
        except Exception as error:
            record.error = _without_locals(error)
        record.seconds = {**self.stopwatch.seconds(), "total": time.perf_counter() - start}
        self.answers, self._findings = [], {}
        return record

    def adopt(self, record: FileRecord) -> None:
        """That of another process, which has taken the input along the route."""
        vars(self.record).update(vars(record), pair=self.pair, status="failed")
        self.stopwatch.add_all(record.seconds)
        if record.plan:
            self.observer.planned(self.pair, record.plan)

    def naming(self) -> AbstractContextManager[None]:
        # A stack names the file at fault itself.
        return (
            nullcontext() if isinstance(self.pair.input, tuple) else errors_about(self.pair.label)
        )

    def advance(self, samples: int) -> None:
        self.observer.advanced(self.pair, samples / self._samples)

    def process(self) -> None:
        batch, pair, record = self.batch, self.pair, self.record
        with self.naming(), device_errors(), ExitStack() as held:
            doubts = held.enter_context(collected_doubts())
            with self.stopwatch.timing("read"):
                source = held.enter_context(batch.inputs.opened(pair))
            record.source = source.description
            self._warn(*source.warnings)
            own = batch.inputs.own_operands(pair, held)
            self._warn(*(message for one in own.values() for message in one.warnings))
            bound = batch.inputs.bind(source, own)
            self._warn(*doubts)
            record.format = chosen = self._format(source, bound)
            self._output = output = held.enter_context(Output(pair.output, chosen, batch.writing))
            is_sparse = matrices.stays_sparse(source, bound, chosen)
            with output.errors():
                chain = (
                    matrices.of_stored_values(source, batch.steps, bound.description)
                    if is_sparse
                    else bound.prepared(self)
                )
            plan = self._final_plan(chain, source)
            scene = Scene(
                pair.label, source, None if is_sparse else bound, lambda: self._input_of(chain)
            )
            with previewing(batch.painter, pair.preview, scene, record.reports) as picture:
                with output.errors():
                    self._write(chain, plan, picture, is_sparse)
                    record.output = bound.description if is_sparse else record.output
                    for one in bound.sources:
                        one.require_unchanged()
                    if not pair.is_joined:
                        with self.stopwatch.timing("write"):
                            output.commit()
                if picture and not self._sees(chain):
                    stored = InputFile(pair.output), ReadOptions(nodata_as_nan=False)
                    with open_source(*stored, batch.inputs.cache) as result:
                        picture.copy_from(result)

    def block(self, chain: Chain) -> Shape | None:
        allowance = self._executor.allowance
        try:
            plan = allowance.plan(chain)
        except DeviceError:
            return self._answered(None)
        fits = plan.memory <= allowance.for_blocks(allowance.uses_gpu(chain))
        return self._answered(plan.block if fits else None)

    def fits(self, chain: Chain) -> bool:
        try:
            self._executor.allowance.plan(chain)
        except DeviceError:
            return self._answered(False)
        return self._answered(True)

    def reduce(self, chain: Chain) -> Any:
        self._run(chain, self._pass_plan(chain), gathered := Gathered(chain.description))
        return self._answered(gathered.values)

    def spill(self, chain: Chain) -> Input:
        plan, step = self._pass_plan(chain), chain.step
        cell = (
            tuple(map(len, step.placed(whole(plan.block))))
            if isinstance(step, Reduction)
            else plan.block
        )
        scratch = Scratch(
            self._output.scratch_folder(chain.description.nbytes), chain.description, cell
        )
        self._run(chain, plan, scratch)
        return self._answered(scratch)

    def _answered(self, answer: T) -> T:
        self.answers.append(answer)
        return answer

    def _format(self, source: Input, chain: Chain) -> Format:
        own = source.format if isinstance(source, Source) else usual_format("array")
        if matrices.stays_sparse(source, chain, self.pair.format or own):
            return self.pair.format or own
        if source.matrix and chain.obeys_memory_limit:
            matrices.require_dense_fit(source.description)
        return self.pair.format or following_format(own, chain.description, self.pair.output)

    def _pass_plan(self, chain: Chain) -> Plan:
        plan = self._executor.allowance.plan(chain)
        if not self.pair.is_joined:
            self._output.place()  # so that long work does not end in a refusal
        return plan

    def _sees(self, chain: Chain) -> bool:
        """Whether the result passes through this process."""
        return (
            not self._executor.is_remote
            or self.batch.gives_rows
            or isinstance(chain.step, Reduction)
        )

    def _final_plan(self, chain: Chain, source: Input) -> Plan:
        output, given = self._output, self.batch.writing.chunks
        grain = output.format.grain(chain.description, output.options)
        if isinstance(output.format, ChunkedFormat):
            like = chunks_like(source, chain.description.shape)
            grain = output.format.chunks(chain.description, given, like)
        self.record.plan = plan = self._executor.allowance.plan(chain, grain, not given)
        if plan.advice and self.batch.is_strict:
            raise strict_error([plan.advice])
        self.observer.planned(self.pair, plan)
        output.chunks, self._samples = plan.grain, max(math.prod(chain.step.domain), 1)
        return plan

    def _write(self, chain: Chain, plan: Plan, picture: Picture | None, is_sparse: bool) -> None:
        record, output, description = self.record, self._output, chain.description
        rows = Gathered(description) if self.batch.gives_rows else None
        if rows:  # its sink must wait for their number
            if not self.pair.is_joined:
                output.place()
            self._run(chain, plan, rows)
            description = with_rows(description, rows.values.shape)
        record.output = description
        sink: Sink
        with self.stopwatch.timing("write"):
            if rows and self.pair.is_joined:
                record.rows, sink = HeldArray(rows.values, description), Gathered(description)
            else:
                sink = (
                    matrices.MatrixSink(output, chain) if is_sparse else output.create(description)
                )
        target = _Both(sink, picture) if picture and not is_sparse and self._sees(chain) else sink
        if not rows:
            self._run(chain, plan, target)
        with self.stopwatch.timing("write"):
            if rows and description.size:
                target.write(whole(description.shape), rows.values)
            sink.finish()
        results = self._findings.values()
        record.reports += [findings.report for _, findings in results if findings.report]
        dropped = left_out(description, output.format, is_copy=not self.batch.steps)
        self._warn(*warnings_of(results).values(), *sink.warnings, *dropped)

    def _run(self, chain: Chain, plan: Plan, sink: Sink) -> None:
        if self.record.device != "gpu" or not self._findings:  # a pass on the GPU counts
            self.record.device, self.record.device_name = self._executor.device(chain)
        if isinstance(chain.step, Reduction):
            merger = Merger(chain.step, plan.block, sink)
            findings = self._executor.run_blocks(self, chain, plan, merger)
            with self.stopwatch.timing("compute"):
                merger.finish()
            add_findings(findings[-1:], [merger.findings])
        else:
            findings = self._executor.run_blocks(self, chain, plan, sink)
        self._findings |= {id(one[0]): one for one in zip(chain.steps, findings, strict=True)}

    def _input_of(self, chain: Chain) -> Input:
        first = chain.inputs[0]
        return (
            Computed(first, self._executor.allowance.plan(first).block)
            if isinstance(first, Chain)
            else first
        )

    def _warn(self, *messages: str) -> None:
        if messages and self.batch.is_strict:
            raise strict_error(messages)
        self.record.warnings += messages


class _Both(Sink):
    def __init__(self, *sinks: Sink) -> None:
        self._sinks, self.is_parallel = sinks, sinks[0].is_parallel

    def write(self, box: Box, data: Any) -> None:
        for sink in self._sinks:
            sink.write(box, data)


def _without_locals(error: Exception) -> Exception:
    """A traceback holds its frames' blocks, and a record is kept until the batch ends."""
    link: BaseException | None = error
    while link:
        traceback.clear_frames(link.__traceback__)
        link = link.__cause__ or link.__context__
    return error
