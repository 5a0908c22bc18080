"""The tables of each reason's shortfall: a feature's baseline, less its share of the points."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec.structs import replace as replace_fields

from tablewright.data.samples import Sample
from tablewright.review.scorecards.best_bands import vetoes
from tablewright.review.scorecards.reason_codes import Coding
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.card import Baseline, BaselineKind, Reasons
from tablewright_runtime.contributions import by_feature, by_reason
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.grids import axis_of
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum

QUANTUM = 2.0**-20  # of a point. Cells are multiples of it, so their sums are exact and every target ranks alike.
_SLACK = 16  # quanta: a shortfall that is just the least one counts, however its cells were rounded
_TIE_BREAK = 2.0**-28  # far above the rounding of shares that are worked out at scoring time, and far below a quantum
_STORED_NUMBERS = 250_000  # about 5 MB of the card's file. Trees whose shares need more are explained at scoring time
_CHUNK_ROWS = 65_536


def reasons_of(card: Model, coding: Coding, count: int, baseline: Baseline, applicants: Sample | None) -> Reasons:
    """`card` has its points already. The baseline is taken from the applicants, or keeps its points without them."""
    shares, _, deep = by_feature(card.output("points").sums, card.features, card.require_reference(), _STORED_NUMBERS)
    shares = TableSum(shares.intercept, tuple(map(_quantised, shares.tables)))
    levels, n_rows = np.array([baseline.points.get(name, 0.0) for name in card.feature_names]), baseline.rows
    if applicants:
        weights = applicants.weights
        if card.card and (cutoff := card.card.scale.cutoff) is not None and baseline.window is not None:
            weights = weights * _in_window(card, applicants, cutoff, baseline.window)
        rows = applicants.rows[weights > 0]
        shares_of = partial(card.totals, Output("contributions", shares, (), (), deep=deep))
        levels, n_rows = _levels(shares_of, rows, weights[weights > 0], baseline.kind), len(rows)
    levels = np.rint(levels / QUANTUM) * QUANTUM
    # Products are not exact, so a row that is level with the baseline must come out clearly on the one side.
    trees = deep.trees if deep else ()
    levels[[*{column for _, column in shares.slopes}.union(*(table.columns for table in trees))]] -= QUANTUM

    intercept, tables = 0.0 - np.arange(len(coding.texts)) * (_TIE_BREAK if deep else 0.0), list(shares.tables)
    for column, (of_bin, level) in enumerate(zip(coding.of_bin, levels, strict=True)):
        if (axis := axis_of(column, of_bin)).size == 1:
            intercept[of_bin[0]] += level
        else:
            tables.append(GridTable((axis,), (Channel(column),), np.full((axis.size, 1), -level)))
    shortfalls = TableSum(intercept, tuple(part for table in tables for part in by_reason(table, coding.of_bin)))
    # Targets give the reasons whose sums are above zero, so the least shortfall is taken from each.
    hurdle = max(np.ceil(baseline.min_shortfall / QUANTUM) - _SLACK, 0) * QUANTUM
    reach = sum(table.tree.order * float(np.ptp(table.values)) for table in trees)
    vetoed = vetoes(card, coding, replace(shortfalls, intercept=intercept + reach))
    shortfalls = TableSum(intercept - hurdle, (*shortfalls.tables, *vetoed))
    by_name = dict(zip(card.feature_names, levels.tolist(), strict=True))
    baseline = replace_fields(baseline, rows=n_rows, points=by_name)
    codes = dict(zip(card.feature_names, map(_without_repeated_end, coding.of_bin), strict=True))
    return Reasons(count, coding.texts, shortfalls, baseline, codes, deep is not None)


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


def _levels(shares_of: Callable[[Floats], Floats], rows: Floats, weights: Floats, kind: BaselineKind) -> Floats:
    chunks = [slice(start, start + _CHUNK_ROWS) for start in range(0, len(rows), _CHUNK_ROWS)]
    if kind == "max":
        return np.asarray(np.max([shares_of(rows[chunk]).max(axis=0) for chunk in chunks], axis=0))
    return np.asarray(np.sum([weights[chunk] @ shares_of(rows[chunk]) for chunk in chunks], axis=0) / weights.sum())
