"""From the names on a command line to pairs of input and output, checked before any work."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from voxwave.core.errors import FormatError, ParameterError, file_errors
from voxwave.core.step import Step
from voxwave.core.units import canonical_unit
from voxwave.engine.batch.templates import (
    OutputTemplate,
    TemplatedOperand,
    is_folder,
    is_one_file,
    output_name,
    preview_name,
)
from voxwave.io import registry
from voxwave.io.contract import Format, StoreFormat
from voxwave.io.input_file import STDIN, InputFile
from voxwave.io.operands import FileOperand
from voxwave.io.publish.destination import STDOUT, is_stream, refuse_terminal
from voxwave.io.views.stack_order import natural_key, stack_order
from voxwave.io.write_options import WriteOptions
from voxwave.io.writing import check_write_options
from voxwave.system.session import current_session


class SideOutput(NamedTuple):
    """A further file that is written for an input, and published with its output."""

    template: OutputTemplate
    name: str
    #: None keeps the input's.
    format: Format | None


@dataclass(frozen=True)
class FilePair:
    #: One input, or a sequence of them to stack.
    input: InputFile | tuple[InputFile, ...]
    output: str
    #: None keeps the input's.
    format: Format | None
    #: Where a picture of the result goes.
    preview: str | None = None
    #: The file that each templated operand stands for.
    operands: tuple[tuple[TemplatedOperand, FileOperand], ...] = ()
    #: Whether the output is one table that all inputs share, so that its rows go to its record.
    is_joined: bool = False
    side_outputs: tuple[SideOutput, ...] = ()

    @property
    def outputs(self) -> list[str]:
        """Return the names of all its results, the main one last."""
        return [*(side.name for side in self.side_outputs), self.output]

    @property
    def files(self) -> tuple[InputFile, ...]:
        return (self.input,) if isinstance(self.input, InputFile) else self.input

    @property
    def name(self) -> str:
        return self.files[0].name

    @property
    def label(self) -> str:
        """Return the input as messages name it."""
        more = f" and {len(self.files) - 1} more" if len(self.files) > 1 else ""
        return self.files[0].label + more

    def size(self) -> int:
        return sum(file.size() for file in self.files)


class _Listed(str):
    """A name from a list or a folder, which might as well have held several."""


class _InFolder(_Listed):
    """Nobody chose its place among the others."""


def list_inputs(
    names: Sequence[str],
    warn: Callable[[str], None],
    from_list: str | None = None,
    others: Sequence[str] = (),
    known: Format | None = None,
) -> list[str]:
    """Return the named files, those in the list, and those of known types in named folders.

    ``others`` are the run's operands and its timings, which a folder does not stand for.
    With a ``known`` format, it stands only for files of that.
    """
    if [*names, from_list, *others].count(STDIN) > 1:
        raise ParameterError("stdin can be read only once; name - at most once")
    found: list[str] = []
    taken = set(map(os.path.abspath, others))
    for name in [*names, *(_read_list(from_list) if from_list else [])]:
        if name != STDIN and os.path.isdir(name) and not registry.store_at(name):
            found += [
                _InFolder(one)
                for one in _folder_contents(name, warn, known)
                if os.path.abspath(one) not in taken
            ]
        elif found and canonical_unit(name) and not os.path.exists(name):
            raise ParameterError(f"there is no file {name}; a unit takes no space, as in 2{name}")
        else:
            found.append(name)
    return found


def without_earlier_result(
    names: Sequence[str], output: str | None, is_result: Callable[[str], bool]
) -> list[str]:
    """A folder's table may lie in it. Any other file of that name stays an input, and is safe."""
    path = output and os.path.abspath(output)
    return [
        name
        for name in names
        if not (isinstance(name, _InFolder) and os.path.abspath(name) == path and is_result(name))
    ]


def _read_list(name: str) -> list[str]:
    with (
        file_errors(f"read the list {name}"),
        open(os.dup(current_session().stdin) if name == STDIN else name, "rb") as file,
    ):
        data = file.read()
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell writes
        data = os.fsencode(data.decode("utf-16", errors="replace"))
    data = data.removeprefix(b"\xef\xbb\xbf")
    entries = data.split(b"\0") if b"\0" in data else data.splitlines()
    names = [_listed_name(os.fsdecode(entry)) for entry in entries if entry.strip()]
    return [_Listed("./-" if name == STDIN else name) for name in names]


def _listed_name(line: str) -> str:
    """Return the line as it is, or else without the blanks and quotes that editors add."""
    tidy = line.strip().removeprefix('"').removesuffix('"')
    return tidy if not os.path.lexists(line) and os.path.lexists(tidy) else line


