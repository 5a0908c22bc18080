import io
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import tablewright as tw
from synthetic_models import assert_agree, naive_sums, random_model, random_rows, random_tree
from tablewright.targets.onnx import layout, perfect_trees
from tablewright.targets.onnx.layout import lay_out
from tablewright.targets.onnx.routes import FEW_ROWS
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output, Ranking
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum, TreeTable, value_channels
from tablewright_runtime.trees import Tree

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("onnx") / "model.onnx"


def load(path, optimise=True):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def feed_of(columns):
    return {n: np.array([x or "" for x in v], object) if v.dtype == object else v for n, v in columns.items()}


def on_both_routes(session, feed):
    """The results of one call, and those of calls of a few rows."""
    n_rows = len(next(iter(feed.values())))
    assert n_rows > FEW_ROWS
    parts = [session.run(None, {k: v[i : i + 7] for k, v in feed.items()}) for i in range(0, n_rows, 7)]
    return session.run(None, feed), [np.concatenate(own) for own in zip(*parts, strict=True)]


def assert_scores_naively(model, path, n_rows=150, inputs="columns"):
    tw.export_onnx(model, path, inputs, outputs=["raw", "prediction"])
    columns = random_rows(model.features, n_rows)
    raw = naive_sums(model.features, model.sums, columns)
    shape = (n_rows, -1) if raw.shape[1] > 1 else (n_rows,)
    feed = feed_of(columns) if inputs == "columns" else {"features": model.encode(columns)}
    for found in on_both_routes(load(path), feed):
        assert_agree(found[0], raw.reshape(shape))
        assert_agree(found[1], INVERSE_LINKS[model.link](raw).reshape(shape))


def model_of(features, tables, intercept=(0.5,)):
    record = Record(objective="synthetic", source="synthetic")
    return Model(tuple(features), TableSum(np.array(intercept), tuple(tables)), "identity", record)


def main_effect(features, column, seed=0):
    n_bins = features[column].n_bins
    values = np.random.default_rng(seed).normal(size=(n_bins, 1))
    return GridTable((Axis(column, np.arange(n_bins, dtype=np.int32)),), (Channel(0),), values)


@given(
    seed=st.integers(0, 10**6),
    n_outputs=st.integers(1, 3),
    slopes=st.booleans(),
    n_grids=st.integers(0, 12),
    n_trees=st.integers(0, 12),
    depth=st.integers(0, 7),
    inputs=st.sampled_from(["columns", "matrix"]),
)
def test_any_model_scores_as_the_naive_evaluator(path, seed, n_outputs, slopes, n_grids, n_trees, depth, inputs):
    model = random_model(seed, "identity", n_outputs, slopes, n_grids, n_trees, depth)
    assert_scores_naively(model, path, inputs=inputs)


@pytest.mark.parametrize("link", INVERSE_LINKS)
@pytest.mark.parametrize("shift", [0.0, 30.0, -800.0, 800.0])
def test_links_hold_at_extreme_scores(path, link, shift):
    model = random_model(1, link, 3 if link == "softmax" else 1)
    intercept = model.sums.intercept + shift * np.eye(model.sums.n_outputs)[0]
    assert_scores_naively(replace(model, sums=replace(model.sums, intercept=intercept)), path, n_rows=40)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_trees_of_more_leaves_than_a_byte(path, n_outputs):
    model = random_model(3, n_outputs=n_outputs, n_grids=1, n_trees=3, depth=11)
    assert max(table.cells for table in model.tables) > 256
    assert_scores_naively(model, path, n_rows=600)


@pytest.mark.parametrize(
    ("n_outputs", "depths", "batch_trees"), [(1, [6] * 50, 20), (3, [4, 5, 8] * 20, 500), (1, [7, 9, 10] * 5, 500)]
)
def test_many_deep_trees_are_walked_as_perfect_ones(path, monkeypatch, n_outputs, depths, batch_trees):
    monkeypatch.setattr(perfect_trees, "_BATCH_TREES", batch_trees)
    model, rng = random_model(5, n_outputs=n_outputs, slopes=True), np.random.default_rng(0)
    trees = [random_tree(rng, model.features, depth) for depth in depths]
    deep = [TreeTable(t, (Channel(k % n_outputs),), rng.normal(size=(t.n_leaves, 1))) for k, t in enumerate(trees)]
    model = replace(model, sums=replace(model.sums, tables=(*model.sums.tables, *deep)))
    assert max(table.tree.depth for table in lay_out(model.features, model.sums).perfect_trees) == max(depths)
    assert_scores_naively(model, path)
    assert tw.verify(model, path).passed


