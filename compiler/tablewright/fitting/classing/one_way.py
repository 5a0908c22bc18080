"""A feature's own effect: smooth over its fine classes first, and then the steps that come closest to that."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logsumexp

from tablewright.data.samples import Positions
from tablewright.fitting import credibility
from tablewright.fitting.cells import totals_by
from tablewright.fitting.classing.backfitting import Smoother
from tablewright.fitting.classing.fine_classes import FineClasses
from tablewright.fitting.classing.partitions import best_bands, running
from tablewright.fitting.classing.trends import shaped, step_signs
from tablewright.fitting.solver import Term, basis_of
from tablewright_runtime.arrays import Floats, Ints

_MOST_LABEL_RUNS = 256  # among which bands are sought, in time that grows as their square


class OneWay(Smoother):
    def __init__(self, classes: FineClasses) -> None:
        super().__init__(classes.of_row, len(classes), (classes.column,))
        self.classes = classes

    def smooth(self, residuals: Floats, hessians: Floats) -> Floats:
        """The evidence is net of what the rules keep bands from showing."""
        classes, first = self.classes, self.classes.n_special
        free, evidence = np.zeros(len(classes)), []
        self._hessians, self._prior, self._special_variance = hessians, np.zeros(len(classes) - first), 0.0
        if len(classes) - first > 1:
            if classes.trend:
                ordinary = credibility.of_neighbours(classes.kernels, residuals[first:], hessians[first:])
            else:
                ordinary = credibility.of_labels(residuals[first:], hessians[first:])
            free[first:], self._prior = ordinary.effects, ordinary.prior
            evidence.append(ordinary.evidence)
        if first:
            kinds = np.minimum(np.arange(len(classes)), first)
            if len(classes) > first:  # a thin special class is drawn to the mean of the rows, not of their hessians
                free[first:] -= np.average(free[first:], weights=classes.shares[first:])
            left = residuals - hessians * free
            special = credibility.of_labels(*(totals_by(kinds, part) for part in (left, hessians)))
            free, self._special_variance = free + special.effects[kinds], special.prior[0]
            evidence += [special.evidence, *(other + special.evidence for other in evidence)]
        self._effects, self.trend = free.copy(), "free"
        if classes.trend and len(classes) > first:
            self._effects[first:], self.trend = shaped(free[first:], hessians[first:], classes.trend)
        self._order = np.arange(len(classes) - first) if classes.trend else np.argsort(free[first:], kind="stable")
        levels = self._levels(1e-9)
        stepped = self._means(levels)[levels]
        lost = hessians @ (free - stepped) ** 2 / 2
        self.evidence = float(logsumexp(evidence, b=1 / len(evidence)) - lost) if levels.any() else -np.inf
        return self._effects

    def banded(self, price: float) -> "Bands":
        levels, first = self._levels(price, prefers_round=True), self.classes.n_special
        signs = step_signs(self._means(levels)[first:], self.trend) if levels.max() >= first else np.zeros(0)
        return Bands(self, levels, self.trend, signs)

    def gain(self, levels: Ints) -> float:
        """The chi-square of these bands on the smooth effect."""
        means = self._means(levels)[levels]
        return float(self._hessians @ (means - np.average(means, weights=self._hessians)) ** 2)

    def covariance(self, levels: Ints) -> Floats:
        """The prior of the bands' values."""
        first = self.classes.n_special
        kinds = np.minimum(np.arange(levels.max() + 1), first)
        covariance = self._special_variance * (kinds == kinds[:, None])
        if len(levels) > first:
            bands = levels[first:] - first
            shares = totals_by(bands, self.classes.shares[first:])
            prior = credibility.of_bands(self._prior, bands, self._hessians[first:])
            covariance[first:, first:] += credibility.centred(prior, shares / shares.sum())
        return np.asarray(covariance * self.prior_scale)

    def divided(self, levels: Ints, most: int) -> Ints:
        """The bands cut further, the widest first, as far as the rules allow: the choice for a two-way table."""
        classes, first = self.classes, self.classes.n_special
        # Labels go by size within a band, so that a thin one always stays with the same neighbour.
        order = self._order if classes.trend else np.lexsort((classes.shares[first:], levels[first:]))
        below = running(classes.sizes[first:][order])
        is_edge = np.concatenate([[True], np.diff(levels[first:][order]) != 0, [True]])[: len(below)]
        while is_edge.sum() <= min(most, classes.max_bands) and not is_edge.all():
            edges, others = np.flatnonzero(is_edge), np.flatnonzero(~is_edge)
            after = np.searchsorted(edges, others)
            left, right = below[others] - below[edges[after - 1]], below[edges[after]] - below[others]
            widths = left[:, 0] * right[:, 0] * (np.minimum(left, right) >= classes.least).all(axis=1)
            widths *= np.exp(-classes.roughness[first:][others])
            if not widths.any():
                break
            is_edge[others[widths.argmax()]] = True
        return self._with_specials(order, np.cumsum(is_edge[:-1]) - 1)

    def _levels(self, price: float, *, prefers_round: bool = False) -> Ints:
        classes, first, order = self.classes, self.classes.n_special, self._order
        if classes.is_fixed or len(order) < 2:
            return self._with_specials(order, np.arange(len(order)))
        hessians, sizes = self._hessians[first:][order, None], classes.sizes[first:][order]
        sums, runs = self._effects[first:][order, None] * hessians, np.arange(len(order))
        starts = runs
        if len(order) > _MOST_LABEL_RUNS:
            ranks = np.floor(running(sizes[:, 0])[:-1] * _MOST_LABEL_RUNS)
            _, starts, runs = np.unique(ranks, return_index=True, return_inverse=True)
            sums, hessians, sizes = (np.add.reduceat(part, starts) for part in (sums, hessians, sizes))
        bands = best_bands(sums, hessians, sizes, classes.least, classes.max_bands, price)
        if prefers_round and classes.trend:
            # Near ties go to round cuts. For each digit, a cut must gain what a band loses anyway by being flat.
            of_bands = totals_by(bands, sums[:, 0]) ** 2 / totals_by(bands, hessians[:, 0])
            for_digit = ((sums**2 / hessians).sum() - of_bands.sum()) / len(of_bands)
            prices = price + for_digit * classes.roughness[first + starts]
            bands = best_bands(sums, hessians, sizes, classes.least, classes.max_bands, prices)
        return self._with_specials(order, bands[runs])

    def _with_specials(self, order: Positions, bands_in_order: np.typing.NDArray[np.integer]) -> Ints:
        first, levels = self.classes.n_special, np.arange(len(self.classes), dtype=np.int32)
        levels[first + order] = first + bands_in_order
        return levels

    def _means(self, levels: Ints) -> Floats:
        return np.bincount(levels, self._effects * self._hessians) / np.bincount(levels, self._hessians)


