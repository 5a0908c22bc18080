"""What rows that a bag never saw say about the mean of the bags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tablewright.objectives import Objective
from tablewright.train.binning import Bins
from tablewright.train.cells import subtract, totals_by_cell
from tablewright.train.growing import Rows
from tablewright_runtime.arrays import Floats, Ints

_SWEEPS = 5
_STANDARD_ERRORS = 0.5  # by which interactions must win
_FAINT = 4.5  # in chance gains: what an effect of three standard errors gains
_ENOUGH_ROWS = 50_000  # to fit main effects to scores, which have no noise


@dataclass(frozen=True, eq=False)
class Jury:
    """Rows to judge by, and for each bag the positions of those that it did not train on."""

    objective: Objective
    rows: Rows
    unseen: Sequence[NDArray[np.intp]]

    def loss(self, scores: Sequence[Floats]) -> float:
        """Of the mean of all the bags, given each one's scores [K, its unseen rows]."""
        losses, weights = self._losses(scores)
        return float(np.average(losses, weights=weights))

    def favours(self, scores: Sequence[Floats], simpler: Sequence[Floats], margin: float) -> bool:
        """Whether `scores` are better than `simpler` by more than luck, and by more than the margin."""
        (losses, weights), (simpler_losses, _) = self._losses(scores), self._losses(simpler)
        gains = weights * (simpler_losses - losses)
        return bool(gains.mean() > max(_STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)), margin * weights.mean()))

    def idle_features(self, unseen: Sequence[Rows], effects: Sequence[Floats], starts: Ints) -> frozenset[int]:
        """Those without whose main effect the mean of the bags would do no worse, to second order.

        A bag's effects [K, slots] are matched with the gradients of rows that it never saw. Their size is charged
        as that of the bags' mean, which is less noisy. One faint effect cannot be told from noise, so none is idle
        while the faint ones together buy something.
        """
        mean, sizes = np.mean(effects, axis=0), np.diff(starts)
        gains, chance = np.zeros_like(mean), 0.0

        def by_slot(bins: Bins, amounts: Floats) -> Floats:
            return np.concatenate([totals_by_cell(own, amounts, size) for own, size in zip(bins, sizes, strict=True)])

        for rows, effect in zip(unseen, effects, strict=True):
            by_row = self.objective.derivatives(rows.y, rows.scores.T, rows.weights)
            gradients, hessians = (np.array([by_slot(rows.bins, amounts) for amounts in own.T]) for own in by_row)
            gains += (hessians * effect - gradients) * effect - hessians * mean**2 / 2
            chance += (by_row[0] ** 2).sum() / (by_row[1].sum() + 1e-290) * len(rows.y) / len(self.rows.y)
        gains = np.add.reduceat(gains.sum(axis=0), starts[:-1])
        if gains[gains < _FAINT * chance].sum() > 0:
            return frozenset()
        return frozenset(np.flatnonzero(gains <= 0).tolist())

    def _losses(self, scores: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The mean of m bags loses about a + b / m, and the few bags that left a row out give both a and b.

        This matters because the full mean overfits later than one bag does.
        """
        y = self.rows.y
        totals, alone, counts = np.zeros_like(self.rows.scores), np.zeros(len(y)), np.zeros(len(y))
        for index, own in zip(self.unseen, scores, strict=True):
            totals[:, index] += own
            alone[index] += self.objective.losses(y[index], own.T)
            counts[index] += 1
        weights, counts = self.rows.weights * (counts > 0), np.maximum(counts, 1)
        alone /= counts
        if counts.max() == 1:
            return alone, weights
        together = self.objective.losses(y, (totals / counts).T)
        reach = (1 - 1 / len(scores)) * counts / np.maximum(counts - 1, 1)
        return alone - (alone - together) * reach, weights


def additive_part(objective: Objective, own: Rows, other: Rows, offsets: tuple[Floats, Floats]) -> Floats:
    """Fits main effects to a bag's scores on its own rows, and scores other rows by them.

    `offsets` are the scores that each set of rows started from.
    """
    step = slice(None, None, len(own.y) // _ENOUGH_ROWS + 1)
    bins, scores = np.ascontiguousarray(own.bins[:, step]), own.scores[:, step]
    n_bins = int(max(bins.max(), other.bins.max())) + 1
    result = offsets[1].copy()
    for output, curvature in enumerate(objective.curvature(scores.T).T):
        weights = own.weights[step] * (curvature + curvature.mean())
        pulls = weights * (scores[output] - offsets[0][output, step])
        totals = [totals_by_cell(column, weights, n_bins) + weights.mean() for column in bins]
        effects = np.zeros((len(bins), n_bins))
        for _ in range(_SWEEPS):
            for column, total, effect in zip(bins, totals, effects, strict=True):
                change = totals_by_cell(column, pulls, n_bins) / total
                subtract(column, change, weights, pulls)
                effect += change
        for column, effect in zip(other.bins, effects, strict=True):
            result[output] += effect[column]
    return result
