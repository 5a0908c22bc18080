import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace as replace_fields
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier

import tablewright as tw
from report_pages import Page, report_of
from synthetic_models import random_model, random_rows
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

FIXTURES = Path(__file__).parents[2] / "fixtures"
UNKNOWN = "Rows not known to be held out"


@pytest.fixture(scope="module")
def loans():
    X = pd.read_csv(FIXTURES / "loan_book.csv").drop(columns="id")
    y = X.pop("default").to_numpy()
    return (X[:3000], y[:3000]), (X[3000:], y[3000:])


@pytest.fixture(scope="module")
def model(loans):
    options = {"monotone_constraints": {"income": -1}, "special_values": {"months_on_book": [-9, -8]}}
    return tw.TableClassifier(n_jobs=1, **options).fit(*loans[0]).model_


def figures(page, section="performance", column=-2):
    return {name: row[column].replace(",", "") for name, row in page.table(section).items()}


def assert_figures(page, expected):
    shown = figures(page)
    assert {name: float(shown[name]) for name in expected} == pytest.approx(expected, rel=6e-4)


def test_weighted_classifier_measures_are_those_of_scikit_learn(tmp_path, model, loans):
    X, y = loans[1]
    weights, p = np.random.default_rng(0).uniform(0.2, 3, len(y)), model.predict(X)
    false, true, _ = metrics.roc_curve(y, p, sample_weight=weights)
    area = metrics.roc_auc_score(y, p, sample_weight=weights)
    expected = {"AUC": area, "Gini": 2 * area - 1, "KS": np.abs(true - false).max()}
    expected["Log loss"] = metrics.log_loss(y, p, sample_weight=weights)
    expected["Brier score"] = metrics.brier_score_loss(y, p, sample_weight=weights)
    expected["Actual / expected"] = (weights @ y) / (weights @ p)
    assert_figures(report_of(tmp_path, model, held_out=(X, y, weights)), expected)


def test_a_rate_is_judged_with_its_exposure_and_drawn_as_relativities(tmp_path):
    data = pd.read_csv(FIXTURES / "motor_policies.csv")
    X, y, exposure = data.drop(columns=["policy_id", "claims", "exposure"]), data["claims"], data["exposure"]
    estimator = tw.TableRegressor("poisson", n_jobs=1, n_estimators=40).fit(X, y, exposure=exposure)
    page = report_of(tmp_path, estimator, data, "claims", exposure="exposure")
    deviance = metrics.mean_poisson_deviance(y, estimator.predict(X, exposure))
    explained = 1 - deviance / metrics.mean_poisson_deviance(y, exposure * y.sum() / exposure.sum())
    expected = {"Mean Poisson deviance": deviance, "Deviance explained": explained}
    assert_figures(page, expected | {"Mean actual": y.sum() / exposure.sum()})
    assert page.table("performance")["Measure"][::2] == ["Training rows"]
    assert page.table("feature-0")["Band"] == ["Relativity", "Share"]


def test_multiclass_and_regression_measures(tmp_path, loans):
    X = loans[0][0][["age", "loan_amount", "utilisation"]]
    y = np.array(["low", "mid", "top"])[np.digitize(X["age"] + 30 * X["utilisation"].sample(frac=1).values, [45, 60])]
    fitted = tw.TableClassifier(n_jobs=1, n_estimators=15).fit(X, y)
    page, p = report_of(tmp_path, fitted, X, y), fitted.predict_proba(X)
    expected = {"Accuracy": fitted.score(X, y), "Log loss": metrics.log_loss(y, p)}
    expected["Mean AUC, each class against the rest"] = metrics.roc_auc_score(y, p, multi_class="ovr")
    assert_figures(page, expected)
    assert list(page.table("by-class"))[1:] == ["low", "mid", "top"]
    forest = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, y)
    assert_figures(report_of(tmp_path, tw.compile(forest), X, y), {"Accuracy": forest.score(X, y)})
    amounts = 1000 * X["utilisation"] + X["loan_amount"] % 700
    fitted = tw.TableRegressor(n_jobs=1, n_estimators=15).fit(X, amounts)
    assert_figures(report_of(tmp_path, fitted, X, amounts), {"R squared": fitted.score(X, amounts)})


