"""The limits that vendors state for the engines that the tests cannot run."""

import re
from dataclasses import replace

import numpy as np
import pytest
import sqlglot
from sqlglot.tokens import TokenType

import tablewright as tw
from sql_engines_under_test import only_on
from synthetic_models import assert_agree, naive_sums, random_model, random_rows
from tablewright.targets.sql import DIALECTS
from tablewright.verification.sql_runner import statements_of
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

pytestmark = pytest.mark.usefixtures("fast_style")


def grids_of(n_grids, side):
    """Each has side x side cells, on two features of its own."""
    rng, levels = np.random.default_rng(0), np.arange(side, dtype=np.int32)
    features = tuple(NumericFeature(f"x{n}", np.arange(side - 2.0)) for n in range(2 * n_grids))
    tables = tuple(
        GridTable((Axis(2 * n, levels), Axis(2 * n + 1, levels)), (Channel(0),), rng.normal(size=(side**2, 1)))
        for n in range(n_grids)
    )
    return replace(random_model(0), features=features, sums=TableSum(np.zeros(1), tables), reference=None)


@pytest.mark.parametrize(("name", "limit"), [("snowflake", "95,000"), ("bigquery", "256,000")])
def test_a_view_past_its_limit_is_refused_and_dbt_makes_a_table(name, limit):
    small, large = grids_of(1, 20), grids_of(1, 120)
    assert "CREATE VIEW" in tw.export_sql(small, name, form="view")
    assert "config(" not in tw.export_sql(small, name, form="dbt")
    with pytest.raises(tw.TablewrightError, match=f"The view .* limit for .* is {limit}.*form='select'"):
        tw.export_sql(large, name, form="view")
    assert tw.export_sql(large, name, form="dbt").startswith("{{ config(materialized='table') }}")


def test_bigquery_loads_large_tables_in_several_scripts(cli, tmp_path):
    model = grids_of(1, 170)
    tables = tw.export_sql_tables(model, "bigquery")
    assert len(tables.scripts) > 2 and all(len(script.encode()) < 10**6 for script in tables.scripts)
    assert [statement for script in tables.scripts for statement in statements_of(script)] == statements_of(tables.load)
    assert "TRANSACTION" not in tables.load and f"COUNT(DISTINCT pos) = {170**2}," in tables.query
    model.save(tmp_path / "model.json")
    assert not cli(
        "export", tmp_path / "model.json", "-o", tmp_path / "m.sql", "--dialect=bigquery", "--form=tables"
    ).code
    assert [(tmp_path / f"m.load{end}.sql").read_text() for end in ("", "-2")] == [s + "\n" for s in tables.scripts[:2]]


def test_spark_leaves_the_format_of_a_table_to_the_catalog():
    assert "USING" not in tw.export_sql_tables(grids_of(1, 5), "databricks").load


def test_sql_server_gets_short_select_lists_that_it_cannot_merge():
    operands = (TokenType.VAR, TokenType.IDENTIFIER, TokenType.NUMBER, TokenType.NATIONAL_STRING)
    steps = re.split(r"\n\),?\n", tw.export_sql(grids_of(12, 50), "sqlserver"))[:-1]
    counts = [sum(token.token_type in operands for token in sqlglot.tokenize(step, "tsql")) for step in steps]
    assert max(counts) <= 65_535 < sum(counts)
    assert all(step.endswith("ROWS ONLY") for step in steps)
    with pytest.raises(tw.TablewrightError, match=r"identifiers and constants.*65,535.*export_sql_tables"):
        tw.export_sql(grids_of(1, 170), "sqlserver")


@only_on("sqlite")
def test_steps_that_are_divided_give_the_same_scores(engine, monkeypatch):
    monkeypatch.setitem(DIALECTS, "sqlite", replace(engine.dialect, max_operands=1500, max_columns=100))
    model = random_model(1, "softmax", 3, n_grids=0, n_trees=60, depth=3)
    text, columns = tw.export_sql(model, "sqlite", outputs="raw"), random_rows(model.features, 100)
    assert "tw_raw_sum_3" in text
    assert_agree(engine.run(model, text, columns)["raw"], naive_sums(model.features, model.sums, columns))
