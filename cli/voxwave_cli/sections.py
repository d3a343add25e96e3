"""The sections of a command's options, which its --help and its page in the manual share."""

from collections.abc import Iterable

import click

from voxwave_cli.options import file_options, message_options, parameters_of, reading_options

OWN = "Options"
READING = "Reading"
WRITING = "Writing"
RUNNING = "Running"
_ABOUT_THE_RUN = ("--skip-existing", "--keep-going", "--device", "--scheduler", "--memory")


def _flags(parameters: Iterable[click.Parameter]) -> list[str]:
    return [flag for parameter in parameters for flag in parameter.opts]


def option_sections(parameters: Iterable[click.Parameter]) -> dict[str, list[click.Option]]:
    """Return the command's own options first, and then those that all commands share."""
    running = [*_ABOUT_THE_RUN, "--timings", *_flags(parameters_of(message_options)), "--help"]
    titles = {
        **dict.fromkeys(_flags(parameters_of(file_options)), WRITING),
        **dict.fromkeys(["--from-list", *_flags(parameters_of(reading_options))], READING),
        **dict.fromkeys(running, RUNNING),
    }
    sections: dict[str, list[click.Option]] = {OWN: [], READING: [], WRITING: [], RUNNING: []}
    for option in parameters:
        if isinstance(option, click.Option) and not option.hidden:
            sections[titles.get(max(option.opts, key=len), OWN)].append(option)
    return sections
