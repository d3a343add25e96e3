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
    from voxwave.formats.base import Source
    from voxwave.formats.inputs import InputFile
    from voxwave.formats.opening import ReadOptions


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@preview_option
@reading_options
@index_base_option
@message_options
def info(files: Sequence[str], as_json: bool, preview: str | None, **reading: Any) -> None:
    """Show each file's shape, type, axes and spacing.

    \b
    Examples:
      voxwave info sample_data/
      voxwave info --json sample_data/beads.tif
      voxwave info sample_data/cells.ome.tif --preview cells.png
    """
    import json
    import os
    from contextlib import closing

    from voxwave.engine.collisions import check_collisions
    from voxwave.engine.pairs import list_inputs, make_pairs
    from voxwave.engine.pictures import Scene, previewing
    from voxwave.formats.opening import ReadOptions

    # A scale is shown and not applied, so one that cannot be applied is no obstacle.
    reading["unscale"] = bool(reading["unscale"])
    call, options = current_call(), ReadOptions.parse(**reading, nodata_as_nan=False)
    pairs = make_pairs(
        list_inputs(files, call.warning, known=options.known_format), os.devnull, preview=preview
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
    """Of several arrays, the first."""
    from dataclasses import replace

    from voxwave.formats.base import SeveralArrays
    from voxwave.formats.cache import SegmentCache
    from voxwave.formats.opening import open_source

    try:
        return open_source(file, options, SegmentCache())
    except SeveralArrays as several:
        if options.select is not None:
            raise
        return _opened(file, replace(options, select=next(iter(several.contents))))


def _facts(name: str, source: "Source") -> dict[str, Any]:
    import math

    description, metadata = source.description, source.description.metadata
    facts: dict[str, Any] = {
        "file": name,
        "format": source.format.name,
        "shape": list(description.shape),
        "dtype": str(description.dtype),
        "axes": description.axes,
        "spacing": {axis: step._asdict() for axis, step in description.named_spacing.items()},
    }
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
        "channels": _listed(facts.get("channel_names", ())),
        "series": _listed(facts.get("columns", ())),
        "along": (facts.get("coordinate") or "")
        + (" (uneven)" if facts.get("evenly_spaced") is False else ""),
        "text": _listed(facts.get("text_columns", ())),
        "sound": f"{facts['sample_rate']:g} Hz, {facts['encoding']}" if "encoding" in facts else "",
        "nodata": str(facts.get("nodata", "")),
        "scaling": "; ".join(
            "{scale:g} x + {offset:g}".format(**one).replace("+ -", "- ")
            for one in facts.get("scaling", ())
        ),
    }
    lines = [facts["file"], *(f"  {key:<9}{value}" for key, value in rows.items() if value)]
    for key, summary in facts.get("series", {}).items():
        shown = "  (shown above)" if key == facts["selected"] else ""
        lines.append(f"  --select {key}: {summary}{shown}")
    return "\n".join(map(printable, lines))
