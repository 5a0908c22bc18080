import numpy as np
import pyarrow as pa
import pytest

import tablewright as tw
from report_pages import report_of
from synthetic_models import assert_agree, random_model, random_rows
from tablewright.monotone import check_sum
from tablewright.targets.sql import DIALECTS
from tablewright.verification.sql_runner import arrow_rows

N_POLICIES = 680_000


@pytest.fixture(scope="module")
def policies(spark):
    """A synthetic motor portfolio, whose claim rate falls with age and is higher in the south."""
    frame = spark.range(N_POLICIES, numPartitions=2).selectExpr(
        "CAST(18 + id * 7 % 61 AS INT) AS `driver.age`",
        "IF(id % 50 = 0, NULL, CAST(rand(1) * 100 AS DECIMAL(5, 1))) AS power",
        "element_at(array('north', 'south', 'Zürich', NULL), CAST(id % 4 + 1 AS INT)) AS region",
        "id % 3 * 10 AS fuel",
        "0.1 + 0.9 * rand(2) AS years",
        "rand(3) AS luck",
    )
    rate = "0.2 * exp(-0.02 * (`driver.age` - 18)) * IF(region <=> 'south', 2, 1) * IF(fuel = 10, 1.5, 1)"
    return frame.selectExpr("*", f"CAST(luck < years * {rate} AS INT) AS claims").drop("luck").cache()


@pytest.fixture(scope="module")
def frequency(policies):
    estimator = tw.TableRegressor(
        "poisson",
        engine="xgboost",
        n_estimators=25,
        learning_rate=0.5,
        categorical_features=["fuel"],
        monotone_constraints={"driver.age": -1},
        interaction_constraints=[["driver.age", "power"], ["region", "fuel"]],
    )
    return tw.fit_spark(estimator, policies, "claims", exposure="years", num_workers=2)


def test_training_finds_the_rates_and_keeps_the_constraints(frequency):
    rows = {"driver.age": [30, 30, 60, 30], "power": [50] * 4, "region": ["north", "south", "Zürich", None]}
    rates = 0.2 * np.exp(-0.02 * np.array([12, 12, 42, 12])) * [1, 2, 1, 1.5]
    np.testing.assert_allclose(frequency.predict(rows | {"fuel": [0, 0, 20, 10]}), rates, rtol=0.1)
    assert all(
        {*t.features} <= {"driver.age", "power"} or {*t.features} <= {"region", "fuel"} for t in frequency.tables
    )
    assert frequency.record.monotone == {"driver.age": -1}
    assert frequency.record.settings["trained_with"] == "offset"
    assert check_sum(frequency.features, frequency.sums, 0, -1).proved


def test_training_keeps_the_total(frequency, policies):
    rows = policies.toArrow()
    assert frequency.predict(rows, exposure=rows["years"]).sum() == pytest.approx(np.sum(rows["claims"]), rel=1e-6)


@pytest.mark.parametrize("most_values", [30_000_000, 700_000])
def test_a_tariff_keeps_its_rules_on_all_the_rows(policies, monkeypatch, most_values):
    monkeypatch.setattr("tablewright.spark.ruled.MOST_COLLECTED_VALUES", most_values)
    estimator = tw.TableRegressor("poisson", rules="tariff", ordered={"fuel": [0, 20, 10]})
    model, rows = tw.fit_spark(estimator, policies, "claims", exposure="years"), policies.toArrow()
    assert {"driver.age", "region", "fuel"} <= {*model.feature_names}
    assert [model.record.trends[name] for name in ("driver.age", "fuel")] == ["falling", "rising"]
    assert model.predict(rows, exposure=rows["years"]).sum() == pytest.approx(np.sum(rows["claims"]), rel=1e-6)
    bands = np.searchsorted(model.features[0].cuts, rows["driver.age"], "right")
    assert np.bincount(bands, rows["years"]).min() >= 0.01 * np.sum(rows["years"])
    assert model.record.reference_rows.count == N_POLICIES


def test_grouped_rows_are_learned_and_keep_their_total(spark):
    cells = spark.createDataFrame([(0, 0, 900), (0, 1, 100), (1, 0, 600), (1, 1, 400)], "x int, bad int, n int")
    estimator = tw.TableClassifier(engine="xgboost", n_estimators=12, learning_rate=0.5)
    risks = tw.fit_spark(estimator, cells, "bad", weight="n", num_workers=1).predict({"x": [0, 1]})
    assert risks == pytest.approx([0.1, 0.4], abs=0.04)
    assert risks.sum() == pytest.approx(0.5, rel=1e-5)


def test_a_target_with_a_huge_mean_and_a_tiny_spread_is_learned(spark):
    rows = spark.range(2000, numPartitions=2).selectExpr("id % 2 AS x", "1e6 + id % 2 * 1e-5 AS y")
    model = tw.fit_spark(tw.TableRegressor(engine="xgboost", n_estimators=12, learning_rate=0.5), rows, "y")
    np.testing.assert_allclose(model.predict({"x": [0, 1]}) - 1e6, [0, 1e-5], atol=1e-7)


