import _thread
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, naive_sums, random_rows
from tablewright.data.binning import _roundest
from tablewright.monotone import check_monotone
from tablewright.train import native
from tablewright.train.histograms import LOW, Block, descend, fill_root, pack
from tablewright_runtime.validation import validate


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"age": rng.uniform(18, 80, 400), "debt": rng.normal(size=400), "home": rng.choice(list("xy"), 400)}
    )
    return X, np.exp(X.debt * (X.age > 40) + rng.normal(0, 0.3, 400))


def test_thousands_of_labels_with_rare_and_unseen_ones():
    rng = np.random.default_rng(1)
    codes, effects, x = (4000 * rng.random(12_000) ** 2).astype(int), rng.normal(size=4000), rng.normal(size=12_000)
    X = pd.DataFrame({"zip": codes.astype(str), "luck": rng.integers(0, 2000, 12_000).astype(str), "x": x})
    truth = effects[codes] + x
    fitted = tw.TableRegressor(n_jobs=1).fit(X[:10_000], (truth + rng.normal(size=12_000))[:10_000])
    # Ignoring the labels would give 1, and the best possible is 0.34.
    assert np.mean((fitted.predict(X[10_000:]) - truth[10_000:]) ** 2) < 0.65
    counts = X.zip[:10_000].value_counts()
    assert set(fitted.model_.features[0].labels) == set(counts.index[counts >= 2])
    unseen, rare = (fitted.predict(X.assign(zip=label)) for label in ("new", counts.index[-1]))
    assert unseen.tolist() == rare.tolist()
    assert np.mean(unseen - x) == pytest.approx(0, abs=0.1)


def test_values_that_training_never_saw_score_as_typical_ones():
    rng = np.random.default_rng(2)
    x, label = rng.uniform(0, 10, 900), rng.choice(["low", "middle", "top"], 900)
    y = x + 5.0 * (label == "top") - 5.0 * (label == "low") + rng.normal(0, 0.5, 900)
    fitted = tw.TableRegressor(n_jobs=1, special_values={"x": [-1]}).fit({"x": x, "label": label}, y)
    assert fitted.predict({"x": [np.nan, -1, 5, 5], "label": ["middle", "middle", "new", None]}) == pytest.approx(
        [5] * 4, abs=0.6
    )


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 5, 70, 200]), st.sampled_from(["squared_error", "tweedie"]))
def test_awkward_columns_give_a_valid_model(seed, n_rows, objective):
    rng = np.random.default_rng(seed)
    X = {
        "wild": rng.choice([np.nan, np.inf, -np.inf, -1.7e308, 1.7e308, 5e-324, 0.0, 1.0], n_rows),
        "coded": rng.choice([-9.0, 0.0, 1.0, 2.0, np.nan], n_rows),
        "only special": np.full(n_rows, -1.0),
        "constant": np.ones(n_rows),
        "empty": np.full(n_rows, np.nan),
        "text": rng.choice(np.array(["a", "b", "", None], dtype=object), n_rows),
        "id": np.arange(n_rows).astype(str),
    }
    y = rng.poisson(np.where(X["coded"] > 0, 3.0, 1.0) * np.where(X["text"] == "a", 4.0, 0.5)) * rng.choice([0, 1, 1e9])
    fitted = tw.TableRegressor(
        objective,
        n_jobs=1,
        n_estimators=40,
        special_values={"coded": [-9], "only special": [-1]},
        cut_points={"constant": [0, 5]},
        monotone_constraints={"coded": 1, "wild": -1, "only special": 1, "empty": 1},
    ).fit(X, y, rng.choice([1e-9, 1.0], n_rows))
    model = fitted.model_
    validate(model)
    rows = random_rows(model.features, 30)
    assert_agree(model.predict_raw(rows) / 1e9, naive_sums(model.features, model.sums, rows)[:, 0] / 1e9)
    assert all(verdict.proved for verdict in check_monotone(model))


@given(st.floats(allow_nan=False, allow_infinity=False), st.floats(allow_nan=False, allow_infinity=False))
def test_a_cut_parts_its_neighbours(first, second):
    low, high = sorted((first, second))
    assert low == high or low < _roundest(low, high) <= high