def with_trees(features, trees):
    rng = np.random.default_rng(0)
    return model_of(features, [TreeTable(t, (Channel(0),), rng.normal(size=(t.n_leaves, 1))) for t in trees])


@pytest.mark.parametrize(
    ("n_features", "n_cuts", "depth", "in_words"), [(3, 600, 10, True), (110, 9, 7, True), (300, 3, 7, False)]
)
def test_perfect_trees_of_thresholds_with_many_cuts_or_many_features(path, n_features, n_cuts, depth, in_words):
    features, rng = (
        [NumericFeature(f"x{k}", np.arange(n_cuts) * 1.0) for k in range(n_features)],
        np.random.default_rng(0),
    )
    model = with_trees(features, [random_tree(rng, features, depth) for _ in range(30)])
    padded = perfect_trees.PerfectTrees(features, lay_out(model.features, model.sums).perfect_trees)
    assert (padded.conditions.as_words() is not None) == in_words
    assert_scores_naively(model, path)


def test_padding_a_forest_stops_at_a_budget(path, monkeypatch):
    monkeypatch.setattr(layout, "_PADDED_LEAVES", 5000)
    features, rng = [NumericFeature(name, np.arange(20.0)) for name in "abcdef"], np.random.default_rng(0)
    model = with_trees(features, [random_tree(rng, features, 9) for _ in range(40)])
    padded = lay_out(model.features, model.sums).perfect_trees
    assert 4000 < sum(2**table.tree.depth - table.cells for table in padded) <= 5000
    assert_scores_naively(model, path)


def test_columns_of_different_lengths_are_refused(path):
    features = [NumericFeature(name, np.array([0.0])) for name in "abc"]
    tw.export_onnx(model_of(features, [main_effect(features, 2)]), path)
    with pytest.raises(Exception, match="Concat"):
        load(path).run(None, {"a": np.zeros(2), "b": np.zeros(1), "c": np.zeros(3)})


def test_a_chain_of_400_thresholds_and_thousands_of_labels(path):
    features = (NumericFeature("x", np.arange(400.0)), TextFeature("code", tuple(f"c{k}" for k in range(3000))))
    rng = np.random.default_rng(0)
    chain = Tree.of([0] * 400, [~k for k in range(400)], [*range(1, 400), ~400], [(k + 2,) for k in range(400)])
    trees = [chain, *(random_tree(rng, features, 4) for _ in range(3))]
    tables = [TreeTable(tree, value_channels(2), rng.normal(size=(tree.n_leaves, 2))) for tree in trees]
    assert_scores_naively(model_of(features, [main_effect(features, 1), *tables], (0.0, 1.0)), path, n_rows=80)


def test_cuts_at_the_ends_of_the_doubles(path):
    largest = np.finfo(float).max
    cuts = np.array([-largest, -5e-324, 0.0, 5e-324, 1.0, np.nextafter(1.0, 2.0), largest])
    features = (NumericFeature("x", cuts, (0.0, 1.0, largest)),)
    with np.errstate(over="ignore"):
        assert_scores_naively(model_of(features, [main_effect(features, 0)]), path, n_rows=400)


def test_every_batch_size_gives_the_same_rows(path):
    model = random_model(2, "softmax", 3, slopes=True)
    tw.export_onnx(model, path, "matrix")
    session, rows = load(path), model.encode(random_rows(model.features, 6007))
    for n_rows in (0, 1, FEW_ROWS, FEW_ROWS + 1, 2000, 2001, 6007):
        assert_agree(session.run(None, {"features": rows[:n_rows]})[0], model.predict(rows)[:n_rows])


def test_a_number_that_is_no_code_is_an_unseen_label(path):
    features = (TextFeature("kind", ("a", "b", "c")),)
    model = model_of(features, [main_effect(features, 0)])
    tw.export_onnx(model, path, "matrix")
    for (found,) in on_both_routes(load(path), {"features": np.resize([-1, -7, 0.5, 3, 1e300, np.inf], (60, 1))}):
        assert_agree(found, model.predict({"kind": ["other"] * 60}))


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("slopes", [False, True])
def test_contributions_add_up_to_the_raw_score(path, n_outputs, slopes):
    model = random_model(4, n_outputs=n_outputs, slopes=slopes)
    tw.export_onnx(model, path, outputs=["contributions", "raw"])
    session, columns = load(path), random_rows(model.features, 200)
    base = json.loads(session.get_modelmeta().custom_metadata_map["contributions_base"])
    for contributions, raw in on_both_routes(session, feed_of(columns)):
        assert_agree(contributions, model.contributions(columns).values)
        assert_agree(contributions.sum(axis=1) + base, raw)


