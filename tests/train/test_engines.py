"""What every engine must do alike."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tablewright as tw
from synthetic_models import assert_agree, naive_sums, random_rows
from tablewright.data.constraints import check_trees, checked_tables, resolve_constraints, xgboost_parameters
from tablewright.monotone import check_monotone
from tablewright.train import fitting
from tablewright.train.job import Fitted
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.grids import leaf_groups
from tablewright_runtime.validation import validate

ENGINES = {
    "native": {},
    "lightgbm": {"engine": "lightgbm"},
    **{m: {"engine": "xgboost", "engine_params": {"tree_method": m}} for m in ("hist", "approx", "exact")},
}
every_method = pytest.mark.parametrize("engine", ENGINES)
every_engine = pytest.mark.parametrize("engine", ["native", "lightgbm", "hist"])


def regressor(engine, **settings):
    return tw.TableRegressor(**{"n_jobs": 1, "n_estimators": 80, "learning_rate": 0.2} | ENGINES[engine] | settings)


@pytest.fixture(scope="module")
def tangled():
    """Every pair of features interacts."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 1, (1200, 4)), columns=list("abcd")).assign(e=rng.choice(["p", "q", "ü"], 1200))
    total = X.a + X.b + X.c + X.d + (X.e == "q")
    return X, np.sin(2 * total) * total + rng.normal(0, 0.2, 1200)


@every_engine
@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1.0), (0.0, 1e-6)])
def test_the_origin_and_unit_of_the_target_do_not_matter(engine, origin, unit, tangled):
    X, y = tangled
    plain, moved = (regressor(engine, n_estimators=30).fit(X, own).score(X, own) for own in (y, origin + unit * y))
    assert plain > 0.2
    assert moved == pytest.approx(plain, abs=0.02)


@pytest.mark.parametrize("engine", ["lightgbm", "hist"])
def test_an_outside_engine_refuses_counts_that_are_all_zero(engine, tangled):
    X, y = tangled
    with pytest.raises(tw.TablewrightError, match="0 in every row"):
        regressor(engine, objective="poisson").fit(X, 0 * y)


def mixed_sets(fitted):
    names = fitted.model_.feature_names
    trees = (member.table.tree for member in fitted.ensemble_.members)
    paths = {frozenset(names[column] for column in own) for tree in trees for own in leaf_groups(tree)}
    return {own for own in paths | {frozenset(table.features) for table in fitted.model_.tables} if len(own) > 1}


@every_method
def test_groups_never_mix_and_an_unlisted_feature_joins_any(engine, tangled):
    fitted = regressor(engine, interaction_constraints=[["a", "b"], [2, "d"]]).fit(*tangled)
    found = mixed_sets(fitted)
    assert all(own <= set("abe") or own <= set("cde") for own in found)
    assert all(any(set(pair) <= own for own in found) for pair in ("ab", "cd", "ae", "ce"))
    assert fitted.model_.record.allowed_interactions == (("a", "b", "e"), ("c", "d", "e"))


@every_method
def test_allowed_sets_overlap_and_an_unlisted_feature_stands_alone(engine, tangled):
    X, y = tangled
    y = y + 8 * (X.a * X.b + X.b * X.c + X.a * X.c + X.c * X.d)
    fitted = regressor(engine, allowed_interactions="[[0, 1], [1, 2], [0, 2]]").fit(X, y)
    assert mixed_sets(fitted) == {frozenset("ab"), frozenset("bc"), frozenset("ac")}
    fitted.fit(X, y + 5 * X.d)
    assert ("d",) in [table.features for table in fitted.model_.tables]


@every_method
@pytest.mark.parametrize(
    "settings",
    [{"max_interaction_order": 1}, {"interaction_constraints": [[c] for c in range(5)]}, {"allowed_interactions": []}],
)
def test_three_ways_to_an_additive_model(engine, settings, tangled):
    fitted = regressor(engine, n_estimators=20, **settings).fit(*tangled)
    assert mixed_sets(fitted) == set()
    assert max(member.table.tree.depth for member in fitted.ensemble_.members) == 3


@every_engine
def test_order_and_budget_hold_in_every_table(engine, tangled):
    fitted = regressor(engine, max_interaction_order=2, max_depth=4, max_table_cells=50).fit(*tangled)
    assert {len(own) for own in mixed_sets(fitted)} == {2}
    assert all(table.cells <= 50 for table in fitted.model_.tables if len(table.features) > 1)
    validate(fitted.model_)


