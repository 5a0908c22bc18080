import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier

import tablewright as tw
from directrs_cases import boosted, case, problem
from synthetic_models import assert_agree
from tablewright.monotone import check_monotone

GROUPS = [["a", "c"], ["b", "idle", "kind"]]


@pytest.mark.parametrize("objective", ["squared_error", "logistic", "poisson"])
@pytest.mark.parametrize(("trees", "depth", "rate"), [(10, 3, 0.1), (50, 4, 0.1), (40, 6, 0.3)])
def test_a_base_that_fitted_noise_is_left_alone(objective, trees, depth, rate):
    # The base saw the held-out rows, so on them its lucky splits look worth pushing further.
    X, y = problem(objective, 2500)
    y = np.random.default_rng(0).permutation(y)
    base = boosted(X, y, objective, n_estimators=trees, max_depth=depth, learning_rate=rate)
    with pytest.warns(UserWarning, match="no clear gain on 500 checking rows, so the step is 0"):
        refiner = tw.DirectRS(base).fit(X, y)
    assert refiner.step_ == 0 and "kept as it is" in refiner.summary()
    assert_agree(refiner.model_.predict(X), tw.compile(base, X).predict(X))
    assert tw.DirectRS(base).fit(X[:1500], y[:1500], X[1500:], y[1500:]).step_ == 0


def test_validation_rows_that_disagree_give_a_step_of_zero():
    X, y, base = case()
    X_val, y_val = problem(seed=1)
    assert tw.DirectRS(base).fit(X, y, X_val, y_val).step_ > 0.5
    assert tw.DirectRS(base).fit(X, y, X_val, -y_val).step_ == 0


def test_a_step_of_zero_gives_its_reason_and_marks_the_slopes_as_unused():
    X, y, base = case()
    with pytest.warns(UserWarning, match="needs 30 checking rows and there are 20"):
        refiner = tw.DirectRS(base).fit(X[:100], y[:100])
    assert "the step is 0" in repr(refiner) and "slopes" not in refiner.model_.summary()
    with pytest.warns(UserWarning, match="turned down"):
        refiner.importance_global()
    assert_agree(refiner.explain_local(X[:9]).raw, refiner.base_model_.predict_raw(X[:9]))


@pytest.mark.filterwarnings("error:The base predicts")
@pytest.mark.parametrize(
    ("engine", "weighting"), [("xgboost", {"scale_pos_weight": 8}), ("lightgbm", {"is_unbalance": True})]
)
def test_recorded_class_weights_are_kept(engine, weighting):
    X, y = problem()
    y = y > 1.5
    settings = {"n_estimators": 40, "learning_rate": 0.2, "max_depth": 1, "early_stopping": False, "n_jobs": 1}
    base = tw.TableClassifier(engine=engine, engine_params=weighting, **settings).fit(X, y)
    refiner = tw.DirectRS(base).fit(X, y)
    weights = np.where(y, weighting.get("scale_pos_weight", (~y).sum() / y.sum()), 1)
    assert refiner.step_ > 0
    assert np.average(refiner.model_.predict(X) - y, weights=weights) == pytest.approx(0, abs=0.01)


@pytest.mark.filterwarnings("error:The base predicts")
def test_a_saved_model_keeps_its_class_weights(tmp_path):
    X, y = problem("logistic")
    boosted(X, y, "logistic", n_estimators=40, scale_pos_weight=8).save_model(tmp_path / "base.json")
    refiner = tw.DirectRS(tmp_path / "base.json").fit(X, y)
    assert refiner.step_ > 0
    assert np.average(refiner.model_.predict(X) - y, weights=1 + 7 * y) == pytest.approx(0, abs=0.01)


@pytest.mark.filterwarnings("error:The base predicts")
@pytest.mark.parametrize("objective", ["squared_error", "logistic", "softmax", "poisson"])
def test_forgotten_weights_are_pointed_out(objective):
    X, y = problem(objective)
    weights = np.where(y > 0, 8.0, 1.0)
    base = boosted(X, y, objective).fit(X, y, sample_weight=weights)
    tw.DirectRS(base).fit(X, y, sample_weight=weights)
    with pytest.warns(UserWarning, match="The base predicts"):
        tw.DirectRS(base).fit(X, y)


