"""A feature, and the bins of each of its bands, from all the tables that have it."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TypeAlias

import numpy as np

from tablewright.review.table_import.bands import Band, Span, label_band, numeric_band
from tablewright.review.table_import.ends import Closed, Interval, intervals_of, with_codes_apart
from tablewright.review.table_import.sheets import Cell
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Column, TextColumn
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature, TextFeature

Written: TypeAlias = tuple[Cell, ...]
Bins: TypeAlias = dict[tuple[str, ...], list[int]]  # of each band of one table, by the texts of its cells


@dataclass(frozen=True)
class Conventions:
    mark: str  # for decimals
    closed: Closed | None
    is_exported: bool


def texts_of(written: Written) -> tuple[str, ...]:
    return tuple(cell.value if isinstance(cell.value, str) else cell.text for cell in written)


def read_feature(
    name: str, tables: Sequence[Sequence[Written]], data: Column | None, conventions: Conventions
) -> tuple[Feature, list[Bins]]:
    """`tables` has the feature's band in each row of each table. Its column of the data settles what is text."""
    distinct = [{texts_of(written): written for written in table[::-1]} for table in tables]
    everything = [written for table in tables for written in table]
    if blank := next((written[0] for written in everything if not any(cell.text for cell in written)), None):
        raise blank.refusal("is blank. Write the band, or 'missing' for rows with no value.")
    numeric = [{texts: numeric_band(cells, conventions.mark) for texts, cells in table.items()} for table in distinct]
    if _is_text(name, distinct, numeric, data, conventions.is_exported):
        known = set(data.labels) if isinstance(data, TextColumn) else set()
        labelled = [
            {t: label_band(cells[0], known, conventions.is_exported) for t, cells in d.items()} for d in distinct
        ]
        return _text_feature(name, labelled, known, conventions.is_exported)
    bands = [{texts: band for texts, band in table.items() if band} for table in numeric]
    if not any(len(written) == 3 for written in everything) and all(
        span.is_point for table in bands for band in table.values() for span in band.spans
    ):
        return _nominal_feature(name, bands)
    seen = None if data is None or isinstance(data, TextColumn) else np.unique(data[np.isfinite(data)])
    return _banded_feature(name, bands, seen, conventions.closed)


def _is_text(
    name: str,
    distinct: Sequence[dict[tuple[str, ...], Written]],
    numeric: Sequence[dict[tuple[str, ...], Band | None]],
    data: Column | None,
    is_exported: bool,
) -> bool:
    pairs = [
        (written[texts], band)
        for written, table in zip(distinct, numeric, strict=True)
        for texts, band in table.items()
    ]
    odd = [cells[0] for cells, band in pairs[::-1] if band is None]
    ranges = [band for _, band in pairs if band and not all(span.is_point for span in band.spans)]
    has_ends = any(len(cells) > 1 for cells, _ in pairs)
    if not has_ends and isinstance(data, TextColumn):
        return True
    if not has_ends and is_exported:  # it writes numbers plainly, so "36 months" and "$250" are labels
        labels = (label for cells, _ in pairs for label in label_band(cells[0], set(), True).labels)
        if odd or ranges or not all(re.fullmatch(r"-?\d+([.,]\d+)?(e[-+]?\d+)?", label) for label in labels):
            return True
    is_truth = all(re.fullmatch("(?i)true|false|yes|no|y|n", cell.text) for cell in odd)
    if odd and (has_ends or (ranges and 2 * len(odd) <= len(pairs)) or (data is not None and not is_truth)):
        raise odd[0].refusal(
            f"is not a band of numbers, as others of {name!r} are. Write one such as <25, 25-34, [25, 35), 35+, "
            "'missing' or 'code -9', or delete the row."
            if ranges or has_ends
            else f"is not a number, and {name!r} has only numbers in the data. Correct it."
        )
    has_leading_zeros = data is None and not ranges and any(re.match(r"0\d", cells[0].text) for cells, _ in pairs)
    return bool(odd) or has_leading_zeros or not any(band and (band.spans or band.codes) for _, band in pairs)


def _text_feature(
    name: str, tables: Sequence[dict[tuple[str, ...], Band]], known: set[str], is_exported: bool
) -> tuple[Feature, list[Bins]]:
    bands = [band for table in tables for band in reversed(table.values())]
    by_case = {_caseless(label): label for label in known}
    for band in bands:
        band.labels = [
            label if label in known or is_exported else by_case.get(_caseless(label), label) for label in band.labels
        ]
    labels = tuple(dict.fromkeys(label for band in bands for label in band.labels))
    # With no data to tell, "Own, with mortgage" may be a list or one label.
    wholes = [
        b for b in bands if not known and not is_exported and "," in b.cell.text and any(" " in v for v in b.labels)
    ]
    feature = TextFeature(name, labels, aliases=tuple((band.cell.text, band.labels[0]) for band in wholes))
    place = {label: number for number, label in enumerate(labels, 1)}
    return feature, [_label_bins(table, place, feature.unseen_bin) for table in tables]


