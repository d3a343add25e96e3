"""``save``: a step that gives its input as a side result, and passes it on."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from voxwave.core.chain import Node
from voxwave.core.description import Description
from voxwave.core.passes import Composite, InTurn, Passes, described_like
from voxwave.core.step import Step


@dataclass(frozen=True)
class Save(Step):
    name: Hashable
    #: They change only what is saved, as ``--dtype`` does.
    finishing: tuple[Step, ...]
    takes_markers = True

    @property
    def side_results(self) -> Sequence[Hashable]:
        return (self.name,)

    @property
    def keeps_labels(self) -> bool:
        return True

    def bind(self, source: Description, *others: Description) -> "_BoundSave":
        return _BoundSave(self.name, InTurn(self.finishing, source), source)


class _BoundSave(Composite):
    copies_values = True
    keeps_units = True
    picture = None

    def __init__(self, name: Hashable, finishing: InTurn, source: Description) -> None:
        self._name = name
        self._finishing = finishing
        self.output = source
        self.side_results = {name: finishing.output}

    def cost(self) -> float:
        return self._finishing.cost()

    def prepare(self, passes: Passes) -> Node:
        source = passes.reread(passes.inputs[0])
        finished = passes.then(self._finishing, source)
        passes.give(self._name, described_like(finished, self._finishing.output))
        return source
