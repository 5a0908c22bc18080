"""Whether a sum of tables only rises, or only falls, along a numeric feature.

Between two neighbouring intervals the sum moves by one *step* from each table, and each step depends on the
other features. If the lowest steps add up to zero or more, that boundary is proved. Otherwise the other
features' bins are split, branch and bound, until each part is proved or one row takes every lowest step.
Sets of bins are Python integers, a bit per bin.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Literal, TypeAlias

import numpy as np

from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.tables import Channel, GridTable, Table, TableSum, TreeTable
from tablewright_runtime.trees import mask_of

_Region: TypeAlias = dict[int, int]  # the bins allowed on each feature; a feature left out may be in any
_Step: TypeAlias = Callable[[_Region], tuple[float, _Region]]  # the lowest step in a region, and where it is
_EFFORT = 100_000  # steps looked at for one feature before giving up
_ROUNDING = 1e-14  # of the tables' size: adding up the same cells in another order moves a sum this much


@dataclass(frozen=True, eq=False)
class Verdict:
    feature: str
    direction: int
    status: Literal["proved", "broken", "undecided"]
    rows: Floats | None = None  # when broken: two encoded rows [2, F], of which the second is higher in the feature
    example: str = ""  # those rows in words

    @property
    def proved(self) -> bool:
        return self.status == "proved"

    def __str__(self) -> str:
        claim = f"the score never {'falls' if self.direction > 0 else 'rises'} as {self.feature!r} rises"
        if self.status == "broken":
            return f"It is false that {claim}: {self.example}."
        return f"It is proved that {claim}." if self.proved else f"It could not be decided whether {claim}."


def check_monotone(model: Model, constraints: Mapping[str, int] | None = None) -> list[Verdict]:
    """A verdict on each constraint; by default, on those that the model records."""
    wanted = model.record.monotone if constraints is None else constraints
    return [check_sum(model.features, model.sums, model.position(name), way) for name, way in wanted.items() if way]


def check_sum(features: Sequence[Feature], sums: TableSum, column: int, direction: int) -> Verdict:
    """Checks every output over the feature's intervals. Its missing and special bins are exempt."""
    feature = features[column]
    verdict = partial(Verdict, feature.name, direction)
    if not isinstance(feature, NumericFeature) or any(sloped == column for _, sloped in sums.slopes):
        return verdict("undecided")
    tables = [table for table in sums.tables if column in table.columns]
    together = {column}.union(*(table.columns for table in tables))
    reachable = {other: _reachable(features[other]) for other in together}
    intervals = [b for b in range(feature.first_interval, feature.n_bins) if reachable[column] >> b & 1]
    boundaries = list(pairwise(intervals))
    tolerance = _ROUNDING * sum(float(np.abs(table.values).max()) for table in tables)
    search = _Search(reachable, tolerance)
    steps: dict[tuple[int, int, int], list[_Step]] = {}
    sloped: set[tuple[int, int, int]] = set()
    for table in tables:
        for position, channel in enumerate(table.channels):
            values = direction * table.values[:, position]
            for boundary, step in _steps(table, values, column, boundaries, features):
                if channel == Channel(channel.output):
                    steps.setdefault((channel.output, *boundary), []).append(step)
                else:
                    sloped.add((channel.output, *boundary))
    for key in sorted(steps.keys() - sloped):
        if (region := search.falling_region(steps[key])) is not None:
            rows = _two_rows(features, dict(enumerate(map(_reachable, features))) | region, column, key[1:])
            return verdict("broken", rows, _in_words(features, rows, column, sorted(region)))
    return verdict("undecided" if sloped or search.gave_up else "proved")


def lowest_steps(
    features: Sequence[Feature], table: Table, column: int, direction: int, boundaries: list[tuple[int, int]]
) -> Floats:
    """For each pair of the column's bins, the least that a table's first value moves in this direction."""
    lowest = dict.fromkeys(boundaries, 0.0)
    if Channel(0) in table.channels:
        values = direction * table.values[:, table.channels.index(Channel(0))]
        everywhere = {other: (1 << features[other].n_bins) - 1 for other in table.columns}
        lowest |= {pair: step(everywhere)[0] for pair, step in _steps(table, values, column, boundaries, features)}
    return np.array(list(lowest.values()))


class _Search:
    def __init__(self, everywhere: _Region, tolerance: float) -> None:
        self._everywhere, self._tolerance = everywhere, tolerance
        self._effort = _EFFORT
        self.gave_up = False

    def falling_region(self, steps: list[_Step]) -> _Region | None:
        stack: list[_Region] = [{}]
        while stack:
            region = stack.pop()
            allowed = self._everywhere | region
            lowest = sorted((step(allowed) for step in steps), key=lambda found: found[0])
            if sum(value for value, _ in lowest) >= -self._tolerance:
                continue
            shared, clash = dict(region), None
            for other, bins in (item for _, where in lowest for item in where.items()):
                if common := shared.get(other, allowed[other]) & bins:
                    shared[other] = common
                else:
                    clash = clash or (other, shared[other])
            if clash is None:
                return shared
            # Following the lowest steps wherever they agree often ends at a row that falls already.
            corner = allowed | {other: bins & -bins for other, bins in shared.items()}
            if sum(step(corner)[0] for step in steps) < -self._tolerance:
                return {other: corner[other] for other in shared}
            self._effort -= 2 * len(steps)
            if self._effort < 0:
                self.gave_up = True
                return None
            other, bins = clash
            stack += [region | {other: allowed[other] & ~bins}, region | {other: bins}]
        return None


