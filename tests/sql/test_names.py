"""The names of columns: in the case that a database stores, or as the user maps them."""

from dataclasses import replace

import numpy as np
import pytest
import sqlglot
from sqlglot.optimizer.qualify import qualify

import tablewright as tw
from sql_engines_under_test import only_on, without_spark
from synthetic_models import random_model
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

pytestmark = pytest.mark.usefixtures("fast_style")


def digits_model(*names):
    """The first feature takes labels, and the others numbers. Each digit of the raw score is one feature's bin."""
    features = (TextFeature(names[0], ("a", "b")), *(NumericFeature(name, np.array([1.0, 5.0])) for name in names[1:]))
    bins = np.arange(4, dtype=np.int32)
    tables = tuple(GridTable((Axis(c, bins),), (Channel(0),), 10.0**c * bins[:, None]) for c in range(len(names)))
    reference = tuple(np.full(4, 0.25) for _ in names)
    record = Record(objective="synthetic", source="synthetic")
    return replace(Model(features, TableSum(np.zeros(1), tables), "identity", record), reference=reference)


MODEL = digits_model("Area", "VehAge", "Order")


@only_on("postgres")
@pytest.mark.parametrize("form", ["select", "view"])
@pytest.mark.parametrize(
    "row",
    [
        "7 AS IDpol, 'b' AS Area, 9 AS VehAge, 0 AS Order",
        """7 AS "IDpol", 'b' AS "Area", 9 AS "VehAge", 0 AS "Order" """,
        """7 AS "IDpol", 'b' AS area, 9 AS "VehAge", 0 AS vehage, 0 AS order""",
    ],
)
def test_postgres_finds_a_column_as_written_or_in_lower_case(engine, form, row):
    text = tw.export_sql(MODEL, "postgres", keys="IDpol", form=form)
    with engine.session() as session:
        session.execute(f"CREATE TABLE data AS SELECT {row}")
        if form == "view":
            session.execute(text)
            text = 'SELECT * FROM scores WHERE "IDpol" = 7'
            plan = "\n".join(session.fetch(f"EXPLAIN {text}")[1][0])
            assert "Filter" in plan.splitlines()[-1] and "Nested Loop" not in plan
        assert session.fetch(text) == (["IDpol", "prediction"], [(7,), (132,)])


@only_on("postgres")
@pytest.mark.parametrize(
    ("names", "row", "message"),
    [
        (("Area", "Age"), "9 AS age", "no column Area or area"),
        (("Area", "Age"), "'a' AS area", "no column Age or age"),
        (("area", "Age", "age"), "'a' AS area, 9 AS age", "Age does not exist"),
    ],
)
def test_an_absent_column_is_named(engine, names, row, message):
    with pytest.raises(tw.TablewrightError, match=message), engine.session() as session:
        session.execute(f"CREATE TABLE data AS SELECT {row}")
        session.fetch(tw.export_sql(digits_model(*names), "postgres"))


def columns_read(text, dialect):
    found = sqlglot.parse_one(text, read=dialect).find_all(sqlglot.exp.Column)
    return {column.name for column in found if column.table == "src"}


def test_snowflake_finds_ordinary_columns_and_tables():
    model = digits_model("Area", "income", "net pay", "zone")
    text = tw.export_sql(model, "snowflake", "loans", "id", schema="risk", columns={"zone": '"Zone"'})
    table = {"ID": "INT", "AREA": "TEXT", "INCOME": "INT", '"net pay"': "INT", '"Zone"': "INT"}
    qualify(sqlglot.parse_one(text, read="snowflake"), dialect="snowflake", schema={"RISK": {"LOANS": table}})
    assert columns_read(text, "snowflake") == {"ID", "AREA", "INCOME", "net pay", "Zone"}
    assert 'FROM "RISK"."LOANS"' in text
    assert 'FROM "loans"' in tw.export_sql(model, "snowflake", '"loans"')
    qualify(sqlglot.parse_one(tw.export_sql_check(model, "snowflake"), read="snowflake"), dialect="snowflake")


