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
from tablewright.importers.file_formats import XGBOOST_BINARY
from tablewright.importers.source import Hints, Source, numbered_classes, plain, unfitted
from tablewright.importers.thresholds import float32_above, float32_at_least
from tablewright.importers.xgboost_labels import category_labels
from tablewright.importers.xgboost_offsets import COUNT_OBJECTIVES, rules_out_offset
from tablewright.importers.xgboost_trees import forest_of, has_vector_leaves
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.limits import check_limit
from tablewright_runtime.links import Link
from tablewright_runtime.record import ClassLabel, Record
from tablewright_runtime.validation import require

NEWEST_TESTED = (3, 4)
_SORTS_QUANTILES_SINCE = [3, 4]
_RELEASE = re.compile(rb'version(?:"\s*:\s*\[\s*(\d{1,9})\s*,\s*(\d{1,9})|\[#L.{8}[iU](.)[iU](.))', re.DOTALL)
_LINEAR = "An XGBoost gblinear model has no trees. Train with booster='gbtree'."
_STATED_COUNT = rb'(?s:":\s*"|SL.{8})(\d{1,18})'  # what follows a key, in JSON or in UBJSON
_OBJECTIVES: dict[Link, str] = {
    "identity": "reg:squarederror reg:linear reg:squaredlogerror reg:absoluteerror reg:pseudohubererror "
    "reg:quantileerror reg:expectileerror rank:pairwise rank:ndcg rank:map binary:logitraw",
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
    scores: Callable[..., native.Scores] | None
    if header := XGBOOST_BINARY.match(content):
        from tablewright.importers.xgboost_binary import read_binary

        if header["booster"] == b"gblinear":
            raise TablewrightError(_LINEAR)
        document, scores = read_binary(header, _LINKS.get(header["objective"].decode()))
    else:
        _check_size(content)
        document = ubjson.decode(content) if content.startswith(b"{L") else json.loads(content)
        snapshot = "Model" in document  # a checkpoint, with the settings of training beside the model
        document = document["Model"] if snapshot else document
        # No release reads the files of a later one, and 3.2 crashes on the vector leaves of earlier ones.
        written_by = [int(part) for part in document["version"][:2]]
        old_vectors = written_by < [3, 2] and has_vector_leaves(_tree_model(document["learner"]).get("trees", ()))
        readers = written_by, [3, 2] if old_vectors else None
        job = partial(native.in_child, "xgboost_scores", content, readers=readers, snapshot=snapshot)
        scores = job if find_spec("xgboost") else None
    # A wrapper leaves a note in the file. It stops at the best round, and a plain booster does not.
    note = document["learner"].get("attributes", {}).get("scikit_learn")
    missing = json.loads(note or "{}").get("missing") if hints.missing is None else hints.missing
    hints = replace(hints, missing=missing, rounds=hints.rounds or ("best" if note else "all"))
    return _read(document, hints, scores)


def release_of(content: bytes) -> tuple[int, ...]:
    """The release that wrote a file, found without parsing it."""
    stated = found[-1] if (found := _RELEASE.findall(content)) else ()  # as digits in JSON, or bytes in UBJSON
    return tuple(int(part) if position < 2 else ord(part) for position, part in enumerate(stated) if part)


def _check_size(content: bytes) -> None:
    """By the counts that the document states, before the work of parsing it."""
    for key, quantity in ((b"num_trees", "trees"), (b"num_feature", "features")):
        if stated := re.compile(key + _STATED_COUNT).match(content, max(0, content.find(key))):
            check_limit(quantity, int(stated[1]))


def _tree_model(learner: dict[str, Any]) -> Any:
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]  # before 3.3, DART's lay one level down


