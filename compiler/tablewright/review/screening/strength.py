"""Information value, Gini and signs of leakage, from how a feature's bands part two totals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tablewright.data.objectives import Objective
from tablewright.data.samples import Sample
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature

_GIVES_AWAY = 0.85  # of the Gini of the target itself. No honest feature of the public credit sets reaches 0.7
_SURPRISE = 30.0  # minus the log of the chance that a band has one outcome by luck
_WEAK = 0.02  # the customary least information value of any use


class Strength(NamedTuple):
    information_value: float
    by_chance: float
    gini: float


class Contrast:
    """Bads and goods; counts or amounts and their exposure; or, of other numbers, rows above the mean and the rest."""

    def __init__(self, sample: Sample, objective: Objective) -> None:
        self._is_rate, y = objective.link == "log", sample.y
        self._is_split = objective.name == "squared_error"
        if not np.ptp(y):
            raise TablewrightError(f"The target is {y[0]:g} in every row. Pass rows whose targets differ.")
        if self._is_split:
            y = (y > np.average(y, weights=sample.weights)).astype(np.float64)
        events, others = sample.weights * y, sample.amounts if self._is_rate else sample.weights * (1 - y)
        self._sides = events / events.sum(), others / others.sum()
        self._has_event = y > 0
        self._noise = float(np.square(self._sides[0] - self._sides[1]).sum())
        self._best_gini = _gini(*self._sides)

    def strength(self, bands: Ints) -> Strength:
        held = np.bincount(bands) > 0
        events, others = (np.bincount(bands, side)[held].astype(np.float64) for side in self._sides)
        # A band that lacks one side is given half a row of it.
        first, second = (
            np.where(totals > 0, totals, 0.5 / np.count_nonzero(side))
            for totals, side in zip((events, others), self._sides, strict=True)
        )
        information_value = float((events - others) @ np.log(first / second))
        return Strength(max(information_value, 0.0), float(held.sum() - 1) * self._noise, _gini(events, others))

    def signs_of_leakage(self, feature: Feature, values: Floats, bands: Ints, strength: Strength) -> Iterator[str]:
        if strength.gini - np.sqrt(strength.by_chance) / 2 >= _GIVES_AWAY * self._best_gini:
            yield "it nearly gives the target away"
        rows, with_event = np.bincount(bands), np.bincount(bands, self._has_event)
        if not self._is_split and 0 < (rate := self._has_event.mean()) < 1:
            surprise = -rows * np.where(with_event == 0, np.log1p(-rate), np.log(rate))
            is_pure = ((with_event == 0) | (with_event == rows)) & (surprise > _SURPRISE)
            filled = bands != MISSING_BIN
            if is_pure[MISSING_BIN] or (0 < filled.sum() == rows[is_pure].sum() < len(bands)):
                yield "whether it is blank tells the outcome"
            elif is_pure.any():
                yield f"{rows[is_pure].sum():,} rows are in bands with only one outcome"
        if _numbers_rows(feature, values) and strength.information_value > _WEAK + 3 * strength.by_chance:
            yield "it numbers the rows like an id or a date, and yet predicts"


def _gini(events: Floats, others: Floats) -> float:
    """Twice the area between the diagonal and the curve of the two totals, with the bands in order of risk."""
    order = np.argsort(-np.arctan2(events, others), kind="stable")
    return max(float(others[order] @ (2 * np.cumsum(events[order]) - events[order]) - 1), 0.0)


def _numbers_rows(feature: Feature, values: Floats) -> bool:
    if not isinstance(feature, NumericFeature) or not feature.whole or not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    is_dense = len(np.unique(values)) == len(values) > np.ptp(values) / 2
    return bool(is_dense or (steps > 0).all() or (steps < 0).all())
