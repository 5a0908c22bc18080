"""A card's reasons as PMML's own: a baseline for each characteristic, and a code on each attribute.

PMML ranks by baseline less points, and leaves ties and shortfalls of zero to the evaluator. So this form is used only
where trying every combination of bands shows that it gives the card's own reasons, with no tie left to break.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.grids import Axes, add_grids, common_axes
from tablewright_runtime.model import Model
from tablewright_runtime.tables import GridTable, Table

_CLEAR = 1e-9  # of a point: far above any evaluator's rounding
_TIE_BREAK = 2e-6  # just over the rounding of a shortfall
_MOST_COMBINATIONS = 5000


class Characteristic(NamedTuple):
    points: Table
    codes: Sequence[str] = ()  # for each cell
    baseline: float | None = None


class _Feature(NamedTuple):
    grid: GridTable
    reasons: Ints  # for each band
    shortfalls: Floats  # for each band, of its reason and without that reason's intercept
    baseline: float


def with_reason_codes(model: Model) -> list[Characteristic] | None:
    """The tables of the points, or None if PMML's own reasons could differ from the card's."""
    if not model.card or not model.card.reasons or (features := _features(model)) is None:
        return None
    output = model.output("reasons")
    intercept = output.sums.intercept[: output.sums.n_outputs // 2]
    for step in (0.0, _TIE_BREAK):  # the second lowers the baselines of later reasons by a hair more
        sharing = np.bincount([feature.reasons[-1] for feature in features], minlength=len(intercept))
        lowered = step * np.arange(1, len(intercept) + 1) / np.maximum(sharing, 1)
        moved = [feature._replace(baseline=feature.baseline - lowered[feature.reasons[-1]]) for feature in features]
        if _rank_alike(moved, intercept):
            return [Characteristic(f.grid, [output.texts[r] for r in f.reasons], float(f.baseline)) for f in moved]
    return None


def _features(model: Model) -> list[_Feature] | None:
    assert model.card and model.card.reasons
    points, shortfalls = model.output("points").sums, model.output("reasons").sums
    by_column: dict[int, tuple[list[GridTable], list[GridTable]]] = defaultdict(lambda: ([], []))
    for side, sums in enumerate((points, shortfalls)):
        for table in sums.tables:
            if sums.slopes or not isinstance(table, GridTable) or len(table.axes) > 1:
                return None
            by_column[table.columns[0]][side].append(table)
    features, left_over = [], shortfalls.intercept.copy()
    for column, (point_grids, shortfall_grids) in by_column.items():
        if not point_grids or not shortfall_grids:
            return None
        axes: Axes = ()
        for grid in (*point_grids, *shortfall_grids):
            axes = common_axes(axes, grid.axes)
        grid, by_reason = add_grids(point_grids, axes), add_grids(shortfall_grids, axes)
        if (np.count_nonzero(by_reason.values, axis=1) > 1).any():
            return None
        reasons = np.array([channel.output for channel in by_reason.channels])[np.abs(by_reason.values).argmax(axis=1)]
        shortfall = by_reason.values.sum(axis=1)
        # The baseline of a feature that has a single reason lies in that reason's intercept.
        level = 0.0 if np.ptp(reasons) else model.card.reasons.baseline.points.get(model.features[column].name, 0.0)
        left_over[reasons[-1]] -= level
        features.append(_Feature(grid, reasons, shortfall, float(np.median(grid.values[:, 0] + shortfall)) + level))
    last = [feature.reasons[-1] for feature in features]
    return [f._replace(baseline=f.baseline + left_over[r] / last.count(r)) for f, r in zip(features, last, strict=True)]


def _rank_alike(features: list[_Feature], intercept: Floats) -> bool:
    outcomes: list[tuple[float, float, int, int]] = []  # our score, PMML's, the reason, and its only feature
    for reason, start in enumerate(intercept.tolist()):
        givers = [position for position, feature in enumerate(features) if reason in feature.reasons]
        choices = [_choices(features[position], reason) for position in givers]
        if len(outcomes) + prod(map(len, choices)) > _MOST_COMBINATIONS:
            return False
        for bands in product(*choices):
            given = [band for band in bands if band]
            theirs = sum(band[1] for band in given) if given else -np.inf
            only = givers[0] if len(givers) == 1 else len(features) + reason
            outcomes.append((start + sum(band[0] for band in given), theirs, reason, only))
    ours, scores, reasons, sources = np.array(outcomes).T
    if not np.where(ours > 0, scores > _CLEAR, scores < -_CLEAR).all():
        return False
    order = np.lexsort((reasons, -ours))[: np.count_nonzero(ours > 0)]
    scores, sources = scores[order], sources[order]
    # Two outcomes of one reason, or of one feature's reasons, never meet in a row.
    return not any(
        ((scores[place:] > score - _CLEAR) & (sources[place:] != sources[place])).any()
        for place, score in enumerate(scores)
    )


def _choices(feature: _Feature, reason: int) -> set[tuple[float, float] | None]:
    """What each band adds to the reason, for us and for PMML. None is a band that gives another."""
    added = zip(feature.shortfalls.tolist(), (feature.baseline - feature.grid.values[:, 0]).tolist(), strict=True)
    return {pair if given == reason else None for pair, given in zip(added, feature.reasons, strict=True)}
