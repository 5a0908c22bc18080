"""Coarse classing: the best bands of a row of classes, by dynamic programming (Fisher, 1958)."""

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import kernel

NO_LIMITS = np.zeros(0)


def running(amounts: Floats) -> Floats:
    """The totals of the first 0, 1, 2, ... classes."""
    return np.concatenate([np.zeros_like(amounts[:1]), np.cumsum(amounts, axis=0)])


def best_bands(sums: Floats, hessians: Floats, sizes: Floats, least: Floats, most: int, price: Floats | float) -> Ints:
    """The band of each class. A band gains `sum ** 2 / hessian` on each line, and costs its first class's `price`.

    Sums and hessians are [classes, lines]. A band's `sizes` must each reach `least`, unless it is the only one.
    """
    prices = np.zeros(len(sums)) + price
    return _best_bands(running(sums), running(hessians), running(sizes), least, min(most, len(sums)), prices)


@kernel
def _best_bands(sums: Floats, hessians: Floats, sizes: Floats, least: Floats, most: int, prices: Floats) -> Ints:
    n_classes = len(sums) - 1
    gains, starts = np.full((n_classes + 1, most + 1), -np.inf), np.zeros((n_classes + 1, most + 1), np.int32)
    gains[0, 0] = 0.0
    for stop in range(1, n_classes + 1):
        for start in range(stop):
            is_thin = False
            for size in range(len(least)):
                is_thin |= sizes[stop, size] - sizes[start, size] < least[size]
            if is_thin and stop - start < n_classes:
                break
            gain = -prices[start]
            for line in range(sums.shape[1]):
                gain += (sums[stop, line] - sums[start, line]) ** 2 / (
                    hessians[stop, line] - hessians[start, line] + 1e-9 * hessians[-1, line]
                )
            for count in range(min(most, start + 1)):
                if gains[start, count] + gain > gains[stop, count + 1]:
                    gains[stop, count + 1], starts[stop, count + 1] = gains[start, count] + gain, start
    bands, count, stop = np.zeros(n_classes, np.int32), 1, n_classes
    for other in range(most + 1):
        count = other if gains[stop, other] > gains[stop, count] else count
    while stop > 0:
        for position in range(starts[stop, count], stop):
            bands[position] = count - 1
        stop, count = starts[stop, count], count - 1
    return bands
