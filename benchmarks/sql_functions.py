"""Functions and extensions in the database, and PostgreSQL's JIT."""

import os
import re
import sqlite3
import subprocess
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

import tablewright as tw
from benchmarks.harness import Result, at_least, at_most, best_seconds, load_set, span
from benchmarks.models import scoring_rows
from benchmarks.sql import (
    SETS,
    compiled,
    exported,
    load,
    nested_case,
    sessions,
    timed,
    timed_case,
    total_of,
    with_nulls,
)
from tablewright.algebra.probes import decode
from tablewright.targets.sql import DIALECTS
from tablewright.targets.sql.query import used_columns
from tablewright.verification.sql_engines import Session
from tablewright_runtime.files import scratch_folder
from tablewright_runtime.model import Model

DEEP = (100, 6)
JIT_SET, JIT_ROWS = "taiwan_credit", (1000, 10_000, 100_000, 1_000_000)
_CALLS = 200
_ROWS = 50_000


def call_of(model: Model, dialect: str) -> str:
    names = (model.feature_names[column] for column in used_columns(model.outputs("prediction")))
    return f"scores({', '.join(map(DIALECTS[dialect].quote, names))})"


def card_calls(data: Path, session: Session, name: str) -> float:
    """Milliseconds. Each call is a statement and a transaction of its own, as a service would send it."""
    train, test = load_set(data, name).split()
    card = tw.scorecard(tw.TableClassifier(rules="scorecard").fit(train.X, train.y), data=train.X, integer=True)
    dialect, rows = session.dialect, test.X.iloc[:_CALLS]
    function = session.scratch_name()
    script = tw.export_sql(card, dialect.name, form="function", name=function, outputs=["points", "reasons"])
    session.execute(script.partition(";\nCREATE")[0])
    columns = decode(card.features, card.encode(rows))
    literals = [
        [dialect.any_double(x) if isinstance(x, float) else "NULL" if x is None else dialect.string(x) for x in values]
        for values in (
            columns[card.feature_names[c]].tolist() for c in used_columns(card.outputs(["points", "reasons"]))
        )
    ]
    start = "SELECT * FROM" if dialect.name == "postgres" else "SELECT"
    calls = [f"{start} {function}({', '.join(row)})" for row in zip(*literals, strict=True)]
    if dialect.name == "postgres":
        session.cursor.connection.commit()
        session.cursor.connection.autocommit = True
        assert [session.fetch(call)[1][0][0] for call in calls] == card.points(rows).tolist()

    def run(statement: str) -> None:
        session.execute(statement)
        session.cursor.fetchall()

    def milliseconds(statements: list[str]) -> float:
        return 1000 * float(np.median([best_seconds(partial(run, text), 0) for text in statements]))

    empty, whole = milliseconds(["SELECT 1"] * _CALLS), milliseconds(calls)
    if dialect.name == "postgres":
        at_most(f"Milliseconds in PostgreSQL's function, {name}", whole - empty, 0.2)
    return whole


def built(model: Model, dialect: str, folder: Path) -> None:
    folder.chmod(0o711)  # for the server's account
    tw.export(model, folder, dialect=dialect, form="extension")
    subprocess.run(["make", "-s"], cwd=folder, check=True, umask=0o022)


def on_sqlite(model: Model, table, case: Callable[[str], str], folder: Path) -> list[tuple[float, float]]:
    """In SQLite's shell, by its own timer, since not every Python can load an extension."""
    with closing(sqlite3.connect(folder / "rows.db")) as database:
        table.to_pandas().to_sql("data", database, index=False)
    queries = [total_of(case("data")), f"SELECT SUM({call_of(model, 'sqlite')}) FROM data"]
    script = ".load ./scores\n.timer on\n" + "".join(f"{query};\n" * 2 for query in queries)
    shell = ["sqlite3", "-bail", "-init", os.devnull, "rows.db"]
    printed = subprocess.run(shell, cwd=folder, input=script, capture_output=True, text=True, check=True).stdout
    runs = [(float(time), float(total)) for total, time in re.findall(r"(\S+)\nRun Time: real (\S+)", printed)]
    return [min(runs[:2]), min(runs[2:])]


def extension(data: Path, session: Session, name: str) -> float:
    """How many times faster than the nested CASE."""
    dialect, (ensemble, model) = session.dialect, compiled(data, name, *DEEP)
    rows = scoring_rows(data, name, _ROWS)
    total = model.predict(rows).sum()
    with scratch_folder() as folder:
        if dialect.name == "sqlite":
            built(model, "sqlite", folder)
            table = with_nulls(model, rows)
            (theirs, ours), totals = zip(
                *on_sqlite(model, table, partial(nested_case, ensemble, dialect), folder), strict=True
            )
            np.testing.assert_allclose(totals, total, rtol=1e-9)
        else:
            table, function = load(session, model, rows), session.scratch_name()
            if dialect.name == "duckdb":
                tw.register_duckdb(model, session.cursor, function)
            else:
                built(model, "postgres", folder)
                create = (folder / "scores.sql").read_text().partition(";\nCREATE")[0].replace('"scores"', function)
                session.execute(create.replace("MODULE_PATHNAME", str(next(folder.glob("*.so")))))
            call = call_of(model, dialect.name).replace("scores", function, 1)
            ours = timed(session, f"SELECT SUM({call}) FROM {table}", total)
            theirs = timed_case(session, ensemble, table, total)
    at_least(f"Extension of {dialect.title}, {name}", theirs / ours, 10)
    return theirs / ours


def jit(data: Path, session: Session, n_rows: int) -> tuple[float, float]:
    """Seconds with the JIT off, and as it is by default."""
    model, rows = compiled(data, JIT_SET, *DEEP)[1], scoring_rows(data, JIT_SET, n_rows)
    query, seconds = total_of(exported(model, session.dialect)(load(session, model, rows))), []
    for setting in ("off", "on"):
        session.execute(f"SET jit = {setting}")
        seconds.append(timed(session, query, model.predict(rows).sum()))
    off, default = seconds
    at_most(f"JIT on {n_rows:,} rows: {default:.2f} s over {off:.2f} s", default / off, 1.5)
    return off, default


def measure(data: Path) -> list[Result]:
    with sessions() as session:
        calls = [card_calls(data, session(engine), SETS[-1]) for engine in ("postgres", "mysql", "duckdb")]
        leads = [
            [extension(data, session(engine), name) for name in SETS] for engine in ("postgres", "sqlite", "duckdb")
        ]
        jits = [jit(data, session("postgres"), n_rows) for n_rows in JIT_ROWS]
    functions = (
        "A card's points and four reasons for one applicant take {:.2f} ms on PostgreSQL, {:.2f} on MariaDB and {:.0f} "
        "on DuckDB: the median round trip from Python on the same machine, with a card of hmeq. "
    ).format(*calls)
    extensions = (
        "At 100 x 6, on 50,000 rows of the three sets above, the extension is {} as fast as the nested CASE on "
        "PostgreSQL and {} on SQLite, and `register_duckdb` is {} as fast."
    ).format(*(span(found, "{:.0f}x") for found in leads))
    with_jit = (
        f"At 100 x 6 on {JIT_SET}, from {JIT_ROWS[0]:,} rows to {JIT_ROWS[-1]:,}, all really scored, our query takes "
        f"{span([default / off for off, default in jits], '{:.2f}x')} as long with the default JIT as without. The "
        f"million take {jits[-1][1]:.0f} s."
    )
    return [Result("Functions and extensions", functions + extensions), Result("PostgreSQL's JIT", with_jit)]
