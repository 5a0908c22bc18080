"""Makes a grid monotone along some of its axes, while moving its cells little."""

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import kernel

_SWEEPS = 6


@kernel
def make_monotone(values: Floats, weights: Floats, shape: Ints, directions: Ints, firsts: Ints) -> None:
    """In place, on flat cells with positive weights. Levels before `firsts[axis]` are exempt along that axis.

    Along one axis this is weighted isotonic regression, by pool-adjacent-violators. Several take turns, and a last
    sweep that only raises cells makes the result exact: the larger of two monotone lines is monotone.
    """
    n_constrained = longest = 0
    for axis in range(len(shape)):
        n_constrained += directions[axis] != 0
        longest = max(longest, shape[axis])
    means, totals, ends = np.empty(longest), np.empty(longest), np.empty(longest, np.int64)
    n_sweeps = _SWEEPS if n_constrained > 1 else n_constrained
    for sweep in range(n_sweeps):
        stride = len(values)
        for axis in range(len(shape)):
            size, direction = shape[axis], directions[axis]
            stride //= size
            for line in range(len(values) // size if direction else 0):
                lowest = firsts[axis] if direction > 0 else size - 1
                start = line // stride * stride * size + line % stride + lowest * stride
                step, length = direction * stride, size - firsts[axis]
                if sweep == _SWEEPS - 1:
                    for place in range(1, length):
                        cell = start + place * step
                        values[cell] = max(values[cell], values[cell - step])
                    continue
                top = -1
                for place in range(length):
                    mean, total = values[start + place * step], weights[start + place * step]
                    while top >= 0 and means[top] > mean:
                        mean += (means[top] - mean) * (totals[top] / (total + totals[top]))
                        total += totals[top]
                        top -= 1
                    top += 1
                    means[top], totals[top], ends[top] = mean, total, place
                block = 0
                for place in range(length):
                    block += place > ends[block]
                    values[start + place * step] = means[block]
