"""The reference of one feature, and the runs of its bins on which a term is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, NumericFeature

_TRACE = 1e-100  # lets a band that holds no reference row average its bins evenly


@dataclass(frozen=True, eq=False)
class Margin:
    feature: Feature
    shares: Floats  # of the reference, by bin
    distances: Floats  # the mean of `clip(x) - centre` in each bin; 0 where slopes do not act

    @property
    def first_merged(self) -> int:
        """Bins before this one, which are missing and the special codes, are never merged with a neighbour."""
        feature = self.feature
        return feature.first_interval if isinstance(feature, NumericFeature) and not feature.nominal else 1


def bin_distances(feature: Feature, values: Floats | None) -> Floats:
    """Where slopes are read in each bin: at the mean of its values, or at its middle if it has none."""
    distances = np.zeros(feature.n_bins)
    if isinstance(feature, NumericFeature) and feature.span:
        bounds = np.clip(np.concatenate([[-np.inf], feature.cuts, [np.inf]]), *feature.span) - feature.centre
        distances[feature.first_interval :] = (bounds[:-1] + bounds[1:]) / 2
        if values is not None:
            bins = feature.bin(values)
            counts = np.bincount(bins, minlength=feature.n_bins)
            totals = np.bincount(bins, np.clip(values, *feature.clip or ()) - feature.centre, feature.n_bins)
            np.divide(totals, counts, out=distances, where=counts > 0)
            distances[: feature.first_interval] = 0
    return distances


@dataclass(frozen=True, eq=False)
class Bands:
    margin: Margin
    starts: Ints  # the first bin of each band, from 0

    @cached_property
    def levels(self) -> Ints:
        """The band of each bin."""
        lengths = np.diff(self.starts, append=len(self.margin.shares))
        return np.repeat(np.arange(len(self.starts), dtype=np.int32), lengths)

    @cached_property
    def shares(self) -> Floats:
        return np.add.reduceat(self.margin.shares, self.starts)

    @cached_property
    def within(self) -> Floats:
        """Each bin's share of its band."""
        weights = self.margin.shares + _TRACE
        return np.asarray(weights / np.add.reduceat(weights, self.starts)[self.levels])

    def merged(self, most: int) -> "Bands":
        """About `most` bands of equal reference share."""
        if len(self.starts) <= most:
            return self
        apart = self.starts <= self.margin.first_merged
        weights = np.where(self.starts < self.margin.first_merged, 0.0, self.shares + _TRACE)
        quantile = np.floor((np.cumsum(weights) - weights) / weights.sum() * max(most - apart.sum(), 1))
        return Bands(self.margin, self.starts[apart | (np.diff(quantile, prepend=0) > 0)])


def fitted_into(max_cells: int, axes: Sequence[Bands]) -> list[Bands]:
    """Merges bands on the longest axes until the grid is small enough."""
    sizes = [len(bands.starts) for bands in axes]
    most = max(sizes)
    while most > 2 and prod(min(size, most) for size in sizes) > max_cells:
        most = most * 9 // 10
    return [bands.merged(most) for bands in axes]
