"""A feature's fine classes, from which its bands are put together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from tablewright.data.objectives import Objective
from tablewright.data.rules import BandRules
from tablewright.data.samples import Sample
from tablewright.fitting.cells import Cells, totals_by, totals_by_cell
from tablewright.fitting.classing.partitions import running
from tablewright.fitting.classing.round_cuts import roughness, round_cuts
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.unknowns import unseen_label_bin

# Bands end best just where the limits allow, so classes are much finer than those: on spambase this gains 3% of loss.
_CLASSES_IN_A_BAND, _FINEST, _COARSEST = 8, 0.005, 0.0125
_TRACE = 1e-12
_WIGGLE = 0.6  # of a random walk, beside a straight trend


@dataclass(frozen=True, eq=False)
class FineClasses:
    """Missing and each special code come first, and are never merged. Then come the intervals or the labels."""

    column: int
    feature: Feature  # with the cuts between its classes
    of_bin: Ints  # a bin with no rows borrows a class
    of_row: Cells
    n_special: int
    sizes: Floats  # [classes, 3]: the share of the weight, the events and the other outcomes
    least: Floats  # that a band must have of each
    max_bands: int
    trend: str | None  # None for labels, which have no order
    is_fixed: bool  # the user chose its bands
    is_varied: bool  # its rows hold two values or more
    shortfall: int | None  # which of the sizes, if any, keeps the feature from having two bands
    cut_shortfall: int | None  # and which keeps its values from being cut, not counting missing and special ones

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def shares(self) -> Floats:
        return self.sizes[:, 0]

    @cached_property
    def roughness(self) -> Floats:
        """Of the cut at which each class starts."""
        of_class = np.zeros(len(self))
        if self.trend and isinstance(self.feature, NumericFeature):
            of_interval = self.of_bin[self.feature.first_interval :]
            starts = np.flatnonzero(np.diff(of_interval))
            of_class[of_interval[starts + 1]] = roughness(self.feature.cuts[starts])
        return of_class

    @cached_property
    def kernels(self) -> list[Floats]:
        """A trend in normal scores that wiggles a little, and a random walk. Both run along the ordinary classes."""
        shares = self.shares[self.n_special :]
        # Half by rank and half by position, so that the rare values of a count have room to differ.
        widths = (shares / shares.sum() + 1 / len(shares)) / 2
        positions = np.cumsum(widths) - widths / 2
        walk, scores = -np.abs(positions - positions[:, None]), ndtri(positions)
        return [np.outer(scores, scores) + _WIGGLE * walk, walk]


def band_sizes(sample: Sample, objective: Objective, is_expected: bool) -> Floats:
    """[3, rows]: each row's share of the weight, its events and its non-events. Sampling weights add no events.

    With `is_expected`, the targets are a model's means.
    """
    y, weights, ones = sample.y, sample.weights, np.ones(len(sample))

    def where_whole(counts: Floats) -> Floats:
        return np.where(np.isclose(counts, np.rint(counts), 0, 1e-6), np.rint(counts), np.inf)

    if objective.name == "logistic" or (is_expected and objective.name == "poisson"):
        events = y
    elif objective.name == "poisson":  # a count, or a rate with its exposure as the weight
        events = np.minimum(where_whole(y), where_whole(weights * y) if sample.exposure is None else np.inf)
        events[np.isinf(events)] = 1.0
    elif objective.name == "tweedie":
        events = np.where(y > 0, 1.0, 0.0)
    else:  # a mean of several claims has their number as its weight
        events = weights if objective.name == "gamma" and np.isfinite(where_whole(weights)).all() else ones
    return np.array([sample.amounts / sample.amounts.sum(), events, 1 - y if objective.name == "logistic" else events])


def fine_classes(
    column: int, feature: Feature, values: Floats, sizes: Floats, rules: BandRules, is_fixed: bool
) -> FineClasses:
    """`sizes` is what `band_sizes` gives."""
    share, events = rules.min_band_share or 0.0, rules.min_band_events or 0
    # A hair over the limits, so that they hold however the rows are added up.
    least = np.zeros(3) if is_fixed else np.array([share * (1 + 1e-9), events - 1e-9, events - 1e-9])
    is_number = isinstance(feature, NumericFeature) and not feature.nominal
    first = feature.first_interval if isinstance(feature, NumericFeature) and is_number else 1
    if isinstance(feature, NumericFeature) and is_number and not is_fixed:
        ordinary = feature.bin(values) >= first
        finest = float(np.clip(share / _CLASSES_IN_A_BAND, _FINEST, _COARSEST))
        feature = replace(feature, cuts=round_cuts(values[ordinary], sizes[0, ordinary], finest))
    bins = feature.bin(values).astype(np.uint16)
    by_bin = np.column_stack([totals_by_cell(bins, size, feature.n_bins) for size in sizes])
    if (unseen := unseen_label_bin(feature)) is not None:  # its rows are unknown inputs, which will leave their band
        by_bin[unseen] *= _TRACE
    starts = by_bin[:, 0] > 0
    if is_number:  # no band could end within the thin tails
        below = running(by_bin[first:])
        can_start = (np.minimum(below, below[-1] - below)[:-1] >= least).all(axis=1)
        starts[first:] &= can_start | (below[:-1, 0] == 0)
    n_special = int(starts[:first].sum())
    of_bin = np.maximum(np.cumsum(starts) - 1, 0)
    of_bin[first:] = np.maximum(of_bin[first:], min(n_special, of_bin[-1]))
    if not is_number:  # so that unknown inputs are filed as one row
        of_bin[~starts] = of_bin[-1]
    by_class = np.column_stack([totals_by(of_bin, size) for size in by_bin.T])
    return FineClasses(
        column,
        feature,
        of_bin.astype(np.int32),
        of_bin.astype(np.uint16)[bins],
        n_special,
        by_class,
        least,
        rules.max_bands or len(by_class),
        rules.trends if is_number else None,
        is_fixed,
        not np.array_equal(values, np.full_like(values, values[0]), equal_nan=True),
        _shortfall(by_bin[first:], least, is_number, n_special > 0),
        _shortfall(by_bin[first:], least, is_number, n_special > 0 and int(np.count_nonzero(by_bin[first:, 0])) < 2),
    )


def _shortfall(ordinary: Floats, least: Floats, is_number: bool, has_specials: bool) -> int | None:
    totals = ordinary.sum(axis=0)
    if has_specials:  # one band beside them is enough
        room = totals
    elif is_number:
        room = np.minimum(running(ordinary), totals - running(ordinary)).max(axis=0)
    else:
        room = np.minimum(totals / 2, totals - ordinary.max(axis=0))
    return int((room < least).argmax()) if totals[0] and (room < least).any() else None
