"""`export_sql` and `export_sql_tables`."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tablewright.targets.sql.query import QueryBuilder, TooLarge, check_size
from tablewright.targets.sql.request import Request, checked_name
from tablewright.targets.sql.stored_tables import StoredTables
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import DEFAULT_OUTPUTS

FORMS = ("select", "view", "dbt")
_PURPOSES = {"select": "A scoring query", "view": "A scoring view", "dbt": "A dbt model"}
_JINJA_SENSITIVE = re.compile(r"\{(?=[{%#])|\r")
_DBT_SOURCE = "\0"  # no name or literal holds it


class SqlTables(NamedTuple):
    load: str  # a script that creates and fills the lookup tables
    query: str  # one SELECT that reads them


def export_sql(
    model: Model,
    dialect: str = "duckdb",
    source: str = "data",
    keys: str | Sequence[str] = (),
    *,
    schema: str | None = None,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
    form: str = "select",
    name: str = "scores",
) -> str:
    """One statement that scores the table `source`, and passes its `keys` columns through.

    `form` is "select", "view" (called `name`, in `schema`) or "dbt".
    """
    request = Request.checked(model, dialect, source, keys, schema, outputs, exposure)
    if form not in FORMS:
        raise TablewrightError(f"There is no SQL form {form!r}. {suggest(str(form), FORMS)}")
    if form == "view" and checked_name(name).lower() == source.lower():
        raise TablewrightError(f"The view and its source are both called {name!r}. Give the view another name.")
    try:
        return _statement(request, form, name)
    except TooLarge as error:
        raise TablewrightError(f"The query {error}. {what_would_fit(request)}") from None


def export_sql_tables(
    model: Model,
    dialect: str = "duckdb",
    source: str = "data",
    keys: str | Sequence[str] = (),
    *,
    schema: str | None = None,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
    name: str = "model",
) -> SqlTables:
    """The model's tables as real tables in `schema`, with names that start with `name`, and a query on them."""
    request = Request.checked(model, dialect, source, keys, schema, outputs, exposure)
    tables = StoredTables(request, name)
    try:
        query = _stored_query(tables)
    except TooLarge as error:
        raise TablewrightError(f"The query {error}. {what_would_fit(request)}") from None
    return SqlTables(request.render("load", "Lookup tables", "load", name, statements=tables.script()), query)


def dbt_reference(source: str, schema: str | None) -> str:
    call, arguments = ("ref", [source]) if schema is None else ("source", [schema, source])
    quoted = (
        f"'{text}'" if re.fullmatch(r"[\w .-]+", text) else json.dumps(text, ensure_ascii=False) for text in arguments
    )
    return f"{{{{ {call}({', '.join(quoted)}) }}}}"


def what_would_fit(request: Request) -> str:
    def fits(write: Callable[[Request], str], trial: Request) -> bool:
        try:
            write(trial)
        except TooLarge:
            return False
        return True

    remedies = []
    if fits(lambda trial: _stored_query(StoredTables(trial, "model")), request):
        remedies.append("With the lookup tables as real tables it fits: use export_sql_tables (--form tables).")
    lighter = [output for output in request.outputs if output.sums is request.model.output("raw").sums]
    lighter = lighter or [request.model.output("prediction")]
    if lighter != request.outputs and fits(_statement, replace(request, outputs=lighter)):
        remedies.append(f"outputs={[output.name for output in lighter]} alone fits in one query.")
    return " ".join(remedies) or "Use fewer or shallower trees, or shrink the model with simplify."


def _statement(request: Request, form: str = "select", name: str = "") -> str:
    builder = QueryBuilder(request.model, request.dialect, request.outputs, request.exposure)
    source = _DBT_SOURCE if form == "dbt" else request.table(request.source)
    query = builder.build(source, request.keys, request.prefix, view=form != "select")
    view = name if form == "view" else None
    holes = {"blocks": query.blocks, "select": request.final_select(query), "view": view and request.table(view)}
    text = request.render("query", _PURPOSES[form], form, view, **holes).rstrip("\n")
    check_size(text, request.dialect)
    if form != "dbt":
        return text
    text = _JINJA_SENSITIVE.sub(lambda found: f"{{{{ {found[0]!r} }}}}", text)
    return text.replace(_DBT_SOURCE, dbt_reference(request.source, request.schema))


def _stored_query(tables: StoredTables) -> str:
    request, query = tables.request, tables.query
    holes = {"blocks": query.blocks, "select": request.final_select(query), "view": None}
    text = request.render("query", "A query on lookup tables", "tables", tables.name, **holes).rstrip("\n")
    check_size(text, request.dialect)
    return text
