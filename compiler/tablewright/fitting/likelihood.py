"""The quasi-likelihood of one raw score, as iteratively reweighted least squares sees it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tablewright.data.objectives import Objective
from tablewright.data.samples import Sample
from tablewright_runtime.arrays import Floats

_TINY = 1e-12


class Derivatives(NamedTuple):
    """By row, in units of the dispersion, so that a sum of hessians is the precision of a mean."""

    residuals: Floats  # minus the gradient
    hessians: Floats  # expected, as in Fisher scoring


@dataclass(frozen=True, eq=False)
class Likelihood:
    objective: Objective
    y: Floats  # a rate, if there is an exposure
    weights: Floats  # times any exposure
    offset: Floats | float = 0.0
    groups: NDArray[np.intp] | None = None  # rows with the same number are not independent
    least_dispersion: float = 0.0  # for targets that are another model's means, and so show no noise
    winsorised: float = 0.0  # the share of the residuals, among targets other than zero, that are capped

    @classmethod
    def of(cls, objective: Objective, sample: Sample) -> Self:
        rates = sample.as_rates()
        return cls(objective, rates.y, rates.weights, 0.0 if rates.offset is None else rates.offset, rates.groups)

    def derivatives(self, raw: Floats) -> Derivatives:
        """The dispersion is estimated, so the scale of the weights is of no account and heavy tails count as noise."""
        scores = (raw + self.offset)[:, None]
        gradients, hessians = (part[:, 0] for part in self.objective.derivatives(self.y, scores, self.weights))
        if self.objective.name in ("gamma", "tweedie"):
            hessians = self.objective.curvature(scores)[:, 0] * self.weights
        hessians = hessians + _TINY * hessians.mean()
        if self.winsorised and self.y.any():
            errors = np.sqrt(hessians)
            limits = errors * np.quantile(np.abs(gradients / errors)[self.y != 0], 1 - self.winsorised)
            gradients = np.clip(gradients, -limits, limits)
        spread = gradients @ gradients
        if self.groups is not None:
            spread = max(spread, np.square(np.bincount(self.groups, gradients)).sum())
        exact = _TINY * float(self.weights.mean()) * (self.unit**2)
        dispersion = max(spread / hessians.sum(), self.least_dispersion, exact)
        return Derivatives(gradients / -dispersion, hessians / dispersion)

    def loss(self, raw: Floats) -> float:
        return self.objective.mean_loss(self.y, raw + self.offset, self.weights)

    @property
    def unit(self) -> float:
        """The size of a large effect on the link scale."""
        return (float(self.y.std()) or 1.0) if self.objective.link == "identity" else 1.0

    def best_constant(self) -> float:
        """Near enough to start from."""
        constant = self.objective.best_constant(self.y, self.weights)[0]
        return float(constant - np.average(np.broadcast_to(self.offset, self.y.shape), weights=self.weights))
