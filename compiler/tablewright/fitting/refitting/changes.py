"""How each table may change in a refit: what is held, and the prior on the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from tablewright.algebra.moving import added
from tablewright.fitting.refitting.broken_lines import BrokenLine
from tablewright.fitting.solver import Term, basis_of
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.contributions import cell_shares
from tablewright_runtime.features import NumericFeature, Reference
from tablewright_runtime.grids import axis_of, level_shares
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Axis, Channel, GridTable, Table

DRIFT = 0.1  # the prior's standard deviation of a row's whole change, on the link scale, before the rows revise it
_INTERACTION_SHARE = 0.25  # of a one-way table's variance
_REACH = 0.4  # of a feature's range, over which the correlation of two bands' changes falls to 1/e
_LATER = 0.03  # with no prior, an interaction's steps are damped more, so it takes only what one-way tables cannot


class Rows(NamedTuple):
    encoded: Floats  # [N, F]
    bins: Ints  # [F, N]
    amounts: Floats  # the weight or exposure of each row
    shares: Reference  # of those amounts, by bin


@dataclass(frozen=True, eq=False)
class Change:
    """A term of the solver, for a table's values or for one of its slopes."""

    table: Table
    term: Term
    parts: Mapping[Channel, Floats | float]  # what each channel gains for a unit of the term
    has_held_cells: bool

    def applied(self, table: Table, steps: Floats) -> Table:
        return added(table, {channel: steps * part for channel, part in self.parts.items()})


def changes_of(model: Model, rows: Rows, tables: Sequence[Table], unit: float, *, has_prior: bool) -> list[Change]:
    one_way = {table.columns[0] for table in tables if len(table.columns) == 1}
    worths = [1.0 if len(table.columns) == 1 else _INTERACTION_SHARE for table in tables]
    directed = {model.position(name) for name in model.record.monotone}
    changes = []
    for table, worth in zip(tables, worths, strict=True):
        if isinstance(table, GridTable) and len(table.axes) == 1:
            cells = table.axes[0].levels.take(rows.bins[table.columns[0]])
            weights = level_shares(table.axes[0], rows.shares)
        else:
            weights = np.bincount(cells := table.locate(rows.bins), rows.amounts, table.cells).astype(np.float64)
        size = unit * (DRIFT * np.sqrt(worth / sum(worths)) if has_prior else 1.0 if worth == 1 else _LATER)
        basis = size * (_prior_basis(model, rows, table, one_way) if has_prior else np.eye(table.cells))
        held = held_cells(model, table)
        line = None if held.any() else BrokenLine.of(model, table)
        if np.count_nonzero(weights) > 1:
            values = basis - _pivot(model, table, weights) @ basis
            if line and line.joined.any():
                values = values @ null_space(line.joints(table.cells) @ values, 1e-9)
            values = _holding(np.where(np.abs(values) < 1e-12 * size, 0.0, values), held)
            changes.append(Change(table, Term(cells, values), {Channel(0): 1.0}, bool(held.any())))
        for channel, old in zip(table.channels, table.values.T, strict=True):
            if channel.part != "slope" or directed & {channel.column, *table.columns}:
                continue
            if line:
                changes += _line_changes(model, rows, table, line, cells, size)
            else:
                changes += _slope_change(model, rows, table, channel, Term(cells, _holding(basis, held | (old == 0))))
    return [change for change in changes if change.term.basis.any()]


def coarse_table(model: Model, rows: Rows, column: int, one_way: GridTable | None, n_groups: int) -> GridTable:
    """Zeros, on runs of neighbouring bands or on the commonest labels."""
    axis = one_way.axes[0] if one_way else Axis(column, np.arange(model.features[column].n_bins, dtype=np.int32))
    places, shares = _places(model, rows, axis)
    ranks = np.argsort(np.argsort(np.where(np.isnan(places), -shares, np.inf), kind="stable"))
    last_rank = min(n_groups, int(np.count_nonzero(shares[np.isnan(places)])))
    groups = np.where(np.isnan(places), n_groups + np.minimum(ranks, last_rank), np.nan_to_num(places) * n_groups)
    coarse = axis_of(column, groups.astype(np.int32)[axis.levels])
    return GridTable((coarse,), (Channel(0),), np.zeros((coarse.size, 1)))


def ordered_bins(model: Model, column: int) -> Ints:
    """A number's intervals, or the known labels of a feature that has a direction."""
    feature, record = model.features[column], model.record
    if isinstance(feature, NumericFeature) and not feature.nominal:
        return np.arange(feature.first_interval, feature.n_bins, dtype=np.int32)
    labels = np.arange(1, feature.n_bins - 1 if feature.name in record.trends | record.monotone else 1, dtype=np.int32)
    return np.setdiff1d(labels, np.array(feature.unknown_bins or (), np.int32))


def _places(model: Model, rows: Rows, axis: Axis) -> tuple[Floats, Floats]:
    """Each level's place from 0 to 1, or NaN if it has no order, and its share. A thin band still takes some room."""
    shares, places = level_shares(axis, rows.shares), np.full(axis.size, np.nan)
    if order := list(dict.fromkeys(axis.levels[ordered_bins(model, axis.column)].tolist())):
        widths = shares[order] + 1 / len(order)
        places[order] = (np.cumsum(widths) - widths / 2) / widths.sum()
    return places, shares


