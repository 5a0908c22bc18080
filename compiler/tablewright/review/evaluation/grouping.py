"""The groups of `by=`: periods, labels, or bands of a number. They are chosen from a first look at that column."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tablewright.datafiles.labels import label_key
from tablewright.rating.band_text import Boundary, interval_texts
from tablewright.review.evaluation.periods import TIME_OF_DAY, in_calendar_order, is_named_period, periods_of
from tablewright.review.evaluation.sums import Cells, Sums
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.columns import Column, TextColumn, column_of
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.record import FEWEST_ROWS

ALL = "all"
_MISSING, _OTHER = "missing", "other"
_MOST_NUMBERS, _MOST_SEGMENTS, _MOST_PERIODS, _MOST_LABELS = 24, 100, 400, 50_000
_LABEL = "label "


@dataclass(frozen=True, eq=False)
class Grouping:
    """After the named groups comes one more, of the rows that count only in the whole."""

    name: str = ""  # of the column
    names: tuple[str, ...] = ()
    is_period: bool = False
    by_label: dict[str, int] = field(default_factory=dict)
    starts: Floats = field(default_factory=lambda: np.empty(0))  # of the spans of numbers
    by_span: Ints = field(default_factory=lambda: np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.names) + 1

    def groups(self, values: Any, n_rows: int) -> Ints:
        if not self.names:
            return np.zeros(n_rows, np.int32)
        column, rest = _column(values), len(self.names)
        blank = self.by_label.get("", rest)
        if isinstance(column, TextColumn):
            by_code = [*(self.by_label.get(label, rest) for label in column.labels), blank]
            return np.array(by_code, np.int32).take(column.codes)
        spans = np.append(rest, self.by_span)[np.searchsorted(self.starts, column, "right")]
        return np.where(np.isnan(column), blank, spans).astype(np.int32)


def count_values(values: Any) -> Sums:
    column = _column(values)
    if not isinstance(column, TextColumn):
        numbers = column[~np.isnan(column)]
        cells = Cells.of(np.zeros(len(numbers), np.int32), numbers, np.ones((len(numbers), 1)), _MOST_LABELS)
        return {"numbers": cells, _LABEL: len(column) - len(numbers)}
    counts = Counter[str]()
    for label, count in zip(["", *column.labels], np.bincount(column.codes + 1).tolist(), strict=False):
        counts[_LABEL + label] += count
    if sum(map(bool, counts.values())) > _MOST_LABELS:
        raise TablewrightError(f"by= has over {_MOST_LABELS:,} labels, like an id. Choose a coarser column.")
    return dict(counts)


def grouping_of(counts: Sums, name: str, period: str | None, *, is_feature: bool, typed: bool) -> Grouping:
    """`counts` are the sums of `count_values`."""
    rows = {key.removeprefix(_LABEL): count for key, count in counts.items() if key.startswith(_LABEL) and count}
    blanks, labels = rows.pop("", 0), sorted(rows)
    is_period, starts, numbers = is_named_period(name) and not is_feature, np.empty(0), counts.get("numbers")
    if is_number := numbers is not None and not labels:
        starts, sizes = numbers.scores, numbers.sums[:, 0].tolist()
        labels = [f"{number:.15g}" for number in starts.tolist()]
    else:
        sizes = [rows[label] for label in labels]
    could_be_dates = labels and not (is_number and (is_feature or (starts != np.floor(starts)).any()))
    if could_be_dates and (periods := periods_of(labels, period, name)):
        is_period, order, names = True, sorted(set(filter(None, periods))), [found or _MISSING for found in periods]
    elif period is not None:
        raise TablewrightError(f"period={period!r} is for dates, and {name or 'by'!r} holds none. Leave it out.")
    elif is_number:
        names = labels
        if len(labels) > (_MOST_PERIODS if is_period else _MOST_NUMBERS):
            starts, names, sizes = _deciles(starts, np.array(sizes))
        order = names
    else:
        names = _commonest_spellings(labels, sizes, str if typed else label_key)
        order = sorted(set(names), key=_natural_order)
        if in_order := in_calendar_order(order):
            is_period, order = not is_feature, in_order
    if is_period and len(order) > _MOST_PERIODS:
        raise TablewrightError(f"{name or 'by'!r} has over {_MOST_PERIODS} periods. Use period='quarter' or 'year'.")
    names, sizes = [*(f"{label!r}" if label == ALL else label for label in names), _MISSING], [*sizes, blanks]
    shown = _pooled(names, sizes, _MOST_PERIODS if is_period else _MOST_SEGMENTS)
    kept = set(shown)
    chosen = [label for label in dict.fromkeys([*order, *names, _OTHER]) if label in kept]
    position = {label: place for place, label in enumerate(chosen)}
    *places, blank = (position.get(label or ALL, len(chosen)) for label in shown)
    by_label = {"": blank} | ({} if is_number else dict(zip(labels, places, strict=True)))
    return Grouping(name, tuple(chosen), is_period, by_label, starts, np.array(places, np.int32))


def _pooled(names: list[str], sizes: list[float], most: int) -> list[str | None]:
    """Small groups, and those past the `most` largest, are one. If that is small too, it has no name."""
    rows = Counter[str]()
    for name, size in zip(names, sizes, strict=True):
        rows[name] += int(size)
    kept = {name for name, size in rows.most_common(most) if size >= FEWEST_ROWS}
    rest = _OTHER if sum(size for name, size in rows.items() if name not in kept) >= FEWEST_ROWS else None
    return [name if name in kept else rest for name in names]


def _natural_order(label: str) -> list[tuple[str, float]]:
    """Band 9 comes before band 10."""
    return [(text, float(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", label)] + [(label, 0)]


def _commonest_spellings(labels: list[str], sizes: list[float], key: Callable[[str], str]) -> list[str]:
    spelling = {key(label): label for _, label in sorted(zip(sizes, labels, strict=True))}
    return [spelling[key(label)].strip() or label for label in labels]


def _deciles(numbers: Floats, sizes: Floats) -> tuple[Floats, list[str], list[float]]:
    running = np.cumsum(sizes)
    parts = int(np.clip(running[-1] // (2 * FEWEST_ROWS), 1, 10))
    wanted = np.unique(numbers[np.searchsorted(running, np.arange(1, parts) / parts * running[-1], "right")])
    wanted = wanted[np.isfinite(wanted) & (wanted > numbers[0])]
    for digits in range(3, 18):
        edges = np.array([float(f"{edge:.{digits}g}") for edge in wanted.tolist()])
        if (np.diff(edges, prepend=numbers[0]) > 0).all():
            break
    counts = np.bincount(np.searchsorted(edges, numbers, "right"), sizes, len(edges) + 1)
    return np.append(-np.inf, edges), interval_texts(list(map(Boundary.of, edges.tolist())), False), counts.tolist()


def _column(values: Any) -> Column:
    """Dates become text, without their time of day."""
    if str(getattr(values, "dtype", "")).startswith("period"):  # pandas
        values = values.astype(str).where(~values.isna())
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":  # Arrow takes no months or hours
        values = values.astype("datetime64[D]")
    try:
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError):  # mixed labels, which `column_of` reads
        return column_of(values, "by")
    if pa.types.is_dictionary(array.type) and pa.types.is_temporal(array.type.value_type):
        array = array.cast(array.type.value_type)
    if pa.types.is_timestamp(array.type):
        array = pc.local_timestamp(array).cast(pa.date32())
    if pa.types.is_date(array.type) or pa.types.is_boolean(array.type):
        coded = (
            pa.chunked_array(array if isinstance(array, pa.ChunkedArray) else [array])
            .combine_chunks()
            .dictionary_encode()
        )
        return TextColumn(list(map(str, coded.dictionary.to_pylist())), np.asarray(coded.indices.fill_null(-1)))
    column = column_of(values, "by")
    if isinstance(column, TextColumn):
        pattern = rf"^(.*?\d{{4}}.*?|\d\d?\W\w+\W\d\d){TIME_OF_DAY}"
        days = pc.replace_substring_regex(pa.array(column.labels, pa.string()), pattern, r"\1").dictionary_encode()
        return TextColumn(days.dictionary.to_pylist(), np.append(np.asarray(days.indices), -1)[column.codes])
    return column
