"""The named values of options, default first. Free of NumPy, so that ``--help`` can list them."""

from voxwave.core.errors import ParameterError

MODES = ("reflect", "mirror", "nearest", "wrap", "constant", "normalize")
NAN_POLICIES = ("propagate", "ignore", "fill")
KERNELS = ("corrected", "sampled")
PRECISIONS = ("float32", "float64")
COMPRESSIONS = ("none", "zlib", "zstd", "lzw")
FORMATS = ("tiff", "npy")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ParameterError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
