"""Kernels that fit a grid's cells to what is left of a score, and find where to cut its bands."""

import numpy as np
from numpy.typing import NDArray

from tablewright.data.binning import Bins
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import bare_kernel, kernel

Cells = NDArray[np.uint16]  # the cell of each row

_JACOBI_STEPS = 3


@bare_kernel
def locate(places: Bins, columns: Ints, offsets: Bins, cells: Cells) -> None:
    """For the first `len(cells)` rows. `offsets[axis, place]` is the place's level times the axis's stride."""
    for row in range(len(cells)):
        cells[row] = 0
    for axis in range(len(columns)):
        axis_places, offset = places[columns[axis]], offsets[axis]
        for row in range(len(cells)):
            cells[row] += offset[axis_places[row]]


def totals_by(groups: NDArray[np.integer], amounts: Floats | None, n_groups: int = 0) -> Floats:
    """Sums, or else counts, where there are too few values to compile for. Group -1 is left out."""
    return np.bincount(groups.astype(np.intp) + 1, amounts, n_groups + 1)[1:].astype(np.float64)


@kernel
def totals_by_cell(cells: Cells, amounts: Floats, n_cells: int) -> Floats:
    # Neighbouring rows often share a cell, so they add to separate lanes and do not wait for each other.
    lanes, totals = np.zeros(4 * n_cells), np.empty(n_cells)
    for row in range(len(cells)):
        lanes[np.uint64(4 * cells[row] + (row & 3))] += amounts[row]
    for cell in range(n_cells):
        totals[cell] = (lanes[4 * cell] + lanes[4 * cell + 1]) + (lanes[4 * cell + 2] + lanes[4 * cell + 3])
    return totals


@bare_kernel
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


@bare_kernel
def totals_by_place(places: Cells, cells: Cells, lines: Cells, weights: Floats, residuals: Floats, out: Floats) -> None:
    """Adds each row's residual and weight to `out[line, place]`. `lines` numbers each cell among those of its band."""
    for row in range(len(places)):
        place, line = places[row], lines[cells[row]]
        out[line, place, 0] += residuals[row]
        out[line, place, 1] += weights[row]


@bare_kernel
def move_rows(
    places: Cells,
    cells: Cells,
    firsts: Cells,
    offsets: Cells,
    before: Floats,
    after: Floats,
    weights: Floats,
    residuals: Floats,
) -> None:
    """For an axis with new bands: a row moves to the cell `firsts[cell] + offsets[place]`, and takes its value."""
    for row in range(len(cells)):
        old = cells[row]
        new = cells[row] = firsts[old] + offsets[places[row]]
        residuals[row] -= weights[row] * (after[new] - before[old])


@kernel
def best_starts(sums: Floats, weights: Floats, prices: Floats, starts: Ints) -> None:
    """Optimal partitioning (Jackson and others, 2005), from running totals [lines, places + 1].

    A band that starts at a place costs `prices[place]`. `starts[stop]` becomes the start of the last band, among the
    bands that best fit the places before `stop`.
    """
    best, gains = np.zeros(len(starts)), np.zeros(len(starts))
    for stop in range(1, len(starts)):
        for start in range(stop):
            gains[start] = best[start] - prices[start]
        for line in range(len(sums)):
            line_sums, line_weights = sums[line], weights[line]
            total, weight = line_sums[stop], line_weights[stop]
            for start in range(stop):
                gains[start] += (total - line_sums[start]) ** 2 / (weight - line_weights[start])
        starts[stop], best[stop] = 0, gains[0]
        for start in range(1, stop):
            if gains[start] > best[stop]:
                starts[stop], best[stop] = start, gains[start]
