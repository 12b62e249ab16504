"""The main figures, as one table and a chart."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.table import Row, aligned

Headline = tuple[Sequence[str], Row]  # with the systems' names
MET, MISSED = 0x2B6CB0, 0xC05621
CHART = """
set terminal svg size 900,{height} font "sans-serif,12" background "white" noenhanced
set logscale x 2
set xrange [0.25:16]
set yrange [{count}:-1]
set xtics ("half" 0.5, "the target" 1, "twice" 2, "4 times" 4, "8 times" 8) nomirror
set ytics nomirror scale 0
set border 1
set xlabel "How good, beside its target"
unset key
set arrow from 1, graph 0 to 1, graph 1 nohead dashtype 2 front
plot $rows using 2:0:(1):2:($0-0.3):($0+0.3):3:ytic(1) with boxxyerror fill solid linecolor rgb variable, \\
     $rows using ($2 > 1 ? $2 : 1):0:4 with labels left offset 0.5,0
"""


def table(headlines: Sequence[Headline]) -> str:
    lines = [["Measure", "inspan", "Beside", "Ratio", "Target", "Result"]]
    for names, row in headlines:
        what, ours, *peer, target, result = row.cells()
        lines.append([what, ours, *([f"{names[1]}: {peer[0]}", peer[1]] if peer else ["", ""]), target, result])
    return aligned(lines)


def draw(headlines: Sequence[Headline], path: Path) -> None:
    """A bar for each, from its target to its figure."""
    lines = []
    for _, row in headlines:
        assert row.target and row.target.margin
        what, figure = row.what.replace("`", ""), row.cells()[1]
        lines.append(f'"{what}" {row.target.margin(row.figures)} {MISSED if row.missed() else MET} "{figure}"')
    script = ["$rows << END", *lines, "END", CHART.format(height=80 + 30 * len(lines), count=len(lines))]
    path.write_bytes(subprocess.check_output("gnuplot", input="\n".join(script).encode()))
