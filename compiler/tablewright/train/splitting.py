"""Kernels that choose a level's split: the candidates, the interaction hurdle and the table-size prior.

Every split is a cut in some order of a feature's bins. Intervals keep their own order, with each missing or
special bin put at either end by chance. Labels are ordered by their gradients.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tablewright.train.histograms import LOW, Indices, Packed
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.jit import bare_part

Singles = NDArray[np.float32]

_CHANCE_SPREAD = 0.7  # in chance gains: how far below the best a drawn cut may be, even late in training
_STEP_SHARE, _TREND_SHARE = 0.25, 0.55  # the mean gain of a feature's cuts over the best, for a step and for a trend
_OPTIMISM_PER_LABEL = 1.0  # chance gains that sorting one more label adds to a split
_FREE_LABELS = 3.0  # as optimistic as the choice of a numeric cut


class Layout(NamedTuple):
    starts: Ints  # feature f owns the histogram slots starts[f] : starts[f + 1]
    first_ordered: Ints
    seen: Mask  # by slot: whether any training row is in the bin
    directions: Ints
    allowed: Mask  # [sets, F]: a path fits inside one


class TreeSettings(NamedTuple):
    objective: int
    tweedie_power: float
    max_order: int
    hurdle: float
    adaptive: bool
    budget: float
    budget_shrink: float
    least_ridge: float
    largest_step: float
    design_effect: float = 1.0  # how many rows say as much as one independent row


class Search(NamedTuple):
    """What one boosting run remembers from tree to tree, and what its current tree may try."""

    random: NDArray[np.uint64]  # [1]
    early_gains: Floats  # [K]: the gain of the first split of training
    rates_so_far: Floats  # [1]
    cut_in_use: Mask  # by slot
    bands_in_use: Floats  # by feature
    features: Indices
    pool: Indices  # every feature, of which `features` is the start
    order: Indices  # by slot: a feature's bins in the order in which they are cut
    n_front: Ints  # by feature: how many missing and special bins come before the intervals
    gumbel_noise: Singles  # made positive, of which each choice of a cut reads a stretch
    gains: Singles  # scratch, as long as the most bins
    keys: Floats  # likewise
    lefts: Packed  # likewise


class Level(NamedTuple):
    """A tree so far, in the units of its histograms."""

    histograms: Packed  # [leaves, slots]
    totals: Packed
    values: Floats
    ridge: float
    chance_gain: float  # of a split on noise
    gain_decay: float  # sqrt(the tree's first gain / that at the start of training), up to 1
    temperature: float  # annealed: falls from 1 to 0 as the learning rates add up
    columns: Ints  # of the levels above
    gains: Floats  # likewise, at their best cuts: a poor draw must not lower the hurdle


@bare_part
def draw(state: NDArray[np.uint64]) -> int:
    """53 random bits, by SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state[0] ^ state[0] >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((mixed ^ mixed >> np.uint64(31)) >> np.uint64(11))  # type: ignore[return-value]


@bare_part
def plan_search(layout: Layout, search: Search) -> None:
    """Draws a tree's features. All its levels share them, so that the hurdle compares like with like."""
    pool, random = search.pool, search.random
    for position in range(len(search.features)):
        other = position + draw(random) % (len(pool) - position)
        pool[position], pool[other] = pool[other], pool[position]
        column = pool[position]
        start, n_bins = layout.starts[column], layout.starts[column + 1] - layout.starts[column]
        n_loose = layout.first_ordered[column]
        order, front, back = search.order[start:], 0, n_bins
        if n_loose < n_bins:
            turn = draw(random)
            for step in range(n_loose):
                loose = (turn + step) % n_loose
                if layout.seen[start + loose] and draw(random) & 1:
                    back -= 1
                    order[back] = loose
                else:
                    order[front] = loose
                    front += 1
            for place in range(front, back):
                order[place] = n_loose + place - front
        search.n_front[column] = front


