"""Functions and extensions in the database, and PostgreSQL's JIT.

`python -m benchmarks.sql_functions DATA --quick` prints a small run.
"""

import argparse
import os
import re
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

import tablewright as tw
from benchmarks.harness import Result, best_seconds, load_set, verdict
from benchmarks.models import OTHER_SETS, TUNED_SETS, scoring_rows
from benchmarks.sql import compiled, exported, load, nested_case, sessions
from tablewright.algebra.probes import decode
from tablewright.targets.sql import DIALECTS
from tablewright.targets.sql.query import used_columns
from tablewright.verification.sql_engines import Session
from tablewright.verification.sql_runner import arrow_rows
from tablewright_runtime.files import scratch_folder
from tablewright_runtime.model import Model

DEEP = (100, 6)
CARD_SETS = ("hmeq", "taiwan_credit")
_CALL_MILLISECONDS, _EXTENSION_RATIO, _JIT_RATIO = 0.2, 10, 1.5
_CALLS = 200
_ROWS = 100_000


def call_of(model: Model, dialect: str) -> str:
    names = (model.feature_names[column] for column in used_columns(model.outputs("prediction")))
    return f"scores({', '.join(map(DIALECTS[dialect].quote, names))})"


def total_of(query: str) -> str:
    return f"SELECT SUM(prediction) FROM (\n{query}\n) AS scored"


def card_calls(data: Path, session: Session, name: str) -> list[str]:
    """Each call is a statement and a transaction of its own, as a service would send it."""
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
    target = f"{_CALL_MILLISECONDS}: {verdict(whole - empty < _CALL_MILLISECONDS)}" * (dialect.name == "postgres")
    return [dialect.title, f"{name}, {card.sums.cells} cells", f"{whole:.3f}", f"{whole - empty:.3f}", target]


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


def timed(session: Session, query: str) -> tuple[float, float]:
    totals: list[float] = []
    return best_seconds(lambda: totals.append(session.fetch(query)[1][0][0]), 1), totals[0]


def extension(data: Path, session: Session, name: str, n_rows: int) -> list[str]:
    dialect, (ensemble, model) = session.dialect, compiled(data, name, *DEEP)
    rows, case = scoring_rows(data, name, n_rows), partial(nested_case, ensemble, dialect)
    with scratch_folder() as folder:
        if dialect.name == "sqlite":
            built(model, "sqlite", folder)
            theirs, ours = on_sqlite(
                model, arrow_rows(decode(model.features, model.encode(rows)), dialect), case, folder
            )
        else:
            table, function = load(session, model, rows).all_rows, session.scratch_name()
            if dialect.name == "duckdb":
                tw.register_duckdb(model, session.cursor, function)
                model.predict(rows)  # compiles the kernels
            else:
                built(model, "postgres", folder)
                session.execute("SET jit = off")
                create = (folder / "scores.sql").read_text().partition(";\nCREATE")[0].replace('"scores"', function)
                session.execute(create.replace("MODULE_PATHNAME", str(next(folder.glob("*.so")))))
            ours = timed(
                session, f"SELECT SUM({call_of(model, dialect.name).replace('scores', function, 1)}) FROM {table}"
            )
            theirs = timed(session, total_of(case(table)))
    np.testing.assert_allclose([ours[1], theirs[1]], model.predict(rows).sum(), rtol=1e-9)
    ratio = theirs[0] / ours[0]
    target = f"{_EXTENSION_RATIO}x: {verdict(ratio >= _EXTENSION_RATIO)}"
    return [dialect.title, name, f"{theirs[0]:.2f}", f"{ours[0]:.3f}", f"{ratio:.1f}x", target]


def jit(data: Path, session: Session, name: str, shape: tuple[int, int], counts: list[int]) -> Iterator[list[str]]:
    model = compiled(data, name, *shape)[1]
    write = exported(model, session.dialect)
    for n_rows in counts:
        rows, seconds = scoring_rows(data, name, n_rows), {}
        table = load(session, model, rows).all_rows
        session.execute(f"ANALYZE {table}")
        for setting in ("off", "on"):
            session.execute(f"SET jit = {setting}")
            seconds[setting], total = timed(session, total_of(write(table)))
            np.testing.assert_allclose(total, model.predict(rows).sum(), rtol=1e-9)
        session.execute(f"DROP TABLE {table}")
        ratio = seconds["on"] / seconds["off"]
        cells = [f"{n_rows:,}", f"{seconds['off']:.2f}", f"{seconds['on']:.2f}", f"{ratio:.2f}x"]
        yield [f"{name} {shape[0]}x{shape[1]}", *cells, f"{_JIT_RATIO}x: {verdict(ratio <= _JIT_RATIO)}"]


def measure(data: Path, quick: bool = False) -> list[Result]:
    names = TUNED_SETS[1:] if quick else (*TUNED_SETS, OTHER_SETS[0])
    n_rows, counts = (_ROWS // 2, [1000, 100_000]) if quick else (_ROWS, [1000, 20_000, 200_000])
    shapes = [DEEP] if quick else [DEEP, (500, 3)]
    engines = ("postgres", "duckdb") if quick else ("postgres", "mysql", "duckdb")
    with sessions() as session:
        calls = [card_calls(data, session(e), name) for e in engines for name in CARD_SETS[: 1 if quick else None]]
        native = [extension(data, session(e), name, n_rows) for e in ("postgres", "sqlite", "duckdb") for name in names]
        jits = [row for shape in shapes for row in jit(data, session("postgres"), "taiwan_credit", shape, counts)]
    return [
        Result(
            "One applicant in a function",
            f"Milliseconds for a card's points and four reasons: the median of {_CALLS} calls, each a statement and a "
            "transaction of its own, sent from Python on the same machine. The second figure takes off the time of "
            "`SELECT 1`. The mysql dialect runs on MariaDB.",
            ["Engine", "Card", "Round trip", "In the function", "Target"],
            calls,
        ),
        Result(
            "Extensions against nested CASE",
            f"Seconds for {n_rows:,} rows on one thread, all really scored, with 100 trees of depth 6. Planning is "
            "included. On DuckDB the function is that of `register_duckdb`. PostgreSQL's JIT is off for the nested "
            "CASE, which it would slow.",
            ["Engine", "Data", "Nested CASE", "Function", "Ratio", "Target"],
            native,
        ),
        Result(
            "PostgreSQL's JIT",
            "Seconds for the query on one thread, all rows really scored, with the JIT off and as it is by default.",
            ["Model", "Rows", "Off", "Default", "Ratio", "Target"],
            jits,
        ),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quick", action="store_true")
    print("\n".join(result.markdown() for result in measure(**vars(parser.parse_args()))))
