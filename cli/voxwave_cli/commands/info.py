from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from voxwave.core.errors import VoxwaveError, errors_about, strict_error
from voxwave.core.regions import format_shape
from voxwave_cli.call import current_call, printable
from voxwave_cli.options import (
    PATH,
    index_base_option,
    message_options,
    preview_option,
    reading_options,
)
from voxwave_cli.painter import load_painter

if TYPE_CHECKING:
    from voxwave.core.columns import Column
    from voxwave.core.coordinates import Axis
    from voxwave.io.contract import Source
    from voxwave.io.input_file import InputFile
    from voxwave.io.read_options import ReadOptions


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@preview_option
@reading_options
@index_base_option
@message_options
def info(files: Sequence[str], as_json: bool, preview: str | None, **reading: Any) -> None:
    """Show each file's shape, type, axes, spacing and ranges.

    \b
    Examples:
      voxwave info sample_data/
      voxwave info --json sample_data/beads.tif
      voxwave info sample_data/cells.ome.tif --preview cells.png
    """
    import json
    import os
    from contextlib import closing

    from voxwave.engine.batch.collisions import check_collisions
    from voxwave.engine.batch.pairs import list_inputs, make_pairs
    from voxwave.engine.run.pictures import Scene, previewing
    from voxwave.io.opening import known_format
    from voxwave.io.read_options import ReadOptions

    # A scale is shown and not applied, so one that cannot be applied is no obstacle.
    reading["unscale"] = bool(reading["unscale"])
    call = current_call()
    options = ReadOptions.parse(**reading, nodata_as_nan=False)
    pairs = make_pairs(
        list_inputs(files, call.warning, known=known_format(options)), os.devnull, preview=preview
    )
    check_collisions(pairs, force=False, log=None)
    if preview == "-":
        raise click.UsageError("info prints to stdout, so --preview needs a file")
    painter = None if preview is None else load_painter()
    call.before_work()
    for pair in pairs:
        try:
            with (
                errors_about(pair.name),
                closing(pair.files[0]) as file,
                _opened(file, options) as source,
            ):
                if source.warnings and call.is_strict:
                    raise strict_error(source.warnings)
                for warning in source.warnings:
                    call.warning(f"{pair.name}: {warning}")
                facts = _facts(pair.name, source)
                click.echo(json.dumps(facts) if as_json else _as_text(facts), call.out)
                if painter:
                    with previewing(painter, pair.preview, Scene(pair.label, source)):
                        pass
        except VoxwaveError as error:
            call.error(error)


def _opened(file: "InputFile", options: "ReadOptions") -> "Source":
    """Open a file, or the first of its arrays if it holds several."""
    from dataclasses import replace

    from voxwave.io.cache import SegmentCache
    from voxwave.io.contract import SeveralArrays
    from voxwave.io.opening import open_source

    try:
        return open_source(file, options, SegmentCache())
    except SeveralArrays as several:
        if options.select is not None:
            raise
        return _opened(file, replace(options, select=next(iter(several.contents))))


def _facts(name: str, source: "Source") -> dict[str, Any]:
    import math

    description = source.description
    metadata = source.description.metadata
    facts: dict[str, Any] = {
        "file": name,
        "format": source.format.name,
        "shape": list(description.shape),
        "dtype": str(description.dtype),
        "axes": description.axes,
        "spacing": {axis: step._asdict() for axis, step in description.named_spacing.items()},
        "dimensions": list(
            map(_axis_facts, description.names, description.dimensions, description.shape)
        ),
        "kind": metadata.kind.value,
    }
    facts |= {key: text for key, text in (("name", metadata.name), ("unit", metadata.unit)) if text}
    if source.matrix:
        facts |= {"entries": source.matrix.nnz, "row_lengths": _spread(source.matrix.indptr)}
    if source.chunks:
        facts["chunks"] = list(source.chunks)
    facts |= source.format.facts(description)
    if metadata.table:
        coordinate = description.coordinate(0)
        facts |= {
            "columns": list(metadata.channel_names),
            "coordinate": coordinate and (coordinate.name or str(coordinate.place)),
            "evenly_spaced": coordinate and coordinate.is_even,
            "text_columns": [column.name or str(column.place) for column in metadata.table.text],
        }
    elif metadata.channel_names:
        facts["channel_names"] = list(metadata.channel_names)
    if metadata.encoding and (step := description.spacing[0] if description.shape else None):
        facts |= {"encoding": metadata.encoding, "sample_rate": round(1 / step.value, 6)}
    if metadata.nodata is not None:  # JSON has no NaN
        facts["nodata"] = (
            metadata.nodata if math.isfinite(metadata.nodata) else str(metadata.nodata)
        )
    if metadata.scalings:
        facts["scaling"] = [one._asdict() for one in metadata.scalings]
    if source.contents:
        facts |= {"selected": source.selected, "series": source.contents}
    return facts


