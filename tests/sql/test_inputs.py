"""Columns as users have them: of any type, collation or name."""

from dataclasses import replace

import numpy as np
import pytest

import tablewright as tw
from sql_engines_under_test import only_on, without_spark
from synthetic_models import assert_agree, random_model
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

pytestmark = pytest.mark.usefixtures("each_style")

TENTH = float(np.float32(0.1))
# An integer, a decimal, a real, a boolean, and text that ignores case.
TYPES = {
    "duckdb": ("TINYINT", "DECIMAL(9, 2)", "FLOAT", "BOOLEAN", "VARCHAR COLLATE NOCASE"),
    "sqlite": ("INTEGER", "DECIMAL(9, 2)", "REAL", "BOOLEAN", "TEXT COLLATE NOCASE"),
    "postgres": ("smallint", "numeric(9, 2)", "real", "boolean", "text COLLATE pg_temp.lax"),
    "mysql": ("TINYINT", "DECIMAL(9, 2)", "FLOAT", "BOOLEAN", "VARCHAR(9) CHARACTER SET latin1"),
    "clickhouse": ("Nullable(Int8)", "Decimal(9, 2)", "Float32", "Nullable(Bool)", "LowCardinality(String)"),
    "spark": ("TINYINT", "DECIMAL(9, 2)", "FLOAT", "BOOLEAN", "STRING COLLATE UTF8_LCASE"),
}


def telltale_model(features):
    """Each digit of the score is one feature's bin."""
    tables = []
    for column, feature in enumerate(features):
        bins = np.arange(feature.n_bins, dtype=np.int32)
        tables.append(GridTable((Axis(column, bins),), (Channel(0),), 10.0**column * bins[:, None]))
    record = Record(objective="synthetic", source="synthetic")
    return Model(tuple(features), TableSum(np.zeros(1), tuple(tables)), "identity", record)


def test_columns_of_any_type_or_collation(engine):
    model = telltale_model(
        [
            NumericFeature("whole", np.array([0.5, 2.0, 300.0])),
            NumericFeature("money", np.array([0.1, 1.15, np.nextafter(1.15, 2)])),
            NumericFeature("single", np.array([0.1, TENTH, np.nextafter(TENTH, 1)])),
            NumericFeature("flag", np.array([0.5])),
            TextFeature("word", ("a", "A", "a ", "é")),
            TextFeature("code", ("007", "12")),
            TextFeature("answer", ("no", "yes")),
        ]
    )
    whole, money, single, flag, word = TYPES[engine.name]
    kinds = zip(["id", *model.feature_names], [whole, whole, money, single, flag, word, whole, flag], strict=True)
    rows = [
        f"(1, 2, 1.15, {TENTH}, true, 'A', 7, true)",
        "(2, 0, 0.10, 1, false, 'a ', 12, false)",
        "(3, NULL, 0.09, 0, NULL, 'é', NULL, NULL)",
        "(4, 1, 2.00, -1, true, 'e', 8, true)",
    ]
    same = {
        "whole": [2, 0, None, 1],
        "money": [1.15, 0.1, 0.09, 2.0],
        "single": [TENTH, 1, 0, -1],
        "flag": [1, 0, None, 1],
        "word": ["A", "a ", "é", "e"],
        "code": ["007", "12", None, "8"],
        "answer": ["yes", "no", None, "yes"],
    }
    with engine.session() as session:
        if engine.name == "postgres":
            session.execute(
                "CREATE COLLATION pg_temp.lax (provider=icu, locale='und-u-ks-level1', deterministic=false)"
            )
        table = session.scratch_name()
        session.create(f"CREATE TABLE {table} ({', '.join(' '.join(pair) for pair in kinds)})")
        session.execute(f"INSERT INTO {table} VALUES {', '.join(rows)}")
        _, (_, found) = session.fetch(f"SELECT * FROM ({tw.export_sql(model, engine.name, table, 'id')}) s ORDER BY id")
    assert_agree(np.array(found, float), model.predict(same))


@only_on("postgres")
@pytest.mark.parametrize("kind", ["real", "pg_temp.share"])
def test_a_real_column_for_a_feature_that_could_be_boolean(engine, kind):
    model = telltale_model([NumericFeature("x", np.array([TENTH]))])
    with engine.session() as session:
        session.execute("CREATE DOMAIN pg_temp.share AS real")
        session.create(f"CREATE TABLE data AS SELECT unnest('{{0.1, 0.09, NaN, 1}}'::real[])::{kind} AS x")
        assert session.fetch(tw.export_sql(model, "postgres"))[1] == [(2, 1, 0, 2)]


@only_on("postgres")
@pytest.mark.parametrize("cuts", [[2.00001], [-1e-5, 2.00001], [-1e-5, 1.0, 2.00001]])
def test_a_boolean_column_for_a_feature_that_is_split_on_being_missing(engine, cuts):
    model = telltale_model([NumericFeature("x", np.array(cuts))])
    with engine.session() as session:
        session.create("CREATE TABLE data AS SELECT unnest('{true, false, NULL}'::boolean[]) AS x")
        (found,) = session.fetch(tw.export_sql(model, "postgres"))[1]
    assert list(found) == [1 + sum(cut <= 1 for cut in cuts), 1 + sum(cut <= 0 for cut in cuts), 0]


