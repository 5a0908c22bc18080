"""scikit-learn's decision trees, forests and gradient boostings, read from their node arrays."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import sklearn
from sklearn import ensemble, tree

from tablewright.importers.forest import Forest, Tests, joined, set_bits, starts_of, walk
from tablewright.importers.inputs import distinct_labels
from tablewright.importers.native import LINK_ROWS, Scores
from tablewright.importers.sklearn_categories import category_splits
from tablewright.importers.source import Hints, Label, Source, plain, unfitted, with_class_weight
from tablewright.importers.thresholds import above, float32_above
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.limits import check_limit
from tablewright_runtime.links import Link
from tablewright_runtime.record import Record

_TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_BOOSTINGS = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAM_BOOSTINGS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
# The link and the scale of the raw score, by the class of the loss's link.
_LINKS: dict[str, tuple[Link | None, float]] = {
    "IdentityLink": ("identity", 1.0),
    "LogLink": ("log", 1.0),
    "LogitLink": ("logit", 1.0),
    "HalfLogitLink": ("logit", 2.0),
    "MultinomialLogit": ("softmax", 1.0),
}
_WORDS_IN_BITSET = 8
_Labels: TypeAlias = dict[int, list[Label | None]]


def from_object(model: Any, hints: Hints) -> Source:
    if not isinstance(model, (*_TREES, *_FORESTS, *_BOOSTINGS, *_HISTOGRAM_BOOSTINGS)):
        remedy = (
            "its best_estimator_"
            if hasattr(model, "best_estimator_")
            else "a linear model, a tree, a forest or a gradient boosting"
        )
        raise TablewrightError(f"scikit-learn's {type(model).__name__} cannot be compiled. Pass {remedy}.")
    if not hasattr(model, "n_features_in_"):
        raise unfitted(model)
    if hints.trained_with == "offset":
        raise TablewrightError("scikit-learn cannot train with an offset. For a rate, use trained_with='weight'.")
    if hasattr(model, "classes_") and getattr(model, "n_outputs_", 1) > 1:
        raise TablewrightError("A classifier of several targets is not supported. Train one for each target.")
    check_limit("features", model.n_features_in_)
    names = list(getattr(model, "feature_names_in_", ())) or hints.names(model.n_features_in_, "x")
    objective = getattr(model, "loss", None) or model.criterion
    record = Record(
        objective=objective if isinstance(objective, str) else type(objective).__name__,
        source=f"scikit-learn {sklearn.__version__}, {type(model).__name__}",
        classes=plain(getattr(model, "classes_", ())),
        random_cuts=isinstance(model, ensemble.ExtraTreesClassifier | ensemble.ExtraTreesRegressor)
        or getattr(model, "splitter", None) == "random",
    )
    boosted = _boosting if isinstance(model, _BOOSTINGS) else _histogram_boosting
    source = (_average if isinstance(model, (*_TREES, *_FORESTS)) else boosted)(model, names, record)
    source = with_class_weight(source, getattr(model, "class_weight", None))
    if (signs := getattr(model, "monotonic_cst", None)) is None:
        return source
    by_input = [signs.get(name, 0) for name in names] if isinstance(signs, dict) else signs
    return replace(source, monotone=list(map(int, by_input)))


def _average(model: Any, names: list[str], record: Record) -> Source:
    trees = [estimator.tree_ for estimator in getattr(model, "estimators_", [model])]
    forest = _forest(trees, 1)
    binary = len(record.classes) == 2
    if record.classes:
        if len(record.classes) == 1:
            raise TablewrightError("This classifier saw only one class. Train it on rows of each.")
        shares = forest.values / forest.values.sum(axis=1, keepdims=True)
        forest = replace(forest, values=shares[:, int(binary) :])

    intercept = np.zeros(forest.values.shape[1])
    labels = _labels(model, "categorical", names)
    score = partial(_where_accepted, model, partial(_predict, model), len(intercept), labels)
    source = Source(names, forest.scaled(1 / len(trees)), intercept, "identity", record, score, labels)
    return replace(source, nominal=frozenset(labels), refuses_extremes=True)


def _boosting(model: Any, names: list[str], record: Record) -> Source:
    if model.init not in (None, "zero"):
        raise TablewrightError(
            f"The boosting starts from init={type(model.init).__name__}, which is not a tree. Train it without init."
        )
    link, scale = _link(model)
    intercept = scale * model._raw_predict_init(np.zeros((1, len(names)), np.float32))[0]
    forest = _forest([estimator.tree_ for estimator in model.estimators_.ravel()], len(intercept))
    raw = model.decision_function if record.classes else model.predict
    score = partial(_where_accepted, model, lambda matrix: scale * raw(matrix), len(intercept), {})
    forest = forest.scaled(scale * model.learning_rate)
    return Source(names, forest, intercept, link, record, score, refuses_extremes=True)


def _forest(trees: Sequence[Any], trees_per_round: int) -> Forest:
    def field(name: str, dtype: type) -> Any:
        return joined([getattr(tree, name) for tree in trees], dtype)

    sizes = [tree.node_count for tree in trees]
    check_limit("trees", len(trees))
    check_limit("levels in a tree", max(tree.max_depth for tree in trees))
    check_limit("cells", (sum(sizes) + len(trees)) // 2)
    left, right = field("children_left", np.int64), field("children_right", np.int64)
    shape = walk(sizes, left, right)
    splits, first = shape.splits, np.repeat(starts_of(sizes)[:-1], np.diff(shape.split_start))
    column = field("feature", np.int64)[splits]
    listing, owner, codes = category_splits(trees, splits, column)
    numeric = np.delete(np.arange(len(splits)), listing)
    tests = Tests.of(
        column,
        field("missing_go_to_left", np.int64)[splits] == 0,
        (numeric, float32_above(field("threshold", np.float64)[splits[numeric]])),
        (listing, -np.inf),  # the listed codes go left
        (owner, codes),
        (owner, codes + 1),
    )
    weights = field("weighted_n_node_samples", np.float64)
    impurity = weights * field("impurity", np.float64)
    gains = np.maximum(impurity[splits] - impurity[left[splits] + first] - impurity[right[splits] + first], 0.0)
    values = np.concatenate([tree.value.reshape(tree.node_count, -1) for tree in trees])[shape.leaves]
    return Forest(shape, tests, values, np.arange(len(trees)) % trees_per_round, gains, weights[splits])


def _histogram_boosting(model: Any, names: list[str], record: Record) -> Source:
    predictors = [predictor for one_round in model._predictors for predictor in one_round]
    nodes = np.concatenate([predictor.nodes for predictor in predictors])
    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
    shape = walk([len(predictor.nodes) for predictor in predictors], left, nodes["right"].astype(np.int64))
    splits = nodes[shape.splits]

    # The trees read a matrix in which the category columns come first.
    labels = _labels(model, "encoder", names)
    inputs = np.argsort(~model.is_categorical_, kind="stable") if labels else np.arange(len(names))
    numeric, listing = np.flatnonzero(splits["is_categorical"] == 0), np.flatnonzero(splits["is_categorical"])
    bitsets = [predictor.raw_left_cat_bitsets for predictor in predictors]
    number = np.repeat(starts_of(list(map(len, bitsets)))[:-1], np.diff(shape.split_start)) + splits["bitset_idx"]
    words = np.concatenate(bitsets).ravel()
    owner, codes = set_bits(words, _WORDS_IN_BITSET * number[listing], np.full(len(listing), _WORDS_IN_BITSET))
    tests = Tests.of(
        inputs[splits["feature_idx"]],
        splits["missing_go_to_left"] == 0,
        (numeric, above(splits["num_threshold"][numeric])),
        (listing, -np.inf),  # the listed codes go left
        (listing[owner], codes),
        (listing[owner], codes + 1),
    )
    link, scale = _link(model)
    intercept = scale * model._baseline_prediction.ravel()
    outputs = np.arange(len(predictors)) % len(intercept)
    forest = Forest(shape, tests, nodes["value"][shape.leaves, None], outputs, splits["gain"], splits["count"] * 1.0)

    def score(matrix: Floats) -> Scores:
        table = _decoded(matrix, labels)
        with warnings.catch_warnings(action="ignore"):
            return scale * model._raw_predict(table, n_threads=1), _predict(model, table[:LINK_ROWS])

    source = Source(names, forest.scaled(scale), intercept, link, record, score, labels, nominal=frozenset(labels))
    groups = model._check_interaction_cst(len(names))
    return replace(source, interaction_sets=groups and [list(group) for group in groups])


def _labels(model: Any, encoder: str, names: list[str]) -> _Labels:
    """Of the category inputs. `encoder` is the estimator's name for the step that numbers them."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    found = zip(
        np.flatnonzero(model.is_categorical_), model._preprocessor.named_transformers_[encoder].categories_, strict=True
    )
    return {int(at): distinct_labels(categories, names[at]) for at, categories in found}


