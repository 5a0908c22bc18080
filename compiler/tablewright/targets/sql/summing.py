"""From bins to sums of tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from math import inf
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.sql.arrays import Arrays, field_of
from tablewright.targets.sql.binning import bin_name, value_name
from tablewright.targets.sql.branching import CaseWriter
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import NEW_TERM, balanced_sum, count_operands
from tablewright.targets.sql.guards import guarded_sql
from tablewright.targets.sql.layout import Layout, field_bits
from tablewright.targets.sql.steps import Step
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.tables import Channel, GridTable, Table

MOST_SHARED_COLUMNS = 500  # in one step, which leaves room below every engine's limit
_FEW_BRANCHES = 100  # compile in about 0.1 s
_NEAR_ZERO = 1e-150

Codes: TypeAlias = NDArray[np.int64]  # a number for each bin


class SumWriter:
    """Adds the steps of each sum to `steps`. A sum with many tables takes several rounds of them."""

    def __init__(self, features: Sequence[Feature], arrays: Arrays, steps: list[Step]) -> None:
        self._features, self._arrays, self._dialect, self._steps = features, arrays, arrays.dialect, steps
        self._case_writer = CaseWriter(features, arrays, self._shared, self._copied)
        self._copies: dict[str, str] = {}
        self._sides = Step("sides", "Copies of inputs, in which a missing value lies at the end that it goes with.")
        steps.append(self._sides)
        self._numbers: Iterator[int] = count(1)
        self._start_round()

    def add(self, layout: Layout, name: str) -> list[str]:
        """Gives the names of the columns that hold the sum's outputs."""
        totals = [self._dialect.double(value) for value in layout.intercept]
        most_operands = (self._dialect.max_operands or inf) / 4  # leaves room for a large table to end the round
        for part in (*layout.words, *layout.branched):
            crowded = len(self._positions) + len(self._leaves) >= MOST_SHARED_COLUMNS
            if crowded or self._operands >= most_operands:
                totals = self._finish_round(totals, name)
                self._steps[-1].fenced = True
            if isinstance(part, list):
                self._add_word(part, name)
            else:
                self._add_branched(part, name)
        holds = cache(self._case_writer.holds)
        for channel, guarded in layout.guarded.items():
            self._terms[channel].append(guarded_sql(guarded, self._arrays, holds))
        totals = self._finish_round(totals, name)
        if layout.guarded:
            self._steps[-1].note += " Small tables are a typical row's sum plus corrections, counted in a tiny unit."
        return totals

    def _start_round(self) -> None:
        self._records: dict[int, tuple[str, list[Codes]]] = {}  # by feature: its column, and its share of each word
        self._operands = 0
        self._cases: dict[Channel, dict[str, int]] = defaultdict(dict)  # the splits of each term that is a CASE
        self._positions: dict[str, str] = {}
        self._leaves: dict[str, str] = {}
        self._terms: dict[Channel, list[str]] = defaultdict(list)

    def _shared(self, expression: str) -> str:
        if expression not in self._positions:
            self._positions[expression] = f"_i{next(self._numbers)}"
        return self._positions[expression]

    def _copied(self, expression: str) -> str:
        if expression not in self._copies:
            self._copies[expression] = f"_v{len(self._copies) + 1}"
            self._sides.columns[self._copies[expression]] = expression
        return self._copies[expression]

    def _add_word(self, grids: Sequence[GridTable], name: str) -> None:
        """Each feature's bin gives a number, and their sum holds the row's position in each grid, in its own bits."""
        codes = {column: np.zeros(self._features[column].n_bins, np.int64) for g in grids for column in g.columns}
        shifts = np.cumsum([0, *map(field_bits, grids)]).tolist()
        for grid, shift in zip(grids, shifts, strict=False):
            codes[grid.columns[0]] += 1 << shift
            for axis, stride in zip(grid.axes, grid.strides, strict=True):
                codes[axis.column] += axis.levels.astype(np.int64) * stride << shift
        parts = [self._share_of_word(column, by_bin) for column, by_bin in sorted(codes.items())]
        if shifts[-1] > 31 and self._dialect.widen:
            parts = list(map(self._dialect.widen.format, parts))
        word = balanced_sum(parts, self._dialect.flat_sum, " + " if self._arrays.has_records else NEW_TERM)
        if self._arrays.has_records:
            word = f"CAST({word} AS {self._dialect.integer_type})"
        if len(grids) > 1 or len(grids[0].channels) > 1:
            word = self._shared(word)
        for grid, shift in zip(grids, shifts, strict=False):
            position = f"({word} >> {shift})" if shift else word
            if grid is not grids[-1]:
                position = f"({position} & {2 ** field_bits(grid) - 1})"
            self._look_up(grid, position, name)

    def _share_of_word(self, column: int, codes: Codes) -> str:
        if not self._arrays.has_records:
            return self._arrays.lookup("levels", codes)(bin_name(column))
        if column not in self._records:
            self._records[column] = (f"_i{next(self._numbers)}", [])
        name, fields = self._records[column]
        fields.append(codes)
        return field_of(name, len(fields) - 1)

    def _add_branched(self, table: Table, name: str) -> None:
        arrays = self._arrays
        if arrays.stored or (arrays.available and (len(table.channels) > 1 or self._dialect.numbers_leaves)):
            (leaf,) = self._case_writer.cases(table, [[str(cell + 1) for cell in range(table.cells)]])
            if len(table.channels) > 1:
                leaf = self._leaves.setdefault(leaf, f"_i{next(self._numbers)}")
            self._look_up(table, leaf, name)
            return
        results = [list(map(self._dialect.double, values)) for values in table.values.T.tolist()]
        for channel, case in zip(table.channels, self._case_writer.cases(table, results), strict=True):
            self._add_term(channel, case)
            self._cases[channel][case] = table.cells - 1

    def _look_up(self, table: Table, position: str, name: str) -> None:
        for channel, values in zip(table.channels, table.values.T, strict=True):
            self._add_term(channel, self._arrays.lookup("cells", values, (name, table, channel))(position))

    def _add_term(self, channel: Channel, term: str) -> None:
        self._terms[channel].append(term)
        if self._dialect.max_operands:
            self._operands += count_operands(term)

    def _finish_round(self, totals: Sequence[str], name: str) -> list[str]:
        flat = self._dialect.flat_sum
        for channel, cases in self._cases.items():
            if self._dialect.uncompiled and sum(cases.values()) > _FEW_BRANCHES:
                branched = balanced_sum([term for term in self._terms[channel] if term in cases], flat)
                others = [term for term in self._terms[channel] if term not in cases]
                self._terms[channel] = [*others, self._dialect.uncompiled.format(branched)]
        terms = [[total, *self._terms.get(Channel(output), ())] for output, total in enumerate(totals)]
        for output, column in sorted({(c.output, c.column) for c in self._terms if c.part != "value"}):
            terms[output].append(self._slope_term(output, column))
        sums = {f"_s{next(self._numbers)}": balanced_sum(addends, flat) for addends in terms}
        records = {
            record: self._arrays.records("words", fields)(bin_name(c)) for c, (record, fields) in self._records.items()
        }
        self._steps += [
            Step("shares", "What each feature adds to the row's positions in the tables.", records),
            Step("positions", "Where the row falls in the tables.", {n: e for e, n in self._positions.items()}),
            Step("leaves", "The leaf that the row reaches in each tree.", {n: e for e, n in self._leaves.items()}),
            Step(f"{name}_sum", "The intercept plus one cell from each table.", sums),
        ]
        self._start_round()
        return list(sums)

    def _slope_term(self, output: int, column: int) -> str:
        feature, double = self._features[column], self._dialect.double
        assert isinstance(feature, NumericFeature)
        slopes, offsets = (self._terms.get(Channel(output, part, column), []) for part in ("slope", "offset"))
        term = slope_term(value_name(column), feature, slopes, offsets, self._dialect)
        return f"CASE WHEN {bin_name(column)} > {feature.first_interval} THEN {term} ELSE {double(0)} END"


def slope_term(x: str, feature: NumericFeature, slopes: Sequence[str], offsets: Sequence[str], dialect: Dialect) -> str:
    """For a value that is neither missing nor a special code."""
    assert feature.clip
    double = dialect.double
    slope, offset = (balanced_sum(terms or [double(0)], dialect.flat_sum) for terms in (slopes, offsets))
    distance = dialect.clamp.format(x=x, low=double(feature.clip[0]), high=double(feature.clip[1]))
    if abs(feature.centre) < _NEAR_ZERO:
        # Rounds the tiniest distances to 0, since PostgreSQL raises an error when a product underflows.
        distance = f"({distance} + {double(_NEAR_ZERO)}) - {double(_NEAR_ZERO)}"
    return f"({slope}) * ({distance} - {double(feature.centre)}) - ({offset})"
