import runpy
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import tablewright as tw
from synthetic_models import random_model

FIXTURES = Path(__file__).parents[2] / "fixtures"
LOANS, MOTOR = FIXTURES / "loan_book.csv", FIXTURES / "motor_policies.csv"
QUICK = ("--n-estimators", 30, "-j", 1)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_model(1, "logit").save("random.json")


@pytest.fixture
def loans():
    return pd.read_csv(LOANS, dtype={"id": str})


def scores(cli, model, data, *options):
    assert cli("score", model, data, "-o", "scores.parquet", *options).code == 0
    return pd.read_parquet("scores.parquet")


@pytest.mark.parametrize("name", ["loan_book", "motor_policies"])
def test_each_fixture_is_what_its_generator_makes(name):
    made = pd.DataFrame(runpy.run_path(str(FIXTURES / f"make_{name}.py"))[name]())
    assert made.to_csv(index=False, lineterminator="\n") == (FIXTURES / f"{name}.csv").read_text()


def test_help_imports_nothing_heavy():
    script = "import sys, tablewright.cli; print({'numpy', 'pyarrow', 'numba', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_jobs_that_neither_train_nor_draw_import_no_library_that_does():
    jobs = "tw.screen, tw.bands, tw.evaluate, tw.refit, tw.calibrate, tw.import_tables, tw.export_workbook"
    slow = {"sklearn", "scipy.stats", "matplotlib"}
    script = f"import sys, tablewright as tw; {jobs}; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_score_in_a_new_process_does_not_import_pandas():
    Path("rows.csv").write_text("id,age,net income,months,region,branch,select,unused\n007,30,1e4,-9,Mars,10,no,\n")
    command = [sys.executable, "-X", "importtime", "-m", "tablewright", "score", "random.json", "rows.csv", "-o", "-"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    expected = tw.load("random.json").predict([[30, 1e4, -9, "Mars", 10, "no", None]])[0]
    assert done.stdout == f"id,prediction\n007,{expected}\n"
    assert "of which 1 had an input that training never saw" in done.stderr
    assert "pandas.core" not in done.stderr


@pytest.mark.parametrize(
    ("fault", "message"), [("Zürich,10,no,", "not UTF-8"), ("a,ten,no,", "'ten'"), ("a,10", "expected 7 values")]
)
def test_a_refusal_while_the_file_is_still_being_read_ends_the_process(fault, message):
    rows = "30,1e4,-9,a,10,no,\n" * 100_000
    text = f"age,net income,months,region,branch,select,unused\n{rows}30,1e4,-9,{fault}\n{rows * 20}"
    Path("rows.csv").write_text(text, encoding="cp1252")
    command = [sys.executable, "-m", "tablewright", "score", "random.json", "rows.csv", "-o", "scores.csv"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr.count("\n"), message in done.stderr) == (1, 1, True), done.stderr
    assert not Path("scores.csv").exists()


def test_fit_gives_the_model_that_the_api_gives(cli, loans):
    options = "--monotone income=-1 --special months_on_book=-9,-8 --cut-points age=30,50 --categorical missed_payments"
    options += " --allowed-interactions utilisation,missed_payments --max-depth 2 --seed 3 --weight loan_amount"
    options += " --drop region --interaction-gain-hurdle 1 --interaction-gain-hurdle-mode fixed --no-early-stopping"
    assert cli("fit", LOANS, "--target", "default", "-o", "model.json", *options.split(), *QUICK).code == 0
    estimator = tw.TableClassifier(
        monotone_constraints={"income": -1},
        special_values={"months_on_book": [-9, -8]},
        cut_points={"age": [30, 50]},
        categorical_features=["missed_payments"],
        allowed_interactions=[["utilisation", "missed_payments"]],
        max_depth=2,
        random_state=3,
        interaction_gain_hurdle=1,
        interaction_gain_hurdle_mode="fixed",
        early_stopping=False,
        n_estimators=30,
    )
    X = loans.drop(columns=["id", "default", "region", "loan_amount"])
    assert tw.load("model.json").hash == estimator.fit(X, loans["default"], loans["loan_amount"]).model_.hash


def test_the_positive_class_is_chosen_and_validation_rows_are_read_like_the_training_rows(cli, loans):
    loans["default"] = np.where(loans["default"], "bad", "good")
    loans[:3000].to_csv("train.csv", index=False)
    loans[3000:].rename(columns=str.upper).to_csv("check.csv", index=False, sep=";", decimal=",")
    options = ("--positive", "bad", "--validation", "check.csv", "--directrs", "--monotone", '{"income": -1}')
    result = cli("fit", "train.csv", "--target", "default", "-o", "model.json", *options, *QUICK)
    assert "Positive class: 'bad'" in result.out
    assert "DirectRS" in result.out + result.err
    assert tw.load("model.json").record.classes == ("good", "bad")
    assert scores(cli, "model.json", "check.csv")["prediction"].mean() == pytest.approx(0.18, abs=0.03)


def test_score_writes_contributions_for_each_class(cli):
    assert "softmax" in cli("fit", LOANS, "--target", "region", "--feature", "age", "-o", "model.json", *QUICK).out
    found = scores(cli, "model.json", LOANS, "--key", "id", "--outputs", "raw", "--outputs", "contributions")
    expected = tw.load("model.json").contributions(pd.read_csv(LOANS)).values
    assert list(found)[:2] == ["id", "raw_East"]
    assert np.array_equal(found["contribution_age_North"], expected[:, 0, 1])


def test_score_writes_a_scorecards_points_and_reasons(cli, loans):
    cli("fit", LOANS, "--target", "default", "-o", "model.json", *QUICK)
    card = tw.scorecard(tw.load("model.json"), loans, integer=True, reason_codes={"income": 'Income, "too low"'})
    card.save("card.json")
    assert cli("score", "card.json", LOANS, "--key", "id", "--outputs", "points,reasons", "-o", "out.csv").code == 0
    found = pd.read_csv("out.csv").set_index("id")
    assert list(found) == ["points", "reason_1", "reason_2", "reason_3", "reason_4"]
    assert found["points"].dtype == np.int64
    assert np.array_equal(found.pop("points"), card.points(loans))
    assert found.fillna("").to_numpy().tolist() == [[text or "" for text in row] for row in card.reasons(loans)]


def test_compile_reads_the_data_by_the_models_features(cli, loans):
    loans = loans.rename(columns={"loan_amount": "loan amount"}).assign(remark=["1"] * 3999 + ["see file"])
    loans.to_csv("loans.csv", index=False)
    X = loans[["income", "loan amount", "home"]].astype({"home": "category"})
    source = lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1).fit(X, loans["default"])
    source.booster_.save_model("source.txt")
    result = cli("compile", "source.txt", "--data", "loans.csv", "-o", "model.json")
    assert "agrees with the library" in result.out
    assert tw.load("model.json").feature_names == list(X)
    found = scores(cli, "model.json", "loans.csv")["prediction"]
    np.testing.assert_allclose(found, source.predict_proba(X)[:, 1], rtol=1e-12)


