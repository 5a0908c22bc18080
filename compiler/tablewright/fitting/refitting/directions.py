"""The inequalities under which a refit keeps a model's trends and monotone constraints."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from tablewright.fitting.classing.trends import step_signs
from tablewright.fitting.refitting.changes import Change, ordered_bins
from tablewright.monotone import lowest_steps
from tablewright_runtime.arrays import Floats
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, Table

_MOST_CASES = 500  # of one step: each table that may move there multiplies them
_MARGIN = 1e-9  # by which a step stays on its side, so that rounding cannot carry it over


def movable(model: Model, tables: Sequence[Table]) -> list[Table]:
    """Of the tables on a monotone feature, only as many grids as can be bounded together."""
    cases = dict.fromkeys(map(model.position, model.record.monotone), 1)
    kept = set()
    for table in sorted(tables, key=lambda table: (len(table.columns), table.cells)):
        if not (directed := cases.keys() & table.columns):
            kept.add(table)
        elif isinstance(table, GridTable):
            more = {a.column: cases[a.column] * table.cells // a.size for a in table.axes if a.column in directed}
            if max(more.values()) <= _MOST_CASES:
                kept.add(table)
                cases |= more
    return [table for table in tables if table in kept]


def step_bounds(model: Model, changes: Sequence[Change], unit: float) -> tuple[Floats, Floats]:
    """`inequalities @ changes >= floors`, over the cells of all terms."""
    starts = np.cumsum([0, *(len(change.term.basis) for change in changes)]).tolist()
    free = {c.table: (c, start) for c, start in zip(changes, starts, strict=False) if c.term.scales is None}
    bounds: dict[tuple[float, tuple[int, ...]], float] = {}
    for column, signs, tables in _directions(model, list(free)):
        boundaries = list(pairwise(ordered_bins(model, column).tolist()))
        rising, falling = (
            {
                table: lowest_steps(model.features, table, column, way, boundaries)
                for table in tables
                if table not in free
            }
            if (signs == way).any()
            else {}
            for way in (1, -1)
        )
        grids = [table for table in tables if table in free and isinstance(table, GridTable)]
        for place, (boundary, sign) in enumerate(zip(boundaries, signs.tolist(), strict=True)):
            moving = {grid: pairs for grid in grids if len(pairs := _cell_pairs(grid, column, boundary))}
            rest = sum(steps[place] for steps in (rising if sign > 0 else falling).values())
            is_loose = any(len(grid.axes) == 1 and not free[grid][0].has_held_cells for grid in moving)
            choices = [
                zip((free[grid][1] + pairs).tolist(), sign * np.diff(_values(grid)[pairs])[:, 0], strict=True)
                for grid, pairs in moving.items()
            ]
            for case in product(*choices) if moving and sign else ():
                room = max(0.0, rest + sum(step for _, step in case))
                key = sign, tuple(cell for pair, _ in case for cell in pair)
                bounds[key] = max(bounds.get(key, -np.inf), _MARGIN * (unit * is_loose + room) - room)
    inequalities = np.zeros((len(bounds), starts[-1]))
    for row, (sign, cells) in zip(inequalities, bounds, strict=True):
        row[list(cells[::2])], row[list(cells[1::2])] = -sign, sign
    return inequalities, np.array(list(bounds.values()))


def _directions(model: Model, free: Sequence[Table]) -> Iterator[tuple[int, Floats, list[Table]]]:
    """A column, the sign of each step between its ordered bins, and the tables whose sum must keep those signs."""
    tables = list(dict.fromkeys([*model.sums.tables, *free]))
    for name, way in model.record.monotone.items():
        column = model.position(name)
        signs = np.full(max(len(ordered_bins(model, column)) - 1, 0), float(way))
        yield column, signs, [table for table in tables if column in table.columns]
    for name, trend in model.record.trends.items():
        column = model.position(name)
        grids = [table for table in tables if isinstance(table, GridTable) and table.columns == (column,)]
        if grids and len(bins := ordered_bins(model, column)):
            curve = np.sum([_values(grid)[grid.axes[0].levels[bins]] for grid in grids], axis=0)
            yield column, step_signs(curve, trend), [*grids]


def _cell_pairs(grid: GridTable, column: int, boundary: tuple[int, int]) -> NDArray[np.intp]:
    """[cases, 2]: the cells on either side of a boundary, if the grid has a step there."""
    place = grid.columns.index(column)
    low, high = grid.axes[place].levels[list(boundary)]
    cells = np.moveaxis(np.arange(grid.cells).reshape(grid.shape), place, -1).reshape(-1, grid.shape[place])
    return cells[: None if low != high else 0, [low, high]]


def _values(grid: GridTable) -> Floats:
    return grid.values[:, grid.channels.index(Channel(0))] if Channel(0) in grid.channels else np.zeros(grid.cells)
