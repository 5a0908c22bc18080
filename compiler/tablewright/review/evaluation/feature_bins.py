"""Each feature's values in fine segments, which are added up in one pass and dealt into bands afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tablewright.review.evaluation.sums import N_MOMENTS
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.jit import kernel
from tablewright_runtime.unknowns import unknown_mask

# What data feeds usually write for "no value". Each is counted apart, in case it is new.
_USUAL_CODES = (-999999.0, -99999.0, -9999.0, -999.0, -99.0, -9.0, 999.0, 9999.0, 99999.0, 999999.0)
MOST_BANDS, _TAIL_STEPS = 24, 24
N_BY_GROUP = 3  # the moments that drift needs: rows, amount and its square


@dataclass(frozen=True, eq=False)
class Segments:
    """In order: missing, below the first edge, then from each edge to the next."""

    feature: Feature  # with the cuts at which its reference is known
    edges: Floats
    bins: Ints  # of each segment
    unknown: Mask
    codes: Ints  # the segments that hold one of the usual codes, which the model takes for a plain number
    tail_cuts: Floats  # round numbers inside end bands that are too wide to show the tails

    @classmethod
    def of(cls, feature: Feature, checked: Feature) -> Self:
        codes, tail_cuts = np.empty(0), np.empty(0)
        if isinstance(feature, NumericFeature) and isinstance(checked, NumericFeature):
            codes = np.setdiff1d([] if feature.nominal else _USUAL_CODES, feature.points)
            points = np.append(feature.points, codes)
            tail_cuts = _tail_cuts(feature)
            edges = np.unique(
                np.concatenate([feature.cuts, checked.cuts, tail_cuts, points, np.nextafter(points, np.inf)])
            )
        else:
            edges = np.arange(feature.n_bins - 2.0)
        examples = np.concatenate([[np.nan, -np.inf], edges])
        unknown = unknown_mask(checked)[checked.bin(examples)]
        code_segments = (2 + np.searchsorted(edges, codes)).astype(np.int32)
        return cls(feature, edges, feature.bin(examples), unknown, code_segments, tail_cuts)

    def __len__(self) -> int:
        return len(self.edges) + 2


def _tail_cuts(feature: NumericFeature) -> Floats:
    """Steps of 1, 2 or 5 from each end of the valid range to the nearest cut. A feature of many cuts needs none."""
    (low, high), cuts = feature.valid_range or (None, None), list[float]()
    for start, stop in ((low, feature.cuts[0]), (feature.cuts[-1], high)) if 0 < len(feature.cuts) < MOST_BANDS else ():
        if start is not None and stop is not None and 1e-9 < (least := (stop - start) / _TAIL_STEPS) < 1e15:
            steps = 10.0 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
            step = max(steps[steps >= least][0], feature.whole)
            cuts += np.round(np.arange(start // step + 1, np.ceil(stop / step)) * step, 10).tolist()
    return np.array(cuts, np.float64)


def starts_of(segments: Sequence[Segments]) -> Ints:
    return np.cumsum([0, *map(len, segments)]).astype(np.int32)


def add_by_segment(
    segments: Sequence[Segments], rows: Floats, groups: Ints, n_groups: int, moments: Floats
) -> tuple[Floats, Floats]:
    """All moments by segment, and the first few by group and segment. The features' segments lie end to end."""
    starts = starts_of(segments)
    whole, by_group = np.zeros((starts[-1], moments.shape[1])), np.zeros((n_groups, starts[-1], N_BY_GROUP))
    # Padded with NaN, which no value reaches, so that the search needs no bounds.
    width = 1 << max((len(feature.edges) for feature in segments), default=0).bit_length()
    edges = np.full((len(segments), width), np.nan)
    for padded, feature in zip(edges, segments, strict=True):
        padded[: len(feature.edges)] = feature.edges
    steps = np.array([1 << len(feature.edges).bit_length() >> 1 for feature in segments], np.int32)
    columns = np.require(rows.T, requirements=["C", "W"])
    _add_by_segment(columns, edges, steps, starts, np.array(groups, np.int32), moments, whole, by_group)
    return whole, by_group


@kernel
def _add_by_segment(
    columns: Floats,
    edges: Floats,
    steps: Ints,
    starts: Ints,
    groups: Ints,
    moments: Floats,
    whole: Floats,
    by_group: Floats,
) -> None:
    found = np.empty(1024, np.uint32)
    for first in range(0, len(groups), len(found)):  # a block's moments stay in the cache for all features
        count = min(len(found), len(groups) - first)
        for column in range(len(columns)):
            values, cuts, step = columns[column, first : first + count], edges[column], np.uint32(steps[column])
            found[:] = 0
            while step:  # a step for all rows at once, so that they do not wait on each other
                for row in range(count):
                    found[row] += step * (cuts[found[row] + step - np.uint32(1)] <= values[row])
                step = np.uint32(step // 2)
            for row in range(count):
                segment = np.uint32(starts[column] + found[row] + (values[row] == values[row]))
                source, group = np.uint32(first + row), np.uint32(groups[first + row])
                for moment in range(N_MOMENTS):
                    whole[segment, moment] += moments[source, moment]
                for moment in range(N_BY_GROUP):
                    by_group[group, segment, moment] += moments[source, moment]
