"""A card through a workbook: edits in points, and the points and reasons of the edited model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
from msgspec.structs import replace as replace_fields

from tablewright.algebra.rebinning import rebin
from tablewright.data.samples import Sample
from tablewright.rating.filing import Filing
from tablewright.rating.listing import Listing, as_grid
from tablewright.rating.plan import REFUSED
from tablewright.rating.purifying import as_grids
from tablewright.rating.spelling import BadCell, number_in, spelling_of, writable
from tablewright.review.scorecards.keeping import kept_coding
from tablewright.review.scorecards.shortfalls import QUANTUM, reasons_of
from tablewright.review.workbook.applying import on_axes, with_change
from tablewright.review.workbook.edits import Edit, bands_of, is_same
from tablewright.review.workbook.original import PointsRow
from tablewright.review.workbook.sheets import Page, PointsLine
from tablewright_runtime.arrays import Floats
from tablewright_runtime.card import Card, Reasons, Rounding
from tablewright_runtime.contributions import cell_shares
from tablewright_runtime.grids import common_axes
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, TableSum

_VERSION_1_CELLS, _VERSION_1_ROOM = 4096, 200  # how far its sheet of points merged grids, and joined labels


def with_points_as_values(
    card: Model,
    sheet: Page,
    lines: Sequence[PointsLine],
    exported: Sequence[PointsRow],
    tables: Sequence[Listing],
    pages: Sequence[Page],
    base: Floats,
) -> list[Page]:
    """The base's page and then the tables', with a selected value for each edit on the sheet of points."""
    filing, pages = Filing(card), [replace(page, rows=list(page.rows)) for page in pages]
    starts = np.cumsum([0, 1, *map(len, tables)])
    cells: list[list[tuple[Any, ...]]] = [[()], *map(bands_of, tables)]
    values = [base, *(table.values for table in tables)]
    for position, row, typed in _edited_points(sheet, lines, exported, bool(card.card and card.card.whole_points)):
        number = int(starts.searchsorted(position, "right")) - 1
        page, at = pages[number], position - starts[number]
        points = [line[2] for line in exported[starts[number] : starts[number + 1]]]
        value = _value_for(typed, at, points, values[number], filing.points_per_unit)
        places = [place for place, other in enumerate(page.rows) if other.bands == cells[number][at]]
        if len(places) != 1:
            raise sheet.refusal(
                row.number, -1, f"is for a band that was changed on sheet {page.title!r}. Make the edit there too."
            )
        other = page.rows[places[0]]
        if not is_same(other.selected, values[number][at]) and not is_same(other.selected, value):
            raise sheet.refusal(
                row.number, -1, f"and {page.cell(other.number)} both change one band. Undo one of them."
            )
        page.rows[places[0]] = other._replace(selected=value, refused=False, typed_at=sheet.cell(row.number))
    return pages


def check_version_1_points(card: Model, sheet: Page, lines: Sequence[PointsLine]) -> None:
    """There the sheet lists the points as they are stored, not as the tables show them, so an edit has no one cell."""
    base, grids = as_grids(card.features, card.output("points").sums, _VERSION_1_CELLS)
    spellings = [spelling_of(feature) for feature in card.features]
    tables = (Listing(grid, card.features, spellings, _VERSION_1_ROOM if grid.columns[1:] else 0) for grid in grids)
    exported = np.concatenate([base, *(table.values for table in tables)]).tolist()
    for line, was in zip_longest(lines, exported):
        if line is None or was is None or type(line.typed) not in (int, float) or not is_same(line.typed, was):
            raise sheet.refusal(
                line.number if line else len(lines) + 2,
                -1,
                "was changed, but this sheet of a workbook from Tablewright 0.1.0 cannot be read back. Delete the "
                "sheet, import the workbook and export it again. The new sheet of points takes edits.",
            )


def _edited_points(
    sheet: Page, lines: Sequence[PointsLine], exported: Sequence[PointsRow], is_whole: bool
) -> list[tuple[int, PointsLine, float]]:
    """Each edit's position among the exported rows, its row, and its points. The rows may have been sorted."""
    positions = defaultdict(list)
    for position, (table, band, _) in enumerate(exported):
        positions[_key(table, band)].append(position)
    edits, remedy = [], "Here only the points can be edited. Change bands on their table's own sheet."
    for row in lines:
        if not (left := positions[_key(row.table, row.band)]):
            raise sheet.refusal(row.number, 1, f"is not a band that was exported. {remedy}")
        was = exported[position := left.pop(0)][2]
        if was == REFUSED and str(row.typed).strip().casefold() == REFUSED:
            continue
        try:
            typed = number_in(row.typed)
        except BadCell as error:
            raise sheet.refusal(row.number, -1, error) from None
        if is_whole and typed != round(typed):
            raise sheet.refusal(row.number, -1, f"is {typed:g}, but the card has whole points. Round it.")
        if isinstance(was, str) or not is_same(typed, was):
            edits.append((position, row, typed))
    if lost := [exported[left[0]] for left in positions.values() if left]:
        raise sheet.refusal(1, 1, f"heads no row for {lost[0][0]} {lost[0][1]}. Put it back. {remedy}")
    return edits


