"""Sums that add up across batches of rows. Every figure is worked out from these, and never from the rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.jit import kernel

Sums: TypeAlias = dict[str, Any]  # numbers, arrays and `Cells`, by name
_MANTISSA_BITS = 52


class Moments(NamedTuple):
    """Sums over rows of amount `a` (weight times exposure), outcome `y` and prediction `p`, both per unit."""

    rows: Floats
    amount: Floats  # a
    amount_squares: Floats  # a²
    predicted: Floats  # a p
    # The rest are over the rows that have an outcome.
    judged_rows: Floats
    judged: Floats  # a
    actual: Floats  # a y
    expected: Floats  # a p
    judged_squares: Floats  # a²
    actual_products: Floats  # a² y
    actual_squares: Floats  # a² y²
    variance: Floats  # a² Var(y), where y is a class or a count and the model is right; otherwise 0
    error_squares: Floats  # a² (y - p)²
    error_products: Floats  # a² (y - p) p
    expected_squares: Floats  # a² p²

    @classmethod
    def of(cls, sums: Floats) -> Self:
        """From an array whose last axis runs over the fields."""
        return cls(*np.moveaxis(sums, -1, 0))


N_MOMENTS = len(Moments._fields)


@kernel
def row_moments(amounts: Floats, actual: Floats, predicted: Floats, variances: Floats, counts: Floats) -> Floats:
    """[N, N_MOMENTS]. An outcome of NaN is one that is not known yet. A row adds what its count of equal ones would."""
    moments = np.zeros((len(amounts), N_MOMENTS))
    for row in range(len(amounts)):
        a, y, p, sums = amounts[row], actual[row], predicted[row], moments[row]
        square = a * a / counts[row]
        sums[0], sums[1], sums[2], sums[3] = counts[row], a, square, a * p
        if not np.isnan(y):
            sums[4], sums[5], sums[6], sums[7] = counts[row], a, a * y, a * p
            sums[8], sums[9], sums[10], sums[11] = square, square * y, square * y * y, square * variances[row]
            sums[12], sums[13], sums[14] = square * (y - p) ** 2, square * (y - p) * p, square * p * p
    return moments


def totals(places: NDArray[np.integer[Any]], values: Floats, n_places: int) -> Floats:
    """[n_places, M]: the rows of `values` [N, M] added up by place. Place -1 is left out."""
    sums = np.zeros((n_places, values.shape[1]))
    _add_rows(np.ascontiguousarray(places, np.int64), np.ascontiguousarray(values, np.float64), sums)
    return sums


@kernel
def _add_rows(places: NDArray[np.int64], values: Floats, sums: Floats) -> None:
    for row in range(len(places)):
        place = places[row]
        if place >= 0:
            for column in range(values.shape[1]):
                sums[place, column] += values[row, column]


@dataclass(frozen=True, eq=False)
class Cells:
    """Sums for each group and distinct score, in that order.

    Past `most` cells, scores are rounded down to fewer bits. How many depends on the rows alone, not on their batches.
    """

    groups: Ints
    scores: Floats
    sums: Floats
    most: int
    dropped_bits: int

    @classmethod
    def of(cls, groups: Ints, scores: Floats, values: Floats, most: int, dropped_bits: int = 0) -> Self:
        keys = _sortable((scores + 0.0).view(np.int64))
        order = np.argsort(keys)
        if groups.any():
            order = order[np.argsort(groups[order].astype(np.uint16), kind="stable")]  # a radix sort
        keys, groups = keys[order], groups[order]
        # Neighbours stay apart while the bits in which they differ are not all dropped.
        differences = np.where(groups[1:] == groups[:-1], keys[1:] ^ keys[:-1], -1).view(np.uint64)
        if len(differences) >= most:
            first_to_merge = int(np.partition(differences, -most)[-most])
            dropped_bits = max(dropped_bits, min(first_to_merge.bit_length(), _MANTISSA_BITS))
        starts = np.append(True, differences >> np.uint64(dropped_bits) > 0)[: len(keys)]
        scores = _sortable(keys[starts] >> dropped_bits << dropped_bits).view(np.float64)
        sums = np.zeros((values.shape[1], len(scores)))  # each moment lies in one piece, since figures read few
        _add_in_order(order, np.cumsum(starts) - 1, values, sums)
        return cls(groups[starts], scores, sums.T, most, dropped_bits)

    def __add__(self, other: "Cells") -> "Cells":
        groups, scores = np.append(self.groups, other.groups), np.append(self.scores, other.scores)
        sums = np.concatenate([self.sums, other.sums])
        return Cells.of(groups, scores, sums, self.most, max(self.dropped_bits, other.dropped_bits))

    def within(self, group: int) -> tuple[Floats, Floats]:
        start, stop = np.searchsorted(self.groups, [group, group + 1])
        return self.scores[start:stop], self.sums[start:stop]

    def pooled(self) -> "Cells":
        """As one group."""
        if not self.groups.any():
            return self
        return Cells.of(np.zeros_like(self.groups), self.scores, self.sums, self.most)


@kernel
def _add_in_order(order: NDArray[np.intp], cells: NDArray[np.intp], values: Floats, sums: Floats) -> None:
    for first in range(0, len(order), 512):  # a block's rows stay in the cache for all columns
        for column in range(len(sums)):
            for place in range(first, min(first + 512, len(order))):
                sums[column, np.uint64(cells[place])] += values[np.uint64(order[place]), column]


def _sortable(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Takes the bits of doubles to integers in the same order, and back. Whole numbers keep their low bits zero."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def band_sums(sums: Floats, starts: Ints) -> Floats:
    """The sums of cells [C, M], from each start to the next."""
    return np.asarray(np.add.reduceat(sums.T, starts, axis=1).T)


def added(parts: Iterable[Sums]) -> Sums:
    total: Sums = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total[name] + value if name in total else value
    return total
