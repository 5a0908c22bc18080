"""Which rows are independent observations, and so may fall on both sides of a hold-out.

Equal rows are merged, so that copies and weights are one thing. A merged row is then either one observation that was
duplicated, oversampled or weighted, or the count of many that happen to be equal. The outcomes tell which: independent
rows that share their features (a *cell*) often differ in outcome, and copies never do.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tablewright.data.objectives import Objective
from tablewright.data.samples import Positions, Sample, fingerprints, numbered
from tablewright_runtime.arrays import Floats, Mask

_MOST_ROWS = 500_000  # to which counts are expanded; past that, each row stands for several
_THINNED_ROWS = 20_000
_FEW_CELLS, _SOME_CELLS = 64, 512
_LEAST_DISAGREEMENT = 0.25  # of what independent rows would show if the features told nothing
_LARGE_COUNT = 8
_ENOUGH_ROWS = 16  # for a pattern in their weights to be no accident
_SURE_TIES = 5  # where so many equal pairs are due, there is none in under 1% of samples


def observations(sample: Sample, objective: Objective, seed: int) -> tuple[Sample, Positions]:
    """The same data with one row for each observation, and the row of `sample` that each came from."""
    outcomes = fingerprints([sample.y, *([] if sample.exposure is None else [sample.exposure])])
    cells = fingerprints([*sample.rows.T, *([] if sample.offset is None else [sample.offset])])
    keys = fingerprints([cells, outcomes])
    first, merged_row = numbered(keys if sample.groups is None else fingerprints([keys, sample.groups]))
    weights = np.bincount(merged_row, sample.weights).astype(np.float64)
    if sample.groups is not None:
        groups = _joined_by_copies(sample.groups[first], keys[first], cells[first])
        return replace(_merged(sample, first, weights), groups=groups), first

    cell, outcome = numbered(cells[first])[1], numbered(outcomes[first])[1]
    claimed = _claimed_counts(sample.weights, merged_row, weights)
    thins = False
    if cell.max() + 1 < len(first):
        if objective.name == "poisson" and _is_one_in_each(cell, sample.exposure, first):
            outcome = numbered(fingerprints([sample.y[first]]))[1]  # as in a fold of thinned cells
        counts = _counts_where_cells_disagree(claimed, cell, outcome, sample.y[first], objective)
        if len(first) < len(sample) and _common_divisor(np.unique(sample.weights)) is None:
            counts = np.minimum(counts, np.bincount(merged_row))  # rows that came one by one, with sampling weights
    elif len(first) > _SOME_CELLS or not _is_cross_table((merged := _merged(sample, first, weights)).rows):
        counts = np.ones(len(first))
    elif thins := objective.name == "poisson" and _holds_grouped_events(merged):
        expected = merged.amounts * (merged.weights @ merged.y) / merged.amounts.sum()
        counts = 4 * expected * min(1.0, _THINNED_ROWS / (4 * expected.sum()))
    elif np.median(np.bincount(merged_row)) >= _LARGE_COUNT or (
        len(merged) <= _FEW_CELLS and np.median(merged.amounts) >= 4 * _LARGE_COUNT
    ):
        counts = merged.amounts  # a small table of means, or a target with no noise
    else:
        counts = np.ones(len(merged))

    counts *= min(1.0, max(_MOST_ROWS, len(sample)) / counts.sum())
    pieces = np.maximum(np.rint(counts), 1).astype(np.intp)
    if pieces.max() == 1 and len(first) > _FEW_CELLS:
        return _merged(sample, first, weights), first
    # In an order of its own, so that grouped data gives the very model that its rows do.
    order = np.argsort(keys[first])
    index = np.repeat(order, pieces[order])
    expanded = replace(_taken(sample, first[index]), weights=(weights / pieces)[index])
    if thins:
        expanded = _thinned(expanded, pieces[order], np.random.default_rng([seed, 3]))
    return expanded, first[index]


def rows_behind(sample: Sample, origins: Positions, objective: Objective) -> Floats:
    """How many whole rows of `sample` each of its observations stands for. A row with a count is that many rows."""
    amounts = sample.weights if weights_are_counts(sample, objective) else np.ones(len(sample))
    parts = (sample.y, sample.exposure, sample.offset, sample.groups)
    merged_row = numbered(fingerprints([*sample.rows.T, *(part for part in parts if part is not None)]))[1]
    shares = np.bincount(merged_row, amounts)[merged_row[origins]] / np.bincount(origins)[origins]
    return np.diff(np.rint(np.cumsum(shares)), prepend=0.0)


def weights_are_counts(sample: Sample, objective: Objective) -> bool:
    """Whether these are rows for each cell and outcome, whose weights say how many observations they stand for."""
    if not _is_whole(sample.weights) or not _is_whole(sample.y):
        return False
    n_found, n_claimed = len(observations(sample, objective, 0)[0]), min(sample.weights.sum(), _MOST_ROWS)
    return bool(n_found > len(sample) and abs(n_found - n_claimed) < n_claimed / 10)


def are_grouped(sample: Sample, *more: NDArray[Any]) -> bool:
    """Whether whole weights go with rows that all differ, though independent ones that coarse would often be equal.

    This needs no outcomes. `more` are other columns that the rows may have been grouped by.
    """
    if not (sample.weights > 1).any() or not _is_whole(sample.weights):
        return False
    columns = [*sample.rows.T, *more, *([] if sample.exposure is None else [sample.exposure])]
    if len(np.unique(fingerprints(columns))) < len(sample):
        return False
    chances = [np.sum((np.unique(column, return_counts=True)[1] / len(sample)) ** 2) for column in columns]
    return bool(len(sample) * (len(sample) - 1) / 2 * np.prod(chances) >= _SURE_TIES)


def _merged(sample: Sample, first: Positions, weights: Floats) -> Sample:
    return replace(sample if len(first) == len(sample) else _taken(sample, first), weights=weights)


def _taken(sample: Sample, index: Positions) -> Sample:
    """Rows that came from a frame stay in columns, which are three times as quick to shuffle, and then to bin."""
    if not sample.rows.flags.f_contiguous:
        return sample.take(index)
    return replace(replace(sample, rows=sample.rows[:, :0]).take(index), rows=sample.rows.T.take(index, axis=1).T)


def _is_one_in_each(cell: Positions, exposure: Floats | None, first: Positions) -> bool:
    """Whether the exposure belongs to the cell, and so is no part of a row's outcome."""
    return exposure is not None and len(numbered(fingerprints([cell, exposure[first]]))[0]) == cell.max() + 1


