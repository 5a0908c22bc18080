"""Numbers that look like codes for "no record" and the like."""

import re

import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature, NumericFeature

_MOST_CODES = 9  # at one end of a feature, as in -9 to -1
_FEWEST_REPEATS, _FEWEST_ORDINARY = 5, 5
_SPIKE = 5  # times as many rows as the values beside it


def suspected_codes(feature: Feature, values: Floats) -> list[float]:
    """Repeated whole numbers that lie far beyond the rest, or below zero where little else does, or are all nines."""
    if not isinstance(feature, NumericFeature) or feature.nominal:
        return []
    distinct, repeats = np.unique(values[np.isfinite(values) & ~np.isin(values, feature.specials)], return_counts=True)
    if len(distinct) <= _FEWEST_ORDINARY:
        return []
    counts = repeats.astype(np.float64)
    beside = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
    is_code = np.zeros(len(distinct), np.bool_)
    for place in np.flatnonzero(counts >= _SPIKE * beside).tolist():
        is_end = place in (0, len(distinct) - 1)
        is_code[place] = bool(re.fullmatch(rf"-?9{{{2 if is_end else 3},}}[789]?", f"{distinct[place]:.15g}"))
    is_code[: _n_negative_codes(distinct, counts)] = True
    for sign in (-1, 1):
        places = np.flatnonzero(~is_code)[::sign]
        is_code[places[len(places) - _n_far_codes(sign * distinct[places], counts[places]) :]] = True
    return list(distinct[is_code].tolist())


def _could_be_codes(numbers: Floats, counts: Floats) -> bool:
    return bool((numbers == np.floor(numbers)).all() and np.median(counts) >= _FEWEST_REPEATS)


def _n_negative_codes(distinct: Floats, counts: Floats) -> int:
    """A quantity that can really be negative runs on through zero, and thins out as it goes."""
    n_negative = int((distinct < 0).sum())
    if not 0 < n_negative <= min(_MOST_CODES, len(distinct) // 4):
        return 0
    runs_on = distinct[n_negative - 1] == -1 and (np.diff(counts[: n_negative + 2]) > 0).all()
    return n_negative if not runs_on and _could_be_codes(distinct[:n_negative], counts[:n_negative]) else 0


def _n_far_codes(rising: Floats, counts: Floats) -> int:
    """How many of the last lie further from the others than those are wide."""
    for n_codes in range(min(_MOST_CODES, len(rising) - _FEWEST_ORDINARY), 0, -1):
        is_far = rising[-n_codes] - rising[-n_codes - 1] > rising[-n_codes - 1] - rising[0]
        if is_far and _could_be_codes(rising[-n_codes:], counts[-n_codes:]) and rising[-n_codes:].all():
            return n_codes
    return 0
