"""The call that projects a stack, for a convert that could make no picture of it."""

import shlex

import click
from click.core import ParameterSource

from voxwave.core.planes import StackError

_OF_THE_STEP = ("colors", "range", "scale_bar", "outlines", "dtype")


def with_projecting_call(error: Exception) -> Exception:
    """Return the error, with the user's own call rewritten as a chain where one can do the job."""
    context = click.get_current_context(silent=True)
    if not isinstance(error, StackError) or not context or context.command.name != "convert":
        return error
    given = context.params
    own: list[str] = []
    shared: list[str] = []
    for option in context.command.params:
        name = str(option.name)
        if context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            continue
        if name in ("stack", "order", "index_base", "duplicates"):  # A chain has none of these.
            return error
        if isinstance(option, click.Option) and name in given:
            value = "-" if name == "outlines" and error.has_stacked_labels else given[name]
            (own if name in _OF_THE_STEP else shared).extend(_spelled(option, value))
    if error.needs_figure and not any(given[name] for name in _OF_THE_STEP[:-1]):
        own += ["--range", "0.1%,99.9%"]
    projection = ["reduce", "--op", "max", "--axes", error.axes]
    steps = ["--do", shlex.join(projection)]
    if own:
        steps += ["--do", shlex.join(["convert", *own])]
    line = shlex.join(["voxwave", "chain", *given["inputs"], *shared, *steps])
    if error.has_stacked_labels:
        if "{" in given["outlines"] or "-" in given["inputs"]:
            return error
        line = f"{shlex.join(['voxwave', *projection, given['outlines'], '-o', '-'])} | {line}"
    problem = str(error).rpartition("project it with")[0]
    return StackError(f"{problem.removesuffix('first ')}project it: {line}")


def _spelled(option: click.Option, value: object) -> list[str]:
    if option.is_flag:
        return [option.opts[0] if value or not option.secondary_opts else option.secondary_opts[0]]
    if option.count and isinstance(value, int):
        return [option.opts[0]] * value
    values = value if isinstance(value, tuple) else (value,)
    return [word for one in values for word in (option.opts[0], str(one))]
