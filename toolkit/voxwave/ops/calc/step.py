"""The calc step: what the names in an expression stand for, and the passes for its statistics."""

import keyword
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, NamedTuple

import numpy as np

from voxwave.core.axes import chosen_axes
from voxwave.core.broadcasting import Side, broadcast, with_type
from voxwave.core.chain import Chain
from voxwave.core.chain import Node as GraphNode
from voxwave.core.choices import SKIP_POLICIES, THRESHOLDS
from voxwave.core.cutting import cut_description
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, real_type
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.inputs import CHAIN_INPUT, HeldArray, Input, Operand
from voxwave.core.keys import keys_of
from voxwave.core.pairing import channels_like
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import spliced, whole
from voxwave.core.step import BoundStep, Pairing
from voxwave.ops.calc.keyed import KeyedCalc, with_keys
from voxwave.ops.calc.program import Typing
from voxwave.ops.calc.running import steps_for
from voxwave.ops.calc.syntax import Leaf, Name, Node, Running, Summary, parse, walk
from voxwave.ops.shared.expressions.formula import Formula
from voxwave.ops.shared.expressions.terms import Term
from voxwave.ops.shared.options import Precision, StepWithOptions, one_of
from voxwave.ops.shared.statistics.describing import without_axes
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes
from voxwave.ops.shared.statistics.steps import (
    cost_of,
    ignores_missing,
    require_samples,
    statistics_of,
)
from voxwave.ops.shared.statistics.thresholds import threshold_of

NamedArrays = tuple[tuple[str, Operand], ...]


def _named_arrays(_: str, given: Iterable[tuple[str, Operand]]) -> NamedArrays:
    arrays: dict[str, Operand] = {}
    for name, operand in given:
        if name in ("x", "input", *arrays):
            raise ParameterError(f"the name {name} is taken; choose another for --with")
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ParameterError(
                f"{name!r} cannot stand in an expression; give --with a name such as dark"
            )
        arrays[unicodedata.normalize("NFKC", name)] = operand  # as Python reads names
    return tuple(arrays.items())


@dataclass(frozen=True, kw_only=True)
class Calc(StepWithOptions):
    expr: str
    #: Those of ``--with``.
    arrays: Annotated[NamedArrays, _named_arrays]
    nan: Annotated[str, one_of(SKIP_POLICIES)] | None
    precision: Precision | None

    def check(self) -> None:
        self.tree  # noqa: B018  A faulty expression is reported before any file is read.

    @cached_property
    def tree(self) -> Node:
        return parse(self.expr, ["x", "input", *dict(self.arrays)])

    @cached_property
    def _used_arrays(self) -> dict[str, Operand]:
        """These are the arrays beside ``x`` that the expression names."""
        used = {node.name for node in walk(self.tree) if isinstance(node, Name)}
        known = (("input", CHAIN_INPUT), *self.arrays)
        return {name: operand for name, operand in known if name in used}

    @property
    def operands(self) -> list[Operand]:
        return list(self._used_arrays.values())

    def pairing(self, operand: int) -> Pairing:
        name = list(self._used_arrays)[operand]
        # A pick must find its channel where the file has it.
        has_picks = self._picks(name) != {None} or None not in self._picks("x")
        return Pairing.GRIDS if has_picks else Pairing.KEYS

    def bind(self, source: Description, *others: Description) -> BoundStep:
        named = dict(zip(["x", *self._used_arrays], (source, *others), strict=True))
        unpicked = [name for name in named if None in self._picks(name)]
        outside = list(_names_in(self.tree))
        tables = {node.name for node in outside if keys_of(named[node.name])}
        if keys_of(source) and (len(tables) > 1 or Name("x") in outside):
            return KeyedCalc(named, unpicked, partial(BoundCalc, self))
        for name in unpicked[1:]:
            if channels_like(named[unpicked[0]], named[name]):
                raise ShapeError(
                    f"{name} has the channels of {unpicked[0]} in another order, which cannot be "
                    "changed where the expression also picks one; put them in order first, with "
                    "convert --columns"
                )
        return BoundCalc(self, named)

    def _picks(self, name: str) -> set[str | int | None]:
        """Return the channels that are picked from an array. None stands for all of it."""
        return {one.pick for one in walk(self.tree) if isinstance(one, Name) and one.name == name}


class _Array(NamedTuple):
    """An input or a statistic."""

    #: As the expression sees it.
    seen: Description
    #: How its data lies in that.
    side: Side


class _Fitted(NamedTuple):
    formula: Formula
    #: What its inputs are.
    nodes: list[Leaf]


