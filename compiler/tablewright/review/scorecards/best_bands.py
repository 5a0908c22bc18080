"""Holds reasons to the table of points: a feature is no reason for whoever is in its best band."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from tablewright.algebra.bin_effects import bin_effects
from tablewright.review.scorecards.reason_codes import Coding
from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.grids import axis_of, sample_bins
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, TableSum

_LEVEL = 1e-9  # points
_MOST_SHARING = 8  # features of one code. Their veto has two to this power cells
_NOTABLE_SHARE = 0.05


def vetoes(card: Model, coding: Coding, shortfalls: TableSum) -> Iterator[GridTable]:
    """Tables that put a reason out of reach where every feature that gives it is in its best band.

    Only an interaction can leave such a feature short of its baseline, so an additive card has none.
    """
    sums = card.output("points").sums
    interacting = {column for table in sums.tables if table.columns[1:] for column in table.columns}
    if not interacting:
        return
    sloped = {column for _, column in sums.slopes}
    used = sorted({column for table in sums.tables for column in table.columns} | sloped)
    best = list(map(_best_bins, _points_by_bin(card), card.require_reference()))
    most = shortfalls.intercept.copy()
    for table in shortfalls.tables:
        np.add.at(most, [channel.output for channel in table.channels], np.abs(table.values).max(axis=0))
    for reason in range(len(coding.texts)):
        giving = [column for column in used if reason in coding.of_bin[column]]
        if interacting.isdisjoint(giving) or sloped.intersection(giving) or len(giving) > _MOST_SHARING:
            continue
        axes, is_clear = [], np.ones((), np.bool_)
        for column in giving:
            clear = best[column] | (coding.of_bin[column] != reason)
            axes.append(axis := axis_of(column, clear.astype(np.int32)))
            is_clear = np.logical_and.outer(is_clear, clear[sample_bins(axis)])
        if is_clear.any():
            yield GridTable(
                tuple(axes), (Channel(reason),), is_clear.reshape(-1, 1) * -np.ceil(abs(most[reason])) + 0.0
            )


def warn_of_two_sided_codes(card: Model, coding: Coding) -> None:
    """A wording such as "too high" is false for one side of a feature that costs points on both."""
    parts = zip(card.features, _points_by_bin(card), card.require_reference(), coding.of_bin, strict=True)
    for feature, points, shares, of_bin in parts:
        if not isinstance(feature, NumericFeature) or feature.nominal:
            continue
        first = feature.first_interval
        is_short, peak = points < points @ shares - 1, first + int(points[first:].argmax())
        sides = (np.arange(first, peak), np.arange(peak, feature.n_bins))
        below, above = (np.bincount(of_bin[s], (shares * is_short)[s], len(coding.texts)) for s in sides)
        for reason in np.flatnonzero(np.minimum(below, above) >= _NOTABLE_SHARE):
            if (text := coding.texts[reason]) != feature.name:
                warnings.warn(
                    f"Both low and high values of {feature.name!r} cost points, and both give {text!r}. If that is "
                    f"true of only one, give a range its own code, such as '< {feature.cuts[peak - first - 1]:g}'.",
                    stacklevel=3,
                )


def _points_by_bin(card: Model) -> Sequence[Floats]:
    """For each feature, as its one-way table lists them, up to a constant."""
    sums, is_whole = card.output("points").sums, bool(card.card and card.card.whole_points)
    if card.record.filed or (is_whole and all(table.kind == "grid" for table in sums.tables)):
        sums = TableSum(sums.intercept, tuple(table for table in sums.tables if len(table.columns) == 1))
    return [effects[:, 0] for effects in bin_effects(card.features, sums, card.require_reference())]


def _best_bins(points: Floats, shares: Floats) -> Mask:
    """A feature whose bands are all alike has no best one."""
    held = points[shares > 0]
    return np.asarray((points >= held.max() - _LEVEL) & (np.ptp(held) > _LEVEL))
