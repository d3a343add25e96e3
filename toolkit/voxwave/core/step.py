"""The contract between operations and the engine."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from voxwave.core.blocks import Block
from voxwave.core.description import Description
from voxwave.core.inputs import Operand
from voxwave.core.metadata import Kind
from voxwave.core.regions import Box, Selection, Shape, selection_of, tiles, whole

Counts = Counter[str]
Partial = TypeVar("Partial")
#: The topic under which the engine counts NaN and Inf in a step's main input.
NOT_FINITE = "not finite"
#: And the blocks for which ``may_be_spoiled`` held.
SPOILED = "may be spoiled"


class Report(NamedTuple):
    """How a step did its work, and what it found."""

    #: For the timings.
    fields: Mapping[str, Any] = {}
    #: For ``-v``.
    details: tuple[str, ...] = ()
    summary: tuple[str, ...] = ()
    #: Whether that summary is a result, and so is printed without a terminal too.
    is_result: bool = False
    #: Of the reports of several blocks, one with the highest rank stands for all.
    rank: float = 0.0


#: Takes a step's blocks and then the place for its result, and only launches kernels.
Launcher = Callable[..., None]


@dataclass
class Findings:
    """What one step noticed, in one block or in many."""

    # Counter's own constructor takes a tenth of a small call's time.
    counts: Counts = field(default_factory=partial(Counter.__new__, Counter))
    #: What only the work itself could tell. Warnings go by topic.
    warnings: dict[str, str] = field(default_factory=dict)
    report: Report | None = None


def add_findings(totals: Sequence[Findings], more: Sequence[Findings]) -> None:
    for total, one in zip(totals, more, strict=True):
        total.counts.update(one.counts)
        total.warnings |= one.warnings
        if one.report and (not total.report or one.report.rank >= total.report.rank):
            total.report = one.report


class Tally(NamedTuple):
    """Where a step notes its findings in one block."""

    #: The part of the region to count in. Regions overlap in a chain; shares never do.
    share: Box
    findings: Findings
    #: False where counting makes a caller wait for the GPU. Then only harm is counted.
    is_thorough: bool = True

    def add(self, topic: str, number: int) -> None:
        self.findings.counts[topic] += number


class Pairing(Enum):
    """How an operand is lined up with the main input before a step sees it."""

    NONE = "as it is"
    #: An axis that only runs the other way is flipped.
    GRIDS = "by position"
    #: Channels are paired by name too.
    ALL = "by position and by name"
    #: As that, but two tables of objects are left to the step, which pairs their rows.
    KEYS = "by position and by name, or by key"


class Step(ABC):
    """An operation with its parameters: a picklable, hashable value that knows no input yet."""

    #: Whether it is given a nodata marker as it is, and not as NaN.
    takes_markers = False
    #: Whether it works out new values from neighbours, which makes nonsense of labels.
    mixes_values = False
    #: Whether its main input is a matrix, which it gets as a ``SparseMatrix`` where it is first.
    takes_matrix = False

    @property
    def gives_rows(self) -> bool:
        """Whether its result is a table of rows, which no step can take and a batch can join."""
        return False

    @property
    def operands(self) -> Sequence[Operand]:
        """Return its inputs after the main one."""
        return ()

    def takes_objects(self, which: int) -> bool:
        """Whether this input, from 0 for the main one, is a mask or labels.

        Integers with missing samples then stay integers, and those samples become background.
        """
        return False

    def pairing(self, operand: int) -> Pairing:
        """Return how the operand of this number, from 0, is lined up with the main input."""
        return Pairing.NONE

    @property
    def side_results(self) -> Sequence[Hashable]:
        """Return the names of what it gives beside its result, by ``Passes.give``."""
        return ()

    @property
    def first_column(self) -> str | None:
        """Say when a table's first column is its coordinate, if not as usual for ``Tabulation``."""
        return None

    def written_as(self, is_table: bool | None) -> "Step":
        """Return a last step, fitted to whether its output is a table; None means no format."""
        return self

    @property
    def keeps_labels(self) -> bool:
        """Whether it gives only its input's labels or 0, so that they fit a file as those do."""
        return False

    @property
    def before_writing(self) -> Sequence["Step"]:
        """Return steps that fit its result for a file. They may still change its type."""
        return ()

    @abstractmethod
    def bind(self, source: Description, *others: Description) -> "BoundStep":
        """Settle everything that depends on the inputs, or raise if they do not fit."""


def steps_before_writing(steps: Sequence[Step]) -> Sequence[Step]:
    """Return the steps that fit the result of these for a file."""
    return next((step.before_writing for step in reversed(steps) if not step.keeps_labels), ())


