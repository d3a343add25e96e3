"""From the text of an expression to a tree. Python parses the text, and never runs it."""

import ast
import difflib
import math
import operator
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from voxwave.core.axes import AxisKey, parse_axes, parse_axis
from voxwave.core.choices import THRESHOLDS
from voxwave.core.errors import ParameterError
from voxwave.core.units import counted
from voxwave.ops.shared.expressions.functions import FUNCTIONS, SYNONYMS
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.system.python_syntax import parse_in_turn

# They keep the kernel's arguments within the 4 KB that every card takes, and its source small.
MOST_CHARACTERS = 2000
MOST_DEPTH = 100
MOST_NUMBERS = 200
MOST_ARRAYS = 32
CONSTANTS = {"pi": math.pi, "e": math.e, "nan": math.nan, "inf": math.inf}
SUMMARIES = ("min", "max", "sum", "mean", "std", "var", "rms", "median", "percentile", *THRESHOLDS)
#: Those that run along one axis.
RUNNING = ("cumsum", "integral", "gradient", "hilbert", "unwrap", "position")
#: The names that an expression calls.
CALLED = (*FUNCTIONS, *SYNONYMS, *SUMMARIES, *RUNNING, "clip", "round")
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.BitXor: "logical_xor",
    ast.Invert: "logical_not",
}
_RELATIONS = {
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
_WHOLE: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": operator.pos,
    "power": pow,
}
_WORDS = "use &, | and ~ for and, or and not, with each comparison in parentheses"
_ADVICE = {
    ast.BoolOp: _WORDS,
    ast.UnaryOp: _WORDS,
    ast.IfExp: "write where(condition, a, b) instead",
    ast.Attribute: "there are no attributes; write a function's name alone, as in sqrt(x)",
}


@dataclass(frozen=True)
class Number:
    value: complex


@dataclass(frozen=True)
class Name:
    name: str
    #: The name or the number of a channel.
    pick: str | int | None = None

    def __str__(self) -> str:
        return self.name if self.pick is None else f"{self.name}[{self.pick!r}]"


@dataclass(frozen=True)
class Apply:
    #: One of ``FUNCTIONS``, or a relation.
    function: str
    arguments: tuple["Node", ...]


@dataclass(frozen=True)
class Summary:
    statistic: Statistic
    argument: "Node"
    axes: tuple[AxisKey, ...] | None

    def __str__(self) -> str:
        return f"the {self.statistic.name}"


@dataclass(frozen=True)
class Running:
    #: One of ``RUNNING``; but for unwrap, the turns that it adds.
    function: str
    argument: "Node"
    axes: tuple[AxisKey, ...] | None

    def __str__(self) -> str:
        return f"the {self.function}"


Node = Number | Name | Apply | Summary | Running
#: What the fused part of an expression reads as an array.
Leaf = Name | Summary | Running


def walk(node: Node) -> Iterator[Node]:
    yield node
    inner = node.arguments if isinstance(node, Apply) else ()
    for one in (node.argument,) if isinstance(node, Summary | Running) else inner:
        yield from walk(one)


def parse(text: str, names: Collection[str]) -> Node:
    """Return the tree of an expression, in which ``names`` are those of the arrays."""
    if not isinstance(text, str) or not text.strip():
        raise ParameterError("give an expression, as in --expr 'x - 100'")
    if len(text) > MOST_CHARACTERS:
        raise ParameterError(
            f"the expression is too long: it has {len(text)} characters, and may have "
            f"{MOST_CHARACTERS}"
        )
    tree = _Parser(
        "".join(" " if letter.isspace() else letter for letter in text.strip()), names
    ).tree()
    nodes = list(walk(tree))
    arrays = len({node for node in nodes if isinstance(node, Name)}) + sum(
        isinstance(node, Summary | Running) for node in nodes
    )
    if arrays > MOST_ARRAYS or sum(isinstance(node, Number) for node in nodes) > MOST_NUMBERS:
        raise ParameterError(
            f"an expression may have {MOST_NUMBERS} numbers, and {MOST_ARRAYS} arrays and "
            "statistics; split it into the steps of a chain"
        )
    return tree


