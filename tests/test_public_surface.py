"""What the docs show of commands, functions and timings is pinned in public_surface.txt.

Each fact stands there once, under a heading that lists all that it holds for. Run as a script,
this adds what is new to that file. It never changes or removes a fact.
"""

import csv
import inspect
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import click
import pytest

import voxwave
from support import ROOT, records, voxwave_command
from voxwave_cli.main import cli

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
HOW_TO_ADD = "python tests/test_public_surface.py"
HEADER = f"# Users rely on every fact. Add new ones with: {HOW_TO_ADD}\n"
SEPARATOR = " -> "
PROTOCOLS = ("__array__", "__getitem__", "__iter__", "__len__", "__matmul__")
#: Splits a fact's name into its owner and the rest, as in "voxwave fft" and " --norm ortho".
OWNER = re.compile(r"(voxwave\.\w+|voxwave(?: [a-z]+)*|timings \w+)(.*)")
#: In place of the rest, for a fact about the owner.
ITSELF = "itself"


def described(kind, required):
    """The required names stand with their owner, so that one more is a change and no addition."""
    return f"{kind}, needs {' '.join(required)}" if required else kind


def choices_of(parameter):
    if isinstance(parameter.type, click.Choice):
        return parameter.type.choices
    # Options such as --device check their values themselves, and list them only in --help.
    words = (parameter.metavar or "").strip("[]").split("|")
    return [word for word in words if not word.isupper()] if len(words) > 1 else ()


def option_traits(option):
    if option.count or option.is_flag:
        yield "counted flag" if option.count else "flag"
    else:
        yield "takes a value" if option.nargs == 1 else f"takes {option.nargs} values"
    if option.multiple:
        yield "repeatable"
    # Versions of click differ in how they spell "no default": None, False, 0, () or a sentinel.
    default = list(option.default) if isinstance(option.default, tuple) else option.default
    is_number = isinstance(default, int | float) and not (option.count or option.is_flag)
    if is_number or (isinstance(default, str | int | list) and default):
        yield f"default {default!r}"
    if option.envvar:
        yield f"from ${option.envvar}"


def command_facts(command, path):
    options = [one for one in command.params if isinstance(one, click.Option)]
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    required = [f"#{place}" for place, one in enumerate(arguments, 1) if one.required]
    required += sorted(max(one.opts, key=len) for one in options if one.required)
    yield path, described("command", required)
    for place, argument in enumerate(arguments, 1):
        count = "any number" if argument.nargs < 0 else argument.nargs
        yield f"{path} #{place}", f"{argument.human_readable_name}, takes {count}"
    for option in options:
        name = max(option.opts, key=len)
        yield f"{path} {name}", ", ".join(option_traits(option))
        for alias in {*option.opts, *option.secondary_opts} - {name}:
            yield f"{path} {alias}", f"{'same as' if alias in option.opts else 'undoes'} {name}"
        for choice in choices_of(option):
            yield f"{path} {name} {choice}", "choice"
    for name in command.context_settings.get("help_option_names", ()):
        yield f"{path} {name}", "flag"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_facts(subcommand, f"{path} {name}")


