"""Exported SQL against one nested CASE for each tree."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

import tablewright as tw
from benchmarks.harness import DataSet, Result, best_seconds, load_set, verdict
from benchmarks.models import SHAPES, TUNED_SETS, scoring_rows, xgboost_model
from tablewright.ensemble import Ensemble
from tablewright.importers import read_ensemble
from tablewright.lower import lower
from tablewright.probes import decode
from tablewright.targets.sql import DIALECTS
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import balanced_sum
from tablewright.verification.sql_engines import Session, open_session
from tablewright.verification.sql_runner import arrow_rows
from tablewright_runtime.model import Model
from tablewright_runtime.trees import mask_of

MILLION = 1_000_000
ROWS = {
    "duckdb": 100_000,
    "postgres": 20_000,
    "sqlite": 20_000,
    "mysql": 10_000,
    "clickhouse": 130_000,
    "spark": 100_000,
}
TARGETS = {"duckdb": (5, 2, 1), "postgres": (5, 2, 1)}
OTHER_TARGETS = (2, 1, 0)
TRAINED_SETS = ("taiwan_credit", "adult")
_SETTINGS = {
    "duckdb": "SET threads = 1",
    "postgres": "SET LOCAL jit = on",
    "clickhouse": "SET max_query_size = 10000000",  # for the nested CASE; our export fits the default
}
_JIT_THRESHOLDS = {"jit_above_cost": 1e5, "jit_inline_above_cost": 5e5, "jit_optimize_above_cost": 5e5}


class Timing(NamedTuple):
    seconds: float  # for a million rows
    total: float  # of the results


def nested_case(ensemble: Ensemble, dialect: Dialect, source: str) -> str:
    """One comparison of the raw column for each split, with missing values falling to the ELSE."""

    def case(table, node: int) -> str:
        tree = table.tree
        if node < 0:
            return dialect.double(table.values[~node, 0])
        feature = ensemble.features[tree.column[node]]
        goes_right = mask_of(tree.right_set(node), feature.n_bins)
        cut = dialect.double(feature.cuts[np.argmax(goes_right[feature.first_interval :]) - 1])
        left, right = case(table, tree.left[node]), case(table, tree.right[node])
        test, yes, no = ("<", left, right) if goes_right[0] else (">=", right, left)
        return f"CASE WHEN {dialect.quote(feature.name)} {test} {cut} THEN {yes} ELSE {no} END"

    trees = [case(member.table, member.table.tree.root) for member in ensemble.members]
    return f"SELECT {balanced_sum([dialect.double(ensemble.intercept[0]), *trees], 2)} AS prediction FROM {source}"


@contextmanager
def sessions() -> Iterator[Callable[[str], Session]]:
    """Opens engines by name, each on one thread and otherwise on its default settings."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    from sql_servers import mariadb_server, postgres_server

    with ExitStack() as stack:

        @cache
        def session(name: str) -> Session:
            server = {"postgres": postgres_server, "mysql": mariadb_server}.get(name)
            opened = stack.enter_context(open_session(DIALECTS[name], server and stack.enter_context(server())))
            if setting := _SETTINGS.get(name):
                opened.execute(setting)
            return opened

        yield session


def load(session: Session, model: Model, rows: pd.DataFrame) -> str:
    return session.load(arrow_rows(decode(model.features, model.encode(rows)), session.dialect))


def on_a_million(session: Session, write: Callable[[str], str], one_row: str, many_rows: str) -> Timing:
    """The time on one row, which is planning, plus the rest of the time on many rows scaled to a million."""
    n_rows = ROWS[session.dialect.name]
    small, large = (f"SELECT SUM(prediction) FROM (\n{write(table)}\n) AS scored" for table in (one_row, many_rows))
    if session.dialect.name == "postgres":
        return _on_postgres(session, large, n_rows)
    totals: list[float] = []
    whole = again = best_seconds(lambda: totals.append(session.fetch(large)[1][0][0]), 0)
    if session.dialect.name == "spark":  # only the first run compiles
        again = best_seconds(lambda: session.fetch(large), 0)
    planning = best_seconds(lambda: session.fetch(small), 0)
    return Timing(whole + max(again - planning, 0) * (MILLION - n_rows) / n_rows, totals[0])


def _on_postgres(session: Session, query: str, n_rows: int) -> Timing:
    """Thresholds shrink with the rows, so the JIT does just what it would on a million. Its time counts once."""
    for name, cost in _JIT_THRESHOLDS.items():
        session.execute(f"SET {name} = {cost * n_rows / MILLION}")
    start = time.perf_counter()
    ((report,),) = session.fetch(f"EXPLAIN (ANALYZE, FORMAT JSON) CREATE TEMP TABLE total AS {query}")[1][0]
    whole = time.perf_counter() - start
    running = (report["Execution Time"] - report.get("JIT", {"Timing": {"Total": 0}})["Timing"]["Total"]) / 1000
    total = session.fetch("SELECT * FROM total")[1][0][0]
    session.execute("DROP TABLE total")
    for name in _JIT_THRESHOLDS:
        session.execute(f"RESET {name}")
    return Timing(whole - running + running * MILLION / n_rows, total)


def exported(model: Model, dialect: Dialect, outputs: str = "prediction") -> Callable[[str], str]:
    """The query for any source, with its outputs added up as one column."""
    text = tw.export_sql(model, dialect.name, outputs=outputs)
    if outputs != "prediction":
        total = " + ".join(map(dialect.quote, model.output(outputs).columns))
        text = f"SELECT {total} AS prediction FROM (\n{text}\n) AS parts"
    return lambda source: text.replace(f"FROM {dialect.quote('data')} AS", f"FROM {source} AS")


