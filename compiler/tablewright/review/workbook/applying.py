"""Makes a workbook's edits in the tables that the model stores, and leaves every other cell as it is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tablewright.algebra.coarsening import coarsest
from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS
from tablewright.rating.listing import as_grid
from tablewright.rating.selections import CHANGE, TYPED, override_grids
from tablewright.review.workbook.edits import Edit
from tablewright_runtime.arrays import Floats
from tablewright_runtime.exact_sums import AGREEMENT
from tablewright_runtime.features import Feature
from tablewright_runtime.grids import Axes, add_grids, cells_of, common_axes
from tablewright_runtime.model import Model
from tablewright_runtime.overrides import Band, Override
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, TreeTable

_VALUE = Channel(0)


def on_axes(grid: GridTable, axes: Axes) -> Floats:
    """The first channel of each cell."""
    return add_grids([grid], axes).values[:, 0]


def with_change(model: Model, sums: TableSum, before: GridTable, after: GridTable, bands: Axes | None) -> TableSum:
    """One of the model's sums, plus `after` less `before`. The table takes on `bands` if it is constant in each."""
    axes = common_axes(before.axes, after.axes)
    change = coarsest(GridTable(axes, (_VALUE,), (on_axes(after, axes) - on_axes(before, axes))[:, None]))
    tables = list(sums.tables)
    place = next((n for n, table in enumerate(tables) if table.columns == change.columns), None)
    if place is not None and change.values.any():
        changed = _changed(model.features, tables[place], before, after, change.axes)
        budget = model.record.max_table_cells or DEFAULT_MAX_TABLE_CELLS
        if len(axes) == 1 or changed.cells <= max(budget, tables[place].cells):
            tables[place] = changed
        else:
            tables.append(change)
    elif change.values.any():
        tables.append(change)
    if place is not None and bands is not None and isinstance(table := tables[place], GridTable):
        merged, joint = add_grids([table], bands), common_axes(table.axes, bands)
        if np.array_equal(add_grids([merged], joint).values, add_grids([table], joint).values):
            tables[place] = merged
    return TableSum(sums.intercept, tuple(tables))


def _changed(features: Sequence[Feature], table: Table, before: GridTable, after: GridTable, needed: Axes) -> Table:
    """A grid gains only the bands that the change needs, and a tree stays one if each leaf changes as a whole."""
    grid = as_grid(table, features)
    axes = common_axes(grid.axes, needed)
    grid = add_grids([grid, GridTable(axes, (_VALUE,), np.zeros((cells_of(axes), 1)))], axes)
    old, new, values = on_axes(before, axes), on_axes(after, axes), grid.values.copy()
    # In this order, a cell that is stored as it is shown gets the very number that was typed.
    stored = values[:, grid.channels.index(_VALUE)]
    stored[:] = np.where(old == new, stored, stored - old + new)
    if isinstance(table, TreeTable):
        numbered = TreeTable(table.tree, (_VALUE,), np.arange(table.cells, dtype=np.float64)[:, None])
        leaves, by_leaf = on_axes(as_grid(numbered, features), axes).astype(np.intp), table.values.copy()
        if grid.channels == table.channels:
            by_leaf[leaves] = values
            if np.array_equal(by_leaf[leaves], values):
                return replace(table, values=by_leaf)
    return _in_order_of(table, replace(grid, values=values))


def _in_order_of(table: Table, grid: GridTable) -> GridTable:
    """With no new band, the cells keep their places in the file."""
    return add_grids([grid], table.axes) if isinstance(table, GridTable) and table.shape == grid.shape else grid


def with_overrides(model: Model, edits: Sequence[Edit], base_change: float) -> tuple[Override, ...]:
    """The record of the hand-set cells. One that is back at its indicated value is dropped."""
    overrides = list(model.record.overrides)
    if base_change:
        total = base_change + sum(cell.change for cell in overrides if not cell.bands)
        overrides = [cell for cell in overrides if cell.bands]
        overrides += [Override(bands=(), change=total)] * (abs(total) > AGREEMENT)
    for edit in edits:
        names = {model.features[column].name for column in edit.grid.columns}
        earlier = [cell for cell in overrides if {band.feature for band in cell.bands} == names]
        overrides = [cell for cell in overrides if {band.feature for band in cell.bands} != names]
        overrides += _of_table(model.features, earlier, edit)
    return tuple(overrides)


def _of_table(features: Sequence[Feature], earlier: Sequence[Override], edit: Edit) -> list[Override]:
    axes = common_axes(edit.grid.axes, edit.exported.axes)
    old = override_grids(features, earlier).get(edit.grid.columns)
    old = old or GridTable(axes, (CHANGE, TYPED), np.zeros((cells_of(axes), 2)))
    axes = common_axes(axes, old.axes)
    changes, typed = add_grids([old], axes).values.T
    changes = changes + (on_axes(edit.grid, axes) - on_axes(edit.exported, axes))
    rows = on_axes(replace(edit.grid, values=edit.owners[:, None].astype(np.float64)), axes).astype(np.intp)
    is_set = np.bincount(rows, np.abs(changes) > AGREEMENT) > 0
    is_typed = np.bincount(rows, typed) > 0
    is_typed[list(edit.changed - edit.averaged.keys())] = True
    cells = np.column_stack([changes, is_typed[rows], 1 + rows]) * is_set[rows, None]
    grid = coarsest(GridTable(axes, (CHANGE, TYPED, Channel(2)), cells))
    bands = [[Band.of(features[axis.column], axis.levels == level) for level in range(axis.size)] for axis in grid.axes]
    return [
        Override(
            bands=tuple(by_level[level] for by_level, level in zip(bands, cell, strict=True)),
            change=float(grid.cube[tuple(cell)][0]),
            merged=not grid.cube[tuple(cell)][1],
        )
        for cell in np.argwhere(grid.cube[..., 2])
    ]
