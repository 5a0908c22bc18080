from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, naive_sums, random_model, random_rows, random_tree
from tablewright.algebra.ensemble import Ensemble, Member
from tablewright.algebra.lowering import lower
from tablewright.algebra.rebinning import drop_unused_cuts, rebin
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.tables import Channel, TreeTable
from tablewright_runtime.validation import validate


def ensemble_of(seed, **settings):
    model = random_model(seed, n_grids=0, **settings)
    members = tuple(Member(table) for table in model.sums.tables)
    return Ensemble(model.features, model.sums.intercept, members, model.link, model.record)


@given(
    seed=st.integers(0, 10_000),
    depth=st.integers(0, 7),
    budget=st.sampled_from([32, 100, 4096]),
    grid_order=st.integers(1, 6),
    n_outputs=st.sampled_from([1, 3]),
    slopes=st.booleans(),
)
def test_lowering_is_exact_and_within_the_budget(seed, depth, budget, grid_order, n_outputs, slopes):
    ensemble = ensemble_of(seed, n_trees=15, depth=depth, n_outputs=n_outputs, slopes=slopes)
    model = lower(ensemble, budget, grid_order)
    validate(model)
    rows = random_rows(model.features, 60, seed)
    assert_agree(model.predict_raw(rows).reshape(60, -1), naive_sums(ensemble.features, ensemble.sums, rows))
    assert all(table.cells <= budget or len(table.features) == 1 for table in model.tables)


def test_shallow_trees_become_one_grid_for_each_set_of_path_features():
    ensemble = ensemble_of(1, n_trees=40, depth=2)
    model = lower(ensemble)
    path_sets = {
        tuple(ensemble.features[column].name for column in sorted(box))
        for member in ensemble.members
        for _, box in member.table.tree.boxes(ensemble.features)
    }
    assert sorted(table.features for table in model.tables) == sorted(path_sets)
    assert {table.kind for table in model.tables} == {"grid"}
    assert "everything fitted" in model.summary()


def test_deep_trees_stay_trees():
    ensemble = ensemble_of(2, n_trees=20, depth=7)
    assert lower(ensemble).sums.cells <= 1.5 * ensemble.sums.cells


def test_summary_says_what_a_tight_budget_did():
    summary = lower(ensemble_of(3, n_trees=60, depth=3), 7, grid_order=3).summary()
    for effect in ("Budget of 7 cells", "kept out of grids", "cut into several tables"):
        assert effect in summary


def test_a_one_feature_table_is_exempt_from_the_budget():
    ensemble = ensemble_of(4, n_trees=0)
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, ensemble.features, 4, columns=[1]) for _ in range(10)]
    members = tuple(Member(TreeTable(t, (Channel(0),), rng.normal(size=(t.n_leaves, 1)))) for t in trees)
    (table,) = lower(replace(ensemble, members=members), 2).tables
    assert table.features == ("net income",)
    assert table.cells > 20


@pytest.mark.parametrize("budget", [0, -1, 2.5, "many", None, 3])
def test_an_impossible_budget_is_refused(budget):
    with pytest.raises(tw.TablewrightError, match="max_table_cells"):
        lower(ensemble_of(5, n_trees=5, depth=6), budget)


@given(st.integers(0, 10_000))
def test_rebinning_keeps_the_function(seed):
    model = random_model(seed)
    rows = random_rows(model.features, 200, seed)
    compact = drop_unused_cuts(model)
    validate(compact)
    assert compact.features[1].n_bins < model.features[1].n_bins
    assert_agree(compact.predict(rows), model.predict(rows))
    finer = tuple(
        replace(f, cuts=np.union1d(f.cuts, [-9.0, 5.0])) if isinstance(f, NumericFeature) else f for f in model.features
    )
    assert_agree(naive_sums(finer, rebin(model.sums, model.features, finer), rows)[:, 0], model.predict(rows))


def test_summary_of_a_natively_trained_model_states_the_budget():
    X = np.random.default_rng(0).normal(size=(600, 2))
    model = tw.TableRegressor(n_estimators=30, max_table_cells=50, n_jobs=1).fit(X, X[:, 0] * X[:, 1]).model_
    most = max(table.cells for table in model.tables if len(table.features) == 2)
    assert (
        most <= 50 and f"Budget of 50 cells per table: the largest on several features has {most}." in model.summary()
    )
