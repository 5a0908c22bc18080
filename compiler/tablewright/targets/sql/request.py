"""The options that every SQL export shares, checked, and the text around its steps."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from tablewright import __version__
from tablewright.algebra.derivation import as_model
from tablewright.display.templating import render
from tablewright.targets.manifest import Manifest, prepared
from tablewright.targets.sql.arrays import TableNames
from tablewright.targets.sql.dialect import Dialect, TooLarge
from tablewright.targets.sql.dialects import dialect_named
from tablewright.targets.sql.names import (
    check_distinct,
    column_spellings,
    in_either_case,
    result_name,
    stored_name,
    unquoted,
)
from tablewright.targets.sql.plain_tables import plain_sums
from tablewright.targets.sql.query import Query, QueryBuilder, check_estimate, numbers_in, used_columns
from tablewright.targets.sql.steps import Block
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output
from tablewright_runtime.summary import prediction_meaning

STYLES = ("plain", "fast")
_MOST_PLAIN_CELLS = 500
_MOST_PLAIN_LINES = 10_000  # which the contributions of a few deep trees can pass
_BYTES_FOR_A_LINE = 100
Written = TypeVar("Written")


@dataclass(frozen=True)
class Request:
    given_model: Model
    model: Model  # the same, with any bins that the count of unknowns needs
    dialect: Dialect
    source: str
    schema: str | None
    keys: list[str]
    outputs: list[Output]
    exposure: str | None
    renamed: dict[str, str]  # the source's name for a feature or the exposure
    style: str = "fast"

    @classmethod
    def checked(
        cls,
        model: Model,
        dialect: str,
        source: str,
        keys: str | Sequence[str] | None,
        schema: str | None,
        outputs: str | Sequence[str],
        exposure: str | None,
        columns: Mapping[str, str] | None = None,
        deep: bool = False,
    ) -> Self:
        given = as_model(model)
        if not isinstance(columns, Mapping | None):
            raise TablewrightError("columns= maps features to the source's columns. Give it as {'Area': 'area_code'}.")
        listed = [keys] if isinstance(keys, str) else list(() if keys is None else keys)
        model, chosen = prepared(given, outputs, exposure, deep)
        renamed = dict(columns or {})
        request = cls(given, model, dialect_named(dialect), source, schema, listed, chosen, exposure, renamed)
        request._check_names()
        return request

    def written(self, style: str | None, write: Callable[[Self], Written]) -> Written:
        """What `write` gives in this style. By default that is plain for a small model, unless it does not fit."""
        if style not in (None, *STYLES):
            raise TablewrightError(f"There is no SQL style {style!r}. {suggest(str(style), STYLES)}")
        numbers = numbers_in({output.sums for output in self.outputs})
        if style is None and self.model.sums.cells <= _MOST_PLAIN_CELLS and numbers <= _MOST_PLAIN_LINES:
            with suppress(TooLarge):
                return write(replace(self, style="plain"))
        return write(replace(self, style=style or "fast"))

    @property
    def columns(self) -> list[str]:
        return [column for output in self.outputs for column in output.columns]

    @property
    def result_names(self) -> list[str]:
        keys = [unquoted(key, self.dialect) for key in self.keys]
        return [result_name(name, self.dialect) for name in (*keys, *self.columns)]

    @cached_property
    def inputs(self) -> list[str]:
        """The features that the outputs depend on, and the exposure."""
        names = [self.model.features[column].name for column in used_columns(self.outputs)]
        return list(dict.fromkeys([*names, *filter(None, [self.exposure])]))

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """By each column's name as the user gave it."""
        read = [*(self.renamed.get(name, name) for name in self.inputs), *self.keys]
        # The source may hold unused features too, and no name may be taken for one of theirs.
        unused = [self.renamed.get(name, name) for name in self.model.feature_names]
        spellings = column_spellings([*read, *filter(None, unused)], self.dialect)
        return {name: spellings[name] for name in read}

    def column(self, name: str) -> str:
        """The column that holds an input."""
        return self.spellings[self.renamed.get(name, name)][0]

    @property
    def source_table(self) -> str:
        return self.table(stored_name(self.source, self.dialect))

    @property
    def prefix(self) -> str:
        """Starts the name of each step, so that none can hide the source."""
        return "step_" if self.source.lower().startswith("tw_") else "tw_"

    def table(self, name: str) -> str:
        """Dots in the schema separate its parts, as in `project.dataset`."""
        parts = [] if self.schema is None else self.schema.split(".") if isinstance(self.schema, str) else [self.schema]
        return ".".join(map(self.dialect.quote, [*(stored_name(part, self.dialect) for part in parts), name]))

    def query(self, source: str, *, view: bool = False, stored: TableNames | None = None) -> Query:
        """The steps that score `source`, which is SQL."""
        first = []
        if any(len(spellings) > 1 for spellings in self.spellings.values()):
            note = "Finds each column as it is written here, or else in lower case."
            first.append(Block(f"{self.prefix}source", note, in_either_case(source, self.spellings, self.dialect)))
        columns = {name: f"src.{self.dialect.quote(self.column(name))}" for name in self.inputs}
        keys = [self.spellings[key][0] for key in self.keys]
        query = self.query_on(first[0].name if first else source, columns, keys, view=view, stored=stored)
        return replace(query, blocks=[*first, *query.blocks])

    def query_on(self, source: str, inputs: Mapping[str, str], keys: Sequence[str] = (), **options: Any) -> Query:
        """`inputs` has the SQL of each."""
        plain = None
        if self.style == "plain":
            check_estimate(_BYTES_FOR_A_LINE * numbers_in({output.sums for output in self.outputs}), self.dialect)
            plain = plain_sums(self.given_model, self.outputs)
        builder = QueryBuilder(self.model, self.dialect, self.outputs, self.exposure, inputs, plain)
        return builder.build(source, keys, self.prefix, **options)

    def final_select(self, query: Query) -> str:
        pairs = zip([*query.keys, *query.results], self.result_names, strict=True)
        listed = ",\n  ".join(f"scored.{column} AS {self.dialect.quote(name)}" for column, name in pairs)
        return f"SELECT\n  {listed}\nFROM {query.blocks[-1].name} AS scored"

    def manifest(self, form: str, name: str | None, **more: Any) -> Manifest:
        options: dict[str, Any] = {"dialect": self.dialect.name, "form": form, "name": name, "source": self.source}
        options |= {"schema": self.schema, "keys": self.keys} | ({"columns": self.renamed} if self.renamed else {})
        return Manifest.of("sql", self.model, self.outputs, self.exposure, **options | more)

    def render(
        self, template: str, purpose: str, form: str, name: str | None, arguments: Sequence[str] = (), **holes: Any
    ) -> str:
        """A function lists its `arguments` in place of the columns that it reads."""
        sums, inputs = self.model.sums, ("Arguments:", arguments) if arguments else ("Inputs:", self._input_lines())
        holes.setdefault("manifest", self.manifest(form, name, style=self.style).line())
        return render(
            f"sql/{template}.sql.jinja",
            purpose=purpose,
            engine=self.dialect.title,
            version=__version__,
            hash=self.model.hash,
            summary=f"{len(sums.tables):,} tables, {sums.cells:,} cells, {self.model.link} link",
            meaning=prediction_meaning(self.model),
            sections=[inputs, ("Outputs:", list(map(_output_line, self.outputs)))],
            **holes,
        )

    def _input_lines(self) -> list[str]:
        lines = []
        for column in used_columns(self.outputs):
            feature = self.model.features[column]
            if isinstance(feature, NumericFeature):
                kind = f"number, {len(feature.cuts)} cuts, {len(feature.specials)} special codes"
            else:
                kind = f"text, {len(feature.labels)} labels"
            name = f"_x{column + 1} = " if self.style == "fast" else ""
            lines.append(f"{name}{self._described(feature.name)} ({kind})")
        return [*lines, f"_u1 = {self._described(self.exposure)} (exposure)"] if self.exposure else lines

    def _described(self, name: str) -> str:
        return repr(name) if self.column(name) == name else f"{name!r} from the column {self.column(name)!r}"

    def _check_names(self) -> None:
        dialect, rename = self.dialect, "with columns= (--column)"
        known = list(dict.fromkeys([*self.model.feature_names, *self.inputs]))
        for name in self.renamed:
            if name not in known:
                raise TablewrightError(f"columns= names {name!r}, which is not a feature. {suggest(str(name), known)}")
        for name in (self.source, *self.keys, *self.renamed.values()):
            dialect.quote(name)
        stored = {name: self.column(name) for name in self.inputs}
        check_distinct(stored.items(), dialect, "inputs", f"Give one another name {rename}.")
        keys = [(key, column) for key in self.keys if (column := self.spellings[key][0]) not in stored.values()]
        check_distinct([*stored.items(), *keys], dialect, "inputs", "Rename one, or leave it out.")
        for name, column in [*stored.items(), *keys]:
            if dialect.column_length and len(column) > dialect.column_length:
                raise TablewrightError(
                    f"{dialect.title} allows {dialect.column_length} characters in the name of a column, and "
                    f"{name!r} needs {len(column)}. Give its name in the table {rename}."
                )
        shown = zip([*self.keys, *self.columns], self.result_names, strict=True)
        check_distinct(shown, dialect, "result columns", "Rename one, or leave it out.")


def checked_name(name: str) -> str:
    """The name of a view, or the start of the names of lookup tables."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\x00-\x1f]+", name):
        raise TablewrightError(f"name={name!r} is not a name for a table or view. Give one line of text.")
    return name


def _output_line(output: Output) -> str:
    base = f" (raw = their sum + {', '.join(map(repr, output.base))})" if output.base else ""
    return output.name + base + (", or NULL for an input that training never saw" if output.refusal else "")