def test_compile_names_a_model_of_arrays_from_the_data_and_refines_it(cli):
    motor, names = pd.read_csv(MOTOR), ["driver_age", "vehicle_age", "power", "bonus_malus"]
    matrix = xgboost.DMatrix(motor[names].to_numpy(), motor["claims"], base_margin=np.log(motor["exposure"]))
    source = xgboost.train({"objective": "count:poisson", "max_depth": 2, "nthread": 1}, matrix, 20)
    source.save_model("source.json")
    assert "--trained-with" in cli("compile", "source.json", "-o", "unsaid.json").err
    assert cli("compile", "source.json", "-o", "unsaid.json", "--trained-with=none").code == 0
    assert "--trained-with" in cli("export", "unsaid.json", "--to", "sql", "--exposure", "exposure").err

    options = ["--trained-with=offset", "--target=claims", "--exposure=exposure", "--drop=area", "--drop=fuel"]
    assert cli("compile", "source.json", "--data", MOTOR, *options, "-o", "model.json").code == 0
    assert tw.load("model.json").feature_names == names
    found = scores(cli, "model.json", MOTOR, "--exposure", "exposure")["prediction"]
    np.testing.assert_allclose(found, source.predict(matrix), rtol=1e-5)
    refined = cli("compile", "source.json", "--data", MOTOR, *options, "--directrs", "-o", "model.json")
    assert (refined.code, (refined.out + refined.err).count("DirectRS:")) == (0, 1)


@pytest.mark.parametrize(
    ("options", "written"),
    [
        ("-o out/risk.c --outputs raw", ["risk.c", "risk.h"]),
        ("-o out --to c --prefix pd --stack-kb 40", ["pd.c", "pd.h"]),
        ("-o out/m.onnx --inputs matrix", ["m.onnx"]),
        ("-o out/m.sql --dialect sqlite --source loans --key id --form view --name scored", ["m.sql"]),
        ("-o out/m.sql --form tables", ["m.load.sql", "m.sql"]),
    ],
)
def test_what_export_writes_passes_verify(cli, options, written):
    assert cli("export", "random.json", *options.split()).code == 0
    assert sorted(path.name for path in Path("out").iterdir()) == written
    assert cli("verify", "random.json", f"out/{written[-1]}", "--record", "record.json").code == 0
    assert '"status": "passed"' in Path("record.json").read_text()


def test_sql_goes_to_standard_output(cli):
    model = tw.load("random.json")
    assert cli("export", "random.json", "--dialect", "postgres").out == tw.export_sql(model, "postgres") + "\n"
    assert cli("export", "random.json", "--form", "check").out == tw.export_sql_check(model) + "\n"


