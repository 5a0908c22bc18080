"""The typed record: what fills it, how it is inherited, and how version 1 files gain it."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor

import tablewright as tw
from synthetic_models import random_model
from tablewright.algebra.derivation import derive
from tablewright_runtime.record import TrainingRows

VERSION_1 = Path(__file__).parents[2] / "fixtures" / "models" / "grids.json"
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(1200, 5)), columns=list("abcde")).assign(kind=RNG.choice(["p", "q", "r"], 1200))
X.loc[0, "kind"] = "pooled"
Y = RNG.poisson(np.exp(X.a / 2))


@pytest.fixture(scope="module")
def fitted():
    estimator = tw.TableRegressor("tweedie", tweedie_power=1.2, n_estimators=20, n_jobs=1)
    return estimator.fit(X, Y, exposure=np.linspace(0.5, 1, len(X)))


def was_fitted_on(model, rows):
    return TrainingRows.of(model.encode(rows)) in model.record.training_rows


@given(st.integers(0, 99), st.integers(0, 50))
def test_a_fingerprint_ignores_order_adds_up_over_parts_and_sees_one_changed_value(seed, cut):
    rng = np.random.default_rng(seed)
    rows = rng.choice([0.0, 1.0, 2.5, np.nan, 1e300], (50, 3))
    whole, changed = TrainingRows.of(rows), rows.copy()
    changed[cut % 50, seed % 3] = 7.0
    assert whole == TrainingRows.of(rng.permutation(rows)) == TrainingRows.of(rows[:cut]) + TrainingRows.of(rows[cut:])
    assert whole != TrainingRows.of(changed)


def test_as_many_other_rows_as_the_reference_are_not_the_training_rows(fitted, tmp_path):
    others = X.assign(a=X.a[::-1].to_numpy())  # even their shares are the same
    model = fitted.model_.with_reference(others)
    assert was_fitted_on(model, X[::-1]) and not was_fitted_on(model, others)
    for rows, is_training in ((X, True), (others, False)):
        tw.report(model, tmp_path / "report.html", rows)
        assert ("Training rows" in (tmp_path / "report.html").read_text(encoding="utf-8")) == is_training


def test_a_card_that_left_features_out_knows_its_training_rows():
    model = tw.TableClassifier(rules=tw.Rules(max_features=1)).fit(X, Y > 0).model_
    assert model.feature_names == ["a"] and was_fitted_on(model, X)


def test_a_card_records_its_parent_and_still_names_the_model_that_it_approximates():
    model = tw.TableClassifier(n_estimators=10, n_jobs=1).fit(X, Y > 0).model_
    simple = tw.simplify(model, X, max_order=1)
    card = tw.scorecard(simple)
    again = tw.scorecard(card, pdo=40)
    assert (card.record.parents, again.record.parents) == ((simple.hash,), (card.hash,))
    assert again.record.settings == simple.record.settings and again.record.approximation
    assert f"derived from model {card.hash}.\nIt approximates model {model.hash}. " in again.summary()


def test_fields_outlive_two_derivations_and_the_file(fitted, tmp_path):
    simple = tw.simplify(fitted, X[:600], max_order=1)
    tw.simplify(simple, X[600:], max_order=1).save(tmp_path / "model.json")
    model = tw.load(tmp_path / "model.json")
    assert (model.record.tweedie_power, model.record.trained_with) == (1.2, "offset")
    assert model.record.parents == (simple.hash,) and simple.record.parent == fitted.model_.hash
    assert all(was_fitted_on(model, rows) for rows in (X, X[:600], X[600:]))
    assert pickle.loads(pickle.dumps(model)).hash == model.hash


def test_a_sum_keeps_only_the_limits_that_hold_for_it():
    model = random_model(0)
    x, y, z = model.feature_names[:3]
    first, second = (
        replace(model, record=model.record.replace(**limits))
        for limits in (
            {"monotone": {x: 1, y: 1}, "trends": {x: "rising", z: "peak"}, "max_interaction_order": 2},
            {"monotone": {x: 1, y: -1}, "trends": {x: "rising", z: "peak"}, "approximation": True},
        )
    )
    record = derive(first, [first, second], "combine").record
    assert (record.monotone, record.trends, record.max_interaction_order) == ({x: 1}, {x: "rising"}, None)
    assert record.parents == (first.hash, second.hash) and record.approximation


def test_slopes_on_all_features_may_not_pass_a_stated_order():
    numbers = X[list("abcde")]
    y = (numbers.iloc[:, :4] > 0).all(axis=1) * 5.0 + numbers.e
    base = tw.TableRegressor(max_interaction_order=4, n_estimators=60, n_jobs=1).fit(numbers, y)
    assert max(len(table.features) for table in base.model_.tables) == 4
    with pytest.raises(tw.TablewrightError, match="against the base's constraints"):
        tw.DirectRS(base, slopes="all").fit(numbers, y)


def test_the_importer_marks_cuts_that_were_drawn_at_random():
    assert tw.compile(ExtraTreesRegressor(2, max_depth=2).fit(X[["a"]], Y)).record.random_cuts


@pytest.mark.parametrize("target", ["model.c", "model.onnx", "model.sql", "model.py"])
def test_an_export_takes_an_estimator_or_a_path(fitted, tmp_path, target):
    fitted.model_.save(tmp_path / "model.json")
    written = [tw.export(given, tmp_path / target).read_bytes() for given in (fitted, tmp_path / "model.json")]
    assert written[0] == written[1]
    with pytest.raises(tw.TablewrightError, match="not fitted"):
        tw.export(tw.TableRegressor(), tmp_path / target)


@pytest.mark.filterwarnings("ignore:DirectRS")
def test_a_baseline_may_be_a_fitted_directrs(fitted):
    exposure = np.linspace(0.5, 1, len(X))
    refiner = tw.DirectRS(fitted).fit(X, Y, exposure=exposure)
    assert tw.evaluate(fitted, X, Y, exposure=exposure, baseline=refiner).context.baseline == refiner.model_.hash


def version_1(folder, **record):
    document = json.loads(VERSION_1.read_text())
    (folder / "old.json").write_text(json.dumps(document | {"record": document["record"] | record}))
    return tw.load(folder / "old.json").record


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        ({"tweedie_power": 1.2, "trained_with": "offset"}, {"tweedie_power": 1.2, "reference_rows": None}),
        ({"engine_params.scale_pos_weight": "8"}, {"class_weight": 8.0}),
        ({"parent.is_unbalance": True}, {"class_weight": "balanced"}),
        ({"max_interaction_order": 4, "max_table_cells": 99}, {"max_interaction_order": 4, "max_table_cells": 99}),
        ({"max_interaction_order": 3, "max_depth": None}, {"max_interaction_order": None}),
        ({"training_rows": 3000, "directrs_step": 0.0}, {"training_rows": (), "step": "DirectRS"}),
    ],
)
def test_the_settings_of_version_1_become_fields(tmp_path, settings, fields):
    record = version_1(tmp_path, settings=settings)
    assert {name: getattr(record, name) for name in fields} == fields


def test_version_1_keeps_its_parent_and_never_overstates_its_reference(tmp_path):
    edited = version_1(tmp_path, parent="abc", settings={"edited_from": "abc", "edited_in_workbook": "age"})
    assert (edited.parents, edited.step, edited.note) == (("abc",), "import_workbook", "It has edits to age.")
    assert 10 <= edited.reference_rows.worth <= 3000
    assert version_1(tmp_path, settings={"reference_worth_rows": 12}).reference_rows.worth == 12


@pytest.mark.parametrize("record", [{"settings": []}, {"source": 3}, {"settings": {"scale_pos_weight": "x"}}])
def test_a_damaged_record_of_version_1_is_refused(tmp_path, record):
    with pytest.raises(tw.TablewrightError, match="damaged"):
        version_1(tmp_path, **record)
