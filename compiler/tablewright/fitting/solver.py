"""Estimates the cells of all tables together, by penalised likelihood under linear inequalities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, solve_triangular
from scipy.optimize import nnls

from tablewright.fitting.likelihood import Likelihood
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import kernel

_MOST_STEPS = 50
_CLOSE_ENOUGH = 1e-3  # a step, in standard errors squared


class Term(NamedTuple):
    """A table whose values are `basis @ coefficients`, with a standard normal prior on each coefficient."""

    cells: NDArray[np.integer]  # of each row
    basis: Floats  # [cells, coefficients]


class Solution(NamedTuple):
    intercept: float
    values: list[Floats]  # of each term's cells
    raw: Floats  # of each row


def solve(likelihood: Likelihood, terms: Sequence[Term], inequalities: Floats, raw: Floats) -> Solution:
    """Fisher scoring from the raw scores `raw`, so that `inequalities @ values >= 0` over the cells of all terms."""
    starts = np.cumsum([1, *(len(term.basis) for term in terms)])
    cells = np.zeros((len(raw), 1 + len(terms)), np.int32)
    for position, term in enumerate(terms):
        cells[:, 1 + position] = term.cells + starts[position]
    basis = block_diag(1.0, *(term.basis for term in terms))
    prior, bounds = np.diag(np.arange(basis.shape[1]) > 0), inequalities @ basis[1:]
    for _ in range(_MOST_STEPS):
        residuals, hessians = likelihood.derivatives(raw)
        totals, gram = normal_equations(cells, residuals + hessians * raw, hessians, starts[-1])
        values = basis @ _bounded_minimum(basis.T @ gram @ basis + prior, basis.T @ totals, bounds)
        step = _sum_of_cells(cells, values) - raw
        # Far from the optimum, a full step on a curved link can overshoot.
        raw = raw + step / max(1.0, np.abs(step).max() / 2 if likelihood.objective.link != "identity" else 1.0)
        if hessians @ step**2 < _CLOSE_ENOUGH:
            break
    return Solution(float(values[0]), np.split(values, starts)[1:-1], raw)


def basis_of(covariance: Floats) -> Floats:
    """The basis whose values have this prior covariance."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > 1e-12 * variances[-1]
    return np.asarray(directions[:, kept] * np.sqrt(variances[kept]))


def _bounded_minimum(hessian: Floats, linear: Floats, bounds: Floats) -> Floats:
    """Of `x' hessian x / 2 - linear' x` where `bounds @ x >= 0`. Its dual is non-negative least squares."""
    root = np.linalg.cholesky(hessian)
    whitened = solve_triangular(root, linear, lower=True)
    if len(bounds):
        normals = solve_triangular(root, bounds.T, lower=True)
        normals /= np.linalg.norm(normals, axis=0) + 1e-300
        whitened = whitened + normals @ nnls(normals, -whitened, maxiter=30 * sum(normals.shape))[0]
    return np.asarray(solve_triangular(root.T, whitened))


@kernel
def normal_equations(cells: Ints, amounts: Floats, hessians: Floats, n_cells: int) -> tuple[Floats, Floats]:
    """X'amounts and X'HX, where row i of X is one in the columns `cells[i]`, which increase."""
    totals, gram = np.zeros(n_cells), np.zeros((n_cells, n_cells))
    for row in range(len(cells)):
        for term in range(cells.shape[1]):
            totals[cells[row, term]] += amounts[row]
            for other in range(term + 1):
                gram[cells[row, term], cells[row, other]] += hessians[row]
    for cell in range(n_cells):
        for other in range(cell):
            gram[other, cell] = gram[cell, other]
    return totals, gram


@kernel
def _sum_of_cells(cells: Ints, values: Floats) -> Floats:
    sums = np.zeros(len(cells))
    for row in range(len(cells)):
        for term in range(cells.shape[1]):
            sums[row] += values[cells[row, term]]
    return sums
