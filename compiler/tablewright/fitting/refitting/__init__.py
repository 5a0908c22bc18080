"""Estimates how a model's cells have changed on new rows. The old score is the offset, and no change is the prior.

A small model has all its cells estimated together. A large one has a coarse change for each feature estimated so, and
then each table in turn takes what credibility allows of the rest.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from msgspec.structs import replace as replace_fields

from tablewright.algebra.moving import added
from tablewright.fitting.credibility import of_labels
from tablewright.fitting.likelihood import Likelihood
from tablewright.fitting.refitting.changes import DRIFT, Rows, changes_of, coarse_table, gaps_of, held_cells
from tablewright.fitting.refitting.directions import movable, step_bounds
from tablewright.fitting.solver import solve
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.grids import add_grids
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum

_MOST_TOGETHER, _MOST_WITHOUT_PENALTY = 1_000, 2_500  # numbers, whose cube the time grows with
_MOST_GROUPS, _MOST_MONOTONE_GROUPS = 32, 256  # in a coarse change, which can undo only the steps between its groups
_LEAST_EVIDENCE = 3.0  # a Bayes factor of 20, since a large model has hundreds of tables to be fooled by


def refitted(model: Model, rows: Rows, likelihood: Likelihood, frozen: Collection[Table], penalty: float) -> Model:
    """The model with new values, and new indicated ones for its overrides. The old score is in the offset."""
    tables = list(model.sums.tables)
    unfrozen = [table for table in tables if table not in frozen]
    size = sum(table.cells * (1 + sum(c.part == "slope" for c in table.channels)) for table in unfrozen)
    if not penalty and size > _MOST_WITHOUT_PENALTY:
        raise TablewrightError(
            f"Without a penalty the limit is {_MOST_WITHOUT_PENALTY:,} values to estimate, and this model has "
            f"{size:,}. Keep the penalty, freeze some features or simplify the model."
        )
    is_large = bool(penalty) and size > _MOST_TOGETHER
    together = [] if is_large else movable(model, unfrozen)
    taken = {table.columns for table in together}
    others = [table for table in unfrozen if table not in together]
    together += [table for table in _coarse_tables(model, rows, others) if table.columns not in taken]
    changes = changes_of(model, rows, together, likelihood.unit, has_prior=bool(penalty))
    inequalities, floors = step_bounds(model, changes, likelihood.unit)
    gaps = list(gaps_of(model, rows, likelihood.unit * (DRIFT if penalty else 1.0)))
    overrides = [*model.record.overrides]
    for positions, term in gaps:
        by_hand = np.array([0.0, *(overrides[position].change for position in positions)])
        likelihood = replace(likelihood, offset=likelihood.offset - by_hand[term.cells])
    terms = [*(change.term for change in changes), *(term for _, term in gaps)]
    inequalities = np.pad(inequalities, ((0, 0), (0, sum(len(term.basis) for _, term in gaps))))
    shift, values, raw = solve(
        likelihood, terms, inequalities, np.zeros(len(rows.amounts)), floors, "estimated", penalty
    )
    for (positions, _), moves in zip(gaps, values[len(changes) :], strict=True):
        for position, move in zip(positions, moves[1:].tolist(), strict=True):
            overrides[position] = replace_fields(overrides[position], change=overrides[position].change - move)

    changed: dict[Table, Table] = {}
    for change, steps in zip(changes, values, strict=False):
        changed[change.table] = change.applied(changed.get(change.table, change.table), steps)
    for table in unfrozen if is_large else ():
        if table not in together and _may_move_alone(model, table):
            cells, (residuals, hessians) = table.locate(rows.bins), likelihood.derivatives(raw)
            totals, information = (
                np.bincount(cells, part, table.cells).astype(float) for part in (residuals, hessians)
            )
            found = of_labels(totals, information + 1e-12 * information.max())
            if found.evidence > _LEAST_EVIDENCE:
                steps = found.effects.clip(-likelihood.unit, likelihood.unit)  # one Newton step is good only so far
                changed[table], raw = added(table, {Channel(0): steps}), raw + steps[cells]
    coarse = [changed[table] for table in together if table in changed and table not in tables]
    sums = TableSum(model.sums.intercept + shift, _with_coarse([changed.get(t, t) for t in tables], coarse))
    return replace(model, sums=sums, record=model.record.replace(overrides=tuple(overrides)))


def _coarse_tables(model: Model, rows: Rows, tables: Sequence[Table]) -> list[Table]:
    """For each feature, its one-way table if that is small, or else a table of zeros on fewer of its bands."""
    spreads: dict[int, float] = {}
    for table in tables:
        for column in table.columns:
            spreads[column] = spreads.get(column, 0.0) + float(table.values.std())
    columns = sorted(spreads, key=spreads.__getitem__, reverse=True)[: _MOST_TOGETHER // 5]
    n_groups = min(_MOST_GROUPS, _MOST_TOGETHER // max(len(columns), 1) - 2)
    one_way = {t.columns[0]: t for t in model.sums.tables[::-1] if isinstance(t, GridTable) and len(t.columns) == 1}
    chosen: list[Table] = []
    for column in columns:
        if (grid := one_way.get(column)) is None or grid in tables:
            most = _MOST_MONOTONE_GROUPS if model.features[column].name in model.record.monotone else n_groups
            chosen.append(grid if grid and grid.cells <= most else coarse_table(model, rows, column, grid, most))
    return chosen


def _may_move_alone(model: Model, table: Table) -> bool:
    """A step for each cell knows nothing of directions or of cells set by hand."""
    names, record = {model.features[column].name for column in table.columns}, model.record
    directed = record.monotone.keys() | (record.trends.keys() if len(names) == 1 else set())
    return table.cells > 1 and not names & directed and not held_cells(model, table).any()


def _with_coarse(tables: list[Table], coarse: Sequence[Table]) -> tuple[Table, ...]:
    """Each coarse change goes into its feature's one-way table, if there is one."""
    for change in coarse:
        hosts = (n for n, t in enumerate(tables) if isinstance(t, GridTable) and t.columns == change.columns)
        if (place := next(hosts, None)) is None:
            tables.append(change)
            continue
        host = tables[place]
        assert isinstance(host, GridTable) and isinstance(change, GridTable)
        tables[place] = add_grids([host, change], host.axes)
    return tuple(tables)
