"""Keeps a few wild targets from drowning what all the other rows say."""

import re
import warnings
from dataclasses import replace

import numpy as np

from tablewright.data.binning import Bins
from tablewright.data.samples import Sample
from tablewright_runtime.arrays import Floats, Mask

_WILD = 2.0  # times the cap: while no target is this far out, none is touched
_LENIENCY = 10.0  # times the cap, for a target that may well be real
_TOP_SHARE = 0.02
_NINES = re.compile(r"-9{2,}[78]?(\.9+)?|9{3,}[789](\.9+)?")
_FEWEST_CODED, _FEWEST_ORDINARY = 5, 4  # rows that hold a code, and different values beside it
_MOST_CODES = 3  # at one end, as in 9997 to 9999


def is_coded(y: Floats) -> Mask:
    """Where a target is a code for "not known": nines that repeat, far further from the rest than those are wide."""
    distinct = np.unique(y)
    ends = np.union1d(distinct[:_MOST_CODES], distinct[-_MOST_CODES:])
    nines = np.array([value for value in ends.tolist() if _NINES.fullmatch(f"{value:.15g}")])
    rest = distinct[~np.isin(distinct, nines)]
    if len(rest) < _FEWEST_ORDINARY:
        return np.zeros(len(y), np.bool_)
    coded = np.isin(y, nines[np.maximum(nines - rest[-1], rest[0] - nines) > _LENIENCY * np.ptp(rest)])
    return coded if coded.sum() >= _FEWEST_CODED else np.zeros(len(y), np.bool_)


def without_coded_targets(sample: Sample) -> Sample:
    """Capping cannot mend these, since there may be any number of them and they belong in no total."""
    if not (coded := is_coded(sample.y)).any():
        return sample
    codes = " or ".join(f"{code:.15g}" for code in np.unique(sample.y[coded]))
    warnings.warn(
        f"The target is {codes} in {coded.sum():,} rows, far from all the others. That is taken as a code for "
        "an unknown outcome, so those rows are left out.",
        stacklevel=4,
    )
    return sample.take(np.flatnonzero(~coded))


def capped(sample: Sample, bins: Bins) -> tuple[Sample, Sample]:
    """The rows with wild targets winsorised, and with only those that are too wild to count in a mean.

    Both are `sample` itself if it has none.
    """
    exposure = 1.0 if sample.exposure is None else sample.exposure
    rates = sample.y / exposure
    centre = np.median(rates)
    # A high rate on a short exposure is an ordinary claim.
    sizes = np.minimum(sample.amounts / sample.amounts.mean(), 1.0)
    deviations = (rates - centre) * sizes
    cap = _huber_threshold(deviations)
    if np.abs(deviations).max() <= _WILD * cap:
        return sample, sample

    def within(limits: Floats) -> Sample:
        limited = (centre + np.clip(deviations, -limits, limits) / sizes) * exposure
        return replace(sample, y=np.where(np.abs(deviations) > limits, limited, sample.y))

    distances = np.abs(deviations)
    foreseen = _foreseen(deviations, distances > cap, bins) & (distances <= _LENIENCY**2 * cap)
    is_mistake = (distances > _LENIENCY * cap) & ~foreseen
    lenient = np.where(is_mistake, distances[distances <= cap].max(), _LENIENCY * cap)
    return within(np.where(foreseen | is_mistake, lenient, cap)), within(lenient)


def _huber_threshold(deviations: Floats) -> float:
    """The t at which the sum of min(d², t²) is t² log n: tuning-free Huber (Wang, Zheng, Zhou and Zhou, 2021)."""
    squares, share = np.sort(deviations**2), np.log(len(deviations))
    if np.count_nonzero(squares) <= 4 * max(share, 1):
        return np.inf
    n_capped = np.arange(int(np.ceil(share)))
    thresholds = np.cumsum(squares)[-1 - n_capped] / (share - n_capped)
    return float(np.sqrt(thresholds[np.argmax(squares[-1 - n_capped] <= thresholds)]))


def _foreseen(deviations: Floats, is_far: Mask, bins: Bins) -> Mask:
    """The rows whose features, going by the other rows, point to an extreme on that side."""
    usual = np.where(is_far, 0.0, deviations - deviations[~is_far].mean())
    scores = sum((np.bincount(column, usual) / (np.bincount(column) + 10))[column] for column in bins)
    low, high = np.quantile(scores, [_TOP_SHARE, 1 - _TOP_SHARE])
    return np.asarray(np.where(deviations > 0, scores >= high, scores <= low) & (low < high))
