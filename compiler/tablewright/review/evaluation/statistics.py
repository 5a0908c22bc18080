"""Estimates, their 95% intervals and their tests. Each row is one observation, unless its weight is a count."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import chdtrc, gammainc, gammaincc, gammaincinv, stdtr, stdtrit, xlogy

from tablewright.review.evaluation.sums import Moments
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.record import FEWEST_ROWS

Number: TypeAlias = Floats | float
Z = 1.959963984540054
_TAIL = 0.025
_LEAST_SHARE = 1e-4  # stands in for an empty band


class Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def normal(cls, value: float, variance: Number, least: float = -np.inf, most: float = np.inf) -> Self:
        reach = Z * np.sqrt(np.maximum(variance, 0.0))
        return cls(float(value), float(np.maximum(value - reach, least)), float(np.minimum(value + reach, most)))

    @property
    def variance(self) -> float:
        return (max(self.high - self.value, self.value - self.low) / Z) ** 2

    def times(self, factor: float, shift: float = 0.0) -> "Estimate":
        return Estimate(*(factor * figure + shift for figure in self))


def share(part: Number, part_squares: Number, whole: Number, whole_squares: Number) -> Estimate:
    """From sums of amounts and of their squares. With Wilson's interval, on the effective number of rows."""
    value, n = np.clip(np.divide(part, whole), 0, 1), whole / _row_weight(part, part_squares, whole, whole_squares)
    middle = (value + Z**2 / (2 * n)) / (1 + Z**2 / n)
    reach = Z * np.sqrt(value * (1 - value) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Estimate(float(value), float(np.clip(middle - reach, 0, value)), float(np.clip(middle + reach, value, 1)))


def event_rate(sums: Moments) -> Estimate:
    return share(sums.actual, sums.actual_products, sums.judged, sums.judged_squares)


def _row_weight(part: Number, part_squares: Number, whole: Number, whole_squares: Number) -> Floats:
    """What one row weighs in the variance of a share. The rarer side counts most, as when the goods were sampled."""
    value = np.divide(part, whole)
    mixed = (1 - value) * np.divide(part_squares, part) + value * np.divide(whole_squares - part_squares, whole - part)
    return np.where((value > 1e-12) & (value < 1 - 1e-12), mixed, np.divide(whole_squares, whole))


def mean_addends(weights: Floats, values: Floats, counts: Floats) -> list[Floats]:
    """What `mean` needs the sums of."""
    weighted = weights * values
    return [weights, weighted, weights**2 / counts, weights * weighted / counts, weighted**2 / counts]


def mean(sums: Floats) -> Estimate:
    weight, total, weight_squares, products, squares = sums
    value = total / weight
    return Estimate.normal(value, (squares - 2 * value * products + value**2 * weight_squares) / weight**2)


def rarer_class_rows(cells: Moments) -> float:
    """Kish's effective number."""
    events, amount, products = cells.actual.sum(), cells.judged.sum(), cells.actual_products.sum()
    return float(np.minimum(events**2 / products, (amount - events) ** 2 / (cells.judged_squares.sum() - products)))


class Ranked(NamedTuple):
    """The curve of events against others, over cells from the riskiest down.

    For classes it is the ROC curve. Otherwise the others are all rows, and it is the Lorenz curve.
    """

    area: float
    events: float
    others: float
    events_before: Floats  # the share in riskier cells, and half of that in the cell itself
    others_after: Floats
    gaps: Floats  # at the end of each cell

    @classmethod
    def of(cls, events: Floats, amounts: Floats, is_class: bool) -> Self:
        others = amounts - events if is_class else amounts
        event_shares, other_shares = events / events.sum(), others / others.sum()
        caught, passed = np.cumsum(event_shares), np.cumsum(other_shares)
        after = 1 - passed + other_shares / 2
        area = float(event_shares @ after) if events.sum() > 0 and others.sum() > 1e-12 * amounts.sum() else np.nan
        return cls(area, events.sum(), others.sum(), caught - event_shares / 2, after, caught - passed)

    def influence(self, is_class: bool) -> tuple[Floats, Floats]:
        """A row of amount a and outcome y moves the area by `a * (slope * y + level)`: DeLong's components."""
        level = (self.events_before - self.area) / self.others
        return (self.others_after - self.area) / self.events - is_class * level, level

    def auc(self, cells: Moments, is_class: bool) -> Estimate:
        slope, level = self.influence(is_class)
        variance = slope**2 @ cells.actual_squares + 2 * (slope * level) @ cells.actual_products
        variance += level**2 @ cells.judged_squares
        if is_class and (n_rarer := rarer_class_rows(cells)) < FEWEST_ROWS:  # so few cannot show their own spread
            variance = np.maximum(variance, np.divide(1, 12 * n_rarer))  # Mann and Whitney's
        return Estimate.normal(self.area, variance, 0, 1)

    def ks(self, cells: Moments) -> Estimate:
        """Its interval is that of the gap at the score where it is widest."""
        if np.isnan(self.area):
            return Estimate()
        widest, variance = int(np.abs(self.gaps).argmax()) + 1, 0.0
        other_squares = cells.judged_squares - 2 * cells.actual_products + cells.actual_squares
        for amounts, squares in ((cells.actual, cells.actual_squares), (cells.judged - cells.actual, other_squares)):
            part = amounts[:widest].sum() / amounts.sum()
            variance += (
                (1 - part) ** 2 * squares[:widest].sum() + part**2 * squares[widest:].sum()
            ) / amounts.sum() ** 2
        return Estimate.normal(abs(self.gaps[widest - 1]), variance, 0, 1)


class Level(NamedTuple):
    """Actual over expected. Each field has the shape of the moments that it came from."""

    ratio: Floats
    low: Floats
    high: Floats
    p_value: Floats  # two-sided, of a ratio of 1
    chance: Floats  # the standard deviation of the actual total, were the model right
    chi_squared: Floats


def level_of(sums: Moments, kind: str, least_variance: Floats | float = 0.0, inflation: float = 1.0) -> Level:
    """Totals that cannot be negative get Garwood's Poisson interval, on the count that would vary as they do.

    Amounts get Student's. Counts may vary more than a Poisson's, and then their own spread is used.
    """
    actual, expected, n = sums.actual, sums.expected, sums.judged_rows
    ratio = actual / expected
    if kind == "amount":
        variance = inflation * sums.error_squares * n / (n - 1)
        reach = stdtrit(n - 1, 1 - _TAIL) * np.sqrt(variance) / np.abs(expected)
        score = np.where(actual == expected, 0.0, (actual - expected) ** 2 / variance)
        return Level(ratio, ratio - reach, ratio + reach, 2 * stdtr(n - 1, -np.sqrt(score)), np.sqrt(variance), score)
    unit = sums.variance / expected  # what one event adds to the total
    if kind == "rate":
        spread = sums.error_squares - 2 * (ratio - 1) * sums.error_products + (ratio - 1) ** 2 * sums.expected_squares
        unit = np.fmax(unit, np.where(actual > 0, spread / actual, np.where(unit > 0, 0, np.nan)))
    else:  # the floor is for a prediction of exactly 1, which has no variance
        unit = np.maximum(unit * sums.judged / sums.judged_squares, 1e-9)
        unit = unit * _row_weight(actual, sums.actual_products, sums.judged, sums.judged_squares)
    unit = inflation * np.maximum(unit, least_variance / expected)
    seen, due = actual / unit, expected / unit
    low = np.where(seen > 0, gammaincinv(seen, _TAIL), 0.0) / due
    tails = np.minimum(np.where(seen > 0, gammainc(seen, due), 1.0), gammaincc(seen + 1, due))
    high = gammaincinv(seen + 1, 1 - _TAIL) / due
    return Level(ratio, low, high, np.minimum(2 * tails, 1.0), np.sqrt(unit * expected), (seen - due) ** 2 / due)


def calibration_test(level: Level) -> tuple[float, int, float]:
    """Hosmer and Lemeshow's statistic with each band's own variance, its degrees of freedom and its p-value."""
    terms = level.chi_squared[np.isfinite(level.chi_squared)]
    return float(terms.sum()), len(terms), float(chdtrc(len(terms), terms.sum())) if len(terms) else np.nan


class Shift(NamedTuple):
    psi: Estimate
    p_value: float  # of the G-test that both sets are from one population


def psi_terms(expected: Floats, actual: Floats) -> Floats:
    expected, actual = (np.maximum(shares / shares.sum(), _LEAST_SHARE) for shares in (expected, actual))
    return np.asarray((actual - expected) * np.log(actual / expected))


def shift_of(reference: Floats, reference_rows: float, amounts: Floats, amount_squares: Floats) -> Shift:
    """The population stability index over bands. Its root is near normal, as that of a noncentral chi-squared is."""
    filled = amounts > 0
    if not filled.any():
        return Shift(Estimate(), np.nan)
    # Rao and Scott's correction: where weights differ by band, the heavy bands set the noise.
    n = amounts.sum() / max(amount_squares.sum() / amounts.sum(), np.mean(amount_squares[filled] / amounts[filled]))
    counts = np.array([reference / reference.sum() * reference_rows, amounts / amounts.sum() * n])
    counts = counts[:, counts.any(axis=0)]
    rows, bands, freedom = counts.sum(axis=1), counts.sum(axis=0), counts.shape[1] - 1
    statistic = 2 * xlogy(counts, counts * rows.sum() / np.outer(rows, bands)).sum()
    if freedom:  # Williams's correction, for thin bands
        statistic /= 1 + ((rows.sum() / rows).sum() - 1) * ((rows.sum() / bands.clip(1)).sum() - 1) / (
            6 * rows.sum() * freedom
        )
    psi, noise = float(psi_terms(reference, amounts).sum()), 1 / n + 1 / reference_rows
    # The statistic estimates the same, and does not jump at a band that few rows happen to leave empty.
    low = max(np.sqrt(max(min(psi, statistic * noise) - freedom * noise, 0)) - Z * np.sqrt(noise), 0) ** 2
    estimate = Estimate(psi, float(low), float((np.sqrt(psi) + Z * np.sqrt(noise)) ** 2))
    return Shift(estimate, float(chdtrc(freedom, max(statistic, 0))) if freedom else 1.0)


def band_starts(amounts: Floats, rows: Floats, shares: Floats | int) -> Ints:
    """The cells that start a band, near these running shares or in so many equal parts. None is too small to show."""
    wanted = np.arange(1, shares) / shares if isinstance(shares, int) else shares
    before = np.append(0, np.cumsum(rows))
    running = np.cumsum(amounts)
    starts = [0]
    # Without the margin, rounding would decide which side an exact tenth falls on.
    for start in np.unique(np.searchsorted(running, wanted * running[-1] * (1 + 1e-12), "right")).tolist():
        if before[starts[-1]] + FEWEST_ROWS <= before[start] <= before[-1] - FEWEST_ROWS:
            starts.append(start)
    return np.array(starts, np.int32)
