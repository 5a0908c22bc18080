"""What rows that a bag never saw say about the mean of the bags."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tablewright.data.binning import Bins
from tablewright.data.objectives import Objective
from tablewright.fitting.cells import totals_by_cell
from tablewright.train.forest import Forest, Trees, add_trees
from tablewright.train.growing import Rows
from tablewright.train.tree_parts import negate_the_rest
from tablewright_runtime.arrays import Floats, Ints

_TOO_MUCH = 0.01  # a share of the loss that a simpler model may not risk, however few rows there are to judge by
_MOST_RESCALING = 0.1
_FAINT = 4.5  # in chance gains: what an effect of three standard errors gains


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """Rows to judge by, and for each bag the positions of those that it did not train on."""

    objective: Objective
    rows: Rows
    unseen: Sequence[NDArray[np.intp]]
    groups: NDArray[np.intp] | None = None  # rows that share one err together

    def loss(self, scores: Sequence[Floats]) -> float:
        """Of the mean of all the bags, given each one's scores [K, its unseen rows]."""
        losses, weights = self._losses(scores)
        return float(np.average(losses, weights=weights))

    def gain(self, scores: Sequence[Floats], simpler: Sequence[Floats]) -> tuple[float, float]:
        """By how much `scores` lose less than `simpler`, and the standard error of that."""
        (losses, weights), (simpler_losses, _) = self._losses(scores), self._losses(simpler)
        gains = weights / weights.mean() * (simpler_losses - losses)
        errors = gains - gains.mean() if self.groups is None else np.bincount(self.groups, gains - gains.mean())
        return float(gains.mean()), float(np.linalg.norm(errors) / len(gains))

    def is_clear(self, scores: Sequence[Floats], simpler: Sequence[Floats], standard_errors: float) -> bool:
        gain, error = self.gain(scores, simpler)
        return gain > standard_errors * error

    def calibration_slope(self, scores: Sequence[Floats], constant: Sequence[Floats], noise: Floats) -> float:
        """By what to multiply the effects of the mean of the bags, where each row was left out by one bag.

        One bag's `noise`, a variance [K, N], flattens the slope (regression dilution). What it costs is taken off.
        """
        dilution = 0.0
        for index, bag_scores in zip(self.unseen, scores, strict=True):
            by_row = (self.objective.curvature(bag_scores.T) * noise[:, index].T).sum(axis=1)
            dilution += float(self.rows.weights[index] @ by_row) / float(self.rows.weights.sum())
        low, middle, high = (
            self.loss([start + slope * (end - start) for start, end in zip(constant, scores, strict=True)])
            - dilution * slope**2
            for slope in (1 - _MOST_RESCALING, 1.0, 1 + _MOST_RESCALING)
        )
        bend = low + high - 2 * middle
        return 1 + _MOST_RESCALING * float(np.clip((low - high) / (2 * bend), -1, 1)) if bend > 0 else 1.0

    def design_effect(self, unseen: Sequence[Rows]) -> float:
        """Kish's: the variance of the summed residuals, over what it would be if groups did not err together."""
        if self.groups is None:
            return 1.0
        by_group = by_row = 1e-290
        for index, rows in zip(self.unseen, unseen, strict=True):
            for gradients in self.objective.derivatives(rows.y, rows.scores.T, rows.weights)[0].T:
                by_group += float((np.bincount(self.groups[index], gradients) ** 2).sum())
                by_row += float(gradients @ gradients)
        return max(by_group / by_row, 1.0)

    def idle_features(self, unseen: Sequence[Rows], effects: Sequence[Floats], starts: Ints) -> frozenset[int]:
        """Those whose main effect gains the mean of the bags no more than chance would, to second order.

        A bag's effects [K, slots] are matched with the gradients of rows that it never saw. Their size is charged
        as that of the bags' mean, which is less noisy. One faint effect cannot be told from noise, so none is idle
        while the faint ones together buy something.
        """
        mean, sizes = np.mean(effects, axis=0), np.diff(starts).tolist()
        gains, chance = np.zeros_like(mean), 0.0

        def by_slot(bins: Bins, amounts: Floats) -> Floats:
            return np.concatenate([totals_by_cell(part, amounts, size) for part, size in zip(bins, sizes, strict=True)])

        for rows, effect in zip(unseen, effects, strict=True):
            by_row = self.objective.derivatives(rows.y, rows.scores.T, rows.weights)
            gradients, hessians = (np.array([by_slot(rows.bins, amounts) for amounts in part.T]) for part in by_row)
            gains += (hessians * effect - gradients) * effect - hessians * mean**2 / 2
            chance += (by_row[0] ** 2).sum() / (by_row[1].sum() + 1e-290) * len(rows.y) / len(self.rows.y)
        chance *= self.design_effect(unseen)
        gains = np.add.reduceat(gains.sum(axis=0), starts[:-1])
        idle = np.flatnonzero(gains <= chance).tolist()
        if not idle or gains[gains < _FAINT * chance].sum() > chance:
            return frozenset()
        # Features that stand in for each other may each be spared, but not all of them at once.
        without = [rows.scores.copy() for rows in unseen]
        for (rows, effect, scores), column in product(zip(unseen, effects, without, strict=True), idle):
            scores -= effect[:, starts[column] :][:, rows.bins[column]]
        whole = [rows.scores for rows in unseen]
        loss, (gain, error) = self.loss(whole), self.gain(whole, without)
        return frozenset(idle if gain <= loss / len(self.rows.y) and gain + error <= _TOO_MUCH * loss else ())

    def _losses(self, scores: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The mean of m bags loses about a + b / m, and the few bags that left a row out give both a and b.

        This matters because the full mean overfits later than one bag does.
        """
        y = self.rows.y
        totals, alone, counts = np.zeros_like(self.rows.scores), np.zeros(len(y)), np.zeros(len(y))
        for index, bag_scores in zip(self.unseen, scores, strict=True):
            totals[:, index] += bag_scores
            alone[index] += self.objective.losses(y[index], bag_scores.T)
            counts[index] += 1
        weights, counts = self.rows.weights * (counts > 0), np.maximum(counts, 1)
        alone /= counts
        if counts.max() == 1:
            return alone, weights
        together = self.objective.losses(y, (totals / counts).T)
        reach = (1 - 1 / len(scores)) * counts / np.maximum(counts - 1, 1)
        return alone - (alone - together) * reach, weights


@dataclass(frozen=True, eq=False)
class Ablation:
    """Sets the forest against itself with some interactions taken out of each tree."""

    out_of_bag: OutOfBag
    forest: Forest
    unseen: Sequence[Rows]  # each bag's, with its scores
    loss: float
    margin: float

    def needs_more_than(self, interactions: Sequence[tuple[int, ...]], outputs: Sequence[int], errors: float) -> bool:
        """Whether these outputs lose much, or this many standard errors, with only these interactions."""
        gain, error = self._gain_over(interactions, outputs)
        return gain > max(self.margin, min(errors * error, _TOO_MUCH * self.loss))

    def needs_to_interact(self, column: int, output: int) -> bool:
        """Whether this feature's interactions together gain more than a standard error."""
        others = tuple(other for other in range(len(self.out_of_bag.rows.bins)) if other != column)
        gain, error = self._gain_over([others], [output])
        return gain > error

    def _gain_over(self, interactions: Sequence[tuple[int, ...]], outputs: Sequence[int]) -> tuple[float, float]:
        n_features = len(self.out_of_bag.rows.bins)
        kept = np.zeros((len(interactions), n_features), np.bool_)
        for row, columns in zip(kept, interactions, strict=True):
            row[list(columns)] = True
        outside = np.pad(~kept, [(0, 0), (0, 1)])  # a level that a tree lacks has the column -1
        simpler = [rows.scores.copy() for rows in self.unseen]
        for batches, rows, scores in zip(self.forest.bags, self.unseen, simpler, strict=True):
            for batch, output in product(batches, outputs):
                trees = batch.of_output(output, len(scores))
                changes = outside[:, trees.columns].any(axis=2).all(axis=0)
                trees = Trees(*(cast(Any, part)[changes] for part in trees)).unpacked()
                negate_the_rest(trees, kept)
                add_trees(trees, rows.bins, scores[output : output + 1])
        return self.out_of_bag.gain([rows.scores for rows in self.unseen], simpler)
