"""The names that kernels have for NumPy's types. elements.cuh defines those that C++ lacks."""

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