@every_method
def test_monotone_holds_while_special_codes_and_missing_go_their_own_way(engine):
    rng = np.random.default_rng(1)
    months, debt, other = rng.integers(0, 60, 2000).astype(float), rng.uniform(size=2000), rng.normal(size=2000)
    y = months / 20 * (1 + (other > 0)) + np.sin(months / 3) - 2 * debt * (1 + months / 60)
    for start, code, value in ((0, -9, 9.0), (150, -8, -4.0), (300, 999, -6.0), (450, np.nan, 7.0)):
        months[start : start + 150], y[start : start + 150] = code, value
    X = pd.DataFrame({"months": months, "debt": debt, "other": other})
    settings = {"monotone_constraints": {"months": 1, "debt": -1}, "special_values": {"months": [-9, -8, 999]}}
    fitted = regressor(engine, **settings).fit(X, y + rng.normal(0, 0.3, 2000))
    assert [verdict.status for verdict in check_monotone(fitted.model_)] == ["proved", "proved"]
    assert fitted.predict(X)[:600].reshape(4, -1).mean(axis=1) == pytest.approx([9, -4, -6, 7], abs=0.3)
    rows = X.iloc[600:640]
    for name, values, direction in (("months", np.arange(-7.0, 70), 1), ("debt", np.linspace(-1, 2, 80), -1)):
        curves = np.array([fitted.predict(rows.assign(**{name: value})) for value in values])
        assert (direction * np.diff(curves, axis=0)).min() >= -1e-12
        assert (direction * (curves[-1] - curves[0])).mean() > 2
    asked = resolve_constraints(fitted.model_.features, monotone_constraints=[1, -1, 0], max_depth=6)
    check_trees(fitted.ensemble_, asked)


@every_engine
@pytest.mark.parametrize("objective", ["poisson", "gamma", "tweedie"])
def test_exposure_is_an_offset_and_predictions_are_rates(engine, objective):
    rng = np.random.default_rng(2)
    X = rng.integers(0, 2, (4000, 1)).astype(float)
    exposure = rng.uniform(0.5, 1, 4000) * (1 + 9 * X[:, 0])
    mean = exposure * np.where(X[:, 0], 1.0, 3.0)
    y = rng.gamma(4, mean / 4) if objective == "gamma" else rng.poisson(mean)
    fitted = regressor(engine, objective=objective).fit(X, y, exposure=exposure)
    assert fitted.predict([[0], [1]]) == pytest.approx([3, 1], rel=0.05)
    assert fitted.predict([[0], [1]], exposure=[2, 0.5]) == pytest.approx([6, 0.5], rel=0.05)
    assert (fitted.model_.link, fitted.model_.record.objective) == ("log", objective)
    assert fitted.model_.record.settings["trained_with"] == "offset"


@every_engine
def test_weights_count_whatever_their_scale(engine):
    X, y = np.repeat([[0.0], [1.0]], 1000, axis=0), np.tile([0.0, 1.0], 1000)
    weights = np.where(y == X[:, 0], 4.0, 1.0)
    for scale in (1e-6, 1e6):
        assert regressor(engine).fit(X, y, weights * scale).predict([[0], [1]]) == pytest.approx([0.2, 0.8], abs=0.03)


@every_engine
@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [7, 3, 5], ["b", "c", "a"]])
def test_classes_come_back_as_they_were_given(engine, labels):
    rng = np.random.default_rng(3)
    X = rng.uniform(size=(600, 2))
    y = np.array(labels)[(X[:, 0] * len(labels)).astype(int)]
    fitted = tw.TableClassifier(n_jobs=1, n_estimators=40, **ENGINES[engine]).fit(X, y)
    assert fitted.classes_.tolist() == list(fitted.model_.record.classes) == sorted(labels)
    assert fitted.score(X, y) > 0.97
    assert_agree(fitted.predict_proba(X).sum(axis=1), np.ones(600))


@every_engine
def test_every_kind_of_table_gives_the_same_model(engine, tangled):
    X, y = tangled
    X = X.assign(a=X.a.mask(X.b > 0.9), e=X.e.mask(X.c > 0.9))
    kinds = [
        X,
        X.assign(e=pd.Categorical(X.e, ["unused", "ü", "q", "p"])),
        X.assign(e=X.e.fillna("")),
        pl.from_pandas(X),
        pa.Table.from_pandas(X),
    ]
    fits = [regressor(engine, n_estimators=20).fit(kind, y) for kind in kinds]
    assert len({fitted.model_.hash for fitted in fits}) == 1
    from_array = regressor(engine, n_estimators=20).fit(X.to_numpy(), y)
    assert_agree(from_array.predict(X), fits[0].predict(X[X.columns[::-1]]))


@every_engine
def test_only_the_users_cuts_are_used(engine, tangled):
    fitted = regressor(engine, cut_points={"a": [0.75, 0.25, 0.5]}).fit(*tangled)
    assert fitted.model_.features[0].cuts.tolist() == [0.25, 0.5, 0.75]


@every_method
def test_integer_codes_are_categories(engine):
    rng = np.random.default_rng(4)
    codes = rng.integers(0, 20, 1500)
    fitted = regressor(engine, categorical_features=[0]).fit(codes[:, None] * 10, codes % 2 + rng.normal(0, 0.1, 1500))
    assert fitted.model_.features[0].nominal
    assert fitted.predict(np.arange(20)[:, None] * 10) == pytest.approx(np.arange(20) % 2, abs=0.1)
    assert len(set(fitted.predict([[5], [15], [1000]]))) == 1


