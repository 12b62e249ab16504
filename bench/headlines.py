"""The main figures, as one table and a chart."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.table import Row, aligned

Headline = tuple[Sequence[str], Row]  # with the systems' names
MET, MISSED, PEER = "#2b6cb0", "#c05621", "#a0aec0"


def table(headlines: Sequence[Headline]) -> str:
    lines = [["Measure", "inspan", "Beside", "Ratio", "Target", "Result"]]
    for names, row in headlines:
        what, ours, *peer, target, result = row.cells()
        lines.append([what, ours, *([f"{names[1]}: {peer[0]}", peer[1]] if peer else ["", ""]), target, result])
    return aligned(lines)


def draw(headlines: Sequence[Headline], path: Path) -> None:
    """A panel for each, with its target as a dashed line."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "inspan", "font.size": 9})
    figure = Figure(figsize=(10, 0.55 * len(headlines) + 0.5), layout="constrained")
    for place, (names, row) in enumerate(headlines, 1):
        axes = figure.add_subplot((len(headlines) + 1) // 2, 2, place)
        colours = [MISSED if row.missed() else MET, PEER]
        bars = axes.barh(list(names), row.figures, color=colours[: len(names)], height=0.7)
        axes.bar_label(bars, row.cells()[1 : 1 + len(names)], padding=4)
        bound = row.target.bound(row.figures) if row.target and row.target.bound else 0
        axes.axvline(bound, color="black", linestyle="--", linewidth=1)
        axes.set(xlim=(0, 1.45 * max(bound, *row.figures)), ylim=(1.5, -0.5), xticks=[])
        axes.set_title(row.what.replace("`", ""), loc="left", fontsize=9, fontweight="bold")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("A dashed line is a target, and an orange bar misses it.", fontsize=9)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
