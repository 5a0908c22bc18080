"""Centres slopes that have no clip range on some rows, so that a cell's value is its mean score there."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import NO_CLIP, Feature, NumericFeature
from tablewright_runtime.record import FEWEST_ROWS
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, by_channel, with_cells


def centred_on(
    features: Sequence[Feature], sums: TableSum, rows: Floats, weights: Floats | None
) -> tuple[tuple[Feature, ...], TableSum]:
    """The same function, up to rounding. Each such feature takes its usual range from the encoded rows."""
    centred = list(features)
    for column, feature in enumerate(features):
        if not isinstance(feature, NumericFeature) or feature.clip != NO_CLIP:
            continue
        bins = feature.bin(rows[:, column])
        live = (bins >= feature.first_interval) & (np.abs(rows[:, column]) < NO_CLIP[1])
        if not live.any():
            continue
        values, amounts = rows[live, column], np.ones(live.sum()) if weights is None else weights[live]
        centred[column] = moved = replace(feature, usual_range=_usual_range(values))
        parts = (amounts, amounts * (values - moved.centre))
        by_bin = [np.asarray(np.bincount(bins[live], part, feature.n_bins), np.float64) for part in parts]
        shift = moved.centre - feature.centre
        tables = (_centred(table, column, feature.first_interval, shift, *by_bin) for table in sums.tables)
        sums = TableSum(sums.intercept, tuple(tables))
    return tuple(centred), sums


def _usual_range(values: Floats) -> tuple[float, float]:
    """Without the outermost rows, which a chart must not give away, and rounded to two digits of its width."""
    tail = min(max(0.001, FEWEST_ROWS / len(values)), 0.25)
    low, high = np.quantile(values, [tail, 1 - tail]).tolist()
    if low == high:
        return low, low + max(1.0, abs(low))
    digits = 1 - math.floor(math.log10(high - low))
    return round(low, digits) + 0.0, round(high, digits) + 0.0


def _centred(table: Table, column: int, first_interval: int, shift: float, weights: Floats, distances: Floats) -> Table:
    """`weights` and `distances` are totals by bin, the latter from the new centre."""
    if not (slopes := [channel for channel in table.channels if channel.part == "slope" and channel.column == column]):
        return table
    cells = by_channel(table)
    movable, means = np.zeros(table.cells, np.bool_), np.zeros(table.cells)
    if isinstance(table, GridTable) and column in table.columns:
        place = table.columns.index(column)
        levels: Ints = table.axes[place].levels
        of_cell, totals = np.indices(table.shape)[place].ravel(), np.bincount(levels, weights)
        # A value is also added where slopes do not act, so a cell that holds such a bin keeps its own.
        movable = ~np.isin(of_cell, levels[:first_interval]) & (totals[of_cell] > 0)
        means = (np.bincount(levels, distances) / np.where(totals > 0, totals, 1))[of_cell]
    for slope in slopes:
        value, offset = Channel(slope.output), slope._replace(part="offset")
        shifted = cells.get(offset, 0.0) - cells[slope] * shift
        cells[offset] = np.where(movable, cells[slope] * means, shifted)
        cells[value] = cells.get(value, 0.0) + (cells[offset] - shifted)
    return with_cells(table, cells)
