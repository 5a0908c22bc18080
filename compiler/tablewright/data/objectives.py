"""Losses by name: their derivatives, their mean and the targets that they take.

Raw scores are [N, K]. A classifier's target is the position of its class. With an exposure, the target is a
total (claims, say) whose mean is `exposure * exp(raw)`, and its loss is that of its rate, weighted by the exposure.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, xlogy

from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, require_known
from tablewright_runtime.jit import bare_kernel, bare_part
from tablewright_runtime.links import EXP_LIMIT, INVERSE_LINKS, Link
from tablewright_runtime.model import Model

LINKS: dict[str, Link] = {
    "squared_error": "identity",
    "logistic": "logit",
    "softmax": "softmax",
    "poisson": "log",
    "gamma": "log",
    "tweedie": "log",
}
_SQUARED_ERROR, _LOGISTIC, _SOFTMAX, _POISSON, _GAMMA, _TWEEDIE = range(len(LINKS))
_NAMES_IN_SOURCES = {
    "squared_error": "reg:squarederror reg:linear regression RMSE friedman_mse",
    "logistic": "binary:logistic binary:logitraw reg:logistic binary cross_entropy Logloss CrossEntropy sigmoid",
    "softmax": "multi:softprob multi:softmax multiclass MultiClass",
    "poisson": "count:poisson Poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie Tweedie",
}
_OURS_BY_NAME = {name: ours for ours, names in _NAMES_IN_SOURCES.items() for name in [ours, *names.split()]}
_LARGEST_TARGET = 1e100
_LOG2_E, _LN_2, _LAST = math.log2(math.e), math.log(2), 1 / math.factorial(10)
_LOSS_NAMES = {"squared_error": "mean squared error", "logistic": "log loss", "softmax": "log loss"}


@dataclass(frozen=True)
class Objective:
    name: str
    tweedie_power: float = 1.5

    def __post_init__(self) -> None:
        require_known("objective", self.name, LINKS)
        if self.name == "tweedie" and not 1 < self.tweedie_power < 2:
            raise TablewrightError(
                f"tweedie_power={self.tweedie_power!r} must lie between 1 and 2. "
                "For 1 use objective='poisson', and for 2 use 'gamma'."
            )

    @classmethod
    def of(cls, model: Model) -> Self:
        """The model's own objective or, where that is not one of ours, the usual one for its link."""
        name = recorded_objective(model) or ""
        if LINKS.get(name) != model.link:
            name = next((name for name, link in LINKS.items() if link == model.link), "")
        if not name:
            raise TablewrightError(f"No loss is known for the {model.link} link. Use a model with another objective.")
        return cls(name, model.record.tweedie_power or cls.tweedie_power)

    @property
    def link(self) -> Link:
        return LINKS[self.name]

    @property
    def code(self) -> int:
        """What `fill_derivatives` knows this objective by."""
        return list(LINKS).index(self.name)

    @property
    def loss_name(self) -> str:
        return _LOSS_NAMES.get(self.name, f"mean {self.name} deviance")

    def check_targets(self, y: Floats, exposure: Floats | None = None) -> None:
        _refuse(y, ~np.isfinite(y), "It must be a finite number, not NaN or infinity: fix or drop the row.")
        _refuse(y, np.abs(y) > _LARGEST_TARGET, "That is too large to square: fix the row, or rescale the target.")
        if self.name == "gamma":
            _refuse(y, y <= 0, "The gamma objective needs positive targets: drop the row, or use 'tweedie'.")
        elif self.link == "log":
            _refuse(y, y < 0, f"The {self.name} objective takes no negative target: fix it, or use 'squared_error'.")
        if exposure is not None:
            if self.link != "log":
                raise TablewrightError(
                    f"Exposure needs the poisson, gamma or tweedie objective, not {self.name}. Leave it out."
                )
            _refuse(y, (exposure == 0) & (y > 0), "Its exposure is 0, so it has no rate: fix or drop the row.")

    def exposure_weights(self, exposure: Floats | None) -> Floats | float:
        """What turns the deviance of a total, with an offset, into that of its rate times its exposure."""
        power = {"gamma": 2.0, "tweedie": self.tweedie_power}.get(self.name)
        return 1.0 if exposure is None or power is None else exposure ** (power - 1)

    def derivatives(
        self, y: Floats, raw: Floats, weights: Floats | None = None, exposure: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Each row's gradient and hessian by its raw scores, times its weight. Both have the shape of `raw`."""
        scores = np.array(with_exposure(raw, exposure).T, np.float64, order="C")
        gradients, hessians = np.empty_like(scores), np.empty_like(scores)
        targets, amounts = np.array(y, np.float64), np.array(np.ones(len(y)) if weights is None else weights, float)
        amounts *= self.exposure_weights(exposure)
        fill_derivatives(self.code, float(self.tweedie_power), targets, amounts, scores, gradients, hessians)
        return gradients.T.reshape(raw.shape), hessians.T.reshape(raw.shape)

    def curvature(self, raw: Floats) -> Floats:
        """[N, K]: moving a raw score by a small e adds about `curvature * e ** 2` to a well calibrated row's loss."""
        means = INVERSE_LINKS[self.link](raw)
        if self.link in ("logit", "softmax"):
            return means * (1 - means) / 2 + 1e-12
        return self.derivatives(means[:, 0], raw)[1]

    def losses(self, y: Floats, raw: Floats, exposure: Floats | None = None) -> Floats:
        """Each row's squared error, log loss or deviance, as scikit-learn defines them."""
        return self._losses(y, with_exposure(raw, exposure)) * self.exposure_weights(exposure)

    def _losses(self, y: Floats, scores: Floats) -> Floats:
        if self.name == "softmax":
            scores = scores - scores.max(axis=1, keepdims=True)
            return np.asarray(np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(y)), y.astype(np.intp)])
        score = scores[:, 0]
        if self.name == "squared_error":
            return (y - score) ** 2
        if self.name == "logistic":
            return np.asarray(np.log1p(np.exp(-np.abs(score))) + np.maximum(score, 0.0) - y * score)
        score = np.clip(score, -EXP_LIMIT, EXP_LIMIT)
        if self.name == "poisson":
            return np.asarray(2 * (xlogy(y, y) - y * score - y + np.exp(score)))
        if self.name == "gamma":
            return np.asarray(2 * (score - np.log(y) + y * np.exp(-score) - 1))
        low, high = 1 - self.tweedie_power, 2 - self.tweedie_power
        return np.asarray(2 * (y**high / (low * high) - y * np.exp(low * score) / low + np.exp(high * score) / high))

    def mean_loss(self, y: Floats, raw: Floats, weights: Floats | None = None, exposure: Floats | None = None) -> float:
        return float(np.average(self.losses(y, raw, exposure), weights=weights))

    def best_constant(self, y: Floats, weights: Floats | None = None, exposure: Floats | None = None) -> Floats:
        """The raw scores [K] of the best model with no features."""
        if self.name == "softmax":
            totals = np.bincount(y.astype(np.intp), weights)
            return np.asarray(np.log(np.maximum(totals / totals.sum(), 1e-12)))
        if exposure is not None and self.name == "logistic":  # it multiplies the odds, as an offset does
            share, offsets = np.clip(np.average(y, weights=weights), 1e-12, 1 - 1e-12), np.log(exposure)
            return np.array([brentq(lambda c: np.average(expit(c + offsets), weights=weights) - share, -100, 100)])
        if exposure is not None:
            y, weights = y / exposure, exposure * (1.0 if weights is None else weights)
        mean = float(np.average(y, weights=weights))
        if self.name == "logistic":
            return np.log([max(mean, 1e-12) / max(1 - mean, 1e-12)])
        return np.array([mean if self.name == "squared_error" else math.log(max(mean, 1e-300))])