@pytest.mark.parametrize("engine", ["xgboost", "lightgbm"])
def test_an_outside_engine_keeps_its_tables_and_reports_the_budget_afresh(engine):
    X, y = problem()
    settings = {"n_estimators": 20, "learning_rate": 0.05, "max_depth": 2, "max_table_cells": 200, "n_jobs": 1}
    base = tw.TableRegressor(engine=engine, **settings).fit(X, y)
    path, every = (tw.DirectRS(base, slopes=slopes).fit(X, y).model_ for slopes in ("path", "all"))
    assert path.sums.slopes and sorted(path.tables) == sorted(base.model_.tables)
    assert np.square(path.predict(X) - y).mean() < 0.8 * np.square(base.predict(X) - y).mean()
    spread = len(every.tables) > len({table.features for table in every.tables})
    assert spread and "spread over several grids" in every.summary() and "slopes, on 'a'" in every.summary()


def test_an_outlier_scores_as_the_edge_of_the_training_range():
    X, y, base = case()
    model = tw.DirectRS(base, slopes="all").fit(X, y).model_
    for far, edge in [(np.inf, X["a"].max()), (1e300, X["a"].max()), (-1e300, X["a"].min())]:
        assert_agree(model.predict(X[:50].assign(a=far)), model.predict(X[:50].assign(a=edge)))


def test_special_codes_and_categories_have_no_slope():
    X, y = problem()
    X = X.assign(a=X["a"].mask(X.index % 7 == 0, -999), idle=X.index % 4)
    base = tw.TableRegressor(n_estimators=50, special_values={"a": [-999]}, categorical_features=["idle", "kind"])
    model = tw.DirectRS(base.set_params(n_jobs=1, random_state=0).fit(X, y), slopes="all").fit(X, y).model_
    assert {model.feature_names[column] for _, column in model.sums.slopes} == {"a", "b", "c"}
    assert model.features[0].clip[0] > -4


@pytest.mark.parametrize("slopes", ["path", "all", "global"])
@pytest.mark.parametrize("kind", ["recorded", "stated", "native"])
def test_a_monotone_feature_stays_monotone(kind, slopes, tmp_path):
    (X, y), rising, stated = problem(), {"monotone_constraints": {"b": 1}}, {}
    if kind == "native":
        base = tw.TableRegressor(n_estimators=30, n_jobs=1, random_state=0, **rising).fit(X, y)
    else:
        base = boosted(X, y, n_estimators=30, **rising)
    if kind == "stated":
        base.get_booster().save_model(tmp_path / "base.json")
        base, stated = tmp_path / "base.json", rising
    model = tw.DirectRS(base, slopes=slopes, **stated).fit(X, y).model_
    assert model.sums.slopes and model.record.monotone == {"b": 1}
    assert all(verdict.proved for verdict in check_monotone(model))
    curves = [model.predict_raw(X[:100].assign(b=value)) for value in np.linspace(-3, 3, 60)]
    assert np.diff(curves, axis=0).min() > -1e-12


def test_path_keeps_groups_apart_and_all_is_refused():
    X, y = problem()
    base = boosted(X, y, n_estimators=30, max_depth=3, interaction_constraints=GROUPS)
    model = tw.DirectRS(base).fit(X, y).model_
    first, second = X[:200], X[200:400].reset_index(drop=True)
    swapped = (own.assign(a=other["a"], c=other["c"]) for own, other in [(first, second), (second, first)])
    assert model.sums.slopes
    assert_agree(sum(map(model.predict_raw, swapped)), model.predict_raw(first) + model.predict_raw(second))
    limited = [tw.TableRegressor(n_estimators=100, n_jobs=1, max_interaction_order=order).fit(X, y) for order in (1, 2)]
    for constrained in (base, *limited):
        with pytest.raises(tw.TablewrightError, match="against the base's constraints"):
            tw.DirectRS(constrained, slopes="all").fit(X, y)


