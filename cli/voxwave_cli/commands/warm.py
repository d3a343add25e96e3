import math
from typing import Any

import click

from voxwave.core.errors import ParameterError
from voxwave_cli.call import current_call
from voxwave_cli.options import message_options


class _Warm(click.Group):
    """What follows ``--`` is a command line of the user's, and no subcommand."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else 0
        if "--" in args and all(word.startswith("-") for word in args[:at]):
            args, ctx.meta["command"] = args[:at], args[at + 1 :]
        return super().parse_args(ctx, args)


@click.group(
    cls=_Warm,
    invoke_without_command=True,
    subcommand_metavar="-- COMMAND... | start | status | stop",
)
@message_options
@click.pass_context
def warm(context: click.Context) -> None:
    """Keep voxwave ready, so that each call starts at once.

    While a server is up, every voxwave call is handed to a process that has its imports, its GPU
    and its kernels ready. VOXWAVE_WARM=off keeps a call away from it.

    \b
    Examples:
      voxwave warm -- sh -c 'voxwave info sample_data/beads.tif'
      voxwave warm start --idle 10min
      voxwave warm status
      voxwave warm stop
    """
    from voxwave_cli.warm.control import around

    if context.invoked_subcommand is None:
        if not context.meta.get("command"):
            raise click.UsageError("give start, status or stop; or -- and a command, as in -- make")
        context.exit(around(context.meta["command"]))


@warm.command()
@click.option(
    "--idle",
    default="30min",
    show_default=True,
    metavar="TIME",
    help="Stop after so long without a call.",
)
@message_options
def start(idle: str) -> None:
    """Start a server for this user's calls, unless one is up."""
    from voxwave.core.units import parse_quantity
    from voxwave_cli.warm import control

    span = parse_quantity(idle)
    if span.measures not in ("time", "samples") or not 0 < span.value <= math.inf:
        raise ParameterError(f"--idle takes a time such as 90s, 10min or 2h, not {idle}")
    current_call().summary(_described(control.start(span.to("s") if span.unit else span.value)))


@warm.command()
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@message_options
def status(as_json: bool) -> None:
    """Say whether a server is up; the exit status is 1 if none is."""
    import json

    from voxwave_cli.warm import control

    found = control.status()
    click.echo(json.dumps(found) if as_json else _described(found), current_call().out)
    current_call().has_failed = found is None


@warm.command()
@message_options
def stop() -> None:
    """Stop the server, once the calls that are under way have finished."""
    from voxwave_cli.warm import control

    current_call().summary("the warm server has stopped" if control.stop() else _described(None))


def _described(found: dict[str, Any] | None) -> str:
    if found is None:
        return "no warm server is running"
    text = (
        "a warm server is running as process {pid}; calls served: {calls}; workers: {count} of "
        "at most {most_workers}, {busy} busy, {with_gpu} with an open GPU"
    ).format(count=len(found["workers"]), **found)
    if other := found["differs_in"]:
        return f"{text}; it has another {other}, so calls from here run cold"
    return text
