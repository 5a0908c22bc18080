"""The hot loops. Each works on one tree, whose rows are first sorted by leaf.

Per-row arrays are [outputs, N] or [features, N], so that one leaf reads each of them in increasing order.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.jit import kernel

RowNumbers: TypeAlias = NDArray[np.uint32]  # unsigned, so that numba need not allow for negative indices

_CHANCE = 6.0
_CHUNK = 512  # rows whose embedding stays in the first-level cache


@kernel
def sort_by_leaf(
    column: Ints,
    left: Ints,
    right: Ints,
    edge_start: Ints,
    edges: Ints,
    bins: Ints,
    order: RowNumbers,
    spare: RowNumbers,
) -> Ints:
    """Fills `order` with the row numbers, and returns the start and the end of each leaf's run in it."""
    n_splits = len(column)
    runs = np.zeros((2 * n_splits + 1, 2), np.int32)  # leaves follow the splits
    runs[0, 1] = len(order)
    for row in range(len(order)):
        order[row] = row
    for split in range(n_splits):
        start, end = runs[split]
        rows, values = order[start:end], bins[column[split]]
        right_set = edges[edge_start[split] : edge_start[split + 1]]
        n_left = n_right = np.uint64(0)
        if len(right_set) <= 3:
            never = np.int32(2**31 - 1)
            first = right_set[0] if len(right_set) > 0 else never
            second = right_set[1] if len(right_set) > 1 else never
            third = right_set[2] if len(right_set) > 2 else never
            for row in rows:
                value = values[row]
                side = np.uint64((value >= first) ^ (value >= second) ^ (value >= third))
                rows[n_left] = spare[n_right] = row
                n_left, n_right = n_left + np.uint64(1) - side, n_right + side
        else:
            sides = np.zeros(right_set[-1] + 1, np.uint8)
            for count in range(0, len(right_set), 2):
                sides[right_set[count] : right_set[count + 1] if count + 1 < len(right_set) else len(sides)] = 1
            for row in rows:
                side = np.uint64(sides[np.uint32(min(values[row], right_set[-1]))])
                rows[n_left] = spare[n_right] = row
                n_left, n_right = n_left + np.uint64(1) - side, n_right + side
        for place in range(n_right):
            rows[n_left + np.uint64(place)] = spare[place]
        middle = np.int32(start + np.int64(n_left))
        for child, low, high in ((left[split], start, middle), (right[split], middle, end)):
            node = child if child >= 0 else n_splits + ~child
            runs[node, 0], runs[node, 1] = low, high
    return runs[n_splits:]


@kernel
def replay_tree(
    order: RowNumbers, runs: Ints, values: Floats, gradients: Floats, hessians: Floats, scores: Floats
) -> Floats:
    """[leaves, 3]: the sums of gradients, hessians and squared gradients. Then adds `values` to the scores."""
    totals = np.zeros((len(runs), 3))
    for leaf in range(len(runs)):
        gradient = hessian = square = 0.0
        value = values[leaf]
        for row in order[runs[leaf, 0] : runs[leaf, 1]]:
            residual = gradients[row]
            gradient, hessian, square = gradient + residual, hessian + hessians[row], square + residual * residual
            gradients[row] = residual + hessians[row] * value
            scores[row] += value
        totals[leaf, 0], totals[leaf, 1], totals[leaf, 2] = gradient, hessian, square
    return totals


@kernel
def judge_splits(left: Ints, right: Ints, leaf_totals: Floats, least_dispersion: float) -> tuple[Floats, Floats]:
    """The gain of each split, and the part of each leaf's gradient sum that is put down to luck.

    A split whose squared z-score is below `_CHANCE` could be the best of many on pure noise, and all of its
    contrast counts as luck. The share falls away fast above that.
    """
    n_splits = len(left)
    totals = np.concatenate((np.zeros((n_splits, 3)), leaf_totals))
    children = np.empty((n_splits, 2), np.int64)
    for split in range(n_splits - 1, -1, -1):
        for side, child in enumerate((left[split], right[split])):
            children[split, side] = node = child if child >= 0 else n_splits + ~child
            for part in range(3):
                totals[split, part] += totals[node, part]
    dispersion = max(totals[0, 2] / max(totals[0, 1], 1e-300), least_dispersion)
    gains, luck = np.zeros(n_splits), np.zeros(len(totals))
    for split in range(n_splits):
        low, high = children[split]
        (g_low, h_low, s_low), (g_high, h_high, s_high) = totals[low], totals[high]
        luck[low] = luck[high] = luck[split]
        if min(h_low, h_high) > 1e-12 * totals[0, 1] and g_low * h_high != g_high * h_low:
            contrast, support = g_low / h_low - g_high / h_high, h_low * h_high / (h_low + h_high)
            gains[split] = contrast**2 * support
            variance = max(s_low / h_low**2 + s_high / h_high**2, dispersion / support)
            lucky = contrast * support * min(1.0, _CHANCE * variance / contrast**2) ** 4
            luck[low] += lucky / h_low
            luck[high] -= lucky / h_high
    return gains, luck[n_splits:] * leaf_totals[:, 1]