@pytest.mark.parametrize("role", ["weight", "exposure"])
def test_a_report_names_no_label_of_a_few_heavy_rows(spark, tmp_path, role):
    frame = spark.range(3000, numPartitions=2).selectExpr(
        "IF(id % 1000 = 0, 'Jane', IF(id % 2 = 0, 'north', 'south')) AS employer",
        "IF(id % 1000 = 0, 300, 1) AS amount",
        "IF(id % 1000 = 0, 900, id % 2 + 1) AS y",
    )
    estimator = tw.TableRegressor("poisson", engine="xgboost", n_estimators=3, early_stopping=False)
    model, rows = tw.fit_spark(estimator, frame, "y", **{role: "amount"}), frame.toArrow()
    due = model.with_reference(rows, rows["amount"]).record.reference_rows.worth
    assert model.record.reference_rows.worth == due
    words = " ".join(report_of(tmp_path, model).texts.values())
    assert "north" in words and "Jane" not in words


def test_the_reference_is_that_of_all_rows_by_exposure(frequency, policies):
    rows = policies.toArrow()
    for found, due in zip(frequency.reference, frequency.with_reference(rows, rows["years"]).reference, strict=True):
        np.testing.assert_allclose(found, due, atol=1e-12)
    result = tw.evaluate(frequency, rows[:50_000], exposure="years")
    assert result.context.compared_with["score"] == "reference" and result.get("psi").value < 0.002


@pytest.mark.parametrize("method", ["runtime", "sql"])
def test_scoring_the_whole_portfolio(frequency, policies, method):
    scored = tw.score_spark(frequency, policies, exposure="years", method=method).toArrow()
    assert scored.column_names == [*policies.columns, "prediction"] and len(scored) == N_POLICIES
    assert_agree(scored["prediction"].to_numpy(), frequency.predict(scored, exposure=scored["years"]))


@pytest.mark.parametrize("method", ["runtime", "sql"])
def test_scoring_awkward_rows(spark, method):
    model = random_model(1, "logit", slopes=True, n_grids=2, n_trees=1, depth=2)
    rows = arrow_rows(random_rows(model.features, 200), DIALECTS["spark"])
    scored = tw.score_spark(model, spark.createDataFrame(rows), outputs=["raw", "contributions"], method=method)
    found = scored.toArrow()
    assert_agree(found["raw"].to_numpy(), model.predict_raw(rows))
    assert_agree(found["contribution_age"].to_numpy(), model.contributions(rows).values[:, 0])


def test_a_classifier_with_text_classes(spark):
    x = np.arange(300) % 30
    frame = spark.createDataFrame(pa.table({"x": x, "grade": np.array(["c", "a", "b"])[x // 10]}))
    model = tw.fit_spark(tw.TableClassifier(engine="xgboost", n_estimators=5, early_stopping=False), frame, "grade")
    assert model.record.classes == ("a", "b", "c")
    assert model.predict({"x": [3, 13, 23]}).argmax(axis=1).tolist() == [2, 0, 1]


def test_unknown_inputs_are_refused_as_null(spark):
    rows = spark.range(300).selectExpr("18 + id % 60 AS age", "IF(id % 2 = 0, 'a', 'b') AS area", "id % 60 AS y")
    estimator = tw.TableRegressor(engine="xgboost", n_estimators=3, early_stopping=False, unknown="refuse")
    model = tw.fit_spark(estimator, rows, "y")
    assert model.features[0].valid_range == (10, 80)
    new = spark.createDataFrame([(30, "a"), (None, "a"), (81, "c")], "age int, area string")
    for method in ("runtime", "sql"):
        found = tw.score_spark(model, new, outputs=["prediction", "unknowns"], method=method).collect()
        assert [(row.prediction is None, row.unknowns) for row in found] == [(False, 0), (True, 1), (True, 2)]


def test_mistakes_are_caught_on_the_driver(spark):
    frame = spark.sql("SELECT 1 AS x, -1 AS y, current_date() AS day")
    poisson = tw.TableRegressor("poisson", engine="xgboost")
    for call, message in [
        (lambda: tw.fit_spark(tw.TableRegressor(), frame, "y"), "engine='xgboost'"),
        (lambda: tw.fit_spark(poisson, frame, "Y"), "Did you mean 'y'"),
        (lambda: tw.fit_spark(poisson, frame, "y", features=["x"]), "too low for poisson in 1 rows"),
        (lambda: tw.fit_spark(poisson, frame, "x"), "'day' holds date"),
        (lambda: tw.score_spark(random_model(0), frame), "no column 'age'"),
        (lambda: tw.score_spark(random_model(0), {"age": [1]}), "Spark DataFrame"),
    ]:
        with pytest.raises(tw.TablewrightError, match=message):
            call()
