"""Each measure against another library's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optbinning import BinningProcess, Scorecard
from optbinning.scorecard import ScorecardMonitoring
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.rates import confint_poisson
from statsmodels.stats.rates import test_poisson as poisson_test

import tablewright as tw
from evaluation_cases import FEATURES, loan_model, loans, policies, tariff, values
from synthetic_models import random_model, random_rows
from tablewright.review.evaluation.sums import Cells

WEIGHTS = pytest.mark.parametrize("weight", [None, "weight"])


def delong(y, *scores):
    """The covariance of AUCs, from every pair of a bad and a good."""
    wins = [(np.sign(score[y == 1][:, None] - score[y == 0]) + 1) / 2 for score in scores]
    return sum(np.atleast_2d(np.cov([w.mean(axis=1 - k) for w in wins], ddof=0)) / wins[0].shape[k] for k in (0, 1))


@WEIGHTS
def test_classes_over_all_rows_and_by_group(weight):
    book, model = loans(3000, 1), loan_model()
    result = tw.evaluate(model, book, "bad", sample_weight=weight, by="sex")
    assert result.measures.column_names == ["group", "measure", "value", "low", "high"]
    for group, rows in [("all", book), *book.groupby("sex")]:
        y, p, w = rows["bad"], model.predict(rows), rows.get(weight, np.ones(len(rows)))
        false, true, _ = metrics.roc_curve(y, p, sample_weight=w)
        expected = {
            "gini": 2 * metrics.roc_auc_score(y, p, sample_weight=w) - 1,
            "ks": np.abs(true - false).max(),
            "deviance": 2 * metrics.log_loss(y, p, sample_weight=w),
            "deviance_explained": metrics.d2_log_loss_score(y, p, sample_weight=w),
            "brier_score": metrics.brier_score_loss(y, p, sample_weight=w),
            "actual_over_expected": (w @ y) / (w @ p),
        }
        assert values(result, *expected, group=group) == pytest.approx([*expected.values()], rel=1e-10)


def test_intervals_are_those_of_delong_and_wilson():
    book, model, old = loans(1500, 2), loan_model(), loan_model(features=("age", "home"))
    result, y, p = tw.evaluate(model, book, "bad", baseline=old), book["bad"].to_numpy(), model.predict(book)
    covariance = delong(y, p, old.predict(book))
    assert result.get("auc").variance == pytest.approx(covariance[0, 0])
    assert result.get("gini_difference").variance == pytest.approx(4 * covariance @ [1, -1] @ [1, -1])
    assert result.get("actual")[1:] == pytest.approx(proportion_confint(y.sum(), len(y), method="wilson"))
    assert result.get("ks").value == pytest.approx(stats.ks_2samp(p[y == 1], p[y == 0]).statistic)
    gaps = -2 * np.log(np.where(y, p / old.predict(book), (1 - p) / (1 - old.predict(book))))
    paired = stats.norm.interval(0.95, gaps.mean(), stats.sem(gaps, ddof=0))
    assert result.get("deviance_difference")[1:] == pytest.approx(paired)


def test_weighted_intervals_are_as_wide_as_the_spread_over_samples():
    model, book = loan_model(), loans(120_000, 3).assign(part=np.arange(120_000) % 100)
    book["weight"] *= 1 + 2 * (book["bad"] == 0)
    result = tw.evaluate(model, book, "bad", sample_weight="weight", by=book["part"].astype(str))
    for measure in ("gini", "ks", "deviance", "actual", "actual_over_expected"):
        whole, parts = result.get(measure).value, np.array([result.get(measure, g) for g in result.groups[1:]])
        assert np.mean((parts[:, 1] <= whole) & (whole <= parts[:, 2])) >= 0.88, measure
        assert 0.75 < np.mean(parts[:, 2] - parts[:, 1]) / (3.92 * parts[:, 0].std()) < 1.4, measure


@WEIGHTS
def test_rates(weight):
    book, model = policies(8000, 1), tariff()
    result = tw.evaluate(model, book, "claims", exposure="years", sample_weight=weight)
    y, rate, w = book["claims"], model.predict(book), book.get(weight, np.ones(len(book)))
    # The Lorenz curve is the ROC curve of the claims against the exposure.
    area = metrics.roc_auc_score(
        np.repeat([1, 0], len(y)), np.tile(rate, 2), sample_weight=[*w * y, *w * book["years"]]
    )
    expected = {
        "gini": 2 * area - 1,
        "deviance": metrics.mean_poisson_deviance(y, rate * book["years"], sample_weight=w),
        "deviance_explained": metrics.d2_tweedie_score(
            y / book["years"], rate, sample_weight=w * book["years"], power=1
        ),
        "actual_over_expected": (w @ y) / (w @ (rate * book["years"])),
    }
    assert values(result, *expected) == pytest.approx([*expected.values()], rel=1e-9)


def test_counts_get_the_exact_poisson_interval_and_test_and_young_drivers_their_own_bands():
    book, model = policies(8000, 1), tariff()
    book["claims"] = book["claims"].clip(0, 1)  # they then vary less than a Poisson's, whose variance is used
    result = tw.evaluate(model, book, "claims", exposure="years")
    seen, due = book["claims"].sum(), model.predict(book, exposure=book["years"]).sum()
    assert result.get("actual_over_expected")[1:] == pytest.approx(confint_poisson(seen, due, "exact-c"))
    [band] = result.rows("calibration", feature="area", band="D")
    rows = book[book["area"] == "D"]
    exact = poisson_test(rows["claims"].sum(), model.predict(rows, exposure=rows["years"]).sum(), 1, "exact-c")
    assert band["p_value"] == pytest.approx(exact.pvalue)
    X, rules = book[["age"]], tw.Rules(max_bands=3, min_band_share=0.2)
    coarse = tw.TableRegressor("poisson", rules=rules, n_jobs=1).fit(X, book["claims"], exposure=book["years"])
    bands = tw.evaluate(coarse, book, "claims", exposure="years").rows("calibration", by="band with tails")
    assert bands[0]["band"].startswith("up to") and bands[0]["share"] < 0.02
    youngest = book[book["age"] <= int(bands[0]["band"].split()[-1])]
    assert bands[0]["actual"] == pytest.approx(youngest["claims"].sum() / youngest["years"].sum())


def test_the_calibration_test_is_hosmer_and_lemeshows():
    book, model = loans(4000, 4), loan_model()
    result, order = tw.evaluate(model, book, "bad"), np.argsort(model.predict(book))
    ends = np.cumsum([band["rows"] for band in result.rows("calibration", by="decile")])
    tie_ends = np.cumsum(np.unique(model.predict(book), return_counts=True)[1])  # equal scores stay in one decile
    assert ends.tolist() == [tie_ends[tie_ends <= tenth].max() for tenth in range(400, 4001, 400)]
    bands = zip(
        *(np.split(part[order], ends[:-1]) for part in (book["bad"].to_numpy(), model.predict(book))), strict=True
    )
    statistic = sum((y - p).sum() ** 2 / (p @ (1 - p)) for y, p in bands)
    assert result.get("calibration_p_value").value == pytest.approx(stats.chi2.sf(statistic, 10))


@WEIGHTS
def test_amounts_and_several_classes(weight):
    book = loans(2000, 5)
    X, w = book[["age", "arrears"]], book.get(weight)
    model = tw.compile(LinearRegression().fit(X[:500], book["balance"][:500]), X)
    y, p = book["balance"], model.predict(X)
    scores = (metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error)
    found = values(tw.evaluate(model, book, y, sample_weight=w), "r_squared", "rmse", "mean_absolute_error")
    assert found == pytest.approx([score(y, p, sample_weight=w) for score in scores])
    fitted, y = tw.TableClassifier(n_estimators=10, n_jobs=1).fit(X, book["home"]), book["home"]
    p, found = (
        fitted.predict_proba(X),
        values(tw.evaluate(fitted, X, y, sample_weight=w), "auc", "log_loss", "accuracy"),
    )
    area = metrics.roc_auc_score(y, p, multi_class="ovr", sample_weight=w)
    assert found == pytest.approx([area, metrics.log_loss(y, p, sample_weight=w), fitted.score(X, y, w)])


def test_psi_of_each_feature_is_that_of_optbinning():
    old, new, names = loans(6000, 0), loans(5000, 6).query("age < 60 or balance > 4000"), ["age", "balance"]
    card = Scorecard(BinningProcess(names, max_n_bins=6), LogisticRegression()).fit(old[names], old["bad"])
    monitor = ScorecardMonitoring(card).fit(new[names], new["bad"], old[names], old["bad"])
    found = {row["feature"]: row["psi"] for row in tw.evaluate(tw.compile(card, old[names]), new).rows("drift")}
    assert found == pytest.approx(monitor.psi_variable_table().set_index("Variable")["PSI"].to_dict())


@WEIGHTS
def test_psi_of_the_score_needs_only_the_saved_model_and_shifts_add_up(tmp_path, weight):
    old, new = loans(6000, 0), loans(5000, 6).query("age < 55")
    fitted = tw.TableClassifier(max_interaction_order=1, n_jobs=1).fit(old[FEATURES], old["bad"])
    (card := tw.scorecard(fitted, old)).save(tmp_path / "card.json")
    result, edges = tw.evaluate(tmp_path / "card.json", new, sample_weight=weight), card.score_spread.edges
    before, after = (
        np.bincount(np.digitize(card.predict_raw(rows), edges), w) for rows, w in ((old, None), (new, new.get(weight)))
    )
    assert np.abs(before / len(old) - 0.1).max() < 0.01
    assert result.get("psi").value == pytest.approx(stats.entropy(before, after) + stats.entropy(after, before), 1e-6)
    moved = np.average(card.points(new), weights=new.get(weight)) - card.points(old).mean()
    assert sum(row["points"] for row in result.rows("drift")) == pytest.approx(moved)
    assert tw.evaluate(tw.calibrate(card, old, mean=0.02), old).get("psi").value < 1e-6
    assert tw.evaluate(card, new, reference=new).get("psi").value < 1e-12


def test_a_linear_term_drifts_though_it_has_no_bins():
    old, new, names = loans(3000, 0), loans(3000, 7), ["age", "arrears"]
    model = tw.compile(LogisticRegression().fit(old[names], old["bad"]), old[names])
    assert tw.evaluate(model, new, "bad").alerts == []
    result = tw.evaluate(model, new := new.assign(age=new["age"] + 10))
    assert any("'age' has shifted" in alert for alert in result.alerts)
    moved = model.predict_raw(new).mean() - model.predict_raw(old).mean()
    assert sum(row["shift"] for row in result.rows("drift")) == pytest.approx(moved)


def test_rows_with_no_outcome_count_for_stability_alone():
    book, model = loans(3000, 8), loan_model()
    early = book["date"].dt.month < 10
    result = tw.evaluate(model, book, book["bad"].where(early), by="date", period="quarter")
    assert result.groups == ["all", "2024-Q1", "2024-Q2", "2024-Q3", "2024-Q4"]
    assert result.get("gini") == pytest.approx(tw.evaluate(model, book[early], "bad").get("gini"))
    assert result.get("psi") == pytest.approx(tw.evaluate(model, book).get("psi"))
    assert np.isnan(result.get("gini", "2024-Q4").value) and result.get("psi", "2024-Q4").value > 0


def test_of_two_named_classes_the_rarer_is_bad():
    book = loans(2000, 9)
    y = pd.Series(np.where(book["bad"], "bad", "good"))
    fitted = tw.TableClassifier(n_estimators=20, n_jobs=1).fit(book[FEATURES], y)
    assert values(tw.evaluate(fitted, book, y), "actual") == pytest.approx([book["bad"].mean()])
    assert values(tw.evaluate(fitted, book, y, bad_class="good"), "actual") == pytest.approx([1 - book["bad"].mean()])


@given(st.integers(0, 1000), st.integers(1, 5), st.sampled_from([8, 50, 1000]))
def test_cells_do_not_depend_on_the_batches(seed, n_batches, most):
    rng = np.random.default_rng(seed)
    groups, scores, ones = rng.integers(0, 2, 300, np.int32), 9 + rng.normal(size=300).round(3), np.ones((300, 1))
    scores *= rng.choice([-1, 1])
    first, *rest = (
        Cells.of(groups[k::n_batches], scores[k::n_batches], ones[k::n_batches], most) for k in range(n_batches)
    )
    whole, added = Cells.of(groups, scores, ones, most), sum(rest, first)
    assert len(whole.scores) <= most and np.array_equal(whole.scores, added.scores)
    assert np.array_equal(whole.sums, added.sums)
    least, sums = whole.pooled().within(0)
    assert np.cumsum(sums[::-1])[::-1].tolist() == [(scores >= cut).sum() for cut in least]


@pytest.mark.parametrize("kind", [("identity", 1), ("logit", 1), ("log", 1), ("softmax", 3), ("step", 1)])
@pytest.mark.parametrize("seed", range(3))
def test_any_model_is_measured_and_no_figure_stands_for_under_ten_rows(kind, seed):
    model, rng = random_model(seed, *kind, slopes=seed == 1), np.random.default_rng(seed)
    X, y = random_rows(model.features, 150, seed), rng.choice(model.record.classes or (0, 1), 150)
    by = np.repeat(["large", "small", "Jane Doe", "Roe"], [129, 12, 5, 4])
    result = tw.evaluate(model, X, y, by=by, baseline=None if kind[1] > 1 else rng.random(150))
    assert result.groups == ["all", "large", "small"] and "Jane" not in str(result.tables)
    for table in (table for table in result.tables.values() if "rows" in table.column_names):
        assert not [rows for rows in table["rows"].drop_null().to_pylist() if 0 < rows < 10]


def test_grouped_rows_give_the_figures_and_alerts_of_the_rows_that_they_count():
    book = loans(3000, 1)
    book = book.assign(age=book.age // 20 * 20, balance=0.0, bad=book.bad.to_numpy()[::-1])[[*FEATURES, "bad", "sex"]]
    options = {"target": "bad", "by": "sex", "baseline": loan_model(2000)}
    due = tw.evaluate(loan_model(), book, **options)
    found = tw.evaluate(loan_model(), book.value_counts().reset_index(), sample_weight="count", **options)
    pd.testing.assert_frame_equal(found.measures.to_pandas(), due.measures.to_pandas())
    assert found.alerts == due.alerts != []
    sampled = tw.evaluate(loan_model(), book, target="bad", sample_weight=np.where(book.bad, 1, 10))
    assert sampled.get("rows").value == 3000
