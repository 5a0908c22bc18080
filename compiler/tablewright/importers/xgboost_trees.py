"""The trees of an XGBoost document, as a `Forest`."""

from typing import Any

import numpy as np

from tablewright.importers.forest import Forest, Indices, Shape, Tests, joined, ranges, starts_of, walk
from tablewright.importers.thresholds import float32_at_least
from tablewright_runtime.validation import require


def has_vector_leaves(trees: list[Any]) -> bool:
    return any(int(tree["tree_param"].get("size_leaf_vector", 1)) > 1 for tree in trees)


def forest_of(trees: list[Any], outputs: Any, weights: Any, n_outputs: int) -> tuple[Forest, set[int]]:
    sizes = [int(tree["tree_param"]["num_nodes"]) for tree in trees]

    def field(name: str, dtype: type) -> Any:
        return joined([tree[name] for tree in trees], dtype, sizes)

    right = field("right_children", np.int64)
    shape = walk(sizes, field("left_children", np.int64), right)
    conditions, splits = field("split_conditions", np.float32), shape.splits
    vector_leaves = has_vector_leaves(trees)
    values = _leaf_vectors(trees, shape, right, n_outputs) if vector_leaves else conditions[shape.leaves, None]
    values = values.astype(np.float64)
    if weights is not None:
        values *= shape.per_leaf(np.asarray(weights, np.float32)[: len(trees)])[:, None]

    column = field("split_indices", np.int64)[splits]
    typed = any("split_type" in tree for tree in trees)  # since 1.3
    categorical = field("split_type", np.int64)[splits] == 1 if typed else np.zeros(len(splits), np.bool_)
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
    counts = np.array([len(vector) for vector in vectors])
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
