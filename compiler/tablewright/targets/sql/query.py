"""Puts the steps of a scoring query together."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tablewright.targets.sql.arrays import Arrays, TableNames
from tablewright.targets.sql.binning import binning_steps, reading_steps
from tablewright.targets.sql.dialect import Dialect, TooLarge
from tablewright.targets.sql.finishing import graded, linked, ranked
from tablewright.targets.sql.layout import Layout, estimate, fast_layout, stored_layout
from tablewright.targets.sql.plain import PlainWriter
from tablewright.targets.sql.plain_tables import PlainSum
from tablewright.targets.sql.steps import Block, Step, chain
from tablewright.targets.sql.summing import MOST_SHARED_COLUMNS, SumWriter
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output, with_refusal
from tablewright_runtime.tables import TableSum

# Rough sizes, which choose forms that will fit. Only the written text is held against a limit.
_BYTES_FOR_A_COMPARISON = 100  # of a split on a value, with its leaf
_BYTES_FOR_A_BIN = 40
_BYTES_FOR_A_USE = 20  # of a stored table, or of a split
_BYTES_FOR_A_FEATURE = 600
_BYTES_FOR_A_FUSED_NUMBER = 4  # at best, since adding grids together can shrink them
_SHARE_FOR_TABLES = 0.8  # of what is left, since sizes are only estimated
_SHARE_FOR_STEPS = 0.9  # of the limit. The rest is for the header, or for the rows of a self-check
# What ClickHouse counts as elements of the syntax tree: a call or an operator is two, and a list of numbers is one.
_LITERAL_OR_COMMENT = re.compile(r"--.*|'[^']*'|\[[-\d.,e+]*\]|\d[\d.]*e[-+]?\d+")
_LEAF_TOKEN = re.compile(r"\b(?:_\w+|\d+)\b")
_CALL_TOKEN = re.compile(r"\bCASE\b|\b(?:AND|OR|NOT|IN|BETWEEN)\b|\w\(|\[|[<>=]+| [-+*/] ")


@dataclass(frozen=True)
class Query:
    blocks: list[Block]
    keys: list[str]  # the columns of the last block
    results: list[str]
    arrays: Arrays


@dataclass(frozen=True)
class QueryBuilder:
    model: Model
    dialect: Dialect
    outputs: Sequence[Output]
    exposure: str | None
    columns: Mapping[str, str] = field(default_factory=dict)  # the SQL of an input, if not the column of its name
    plain: Mapping[TableSum, PlainSum] | None = None  # each sum as the plain style lists it

    def build(
        self, source: str, keys: Sequence[str], prefix: str, *, view: bool = False, stored: TableNames | None = None
    ) -> Query:
        """`source` is SQL, and `keys` are names of its columns."""
        model, dialect, sums = self.model, self.dialect, self._sums
        sources = {column: self._column(model.features[column].name) for column in used_columns(self.outputs)}
        # Comparing values takes longer constants, and up to four columns for a feature: value, bin and two copies.
        width = 4 * len(sources) + len(keys) + MOST_SHARED_COLUMNS + sum(part.n_outputs for part in sums)
        if width > dialect.max_columns or _BYTES_FOR_A_COMPARISON * numbers_in(sums) > dialect.max_bytes:
            dialect = replace(dialect, compares_values=False, guard_nesting=0)
        arrays = Arrays(dialect, prefix, stored)
        key_columns = {f"_k{number}": f"src.{dialect.quote(key)}" for number, key in enumerate(keys, 1)}
        # A search function reads a value once, where nested CASE reads it at every level.
        note = "The source's columns, as doubles or as exact text."
        inputs = Step("inputs", note, dict(key_columns), inlinable=bool(dialect.search) and self.plain is None)
        binning, steps, totals = list[Step](), list[Step](), {}
        if self.plain is None:
            binning, writer = binning_steps(model, sources, inputs, arrays), SumWriter(model.features, arrays, steps)
            for part, name in sums.items():
                layout = self._stored_layout(part) if stored else self._fast_layout(part, dialect)
                if (splits := sum(table.cells - 1 for table in layout.branched)) > (most := dialect.max_splits):
                    raise TooLarge(f"has {splits:,} splits, and {dialect.title} plans more than {most:,} too slowly")
                totals[part] = writer.add(layout, name)
        else:
            lister = PlainWriter(model, dialect, steps)
            lister.read(sources, inputs)
            for part, name in sums.items():
                output = next(output for output in with_refusal(self.outputs) if output.sums is part)
                totals[part] = lister.add(self.plain[part], name, output)
        results = self._results(totals, inputs, steps)
        steps.append(Step("results", "The outputs.", results))

        def chained(binning: list[Step]) -> list[Block]:
            return chain([inputs, *binning, *steps], source, [*key_columns, *results], arrays, prefix, view)

        blocks = chained(binning)
        could_shrink = binning and dialect.terse_search
        if could_shrink and size_problem("".join(block.query for block in blocks), dialect, _SHARE_FOR_STEPS):
            arrays.dialect = replace(dialect, search=dialect.terse_search)
            blocks = chained(binning_steps(model, sources, inputs, arrays))
        return Query(blocks, list(key_columns), list(results), arrays)

    @cached_property
    def _sums(self) -> dict[TableSum, str]:
        """Each sum that the outputs need, with the name of its step."""
        names: dict[TableSum, str] = {}
        for output in with_refusal(self.outputs):
            names.setdefault(output.sums, {"prediction": "raw", "grade": "points"}.get(output.name, output.name))
        return names

    def _results(self, sums: Mapping[TableSum, list[str]], inputs: Step, steps: list[Step]) -> dict[str, str]:
        dialect = self.dialect
        results: list[str] = []
        for output in self.outputs:
            # A factor of NULL refuses a row. Inside a CASE, ClickHouse would evaluate each result many times over.
            unknowns = output.refusal and sums[output.refusal.sums][0]
            gate = f" * CASE WHEN {unknowns} = 0 THEN 1 END" if unknowns else ""
            if output.ranking:
                results += ranked(output.ranking, sums[output.sums], dialect, steps, gate)
                continue
            if output.grading:
                results.append(graded(output.grading, sums[output.sums][0], dialect, gate))
                continue
            found = linked(output.link, sums[output.sums], dialect, steps)
            if self.exposure and output.name == "prediction":
                steps += self._exposure_steps(self.exposure, inputs)
                # A row with no valid exposure has no prediction. NaN fails one comparison or the other.
                valid = f"_u1 >= 0 AND _u1 <= {dialect.double(1.7976931348623157e308)}"
                found = [f"CASE WHEN {valid} THEN {rate} * _u1 END" for rate in found]
            results += [f"({result}){gate}" for result in found] if gate else found
        return {f"_r{number}": result for number, result in enumerate(results, 1)}

    def _exposure_steps(self, name: str, inputs: Step) -> list[Step]:
        """Reads the exposure as `_u1`. If it is a feature too, its text is read as that feature's is."""
        for column, feature in enumerate(self.model.features):
            if feature.name == name and isinstance(feature, NumericFeature) and feature.notation:
                return reading_steps(self.model, {column: self._column(name)}, {column: "_u1"}, inputs, self.dialect)
        inputs.columns["_u1"] = self.dialect.number.format(x=self._column(name))
        return []

    def _column(self, name: str) -> str:
        return self.columns.get(name) or f"src.{self.dialect.quote(name)}"

    def _fast_layout(self, sums: TableSum, dialect: Dialect) -> Layout:
        features = self.model.features
        count = numbers_in([sums])
        check_estimate(_BYTES_FOR_A_FUSED_NUMBER * count, self.dialect)
        binning = sum(_BYTES_FOR_A_FEATURE + _BYTES_FOR_A_BIN * features[c].n_bins for c in used_columns(self.outputs))
        room = (dialect.max_bytes - binning) * _SHARE_FOR_TABLES * (1 + count) / (1 + numbers_in(self._sums))
        layout = fast_layout(features, sums, dialect, room, self.model.reference)
        check_estimate(estimate(features, layout, dialect).size, self.dialect)
        return layout

    def _stored_layout(self, sums: TableSum) -> Layout:
        layout = stored_layout(sums)
        splits = sum(table.cells - 1 for table in layout.branched)
        check_estimate(_BYTES_FOR_A_USE * (splits + sum(len(table.channels) for table in sums.tables)), self.dialect)
        return layout


