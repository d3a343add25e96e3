"""Refusing a run in which one file would overwrite another that matters."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import PurePath

from voxwave.core.errors import ParameterError, VoxwaveError
from voxwave.engine.batch.pairs import FilePair
from voxwave.io.input_file import InputFile
from voxwave.io.publish.destination import is_stream
from voxwave.io.publish.replacing import check_replaceable
from voxwave.io.registry import split_extension


def check_collisions(
    pairs: Sequence[FilePair],
    force: bool,
    log: str | None,
    operands: Sequence[str] = (),
    is_skipped: Callable[[FilePair], bool] = lambda _: False,
) -> None:
    """Outputs and previews may not overwrite each other, an input, an operand, or the timings.

    Nor may they replace a file that holds several arrays, without ``force``.
    """
    readers: dict[tuple[int, int], list[FilePair]] = {}
    shared = [InputFile(name) for name in operands]
    # Replacing a store removes all that lies in it.
    outputs = [(pair.output, pair.format) for pair in pairs]
    outputs += [(side.name, side.format) for pair in pairs for side in pair.side_outputs]
    stores = {
        os.path.realpath(name)
        for name, chosen in outputs
        if (chosen and chosen.is_store) or os.path.isdir(name)
    }

    written = [name for pair in pairs for name in (*pair.outputs, pair.preview) if name]
    replaces = any(map(os.path.isfile, [*written, *([log] if log else [])]))

    companions = cache(_companions)

    def around(name: str) -> list[str]:
        parents = PurePath(os.path.realpath(name)).parents if stores else ()
        return [folder for folder in map(str, parents) if folder in stores]

    for pair in pairs:
        for file in (*pair.files, *shared, *(one.file for _, one in pair.operands)):
            others = [*around(file.name), *(companions(file) if replaces else ())]
            for one in (file, *map(InputFile, others)):
                if status := one.status():
                    readers.setdefault((status.st_dev, status.st_ino), []).append(pair)

    reads_stores = any(file.store for pair in pairs for file in (*pair.files, *shared))

    def readers_of(name: str) -> list[FilePair]:
        """Return the readers of this file, or of a store that it is a part of."""
        if is_stream(name) or not os.path.exists(name):
            return []
        wholes = (name, *map(str, PurePath(os.path.realpath(name)).parents if reads_stores else ()))
        found = filter(None, (InputFile(whole).status() for whole in wholes))
        return [pair for one in found for pair in readers.get((one.st_dev, one.st_ino), [])]

    writers: dict[str, FilePair] = {}
    targets = [
        *(("-o", pair.output, pair) for n, pair in enumerate(pairs) if not (n and pair.is_joined)),
        *((side.template.option, side.name, pair) for pair in pairs for side in pair.side_outputs),
        *(("--preview", pair.preview, pair) for pair in pairs if pair.preview),
    ]
    for option, name, pair in targets:
        path = name if is_stream(name) else os.path.realpath(name)
        if path in writers and path != os.devnull:
            ending = split_extension(name)[1] or ".tif"
            is_namesake = os.path.basename(writers[path].name) == os.path.basename(pair.name)
            folder = "" if is_namesake else "DIR/, or "
            raise ParameterError(
                f"two results of {pair.name} would both be written to {name}"
                if writers[path] is pair
                else f"{writers[path].name} and {pair.name} would both be written to {name}; "
                f"give {option} {folder}a template such as 'out/{{parent}}_{{stem}}{ending}' "
                f"or 'out/{{dir}}/{{stem}}{ending}'"
            )
        writers[path] = pair
        own_readers = readers_of(name)
        for reader in own_readers:
            if reader is not pair or option == "--preview" or (option == "-o" and pair.is_joined):
                raise ParameterError(
                    f"{name} is an input, and also the output for {pair.name}; "
                    "write to another folder"
                )
        if not is_skipped(pair):
            check_replaceable(name, force, is_input=bool(own_readers))
        if own_readers and not force:
            raise ParameterError(f"{name} is also the input; --force replaces it")
    logs = [log] if log and not is_stream(log) else []
    if any(os.path.realpath(name) in writers or readers_of(name) for name in logs):
        raise ParameterError(f"--timings {log} is also an input or an output; choose another file")
    for name in (*writers, *logs):
        if not is_stream(name) and (replaced := around(name)):
            raise ParameterError(f"{name} lies in the output {replaced[0]}; choose another place")


def _companions(file: InputFile) -> Sequence[str]:
    with suppress(VoxwaveError, OSError):  # a bad input is reported when its turn comes
        if os.path.isfile(file.name) and not is_stream(file.name):
            return file.format().companions(file.name)
    return ()
