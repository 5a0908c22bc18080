"""How the bands of a feature are written in cells, and read back."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tablewright.rating.band_text import Boundary, interval_text
from tablewright_runtime.arrays import Ints
from tablewright_runtime.errors import listed, suggest
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature, TextFeature
from tablewright_runtime.trees import edges_of

LOWEST, HIGHEST, MISSING, CODE = "lowest", "highest", "missing", "code"
UNSEEN = "(unseen)"
_INTERVAL = re.compile(r"from(<=?)x(<=?)to(,?ormissing)?")
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(%?)")
_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_LONGEST_TEXT = 1000


class Band(NamedTuple):
    cells: tuple[str | float, ...]
    words: str
    bins: Sequence[int]


class BadCell(Exception):
    """Says what is wrong with one of a band's cells, in words that follow the cell's name."""

    def __init__(self, position: int, complaint: str) -> None:
        super().__init__(complaint)
        self.position = position


def writable(text: str) -> str:
    """Text that any spreadsheet program saves unchanged. A control character becomes its picture."""

    def stand_in(found: re.Match[str]) -> str:
        return chr(0x2400 + ord(found[0])) if found[0] < " " else "\uff3f" if found[0] == "_" else "\ufffd"

    return _UNWRITABLE.sub(stand_in, text)


def number_in(value: Any, position: int = 0, wanted: str = "a number") -> float:
    """A cell's number, also if it was typed as text."""
    if is_blank(value):
        raise BadCell(position, f"is blank. Type {wanted}.")
    found = _NUMBER.fullmatch(str(value).strip().casefold())
    if found and math.isfinite(number := float(found[1]) / (100 if found[2] else 1)):
        return number
    if re.fullmatch(r"[-+\d.\s]*\d,\d[\d.,\s%]*", str(value)):
        wanted = "it with your spreadsheet's decimal mark, and no mark for thousands"
    raise BadCell(position, f"holds {str(value)[:60]!r}, which is not a number. Type {wanted}.")


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


class Intervals:
    """Three cells: from, to, and which ends are closed, or that the band is a special code or missing.

    Spreadsheets keep 15 digits. So a cut is written as its nearest such number, closed on the side where that
    number falls, which puts every value that can be typed in the right band. With `exact`, no digit is dropped.
    """

    def __init__(self, feature: NumericFeature, exact: bool) -> None:
        self.feature, self._exact = feature, exact
        self.headers = tuple(f"{writable(feature.name[:_LONGEST_TEXT])} {part}" for part in ("from", "to", "band"))

    def bands(self, levels: Ints, room: int) -> list[Band]:
        """A band for each run of intervals in one level. With any `room`, missing joins a run of its level."""
        first, missing_level, bands = self.feature.first_interval, levels[MISSING_BIN], []
        starts = np.flatnonzero(np.diff(levels[first:], prepend=-1)).tolist()
        boundaries = [None, *self._boundaries, None]
        for start, stop in zip(starts, [*starts[1:], len(levels) - first], strict=True):
            (low, open_low), (high, closed_high) = boundaries[start] or (LOWEST, 0), boundaries[stop] or (HIGHEST, 0)
            rule = f"from {'<' if open_low else '<='} x {'<=' if closed_high else '<'} to"
            bins = list(range(first + start, first + stop))
            if room and levels[first + start] == missing_level:
                rule, bins, missing_level = f"{rule}, or missing", [*bins, MISSING_BIN], -1
            bands.append(Band((low, high, rule), self.words(bins), bins))
        for place, code in enumerate(self._codes):
            bands.append(Band((code, code, CODE), self.words([1 + place]), [1 + place]))
        return bands if missing_level < 0 else [*bands, Band(("", "", MISSING), MISSING, [MISSING_BIN])]

    def words(self, bins: Sequence[int]) -> str:
        feature, first = self.feature, self.feature.first_interval
        inside = np.zeros(feature.n_bins + 1, np.bool_)
        inside[bins] = True
        edges = edges_of(inside[first:])
        ends = [Boundary.of(float(feature.cuts[edge - 1])) if 0 < edge <= len(feature.cuts) else None for edge in edges]
        codes = [f"code {code:.15g}" for code, chosen in zip(feature.specials, inside[1:], strict=False) if chosen]
        if ends and ends[0] is None:
            ends[0] = lowest_end(feature, ends[1])
        ranges = [interval_text(low, high, feature.whole) for low, high in zip(ends[::2], ends[1::2], strict=True)]
        return ", or ".join([*ranges, *codes, *[MISSING] * int(inside[MISSING_BIN])])

    def new_cuts(self, cells: Sequence[Any]) -> Iterator[float]:
        """The cuts that a band needs and the feature lacks."""
        if rule := _INTERVAL.fullmatch(_folded(cells[2])):
            for boundary in self._ends(cells, rule):
                if boundary is not None and boundary not in self._cut_at:
                    yield boundary.cut

    def bins(self, cells: Sequence[Any]) -> Sequence[int]:
        kind, first = _folded(cells[2]), self.feature.first_interval
        if kind == MISSING:
            return [MISSING_BIN]
        if kind == CODE:
            code = _typed(number_in(cells[0]))
            if code not in self._codes:
                raise BadCell(0, f"is not a special code of the model, which has {listed(self._codes) or 'none'}.")
            if _typed(number_in(cells[1], 1)) != code:
                raise BadCell(1, "differs from the code before it. Give each special code a row of its own.")
            return [1 + self._codes.index(code)]
        if not (rule := _INTERVAL.fullmatch(kind)):
            found = f"holds {str(cells[2])[:60]!r}" if kind else "is blank"
            raise BadCell(2, f"{found}. Write 'from <= x < to', 'from < x <= to', '{CODE}' or '{MISSING}'.")
        low, high = self._ends(cells, rule)
        start = 0 if low is None else self._cut_at[low] + 1
        stop = len(self._boundaries) + 1 if high is None else self._cut_at[high] + 1
        if stop <= start and not (low == high and self._repeats[low] > 1):
            raise BadCell(1, "is not above the start of its band. Correct it, or delete the row.")
        return [*range(first + start, first + stop), *([MISSING_BIN] if rule[3] else [])]

    def _ends(self, cells: Sequence[Any], rule: re.Match[str]) -> list[Boundary | None]:
        def end(position: int, endless: str, below: bool) -> Boundary | None:
            if _folded(cells[position]) == endless:
                return None
            return Boundary(_typed(number_in(cells[position], position, f"a number, or '{endless}'")), below)

        return [end(0, LOWEST, rule[1] == "<"), end(1, HIGHEST, rule[2] == "<=")]

    @cached_property
    def _codes(self) -> list[float]:
        return [float(code) if self._exact else _typed(code) for code in self.feature.specials]

    @cached_property
    def _boundaries(self) -> list[Boundary]:
        def shortest(cut: float) -> float:
            return min(cut, math.nextafter(cut, -math.inf), key=lambda number: len(repr(number)))

        cuts = self.feature.cuts.tolist()
        numbers = map(shortest if self._exact else _typed, cuts)
        return [Boundary(number, number < cut) for number, cut in zip(numbers, cuts, strict=True)]

    @cached_property
    def _cut_at(self) -> dict[Boundary, int]:
        return {boundary: place for place, boundary in enumerate(self._boundaries)}

    @cached_property
    def _repeats(self) -> Counter[Boundary | None]:
        """Cuts that are closer than 15 digits have bands between them that look empty."""
        return Counter(self._boundaries)


