"""`export_sql` and `export_sql_tables`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tablewright.targets.sql.dialect import TooLarge
from tablewright.targets.sql.extension import extension_files
from tablewright.targets.sql.functions import function_script
from tablewright.targets.sql.query import check_size
from tablewright.targets.sql.request import Request, checked_name
from tablewright.targets.sql.stored_tables import StoredTables
from tablewright_runtime.errors import TablewrightError, TooLargeToExport, require_known
from tablewright_runtime.outputs import DEFAULT_OUTPUTS

FORMS = ("select", "view", "dbt", "function", "extension")
_PURPOSES = {"select": "A scoring query", "view": "A scoring view", "dbt": "A dbt model"}
_PAST_THE_LIMITS = dict.fromkeys(("postgres", "sqlite"), "form='extension' (--form extension) takes any size.") | {
    "duckdb": "tw.register_duckdb makes a model of any size a function of the connection."
}
_JINJA_SENSITIVE = re.compile(r"\{(?=[{%#])|\r")
_DBT_SOURCE = "\0"  # no name or literal holds it
_DBT_AS_TABLE = "{{ config(materialized='table') }} {# too long for a view #}\n"
_DBT_ADDITIONS = 2000  # bytes
_NEXT_SCRIPT = "-- A further script starts here. Send it by itself, after the one before.\n"


class SqlTables(NamedTuple):
    load: str  # a script that creates and fills the lookup tables
    query: str  # one SELECT that reads them

    @property
    def scripts(self) -> list[str]:
        """`load` in parts that the engine takes in one request each. Only BigQuery ever needs several."""
        return re.split(f"(?m)^(?={re.escape(_NEXT_SCRIPT)})", self.load)


def export_sql(
    model: Any,
    dialect: str = "duckdb",
    source: str = "data",
    keys: str | Sequence[str] = (),
    *,
    schema: str | None = None,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
    columns: Mapping[str, str] | None = None,
    form: str = "select",
    name: str = "scores",
    style: str | None = None,
) -> Any:
    """SQL that scores the table `source` and passes its `keys` through, or that creates a function to score one row.

    It is one text, except that an extension is a dict of texts by file name. `export` writes either.

    Args:
        model: A model, a fitted estimator or the path of a model file.
        dialect: The engine, such as "postgres" or "snowflake".
        source: The table to score.
        keys: Columns to pass through.
        schema: The schema of the source, and of a view or a function.
        outputs: The results to give, such as "prediction" and "reasons".
        exposure: A column that multiplies the prediction.
        columns: For each feature that the source calls otherwise, the name of its column.
        form: "select", "view", "dbt", "function" or "extension".
        name: The name of a view, a function or an extension.
        style: "plain", which can be read against the card, or "fast". By default, plain up to 500 cells.
    """
    request = Request.checked(model, dialect, source, keys, schema, outputs, exposure, columns, form == "extension")
    require_known("SQL form", form, FORMS)
    if form == "view" and checked_name(name).lower() == source.lower():
        raise TablewrightError(f"The view and its source are both called {name!r}. Give the view another name.")
    if form == "extension":
        if style is not None:
            raise TablewrightError("An extension is written in C, so it has no style. Leave that out.")
        return extension_files(request, name)
    limited, engine = request, request.dialect
    if form == "view" and engine.max_view_bytes:
        limited = replace(request, dialect=replace(engine, max_bytes=engine.max_view_bytes))
    try:
        return limited.written(style, lambda styled: _statement(styled, form, name))
    except TooLarge as error:
        if style == "plain" and _fits(lambda fast: _statement(fast, form, name), limited):
            remedy = "It fits with style='fast' (--style fast)."
        elif limited is not request and _fits(_statement, request):
            remedy = "It fits as a query: use form='select' (--form select) to fill a table, or form='dbt'."
        else:
            remedy = what_would_fit(request)
        raise TooLargeToExport(f"The {form if form in ('view', 'function') else 'query'} {error}. {remedy}") from None


def export_sql_tables(
    model: Any,
    dialect: str = "duckdb",
    source: str = "data",
    keys: str | Sequence[str] = (),
    *,
    schema: str | None = None,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
    columns: Mapping[str, str] | None = None,
    name: str = "model",
) -> SqlTables:
    """The model's tables as real tables in `schema`, with names that start with `name`, and a query on them.

    Args:
        model: A model, a fitted estimator or the path of a model file.
        dialect: The engine, such as "postgres" or "snowflake".
        source: The table to score.
        keys: Columns to pass through.
        schema: The schema of the source and of the lookup tables.
        outputs: The results to give, such as "prediction" and "reasons".
        exposure: A column that multiplies the prediction.
        columns: For each feature that the source calls otherwise, the name of its column.
        name: How the names of the lookup tables start.
    """
    request = Request.checked(model, dialect, source, keys, schema, outputs, exposure, columns)
    tables = StoredTables(request, name)
    try:
        query = stored_query(tables)
    except TooLarge as error:
        raise TooLargeToExport(f"The query {error}. {what_would_fit(request)}") from None
    return SqlTables(_load_script(tables), query)


def dbt_reference(source: str, schema: str | None) -> str:
    call, arguments = ("ref", [source]) if schema is None else ("source", [schema, source])
    quoted = (
        f"'{text}'" if re.fullmatch(r"[\w .-]+", text) else json.dumps(text, ensure_ascii=False) for text in arguments
    )
    return f"{{{{ {call}({', '.join(quoted)}) }}}}"


def _fits(write: Callable[[Request], str], request: Request) -> bool:
    try:
        write(request)
    except TooLarge:
        return False
    return True


def what_would_fit(request: Request) -> str:
    remedies = []
    if _fits(lambda trial: stored_query(StoredTables(trial, "model")), request):
        remedies.append("With the lookup tables as real tables it fits: use export_sql_tables (--form tables).")
    lighter = [output for output in request.outputs if output.sums is request.model.output("raw").sums]
    lighter = lighter or [request.model.output("prediction")]
    if lighter != request.outputs and _fits(_statement, replace(request, outputs=lighter)):
        remedies.append(f"outputs={[output.name for output in lighter]} alone fits in one query.")
    if native := _PAST_THE_LIMITS.get(request.dialect.name):
        remedies.append(native)
    return " ".join(remedies) or "Use fewer or shallower trees, or shrink the model with simplify."


def _statement(request: Request, form: str = "select", name: str = "") -> str:
    if form == "function":
        return function_script(request, name)
    query = request.query(_DBT_SOURCE if form == "dbt" else request.source_table, view=form != "select")
    view = name if form == "view" else None
    holes: dict[str, Any] = {"blocks": query.blocks, "select": request.final_select(query)}
    text = request.render("query", _PURPOSES[form], form, view, view=view and request.table(view), **holes).rstrip("\n")
    check_size(text, request.dialect)
    if form != "dbt":
        return text
    text = _JINJA_SENSITIVE.sub(lambda found: f"{{{{ {found[0]!r} }}}}", text)
    text = text.replace(_DBT_SOURCE, dbt_reference(request.source, request.schema))
    # dbt makes a view by default, and adds a comment and the full names of tables to its text.
    most = request.dialect.max_view_bytes
    return _DBT_AS_TABLE + text if most and len(text.encode()) > most - _DBT_ADDITIONS else text


def _load_script(tables: StoredTables) -> str:
    request = tables.request
    pieces = [request.render("header", "Lookup tables", "load", tables.name)]
    size = len(pieces[0].encode())
    for statement in tables.script():
        length = len(statement.encode()) + 2
        if size + length >= request.dialect.max_script_bytes:
            pieces.append(_NEXT_SCRIPT)
            size = len(_NEXT_SCRIPT)
        pieces.append(f"{statement};\n")
        size += length
    return "".join(pieces)


def stored_query(tables: StoredTables) -> str:
    request, query = tables.request, tables.query
    holes: dict[str, Any] = {"blocks": query.blocks, "select": request.final_select(query), "view": None}
    text = request.render("query", "A query on lookup tables", "tables", tables.name, **holes).rstrip("\n")
    check_size(text, request.dialect)
    return text