@only_on("postgres")
@pytest.mark.parametrize("kind", ["ExtraTreesRegressor", "RandomForestRegressor", "HistGradientBoostingRegressor"])
def test_a_boolean_column_for_any_model_that_was_trained_on_one(engine, kind):
    from sklearn import ensemble

    X = np.tile([1.0, 0.0, np.nan], 30)[:, None]
    source = getattr(ensemble, kind)(random_state=0).fit(X, np.tile([3.0, 1.0, 2.0], 30))
    model = tw.compile(source)
    with engine.session() as session:
        column = engine.dialect.quote(model.feature_names[0])
        session.create(f"CREATE TABLE data AS SELECT unnest('{{true, false, NULL}}'::boolean[]) AS {column}")
        assert_agree(np.array(session.fetch(tw.export_sql(model, "postgres"))[1][0]), source.predict(X[:3]))


def bins_of_column(engine, kind, values):
    """Under the cuts 1.5 and 20, with 0 for missing."""
    model = telltale_model([NumericFeature("x", np.array([1.5, 20]))])
    with engine.session() as session:
        session.create(f"CREATE TABLE {(table := session.scratch_name())} (x {kind})")
        session.execute(f"INSERT INTO {table} VALUES {', '.join(f'({value})' for value in values)}")
        return list(session.fetch(tw.export_sql(model, engine.name, table))[1][0])


def text_column(engine):
    return "Nullable(String)" if engine.name == "clickhouse" else "VARCHAR(9)"


@without_spark
def test_numbers_held_as_text(engine):
    values = ["'10'", "'.5'", "'-3'", "'2.5e1'", "NULL"]
    assert bins_of_column(engine, text_column(engine), values) == [2, 1, 1, 3, 0]


@without_spark
@pytest.mark.parametrize("junk", ["N/A", "1,600", "12 kg", "-"])
def test_text_that_is_not_a_number_is_an_error(engine, junk):
    with pytest.raises(tw.TablewrightError, match=r"(?i)not a number|convert|invalid input|cannot (parse|read)"):
        bins_of_column(engine, text_column(engine), ["'10'", f"'{junk}'"])


@only_on("spark")
def test_text_that_is_not_a_number_is_an_error_with_ansi_mode_off(engine, spark):
    spark.conf.set("spark.sql.ansi.enabled", False)
    try:
        with pytest.raises(tw.TablewrightError, match="not a number: N/A"):
            bins_of_column(engine, text_column(engine), ["'10'", "'N/A'"])
    finally:
        spark.conf.unset("spark.sql.ansi.enabled")


@only_on("sqlite", "mysql")
def test_blank_text_is_missing_and_not_zero(engine):
    assert bins_of_column(engine, "TEXT", ["' 2 '", "''", "' '", "'NaN'", "'0'"]) == [2, 0, 0, 0, 1]


@only_on("mysql")
def test_enum_and_bit_columns_are_read_by_value(engine):
    assert bins_of_column(engine, "ENUM('30', '1')", ["'30'", "'1'"]) == [3, 1]
    assert bins_of_column(engine, "BIT(8)", ["0", "1", "49", "NULL"]) == [1, 1, 3, 0]
    assert bins_of_column(engine, "VARBINARY(9)", ["'2'", "''"]) == [2, 0]


@pytest.mark.parametrize("form", ["select", "dbt"])
def test_awkward_names_and_labels_stay_text(engine, form):
    names = ['it\'s "x" `y` [z]', "a\\b\r\nc", "-- */ ; é", "{{ x }} {% y %} {# %s ?", "_b1", "tw_bins"]
    labels = ("'; DROP TABLE x; --", "\\", "\\'", "a\r\nb", "{% endraw %}", "${x} $(y) %s :z", "😀", "", "_x1")
    features = [TextFeature(names[0], labels), *(NumericFeature(name, np.array([1.5])) for name in names[1:])]
    model = telltale_model(features)
    model = replace(model, reference=tuple(np.full(f.n_bins, 1 / f.n_bins) for f in features))
    options = {"keys": ["a key's name", "_r1"], "outputs": ["raw", "contributions"], "form": form}
    engine.assert_verifies(model, tw.export_sql(model, engine.name, "my 'data'", **options))


@without_spark
def test_the_source_may_have_the_name_of_a_step(engine):
    model = telltale_model([NumericFeature("x", np.array([1.5]))])
    with engine.session() as session:
        session.create("CREATE TABLE tw_inputs AS SELECT 2 AS x")
        assert list(session.fetch(tw.export_sql(model, engine.name, "tw_inputs"))[1][0]) == [2]


@without_spark
def test_a_missing_column_is_an_error_and_not_a_string(engine):
    model = telltale_model([NumericFeature("x", np.array([1.5]))])
    with pytest.raises(tw.TablewrightError, match="could not run it"), engine.session() as session:
        session.create(f"CREATE TABLE {(table := session.scratch_name())} AS SELECT 2 AS y")
        session.fetch(tw.export_sql(model, engine.name, table))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "postgress"}, "Did you mean 'postgres'"),
        ({"form": "table"}, "no SQL form"),
        ({"keys": ["id", "ID"]}, "same column"),
        ({"keys": ["Prediction"]}, "same column"),
        ({"keys": ["AGE"]}, "same column"),
        ({"keys": [3]}, "not a name"),
        ({"source": ""}, "not a name"),
        ({"form": "view", "name": "data"}, "another name"),
        ({"dialect": "spark", "source": "${x}"}, "cannot have"),
        ({"exposure": "years"}, "log link"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.export_sql(random_model(0), **options)