@pytest.mark.parametrize("slopes", ["path", "all", "global"])
def test_degenerate_data_gives_a_finite_model(slopes):
    X, y, base = case()
    stumps = boosted(X, np.ones(len(y)))
    for own, rows, targets in [
        (base, X[:1], y[:1]),
        (base, X[:10], y[:10]),
        (base, X.assign(a=1.0, b=np.nan), y),
        (base, X.assign(idle=np.where(X.index % 2, np.inf, X["idle"])), y),
        (stumps, X, np.ones(len(y))),
        (stumps, X, y),
    ]:
        assert np.isfinite(tw.DirectRS(own, slopes=slopes).fit(rows, targets).model_.predict(X)).all()


@pytest.mark.parametrize("objective", ["poisson", "gamma"])
def test_a_base_on_the_wrong_scale_does_not_overflow(objective):
    X, y, base = case(objective)
    for scale in (1e9, 1e-9):
        assert np.isfinite(tw.DirectRS(base).fit(X, y * scale).model_.predict_raw(X)).all()


def test_another_loss_is_used_only_when_it_is_named():
    X, y = problem()
    base = xgboost.XGBRegressor(objective="reg:absoluteerror", n_estimators=5, max_depth=2, enable_categorical=True)
    with pytest.raises(tw.TablewrightError, match="no loss for the objective 'reg:absoluteerror'"):
        tw.DirectRS(base.fit(X, y)).fit(X, y)
    assert tw.DirectRS(base, objective="squared_error").fit(X, y).step_ > 0


def test_bad_input_names_its_cause():
    X, y, base = case()
    forest = RandomForestClassifier(2, max_depth=2).fit(X[["a"]], y > 0)
    for call, message in [
        (lambda: tw.DirectRS(base, slopes="paths").fit(X, y), "Did you mean 'path'"),
        (lambda: tw.DirectRS(base, ridge_alpha=-1).fit(X, y), "ridge_alpha=-1"),
        (lambda: tw.DirectRS(base, ridge_alpha=np.nan).fit(X, y), "ridge_alpha=nan"),
        (lambda: tw.DirectRS(base, objective="poisson").fit(X, y), "does not suit"),
        (lambda: tw.DirectRS(base, ridge_alfa=1).fit(X, y), "Did you mean 'ridge_alpha'"),
        (lambda: tw.DirectRS(base).fit(X, y[:-1]), "2,999 values for 3,000 rows"),
        (lambda: tw.DirectRS(base).fit(X, np.where(y > 2, np.nan, y)), "finite number"),
        (lambda: tw.DirectRS(base).fit(X.drop(columns="a"), y), "no column 'a'"),
        (lambda: tw.DirectRS(base).fit(X[:0], y[:0]), "no rows"),
        (lambda: tw.DirectRS(base).fit(X, y, X), "y_val"),
        (lambda: tw.DirectRS(base).fit(X, y, y_val=y), "Pass it too"),
        (lambda: tw.DirectRS(base).fit(X, y, X[:500], y[:500]), "also in X"),
        (lambda: tw.DirectRS(base).fit(X, y, exposure=1.0), "log link"),
        (lambda: tw.DirectRS(case("poisson")[2], trained_with="weight").fit(X, y > 0), "trained with an exposure"),
        (lambda: tw.DirectRS(tw.TableRegressor()).fit(X, y), "not fitted"),
        (lambda: tw.DirectRS(forest).fit(X, y > 0), "averages probabilities"),
        (lambda: tw.DirectRS(base).model_, "not fitted"),
    ]:
        with pytest.raises(tw.TablewrightError, match=message):
            call()


def test_the_default_order_of_a_native_base_is_no_constraint():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    y = X.sum(axis=1) + X[:, 0] * X[:, 1] * (1 + X[:, 2]) + 0.3 * rng.normal(size=1500)
    base = tw.TableRegressor(n_jobs=1, n_estimators=80, engine_params={"max_bin": 8}).fit(X, y)
    assert max(len(table.features) for table in base.model_.tables) == 3
    refined = tw.DirectRS(base, slopes="all").fit(X, y).model_
    assert np.mean((refined.predict(X) - y) ** 2) < 0.9 * np.mean((base.predict(X) - y) ** 2)
    with pytest.raises(tw.TablewrightError, match="constraints"):
        tw.DirectRS(base.set_params(max_interaction_order=2).fit(X, y), slopes="all").fit(X, y)
