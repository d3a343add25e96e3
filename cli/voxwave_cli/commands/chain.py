import shlex

import click

from voxwave_cli.commands.save import save
from voxwave_cli.options import precision_option
from voxwave_cli.step_command import StepCommand, Steps, errors_in_line


class _Chain(StepCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        before = {word: args[place - 2 : place] for place, word in enumerate(args) if place > 1}
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            match before.get(error.option_name):
                case ["--do", name]:
                    raise click.UsageError(
                        f"put a step and its options in quotes: --do '{name} {error.option_name} …'"
                    ) from error
            raise


@click.command(cls=_Chain)
@click.option(
    "--do",
    "lines",
    multiple=True,
    required=True,
    metavar="'COMMAND OPTIONS'",
    help="A command with its own options. Repeat it for each step.",
)
@precision_option
def chain(lines: tuple[str, ...], precision: str | None) -> Steps:
    """Run several commands in one pass, with no file in between.

    On the GPU, the data stays there from the first step to the last. The step 'save FILE'
    writes the result so far, with --dtype and the options for outputs, and passes it on.

    \b
    Example:
      voxwave chain sample_data/beads.tif -o out.tif --do 'smooth --sigma 1' --do 'log --sigma 2'
    """
    group = click.get_current_context().find_root().command
    assert isinstance(group, click.Group)
    commands = {
        name: command
        for name, command in group.commands.items()
        if isinstance(command, StepCommand) and command is not chain
    }
    steps: Steps = []
    for line in lines:
        try:
            name, *arguments = shlex.split(line) or [""]
        except ValueError as error:
            raise click.UsageError(f'in --do "{line}": {error}') from error
        if name == "save":
            with errors_in_line(name, arguments):
                steps.append(save.invoke(save.make_context(name, list(arguments), obj=steps)))
            continue
        if name not in commands:
            known = ", ".join([*commands, "save"])
            raise click.UsageError(f"--do takes one of {known}, not {name!r}")
        steps += commands[name].steps_from_line(
            arguments, {"precision": precision} if precision else {}
        )
    return steps