def test_verify_tells_a_failure_from_an_artifact_that_was_not_run(cli):
    cli("export", "random.json", "-o", "m.sql")
    Path("rows.csv").write_text("AGE;net income;months;region;branch;select;unused\n30,5;1;2;a;10;no;\n")
    assert "1 data rows" in cli("verify", "random.json", "m.sql", "--data", "rows.csv").out
    Path("m.sql").write_bytes(Path("m.sql").read_bytes().replace(b"'yes'", b"'maybe'"))
    result = cli("verify", "random.json", "m.sql")
    assert (result.code, "Worst row" in result.out) == (1, True)
    cli("export", "random.json", "-o", "m.sql", "--dialect", "snowflake")
    assert cli("verify", "random.json", "m.sql").code == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("build -o out --outputs contribution", "Did you mean 'contributions'"),
        ("build -o out --outputs points", "--model"),
        ("build -o out --exposure-input years", "multiplies a rate"),
        ("fit -o .", "directory"),
    ],
)
def test_a_mistake_about_the_output_is_found_before_training(cli, monkeypatch, command, message):
    monkeypatch.setattr(tw.TableClassifier, "fit", lambda *_, **__: pytest.fail("It trained."))
    result = cli(*command.split(), LOANS, "--target", "default")
    assert result.code != 0
    assert message in result.err


def test_score_says_when_its_predictions_are_rates(cli):
    cli("fit", MOTOR, "--target", "claims", "--exposure", "exposure", "-o", "model.json", *QUICK)
    assert "rates per unit of exposure" in cli("score", "model.json", MOTOR).err
    assert "rates" not in cli("score", "model.json", MOTOR, "--exposure", "exposure").err


def test_compare_prints_the_three_models(cli):
    features = [word for name in ("income", "utilisation", "missed_payments") for word in ("--feature", name)]
    groups = ("--group", "utilisation,missed_payments", "--group", "income")
    result = cli("compare", LOANS, "--target", "default", *features, *groups, "--cv", 2, *QUICK)
    assert result.code == 0
    assert all(kind in result.out for kind in ("additive", "grouped", "unconstrained"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit LOANS -o m.json", "--target"),
        ("fit LOANS --target defalt -o m.json", "Did you mean 'default'"),
        ("fit absent.csv --target y -o m.json", "does not exist"),
        ("fit LOANS --target default -o m.json --monotone income", "Write it as --monotone income=-1"),
        ("fit LOANS --target default -o m.json --monotone incom=1", "Did you mean 'income'"),
        ("fit LOANS --target default -o m.json --special age=1 --special age=2", "names 'age' twice"),
        ("fit LOANS --target default -o m.json --objective poison", "Did you mean 'poisson'"),
        ("fit LOANS --target default -o m.json --positive yes", "no class 'yes'"),
        ("fit LOANS --target default -o m.json --slopes all", "Add --directrs"),
        ("fit LOANS --target default -o m.json --tweedie-power 1.2", "--objective tweedie"),
        ("fit LOANS --target income -o m.json", "every row needs a target"),
        ("fit LOANS --target default -o m.json --monotone income=-1,age=1", "once for each"),
        ("fit LOANS --target default -o m.json --drop age,region", "repeating the option"),
        ("fit random.json --target y -o random.json", "would be lost"),
        ("compile random.json -o ./random.json", "would be lost"),
        ("compile random.json -o m.json --directrs", "Add --data and --target"),
        ("export random.json -o random.json --to sql", "would be lost"),
        ("export random.json -o m.txt", "Say what to export"),
        ("export random.json -o m.c --dialect sqlite", "--dialect is for SQL"),
        ("export random.json --to onnx", "Name a file with -o"),
        ("export random.json -o m.sql --form table", "Did you mean 'tables'"),
        ("score random.json LOANS -o random.json", "would be lost"),
        ("score random.json LOANS -o s.csv", "has no column 'net income'"),
        ("score random.json LOANS --outputs predictions", "Did you mean 'prediction'"),
        ("score LOANS random.json", "loan_book.csv"),
        ("verify random.json absent.onnx", "Cannot read"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(cli, command, message):
    before = Path("random.json").read_bytes()
    result = cli(*(LOANS if word == "LOANS" else word for word in command.split()))
    [error] = [line for line in result.err.splitlines() if not line.startswith("Note: ")]
    assert (result.code, error[:7]) == (1, "Error: ")
    assert message in error
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"random.json": before}


def test_rules_are_changed_by_options(cli, tmp_path):
    loans = Path(__file__).parents[2] / "fixtures" / "loan_book.csv"
    options = ["--rules", "Scorecard", "--max-bands", "4", "--max-bands", "income=2", "--min-band-share", "10%"]
    options += ["--max-features", "none", "--ordered", "home=own,mortgage,family,rent", "--trend", "home=rising"]
    done = cli("fit", loans, "--target", "default", *options, "-o", tmp_path / "card.json")
    assert done.code == 0, done.err
    rules = tw.Rules(max_features=None, max_bands={"*": 4, "income": 2}, min_band_share=0.1, trends={"home": "rising"})
    rows = tw.read_labelled(loans, "default")
    card = tw.TableClassifier(rules=rules, ordered={"home": ["own", "mortgage", "family", "rent"]}).fit(rows.X, rows.y)
    assert (tw.load(tmp_path / "card.json").predict(rows.X) == card.model_.predict(rows.X)).all()
    assert "1 or more" in done.out  # under a tenth of the loans missed two payments
    assert "Add --rules" in cli("fit", loans, "--target", "default", "--max-bands", "4", "-o", tmp_path / "x.json").err