def test_rows_are_called_held_out_only_when_they_are_said_to_be(tmp_path, model, loans):
    (X, y), unseen = loans

    def headings(*rows, **options):
        return report_of(tmp_path, model, *rows, **options).table("performance")["Measure"][::2]

    assert headings(X, y) == headings(X[::-1], y[::-1]) == ["Training rows"]
    assert headings(X[:2999], y[:2999]) == headings(*unseen) == [UNKNOWN]
    assert headings(X, y, validation=unseen) == ["Training rows", "Validation rows"]
    assert headings(X, y, held_out=unseen) == ["Training rows", "Held-out rows"]
    page = report_of(tmp_path, model, X, y)
    assert page.table("summary")["Performance"][0].endswith("on training rows")
    assert "Actual against expected: training rows" in page.captions
    page = report_of(tmp_path, model.with_reference(unseen[0]), *unseen)
    assert page.table("performance")["Measure"][::2] == ["Reference rows, not known to be held out"]


def test_training_rows_are_refused_as_held_out(tmp_path, model, loans):
    X, y = loans[0]
    with pytest.raises(tw.TablewrightError, match="are the model's training rows"):
        report_of(tmp_path, model, held_out=(X, y))
    with pytest.raises(tw.TablewrightError, match="also training rows"):
        report_of(tmp_path, model, X, y, held_out=(X[:500], y[:500]))
    assert not list(tmp_path.iterdir())


def one_table_model(values, record):
    features = (NumericFeature("x", np.array([1.0, 2.0])), TextFeature("kind", ("a", "b")))
    grid = GridTable((Axis(0, np.array([0, 0, 1, 2], np.int32)),), (Channel(0),), np.array(values, float)[:, None])
    return tw.Model(features, TableSum(np.zeros(1), (grid,)), "identity", record)


def test_stability_and_effects_by_hand(tmp_path):
    def rows(counts):
        return {"x": np.repeat([0.5, 1.5, 2.5], counts), "kind": ["a"] * sum(counts)}

    model = one_table_model([0, 1, 5], Record(objective="", source="")).with_reference(rows([51, 30, 19]))
    page = report_of(tmp_path, model, rows([19, 30, 51]))
    assert figures(page, "stability", 0)["x"] == f"{0.64 * np.log(51 / 19):.3f}"
    assert figures(page, "stability", 0)["kind"] == "0.000"
    assert page.rows["feature-0"][2:] == [
        ["< 1", "-1.250", "51.0%"],
        ["[1, 2)", "-0.2500", "30.0%"],
        [">= 2", "3.750", "19.0%"],
    ]


def test_monotonicity_is_checked_and_not_copied_from_the_record(tmp_path):
    record = Record(objective="", source="", monotone={"x": 1})
    for values, verdict in (([0, 1, 5], "proved"), ([0, 6, 5], "broken")):
        page = report_of(tmp_path, one_table_model(values, record))
        assert page.table("monotonicity")["x"] == ["never falls", verdict]


def test_every_table_is_drawn_and_the_model_is_identified(tmp_path, model):
    page = report_of(tmp_path, model)
    for table in model.tables:
        if len(table.features) == 1:
            assert f"feature-{model.position(*table.features)}" in page.rows
        else:
            assert " \N{MULTIPLICATION SIGN} ".join(table.features) in page.captions
    assert page.table("model")["SHA-256"] == [model.hash]
    assert page.table("settings")["training_rows"] == ["3000"]
    assert "leave out" not in page.texts["interactions"]
    assert page.html == report_of(tmp_path, model).html


@pytest.mark.parametrize("weighted", [False, True])
def test_no_rare_label_or_extreme_value_is_shown(tmp_path, weighted):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"pay": rng.integers(10, 90, 1200) * 1.0, "employer": rng.choice(["north", "south"], 1200)})
    X.loc[:2, "pay"], X.loc[:8, "employer"] = [7654321, 7777777, -4242424], ["Jane Doe Ltd"] + ["Roe & Sons"] * 8
    X["employer"] = X["employer"].astype("category")
    y = X["pay"].clip(-200, 200) * (1 + X["employer"].cat.codes) + 90 * (X.index < 9)
    weights = rng.uniform(0.5, 1.5, 1200).round(2) if weighted else None
    ours = (
        tw.TableRegressor(n_jobs=1, n_estimators=30, cut_points={"pay": [-4242424, 30, 60, 7654321]})
        .fit(X, y, weights)
        .model_
    )
    theirs = xgboost.XGBRegressor(n_estimators=20, n_jobs=1, enable_categorical=True).fit(X, y)
    for model in (ours, tw.compile(theirs).with_reference(X, weights)):
        assert np.abs(model.features[0].cuts).max() > 1e6 and "Jane Doe Ltd" in model.features[1].labels
        tw.export_onnx(model, tmp_path / "model.onnx")
        checked = tw.verify(model, tmp_path / "model.onnx", X)
        worst = replace(checked.worst_row, source="data", inputs={"pay": 7654321.0, "employer": "Jane Doe Ltd"})
        failed = replace(checked, status="failed", worst_row=worst, problem="Cannot read 'Jane Doe Ltd'")
        for rows in ((), (X, y), (X[:300], y[:300])):
            own = {"sample_weight": weights[: len(rows[1])]} if weighted and rows else {}
            page = report_of(tmp_path, model, *rows, verifications=failed, **own)
            assert "north" in page.text and "Jane" not in page.html and "Roe " not in page.html
            assert not re.search(
                r"(?<![\w.])\d{7}(?!\w)|\de\+0[5-9]", page.texts["features"] + page.texts["interactions"]
            )
            assert not re.search(
                "765.?4|777.?7|424.?2", page.texts["verification"].replace(checked.file_hashes["model.onnx"], "")
            )
            assert page.table("summary")["Exports"] == ["0 of 1 file passed; 1 failed"]