@pytest.mark.parametrize(("n_scores", "count"), [(1, 1), (2, 4), (6, 4), (40, 3), (40, 30)])
def test_a_ranking_breaks_ties_by_order_and_pads_with_empty_text(path, monkeypatch, n_scores, count):
    features = (NumericFeature("x", np.arange(60.0)),)
    rng, texts = np.random.default_rng(0), tuple(f"reason ü {k}" for k in range(50))
    scores, numbers = rng.integers(-2, 3, (62, n_scores)), rng.integers(50, size=(62, n_scores))
    table = GridTable(main_effect(features, 0).axes, value_channels(2 * n_scores), np.hstack([scores, numbers]) * 1.0)
    sums = TableSum(np.zeros(2 * n_scores), (table,))
    reasons = Output("reasons", sums, (count,), tuple(map(str, range(count))), ranking=Ranking(count, texts))
    monkeypatch.setattr(Model, "output", lambda model, name: reasons)
    tw.export_onnx(model_of(features, []), path, outputs="reasons")
    expected = []
    for own, text_of in zip(scores[2:], numbers[2:], strict=True):
        ranked = sorted((k for k in range(n_scores) if own[k] > 0), key=lambda k: -own[k])
        expected.append(([texts[text_of[k]] for k in ranked] + [""] * count)[:count])
    for (found,) in on_both_routes(load(path), {"x": np.arange(60.0)}):
        assert found.tolist() == expected


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("name", ["years", "age"])
def test_exposure_multiplies_only_the_prediction(path, n_outputs, name):
    model = random_model(5, "log", n_outputs)
    tw.export_onnx(model, path, outputs=["prediction", "raw"], exposure=name)
    columns = random_rows(model.features, 90) | {name: np.linspace(0, 3, 90)}
    for prediction, raw in on_both_routes(load(path), feed_of(columns)):
        assert_agree(prediction, model.predict(columns, exposure=columns[name]))
        assert_agree(raw, model.predict_raw(columns))


def test_the_graph_optimiser_changes_no_bit_and_the_reference_evaluator_agrees(path):
    model = random_model(6, "softmax", 3, slopes=True)
    tw.export_onnx(model, path, "matrix")
    rows = model.encode(random_rows(model.features, 100))
    plain, optimised = (on_both_routes(load(path, optimise), {"features": rows}) for optimise in (False, True))
    np.testing.assert_array_equal(plain, optimised)
    assert_agree(ReferenceEvaluator(str(path)).run(None, {"features": rows})[0], model.predict(rows))


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_scores_in_the_millions_keep_every_bit_even_with_slopes(path, n_outputs):
    model = random_model(8, n_outputs=n_outputs, slopes=True, n_grids=12)
    tables = tuple(replace(table, values=table.values * 1e7) for table in model.sums.tables)
    model = replace(model, sums=replace(model.sums, tables=tables))
    tw.export_onnx(model, path, "matrix", outputs=["raw", "contributions"])
    rows = model.encode(random_rows(model.features, 500))
    for raw, contributions in on_both_routes(load(path), {"features": rows}):
        np.testing.assert_array_equal(raw, model.predict_raw(rows))
        np.testing.assert_array_equal(contributions, model.contributions(rows).values)


def test_the_children_of_a_root_never_share_a_number(path):
    """Older versions of ONNX Runtime would take that root for a leaf."""
    features = (NumericFeature("x", np.arange(3.0)),)
    tree = Tree.of([0, 0], [~1, ~0], [1, ~2], [(2,), (3,)])
    assert_scores_naively(model_of(features, [TreeTable(tree, (Channel(0),), np.arange(3.0)[:, None])]), path)
    few_rows = onnx.helper.get_node_attr_value(onnx.load(path).graph.node[-1], "then_branch")
    (walker,) = (node for node in few_rows.node if node.op_type == "TreeEnsemble")
    true, false = (onnx.helper.get_node_attr_value(walker, f"nodes_{side}nodeids") for side in ("true", "false"))
    assert true[0] != false[0]


