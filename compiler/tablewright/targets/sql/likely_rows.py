"""Guesses where rows fall, for a model with no reference. The guess shapes a query, and never changes a result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.features import MISSING_BIN, Feature, Reference
from tablewright_runtime.tables import Table, TreeTable

# With even shares in place of this guess, queries were up to 1.4x slower on SQLite and 1.3x on PostgreSQL.
_SMALL_VALUES = 0.1  # the quantile below which all values count alike
_ROUNDS = 20
_EVEN_SHARE = 0.01
_MISSING_WEIGHT = 0.1


def guessed_shares(features: Sequence[Feature], tables: Sequence[Table]) -> Reference:
    """Boosted leaves have about equal gains, which are rows times the value squared. So small ones hold many rows."""
    sizes = [np.abs(table.values).max(axis=1) for table in tables]
    distinct = np.concatenate([np.unique(size[size > 0]) for size in sizes])
    small = np.quantile(distinct, _SMALL_VALUES) if len(distinct) else 1.0
    seen: dict[int, list[tuple[Mask, float]]] = defaultdict(list)
    for table, size in zip(tables, sizes, strict=True):
        rows = np.where(size > 0, (small / np.hypot(size, small)) ** 2, 0)
        for column, bins, count in _rows_in_sets(table, rows, features):
            if count > 0:
                seen[column].append((bins, count))
    return tuple(_turnbull_estimate(feature.n_bins, seen[column]) for column, feature in enumerate(features))


def _rows_in_sets(table: Table, rows: Floats, features: Sequence[Feature]) -> Iterator[tuple[int, Mask, float]]:
    if isinstance(table, TreeTable):
        for leaf, box in table.tree.boxes(features):
            yield from ((column, bins, rows[leaf]) for column, bins in box.items())
    elif len(table.axes) > 1:  # a main effect is the sum of too many leaves to tell
        for position, axis in enumerate(table.axes):
            counts = np.moveaxis(rows.reshape(table.shape), position, 0).reshape(axis.size, -1).sum(axis=1)
            yield from ((axis.column, axis.levels == level, count) for level, count in enumerate(counts))


def _turnbull_estimate(n_bins: int, seen: Sequence[tuple[Mask, float]]) -> Floats:
    """Expectation-maximisation: each round spreads the rows of each set over its bins, by the shares so far."""
    even = np.ones(n_bins)
    even[MISSING_BIN] = _MISSING_WEIGHT
    shares = even = even / even.sum()
    if seen := [(bins, count) for bins, count in seen if bins.any()]:
        sets, counts = np.array([bins for bins, _ in seen], np.float64), np.array([count for _, count in seen])
        for _ in range(_ROUNDS):
            shares = shares * (counts / counts.sum() / (sets @ shares) @ sets)
            shares = (1 - _EVEN_SHARE) * shares + _EVEN_SHARE * even
    return np.asarray(shares, np.float64)
