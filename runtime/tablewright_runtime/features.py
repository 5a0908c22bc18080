"""Features, and the bin that each raw value falls in.

Rows are *encoded* as doubles: a number is itself, a label is its code, and NaN is missing.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.notation import Notation

MISSING_BIN = 0
UNSEEN_CODE = -1
NO_CLIP = (-1e100, 1e100)  # of a linear term: past any real number, yet no product or sum overflows
_TRUTH_WORDS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}


@dataclass(frozen=True, eq=False)
class NumericFeature:
    """Bins in order: missing, each special code, then the intervals `cuts[i - 1] <= x < cuts[i]`."""

    name: str
    cuts: Floats = field(default_factory=lambda: np.empty(0))  # finite, strictly increasing
    specials: tuple[float, ...] = ()  # finite, strictly increasing
    # The numbers name categories, so they have no order and no slope. Integer labels are `specials`,
    # with no cuts: the one interval is then the bin of unseen labels.
    nominal: bool = False
    clip: tuple[float, float] | None = None  # the range within which slopes act
    # The blank, codes and labels that training never saw, in increasing order. None if that was not recorded.
    unknown_bins: tuple[int, ...] | None = None
    valid_range: tuple[float | None, float | None] | None = None  # both ends are valid, and None is an open end
    # Numbers that stand for a special code or, with None, for missing. One is what float32 makes of a code.
    aliases: tuple[tuple[float, float | None], ...] = ()
    notation: Notation | None = None  # of the column, where it comes as text
    usual_range: tuple[float, float] | None = None  # under `NO_CLIP`, where nearly all reference rows lie
    whole: bool = False  # its data held only whole numbers, so its bands are named by them. No score depends on it

    @property
    def first_interval(self) -> int:
        return 1 + len(self.specials)

    @property
    def n_bins(self) -> int:
        return self.first_interval + len(self.cuts) + 1

    @property
    def span(self) -> tuple[float, float] | None:
        """The range over which slopes are shown and measured. Only `clip` bounds a score."""
        return self.usual_range if self.clip == NO_CLIP and self.usual_range else self.clip

    @property
    def centre(self) -> float:
        """Slopes multiply `clip(x) - centre`, which keeps the digits of a feature that lies far from zero."""
        return self.span[0] / 2 + self.span[1] / 2 if self.span else 0.0

    @property
    def points(self) -> Floats:
        """The numbers that fall in no interval, in increasing order."""
        return np.sort(np.array([*self.specials, *(alias for alias, _ in self.aliases)], np.float64))

    def unaliased(self, values: Floats) -> Floats:
        for alias, code in self.aliases:
            values = np.where(values == alias, np.nan if code is None else code, values)
        return values

    def bin(self, values: Floats) -> Ints:
        values = self.unaliased(values)
        bins = _cuts_reached(self.cuts, values) + np.int32(self.first_interval)
        if self.specials:
            nearest = np.searchsorted(self.specials[:-1], values)
            bins = np.where(np.take(self.specials, nearest) == values, nearest + 1, bins)
        return np.where(np.isnan(values), MISSING_BIN, bins).astype(np.int32, copy=False)

    def examples(self) -> Floats:
        """One encoded value from each bin."""
        starts = np.concatenate([[-np.inf], self.cuts])
        while (taken := np.isin(starts, self.points)).any():
            starts[taken] = np.nextafter(starts[taken], np.inf)
        return np.concatenate([[np.nan], self.specials, starts])

    def bins_in(self, other: "NumericFeature") -> Ints:
        """For each bin, the bin in which it starts under the cuts of `other`."""
        bins = np.arange(self.n_bins, dtype=np.int32)
        bins[self.first_interval + 1 :] = other.first_interval + np.searchsorted(other.cuts, self.cuts, "right")
        return bins

    def with_cuts(self, cuts: Floats) -> Self:
        """The feature with other cuts, and with any of its own that part known categories from unknown ones."""
        if not self.unknown_bins or self.unknown_bins[-1] < self.first_interval:
            return replace(self, cuts=cuts)
        unknown = np.isin(np.arange(self.n_bins), self.unknown_bins)
        recut = replace(self, cuts=np.union1d(cuts, self.cuts[np.diff(unknown[self.first_interval :])]))
        return replace(recut, unknown_bins=tuple(np.flatnonzero(unknown[recut.bins_in(self)]).tolist()))


@dataclass(frozen=True, eq=False)
class TextFeature:
    """Bins in order: missing, each label, then unseen. The empty string is missing unless it is a label."""

    name: str
    labels: tuple[str, ...]
    unknown_bins: tuple[int, ...] | None = None  # as those of a numeric feature
    aliases: tuple[tuple[str, str | None], ...] = ()  # other spellings of a label or, with None, of missing

    def __post_init__(self) -> None:
        if self.aliases:  # a label that is dropped takes its aliases with it
            known = {None, *self.labels}
            kept = {alias: label for alias, label in self.aliases if label in known and alias not in known}
            vars(self)["aliases"] = tuple(kept.items())

    @property
    def unseen_bin(self) -> int:
        return len(self.labels) + 1

    @property
    def n_bins(self) -> int:
        return len(self.labels) + 2

    @cached_property
    def codes(self) -> dict[str, float]:
        """The code of each known text. Any other has `UNSEEN_CODE`."""
        codes = {"": np.nan} | {label: float(code) for code, label in enumerate(self.labels)}
        return codes | {alias: np.nan if label is None else codes[label] for alias, label in self.aliases}

    @cached_property
    def numbered_labels(self) -> dict[float, list[str]]:
        """The labels that read as a number, by that number."""
        return _by_number(self.labels)

    @cached_property
    def labels_by_value(self) -> dict[float, list[str]]:
        """The known texts that a loader may have turned into this number or boolean: '007' into 7, 'yes' into true."""
        by_value = _by_number([*self.labels, *(alias for alias, label in self.aliases if label is None)])
        if all(label.lower() in _TRUTH_WORDS for label in self.labels):
            for label in self.labels:
                by_value.setdefault(_TRUTH_WORDS[label.lower()], []).append(label)
        return by_value

    def bin(self, values: Floats) -> Ints:
        known = (values >= 0) & (values < len(self.labels)) & (values == np.floor(values))
        other = np.where(np.isnan(values), MISSING_BIN, self.unseen_bin)
        return np.where(known, values + 1, other).astype(np.int32)

    def examples(self) -> Floats:
        """One encoded value from each bin."""
        return np.concatenate([[np.nan], np.arange(len(self.labels)), [UNSEEN_CODE]])


Feature: TypeAlias = NumericFeature | TextFeature
Reference: TypeAlias = tuple[Floats, ...]  # for each feature, the share of reference rows in each bin


def _cuts_reached(cuts: Floats, values: Floats) -> Ints:
    """On a long column, comparing with each of a few cuts is several times quicker than a binary search."""
    if len(cuts) > 64 or np.size(values) < 10_000:
        return np.searchsorted(cuts, values, side="right").astype(np.int32)
    values, counts = np.ascontiguousarray(values, np.float64), np.zeros(values.shape, np.uint8)
    for cut in cuts:
        counts += (values >= cut).view(np.uint8)
    return counts.astype(np.int32)


def _by_number(texts: Sequence[str]) -> dict[float, list[str]]:
    numbered: dict[float, list[str]] = {}
    for text in texts:
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                numbered.setdefault(number, []).append(text)
    return numbered


def segment_starts(feature: Feature) -> Floats:
    """The encoded values at which the bin may change, from minus infinity up."""
    if isinstance(feature, TextFeature):
        cuts, points = np.empty(0), np.arange(len(feature.labels), dtype=np.float64)
    else:
        cuts, points = feature.cuts, feature.points
    with np.errstate(over="ignore"):
        return np.unique(np.concatenate([[-np.inf], cuts, points, np.nextafter(points, np.inf)]))


def bin_rows(features: Sequence[Feature], rows: Floats) -> Ints:
    """Encoded rows [N, F] as bins [F, N]."""
    bins = np.empty((len(features), len(rows)), np.int32)
    for column, feature in enumerate(features):
        bins[column] = feature.bin(rows[:, column])
    return bins


def reference_of(features: Sequence[Feature], bins: Ints, weights: Floats | None = None) -> Reference:
    totals = (np.bincount(column, weights, f.n_bins) for f, column in zip(features, bins, strict=True))
    return tuple(total / total.sum() for total in totals)
