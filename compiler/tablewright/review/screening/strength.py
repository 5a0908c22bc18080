"""Information value, Gini and signs of leakage, from how a feature's bands part two totals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tablewright.data.objectives import Objective
from tablewright.data.samples import Sample
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature

_GIVES_AWAY = 0.85  # of the Gini of the target itself. No honest feature of the public credit sets reaches 0.7
_SURPRISE = 30.0  # minus the log of the chance that a band has one outcome by luck
_MUCH_OF_AN_OUTCOME, _MUCH_FOR_A_CODE = 0.5, 0.05  # honest numbers of spambase and adult reach 0.18, and a code 0.02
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
        if not self._is_split and 0 < self._has_event.mean() < 1:
            telling = _telling_bands(feature, bands, self._has_event) | _telling_bands(feature, bands, ~self._has_event)
            rows = np.bincount(bands, minlength=feature.n_bins)
            if telling[MISSING_BIN] or (0 < rows[telling].sum() == len(bands) - rows[MISSING_BIN] < len(bands)):
                yield "whether it is blank tells the outcome"
            elif telling.any():
                yield f"{rows[telling].sum():,} rows are in bands with only one outcome"
        if _numbers_rows(feature, values) and strength.information_value > _WEAK + 3 * strength.by_chance:
            yield "it numbers the rows like an id or a date, and yet predicts"


def _telling_bands(feature: Feature, bands: Ints, has_outcome: Mask) -> Mask:
    """The bands that hold only this outcome, and not by luck.

    An honest number may well be certain at its far end. So its bands count only if they hold much of the outcome, or
    if they are all but one, as when an amount is recovered only from bad loans.
    """
    rows, with_outcome = (np.bincount(part, minlength=feature.n_bins) for part in (bands, bands[has_outcome]))
    pure_rows = np.where(with_outcome == rows, rows, 0)
    least_rows, shares = _SURPRISE / -np.log(has_outcome.mean()), pure_rows / with_outcome.sum()
    telling = pure_rows > least_rows
    if isinstance(feature, NumericFeature) and not feature.nominal:
        first = feature.first_interval
        telling[1:first] &= shares[1:first] >= _MUCH_FOR_A_CODE
        is_abrupt = np.count_nonzero(rows[first:] - pure_rows[first:]) <= 1
        tells = (is_abrupt or shares[first:].sum() >= _MUCH_OF_AN_OUTCOME) and pure_rows[first:].sum() > least_rows
        telling[first:] = (pure_rows[first:] > 0) & tells
    return np.asarray(telling)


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
