"""Contributions as a transform from tables to tables, so that they cost a target only look-ups.

A feature's contribution is its Shapley value, with absent features drawn independently from the reference.
That is the mean, over t from 0 to 1, of what the feature adds when each other one is present with chance t.
The integrand is a polynomial, so Gauss-Legendre quadrature is exact.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.exact_sums import with_exact_sums
from tablewright_runtime.features import Feature, Reference
from tablewright_runtime.grids import axes_of_splits, cells_of, grid_of_leaves, leaf_groups, level_shares
from tablewright_runtime.jit import kernel
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, TreeTable

# A leaf with m features on its path needs m * 2**m numbers. Trees past these sizes are explained row by row.
_MOST_NUMBERS = 12_000_000
_MOST_PATH_FEATURES = 16
_MOST_GROUP_CELLS = 1024


class Decomposition(NamedTuple):
    sums: TableSum  # output p * K + k is the share of part p in raw score k
    base: Floats  # [K]
    deep_trees: tuple[TreeTable, ...] = ()  # whose constants are in `base`, but not yet shared out in `sums`


def by_feature(sums: TableSum, features: Sequence[Feature], reference: Reference) -> Decomposition:
    """Constants are shared as Shapley values, and each slope term goes wholly to its own feature."""
    n_outputs, base, room = sums.n_outputs, sums.intercept.copy(), _MOST_NUMBERS
    tables: list[Table] = []
    deep_trees = []
    for table in sums.tables:
        constants, slopes = _with_part(table, constant=True), _with_part(table, constant=False)
        if slopes:
            moved = tuple(c._replace(output=c.column * n_outputs + c.output) for c in slopes.channels)
            tables.append(replace(slopes, channels=moved))
        if not constants:
            continue
        outputs = [channel.output for channel in constants.channels]
        if isinstance(constants, GridTable):
            grids = [constants]
        elif constants.tree.n_splits and (needed := _numbers_needed(constants)) <= room:
            grids, room = list(_leaf_grids(constants, features)), room - int(needed)
        else:
            deep_trees += [constants] if constants.tree.n_splits else []
            base[outputs] += cell_shares(constants, features, reference) @ constants.values
            continue
        for grid in grids:
            values, mean = _share_grid(grid, reference)
            base[[channel.output for channel in grid.channels]] += mean
            channels = tuple(Channel(j * n_outputs + c.output) for j in grid.columns for c in grid.channels)
            tables.append(GridTable(grid.axes, channels, values))
    shared = TableSum(np.zeros(len(features) * n_outputs), tuple(tables))
    return Decomposition(with_exact_sums(shared, features), base, tuple(deep_trees))


def by_table(sums: TableSum, features: Sequence[Feature], reference: Reference) -> Decomposition:
    """Each table's value, less the reference mean of its constants."""
    means = np.zeros((max(len(sums.tables), 1), sums.n_outputs))
    tables = []
    for number, table in enumerate(sums.tables):
        if constants := _with_part(table, constant=True):
            outputs = [channel.output for channel in constants.channels]
            means[number, outputs] = cell_shares(table, features, reference) @ constants.values
        moved = tuple(c._replace(output=number * sums.n_outputs + c.output) for c in table.channels)
        tables.append(replace(table, channels=moved))
    return Decomposition(TableSum(-means.ravel(), tuple(tables)), sums.intercept + means.sum(axis=0))


def cell_shares(table: Table, features: Sequence[Feature], reference: Reference) -> Floats:
    """The share of each cell, with the features drawn independently from the reference."""
    shares = np.ones(1 if isinstance(table, GridTable) else table.cells)
    if isinstance(table, GridTable):
        for axis in table.axes:
            shares = np.outer(shares, level_shares(axis, reference)).ravel()
    else:
        for leaf, box in table.tree.boxes(features):
            shares[leaf] = np.prod([reference[column] @ inside for column, inside in box.items()])
    return shares


@cache
def quadrature(n_features: int) -> tuple[Floats, Floats]:
    """Points and weights on [0, 1] that integrate the Shapley polynomial of this many features exactly."""
    points, weights = np.polynomial.legendre.leggauss((n_features + 1) // 2)
    return (points + 1) / 2, weights / 2


def _with_part(table: Table, constant: bool) -> Table | None:
    kept = [position for position, channel in enumerate(table.channels) if (channel.part == "value") == constant]
    channels = tuple(table.channels[position] for position in kept)
    return replace(table, channels=channels, values=table.values[:, kept]) if kept else None


def _numbers_needed(table: TreeTable) -> float:
    tree = table.tree
    if tree.order > _MOST_PATH_FEATURES or tree.n_leaves > _MOST_GROUP_CELLS:
        return np.inf
    per_output = sum(len(columns) * 2 ** len(columns) * len(group[0]) for columns, group in leaf_groups(tree).items())
    return per_output * len(table.channels) / 2  # sibling leaves share a grid


def _leaf_grids(table: TreeTable, features: Sequence[Feature]) -> Iterator[GridTable]:
    for leaves, splits in leaf_groups(table.tree).values():
        axes = axes_of_splits(table.tree, splits, features)
        if len(leaves) <= 2 or cells_of(axes) <= _MOST_GROUP_CELLS:
            yield grid_of_leaves(table, leaves, axes)
        else:
            for leaf, path in table.tree.paths():
                if leaf in leaves:
                    yield grid_of_leaves(table, [leaf], axes_of_splits(table.tree, path, features))


def _share_grid(grid: GridTable, reference: Reference) -> tuple[Floats, Floats]:
    """The Shapley values as [cells, axes * channels], and the mean of each channel."""
    shares = np.concatenate([level_shares(axis, reference) for axis in grid.axes])
    values = np.ascontiguousarray(grid.values, np.float64).ravel()
    shapley, mean = _shapley(values, np.array(grid.shape, np.int32), shares, *quadrature(len(grid.axes)))
    n_channels = len(grid.channels)
    by_cell = shapley.reshape(len(grid.axes), grid.cells, n_channels).transpose(1, 0, 2)
    return by_cell.reshape(grid.cells, -1), mean[:n_channels]


@kernel
def _shapley(values: Floats, shape: Ints, shares: Floats, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    shapley = np.zeros((len(shape), len(values)))
    for player in range(len(shape)):
        for point in range(len(points)):
            blended, t = values.copy(), points[point]
            for axis in range(len(shape)):
                keep, mean_weight = (1.0, -1.0) if axis == player else (t, 1.0 - t)
                _blend_with_mean(blended, shape, shares, axis, keep, mean_weight)
            for cell in range(len(values)):
                shapley[player, cell] += weights[point] * blended[cell]
    mean = values.copy()
    for axis in range(len(shape)):
        _blend_with_mean(mean, shape, shares, axis, 0.0, 1.0)
    return shapley, mean


@kernel
def _blend_with_mean(values: Floats, shape: Ints, shares: Floats, axis: int, keep: float, mean_weight: float) -> None:
    """In place: `keep * values + mean_weight * (their mean along the axis)`."""
    first_share, span = 0, len(values)
    for earlier in range(axis):
        first_share, span = first_share + shape[earlier], span // shape[earlier]
    stride = span // shape[axis]
    for outer in range(0, len(values), span):
        for start in range(outer, outer + stride):
            mean = 0.0
            for level in range(shape[axis]):
                mean += shares[first_share + level] * values[start + level * stride]
            for level in range(shape[axis]):
                values[start + level * stride] = keep * values[start + level * stride] + mean_weight * mean