@bare_part
def best_split(
    level: Level, features: Indices, noise: float, layout: Layout, tuning: TreeSettings, search: Search
) -> tuple[int, int, float, float]:
    """The feature, the cut in its order, its gain and that of its best cut. The feature is -1 if no split helps.

    A new feature must clear the hurdle by `noise`.
    """
    used, chance_gain, bands_in_use = level.columns, level.chance_gain, search.bands_in_use
    order, cells = 0, 1.0
    for above in range(len(used)):
        if not holds(used[:above], used[above]):
            order, cells = order + 1, cells * bands_in_use[used[above]]
    least_gain = hurdle_gain(tuning, order + 1, level.gain_decay, level.gains) + noise if order else 0.0
    best_column, best_cut, best_gain, best_top, best_score, best_is_new = -1, 0, 0.0, 0.0, 0.0, False
    for column in features:
        is_new = not holds(used, column)
        if is_new and not (order < tuning.max_order and _may_join(used, column, layout.allowed)):
            continue
        excess = 0.0
        if layout.first_ordered[column] == layout.starts[column + 1] - layout.starts[column]:
            excess = _order_labels(level, column, layout, search)
        gains = search.gains[: layout.starts[column + 1] - layout.starts[column] - 1]
        _fill_gains(level, column, layout, search, gains)
        top, breadth = _peak(gains)
        if is_new and top < least_gain:
            continue
        cut, gain = _drawn_cut(gains, _CHANCE_SPREAD * chance_gain + level.temperature * breadth * top, search)
        if gain <= 1e-9 * chance_gain or (is_new and gain < least_gain):
            continue
        budget = tuning.budget / tuning.budget_shrink ** max(order + is_new - 3, 0)
        score = max(gain + level.temperature * (top - gain) - _OPTIMISM_PER_LABEL * excess * chance_gain, 1e-3 * gain)
        # A random bonus about the size of a chance gain makes the bags differ wherever the data cannot choose.
        score -= chance_gain * math.log((draw(search.random) + 1) * 2.0**-53)
        score *= math.sqrt(budget / max(budget, cells * (bands_in_use[column] if is_new else 1.0)))
        better = score > best_score
        if tuning.hurdle == 0.0 and is_new != best_is_new:
            better = is_new or best_column < 0
        if better:
            best_column, best_cut, best_gain, best_top = int(column), cut, gain, top
            best_score, best_is_new = score, is_new
    return best_column, best_cut, best_gain, best_top


@bare_part
def hurdle_gain(tuning: TreeSettings, order: int, gain_decay: float, gains: Floats) -> float:
    """What a split must gain to bring a tree to this many features."""
    if not tuning.adaptive:
        return tuning.hurdle * (2.0 if order > 3 else 1.0) * float(gains[0])
    pair_hurdle = tuning.hurdle * (0.25 + 0.75 * gain_decay)
    least = pair_hurdle * 2.0 ** (order - 2) * float(gains[0])
    return max(least, pair_hurdle * float(gains[1])) if order > 2 else least


@bare_part
def holds(columns: Ints, column: int) -> bool:
    found = False
    for other in columns:
        found |= other == column
    return found


@bare_part
def _may_join(used: Ints, column: int, allowed: Mask) -> bool:
    for group in range(len(allowed)):
        fits = allowed[group, column]
        for above in range(len(used) if fits else 0):
            fits &= allowed[group, used[above]]
        if fits:
            return True
    return len(used) == 0


