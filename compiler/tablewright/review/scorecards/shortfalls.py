"""The tables of each reason's shortfall: a feature's baseline, less its share of the points."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tablewright.data.samples import Sample
from tablewright.review.scorecards.best_bands import vetoes
from tablewright.review.scorecards.reason_codes import Coding
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.card import Baseline, BaselineKind, Reasons
from tablewright_runtime.contributions import by_feature
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.grids import add_grids, axis_of, common_axes, sample_bins
from tablewright_runtime.model import Model
from tablewright_runtime.scoring import Scorer
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum

QUANTUM = 2.0**-20  # of a point. Cells are multiples of it, so their sums are exact and every target ranks alike.
_SLACK = 16  # quanta: a shortfall that is just the least one counts, however its cells were rounded
_CHUNK_ROWS = 65_536


def reasons_of(
    card: Model,
    coding: Coding,
    count: int,
    kind: BaselineKind,
    applicants: Sample | Baseline | None,
    cutoff: float | None,
    window: float | None,
    min_shortfall: float = 0.0,
) -> Reasons:
    """`card` has its points already. An earlier baseline may stand in for the applicants that gave it."""
    shares, _, deep_trees = by_feature(card.output("points").sums, card.features, card.require_reference())
    if deep_trees:
        raise TablewrightError(
            f"The reasons of {len(deep_trees):,} deep trees are too large to write as tables. "
            "Use tw.simplify (tablewright simplify) first, or n_reasons=0 for points alone."
        )
    shares = TableSum(shares.intercept, tuple(map(_quantised, shares.tables)))
    levels, n_rows = np.zeros(len(card.features)), 0
    if isinstance(applicants, Baseline):
        levels, n_rows = np.array([applicants.points.get(name, 0.0) for name in card.feature_names]), applicants.rows
    elif applicants:
        weights = applicants.weights
        if cutoff is not None and window is not None:
            weights = weights * _in_window(card, applicants, cutoff, window)
        rows = applicants.rows[weights > 0]
        levels, n_rows = _levels(Scorer(card.features, shares), rows, weights[weights > 0], kind), len(rows)
    levels = np.rint(levels / QUANTUM) * QUANTUM
    # Products are not exact, so a row that is level with the baseline must come out clearly on the one side.
    levels[[column for _, column in shares.slopes]] -= QUANTUM

    intercept, tables = np.zeros(len(coding.texts)), list(shares.tables)
    for column, (of_bin, level) in enumerate(zip(coding.of_bin, levels, strict=True)):
        if (axis := axis_of(column, of_bin)).size == 1:
            intercept[of_bin[0]] += level
        else:
            tables.append(GridTable((axis,), (Channel(column),), np.full((axis.size, 1), -level)))
    shortfalls = TableSum(intercept, tuple(part for table in tables for part in _by_reason(table, coding)))
    # Targets give the reasons whose sums are above zero, so the least shortfall is taken from each.
    hurdle = max(np.ceil(min_shortfall / QUANTUM) - _SLACK, 0) * QUANTUM
    shortfalls = TableSum(intercept - hurdle, (*shortfalls.tables, *vetoes(card, coding, shortfalls)))
    by_name = dict(zip(card.feature_names, levels.tolist(), strict=True))
    baseline = Baseline(kind=kind, rows=n_rows, window=window, points=by_name, min_shortfall=min_shortfall)
    codes = dict(zip(card.feature_names, map(_without_repeated_end, coding.of_bin), strict=True))
    return Reasons(count, coding.texts, shortfalls, baseline, codes)


def _without_repeated_end(codes: Ints) -> tuple[int, ...]:
    return tuple(codes[: np.flatnonzero(codes != codes[-1]).max(initial=-1) + 2].tolist())


def _quantised(table: Table) -> Table:
    is_slope = [channel.part == "slope" for channel in table.channels]
    return replace(table, values=np.where(is_slope, table.values, np.rint(table.values / QUANTUM) * QUANTUM))


def _in_window(card: Model, applicants: Sample, cutoff: float, window: float) -> Mask:
    points = card.evaluate(card.output("points"), applicants.rows)
    inside: Mask = (points >= cutoff) & (points <= cutoff + window)
    if not applicants.weights @ inside:
        raise TablewrightError(
            f"No row has from {cutoff:g} to {cutoff + window:g} points; they run from {points.min():.0f} to "
            f"{points.max():.0f}. Move the cut-off or widen the window."
        )
    return inside


def _levels(shares_of: Scorer, rows: Floats, weights: Floats, kind: BaselineKind) -> Floats:
    chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, len(rows), _CHUNK_ROWS)]
    if kind == "max":
        return np.asarray(np.max([shares_of(rows[chunk]).max(axis=0) for chunk in chunks], axis=0))
    return np.asarray(np.sum([weights[chunk] @ shares_of(rows[chunk]) for chunk in chunks], axis=0) / weights.sum())


def _by_reason(table: Table, coding: Coding) -> Iterator[Table]:
    """Turns each feature's points into a shortfall of the reason that its bin gives. A table of zeros is left out."""
    varying = {c.output for c in table.channels if c.part == "value" and np.ptp(coding.of_bin[c.output])}
    of_cell = {}
    if varying and isinstance(table, GridTable):
        table = add_grids([table], common_axes(table.axes, tuple(axis_of(c, coding.of_bin[c]) for c in varying)))
        for axis, levels in zip(table.axes, np.indices(table.shape), strict=True):
            of_cell[axis.column] = coding.of_bin[axis.column][sample_bins(axis)][levels.ravel()]
    totals: dict[Channel, Floats] = {}
    for channel, values in zip(table.channels, table.values.T, strict=True):
        # Slopes act only within intervals, and the last bin is one.
        reasons = of_cell.get(channel.output) if channel.part == "value" else None
        reasons = coding.of_bin[channel.output][-1:] if reasons is None else reasons
        for reason in np.unique(reasons).tolist():
            moved = channel._replace(output=reason)
            totals[moved] = totals.get(moved, 0.0) - np.where(reasons == reason, values, 0.0)
    if channels := tuple(sorted(channel for channel, values in totals.items() if values.any())):
        yield replace(table, channels=channels, values=np.column_stack([totals[channel] for channel in channels]))
