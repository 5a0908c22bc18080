"""Exported SQL against one nested CASE for each tree. Every row that is reported is really scored."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.ensemble import RandomForestRegressor

import tablewright as tw
from benchmarks.harness import Result, at_least, at_most, best_seconds, load_set, span
from benchmarks.models import scoring_rows, training_rows, xgboost_model
from tablewright.algebra.ensemble import Ensemble
from tablewright.algebra.lowering import lower
from tablewright.algebra.probes import decode
from tablewright.importers import read_ensemble
from tablewright.targets.sql import DIALECTS
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import balanced_sum
from tablewright.verification.sql_engines import Session, open_session
from tablewright_runtime.errors import TooLargeToExport
from tablewright_runtime.features import Feature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.trees import mask_of

SHAPES = ((500, 2), (500, 3), (100, 6))
SETS = ("california", "spambase", "hmeq")  # narrow; wide, and our worst; with labels and blanks
ROWS = {
    "duckdb": 100_000,
    "postgres": 100_000,
    "sqlite": 30_000,
    "mysql": 20_000,
    "clickhouse": 50_000,
    "spark": 50_000,
}
TARGETS = {"duckdb": (5, 2, 1), "postgres": (5, 2, 1), "spark": (2,)}
OTHER_TARGETS = (2, 1, 1)
_SETTINGS = {
    "duckdb": "SET threads = 1",
    # The size is for the nested CASE. With no compiling, every run is like the first three on default settings.
    "clickhouse": "SET max_query_size = 10000000, compile_expressions = 0",
}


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


def with_nulls(model: Model, rows: pd.DataFrame) -> pa.Table:
    """A blank is NULL and never NaN, which the nested CASE would misread."""
    columns = decode(model.features, model.encode(rows))
    types = {name: pa.string() for name, values in columns.items() if values.dtype == object}
    return pa.table({name: pa.array(values, types.get(name), from_pandas=True) for name, values in columns.items()})


def load(session: Session, model: Model, rows: pd.DataFrame) -> str:
    """The name of a new table of the rows."""
    table = session.load(with_nulls(model, rows))
    if prepare := {"spark": "CACHE TABLE", "postgres": "ANALYZE"}.get(session.dialect.name):
        session.execute(f"{prepare} {table}")
    return table


def total_of(query: str) -> str:
    return f"SELECT SUM(prediction) FROM (\n{query}\n) AS scored"


def timed(session: Session, query: str, total: float) -> float:
    """Seconds, planning included, for a query that must give this total. A quick one is repeated."""
    return best_seconds(
        lambda: np.testing.assert_allclose(session.fetch(query)[1][0][0], total, rtol=1e-9, atol=1e-6), 0.5
    )


def timed_case(session: Session, ensemble: Ensemble, table: str, total: float) -> float:
    """PostgreSQL's JIT is off for the nested CASE, on which it would spend seconds."""
    if session.dialect.name == "postgres":
        session.execute("SET jit = off")
    seconds = timed(session, total_of(nested_case(ensemble, session.dialect, table)), total)
    if session.dialect.name == "postgres":
        session.execute("SET jit = on")
    return seconds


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


def against_nested_case(data: Path, session: Session, name: str) -> Iterator[str]:
    """For each shape, how many times faster our query is."""
    dialect = session.dialect
    rows = scoring_rows(data, name, ROWS[dialect.name])
    table = load(session, compiled(data, name, *SHAPES[0])[1], rows)
    for shape, target in zip(SHAPES, TARGETS.get(dialect.name, OTHER_TARGETS), strict=False):
        ensemble, model = compiled(data, name, *shape)
        total = model.predict(rows).sum()
        try:
            ours = timed(session, total_of(exported(model, dialect)(table)), total)
        except TooLargeToExport:
            yield "too large"
            continue
        theirs = timed_case(session, ensemble, table, total)
        at_least(f"{dialect.title}, {name} {shape}: {theirs:.2f} s over our {ours:.2f} s", theirs / ours, target)
        yield f"{theirs / ours:.1f}x"


