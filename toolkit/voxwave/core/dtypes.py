"""The type rule: which type an operation computes in."""

from typing import Any

import numpy as np

from voxwave.core.errors import DTypeError, ParameterError

DType = np.dtype[Any]


def require_numbers(dtype: DType) -> None:
    if dtype.kind in "USO":
        raise DTypeError("the data must be numbers, not text; voxwave info shows what was read")
    if dtype.kind not in "biufc":
        raise DTypeError(f"the data must be numbers, not {dtype}")


def real_type(dtype: DType, precision: str | None = None) -> DType:
    """Return float32 for the types that it holds exactly, and float64 for wider ones."""
    require_numbers(dtype)
    exact_bytes = {"f": 4, "c": 8}.get(dtype.kind, 2)
    return np.dtype(precision or ("float32" if dtype.itemsize <= exact_bytes else "float64"))


def result_type(dtype: DType, precision: str | None = None) -> DType:
    """Return ``real_type``, or its complex form for complex data."""
    real = real_type(dtype, precision)
    return np.result_type(real, np.complex64) if dtype.kind == "c" else real


def gpu_can_hold(dtype: DType) -> bool:
    """CuPy has neither text nor long doubles."""
    return dtype.kind in "biufc" and dtype.char not in "gG"


def bfloat16() -> DType:
    import ml_dtypes  # NumPy lacks the type

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def widen_bfloat16(values: Any) -> Any:
    """A bfloat16 is the upper half of a float32. CuPy would need CUDA's headers to convert it."""
    wide = values.view(np.uint16).astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def parse_dtype(name: Any) -> DType:
    try:
        dtype: DType = np.dtype(name)
        require_numbers(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise ParameterError(
            f"{name!r} is not a numeric type; use a name such as uint16 or float32"
        ) from None
    return dtype.newbyteorder("=")


def holds(dtype: DType, value: float) -> bool:
    """Whether ``value`` is within the type's range, and whole if the type is an integer."""
    if dtype.kind in "fc":
        return not np.isfinite(value) or abs(value) <= float(np.finfo(dtype).max)
    low, high = integer_range(dtype)
    return low <= value <= high and value == int(value)


def integer_range(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def to_full_scale(sound: Any, bits: int, unsigned: bool) -> Any:
    """Put samples in [−1, 1) on the scale of an integer type, without rounding."""
    half = 2.0 ** (bits - 1)
    return sound.astype(np.float64) * half + (half if unsigned else 0)
