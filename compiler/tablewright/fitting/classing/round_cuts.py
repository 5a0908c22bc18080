"""Fine classing of a number: many cuts, each as round as it can be."""

from bisect import bisect

import numpy as np

from tablewright_runtime.arrays import Floats

_QUANTILES = 512
_DIGITS = 3


def round_cuts(values: Floats, shares: Floats, least_share: float) -> Floats:
    """Takes round numbers, the roundest first, wherever one leaves `least_share` on both sides of it.

    A few rows more or less hardly change such cuts. They have up to three significant digits, unless those cannot
    tell the values apart. Whole numbers get whole cuts.
    """
    distinct, position = np.unique(values, return_inverse=True)
    below = np.concatenate([[0.0], np.cumsum(np.bincount(position, shares))])
    marks = np.searchsorted(below, np.linspace(0, below[-1], _QUANTILES + 1))
    seeds = distinct[np.unique(np.clip([marks - 1, marks], 0, len(distinct) - 1))] if len(distinct) else distinct
    if len(seeds := seeds[np.isfinite(seeds)]) < 2:
        return np.empty(0)
    is_whole = bool((distinct == np.floor(distinct)).all())
    if not is_whole and (seeds == seeds.astype(np.float32)).all():
        seeds = seeds.astype(np.float32).astype(str).astype(np.float64)
    for digits in range(_DIGITS + (_shared_digits(seeds) if is_whole else 0), 16, _DIGITS):
        candidates = _candidates(seeds, digits, is_whole)
        if len(cuts := _spaced(candidates, below[np.searchsorted(distinct, candidates)], below[-1], least_share)):
            break
    return cuts


def roughness(cuts: Floats) -> Floats:
    """How far each is from round, in digits: 0 for 100 or 50, 0.7 for 25 and 1.4 for 26."""
    mantissas = np.array([float(f"{abs(cut):.14e}"[:16].replace(".", "").rstrip("0") or 1) for cut in cuts.tolist()])
    return np.asarray(np.minimum(np.log10(np.where(mantissas % 5, mantissas, mantissas / 5)), 2.0))


def _shared_digits(seeds: Floats) -> int:
    """The leading digits that the middle values have in common, as years and dates do."""
    low, middle, high = np.quantile(seeds, [0.25, 0.5, 0.75])
    return int(np.clip(np.floor(np.log10(max(abs(middle), 1))) - np.floor(np.log10(max(high - low, 1))), 0, 12))


def _candidates(seeds: Floats, digits: int, is_whole: bool) -> Floats:
    """Each seed rounded down to steps of ..., 10, 5, 1, 0.5, ..., the largest steps first."""
    leading = np.floor(np.log10(np.where(seeds == 0, 1.0, np.abs(seeds))))
    exponents = (leading[:, None] - np.arange(digits)).repeat(2, axis=1)
    multiples = np.tile([5.0, 1.0], digits)
    usable = exponents >= (0 if is_whole else -300)
    steps = multiples * 10.0 ** np.maximum(exponents, -300)
    mantissas = (np.floor(seeds[:, None] / steps * (1 + np.sign(seeds[:, None]) * 1e-15)) * multiples)[usable]
    exponents, steps = exponents[usable], steps[usable]
    # Dividing by a power of ten gives the double that the decimal would, where multiplying by 0.1 does not.
    numbers = mantissas * 10.0 ** np.maximum(exponents, 0) / 10.0 ** np.maximum(-exponents, 0)
    return np.concatenate([[0.0], numbers[np.lexsort((-numbers, -steps))] + 0.0])


def _spaced(candidates: Floats, shares_below: Floats, total: float, least_share: float) -> Floats:
    firsts = np.sort(np.unique(shares_below, return_index=True)[1])
    edges, cuts = [0.0, total], []
    for cut, share in zip(candidates[firsts].tolist(), shares_below[firsts].tolist(), strict=True):
        after = bisect(edges, share)
        if after < len(edges) and min(share - edges[after - 1], edges[after] - share) >= least_share:
            edges.insert(after, share)
            cuts.append(cut)
    return np.sort(np.array(cuts, np.float64))