def _key(table: Any, band: Any) -> tuple[str, ...]:
    return tuple(writable("" if cell is None else str(cell))[:1000].strip() for cell in (table, band))


def _value_for(typed: float, row: int, points: Sequence[float | str], values: Floats, per_unit: float) -> float:
    """A value moves as its points do. Given those of a neighbour, it becomes level with that neighbour."""
    was = points[row]
    for neighbour in (row - 1, row + 1):
        if 0 <= neighbour < len(points) and points[neighbour] == typed:
            rounding = 0.0 if isinstance(was, str) else typed - was - per_unit * (values[neighbour] - values[row])
            if abs(rounding) < 1:
                return float(values[neighbour])
    if isinstance(was, str):
        row, was = next(((n, p) for n, p in enumerate(points) if not isinstance(p, str)), (row, per_unit * values[row]))
    return float(values[row] + (typed - was) / per_unit)


def with_edited_card(
    parent: Model, model: Model, edits: Sequence[Edit], base_change: float, applicants: Sample | None
) -> Model:
    """`model` with its parent's card, in which only the edited cells have other points."""
    if (card := parent.card) is None:
        return model
    whole = rounding = None
    if card.whole_points is not None and card.rounding is not None:
        whole = _whole_points(parent, model, rebin(card.whole_points, parent.features, model.features), edits)
        filing = Filing(parent)
        whole = TableSum(whole.intercept + np.rint(filing.points_per_unit * base_change), whole.tables)
        listed = Filing(model.with_card(Card(card.scale, None, whole, card.rounding)))
        rounding = Rounding(bound=_bound(listed, card.scale.offset), lifted=card.rounding.lifted)
    points_only = model.with_card(Card(card.scale, None, whole, rounding))
    reasons = card.reasons and _reasons(parent, points_only, card.reasons, applicants)
    return model.with_card(Card(card.scale, reasons, whole, rounding))


def _whole_points(parent: Model, model: Model, whole: TableSum, edits: Sequence[Edit]) -> TableSum:
    """A table's points were rounded after one shift, which its edited cells get too, so they keep their order."""
    per_unit = Filing(parent).points_per_unit
    for edit in edits:
        stored = [as_grid(table, model.features) for table in whole.tables if table.columns == edit.grid.columns]
        axes = common_axes(edit.grid.axes, edit.exported.axes)
        for grid in stored:
            axes = common_axes(axes, grid.axes)
        old, new = per_unit * on_axes(edit.exported, axes), per_unit * on_axes(edit.grid, axes)
        points = sum((on_axes(grid, axes) for grid in stored), np.zeros(len(old)))
        gaps = points - old
        shift = (gaps.max() + gaps.min()) / 2 if np.ptp(gaps) < 1 else gaps
        edited = np.where(new == old, points, np.rint(new + shift) + 0.0)
        before, after = (GridTable(axes, (Channel(0),), values[:, None]) for values in (points, edited))
        whole = with_change(model, whole, before, after, edit.grid.axes if edit.has_new_bands else None)
    return whole


def _bound(filing: Filing, offset: float) -> float:
    gaps = [filing.points(table) - filing.points_per_unit * table.values for table in filing.tables]
    gaps.append(np.array([filing.base_points - offset - filing.points_per_unit * filing.base]))
    return float(max(sum(gap.max() for gap in gaps), -sum(gap.min() for gap in gaps)))


def _reasons(parent: Model, model: Model, reasons: Reasons, applicants: Sample | None) -> Reasons:
    """Each baseline stays at its points, though the mean has moved, so other applicants keep their reasons."""
    baseline = reasons.baseline
    if parent.reference is not None:
        moves = _one_way_means(model) - _one_way_means(parent)
        points = {name: level - moves[model.position(name)].item() for name, level in baseline.points.items()}
        baseline, applicants = replace_fields(baseline, points=points), None
    return reasons_of(model, kept_coding(parent, model), reasons.count, baseline, applicants)


def _one_way_means(card: Model) -> Floats:
    means = np.zeros(len(card.features))
    for table in card.output("points").sums.tables:
        if len(table.columns) == 1 and Channel(0) in table.channels:
            mean = (
                cell_shares(table, card.features, card.require_reference())
                @ table.values[:, table.channels.index(Channel(0))]
            )
            means[table.columns[0]] += np.rint(mean / QUANTUM) * QUANTUM
    return means