def _decoded(matrix: Floats, labels: _Labels) -> Any:
    table = matrix.astype(object) if labels else matrix
    for at, known in labels.items():
        table[:, at] = np.array([*known, np.nan], object)[np.nan_to_num(matrix[:, at], nan=-1).astype(int)]
    return table


def _link(model: Any) -> tuple[Link | None, float]:
    return _LINKS.get(type(model._loss.link).__name__, (None, 1.0))


def _predict(model: Any, matrix: Any) -> Any:
    if not hasattr(model, "classes_"):
        return model.predict(matrix)
    return model.predict_proba(matrix)[:, int(len(model.classes_) == 2) :]


def _where_accepted(
    model: Any, raw: Callable[[Floats], Any], n_outputs: int, labels: _Labels, matrix: Floats
) -> Scores:
    """These estimators refuse a value that overflows float32, and some refuse NaN."""
    takes_nan = sklearn.utils.get_tags(model).input_tags.allow_nan
    accepted = ((np.abs(matrix) <= np.finfo(np.float32).max) | (takes_nan & np.isnan(matrix))).all(axis=1)

    def apply(predict: Callable[[Floats], Any], rows: Floats) -> Floats:
        scores = np.full((len(rows), n_outputs), np.nan)
        if (chosen := accepted[: len(rows)]).any():
            scores[chosen] = predict(_decoded(rows[chosen], labels)).reshape(-1, n_outputs)
        return scores

    with warnings.catch_warnings(action="ignore"):  # about the names that a matrix lacks
        return apply(raw, matrix), apply(partial(_predict, model), matrix[:LINK_ROWS])
