"""A range of numbers in words, as every report, plot, workbook, formula and export writes it."""

import math
import re
from itertools import pairwise
from typing import NamedTuple, Self

_FLOAT32_GAP = 2.0**-23  # a library that reads float32 leaves its cuts this near to the number that was meant
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?inf)"
_FORMS = {  # the brackets that each stands for
    rf"\[{_NUMBER},{_NUMBER}\)": "[)",
    rf"\({_NUMBER},{_NUMBER}\]": "(]",
    rf"\({_NUMBER},{_NUMBER}\)": "()",
    rf"\[{_NUMBER},{_NUMBER}\]|{_NUMBER}to{_NUMBER}": "[]",
    rf"(?:<|below|under){_NUMBER}": " )",
    rf"(?:<=|≤|upto){_NUMBER}|{_NUMBER}orless": " ]",
    rf"(?:>|above|over){_NUMBER}": "( ",
    rf"(?:>=|≥){_NUMBER}|{_NUMBER}(?:ormore|\+)": "[ ",
}


class Boundary(NamedTuple):
    number: float
    is_in_lower: bool = False  # the number itself belongs to the band below

    @classmethod
    def of(cls, cut: float) -> Self:
        """A short number, on the side that puts it in the right band."""
        gap = 0.0 if float(f"{cut:.12g}") == cut else min(_FLOAT32_GAP * abs(cut), 0.01)
        near = next(near for digits in range(1, 18) if abs((near := float(f"{cut:.{digits}g}")) - cut) <= gap)
        return cls(near + 0.0, near < cut)

    @property
    def cut(self) -> float:
        """The least number of the band above."""
        return math.nextafter(self.number, math.inf) if self.is_in_lower else self.number


def interval_text(low: Boundary | None, high: Boundary | None, whole: bool = False) -> str:
    """None is an open end. With `whole`, a range that holds whole numbers is named by its first and last."""
    first, last = low and math.ceil(low.cut), high and math.ceil(high.cut) - 1
    if whole and (low or high) and max(abs(first or 0), abs(last or 0)) < 1e15:
        if first is None or last is None:
            return f"up to {last}" if first is None else f"{first} or more"
        if first <= last:
            return f"{first} to {last}" if first < last else str(first)
    if low is None:
        return "any number" if high is None else f"{'<=' if high.is_in_lower else '<'} {high.number:.15g}"
    if high is None:
        return f"{'>' if low.is_in_lower else '>='} {low.number:.15g}"
    return f"{'(' if low.is_in_lower else '['}{low.number:.15g}, {high.number:.15g}{']' if high.is_in_lower else ')'}"


def interval_texts(boundaries: list[Boundary], whole: bool = False) -> list[str]:
    return [interval_text(low, high, whole) for low, high in pairwise([None, *boundaries, None])]


def interval_in(text: str) -> tuple[Boundary | None, Boundary | None] | None:
    """The ends of a range that is written as `interval_text` or a person would write it. None for any other text."""
    for form, brackets in _FORMS.items():
        if found := re.fullmatch(form, "".join(text.casefold().split())):
            numbers = [float(number) for number in found.groups() if number]
            ends = zip((numbers[0], numbers[-1]), brackets, strict=True)
            low, high = (None if mark == " " or math.isinf(end) else Boundary(end, mark in "(]") for end, mark in ends)
            return low, high
    return None
