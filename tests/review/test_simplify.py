from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import tablewright as tw
from report_pages import report_of
from synthetic_models import random_model, random_rows
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

FIXTURES = Path(__file__).parents[2] / "fixtures"


def fixture_rows(name, key, target):
    X = pd.read_csv(FIXTURES / name).drop(columns=key)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X, X.pop(target).to_numpy()


@pytest.fixture(scope="module")
def loans():
    X, y = fixture_rows("loan_book.csv", "id", "default")
    source = xgboost.XGBClassifier(n_jobs=1, enable_categorical=True, monotone_constraints={"income": -1})
    parent = tw.compile(source.fit(X[:2000], y[:2000]), monotone_constraints={"income": -1})
    return parent, X[:2000], (X[2000:], y[2000:])


@pytest.fixture(scope="module")
def simple(loans):
    parent, X, held_out = loans
    return tw.simplify(parent, X, max_cells=300, held_out=held_out)


def test_a_deep_import_becomes_small_grids_that_predict_as_well(loans, simple, tmp_path):
    parent, _, (X, y) = loans
    assert {table.kind for table in simple.tables} == {"grid"}
    assert max(len(table.features) for table in simple.tables) == 2 and 270 < simple.sums.cells <= 300
    before, after = (metrics.log_loss(y, model.predict(X)) for model in (parent, simple))
    assert after < 1.02 * before
    stated = simple.record.settings
    assert (stated["simplify_parent_loss"], stated["simplify_loss"]) == pytest.approx((before, after))
    assert stated["simplify_r_squared"] == pytest.approx(metrics.r2_score(parent.predict_raw(X), simple.predict_raw(X)))
    tw.export_onnx(simple, tmp_path / "model.onnx", outputs=["prediction", "contributions"])
    assert tw.verify(simple, tmp_path / "model.onnx", X).passed


def test_the_plan_is_filed_within_its_cells_and_shows_main_effects(simple):
    bands, view = tw.bands(simple).to_pandas(), tw.anova(simple)
    assert len(bands) <= 300
    for name in (table.features[0] for table in simple.tables if len(table.features) == 1):
        shown = bands[bands.table == name].value.to_numpy()
        assert np.isclose(view.term(name).values, shown).any(axis=1).all()


def test_it_is_marked_wherever_it_goes(loans, simple, tmp_path):
    simple.save(tmp_path / "model.json")
    loaded = tw.load(tmp_path / "model.json")
    assert loaded.record.approximation and loaded.record.parent == loans[0].hash
    assert f"approximation of model {loans[0].hash}" in loaded.summary()
    page = report_of(tmp_path, loaded)
    assert "On 2,000 held-out rows" in page.table("summary")["Approximation"][0]


def test_a_monotone_constraint_survives(loans, simple):
    assert simple.record.monotone == {"income": -1}
    scores = [simple.predict_raw(loans[1].assign(income=income)) for income in np.geomspace(5e3, 3e5, 40)]
    assert np.diff(scores, axis=0).max() <= 1e-12 and np.diff(scores, axis=0).min() < 0


def grid_model(tables, **record):
    features = tuple(NumericFeature(name, np.arange(1.0, 10)) for name in "abcd")
    levels = np.array([0, *range(10)], np.int32)
    grids = [
        GridTable(
            tuple(Axis(c, levels) for c in columns),
            (Channel(0),),
            np.fromfunction(rule, [10] * len(columns)).reshape(-1, 1) * 1.0,
        )
        for columns, rule in tables.items()
    ]
    return tw.Model(features, TableSum(np.ones(1), tuple(grids)), "identity", Record(objective="", source="", **record))


UNIFORM = np.random.default_rng(0).uniform(0, 10, (1000, 4))


def test_hidden_simple_structure_is_found():
    parent = grid_model({(0, 1, 2): lambda a, b, c: ((a > 3) ^ (b > 6)) + 2.0 * (c == 4)})
    simple = tw.simplify(parent, UNIFORM, max_cells=20)
    np.testing.assert_allclose(simple.predict(UNIFORM), parent.predict(UNIFORM), atol=1e-3)
    assert [table.features for table in simple.tables if len(table.features) > 1] == [("a", "b")]


def test_a_third_axis_is_used_only_when_allowed():
    parent = grid_model({(0, 1, 2): lambda a, b, c: (a > 3) * (b > 6) * (c > 4)})
    fits = [tw.simplify(parent, UNIFORM, order, 100).record.settings["simplify_r_squared"] for order in (1, 2, 3)]
    assert fits[0] < fits[1] < 0.95 < 0.999 < fits[2]


def test_allowed_interactions_are_kept():
    allowed = (("a", "b"), ("b", "c"), ("a", "c"))
    parent = grid_model(dict.fromkeys([(0, 1), (1, 2), (0, 2)], np.multiply), allowed_interactions=allowed)
    simple = tw.simplify(parent, UNIFORM, 3, 150)
    assert {table.features for table in simple.tables if len(table.features) > 1} == set(allowed)
    assert simple.record.allowed_interactions == allowed


def test_a_model_that_fits_keeps_its_scores_but_no_false_constraint():
    parent = grid_model({(0,): lambda a: a, (1,): lambda b: (b - 5) ** 2}, monotone={"a": 1, "b": 1})
    with pytest.warns(UserWarning, match="constraint on 'b' is dropped"):
        simple = tw.simplify(parent, UNIFORM)
    assert simple.record.monotone == {"a": 1}
    np.testing.assert_array_equal(simple.predict(UNIFORM), parent.predict(UNIFORM))


