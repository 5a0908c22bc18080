"""The nearest curve that rises, falls or turns once, by prefix isotonic regression (Stout, 2008)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from tablewright_runtime.arrays import Floats
from tablewright_runtime.jit import kernel

_TURN_COST = 8.0  # the chi-square that a turn must gain: nearly three standard errors


class Shaped(NamedTuple):
    values: Floats
    trend: str  # never "auto"


def shaped(values: Floats, hessians: Floats, trend: str) -> Shaped:
    if trend == "free":
        return Shaped(values, trend)
    options = {}
    for sign, monotone, turning in ((1, "rising", "peak"), (-1, "falling", "valley")):
        backwards = _prefix_errors(sign * values[::-1], hessians[::-1].copy())[::-1]
        errors = _prefix_errors(sign * values, hessians) + backwards
        options[monotone] = errors[-1], sign, len(values)
        options[turning] = errors.min() + _TURN_COST, sign, int(errors.argmin())
    trend = min(options, key=options.__getitem__) if trend == "auto" else trend
    _, sign, turn = options[trend]
    sides = zip(np.split(sign * values, [turn]), np.split(hessians, [turn]), (True, False), strict=True)
    fits = [
        isotonic_regression(side, weights=weights, increasing=rises).x for side, weights, rises in sides if len(side)
    ]
    return Shaped(sign * np.concatenate(fits), trend)


def step_signs(values: Floats, trend: str) -> Floats:
    """For each step between bands that have this trend: 1 if it may only rise, -1 if it may only fall, or 0."""
    sign = {"rising": 1.0, "peak": 1.0, "free": 0.0}.get(trend, -1.0)
    turn = (sign * values).argmax() if trend in ("peak", "valley") else len(values)
    return np.where(np.arange(len(values) - 1) < turn, sign, -sign)


@kernel
def _prefix_errors(values: Floats, weights: Floats) -> Floats:
    """The squared error of the best rising fit to the first 0, 1, 2, ... values."""
    means, totals, errors, top = np.empty(len(values)), np.empty(len(values)), np.zeros(len(values) + 1), -1
    for position in range(len(values)):
        mean, total, error = values[position], weights[position], errors[position]
        while top >= 0 and means[top] > mean:
            share = totals[top] / (total + totals[top])
            error += (means[top] - mean) ** 2 * total * share
            mean, total, top = mean + (means[top] - mean) * share, total + totals[top], top - 1
        top += 1
        means[top], totals[top], errors[position + 1] = mean, total, error
    return errors
