"""The bands of a feature in which outcomes and drift are measured: those that are filed, merged if there are many."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tablewright.algebra.bin_effects import bin_effects
from tablewright.data.binning import first_ordered
from tablewright.fitting.cells import totals_by
from tablewright.rating.filing import Filing
from tablewright.review.banding import Banding, Support, banding_of
from tablewright.review.evaluation.feature_bins import MOST_BANDS, Segments, starts_of
from tablewright.review.evaluation.sums import Moments, Sums, totals
from tablewright.review.evaluation.tally import Plan
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS, Spread

_DRIFT_BANDS, _MOST_FILED_CELLS = 10, 20_000
# Tenths, and finer toward both ends, where the risks that matter often lie: the youngest drivers, the longest arrears.
_TAIL = np.array([0.002, 0.005, 0.01, 0.025, 0.05])
_RUNNING_SHARES = np.concatenate([_TAIL, np.arange(1, 10) / 10, 1 - _TAIL[::-1]])


class Bands(NamedTuple):
    names: Sequence[str]
    of_bins: Ints  # -1 where a bin is in none


@dataclass(frozen=True, eq=False)
class FeatureBands:
    segments: Segments
    place: slice  # of its segments among those of all features
    sums: Floats  # of all rows, by segment
    filed: Bands | None
    reference: Support  # that of the rows themselves, where the model has none
    effects: Floats | None  # by bin, on the link scale

    @property
    def name(self) -> str:
        return self.segments.feature.name

    def for_outcomes(self) -> tuple[Sequence[str], Floats]:
        """The name and the sums of each band that has rows."""
        feature = self.segments.feature
        by_bin = totals(self.segments.bins, self.sums, feature.n_bins)
        if (bands := self.filed) is None:
            moments, keys, first = Moments.of(by_bin), np.arange(feature.n_bins, dtype=np.int32), first_ordered(feature)
            if feature.n_bins - first > MOST_BANDS:
                amounts = moments.judged[first:]
                keys[first:] = np.searchsorted(_RUNNING_SHARES * amounts.sum(), np.cumsum(amounts) - amounts / 2)
            support = Support(feature, moments.judged / moments.judged.sum(), moments.judged_rows)
            bands = _bands(banding_of(support, MOST_BANDS + first % feature.n_bins, keys))
        sums = totals(bands.of_bins, by_bin, len(bands.names))
        filled = np.flatnonzero(Moments.of(sums).rows)
        return [bands.names[band] for band in filled.tolist()], sums[filled]

    def for_tails(self) -> tuple[Sequence[str], Floats] | None:
        """The bands, with the two at the ends cut finer. None if that shows no more."""
        segments, feature = self.segments, self.segments.feature
        if not isinstance(feature, NumericFeature) or not len(segments.tail_cuts):
            return None
        fine, first = replace(feature, cuts=np.union1d(feature.cuts, segments.tail_cuts)), feature.first_interval
        by_bin = totals(fine.bin(np.concatenate([[np.nan, -np.inf], segments.edges])), self.sums, fine.n_bins)
        moments, keys = Moments.of(by_bin), fine.bins_in(feature)
        amounts, tails = moments.judged[first:], np.append(_TAIL, 1 - _TAIL[::-1])
        keys[first:] += np.searchsorted(tails * amounts.sum(), np.cumsum(amounts) - amounts / 2).astype(np.int32)
        support = Support(fine, moments.judged / moments.judged.sum(), moments.judged_rows)
        banding = banding_of(support, fine.n_bins, keys)
        if len(banding.edges) <= len(feature.cuts):
            return None
        return banding.names, totals(banding.bands, by_bin, len(banding))

    @cached_property
    def for_drift(self) -> tuple[list[str], Ints, Floats]:
        """The names of the bands, the band of each segment, and the reference's share of each band."""
        feature, bins = self.segments.feature, self.segments.bins
        first = first_ordered(feature)
        most = MOST_BANDS if first == feature.n_bins else first + _DRIFT_BANDS
        bands = self.filed or _bands(banding_of(self.reference, most, every_bin=True))
        names, of_segments = list(bands.names), bands.of_bins[bins]
        shares = totals_by(bands.of_bins, self.reference.shares, len(names))
        if isinstance(feature, NumericFeature) and feature.valid_range:
            of_segments = np.where(self.segments.unknown & (bins >= first), len(names), of_segments).astype(np.int32)
            names, shares = [*names, "out of range"], np.append(shares, 0.0)
        return names, of_segments, shares