@kernel
def path_totals(place: Ints, left: Ints, right: Ints, amounts: Floats, width: int) -> Floats:
    """[leaves, width]: the amounts of the splits above each leaf, each added up at its split's `place`."""
    n_splits = len(left)
    totals = np.zeros((2 * n_splits + 1, width))
    for split in range(n_splits):
        for child in (left[split], right[split]):
            node = child if child >= 0 else n_splits + ~child
            totals[node] = totals[split]
            totals[node, place[split]] += amounts[split]
    return totals[n_splits:]


@kernel
def leaf_means(order: RowNumbers, runs: Ints, columns: Ints, sloped: Mask, z: Floats, weights: Floats) -> Floats:
    """[leaves, columns]: the weighted mean of the values that are present, wherever `sloped` is set."""
    means = np.zeros(sloped.shape)
    for leaf in range(len(runs)):
        rows = order[runs[leaf, 0] : runs[leaf, 1]]
        for place in range(len(columns)):
            if sloped[leaf, place] and len(rows):
                values, total, weight = z[columns[place]], 0.0, 0.0
                # Measured from one of its values, a feature that is constant in the leaf has exactly that mean.
                origin = 0.0
                for row in rows:
                    if weights[row] > 0 and not np.isnan(values[row]):
                        origin = values[row]
                        break
                for row in rows:
                    present = not np.isnan(values[row])
                    total += weights[row] * (values[row] - origin if present else 0.0)
                    weight += weights[row] if present else 0.0
                means[leaf, place] = origin + total / weight if weight > 0 else 0.0
    return means


@kernel
def refit_tree(
    order: RowNumbers, runs: Ints, columns: Ints, sloped: Mask, means: Floats, z: Floats, metric: Floats,
    alpha: float, longest_move: float, gradients: Floats, hessians: Floats, scores: Floats,
    coefficients: Floats, scratch: Floats,
) -> bool:  # fmt: skip
    """Moves each leaf's coefficients [leaves, 1 + columns] by a Newton step. Scores and gradients follow.

    No score moves by more than `longest_move`, and the result says whether one moved by half of that.

    Ridge on `S z` with coefficients beta is Ridge on z with `w = S beta`. With `M = S S`, the step solves
    `(M A + alpha I) step = -(M b + alpha w)`, which needs neither the root S nor an inverse of M.
    """
    curved, slope = np.empty(_CHUNK), np.empty(_CHUNK)
    moves, moved_far = scratch[0], False
    for leaf in range(len(runs)):
        rows = order[runs[leaf, 0] : runs[leaf, 1]]
        if len(rows) == 0:
            continue
        places = np.flatnonzero(sloped[leaf])
        size = 1 + len(places)
        gram, moments = np.zeros((size, size)), np.zeros(size)
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            n, end = len(chunk), start + len(chunk)
            for term in range(1, size):
                values, mean, out = (
                    z[columns[places[term - 1]]],
                    means[leaf, places[term - 1]],
                    scratch[term, start:end],
                )
                for i in range(n):
                    centred = values[chunk[i]] - mean
                    out[i] = 0.0 if np.isnan(centred) else centred
            chunk_hessians = moves[start:end]
            gradient = hessian = 0.0
            for i in range(n):
                slope[i], chunk_hessians[i] = gradients[chunk[i]], hessians[chunk[i]]
                gradient, hessian = gradient + slope[i], hessian + chunk_hessians[i]
            moments[0], gram[0, 0] = moments[0] + gradient, gram[0, 0] + hessian
            for term in range(1, size):
                embedded = scratch[term, start:end]
                for i in range(n):
                    curved[i] = chunk_hessians[i] * embedded[i]
                moments[term] += np.dot(slope[:n], embedded)
                gram[term, 0] += np.dot(chunk_hessians, embedded)
                for other in range(1, term + 1):
                    gram[term, other] += np.dot(curved[:n], scratch[other, start:end])

        system, target = np.zeros((size, size)), np.zeros(size)
        for term in range(size):
            system[term, term] = alpha
            target[term] = -alpha * coefficients[leaf, 1 + places[term - 1] if term else 0]
            for inner in range(1 if term else 0, size if term else 1):
                stretch = metric[columns[places[term - 1]], columns[places[inner - 1]]] if term else 1.0
                target[term] -= stretch * moments[inner]
                for other in range(size):
                    system[term, other] += stretch * gram[max(inner, other), min(inner, other)]
        step = np.linalg.solve(system, target)

        leaf_moves = moves[: len(rows)]
        leaf_moves[:] = step[0]
        for term in range(1, size):
            embedded, amount = scratch[term], step[term]
            for i in range(len(rows)):
                leaf_moves[i] += amount * embedded[i]
        scale = 1.0
        if longest_move < np.inf:
            far = False
            for i in range(len(rows)):
                far |= abs(leaf_moves[i]) > longest_move / 2
            if far:
                scale, moved_far = min(1.0, longest_move / np.abs(leaf_moves).max()), True
        for i in range(len(rows)):
            row, move = rows[i], scale * leaf_moves[i]
            scores[row] += move
            gradients[row] += hessians[row] * move
        for term in range(size):
            coefficients[leaf, 1 + places[term - 1] if term else 0] += scale * step[term]
    return moved_far
