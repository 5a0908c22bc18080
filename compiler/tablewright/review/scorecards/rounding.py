"""Whole points: each cell is rounded once, and after that only integers are added."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import chain, islice

import numpy as np
from msgspec.structs import replace as replace_fields

from tablewright.data.samples import Sample
from tablewright.monotone import check_sum
from tablewright.rating.filing import Filing
from tablewright_runtime.card import Rounding, Scale
from tablewright_runtime.contributions import cell_shares
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.fusing import fuse_grids
from tablewright_runtime.grids import add_grids, axis_of, common_axes, sample_bins
from tablewright_runtime.model import Model
from tablewright_runtime.scoring import Scorer
from tablewright_runtime.tables import GridTable, TableSum

_SHIFTS = np.arange(-8, 8) / 16
_FUSED_CELLS = (0, 4096, 65_536)


def round_points(
    model: Model, scale: Scale, lifted: tuple[str, ...], applicants: Sample | None, earlier: Model | None = None
) -> tuple[TableSum, Rounding]:
    """The whole points, proved monotone where the model is, and how far they are from the real ones.

    Tables are rounded as those of an `earlier` card on this scale were, so a cell that kept its value keeps its points.
    """
    real, sign = scale.points_of(model.sums), -1 if scale.bad_is_positive else 1
    if real.slopes:
        raise TablewrightError("An integer card has no slopes, and this model has some. Use its base, or real points.")
    directions = {model.position(n): sign * way for n, way in model.record.monotone.items() if n not in lifted}
    shifts = _shifts_of(earlier) if earlier else {}
    for arranged in chain(map(scale.points_of, _as_listed(model)), _arrangements(model, real, directions)):
        whole, bound = _rounded(model, arranged, shifts)
        verdicts = (check_sum(model.features, whole, column, way) for column, way in directions.items())
        if not (failed := list(islice((verdict for verdict in verdicts if not verdict.proved), 1))):
            return whole, with_drift(model, scale, whole, Rounding(bound=bound, lifted=lifted), applicants)
    raise TablewrightError(
        f"Rounding does not keep the points monotone. {failed[0]} Keep real points, simplify the model to pairs "
        f"of features, or accept it with lift=[{failed[0].feature!r}] (--lift)."
    )


def _shifts_of(card: Model) -> dict[tuple[str, ...], float]:
    """By its features, what each table took from the intercept before it was rounded; under (), the intercept's own."""
    assert card.card
    shifts, filing = {}, Filing(card)
    if card.record.filed or all(table.kind == "grid" for table in card.tables):
        with suppress(TablewrightError):  # too many tables to list
            for table in filing.tables:
                if np.ptp(gaps := filing.points(table) - filing.points_per_unit * table.values) < 1:
                    shifts[tuple(table.names)] = float(gaps.max() + gaps.min()) / 2
            if len(shifts) == len(filing.tables):
                real = card.card.scale.offset + filing.points_per_unit * filing.base - sum(shifts.values())
                shifts[()] = float(np.clip(filing.base_points - real, -0.499, 0.499))
    return shifts


def _as_listed(model: Model) -> Iterator[TableSum]:
    """The tables that people are shown, if the model is stored otherwise and they are no larger than its own."""
    if not model.record.filed and all(table.kind == "grid" for table in model.tables):
        with suppress(TablewrightError):  # too many tables to list
            listed, largest = Filing(model).sums, max((table.cells for table in model.tables), default=0)
            if all(table.cells <= largest for table in listed.tables if table.columns[1:]):
                yield listed


def with_drift(model: Model, scale: Scale, points: TableSum, rounding: Rounding, applicants: Sample | None) -> Rounding:
    """As measured on the applicants, if there are any."""
    if not applicants:
        return rounding
    real, whole = (
        Scorer(model.features, sums)(applicants.rows)[:, 0] for sums in (scale.points_of(model.sums), points)
    )
    drift, cutoff = np.abs(whole - real), scale.cutoff
    return replace_fields(
        rounding,
        rows=len(drift),
        largest_drift=float(drift.max()),
        mean_drift=float(drift.mean()),
        newly_accepted=None if cutoff is None else int(((real < cutoff) & (whole >= cutoff)).sum()),
        newly_declined=None if cutoff is None else int(((real >= cutoff) & (whole < cutoff)).sum()),
    )


def _rounded(model: Model, real: TableSum, kept: dict[tuple[str, ...], float]) -> tuple[TableSum, float]:
    """Each table first takes from the intercept the fraction of a point that brings its rows nearest to integers."""
    intercept, tables, errors = real.intercept, [], []
    for table in real.tables:
        shares = cell_shares(table, model.features, model.reference) if model.reference else np.ones(table.cells)
        names = tuple(model.features[column].name for column in table.columns)
        shifts = np.array([kept[names]]) if names in kept else _SHIFTS
        shifted = table.values + shifts
        best = int((shares @ np.square(np.rint(shifted) - shifted)).argmin())
        intercept, whole = intercept - shifts[best], np.rint(shifted[:, [best]]) + 0.0
        errors.append(whole - shifted[:, [best]])
        if np.ptp(whole):
            tables.append(replace(table, values=whole))
        else:
            intercept = intercept + whole[0]
    base = np.rint(intercept + kept.get((), 0.0))
    errors.append(base - intercept)
    bound = max(sum(error.max() for error in errors), -sum(error.min() for error in errors))
    return TableSum(base, tuple(tables)), float(bound)


def _arrangements(model: Model, real: TableSum, directions: dict[int, int]) -> Iterator[TableSum]:
    """The same sum in ever fewer tables. Rounding keeps a table monotone, but not a sum of tables that are not."""
    yield real
    grids = [table for table in real.tables if isinstance(table, GridTable) and directions.keys() & table.columns]
    others = [table for table in real.tables if table not in grids]
    for max_cells in _FUSED_CELLS:
        fused = fuse_grids(grids, max_cells) if max_cells else grids
        yield TableSum(real.intercept, (*_each_monotone(model, fused, directions), *others))


def _each_monotone(model: Model, grids: Sequence[GridTable], directions: dict[int, int]) -> Iterator[GridTable]:
    """Moves each grid's lowest steps along a monotone feature into a single one-way table."""
    curves = defaultdict(list)
    for grid in grids:
        for column in sorted(directions.keys() & grid.columns):
            curves[column].append(curve := _lowest_steps(model, grid, column, directions[column]))
            grid = add_grids([grid, replace(curve, values=-curve.values)], common_axes(grid.axes, curve.axes))
        yield grid
    for parts in curves.values():
        yield add_grids(parts, reduce(common_axes, (curve.axes for curve in parts)))


def _lowest_steps(model: Model, grid: GridTable, column: int, direction: int) -> GridTable:
    feature, place = model.features[column], grid.columns.index(column)
    first = feature.first_interval if isinstance(feature, NumericFeature) else feature.n_bins - 1
    levels, cube = grid.axes[place].levels, np.moveaxis(grid.cube, place, 0).reshape(grid.shape[place], -1)
    changes = np.diff(levels[first:], prepend=-1) != 0
    steps = direction * (direction * np.diff(cube[levels[first:][changes]], axis=0)).min(axis=1)
    runs = np.concatenate([np.zeros(first), np.cumsum(changes) - 1]).astype(np.int32)
    axis = axis_of(column, runs)
    return GridTable((axis,), grid.channels, np.cumsum([0.0, *steps])[runs[sample_bins(axis)], None])