def signature_facts(function, path, kind):
    """Without annotations: no call depends on them, and their text varies with Python."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in variadic]
    yield path, described(kind, required)
    for place, parameter in enumerate(parameters, 1):
        passing = {
            parameter.POSITIONAL_ONLY: f"position {place}",
            parameter.POSITIONAL_OR_KEYWORD: f"position {place} or keyword",
            parameter.KEYWORD_ONLY: "keyword",
            parameter.VAR_POSITIONAL: "further positions",
            parameter.VAR_KEYWORD: "further keywords",
        }[parameter.kind]
        default = "" if parameter.default is parameter.empty else f", default {parameter.default!r}"
        yield f"{path}({parameter.name})", passing + default


def class_facts(cls, path):
    for base in cls.__mro__[1:]:
        is_public = base.__module__ == "builtins" or base.__name__ in voxwave.__all__
        if is_public and base not in (object, tuple, Warning, Exception, BaseException):
            yield f"{path} derives from {base.__name__}", "base class"
    if issubclass(cls, BaseException):
        yield path, "class"
    else:
        yield from signature_facts(cls, path, "class")
    ours = (base for base in cls.__mro__ if base.__module__.startswith("voxwave"))
    names = {name for base in ours for name in vars(base)}
    # What __init__ sets shows only on an instance.
    if cls in (voxwave.Array, voxwave.Table):
        names |= set(vars(cls([1.0] if cls is voxwave.Array else {"a": [1.0]})))
    for name in (name for name in names if not name.startswith("_") or name in PROTOCOLS):
        member = getattr(cls, name, None)
        if name in PROTOCOLS:
            yield f"{path}.{name}", "method"
        elif inspect.isfunction(member) or inspect.ismethod(member):
            yield from signature_facts(member, f"{path}.{name}", "method")
        else:
            yield f"{path}.{name}", "attribute"


def library_facts():
    for name in voxwave.__all__:
        value, path = getattr(voxwave, name), f"voxwave.{name}"
        if inspect.isclass(value):
            yield from class_facts(value, path)
        elif callable(value):
            yield from signature_facts(value, path, "function")
        else:
            yield path, "value"


def timings_facts():
    with tempfile.TemporaryDirectory() as folder:
        for log in "t.jsonl", "t.csv":
            line = f"convert -o out.npy --device cpu --timings {log}"
            voxwave_command(line, ROOT / "sample_data/matrices/load.npy", cwd=folder)
        (record,) = records(Path(folder, "t.jsonl"))
        columns = next(csv.reader(Path(folder, "t.csv").read_text().splitlines()))
    for name, value in record.items():
        yield f"timings JSON {name}", f"field, is {value}" if name == "schema" else "field"
        for part in value if isinstance(value, dict) else ():
            yield f"timings JSON {name}.{part}", "field"
    # Scripts cut columns out by their number, so a column's place matters too.
    for place, name in enumerate(columns, 1):
        yield f"timings CSV {name}", f"column {place}"


def current_surface():
    return dict([*command_facts(cli, "voxwave"), *library_facts(), *timings_facts()])


def documented(surface):
    """The facts whose names the manual shows, in code or in an example."""
    pages = "\n".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", pages, re.DOTALL))
    words = {*re.findall(r"[\w-]+", code), *re.findall(r"\w+", code)}

    def is_shown(word):
        # A keyword argument is named like its option.
        return word in words or f"--{word.replace('_', '-')}" in words or word in PROTOCOLS

    def is_required(name, fact):
        return re.search(r"#\d", name) or (fact.startswith("position") and "default" not in fact)

    def names_in(name):
        name = re.sub(r"#\d| derives from| JSON| CSV|:N$", " ", name)
        return re.findall(r"[\w-]+", name)[1:]

    return {
        name: fact
        for name, fact in surface.items()
        if all(map(is_shown, names_in(name.partition("(")[0] if is_required(name, fact) else name)))
    }


def pinned_surface(snapshot=SNAPSHOT):
    surface, owners = {}, []
    for line in snapshot.read_text().splitlines():
        if line.startswith("["):
            owners = line.strip("[]").split(", ")
        elif line.startswith("    "):
            rest, fact = line.strip().split(SEPARATOR, 1)
            rest = "" if rest == ITSELF else rest if rest[0] in "(." else f" {rest}"
            surface |= {owner + rest: fact for owner in owners}
    return surface


def as_text(surface):
    owners_of, sections = defaultdict(list), defaultdict(list)
    for name, fact in sorted(surface.items()):
        owner, rest = OWNER.fullmatch(name).groups()
        owners_of[f"    {rest.strip() or ITSELF}{SEPARATOR}{fact}\n"].append(owner)
    for line, owners in sorted(owners_of.items()):
        sections[", ".join(sorted(owners))].append(line)
    return HEADER + "".join(
        f"\n[{owners}]\n{''.join(lines)}" for owners, lines in sorted(sections.items())
    )


def breaks(pinned, current):
    return [
        f"BREAK: {name} was '{fact}', and is "
        + (f"now '{current[name]}'" if name in current else "gone")
        for name, fact in pinned.items()
        if current.get(name) != fact
    ]


def pin(current, snapshot=SNAPSHOT):
    pinned = pinned_surface(snapshot)
    snapshot.write_text(as_text(current | pinned))
    return sorted(current.keys() - pinned.keys())


@pytest.fixture(scope="module")
def current():
    return current_surface()


def test_nothing_pinned_is_removed_or_changed(current):
    if found := breaks(pinned_surface(), current):
        advice = f"This breaks users' scripts. If that is meant, edit {SNAPSHOT.name} by hand."
        pytest.fail("\n".join([*found, advice]), pytrace=False)


def test_everything_that_the_docs_show_is_pinned(current):
    if new := sorted(documented(current).keys() - pinned_surface().keys()):
        advice = f"If these are meant to be public, pin them with: {HOW_TO_ADD}"
        pytest.fail("\n".join([*(f"not pinned yet: {name}" for name in new), advice]), False)


def test_nothing_else_is_pinned():
    pinned = pinned_surface()
    assert pinned == documented(pinned)


def test_pinning_adds_and_hides_no_break(tmp_path):
    snapshot = tmp_path / "surface.txt"
    snapshot.write_text("[voxwave a, voxwave b]\n    --old -> flag\n")
    surface = {"voxwave a --old": "takes a value", "voxwave c --old": "flag"}
    assert pin(surface, snapshot) == ["voxwave c --old"]
    assert snapshot.read_text().endswith("[voxwave a, voxwave b, voxwave c]\n    --old -> flag\n")
    assert breaks(pinned_surface(snapshot), surface) == [
        "BREAK: voxwave a --old was 'flag', and is now 'takes a value'",
        "BREAK: voxwave b --old was 'flag', and is gone",
    ]


def test_a_new_option_or_parameter_is_a_break_only_if_it_is_required():
    def command(*options):
        return dict(command_facts(click.Command("run", params=list(options)), "run"))

    def function(definition):
        return dict(signature_facts(definition, "f", "function"))

    assert not breaks(command(), command(click.Option(["--new"])))
    assert breaks(command(), command(click.Option(["--new"], required=True)))
    assert not breaks(function(lambda x: x), function(lambda x, *, new=1: x))
    assert breaks(function(lambda x: x), function(lambda x, *, new: x))
    assert breaks(function(lambda x, y=1: x), function(lambda x, new=1, y=1: x))


if __name__ == "__main__":
    surface = current_surface()
    for added in pin(documented(surface)):
        print(f"pinned {added}")
    sys.exit("\n".join(breaks(pinned_surface(), surface)) or 0)