class BoundStep(ABC):
    """A step fitted to its inputs. The defaults are those of an element-wise operation.

    Blocks run concurrently, so no method may change the step. One that needs passes before it
    runs also has the method of ``passes.Preparing``.
    """

    output: Description
    #: Whether the data is of a kind that no GPU holds, such as text.
    on_host = False
    #: Whether it works value by value and leaves 0 as it is, so that a matrix can stay sparse.
    keeps_zeros = False
    #: Whether its result holds nothing but its input's values, as they were.
    copies_values = False
    #: False for a step that holds all its data, whatever ``--memory`` says.
    obeys_memory_limit = True
    #: The kind of preview that suits its result; None leaves that to the step before.
    picture: str | None = "plain"
    #: The kind of its result, if that does not follow from its input's and its type.
    gives: Kind | None = None
    #: The description of each of the step's ``side_results``.
    side_results: Mapping[Hashable, Description] = {}
    #: For the last step of a pass: its regions must be made of whole cells of this shape.
    cell: Shape | None = None

    @property
    def keeps_units(self) -> bool:
        """Whether its result can be drawn on its input's scale."""
        return False

    @property
    def keeps_value_unit(self) -> bool:
        """Whether its result has its input's unit, as a difference does on another scale."""
        return self.keeps_units

    @property
    def is_signed(self) -> bool:
        """Whether its result swings around 0."""
        return False

    @property
    def counts_not_finite(self) -> bool:
        """Whether ``warnings`` is to be told of NaN and Inf in the main input."""
        return False

    def may_be_spoiled(self, result: Any) -> bool:
        """Return False to spare that count, where a small result shows nothing to tell."""
        return True

    @property
    def domain(self) -> Shape:
        """Return the shape that its regions are parts of."""
        return self.output.shape

    @property
    def parts(self) -> Sequence["BoundStep"]:
        """Return the steps that a preview shows it as."""
        return (self,)

    def can_cut(self, axis: int) -> bool:
        """Whether the domain may be computed in parts along this axis."""
        return True

    def regions(self, block: Shape) -> Iterable[Box]:
        return tiles(whole(self.domain), block)

    def needs(self, region: Box, which: int = 0) -> Selection | None:
        """Return the indices of an input that this region is computed from.

        None asks for all of it, which is then loaded once a device and kept for the batch.
        """
        return selection_of(region)

    def hardest_region(self, shape: Shape) -> Box:
        """Return the region of this shape that needs the most: one whose halos are whole."""
        starts = ((full - part) // 2 for full, part in zip(self.domain, shape, strict=True))
        return tuple(range(start, start + n) for start, n in zip(starts, shape, strict=True))

    def share_of_input(self, share: Box) -> Box:
        """Map shares that tile the domain to shares that tile the main input."""
        return share

    @abstractmethod
    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        """Return the most memory that ``apply`` takes, beside its blocks and its result."""

    @abstractmethod
    def cost(self) -> float:
        """Return roughly the nanoseconds that one CPU core spends on a sample of the domain."""

    def work(self) -> float:
        """Return roughly the nanoseconds that one CPU core spends on all of it."""
        return self.cost() * math.prod(self.domain)

    @abstractmethod
    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Any:
        """Compute a region, on the device that holds the blocks.

        There is one for each input. It is C-contiguous, holds what ``needs`` asks for or else the
        whole input, and is left unchanged. The result is C-contiguous. ``out`` is offered as a
        place for it; a step is free to return another.
        """

    def launcher(self, inputs: Sequence[Description], device: int) -> Launcher | None:
        """Return a quicker way than ``apply`` to compute everything on that GPU, if there is one.

        It serves repeated calls of the library, whose arrays start on 16 bytes. It notes nothing.
        """
        return None

    def warnings(self, counts: Counts) -> dict[str, str]:
        """Return what the user should know, by topic, given the counts of all blocks."""
        return {}

    def report(self, device: int | None) -> Report:
        """Tell how it works on the GPU of that index, or on the CPU."""
        return Report()


class Reduction(BoundStep, Generic[Partial]):
    """``apply`` gives a partial result, and ``domain`` is the shape of what is reduced.

    Partial results are merged in the order of ``regions``, whichever was computed first.
    """

    #: The axes of the domain that the output keeps. They are cut and streamed as usual.
    kept: tuple[int, ...] = ()

    def regions(self, block: Shape) -> Iterable[Box]:
        """Give the regions so that those of one part of the output follow each other."""
        outer = [block[a] if a in self.kept else n for a, n in enumerate(self.domain)]
        return (one for part in tiles(whole(self.domain), outer) for one in tiles(part, block))

    def placed(self, region: Box) -> Box:
        """Return the part of the output that a region adds to."""
        return (*(region[a] for a in self.kept), *whole(self.output.shape[len(self.kept) :]))

    @abstractmethod
    def merge(self, first: Partial, second: Partial) -> Partial:
        """Return two partial results as one. It may change ``first``."""

    def held_bytes(self, partial: Partial) -> int:
        """Return the memory that a partial result adds, where merging does not shrink it."""
        return 0

    @abstractmethod
    def finish(self, total: Partial | None, part: Box, findings: Findings) -> Any:
        """Return a part of the output from its total, which is None if the domain is empty.

        Where only the work can tell their number, these are all rows, and ``output`` has none.
        """