@every_engine
def test_stops_early_on_the_eval_set(engine, tangled):
    X, y = tangled
    alike, opposed = (regressor(engine).fit(X[:900], y[:900], eval_set=(X[900:], way * y[900:])) for way in (1, -1))
    assert opposed.n_iter_ <= 20 < 60 <= alike.n_iter_
    assert (
        regressor(engine, early_stopping=False, n_estimators=33).fit(X, y.sample(frac=1, random_state=0)).n_iter_ == 33
    )


@pytest.mark.parametrize("engine", ["lightgbm", "hist", "exact"])
def test_an_outside_model_is_exactly_its_trees_and_scores_as_the_engine_does(engine, tangled, monkeypatch):
    from tablewright.train import outside

    runs = []
    name = f"_train_{ENGINES[engine]['engine']}"
    train = getattr(outside, name)
    monkeypatch.setattr(outside, name, lambda *given: runs.append((*given, train(*given))) or runs[-1][-1])
    X, y = tangled
    X = X.assign(a=X.a.mask(X.b > 0.9).mask(X.b < 0.1, -1), e=X.e.mask(X.c > 0.9))
    fitted = regressor(engine, special_values={"a": [-1, -2]}, n_estimators=30).fit(X, y)
    ensemble, ((library, run, booster),) = fitted.ensemble_, runs
    rows, model = random_rows(ensemble.features, 1000), fitted.model_
    # What training never saw follows the model's own rule, and not the engine's.
    columns = zip(model.features, model.encode(rows).T, strict=True)
    unknown = np.any([np.isin(feature.bin(values), feature.unknown_bins) for feature, values in columns], axis=0)
    rows = {name: values[~unknown][:300] for name, values in rows.items()}
    assert_agree(fitted.predict(rows), naive_sums(ensemble.features, ensemble.sums, rows)[:, 0])
    matrix = run.matrix(replace(run.samples[0], rows=fitted.model_.encode(rows), y=np.zeros(300)))
    if engine == "lightgbm":
        theirs = booster.predict(matrix, num_threads=1)
    else:
        kinds = {"feature_types": booster.feature_types, "enable_categorical": True}
        theirs = booster.predict(library.DMatrix(matrix, base_margin=np.zeros(300), **kinds))
    np.testing.assert_allclose(fitted.predict(rows), theirs + run.job.sample.y.mean(), rtol=1e-5, atol=1e-5)


def test_engine_settings_pass_through(tangled):
    fitted = regressor("hist", engine_params={"n_estimators": 7, "eta": 1e-4}).fit(*tangled)
    assert fitted.n_iter_ == 7
    assert np.ptp(fitted.predict(tangled[0])) < 0.01
    fitted = regressor("lightgbm", engine_params={"num_leaves": 2}).fit(*tangled)
    assert {member.table.cells for member in fitted.ensemble_.members} == {2}


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"max_depth": 2}, "depth 3"),
        ({"max_interaction_order": 2}, "mixes"),
        ({"interaction_constraints": [["a"], ["b"]]}, "mixes 'a', 'b'"),
        ({"monotone_constraints": {"a": 1}}, "never falls as 'a' rises"),
    ],
)
def test_trees_that_break_a_constraint_are_refused(asked, complaint, tangled):
    ensemble = regressor("hist").fit(*tangled).ensemble_
    with pytest.raises(tw.TablewrightError, match=complaint):
        check_trees(ensemble, resolve_constraints(ensemble.features, **asked))


@every_engine
@pytest.mark.parametrize(
    ("asked", "complaint"),
    [({"allowed_interactions": []}, "A table mixes"), ({"monotone_constraints": {"a": -1}}, "tables do not keep")],
)
def test_tables_that_break_a_constraint_are_refused(engine, asked, complaint, tangled, monkeypatch):
    free = regressor(engine).fit(*tangled)
    assert checked_tables(free.model_, resolve_constraints(free.model_.features)) is free.model_
    monkeypatch.setattr(fitting, "_screened_fit", lambda job: Fitted(free.model_, free.ensemble_, 1))
    with pytest.raises(tw.TablewrightError, match=complaint):
        regressor(engine, **asked).fit(*tangled)


def test_translation_lists_every_feature():
    features = [NumericFeature(name) for name in "abcd"]
    constraints = resolve_constraints(
        features, allowed_interactions=[["a", "b", "c"]], monotone_constraints={"d": -1}, max_interaction_order=2
    )
    expected = {"max_depth": 2, "interaction_constraints": "[[0, 1, 2], [3]]", "monotone_constraints": "(0,0,0,-1)"}
    assert xgboost_parameters(constraints) == expected


def test_a_missing_library_names_its_extra(tangled, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(tw.TablewrightError, match=r"tablewright\[lightgbm\]"):
        regressor("lightgbm").fit(*tangled)
