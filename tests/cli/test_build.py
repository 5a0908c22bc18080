import csv
import json
import re
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import tablewright as tw
from report_pages import Page
from tablewright.data.objective_choice import choose_objective
from tablewright.deployment.building import FILES

FIXTURES = Path(__file__).parents[2] / "fixtures"
LOANS, MOTOR = FIXTURES / "loan_book.csv", FIXTURES / "motor_policies.csv"
QUICK = ("--n-estimators", 30, "--max-interaction-order", 1, "--feature", "income", "--feature", "home", "-j", 1)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_build_needs_only_the_target(cli, tmp_path):
    result = cli("build", LOANS, "--target", "default", "-o", tmp_path / "out")
    assert result.code == 0
    for said in ("Objective: logistic", "Positive class: 1", "C, ONNX and SQL agree with the model", "4,000 data rows"):
        assert said in result.out
    assert "Left out 'id'" in result.err
    assert sorted(contents(tmp_path / "out")) == sorted(FILES)
    model = tw.load(tmp_path / "out/model.json")
    assert model.feature_names == LOANS.read_text().partition("\n")[0].split(",")[1:-1]
    record = json.loads((tmp_path / "out/verification.json").read_text())
    assert {name: (part["status"], part["model_hash"]) for name, part in record.items()} == dict.fromkeys(
        ("model.c", "model.onnx", "model.sql"), ("passed", model.hash)
    )

    with duckdb.connect() as database:
        database.read_csv(str(LOANS)).create("data")
        by_sql = database.sql((tmp_path / "out/model.sql").read_text()).fetchnumpy()["prediction"]
    scores = list(csv.DictReader(cli("score", tmp_path / "out/model.json", LOANS).out.splitlines()))
    assert scores[6]["id"] == "000007"
    np.testing.assert_allclose(by_sql, [float(row["prediction"]) for row in scores], rtol=1e-12, atol=0)


def test_a_saved_model_is_built_as_it_is_with_keys_and_exposure(cli, tmp_path):
    roles = ("--target", "claims", "--exposure", "exposure")
    assert "Objective: poisson" in cli("fit", MOTOR, *roles, "--n-estimators", 30, "-o", tmp_path / "rate.json").out
    options = ("--key", "Policy ID", "--exposure-input", "exposure", "--outputs", "prediction,raw")
    assert cli("build", MOTOR, *roles, "--model", tmp_path / "rate.json", *options, "-o", tmp_path / "out").code == 0
    assert (tmp_path / "out/model.json").read_bytes() == (tmp_path / "rate.json").read_bytes()
    with duckdb.connect() as database:
        database.read_csv(str(MOTOR)).create("data")
        found = database.sql((tmp_path / "out/model.sql").read_text()).fetchnumpy()
        [(claims,)] = database.sql("SELECT sum(claims) FROM data").fetchall()
    assert list(found) == ["policy_id", "prediction", "raw"]
    assert found["prediction"].sum() == pytest.approx(claims, rel=0.05)
    assert "6,000 data rows" in cli("verify", tmp_path / "rate.json", tmp_path / "out/model.onnx", "--data", MOTOR).out
    refused = cli("build", MOTOR, "--model", tmp_path / "rate.json", "--max-depth", 2, "-o", tmp_path / "out")
    assert "trained already" in refused.err


def test_the_report_gets_the_held_out_rows_and_directrs_under_a_chosen_positive_class(cli, tmp_path):
    header, *lines = LOANS.read_text().replace(",1\n", ",bad\n").replace(",0\n", ",good\n").splitlines()
    for name, part in (("train", lines[:2500]), ("check", lines[2500:3223]), ("test", lines[3223:])):
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *part]))
    sets = ("--validation", tmp_path / "check.csv", "--held-out", tmp_path / "test.csv")
    options = ("--target", "default", "--positive", "bad", "--directrs", *sets, *QUICK)
    assert cli("build", tmp_path / "train.csv", *options, "-o", tmp_path / "out").code == 0
    page = (tmp_path / "out/report.html").read_text()
    assert all(said in page for said in (">2,500<", ">723<", ">777<", "DirectRS", "model.onnx"))
    assert ".building-" not in page


def test_a_failure_shows_the_worst_row_and_leaves_the_earlier_folder(cli, tmp_path, monkeypatch):
    for name in (*FILES, "notes.txt"):
        (tmp_path / name).write_text("earlier")
    before, export_sql = contents(tmp_path), tw.export_sql
    monkeypatch.setattr(tw, "export_sql", lambda *args, **kw: export_sql(*args, **kw).replace("'rent'", "'lease'"))
    for folder in (tmp_path, tmp_path / "new"):
        result = cli("build", LOANS, "--target", "default", *QUICK, "-o", folder)
        assert result.code == 1
        assert "model.sql FAILED" in result.out
        assert "Worst row" in result.out
        assert contents(tmp_path) == before


def test_with_no_compiler_it_says_that_the_c_was_not_run(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "no-compiler"))
    result = cli("build", LOANS, "--target", "default", *QUICK, "-o", tmp_path)
    assert result.code == 0
    assert "\nONNX and SQL agree with the model.\nThe C was not run." in result.out
    assert json.loads((tmp_path / "verification.json").read_text())["model.c"]["status"] == "not run"


