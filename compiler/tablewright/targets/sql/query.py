"""Puts the steps of a scoring query together."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tablewright.targets.sql.arrays import Arrays, TableNames
from tablewright.targets.sql.binning import binning_steps
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import count_operands
from tablewright.targets.sql.finishing import linked, ranked
from tablewright.targets.sql.layout import Layout, estimate, fast_layout, plain_layout
from tablewright.targets.sql.steps import Block, Step, chain, divided
from tablewright.targets.sql.summing import Summer
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output, with_refusal
from tablewright_runtime.tables import TableSum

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


class TooLarge(TablewrightError):
    """The query would pass a limit of its engine. The message says only which; callers add what would fit."""


@dataclass(frozen=True)
class Query:
    blocks: list[Block]
    keys: list[str]  # the columns of the last block
    results: list[str]
    arrays: Arrays


class QueryBuilder:
    def __init__(
        self,
        model: Model,
        dialect: Dialect,
        outputs: Sequence[Output],
        exposure: str | None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        """`columns` has the source's name for each input that it calls otherwise."""
        self.model, self.dialect, self.outputs, self.exposure = model, dialect, outputs, exposure
        self._columns = columns or {}

    def build(
        self,
        source: str,
        keys: Sequence[str],
        prefix: str,
        *,
        view: bool = False,
        stored: TableNames | None = None,
    ) -> Query:
        """`source` is SQL, and `keys` are names of its columns."""
        dialect = self.dialect
        # The fastest forms take more text, or more columns for each feature.
        compact = replace(
            dialect, search=dialect.terse_search or dialect.search, compares_values=False, guard_nesting=0
        )
        if compact != dialect:
            with suppress(TooLarge):
                query = self._written(dialect, source, keys, prefix, view, stored)
                check_size("".join(block.query for block in query.blocks), dialect, _SHARE_FOR_STEPS)
                return query
        return self._written(compact, source, keys, prefix, view, stored)

    def _written(
        self, dialect: Dialect, source: str, keys: Sequence[str], prefix: str, view: bool, stored: TableNames | None
    ) -> Query:
        model = self.model
        arrays = Arrays(dialect, prefix, stored)
        # A search function reads a value once, where nested CASE reads it at every level.
        inputs = Step("inputs", "The source's columns, as doubles or as exact text.", cheap=bool(dialect.search))
        inputs.columns = {f"_k{number}": f"src.{dialect.quote(key)}" for number, key in enumerate(keys, 1)}
        key_names = list(inputs.columns)
        steps = [inputs, *binning_steps(model, used_columns(self.outputs), inputs, arrays)]
        for name in inputs.columns.keys() - key_names:
            feature = model.features[int(name[2:]) - 1].name
            inputs.columns[name] = inputs.columns[name].replace(f"src.{dialect.quote(feature)}", self._column(feature))
        summer = Summer(model.features, arrays, steps)
        sums: dict[TableSum, list[str]] = {}
        for output in with_refusal(self.outputs):
            if output.sums not in sums:
                layout = self._plain_layout(output.sums) if stored else self._fast_layout(output.sums, dialect)
                sums[output.sums] = summer.add(layout, "raw" if output.name == "prediction" else output.name)
        results: list[str] = []
        for output in self.outputs:
            # A factor of NULL refuses a row. Inside a CASE, ClickHouse would evaluate each result many times over.
            unknowns = output.refusal and sums[output.refusal.sums][0]
            gate = f" * CASE WHEN {unknowns} = 0 THEN 1 END" if unknowns else ""
            if output.ranking:
                results += ranked(output.ranking, sums[output.sums], dialect, steps, gate)
                continue
            found = linked(output.link, sums[output.sums], dialect, steps)
            if self.exposure and output.name == "prediction":
                inputs.columns["_u1"] = dialect.number.format(x=self._column(self.exposure))
                # A row with no valid exposure has no prediction. NaN fails one comparison or the other.
                valid = f"_u1 >= 0 AND _u1 <= {dialect.double(1.7976931348623157e308)}"
                found = [f"CASE WHEN {valid} THEN {rate} * _u1 END" for rate in found]
            results += [f"({result}){gate}" for result in found] if gate else found
        named = {f"_r{number}": result for number, result in enumerate(results, 1)}
        steps.append(Step("results", "The outputs.", named))
        if dialect.max_operands:
            room = dialect.max_operands - dialect.max_columns  # for the columns that a step carries on
            steps = [inputs, *(part for step in steps[1:] for part in divided(step, room))]
            inputs.apart = True
        blocks, widest = chain(steps, source, [*key_names, *named], arrays, prefix, view)
        if widest > dialect.max_columns:
            raise TooLarge(f"needs {widest:,} columns in one step, and {dialect.title} allows {dialect.max_columns:,}")
        if dialect.max_operands and (most := max(count_operands(b.query) for b in blocks)) > dialect.max_operands:
            raise TooLarge(
                f"needs {most:,} identifiers and constants in one step, and {dialect.title} allows "
                f"{dialect.max_operands:,}"
            )
        return Query(blocks, key_names, list(named), arrays)

    def _column(self, name: str) -> str:
        return f"src.{self.dialect.quote(self._columns.get(name, name))}"

    def _fast_layout(self, sums: TableSum, dialect: Dialect) -> Layout:
        features = self.model.features
        count = sum(table.values.size for table in sums.tables)
        self._refuse_if_hopeless(_BYTES_FOR_A_FUSED_NUMBER * count)
        binning = sum(_BYTES_FOR_A_FEATURE + _BYTES_FOR_A_BIN * features[c].n_bins for c in used_columns(self.outputs))
        total = sum(table.values.size for own in {output.sums for output in self.outputs} for table in own.tables)
        room = (dialect.max_bytes - binning) * _SHARE_FOR_TABLES * (1 + count) / (1 + total)
        layout = fast_layout(features, sums, dialect, room, self.model.reference)
        self._refuse_if_hopeless(estimate(features, layout, dialect).size)
        return layout

    def _plain_layout(self, sums: TableSum) -> Layout:
        layout = plain_layout(sums)
        splits = sum(table.cells - 1 for table in layout.branched)
        self._refuse_if_hopeless(_BYTES_FOR_A_USE * (splits + sum(len(table.channels) for table in sums.tables)))
        return layout

    def _refuse_if_hopeless(self, size: float) -> None:
        """Spares the time to write a query whose estimated size is far past the limit."""
        if size > 2 * (limit := self.dialect.max_bytes):
            raise TooLarge(f"would be over {size / 2:,.0f} bytes, and the limit for {self.dialect.title} is {limit:,}")


def used_columns(outputs: Sequence[Output]) -> list[int]:
    """The features that these outputs depend on."""
    indexed = {column for output in with_refusal(outputs) for table in output.sums.tables for column in table.columns}
    return sorted(indexed | {column for output in outputs for _, column in output.sums.slopes})


def check_size(text: str, dialect: Dialect, share: float = 1) -> None:
    if (size := len(text.encode())) > share * dialect.max_bytes:
        raise TooLarge(f"is {size:,} bytes of SQL, and the limit for {dialect.title} is {dialect.max_bytes:,}")
    if dialect.max_tokens:
        bare = _LITERAL_OR_COMMENT.sub(" 0 ", text)
        tokens = len(_LEAF_TOKEN.findall(bare)) + 2 * len(_CALL_TOKEN.findall(bare))
        if tokens > share * dialect.max_tokens:
            raise TooLarge(f"has about {tokens:,} syntax elements, and {dialect.title} allows {dialect.max_tokens:,}")
