"""Exported SQL against one nested CASE for each tree."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

import tablewright as tw
from benchmarks.harness import DataSet, Result, best_seconds, load_set, verdict
from benchmarks.models import SHAPES, TUNED_SETS, scoring_rows, xgboost_model
from tablewright.algebra.ensemble import Ensemble
from tablewright.algebra.lowering import lower
from tablewright.algebra.probes import decode
from tablewright.importers import read_ensemble
from tablewright.targets.sql import DIALECTS
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import balanced_sum
from tablewright.verification.sql_engines import Session, open_session
from tablewright.verification.sql_runner import arrow_rows
from tablewright_runtime.features import Feature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.trees import mask_of

MILLION = 1_000_000
ROWS = {
    "duckdb": 200_000,
    "postgres": 40_000,
    "sqlite": 20_000,
    "mysql": 10_000,
    "clickhouse": 130_000,
    "spark": MILLION,  # Java speeds up as it runs, so fewer rows would not scale
}
TARGETS = {"duckdb": (5, 2, 1), "postgres": (5, 2, 1)}
OTHER_TARGETS = (2, 1, 0)
SETS = dict.fromkeys(TARGETS, (*TUNED_SETS, "adult")) | {"spark": TUNED_SETS[:1]}
TRAINED_SETS = ("taiwan_credit", "adult", "spambase")
_SETTINGS = {
    "duckdb": "SET threads = 1",
    "postgres": "SET LOCAL jit = on",
    # The size is for the nested CASE. With no compiling, every run is like the first three on default settings.
    "clickhouse": "SET max_query_size = 10000000, compile_expressions = 0",
}
_SPARK_OPTIONS = "--driver-memory 6g pyspark-shell"  # the nested CASE of 500x3 runs out of the default 1 GB
_JIT_THRESHOLDS = {"jit_above_cost": 1e5, "jit_inline_above_cost": 5e5, "jit_optimize_above_cost": 5e5}
_CHECKED_ROWS = 2000
_LONG_RUN_SECONDS = 2.5  # a shorter first run may be mostly the engine warming up, so it is repeated
_REPEAT_SECONDS = 0.5  # scaling magnifies noise, so a quick query is repeated for this long


class Sample(NamedTuple):
    rows: pd.DataFrame
    one_row: str  # names of tables
    all_rows: str


class Timing(NamedTuple):
    seconds: float  # for a million rows
    total: float  # of the first results
    counted: int  # in the total


def nested_case(ensemble: Ensemble, dialect: Dialect, source: str) -> str:
    """One comparison of the raw column for each split, with missing values falling to the ELSE."""

    def case(table, node: int) -> str:
        tree = table.tree
        if node < 0:
            return dialect.double(table.values[~node, 0])
        feature = ensemble.features[tree.column[node]]
        goes_right = mask_of(tree.right_set(node), feature.n_bins)
        left, right = case(table, tree.left[node]), case(table, tree.right[node])
        passes, yes, no = (~goes_right, left, right) if goes_right[0] else (goes_right, right, left)
        return f"CASE WHEN {dialect.quote(feature.name)} {test(feature, passes)} THEN {yes} ELSE {no} END"

    def test(feature: Feature, passes: np.ndarray) -> str:
        if passes[1:].all():
            return "IS NOT NULL"
        if isinstance(feature, TextFeature):
            labels = ", ".join(map(dialect.string, compress(feature.labels, passes[1:-1] != passes[-1])))
            return f"{'NOT IN' if passes[-1] else 'IN'} ({labels})"
        cut = feature.cuts[np.argmax(passes[feature.first_interval :] == passes[-1]) - 1]
        return f"{'>=' if passes[-1] else '<'} {dialect.double(cut)}"

    trees = [case(member.table, member.table.tree.root) for member in ensemble.members]
    return f"SELECT {balanced_sum([dialect.double(ensemble.intercept[0]), *trees], 2)} AS prediction FROM {source}"


@contextmanager
def sessions() -> Iterator[Callable[[str], Session]]:
    """Opens engines by name, each on one thread and otherwise on its default settings."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    os.environ["PYSPARK_SUBMIT_ARGS"] = _SPARK_OPTIONS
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
    sample = Sample(rows, session.load(table.slice(0, 1)), session.load(table))
    if session.dialect.name == "spark":
        session.execute(f"CACHE TABLE {sample.all_rows}")
    return sample