def _caseless(label: str) -> str:
    return unicodedata.normalize("NFC", label).casefold()


def _nominal_feature(name: str, tables: Sequence[dict[tuple[str, ...], Band]]) -> tuple[Feature, list[Bins]]:
    for band in (band for table in tables for band in table.values()):
        band.labels = [repr(code) for code in [*band.codes, *(float(s.low.number) for s in band.spans if s.low)]]
    codes = sorted({float(label) for table in tables for band in table.values() for label in band.labels})
    place = {repr(code): number for number, code in enumerate(codes, 1)}
    feature = NumericFeature(name, specials=tuple(codes), nominal=True)
    return feature, [_label_bins(table, place, feature.first_interval) for table in tables]


def _label_bins(table: dict[tuple[str, ...], Band], place: dict[str, int], unseen: int) -> Bins:
    """A row for all other labels also takes those that only another table names."""
    named = {label for band in table.values() for label in band.labels}
    others = [*(number for label, number in place.items() if label not in named), unseen]
    return {
        texts: [*[MISSING_BIN] * band.missing, *(place[label] for label in band.labels), *others * band.others]
        for texts, band in table.items()
    }


def _banded_feature(
    name: str, tables: Sequence[dict[tuple[str, ...], Band]], seen: Floats | None, closed: Closed | None
) -> tuple[Feature, list[Bins]]:
    bands = [band for table in tables for band in reversed(table.values())]
    if catch_all := next((band for band in bands if band.others), None):
        raise catch_all.cell.refusal("does not say which numbers it holds. Write a band, or 'missing'.")
    _settle_percentages(name, bands, seen)
    intervals: dict[Band, list[Interval]] = {}
    for table in tables:
        with_codes_apart(list(table.values()))
        intervals |= intervals_of(list(reversed(table.values())), closed, seen)
    edges = np.unique([edge for spans in intervals.values() for span in spans for edge in span]) + 0.0
    # Where every table stops short of infinity, so does the valid range. Otherwise a gap is found later.
    low, high = (edges[0], edges[-1]) if len(edges) else (-math.inf, math.inf)
    valid = (None if low == -math.inf else float(low), None if high == math.inf else math.nextafter(high, -math.inf))
    codes = tuple(sorted({code for band in bands for code in band.codes}))
    feature = NumericFeature(name, edges[1:-1], codes, valid_range=None if valid == (None, None) else valid)
    feature = replace(feature, whole=_is_whole(bands, seen))

    def bins_of(band: Band, named: set[float]) -> list[int]:
        """A table that does not name a code has it in the band of its number."""
        runs = (range(*(feature.first_interval + edges.searchsorted(span))) for span in intervals[band])
        inside = [code for code in codes if code not in named and any(a <= code < b for a, b in intervals[band])]
        fixed = [*[MISSING_BIN] * band.missing, *(1 + codes.index(code) for code in (*band.codes, *inside))]
        return [*fixed, *(number for run in runs for number in run)]

    named = [{code for band in table.values() for code in band.codes} for table in tables]
    return feature, [
        {t: bins_of(band, listed) for t, band in table.items()} for table, listed in zip(tables, named, strict=True)
    ]


def _is_whole(bands: Sequence[Band], seen: Floats | None) -> bool:
    """Bands such as 25-34 are shown again as they were written."""
    if seen is not None:
        return bool((seen == np.floor(seen)).all())
    ends = [end for band in bands for span in band.spans for end in span if end]
    return any(end.bracket in "~=" for end in ends) and all(end.number.as_tuple().exponent == 0 for end in ends)


def _settle_percentages(name: str, bands: Sequence[Band], seen: Floats | None) -> None:
    shares = [band for band in bands if any(end and end.is_percentage for span in band.spans for end in span)]
    if not shares:
        return
    if seen is None or not len(seen):
        raise shares[0].cell.refusal(
            f"is a percentage, and {name!r} may hold 30% as 30 or as 0.3. Pass data= (--data), or write the bands "
            "without the sign."
        )
    largest = max(abs(end.number) for band in shares for span in band.spans for end in span if end)
    if np.quantile(np.abs(seen), 0.9) < float(largest) / 10:  # a hundredth of the bands' size is nearer than all of it
        for band in shares:
            band.spans = [
                Span(*(end and end._replace(number=end.number * Decimal("0.01")) for end in span))
                for span in band.spans
            ]