def test_the_file_is_standard_described_and_reproducible(path, capfd):
    model = random_model(7, "softmax", 3)
    tw.export_onnx(model, path)
    first, proto = path.read_bytes(), onnx.load(path)
    tw.export_onnx(model, path)
    assert path.read_bytes() == first
    assert {opset.domain for opset in proto.opset_import} == {"", "ai.onnx.ml"}
    session = load(path)
    assert capfd.readouterr().err == ""
    assert [(i.name, i.shape) for i in session.get_inputs()] == [(name, ["N"]) for name in model.feature_names]
    assert [(o.name, o.type, o.shape) for o in session.get_outputs()] == [("prediction", "tensor(double)", ["N", 3])]
    metadata = session.get_modelmeta().custom_metadata_map
    assert metadata["model_hash"] == model.hash
    assert json.loads(metadata["labels"])["region"] == list(model.features[3].labels)
    assert json.loads(metadata["classes"]) == ["class 0", "class 1", "class 2"]


def test_features_may_have_the_names_of_the_graphs_own_values(path):
    stems = ("constant", "Unsqueeze", "Concat", "block", "block_rows", "going", "Slice")
    names = [f"{stem}_{k}" for stem in stems for k in range(70)] + ["N", "features", "raw score", "größe\n"]
    features = [NumericFeature(name, np.array([0.0])) for name in names]
    assert_scores_naively(model_of(features, [main_effect(features, c, c) for c in range(0, 494, 7)]), path, 40)


@pytest.mark.parametrize(
    ("feature", "options", "message"),
    [
        (NumericFeature("prediction"), {}, "'prediction' has the name of an output"),
        (NumericFeature(""), {}, "cannot be named ''"),
        (TextFeature("kind", ("", "a")), {}, "'kind' has the empty string as a label"),
        (TextFeature("kind", ("a",)), {"exposure": "kind"}, "exposure='kind'"),
        (NumericFeature("x"), {"exposure": "features", "inputs": "matrix"}, "exposure='features'"),
        (NumericFeature("x"), {"inputs": "matirx"}, "Did you mean 'matrix'"),
        (NumericFeature("x"), {"outputs": ["probability"]}, "no output 'probability'"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(tmp_path, feature, options, message):
    record = Record(objective="poisson", source="synthetic", takes_exposure=True)
    model = replace(model_of([feature], [main_effect([feature], 0)]), link="log", record=record)
    with pytest.raises(tw.TablewrightError, match=message):
        tw.export_onnx(model, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())
    assert_scores_naively(model, tmp_path / "model.onnx", 40, inputs="matrix")


@pytest.mark.parametrize("depth", [2, 3, 6])
def test_the_example_scores_the_loan_book_as_xgboost_does(path, depth):
    data = ROOT / "fixtures" / "loan_book.csv"
    frame = pd.read_csv(data).drop(columns="id")
    y, X = frame.pop("default"), frame.astype(dict.fromkeys(["home", "purpose", "region"], "category"))
    source = xgboost.XGBClassifier(n_estimators=40, max_depth=depth, enable_categorical=True, n_jobs=1).fit(X, y)
    model = tw.compile(source)
    tw.export_onnx(model, path, outputs=["prediction", "raw"])
    script = ROOT / "docs" / "examples" / "onnx_runtime" / "score.py"
    printed = subprocess.run([sys.executable, script, path, data], capture_output=True, text=True, check=True).stdout
    scores = pd.read_csv(io.StringIO(printed))
    assert_agree(scores["raw"].to_numpy(), model.predict_raw(X))
    np.testing.assert_allclose(scores["prediction"], source.predict_proba(X)[:, 1], atol=1e-5)


@pytest.mark.parametrize("integer", [False, True])
def test_a_scorecard_gives_its_points_and_reasons(path, integer):
    model = random_model(9, "logit")
    model = replace(model, record=Record(objective="logistic", source="synthetic", classes=(0, 1)))
    columns = random_rows(model.features, 300)
    card = tw.scorecard(model, data=columns, integer=integer)
    tw.export_onnx(card, path, outputs=["points", "reasons"])
    for points, reasons in on_both_routes(load(path), feed_of(columns)):
        assert_agree(points, np.asarray(card.points(columns), np.float64))
        assert reasons.tolist() == [[text or "" for text in row] for row in card.reasons(columns)]
    assert tw.verify(card, path, columns).passed
