"""Executes an exported SQL file's own text, with only the name of its source swapped for a scratch table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment
from numpy.typing import NDArray

from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.exporting import stored_query
from tablewright.targets.sql.request import Request
from tablewright.targets.sql.self_check import holdable
from tablewright.targets.sql.signature import Signature
from tablewright.targets.sql.stored_tables import StoredTables
from tablewright.verification.batches import Job
from tablewright.verification.interrupting import interruptibly
from tablewright.verification.outcome import NotRun
from tablewright.verification.sql_engines import IN_PROCESS, open_session
from tablewright.verification.sql_extensions import call_extension
from tablewright.verification.sql_functions import argument_columns, call_function
from tablewright.verification.sql_session import Session
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, listed

_versions: dict[str, str] = {}


def versions() -> dict[str, str]:
    """The engine of the last run."""
    return dict(_versions)


def _ran_on(dialect: Dialect, version: str) -> None:
    _versions.clear()
    _versions[dialect.name] = version


def run(job: Job, connection: str | None = None) -> dict[str, NDArray[Any]]:
    model, artifact, manifest, columns, exposure = job
    options: Mapping[str, Any] = manifest.options
    form, name = options.get("form"), options.get("name") or ""
    if form == "check":
        raise NotRun("This is a self-check, which has its own rows. Run it in the database: it must return none.")
    dialect, source, keys, schema, renamed = map(options.get, ("dialect", "source", "keys", "schema", "columns"))
    request = Request.checked(
        model, str(dialect), str(source), keys, schema, manifest.outputs, manifest.exposure, renamed, manifest.deep
    )
    text = artifact.read_bytes().decode("utf-8-sig", errors="replace")

    inputs = holdable(columns, request.dialect)
    if manifest.exposure and exposure is not None:
        inputs[manifest.exposure] = exposure
    n_rows = len(next(iter(inputs.values())))
    signature = Signature(request, name) if form in ("function", "extension") else None
    if signature:
        rows = arrow_rows(argument_columns(signature, inputs), request.dialect)
        if form == "extension":
            names, found, version = call_extension(signature, artifact.parent, rows, manifest.model)
            _ran_on(request.dialect, version)
            return _results(request, names, found, [], n_rows)
    read = {request.column(name): inputs[name] for name in request.inputs}
    if manifest.model != model.hash:  # it may read features that this model does not use
        read = {request.renamed.get(name, name): values for name, values in inputs.items()} | read
    inputs = read
    numbered = [key for key in request.keys if request.spellings[key][0] not in inputs]
    filler = [request.spellings[key][0] for key in numbered] if inputs or numbered else ["tw_row"]
    inputs |= dict.fromkeys(filler, np.arange(n_rows, dtype=np.float64))

    sessions: list[Session] = []

    def query() -> tuple[list[str], Sequence[Any]]:
        with open_session(request.dialect, connection) as session:
            sessions.append(session)
            _ran_on(request.dialect, session.version)
            if signature:
                return call_function(session, signature, text, session.load(rows), manifest.model)
            script = text
            if form in ("tables", "load"):
                script = _with_scratch_tables(session, StoredTables(request, name), text, is_load=form == "load")
            select = _select(script, request, form, name, session.load(arrow_rows(inputs, request.dialect)))
            session.forbid_writes()
            return session.fetch(f"SELECT * FROM (\n{select}\n) AS artifact")

    def stop() -> None:
        for session in sessions:
            with suppress(*session.errors):  # it has closed meanwhile
                session.interrupt()

    names, found = interruptibly(query, stop) if request.dialect.name in IN_PROCESS else query()
    return _results(request, names, found, numbered, n_rows)


def arrow_rows(columns: Mapping[str, NDArray[Any]], dialect: Dialect) -> pa.Table:
    """Every other missing number is NULL, and the rest stay NaN where the engine has it."""
    arrays = {}
    for name, values in columns.items():
        if values.dtype == object:
            if not all(dialect.can_hold(text) for text in set(values) if text):
                raise NotRun(f"{dialect.title} cannot hold the NUL character in a label of {name!r}. Remove it.")
            arrays[name] = pa.array(values, pa.string())
        else:
            null = np.isnan(values)
            if dialect.nan:
                null[np.flatnonzero(null)[1::2]] = False
            arrays[name] = pa.array(values, pa.float64(), mask=null)
    return pa.table(arrays)


def statements_of(script: str) -> list[str]:
    """A load script's statements. No literal in it holds a line break."""
    lines = (line for line in script.replace("\r\n", "\n").split("\n") if not line.startswith("--"))
    return [statement for part in ("\n".join(lines) + "\n").split(";\n") if (statement := part.strip())]


