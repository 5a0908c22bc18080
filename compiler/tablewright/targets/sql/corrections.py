"""A sum of tables, rewritten as its value for a typical row plus corrections for the ways in which a row differs.

This is the anchored ANOVA decomposition. Boosted splits are lopsided, so few corrections apply to any one row, and one
test rules out many. On SQLite, 500 trees of depth 2 took 1.8x as long without it, in 8x the text.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import frexp, ldexp, sqrt
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.exact_sums import AGREEMENT
from tablewright_runtime.features import Feature, NumericFeature, Reference
from tablewright_runtime.tables import Axis, GridTable, Table, TreeTable
from tablewright_runtime.trees import mask_of

_SUM_BITS = 62
_SPARE_BITS = 6  # there are more corrections than tables, and they are differences of cells


class Condition(NamedTuple):
    """A feature is in a set of bins, which never holds the typical one."""

    column: int
    bins: int  # a bit for each

    def mask(self, n_bins: int) -> Mask:
        octets = np.frombuffer(self.bins.to_bytes(-(-n_bins // 8), "little"), np.uint8)
        return np.unpackbits(octets, count=n_bins, bitorder="little").astype(np.bool_)


Amounts: TypeAlias = dict[tuple[Condition, ...], int]  # each is added where all of its conditions hold


class Corrections(NamedTuple):
    """Amounts are whole numbers of `unit`, so that they add up with no rounding."""

    amounts: Amounts
    unit: float


def corrections_of(
    tables: Mapping[Table, Floats], features: Sequence[Feature], shares: Reference
) -> Corrections | None:
    """For one channel, given its values in each table. None if 64-bit integers cannot hold the sum closely enough."""
    values = tables.values()
    _, exponent = frexp(sum(float(np.abs(cells).max()) for cells in values))
    unit = ldexp(1.0, max(exponent + _SPARE_BITS - _SUM_BITS, -1000))
    counts = [np.rint(cells / unit) for cells in values]
    exact = all(np.array_equal(whole * unit, cells) for whole, cells in zip(counts, values, strict=True))
    if not exact and unit * sqrt(len(tables)) > AGREEMENT / 2:
        return None
    typical = [_typical_bin(feature, by_bin) for feature, by_bin in zip(features, shares, strict=True)]
    amounts: Amounts = defaultdict(int)
    for table, whole in zip(tables, counts, strict=True):
        cells = whole.astype(np.int64)
        if isinstance(table, TreeTable):
            found = _of_tree(table, cells.tolist(), features, typical)
        else:
            found = dict(_of_grid(table, cells, features, typical))
        for conditions, amount in found.items():
            amounts[conditions] += amount
    if sum(map(abs, amounts.values())) >= 2**_SUM_BITS:
        return None
    return Corrections({conditions: amount for conditions, amount in amounts.items() if amount}, unit)


def _typical_bin(feature: Feature, shares: Floats) -> int:
    """The median, where bins are in order and most rows have an ordinary value."""
    if isinstance(feature, NumericFeature) and not feature.nominal:
        first = feature.first_interval
        if (reached := np.cumsum(shares[first:]))[-1] >= shares[:first].max():
            return first + int(np.searchsorted(reached, reached[-1] / 2))
    return int(shares.argmax())


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _of_tree(table: TreeTable, leaves: Sequence[int], features: Sequence[Feature], typical: Sequence[int]) -> Amounts:
    """A split is its typical side, plus the difference between its sides for the rows that go the other way."""
    tree = table.tree
    found: dict[int, Amounts] = {~leaf: {(): amount} for leaf, amount in enumerate(leaves)}
    for split in reversed(range(tree.n_splits)):
        column = int(tree.column[split])
        near, far = found.pop(int(tree.left[split])), found.pop(int(tree.right[split]))
        away = mask_of(tree.right_set(split), features[column].n_bins)
        if away[typical[column]]:
            near, far, away = far, near, ~away
        found[split], bins = defaultdict(int, near), _bits(away)
        for side, sign in ((far, 1), (near, -1)):
            for conditions, amount in side.items():
                sets = dict(conditions)
                sets[column] = sets.get(column, bins) & bins
                if sets[column]:
                    found[split][tuple(map(Condition._make, sorted(sets.items())))] += sign * amount
    return found[tree.root]


def _of_grid(
    grid: GridTable, cells: NDArray[np.int64], features: Sequence[Feature], typical: Sequence[int]
) -> Iterator[tuple[tuple[Condition, ...], int]]:
    """Along each axis, a level becomes its difference from the level that leads to it from the typical bin."""
    cube, conditions = cells.reshape(grid.shape), []
    for position, axis in enumerate(grid.axes):
        centre = int(axis.levels[typical[axis.column]])
        leads_to = _steps_outward(axis, features[axis.column], typical[axis.column])
        sets = [_bits(axis.levels == level) for level in range(axis.size)]
        along = np.moveaxis(cube.copy(), position, 0)
        for level, before in reversed(leads_to.items()):
            along[level] -= along[before]
            sets[before] |= sets[level]
        cube = np.moveaxis(along, 0, position)
        conditions.append([() if n == centre else (Condition(axis.column, bins),) for n, bins in enumerate(sets)])
    for levels, amount in zip(np.argwhere(cube).tolist(), cube[cube != 0].tolist(), strict=True):
        yield sum((by_level[level] for by_level, level in zip(conditions, levels, strict=True)), ()), amount


def _steps_outward(axis: Axis, feature: Feature, typical: int) -> dict[int, int]:
    """For each level but the typical one, the level before it. Earlier levels come first."""
    levels: list[int] = axis.levels.tolist()
    steps = {levels[typical]: levels[typical]}
    if isinstance(feature, NumericFeature) and not feature.nominal and typical >= feature.first_interval:
        for run in (levels[typical:], levels[feature.first_interval : typical + 1][::-1]):
            for before, level in pairwise(run):
                steps.setdefault(level, before)
    for level in range(axis.size):
        steps.setdefault(level, levels[typical])
    del steps[levels[typical]]
    return steps
