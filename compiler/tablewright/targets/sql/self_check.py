"""`export_sql_check`: a query that holds probe rows with their expected results, and returns the rows that fail."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.algebra.probes import RawColumns, probe_columns
from tablewright.targets.answered_rows import with_answered_rows
from tablewright.targets.sql.dialect import Dialect, TooLarge
from tablewright.targets.sql.exporting import what_would_fit
from tablewright.targets.sql.expressions import balanced_sum
from tablewright.targets.sql.names import result_name
from tablewright.targets.sql.query import check_size
from tablewright.targets.sql.request import Request
from tablewright.targets.sql.steps import Block
from tablewright.targets.sql.stored_tables import StoredTables
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.exact_sums import AGREEMENT
from tablewright_runtime.outputs import DEFAULT_OUTPUTS

_MOST_VALUES = 40_000
_FEWEST_ROWS = 10
_EXPECTED = "tw_expected_"
_NUMBER = "tw_probe"


def export_sql_check(
    model: Any,
    dialect: str = "duckdb",
    *,
    schema: str | None = None,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
    columns: Mapping[str, str] | None = None,
    tables: str | None = None,
    style: str | None = None,
) -> str:
    """One SELECT that scores generated rows with the steps of `export_sql`. It returns no rows when all agree.

    Args:
        model: A model, a fitted estimator or the path of a model file.
        dialect: The engine, such as "postgres" or "snowflake".
        schema: That of the lookup tables.
        outputs: The results to check, such as "prediction" and "reasons".
        exposure: A column that multiplies the prediction.
        columns: For each feature that the source calls otherwise, the name of its column.
        tables: To check loaded lookup tables, the `name` that `export_sql_tables` was given.
        style: "plain" or "fast", as `export_sql` was given.
    """
    request = Request.checked(model, dialect, "probes", (), schema, outputs, exposure, columns)
    if tables is not None and style == "plain":
        raise TablewrightError("A query on lookup tables has no plain style. Leave out one or the other.")
    try:
        return request.written(style if tables is None else style or "fast", lambda styled: _check(styled, tables))
    except TooLarge as error:
        raise TablewrightError(f"The self-check {error}. {what_would_fit(request)}") from None


def _check(request: Request, tables: str | None) -> str:
    engine, source = request.dialect, request.prefix + "probes"
    inputs, expected = _probes(request)
    n_rows = len(next(iter(expected.values())))
    keys = {_NUMBER: np.arange(1, n_rows + 1)} | expected
    keyed = replace(request, keys=list(keys))
    # The columns are named as in an ordinary table, which was created with no quotes.
    named = {request.renamed.get(name, name): values for name, values in inputs.items()}
    rows = {keyed.spellings[name][-1]: values for name, values in (keys | named).items()}
    stored = None if tables is None else StoredTables(request, tables).table_name
    query = keyed.query(source, stored=stored)
    select = _failures(request, query.keys[0], query.keys[1:], query.results, query.blocks[-1].name)
    n_rows = min(n_rows, max(_FEWEST_ROWS, _MOST_VALUES // len(rows)))
    while True:
        probes = Block(source, f"{n_rows:,} generated rows, with their results.", _literal_rows(rows, n_rows, engine))
        holes: dict[str, Any] = {"blocks": [probes, *query.blocks], "select": select, "view": None}
        text = request.render("query", "A self-check that must return no rows", "check", tables, **holes)
        try:
            check_size(text, engine)
            return text.rstrip("\n")
        except TooLarge:
            if (n_rows := n_rows * 3 // 4) < _FEWEST_ROWS:
                raise


def holdable(columns: Mapping[str, NDArray[Any]], dialect: Dialect) -> dict[str, NDArray[Any]]:
    """Values that the engine cannot hold, replaced by ones in the same bin."""
    largest = np.inf if dialect.infinity else np.finfo(np.float64).max
    return {name: x if x.dtype == object else np.clip(x, -largest, largest) for name, x in columns.items()}


def _probes(request: Request) -> tuple[RawColumns, RawColumns]:
    """The inputs, and the results that they must give."""
    model, dialect = request.model, request.dialect
    rows = holdable(with_answered_rows(model, probe_columns(model.features)), dialect)
    for values in rows.values():
        if values.dtype == object:
            values[[text is not None and not dialect.can_hold(text) for text in values]] = None
        else:
            values[np.abs(values) < dialect.smallest_double] = 0.0
    n_rows = len(rows[model.feature_names[0]])
    if request.exposure:
        rows[request.exposure] = np.random.default_rng(0).uniform(0.5, 3.0, n_rows)
    encoded, exposure = model.encode(rows), rows[request.exposure] if request.exposure else None
    results = [model.evaluate(o, encoded, exposure=exposure).reshape(n_rows, -1) for o in request.outputs]
    expected = {f"{_EXPECTED}{n}": column for n, column in enumerate((c for result in results for c in result.T), 1)}
    return {name: rows[name] for name in request.inputs}, expected


def _literal_rows(columns: RawColumns, n_rows: int, dialect: Dialect) -> str:
    def literals(name: str, values: NDArray[Any]) -> list[str]:
        if values.dtype == object:
            return [dialect.null_text if text is None else dialect.string(text) for text in values]
        if values.dtype.kind == "i":
            return list(map(str, values.tolist()))
        texts = list(map(dialect.any_double, values.tolist()))
        for position in np.flatnonzero(np.isnan(values))[:: 2 if dialect.nan and not name.startswith(_EXPECTED) else 1]:
            texts[position] = dialect.null_double
        return texts

    first, *others = zip(*(literals(name, values[:n_rows]) for name, values in columns.items()), strict=True)
    named = ", ".join(f"{value} AS {dialect.quote(name)}" for value, name in zip(first, columns, strict=True))
    return f"SELECT {named}\nUNION ALL {dialect.rows(map(', '.join, others), map(dialect.quote, columns))}"


def _failures(request: Request, number: str, expected: Sequence[str], results: Sequence[str], step: str) -> str:
    dialect, shown = request.dialect, [f"scored.{number} AS probe"]
    failures: list[str] = []
    is_text = [output.is_text for output in request.outputs for _ in output.columns]
    for name, due, found, text in zip(request.columns, expected, results, is_text, strict=True):
        due, found = f"scored.{due}", f"scored.{found}"
        shown += [f"{found} AS {dialect.quote(result_name(name, dialect))}", f"{due} AS expected_{len(failures) + 1}"]
        if text:
            agrees = f"{dialect.text.format(x=found)} = {dialect.text.format(x=due)}"
        else:
            agrees = f"ABS({found} - {due}) <= {dialect.double(AGREEMENT)} * (1 + ABS({due}))"
        # NaN, and a NULL on one side, fall to the ELSE.
        failures.append(f"CASE WHEN {agrees} OR {found} IS NULL AND {due} IS NULL THEN 0 ELSE 1 END")
    if dialect.characters and dialect.text_as_number:
        # The rows hold numbers only as numbers, so this shows that the engine tells a column of text from them.
        as_number = dialect.text_as_number.format(x=f"CAST({dialect.string('1.234')} AS {dialect.text_type})")
        failures.append(f"CASE WHEN {as_number} IS NULL THEN 0 ELSE 1 END")
    listed = ",\n  ".join(shown)
    return f"SELECT\n  {listed}\nFROM {step} AS scored\nWHERE {balanced_sum(failures, dialect.flat_sum)} > 0"