def _read(document: dict[str, Any], hints: Hints, scores: Callable[..., native.Scores] | None) -> Source:
    learner, version = document["learner"], [int(part) for part in document["version"]]
    booster, parameters = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] == "gblinear":
        raise TablewrightError(_LINEAR)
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

    trees, weights = model["trees"], booster.get("weight_drop", model.get("weight_drop"))  # DART's, moved in 3.3
    counts = {len(trees), len(model["tree_info"]), int(model["gbtree_model_param"]["num_trees"])}
    require(len(counts) == 1 and (weights is None or len(weights) == len(trees)), "its counts of trees disagree")
    settings: dict[str, ClassLabel | None] = {}
    rounds = 0  # all
    if (best := learner.get("attributes", {}).get("best_iteration")) is not None:
        settings = {"best_iteration": int(best), "rounds": hints.rounds}
        if hints.rounds == "best":
            rounds = int(best) + 1
            trees = trees[: _trees_in(rounds, model, n_outputs)]
    forest, nominal = forest_of(trees, model["tree_info"], weights, n_outputs)
    require(all(0 <= position < n_inputs for position in nominal), "a split tests a feature that it lacks")
    nominal |= {position for position, kind in enumerate(learner.get("feature_types") or ()) if kind == "c"}
    missing = np.nan if hints.missing is None else float(hints.missing)
    if not np.isnan(missing):
        settings["missing"] = str(missing)
        forest = forest.with_missing_band(float(float32_at_least(missing)), float(float32_above(np.float32(missing))))

    objective = str(learner["objective"]["name"])
    several = n_outputs > 1 and objective in ("reg:quantileerror", "reg:expectileerror")
    if several and (objective == "reg:expectileerror" or version >= _SORTS_QUANTILES_SINCE):
        kind = objective.removeprefix("reg:").removesuffix("error")
        raise TablewrightError(
            f"This XGBoost model keeps its {n_outputs} {kind}s in order by a step after its trees, which tables "
            f"cannot reproduce. Train a model for each {kind}_alpha."
        )
    power = learner["objective"].get("tweedie_regression_param", {}).get("tweedie_variance_power")
    class_weight = learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1)
    link = _LINKS.get(objective, hints.link)  # so that a stated one is checked, where the library has its own
    replaced = hints.trained_with == "offset"
    # Later releases take this base_score for a margin, so they can check only the trees.
    old_logit = objective == "binary:logitraw" and [1, 0] <= version < [1, 3]
    base = np.array(parameters["base_score"].strip("[]").split(","), np.float32)
    intercept = np.zeros(n_outputs) if replaced else _intercept(base, "logit" if old_logit else link, n_outputs)
    if objective in COUNT_OBJECTIVES and hints.trained_with is None and trees:
        _refuse_if_offset_is_possible(trees[0], learner["objective"], float(base[0]))
    classifies = objective.startswith("multi:") or (objective.startswith("binary:") and n_outputs == 1)

    def score(matrix: Floats) -> native.Scores:
        assert scores is not None
        trees_only = replaced or old_logit
        raw, predictions = scores(matrix, rounds=rounds, missing=missing, offset_width=n_outputs * trees_only)
        # multi:softmax predicts the class, and a later release sorts the quantiles.
        follows_link = objective != "multi:softmax" and not several
        return raw + intercept[0] * old_logit, predictions if follows_link and not old_logit else ()

    return Source(
        names=names,
        forest=forest,
        intercept=intercept,
        link=link,
        record=Record(
            objective=objective,
            source="xgboost " + ".".join(map(str, version)),
            classes=numbered_classes(n_outputs) if classifies else (),
            tweedie_power=power and float(power),
            class_weight=float(class_weight) if objective.startswith("binary:") else 1.0,
            settings=settings,
        ),
        score=scores and score,
        labels=category_labels(model, names, sorted(nominal), bool(learner.get("feature_names")), version, hints),
        unseen_code=-1.0,
        nominal=frozenset(nominal),
        sums_in_float32=True,
    )


def _refuse_if_offset_is_possible(first_tree: dict[str, Any], objective: dict[str, Any], base_score: float) -> None:
    if not rules_out_offset(first_tree, objective, base_score):
        raise TablewrightError(
            f"This {objective['name']} model may have been trained with an offset, which XGBoost does not record, "
            "and its rates would then be wrong. Say how exposure entered training with trained_with= "
            "(--trained-with): 'offset' for base_margin, 'weight' for a rate weighted by exposure, or 'none'."
        )


def _trees_in(rounds: int, model: dict[str, Any], n_outputs: int) -> int:
    if "iteration_indptr" in model:
        count = int(model["iteration_indptr"][rounds])
    else:
        count = rounds * n_outputs * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    require(rounds > 0 and 0 < count <= len(model["trees"]), "its best round is not one of its rounds")
    return count


@np.errstate(all="ignore")
def _intercept(base: Any, link: Link | None, n_outputs: int) -> Floats:
    """In float32, step by step as the library does: near a probability of 1 the rounding shows."""
    margin = -np.log(1 / base - 1) if link == "logit" else np.log(base) if link == "log" else base
    return np.broadcast_to(margin, n_outputs).astype(np.float64)
