"""CatBoost models and files, read from the library's JSON export."""

import json
import re
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from tablewright.importers import native
from tablewright.importers.catboost_conditions import Conditions
from tablewright.importers.catboost_labels import category_columns
from tablewright.importers.catboost_trees import forest_of
from tablewright.importers.source import Hints, Source, numbered_classes, plain, unfitted
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.limits import check_limit
from tablewright_runtime.links import Link
from tablewright_runtime.record import ClassLabel, Record
from tablewright_runtime.validation import require

NEWEST_TESTED = (1, 2)
_LOSSES: dict[Link, str] = {
    "identity": "RMSE MAE MAPE Quantile MultiQuantile Expectile LogLinQuantile Lq Huber LogCosh MultiRMSE Cox "
    "MultiRMSEWithMissingValues SurvivalAft PairLogit PairLogitPairwise YetiRank YetiRankPairwise LambdaMart "
    "StochasticFilter StochasticRank QueryRMSE QuerySoftMax QueryCrossEntropy GroupQuantile",
    "logit": "Logloss CrossEntropy Focal MultiLogloss MultiCrossEntropy MultiClassOneVsAll",
    "softmax": "MultiClass",
    "log": "Poisson Tweedie",
}
_LINKS = {loss: link for link, losses in _LOSSES.items() for loss in losses.split()}
_CLASSIFYING = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_TEXT_FEATURES = "CatBoost's text and embedding features cannot become tables. Train without them."


def from_object(model: Any, hints: Hints) -> Source:
    if not hasattr(model, "is_fitted") or not model.is_fitted():
        raise unfitted(model)
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise TablewrightError(_TEXT_FEATURES)
    check_limit("features", len(model.feature_names_))
    check_limit("trees", model.tree_count_)
    return _read(json.loads(native.catboost_export(model)), hints, partial(native.catboost_scores, model))


def from_file(content: bytes, hints: Hints) -> Source:
    at_hand, binary = find_spec("catboost") is not None, content.startswith(b"CBM1")
    if binary and not at_hand:
        raise TablewrightError("A cbm file needs CatBoost: install tablewright[catboost], or save the model as JSON.")
    text = native.in_child("catboost_export", content, format="cbm") if binary else content
    check_limit("trees", text.count(b'"leaf_values"'))
    check_limit("features", text.count(b'"flat_feature_index"'))
    scores = partial(native.in_child, "catboost_scores", content, format="cbm" if binary else "json")
    return _read(json.loads(text), hints, scores if at_hand else None)


def release_of(content: bytes) -> tuple[int, ...]:
    """The release that trained a file's model, by the tag of its build, if it has one."""
    stated = re.search(rb"Branch: [\w/]*?/v(\d{1,9})\.(\d{1,9})", content)
    return tuple(map(int, stated.groups())) if stated else ()


def _read(document: dict[str, Any], hints: Hints, scores: Callable[..., native.Scores] | None) -> Source:
    info, about = document["features_info"], document["model_info"]
    if info.get("text_features") or info.get("embedding_features"):
        raise TablewrightError(_TEXT_FEATURES)
    described = [*info.get("float_features", ()), *info.get("categorical_features", ())]
    check_limit("features", len(described))
    stored = {entry["flat_feature_index"]: entry.get("feature_id") for entry in described}
    require(sorted(stored) == list(range(len(described))), "its features are not numbered in order")
    names = [stored[position] or str(position) for position in range(len(described))]
    if names == Hints().names(len(names), ""):
        names = hints.names(len(names), "")

    scale, bias = document["scale_and_bias"]
    categories = category_columns(document, names, hints)
    forest = forest_of(document, Conditions(document, categories, names, hints.max_table_cells))
    n_outputs = forest.values.shape[1]
    parameters = about.get("params", {})
    loss = str(parameters.get("loss_function", {}).get("type", "unknown"))
    if loss == "RMSEWithUncertainty" and hints.link is None:
        raise TablewrightError(
            "The two outputs of RMSEWithUncertainty have different links. Pass link='identity' for the mean and "
            "the logarithm of the standard deviation."
        )
    signs = parameters.get("tree_learner_options", {}).get("monotone_constraints") or {}
    texts = {str(category.position): category.texts for category in categories.values()}
    return Source(
        names=names,
        forest=forest.scaled(float(scale)),
        intercept=np.zeros(n_outputs) + np.asarray(bias or 0.0, np.float64),
        link=_LINKS.get(loss),
        record=Record(
            objective=loss,
            source="catboost",
            classes=_classes(about.get("class_params", {}), n_outputs) if loss in _CLASSIFYING else (),
            **_loss_fields(loss, parameters),
        ),
        score=scores and partial(scores, labels=texts, classifies=_LINKS.get(loss) in ("logit", "softmax")),
        # CatBoost takes no missing label, so an empty one is what stood for it in training.
        labels={
            category.position: [None if label == "" else label for label in category.labels]
            for category in categories.values()
        },
        unseen_code=-1.0,
        nominal=frozenset(category.position for category in categories.values()),
        monotone=[int(signs.get(str(position), 0)) for position in range(len(names))],
    )


def _loss_fields(loss: str, parameters: dict[str, Any]) -> dict[str, Any]:
    if loss == "Tweedie":
        return {"tweedie_power": float(parameters["loss_function"]["params"]["variance_power"])}
    weights = parameters.get("data_processing_options", {}).get("class_weights") or []
    return {"class_weight": weights[1] / weights[0]} if len(weights) == 2 and weights[0] else {}


def _classes(parameters: dict[str, Any], n_outputs: int) -> tuple[ClassLabel, ...]:
    classes = plain(parameters.get("class_names") or range(parameters.get("classes_count", 0)))
    if len(classes) > max(2, n_outputs):
        raise TablewrightError("This CatBoost model declares classes that it never saw. Train it on those it has.")
    return classes if len(classes) == max(2, n_outputs) else numbered_classes(n_outputs)
