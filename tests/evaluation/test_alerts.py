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


def test_a_group_that_shifts_the_whole_is_named_though_it_is_no_date():
    book = loans(4000, 3)
    book.loc[3000:, "age"] = (book["age"][3000:] - 12).clip(18)
    alerts = tw.evaluate(loan_model(), book, by=np.where(book.index < 3000, "before", "after")).alerts
    assert any(alert.startswith("For group after, the feature 'age' has shifted") for alert in alerts)
    assert "before" not in "".join(alerts)