def _folder_contents(folder: str, warn: Callable[[str], None], known: Format | None) -> list[str]:
    names = []
    usable = [known] if known else [one for one in registry.all_formats() if not one.needs_layout]
    readable = [extension for one in usable for extension in registry.in_folders(one)]
    # These fail in their turn, since a batch that passed over them would seem to be whole.
    extensions = {*readable, *(() if known else registry.FOREIGN_EXTENSIONS)}
    with file_errors(f"list the folder {folder}"), os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if registry.extension_of(entry.name) not in extensions or entry.name.startswith("."):
                continue
            if not entry.is_file() and is_stream(entry.path):  # nobody may ever write to it
                warn(f"{entry.path}: skipped, since it is a pipe or a device; name it to read it")
            elif not entry.is_dir() or registry.store_at(entry.path):
                names.append(entry.path)
    if not names and isinstance(named := registry.format_of_extension(folder), StoreFormat):
        documents = f"{', '.join(named.documents[:-1])} or {named.documents[-1]}"
        raise FormatError(f"{folder}: the store has no {documents}; copy it again")
    if not names:
        raise FormatError(f"{folder}: the folder holds no {', '.join(readable)} files")
    # Previews that a call left beside its inputs are no inputs when it is run again.
    return [name for name in names if not _is_preview(name)] or names


def _is_preview(name: str) -> bool:
    named = registry.format_of_extension(name)
    return named is not None and named.is_preview(name)


def _stacking_order(inputs: Sequence[str]) -> list[str]:
    def folder_of(name: str) -> str | None:
        return os.path.dirname(name) if isinstance(name, _InFolder) else None

    given: list[str] = []
    for folder, group in groupby(inputs, folder_of):
        names = list(group)
        given += names if folder is None else sorted(names, key=natural_key)
    return stack_order(given)


def make_pairs(
    inputs: Sequence[str],
    output: str | None,
    format_name: str | None = None,
    writing: WriteOptions | None = None,
    stack: bool = False,
    steps: Sequence[Step] = (),
    preview: str | None = None,
    known: Format | None = None,
) -> list[FilePair]:
    gives_rows = any(step.gives_rows for step in steps)
    templated = [
        one for step in steps for one in step.operands if isinstance(one, TemplatedOperand)
    ]
    groups: list[InputFile | tuple[InputFile, ...]] = [InputFile(str(name)) for name in inputs]
    if stack and inputs:
        groups = [tuple(InputFile(str(name)) for name in _stacking_order(inputs))]
    if output is None and len(groups) > 1 and not gives_rows:
        raise ParameterError(
            "several inputs need -o DIR/ or a template such as -o '{stem}_out.tif'"
        )
    # A script that reads the table must find the same columns, however many files there were.
    is_batch = not stack and (len(inputs) > 1 or any(isinstance(one, _Listed) for one in inputs))
    is_shared = gives_rows and is_batch and is_one_file(output or STDOUT)
    if output == "":
        raise ParameterError("the output's name is empty")
    if output is None and not gives_rows:
        refuse_terminal(STDOUT)
    sides = [one for step in steps for one in step.side_results if isinstance(one, OutputTemplate)]
    pairs = []
    for group in groups:
        first = (group if isinstance(group, InputFile) else group[0]).name
        usual = registry.usual_format("table") if gives_rows else None
        name, chosen = _named(output or STDOUT, format_name, first, known, usual)
        if chosen and gives_rows and not chosen.holds_series:
            raise ParameterError(f"the result is a table, so write .csv, .tsv or .npy, not {name}")
        if chosen and writing:
            check_write_options(writing, chosen, name)
        # Where the name does not tell, the destination refuses once the format is known.
        likely = chosen or registry.input_extensions().get(registry.extension_of(first))
        if likely and not likely.is_text:
            refuse_terminal(name)
        picture = None if preview is None else preview_name(preview, first)
        operands = tuple((one, one.for_input(first)) for one in templated)
        is_joined = is_shared and bool(chosen and chosen.holds_columns)
        side_outputs = tuple(_side_output(one, first, known) for one in sides)
        pairs.append(FilePair(group, name, chosen, picture, operands, is_joined, side_outputs))
    return pairs


def _named(
    template: str, format_name: str | None, first: str, known: Format | None, usual: Format | None
) -> tuple[str, Format | None]:
    """Return the name of an output for an input, and its format unless that is the input's."""
    usual = registry.output_format("", format_name) or usual
    stand_in = registry.usual_format("array") if known and not known.is_written_back else known
    name = output_name(template, first, usual or stand_in)
    # A name that comes from the input's own says nothing new about the format.
    follows_input = is_folder(template) or template.endswith(("{name}", "{suffix}"))
    chosen = registry.output_format(name, format_name)
    if chosen is None and not (is_stream(name) or follows_input):
        raise registry.unknown_format(name)
    return name, chosen or usual


def _side_output(template: OutputTemplate, first: str, known: Format | None) -> SideOutput:
    usual = registry.usual_format("table") if template.is_table else None
    name, chosen = _named(template.template, template.format_name, first, known, usual)
    if not name or is_stream(name):
        raise ParameterError(f"{template.option} needs a file, which {name or 'that'} is not")
    if chosen:
        check_write_options(template.writing, chosen, name)
    return SideOutput(template, name, chosen)
