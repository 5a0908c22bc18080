"""Data as it really comes: repeated, grouped, tiny, wild, and with meaningless labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss

import tablewright as tw
from tablewright.data.objective_choice import choose_objective
from tablewright.data.objectives import Objective
from tablewright.data.observations import observations
from tablewright.data.outliers import is_coded
from tablewright.data.samples import Sample, numbered

every_engine = pytest.mark.parametrize("engine", ["native", "xgboost", "lightgbm"])


def classifier(engine="native"):
    return tw.TableClassifier(engine=engine, n_jobs=1)


def regressor(engine, objective="squared_error"):
    return tw.TableRegressor(objective, engine=engine, n_jobs=1)


def applicants(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, rng.binomial(1, expit(X[:, 0] - 1))


def banded(n, shape=(4, 3, 3)):
    rng = np.random.default_rng(0)
    X = rng.integers(shape, size=(n, len(shape))).astype(float)
    risk = expit(0.5 * X[:, 0] - 0.4 * X[:, 1] - 1.5)
    return X, rng.binomial(1, risk), risk


def n_observations(X, y, weights=None):
    objective = Objective("logistic")
    return len(observations(Sample.checked(X, y * 1.0, weights, None, objective), objective, 0)[0])


@every_engine
def test_copies_give_the_model_that_weights_do(engine):
    X, y = applicants(600)
    counts = np.where(y, 4, 1) + (X[:, 1] > 1)
    copied = classifier(engine).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_array_equal(copied.predict_proba(X), classifier(engine).fit(X, y, counts).predict_proba(X))


@every_engine
def test_grouped_rows_give_the_model_that_their_rows_do(engine):
    X, y, risk = banded(20_000)
    cells, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    predicted = classifier(engine).fit(cells[:, :-1], cells[:, -1], counts).model_.predict(X)
    np.testing.assert_array_equal(predicted, classifier(engine).fit(X, y).model_.predict(X))
    assert np.abs(predicted - risk).mean() < 0.015


@pytest.mark.parametrize("shape", [(4, 3, 3), (6, 5, 5, 4, 4)])
def test_counts_are_told_from_copies_and_from_sampling_weights(shape):
    X, y, _ = banded(3000, shape)
    cells, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    oversampled = np.where(y, 5, 2)
    assert n_observations(X, y) == 3000
    assert n_observations(cells[:, :-1], cells[:, -1], counts / 3000) == 3000
    assert n_observations(X.repeat(oversampled, axis=0), y.repeat(oversampled)) == 3000
    assert 2000 < n_observations(X, y, np.random.default_rng(1).integers(5000, 20_000, 3000)) < 3500


@pytest.mark.parametrize("shape", [(2,), (3, 2), (150,), (12, 10, 8, 5)])
def test_sampling_weights_never_make_more_events_than_there_are_rows_with_one(shape):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(shape, size=(3000, len(shape))).astype(float), rng.binomial(1, 0.1, 3000) * 1.0
        found = observations(Sample(X, y, rng.lognormal(0, 1, 3000), None), Objective("logistic"), 0)[0]
        assert 0 < found.y.sum() <= y.sum() and len(found) <= len(y)


def test_one_clash_does_not_turn_amounts_into_counts():
    X, y = applicants(100)
    X[1], y[:2] = X[0], (0, 1)
    assert n_observations(X, y, np.random.default_rng(1).integers(5000, 20_000, 100)) <= 102


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(1, 300), st.integers(1, 40), st.sampled_from(["poisson", "tweedie"]))
def test_observations_keep_every_total(seed, n_rows, n_levels, name):
    rng = np.random.default_rng(seed)
    X, exposure = rng.integers(n_levels, size=(n_rows, 2)) * 1.0, rng.choice([0.5, 1, 30], n_rows)
    sample = Sample(X, rng.poisson(exposure) * 1.0, rng.choice([1.0, 2.0, 7.0], n_rows), exposure)
    found, origins = observations(sample, Objective(name), seed)
    np.testing.assert_array_equal(found.rows, X[origins])
    assert found.amounts.sum() == pytest.approx(sample.amounts.sum())
    assert found.weights @ found.y == pytest.approx(sample.weights @ sample.y)


@every_engine
def test_a_few_cells_of_claims_and_exposure(engine):
    rates, exposure = np.array([0.05, 0.2, 0.1, 0.07]), np.array([9000.0, 2500.0, 14_000.5, 30_000.0])
    X = {"region": list("abcd")}
    fitted = regressor(engine, "poisson").fit(X, np.rint(rates * exposure), exposure=exposure)
    assert fitted.predict(X) == pytest.approx(rates, rel=0.06)


def monthly_rows():
    X, y = applicants(400)
    ids = np.arange(400).repeat(6)
    return X[ids] + np.random.default_rng(1).normal(0, 0.01, (len(ids), 5)), y[ids], ids


@every_engine
def test_a_customers_rows_are_held_out_together(engine):
    (X, y, ids), (new_X, new_y) = monthly_rows(), applicants(4000, 2)
    fitted = classifier(engine).fit(X, y, groups=[f"c{number}" for number in ids])
    assert log_loss(new_y, fitted.predict_proba(new_X)) < 0.95 * log_loss(new_y, np.full(4000, y.mean()))


def test_comparison_is_not_flattered_by_copies_or_customers():
    X, y, ids = monthly_rows()
    copies = X[ids * 6]
    for rows, group_by in ((X, ids), (copies, None)):
        compared = tw.compare_interactions(classifier(), rows, y, cv=2, group_by=group_by)
        assert 0.45 < compared["unconstrained"].loss < 0.65


def test_directrs_is_not_flattered_by_copies():
    X, y = applicants(1500)
    base = classifier("lightgbm").fit(X, y)
    once, often = (tw.DirectRS(base).fit(np.tile(X, (times, 1)), np.tile(y, times)) for times in (1, 4))
    assert often.summary() == once.summary()


@pytest.mark.parametrize(("groups", "message"), [([1, 2], "each of the 50 rows"), ([7] * 50, "one id for all")])
def test_groups_that_cannot_be_used(groups, message):
    with pytest.raises(tw.TablewrightError, match=message):
        classifier().fit(*applicants(50), groups=groups)


@every_engine
def test_a_few_rows_beat_a_constant_or_stay_near_one(engine):
    X = np.random.default_rng(0).normal(size=(2050, 6))
    for slope, most in ((0, 1.03), (2, 0.7)):
        ratios = []
        for seed in range(4):
            y = slope * X[:, seed] + np.random.default_rng(seed + 1).normal(size=len(X))
            errors = regressor(engine).fit(X[:50], y[:50]).predict(X[50:]) - y[50:]
            ratios.append(np.mean(errors**2) / np.mean((y[:50].mean() - y[50:]) ** 2))
        assert np.mean(ratios) < most


@every_engine
@pytest.mark.parametrize("wild", [-1e4, 1e12])
def test_wild_targets_leave_the_rest_alone(engine, wild):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = np.where(np.arange(4000) < 2, wild, 2 * X[:, 0] + rng.normal(size=4000))
    fitted = regressor(engine).fit(X, y)
    assert np.median(np.abs(fitted.predict(X) - 2 * X[:, 0])) < 0.3
    assert fitted.model_.record.settings["capped_targets"] == 2


@pytest.mark.parametrize(
    ("objective", "rules", "code"), [("squared_error", None, -9999), ("poisson", "tariff", 999_999)]
)
def test_targets_that_are_codes_for_unknown_are_left_out(objective, rules, code):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = np.where(np.arange(2000) < 60, code, rng.poisson(np.exp(X[:, 0] / 2)))
    with pytest.warns(UserWarning, match=f"{code} in 60 rows"):
        found = tw.TableRegressor(objective, rules=rules).fit(X, y).predict(X)
    np.testing.assert_array_equal(found, tw.TableRegressor(objective, rules=rules).fit(X[60:], y[60:]).predict(X))
    assert choose_objective(y.astype(float), False) == choose_objective(y[60:].astype(float), False)
    assert not is_coded(np.append(rng.uniform(0, 5000, 100), [9999] * 20)).any()  # a price, or a limit


@every_engine
def test_many_labels_are_used_only_if_they_tell_something(engine):
    rng = np.random.default_rng(0)
    x, noise, branch = rng.normal(size=6000), rng.integers(1500, size=6000), rng.integers(150, size=6000)
    X = pd.DataFrame({"x": x, "noise": noise.astype(str), "branch": branch.astype(str)})
    # The branch's effect shows only once that of x is gone.
    y = 10 * np.sign(x) + rng.normal(0, 0.7, 150)[branch] + rng.normal(size=6000)
    model = regressor(engine).set_params(n_estimators=100).fit(X, y).model_
    assert {name for table in model.tables for name in table.features} == {"x", "branch"}


@every_engine
@pytest.mark.parametrize("objective", ["poisson", "gamma", "tweedie"])
def test_a_rate_with_its_exposure_as_weight_is_the_same_model_and_has_the_total(engine, objective):
    rng = np.random.default_rng(0)
    X, exposure, weights = rng.normal(size=(3000, 3)), rng.uniform(0.02, 1, 3000), rng.uniform(1, 3, 3000)
    y = exposure**0.3 * np.exp(0.5 * X[:, 0] + rng.normal(size=3000))
    predicted = regressor(engine, objective).fit(X, y, weights, exposure).predict(X, exposure)
    assert weights @ predicted == pytest.approx(weights @ y, rel=1e-5)
    if objective != "poisson":
        rates = regressor(engine, objective).fit(X, y / exposure, weights * exposure).predict(X)
        np.testing.assert_allclose(rates * exposure, predicted, rtol=1e-6)


@every_engine
@pytest.mark.parametrize("n_classes", [2, 4])
def test_each_class_has_its_total(engine, n_classes):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(1500, 3)), rng.uniform(0.1, 5, 1500)
    y = np.digitize(X[:, 0] + rng.normal(size=1500), [2.5, 0, -1][: n_classes - 1][::-1])
    shares = classifier(engine).fit(X, y, weights).predict_proba(X)
    assert weights @ shares == pytest.approx(np.bincount(y, weights), rel=1e-5)


@given(st.lists(st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1), max_size=60))
def test_keys_are_numbered_as_they_first_appear(keys):
    distinct = list(dict.fromkeys(keys))
    first, numbers = numbered(np.array(keys, np.int64))
    assert first.tolist() == [keys.index(key) for key in distinct]
    assert numbers.tolist() == [distinct.index(key) for key in keys]


def test_rows_held_in_columns_give_the_same_observations():
    rng, objective = np.random.default_rng(0), Objective("logistic")
    X, y = rng.integers(4, size=(3000, 4)) * 1.0, rng.integers(2, size=3000) * 1.0
    for rows in (X, rng.normal(size=(1000, 4)).repeat(3, axis=0)):
        (by_row, origins), (by_column, same) = (
            observations(Sample.checked(np.array(rows, order=order), y, None, None, objective), objective, 0)
            for order in "CF"
        )
        np.testing.assert_equal(vars(by_row), vars(by_column))
        np.testing.assert_equal(origins, same)
        np.testing.assert_equal(by_column.rows, rows[origins])
