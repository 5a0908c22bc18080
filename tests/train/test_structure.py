"""The native engine's rules, each on data with planted effects."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from tablewright import TableClassifier, TableRegressor, compare_interactions
from tablewright.monotone import check_monotone
from tablewright.train.splitting import TreeSettings, hurdle_gain


def planted(effect, n_rows=2000, n_features=5, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, n_features))
    return X, effect(*X.T) + rng.normal(0, noise, n_rows)


def additive(a, b, c, *_):
    return np.sin(3 * a) + b**2 + c


def with_pair(a, b, c, d, *_):
    return additive(a, b, c) + 3 * (a > 0) * d


def with_triple(a, b, c, *_):
    return 4.0 * ((a > 0) & (b > 0) & (c > 0))


def fit(data, **settings):
    return TableRegressor(n_jobs=1, **settings).fit(*data)


def interactions(fitted):
    return {table.features for table in fitted.model_.tables if len(table.features) > 1}


def orders(fitted):
    return np.array([member.table.tree.order for member in fitted.ensemble_.members])


def error(fitted, effect):
    X, y = planted(effect, n_features=fitted.n_features_in_, noise=0, seed=99)
    return np.mean((fitted.predict(X) - y) ** 2)


@pytest.mark.parametrize("mode", ["adaptive", "fixed"])
@pytest.mark.parametrize("seed", range(3))
def test_additive_data_gets_no_interaction(mode, seed):
    fitted = fit(planted(additive, seed=seed), interaction_gain_hurdle_mode=mode)
    assert interactions(fitted) == set()
    assert error(fitted, additive) < 0.02


@pytest.mark.parametrize("mode", ["adaptive", "fixed"])
def test_a_real_pair_is_found_and_no_other(mode):
    fitted = fit(planted(with_pair), interaction_gain_hurdle_mode=mode)
    assert interactions(fitted) == {("x0", "x3")}
    assert error(fitted, with_pair) < 0.06


@pytest.mark.parametrize("seed", range(3))
def test_a_real_pair_among_many_features_brings_no_false_ones(seed):
    assert interactions(fit(planted(with_pair, n_features=12, seed=seed))) == {("x0", "x3")}


def test_rare_events_on_additive_data_seldom_get_an_interaction():
    found = []
    for seed in range(12):
        X, effects = planted(additive, n_rows=3000, noise=0, seed=seed)
        y = np.random.default_rng(100 + seed).logistic(size=3000) < 1.5 * effects - 4
        found += interactions(TableClassifier(n_jobs=1).fit(X, y))
    assert len(found) <= 1


def test_a_trend_is_fitted_as_a_ramp_and_a_step_as_a_step():
    def ramp_and_step(a, b, *_):
        return 2 * a + 2 * (b > 0.3)

    fitted = fit(planted(ramp_and_step, n_rows=800))
    ramp = fitted.predict([[a, 0, 0, 0, 0] for a in np.linspace(-0.8, 0.8, 33)])
    assert np.abs(np.diff(ramp) - 0.1).max() < 0.2
    assert np.diff(fitted.predict([[0, b, 0, 0, 0] for b in (0.26, 0.34)])) > 1.7


def test_faint_pairs_that_buy_something_together_are_kept():
    def woven(*columns):
        return 0.25 * sum(a * b for a, b in combinations(columns, 2)) + sum(columns)

    fitted = fit(planted(woven, n_features=6))
    assert len({pair for pair in interactions(fitted) if len(pair) == 2}) == 15


def used(fitted):
    return {name for table in fitted.model_.tables for name in table.features}


@pytest.mark.parametrize("seed", range(3))
def test_noise_features_are_dropped_and_real_ones_kept(seed):
    fitted = fit(planted(additive, n_features=13, seed=seed), cut_points={"x12": [0.0]})
    assert {"x0", "x1", "x2", "x12"} <= used(fitted)
    assert len(used(fitted)) <= 7
    assert error(fitted, additive) < 0.02


def test_faint_effects_that_buy_something_together_are_kept():
    fitted = fit(planted(lambda *columns: 0.06 * sum(columns), n_rows=1000, n_features=20))
    assert len(used(fitted)) >= 18  # by chance, these rows show next to nothing of two


def test_features_that_stand_in_for_each_other_are_not_all_dropped():
    X, y = load_breast_cancer(return_X_y=True)
    losses = []
    for seed in range(5):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [455])
        fits = [
            model.fit(X[train], y[train]) for model in (TableClassifier(n_jobs=1), HistGradientBoostingClassifier())
        ]
        assert len(used(fits[0])) > 15
        losses.append([log_loss(y[test], fitted.predict_proba(X[test])) for fitted in fits])
    ours, peers = np.mean(losses, axis=0)
    assert ours < peers


def test_many_classes():
    def sectors(X):
        return (4 * (X[:, 0] + 1) // 2 * 3 + 3 * (X[:, 1] + 1) // 2).astype(int)

    X, new = np.random.default_rng(0).uniform(-1, 1, (2, 1200, 3))
    one, two = (TableClassifier(n_jobs=threads, n_estimators=40).fit(X, sectors(X)) for threads in (1, 2))
    assert len(one.classes_) == 12
    assert one.score(new, sectors(new)) > 0.95
    assert one.model_.hash == two.model_.hash


def test_a_pair_with_no_main_effects_is_found():
    def crossed(a, b, *_):
        return 2.0 * ((a > 0) ^ (b > 0))

    assert error(fit(planted(crossed, n_features=10)), crossed) < 0.08


def test_a_triple_needs_order_three():
    data = planted(with_triple)
    full, pairs, single = (fit(data, max_interaction_order=order) for order in (3, 2, 1))
    assert ("x0", "x1", "x2") in interactions(full)
    assert (orders(pairs).max(), orders(single).max()) == (2, 1)
    assert {len(features) for features in interactions(pairs)} == {2}
    assert interactions(single) == set()
    assert 2 * error(full, with_triple) < error(pairs, with_triple) < error(single, with_triple) / 2


def test_order_six():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (3000, 6)).astype(float)
    fitted = fit((X, 10 * X.prod(axis=1) + rng.normal(0, 0.1, 3000)), max_interaction_order=6, max_depth=6)
    assert max(map(len, interactions(fitted))) == 6
    assert fitted.predict([[1.0] * 6, [1.0] * 5 + [0.0]]) == pytest.approx([10, 0], abs=0.2)


def test_depth_sets_the_resolution():
    fitted = fit(planted(with_pair), max_depth=5, max_interaction_order=2, n_estimators=60)
    assert max(member.table.tree.depth for member in fitted.ensemble_.members) == 5
    assert orders(fitted).max() == 2


def test_trees_are_deeper_than_their_order_by_default():
    data = planted(bowed)
    usual, shallow = fit(data), fit(data, max_depth=3)
    assert max(member.table.tree.depth for member in usual.ensemble_.members) == 6
    assert orders(usual).max() == 3
    assert error(usual, bowed) < error(shallow, bowed)


def test_the_hurdle_holds_interactions_back_and_zero_turns_it_off():
    data = planted(additive)
    off, default, huge = (fit(data, interaction_gain_hurdle=hurdle, n_estimators=60) for hurdle in (0, 2, 1e9))
    assert (orders(off) == 3).all()
    assert (orders(default)[:20] == 1).all()
    assert (orders(huge) == 1).all()


def test_the_hurdle_decides_what_the_tables_hold():
    data = planted(with_pair)
    off, huge = (fit(data, interaction_gain_hurdle=hurdle, n_estimators=60) for hurdle in (0, 1e9))
    assert ("x0", "x3") in interactions(off)
    assert interactions(huge) == set()


def test_the_adaptive_hurdle_relaxes_and_the_fixed_one_does_not():
    data, settings = planted(with_pair), {"n_estimators": 100, "early_stopping": False}
    adaptive, fixed = (orders(fit(data, interaction_gain_hurdle_mode=m, **settings)) for m in ("adaptive", "fixed"))
    assert adaptive[-50:].mean() > fixed[-50:].mean() + 0.3
    assert adaptive[-50:].mean() > adaptive[:10].mean() + 0.3


@pytest.mark.parametrize(
    ("adaptive", "order", "faded", "expected"),
    [
        (False, 2, 0.0, 20.0),
        (False, 3, 0.0, 20.0),
        (False, 4, 0.0, 40.0),
        (True, 2, 1.0, 20.0),
        (True, 2, 0.0, 5.0),
        (True, 3, 1.0, 60.0),  # the second split's gain binds
        (True, 4, 1.0, 80.0),
    ],
)
def test_the_hurdle_schedule(adaptive, order, faded, expected):
    rules = TreeSettings(0, 1.5, 6, 2.0, adaptive, 1.0, 1.0, 1.0, 1.0)
    assert hurdle_gain(rules, order, faded, np.array([10.0, 30.0])) == expected


def test_a_smaller_budget_gives_smaller_tables_but_rejects_nothing():
    data = planted(with_pair)
    free, tight, least = (fit(data, table_budget_cells=budget) for budget in (None, 16, 1))
    assert largest_interaction(least) <= largest_interaction(tight) < largest_interaction(free)
    assert ("x0", "x3") in interactions(least)
    assert largest_interaction(least) > 1
    assert error(least, with_pair) < 0.1


def test_the_budget_shrinks_with_each_order_above_three():
    settings = {"max_interaction_order": 5, "max_depth": 5, "interaction_gain_hurdle": 0.02, "n_estimators": 100}
    settings["table_budget_cells"] = 10**10
    loose, strict = (fit(planted(with_pair), table_budget_order_shrink=shrink, **settings) for shrink in (1, 1e8))
    assert (orders(strict) > 3).mean() < (orders(loose) > 3).mean() / 2


@pytest.mark.parametrize("budget", [2, 4, 30])
def test_the_hard_budget_caps_every_interaction(budget):
    assert largest_interaction(fit(planted(with_pair), max_table_cells=budget, n_estimators=100)) <= budget


def bowed(a, b, c, d, *_):
    return 4 * np.maximum(a, b) + 3 * np.exp(c) * np.sin(3 * d) + 4 * (a > 0) * (c > 0) * d**2


@pytest.mark.parametrize("monotone", [None, {"x0": 1}])
def test_the_hard_budget_changes_only_the_layout(monotone):
    data, (X, _) = planted(bowed, n_rows=800), planted(bowed, seed=1)
    data[0][::9, 0] = X[::9, 0] = np.nan
    whole, *others = (
        fit(data, max_table_cells=budget, monotone_constraints=monotone, n_estimators=100) for budget in (10**6, 8, 30)
    )
    assert largest_interaction(whole) > 30
    for budget, fitted in zip((8, 30), others, strict=True):
        assert largest_interaction(fitted) <= budget
        assert fitted.predict(X) == pytest.approx(whole.predict(X), abs=1e-12)
        assert all(verdict.proved for verdict in check_monotone(fitted.model_))


def test_a_table_of_two_monotone_features_stops_growing_at_the_hard_budget():
    fitted = fit(planted(bowed, n_rows=800), max_table_cells=12, monotone_constraints={0: 1, 1: 1}, n_estimators=100)
    assert ("x0", "x1") in interactions(fitted)
    assert largest_interaction(fitted) <= 12
    assert [verdict.status for verdict in check_monotone(fitted.model_)] == ["proved"] * 2


def largest_interaction(fitted):
    return max((table.cells for table in fitted.model_.tables if len(table.features) > 1), default=0)


def test_importance_ranks_the_planted_features_first():
    fitted = fit(planted(additive))
    for kind in ("gain", "cover", "split"):
        shares = fitted.importance(kind)
        assert set(list(shares)[:3]) == {"x0", "x1", "x2"}
        assert sum(shares.values()) == pytest.approx(1)
    assert fitted.feature_importances_.argmax() == 0


def test_importance_describes_the_tables_and_not_the_forest():
    fitted = fit(planted(additive, n_features=13))
    assert len({c for member in fitted.ensemble_.members for c in member.table.columns}) > len(used(fitted))
    for kind in ("gain", "cover", "split"):
        assert {name for name, share in fitted.importance(kind).items() if share} == used(fitted)
    variances = np.array([0.5 - np.sin(6) / 12, 4 / 45, 1 / 3])  # of sin(3a), b squared and c
    assert fitted.feature_importances_[:3] == pytest.approx(variances / variances.sum(), abs=0.04)


def test_comparison_shows_what_the_pair_buys():
    X, y = planted(with_pair, n_rows=900)
    estimator = TableRegressor(n_jobs=1, n_estimators=150)
    result = compare_interactions(estimator, X, y, groups=[[0, 1], [2, 3, 4]], cv=2)
    assert [variant.name for variant in result.variants] == ["additive", "grouped", "unconstrained"]
    assert result["grouped"].loss == pytest.approx(result["additive"].loss, rel=0.1)
    assert result["unconstrained"].loss < 0.6 * result["additive"].loss
    assert result["unconstrained"].tables.mean() > result["additive"].tables.mean()
    assert str(result).splitlines()[0].split("  ")[-1] == "cells"