def test_the_target_only_measures_and_the_seed_decides():
    parent = grid_model({(0, 1): np.multiply})
    first, second = (tw.simplify(parent, UNIFORM, 2, 40, target=y) for y in (None, UNIFORM[:, 3]))
    np.testing.assert_array_equal(first.predict(UNIFORM), second.predict(UNIFORM))
    assert first.record.settings["simplify_held_out_rows"] == 200 and "simplify_loss" not in first.record.settings
    assert first.hash == tw.simplify(parent, UNIFORM, 2, 40).hash


def test_a_rate_keeps_its_exposure_and_its_total():
    X, y = fixture_rows("motor_policies.csv", "policy_id", "claims")
    exposure = X.pop("exposure").to_numpy()
    source = xgboost.XGBRegressor(n_estimators=30, objective="count:poisson", n_jobs=1, enable_categorical=True)
    parent = tw.compile(source.fit(X, y / exposure, sample_weight=exposure), trained_with="weight")
    simple = tw.simplify(
        parent, X[:5000], 1, 40, exposure=exposure[:5000], held_out=(X[5000:], y[5000:], None, exposure[5000:])
    )
    before, after = (model.predict(X[:5000]) @ exposure[:5000] for model in (parent, simple))
    assert after == pytest.approx(before, rel=1e-9)
    assert "mean poisson deviance" in simple.record.settings["approximation_cost"]


@settings(max_examples=12)
@given(
    st.integers(0, 1000),
    st.sampled_from([("identity", 1), ("logit", 1), ("log", 1), ("softmax", 3), ("softplus", 1), ("identity", 2)]),
    st.booleans(),
    st.integers(1, 3),
    st.sampled_from([1, 3, 17, 120]),
)
def test_the_limits_are_hard_for_any_model(tmp_path, seed, kind, slopes, max_order, max_cells):
    parent = random_model(seed, *kind, slopes=slopes)
    simple = tw.simplify(parent, random_rows(parent.features, 100, seed), max_order, max_cells)
    assert simple.sums.cells <= max_cells and not simple.sums.slopes
    assert all(table.kind == "grid" and len(table.features) <= max_order for table in simple.tables)
    simple.save(tmp_path / "model.json")
    assert np.isfinite(tw.load(tmp_path / "model.json").predict(random_rows(parent.features, 100, seed + 1))).all()


def test_a_slope_becomes_steps():
    slope = GridTable((Axis(0, np.array([0, 1], np.int32)),), (Channel(0, "slope", 0),), np.full((2, 1), 2.0))
    flat = grid_model({})
    features = (NumericFeature("a", clip=(0.0, 10.0)), *flat.features[1:])
    parent = replace(flat, features=features, sums=TableSum(np.zeros(1), (slope,)))
    assert np.abs(tw.simplify(parent, UNIFORM, 1, 50).predict(UNIFORM) - parent.predict(UNIFORM)).max() < 0.5


def test_coded_targets_are_left_out_of_a_plan_and_of_its_cost():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.uniform(0, 3, 2000)})
    y = rng.gamma(4, X["size"] + 1)
    parent, coded = tw.TableRegressor("gamma", rules="tariff").fit(X, y), np.where(np.arange(2000) < 200, 99999, y)
    with pytest.warns(UserWarning, match="99999 in 200 rows"):
        plan = tw.simplify(parent, X, rules="tariff", target=coded)
    clean = tw.simplify(parent, X[200:], rules="tariff", target=y[200:])
    np.testing.assert_allclose(plan.predict(X), clean.predict(X))
    assert plan.record.settings["simplify_loss"] == pytest.approx(clean.record.settings["simplify_loss"])


@pytest.mark.parametrize("rules", [None, "scorecard"])
def test_the_loss_of_a_cards_points_is_told(loans, rules):
    _, X, (new, y) = loans
    card = tw.scorecard(tw.TableClassifier(rules="scorecard").fit(new, y))
    with pytest.warns(UserWarning, match="no points or reasons"):
        assert tw.simplify(card, X, rules=rules).card is None


def test_bad_arguments_are_named():
    parent = grid_model({(0, 1): np.multiply})
    for options, message in [
        ({"data": None}, "data="),
        ({"data": UNIFORM[:5]}, "too few"),
        ({"max_order": 0}, "max_order=0"),
        ({"max_cells": 2.5}, "max_cells=2.5"),
        ({"held_out": UNIFORM[:100]}, "also in the data"),
    ]:
        with pytest.raises(tw.TablewrightError, match=message):
            tw.simplify(parent, **{"data": UNIFORM} | options)


def test_the_command(tmp_path, cli, loans):
    loans[0].save(path := tmp_path / "parent.json")
    rows = ("--data", FIXTURES / "loan_book.csv", "--target", "default")
    done = cli("simplify", path, *rows, "--max-order", 1, "--max-cells", 60, "-o", tmp_path / "simple.json")
    assert done.code == 0 and done.out.count("The log loss goes from") == 1
    assert tw.load(tmp_path / "simple.json").sums.cells <= 60
    assert cli("simplify", path, *rows, "-o", path).code == 1 and tw.load(path).hash == loans[0].hash
