"""The table that a sheet's rows make, if they cover every case exactly once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tablewright.rating.listing import Listing, as_grid
from tablewright.rating.plan import Units
from tablewright.rating.purifying import check_size
from tablewright.rating.spelling import BadCell, Labels, Spelling
from tablewright.review.workbook.sheets import Page, Row
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.grids import add_grids, axis_of, cells_of, common_axes
from tablewright_runtime.tables import Axis, GridTable

_KEPT_DIGITS = 1e-14  # a spreadsheet's 15 digits move a number by less than this share of it
_TRACE = 1e-100  # lets bands with no exposure be averaged evenly
_MOST_CELLS = 2_000_000
_Cells: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Edit:
    page: Page
    grid: GridTable
    owners: Ints  # for each cell, the position of its row in the page
    changed: set[int]  # the positions of rows whose value is not the exported one
    exported: GridTable
    averaged: dict[int, float]  # rows that merge bands and have no typed value, with the mean that they get
    has_new_bands: bool


def is_same(typed: Any, exported: Any) -> Any:
    return np.abs(typed - exported) <= _KEPT_DIGITS * np.abs(exported)


def check_indicated_column(page: Page, table: Listing, indicated: Floats, units: Units) -> None:
    pairs = zip(units.shown(table.values).tolist(), units.shown(indicated).tolist(), strict=True)
    by_bands = dict(zip(bands_of(table), pairs, strict=True))
    known = [(row, *by_bands[row.bands]) for row in page.rows if row.bands in by_bands]
    if len(by_bands) == len(table) == len(known) == len({row.bands for row in page.rows}):
        _check_sorted_together(page, [(row, value) for row, _, value in known])
    for row, selected, value in known:
        check_indicated(page, row, selected, value)


def bands_of(table: Listing) -> list[_Cells]:
    return [tuple(None if cell == "" else cell for cell in cells) for cells in table.cells()]


def is_untouched(page: Page, table: Listing, units: Units) -> bool:
    by_bands = dict(zip(bands_of(table), units.shown(table.values).tolist(), strict=True))
    as_exported = all(row.bands in by_bands and is_same(row.selected, by_bands[row.bands]) for row in page.rows)
    if len(by_bands) < len(table):  # bands too narrow to tell apart, which only their order distinguishes
        values = units.shown(table.values)
        as_exported = len(page.rows) == len(table) and is_same(np.array([r.selected for r in page.rows]), values).all()
    return as_exported and len(page.rows) == len(table) and {row.bands for row in page.rows} == by_bands.keys()


def _check_sorted_together(page: Page, known: Sequence[tuple[Row, float]]) -> None:
    """Sorting only some columns gives each band another's value. The indicated values give that away."""
    indicated = np.array([row.indicated if type(row.indicated) in (int, float) else np.nan for row, _ in known])
    exported = np.array([value for _, value in known])
    if is_same(np.sort(indicated), np.sort(exported)).all() and not (in_place := is_same(indicated, exported)).all():
        complaint = "belongs to another band: some columns were sorted without the rest. Undo it, and sort whole rows."
        raise page.refusal(known[in_place.argmin()][0].number, -2, complaint)


def check_indicated(page: Page, row: Row, selected: float, indicated: float) -> None:
    """An edit in the wrong column would be lost without a word."""
    if (
        type(row.indicated) in (int, float)
        and is_same(row.selected, selected)
        and not is_same(row.indicated, indicated)
    ):
        raise page.refusal(
            row.number, -2, f"was changed, but only {page.cell(row.number)} counts. Move the edit there, or undo it."
        )


def new_cuts(page: Page, columns: Sequence[int], spellings: Sequence[Spelling]) -> Iterator[tuple[int, float]]:
    for column, first, by_cells in _distinct_bands(page, columns, spellings):
        for cells, rows in by_cells.items():
            try:
                yield from ((column, cut) for cut in spellings[column].new_cuts(cells))
            except BadCell as error:
                raise page.refusal(page.rows[rows[0]].number, first + error.position, error) from None


def edit_of(page: Page, table: Listing, indicated: Floats, weights: Floats, units: Units) -> Edit:
    """`indicated` and `weights` are of the rows that were exported."""
    exported, spellings = as_grid(table.source, table.features), table.spellings
    axes, firsts = [], []
    boxes: list[list[Ints]] = [[] for _ in page.rows]  # for each row, its levels on each axis
    for old_axis, (column, first, by_cells) in zip(
        exported.axes, _distinct_bands(page, exported.columns, spellings), strict=True
    ):
        bins_of, keys = {}, np.zeros(len(old_axis.levels), np.int64)
        for cells, rows in by_cells.items():
            try:
                bins_of[cells] = bins = np.array(spellings[column].bins(cells), np.intp)
            except BadCell as error:
                raise page.refusal(page.rows[rows[0]].number, first + error.position, error) from None
            keys[bins] = len(bins_of) * len(keys) + np.unique(keys[bins], return_inverse=True)[1]
        axes.append(axis := axis_of(column, np.unique(keys, return_inverse=True)[1].astype(np.int32)))
        firsts.append(first)
        for cells, rows in by_cells.items():
            levels = np.unique(axis.levels[bins_of[cells]])
            for row in rows:
                boxes[row].append(levels)
    joint = common_axes(tuple(axes), table.grid.axes)
    check_size("cells in an edited table", cells_of(joint), _MOST_CELLS)
    owners = _Cover(page, axes, firsts, spellings).owners(boxes).ravel()

    def spread(table_axes: Sequence[Axis], values: Any) -> Floats:
        return add_grids([GridTable(tuple(table_axes), exported.channels, values.reshape(-1, 1))], joint).values[:, 0]

    before, rows_there = spread(exported.axes, exported.values), spread(axes, owners).astype(np.intp)
    values = _exact_values(np.array([row.selected for row in page.rows]), before, rows_there, units)
    sources = spread(table.grid.axes, table.row_of_cell).astype(np.intp)
    averaged = dict(_means(page, rows_there, sources, units.shown(table.values), units.shown(indicated), weights))
    values[list(averaged)] = units.raw(np.array(list(averaged.values())))
    changed = set(rows_there[values[rows_there] != before].tolist())
    has_new_bands = {row.bands for row in page.rows} != set(bands_of(table))
    return Edit(
        page,
        GridTable(tuple(axes), exported.channels, values[owners, None]),
        owners,
        changed,
        exported,
        averaged,
        has_new_bands,
    )