def on_a_million(session: Session, write: Callable[[str], str], sample: Sample) -> Timing:
    """The time on one row, which is planning, plus the rest of the time on all the rows scaled to a million."""
    n_rows, tables = len(sample.rows), (sample.one_row, sample.all_rows)
    small, large = (f"SELECT SUM(prediction) FROM (\n{write(table)}\n) AS scored" for table in tables)
    if session.dialect.name == "postgres":
        return _on_postgres(session, write(sample.all_rows), n_rows)
    totals: list[float] = []
    whole = best_seconds(lambda: totals.append(session.fetch(large)[1][0][0]), 0)
    if n_rows == MILLION:
        return Timing(whole, totals[0], n_rows)
    if whole < _LONG_RUN_SECONDS:
        whole = min(whole, best_seconds(lambda: session.fetch(large), _REPEAT_SECONDS))
    planning = best_seconds(lambda: session.fetch(small), _REPEAT_SECONDS / 2)
    return Timing(whole + max(whole - planning, 0) * (MILLION - n_rows) / n_rows, totals[0], n_rows)


def _on_postgres(session: Session, query: str, n_rows: int) -> Timing:
    """Thresholds shrink with the rows, so the JIT does just what it would on a million. It ends with the first row."""
    timings = []

    def run() -> None:
        start = time.perf_counter()
        session.execute(f"DECLARE scores NO SCROLL CURSOR FOR {query}")
        (first,) = session.fetch("FETCH 1 FROM scores")[1][0]
        ready = time.perf_counter() - start
        total = first + sum(session.fetch(f"FETCH {_CHECKED_ROWS - 1} FROM scores")[1][0])
        running = best_seconds(lambda: session.execute("MOVE ALL FROM scores"), 0)
        session.execute("CLOSE scores")
        timings.append(Timing(ready + running * MILLION / (n_rows - _CHECKED_ROWS), total, _CHECKED_ROWS))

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
    dialect = session.dialect
    rows = scoring_rows(data, name, ROWS[dialect.name])
    for (trees, depth), target in zip(SHAPES, TARGETS.get(dialect.name, OTHER_TARGETS), strict=True):
        label, (ensemble, model) = [dialect.title, f"{name} {trees}x{depth}"], compiled(data, name, trees, depth)
        sample = load(session, model, rows if target else rows[:_CHECKED_ROWS])
        due = model.predict(sample.rows)
        if not target:
            found = session.fetch(exported(model, dialect)(sample.all_rows))[1][0]
            np.testing.assert_allclose(np.sort(found), np.sort(due), rtol=1e-9)
            yield [*label, "", "", "", f"runs: {verdict(True)}"]
            continue
        ours = on_a_million(session, exported(model, dialect), sample)
        theirs = on_a_million(session, partial(nested_case, ensemble, dialect), sample)
        np.testing.assert_allclose([ours.total, theirs.total], due[: ours.counted].sum(), rtol=1e-9)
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
    np.testing.assert_allclose(
        explaining.total, model.contributions(rows[: explaining.counted]).values.sum(), atol=1e-6
    )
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
        cases = [(engine, name) for engine in ROWS for name in SETS.get(engine, TUNED_SETS)]
        ratios = [row for engine, name in cases for row in against_nested_case(data, session(engine), name)]
        methods = [spark_methods(data)]
    counts = ", ".join(f"{rows:,} on {DIALECTS[engine].title}" for engine, rows in ROWS.items())
    return [
        Result(
            "SQL against nested CASE",
            "Estimated seconds for a million rows on one thread, planning included, for XGBoost models named trees x "
            f"depth and compiled without data. The rows run are {counts}; planning and compiling count once and "
            "the rest is scaled. The sum of the scores of each query is checked, on PostgreSQL over the first "
            f"{_CHECKED_ROWS:,} rows. The nested CASE has one "
            "comparison or IN list for each split, in a balanced sum. It needs a higher max_query_size on ClickHouse, "
            "and at 500x3 more than Spark's default memory; our SQL needs neither. PostgreSQL's JIT is on, as by "
            "default, with its thresholds scaled alike. ClickHouse is timed as on a query's first three runs: it "
            "compiles for the fourth, and the nested CASE can then be the faster. The mysql dialect runs on MariaDB. "
            f"Where the target is only to run, {_CHECKED_ROWS:,} rows are scored and checked. To save time, Spark "
            f"gets {TUNED_SETS[0]} alone.",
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