def _prior_basis(model: Model, rows: Rows, table: Table, one_way: set[int]) -> Floats:
    """Neighbouring bands change alike. An interaction leaves to a one-way table what that can take."""
    if not isinstance(table, GridTable):
        return np.eye(table.cells)
    whole = np.ones((1, 1))
    for axis in table.axes:
        places, shares = _places(model, rows, axis)
        covariance = np.nan_to_num(np.exp(-np.abs(places - places[:, None]) / _REACH))
        np.fill_diagonal(covariance, 1.0)
        basis = basis_of(covariance)
        others_have_tables = len(table.axes) > 1 and one_way >= set(table.columns) - {axis.column}
        whole = np.kron(whole, basis - shares @ basis if others_have_tables and axis.size > 1 else basis).astype(float)
    return whole


def _pivot(model: Model, table: Table, weights: Floats) -> Floats:
    """The mean of cells that stays as it is: a filed table's base level if it has one, or else that over the rows."""
    at_zero = weights * ~table.values.any(axis=1)
    if model.record.filed and len(table.columns) == 1 and at_zero.any() and table.values.any():
        return np.asarray(np.arange(table.cells) == at_zero.argmax(), np.float64)
    return np.asarray(weights / weights.sum())


def held_cells(model: Model, table: Table) -> Mask:
    """Those that were set by hand."""
    held = np.zeros(table.cells, np.bool_)
    for masks in _regions(model).values():
        if masks.keys() == set(table.columns):
            shares = tuple(masks.get(column, np.ones(0)).astype(np.float64) for column in range(len(model.features)))
            held |= cell_shares(table, model.features, shares) > 0
    return held


def gaps_of(model: Model, rows: Rows, size: float) -> Iterator[tuple[list[int], Term]]:
    """Terms for how far the rows put each hand-set cell from its value, so that no other cell makes up for it.

    Each comes with the positions of its overrides in the record. Its first cell is that of all other rows.
    """
    by_table: dict[frozenset[int], list[int]] = {}
    for position, masks in (regions := _regions(model)).items():
        by_table.setdefault(frozenset(masks), []).append(position)
    for positions in by_table.values():
        cells = np.zeros(len(rows.amounts), np.int32)
        for cell, position in enumerate(positions, 1):
            cells[np.logical_and.reduce([mask[rows.bins[column]] for column, mask in regions[position].items()])] = cell
        yield positions, Term(cells, size * np.eye(1 + len(positions))[:, 1:])


def _regions(model: Model) -> dict[int, dict[int, Mask]]:
    """By position in the record, the bins of each cell whose value was typed."""
    by_name = {feature.name: (column, feature) for column, feature in enumerate(model.features)}
    return {
        position: {by_name[band.feature][0]: band.bins(by_name[band.feature][1]) for band in cell.bands}
        for position, cell in enumerate(model.record.overrides)
        if cell.bands and not cell.merged
    }


def _holding(basis: Floats, held: Mask) -> Floats:
    """The prior, given that the held cells do not change."""
    equations = basis[held & (np.abs(basis).max(axis=1) > 1e-9 * np.abs(basis).max())]
    return np.where(held[:, None], 0.0, basis @ null_space(equations, 1e-9) if len(equations) else basis)


def _distances(model: Model, rows: Rows, column: int) -> tuple[Mask, Floats]:
    """The rows on which a feature's slopes act, and how far they are from its centre."""
    feature = model.features[column]
    assert isinstance(feature, NumericFeature) and feature.clip
    acts = rows.bins[column] >= feature.first_interval
    return acts, np.where(acts, rows.encoded[:, column].clip(*feature.clip) - feature.centre, 0.0)


def _line_changes(
    model: Model, rows: Rows, table: Table, line: BrokenLine, cells: Ints, size: float
) -> Iterator[Change]:
    """A term for each slope of the line. The pieces beyond move with its ends, so no jump opens."""
    acts, distances = _distances(model, rows, line.slope.column)
    for pieces in line.sharing_a_slope() if acts.any() else ():
        heights, rises = line.ramp(pieces, table.cells)
        ramp = heights[cells] + rises[cells] * distances
        mean = np.average(ramp, weights=rows.amounts * acts)
        scales = (ramp - mean) * acts
        if (spread := float(np.sqrt(np.average(scales**2, weights=rows.amounts)))) > 1e-12 * abs(mean):
            sloped = np.flatnonzero(line.slopes[pieces.argmax()])
            basis = np.zeros((table.cells, len(sloped)))
            basis[line.cells[:, sloped], np.arange(len(sloped))] = size
            parts = {line.slope: rises / spread, line.slope._replace(part="offset"): (mean - heights) / spread}
            yield Change(table, Term(cells, basis, scales=scales / spread), parts, has_held_cells=False)


def _slope_change(model: Model, rows: Rows, table: Table, slope: Channel, term: Term) -> Iterator[Change]:
    """A slope turns about the mean of its cell's rows, and its term is in their standard deviations."""
    acts, distances = _distances(model, rows, slope.column)
    weights = np.bincount(term.cells, rows.amounts * acts, table.cells)
    means = np.bincount(term.cells, rows.amounts * distances, table.cells) / np.where(weights > 0, weights, 1.0)
    distances = (distances - means[term.cells]) * acts
    spread = float(np.sqrt(np.average(distances**2, weights=rows.amounts)))
    if spread > 1e-12 * np.abs(means).max():
        parts = {slope: (weights > 0) / spread, slope._replace(part="offset"): means / spread}
        yield Change(table, term._replace(scales=distances / spread), parts, has_held_cells=False)
