"""From the names on a command line to pairs of input and output, checked before any work."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from voxwave.core.errors import FormatError, ParameterError, file_errors
from voxwave.formats.destination import STDOUT, is_stream, refuse_terminal
from voxwave.formats.inputs import STDIN, InputFile
from voxwave.formats.names import (
    INPUT_EXTENSIONS,
    OUTPUT_EXTENSIONS,
    extension_of,
    output_format,
    unknown_format,
)
from voxwave.formats.stacking import natural_key
from voxwave.formats.writing import PRINTABLE, check_compression

_FIELD = re.compile(r"\{\{|\}\}|\{([a-z_]+)\}")


@dataclass(frozen=True)
class Task:
    #: One input, or a sequence of them to stack.
    input: InputFile | tuple[InputFile, ...]
    output: str
    #: None keeps the input's.
    format: str | None

    @property
    def files(self) -> tuple[InputFile, ...]:
        return (self.input,) if isinstance(self.input, InputFile) else self.input

    @property
    def name(self) -> str:
        return self.files[0].name

    @property
    def label(self) -> str:
        """The input as messages name it."""
        more = f" and {len(self.files) - 1} more" if self.files[1:] else ""
        return ("stdin" if self.name == STDIN else self.name) + more

    def size(self) -> int:
        return sum(file.size() for file in self.files)


def list_inputs(
    names: Sequence[str], from_list: str | None = None, others: Sequence[str] = ()
) -> list[str]:
    """The named files, those in the list, and those of known types in any folder among them.

    ``others`` are the run's operands and its timings, which a folder does not stand for.
    """
    if [*names, from_list, *others].count(STDIN) > 1:
        raise ParameterError("stdin can be read only once; name - at most once")
    found, taken = [], set(map(os.path.abspath, others))
    for name in [*names, *(_read_list(from_list) if from_list else [])]:
        if name != STDIN and os.path.isdir(name):
            found += [one for one in _folder_contents(name) if os.path.abspath(one) not in taken]
        else:
            found.append(name)
    return found


def _read_list(name: str) -> list[str]:
    with file_errors(f"read the list {name}"):
        if name == STDIN:
            data = sys.stdin.buffer.read()
        else:
            with open(name, "rb") as file:
                data = file.read()
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell writes
        data = os.fsencode(data.decode("utf-16", errors="replace"))
    data = data.removeprefix(b"\xef\xbb\xbf")
    entries = data.split(b"\0") if b"\0" in data else data.splitlines()
    names = [_listed_name(os.fsdecode(entry)) for entry in entries if entry.strip()]
    return ["./-" if name == STDIN else name for name in names]


def _listed_name(line: str) -> str:
    """The line as it is, or else without the blanks and quotes that editors put around it."""
    tidy = line.strip().removeprefix('"').removesuffix('"')
    return tidy if not os.path.lexists(line) and os.path.lexists(tidy) else line


def _folder_contents(folder: str) -> list[str]:
    with file_errors(f"list the folder {folder}"), os.scandir(folder) as entries:
        names = [
            entry.path
            for entry in entries
            if extension_of(entry.name) in INPUT_EXTENSIONS
            and not entry.name.startswith(".")
            and not entry.is_dir()
        ]
    if not names:
        raise FormatError(f"{folder}: the folder holds no {', '.join(INPUT_EXTENSIONS)} files")
    return sorted(names)


def make_tasks(
    inputs: Sequence[str], output: str | None, format_name: str | None, compress: str, stack: bool
) -> list[Task]:
    groups: list[InputFile | tuple[InputFile, ...]] = [InputFile(name) for name in inputs]
    if stack and inputs:
        groups = [tuple(InputFile(name) for name in sorted(inputs, key=natural_key))]
    if output is None and len(groups) > 1:
        raise ParameterError(
            "several inputs need -o DIR/ or a template such as -o '{stem}_out.tif'"
        )
    if output == "":
        raise ParameterError("the output's name is empty")
    if output is None:
        refuse_terminal(STDOUT)
    tasks = []
    for group in groups:
        first = group if isinstance(group, InputFile) else group[0]
        name = _output_name(output or STDOUT, first.name, format_name)
        chosen = output_format(name, format_name)
        # A name that comes from the input's own says nothing new about the format.
        follows_input = _is_folder(output) or (output or "").endswith(("{name}", "{suffix}"))
        if chosen is None and not (is_stream(name) or follows_input):
            raise unknown_format(name)
        check_compression(compress, chosen)
        # Where the name does not tell, the destination refuses once the format is known.
        if (chosen or INPUT_EXTENSIONS.get(extension_of(first.name), "csv")) not in PRINTABLE:
            refuse_terminal(name)
        tasks.append(Task(group, name, chosen))
    return tasks


def _is_folder(output: str | None) -> bool:
    return (
        output is not None and output != STDOUT and (output.endswith("/") or os.path.isdir(output))
    )


def _output_name(output: str, input_name: str, format_name: str | None) -> str:
    path = PurePath(input_name)
    fields = {
        "stem": path.stem,
        "name": path.name,
        "suffix": path.suffix,
        "dir": str(path.parent),
        "parent": PurePath(os.path.abspath(input_name)).parent.name,
    }

    def field(name: str) -> str:
        if name not in fields:
            known = ", ".join(f"{{{one}}}" for one in fields)
            raise ParameterError(f"-o knows {known}, but not {{{name}}}; write {{{{ for a brace")
        if input_name == STDIN:
            raise ParameterError("stdin has no name to name the output after; give -o FILE")
        return fields[name]

    name = _FIELD.sub(lambda match: field(match[1]) if match[1] else match[0][0], output)
    if not _is_folder(name):
        return name
    extension = extension_of(input_name)
    wanted = output_format("", format_name) or INPUT_EXTENSIONS.get(extension)
    if wanted in (None, OUTPUT_EXTENSIONS.get(extension)):
        return os.path.join(name, field("name"))
    usual = next(ending for ending, kind in OUTPUT_EXTENSIONS.items() if kind == wanted)
    return os.path.join(name, field("stem") + usual)


def check_collisions(
    tasks: Sequence[Task], force: bool, log: str | None, operands: Sequence[str] = ()
) -> None:
    """Refuse outputs that would overwrite each other, an input, an operand, or the timings."""
    readers: dict[tuple[int, int], list[Task]] = {}
    shared = [InputFile(name) for name in operands]
    for task in tasks:
        for file in (*task.files, *shared):
            if status := file.status():
                readers.setdefault((status.st_dev, status.st_ino), []).append(task)

    def readers_of(name: str) -> list[Task]:
        status = None if is_stream(name) else InputFile(name).status()
        return readers.get((status.st_dev, status.st_ino), []) if status else []

    writers: dict[str, Task] = {}
    for task in tasks:
        path = task.output if is_stream(task.output) else os.path.realpath(task.output)
        if writers.setdefault(path, task) is not task and path != os.devnull:
            raise ParameterError(
                f"{writers[path].name} and {task.name} would both be written to {task.output}; "
                "use -o DIR/, or a template such as -o 'out/{parent}_{stem}.tif'"
            )
        for reader in readers_of(task.output):
            if reader is not task:
                raise ParameterError(
                    f"{task.output} is an input, and also the output for {task.name}; "
                    "write to another folder"
                )
            if not force:
                raise ParameterError(f"{task.output} is also the input; --force replaces it")
    if log and not is_stream(log) and (os.path.realpath(log) in writers or readers_of(log)):
        raise ParameterError(f"--timings {log} is also an input or an output; choose another file")
