"""Folds casts and comparisons into cuts: each function gives the least double that passes its test."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tablewright_runtime.arrays import Floats

_FLOAT32_OVERFLOW = 2.0**128  # where the next float32 after the largest would be


@np.errstate(over="ignore")
def above(thresholds: ArrayLike) -> Floats:
    """For `x > t`."""
    return np.nextafter(np.asarray(thresholds, np.float64), np.inf)


@np.errstate(over="ignore")
def float32_at_least(thresholds: ArrayLike) -> Floats:
    """For `float32(x) >= t`, where t is a float32."""
    upper = np.asarray(thresholds, np.float32)
    ends = np.array([np.nextafter(upper, -np.inf), upper], np.float64)
    middle = np.clip(ends, -_FLOAT32_OVERFLOW, _FLOAT32_OVERFLOW).mean(axis=0)
    return np.where(upper == -np.inf, -np.inf, np.where(middle.astype(np.float32) >= upper, middle, above(middle)))


@np.errstate(over="ignore")
def float32_above(thresholds: ArrayLike) -> Floats:
    """For `float32(x) > t`, where t is any double."""
    exact = np.asarray(thresholds, np.float64)
    nearest = exact.astype(np.float32)
    following = np.where(nearest > exact, nearest, np.nextafter(nearest, np.inf))
    return np.where(exact == np.inf, np.inf, float32_at_least(following))


@np.errstate(over="ignore", invalid="ignore")
def through(rising: Callable[[Floats], Floats], thresholds: Floats) -> Floats:
    """For `rising(x) >= t`, by bisection over all doubles, so that every rounding inside `rising` counts."""

    def double(rank: np.typing.NDArray[np.int64]) -> Floats:
        return np.copysign(np.abs(rank).view(np.float64), rank)

    infinity = np.array(np.inf).view(np.int64)
    fails, passes = np.full(len(thresholds), -infinity), np.full(len(thresholds), infinity)
    for _ in range(64):
        middle = (fails >> 1) + (passes >> 1) + (fails & passes & 1)
        passed = rising(double(middle)) >= thresholds
        fails, passes = np.where(passed, fails, middle), np.where(passed, middle, passes)
    return double(passes)
