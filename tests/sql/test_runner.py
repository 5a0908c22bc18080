"""`verify` on SQL: it runs the file's own text, and leaves the database as it was."""

import re
from urllib.parse import urlsplit

import pytest

import tablewright as tw
from sql_engines_under_test import only_on, without_spark
from synthetic_models import random_model
from tablewright.targets.sql import DIALECTS
from tablewright.verification.sql_engines import open_session

pytestmark = pytest.mark.usefixtures("fast_style")

MODEL = random_model(4, "logit", n_grids=2, n_trees=1, depth=2)
servers = only_on("postgres", "mysql")


@without_spark
@pytest.mark.parametrize("form", ["select", "view", "dbt"])
def test_a_tampered_query_fails(engine, form):
    text = tw.export_sql(MODEL, engine.name, form=form, schema="risk")
    engine.assert_verifies(MODEL, text)
    assert engine.verify(MODEL, text.replace("EXP(", "EXP(1e-9 + ")).status == "failed"


@only_on("duckdb", "postgres")
def test_a_tampered_load_script_fails(engine):
    load = tw.export_sql_tables(MODEL, engine.name).load
    changed, count = re.subn(r'(_cells" VALUES\n\(1, )', r"\g<1>1e-6 + ", load)
    assert count == 1 and engine.verify(MODEL, changed).worst_row.error > 1e-9
    for extra in ("DROP TABLE data;\n", "COMMIT; DROP TABLE data;\n"):
        assert "not ours" in engine.verify(MODEL, load + extra).problem


@only_on("sqlite")
@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("AS scored", "AS scored LIMIT 5", "5 rows"),
        ('AS "prediction"', 'AS "score"', "columns"),
        ('scored._k1 AS "id"', '0 AS "id"', "key"),
        ('FROM "data"', 'FROM "other"', "lacks the line"),
        ("EXP(", "EXPP(", "could not run"),
    ],
)
def test_other_damage_is_named(engine, old, new, problem):
    result = engine.verify(MODEL, tw.export_sql(MODEL, "sqlite", keys="id").replace(old, new))
    assert result.status == "failed" and problem in result.problem


@only_on("duckdb")
def test_a_file_saved_on_windows_with_a_semicolon(engine):
    engine.assert_verifies(MODEL, "\ufeff" + (tw.export_sql(MODEL, form="view") + ";\n").replace("\n", "\r\n"))


@servers
def test_the_database_is_left_as_it_was(engine):
    def tables():
        with engine.session() as session:
            return sorted(session.fetch("SELECT table_name FROM information_schema.tables")[1][0])

    with engine.session() as session:
        for statement in ("CREATE TABLE data AS SELECT 7 AS own", "COMMIT"):
            session.execute(statement)
    before = tables()
    for text in (tw.export_sql(MODEL, engine.name, form="view"), *tw.export_sql_tables(MODEL, engine.name)):
        engine.assert_verifies(MODEL, text)
    assert tables() == before
    with engine.session() as session:
        assert session.fetch("SELECT * FROM data") == (["own"], [(7,)])
        for statement in ("DROP TABLE data", "COMMIT"):
            session.execute(statement)


@servers
@pytest.mark.parametrize("password", ["s3cret", "s3cret%2Fx", "s3cret%zz"])
def test_a_wrong_password_is_not_run_and_not_printed(engine, password):
    url = engine.url.replace(urlsplit(engine.url).password, password)
    result = tw.verify(MODEL, engine.saved(tw.export_sql(MODEL, engine.name)), connection=url)
    assert result.status == "not run" and "s3cret" not in str(result) + str(result.record())


@servers
@pytest.mark.parametrize("password", ["x@s3cret", "x/s3cret", "x?s3cret", "x#s3cret"])
def test_a_password_that_would_be_read_as_the_host_is_refused_before_connecting(engine, password, monkeypatch):
    for driver in ("psycopg", "pymysql"):
        monkeypatch.setattr(f"{driver}.connect", lambda *_, **__: pytest.fail("It tried to connect."))
    url = engine.url.replace(urlsplit(engine.url).password, password)
    result = tw.verify(MODEL, engine.saved(tw.export_sql(MODEL, engine.name)), connection=url)
    assert result.status == "not run" and "Percent-encode" in result.problem and "s3cret" not in str(result)


@pytest.mark.parametrize(
    ("dialect", "message"), [("postgres", "needs a server"), ("mysql", "needs a server"), ("bigquery", "self-check")]
)
def test_it_says_when_it_did_not_run(tmp_path, dialect, message):
    (path := tmp_path / "model.sql").write_bytes(tw.export_sql(MODEL, dialect).encode())
    result = tw.verify(MODEL, path)
    assert (result.status, result.passed) == ("not run", False) and message in result.problem


@only_on("postgres")
def test_a_connection_to_another_kind_of_engine(engine):
    assert "Export it with dialect 'postgres'" in engine.verify(MODEL, tw.export_sql(MODEL, "duckdb")).problem


def test_an_error_in_java_is_named(spark):
    with pytest.raises(tw.TablewrightError, match="ClassNotFoundException"), open_session(DIALECTS["spark"], None):
        spark._jvm.java.lang.Class.forName("Absent")
