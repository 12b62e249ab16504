"""Figures, their targets, and the table that shows them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    text: str
    holds: Callable[[Sequence[float]], bool]  # of a row's figures
    bound: Callable[[Sequence[float]], float] | None = None  # on inspan's figure, where it is that simple


def _bounded(text: str, keeps_to: Callable[[float, float], bool], bound: Callable[[Sequence[float]], float]) -> Target:
    return Target(text, lambda figures: keeps_to(figures[0], bound(figures)), bound)


def at_most(limit: float, unit: str) -> Target:
    return _bounded(f"at most {limit:g} {unit}", operator.le, lambda _: limit)


def at_least(limit: float, unit: str) -> Target:
    return _bounded(f"at least {limit:g} {unit}", operator.ge, lambda _: limit)


def ratio_at_most(limit: float) -> Target:
    return _bounded(f"ratio at most {limit:g}", operator.le, lambda figures: limit * figures[1])


def ratio_at_least(limit: float) -> Target:
    return _bounded(f"ratio at least {limit:g}", operator.ge, lambda figures: limit * figures[1])


@dataclass(frozen=True)
class Row:
    what: str
    unit: str
    figures: Sequence[float]  # inspan's, and the peer's if there is one
    target: Target | None = None
    decimals: int = 1
    headline: bool = False  # it goes in the first table, and the chart

    def missed(self) -> bool:
        return self.target is not None and not self.target.holds(self.figures)

    def cells(self) -> list[str]:
        ratio = [f"{self.figures[0] / theirs:.2f}" for theirs in self.figures[1:]]
        verdict = [self.target.text, "MISSED" if self.missed() else "met"] if self.target else ["", ""]
        return [self.what, *(f"{figure:.{self.decimals}f} {self.unit}" for figure in self.figures), *ratio, *verdict]


def markdown(names: Sequence[str], rows: Sequence[Row]) -> str:
    ratio = ["Ratio"] if len(names) > 1 else []
    return aligned([["Measure", *names, *ratio, "Target", "Result"], *(row.cells() for row in rows)])


def aligned(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