def test_cuts_are_round_numbers():
    assert [_roundest(*gap) for gap in ((1, 2), (17_950, 18_110), (0.1234, 0.1391))] == [1.5, 18_000, 0.13]


def test_histograms_agree_with_bincount():
    rng = np.random.default_rng(3)
    bins, starts = rng.integers(0, 5, (6, 3000)).astype(np.uint16), np.arange(0, 35, 5, dtype=np.int32)
    gradients, hessians, packed = rng.normal(size=3000), rng.uniform(size=3000), np.empty(3000, np.int64)
    gradient_unit, hessian_unit, _ = pack(gradients, hessians, packed)
    features, histograms = np.array([5, 0, 3, 1, 2], np.uint32), np.empty((4, 35), np.int64)
    leaves = rng.integers(0, 4, 3000).astype(np.uint8)
    fill_root(histograms[0], bins, starts, features, packed)
    descend(histograms, bins, starts, features, packed, leaves & 1, 0, 1, Block.blank())
    descend(histograms, bins, starts, features, packed, leaves, 1, 0, Block.blank())
    for feature in features:
        own, cells = histograms[:, starts[feature] : starts[feature + 1]].ravel(), 5 * leaves + bins[feature]
        np.testing.assert_allclose((own >> 32) * gradient_unit, np.bincount(cells, gradients), atol=1e-3)
        np.testing.assert_allclose((own & LOW) * hessian_unit, np.bincount(cells, hessians), atol=1e-3)


def test_the_seed_decides_the_model_and_the_threads_do_not(book):
    X, y = book
    one, two, other = (
        tw.TableClassifier(n_jobs=n_jobs, random_state=seed, n_estimators=60).fit(X, np.digitize(y, [0.8, 1.5])).model_
        for n_jobs, seed in ((1, 5), (2, 5), (1, 6))
    )
    assert one.hash == two.hash
    assert not np.array_equal(one.predict(X), other.predict(X))


def test_the_trees_and_the_tables_tell_the_same_story(book):
    X, y = book
    fitted = tw.TableRegressor("gamma", n_jobs=1).fit(X, y)
    ensemble = fitted.ensemble_
    trees = naive_sums(ensemble.features, ensemble.sums, {name: X[name][:100] for name in X})[:, 0]
    assert np.corrcoef(trees, fitted.model_.predict_raw(X[:100]))[0, 1] > 0.97
    assert set(fitted.model_.features[0].cuts) <= set(ensemble.features[0].cuts)


def test_a_poisson_model_predicts_the_training_total(book):
    X, rate = book
    exposure = np.linspace(0.1, 1, len(X))
    claims = np.random.default_rng(0).poisson(rate * exposure)
    fitted = tw.TableRegressor("poisson", n_jobs=1).fit(X, claims, exposure=exposure)
    assert fitted.predict(X, exposure).sum() == pytest.approx(claims.sum(), rel=1e-10)


