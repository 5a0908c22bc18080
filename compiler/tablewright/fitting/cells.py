"""Kernels that fit a grid's cells to what is left of a score, and find where to cut its bands."""

import numpy as np
from numpy.typing import NDArray

from tablewright.data.binning import Bins
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import kernel

Cells = NDArray[np.uint16]  # the cell of each row

_JACOBI_STEPS = 3


@kernel
def locate(places: Bins, columns: Ints, offsets: Bins, cells: Cells) -> None:
    """For the first `len(cells)` rows. `offsets[axis, place]` is the place's level times the axis's stride."""
    for row in range(len(cells)):
        cells[row] = 0
    for axis in range(len(columns)):
        axis_places, offset = places[columns[axis]], offsets[axis]
        for row in range(len(cells)):
            cells[row] += offset[axis_places[row]]


@kernel
def totals_by_cell(cells: Cells, amounts: Floats, n_cells: int) -> Floats:
    # Neighbouring rows often share a cell, so they add to separate lanes and do not wait for each other.
    lanes, totals = np.zeros(4 * n_cells), np.empty(n_cells)
    for row in range(len(cells)):
        lanes[np.uint64(4 * cells[row] + (row & 3))] += amounts[row]
    for cell in range(n_cells):
        totals[cell] = (lanes[4 * cell] + lanes[4 * cell + 1]) + (lanes[4 * cell + 2] + lanes[4 * cell + 3])
    return totals


@kernel
def subtract(cells: Cells, changes: Floats, weights: Floats, residuals: Floats) -> None:
    """Residuals are weighted: a row's weight times what the tables still miss of its score."""
    for row in range(len(cells)):
        residuals[row] -= weights[row] * changes[cells[row]]


@kernel
def smoothed(values: Floats, weights: Floats, residuals: Floats, shape: Ints, stiffness: float) -> Floats:
    """A few Jacobi steps toward the best cells, where the squared step between neighbours costs `stiffness`.

    This is Laplacian smoothing: a cell with few rows follows its neighbours.
    """
    result, around, n_around = values.copy(), np.empty(len(values)), np.empty(len(values))
    for _ in range(_JACOBI_STEPS):
        for cell in range(len(values)):
            around[cell] = n_around[cell] = 0.0
        stride = len(values)
        for size in shape:
            block, stride = stride, stride // size
            for start in range(0, len(values), block):
                for low in range(start, start + block - stride):
                    # A cell counts as half of its own neighbour, or a chessboard would flip for ever.
                    around[low] += result[low + stride] + result[low] / 2
                    around[low + stride] += result[low] + result[low + stride] / 2
                    n_around[low] += 1.5
                    n_around[low + stride] += 1.5
        for cell in range(len(values)):
            wanted = residuals[cell] + weights[cell] * values[cell] + stiffness * around[cell]
            result[cell] = wanted / (weights[cell] + stiffness * n_around[cell])
    return result


@kernel
def best_cuts(
    places: Cells,
    cells: Cells,
    lines: Cells,
    n_lines: int,
    levels: Ints,
    weights: Floats,
    residuals: Floats,
    ridge: float,
) -> tuple[Ints, Floats]:
    """For each band of one axis, the place at which a new band would best start, and what that gains.

    `lines` gives each cell's number among the cells of its band.
    """
    residual_sums, weight_sums = np.zeros((len(levels), n_lines)), np.zeros((len(levels), n_lines))
    for row in range(len(places)):
        place, line = places[row], lines[cells[row]]
        residual_sums[place, line] += residuals[row]
        weight_sums[place, line] += weights[row]
    starts, gains = np.zeros(levels[-1] + 1, np.int32), np.zeros(levels[-1] + 1)
    first = 0
    while first < len(levels):
        band, last = levels[first], first
        while last + 1 < len(levels) and levels[last + 1] == band:
            last += 1
            for line in range(n_lines):
                residual_sums[last, line] += residual_sums[last - 1, line]
                weight_sums[last, line] += weight_sums[last - 1, line]
        whole = 0.0
        for line in range(n_lines):
            whole += residual_sums[last, line] ** 2 / (weight_sums[last, line] + ridge)
        for place in range(first, last):
            gain = -whole
            for line in range(n_lines):
                residual, weight = residual_sums[place, line], weight_sums[place, line]
                rest_residual, rest_weight = residual_sums[last, line] - residual, weight_sums[last, line] - weight
                gain += residual**2 / (weight + ridge) + rest_residual**2 / (rest_weight + ridge)
            if gain > gains[band]:
                starts[band], gains[band] = place + 1, gain
        first = last + 1
    return starts, gains
