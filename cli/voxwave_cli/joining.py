"""``--join``, under which the inputs after the first are operands of its step."""

from pathlib import PurePath
from typing import Any

import click

from voxwave_cli.call import current_call
from voxwave_cli.operands import given
from voxwave_cli.options import READING
from voxwave_cli.step_command import StepCommand


class JoiningCommand(StepCommand):
    """Its function gets the names of all inputs in place of the flag."""

    def _run(self, **options: Any) -> None:
        if options["join"]:
            from voxwave.engine.batch.pairs import list_inputs, without_earlier_result

            call = current_call()
            listing = options["from_list"]
            logs = [one for one in [options["timings"]] if one and one != "-"]
            # Nothing tells an earlier run's table from a recording.
            names = without_earlier_result(
                list_inputs(options["inputs"], call.warning, listing, logs),
                options["output"],
                lambda _: options["force"] or options["skip_existing"],
            )
            if len(names) < 2:
                raise click.UsageError("--join needs at least two inputs")
            call.operand_names.extend([*names[1:], *filter(None, [listing])])
            options |= {"inputs": (names[0],), "from_list": None, "join": names}
        super()._run(**options)


def joined_tables(names: list[str] | bool) -> dict[str, Any]:
    """Return the step's fields for these inputs, which are all read alike."""
    from voxwave.io.input_file import InputFile
    from voxwave.io.operands import FileOperand
    from voxwave.io.read_options import ReadOptions

    if isinstance(names, bool):
        if names:
            raise click.UsageError("a chain takes one input at a time; pipe interp --join into it")
        return {}
    options = {name: given(name) for name in READING if given(name) is not None}
    reading = ReadOptions.parse(**options, first_column="always")
    paths = [PurePath("stdin" if name == "-" else name) for name in names]
    stems = [path.stem for path in paths]
    if len(set(stems)) < len(stems):
        stems = [f"{path.parent.name}_{path.stem}".removeprefix("_") for path in paths]
    if len(set(stems)) < len(stems):
        stems = [f"{stem}{number}" for number, stem in enumerate(stems, 1)]
    return {
        "join": tuple(FileOperand(InputFile(name), reading) for name in names[1:]),
        "table_names": tuple(stems),
    }
