"""The chart of docs/performance.md, drawn from that page's own tables."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import page

Rows = Sequence[Mapping[str, str]]
BLUE, ORANGE, GREY = "#2166ac", "#d95f02", "#999999"
#: Times within this factor of each other count as level.
LEVEL = 1.05


class Bar(NamedTuple):
    """Where two times stand. Rows are patterns for their cells, joined by "|"."""

    label: str
    table: str
    row: str
    column: str
    #: The peer's, where they differ from ours. In one cell, the times are "ours / the peer's".
    peer_row: str = ""
    peer_column: str = ""


BARS = {
    "From file to file": [
        Bar("1 GiB stack: CuPy script", "files", "^TIFF", "voxwave, s", "", "peer, s"),
        Bar("200 small stacks: CuPy script", "files", "^200", "voxwave, s", "", "peer, s"),
        Bar("one small stack: SciPy script", "small", "^one stack", "voxwave, s", "", "peer, s"),
        Bar("CSV: NumPy script", "text", "^seconds", "`voxwave smooth`", "", "the script"),
        Bar("reading Matrix Market: SciPy", "matrix-market", "^by row", "reading"),
    ],
    "On the GPU": [
        Bar("smooth, volume: CuPy", "filters-gpu", "^smooth.*³.vox", "σ = 2", "^smooth.*³.CuPy"),
        Bar("smooth, volume: cuCIM", "filters-gpu", "^smooth.*³.vox", "σ = 2", "^smooth.*³.cuCIM"),
        Bar("smooth, image: cuCIM", "filters-gpu", "×.*voxwave", "σ = 2", "×.*cuCIM"),
        Bar("log, volume: cuCIM", "filters-gpu", "^log.*voxwave", "σ = 2", "^log.*cuCIM"),
        Bar("fft, 1024 forward: cuFFT", "fft-long", "of 1024", "complex forward"),
        Bar("fft, 1024 inverse: cuFFT", "fft-long", "of 1024", "complex inverse"),
        Bar("interp, random: CuPy", "interp-gpu", "random", "linear", "", "`cupy.interp`"),
        Bar("compare, two arrays: CuPy", "compare-gpu", "array", "voxwave", "", "CuPy"),
        Bar("calc, flat field: CuPy", "calc-gpu", "planes", "voxwave", "", "CuPy"),
        Bar("spmv, stencil: cuSPARSE", "spmv-float32", "^7-point", "A·x"),
        Bar("spmv, random: cuSPARSE", "spmv-float32", "random", "A·x"),
    ],
    "On the CPU": [
        Bar("smooth, volume: SciPy", "filters-cpu", "^smooth", "voxwave", "", "SciPy"),
        Bar("smooth, large image: OpenCV", "filters-cpu", "8192", "voxwave", "", "OpenCV"),
        Bar("smooth, small image: OpenCV", "filters-cpu", "h 512×", "voxwave", "", "OpenCV"),
        Bar("spots, volume: scikit-image", "spots-cpu", "^64", "voxwave", "", "`blob_log`"),
        Bar("Dask, two workers: dask-image", "cluster-cpu", "^voxwave.2", "s", "^dask"),
        Bar("fft, volume: SciPy", "fft-cpu", "³", "`auto`", "", "`scipy.fft`"),
        Bar("interp, random: NumPy", "interp-cpu", "random", "voxwave", "", "peer"),
        Bar("spmv, stencil: SciPy", "spmv-cpu", "^7-point", "A·x"),
    ],
}


def _times(rows: Rows, pattern: str, column: str) -> list[float]:
    for row in rows:
        if re.search(pattern, "|".join(row.values())):
            return [float(number) for number in re.findall(r"\d+\.?\d*", row[column])]
    raise LookupError(f"the chart finds no row like {pattern!r} with a column {column!r}")


def speed_up(bar: Bar, tables: Mapping[str, Rows]) -> float | None:
    """None where the table is empty, or has words in place of the peer's time."""
    if not (rows := tables.get(bar.table)):
        return None
    ours = _times(rows, bar.row, bar.column)
    theirs = _times(rows, bar.peer_row or bar.row, bar.peer_column or bar.column)
    return theirs[-1] / ours[0] if theirs else None


def _draw_peers(axes: Any, tables: Mapping[str, Rows]) -> None:
    labels, ratios = [], [0.5, 2.0]
    for heading, bars in BARS.items():
        found = {bar.label: ratio for bar in bars if (ratio := speed_up(bar, tables))}
        labels += [heading] * bool(found)
        for label, ratio in found.items():
            colour = BLUE if ratio > LEVEL else ORANGE if ratio < 1 / LEVEL else GREY
            axes.barh(len(labels), ratio - 1, 0.7, left=1, color=colour)
            text = f" {ratio:.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}×"
            axes.text(max(ratio, 1), len(labels), text, va="center")
            labels.append(label)
            ratios.append(ratio)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels)
    for label in axes.get_yticklabels():
        label.set_fontweight("bold" if label.get_text() in BARS else "normal")
    axes.tick_params(axis="y", length=0)
    axes.set(xscale="log", xlim=(min(ratios) / 1.3, max(ratios) * 2.5), ylim=(len(labels), -1))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter("")
    axes.set(title="Speed-up over each peer", xlabel="left of the line, voxwave is slower")


def _draw_devices(axes: Any, rows: Rows) -> None:
    sizes = sorted({int(row["input, MiB"]) for row in rows})
    for sigma, style in zip(dict.fromkeys(row["σ"] for row in rows), ("-", "--"), strict=False):
        own = [row for row in rows if row["σ"] == sigma]
        for device, colour in ("cpu", "#555555"), ("gpu", "#1b9e77"):
            points = [(int(row["input, MiB"]), float(row[f"`{device}`"])) for row in own]
            label = f"{device}, σ = {sigma}"
            axes.plot(*zip(*points, strict=True), f"o{style}", color=colour, label=label)
    if rows:
        axes.set_xscale("log")
        axes.set_xticks(sizes, map(str, sizes), rotation=45)
        axes.minorticks_off()
        axes.legend(frameon=False, handlelength=3)
    axes.set_ylim(bottom=0)
    axes.set(title="Smoothing a stack, from file to file", xlabel="input, MiB", ylabel="seconds")


def draw(text: str, target: Path) -> None:
    from matplotlib.figure import Figure
    from PIL import Image

    tables = {name: page.records(body) for name, body in page.bodies(text).items()}
    figure = Figure((11, 6.2), dpi=100, layout="constrained")
    peers, devices = figure.subplots(1, 2)
    _draw_peers(peers, tables)
    _draw_devices(devices, tables.get("devices", []))
    for axes in peers, devices:
        axes.spines[["top", "right"]].set_visible(False)
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png")
    # A palette makes the file less than half the size.
    Image.open(drawn).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(
        target, optimize=True
    )
