"""A range of numbers in words, as every report, plot, workbook, formula and export writes it."""

from itertools import pairwise
from typing import NamedTuple, Self

_FLOAT32_GAP = 2.0**-23  # a library that reads float32 leaves its cuts this near to the number that was meant


class Boundary(NamedTuple):
    number: float
    is_in_lower: bool = False  # the number itself belongs to the band below

    @classmethod
    def of(cls, cut: float) -> Self:
        """A short number, on the side that puts it in the right band."""
        gap = 0.0 if float(f"{cut:.12g}") == cut else min(_FLOAT32_GAP * abs(cut), 0.01)
        near = next(near for digits in range(1, 18) if abs((near := float(f"{cut:.{digits}g}")) - cut) <= gap)
        return cls(near + 0.0, near < cut)


def interval_text(low: Boundary | None, high: Boundary | None) -> str:
    """None is an open end."""
    if low is None:
        return "any number" if high is None else f"{'<=' if high.is_in_lower else '<'} {high.number:.15g}"
    if high is None:
        return f"{'>' if low.is_in_lower else '>='} {low.number:.15g}"
    return f"{'(' if low.is_in_lower else '['}{low.number:.15g}, {high.number:.15g}{']' if high.is_in_lower else ')'}"


def interval_texts(boundaries: list[Boundary]) -> list[str]:
    return [interval_text(low, high) for low, high in pairwise([None, *boundaries, None])]
