"""Arranges corrections behind tests, with the rarest condition outermost, so that a row skips most of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.sql.arrays import Arrays
from tablewright.targets.sql.binning import bin_name, is_compared_by_value
from tablewright.targets.sql.corrections import Condition, Corrections
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import balanced_sum
from tablewright_runtime.features import Feature, Reference

_FEWEST_FOR_A_LOOKUP = 3
_COMMON = 0.2  # of the rows. Compiling the corrections under a rarer condition takes longer than it saves
_PRICE_OF_UNCOMPILED = 2
_PARENTS_TRIED = 200  # with no guard inside a wider one, up to 1.5x slower on SQLite
_NARROW = 2**31

Terms: TypeAlias = list[tuple[tuple[Condition, ...], int]]
Arm: TypeAlias = tuple[Condition, "Guarded"]


@dataclass
class Guarded:
    """A constant, plus amounts that are looked up by a feature's bin, plus one arm or none from each CASE."""

    constant: int = 0
    lookups: dict[int, NDArray[np.int64]] = field(default_factory=dict)
    cases: list[list[Arm]] = field(default_factory=list)

    def nested(self) -> Iterator["Guarded"]:
        yield self
        for arms in self.cases:
            for _, inner in arms:
                yield from inner.nested()


class GuardedSum(NamedTuple):
    common: Guarded
    rare: Guarded  # for an engine that should be kept from compiling them
    unit: float
    steps: float  # the tests and lookups that an average row needs, with rare ones at their higher price


class GuardBuilder:
    def __init__(self, features: Sequence[Feature], shares: Reference, dialect: Dialect) -> None:
        self._shares, self._dialect, self._steps = shares, dialect, 0.0
        self._binned = {column for column, feature in enumerate(features) if not is_compared_by_value(feature, dialect)}
        self._mask = cache(lambda condition: condition.mask(len(shares[condition.column])))
        self._chance = cache(lambda condition: float(shares[condition.column] @ self._mask(condition)))

    def arrange(self, corrections: Corrections) -> GuardedSum:
        common: Terms = []
        rare: Terms = []
        for conditions, amount in corrections.amounts.items():
            ordered = tuple(sorted(conditions, key=self._chance))
            is_rare = self._dialect.uncompiled and ordered and self._chance(ordered[0]) < _COMMON
            is_rare = is_rare and (len(ordered) > 1 or ordered[0].column not in self._binned)
            (rare if is_rare else common).append((ordered, amount))
        self._steps, room = 0.0, self._dialect.guard_nesting
        uncompiled = self._sum(rare, 1, room)
        self._steps *= _PRICE_OF_UNCOMPILED
        return GuardedSum(self._sum(common, 1, room), uncompiled, corrections.unit, self._steps)

    def _sum(self, terms: Terms, reach: float, room: int) -> Guarded:
        """`reach` is the share of rows that get here, and `room` the levels of CASE that are left."""
        total = Guarded(sum(amount for conditions, amount in terms if not conditions))
        by_column: dict[int, Terms] = defaultdict(list)
        for term in terms:
            if term[0]:
                by_column[term[0][0].column].append(term)
        for column, guarded in sorted(by_column.items()):
            last = [(conditions[0], amount) for conditions, amount in guarded if len(conditions) == 1]
            if self._dialect.has_arrays and column in self._binned and len(last) >= _FEWEST_FOR_A_LOOKUP:
                total.lookups[column] = np.array([a for _, a in last], np.int64) @ [self._mask(c) for c, _ in last]
                guarded = [term for term in guarded if len(term[0]) > 1]
                self._steps += reach
            if guarded:
                total.cases += self._on_one_feature(guarded, reach, room)
        return total

    def _on_one_feature(self, terms: Terms, reach: float, room: int) -> list[list[Arm]]:
        behind: dict[Condition, Terms] = defaultdict(list)
        for conditions, amount in terms:
            behind[conditions[0]].append((conditions[1:], amount))
        inside = self._containment(list(behind), room + 1 - max(len(conditions) for conditions, _ in terms))

        def cases(outer: Condition | None, room: int) -> list[list[Arm]]:
            found = []
            for group in _exclusive_groups(sorted(inside[outer], key=self._chance, reverse=True)):
                arms, undecided = [], reach * (self._chance(outer) if outer else 1)
                for condition in group:
                    taken = reach * self._chance(condition)
                    self._steps, undecided = self._steps + undecided, undecided - taken
                    inner = self._sum(behind[condition], taken, room - 1)
                    inner.cases += cases(condition, room - 1)
                    arms.append((condition, inner))
                found.append(arms)
            return found

        return cases(None, room)

    def _containment(self, conditions: list[Condition], room: int) -> dict[Condition | None, list[Condition]]:
        """Puts each condition inside the rarest one that it implies. Where that is too deep, only some hold others."""
        conditions = sorted(conditions, key=lambda condition: -condition.bins.bit_count())
        parents: dict[Condition, Condition | None] = {}
        depths: dict[Condition | None, int] = {None: -1}
        for condition in conditions:
            wider = (other for other in islice(reversed(parents), _PARENTS_TRIED) if not condition.bins & ~other.bins)
            parents[condition] = parent = min(wider, key=self._chance, default=None)
            depths[condition] = depths[parent] + 1
        if room < 2:
            return defaultdict(list, {None: conditions})
        stride, inside = -(-max(depths.values()) // (room - 1)), defaultdict(list)
        for condition, parent in parents.items():
            if parent and depths[parent] % stride:
                parents[condition] = parents[parent]
            inside[parents[condition]].append(condition)
        return inside


def _exclusive_groups(conditions: Sequence[Condition]) -> list[list[Condition]]:
    """Conditions that cannot hold together are arms of one CASE."""
    groups: list[list[Condition]] = []
    covered: list[int] = []
    for condition in conditions:
        place = next((n for n, bins in enumerate(covered) if not bins & condition.bins), len(groups))
        if place == len(groups):
            groups.append([])
            covered.append(0)
        groups[place].append(condition)
        covered[place] |= condition.bins
    return groups


def guarded_sql(guarded: GuardedSum, arrays: Arrays, test: Callable[[Condition], str]) -> str:
    """The sum as a double."""
    dialect = arrays.dialect
    widen = (dialect.widen or "{}").format

    def number(amount: int) -> str:
        return widen(amount) if 0 < abs(amount) <= _NARROW else str(amount)

    def terms(total: Guarded, carried: int = 0) -> list[str]:
        """The constant is carried into the arms of a CASE, which spares an addition."""
        constant = total.constant + carried
        found = [widen(arrays.lookup("levels", amounts)(bin_name(column))) for column, amounts in total.lookups.items()]
        for arms in total.cases:
            results = (balanced_sum(terms(inner, constant), dialect.flat_sum, " + ") for _, inner in arms)
            whens = (f"WHEN {test(arm[0])} THEN {result} " for arm, result in zip(arms, results, strict=True))
            found.append(f"CASE {''.join(whens)}ELSE {number(constant)} END")
            constant = 0
        return [*found, number(constant)] if constant or not found else found

    parts = terms(guarded.common)
    if dialect.uncompiled and guarded.rare != Guarded():
        parts.append(dialect.uncompiled.format(balanced_sum(terms(guarded.rare), dialect.flat_sum)))
    whole = balanced_sum(parts, dialect.flat_sum)
    return f"CAST({whole} AS {dialect.double_type}) * {dialect.double(guarded.unit)}"
