"""XGBoost boosters, wrappers and files, read from the library's own JSON or UBJSON document."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from tablewright.importers import native, ubjson
from tablewright.importers.forest import Forest, Indices, Shape, Tests, joined, ranges, starts_of, walk
from tablewright.importers.source import Hints, Source, class_weighting, numbered_classes, plain, unfitted
from tablewright.importers.thresholds import float32_above, float32_at_least
from tablewright.importers.xgboost_labels import category_labels
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.limits import check_limit
from tablewright_runtime.links import Link
from tablewright_runtime.record import ClassLabel, Record
from tablewright_runtime.validation import require

_NEWEST_MAJOR_VERSION = 3
_STATED_COUNT = rb'(?s:":\s*"|SL.{8})(\d{1,18})'  # what follows a key, in JSON or in UBJSON
_OBJECTIVES: dict[Link, str] = {
    "identity": "reg:squarederror reg:linear reg:squaredlogerror reg:absoluteerror reg:pseudohubererror "
    "reg:quantileerror rank:pairwise rank:ndcg rank:map binary:logitraw",
    "logit": "binary:logistic reg:logistic",
    "step": "binary:hinge",
    "log": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "softmax": "multi:softprob multi:softmax",
}
_LINKS = {objective: link for link, objectives in _OBJECTIVES.items() for objective in objectives.split()}


def from_object(model: Any, hints: Hints) -> Source:
    wrapped = hasattr(model, "get_booster")
    if wrapped and not model.__sklearn_is_fitted__():
        raise unfitted(model)
    booster = model.get_booster() if wrapped else model
    if wrapped and hints.missing is None:
        hints = replace(hints, missing=model.missing)
    try:
        n_inputs, n_rounds = booster.num_features(), booster.num_boosted_rounds()
    except ValueError:
        raise unfitted(model) from None
    check_limit("features", n_inputs)
    check_limit("trees", n_rounds)
    content = bytes(booster.save_raw("ubj"))
    _check_size(content)
    hints = replace(hints, rounds=hints.rounds or ("best" if wrapped else "all"))
    source = _read(ubjson.decode(content), hints, partial(native.xgboost_scores, booster))
    if wrapped and callable(model.objective):
        source = replace(source, link=None).noting(objective="custom")
    if source.record.classes and hasattr(model, "classes_"):
        source = source.noting(classes=plain(model.classes_))
    trainer = json.loads(booster.save_config())["learner"]["gradient_booster"]
    asked = trainer.get("gbtree", trainer).get("tree_train_param", {})
    return replace(
        source,
        monotone=[
            int(sign) for sign in asked.get("monotone_constraints", "").strip("()[] ").split(",") if sign.strip()
        ],
        interaction_sets=json.loads(asked.get("interaction_constraints") or "null"),
    )


def from_file(content: bytes, hints: Hints) -> Source:
    _check_size(content)
    document = ubjson.decode(content) if content.startswith(b"{L") else json.loads(content)
    # A wrapper leaves a note in the file. It stops at the best round, and a plain booster does not.
    note = document["learner"].get("attributes", {}).get("scikit_learn")
    missing = json.loads(note or "{}").get("missing") if hints.missing is None else hints.missing
    hints = replace(hints, missing=missing, rounds=hints.rounds or ("best" if note else "all"))
    # No release reads the files of a later one, and 3.2 crashes on the vector leaves of earlier ones.
    written_by = [int(part) for part in document["version"][:2]]
    old_vectors = written_by < [3, 2] and _has_vector_leaves(_tree_model(document["learner"]).get("trees", ()))
    readers = written_by, [3, 2] if old_vectors else [_NEWEST_MAJOR_VERSION + 1]
    scores = partial(native.in_child, "xgboost_scores", content, readers=readers)
    return _read(document, hints, scores if find_spec("xgboost") else None)


def _check_size(content: bytes) -> None:
    """By the counts that the document states, before the work of parsing it."""
    for key, quantity in ((b"num_trees", "trees"), (b"num_feature", "features")):
        if stated := re.compile(key + _STATED_COUNT).match(content, max(0, content.find(key))):
            check_limit(quantity, int(stated[1]))


def _tree_model(learner: dict[str, Any]) -> Any:
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]  # DART's lies one level down


def _has_vector_leaves(trees: list[Any]) -> bool:
    return any(int(tree["tree_param"].get("size_leaf_vector", 1)) > 1 for tree in trees)


def _read(document: dict[str, Any], hints: Hints, scores: Callable[..., native.Scores] | None) -> Source:
    learner, version = document["learner"], [int(part) for part in document["version"]]
    if version[0] > _NEWEST_MAJOR_VERSION:
        raise TablewrightError(f"XGBoost {version[0]} is newer than this release can read. Upgrade Tablewright.")
    booster, parameters = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] == "gblinear":
        raise TablewrightError("An XGBoost gblinear model has no trees. Train with booster='gbtree'.")
    model = _tree_model(learner)
    n_inputs = int(parameters["num_feature"])
    n_outputs = max(1, int(parameters["num_class"]), int(parameters.get("num_target", 1)))
    check_limit("features", n_inputs)
    check_limit("outputs", n_outputs)
    if hasattr(hints.data, "toarray"):
        raise TablewrightError(
            "To XGBoost, what a sparse matrix leaves out is missing. If it was trained on one, pass missing=0, "
            "and data.toarray() as the data."
        )
    names = learner.get("feature_names") or hints.names(n_inputs, "f")
    require(len(names) == n_inputs, "it has the wrong number of feature names")

    trees, weights = model["trees"], booster.get("weight_drop")
    counts = {len(trees), len(model["tree_info"]), int(model["gbtree_model_param"]["num_trees"])}
    require(len(counts) == 1 and (weights is None or len(weights) == len(trees)), "its counts of trees disagree")
    settings: dict[str, ClassLabel | None] = {}
    rounds = 0  # all
    if (best := learner.get("attributes", {}).get("best_iteration")) is not None:
        settings = {"best_iteration": int(best), "rounds": hints.rounds}
        if hints.rounds == "best":
            rounds = int(best) + 1
            trees = trees[: _trees_in(rounds, model, n_outputs)]
    forest, nominal = _forest(trees, model["tree_info"], weights, n_outputs)
    nominal |= {position for position, kind in enumerate(learner.get("feature_types") or ()) if kind == "c"}
    missing = np.nan if hints.missing is None else float(hints.missing)
    if not np.isnan(missing):
        settings["missing"] = str(missing)
        forest = forest.with_missing_band(float(float32_at_least(missing)), float(float32_above(np.float32(missing))))

    objective = str(learner["objective"]["name"])
    if objective == "reg:tweedie":
        settings["tweedie_power"] = float(learner["objective"]["tweedie_regression_param"]["tweedie_variance_power"])
    if objective.startswith("binary:"):
        settings |= class_weighting(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
    link = _LINKS.get(objective)
    replaced = hints.trained_with == "offset"
    intercept = np.zeros(n_outputs) if replaced else _intercept(parameters["base_score"], link or hints.link, n_outputs)
    classifies = objective.startswith("multi:") or (objective.startswith("binary:") and n_outputs == 1)

    def score(matrix: Floats) -> native.Scores:
        assert scores is not None
        raw, predictions = scores(matrix, rounds=rounds, missing=missing, offset_width=n_outputs * replaced)
        return raw, () if objective == "multi:softmax" else predictions  # it predicts the class

    return Source(
        names=names,
        forest=forest,
        intercept=intercept,
        link=link,
        record=Record(
            objective=objective,
            source="xgboost " + ".".join(map(str, version)),
            classes=numbered_classes(n_outputs) if classifies else (),
            settings=settings,
        ),
        score=scores and score,
        labels=category_labels(model, names, sorted(nominal), bool(learner.get("feature_names")), hints),
        unseen_code=-1.0,
        nominal=frozenset(nominal),
        sums_in_float32=True,
    )


def _trees_in(rounds: int, model: dict[str, Any], n_outputs: int) -> int:
    if "iteration_indptr" in model:
        count = int(model["iteration_indptr"][rounds])
    else:
        count = rounds * n_outputs * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    require(rounds > 0 and 0 < count <= len(model["trees"]), "its best round is not one of its rounds")
    return count


@np.errstate(all="ignore")
def _intercept(base_score: str, link: Link | None, n_outputs: int) -> Floats:
    """In float32, step by step as the library does: near a probability of 1 the rounding shows."""
    base = np.array(base_score.strip("[]").split(","), np.float32)
    margin = -np.log(1 / base - 1) if link == "logit" else np.log(base) if link == "log" else base
    return np.broadcast_to(margin, n_outputs).astype(np.float64)


def _forest(trees: list[Any], outputs: Any, weights: Any, n_outputs: int) -> tuple[Forest, set[int]]:
    sizes = [int(tree["tree_param"]["num_nodes"]) for tree in trees]

    def field(name: str, dtype: type) -> Any:
        return joined([tree[name] for tree in trees], dtype, sizes)

    right = field("right_children", np.int64)
    shape = walk(sizes, field("left_children", np.int64), right)
    conditions, splits = field("split_conditions", np.float32), shape.splits
    vector_leaves = _has_vector_leaves(trees)
    values = _leaf_vectors(trees, shape, right, n_outputs) if vector_leaves else conditions[shape.leaves, None]
    values = values.astype(np.float64)
    if weights is not None:
        values *= shape.per_leaf(np.asarray(weights, np.float32)[: len(trees)])[:, None]

    column, categorical = field("split_indices", np.int64)[splits], field("split_type", np.int64)[splits] == 1
    owner, codes = _category_sets(trees, sizes, splits[categorical])
    owner, numeric = np.flatnonzero(categorical)[owner], np.flatnonzero(~categorical)
    tests = Tests.of(
        column,
        field("default_left", np.int64)[splits] == 0,
        (numeric, float32_at_least(conditions[splits[numeric]])),
        (owner, float32_at_least(codes)),
        (owner, float32_at_least(codes + 1)),
    )
    gains, covers = (
        field(name, np.float32)[splits].astype(np.float64)
        if all(len(tree.get(name, ())) == size for tree, size in zip(trees, sizes, strict=True))
        else None
        for name in ("loss_changes", "sum_hessian")
    )
    first_output = np.asarray(outputs, np.int64)[: len(trees)]
    return Forest(shape, tests, values, first_output, gains, covers), set(np.unique(column[categorical]).tolist())


def _leaf_vectors(trees: list[Any], shape: Shape, right: Indices, n_outputs: int) -> Any:
    # Since 3.2 a leaf's right child is its row of `leaf_weights`. Before, each node had a row of `base_weights`.
    key = "leaf_weights" if "leaf_weights" in trees[0] else "base_weights"
    vectors = [np.asarray(tree[key], np.float32).reshape(-1, n_outputs) for tree in trees]
    counts = np.array([len(own) for own in vectors])
    if key == "base_weights":
        require(counts.sum() == len(right), "a tree has the wrong number of leaf values")
        return np.concatenate(vectors)[shape.leaves]
    rows = right[shape.leaves]
    require(((rows >= 0) & (rows < shape.per_leaf(counts))).all(), "a leaf has no values")
    return np.concatenate(vectors)[rows + shape.per_leaf(starts_of(counts)[:-1])]


def _category_sets(trees: list[Any], sizes: list[int], wanted: Indices) -> tuple[Indices, Indices]:
    """The codes that go right at the nodes `wanted`, as (position in `wanted`, code)."""
    if not len(wanted):
        return wanted, wanted
    n_sets, n_codes = ([len(tree[key]) for tree in trees] for key in ("categories_nodes", "categories"))
    nodes, starts, lengths = (
        joined([tree[f"categories_{part}"] for tree in trees], np.int64, n_sets)
        for part in ("nodes", "segments", "sizes")
    )
    whole = (starts >= 0) & (lengths >= 0) & (np.maximum(starts, starts + lengths) <= np.repeat(n_codes, n_sets))
    require((whole & (nodes >= 0) & (nodes < np.repeat(sizes, n_sets))).all(), "a set of categories is out of range")
    set_of = np.full(sum(sizes), -1)
    set_of[nodes + np.repeat(starts_of(sizes)[:-1], n_sets)] = np.arange(len(nodes))
    sets = set_of[wanted]
    require((sets >= 0).all(), "a split has no set of categories")
    starts += np.repeat(starts_of(n_codes)[:-1], n_sets)
    codes = joined([tree["categories"] for tree in trees], np.int64)[ranges(starts[sets], lengths[sets])]
    require(((codes >= 0) & (codes < 2**24)).all(), "a category code is out of range")
    return np.repeat(np.arange(len(wanted)), lengths[sets]), codes
