"""Make the manual's tables of commands and options from click: `python -m docs.option_tables`."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks import page
from voxwave_cli.main import JOBS, cli
from voxwave_cli.sections import OWN, option_sections

FOLDER = Path(__file__).resolve().parent


def _prose(text: str) -> str:
    """A help text in Markdown. Flags and quoted examples become code."""
    pieces = re.split(r"((?<![\w-])--[a-z][\w-]*|(?<!\w)'[^']+')", text)
    return "".join(
        f"`{piece}`" if place % 2 else re.sub(r"([*|<])", r"\\\1", piece)
        for place, piece in enumerate(pieces)
    )


def _row(option: click.Option, prefix: str = "") -> str:
    context = click.Context(cli)
    flags = ", ".join(f"`{prefix}{flag}`" for flag in option.opts)
    forms = [] if option.is_flag or option.count else option.make_metavar(context).split("|")
    value = ", ".join(f"`{form.strip('[]')}`" for form in forms)
    # Some defaults are words in the help text, and click appends the others in the same form.
    _, text = option.get_help_record(context) or ("", "")
    found = re.search(r"\[[^\]]*default: ([^\];]*)", text)
    default = "required" if option.required else found[1] if found else ""
    meaning = (option.help or "").partition("[default")[0].strip()
    if option.envvar:
        meaning += f" Also set by {option.envvar}."
    return f"| {flags} | {value} | {_prose(meaning)} | {_prose(default)} |"


def _table(rows: list[str]) -> str:
    return "\n".join(["| option | value | meaning | default |", "|---|---|---|---|", *rows])


def _own_rows(command: click.Command, prefix: str = "") -> Iterator[str]:
    yield from (_row(option, prefix) for option in option_sections(command.params)[OWN])
    if isinstance(command, click.Group):
        for name, subcommand in command.commands.items():
            yield from _own_rows(subcommand, f"{name} ")


def _commands() -> str:
    rows = [
        f"| {'' if place else job} | [`{one.name}`]({one.name}.md) "
        f"| {_prose(one.get_short_help_str(100))} |"
        for job, commands in JOBS.items()
        for place, one in enumerate(commands)
    ]
    return "\n".join(["| job | command | what it does |", "|---|---|---|", *rows])


def tables_of(name: str) -> dict[str, str]:
    """All that the page of this name may show, by the names of their markers."""
    common = option_sections(cli.commands["chain"].params)
    tables = {title.lower(): _table([*map(_row, common[title])]) for title in common.keys() - {OWN}}
    if name in cli.commands:
        tables["options"] = _table([*_own_rows(cli.commands[name])])
    return tables | {"commands": _commands()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only say which pages are stale")
    only_checks, stale = parser.parse_args().check, []
    for path in sorted(FOLDER.glob("*.md")):
        text, tables = path.read_text("utf-8"), tables_of(path.stem)
        shown = page.bodies(text).keys() & tables.keys()
        if (current := page.rewritten(text, {name: tables[name] for name in shown})) != text:
            stale.append(path.name)
            if not only_checks:
                path.write_text(current, "utf-8")
    if stale and only_checks:
        sys.exit(f"run make docs: the options have changed in {', '.join(stale)}")


if __name__ == "__main__":
    main()
