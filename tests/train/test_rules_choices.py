"""What enters a card or a plan, and how finely it is cut."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tablewright as tw


def test_a_lone_noise_column_stays_out_of_a_tariff_of_few_features():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(2000, 5)), columns=[*"abcd", "noise"])
        claims = rng.poisson(np.exp(-1.5 + 0.35 * X[[*"abcd"]].sum(axis=1)))
        assert tw.TableRegressor("poisson", rules="tariff").fit(X, claims).model_.feature_names == [*"abcd"]


def test_a_two_way_table_is_fine_only_where_there_are_many_events():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (40_000, 2)), columns=["x", "y"])
    claims = rng.poisson(0.3 * np.exp(X.x * X.y + 0.3 * X.x + 0.3 * X.y))
    few, many = (tw.TableRegressor("poisson", rules="tariff").fit(X[:n], claims[:n]).model_ for n in (4000, len(X)))
    assert few.tables[-1].features == many.tables[-1].features == ("x", "y")
    assert few.sums.tables[-1].cells <= 16 and many.sums.tables[-1].cells >= 64
    assert np.std(many.predict_raw(X) - (X.x * X.y + 0.3 * X.x + 0.3 * X.y)) < 0.1


def test_a_two_way_table_comes_in_gradually():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (8000, 2)), columns=["a", "b"])
    noise, crossed = rng.normal(size=len(X)), (X.a - 0.5) * (X.b - 0.5)
    corners = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    sizes = np.arange(0.06, 0.18, 0.005)
    plans = (tw.TableRegressor(rules="tariff").fit(X, X.a + X.b + size * crossed + noise) for size in sizes)
    found = np.array([plan.predict(corners) @ [1, -1, -1, 1] for plan in plans])
    assert abs(found[0]) < 1e-9 and found[-1] > 0.15
    assert np.diff(found).max() < 0.045  # one standard error, where it takes two to enter


def test_a_card_holds_no_two_measures_of_one_thing_that_pull_against_each_other():
    rng = np.random.default_rng(0)
    balance, change = rng.normal(size=(2, 20_000))
    X = pd.DataFrame({"balance": balance, "last_balance": balance - 0.4 * change})

    def features(effect_of_last):
        bad = rng.random(len(X)) < 1 / (1 + np.exp(1 - 1.5 * X.balance - effect_of_last * X.last_balance))
        return tw.TableClassifier(rules="scorecard").fit(X, bad).model_.feature_names

    assert features(-0.8) == ["balance"]
    assert features(0.8) == ["balance", "last_balance"]


def test_a_tight_budget_goes_to_the_strongest_steps_and_not_to_every_blank():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(8000, 6)), columns=[*"abcdef"])
    is_blank = rng.random(X.shape) < 0.1
    raw = np.where(is_blank, 0.5, X * [1.5, 1, 0.2, 0.2, 0.2, 0.2]).sum(axis=1) - 2
    bad = rng.random(len(X)) < 1 / (1 + np.exp(-raw))
    card = tw.TableClassifier(rules=tw.Rules(max_cells=12)).fit(X.mask(is_blank), bad)
    rows = tw.bands(card).to_pandas().table.value_counts()
    assert rows.sum() <= 12 and rows["a"] >= 4 and rows["b"] >= 3


@pytest.mark.parametrize("values", [["a", "b", "c"], [0.0, 1.0, 2.0]])
def test_a_thin_missing_band_scores_near_the_average_applicant(values):
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 8000, p=[0.88, 0.06, 0.06])
    bad = rng.random(len(kind)) < np.where(kind, 0.5, 0.05)
    X = pd.DataFrame({"x": np.array(values)[kind]})
    X.loc[np.flatnonzero(~bad)[:2], "x"] = None
    blank = tw.bands(tw.TableClassifier(rules="scorecard").fit(X, bad), X).to_pylist()[-1]
    assert blank["rows"] == 2 and -0.1 < blank["value"] < 0


def test_labels_that_the_parent_pooled_fill_no_band_since_they_score_as_the_riskiest():
    rng = np.random.default_rng(0)
    common = np.repeat([f"dealer {n}" for n in range(35)], [100] * 34 + [60])
    X = pd.DataFrame({"dealer": [*common, *(f"once {n}" for n in range(300))]})
    risk = np.where(X.dealer < "dealer 2", 2.0, 0.0) - 2 * (np.arange(len(X)) >= 3400)
    y = risk + rng.normal(size=len(X))
    card = tw.simplify(tw.TableRegressor(n_jobs=1).fit(X, y), X, rules="scorecard", target=y)
    assert pd.Series(card.predict(X)).value_counts(normalize=True).min() >= 0.05


def test_an_order_for_a_column_of_blanks_is_passed_over():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=500), "grade": None})
    card = tw.TableRegressor(rules="scorecard", ordered={"grade": ["A", "B"]}).fit(X, X.x + rng.normal(size=500))
    assert card.model_.feature_names == ["x"]


def test_an_effect_of_four_standard_errors_enters_a_card_with_room_for_it():
    loans = tw.read_labelled(Path(__file__).parents[2] / "fixtures" / "loan_book.csv", "default")
    names = tw.TableClassifier(rules="scorecard").fit(loans.X, loans.y).model_.feature_names
    assert "loan_amount" in names and "region" not in names