class Labels:
    """One cell, which names a label or several. Missing and unseen have names that no label has."""

    def __init__(self, name: str, labels: Sequence[str], exact: bool) -> None:
        self.headers = (f"{writable(name[:_LONGEST_TEXT])} level",)
        self._bin_of: dict[str, int] = {}
        shown = [label if exact else writable(label[:_LONGEST_TEXT]) for label in labels]
        for place, text in [*enumerate(shown, 1), (MISSING_BIN, "(missing)"), (len(labels) + 1, UNSEEN)]:
            while not text.strip() or text in self._bin_of:
                text = f"({text})"
            self._bin_of[text] = place
        self.names = sorted(self._bin_of, key=self._bin_of.__getitem__)  # by bin
        used = set("".join(self.names))
        self.separator = next(f" {mark} " for mark in map(_mark, count()) if mark not in used)

    def bands(self, levels: Ints, room: int) -> list[Band]:
        """A band for each label or for those of a level, as many as fit in `room` letters."""
        groups: list[list[int]] = []
        open_groups: dict[int, tuple[list[int], int]] = {}
        for name, number in self._bin_of.items():
            group, length = open_groups.get(levels[number], ([], 0))
            if not group or length + len(name) > room:
                group, length = [], 0
                groups.append(group)
            group.append(number)
            open_groups[levels[number]] = group, length + len(name) + len(self.separator)
        return [Band((text := self.words(group),), text, group) for group in groups]

    def words(self, bins: Sequence[int]) -> str:
        return self.separator.join(self.names[number] for number in bins)

    def new_cuts(self, cells: Sequence[Any]) -> Iterator[float]:
        return iter(())

    def bins(self, cells: Sequence[Any]) -> Sequence[int]:
        if is_blank(cells[0]):
            raise BadCell(0, "is blank. Name the level, or delete the row.")
        text = f"{cells[0]:.15g}" if type(cells[0]) is float else str(cells[0])
        names = text.split(self.separator)
        if any(name not in self._bin_of for name in names):
            names = [name.strip() for name in text.split(self.separator.strip())]
        for name in names:
            if name not in self._bin_of:
                raise BadCell(0, f"names {name[:60]!r}, which the model does not know. {suggest(name, self.names)}")
        return sorted({self._bin_of[name] for name in names})


Spelling: TypeAlias = Intervals | Labels


def spelling_of(feature: Feature, exact: bool = False) -> Spelling:
    if isinstance(feature, TextFeature):
        return Labels(feature.name, feature.labels, exact)
    if feature.nominal and not len(feature.cuts) and all(c == int(c) and abs(c) < 1e11 for c in feature.specials):
        return Labels(feature.name, [str(int(code)) for code in feature.specials], exact)
    return Intervals(feature, exact)


def lowest_end(feature: Feature, high: Boundary | None) -> Boundary | None:
    """Where the first band, which ends at `high`, is said to start: at 0 for a count, and else nowhere."""
    is_count = isinstance(feature, NumericFeature) and feature.whole and (feature.valid_range or (None,))[0] == 0
    return Boundary(0.0) if is_count and high and high.cut > 0 else None


def _typed(number: float) -> float:
    """The nearest number that a spreadsheet keeps."""
    return 0.0 if abs(number) < 1e-307 else float(f"{max(-1e307, min(number, 1e307)):.15g}")


def _folded(value: Any) -> str:
    return "" if value is None else "".join(str(value).casefold().replace("≤", "<=").split())


def _mark(number: int) -> str:
    return "|" if number == 0 else chr(0x2501 + number)
