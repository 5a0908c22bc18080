import re
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
import sqlglot

import tablewright as tw
from sql_engines_under_test import only_on, without_spark
from synthetic_models import assert_agree, random_model, random_rows
from tablewright.targets.sql import DIALECTS
from tablewright.targets.sql.self_check import holdable
from tablewright.verification.sql_runner import arrow_rows, statements_of
from tablewright_runtime.tables import Axis, Channel, GridTable

pytestmark = pytest.mark.usefixtures("fast_style")

MODEL = random_model(5, "logit", slopes=True, n_grids=3, n_trees=2, depth=3)
OUTPUTS = ["prediction", "contributions"]


def test_lookup_tables(engine):
    load, query = tw.export_sql_tables(MODEL, engine.name, keys="id", outputs=OUTPUTS)
    engine.assert_verifies(MODEL, query)
    if engine.name != "spark":
        engine.assert_verifies(MODEL, load)


@without_spark
def test_a_view_and_real_tables_as_a_user_creates_them(engine):
    columns = holdable(random_rows(MODEL.features, 50), engine.dialect)
    load, query = tw.export_sql_tables(MODEL, engine.name, "loans", name="card")
    tables = re.findall(r"CREATE TABLE (\S+)", load)
    with engine.session() as session:
        scratch = session.load(arrow_rows(columns, engine.dialect))
        order = " ENGINE = Memory" * (engine.name == "clickhouse")
        session.execute(f"CREATE TABLE loans{order} AS SELECT * FROM {scratch}")
        for statement in [*statements_of(load), tw.export_sql(MODEL, engine.name, "loans", form="view")]:
            session.execute(statement)
        found = [session.fetch(text)[1][0] for text in (query, "SELECT * FROM scores")]
        failures = session.fetch(tw.export_sql_check(MODEL, engine.name, tables="card"))[1][0]
        for statement in ["DROP VIEW scores", *(f"DROP TABLE {name}" for name in ["loans", *tables])]:
            session.execute(statement)
        if engine.name == "postgres":
            session.execute("COMMIT")
    for scores in found:
        assert_agree(np.array(scores, float), MODEL.predict(columns))
    assert not len(failures)


def test_lookup_tables_can_be_queried_and_are_not_shared_between_models():
    load, query = tw.export_sql_tables(MODEL, "sqlite")
    database = sqlite3.connect(":memory:")
    database.executescript(load)
    (table,) = re.findall(r'CREATE TABLE ("\w+_cells")', load)
    bands = [band for (band,) in database.execute(f"SELECT band FROM {table} WHERE adds_to = 'raw'")]
    assert any(re.search(r"age: < [\d.]+", band) for band in bands)
    assert table in query and table not in tw.export_sql_tables(random_model(6), "sqlite").query


@only_on("postgres")
def test_a_filter_on_the_view_reaches_the_source(engine):
    with engine.session() as session:
        rows = session.load(arrow_rows(random_rows(MODEL.features, 5) | {"id": np.arange(5.0)}, engine.dialect))
        session.execute(tw.export_sql(MODEL, "postgres", rows, "id", form="view"))
        plan = session.fetch("EXPLAIN SELECT * FROM scores WHERE id = 3")[1][0]
    assert f"Scan on {rows}" in plan[-2] and "Filter: (id = " in plan[-1]


def test_dbt_models_refer_to_their_source():
    assert "FROM {{ ref('loans') }} AS src" in tw.export_sql(MODEL, source="loans", form="dbt")
    assert "FROM {{ source('raw', 'loans') }} AS src" in tw.export_sql(MODEL, source="loans", schema="raw", form="dbt")


def test_the_self_check_returns_only_rows_that_fail(engine):
    text = tw.export_sql_check(MODEL, engine.name, outputs=OUTPUTS[: 1 if engine.name == "spark" else 2])
    with engine.session() as session:
        assert not len(session.fetch(text)[1][0])
        if engine.name != "spark":
            # As if the engine compared labels without regard to case.
            broken, count = re.subn(r"(WHEN (?:_utf8mb4)?'A' THEN) 3", r"\1 2", text)
            assert count == 1 and 0 < len(session.fetch(broken)[1][0]) < 200


@pytest.mark.parametrize(
    ("name", "read"), [("bigquery", "bigquery"), ("snowflake", "snowflake"), ("sqlserver", "tsql")]
)
def test_dialects_that_are_not_run_parse(name, read):
    model = random_model(1, "softmax", 2, slopes=True, n_grids=2, n_trees=1, depth=2)
    options = {"schema": "project.risk", "outputs": OUTPUTS}
    load, query = tw.export_sql_tables(model, name, keys="id", **options)
    for text in (tw.export_sql(model, name, keys="id", **options), query):
        assert sqlglot.parse_one(text, read=read).named_selects[:2] == ["id", "prediction_class 0"]
    assert sqlglot.parse_one(tw.export_sql(model, name, form="view"), read=read).kind == "VIEW"
    assert sqlglot.parse_one(tw.export_sql_check(model, name), read=read).named_selects[0] == "probe"
    own = [statement for statement in statements_of(load) if statement not in (DIALECTS[name].transaction or ())]
    assert {sqlglot.parse_one(statement, read=read).key for statement in own} == {"create", "insert"}


def test_case_nests_no_deeper_than_sql_server_allows():
    text = tw.export_sql(random_model(0, slopes=True, n_grids=1, n_trees=1, depth=14), "sqlserver")
    steps = [1 if word == "CASE" else -1 for word in re.findall(r"\b(CASE|END)\b", text)]
    assert 8 <= np.cumsum(steps).max() <= 10


@pytest.mark.parametrize("name", DIALECTS)
def test_the_text_has_a_header_and_can_be_wrapped(name):
    text = tw.export_sql(MODEL, name, outputs=OUTPUTS)
    assert text.startswith("-- ") and text.endswith("AS scored") and text == tw.export_sql(MODEL, name, outputs=OUTPUTS)
    header = text.partition("\nWITH\n")[0]
    assert MODEL.hash in header and "'net income'" in header and repr(MODEL.output("contributions").base[0]) in header


@only_on("clickhouse")
def test_past_the_limit_it_says_what_fits_and_that_runs(engine):
    model = random_model(0, n_grids=0, n_trees=12, depth=6)
    model = replace(model, sums=replace(model.sums, tables=(*model.sums.tables, *large_grids(model))))
    with pytest.raises(tw.TablewrightError, match=r"limit for ClickHouse is 261,120.*export_sql_tables"):
        tw.export_sql(model, "clickhouse")
    engine.assert_verifies(model, tw.export_sql_tables(model, "clickhouse").query)


def test_contributions_past_the_limit_are_refused():
    model = random_model(0, n_grids=0, n_trees=60, depth=6)
    with pytest.raises(tw.TablewrightError, match=r"outputs=\['prediction'\] alone fits"):
        tw.export_sql(model, "clickhouse", outputs=OUTPUTS)


def large_grids(model):
    axes = tuple(Axis(column, np.arange(model.features[column].n_bins, dtype=np.int32)) for column in (0, 1, 5))
    values = np.random.default_rng(0).normal(size=(np.prod([axis.size for axis in axes]), 1))
    return [GridTable(axes, (Channel(0),), values)]