def _claimed_counts(weights: Floats, merged_row: Positions, totals: Floats) -> Floats:
    """The summed weights or, where rows came one by one with sampling weights, Kish's effective number of them."""
    copies = np.bincount(merged_row)
    if 1.25 * len(totals) > len(weights) or not np.ptp(weights):
        return totals
    if _is_whole(weights) and np.log(totals / copies).var() > np.log(copies).var():
        return totals  # counts, grouped by more columns than the features
    return np.asarray(1 / np.bincount(merged_row, (weights / totals[merged_row]) ** 2))


def _counts_where_cells_disagree(
    claimed: Floats, cell: Positions, outcome: Positions, y: Floats, objective: Objective
) -> Floats:
    counts, n_cells = np.ones(len(y)), int(cell.max()) + 1
    # Oversampling and class weights give each class a unit of its own.
    strata = y.astype(np.intp) if objective.link in ("logit", "softmax") else (y != 0).astype(np.intp)
    # An amount that no other cell has is from a continuum, where rows are not equal by chance.
    may_tie = (np.bincount(outcome)[outcome] > 1) | (objective.link in ("logit", "softmax")) | (n_cells < 4)
    for stratum in np.flatnonzero(np.bincount(strata[may_tie])):
        rows = may_tie & (strata == stratum)
        filled = rows.sum() / (n_cells * np.count_nonzero(np.bincount(outcome[rows])))
        is_rare = rows.sum() < min(_ENOUGH_ROWS, len(y) / 8)  # too few to show a unit of their own
        unit = _unit(claimed, 0.5) if is_rare else _unit(claimed[rows], filled)
        counts[rows] = np.maximum(claimed[rows] / unit, 1.0)
    is_mixed, sizes = np.bincount(cell) > 1, np.bincount(cell, np.rint(counts))
    commonest = np.bincount(outcome, counts).max() / counts.sum()
    would_be_mixed = (1 - commonest ** (sizes - 1)).sum()
    if is_mixed.sum() >= _LEAST_DISAGREEMENT * would_be_mixed:
        return counts
    # Most cells are one observation. The few that are many, such as applicants with no history, are heavier.
    return np.where(is_mixed[cell], np.clip(claimed / np.median(claimed), 1.0, counts), 1.0)