def test_a_handful_of_rows_is_left_out(tmp_path, model, loans):
    X, y = loans[1]
    with pytest.warns(UserWarning, match="leaves out"):
        assert report_of(tmp_path, model, X[:9], y[:9]).html == report_of(tmp_path, model).html


def test_reason_frequencies_are_of_the_declined(tmp_path, model, loans):
    X, y = loans[1]
    card = tw.scorecard(model, loans[0][0], cutoff=530, integer=True, reason_codes={"income": ("R1", "Income <low>")})
    page, declined = report_of(tmp_path, card, X, y), card.points(X) < 530
    given = card.reasons(X)[declined] == "R1: Income <low>"
    assert page.table("reasons")["R1: Income <low>"] == [f"{given[:, 0].mean():.1%}", f"{given.any(axis=1).mean():.1%}"]
    assert f"approves {1 - declined.mean():.1%}" in page.table("summary")["Cut-off"][0]
    assert page.table("monotonicity")["income"] == ["never rises", "proved", "proved"]
    assert page.table("importance")["income"][0] == "rises"  # in points, which fall as the risk rises
    assert "R1: Income <low>" in report_of(tmp_path, card).texts["scorecard"]


def test_slopes_are_drawn_and_a_fitted_directrs_adds_its_analyses(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (1500, 2)), columns=["a", "b"])
    y = 3 * X["a"] - X["b"] + rng.normal(0, 0.1, 1500)
    fitted = tw.DirectRS(xgboost.XGBRegressor(n_estimators=3, max_depth=2, n_jobs=1).fit(X, y), 0.1, "all").fit(X, y)
    page = report_of(tmp_path, fitted, X, y)
    assert page.tags.count("img") == 4
    slope = np.mean(fitted.model_.predict(X.assign(a=X["a"] + 1e-6)) - fitted.model_.predict(X)) / 1e-6
    assert float(page.table("directrs")["a"][0]) == pytest.approx(slope, rel=0.05)
    assert len({row[1] for row in page.rows["feature-0"]}) > 2 * fitted.model_.features[0].n_bins
    alone = report_of(tmp_path, fitted.model_)
    assert "img" not in alone.tags and "a" in alone.table("directrs")


@settings(max_examples=12)
@given(
    st.integers(0, 1000),
    st.sampled_from([("identity", 1), ("logit", 1), ("log", 1), ("softmax", 3), ("softplus", 1), ("step", 1)]),
    st.booleans(),
    st.booleans(),
)
def test_any_model_gets_a_report(tmp_path, seed, kind, slopes, has_reference):
    model = random_model(seed, *kind, slopes=slopes)
    model = model if has_reference else replace(model, reference=None)
    y = np.random.default_rng(seed).choice(model.record.classes or (0, 1), 200)
    for rows in ((), (random_rows(model.features, 200, seed), y)):
        page = report_of(tmp_path, model, *rows)
        drawn = " ".join(value for name, value in page.attributes if name in ("d", "x", "y", "style", "transform"))
        assert not re.search(r"\bnan\b|\binf\b", page.text) and not re.search("nan|inf", drawn)
        assert page.captions.count("Effect") >= 3


