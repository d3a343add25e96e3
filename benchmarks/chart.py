"""The charts of docs/performance.md and of the README, drawn from the results."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from areas import AREAS
from results import Result
from summary import Results, comparisons, ratio_text

Rows = Sequence[Mapping[str, str]]
BLUE, ORANGE, GREY = "#2166ac", "#d95f02", "#999999"
#: Times within this factor of each other count as level.
LEVEL = 1.05


def _draw_peers(axes: Any, results: Results) -> None:
    labels, ratios, headings = [], [0.5, 2.0], dict(AREAS.values())
    for heading, lines in headings.items():
        labels.append(heading)
        for one in comparisons(lines, results):
            ratio = one.speed_up
            colour = BLUE if ratio > LEVEL else ORANGE if ratio < 1 / LEVEL else GREY
            axes.barh(len(labels), ratio - 1, 0.7, left=1, color=colour)
            text = f" {ratio_text(ratio)} {one.line.peer}".replace("`", "")
            axes.text(max(ratio, 1), len(labels), text, va="center", fontsize=9)
            labels.append(one.line.job.replace("`", ""))
            ratios.append(ratio)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    for label in axes.get_yticklabels():
        label.set_fontweight("bold" if label.get_text() in headings else "normal")
    axes.tick_params(axis="y", length=0)
    axes.set(xscale="log", xlim=(min(ratios) / 1.3, max(ratios) * 8), ylim=(len(labels), -1))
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
    axes.set_xscale("log")
    axes.set_xticks(sizes, map(str, sizes), rotation=45)
    axes.minorticks_off()
    axes.legend(frameon=False, handlelength=3)
    axes.set_ylim(bottom=0)
    axes.set(title="Smoothing a stack, file to file", xlabel="input, MiB", ylabel="seconds")


def _draw_makefile(axes: Any, result: Result) -> None:
    row = next(row for row in result.records() if "voxwave warm --" in row["job"])
    ways = {"a SciPy script": "script, s", "voxwave": "cold, s", "voxwave warm --": "warm, s"}
    bars = axes.barh(list(ways), [float(row[way]) for way in ways.values()], 0.6)
    for bar, colour in zip(bars, (GREY, GREY, BLUE), strict=True):
        bar.set_color(colour)
    axes.bar_label(bars, [f" {row[way]} s" for way in ways.values()])
    axes.invert_yaxis()
    axes.set(title="make -j16, smoothing 200 stacks of 4 MB", xticks=[], xmargin=0.12)
    axes.set_xlabel(f"on {result.hardware}", fontsize=8)


def _save(figure: Any, target: Path) -> None:
    from PIL import Image

    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png")
    # A palette makes the file less than half the size.
    Image.open(drawn).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(
        target, optimize=True
    )


def draw(results: Results, folder: Path) -> None:
    from matplotlib.figure import Figure

    # Each bar needs room for its line of text.
    height = 1 + 0.17 * sum(1 + len(lines) for _, lines in AREAS.values())
    figure = Figure((11, height), dpi=100, layout="constrained")
    grid = figure.add_gridspec(3, 2, width_ratios=(3, 2))
    peers = figure.add_subplot(grid[:, 0])
    devices = figure.add_subplot(grid[0, 1])
    _draw_peers(peers, results)
    _draw_devices(devices, results["devices"].records())
    _save(figure, folder / "performance.png")

    figure = Figure((7, 1.8), dpi=100, layout="constrained")
    _draw_makefile(figure.subplots(), results["warm"])
    _save(figure, folder / "warm.png")
