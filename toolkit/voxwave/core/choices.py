"""The named values of options, default first. Free of NumPy, so that ``--help`` can list them."""

from voxwave.core.errors import ParameterError

MODES = ("reflect", "mirror", "nearest", "wrap", "constant", "normalize")
WARP_MODES = ("constant", "reflect", "mirror", "nearest", "wrap")
WARP_METHODS = ("linear", "nearest", "cubic")
REFERENCES = ("first", "previous", "mean")
NAN_POLICIES = ("propagate", "ignore", "fill")
KERNELS = ("corrected", "sampled")
PRECISIONS = ("float32", "float64")
COMPRESSIONS = ("none", "zlib", "zstd", "lzw")
DIALECTS = ("imagej", "ome", "plain")
DOWNSAMPLINGS = ("mean", "nearest")
ORDERS = ("C", "F")
DUPLICATES = ("sum", "last")
DECIMAL_MARKS = ("point", "comma")
DATE_ORDERS = ("dmy", "mdy", "ymd")
METHODS = ("linear", "nearest", "nearest-up", "previous", "next", "pchip", "spline")
#: Those work piece by piece, in the kernels' order.
ALL_METHODS = (*METHODS, "sinc")
REPEATS = ("error", "first", "last", "mean")
EXTRAPOLATIONS = ("nan", "extrapolate", "clamp", "error")
GAP_POLICIES = ("propagate", "fill")
WINDOW_MORPHS = ("erode", "dilate", "open", "close", "tophat", "blackhat")
MORPHS = (*WINDOW_MORPHS, "distance", "expand", "ring", "skeleton")
SHAPES = ("box", "ball")
NORMS = ("backward", "ortho", "forward", "none")
CROSS_SPECTRA = ("csd", "coherence", "transfer")
SPECTRA = ("complex", "magnitude", "power", "db", "phase", "psd", "amplitude", *CROSS_SPECTRA)
AVERAGES = ("mean", "median")
TRENDS = ("mean", "linear", "none")
BANDS = ("lowpass", "highpass", "bandpass", "bandstop")
WINDOWS = ("hann", "hamming", "blackman", "flattop")
STORAGES = ("float16", "bfloat16")
RELATIONS = ("le", "lt", "ge", "gt", "eq", "ne")
THRESHOLDS = ("otsu", "li", "triangle")
STATISTICS = (
    "min",
    "max",
    "sum",
    "mean",
    "std",
    "var",
    "rms",
    "median",
    "pN",
    "count",
    "argmin",
    "argmax",
    *THRESHOLDS,
)
#: What objects have beside the statistics of their values.
EXTENTS = ("centroid", "bbox", "size")
SHAPE_MEASURES = (
    "perimeter",
    "circularity",
    "major",
    "minor",
    "orientation",
    "feret",
    "solidity",
    "surface",
    "sphericity",
    "length",
)
SKIP_POLICIES = ("propagate", "ignore")
SOLVERS = ("auto", "direct", "cg", "minres", "bicgstab", "gmres", "lsmr")
PRECONDITIONERS = ("jacobi", "none")
SPECTRUM_ENDS = ("largest", "smallest")
BROADCASTS = ("numpy", "matlab")


def precision_name(precision: object) -> str | None:
    """Return float32, float64 or None, from a name or a NumPy type."""
    if precision is None:
        return None
    name = getattr(precision, "__name__", str(precision))
    check_choice("precision", name, PRECISIONS)
    return name


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ParameterError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
