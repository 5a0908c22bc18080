"""The bands in which a feature is shown. None is so thin that it gives away a person's label or extreme value."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tablewright.data.binning import first_ordered
from tablewright.display.text_tables import shortened
from tablewright.fitting.cells import totals_by
from tablewright.rating.band_text import Boundary, interval_text
from tablewright.rating.spelling import UNSEEN, lowest_end, spelling_of
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature
from tablewright_runtime.record import FEWEST_ROWS

_LONGEST_LIST = 18  # letters, of labels that share a band


class Support(NamedTuple):
    """The reference of one feature, by bin."""

    feature: Feature
    shares: Floats
    counts: Floats  # rows, estimated where only the shares are known


@dataclass(frozen=True, eq=False)
class Banding:
    support: Support
    bands: Ints  # of each bin, or -1 where it is not shown
    loose: list[str]  # the names of the bands that come before the intervals
    edges: list[Boundary]  # between the intervals

    @property
    def is_whole(self) -> bool:
        return isinstance(self.support.feature, NumericFeature) and self.support.feature.whole

    @cached_property
    def names(self) -> list[str]:
        if self.bands.max() < len(self.loose):
            return self.loose
        ends = [*self.edges, None]
        ranges = pairwise([lowest_end(self.support.feature, ends[0]), *ends])
        return [*self.loose, *(interval_text(low, high, self.is_whole) for low, high in ranges)]

    def __len__(self) -> int:
        return len(self.names)

    def totals(self, by_bin: Floats) -> Floats:
        return totals_by(self.bands, by_bin, len(self))

    @cached_property
    def shares(self) -> Floats:
        """Zero where a band has too few rows to show."""
        return self.totals(self.support.shares) * (self.totals(self.support.counts) >= FEWEST_ROWS)

    def averaging(self, levels: Ints) -> Floats:
        """[bands, levels]: takes values on the levels of an axis to their mean in each band."""
        weights = np.zeros((len(self) + 1, levels.max() + 1))
        np.add.at(weights, (self.bands, levels), self.support.shares + 1e-100)
        return np.asarray(weights[:-1] / weights[:-1].sum(axis=1, keepdims=True))


def banding_of(support: Support, most: int, keys: Ints | None = None, *, every_bin: bool = False) -> Banding:
    """About `most` bands. Labels, or neighbouring intervals, that share a key share a band.

    Without keys, intervals are dealt into bands of equal share. `every_bin` also shows the bins that have no rows.
    """
    feature, first = support.feature, first_ordered(support.feature)
    if first == feature.n_bins:
        groups = _label_groups(support, np.arange(first, dtype=np.int32) if keys is None else keys, most)
    else:
        groups = [(spelling_of(feature, exact=True).words([number]), [number]) for number in range(first)]
    groups = [(name, bins) for name, bins in groups if every_bin or support.shares[bins].any()]
    bands, edges = np.full(feature.n_bins, -1, np.int32), []
    for band, (_, bins) in enumerate(groups):
        bands[bins] = band
    if isinstance(feature, NumericFeature) and first < feature.n_bins:
        starts = _interval_starts(support, first, max(most - len(groups), 2), keys)
        bands[first:] = len(groups) + np.searchsorted(starts, np.arange(feature.n_bins - first), "right")
        edges = _rounded_edges(feature.cuts[starts - 1].tolist())
    return Banding(support, bands, [name for name, _ in groups], edges)


def _label_groups(support: Support, keys: Ints, most: int) -> list[tuple[str, list[int]]]:
    spelling, counts = spelling_of(support.feature, exact=True), support.counts
    labels = (1 + np.argsort(-counts[1:-1], kind="stable")).tolist()
    by_key: dict[int, list[int]] = {}
    for label in labels:
        if counts[label] >= FEWEST_ROWS or int(keys[label]) in by_key:  # a rare label may join a band, unnamed
            by_key.setdefault(int(keys[label]), []).append(label)
    kept = sorted(by_key.values(), key=lambda bins: -counts[bins].sum())[:most]
    groups = []
    for bins in sorted([[MISSING_BIN], *kept], key=min):
        name = spelling.words(sorted(bins))
        if bins[1:] and (len(name) > _LONGEST_LIST or counts[bins[-1]] < FEWEST_ROWS):
            name = f"{shortened(spelling.words(bins[:1]), 12)} +{len(bins) - 1}"
        groups.append((name, bins))
    others, unseen = sorted(set(labels).difference(*kept)), len(counts) - 1
    return [*groups, (f"{len(others):,} other or unseen" if others else UNSEEN, [*others, unseen])]


def _interval_starts(support: Support, first: int, most: int, keys: Ints | None) -> Ints:
    """The intervals, other than the first, that start a band."""
    counts, shares = support.counts[first:], support.shares[first:]
    before, starts, last = (np.cumsum(counts) - counts).tolist(), [0], float(counts.sum()) - FEWEST_ROWS
    for start in range(1, len(counts)) if keys is None else (np.flatnonzero(np.diff(keys[first:])) + 1).tolist():
        if before[starts[-1]] + FEWEST_ROWS <= before[start] <= last:
            starts.append(start)
    if len(starts) <= most:
        return np.array(starts[1:], np.int32)
    # Half of the room goes to where the model changes, so that a thin tail with a strong effect keeps its shape.
    weights = np.add.reduceat(shares, starts) / shares.sum() + (0 if keys is None else 1 / len(starts))
    middles = (np.cumsum(weights) - weights / 2) / weights.sum()
    return np.array(starts, np.int32)[np.flatnonzero(np.diff(np.floor(middles * most))) + 1]


def _rounded_edges(cuts: list[float]) -> list[Boundary]:
    """A cut of many digits is often one row's own value, so it is rounded. A short one, up to float32, is kept."""
    for digits in range(4, 18):
        edges = [
            edge if digits < 6 and float(f"{edge.number:.5g}") == edge.number else Boundary(float(f"{cut:.{digits}g}"))
            for edge, cut in zip(map(Boundary.of, cuts), cuts, strict=True)
        ]
        if all(low < high for low, high in pairwise(edges)):
            break
    return edges
