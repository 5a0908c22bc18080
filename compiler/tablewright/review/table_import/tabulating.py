"""From the rows of some tables to features and grids, which hold the numbers as they are written."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tablewright.rating.plan import REFUSED
from tablewright.review.table_import.bands import span_in
from tablewright.review.table_import.covering import cover
from tablewright.review.table_import.features import Conventions, read_feature, texts_of
from tablewright.review.table_import.headings import folded
from tablewright.review.table_import.layouts import Entry
from tablewright.review.table_import.numbers import number_in
from tablewright.review.table_import.sheets import Cell
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.columns import Columns
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import Feature
from tablewright_runtime.tables import Axis, Channel, GridTable


@dataclass(frozen=True, eq=False)
class KeptTable:
    entries: Sequence[Entry]
    axes: tuple[Axis, ...]
    owners: Ints  # the entry of each cell

    def grid(self, by_row: Floats) -> GridTable:
        return GridTable(self.axes, (Channel(0),), by_row[self.owners, None] + 0.0)


def grouped(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Rows on the same features are one table, wherever they stand."""
    tables = defaultdict(list)
    for entry in entries:
        tables[tuple(map(_name_key, entry.features))].append(entry)
    return list(tables.values())


def tabulate(
    tables: Sequence[Sequence[Entry]], data: Any, conventions: Conventions
) -> tuple[list[Feature], list[KeptTable]]:
    """A feature's `unknown_bins` are those for which some table has no row, or has the word for no result."""
    columns = None if data is None else Columns(data)
    uses = defaultdict(list)
    for number, table in enumerate(tables):
        if len(set(keys := list(map(_name_key, table[0].features)))) < len(keys):
            raise table[0].bands[0][0].refusal("is in a table that has one feature twice. Correct its headings.")
        for place, key in enumerate(keys):
            uses[key].append((number, place))

    features: list[Feature] = []
    axes: list[list[tuple[int, int, list[list[int]]]]] = [[] for _ in tables]
    for column, places in enumerate(uses.values()):
        name = tables[places[0][0]][0].features[places[0][1]]
        name = name if columns is None else _name_in(columns, name)
        written = [[entry.bands[place] for entry in tables[number]] for number, place in places]
        values = None if columns is None or columns.names is None else columns[columns.names.index(name)]
        feature, bins = read_feature(name, written, values, conventions)
        features.append(feature)
        for (number, place), bands, by_texts in zip(places, written, bins, strict=True):
            axes[number].append((column, place, [by_texts[texts_of(band)] for band in bands]))

    kept, refused = [], defaultdict(set)
    for table, found in zip(tables, axes, strict=True):
        on, places_in_row, bins_by_row = zip(*found, strict=True)
        levels, owners, absent = cover(table, places_in_row, [features[column] for column in on], bins_by_row)
        kept.append(KeptTable(table, tuple(map(Axis, on, levels)), owners.ravel()))
        for column, bins_absent in zip(on, absent, strict=True):
            refused[column].update(bins_absent)
        for entry, row_bins in zip(table, bins_by_row[0], strict=True):
            if len(on) == 1 and folded(entry.value.text) == REFUSED:
                refused[on[0]].update(row_bins)
    return [replace(f, unknown_bins=tuple(sorted(refused[column]))) for column, f in enumerate(features)], kept


def value_in(cell: Cell, mark: str, neutral: float | None = None) -> float:
    """`neutral` stands in for the word for no result, where that is allowed."""
    if neutral is not None and folded(cell.text) == REFUSED:
        return neutral
    if (number := number_in(cell, mark)) is None or not np.isfinite(number):
        blank = "is blank, or a formula with no saved result"
        raise cell.refusal(f"{'is not a number' if cell.text else blank}. Type one, or delete the row.")
    return number


def decimal_mark(cells: Sequence[Cell], may_be_comma: bool) -> str:
    """The mark under which more of the cells can be read. If that is neither, it must make no difference."""
    texts = {cell.text: cell for cell in cells if not cell.is_stored_number and re.search(r"\d[.,]\d", cell.text)}
    readings = [(cell, span_in(text, "."), span_in(text, ",")) for text, cell in texts.items()]
    votes = sum((point is not None) - (comma is not None) for _, point, comma in readings)
    if votes:
        return "." if votes > 0 else ","
    for cell, point, comma in readings:
        if point != comma and (may_be_comma or re.search(r"\.000(?!\d)", cell.text)):
            raise cell.refusal(
                "has a mark that could be for decimals or for thousands. Say which the file uses for decimals, with "
                "decimal='.' or ',' (--decimal)."
            )
    return "."


def _name_key(name: str) -> str:
    return name.casefold().replace(" ", "").replace("_", "")


def _name_in(columns: Columns, name: str) -> str:
    if columns.names is None:
        raise TablewrightError("The data's columns have no names, so the tables cannot find theirs. Pass a data frame.")
    spellings = (name, re.sub(r"\s*\(.*\)$", "", name), f"{name} band", f"{name} level", name.removesuffix(" group"))
    for spelling in () if name in columns.names else spellings:
        if len(alike := [title for title in columns.names if _name_key(title) == _name_key(spelling)]) == 1:
            return alike[0]
    if name not in columns.names:
        raise TablewrightError(
            f"The tables have a feature {name!r}, which the data lacks. {suggest(name, columns.names)}"
        )
    return name
