"""Exported SQL against one nested CASE for each tree."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import best_seconds
from tablewright.ensemble import Ensemble
from tablewright.targets.sql import DIALECTS
from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import balanced_sum
from tablewright.verification.probes import decode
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
    "clickhouse": 200_000,
    "spark": 200_000,
}
TARGETS = {"duckdb": (5, 2, 1), "postgres": (5, 2, 1)}
OTHER_TARGETS = (2, 1, 0)
TRAINED_SETS = ("california", "taiwan_credit", "adult")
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
    from sql_servers import mariadb_server, postgres_server

    with ExitStack() as stack:

        @cache
        def session(name: str) -> Session:
            server = {"postgres": postgres_server, "mysql": mariadb_server}.get(name)
            opened = stack.enter_context(open_session(DIALECTS[name], server and stack.enter_context(server())))
            if setting := {"duckdb": "SET threads = 1", "postgres": "SET LOCAL jit = on"}.get(name):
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
    planning = best_seconds(lambda: session.fetch(small), 0.2)
    whole = best_seconds(lambda: totals.append(session.fetch(large)[1][0][0]), 0.2)
    return Timing(planning + max(whole - planning, 0) * MILLION / n_rows, totals[0])


def _on_postgres(session: Session, query: str, n_rows: int) -> Timing:
    """Thresholds shrink with the rows, so the JIT does just what it would on a million. Its time counts once."""
    for name, cost in _JIT_THRESHOLDS.items():
        session.execute(f"SET jit_{name.removeprefix('jit_')} = {cost * n_rows / MILLION}")
    start = time.perf_counter()
    ((report,),) = session.fetch(f"EXPLAIN (ANALYZE, FORMAT JSON) CREATE TEMP TABLE total AS {query}")[1][0]
    whole = time.perf_counter() - start
    running = (report["Execution Time"] - report.get("JIT", {"Timing": {"Total": 0}})["Timing"]["Total"]) / 1000
    total = session.fetch("SELECT * FROM total")[1][0][0]
    session.execute("DROP TABLE total")
    for name in _JIT_THRESHOLDS:
        session.execute(f"RESET {name}")
    return Timing(whole - running + running * MILLION / n_rows, total)
