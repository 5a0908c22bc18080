import numpy as np
import pytest
from xgboost import XGBClassifier

import tablewright as tw
from evaluation_cases import loan_model, loans, policies, tariff


@pytest.mark.parametrize(
    ("trained_on", "n_rows", "by"), [(6000, 60, None), (6000, 400, "date"), (6000, 3000, "home"), (500, 10_000, None)]
)
def test_fresh_rows_seldom_raise_an_alert(trained_on, n_rows, by):
    weights, model = [None, "weight"] * 10, loan_model(trained_on)
    results = [tw.evaluate(model, loans(n_rows, 1 + n), "bad", by=by, sample_weight=w) for n, w in enumerate(weights)]
    assert sum(bool(result.alerts) for result in results) <= 1


def test_an_overconfident_import_raises_none_until_it_gets_worse():
    old, new, names = loans(8000, 0), loans(12_000, 1), ["age", "balance", "arrears"]
    model = tw.compile(XGBClassifier(n_estimators=30, n_jobs=1).fit(old[names], old["bad"]), old[names])
    result = tw.evaluate(model, new, "bad", by="date", period="quarter")
    assert result.alerts == [] and result.get("psi").value < 0.02
    new["bad"] = new["bad"].mask(new["date"].dt.quarter == 4, new["bad"].to_numpy()[::-1])
    [alert] = tw.evaluate(model, new, "bad", by="date", period="quarter").alerts
    assert alert.startswith("In 2024-Q4, the Gini is")


def test_a_month_of_more_bads_that_rank_worse_is_named():
    book, rng = loans(18_000, 1), np.random.default_rng(0)
    book.loc[(book["date"].dt.month == 7) & (rng.random(len(book)) < 0.2), "bad"] = 1
    level, ranking = tw.evaluate(loan_model(), book, "bad", by="date").alerts
    assert level.startswith("In 2024-07, actual over expected is 1.") and ranking.startswith(
        "In 2024-07, the Gini is 0."
    )
    lenient = {"actual_over_expected": 1.5, "gini_drop": None}
    assert tw.evaluate(loan_model(), book, "bad", by="date", thresholds=lenient).alerts == []


def test_one_bad_in_a_segment_says_little_of_its_gini():
    book = loans(3000, 1)
    segment = book.index < 40
    book.loc[segment, "bad"] = 0
    book.loc[loan_model().predict(book[segment]).argmin(), "bad"] = 1
    result = tw.evaluate(loan_model(), book, "bad", by=segment)
    assert result.get("gini", "True").high > 0 and not result.is_flagged("gini")


def test_more_claims_are_named():
    book = policies(10_000, 1)
    assert tw.evaluate(tariff(), book, "claims", exposure="years", by="area").alerts == []
    [alert] = tw.evaluate(tariff(), book, "claims", exposure=book["years"] / 1.4).alerts
    assert alert.startswith("Actual over expected is 1.")


@pytest.mark.parametrize(("feature", "value", "words"), [
    ("arrears", -99, "mostly the code -99"),
    ("balance", -99, "looks like a new code"),  # within its valid range
    ("age", np.nan, "mostly a blank"),
    ("home", "boat", "mostly new labels"),
])  # fmt: skip
def test_a_new_value_is_named_before_any_outcome_is_known(feature, value, words):
    book = loans(1000, 2)
    book.loc[:149, feature] = value
    first, *_ = tw.evaluate(loan_model(), book).alerts
    assert repr(feature) in first and "15.0%" in first and words in first


def test_a_small_import_that_ranks_worse_is_named_on_one_month_alone():
    old, new, names = loans(8000, 0), loans(4000, 1), ["age", "balance", "arrears"]
    stumps = XGBClassifier(n_estimators=30, max_depth=1, n_jobs=1).fit(old[names], old["bad"])
    model = tw.compile(stumps, old[names])
    assert tw.evaluate(model, new, "bad").alerts == []
    new.loc[:1599, "bad"] = new["bad"][:1600].to_numpy()[::-1]
    assert tw.evaluate(model, new, "bad").is_flagged("gini")


@pytest.mark.parametrize("made", [lambda m: tw.fix(m, {"arrears": 0}), lambda m: tw.combine([m, m])])
def test_a_score_whose_spread_is_not_recorded_has_an_estimated_psi(made):
    model, fresh = made(loan_model()), loans(4000, 1)
    result = tw.evaluate(model, fresh)
    assert result.context.compared_with["score"] == "estimated reference"
    assert result.get("psi").value < 0.01 and result.alerts == []
    poorer = fresh.assign(balance=fresh["balance"] - 3000)
    result, exact = tw.evaluate(model, poorer), tw.evaluate(model, poorer, reference=loans(6000, 0))
    assert result.get("psi").value == pytest.approx(exact.get("psi").value, rel=0.3)
    assert result.alerts[0].startswith("The score has shifted, with an estimated PSI")


def test_a_price_of_frequency_and_heavy_tailed_severity_seldom_raises_an_alert():
    rng, claims = np.random.default_rng(0), policies(3000, 0)[["age", "area"]]
    price = tw.combine([tariff(), tw.TableRegressor("gamma", n_jobs=1).fit(claims, rng.lognormal(6, 1.8, 3000))])
    alarms = 0
    for book in (policies(400, seed) for seed in range(1, 21)):
        cost = [rng.lognormal(6, 1.8, count).sum() for count in book["claims"]]
        alarms += bool(tw.evaluate(price, book, cost, exposure="years").alerts)
    assert alarms <= 1


def test_grouped_rows_show_drift_without_outcomes_and_to_a_model_trained_on_them():
    old, new = (loans(8000, seed).eval("age = age // 10")[["age", "home", "bad"]] for seed in (0, 1))
    cells = old.value_counts().reset_index()
    model = tw.TableClassifier(n_jobs=1).fit(cells[["age", "home"]], cells["bad"], cells["count"])
    younger = new[(new["age"] < 4) | (new.index < 3000)].drop(columns="bad")
    due = tw.evaluate(model, younger)
    assert due.is_flagged("psi", feature="age")
    assert tw.evaluate(model, younger.value_counts().reset_index(), sample_weight="count").alerts == due.alerts


def test_the_psi_of_a_dozen_fresh_rows_may_well_be_small():
    assert tw.evaluate(loan_model(), loans(12, 1)).get("psi").low < 0.1


def test_a_group_that_shifts_the_whole_is_named_though_it_is_no_date():
    book = loans(4000, 3)
    book.loc[3000:, "age"] = (book["age"][3000:] - 12).clip(18)
    alerts = tw.evaluate(loan_model(), book, by=np.where(book.index < 3000, "before", "after")).alerts
    assert any(alert.startswith("For group after, the feature 'age' has shifted") for alert in alerts)
    assert "before" not in "".join(alerts)
