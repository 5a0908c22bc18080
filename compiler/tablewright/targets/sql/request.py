"""The options that every SQL export shares, checked, and the text around its steps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from tablewright import __version__
from tablewright.targets.manifest import Manifest, chosen_outputs
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.dialects import dialect_named
from tablewright.targets.sql.query import Query, used_columns
from tablewright.templating import render
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output


@dataclass(frozen=True)
class Request:
    model: Model
    dialect: Dialect
    source: str
    schema: str | None
    keys: list[str]
    outputs: list[Output]
    exposure: str | None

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
    ) -> Self:
        if not isinstance(model, Model):
            raise TablewrightError(
                f"An export takes a Model, not {type(model).__name__}. Pass est.model_ or tw.compile(...)."
            )
        listed = [keys] if isinstance(keys, str) else list(() if keys is None else keys)
        chosen = chosen_outputs(model, outputs, exposure)
        request = cls(model, dialect_named(dialect), source, schema, listed, chosen, exposure)
        for name in (source, *listed):
            request.dialect.quote(name)
        inputs = [model.features[column].name for column in used_columns(chosen)]
        request._check_distinct(list(dict.fromkeys([*inputs, *listed, *filter(None, [exposure])])), "inputs")
        request._check_distinct([*listed, *request.columns], "result columns")
        return request

    @property
    def columns(self) -> list[str]:
        return [column for output in self.outputs for column in output.columns]

    @property
    def prefix(self) -> str:
        """Starts the name of each step, so that none can hide the source."""
        return "step_" if self.source.lower().startswith("tw_") else "tw_"

    def table(self, name: str) -> str:
        return qualified(self.dialect, self.schema, name)

    def final_select(self, query: Query) -> str:
        pairs = zip([*query.keys, *query.results], [*self.keys, *self.columns], strict=True)
        listed = ",\n  ".join(f"scored.{own} AS {self.dialect.quote(name)}" for own, name in pairs)
        return f"SELECT\n  {listed}\nFROM {query.blocks[-1].name} AS scored"

    def render(self, template: str, purpose: str, form: str, name: str | None, **holes: Any) -> str:
        options: dict[str, str | list[str] | None] = {"dialect": self.dialect.name, "form": form, "name": name}
        manifest = Manifest(
            target="sql",
            model=self.model.hash,
            outputs=tuple(output.name for output in self.outputs),
            exposure=self.exposure,
            options=options | {"source": self.source, "schema": self.schema, "keys": self.keys},
        )
        sums = self.model.sums
        return render(
            f"sql/{template}.sql.jinja",
            purpose=purpose,
            engine=self.dialect.title,
            version=__version__,
            hash=self.model.hash,
            summary=f"{len(sums.tables):,} tables, {sums.cells:,} cells, {self.model.link} link",
            sections=[("Inputs:", self._input_lines()), ("Outputs:", list(map(_output_line, self.outputs)))],
            manifest=manifest.line(),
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
            lines.append(f"_x{column + 1} = {feature.name!r} ({kind})")
        return lines + [f"_u1 = {self.exposure!r} (exposure)"] * bool(self.exposure)

    def _check_distinct(self, names: Sequence[str], kind: str) -> None:
        dialect = self.dialect
        seen: dict[bytes, int] = {}
        for position, name in enumerate(names):
            folded = (name.lower() if dialect.names_ignore_case else name).encode()[: dialect.name_bytes]
            if (first := seen.setdefault(folded, position)) != position:
                raise TablewrightError(
                    f"{dialect.title} would take the {kind} {names[first]!r} and {name!r} for the same column. "
                    "Rename one, or leave it out."
                )


def qualified(dialect: Dialect, schema: str | None, name: str) -> str:
    """Dots in a schema separate its parts, as in `project.dataset`."""
    parts = [] if schema is None else schema.split(".") if isinstance(schema, str) else [schema]
    return ".".join(map(dialect.quote, [*parts, name]))


def checked_name(name: str) -> str:
    """The name of a view, or the start of the names of lookup tables."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\x00-\x1f]+", name):
        raise TablewrightError(f"name={name!r} is not a name for a table or view. Give one line of text.")
    return name


def _output_line(output: Output) -> str:
    if output.base:
        return f"{output.name} (raw = their sum + {', '.join(map(repr, output.base))})"
    return output.name
