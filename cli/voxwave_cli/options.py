"""Options that several commands share. Each is defined once, so it means the same everywhere."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from voxwave.core.choices import (
    COMPRESSIONS,
    DATE_ORDERS,
    DECIMAL_MARKS,
    DIALECTS,
    DOWNSAMPLINGS,
    KERNELS,
    MODES,
    ORDERS,
    PRECISIONS,
    SKIP_POLICIES,
    WARP_METHODS,
    WARP_MODES,
)
from voxwave.io.registry import FORMAT_NAMES
from voxwave_cli.call import current_call

F = TypeVar("F", bound=Callable[..., Any])


def in_home(name: str) -> str:
    """Expand a leading ~/, which the shell leaves alone in a quoted template or in a --do."""
    return os.path.expanduser(name) if name.startswith("~/") and not os.path.isdir("~") else name


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(in_home(value) if isinstance(value, str) else value, param, ctx)


#: Completes as a path, and is left to the engine to check: one bad input must not stop a batch.
PATH = _Path(readable=False, allow_dash=True)
_TYPE_NAMES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128"),
)


def offering(*words: str, or_files: bool = False) -> Callable[..., list[Any]]:
    """Return the completion of an option that takes more than a fixed choice."""

    def complete(_context: click.Context, _option: click.Parameter, start: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        found = [CompletionItem(word) for word in words if word.startswith(start)]
        return [CompletionItem(start, "file")] if or_files and not found else found

    return complete


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def choice_option(name: str, choices: tuple[str, ...], text: str) -> Callable[[F], F]:
    """Return an option whose default is its first choice."""
    kind = click.Choice(choices)
    return click.option(name, type=kind, default=choices[0], show_default=True, help=text)


def _set(_context: click.Context, option: click.Parameter, value: int) -> None:
    call = current_call()
    if option.name in ("verbose", "quiet"):
        call.verbosity += value if option.name == "verbose" else -value
        if call.verbosity > 0 and call.cold_reason:
            call.detail(f"a cold run, since {call.cold_reason}")
            call.cold_reason = None
    elif value:
        setattr(call, str(option.name), True)


def _setting(*names: str, **settings: Any) -> Callable[[F], F]:
    return click.option(*names, expose_value=False, callback=_set, **settings)


message_options = together(
    _setting("-q", "--quiet", count=True, help="No progress or summary; twice, no warnings."),
    _setting("-v", "--verbose", count=True, help="Explain the device and the blocks."),
    _setting("--debug", is_flag=True, help="Show a traceback with each error."),
    _setting(
        "--strict",
        "is_strict",
        is_flag=True,
        help="Fail an input at any warning, and write nothing.",
    ),
)

reading_options = together(
    click.option(
        "--select", metavar="N|KEY", help="The series (from 0), key, variable or path to read."
    ),
    click.option(
        "--slice",
        "cuts",
        metavar="CUTS",
        help="Read a part: c=GFP,z=10:20, t=1s:2s or t=DATE..DATE.",
    ),
    click.option("--layout", metavar="LETTERS", help="Relabel the input's axes, as in TZCYX."),
    click.option("--spacing", metavar="LENGTHS", help="Set spacings, as in z=0.5um,x=0.1um."),
    click.option("--columns", metavar="NAMES", help="Read these columns or channels, as in a,b."),
    click.option(
        "--coordinate", metavar="NAME|none", help="The column that gives the rows' positions."
    ),
    click.option("--header", metavar="LINE|none", help="The line that names a table's columns."),
    click.option(
        "--delimiter",
        metavar="SIGN|tab|space",
        shell_complete=offering("tab", "space"),
        help="What lies between its cells.",
    ),
    click.option("--decimal", type=click.Choice(DECIMAL_MARKS), help="Its decimal mark."),
    click.option("--dates", type=click.Choice(DATE_ORDERS), help="How to read 01/02/2024 in it."),
    click.option("--encoding", metavar="NAME", help="Of its text, as in cp1251 or latin-1."),
    click.option("--missing", metavar="TEXT,...", help="Further marks for gaps, as in MM,-999."),
    click.option(
        "--unscale/--no-unscale",
        default=None,
        help="Apply a declared scale even in a copy. --no-unscale reads the stored values.",
    ),
    click.option("--raw", metavar="TYPE,SHAPE", help="Read a file without a header: int16,-1,16."),
    click.option("--offset", metavar="BYTES", help="Where its samples start."),
)


def parameters_of(*decorators: Callable[[Any], Any]) -> list[click.Parameter]:
    return click.command()(together(*decorators)(lambda: None)).params


#: The parameters that are for ``ReadOptions``.
READING = (*(str(one.name) for one in parameters_of(reading_options)), "index_base", "duplicates")

inputs_argument = click.argument("inputs", nargs=-1, type=PATH, metavar="INPUT...")

preview_option = click.option(
    "--preview", type=PATH, metavar="FILE.png", help="Draw a picture too. Takes DIR/ or a template."
)

writing_options = together(
    click.option(
        "--format",
        "format_name",
        metavar=f"[{'|'.join(FORMAT_NAMES)}]",
        shell_complete=offering(*FORMAT_NAMES),
        help="The output's format, if not its extension's or the input's.",
    ),
    choice_option("--compress", COMPRESSIONS, "For a format that offers it."),
    click.option(
        "--dialect",
        type=click.Choice(DIALECTS),
        help="The kind of TIFF to write.  [default: one that fits]",
    ),
    click.option(
        "--chunks", metavar="SIZES", help="Of Zarr or HDF5 output, as in 64,128,128 or z=64."
    ),
    click.option(
        "--levels",
        default="1",
        show_default=True,
        metavar="N|auto",
        shell_complete=offering("auto"),
        help="Make a Zarr output a pyramid.",
    ),
    click.option(
        "--downsample",
        type=click.Choice(DOWNSAMPLINGS),
        help="For its levels.  [default: nearest for labels, or mean]",
    ),
)

file_options = together(
    click.option(
        "-o",
        "--output",
        type=PATH,
        help="A file, DIR/, a template such as 'out/{stem}_s2.tif', or - for stdout.",
    ),
    click.option("--from-list", type=PATH, help="Read more input names, one a line; - is stdin."),
    reading_options,
    writing_options,
    preview_option,
    click.option("--skip-existing", is_flag=True, help="Leave out inputs whose output exists."),
    click.option(
        "--keep-going", is_flag=True, help="Write a batch's one table though inputs fail."
    ),
    click.option("--force", is_flag=True, help="Replace the input, or a file of several arrays."),
    click.option(
        "--device",
        default="auto",
        envvar="VOXWAVE_DEVICE",
        show_default=True,
        show_envvar=True,
        metavar="[auto|cpu|gpu|gpu:N]",
        shell_complete=offering("auto", "cpu", "gpu"),
        help="Where to compute. gpu never falls back.",
    ),
    click.option(
        "--scheduler",
        metavar="ADDRESS|local",
        shell_complete=offering("local", or_files=True),
        help="Run on this Dask cluster, or on workers started here.",
    ),
    click.option("--memory", metavar="SIZE", help="Bound the working memory, as in 512M."),
    click.option(
        "--timings", type=PATH, help="Append one JSON line per input; CSV for .csv; - is stderr."
    ),
    message_options,
)

index_base_option = click.option(
    "--index-base",
    type=click.Choice((0, 1)),
    default=0,
    metavar="0|1",
    help="What the bare CSR arrays of an NPZ count from.  [default: 0]",
)

order_option: Callable[[Any], Any] = choice_option(
    "--order", ORDERS, "The memory order of an NPY output."
)

dtype_option = click.option(
    "--dtype",
    metavar="NAME|same",
    shell_complete=offering("same", *_TYPE_NAMES),
    help="Round and clip the result to this type, or the input's.",
)

precision_option = click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    help="The type to compute in.  [default: float32, or float64 for wider input]",
)


def sigma_option(required: bool) -> Callable[[F], F]:
    text = "In samples or physical, for all axes or each: 2, 0.3um, 1,2,2 or z=1,y=2,x=2."
    return click.option("--sigma", metavar="LENGTHS", required=required, help=text)


axes_option = click.option(
    "--axes", metavar="AXES", help="As in yx or 0,-1.  [default: the signal axes]"
)

skipping_option = click.option(
    "--nan",
    type=click.Choice(SKIP_POLICIES),
    help="Whether NaN and Inf spoil a statistic.  [default: ignore for nodata, or propagate]",
)

filter_options = together(
    axes_option,
    click.option("--truncate", default=4.0, show_default=True, help="The radius, in sigmas."),
    choice_option("--mode", MODES, "What lies outside the array."),
    click.option("--cval", default=0.0, show_default=True, help="The value for --mode constant."),
    choice_option("--kernel", KERNELS, "Derivative taps: right at any sigma, or SciPy's."),
    precision_option,
)


def window_options(needs_size: bool) -> Callable[[Any], Any]:
    return together(
        click.option(
            "--size",
            metavar="LENGTHS",
            required=needs_size,
            help="Of the window: 3, 2um or y=3,x=3.",
        ),
        axes_option,
        choice_option("--mode", MODES[:-1], "What lies outside the array."),
        click.option(
            "--cval", default=0.0, show_default=True, help="The value for --mode constant."
        ),
    )


def sampling_options(usual_cval: str) -> Callable[[Any], Any]:
    """Return the options of a command that moves an image."""
    method = click.option(
        "--method",
        type=click.Choice(WARP_METHODS),
        help="cubic is a spline.  [default: linear; nearest for labels]",
    )
    mode = choice_option("--mode", WARP_MODES, "What lies outside the array.")
    cval = click.option(
        "--cval", type=float, help=f"The value for --mode constant.  [default: {usual_cval}]"
    )
    return together(method, mode, cval, precision_option)
