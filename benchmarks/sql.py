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
NESTED_CASE_ROWS = ROWS | {"spark": 10_000}
TARGETS = {"duckdb": (5, 2, 1), "postgres": (5, 2, 1)}
OTHER_TARGETS = (2, 1, 0)
# Engine, set and depth. Compiling one of these queries takes a quarter of a minute or more.
LEFT_OUT = {("postgres", "taiwan_credit", 6), ("spark", "california", 3), ("spark", "california", 6)}
TRAINED_SETS = ("taiwan_credit", "adult")
_SETTINGS = {
    "duckdb": "SET threads = 1",
    "postgres": "SET LOCAL jit = on",
    "clickhouse": "SET max_query_size = 10000000",  # for the nested CASE; our export fits the default
}
_JIT_THRESHOLDS = {"jit_above_cost": 1e5, "jit_inline_above_cost": 5e5, "jit_optimize_above_cost": 5e5}
_REPEAT_SECONDS = 0.5  # scaling magnifies noise, so a quick query is repeated for this long


class Sample(NamedTuple):
    rows: pd.DataFrame
    one_row: str  # names of tables
    all_rows: str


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


def load(session: Session, model: Model, rows: pd.DataFrame) -> Sample:
    table = arrow_rows(decode(model.features, model.encode(rows)), session.dialect)
    return Sample(rows, session.load(table.slice(0, 1)), session.load(table))


def on_a_million(session: Session, write: Callable[[str], str], sample: Sample) -> Timing:
    """The time on one row, which is planning, plus the rest of the time on all the rows scaled to a million."""
    n_rows, tables = len(sample.rows), (sample.one_row, sample.all_rows)
    small, large = (f"SELECT SUM(prediction) FROM (\n{write(table)}\n) AS scored" for table in tables)
    if session.dialect.name == "postgres":
        return _on_postgres(session, large, n_rows)
    totals: list[float] = []
    whole = again = best_seconds(lambda: totals.append(session.fetch(large)[1][0][0]), _REPEAT_SECONDS)
    if session.dialect.name == "spark":  # only the first run compiles
        again = best_seconds(lambda: session.fetch(large), 0)
    planning = best_seconds(lambda: session.fetch(small), _REPEAT_SECONDS / 2)
    return Timing(whole + max(again - planning, 0) * (MILLION - n_rows) / n_rows, totals[0])


def _on_postgres(session: Session, query: str, n_rows: int) -> Timing:
    """Thresholds shrink with the rows, so the JIT does just what it would on a million. Its time counts once."""
    timings = []

    def run() -> None:
        start = time.perf_counter()
        ((report,),) = session.fetch(f"EXPLAIN (ANALYZE, FORMAT JSON) CREATE TEMP TABLE total AS {query}")[1][0]
        whole = time.perf_counter() - start
        running = (report["Execution Time"] - report.get("JIT", {"Timing": {"Total": 0}})["Timing"]["Total"]) / 1000
        total = session.fetch("SELECT * FROM total")[1][0][0]
        session.execute("DROP TABLE total")
        timings.append(Timing(whole - running + running * MILLION / n_rows, total))

    for name, cost in _JIT_THRESHOLDS.items():
        session.execute(f"SET {name} = {cost * n_rows / MILLION}")
    best_seconds(run, _REPEAT_SECONDS)
    for name in _JIT_THRESHOLDS:
        session.execute(f"RESET {name}")
    return min(timings)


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
    dialect, (_, model) = session.dialect, compiled(data, name, *SHAPES[0])
    sample_of = cache(lambda n_rows, model=model: load(session, model, scoring_rows(data, name, n_rows)))
    our_sample, their_sample = sample_of(ROWS[dialect.name]), sample_of(NESTED_CASE_ROWS[dialect.name])
    for (trees, depth), target in zip(SHAPES, TARGETS.get(dialect.name, OTHER_TARGETS), strict=True):
        label = [dialect.title, f"{name} {trees}x{depth}"]
        if (dialect.name, name, depth) in LEFT_OUT:
            yield [*label, "", "", "", "not run"]
            continue
        ensemble, model = compiled(data, name, trees, depth)
        if not target:
            (total,) = session.fetch(exported(model, dialect)(our_sample.one_row))[1][0]
            np.testing.assert_allclose(total, model.predict(our_sample.rows[:1]), rtol=1e-9)
            yield [*label, "", "", "", f"runs: {verdict(True)}"]
            continue
        ours = on_a_million(session, exported(model, dialect), our_sample)
        theirs = on_a_million(session, partial(nested_case, ensemble, dialect), their_sample)
        due = [model.predict(sample.rows).sum() for sample in (our_sample, their_sample)]
        np.testing.assert_allclose([ours.total, theirs.total], due, rtol=1e-9)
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
    sample = load(session, model, rows)
    score, explain = exported(model, dialect), exported(model, dialect, "contributions")
    query = score(sample.one_row)
    one_row = best_seconds(lambda: (session.execute(query), session.cursor.fetchall())) * 1000
    scoring, explaining = (on_a_million(session, write, sample) for write in (score, explain))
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
        defaults = [default_model(data, session(engine), name) for engine in TARGETS for name in TRAINED_SETS]
        sets = {engine: TUNED_SETS[:1] if engine == "spark" else TUNED_SETS for engine in ROWS}
        ratios = [row for e in ROWS for name in sets[e] for row in against_nested_case(data, session(e), name)]
        methods = [spark_methods(data)]
    counts = ", ".join(f"{rows:,} on {DIALECTS[engine].title}" for engine, rows in ROWS.items())
    return [
        Result(
            "SQL against nested CASE",
            "Estimated seconds for a million rows on one thread, planning included, for XGBoost models named trees x "
            f"depth. Fewer rows are run ({counts}, where the nested CASE gets {NESTED_CASE_ROWS['spark']:,}); planning "
            "and compiling count once and the rest is scaled. Each query adds up its scores, and the sum is checked. "
            "PostgreSQL's JIT is on, as by default, with its thresholds scaled alike. The nested CASE has one "
            "comparison for each split, in a balanced sum, and needs a higher max_query_size on ClickHouse. The "
            "mysql dialect runs on MariaDB. Where the target is only to run, one row is scored and checked. To save "
            f"time, Spark gets {TUNED_SETS[0]} alone, and the cases that are slowest to compile are marked not run.",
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
            "Seconds for a million cached rows, all really scored, on one local worker. They include writing and "
            "planning the query, or starting the Python worker. Spark has already run this model's SQL, which favours "
            "that method.",
            ["Model", "runtime", "sql"],
            methods,
        ),
    ]