def check_estimate(size: float, dialect: Dialect) -> None:
    """Spares the time to write a query whose estimated size is far past the limit."""
    if size > 2 * (limit := dialect.max_bytes):
        raise TooLarge(f"would be over {size / 2:,.0f} bytes, and the limit for {dialect.title} is {limit:,}")


def used_columns(outputs: Sequence[Output]) -> list[int]:
    """The features that these outputs depend on."""
    tables = (table for output in with_refusal(outputs) for table in (*output.sums.tables, *output.deep_trees))
    indexed = {column for table in tables for column in table.columns}
    return sorted(indexed | {column for output in outputs for _, column in output.sums.slopes})


def numbers_in(sums: Iterable[TableSum]) -> int:
    return sum(table.values.size for part in sums for table in part.tables)


def size_problem(text: str, dialect: Dialect, share: float = 1) -> str | None:
    if (size := len(text.encode())) > share * dialect.max_bytes:
        return f"is {size:,} bytes of SQL, and the limit for {dialect.title} is {dialect.max_bytes:,}"
    if dialect.max_tokens:
        bare = _LITERAL_OR_COMMENT.sub(" 0 ", text)
        tokens = len(_LEAF_TOKEN.findall(bare)) + 2 * len(_CALL_TOKEN.findall(bare))
        if tokens > share * dialect.max_tokens:
            return f"has about {tokens:,} syntax elements, and {dialect.title} allows {dialect.max_tokens:,}"
    return None


def check_size(text: str, dialect: Dialect) -> None:
    if problem := size_problem(text, dialect):
        raise TooLarge(problem)
