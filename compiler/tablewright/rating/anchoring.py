"""Any sum of tables as a few grids, measured from a base policy."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from tablewright.rating.spelling import Spelling
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, Reference
from tablewright_runtime.grids import (
    Axes,
    add_grids,
    axes_of_splits,
    cells_of,
    common_axes,
    grid_of_leaves,
    leaf_groups,
)
from tablewright_runtime.tables import Channel, GridTable, TableSum

MOST_TABLES, MOST_FEATURES_IN_A_TABLE = 500, 6
_MOST_WORKING_CELLS = 5_000_000
_SIMPLIFY = "Make a smaller model with tw.simplify (tablewright simplify), and use that."


def check_size(quantity: str, found: int, most: int) -> None:
    if found > most:
        raise TablewrightError(
            f"The model is too large to read as tables: it has over {most:,} {quantity}. {_SIMPLIFY}"
        )


def as_grids(features: Sequence[Feature], sums: TableSum, merge_up_to: int) -> tuple[Floats, list[GridTable]]:
    """The intercept and the grids. Those on the same features are one, if it has at most `merge_up_to` cells."""
    if sums.slopes:
        raise TablewrightError(f"The model has slopes, which tables of bands cannot show. {_SIMPLIFY}")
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


def anchored(
    intercept: Floats, grids: Sequence[GridTable], spellings: Sequence[Spelling], shares: Reference
) -> tuple[Floats, list[GridTable]]:
    """The same sum, in which each one-way table is the whole effect of its feature on the base policy.

    That policy has each feature in its band of largest share. An interaction is zero unless two of its features
    are away from there.
    """
    finest: dict[int, Axes] = {}
    for axis in (axis for grid in grids for axis in grid.axes):
        finest[axis.column] = common_axes(finest.get(axis.column, ()), (axis,))
    base = {column: base_bin(axes[0].levels, spellings[column], shares[column]) for column, axes in finest.items()}
    curves: dict[int, list[GridTable]] = {column: [] for column in sorted(finest)}
    interactions = []
    for grid in grids:
        at = tuple(int(axis.levels[base[axis.column]]) for axis in grid.axes)
        intercept, cube = intercept + grid.cube[at], grid.cube - grid.cube[at]
        for place, axis in enumerate(grid.axes):
            line = cube[(*at[:place], slice(None), *at[place + 1 :])].copy()
            cube -= line.reshape(-1, *[1] * (len(at) - place))
            if line.any() or not curves[axis.column]:
                curves[axis.column].append(GridTable((axis,), (Channel(0),), line))
        if len(at) > 1:
            interactions.append(replace(grid, values=cube.reshape(-1, 1)))
    mains = []
    for column, own in curves.items():
        main = add_grids(own, reduce(common_axes, (curve.axes for curve in own)))
        # The bands of the one-way table may be wider than the finest, and have their largest share elsewhere.
        levels = main.axes[0].levels
        level = main.values[levels[base_bin(levels, spellings[column], shares[column])]]
        intercept = intercept + level
        mains.append(replace(main, values=main.values - level))
    return intercept, [*mains, *interactions]


def base_bin(levels: Ints, spelling: Spelling, shares: Floats) -> int:
    """The fullest bin of the fullest band."""
    bins = max((band.bins for band in spelling.bands(levels, grouped=False)), key=lambda own: shares[own].sum())
    return bins[int(shares[bins].argmax())]


def _merged(grids: list[GridTable], most_cells: int) -> Iterator[GridTable]:
    members, axes = [grids[0]], grids[0].axes
    for grid in grids[1:]:
        joint = common_axes(axes, grid.axes)
        if len(joint) > 1 and cells_of(joint) > max(most_cells, cells_of(axes) + grid.cells):
            yield add_grids(members, axes)
            members, joint = [], grid.axes
        members, axes = [*members, grid], joint
    yield add_grids(members, axes)