@without_spark
def test_columns_map_features_to_other_names(engine):
    options = {"columns": {"Area": "Zone's code", "VehAge": "Order", "Order": "VehAge"}, "outputs": ["raw"]}
    quote = engine.dialect.quote
    with engine.session() as session:
        names = ", ".join(
            f"{x} AS {quote(name)}" for x, name in zip(("'b'", 9, 0), options["columns"].values(), strict=True)
        )
        session.create(f"CREATE TABLE {(table := session.scratch_name())} AS SELECT {names}")
        assert list(session.fetch(tw.export_sql(MODEL, engine.name, table, **options))[1][0]) == [132]
        assert not len(session.fetch(tw.export_sql_check(MODEL, engine.name, **options))[1][0])
    options["keys"] = ["Area", "Order"]
    for text in (tw.export_sql(MODEL, engine.name, **options), *tw.export_sql_tables(MODEL, engine.name, **options)):
        engine.assert_verifies(MODEL, text)


def test_the_command_maps_columns(cli, tmp_path):
    model = random_model(2, "log", n_grids=2, n_trees=0)
    model.save(saved := tmp_path / "model.json")
    mapping = ["--exposure", "years", "--column", "years=earned", "--column", "age = age_now"]
    assert cli("export", saved, "-o", (path := tmp_path / "model.sql"), *mapping).code == 0
    assert "earned" in columns_read(path.read_text(), "duckdb") and tw.verify(model, path).passed
    assert '"earned"' in cli("export", saved, "--form", "check", *mapping).out
    assert "--column is for SQL" in cli("export", saved, "-o", tmp_path / "model.c", *mapping).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"area": "zone"}}, "not a feature. Did you mean 'Area'"),
        ({"columns": {"Area": "VehAge"}}, "'Area' and 'VehAge' for the same column"),
        ({"columns": {"Area": None}}, "not a name"),
        ({"columns": ["zone"]}, "maps features"),
        ({"columns": {"Area": "x" * 65}, "dialect": "mysql"}, "allows 64 characters"),
    ],
)
def test_bad_columns(options, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.export_sql(MODEL, **options)


@only_on("mysql")
def test_a_mysql_view_holds_long_names_and_any_text(engine):
    long = "months since the most recent delinquency on a revolving account"
    model = replace(digits_model("area", f"{long}1", f"{long}2"), link="logit")
    reasons = dict(zip(model.feature_names, ("Over $5 in \u00e9", "back\\slash\n", "\U0001f600 it's"), strict=True))
    rows = dict(zip(model.feature_names, (["a", "z"], [0, 9], [0, 9]), strict=True))
    card = tw.scorecard(model, data=rows, reason_codes=reasons, n_reasons=3)
    text = tw.export_sql(card, "mysql", outputs=["reasons", "contributions"], form="view")
    engine.assert_verifies(card, text)
    with engine.session() as session:
        session.execute(f"CREATE TABLE data AS SELECT 'z' AS area, 9 AS `{long}1`, 9 AS `{long}2`")
        session.execute(text)
        names, found = session.fetch("SELECT * FROM scores")
        for statement in ("DROP VIEW scores", "DROP TABLE data"):
            session.execute(statement)
    assert [column[0] for column in found[:3]] == card.reasons(rows)[1].tolist()
    assert all(name.startswith("contribution_") and len(name) <= 64 for name in names[3:])


def test_bigquery_names_hold_no_punctuation_that_it_refuses():
    text = tw.export_sql(digits_model("area", "emp.var.rate", "debt/income"), "bigquery", outputs="contributions")
    assert columns_read(text, "bigquery") == {"area", "emp_var_rate", "debt_income"}
    model = random_model(1, "softmax", 2, n_grids=1, n_trees=0)
    model = replace(model, record=Record(objective="softmax", source="synthetic", classes=(0.0, 1.5)))
    for text in (tw.export_sql(model, "bigquery"), tw.export_sql_check(model, "bigquery")):
        assert {"prediction_0_0", "prediction_1_5"} <= set(sqlglot.parse_one(text, read="bigquery").named_selects)
