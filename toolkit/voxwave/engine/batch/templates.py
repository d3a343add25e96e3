"""From an input's name to those of its output, its preview and its own operands."""

import os
import re
from dataclasses import dataclass
from pathlib import PurePath

from voxwave.core.errors import ParameterError
from voxwave.core.inputs import Input, Opener, Operand
from voxwave.io.contract import Format
from voxwave.io.input_file import STDIN, InputFile
from voxwave.io.operands import FileOperand
from voxwave.io.publish.destination import STDOUT, is_stream, refuse_terminal
from voxwave.io.read_options import ReadOptions
from voxwave.io.registry import (
    extension_of,
    format_of_extension,
    input_extensions,
    split_extension,
    store_at,
)
from voxwave.io.write_options import WriteOptions

_FIELD = re.compile(r"\{\{|\}\}|\{([a-z_]+)\}")


@dataclass(frozen=True)
class TemplatedOperand(Operand):
    """Another file for each input."""

    template: str
    options: ReadOptions

    def for_input(self, name: str) -> FileOperand:
        return FileOperand(InputFile(_filled("a template", self.template, name)), self.options)

    def open(self, opener: Opener) -> Input:
        raise NotImplementedError("each pair has its own")


@dataclass(frozen=True)
class OutputTemplate:
    """The name of a side result that goes to a file: a template, and how to write it."""

    template: str
    format_name: str | None
    writing: WriteOptions
    #: What gave it, as messages name that.
    option: str
    #: Whether it is a table, so that a folder does not stand for the input's format.
    is_table: bool = False


def is_folder(output: str | None) -> bool:
    """Whether outputs go into it. A store is an output itself."""
    if (
        output is None
        or output == STDOUT
        or ((named := format_of_extension(output)) and named.is_store)
    ):
        return False
    return output.endswith("/") or (os.path.isdir(output) and not store_at(output))


def is_one_file(output: str) -> bool:
    """Whether it is the same for all inputs."""
    return not is_folder(output) and not any(field[1] for field in _FIELD.finditer(output))


def output_name(template: str, input_name: str, wanted: Format | None) -> str:
    name = _filled("-o", template, input_name)
    if not is_folder(name):
        return name
    wanted = wanted or store_at(input_name) or input_extensions().get(extension_of(input_name))
    if wanted is None or wanted is format_of_extension(input_name):
        return os.path.join(name, _filled("-o", "{name}", input_name))
    return os.path.join(name, _filled("-o", "{stem}", input_name) + wanted.extensions[0])


def preview_name(template: str, input_name: str) -> str:
    name = _filled("--preview", template, input_name)
    if is_folder(name):
        return os.path.join(name, _filled("--preview", "{stem}.png", input_name))
    if extension_of(name) != ".png" and not is_stream(name):
        raise ParameterError(f"a preview is a PNG file, so end its name in .png, unlike {name!r}")
    refuse_terminal(name)
    return name


def _filled(option: str, template: str, input_name: str) -> str:
    path = PurePath(input_name)
    stem, suffix = split_extension(path.name)
    fields = {
        "stem": stem,
        "name": path.name,
        "suffix": suffix,
        "dir": str(path.parent),
        "parent": PurePath(os.path.abspath(input_name)).parent.name,
    }

    def field(name: str) -> str:
        if name not in fields:
            known = ", ".join(f"{{{one}}}" for one in fields)
            raise ParameterError(
                f"a template knows {known}, but not {{{name}}}; write {{{{ for a brace"
            )
        if input_name == STDIN:
            raise ParameterError(f"stdin has no name to name the output after; give {option} FILE")
        return fields[name]

    return _FIELD.sub(lambda match: field(match[1]) if match[1] else match[0][0], template)