def recorded_objective(model: Model) -> str | None:
    """Our name for the loss that the model was trained on, if it is one of ours."""
    if model.record.objective == "log_loss":  # scikit-learn's name for both
        return "softmax" if model.sums.n_outputs > 1 else "logistic"
    return _OURS_BY_NAME.get(model.record.objective)


def has_known_loss(model: Model) -> bool:
    return model.link in LINKS.values() and (model.sums.n_outputs == 1 or model.link == "softmax")


def objective_of(model: Model) -> Objective:
    """Squared error stands in where the model has no loss of ours."""
    return Objective.of(model) if has_known_loss(model) else Objective("squared_error")


def with_exposure(raw: Floats, exposure: Floats | None) -> Floats:
    """Raw scores as [N, K], plus the log of the exposure."""
    scores = raw[:, None] if raw.ndim == 1 else raw
    return scores if exposure is None else scores + np.log(np.maximum(exposure, 1e-300))[:, None]


def _refuse(y: Floats, wrong: np.typing.NDArray[np.bool_], remedy: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise TablewrightError(f"The target y is {y[row]:g} in row {row}. {remedy}")


@bare_kernel
def fill_derivatives(
    code: int, power: float, y: Floats, weights: Floats, scores: Floats, gradients: Floats, hessians: Floats
) -> None:
    """Scores and derivatives are [K, N]. Any exposure is in the scores already."""
    n_rows, raw, gradient, hessian = len(y), scores[0], gradients[0], hessians[0]
    if code == _SQUARED_ERROR:
        for row in range(n_rows):
            gradient[row], hessian[row] = raw[row] - y[row], 1.0
    elif code == _LOGISTIC:
        _fill_exp(raw, -1.0, hessian)
        for row in range(n_rows):
            share = 1.0 / (1.0 + hessian[row])
            gradient[row], hessian[row] = share - y[row], share * (1.0 - share)
    elif code == _POISSON:
        _fill_exp(raw, 1.0, hessian)
        for row in range(n_rows):
            gradient[row] = hessian[row] - y[row]
    elif code == _SOFTMAX:
        _fill_softmax(scores, gradients, hessians)
        for output in range(len(scores)):
            for row in range(n_rows):
                share = hessians[output, row]
                gradients[output, row], hessians[output, row] = share - (output == y[row]), share * (1.0 - share)
    else:
        power = 2.0 if code == _GAMMA else power
        _fill_exp(raw, 1.0 - power, gradient)
        _fill_exp(raw, 2.0 - power, hessian)
        for row in range(n_rows):
            observed, expected = y[row] * gradient[row], hessian[row]
            gradient[row], hessian[row] = expected - observed, (2.0 - power) * expected + (power - 1.0) * observed
    for output in range(len(scores)):
        for row in range(n_rows):
            gradients[output, row] *= weights[row]
            hessians[output, row] *= weights[row]


@bare_part
def _fill_softmax(scores: Floats, spare: Floats, shares: Floats) -> None:
    n_rows, highest, total = scores.shape[1], spare[0], spare[0]
    for row in range(n_rows):
        highest[row] = scores[0, row]
    for output in range(1, len(scores)):
        for row in range(n_rows):
            highest[row] = max(highest[row], scores[output, row])
    for output in range(len(scores)):
        for row in range(n_rows):
            spare[1, row] = scores[output, row] - highest[row]
        _fill_exp(spare[1], 1.0, shares[output])
    for output in range(len(scores)):
        for row in range(n_rows):
            total[row] = shares[output, row] + (total[row] if output else 0.0)
    for output in range(len(scores)):
        for row in range(n_rows):
            shares[output, row] /= total[row]


@bare_part
def _fill_exp(values: Floats, factor: float, result: Floats) -> None:
    """exp(factor * values) to about 1e-12, in arithmetic that vectorises, as calls to libm do not."""
    for row in range(len(values)):
        exponent = min(max(factor * values[row], -EXP_LIMIT), EXP_LIMIT)
        twos = np.rint(exponent * _LOG2_E)
        rest = exponent - twos * _LN_2
        square = rest * rest
        even = 1 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720 + square * (1 / 40320 + square * _LAST))))
        odd = 1 + square * (1 / 6 + square * (1 / 120 + square * (1 / 5040 + square * (1 / 362880))))
        result[row] = (even + rest * odd) * np.int64((np.int32(twos) + 1023) << 52).view(np.float64)