@bare_part
def _order_labels(level: Level, column: int, layout: Layout, search: Search) -> float:
    """Sorts by the step that each label asks for in one leaf. Returns how many labels' worth of optimism that adds."""
    start, n_bins = layout.starts[column], layout.starts[column + 1] - layout.starts[column]
    histograms, totals, values, ridge = level.histograms, level.totals, level.values, level.ridge
    leaf = hessian = 0
    for other in range(len(histograms)):
        hessian += totals[other] & LOW
        if draw(search.random) % max(hessian, 1) < totals[other] & LOW:
            leaf = other
    order, keys, labels = search.order[start:], search.keys, 0.0
    for label in range(n_bins):
        total = histograms[leaf, start + label]
        keys[label] = ((total >> 32) + values[leaf] * (total & LOW)) / ((total & LOW) + ridge)
        labels += (total & LOW) / ((total & LOW) + ridge / 50)
        order[label] = label
    # Shell's sort: short, in place, and quick to compile.
    gap = n_bins
    while gap > 1:
        gap = max(gap * 4 // 11, 1)
        for place in range(gap, n_bins):
            label, hole = order[place], place
            while hole >= gap and keys[order[hole - gap]] > keys[label]:
                order[hole] = order[hole - gap]
                hole -= gap
            order[hole] = label
    return max(labels - _FREE_LABELS, 0.0)


@bare_part
def _fill_gains(level: Level, column: int, layout: Layout, search: Search, gains: Singles) -> None:
    """The gain of each cut in a feature's order. Single precision is enough to choose by."""
    histograms, totals, ridge = level.histograms, level.totals, np.float32(level.ridge)
    start, n_bins = layout.starts[column], layout.starts[column + 1] - layout.starts[column]
    order, lefts = search.order[start:], search.lefts
    direction, first = np.float32(layout.directions[column]), search.n_front[column]
    last = first + n_bins - layout.first_ordered[column] - 1
    for cut in range(len(gains)):
        gains[cut] = 0.0
    for leaf in range(len(histograms)):
        histogram, hessian, value = (
            histograms[leaf, start:],
            np.float32(totals[leaf] & LOW),
            np.float32(level.values[leaf]),
        )
        if hessian == 0.0:
            continue
        gradient = np.float32(totals[leaf] >> 32) + value * hessian
        unsplit, left = gradient * gradient / (hessian + ridge), 0
        for cut in range(len(gains)):
            left += histogram[order[cut]]
            lefts[cut] = left
        for cut in range(len(gains)):
            left_hessian = np.float32(np.int32(lefts[cut]))
            left_gradient = np.float32(np.int32(lefts[cut] >> 32)) + value * left_hessian
            right_gradient = gradient - left_gradient
            left_weight, right_weight = left_hessian + ridge, hessian - left_hessian + ridge
            left_step, right_step = left_gradient * right_weight, right_gradient * left_weight
            split = (left_step * left_gradient + right_step * right_gradient) / (left_weight * right_weight)
            wrong_way = (direction * (left_step - right_step) < 0) & (first <= cut) & (cut < last)
            is_void = wrong_way | (left_hessian == 0) | (left_hessian == hessian)
            gains[cut] += np.float32(0.0) if is_void else split - unsplit


@bare_part
def _peak(gains: Singles) -> tuple[float, float]:
    """The best gain, and how broad its peak is: from 0 for a step, to 1 for a trend that any cut would serve."""
    top, total, count = np.float32(0.0), np.float32(0.0), 0
    for gain in gains:
        top, total, count = max(top, gain), total + max(gain, np.float32(0.0)), count + (gain > 0)
    share = float(total) / (float(top) * count + 1e-30)
    return float(top), min(max((share - _STEP_SHARE) / (_TREND_SHARE - _STEP_SHARE), 0.0), 1.0)


@bare_part
def _drawn_cut(gains: Singles, spread: float, search: Search) -> tuple[int, float]:
    """Cuts within about `spread` of the best take turns, so that the trees add up to a ramp (the Gumbel-max trick)."""
    gumbel_noise, scale = (
        search.gumbel_noise[draw(search.random) % (len(search.gumbel_noise) - len(gains)) :],
        np.float32(spread),
    )
    best = np.int64(0)  # a score's bits above its cut: positive floats order as their bits do, and the loop vectorises
    for cut in range(len(gains)):
        score = np.float32(gains[cut] + scale * gumbel_noise[cut])
        best = max(best, np.int64(score.view(np.int32)) << 32 | cut if gains[cut] > 0 else np.int64(0))
    return int(best & LOW), gains[best & LOW] if best else 0.0
