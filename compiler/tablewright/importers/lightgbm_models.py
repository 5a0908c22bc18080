"""LightGBM boosters, wrappers and files, read from the library's text format."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from tablewright.importers import native
from tablewright.importers.forest import Forest, Indices, Tests, joined, ranges, set_bits, starts_of, walk
from tablewright.importers.lightgbm_labels import category_labels, restored_names
from tablewright.importers.source import (
    Hints,
    Source,
    numbered_classes,
    plain,
    unfitted,
    with_class_weight,
)
from tablewright.importers.thresholds import above, float32_above
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.limits import check_limit
from tablewright_runtime.links import Link
from tablewright_runtime.record import Record
from tablewright_runtime.validation import require

NEWEST_TESTED = (4,)
_OBJECTIVES: dict[Link, str] = {
    "identity": "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg",
    "logit": "binary multiclassova cross_entropy xentropy",
    "softmax": "multiclass",
    "softplus": "cross_entropy_lambda xentlambda",
    "log": "poisson gamma tweedie",
}
_LINKS = {objective: link for link, objectives in _OBJECTIVES.items() for objective in objectives.split()}
_ZERO = float(np.float32(1e-35))  # inputs no further than this from zero are read as zero
# The bits of a split's decision_type. Its missing type is 0 (a NaN is read as zero), 1 (zero is missing too) or 2.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_TYPE_SHIFT = 1, 2, 2


def from_object(model: Any, hints: Hints) -> Source:
    wrapped = hasattr(model, "get_params")
    if wrapped and not model.__sklearn_is_fitted__():
        raise unfitted(model)
    booster = model.booster_ if wrapped else model
    if not hasattr(booster, "model_to_string"):
        raise TablewrightError(f"A LightGBM {type(model).__name__} is not one model. Pass a Booster or a wrapper.")
    check_limit("features", booster.num_feature())
    check_limit("trees", booster.num_trees())
    # Both calls stop at the best round, if there is one.
    source = _read(booster.model_to_string(), hints, partial(native.lightgbm_scores, booster))
    if hasattr(model, "classes_") and len(model.classes_) == max(2, len(source.intercept)):
        source = source.noting(classes=plain(model.classes_))
    if source.record.objective == "binary":
        source = with_class_weight(source, getattr(model, "class_weight", None))
    return source


def from_file(content: bytes, hints: Hints) -> Source:
    # The header is enough to refuse a model that is too large.
    header = _fields(content[: content.find(b"\nTree=")].decode())
    check_limit("features", int(header["max_feature_idx"]) + 1)
    check_limit("trees", len(header.get("tree_sizes", "").split()) or content.count(b"\nTree="))
    text = content.decode().replace("\r\n", "\n")
    # The sizes count bytes, so new line ends spoil them. The library does without.
    unsized = re.sub(r"\ntree_sizes=.*", "", text, count=1).encode()
    return _read(text, hints, partial(native.in_child, "lightgbm_scores", unsized) if find_spec("lightgbm") else None)


def release_of(content: bytes) -> tuple[int, ...]:
    """A file names only the major release that wrote it, and the earliest name none."""
    stated = re.search(rb"\nversion=v(\d{1,9})", content[:100])
    return (int(stated[1]),) if stated else ()


def _trees_and_footer(text: str) -> tuple[str, str]:
    """The labels come last, so a file that stops early would pass for one whose categories are plain codes."""
    body, ended, footer = text.partition("\nend of trees")
    if not ended:  # files before mid-2018 have no such line, and no parameters
        body, ended, footer = text.partition("\nfeature importances:")
    if "\nparameters:" in footer or release_of(body[:100].encode()) > (2,):
        _, ended, tail = footer.partition("\nend of parameters")
        require(not tail.strip() or ":" in tail, "it is cut short")
    require(ended, "it is cut short")
    return body, footer


def _read(text: str, hints: Hints, scores: Callable[[Floats], native.Scores] | None) -> Source:
    body, footer = _trees_and_footer(text)
    header, *trees = map(_fields, body.split("\nTree="))
    if "version" not in header and not all("num_cat" in tree for tree in trees):
        raise TablewrightError(
            "This file is from a LightGBM before 2.0.5, whose trees its later releases do not read either. "
            "Train the model again."
        )
    if any(tree.get("is_linear", "0") != "0" for tree in trees):
        raise TablewrightError("LightGBM's linear_tree leaves are not supported. Train without, then use DirectRS.")
    n_inputs, n_outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    check_limit("outputs", n_outputs)
    stored_names, infos = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    require(len(stored_names) == len(infos) == n_inputs, "it has the wrong number of feature names")
    whole = len(header["tree_sizes"].split()) == len(trees) if "tree_sizes" in header else True
    require(whole and n_outputs > 0 and len(trees) % n_outputs == 0, "it has the wrong number of trees")

    objective, *modifiers = header.get("objective", "custom").split()
    if objective == "poisson" and "version" not in header and hints.link is None:
        raise TablewrightError(
            "LightGBM changed the link of 'poisson' during 2.0, and this file does not say which release wrote it. "
            "State link='log' (--link), or 'identity' if its raw scores are its predictions, as in 2.0.5."
        )
    scale = float(dict(modifier.split(":") for modifier in modifiers if ":" in modifier).get("sigmoid", 1))
    if "average_output" in header:
        scale /= max(1, len(trees) // n_outputs)
    forest = _forest(trees, n_outputs)
    # The library reads an array of integers as float32, so a model that is shown one must do the same.
    narrow = isinstance(hints.data, np.ndarray) and hints.data.dtype.kind in "iu"
    if narrow:
        points = float32_above(np.nextafter(forest.tests.points, -np.inf))
        points = np.where(np.isinf(forest.tests.points), forest.tests.points, points)
        forest = replace(forest, tests=replace(forest.tests, points=points))

    @np.errstate(over="ignore")
    def score(matrix: Floats) -> native.Scores:
        assert scores is not None
        raw, predictions = scores(matrix.astype(np.float32 if narrow else np.float64))
        return scale * raw, predictions

    parameters = dict(re.findall(r"^\[(\w+): (.*)\]$", footer, re.MULTILINE))
    nominal = frozenset(position for position, info in enumerate(infos) if info != "none" and info[:1] != "[")
    names = restored_names(stored_names, hints)
    link = _LINKS.get(objective, None if objective == "custom" else hints.link)  # a stated one is then checked
    sets = parameters.get("interaction_constraints")
    return Source(
        names=names,
        forest=forest.scaled(scale),
        intercept=np.zeros(n_outputs),
        link="signed_square" if "sqrt" in modifiers else link,
        record=Record(
            objective=objective,
            source=f"lightgbm, format {header.get('version', 'v1')}",
            classes=numbered_classes(n_outputs) if objective.startswith(("binary", "multiclass")) else (),
            **_loss_fields(objective, parameters),
        ),
        score=scores and score,
        labels=category_labels(footer, names, infos, nominal, hints),
        nominal=nominal,
        monotone=[int(sign) for sign in header.get("monotone_constraints", "").split()],
        interaction_sets=[json.loads(group) for group in re.findall(r"\[[\d, ]+\]", sets)] if sets else None,
    )


def _loss_fields(objective: str, parameters: dict[str, str]) -> dict[str, Any]:
    if objective == "binary":
        is_balanced = parameters.get("is_unbalance") == "1"
        return {"class_weight": "balanced" if is_balanced else float(parameters.get("scale_pos_weight", 1))}
    power = parameters.get("tweedie_variance_power")
    return {"tweedie_power": float(power)} if objective == "tweedie" and power else {}


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _forest(trees: list[dict[str, str]], n_outputs: int) -> Forest:
    n_leaves = np.array([int(tree["num_leaves"]) for tree in trees], np.int64)
    n_splits = n_leaves - 1

    def field(name: str, dtype: type, sizes: Indices = n_splits) -> Any:
        return joined([tree.get(name, "").split() for tree in trees], dtype, sizes)

    # As nodes, a tree's splits come first and then its leaves.
    values, sizes = field("leaf_value", np.float64, n_leaves), n_splits + n_leaves
    first = starts_of(sizes)[:-1]
    split_nodes, splits_in_tree = ranges(first, n_splits), np.repeat(n_splits, n_splits)
    left, right = np.full((2, sizes.sum()), -1)
    for side, name in ((left, "left_child"), (right, "right_child")):
        child = field(name, np.int64)
        require((child < splits_in_tree).all(), "a tree has a child out of range")
        side[split_nodes] = np.where(child < 0, splits_in_tree + ~child, child)
    shape = walk(sizes, left, right)
    require(len(shape.leaves) == len(values), "a tree has a leaf that nothing reaches")
    splits = np.searchsorted(split_nodes, shape.splits)
    leaves = np.searchsorted(ranges(first + n_splits, n_leaves), shape.leaves)

    decision, threshold = field("decision_type", np.int64)[splits], field("threshold", np.float64)[splits]
    categorical, missing_type = decision & _CATEGORICAL != 0, decision >> _MISSING_TYPE_SHIFT
    require(((missing_type >= 0) & (missing_type <= 2)).all(), "a split is of an unknown kind")
    numeric, listing = np.flatnonzero(~categorical), np.flatnonzero(categorical)
    cuts = np.where(np.abs(threshold) > _ZERO, above(threshold), np.where(threshold < 0, -_ZERO, above(_ZERO)))
    tree_of = np.repeat(np.arange(len(trees)), n_splits)
    owner, codes = _category_sets(trees, tree_of[listing], threshold[listing])
    tests = Tests.of(
        field("split_feature", np.int64)[splits],
        categorical | np.where(missing_type == 0, threshold < 0, decision & _DEFAULT_LEFT == 0),
        (numeric, np.where(np.isnan(threshold), np.nan, cuts)[numeric]),
        (listing, -np.inf),  # the listed codes go left
        (listing[owner], np.where(codes == 0, above(-1.0), codes)),  # truncation is toward zero
        (listing[owner], codes + 1),
    ).with_missing_band(-_ZERO, float(above(_ZERO)), ~categorical & (missing_type == 1))
    gains, covers = (field(name, np.float64)[splits] for name in ("split_gain", "internal_count"))
    gains = np.maximum(gains, 0.0)  # early files keep the intercept in a split whose gain is -1
    return Forest(shape, tests, values[leaves, None], np.arange(len(trees)) % n_outputs, gains, covers)


def _category_sets(trees: list[dict[str, str]], tree_of: Indices, numbers: Floats) -> tuple[Indices, Indices]:
    """The codes in set `numbers[i]` of tree `tree_of[i]`, as (i, code)."""
    bounds, words = ([tree.get(key, "").split() for tree in trees] for key in ("cat_boundaries", "cat_threshold"))
    n_bounds, n_words = (np.array([len(tree_part) for tree_part in part], np.int64) for part in (bounds, words))
    require(((numbers >= 0) & (numbers + 1 < n_bounds[tree_of])).all(), "a split has no set of categories")
    at = starts_of(n_bounds)[tree_of] + numbers.astype(np.int64)
    low, high = joined(bounds, np.int64)[[at, at + 1]]
    require(((low >= 0) & (high <= n_words[tree_of])).all(), "a set of categories is out of range")
    return set_bits(joined(words, np.uint32), starts_of(n_words)[tree_of] + low, high - low)