class _Parser:
    def __init__(self, text: str, names: Collection[str]) -> None:
        self._text = text
        self._names = names

    def tree(self) -> Node:
        if "#" in (bare := self._without_strings()):  # Python would drop the rest without a word
            raise self._error_at(bare.index("#"), "# has no meaning here")
        try:
            with warnings.catch_warnings(action="ignore"):
                body = parse_in_turn(lambda: ast.parse(self._text, mode="eval")).body
        except SyntaxError as error:
            raise self._error_at((error.offset or len(self._text) + 1) - 1, error.msg) from None
        except (RecursionError, MemoryError):
            raise self._error_at(0, f"it is nested more than {MOST_DEPTH} deep") from None
        except ValueError:
            raise self._error_at(0, "it holds a character that is not text") from None
        return self._node(body, 1)

    def _without_strings(self) -> str:
        return re.sub(r"""("[^"]*"|'[^']*')""", lambda match: " " * len(match[0]), self._text)

    def _node(self, node: ast.expr, depth: int) -> Node:
        if depth > MOST_DEPTH:
            raise self._error(node, f"it is nested more than {MOST_DEPTH} deep")
        match node:
            case ast.Constant(value=int() | float() | complex() as value):
                return Number(int(value) if isinstance(value, bool) else value)
            case ast.Name():
                return self._name(node)
            case ast.Subscript(value=ast.Name() as base) if base.id in self._names:
                return Name(
                    base.id,
                    self._key(
                        node.slice,
                        depth,
                        'pick one channel, as in x[0] or x["GFP"]; --slice takes other parts',
                    ),
                )
            case ast.UnaryOp() if type(node.op) in _OPERATORS:
                return self._apply(
                    node, _OPERATORS[type(node.op)], self._node(node.operand, depth + 1)
                )
            case ast.BinOp() if type(node.op) in _OPERATORS:
                sides = (self._node(side, depth + 1) for side in (node.left, node.right))
                return self._apply(node, _OPERATORS[type(node.op)], *sides)
            case ast.Compare() if all(type(one) in _RELATIONS for one in node.ops):
                return self._comparison(node, depth + len(node.ops))
            case ast.Call(func=ast.Name(id=name)):
                return self._call(node, SYNONYMS.get(name, name), depth + 1)
        fault = node.func if isinstance(node, ast.Call) else node
        raise self._error(
            fault,
            _ADVICE.get(
                type(fault),
                "only numbers, arrays, arithmetic, comparisons and functions can stand here",
            ),
        )

    def _name(self, node: ast.Name) -> Node:
        if node.id in self._names:
            return Name(node.id)
        if node.id in CONSTANTS:
            return Number(CONSTANTS[node.id])
        known = f"the arrays are {', '.join(self._names)}, and --with {node.id}=FILE adds it"
        raise self._error(
            node,
            f"{node.id} is a function" if node.id in CALLED else f"{node.id} is unknown; {known}",
        )

    def _comparison(self, node: ast.Compare, depth: int) -> Node:
        sides = [self._node(side, depth) for side in (node.left, *node.comparators)]
        parts = []
        for relation, left, right in zip(node.ops, sides, sides[1:], strict=False):
            if isinstance(left, Number) and isinstance(right, Number):
                raise self._error(node, "it compares two numbers")
            parts.append(Apply(_RELATIONS[type(relation)], (left, right)))
        return self._bounded(node, reduce(lambda *both: Apply("logical_and", both), parts))

    def _call(self, node: ast.Call, name: str, depth: int) -> Node:
        if name not in CALLED:
            near = "".join(
                f"; did you mean {one}?"
                for one in difflib.get_close_matches(name.lower(), CALLED, 1)
            )
            raise self._error(node, f"there is no function {name}{near}")
        if node.keywords:
            raise self._error(
                node.keywords[0], 'give arguments without their names, as in mean(x, "t")'
            )
        least = (
            FUNCTIONS[name].arguments
            if name in FUNCTIONS
            else {"clip": 3, "percentile": 2, "position": 0}.get(name, 1)
        )
        most = least + (name in (*SUMMARIES, *RUNNING, "round"))
        if not least <= len(node.args) <= most:
            raise self._error(
                node,
                f"{name} takes {counted(least, 'argument')}{f' or {most}' if most > least else ''}",
            )
        if name in SUMMARIES:
            return self._summary(node.args, name, node.args[least:], depth)
        if name in RUNNING:
            return self._running(node, name, node.args[least:], depth)
        if name == "round" and len(node.args) > 1:
            remedy = "give a whole number of digits from -30 to 30"
            digits = self._key(node.args[1], depth, remedy)
            if isinstance(digits, str) or abs(digits) > 30:
                raise self._error(node.args[1], remedy)
            up, down = ("divide", "multiply") if digits < 0 else ("multiply", "divide")
            scale = Number(10 ** abs(digits))
            scaled = self._apply(node, up, self._node(node.args[0], depth + 2), scale)
            return self._apply(node, down, self._apply(node, "rint", scaled), scale)
        first, *others = (self._node(one, depth + (name == "clip")) for one in node.args)
        if name == "clip":
            return self._apply(
                node, "minimum", self._apply(node, "maximum", first, others[0]), others[1]
            )
        return self._apply(node, "rint" if name == "round" else name, first, *others)

    def _summary(
        self, arguments: list[ast.expr], name: str, last: list[ast.expr], depth: int
    ) -> Summary:
        statistic = Statistic(name, 0.5 if name == "median" else None)
        axes = None
        if isinstance(argument := self._node(arguments[0], depth), Number):
            raise self._error(arguments[0], f"{name} takes an array")
        if name == "percentile":
            rank = self._node(arguments[1], depth)
            if not isinstance(rank, Number) or rank.value.imag or not 0 <= rank.value.real <= 100:
                raise self._error(arguments[1], "give a percentage from 0 to 100")
            statistic = Statistic(name, rank.value.real / 100)
        if last:
            remedy = 'name the axes in quotes, as in "t" or "0"'
            remedy += f"; {name}imum(a, b) takes two values" if statistic.selects else ""
            key = self._key(last[0], depth, remedy)
            try:
                axes = parse_axes(key)
            except ParameterError as error:
                raise self._error(last[0], str(error)) from None
            if statistic.selects and isinstance(key, int):  # NumPy and Python read that differently
                raise self._error(last[0], remedy)
        return Summary(statistic, argument, axes)

    def _running(self, node: ast.Call, name: str, last: list[ast.expr], depth: int) -> Node:
        argument = Name("x") if name == "position" else self._node(node.args[0], depth + 2)
        if isinstance(argument, Number):
            raise self._error(node.args[0], f"{name} takes an array")
        axes = None
        if last:
            key = self._key(last[0], depth, 'name the axis in quotes, as in "t" or "0"')
            try:
                axes = (parse_axis(key),)
            except ParameterError as error:
                raise self._error(last[0], str(error)) from None
        if name != "unwrap":
            return Running(name, argument, axes)
        added = Apply("multiply", (Running("turns", argument, axes), Number(math.tau)))
        return self._bounded(node, Apply("add", (argument, added)))

    def _key(self, node: ast.expr, depth: int, remedy: str) -> str | int:
        """Return the string or the whole number that a node spells."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        number = self._node(node, depth) if isinstance(node, ast.Constant | ast.UnaryOp) else None
        if not isinstance(number, Number) or not isinstance(number.value, int):
            raise self._error(node, remedy)
        return number.value

    def _apply(self, node: ast.expr, name: str, *arguments: Node) -> Node:
        values = [one.value for one in arguments if isinstance(one, Number)]
        if values and name.startswith("logical"):
            raise self._error(
                node,
                "& | ^ and ~ take masks: put each comparison in parentheses, and write ** for a "
                "power",
            )
        if len(values) < len(arguments):
            return Apply(name, arguments)
        if (
            any(isinstance(value, complex) for value in values)
            and not FUNCTIONS[name].takes_complex
        ):
            raise self._error(node, f"{name} takes no complex numbers")
        return Number(_folded(name, values))

    def _bounded(self, node: ast.expr, tree: Node) -> Node:
        """A chained comparison repeats its middle parts, so nesting them doubles the tree."""
        if next(islice(walk(tree), MOST_CHARACTERS, None), None):
            raise self._error(node, "it is too long once its comparisons are written out")
        return tree

    def _error(self, node: ast.expr | ast.keyword, reason: str) -> ParameterError:
        return self._error_at(len(self._text.encode()[: node.col_offset].decode()), reason)

    def _error_at(self, place: int, reason: str) -> ParameterError:
        rest = self._text[place:]
        where = f"at column {place + 1}, where it says {rest[:20]}{'...' * bool(len(rest) > 20)}"
        return ParameterError(f"in the expression, {where if rest else 'at its end'}: {reason}")


def as_float(value: complex) -> complex:
    """A whole number may be too large for Python to convert."""
    if not isinstance(value, int):
        return value
    if value.bit_length() < 1024:
        return float(value)
    return math.inf if value > 0 else -math.inf


def _folded(name: str, values: list[Any]) -> complex:
    """Whole numbers stay exact, so that a comparison with 2**63 - 1 is."""
    is_small = name != "power" or (0 <= values[1].real <= 1024 and abs(values[0]) <= 1024)
    if name in _WHOLE and is_small and all(isinstance(value, int) for value in values):
        return _WHOLE[name](*values)
    with np.errstate(all="ignore"):
        result: complex = np.asarray(
            FUNCTIONS[name].on_cpu(*(np.asarray(as_float(value)) for value in values))
        ).item()
    return result + 0 if isinstance(result, bool) else result