class BoundCalc(Composite):
    def __init__(self, step: Calc, named: Mapping[str, Description]) -> None:
        self._step = step
        self._named = named
        used = {node.name for node in walk(step.tree) if isinstance(node, Name)} or {"x"}
        self._real: DType = np.result_type(
            *(real_type(named[name].dtype, step.precision) for name in used)
        )
        # In float32, the positions and the phases of a long signal would lose their steps.
        functions = {node.function for node in walk(step.tree) if isinstance(node, Running)}
        if functions & {"position", "turns"} and not step.precision:
            self._real = np.dtype(np.float64)
        #: For each function along an axis: its argument, its steps, and its result.
        self._running: dict[Running, tuple[_Fitted, list[BoundStep], _Array]] = {}
        #: For each statistic: its argument, the axes, and its result.
        self._summaries: dict[Summary, tuple[_Fitted, ReducedAxes, Description]] = {}
        self._whole = self._fitted(step.tree, is_result=True)
        self.output = self._whole.formula.output
        self.on_host = any(one.formula.on_host for one in self._parts)

    @property
    def _parts(self) -> list[_Fitted]:
        inner = (*self._summaries.values(), *self._running.values())
        return [self._whole, *(one[0] for one in inner)]

    def cost(self) -> float:
        passes = (
            inner.formula.cost() + cost_of(node.statistic)
            for node, (inner, _, _) in self._summaries.items()
        )
        running = (step.cost() for _, steps, _ in self._running.values() for step in steps)
        return self._whole.formula.cost() + sum(passes) + sum(running)

    def prepare(self, passes: Passes) -> Input | Chain:
        if not self.output.size:
            return HeldArray(np.empty(self.output.shape, self.output.dtype), self.output)
        known: dict[str | Leaf, GraphNode] = dict(zip(self._named, passes.inputs, strict=True))
        for name in self._read_again():
            known[name] = passes.reread(known[name])
        for node, (inner, along, output) in self._summaries.items():  # the inner ones come first
            source = _without_copy(self._chain_of(inner, passes, known), node.argument)
            if (name := node.statistic.name) in THRESHOLDS:
                known[node] = passes.kept(threshold_of(passes, source, along, name, output))
            else:
                known[node] = passes.kept(
                    statistics_of(passes, source, along, (node.statistic,), output)
                )
        tree = self._step.tree
        whole = self._chain_of(self._whole, passes, known)
        return _without_copy(whole, tree) if isinstance(tree, Running) else whole

    def _chain_of(
        self, fitted: _Fitted, passes: Passes, known: dict[str | Leaf, GraphNode]
    ) -> Chain:
        """``known`` has the inputs by name, and the results so far. Running functions are added."""
        for node in fitted.nodes:
            if isinstance(node, Running) and node not in known:
                inner, steps, _ = self._running[node]
                result = _without_copy(self._chain_of(inner, passes, known), node.argument)
                for step in steps:
                    result = passes.then(step, result)
                known[node] = result
        keys = (self._key(node) if isinstance(node, Name) else node for node in fitted.nodes)
        return Chain(fitted.formula, *map(known.__getitem__, keys))

    def _read_again(self) -> list[str]:
        """Return the names of the arrays that more than one pass reads."""
        parts = self._parts
        uses = [
            {self._key(node) for node in part.nodes if isinstance(node, Name)} for part in parts
        ]
        return [name for name in self._named if sum(name in used for used in uses) > 1]

    def _key(self, node: Name) -> str:
        keyed = with_keys(node.name)
        return keyed if node.pick is not None and keyed in self._named else node.name

    def _fitted(self, tree: Node, is_result: bool = False) -> _Fitted:
        # x goes first, so that the result is described like it.
        found = sorted(
            dict.fromkeys(_names_in(tree)), key=lambda node: list(self._named).index(node.name)
        )
        nodes: list[Leaf] = list(found)
        arrays = [self._input(node) for node in found]

        def term_of(node: Leaf) -> Term:
            if not isinstance(node, Name):
                nodes.append(node)
                arrays.append(self._summary(node) if isinstance(node, Summary) else self._run(node))
            number = nodes.index(node) if isinstance(node, Name) else len(nodes) - 1
            return Term("array", arrays[number].seen.dtype, (), number)

        typing = Typing(self._real, term_of)
        term = typing.as_result(tree)
        if self._step.precision and term.dtype.kind != "b":
            term = typing.inexact(term)
        if not nodes:
            nodes = [Name("x")]
            arrays = [self._input(Name("x"))]
        order = sorted(
            range(len(nodes)),
            key=lambda n: all(getattr(one, "name", "") != "x" for one in walk(nodes[n])),
        )
        joined = broadcast([(str(nodes[n]), arrays[n].seen) for n in order])
        sides = [
            Side(
                side.shape,
                tuple(
                    at if isinstance(at, range) else joined.places[order.index(n)][at]
                    for at in side.places
                ),
            )
            for n, (_, side) in enumerate(arrays)
        ]
        frame = joined.result
        if all(isinstance(node, Summary) for node in nodes):
            frame, sides = _without_repeats(frame, sides, is_result)
        output = with_type(frame, term.dtype)
        metadata = replace(output.metadata, stored_dtype=self._named["x"].metadata.stored_dtype)
        if "C" not in output.axes and len({node for node in found if node.pick is not None}) > 1:
            metadata = replace(
                metadata.without_channels(), channel_names=("result",) * bool(metadata.table)
            )
        return _Fitted(
            Formula(term, sides, replace(output, metadata=metadata), joined.warnings), nodes
        )

    def _input(self, node: Name) -> _Array:
        own = self._named[self._key(node)]
        places: Sequence[int | range] = tuple(range(len(own.shape)))
        index = 0 if node.pick is None else own.channel(node.pick)
        if node.pick is None or (axis := own.channel_axis) is None:
            return _Array(own, Side(own.shape, tuple(places)))
        span = range(index, index + 1)
        seen = cut_description(own, spliced(whole(own.shape), axis, (span,)), [axis])
        return _Array(seen, Side(own.shape, (*places[:axis], span, *places[axis:-1])))

    def _run(self, node: Running) -> _Array:
        if node not in self._running:
            inner = self._fitted(node.argument)
            source = inner.formula.output
            name = "unwrap" if node.function == "turns" else node.function
            axis = source.line_axis(node.axes, name, 'a last argument, such as "x"')
            ignores = ignores_missing(source, self._step.nan)
            steps = steps_for(node.function, source, axis, self._real, ignores)
            result = steps[-1].output
            places = tuple(range(len(source.shape)))
            if node.function == "position":
                places = (axis,)
            seen = replace(source, dtype=result.dtype)
            self._running[node] = inner, steps, _Array(seen, Side(result.shape, places))
        return self._running[node][2]

    def _summary(self, node: Summary) -> _Array:
        if node not in self._summaries:
            inner = self._fitted(node.argument)
            source = inner.formula.output
            along = ReducedAxes(
                source,
                tuple(chosen_axes(node.axes, source.axes)),
                ignores_missing(source, self._step.nan),
            )
            require_samples(along, [node.statistic])
            # A rounded threshold could move past an integer.
            dtype = node.statistic.dtype(
                source.dtype, None if source.dtype.kind in "fc" else "float64"
            )
            self._summaries[node] = inner, along, along.described(dtype)
        _, along, result = self._summaries[node]
        return _Array(replace(along.source, dtype=result.dtype), Side(result.shape, along.kept))


