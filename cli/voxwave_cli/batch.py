"""From a command's steps and its options about files to a batch for the engine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from voxwave.core.inputs import Operand
from voxwave.core.step import Step, steps_before_writing
from voxwave.core.units import parse_bytes
from voxwave.engine.batch.collisions import check_collisions
from voxwave.engine.batch.job import Batch
from voxwave.engine.batch.joining import is_joined_table
from voxwave.engine.batch.pairs import FilePair, list_inputs, make_pairs, without_earlier_result
from voxwave.engine.batch.templates import is_folder
from voxwave.engine.run.timings import STDERR
from voxwave.io.opening import known_format
from voxwave.io.read_options import CopyTarget, ReadOptions
from voxwave.io.registry import output_format
from voxwave.io.write_options import WriteOptions
from voxwave.ops.shared.cast import Cast
from voxwave.ops.shared.unmarked_cast import UnmarkedCast
from voxwave_cli.call import current_call
from voxwave_cli.options import READING
from voxwave_cli.painter import load_painter

#: The options about files, by their parameters' names.
Options = dict[str, Any]


def make_batch(
    command: str, steps: Sequence[Step], given: Options, stand_in: Operand | None
) -> Batch:
    call = current_call()
    listing = given["from_list"]
    timings = given["timings"]
    preview = given["preview"]
    if not given["inputs"] and not listing:
        raise click.UsageError("name at least one INPUT: a file, a folder, or - for stdin")
    steps = _fitted_to_output(steps, given["output"], given["format_name"])
    reading = ReadOptions.parse(
        **{name: given[name] for name in READING if name in given},
        first_column=next((step.first_column for step in steps if step.first_column), None),
    )
    if steps and steps[0].takes_matrix:
        reading = replace(reading, wants_matrix=True)
    writing = WriteOptions.parse(
        given["compress"],
        given.get("order", "C"),
        given["chunks"],
        given["levels"],
        given["downsample"],
        given["dialect"],
    )
    limit = None if given["memory"] is None else parse_bytes(given["memory"])
    others = [*call.operand_names, *([timings] if timings and timings != STDERR else [])]
    names = (
        given["inputs"]
        if stand_in
        else list_inputs(given["inputs"], call.warning, listing, others, known_format(reading))
    )
    if steps and steps[-1].gives_rows:
        names = without_earlier_result(
            names, given["output"], lambda name: given["force"] or is_joined_table(name)
        )
    pairs = make_pairs(
        names,
        given["output"],
        given["format_name"],
        writing,
        given.get("stack", False),
        steps,
        preview,
        known_format(reading),
    )
    steps = _knowing_axis_order(steps, pairs)
    if command == "convert" and pairs:
        reading = _for_copying(reading, steps, pairs)
    if all(pair.format and not pair.format.holds_nodata for pair in pairs):
        steps = _without_last_marker(steps)
    batch = Batch(
        pairs,
        steps,
        reading,
        writing,
        limit,
        given["skip_existing"],
        None,
        call.is_strict,
        stand_in,
    )
    also_read = [*call.operand_names, *filter(None, [listing])]
    check_collisions(pairs, given["force"], timings, also_read, batch.is_skipped)
    return batch if preview is None or not pairs else replace(batch, painter=load_painter())


def _for_copying(
    reading: ReadOptions, steps: Sequence[Step], pairs: Sequence[FilePair]
) -> ReadOptions:
    """Return options that keep stored values, where the outputs can declare what they mean."""
    chosen = pairs[0].format
    if any(pair.format is not chosen for pair in pairs):
        return reading
    target = CopyTarget(chosen.name if chosen else None, pairs[0].output)
    if Cast("bool") in steps:  # A mask has neither a marker nor a scale.
        return reading
    changes_type = any(step != Cast("same") for step in steps)
    unscale = True if changes_type and reading.unscale is None else reading.unscale
    return replace(reading, nodata_as_nan=False, unscale=unscale, copied_to=target)


def _knowing_axis_order(steps: Sequence[Step], pairs: Sequence[FilePair]) -> Sequence[Step]:
    order = max((pair.format.axis_order for pair in pairs if pair.format), key=len, default="")
    if not order:
        return steps
    from voxwave.ops.convert.step import Figure
    from voxwave.ops.convert.transposing import Transpose

    last = next((one for one in reversed(steps) if not isinstance(one, Cast | Figure)), None)
    if not isinstance(last, Transpose):
        return steps
    return [replace(last, stored_order=order) if one is last else one for one in steps]


def _without_last_marker(steps: Sequence[Step]) -> Sequence[Step]:
    if steps and isinstance(last := steps[-1], Cast):
        return [*steps[:-1], UnmarkedCast(last.dtype)]
    return steps


def _fitted_to_output(
    steps: Sequence[Step], output: str | None, format_name: str | None
) -> list[Step]:
    named = output_format("" if is_folder(output) else output or "", format_name)
    fitted = list(steps)
    if own := [number for number, step in enumerate(steps) if not isinstance(step, Cast)]:
        fitted[own[-1]] = steps[own[-1]].written_as(named.holds_columns if named else None)
    if any(step.gives_rows for step in fitted[:-1]):
        raise click.UsageError(
            "a step that gives a table must be the last, so no --do can follow it"
            if any(step.gives_rows for step in fitted[: own[-1]])
            else "the result is a table, which takes no --dtype"
        )
    return [*fitted, *steps_before_writing(fitted)]
