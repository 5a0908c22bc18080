"""Cut-offs, a champion and groups, against the same sums done row by row."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep

import tablewright as tw
from evaluation_cases import loan_model, loans, policies, tariff, values


@pytest.fixture(scope="module")
def book():
    return loans(4000, 1)


@pytest.fixture(scope="module")
def card():
    return tw.scorecard(loan_model(), loans(6000, 0), integer=True, cutoff=530, grades={"A": 555, "B": 530, "C": None})


def outcomes_at(book, approved):
    accepts = book[approved]
    return accepts["weight"].sum() / book["weight"].sum(), np.average(accepts["bad"], weights=accepts["weight"])


def test_every_cutoff_and_the_best_for_each_aim(book, card):
    points, options = card.points(book), {"target": "bad", "sample_weight": "weight"}
    result = tw.evaluate(card, book, **options)
    assert len(result.cutoffs) > 60
    for row in result.rows("cutoffs"):
        assert (row["approval_rate"], row["bad_rate"]) == pytest.approx(outcomes_at(book, points >= row["cutoff"]))
    assert values(result, "approval_rate", "bad_rate_of_accepts") == pytest.approx(outcomes_at(book, points >= 530))
    curve = pd.DataFrame([outcomes_at(book, points >= cut) for cut in np.unique(points)], columns=["rate", "bads"])
    for aim, best in [
        ({"approval_rate": 0.7}, curve.query("rate >= 0.7")["rate"].min()),
        ({"bad_rate": 0.12}, curve.query("bads <= 0.12")["rate"].max()),
        ({"gain": 1, "loss": 4}, curve["rate"][(curve["rate"] * (1 - 5 * curve["bads"])).idxmax()]),
    ]:
        cutoff, rate = values(tw.evaluate(card, book, **options, **aim), "cutoff", "approval_rate")
        assert rate == pytest.approx(best) == outcomes_at(book, points >= cutoff)[0]
    grades = {row["band"]: row["actual"] for row in tw.evaluate(card, book, "bad").rows("calibration", by="grade")}
    assert grades == pytest.approx(book["bad"].groupby(card.grade(book)).mean().to_dict())


def test_a_plain_models_cutoff_is_a_chance_of_bad(book):
    model = loan_model()
    cutoff, rate = values(tw.evaluate(model, book, approval_rate=0.6), "cutoff", "approval_rate")
    assert 0.6 <= rate == (model.predict(book) <= cutoff).mean() < 0.605
    assert "none approves anyone" in str(tw.evaluate(model, book.assign(bad=1), "bad", bad_rate=0.01))


def test_the_swap_set_is_at_the_same_approval_rate_whatever_form_the_champion_takes(book, card):
    chances = loan_model(features=("age", "home")).predict(book) + np.random.default_rng(0).random(len(book)) / 1e6
    ours = card.points(book) >= 530
    theirs = chances <= np.sort(chances)[ours.sum() - 1]
    sets = {"swapped in": ours & ~theirs, "swapped out": theirs & ~ours, "approved by both": ours & theirs}
    results = [
        tw.evaluate(card, book, "bad", baseline=column) for column in (chances, 1 - chances, 700 - 300 * chances)
    ]
    for result in results:
        found = {row["set"]: (row["rows"], row["bad_rate"]) for row in result.rows("swap_set")}
        assert all(found[name] == pytest.approx((rows.sum(), book["bad"][rows].mean())) for name, rows in sets.items())
        assert result.get("gini_difference") == pytest.approx(results[0].get("gini_difference"))
    assert results[1].get("deviance_difference") == pytest.approx(results[0].get("deviance_difference"))
    assert np.isnan(results[2].get("deviance_difference").value)  # points are no chances
    tied = tw.evaluate(card, book, "bad", baseline=chances.round(1), sample_weight="weight").rows("swap_set")
    assert tied[1]["share"] == pytest.approx(tied[2]["share"])
    assert tw.evaluate(card, book, "bad", baseline=card).get("gini_difference") == (0, 0, 0)


def test_rows_that_the_champion_did_not_score_are_left_out_of_both_sides(book):
    chances, scored = loan_model(features=("age", "home")).predict(book), book["age"] > 35
    partial = tw.evaluate(loan_model(), book, "bad", baseline=np.where(scored, chances, np.nan))
    whole = tw.evaluate(loan_model(), book[scored], "bad", baseline=chances[scored])
    for measure in ("gini_difference", "deviance_difference"):
        assert partial.get(measure) == pytest.approx(whole.get(measure))


def test_dislocation_caps_and_double_lift():
    book, model, old = policies(6000, 2), tariff(), tariff(("area",))
    options = {"target": "claims", "exposure": "years", "by": "area", "caps": [0.1]}
    result, before = tw.evaluate(model, book, baseline=old, **options), old.predict(book) * book["years"]
    change, in_d = model.predict(book) / old.predict(book) - 1, book["area"] == "D"
    [band] = result.rows("dislocation", group="D", change="+10% to +25%")
    assert band["share"] == pytest.approx(
        np.average((change[in_d] >= 0.1) & (change[in_d] < 0.25), weights=book["years"][in_d])
    )
    free, capped = result.rows("caps", group="all")
    assert free["total_change"] == pytest.approx(np.average(change, weights=before))
    assert capped["total_change"] == pytest.approx(np.average(change.clip(-0.1, 0.1), weights=before))
    assert capped["share_capped_up"] == pytest.approx(np.average(change > 0.1, weights=book["years"]))
    top = result.rows("double_lift")[-1]
    rows = book.iloc[np.argsort(change)[-top["rows"] :]]
    assert top["actual"] == pytest.approx(rows["claims"].sum() / rows["years"].sum())
    for premiums in (old.predict(book), before):  # a year's, or for the time on risk
        assert tw.evaluate(model, book, baseline=premiums, **options).get("deviance_difference") == pytest.approx(
            result.get("deviance_difference")
        )
    with pytest.warns(UserWarning, match="rescaled"):
        rescaled = tw.evaluate(model, book, baseline=2000 * old.predict(book), **options)
    assert rescaled.rows("caps", group="all")[0]["total_change"] == pytest.approx(0, abs=1e-12)


def test_groups_and_the_features_behind_their_gap(book, card):
    result = tw.evaluate(card, book, "bad", by="sex", reference_group="f", thresholds={"adverse_impact_ratio": 0.95})
    approved, is_m = card.points(book) >= 530, (book["sex"] == "m").to_numpy()
    [row] = result.rows("fairness", group="m")
    assert row["adverse_impact_ratio"] == pytest.approx(approved[is_m].mean() / approved[~is_m].mean())
    counts = approved[is_m].sum(), is_m.sum(), approved[~is_m].sum(), (~is_m).sum()
    assert (row["low"], row["high"]) == pytest.approx(confint_proportions_2indep(*counts, "score", "ratio"), rel=1e-3)
    shares = card.contributions(book).values
    gaps = dict(zip(card.feature_names, shares[is_m].mean(axis=0) - shares[~is_m].mean(axis=0), strict=True))
    assert {row["feature"]: row["gap"] for row in result.rows("gaps")} == pytest.approx(gaps)
    [alert] = result.alerts
    assert alert.startswith("For sex m, the approval rate is 0.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "sx"}, "no column 'sx'"),
        ({"by": ["a"]}, "1 values for 4,000 rows"),
        ({"by": "sex", "period": "month"}, "holds none"),
        ({"by": "date", "period": "monthly"}, "no period"),
        ({"by": "sex", "reference_group": "x"}, "no group 'x'"),
        ({"cutoff": 520}, "Only a scorecard"),
        ({"gain": 1}, "gain with loss"),
        ({"thresholds": {"psy": 1}}, "no threshold 'psy'"),
        ({"baseline": "home"}, "is numeric"),
        ({"exposure": "weight"}, "log link"),
        ({"target": "age"}, "not a class"),
        ({"sample_weight": np.zeros(4000)}, "0 rows have any weight"),
    ],
)
def test_bad_arguments_are_named(book, options, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.evaluate(loan_model(), book, **options)