@cache
def compiled(data: Path, name: str, trees: int, depth: int) -> tuple[Ensemble, Model]:
    ensemble = read_ensemble(xgboost_model(data, name, trees, depth))
    return ensemble, lower(ensemble)


def against_nested_case(data: Path, session: Session, name: str) -> Iterator[list[str]]:
    dialect, rows = session.dialect, scoring_rows(data, name, ROWS[session.dialect.name])
    _, model = compiled(data, name, *SHAPES[0])
    tables = load(session, model, rows[:1]), load(session, model, rows)
    for (trees, depth), target in zip(SHAPES, TARGETS.get(dialect.name, OTHER_TARGETS), strict=True):
        if name != TUNED_SETS[0] and (dialect.name, depth) == ("postgres", 6):
            continue  # its JIT alone would take most of the time allowed
        ensemble, model = compiled(data, name, trees, depth)
        label = [dialect.title, f"{name} {trees}x{depth}"]
        if not target:
            (total,) = session.fetch(exported(model, dialect)(tables[0]))[1][0]
            np.testing.assert_allclose(total, model.predict(rows[:1]), rtol=1e-9)
            yield [*label, "", "", "", f"runs: {verdict(True)}"]
            continue
        ours = on_a_million(session, exported(model, dialect), *tables)
        theirs = on_a_million(session, partial(nested_case, ensemble, dialect), *tables)
        np.testing.assert_allclose([ours.total, theirs.total], model.predict(rows).sum(), rtol=1e-9)
        ratio = theirs.seconds / ours.seconds
        yield [
            *label,
            f"{theirs.seconds:.1f}",
            f"{ours.seconds:.1f}",
            f"{ratio:.2f}x",
            f"{target}x: {verdict(ratio >= target)}",
        ]


@cache
def trained(data: Path, name: str) -> tuple[Model, DataSet]:
    train, _ = load_set(data, name).split()
    return tw.TableClassifier(n_jobs=1).fit(train.X, train.y).model_, train


def default_model(data: Path, session: Session, name: str) -> list[str]:
    dialect, (model, train) = session.dialect, trained(data, name)
    rows = train.resample(ROWS[dialect.name]).X
    tables = load(session, model, rows[:1]), load(session, model, rows)
    score, explain = exported(model, dialect), exported(model, dialect, "contributions")
    one_row = best_seconds(lambda: (session.execute(score(tables[0])), session.cursor.fetchall())) * 1000
    scoring, explaining = (on_a_million(session, write, *tables) for write in (score, explain))
    np.testing.assert_allclose(explaining.total, model.contributions(rows).values.sum(), atol=1e-6)
    ratio = explaining.seconds / scoring.seconds
    latency, cost = f"{one_row:.0f}: {verdict(one_row < 50)}", f"{ratio:.1f}x: {verdict(ratio <= 4)}"
    return [dialect.title, name, latency, f"{scoring.seconds:.1f}", f"{explaining.seconds:.1f}", cost]


def spark_methods(data: Path) -> list[str]:
    from pyspark.sql import SparkSession

    name, (_, model) = TUNED_SETS[0], compiled(data, TUNED_SETS[0], *SHAPES[0])
    rows = scoring_rows(data, name, MILLION)
    frame = SparkSession.active().createDataFrame(pa.table(rows)).coalesce(1).cache()
    frame.count()
    seconds = []
    for method in ("runtime", "sql"):
        start = time.perf_counter()
        (total,) = tw.score_spark(model, frame, method=method).groupBy().sum("prediction").first()
        seconds.append(f"{time.perf_counter() - start:.1f}")
        np.testing.assert_allclose(total, model.predict(rows).sum(), rtol=1e-9)
    return [f"{name} {SHAPES[0][0]}x{SHAPES[0][1]}", *seconds]


def measure(data: Path) -> list[Result]:
    with sessions() as session:
        sets = {engine: TUNED_SETS[:1] if engine == "spark" else TUNED_SETS for engine in ROWS}
        ratios = [row for e in ROWS for name in sets[e] for row in against_nested_case(data, session(e), name)]
        defaults = [default_model(data, session(engine), name) for engine in TARGETS for name in TRAINED_SETS]
        methods = [spark_methods(data)]
    counts = ", ".join(f"{rows:,} on {DIALECTS[engine].title}" for engine, rows in ROWS.items())
    return [
        Result(
            "SQL against nested CASE",
            "Seconds for a million rows on one thread, planning included, for XGBoost models named trees x depth. "
            f"Fewer rows are run ({counts}); planning counts once and the rest is scaled. PostgreSQL's JIT is on, "
            "with its thresholds scaled alike. The nested CASE has one comparison for each split, in a balanced "
            "sum, and needs a higher max_query_size on ClickHouse. The mysql dialect runs on MariaDB.",
            ["Engine", "Model", "Nested CASE", "Tablewright", "Ratio", "Target"],
            ratios,
        ),
        Result(
            "SQL for a default trained model",
            "One row should take under 50 ms, planning included, and contributions at most 4x the score. "
            "The seconds are for a million rows, scaled as above.",
            ["Engine", "Data", "One row, ms", "Score, s", "Contributions, s", "Cost"],
            defaults,
        ),
        Result(
            "Scoring on Spark",
            "Seconds for a million cached rows on one local worker, with planning and the start of the Python worker.",
            ["Model", "runtime", "sql"],
            methods,
        ),
    ]