def test_degenerate_models_and_targets(tmp_path, model, loans):
    X, y = loans[1]
    constant = replace(model, sums=TableSum(np.zeros(1), ()), record=replace_fields(model.record, monotone={}))
    assert figures(report_of(tmp_path, constant, X, y))["AUC"] == "0.5000"
    assert figures(report_of(tmp_path, model, X, 0 * y))["AUC"] == "\N{EN DASH}"


def test_bad_arguments_are_named(tmp_path, model, loans):
    X, y = loans[1]
    tw.export_onnx(model, tmp_path / "model.onnx")
    of_another = replace(tw.verify(model, tmp_path / "model.onnx"), model_hash="0")
    for options, message in [
        ({"target": y}, "Pass data="),
        ({"data": X, "target": y[:5]}, "5 values for 1,000 rows"),
        ({"data": X, "target": y + 1}, "not a class"),
        ({"data": X, "target": "defualt"}, "no column 'defualt'"),
        ({"data": X[:0]}, "no rows"),
        ({"data": X, "exposure": np.ones(len(y))}, "log link"),
        ({"held_out": True}, "not one set of rows"),
        ({"verifications": [of_another]}, "another model"),
    ]:
        with pytest.raises(tw.TablewrightError, match=message):
            report_of(tmp_path, model, **options)
    with pytest.raises(tw.TablewrightError, match="compiled model"):
        report_of(tmp_path, xgboost.XGBClassifier())


def test_the_command(tmp_path, cli, model, loans):
    path, output, artifact = tmp_path / "model.json", tmp_path / "out.html", tmp_path / "model.onnx"
    model.save(path)
    tw.export_onnx(model, artifact)
    for name, (X, y) in zip(("train", "test"), loans, strict=True):
        X.assign(default=y).to_csv(tmp_path / f"{name}.csv", index=False)
    sets = ("--data", tmp_path / "train.csv", "--held-out", tmp_path / "test.csv", "--target", "default")
    assert cli("report", path, *sets, "--verify", artifact, "-o", output).code == 0
    page = Page(output.read_text(encoding="utf-8"))
    assert page.table("performance")["Measure"][::2] == ["Training rows", "Held-out rows"]
    assert page.table("verification")["model.onnx"][0] == "passed"
    assert str(tmp_path) not in page.html
    assert cli("report", path, "-o", path).code == 1 and tw.load(path).hash == model.hash
    assert "--data" in cli("report", path, "--target", "default", "-o", output).err


def test_the_first_screen_of_a_failing_model_leads_with_its_alerts(tmp_path, model, loans):
    X, y = loans[1]
    months = np.where(np.arange(len(y)) < 500, "2024-01", "2024-02")
    worse = np.maximum(y, (months == "2024-02") * (np.random.default_rng(0).random(len(y)) < 0.3))
    healthy, failing = (report_of(tmp_path, model, held_out=(X, outcomes), by=months) for outcomes in (y, worse))
    assert "No alerts on 1,000 held-out rows." in healthy.text and "bad" not in healthy.classes
    alerts = tw.evaluate(model, X, worse, by=months).alerts
    assert alerts and all(failing.text.index(alert) < failing.text.index("How good?") for alert in alerts)
    assert {"Gini by group", "Actual / expected by group"} <= set(failing.captions[:2])
    assert "Only other rows can test it" in report_of(tmp_path, model, *loans[0]).text


def test_a_card_comes_next_with_the_points_that_are_filed(tmp_path, loans):
    X, y = loans[0]
    card = tw.scorecard(tw.TableClassifier(rules="scorecard", n_jobs=1).fit(X, y), X, integer=True, cutoff=530)
    page = report_of(tmp_path, card, X, y, by="home", baseline=card.points(X) // 20)
    assert list(page.rows)[:3] == ["summary", "deployed", "performance"]
    filed = [[band["band"], f"{band['share']:.1%}", f"{band['points']:z.0f}"] for band in tw.bands(card, X).to_pylist()]
    assert [row for row in page.rows["deployed"] if row[-1] != "Points"] == filed
    assert page.table("performance")["Measure"][0] == "Training rows"
    assert {"baseline", "swap-set", "cutoff", "fairness", "groups"} <= page.rows.keys()


def test_an_evaluation_is_drawn_as_it_stands_and_only_for_its_model(tmp_path, model, loans):
    result = tw.evaluate(model, *loans[1])
    assert_figures(report_of(tmp_path, model, evaluation=result), {"Gini": result.get("gini").value})
    with pytest.raises(tw.TablewrightError, match="for this model"):
        report_of(tmp_path, model.with_reference(loans[1][0]), evaluation=result)
