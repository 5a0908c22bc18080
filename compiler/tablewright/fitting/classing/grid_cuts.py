"""A two-way table's grid, refined one cut at a time.

Near ties abound among the best grids of a size, and a few rows would replace one by quite another. Among nested grids,
they mostly change the last cut alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tablewright.fitting import credibility
from tablewright.fitting.cells import Cells, totals_by
from tablewright.fitting.classing.fine_classes import FineClasses
from tablewright.fitting.solver import basis_of
from tablewright_runtime.arrays import Floats, Ints

# How much more a cut must gain to go first, for each digit by which it is not round. On claim counts this costs no
# deviance, and takes a third off how far prices move in a refit.
_ROUGHNESS_COST = 10.0
_LABEL_ROUGHNESS = 0.3  # for each tenfold that the labels which are split off fall short of half the rows


@dataclass(frozen=True, eq=False)
class Side:
    """The bands that a feature offers to its two-way tables, which may join them but not cut them."""

    classes: FineClasses
    levels: Ints  # of each class

    @cached_property
    def of_row(self) -> Cells:
        return self.levels.astype(np.uint16)[self.classes.of_row]

    @cached_property
    def shares(self) -> Floats:
        return totals_by(self.levels, self.classes.shares)

    @cached_property
    def roughness(self) -> Floats:
        return np.asarray(self.classes.roughness[np.unique(self.levels, return_index=True)[1]])

    @cached_property
    def kernel(self) -> Floats:
        classes, first, covariance = self.classes, self.classes.n_special, np.eye(len(self.shares))
        if classes.trend and len(classes) > first:
            walk = classes.kernels[1] + 1.0
            covariance[first:, first:] = credibility.of_bands(walk, self.levels[first:] - first, classes.shares[first:])
        return credibility.centred(covariance, self.shares)

    @cached_property
    def waves(self) -> Floats:
        """[bands, terms]: the independent terms of an effect with that kernel."""
        roots = np.sqrt(self.shares)[:, None]
        return np.asarray(basis_of(self.kernel * roots * roots.T) / roots)


class Refinement(NamedTuple):
    joins: tuple[Ints, ...]  # for each side, the level of each band that it offers
    worth: float  # the highest price of a cell at which every cut so far is made


def refinements(sides: tuple[Side, Side], sums: Floats, hessians: Floats, least_gain: float) -> Iterator[Refinement]:
    """Ever finer grids, from the least that has two levels each way.

    Args:
        sums: Of the effect times the hessian, where the sides' bands cross.
        least_gain: The chi-square that each cell of a later cut must add.
    """
    joins = [np.minimum(np.arange(len(side.shares), dtype=np.int32), side.classes.n_special) for side in sides]

    def by_line(axis: int, across: Ints) -> tuple[Floats, Floats]:
        lines = np.eye(across.max() + 1)[across]
        return (sums.T @ lines, hessians.T @ lines) if axis else (sums @ lines, hessians @ lines)

    for axis, side in enumerate(sides):
        if not joins[axis].any():
            finest = np.arange(sums.shape[1 - axis], dtype=np.int32)
            joins[axis] = _best_cut(side, joins[axis], *by_line(axis, finest), 0.0)[1]
    cell_sums, cell_hessians = (np.eye(joins[0].max() + 1)[joins[0]].T @ part for part in by_line(0, joins[1]))
    worth = float((cell_sums**2 / cell_hessians).mean())
    while worth > 0:
        yield Refinement(tuple(joins), worth)
        cuts = [_best_cut(sides[axis], joins[axis], *by_line(axis, joins[1 - axis]), least_gain) for axis in (0, 1)]
        axis = int(cuts[1][0] > cuts[0][0])
        worth, joins[axis] = min(worth, cuts[axis][0]), cuts[axis][1]


def _best_cut(side: Side, levels: Ints, sums: Floats, hessians: Floats, least_gain: float) -> tuple[float, Ints]:
    """Its worth for each cell that it adds, and the levels after it. Sums and hessians are [bands, lines]."""
    best = 0.0, levels
    for level in range(side.classes.n_special, levels.max() + 1):
        if len(bands := np.flatnonzero(levels == level)) < 2:
            continue
        weights = hessians[bands]
        deviations = sums[bands] - weights * sums[bands].sum(axis=0) / weights.sum(axis=0)
        roughness = side.roughness[bands[1:]]
        if not side.classes.trend:  # labels are lined up as in correspondence analysis
            scaled = deviations / np.sqrt(np.outer(weights.sum(axis=1), weights.sum(axis=0)))
            order = np.argsort(np.linalg.svd(scaled, full_matrices=False)[0][:, 0] / np.sqrt(weights.sum(axis=1)))
            bands, weights, deviations = bands[order], weights[order], deviations[order]
            roughness = _LABEL_ROUGHNESS * np.log10(0.5 / np.minimum(*_either_side(side.shares[bands])))
        below, above = _either_side(weights)
        gains = (_either_side(deviations)[0] ** 2 * (1 / below + 1 / above)).mean(axis=1)
        worths = gains * (gains >= least_gain) / (1 + _ROUGHNESS_COST * roughness)
        if worths.max() > best[0]:
            is_above = (levels > level) | np.isin(np.arange(len(levels)), bands[worths.argmax() + 1 :])
            best = float(worths.max()), levels + is_above.astype(np.int32)
    return best


def _either_side(amounts: Floats) -> tuple[Floats, Floats]:
    """The totals below and above each cut."""
    return np.cumsum(amounts, axis=0)[:-1], np.cumsum(amounts[::-1], axis=0)[-2::-1]
