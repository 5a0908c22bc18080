"""The values of the chosen bands, estimated together on the targets, and the tables that hold them."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import TypeAlias

import numpy as np

from tablewright.fitting.classing.one_way import Bands
from tablewright.fitting.classing.two_way import Grid
from tablewright.fitting.classing.zones import Zones
from tablewright.fitting.likelihood import Likelihood
from tablewright.fitting.solver import solve
from tablewright_runtime.arrays import Floats
from tablewright_runtime.grids import axis_of, sample_bins
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, TreeTable

Layout: TypeAlias = Bands | Grid | Zones

# Closer neighbours are one band: a point at 20 to double the odds, or else a step that two decimals would hide.
_LEAST_STEP = {"logit": 0.035, "log": 0.01, "identity": 0.01}
_MARGIN = 0.999  # of a one-way step, that two-way tables may undo: rounding then cannot break a monotone constraint


def finished(
    likelihood: Likelihood, layouts: Sequence[Layout], monotone: Collection[int], raw: Floats
) -> tuple[TableSum, list[Layout]]:
    """The sum of the tables, and the layouts that are left. The `monotone` features keep their trend in the sum."""
    least_step = _LEAST_STEP[likelihood.objective.link] * likelihood.unit
    while True:
        layouts = [layout for layout in _nested(layouts, monotone) if layout.size > 1]
        bounds = np.array([*_inequalities(layouts, monotone)]).reshape(-1, sum(layout.size for layout in layouts) or 1)
        terms = [layout.term for layout in layouts]
        intercept, values, raw = solve(likelihood, terms, bounds if layouts else np.zeros((0, 0)), raw)
        merged = [
            layout.merged(cells, least_step) if isinstance(layout, Bands) else layout
            for layout, cells in zip(layouts, values, strict=True)
            if isinstance(layout, Bands) or np.ptp(cells) >= least_step
        ]
        if merged == layouts:
            return TableSum(np.array([intercept]), tuple(map(_table, layouts, values))), merged
        layouts = merged


def _nested(layouts: Sequence[Layout], monotone: Collection[int]) -> Iterator[Layout]:
    """Where a monotone feature's own table has no step, no other table can have one."""
    for layout in layouts:
        for bands in layouts:
            if isinstance(layout, Grid) and isinstance(bands, Bands) and bands.effect.columns[0] in monotone:
                layout = layout.within(bands.effect.columns[0], bands.levels)
        yield layout


def _inequalities(layouts: Sequence[Layout], monotone: Collection[int]) -> Iterator[Floats]:
    starts = dict(zip(layouts, np.cumsum([0, *(layout.size for layout in layouts)]).tolist(), strict=False))
    n_cells = sum(layout.size for layout in layouts)
    for bands in (layout for layout in layouts if isinstance(layout, Bands)):
        (column,), first = bands.effect.columns, bands.effect.classes.n_special
        for step in np.flatnonzero(bands.signs).tolist():
            low, high = (int(np.argmax(bands.levels == first + step + side)) for side in (0, 1))
            steps = []  # for each two-way table that steps here, its pairs of cells
            for grid in layouts if column in monotone else ():
                if isinstance(grid, Grid) and column in grid.effect.columns:
                    place = grid.effect.columns.index(column)
                    cells = np.moveaxis(starts[grid] + np.arange(grid.size).reshape(grid.shape), place, 0)
                    if grid.levels[place][low] != grid.levels[place][high]:
                        steps.append(cells[grid.levels[place][[low, high]]].T)
            for pairs in product(*steps):
                row = np.zeros(n_cells)
                row[starts[bands] + bands.levels[[low, high]]] = -_MARGIN, _MARGIN
                for pair in pairs:
                    row[pair] = -1.0, 1.0
                yield bands.signs[step] * row


def _table(layout: Layout, values: Floats) -> Table:
    if isinstance(layout, Zones):
        return TreeTable(layout.tree, (Channel(0),), values[:, None])
    if isinstance(layout, Bands):
        keys, shape = [layout.levels[layout.effect.classes.of_bin]], [layout.size]
    else:
        keys = [levels[side.classes.of_bin] for side, levels in zip(layout.effect.sides, layout.levels, strict=True)]
        shape = list(layout.shape)
    axes = tuple(map(axis_of, layout.effect.columns, keys))
    cube = values.reshape(shape)[np.ix_(*(key[sample_bins(axis)] for key, axis in zip(keys, axes, strict=True)))]
    return GridTable(axes, (Channel(0),), cube.reshape(-1, 1))