def _with_scratch_tables(session: Session, tables: StoredTables, text: str, is_load: bool) -> str:
    """Loads the lookup tables and gives the query. The file is one of the two, and the other is written afresh."""
    request = tables.request
    scratch = {tables.table_name(role): session.scratch_name() for role in tables.query.arrays.pools}
    for statement in statements_of(text) if is_load else tables.script():
        verb, real = next(
            (
                (v, real)
                for v in ("CREATE TABLE ", "INSERT INTO ")
                for real in scratch
                if statement.startswith(v + real + " ")
            ),
            ("", ""),
        )
        if verb and not _holds_another_statement(statement.removeprefix(verb + real)):
            (session.create if verb == "CREATE TABLE " else session.execute)(statement.replace(real, scratch[real], 1))
        elif statement not in (request.dialect.transaction or ()):
            raise TablewrightError(f"The load script has a statement that is not ours: {statement[:60]!r}.")
    if is_load:
        text = stored_query(tables)
    for real, name in scratch.items():
        text = text.replace(real, session.rereadable(name))
    return text


def _holds_another_statement(rest: str) -> bool:
    return ";" in "".join(rest.split("'")[::2])


def _select(text: str, request: Request, form: str | None, name: str, scratch: str) -> str:
    source = request.source_table
    if form == "dbt":
        text = _as_dbt_renders_it(text, request, source)
    if form == "view":
        text = _replace(text, f"\nCREATE VIEW {request.table(name)} AS", "")
    text = _replace(text, f"\n  FROM {source} AS src", f"\n  FROM {scratch} AS src").rstrip().removesuffix(";")
    return text


def _as_dbt_renders_it(text: str, request: Request, source: str) -> str:
    def reference(*parts: str) -> str:
        return source if list(parts) == [*filter(None, [request.schema]), request.source] else ""

    try:
        template = SandboxedEnvironment(undefined=StrictUndefined).from_string(text)
        return template.render(ref=reference, source=reference, config=lambda **_: "")
    except TemplateError as error:
        raise TablewrightError(f"Its Jinja does not render: {error}. Export it again.") from None


def _replace(text: str, old: str, new: str) -> str:
    if text.count(old) != 1:
        raise TablewrightError(f"It lacks the line {old.strip()!r} that its header implies. Export it again.")
    return text.replace(old, new)


def _results(
    request: Request, names: Sequence[str], found: Sequence[Any], numbered: Sequence[str], n_rows: int
) -> dict[str, NDArray[Any]]:
    due = [*request.keys, *request.columns]
    length = request.dialect.name_bytes
    if list(names) != [name.encode()[:length].decode(errors="ignore") for name in request.result_names]:
        raise TablewrightError(f"It gives the columns {listed(names)}, where {listed(request.result_names)} are due.")
    if len(found[0]) != n_rows:
        raise TablewrightError(f"It gives {len(found[0]):,} rows for {n_rows:,}.")
    by_name = dict(zip(due, found, strict=True))
    order = np.argsort(_numbers(by_name[numbered[0]])) if numbered else np.arange(n_rows)
    for key in numbered:
        if not np.array_equal(_numbers(by_name[key])[order], np.arange(n_rows)):
            raise TablewrightError(f"It does not pass the key {key!r} through unchanged.")
    results = {}
    for output in request.outputs:
        parts = [np.array(by_name[c], object) if output.is_text else _numbers(by_name[c]) for c in output.columns]
        results[output.name] = np.stack(parts, axis=1)[order].reshape(n_rows, *output.shape)
    return results


def _numbers(values: Any) -> Floats:
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError):
        raise TablewrightError("It gives text where a number is due.") from None
