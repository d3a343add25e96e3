"""The functions that an expression may apply value by value. functions.cuh has the same ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Function(NamedTuple):
    on_cpu: Callable[..., Any]
    arguments: int
    takes_complex: bool = False
    #: "same" for complex where an argument is; or "real" or "mask".
    gives: str = "same"


def _ufuncs(names: str, takes_complex: bool = False, gives: str = "same") -> dict[str, Function]:
    found = {name: getattr(np, name) for name in names.split()}
    return {name: Function(one, one.nin, takes_complex, gives) for name, one in found.items()}


def _power(base: Any, exponent: Any) -> Any:
    # Only the operator has NumPy's short cuts for squares and roots.
    return base ** (exponent.item() if not np.ndim(exponent) else exponent)


FUNCTIONS = {
    **_ufuncs("add subtract multiply divide negative positive square conj", True),
    **_ufuncs("sqrt exp log log2 log10 sin cos tan sinh cosh tanh rint", True),
    **_ufuncs("floor_divide remainder minimum maximum fmin fmax hypot arctan2 sign cbrt exp2"),
    **_ufuncs("expm1 log1p arcsin arccos arctan arcsinh arccosh arctanh degrees radians"),
    **_ufuncs("floor ceil trunc"),
    **_ufuncs("abs", True, "real"),
    **_ufuncs("isnan isinf isfinite", True, "mask"),
    **_ufuncs("logical_and logical_or logical_xor logical_not", False, "mask"),
    "power": Function(_power, 2, True),
    "real": Function(lambda values: np.real(values).copy(), 1, True, "real"),
    "imag": Function(lambda values: np.imag(values).copy(), 1, True, "real"),
    "angle": Function(np.angle, 1, True, "real"),
    "where": Function(np.where, 3, True),
}
#: NumPy's other names for them.
SYNONYMS = {
    "absolute": "abs",
    "fabs": "abs",
    "conjugate": "conj",
    "deg2rad": "radians",
    "rad2deg": "degrees",
    "mod": "remainder",
    "pow": "power",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