def _steps(
    table: Table, values: Floats, column: int, boundaries: list[tuple[int, int]], features: Sequence[Feature]
) -> Iterator[tuple[tuple[int, int], _Step]]:
    """The boundaries at which a table moves, each with its step."""
    if isinstance(table, GridTable):
        place = table.columns.index(column)
        cube, levels = np.moveaxis(values.reshape(table.shape), place, 0), table.axes[place].levels.tolist()
        others = {
            axis.column: [_bits(axis.levels == level) for level in range(axis.size)]
            for axis in table.axes
            if axis.column != column
        }
        for low, high in boundaries:
            if levels[low] != levels[high] and (moves := cube[levels[high]] - cube[levels[low]]).any():
                yield (low, high), partial(_lowest_cell, moves, others)
        return
    tree = table.tree
    rights = [_bits(mask_of(tree.right_set(s), features[c].n_bins)) for s, c in enumerate(tree.column.tolist())]
    changes = 0
    for split in np.flatnonzero(tree.column == column):
        changes |= rights[split] ^ rights[split] >> 1
    for low, high in boundaries:
        if changes >> low & (1 << high - low) - 1:
            pairs = _leaf_pairs(table, rights, column, low, high)
            cases = sorted(((values[upper] - values[lower], where) for lower, upper, where in pairs), key=itemgetter(0))
            if cases[0][0] or cases[-1][0]:
                yield (low, high), partial(_lowest_case, cases)


def _lowest_cell(moves: Floats, others: dict[int, list[int]], region: _Region) -> tuple[float, _Region]:
    kept = [
        [level for level, bins in enumerate(bin_sets) if bins & region[column]] for column, bin_sets in others.items()
    ]
    inside = np.asarray(moves[np.ix_(*kept)])
    cell = np.unravel_index(inside.argmin(), inside.shape)
    where = {
        column: bin_sets[levels[at]] for (column, bin_sets), levels, at in zip(others.items(), kept, cell, strict=True)
    }
    return float(inside[cell]), where


def _lowest_case(cases: list[tuple[float, _Region]], region: _Region) -> tuple[float, _Region]:
    return next(case for case in cases if all(region[column] & bins for column, bins in case[1].items()))


def _leaf_pairs(
    table: TreeTable, rights: list[int], column: int, low: int, high: int
) -> Iterator[tuple[int, int, _Region]]:
    """The leaves that two rows reach when they differ only by being in bins `low` and `high` of a column."""
    tested, children = table.tree.column.tolist(), (table.tree.left.tolist(), table.tree.right.tolist())
    stack: list[tuple[int, int, _Region]] = [(0, 0, {})]
    while stack:
        lower, upper, where = stack.pop()
        split, held_bin = (lower, low) if lower >= 0 else (upper, high)
        if split < 0:
            yield ~lower, ~upper, where
            continue
        other = tested[split]
        for side, bins in enumerate((~rights[split], rights[split])):
            first, second = (children[side][split], upper) if lower >= 0 else (lower, children[side][split])
            if other == column:
                if bins >> held_bin & 1:
                    stack.append((first, second, where))
            elif common := where.get(other, -1) & bins:
                stack.append((first, second, where | {other: common}))


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _reachable(feature: Feature) -> int:
    """An interval that holds only a special code has no rows."""
    return _bits(feature.bin(feature.examples()) == np.arange(feature.n_bins))


def _two_rows(features: Sequence[Feature], region: _Region, column: int, boundary: tuple[int, ...]) -> Floats:
    rows = np.empty((2, len(features)))
    for position, feature in enumerate(features):
        examples = feature.examples()
        if isinstance(feature, NumericFeature):
            finite = np.min([1.0, *feature.cuts[:1], *feature.specials[:1]]) - 1
            examples[np.isneginf(examples)] = np.nextafter(finite, -np.inf) if abs(finite) > 2**52 else finite
        rows[:, position] = examples[list(boundary) if position == column else region[position].bit_length() - 1]
    return rows


def _in_words(features: Sequence[Feature], rows: Floats, column: int, others: list[int]) -> str:
    def shown(feature: Feature, value: float) -> str:
        if np.isnan(value):
            return "missing"
        if isinstance(feature, TextFeature):
            return repr(feature.labels[int(value)]) if value >= 0 else "an unseen label"
        return f"{value:.12g}"

    conditions = ", ".join(f"{features[c].name} is {shown(features[c], rows[0, c])}" for c in others)
    move = f"it does from {rows[0, column]:.12g} to {rows[1, column]:.12g}"
    return f"{move} where {conditions}" if conditions else move
