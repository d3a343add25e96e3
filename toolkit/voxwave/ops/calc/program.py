"""An expression with a type for each of its parts, as both devices run it."""

from collections.abc import Callable

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.errors import ComplexOrderError, DTypeError
from voxwave.ops.calc.syntax import Apply, Leaf, Name, Node, Number, Summary, as_float
from voxwave.ops.shared.expressions.functions import FUNCTIONS
from voxwave.ops.shared.expressions.terms import Term
from voxwave.ops.shared.relations.outcomes import OUTCOMES, in_own_type

MASK = np.dtype(bool)
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


class Typing:
    """All arithmetic is in one precision. Arrays keep their own type until they take part in it."""

    def __init__(self, real: DType, array: Callable[[Leaf], Term]) -> None:
        self._real = real
        self._complex = np.result_type(real, np.complex64)
        self._array = array

    def as_result(self, node: Node) -> Term:
        term = self._typed(node)
        is_whole = isinstance(node, Name) or (isinstance(node, Summary) and node.statistic.selects)
        return (
            term
            if isinstance(term, Term) and (is_whole or term.dtype == MASK)
            else self.inexact(term)
        )

    def inexact(self, one: Term | Number) -> Term:
        return _cast(one, self._complex if _is_complex(one) else self._real)

    def _typed(self, node: Node) -> Term | Number:
        if not isinstance(node, Apply):
            return node if isinstance(node, Number) else self._array(node)
        arguments = [self._typed(one) for one in node.arguments]
        if node.function in OUTCOMES:
            return self._relation(node.function, *arguments)
        return self._applied(node.function, *arguments)

    def _applied(self, name: str, *arguments: Term | Number) -> Term:
        function = FUNCTIONS[name]
        if name.startswith("logical"):
            if any(isinstance(one, Number) or one.dtype.kind in "fc" for one in arguments):
                raise DTypeError(
                    "& | ^ and ~ take masks or integers, not floats; put each comparison in "
                    "parentheses"
                )
            return Term(name, MASK, tuple(map(self._truth, arguments)))
        masks = [self._truth(arguments[0])] if name == "where" else []
        arguments = arguments[len(masks) :]
        is_complex = any(map(_is_complex, arguments))
        if is_complex and not function.takes_complex:
            raise ComplexOrderError(f"{name} takes no complex values; take their abs or real first")
        common = self._complex if is_complex else self._real
        if masks and all(isinstance(one, Term) and one.dtype == MASK for one in arguments):
            common = MASK
        dtype = {"same": common, "real": self._real, "mask": MASK}[function.gives]
        return Term(name, dtype, (*masks, *(_cast(one, common) for one in arguments)))

    def _truth(self, one: Term | Number) -> Term:
        if isinstance(one, Number):
            return _cast(Number(one.value != 0), MASK)
        return one if one.dtype == MASK else self._relation("ne", one, Number(0))

    def _relation(self, name: str, left: Term | Number, right: Term | Number) -> Term:
        """Compare by exact value, as the compare step does."""
        if _is_complex(left) or _is_complex(right):
            if name not in ("eq", "ne"):
                raise ComplexOrderError("complex values have no order; compare their abs or real")
            parts = (
                self._relation(name, self._part(p, left), self._part(p, right))
                for p in ("real", "imag")
            )
            return self._applied("logical_and" if name == "eq" else "logical_or", *parts)
        if isinstance(left, Number):
            if isinstance(right, Term):
                return self._relation(_MIRRORED[name], right, left)
            left = _cast(left, np.dtype(float))
        outcomes = OUTCOMES[name]
        if isinstance(right, Number):
            outcomes, value = in_own_type(outcomes, right.value, left.dtype)
            right = Term("number", left.dtype, (), value)
        return Term("relate", MASK, (left, right), outcomes)

    def _part(self, name: str, one: Term | Number) -> Term | Number:
        if isinstance(one, Number):
            return Number(getattr(one.value, name))
        if one.dtype.kind == "c":
            return Term(name, np.empty(0, one.dtype).real.dtype, (one,))
        return one if name == "real" else Number(0)


def _is_complex(one: Term | Number) -> bool:
    return isinstance(one.value, complex) if isinstance(one, Number) else one.dtype.kind == "c"


def _cast(one: Term | Number, dtype: DType) -> Term:
    if isinstance(one, Number):
        with np.errstate(all="ignore"):
            return Term("number", dtype, (), dtype.type(as_float(one.value)))
    return one if one.dtype == dtype else Term("cast", dtype, (one,))
