"""How kernels name and address elements. elements.cuh defines the types that C++ lacks."""

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType

#: By NumPy's kind and size.
C_TYPES = {
    "b1": "bool",
    "u1": "unsigned char",
    "i1": "signed char",
    "u2": "unsigned short",
    "i2": "short",
    "u4": "unsigned",
    "i4": "int",
    "u8": "unsigned long long",
    "i8": "long long",
    "f2": "Half",
    "f4": "float",
    "f8": "double",
}


def c_type(dtype: DType) -> str:
    return "Bfloat" if dtype.name == "bfloat16" else C_TYPES[f"{dtype.kind}{dtype.itemsize}"]


def merged_axes(shape: tuple[int, ...], *arrays: Block) -> list[tuple[int, ...]]:
    """Return, from the last axis on, its length and each array's stride in elements.

    Axes that follow on from each other in all arrays are merged, since each costs a division.
    """
    axes: list[tuple[int, ...]] = []
    for axis in reversed([axis for axis, length in enumerate(shape) if length > 1]):
        strides = [a.strides[axis] // a.itemsize if a.shape[axis] > 1 else 0 for a in arrays]
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1:]]:
            axes[-1] = (axes[-1][0] * shape[axis], *axes[-1][1:])
        else:
            axes.append((shape[axis], *strides))
    return axes or [(1, *(0 for _ in arrays))]