def _unit(weights: Floats, filled: float) -> float:
    """The weight of one observation. `filled` is the share of the possible cells and outcomes that have a row."""
    distinct, frequencies = np.unique(weights, return_counts=True)
    if len(weights) < _ENOUGH_ROWS and _is_whole(distinct):
        return 1.0
    divisor = _common_divisor(distinct)
    if filled > 0.8 or len(weights) < 4 * _ENOUGH_ROWS:
        # Where even the lightest row is sure to be there, it stands for several.
        return divisor or float(distinct[0]) / (_LARGE_COUNT if filled == 1 else 1)
    # Where many have no row, the commonest count is one. Uneven copies spread as far above it as below.
    if divisor and frequencies.max() >= len(weights) / 10:
        return float(2 * distinct[frequencies.argmax()] - distinct[0])
    return float(np.quantile(weights, (1 - filled) / 2))


def _common_divisor(ascending: Floats) -> float | None:
    """The greatest, whatever the scale: counts may come as shares, or times a class weight."""
    if _is_whole(ascending) and ascending[-1] < 2**53:
        return float(np.gcd.reduce(np.rint(ascending).astype(np.int64)))
    multiples = np.outer(np.arange(1, 10_001), ascending[:: 1 + len(ascending) // 32] / ascending[0])
    fits = (np.abs(multiples - np.rint(multiples)) < 1e-6).all(axis=1)
    return float(ascending[0] / (1 + fits.argmax())) if fits.any() else None


def _is_whole(values: Floats) -> bool:
    return bool(np.allclose(values, np.rint(values), rtol=1e-9, atol=0))


def _is_cross_table(rows: Floats) -> bool:
    """Whether the rows are a good part of all the combinations of their values, and too few to predict each other."""
    levels = np.array([len(np.unique(column)) for column in rows.T], np.float64)
    if len(rows) <= _FEW_CELLS and levels.max() <= len(rows) / 4 and len(levels) <= 8:
        return True  # nested or one-hot columns leave most combinations out
    return bool(np.log(levels).sum() <= np.log(4 * len(rows)))


def _holds_grouped_events(cells: Sample) -> bool:
    """Counts with an exposure, or rates with the exposure as their weight."""
    events = cells.weights * cells.y
    has_sizes = cells.exposure is not None or np.ptp(cells.weights) > 0
    return bool(has_sizes and events.mean() >= 2 and events.max() < 2**53 and _is_whole(events))


def _thinned(rows: Sample, pieces: Positions, rng: np.random.Generator) -> Sample:
    """Poisson thinning: a cell's events, dealt at random among equal parts of its exposure, are independent counts."""
    events = np.rint((rows.weights * rows.y)[np.cumsum(pieces) - 1] * pieces).astype(np.int64)
    dealt = [rng.multinomial(total, np.full(parts, 1 / parts)) for total, parts in zip(events, pieces, strict=True)]
    counts = np.concatenate(dealt).astype(np.float64)
    return replace(rows, y=counts, weights=np.ones(len(rows)), exposure=rows.amounts)


def _joined_by_copies(groups: Positions, keys: NDArray[np.uint64], cells: NDArray[np.uint64]) -> Positions:
    """A customer copied under a new id is the same customer, unless rows are so coarse that many are equal."""
    first, row = numbered(keys)
    cell = numbered(cells)[1]
    is_copy: Mask = (np.bincount(cell[first]) == 1)[cell]
    n_groups, ends = int(groups.max()) + 1, (groups[is_copy], groups[first[row[is_copy]]])
    joined = connected_components(coo_array((np.ones(len(ends[0])), ends), (n_groups, n_groups)), directed=False)[1]
    chained = np.bincount(joined).max() > n_groups / 10
    return numbered(groups if chained else joined[groups])[1]
