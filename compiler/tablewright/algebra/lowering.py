"""Decides which trees become grids and which stay trees."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral

import numpy as np

from tablewright.algebra.ensemble import Ensemble
from tablewright.algebra.moving import grids_of_constant
from tablewright.algebra.packing import Packing, Piece, fits, pieces_of
from tablewright.algebra.tree_splitting import split_tree
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature
from tablewright_runtime.limits import check_limit
from tablewright_runtime.model import Model
from tablewright_runtime.record import Lowering
from tablewright_runtime.tables import GridTable, Table, TableSum, TreeTable

DEFAULT_MAX_TABLE_CELLS = 4096
_READABLE_ORDER = 2
# Trees of a higher order become grids when those stay small, or are fewer than the trees and not much larger.
_SMALL_THREE_WAY_CELLS = 16_384
_CELLS_PER_LEAF = 8
_HOPELESS_ORDER = 5


def check_budget(max_table_cells: object) -> None:
    if not isinstance(max_table_cells, Integral) or int(max_table_cells) < 2:
        raise TablewrightError(f"max_table_cells={max_table_cells!r} is not a budget. Use a whole number, 2 or more.")


def lower(
    ensemble: Ensemble, max_table_cells: int = DEFAULT_MAX_TABLE_CELLS, grid_order: int = _READABLE_ORDER
) -> Model:
    """The same function as tables. Trees with at most `grid_order` features on a path always become grids that fit."""
    sums, lowering = lower_sum(ensemble.features, ensemble.sums, max_table_cells, grid_order)
    record = ensemble.record.replace(lowering=lowering, max_table_cells=lowering.max_table_cells)
    return Model(ensemble.features, sums, ensemble.link, record, ensemble.reference)


def lower_sum(
    features: Sequence[Feature], sums: TableSum, max_table_cells: int, grid_order: int = _READABLE_ORDER
) -> tuple[TableSum, Lowering]:
    """Lowers the trees of a sum. Grids that it has already must fit the budget, and take in what they can."""
    check_budget(max_table_cells)
    budget, intercept = int(max_table_cells), sums.intercept.astype(np.float64)
    packing = Packing(budget)
    trees = [table for table in sums.tables if isinstance(table, TreeTable)]
    for grid in (table for table in sums.tables if isinstance(table, GridTable)):
        packing.add(Piece.of_grid(grid))

    by_order: dict[int, list[TreeTable]] = {}
    for table in trees:
        if table.tree.n_splits:
            by_order.setdefault(table.tree.order, []).append(table)
        else:
            for grid in grids_of_constant(table, features, intercept):
                packing.add(Piece.of_grid(grid))

    kept: list[TreeTable] = []
    over_budget = 0
    for order, tier in sorted(by_order.items()):
        if order > grid_order and not _grids_pay(tier, order, features, budget):
            kept += tier
            continue
        for table in tier:
            pieces = pieces_of(table, features)
            if all(fits(piece.axes, piece.channels, budget) for piece in pieces):
                for piece in pieces:
                    packing.add(piece)
            else:
                kept.append(table)
                over_budget += 1

    check_limit("cells", packing.cells + sum(table.cells for table in kept))
    check_limit("numbers in the tables", packing.numbers + sum(table.values.size for table in kept))
    grids = packing.grids()
    parts = [split_tree(table, features, budget) for table in kept]
    tables: list[Table] = [*grids, *(part for split_parts in parts for part in split_parts)]
    grids_per_group = Counter((grid.columns, frozenset(c.output for c in grid.channels)) for grid in grids)
    return TableSum(intercept, tuple(tables)), Lowering(
        max_table_cells=budget,
        trees=len(trees),
        trees_in_grids=len(trees) - len(kept),
        trees_over_budget=over_budget,
        trees_split=sum(len(split_parts) > 1 for split_parts in parts),
        groups_split=sum(count > 1 for count in grids_per_group.values()),
    )


def _grids_pay(tier: Sequence[TreeTable], order: int, features: Sequence[Feature], budget: int) -> bool:
    if order >= _HOPELESS_ORDER:
        return False
    small = _SMALL_THREE_WAY_CELLS if order == 3 else 0
    allowance = _CELLS_PER_LEAF * sum(table.cells for table in tier)
    trial = Packing(budget)
    for table in tier:
        for piece in pieces_of(table, features):
            trial.add(piece)
        if trial.cells > small and (trial.cells > allowance or trial.n_grids > len(tier)):
            return False
    return True
