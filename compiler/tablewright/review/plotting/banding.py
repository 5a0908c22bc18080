"""The bands in which a feature is shown. None is so thin that it gives away a person's label or extreme value."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tablewright.data.binning import first_ordered
from tablewright.display.drawing import shortened
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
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
    edges: list[str]  # between the intervals

    @cached_property
    def names(self) -> list[str]:
        return self.loose if self.bands.max() < len(self.loose) else [*self.loose, *interval_names(self.edges)]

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
        assert isinstance(feature, NumericFeature)
        groups = [("missing", [0]), *((f"code {code:.12g}", [1 + n]) for n, code in enumerate(feature.specials))]
    groups = [(name, bins) for name, bins in groups if every_bin or support.shares[bins].any()]
    bands, edges = np.full(feature.n_bins, -1, np.int32), []
    for band, (_, bins) in enumerate(groups):
        bands[bins] = band
    if isinstance(feature, NumericFeature) and first < feature.n_bins:
        starts = _interval_starts(support, first, max(most - len(groups), 2), keys)
        bands[first:] = len(groups) + np.searchsorted(starts, np.arange(feature.n_bins - first), "right")
        edges = _distinct_texts(feature.cuts[starts - 1].tolist())
    return Banding(support, bands, [name for name, _ in groups], edges)


def totals_by(groups: Ints, amounts: Floats | None, n_groups: int) -> Floats:
    """Sums, or else counts. Group -1 is left out."""
    return np.bincount(groups + 1, amounts, n_groups + 1)[1:].astype(np.float64)


def interval_names(edges: list[str]) -> list[str]:
    between = [f"[{low}, {high})" for low, high in pairwise(edges)]
    return [f"< {edges[0]}", *between, f"≥ {edges[-1]}"] if edges else ["any number"]


def _label_groups(support: Support, keys: Ints, most: int) -> list[tuple[str, list[int]]]:
    feature, counts = support.feature, support.counts
    labels = feature.labels if isinstance(feature, TextFeature) else [f"{code:.12g}" for code in feature.specials]
    common = [own for own in np.argsort(-counts, kind="stable").tolist() if 0 < own <= len(labels)]
    by_key: dict[int, list[int]] = {}
    for own in common:
        if counts[own] >= FEWEST_ROWS:
            by_key.setdefault(int(keys[own]), []).append(own)
    kept = sorted(by_key.values(), key=lambda bins: -counts[bins].sum())[:most]
    groups = [("missing", [0])]
    for bins in sorted(kept, key=min):
        name = ", ".join(labels[own - 1] for own in bins)
        if bins[1:] and len(name) > _LONGEST_LIST:
            name = f"{shortened(labels[bins[0] - 1], 12)} +{len(bins) - 1}"
        groups.append((name, bins))
    others = sorted(set(common).difference(*kept))
    name = f"{len(others):,} other or unseen" if others else "unseen"
    return [*groups, (name, [*others, feature.n_bins - 1])]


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


def _distinct_texts(cuts: list[float]) -> list[str]:
    """A cut of many digits is often one row's own value, so it is rounded. A short one, up to float32, is kept."""
    short = [float(f"{cut:.5g}") for cut in cuts]
    for digits in range(4, 18):
        rounded = [
            own if digits < 6 and abs(own - cut) <= 2e-7 * abs(cut) else float(f"{cut:.{digits}g}")
            for own, cut in zip(short, cuts, strict=True)
        ]
        if all(low < high for low, high in pairwise(rounded)):
            break
    return [f"{cut + 0.0:.{max(digits, 12)}g}" for cut in rounded]
