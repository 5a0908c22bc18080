"""Numbers in a text column, written as the training file wrote them."""

from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot

import tablewright as tw
from sql_engines_under_test import without_spark
from synthetic_models import random_model
from tablewright.targets.sql import DIALECTS
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.notation import Notation
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

pytestmark = pytest.mark.usefixtures("each_style")

DOLLARS = Notation(unit="$", separators=", ", words=(("NA", None), ("TRUE", 1.0)))
GERMAN = Notation(decimal=",", separators=".")


def model_of(notation):
    """0 is missing, and the cuts are 0, 2 and 1000."""
    feature = NumericFeature("x", np.array([0.0, 2, 1000]), aliases=((-999.0, None),), notation=notation)
    bins = np.arange(feature.n_bins, dtype=np.int32)
    table = GridTable((Axis(0, bins),), (Channel(0),), 1.0 * bins[:, None])
    return Model((feature,), TableSum(np.zeros(1), (table,)), "identity", Record(objective="test", source="test"))


def bins_of(engine, notation, kind, values):
    model = model_of(notation)
    rows = ", ".join(f"({number}, {'NULL' if value is None else repr(value)})" for number, value in enumerate(values))
    kind = f"Nullable({kind})" if engine.name == "clickhouse" else kind
    with engine.session() as session:
        session.create(f"CREATE TABLE {(name := session.scratch_name())} (id INTEGER, x {kind})")
        session.execute(f"INSERT INTO {name} VALUES {rows}")
        found = session.fetch(f"SELECT * FROM ({tw.export_sql(model, engine.name, name, 'id')}) s ORDER BY id")[1][1]
    assert list(found) == model.predict({"x": values}).tolist()
    return list(found)


def test_units_separators_and_words(engine):
    values = ["$1,200.50", " $ 950", "($5)", "1.5", "NA", "TRUE", "", None, "-999"]
    assert bins_of(engine, DOLLARS, "VARCHAR(20)", values) == [4, 3, 1, 2, 0, 2, 0, 0, 0]


@without_spark
def test_a_point_sets_off_thousands_only_in_text_that_looks_so(engine):
    values = ["1.234", "1.234,5", "1,234", "0.480", "1.5", "\N{MINUS SIGN}1.234.567"]
    assert bins_of(engine, GERMAN, "VARCHAR(20)", values) == [4, 4, 2, 2, 2, 1]
    assert bins_of(engine, GERMAN, "DECIMAL(9, 3)", [1.234, None, -999]) == [2, 0, 0]


@without_spark
@pytest.mark.parametrize("junk", ["$1,5", "5%", "none"])
def test_other_text_is_an_error(engine, junk):
    with pytest.raises(tw.TablewrightError, match=r"(?i)not a number|convert|invalid input|cannot (parse|read)"):
        bins_of(engine, DOLLARS, "VARCHAR(20)", ["$10", junk])


@without_spark
def test_an_exposure_that_is_a_feature_is_read_in_its_notation(engine):
    model = replace(model_of(GERMAN), link="log", record=random_model(0, "log").record)
    with engine.session() as session:
        session.create(f"CREATE TABLE {(name := session.scratch_name())} (id INTEGER, x VARCHAR(20))")
        session.execute(f"INSERT INTO {name} VALUES (1, '250.000'), (2, '0,5')")
        query = tw.export_sql(model, engine.name, name, "id", exposure="x")
        found = session.fetch(f"SELECT * FROM ({query}) s ORDER BY id")[1][1]
    assert list(found) == pytest.approx([250_000 * np.exp(4), 0.5 * np.exp(2)], rel=1e-12)


# What DuckDB lacks of each warehouse: its names for types, functions and collations.
STAND_INS = {
    "bigquery": ("bigquery", {"'FLOAT64'": "'DOUBLE'"}),
    "snowflake": ("snowflake", {"TO_VARIANT(": "("}),
    "sqlserver": ("tsql", {" COLLATE Latin1_General_100_BIN2": "", "NCHAR(": "CHAR("}),
}


@pytest.mark.parametrize("name", STAND_INS)
@pytest.mark.parametrize(
    ("notation", "values"),
    [
        (GERMAN, ["1.234", "1.234,5", "1,234", "0.480", "\N{MINUS SIGN}1.234", None]),
        (GERMAN, [1.234, 1234.0, None]),
        (DOLLARS, ["$1,200.50", "($5)", "1.5", "NA", "TRUE", ""]),
    ],
)
def test_warehouse_queries_translated_for_duckdb_read_text_as_training_did(name, notation, values):
    model, (read, stand_ins) = model_of(notation), STAND_INS[name]
    text = tw.export_sql(model, name).replace(DIALECTS[name].fence or "\0", "")
    for theirs, ours in stand_ins.items():
        text = text.replace(theirs, ours)
    query = sqlglot.transpile(text, read=read, write="duckdb")[0]
    query = query.replace("AS REAL)", "AS DOUBLE)")  # SQL Server's FLOAT has 64 bits
    with duckdb.connect() as database:
        database.execute("CREATE MACRO range_bucket(x, cuts) AS len([cut FOR cut IN cuts IF cut <= x])")
        database.register("data", pa.table({"x": values}))
        assert [score for (score,) in database.sql(query).fetchall()] == model.predict({"x": values}).tolist()
