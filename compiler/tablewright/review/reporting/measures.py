"""How well predictions rank the outcomes, and how close they come."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tablewright.data.objectives import objective_of
from tablewright.review.plotting.banding import totals_by
from tablewright.review.reporting.populations import Population
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS


class Groups(NamedTuple):
    """Means are NaN where a group has too few rows to show."""

    counts: Ints
    shares: Floats
    actual: Floats
    expected: Floats
    chance: Floats  # how far the actual mean strays from a right expectation, 19 times in 20


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One actual and one expected number for each row, both per unit of exposure."""

    actual: Floats
    expected: Floats
    amounts: Floats
    least_variances: Floats  # that a class or a count must have

    @classmethod
    def of(cls, population: Population) -> Self:
        """With several classes, the outcome is that the likeliest one is right."""
        model, sample, predictions = population.model, population.sample, population.predictions
        exposure = 1.0 if sample.exposure is None else sample.exposure
        actual = sample.y / exposure if predictions.shape[1] == 1 else (predictions.argmax(axis=1) == sample.y) * 1.0
        expected = predictions.max(axis=1)
        is_count = objective_of(model).name == "poisson" and (sample.y == np.floor(sample.y)).all()
        variances = expected * (1 - expected) if is_classifier(model) else is_count * expected / exposure
        return cls(actual, expected, sample.amounts, variances)

    def by(self, groups: Ints, n_groups: int) -> Groups:
        """A row of group -1 is in none."""
        counts = totals_by(groups, None, n_groups).astype(np.int32)
        amounts, actual, expected, *variances = (totals_by(groups, own, n_groups) for own in self._addends)
        shown = np.where(counts >= FEWEST_ROWS, amounts, np.nan)
        chance = 1.96 * np.sqrt(np.maximum(*variances)) / shown
        return Groups(counts, np.nan_to_num(shown / self.amounts.sum()), actual / shown, expected / shown, chance)

    @cached_property
    def _addends(self) -> list[Floats]:
        variances = ((self.actual - self.expected) ** 2, self.least_variances)
        means = (self.amounts * own for own in (1.0, self.actual, self.expected))
        return [*means, *(self.amounts**2 * own for own in variances)]

    def by_prediction(self, most: int) -> Groups:
        edges = quantile_edges(self.expected, self.amounts, most)
        return self.by(np.searchsorted(edges, self.expected, "right").astype(np.int32), len(edges) + 1)


def quantile_edges(values: Floats, amounts: Floats, most: int) -> Floats:
    """Where up to `most` groups of about equal amount start. Ties stay together, and no group is too small to show."""
    order = np.argsort(values)
    ascending, totals = values[order], np.cumsum(amounts[order])
    wanted = ascending[np.searchsorted(totals, np.arange(1, most) / most * totals[-1], "right")]
    starts = [0]
    for start in np.searchsorted(ascending, wanted).tolist():
        if starts[-1] + FEWEST_ROWS <= start <= len(values) - FEWEST_ROWS:
            starts.append(start)
    return ascending[starts[1:]]


def separation(scores: Floats, events: Floats, others: Floats) -> tuple[float, float]:
    """The area under the curve of cumulative `events` against `others`, highest score first, and their widest gap."""
    if not (events.sum() > 0 and others.sum() > 0):
        return np.nan, np.nan
    _, ranks = np.unique(-scores, return_inverse=True)
    up, across = (np.append(0, np.cumsum(np.bincount(ranks, own))) / own.sum() for own in (events, others))
    return float(np.trapezoid(up, across)), float(np.abs(up - across).max())


def is_classifier(model: Model) -> bool:
    return model.link in ("logit", "softmax", "step") or bool(model.record.classes)


def class_separation(population: Population, output: int) -> tuple[float, float]:
    """The AUC and KS of one raw score."""
    y, weights = population.sample.y, population.sample.weights
    hits = y if population.raw.shape[1] == 1 else y == output
    scores = population.raw if population.raw.shape[1] == 1 else population.predictions
    return separation(scores[:, output], weights * hits, weights * (1 - hits))


def measures_of(population: Population) -> dict[str, float]:
    """The first two are the headline."""
    model, outcomes = population.model, Outcomes.of(population)
    actual, expected = (
        float(np.average(own, weights=outcomes.amounts)) for own in (outcomes.actual, outcomes.expected)
    )
    if model.sums.n_outputs > 1:
        areas = [
            area for output in range(model.sums.n_outputs) if (area := class_separation(population, output)[0]) >= 0
        ]
        ranking = {
            "Accuracy": actual,
            "Mean AUC, each class against the rest": sum(areas) / len(areas) if areas else np.nan,
        }
        return ranking | _losses(population) | {"Mean chance given to the likeliest class": expected}
    means = {"Mean actual": actual, "Mean expected": expected, "Actual / expected": _ratio(actual, expected)}
    errors = outcomes.actual - outcomes.expected
    squared = float(np.average(errors**2, weights=outcomes.amounts))
    if is_classifier(model):
        area, gap = class_separation(population, 0)
        return {"AUC": area, "KS": gap, "Gini": 2 * area - 1} | _losses(population) | {"Brier score": squared} | means
    if model.link == "log":
        area, _ = separation(outcomes.expected, outcomes.actual * outcomes.amounts, outcomes.amounts)
        return _losses(population) | {"Gini of the Lorenz curve": 2 * area - 1} | means
    variance = float(np.average((outcomes.actual - actual) ** 2, weights=outcomes.amounts))
    return {
        "Root mean squared error": squared**0.5,
        "R squared": 1 - _ratio(squared, variance),
        "Mean absolute error": float(np.average(np.abs(errors), weights=outcomes.amounts)),
    } | means


def _losses(population: Population) -> dict[str, float]:
    objective, sample = objective_of(population.model), population.sample
    if objective.name == "squared_error":
        return {}
    constant = objective.best_constant(sample.y, sample.weights, sample.exposure)
    constant = np.pad(constant, (0, population.raw.shape[1] - len(constant)), constant_values=-np.inf)
    loss, of_constant = (
        objective.mean_loss(sample.y, raw, sample.weights, sample.exposure)
        for raw in (population.raw, np.broadcast_to(constant, population.raw.shape))
    )
    name = objective.loss_name.capitalize().replace("poisson", "Poisson").replace("tweedie", "Tweedie")
    return {name: loss, "Deviance explained": 1 - _ratio(loss, of_constant)}


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if abs(bottom) > 1e-300 else np.nan
