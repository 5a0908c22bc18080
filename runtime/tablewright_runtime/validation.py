"""The invariants of a model. Kernels check no bounds, so a file must pass all of these first."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from tablewright_runtime.arrays import Ints
from tablewright_runtime.card import MOST_REASONS, Card
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.limits import check_limit
from tablewright_runtime.parts import ModelParts
from tablewright_runtime.tables import GridTable, TableSum
from tablewright_runtime.trees import Tree


class Inconsistent(Exception):
    """Says what is wrong, in a clause."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Inconsistent(fault)


def validate(model: ModelParts) -> None:
    names, record, n_outputs = set(model.feature_names), model.record, model.sums.n_outputs
    require(model.features, "it has no features")
    require(len(names) == len(model.features), "two features have the same name")
    for feature in model.features:
        _validate_feature(feature)
    check_limit("outputs", n_outputs)
    validate_sum(model.sums, model.features)
    require(model.link != "softmax" or n_outputs > 1, "softmax needs several outputs")
    require(len(record.classes) in (0, max(2, n_outputs)), "the classes do not match the outputs")
    constrained = {*record.monotone, *(name for allowed in record.allowed_interactions or () for name in allowed)}
    require(constrained <= names, "a constraint names a feature that the model lacks")
    require(set(record.monotone.values()) <= {-1, 1}, "a monotone direction is not 1 or -1")
    if model.reference is not None:
        lengths = [len(shares) for shares in model.reference]
        require(lengths == [feature.n_bins for feature in model.features], "the reference does not match the bins")
        sound = all(shares.min() >= 0 and abs(shares.sum() - 1) < 1e-9 for shares in model.reference)
        require(sound, "the reference shares of a feature do not add up to 1")
    if model.card is not None:
        _validate_card(model.card, model)


def validate_sum(sums: TableSum, features: Sequence[Feature]) -> None:
    check_limit("cells", sums.cells)
    require(sums.n_outputs and np.isfinite(sums.intercept).all(), "the intercept is absent or not finite")
    n_bins = np.array([feature.n_bins for feature in features], np.int32)
    for number, table in enumerate(sums.tables):
        if isinstance(table, GridTable):
            require(table.axes and _increasing(table.columns), f"the axes of table {number} are not in feature order")
            used = all(a.size <= len(a.levels) and np.bincount(a.levels).all() for a in table.axes)
            require(used, f"table {number} has a level with no bin")
            cells = prod(table.shape)
        else:
            _validate_tree(table.tree, n_bins, f"table {number}")
            cells = table.tree.n_leaves
        require(table.values.shape == (cells, len(table.channels)), f"table {number} has the wrong number of cells")
        require(np.isfinite(table.values).all(), f"table {number} holds a value that is not finite")
        require(len(set(table.channels)) == len(table.channels), f"table {number} repeats a channel")
        require(max(table.channels).output < sums.n_outputs, f"table {number} adds to an output that does not exist")
    for _, column in sums.slopes:
        feature = features[column]
        require(isinstance(feature, NumericFeature) and feature.clip, f"{feature.name!r} has a slope but no clip range")


def _validate_card(card: Card, model: ModelParts) -> None:
    scale, classes = card.scale, model.record.classes or (0, 1)
    require(model.link == "logit" and model.sums.n_outputs == 1, "it has points but is not a binary logit model")
    require(0 < scale.factor < np.inf and np.isfinite(scale.offset), "its scale of points is not finite and positive")
    require(scale.bad_class == classes[scale.bad_is_positive], "its bad class does not match its classes")
    require((card.whole_points is None) == (card.rounding is None), "it has only part of an integer card")
    if (points := card.whole_points) is not None:
        validate_sum(points, model.features)
        require(points.n_outputs == 1 and not points.slopes, "its whole points have slopes or several outputs")
        parts = (points.intercept, *(table.values for table in points.tables))
        require(all((part == np.rint(part)).all() for part in parts), "its whole points hold a fraction")
    if (reasons := card.reasons) is not None:
        validate_sum(reasons.shortfalls, model.features)
        require(len(reasons.texts) == reasons.shortfalls.n_outputs, "its reasons do not each have a shortfall")
        require(all(reasons.texts) and len(set(reasons.texts)) == len(reasons.texts), "a reason is empty or repeated")
        coded = all(codes and max(codes) < len(reasons.texts) for codes in reasons.codes.values())
        require(coded, "a feature has a reason code that the card lacks")
        complete = model.reference is not None and reasons.codes.keys() >= set(model.feature_names)
        require(complete or not reasons.deep, "its reasons need a reference, and codes for every feature")
        require(1 <= reasons.count <= MOST_REASONS, f"the number of its reasons is not from 1 to {MOST_REASONS}")


def _validate_feature(feature: Feature) -> None:
    unknown = feature.unknown_bins or ()
    require(_increasing([-1, *unknown, feature.n_bins]), f"{feature.name!r} has a stray unknown bin")
    if isinstance(feature, NumericFeature):
        require(_increasing(feature.cuts), f"the cuts of {feature.name!r} do not increase")
        require(_increasing(feature.specials), f"the special codes of {feature.name!r} do not increase")
        meant = {code for _, code in feature.aliases}
        require(
            _increasing(feature.points) and meant <= {None, *feature.specials}, f"{feature.name!r} has a stray alias"
        )
        for low, high in filter(None, (feature.clip, feature.usual_range)):
            require(-np.inf < low <= high < np.inf, f"the clip range of {feature.name!r} is not a range")
        ends = [end for end in feature.valid_range or () if end is not None]
        require(np.isfinite(ends).all() and ends == sorted(ends), f"the valid range of {feature.name!r} is not a range")
    else:
        require(len(set(feature.labels)) == len(feature.labels), f"{feature.name!r} repeats a label")


def _validate_tree(tree: Tree, n_bins: Ints, name: str) -> None:
    n_splits, counts = tree.n_splits, np.diff(tree.edge_start)
    require(len(tree.left) == len(tree.right) == len(tree.edge_start) - 1 == n_splits, f"{name} has ragged arrays")
    whole = tree.edge_start[0] == 0 and tree.edge_start[-1] == len(tree.edges) and (counts >= 0).all()
    require(whole, f"the edges of {name} are not shared out among its splits")
    owner = np.repeat(np.arange(n_splits), counts)
    ordered = ((np.diff(tree.edges) > 0) | (np.diff(owner) > 0)).all()
    require(ordered and (tree.edges < n_bins[tree.column[owner]]).all(), f"{name} has a bin out of range or order")
    children = np.stack([tree.left, tree.right])
    expected = np.concatenate([np.arange(-tree.n_leaves, 0), np.arange(1, n_splits)])
    each_once = n_splits == 0 or np.array_equal(np.sort(children, axis=None), expected)
    forward = ((children < 0) | (children > np.arange(n_splits))).all()
    require(each_once and forward, f"{name} is not a tree: it has a cycle, or a node that is shared or out of range")
    check_limit("levels in a tree", tree.depth)


def _increasing(values: ArrayLike) -> bool:
    array = np.asarray(values)
    return bool(np.isfinite(array).all() and (array[1:] > array[:-1]).all())
