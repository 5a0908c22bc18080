"""Any sum of tables as a few grids, in which each feature's own effect stands in its one-way table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from tablewright.algebra.slices import with_slices
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, Reference
from tablewright_runtime.grids import (
    add_grids,
    axes_of_splits,
    cells_of,
    common_axes,
    grid_of_leaves,
    leaf_groups,
    level_shares,
)
from tablewright_runtime.tables import GridTable, TableSum

MOST_TABLES, MOST_FEATURES_IN_A_TABLE = 500, 6
_ROUNDING = 2e-15  # of the largest value: what adding and purifying leave between equal ones
_MOST_WORKING_CELLS = 5_000_000
SIMPLIFY = "Make a smaller model with tw.simplify (tablewright simplify), and use that."


def check_size(quantity: str, found: int, most: int) -> None:
    if found > most:
        raise TablewrightError(f"The model is too large to read as tables: it has over {most:,} {quantity}. {SIMPLIFY}")


def as_grids(features: Sequence[Feature], sums: TableSum, merge_up_to: int) -> tuple[Floats, list[GridTable]]:
    """The intercept and the grids. Those on the same features are one, if it has at most `merge_up_to` cells."""
    if sums.slopes:
        raise TablewrightError(f"The model has slopes, which tables of bands cannot show. {SIMPLIFY}")
    intercept, cells = sums.intercept.copy(), 0
    by_columns: dict[tuple[int, ...], list[GridTable]] = defaultdict(list)
    for table in sums.tables:
        if isinstance(table, GridTable):
            by_columns[table.columns].append(table)
        elif not table.tree.n_splits:
            intercept[[channel.output for channel in table.channels]] += table.values[0]
        else:
            for columns, (leaves, splits) in leaf_groups(table.tree).items():
                axes = axes_of_splits(table.tree, splits, features)
                check_size("cells", cells := cells + cells_of(axes), _MOST_WORKING_CELLS)
                by_columns[columns].append(grid_of_leaves(table, leaves, axes))
        check_size("tables", len(by_columns), MOST_TABLES)
    check_size("features in one table", max(map(len, by_columns), default=0), MOST_FEATURES_IN_A_TABLE)
    ordered = sorted(by_columns, key=lambda columns: (len(columns), columns))
    return intercept, [grid for columns in ordered for grid in _merged(by_columns[columns], merge_up_to)]


def purified(
    intercept: Floats, grids: Sequence[GridTable], shares: Reference, quantum: float = 0
) -> tuple[Floats, list[GridTable]]:
    """The same sum, in which each one-way table is its feature's main effect in the functional ANOVA.

    So it averages zero over `shares`, and an interaction averages zero in each band of each of its features.
    With a `quantum`, only its multiples move between tables, so that a sum of such multiples keeps every bit.
    """

    def rounded(amounts: Floats) -> Floats:
        return np.rint(amounts / quantum) * quantum if quantum else amounts

    curves: dict[int, list[GridTable]] = defaultdict(list)
    interactions = []
    for grid in grids:
        weights = [level_shares(axis, shares) for axis in grid.axes]
        mean = rounded(_averaged(grid.cube, weights, None))
        intercept, cube = intercept + mean, grid.cube - mean
        for place, axis in enumerate(grid.axes):
            line = rounded(_averaged(cube, weights, place))
            cube = cube - line.reshape(-1, *[1] * (len(weights) - place))
            curves[axis.column].append(GridTable((axis,), grid.channels, line))
        if len(weights) > 1:
            interactions.append(replace(grid, values=cube.reshape(-1, 1)))
    mains = (
        add_grids(parts, reduce(common_axes, (part.axes for part in parts))) for _, parts in sorted(curves.items())
    )
    return intercept, [*mains, *interactions]


def joined(grid: GridTable, features: Sequence[Feature]) -> GridTable:
    """Neighbouring intervals with equal numbers share a level."""
    tolerance = _ROUNDING * np.abs(grid.values).max(axis=0)
    for place, axis in enumerate(grid.axes):
        feature, slices = features[axis.column], np.moveaxis(grid.cube, place, 0)
        if not isinstance(feature, NumericFeature) or feature.nominal:
            continue
        intervals = axis.levels[feature.first_interval :]
        runs = intervals[np.diff(intervals, prepend=-1) != 0]
        is_equal = (np.abs(np.diff(slices[runs], axis=0)) <= tolerance).all(axis=tuple(range(1, slices.ndim)))
        if is_equal.any():
            keys = np.arange(axis.size, dtype=np.int32)
            for step in np.flatnonzero(is_equal):
                keys[keys == keys[runs[step + 1]]] = keys[runs[step]]
            grid = with_slices(grid, place, keys[axis.levels], slices)
    return grid


def _averaged(cube: Floats, weights: Sequence[Floats], kept: int | None) -> Floats:
    """Over every axis but the kept one."""
    for place in reversed(range(len(weights))):
        cube = cube if place == kept else np.tensordot(cube, weights[place], (place, 0))
    return cube


def _merged(grids: list[GridTable], most_cells: int) -> Iterator[GridTable]:
    members, axes = [grids[0]], grids[0].axes
    for grid in grids[1:]:
        joint = common_axes(axes, grid.axes)
        if len(joint) > 1 and cells_of(joint) > max(most_cells, cells_of(axes) + grid.cells):
            yield add_grids(members, axes)
            members, joint = [], grid.axes
        members, axes = [*members, grid], joint
    yield add_grids(members, axes)