def small_filing(model: Model) -> Filing | None:
    """The tables as they are filed, if they can be and are not vast."""
    if model.sums.cells <= _MOST_FILED_CELLS and (model.record.filed or all(t.kind == "grid" for t in model.tables)):
        with suppress(TablewrightError):
            filing = Filing(model, most_rows=5 * _MOST_FILED_CELLS)
            return filing if filing.tables else None
    return None


def discreet_words(filing: Filing, column: int, bins: Sequence[int], counts: Floats) -> str:
    """A band's name, without any label that has under ten of the rows that are counted by bin."""
    feature, spelling = filing.model.features[column], filing.spellings[column]
    is_labelled = first_ordered(feature) == feature.n_bins
    rare = {at for at in bins if is_labelled and 0 < at < feature.n_bins - 1 and counts[at] < FEWEST_ROWS}
    named = [at for at in bins if at not in rare]
    rest = f"{len(rare)} rare label{'s' * (len(rare) > 1)}"
    return " and ".join([*([spelling.words(named)] if named else []), *[rest] * bool(rare)])


def feature_bands(plan: Plan, sums: Sums) -> list[FeatureBands]:
    model, starts, found = plan.subject.model, starts_of(plan.segments).tolist(), []
    has_effects = model.reference is not None and model.sums.n_outputs == 1
    effects = bin_effects(model.features, model.sums, model.require_reference()) if has_effects else None
    counted, slopes = model.record.reference_rows, model.record.profile.slopes if model.record.profile else {}
    filing = small_filing(model)
    for column, segments in enumerate(plan.segments):
        place, feature, coarse = slice(*starts[column : column + 2]), segments.feature, model.features[column]
        rows, amounts = totals(segments.bins, sums["segments"][place, :2], feature.n_bins).T
        shares = amounts / amounts.sum() if model.reference is None else model.reference[column]
        parents: Ints | slice = slice(None)
        if model.reference is not None and feature is not coarse:
            shares = _along_slope(coarse, feature, shares, slopes[feature.name])
            parents = coarse.bin(feature.examples())
        support = Support(feature, shares, np.round(shares * counted.worth, 6) if model.reference and counted else rows)
        filed = _filed_bands(filing, column, np.maximum(support.counts, rows)) if filing and feature is coarse else None
        effect = None if effects is None else effects[column][parents, 0]
        found.append(FeatureBands(segments, place, sums["segments"][place], filed, support, effect))
    return found


def _filed_bands(filing: Filing, column: int, counts: Floats) -> Bands | None:
    """None if they are too many to read. Unless they are what was signed, none may be thin either."""
    of_bins, names = filing.feature_bands(column)
    sizes, first = np.bincount(of_bins, counts), first_ordered(filing.model.features[column])
    is_signed, labelled = filing.model.record.filed, first == len(of_bins)
    is_thin = (sizes[of_bins[1:-1] if labelled else of_bins[first:]] < FEWEST_ROWS).any()
    if not 1 < np.count_nonzero(sizes) <= MOST_BANDS + is_signed * 40 or (is_thin and not is_signed):
        return None
    order = np.r_[1 : len(of_bins) - 1, 0, len(of_bins) - 1]  # as they are filed: labels, missing, unseen
    bins = [order[of_bins[order] == band].tolist() for band in range(len(names))]
    return Bands([discreet_words(filing, column, members, counts) for members in bins] if labelled else names, of_bins)


def _bands(banding: Banding) -> Bands:
    return Bands(banding.names, banding.bands)


def _along_slope(coarse: Feature, fine: Feature, shares: Floats, spread: Spread) -> Floats:
    """The reference at the model's own cuts and at those of its profile, from the running share at each."""
    assert isinstance(coarse, NumericFeature) and isinstance(fine, NumericFeature)
    loose, plain = np.split(shares, [coarse.first_interval])
    running = np.empty(len(fine.cuts))
    running[np.searchsorted(fine.cuts, spread.edges)] = np.cumsum(spread.shares)[:-1] * plain.sum()
    running[np.searchsorted(fine.cuts, coarse.cuts)] = np.cumsum(plain)[:-1]
    return np.append(loose, np.diff(running, prepend=0, append=plain.sum()).clip(0))