def test_build_does_not_overwrite_its_data(cli, tmp_path):
    shutil.copy(LOANS, tmp_path / "model.sql")
    assert "would be lost" in cli("build", tmp_path / "model.sql", "--target", "default", "-o", tmp_path).err
    assert "is a file" in cli("build", LOANS, "--target", "default", "-o", tmp_path / "model.sql").err
    assert contents(tmp_path) == {"model.sql": LOANS.read_bytes()}


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("y", "has_exposure", "objective"),
    [
        (np.array(["good", "bad"], object), False, "logistic"),
        (np.array([True, False]), False, "logistic"),
        (np.array([1, 2]), False, "logistic"),
        (np.array([*"abc"], object), False, "softmax"),
        (np.array([0, 0, 1]), True, "poisson"),
        (RNG.poisson(0.3, 1000), False, "poisson"),
        (RNG.poisson(0.1, 1000) * RNG.gamma(2, 500, 1000), False, "tweedie"),
        (RNG.poisson(0.1, 1000) * RNG.integers(100, 5000, 1000), True, "tweedie"),
        (RNG.lognormal(7, 1.5, 1000), False, "gamma"),
        (RNG.normal(0, 1, 1000), False, "squared_error"),
        (RNG.integers(200_000, 400_000, 1000), False, "squared_error"),
        (RNG.integers(1, 6, 1000), False, "squared_error"),
    ],
)
def test_the_objective_follows_from_the_target(y, has_exposure, objective):
    assert choose_objective(y, has_exposure).objective == objective


def test_build_shows_cross_validated_figures_that_copies_cannot_flatter(tmp_path, cli):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(400, 4)).round(4)).add_prefix("x").assign(y=rng.choice(["a", "b"], 400))
    pd.concat([noise] * 3).to_csv(tmp_path / "noise.csv", index=False)
    overfitting = ("--no-early-stopping", "--n-estimators", 60, "--learning-rate", 0.5, "--engine", "xgboost")
    done = cli("build", tmp_path / "noise.csv", "--target", "y", *overfitting, "--cv", 3, "-o", tmp_path / "out")
    assert done.code == 0 and "Cross-validated on 1,200 rows" in done.out and "That took" in done.out
    table = Page((tmp_path / "out" / "report.html").read_text(encoding="utf-8")).table("performance")
    assert table["Measure"][::2] == ["Training rows", "Cross-validated rows"]
    assert float(table["Gini"][0]) > 0.7 and abs(float(table["Gini"][2])) < 0.15
    low, high = map(float, re.search(r"Gini \S+ \((\S+) to (\S+)\)", done.out).groups())
    assert high - low > 0.2  # that of 400 rows; 1,200 would give 0.13
    assert tw.load(tmp_path / "out" / "model.json").record.training_rows[0].count == 1200


def test_a_cards_report_counts_the_rows_that_were_given_and_the_rows_that_it_lists(tmp_path, cli):
    loans = Path(__file__).parents[2] / "fixtures" / "loan_book.csv"
    limits = ("--rules", "scorecard", "--max-features", 4, "--max-bands", 5, "--special", "months_on_book=-9,-8")
    done = cli("build", loans, "--target", "default", *limits, "-o", tmp_path)
    page, card = Page((tmp_path / "report.html").read_text(encoding="utf-8")), tw.load(tmp_path / "model.json")
    assert "Cross-validated on 4,000 rows" in done.out and "3,996" not in page.text
    assert len(tw.bands(card)) == 22 > card.sums.cells and "4 features, 4 tables, 22 rows" in page.text


def test_a_card_of_few_coarse_features_is_cross_validated_on_the_rows_as_they_are(tmp_path, cli):
    rng = np.random.default_rng(0)
    book = pd.DataFrame(rng.normal(size=(4000, 2)).round(3), columns=["u", "v"]).assign(late=rng.integers(0, 3, 4000))
    book["bad"] = (rng.random(4000) < 0.05 + 0.1 * book.late).astype(int)
    book.to_csv(tmp_path / "book.csv", index=False)
    done = cli("build", tmp_path / "book.csv", "--target", "bad", "--rules", "scorecard", "-o", tmp_path / "cli")
    assert tw.load(tmp_path / "cli" / "model.json").feature_names == ["late"] and "on 4,000 rows" in done.out
    estimator = tw.TableClassifier(rules="scorecard").fit(book[["u", "v", "late"]], book.bad)
    tw.build(estimator, tmp_path / "python", book, target="bad")
    for folder in ("cli", "python"):
        ginis = Page((tmp_path / folder / "report.html").read_text(encoding="utf-8")).table("performance")["Gini"]
        assert abs(float(ginis[0]) - float(ginis[2])) < 0.04


@pytest.mark.parametrize("options", [(), ("--rules", "tariff")])
def test_a_cross_table_of_claims_shows_its_effects_in_every_fold(tmp_path, cli, options):
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([range(4)] * 3, names=["age", "group", "district"]).to_frame(index=False)
    cells["years"] = rng.uniform(50, 700, 64).round(1)
    cells["claims"] = rng.poisson(0.1 * cells.years * np.exp(0.2 * (cells.group - cells.age)))
    cells.to_csv(tmp_path / "cells.csv", index=False)
    done = cli("build", tmp_path / "cells.csv", "--target", "claims", "--exposure", "years", *options, "-o", tmp_path)
    assert float(re.search(r"observations from 64 rows: Gini (\S+)", done.out)[1]) > 0.12


def test_an_estimator_is_cross_validated_on_its_own_rows_with_its_exposure(tmp_path):
    data = pd.read_csv(Path(__file__).parents[2] / "fixtures" / "motor_policies.csv")[:1500]
    X = data.drop(columns=["policy_id", "claims", "exposure"])
    estimator = tw.TableRegressor("poisson", n_estimators=10, n_jobs=1).fit(
        X, data["claims"], exposure=data["exposure"]
    )
    tw.build(estimator, tmp_path, data, target="claims", exposure="exposure", cv=2)
    table = Page((tmp_path / "report.html").read_text(encoding="utf-8")).table("performance")
    assert table["Measure"][2] == "Cross-validated rows" and table["Mean actual"][0] == table["Mean actual"][2]