@dataclass(frozen=True, eq=False)
class Bands:
    effect: OneWay
    levels: Ints  # of each class
    trend: str
    signs: Floats  # of the steps between the ordinary bands, as `step_signs` gives them

    @property
    def size(self) -> int:
        return int(self.levels.max()) + 1

    @property
    def term(self) -> Term:
        classes = self.effect.classes
        shares = totals_by(self.levels, classes.shares)
        return Term(
            self.levels[classes.of_row], basis_of(credibility.centred(self.effect.covariance(self.levels), shares))
        )

    def pays(self, price: float) -> bool:
        """Missing and special bands are there at any price, so a table that has some must pay for them as a whole."""
        classes = self.effect.classes
        return classes.is_fixed or not classes.n_special or self.effect.gain(self.levels) >= price * (self.size - 1)

    def merged(self, values: Floats, least_step: float) -> Self:
        """With equal neighbours as one band or, failing those, the closest two if under a least step apart.

        A table whose values, missing and special ones too, all lie within that step becomes a single band.
        """
        classes, first = self.effect.classes, self.effect.classes.n_special
        if np.ptp(values) < least_step and not classes.is_fixed:
            return replace(self, levels=np.zeros_like(self.levels), signs=np.zeros(0))
        order = np.arange(self.size - first) if classes.trend else np.argsort(values[first:], kind="stable")
        steps = np.abs(np.diff(values[first:][order]))
        joins = steps < 1e-4 * least_step
        if not joins.any():
            if classes.is_fixed or not (steps < least_step).any():
                return self
            joins[steps.argmin()] = True
        new_levels = np.arange(self.size, dtype=np.int32)
        new_levels[first + order] = first + np.concatenate([[0], np.cumsum(~joins)])
        return replace(self, levels=new_levels[self.levels], signs=self.signs[~joins])
