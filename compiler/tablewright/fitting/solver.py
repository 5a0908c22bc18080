"""Estimates the cells of all tables together, by penalised likelihood under linear inequalities."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, solve_triangular
from scipy.linalg.lapack import dtrtri
from scipy.optimize import nnls

from tablewright.fitting.likelihood import Likelihood
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import kernel

_MOST_STEPS = 100
_CLOSE_ENOUGH = 1e-3  # a step, in standard errors squared
_CLOSE_WITHOUT_PRIOR = 1e-9
_DAMPING = 1e-10  # of all rows' information. It only slows a step, which keeps unidentified directions where they are
_VARIANCE_ROUNDS = (8, 4, 2)  # in the first steps
_PRIOR_WORTH = 1.0  # degrees of freedom: how far a stated variance is believed when it is estimated


class Term(NamedTuple):
    """A table whose values are `basis @ coefficients`, with a standard normal prior on each coefficient."""

    cells: NDArray[np.integer]  # of each row
    basis: Floats  # [cells, coefficients]
    scales: Floats | None = None  # for a slope: what each row's value is multiplied by


class Solution(NamedTuple):
    intercept: float
    values: list[Floats]  # of each term's cells
    raw: Floats  # of each row


def solve(
    likelihood: Likelihood,
    terms: Sequence[Term],
    inequalities: Floats,
    raw: Floats,
    floors: Floats | float = 0.0,
    prior: Literal["stated", "estimated"] = "stated",
    penalty: float = 1.0,
) -> Solution:
    """Fisher scoring from the raw scores `raw`, so that `inequalities @ values >= floors` over the cells of all terms.

    An "estimated" prior has each term's variance scaled by empirical Bayes. `penalty` multiplies the prior's precision,
    and with 0 the result is the maximum of the likelihood.
    """
    starts = np.cumsum([1, *(len(term.basis) for term in terms)])
    cells, scales = _design(terms, starts, len(raw))
    basis = block_diag(1.0, *(term.basis for term in terms))
    term_of = np.repeat(np.arange(len(terms)), [term.basis.shape[1] for term in terms]).astype(np.intp)
    bounds, variances, coefficients = inequalities @ basis[1:], np.ones(len(terms)), np.zeros(basis.shape[1])
    for number in range(_MOST_STEPS):
        residuals, hessians = likelihood.derivatives(raw)
        totals, gram = normal_equations(cells, residuals + hessians * raw, hessians, starts[-1], scales)
        information, linear = basis.T @ gram @ basis, basis.T @ totals
        if penalty and prior == "estimated" and number < len(_VARIANCE_ROUNDS):
            for _ in range(_VARIANCE_ROUNDS[number]):
                variances = _likelier_variances(information, linear, variances, term_of)
        precisions = np.append(0.0, (penalty or _DAMPING * hessians.sum() * likelihood.unit**2) / variances[term_of])
        linear += 0.0 if penalty else precisions * coefficients
        coefficients = _bounded_minimum(information + np.diag(precisions), linear, bounds, floors)
        values = basis @ coefficients
        step = _sum_of_cells(cells, values, scales) - raw
        # Far from the optimum, a full step on a curved link can overshoot.
        raw = raw + step / max(1.0, np.abs(step).max() / 2 if likelihood.objective.link != "identity" else 1.0)
        if hessians @ step**2 < (_CLOSE_ENOUGH if penalty else _CLOSE_WITHOUT_PRIOR):
            break
    return Solution(float(values[0]), np.split(values, starts)[1:-1], raw)


def basis_of(covariance: Floats) -> Floats:
    """The basis whose values have this prior covariance."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > 1e-12 * variances[-1]
    return np.asarray(directions[:, kept] * np.sqrt(variances[kept]))


def _design(terms: Sequence[Term], starts: NDArray[np.integer], n_rows: int) -> tuple[Ints, Floats | None]:
    """Each row's cell in the intercept and in every term, and its scales if any term has some."""
    cells = np.zeros((1 + len(terms), n_rows), np.int32)
    for position, term in enumerate(terms):
        cells[1 + position] = term.cells + int(starts[position])
    if all(term.scales is None for term in terms):
        return np.ascontiguousarray(cells.T), None
    scales = [np.ones(n_rows) if scale is None else scale for scale in (None, *(term.scales for term in terms))]
    return np.ascontiguousarray(cells.T), np.ascontiguousarray(np.array(scales).T)


def _likelier_variances(information: Floats, linear: Floats, variances: Floats, term_of: NDArray[np.intp]) -> Floats:
    """MacKay's update: a term's sum of squares over its effective number of parameters."""
    precisions = np.append(0.0, 1 / variances[term_of])
    inverse_root = dtrtri(np.linalg.cholesky(information + np.diag(precisions)), lower=True)[0]
    coefficients, doubts = inverse_root.T @ (inverse_root @ linear), np.square(inverse_root).sum(axis=0) * precisions
    squares, freedom = (np.bincount(term_of, part[1:], len(variances)) for part in (coefficients**2, 1 - doubts))
    return np.asarray((squares + _PRIOR_WORTH) / (freedom + _PRIOR_WORTH))


def _bounded_minimum(hessian: Floats, linear: Floats, bounds: Floats, floors: Floats | float) -> Floats:
    """Of `x' hessian x / 2 - linear' x` where `bounds @ x >= floors`, by least distance (Lawson and Hanson, 1974)."""
    root = np.linalg.cholesky(hessian)
    whitened = solve_triangular(root, linear, lower=True)
    if len(bounds) and (live := np.abs(bounds).max(axis=1) > 1e-12 * np.abs(bounds).max()).any():
        normals = solve_triangular(root, bounds[live].T, lower=True)
        sizes = np.linalg.norm(normals, axis=0)
        gaps = (np.broadcast_to(floors, len(bounds))[live] - whitened @ normals) / sizes
        if (widest := gaps.max()) > 0:
            system, last = np.vstack([normals / sizes, gaps / widest]), np.append(np.zeros(len(whitened)), 1.0)
            misfit = system @ nnls(system, last, maxiter=30 * sum(system.shape))[0] - last
            whitened = whitened - widest * misfit[:-1] / misfit[-1]
    return np.asarray(solve_triangular(root.T, whitened))


@kernel
def normal_equations(
    cells: Ints, amounts: Floats, hessians: Floats, n_cells: int, scales: Floats | None = None
) -> tuple[Floats, Floats]:
    """X'amounts and X'HX, where row i of X holds `scales[i]`, or ones, in the columns `cells[i]`, which increase."""
    totals, gram = np.zeros(n_cells), np.zeros((n_cells, n_cells))
    for row in range(len(cells)):
        for term in range(cells.shape[1]):
            scale, cell = 1.0 if scales is None else scales[row, term], np.uint32(cells[row, term])
            totals[cell] += amounts[row] * scale
            weight, line = hessians[row] * scale, gram[cell]
            for other in range(term + 1):
                line[np.uint32(cells[row, other])] += weight if scales is None else weight * scales[row, other]
    for first in range(n_cells):
        for second in range(first):
            gram[second, first] = gram[first, second]
    return totals, gram


@kernel
def _sum_of_cells(cells: Ints, values: Floats, scales: Floats | None) -> Floats:
    sums = np.empty(len(cells))
    for row in range(len(cells)):
        total = 0.0
        for term in range(cells.shape[1]):
            total += values[np.uint32(cells[row, term])] * (1.0 if scales is None else scales[row, term])
        sums[row] = total
    return sums