def test_ctrl_c_stops_training_and_its_threads(book, monkeypatch, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    steps = []

    @contextmanager
    def interrupted(*_):
        yield lambda rounds: (steps.append(rounds), _thread.interrupt_main())

    monkeypatch.setattr(native, "progress", interrupted)
    estimator, threads = tw.TableRegressor(n_jobs=2, n_estimators=10**6, early_stopping=False), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(*book)
    assert (len(steps), threading.active_count()) == (1, threads)
    assert not hasattr(estimator, "model_")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"interaction_gain_hurdle": -1}, "interaction_gain_hurdle=-1.*0 or more"),
        ({"interaction_gain_hurdle": np.nan}, "interaction_gain_hurdle=nan"),
        ({"interaction_gain_hurdle": np.inf}, "interaction_gain_hurdle=inf"),
        ({"interaction_gain_hurdle_mode": "fixd"}, "'fixd'.*Did you mean 'fixed'"),
        ({"max_interaction_order": 0}, "max_interaction_order=0"),
        ({"max_depth": 2.5}, "max_depth=2.5"),
        ({"table_budget_cells": 0}, "table_budget_cells=0"),
        ({"table_budget_order_shrink": 0.5}, "table_budget_order_shrink=0.5"),
        ({"max_table_cells": 1}, "max_table_cells=1"),
        ({"learning_rate": 0}, "learning_rate=0"),
        ({"random_state": -1}, "random_state=-1"),
        ({"engine": "xgbost"}, "Did you mean 'xgboost'"),
        ({"engine_params": {"n_bag": 2}}, "Did you mean 'n_bags'"),
        ({"engine": "xgboost", "engine_params": {"interaction_constraints": ""}}, "estimator's own"),
        ({"engine": "xgboost", "engine_params": {"tree_method": "fast"}}, "XGBoost refused.*engine_params"),
        ({"objective": "poison"}, "Did you mean 'poisson'"),
        ({"objective": "logistic"}, "Use TableClassifier"),
        ({"objective": "tweedie", "tweedie_power": 2}, "tweedie_power=2"),
        ({"interaction_constraints": [["age", "dept"]]}, "'dept'.*Did you mean 'debt'"),
        ({"interaction_constraints": [["age", "debt"], ["age"]]}, "'age' is in two groups.*allowed_interactions"),
        ({"interaction_constraints": ["age", "debt"]}, "not a list of groups"),
        ({"engine": "lightgbm", "allowed_interactions": [[0, 99]]}, "index 99"),
        ({"monotone_constraints": {"home": 1}}, "'home' holds categories"),
        ({"monotone_constraints": {"age": 2}}, "direction 2"),
        ({"monotone_constraints": [1, 0]}, "each of the 3 features"),
        ({"special_values": {"Age": [1]}}, "Did you mean 'age'"),
        ({"special_values": {"home": [1]}}, "'home' is numeric, but row 0 holds"),
        ({"cut_points": {"age": [30, np.nan]}}, "'age'.*finite"),
        ({"categorical_features": ["age"], "cut_points": {"age": [1]}}, "'age' is in categorical_features"),
    ],
)
def test_bad_settings_name_the_value_and_the_remedy(settings, message, book):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.TableRegressor(**settings).fit(*book)


@pytest.mark.parametrize(
    ("estimator", "y", "extra", "message"),
    [
        (tw.TableRegressor("poisson"), [1, -2, 3], {}, "-2 in row 1.*no negative target"),
        (tw.TableRegressor("gamma"), [1, 0, 3], {}, "0 in row 1.*tweedie"),
        (tw.TableRegressor(), [1, None, 3], {}, "nan in row 1"),
        (tw.TableRegressor(), [1, 1e200, 3], {}, r"1e\+200 in row 1"),
        (tw.TableRegressor(), ["a", "b", "a"], {}, "TableClassifier"),
        (tw.TableRegressor(), [1, 2], {}, "2 values for 3 rows"),
        (tw.TableRegressor(), [1, 2, 3], {"exposure": [1, 1, 1]}, "Exposure needs the poisson"),
        (tw.TableRegressor(), [1, 2, 3], {"sample_weight": [1, -1, 1]}, "sample_weight is -1.0 in row 1"),
        (tw.TableRegressor("poisson"), [1, 2, 3], {"exposure": [1, 0, 1]}, "row 1. Its exposure is 0"),
        (tw.TableRegressor("poisson"), [1, 2, 3], {"exposure": 1, "eval_set": ([[1]], [1])}, "Give both one"),
        (tw.TableClassifier(), ["a", "a", "a"], {}, "only one class, 'a'"),
        (tw.TableClassifier(), ["a", "", "b"], {}, "missing.* row 1"),
        (tw.TableClassifier(), [0.5, 1, 2], {}, "TableRegressor"),
        (tw.TableClassifier(), [0, 1, 0], {"eval_set": [([[1]], [2])]}, "2 in row 0, which is not a class"),
        (tw.TableClassifier(monotone_constraints=[1]), [0, 1, 2], {}, "more than two classes"),
    ],
)
def test_bad_rows_name_the_value_and_the_remedy(estimator, y, extra, message):
    with pytest.raises(tw.TablewrightError, match=message):
        estimator.fit([[1], [2], [3]], y, **extra)
