"""Functions in SQL, extensions in C, and the runtime as a function of DuckDB."""

import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import tablewright as tw
from sql_engines_under_test import only_on
from synthetic_models import assert_agree, random_model, random_rows
from tablewright.targets.sql import DIALECTS
from tablewright.verification.sql_engines import open_session
from tablewright.verification.sql_extensions import scratch_postgres
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.notation import Notation
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum
from unknown_cases import mixed_rows, with_rule

REFUSING = with_rule("refuse", n_grids=3, n_trees=1, depth=2)[1]
WORDING = {"age": 'It\'s "young" \\ $$ Zürich\n'}
CARD = tw.scorecard(REFUSING, n_reasons=2, reason_codes=WORDING, grades={"A": 500, "B": None})
CARD_OUTPUTS = ["points", "reasons", "grade", "unknowns", "contributions"]
TARIFF = random_model(2, "log", slopes=True, n_grids=2, n_trees=2, depth=3)
with_functions = only_on("postgres", "mysql", "duckdb")


def digits_model(*features):
    """Each digit of the score is one feature's bin."""
    axes = [Axis(column, np.arange(feature.n_bins, dtype=np.int32)) for column, feature in enumerate(features)]
    tables = tuple(GridTable((axis,), (Channel(0),), 10.0**axis.column * axis.levels[:, None]) for axis in axes)
    return replace(random_model(0), features=features, sums=TableSum(np.zeros(1), tables), reference=None)


GERMAN = digits_model(
    NumericFeature("Pay", np.array([2.0]), notation=Notation(decimal=",", separators=".")),
    TextFeature("code", ("007", "a", "A")),
)


@with_functions
@pytest.mark.parametrize("style", ["plain", "fast"])
def test_a_function_gives_every_output(engine, style):
    options = {"form": "function", "style": style}
    outputs = CARD_OUTPUTS[:-1] if engine.name == "mysql" else CARD_OUTPUTS  # which sets up every step for each call
    engine.assert_verifies(CARD, tw.export_sql(CARD, engine.name, outputs=outputs, **options))
    engine.assert_verifies(TARIFF, tw.export_sql(TARIFF, engine.name, exposure="years", schema="risk", **options))


@with_functions
def test_arguments_may_have_any_name(engine):
    names = ["x_units", "units", "_r1", "prediction", "it's $body$ `a`", "select"]
    model = digits_model(*(NumericFeature(name, np.arange(9.0)) for name in names))
    for style in ("plain", "fast"):
        engine.assert_verifies(model, tw.export_sql(model, engine.name, form="function", style=style))


@with_functions
def test_a_function_as_a_user_creates_and_calls_it(engine):
    model = digits_model(NumericFeature("Pay", np.array([2.0])), TextFeature("code", ("a", "A")))
    script = tw.export_sql(model, engine.name, form="function", name="rate")
    lax = "COLLATE NOCASE" * (engine.name == "duckdb")
    with engine.session() as session:
        for statement in script.split(";\nCREATE"):
            session.execute(statement if statement.startswith("--") else f"CREATE{statement}")
        session.create(f"CREATE TABLE loans (id INTEGER, pay INTEGER, code VARCHAR(5) {lax})")
        session.execute("INSERT INTO loans VALUES (1, 3, 'a'), (2, 3, 'A'), (3, NULL, NULL)")
        assert list(session.fetch("SELECT rate(pay, code) FROM loans ORDER BY id")[1][0]) == [12, 22, 0]
        asking = "rate_hash()"
        if engine.name == "mysql":
            asking = "routine_comment FROM information_schema.routines WHERE routine_name = 'rate'"
        assert list(session.fetch(f"SELECT {asking}")[1][0]) == [model.hash]
        session.execute("DROP FUNCTION rate")