def _without_copy(chain: Chain, tree: Node) -> GraphNode:
    """Return the chain of an expression, or its array if it does nothing but copy that."""
    assert isinstance(chain.step, Formula)
    is_array = (isinstance(tree, Name) and tree.pick is None) or isinstance(tree, Running)
    is_whole = is_array and chain.inputs[0].description.shape == chain.description.shape
    return chain.inputs[0] if is_whole and not chain.step.term.arguments else chain


def _without_repeats(
    frame: Description, sides: list[Side], drops_axes: bool
) -> tuple[Description, list[Side]]:
    """Shrink the axes that all statistics reduce, along which their values would only repeat."""
    kept = sorted({at for side in sides for at in side.places if isinstance(at, int)})
    if not drops_axes:  # an outer statistic may name them
        spans = [span if a in kept else span[:1] for a, span in enumerate(whole(frame.shape))]
        return cut_description(frame, spans, ()), sides
    reduced = tuple(axis for axis in range(len(frame.shape)) if axis not in kept)
    frame = without_axes(ReducedAxes(frame, reduced, False), Statistic("result"), frame.dtype)
    places = [tuple(kept.index(at) for at in one.places if isinstance(at, int)) for one in sides]
    return frame, [Side(side.shape, own) for side, own in zip(sides, places, strict=True)]


def _names_in(tree: Node) -> Iterable[Name]:
    """Yield the names that stand outside the expression's statistics."""
    if isinstance(tree, Name):
        yield tree
    for argument in getattr(tree, "arguments", ()):
        yield from _names_in(argument)