def _axis_facts(letter: str, axis: "Axis", length: int) -> dict[str, Any]:
    from voxwave.core.coordinates import Grid

    own = axis.coordinate
    facts: dict[str, Any] = {"axis": letter, "name": axis.name}
    if isinstance(own, Grid):
        first, last = (float(f"{end:.12g}") for end in own.at([0, length - 1]))
        facts |= {"first": first, "last": last, "unit": own.unit, "even": True}
        facts["reference"] = str(own.reference or "")
    elif own and (ends := own.between_rows([0, length - 1]) if length else None):
        first, last = _as_json(ends.as_dates())
        facts |= {"name": axis.name or own.name, "first": first, "last": last}
        if own.calendar:
            facts["calendar"] = own.calendar.name
        else:
            facts["unit"] = own.unit or str(dict(own.attributes).get("units", ""))
        if own.values.dtype.kind in "iufmM":
            facts["even"] = own.is_even
    return {key: value for key, value in facts.items() if value != ""}


def _as_json(column: "Column") -> list[Any]:
    """Return its values as numbers, or as ISO 8601 in their own zone."""
    import numpy as np

    from voxwave.core.zones import offset_text

    values = column.values
    if values.dtype.kind == "m":
        return [str(one) for one in values.astype("m8[us]").tolist()]
    if values.dtype.kind == "M":
        if column.utc_offset is None or np.isnat(values).any():
            return list(np.datetime_as_string(values, "auto").tolist())
        offsets = ((column.local - values) // np.timedelta64(1, "m")).tolist()
        dates = np.datetime_as_string(column.local, "auto", "UTC")
        return [
            (date.removesuffix("Z") if "T" in date else f"{date}T00:00") + offset_text(offset)
            for date, offset in zip(dates.tolist(), offsets, strict=True)
        ]
    if values.dtype.kind == "f":  # by their shortest digits; and JSON has no NaN
        return [float(str(one)) if np.isfinite(one) else str(one) for one in values]
    return [one if isinstance(one, int) else str(one) for one in values.tolist()]


def _axis_text(facts: dict[str, Any]) -> str:
    name = facts.get("name", "")
    if "first" not in facts:
        return str(name)
    ends = (facts["first"], facts["last"])
    first, last = (f"{end:.10g}" if isinstance(end, float) else end for end in ends)
    calendar = facts.get("calendar", "standard")
    remarks = [
        facts.get("reference", ""),
        "" if calendar == "standard" else f"{calendar} calendar",
        "" if facts.get("even", True) else "uneven",
    ]
    text = f"{first} to {last} {facts.get('unit', '')}".rstrip()
    if any(remarks):
        text += f" ({', '.join(filter(None, remarks))})"
    return f"{name}: {text}" if name else text


def _spread(offsets: Any) -> dict[str, float]:
    import numpy as np

    lengths = np.diff(offsets)
    summaries: dict[str, Any] = {"min": np.min, "median": np.median, "mean": np.mean, "max": np.max}
    spread = {name: find(lengths).item() if len(lengths) else 0 for name, find in summaries.items()}
    return spread | {"empty": int(np.count_nonzero(lengths == 0))}


def _listed(names: Sequence[str], most: int = 24) -> str:
    more = f", and {len(names) - most} more (--json lists all)" if names[most:] else ""
    return ", ".join(names[:most]) + more


def _as_text(facts: dict[str, Any]) -> str:
    steps = (f"{axis}={s['value']:g}{s['unit']}" for axis, s in facts["spacing"].items())
    kind = "" if facts["kind"] == "measurement" else facts["kind"]
    unit = f"in {facts['unit']}" if "unit" in facts else ""
    values = filter(None, (facts.get("name", ""), unit, kind))
    rows = {
        "format": facts["format"] + (f" ({facts['dialect']})" if "dialect" in facts else ""),
        "shape": format_shape(facts["shape"]),
        "dtype": facts["dtype"],
        "chunks": format_shape(facts["chunks"]) if "chunks" in facts else "",
        "entries": str(facts.get("entries", "")),
        "per row": ", ".join(
            f"{k} {round(v, 2):.10g}" for k, v in facts.get("row_lengths", {}).items()
        ),
        "axes": facts["axes"] + (" (unlabelled)" if set(facts["axes"]) == {"Q"} else ""),
        "spacing": ",".join(steps) or "unknown",
        "values": ", ".join(values),
        "channels": _listed(facts.get("channel_names", ())),
        "series": _listed(facts.get("columns", ())),
        "text": _listed(facts.get("text_columns", ())),
        "sound": f"{facts['sample_rate']:g} Hz, {facts['encoding']}" if "encoding" in facts else "",
        "nodata": str(facts.get("nodata", "")),
        "scaling": "; ".join(
            "{scale:g} x + {offset:g}".format(**one).replace("+ -", "- ")
            for one in facts.get("scaling", ())
        ),
    }
    ranges = [(one["axis"], _axis_text(one)) for one in facts["dimensions"]]
    shown_rows = [*rows.items(), *ranges]
    lines = [facts["file"], *(f"  {key:<9}{value}" for key, value in shown_rows if value)]
    for key, summary in facts.get("series", {}).items():
        shown = "  (shown above)" if key == facts["selected"] else ""
        lines.append(f"  --select {key}: {summary}{shown}")
    return "\n".join(map(printable, lines))