@with_functions
def test_a_tampered_function_fails_and_none_is_left(engine):
    text = tw.export_sql(TARIFF, engine.name, form="function")
    assert engine.verify(TARIFF, text.replace("EXP(", "EXP(1e-9 + ")).status == "failed"
    assert "model's hash" in engine.verify(TARIFF, text.replace(f"'{TARIFF.hash}'", "'other'")).problem
    assert "other statements" in engine.verify(TARIFF, f"SELECT 1;\n{text}").problem
    if engine.url:
        with engine.session() as session:
            names = session.fetch("SELECT routine_name FROM information_schema.routines")[1][0]
        assert not [name for name in names if name.startswith("tw_")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "mysql", "form": "function"}, "1.234 as 1234 in 'Pay'"),
        ({"dialect": "sqlite", "form": "function"}, "form='extension'"),
        ({"dialect": "duckdb", "form": "extension"}, "register_duckdb"),
        ({"form": "function", "keys": "id"}, "no keys"),
        ({"dialect": "sqlite", "form": "extension", "name": "My card"}, "lower-case letters"),
        ({"dialect": "sqlite", "form": "extension", "style": "plain"}, "no style"),
    ],
)
def test_what_cannot_be_a_function_is_named(options, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.export_sql(GERMAN, **options)


def test_too_many_arguments_are_refused():
    with pytest.raises(tw.TablewrightError, match=r"101 arguments.*allows 100"):
        tw.export_sql(digits_model(*(NumericFeature(f"x{n}") for n in range(101))), "postgres", form="function")


@pytest.mark.parametrize("dialect", ["postgres", "sqlite"])
def test_an_extension_gives_every_output(dialect, tmp_path):
    path = tw.export(CARD, tmp_path, dialect=dialect, form="extension", outputs=CARD_OUTPUTS)
    result = tw.verify(CARD, path, mixed_rows()[0], max_probes=300)
    assert result.passed, str(result)
    assert set(result.file_hashes) == {file.name for file in tmp_path.rglob("*") if file.is_file()}


@pytest.mark.parametrize("dialect", ["postgres", "sqlite"])
def test_the_command_writes_an_extension_and_fails_a_tampered_one(dialect, cli, tmp_path):
    TARIFF.save(saved := tmp_path / "model.json")
    options = ["--dialect", dialect, "--form", "extension", "--name", "rate", "--exposure", "years"]
    folder = tmp_path / "rate"
    assert cli("export", saved, "-o", folder, *options).code == 0
    assert cli("verify", saved, folder).code == 0
    glue = folder / "rate.c"
    glue.write_text(glue.read_text().replace("score(row, exposure,", "score(row, exposure + 1e-9,"))
    assert "disagrees" in cli("verify", saved, folder).out


def test_an_extension_never_replaces_the_users_makefile(tmp_path):
    (tmp_path / "Makefile").write_text("all:\n")
    with pytest.raises(tw.TablewrightError, match="would be lost"):
        tw.export(TARIFF, tmp_path, dialect="sqlite", form="extension")
    assert [path.name for path in tmp_path.iterdir()] == ["Makefile"]


def test_postgres_installs_and_creates_the_extension(tmp_path):
    """Debian's servers can look for extensions under another root."""
    tw.export(GERMAN, tmp_path, dialect="postgres", form="extension")
    with scratch_postgres() as url, open_session(DIALECTS["postgres"], url) as session:
        root = Path(session.fetch("SHOW data_directory")[1][0][0]).parent / "installed"
        subprocess.run(["make", "-s", "install", f"DESTDIR={root}"], cwd=tmp_path, check=True, umask=0o022)
        for statement in (f"SET extension_destdir = '{root}'", "CREATE EXTENSION scores"):
            session.execute(statement)
        found = session.fetch("SELECT scores(3, 'A'), scores(code => 'b', pay => NULL), scores_hash()")[1]
        assert found == [(32,), (40,), (GERMAN.hash,)]


def test_sqlite_reads_values_as_the_runtime_does_and_keeps_two_models_apart(tmp_path):
    other = digits_model(NumericFeature("x", np.array([2.0])))
    for folder, model in (("one", GERMAN), ("two", other)):
        tw.export(model, tmp_path / folder, dialect="sqlite", form="extension")
        subprocess.run(["make", "-s", "CFLAGS=-O0 -Wall -Werror"], cwd=tmp_path / folder, check=True)

    def run(query):
        shell = ["sqlite3", "-init", os.devnull, ":memory:", ".load one/scores", ".load two/scores", query]
        return subprocess.run(shell, cwd=tmp_path, capture_output=True, text=True)

    calls = "scores(3, 7), scores('', 'a' || char(0)), scores(' 2.5'), scores(1), scores('NaN')"
    assert json.loads(run(f"SELECT json_array({calls})").stdout) == [12, 40, 2, 1, 0]
    for call in ("scores('1.234', 'a')", "scores('12 kg')"):
        assert "not a number" in run(f"SELECT {call}").stderr


def test_the_runtime_is_a_function_of_duckdb():
    rows = {name: np.resize(values, 5000) for name, values in mixed_rows()[0].items()}
    with duckdb.connect() as database:
        database.register("loans", pa.table({name: pa.array(x, from_pandas=True) for name, x in rows.items()}))
        arguments = tw.register_duckdb(CARD, database, outputs=CARD_OUTPUTS)
        call = f"scores({', '.join(map(DIALECTS['duckdb'].quote, arguments))})"
        found = pa.table(database.sql(f"SELECT s.* FROM (SELECT {call} AS s FROM loans)"))
        assert database.sql("SELECT scores_hash()").fetchall() == [(CARD.hash,)]
    np.testing.assert_array_equal(found["points"].to_numpy(), CARD.points(rows))
    assert found["points"].null_count == (CARD.unknowns(rows) > 0).sum() > 0
    assert found["reason_2"].to_pylist() == CARD.reasons(rows)[:, 1].tolist()
    assert found["grade"].to_pylist() == CARD.grade(rows).tolist()


def test_the_duckdb_function_reads_any_type_and_refuses_bad_input():
    with duckdb.connect() as database:
        tw.register_duckdb(GERMAN, database)
        calls = "scores('1.234', 7), scores(1.234, 'A'), scores(true, NULL), scores(NULL, 'b')"
        assert database.sql(f"SELECT {calls}").fetchall() == [(12, 31, 1, 40)]
        for call, message in (("scores(1)", "takes 2 arguments"), ("scores('x', 'a')", "'Pay' is numeric")):
            with pytest.raises(duckdb.Error, match=re.escape(message)):
                database.sql(f"SELECT {call}").fetchall()
        with pytest.raises(tw.TablewrightError, match="another name"):
            tw.register_duckdb(GERMAN, database)


def test_the_duckdb_function_takes_exposure():
    rows, years = random_rows(TARIFF.features, 4), [0.5, 0.0, -1.0, None]
    with duckdb.connect() as database:
        database.register("policies", pa.table(rows | {"years": years}))
        arguments = map(DIALECTS["duckdb"].quote, tw.register_duckdb(TARIFF, database, "rate", exposure="years"))
        found = [rate for (rate,) in database.sql(f"SELECT rate({', '.join(arguments)}) FROM policies").fetchall()]
    assert_agree(np.array(found[:2]), TARIFF.predict(rows)[:2] * years[:2])
    assert found[2:] == [None, None]


def test_a_forest_that_duckdb_would_plan_for_a_minute_is_refused():
    model = random_model(0, n_grids=0, n_trees=1, depth=9)
    (tree,) = model.sums.tables
    forest = replace(model, sums=replace(model.sums, tables=(tree,) * (255_000 // tree.cells)))
    with pytest.raises(tw.TablewrightError, match=r"splits.*register_duckdb"):
        tw.export_sql(forest)