def _engine_row(data: Path, session: Session) -> list[str]:
    by_shape = zip(*(list(against_nested_case(data, session, name)) for name in SETS), strict=True)
    cells = [" / ".join(by_set) for by_set in by_shape]
    return [session.dialect.title, f"{ROWS[session.dialect.name]:,}", *cells, *[""] * (len(SHAPES) - len(cells))]


def _default_models(data: Path, sessions: list[Session]) -> str:
    latencies, costs = {session.dialect.title: [] for session in sessions}, []
    for name in SETS[1:]:
        train, _ = load_set(data, name).split()
        model, rows = tw.TableClassifier(n_jobs=1).fit(train.X, train.y).model_, train.resample(50_000).X
        for session in sessions:
            label, table = f"{session.dialect.title}, {name}", load(session, model, rows)
            score, explain = (exported(model, session.dialect, output) for output in ("prediction", "contributions"))
            one_row = 1000 * timed(session, score(load(session, model, rows[:1])), model.predict(rows[:1])[0])
            explaining = timed(session, total_of(explain(table)), model.contributions(rows).values.sum())
            costs.append(explaining / timed(session, total_of(score(table)), model.predict(rows).sum()))
            latencies[session.dialect.title].append(one_row)
            at_most(f"Milliseconds for one row, {label}", one_row, 50)
            at_most(f"Contributions over the score, {label}", costs[-1], 4)
    listed = " and ".join(f"{span(found, '{:.0f}')} ms on {title}" for title, found in latencies.items())
    return (
        f"With our default models of {' and '.join(SETS[1:])}, a query on one row takes {listed}, and contributions "
        f"for 50,000 rows take {span(costs)} the score's time."
    )


def _spark_methods(data: Path) -> str:
    from pyspark.sql import SparkSession

    model, rows = compiled(data, SETS[0], *SHAPES[0])[1], scoring_rows(data, SETS[0], ROWS["spark"])
    frame = SparkSession.active().createDataFrame(pa.table(rows)).coalesce(1).cache()
    frame.count()

    def score(method: str) -> None:
        (total,) = tw.score_spark(model, frame, method=method).groupBy().sum("prediction").first()
        np.testing.assert_allclose(total, model.predict(rows).sum(), rtol=1e-9)

    runtime, sql = (best_seconds(lambda method=method: score(method), 0) for method in ("runtime", "sql"))
    return (
        f"`score_spark` takes {runtime:.1f} s by the runtime, which must start a worker, and {sql:.1f} s by SQL, for "
        f"{len(rows):,} rows of {SETS[0]} at 500 x 2."
    )


def _forest_on_duckdb(data: Path) -> None:
    X, y = (part[:1000] for part in training_rows(data, SETS[0]))
    model = tw.compile(RandomForestRegressor(1000, max_leaf_nodes=255, max_features=1, random_state=0).fit(X, y))

    def refuse() -> None:
        with np.testing.assert_raises_regex(tw.TablewrightError, "register_duckdb"):
            tw.export_sql(model, "duckdb")

    at_most("Seconds to refuse 1,000 trees of 255 leaves on DuckDB", best_seconds(refuse, 0), 5)


def measure(data: Path) -> list[Result]:
    _forest_on_duckdb(data)
    with sessions() as session:
        defaults = _default_models(data, [session("duckdb"), session("postgres")])
        rows = [_engine_row(data, session(engine)) for engine in ROWS]
        methods = _spark_methods(data)
    method = (
        f"Times faster than one nested CASE for each XGBoost tree, on {' / '.join(SETS)}. The second is our worst "
        "set, and the third was not used in tuning. The rows and cases are few, so that all are really scored, "
        "planning included, and the totals are checked. The nested CASE gets PostgreSQL's JIT turned off and a "
        "higher `max_query_size` on ClickHouse; ours needs neither. ClickHouse is timed before it compiles a query, "
        "on its fourth run, after which the nested CASE can be the faster. The mysql dialect runs on MariaDB."
    )
    header = ["Engine", "Rows", *("{} x {}".format(*shape) for shape in SHAPES)]
    return [Result("Queries", method, header, rows), Result("Trained models, and Spark", f"{defaults} {methods}")]