def _means(
    page: Page, rows: Any, sources: Any, selected: Floats, indicated: Floats, weights: Floats
) -> Iterator[tuple[int, float]]:
    """Of the exported rows that a row now covers whole, if it still has the two values of one of them.

    `rows` and `sources` give each cell's row in the page and in the export.
    """
    pairs = np.unique(np.column_stack([rows, sources]), axis=0)
    pairs = pairs[np.bincount(pairs[:, 1])[pairs[:, 1]] == 1]
    for position in np.flatnonzero(np.bincount(pairs[:, 0], minlength=1) > 1).tolist():
        row, members = page.rows[position], pairs[pairs[:, 0] == position, 1]
        if row.refused or type(row.indicated) not in (int, float):
            continue
        if (is_same(row.selected, selected[members]) & is_same(row.indicated, indicated[members])).any():
            if not weights.any():
                raise page.refusal(
                    row.number,
                    -1,
                    "is for merged bands, and no exposure is known for their mean. Type a value, clear the row's "
                    "indicated one to keep this, or pass data= (--data).",
                )
            mean = float(np.average(selected[members], weights=weights[members] + _TRACE))
            if not is_same(mean, row.selected):
                yield position, mean


def _exact_values(typed: Floats, before: Floats, rows_there: Any, units: Units) -> Floats:
    """A typed number that is an exported one, to 15 digits, gets all the digits back: its own cell's, if it can."""
    values, known = units.raw(typed), np.unique(before)
    above = np.searchsorted(known, values).clip(max=len(known) - 1)
    for nearest in (known[above], known[(above - 1).clip(min=0)]):
        values = np.where(is_same(typed, units.shown(nearest)), nearest, values)
    kept = is_same(typed[rows_there], units.shown(before))
    values[rows_there[kept]] = before[kept]
    return values


def _distinct_bands(
    page: Page, columns: Sequence[int], spellings: Sequence[Spelling]
) -> Iterator[tuple[int, int, dict[_Cells, list[int]]]]:
    """Each feature, the position of its first cell in a row, and the rows that have each of its bands."""
    first = 0
    for column in columns:
        by_cells: dict[_Cells, list[int]] = {}
        for position, row in enumerate(page.rows):
            by_cells.setdefault(row.bands[first : first + len(spellings[column].headers)], []).append(position)
        yield column, first, by_cells
        first += len(spellings[column].headers)


@dataclass(frozen=True, eq=False)
class _Cover:
    page: Page
    axes: Sequence[Axis]
    firsts: Sequence[int]
    spellings: Sequence[Spelling]

    def owners(self, boxes: list[list[Ints]]) -> Ints:
        owners = np.full([axis.size for axis in self.axes], -1, np.int32)
        for position, box in enumerate(boxes):
            if ((taken := owners[cells := np.ix_(*box)]) >= 0).any():
                raise self._overlap(int(taken.max()), position, boxes)
            owners[cells] = position
        if (owners < 0).any():
            raise self._gap(owners)
        return owners

    def _overlap(self, earlier: int, later: int, boxes: list[list[Ints]]) -> TablewrightError:
        pairs = list(zip(boxes[earlier], boxes[later], strict=True))
        place = next((place for place, (a, b) in enumerate(pairs) if not np.array_equal(a, b)), 0)
        one, other = (self.page.rows[position].number for position in (earlier, later))
        shared = self._in_words([int(np.intersect1d(*pair)[0]) for pair in pairs])
        complaint = f"and {self.page.cell(other, self.firsts[place])} overlap: both rows cover {shared}."
        return self.page.refusal(one, self._end(place), f"{complaint} Narrow one, or delete it.")

    def _gap(self, owners: Ints) -> TablewrightError:
        hole = np.argwhere(owners < 0)[0]
        covered = np.argwhere(owners >= 0)
        beside = covered[np.abs(covered - hole).sum(axis=1).argmin()] if len(covered) else hole
        place, number = int((beside != hole).argmax()), self.page.rows[owners[tuple(beside)]].number
        position = self._end(place) if beside[place] < hole[place] else self.firsts[place]
        complaint = f"is beside a gap: no row covers {self._in_words(hole.tolist())}. Widen a band, or add a row."
        return self.page.refusal(number, position, complaint)

    def _end(self, place: int) -> int:
        return self.firsts[place] + (not isinstance(self.spellings[self.axes[place].column], Labels))

    def _in_words(self, levels: Sequence[int]) -> str:
        parts = []
        for axis, level in zip(self.axes, levels, strict=True):
            spelling = self.spellings[axis.column]
            band = next(band for band in spelling.bands(axis.levels, 0) if axis.levels[band.bins[0]] == level)
            parts.append(f"{spelling.headers[0].rpartition(' ')[0]} {band.words}")
        return " with ".join(parts)
