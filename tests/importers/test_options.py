"""Names, labels, exposure, constraints and refusals."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn import ensemble, linear_model, preprocessing
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import source_cases as cases
import tablewright as tw
from source_cases import CASES, FULL, NUMBERS, NUMERIC, SIGNAL, TEXT, UMLAUTS, X
from tablewright.importers import (
    catboost_models,
    catboost_trees,
    lightgbm_models,
    read_ensemble,
    sklearn_models,
    treelite_models,
    xgboost_models,
    xgboost_trees,
)
from tablewright.importers.compiling import option_names
from tablewright.importers.native import catboost_export
from tablewright_runtime.features import bin_rows

HUGE_LABELS = X.assign(plan=X.plan.cat.rename_categories({10: 2**53 + 1}))


def without_labels():
    """As XGBoost saved a model before 3.1."""
    document = json.loads(cases.xgboost().source.get_booster().save_raw("json"))
    no_labels = {"enc": [], "feature_segments": [], "sorted_idx": []}
    document["learner"]["gradient_booster"]["model"]["cats"] = no_labels
    return xgb.Booster(model_file=bytearray(json.dumps(document).encode()))


def assert_agrees(model, case, rows=None):
    np.testing.assert_allclose(model.predict(case.data if rows is None else rows), case.expected(case.data), 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda: xgb.XGBRegressor(booster="gblinear", n_estimators=2).fit(FULL, SIGNAL), {}, "gblinear"),
        (lambda: cases.lightgbm(data=FULL, linear_tree=True).source, {}, "linear_tree"),
        (lambda: CASES["xgboost custom objective"]().source, {"data": X}, "link="),
        (lambda: CASES["lightgbm custom objective"]().source, {}, "link="),
        (without_labels, {}, "does not hold the labels of 'town'"),
        (without_labels, {"data": TEXT.assign(town=X.town)}, "labels of 'plan'"),
        (without_labels, {"data": X, "labels": {"town": ["Bern"]}}, "more labels of 'town'"),
        (lambda: CASES["catboost counters"]().source, {}, "only hashes"),
        (lambda: CASES["catboost counters"]().source, {"data": TEXT[TEXT.town != "Oslo"]}, "only hashes"),
        (lambda: CASES["catboost combined counters"]().source, {"data": TEXT, "max_table_cells": 8}, "complexity=1"),
        (lambda: cases.cat(loss_function="RMSEWithUncertainty").source, {}, "link='identity'"),
        (lambda: cases.sk(cases.GB(init=linear_model.Ridge()), data=FULL).source, {}, "init=Ridge"),
        (lambda: cases.sk(ensemble.AdaBoostRegressor(), data=FULL).source, {}, "AdaBoostRegressor"),
        (lambda: cases.sk(ensemble.RandomForestClassifier(), "flags").source, {}, "several targets"),
        (lambda: cases.sk(make_pipeline(preprocessing.Normalizer(), cases.HGB()), data=FULL).source, {}, "Normalizer"),
        (lambda: cases.sk(cases.HGB(loss="poisson"), "positive").source, {"trained_with": "offset"}, "'weight'"),
        (lambda: make_pipeline(SimpleImputer(), cases.HGB()), {}, "not fitted"),
        *((kind, {}, "not fitted") for kind in (cases.XGBC, xgb.Booster, cases.LGBC, cases.CATC, cases.GB)),
        (lambda: tw.TableRegressor(), {}, "not fitted"),
        (dict, {}, "not a model"),
        (lambda: cases.lightgbm(data=HUGE_LABELS).source, {}, "label 9007199254740993 of 'plan'"),
        (lambda: CASES["xgboost sparse"]().source, {"data": csr_matrix(FULL)}, "missing=0"),
        (lambda: cases.xgboost(data=NUMERIC).source, {"link": "logistic"}, "Did you mean 'logit'"),
        (lambda: cases.xgboost(data=NUMERIC).source, {"link": "softmax"}, "several outputs"),
        (lambda: cases.xgboost(data=NUMERIC).source, {"trained_with": "weight"}, "log link"),
        (lambda: cases.xgboost().source, {"data": X, "labels": {"twon": ["a"]}}, "Did you mean 'town'"),
        (lambda: cases.xgboost(data=NUMERIC).source, {"data": X[:0]}, "no rows"),
        (lambda: cases.xgboost(data=NUMERIC).source, {"data": X[NUMBERS[1:]]}, "no column 'tenths'"),
        (lambda: cases.xgboost(data=NUMERIC).source, {"monotone_constraints": {"tenths": -1}}, "It is false"),
        (lambda: cases.xgboost(data=NUMERIC).source, {"allowed_interactions": []}, "mixes"),
        (lambda: cases.xgboost(data=FULL.to_numpy()).source, {"data": X}, "4 features with no names"),
        (lambda: cases.lightgbm().source, {"missing": -999}, "XGBoost models only"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(make, options, cause):
    with pytest.raises(tw.TablewrightError, match=cause):
        tw.compile(make(), **options)


@pytest.mark.parametrize("train", [cases.xgboost, cases.lightgbm, cases.cat])
def test_a_model_without_names_takes_them_from_the_data(train):
    case = train(data=NUMERIC.to_numpy())
    model = tw.compile(case.source, NUMERIC)
    assert model.feature_names == NUMBERS
    assert_agrees(model, case, NUMERIC[NUMBERS[::-1]])


@pytest.mark.parametrize("train", [cases.xgboost, cases.cat, lambda data: cases.sk(cases.HGB(), data=data)])
def test_awkward_names_are_kept(train):
    names = ['say "so"', "select", "Größe", "größe"]
    assert tw.compile(train(data=NUMERIC.set_axis(names, axis=1)).source).feature_names == names


@pytest.mark.parametrize(
    "name",
    [*["xgboost non-ASCII labels"] * (cases.XGBOOST >= (3, 1)), "lightgbm ordered category", "catboost counters"],
)
@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame])
def test_plain_text_columns_of_any_library_give_the_labels(name, convert):
    case = CASES[name]()
    rows = convert({name: [None if pd.isna(v) else v for v in own.tolist()] for name, own in case.data.items()})
    assert_agrees(tw.compile(case.source, rows), case, rows)


def test_garbled_labels_are_restored_whatever_order_they_are_scored_in():
    case = CASES["xgboost non-ASCII labels"]()
    model = tw.compile(case.source, labels={"town": UMLAUTS.town.cat.categories, "plan": X.plan.cat.categories})
    assert_agrees(model, case, UMLAUTS.astype({"town": object}))


def test_lightgbm_lists_of_labels_are_never_guessed_at():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"count": rng.integers(3, size=400), "grade": pd.Categorical(rng.choice([*"abc"], 400), ordered=True)}
    )
    case = cases.lightgbm(data=rows)
    with pytest.raises(tw.TablewrightError, match="does not say which"):
        tw.compile(case.source)
    assert_agrees(tw.compile(case.source, labels={"grade": [*"abc"]}), case)


@pytest.mark.parametrize("one_hot", [2, 9])
def test_an_empty_catboost_label_stands_for_missing(one_hot):
    rows = cases.GAPS.fillna({"town": ""})
    case = cases.cat(data=rows, cat_features=["town"], one_hot_max_size=one_hot, iterations=30)
    for data in (rows, cases.GAPS):
        model = tw.compile(case.source, data)
        assert_agrees(model, case)
        assert_agrees(model, case, cases.GAPS)


def test_classes_and_unused_labels_are_kept():
    model = tw.compile(CASES["lightgbm multiclass"]().source, X)
    assert model.record.classes == ("low", "mid", "top")
    assert model.features[model.position("plan")].specials == (10, 20, 30, 40)
    assert tw.compile(CASES["catboost MultiClass"]().source, TEXT).record.classes == ("low", "mid", "top")


@pytest.mark.parametrize("name", ["xgboost wrapper stops early", "lightgbm keeps training", "pipeline, strict encoder"])
def test_the_source_is_left_as_it_was(name):
    case = CASES[name]()
    before, data = pickle.dumps(case.source), case.data.copy()
    tw.compile(case.source, case.data)
    assert pickle.dumps(case.source) == before
    pd.testing.assert_frame_equal(case.data, data)


def test_rounds_overrides_what_the_object_would_use():
    case = CASES["xgboost wrapper stops early"]()
    booster = case.source.get_booster()
    assert_agrees(tw.compile(booster, X, rounds="best"), case)
    assert_agrees(tw.compile(case.source, X, rounds="all"), cases.changed(case, predict=booster.inplace_predict))


def test_exposure_works_only_once_its_part_in_training_is_stated():
    exposure = np.random.default_rng(0).uniform(0.1, 1, len(X))
    source = CASES["xgboost offset"]().source
    with pytest.raises(tw.TablewrightError, match="trained_with"):
        tw.compile(source, X, trained_with="none").predict(X, exposure=exposure)
    found = tw.compile(source, X, trained_with="offset").predict(X, exposure=exposure)
    np.testing.assert_allclose(found, source.predict(X, base_margin=np.log(exposure)), 1e-5)
    found = tw.compile(source, X, trained_with="weight").predict(X, exposure=exposure)
    np.testing.assert_allclose(found, source.predict(X) * exposure, 1e-5)


def test_constraints_are_recorded_when_the_trees_keep_them(tmp_path):
    sets = [["tenths", "gappy"], ["gappy", "often zero"]]
    case = cases.xgboost(data=NUMERIC, monotone_constraints={"tenths": 1}, interaction_constraints=sets)
    path = case.save(tmp_path / "model.json")
    stated = {"monotone_constraints": {"tenths": 1}, "allowed_interactions": sets}
    other = cases.lightgbm(data=NUMERIC, monotone_constraints=[1, 0, 0, 0], interaction_constraints=[[0, 1], [1, 2]])
    for model in (tw.compile(case.source), tw.compile(path, **stated), tw.compile(other.source, NUMERIC)):
        assert model.record.monotone == {"tenths": 1}
        assert model.record.allowed_interactions == tuple(map(tuple, sets))
    assert tw.compile(cases.cat(monotone_constraints={"tenths": 1}).source).record.monotone == {"tenths": 1}


@pytest.mark.parametrize(
    ("asked", "report"),
    [
        ({"monotone": [-1, 0, 0, 0]}, "breaks its monotone constraint on 'tenths'. It is false"),
        ({"interaction_sets": [[0], [1], [2], [3]]}, "breaks its interaction constraints"),
    ],
)
def test_a_constraint_that_the_source_breaks_is_reported_and_not_recorded(asked, report, monkeypatch):
    read, case = lightgbm_models.from_object, cases.lightgbm(data=NUMERIC)
    monkeypatch.setattr(lightgbm_models, "from_object", lambda *arguments: replace(read(*arguments), **asked))
    with pytest.warns(UserWarning, match=report):
        model = tw.compile(case.source, NUMERIC)
    assert report in model.record.settings["broken_constraints"]
    assert not model.record.monotone and model.record.allowed_interactions is None
    assert_agrees(model, case)


BALANCING = 1 / cases.TARGETS["binary"].mean() - 1


@pytest.mark.parametrize(
    ("train", "kind", "settings", "expected"),
    [
        (cases.xgboost, cases.XGBC, {}, None),
        (cases.xgboost, cases.XGBC, {"scale_pos_weight": 8}, 8),
        (cases.lightgbm, cases.LGBC, {}, None),
        (cases.lightgbm, cases.LGBC, {"scale_pos_weight": 8}, 8),
        (cases.lightgbm, cases.LGBC, {"is_unbalance": True}, True),
        (cases.lightgbm, cases.LGBC, {"class_weight": "balanced"}, True),
        (cases.lightgbm, cases.LGBC, {"class_weight": {0: 2, 1: 8}, "scale_pos_weight": 2}, 8),
        (cases.cat, cases.CATC, {}, None),
        (cases.cat, cases.CATC, {"class_weights": [0.5, 4]}, 8),
        (cases.cat, cases.CATC, {"scale_pos_weight": 8}, 8),
        (cases.cat, cases.CATC, {"auto_class_weights": "Balanced"}, pytest.approx(BALANCING)),
        (lambda target, kind, **own: cases.sk(kind(**own), target), cases.HGBC, {"class_weight": {1: 8}}, 8),
    ],
)
def test_class_weights_are_recorded_for_a_refit(train, kind, settings, expected):
    found = tw.compile(train("binary", kind=kind, **settings).source, X).record.settings
    assert found.get("scale_pos_weight", found.get("is_unbalance")) == expected


def test_gains_and_covers_follow_their_splits():
    source = cases.xgboost(data=FULL).source
    dump = source.get_booster().trees_to_dataframe().query("Feature != 'Leaf'")
    ensemble = read_ensemble(source, FULL)
    columns = np.concatenate([member.table.tree.column for member in ensemble.members])
    for field, theirs in (("gains", dump.Gain), ("covers", dump.Cover)):
        ours = np.concatenate([getattr(member, field) for member in ensemble.members])
        np.testing.assert_allclose(np.bincount(columns, ours), theirs.groupby(dump.Feature).sum()[NUMBERS], 1e-5)


def test_the_reference_is_the_share_of_the_data_in_each_bin():
    model = tw.compile(cases.xgboost().source, X)
    for shares, bins in zip(model.reference, bin_rows(model.features, model.encode(X)), strict=True):
        np.testing.assert_allclose(shares, np.bincount(bins, minlength=len(shares)) / len(X))


def test_a_wrong_import_is_caught_without_any_data(monkeypatch):
    monkeypatch.setattr(xgboost_trees, "float32_at_least", lambda thresholds: np.asarray(thresholds, np.float64))
    with pytest.raises(tw.TablewrightError, match=r"where xgboost .* gives"):
        tw.compile(cases.xgboost(data=FULL).source)


@pytest.mark.parametrize(
    ("name", "reader", "objective", "wrong", "file"),
    [
        ("xgboost softprob", xgboost_models, "multi:softprob", "identity", "model.ubj"),
        ("lightgbm cross_entropy_lambda", lightgbm_models, "cross_entropy_lambda", "logit", "model.txt"),
        ("catboost MultiClassOneVsAll", catboost_models, "MultiClassOneVsAll", "softmax", None),
        ("catboost Poisson", catboost_models, "Poisson", "identity", "model.json"),
        ("sklearn exponential loss", sklearn_models, "HalfLogitLink", ("logit", 1.0), None),
        ("sklearn histogram gamma", sklearn_models, "LogLink", ("identity", 1.0), None),
        ("treelite exponential", treelite_models, "exponential", "softplus", None),
    ],
)
@pytest.mark.any_release
def test_a_wrong_link_is_caught(name, reader, objective, wrong, file, monkeypatch, tmp_path):
    case = CASES[name]()
    monkeypatch.setitem(reader._LINKS, objective, wrong)
    with pytest.raises(tw.TablewrightError, match="link does not give"):
        tw.compile(case.save(tmp_path / file) if file else case.source, case.data)


def test_a_stated_link_replaces_the_librarys():
    case = CASES["xgboost binary:logitraw"]()
    np.testing.assert_allclose(tw.compile(case.source, X, link="logit").predict(X), expit(case.expected(X)), 1e-5)


@pytest.mark.parametrize("kind", [cases.GB, ensemble.RandomForestRegressor])
def test_a_wide_model_is_checked_though_its_library_refuses_infinities(kind):
    source = cases.sk(kind(), data=np.random.default_rng(0).normal(size=(len(X), 60))).source
    assert tw.compile(source).record.settings["import_check_rows"] > 300


@pytest.mark.parametrize("options", [{"data": X}, {"max_table_cells": 12}])
@pytest.mark.any_release
def test_a_scorecard_never_loses_its_points_silently(options):
    card = tw.scorecard(tw.compile(cases.xgboost("binary", kind=cases.XGBC, n_estimators=20).source, X))
    np.testing.assert_array_equal(tw.compile(card).points(X), card.points(X))
    with pytest.raises(tw.TablewrightError, match="drop its points"):
        tw.compile(card, **options)


@pytest.mark.parametrize("target", [SIGNAL * 1e9, SIGNAL + 1e7])
@pytest.mark.any_release
def test_float32_rounding_in_a_long_sum_raises_no_alarm(target):
    source = xgb.XGBRegressor(n_estimators=1500, max_depth=2, learning_rate=0.01, n_jobs=1).fit(FULL, target)
    assert read_ensemble(source, FULL).record.settings["import_check"] == "passed"


def test_lightgbm_reads_an_array_of_integers_as_float32():
    rows = X[["eight digits"]].to_numpy()
    case = cases.lightgbm(data=rows)
    assert_agrees(tw.compile(case.source, rows), case)


def test_scalers_are_folded_in_the_precision_of_the_data():
    rows = FULL[NUMBERS[:3]].astype(np.float32)
    case = cases.sk(make_pipeline(preprocessing.StandardScaler(), xgb.XGBRegressor(max_bin=1000)), data=rows)
    assert_agrees(tw.compile(case.source, rows), case)


@pytest.mark.any_release
def test_own_models_are_taken_as_they_are_or_cut_to_a_smaller_budget(tmp_path):
    estimator = tw.TableRegressor(n_estimators=20, n_jobs=1).fit(X, SIGNAL)
    assert tw.compile(estimator).hash == estimator.model_.hash
    model = tw.compile(cases.xgboost(n_estimators=40, max_depth=2).source, X)
    model.save(tmp_path / "model.json")
    smaller = tw.compile(tmp_path / "model.json", X, max_table_cells=12)
    assert max(table.cells for table in model.tables if len(table.features) > 1) > 12
    assert max(table.cells for table in smaller.tables if len(table.features) > 1) <= 12
    assert smaller.reference is not None
    np.testing.assert_allclose(smaller.predict(X), model.predict(X), 1e-12, 1e-12)


@pytest.mark.any_release
def test_directrs_refines_a_catboost_model():
    case = cases.cat_labels()
    refined = tw.DirectRS(case.source).fit(TEXT, SIGNAL).model_
    assert np.mean((refined.predict(TEXT) - SIGNAL) ** 2) < np.mean((case.expected(TEXT) - SIGNAL) ** 2)


def test_the_matrix_holds_catboost_counters_of_every_make():
    makes = set()
    for name in ("catboost combined counters", "catboost counters with one-hot"):
        for counter in json.loads(catboost_export(CASES[name]().source))["features_info"]["ctrs"]:
            makes |= {element["combination_element"] for element in counter["elements"][1:]}
    assert makes == {"cat_feature_value", "cat_feature_exact_value", "float_feature"}


def test_counters_that_would_multiply_the_leaves_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(catboost_trees, "_MOST_ADDED_LEAVES", 0)
    monkeypatch.setattr(catboost_trees, "_LEAVES_BEFORE_PROJECTING", 0)
    case = cases.cat_labels(iterations=60, depth=3, max_ctr_complexity=4, model_size_reg=0)
    with pytest.raises(tw.TablewrightError, match=r"leaves to its trees\. Train with max_ctr_complexity=1"):
        tw.compile(case.source, TEXT)


@pytest.mark.any_release
def test_5000_trees_and_a_fully_grown_forest_compile():
    many = cases.xgboost(data=FULL, n_estimators=5000, learning_rate=0.01, max_bin=16)
    assert_agrees(tw.compile(many.source), many)
    rows, target = cases.sample(n=10_000)
    grown = cases.Case(ensemble.RandomForestRegressor(3, random_state=0).fit(rows[NUMBERS], target), rows[NUMBERS])
    model = tw.compile(grown.source)
    assert model.record.lowering.trees_split == 3
    assert_agrees(model, grown)


def test_every_option_of_compile_reaches_the_importer_and_is_refused_for_our_own_models():
    source = xgb.XGBRegressor(n_estimators=2, n_jobs=1).fit(NUMERIC, SIGNAL)
    own = tw.compile(source)
    assert {"link", "allowed_interactions"} < set(option_names())
    for name in option_names():
        with pytest.raises(tw.TablewrightError, match=name):
            tw.compile(source, **{name: "junk"})
        with pytest.raises(tw.TablewrightError, match=f"{name}= is for the models of other"):
            tw.compile(own, **{name: 0})
    with pytest.raises(TypeError, match=r"compile.*'lnik'"):
        tw.compile(source, lnik="log")
