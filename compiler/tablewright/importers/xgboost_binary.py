"""XGBoost's binary format, its default before 2.1, as the document that later releases write. treelite reads it."""

import json
import re
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import treelite
from scipy.special import expit

from tablewright.importers import native
from tablewright_runtime.arrays import Floats
from tablewright_runtime.limits import check_limit

_PARAMETERS = struct.Struct("<fIi8xII")  # base_score, features, classes, and the major and minor release
_TREE_COUNTS = struct.Struct("<ii")  # in all, and grown side by side
_TREE_FIELDS = {
    "left_children": "cleft",
    "right_children": "cright",
    "split_indices": "split_index",
    "default_left": "default_left",
    "loss_changes": "gain",
    "sum_hessian": "sum_hess",
}


def read_binary(header: re.Match[bytes], link: str | None) -> tuple[dict[str, Any], Callable[..., native.Scores]]:
    """The document, and treelite's scores. `header` is a match of `XGBOOST_BINARY`, and `link` its objective's."""
    content = header.string
    base_score, n_inputs, n_classes, major, minor = _PARAMETERS.unpack_from(header["parameters"])
    n_trees, side_by_side = _TREE_COUNTS.unpack_from(content, header.end())
    check_limit("features", n_inputs)
    check_limit("trees", n_trees)
    model = treelite.Model.deserialize_bytes(native.in_child("treelite_export", content[header.start("model") :]))
    field = model.get_header_accessor().get_field
    n_targets, margins = int(field("num_target")[0]), field("base_scores").copy()
    outputs = np.maximum(field("target_id"), 0) + np.maximum(field("class_id"), 0)
    if major == 0:  # it kept the margin
        base_score = expit(base_score) if link == "logit" else np.exp(base_score) if link == "log" else base_score

    def scores(matrix: Floats, rounds: int, missing: float, offset_width: int) -> native.Scores:
        with np.errstate(over="ignore"):
            rows = matrix.astype(np.float32)
        rows[rows == np.float32(missing)] = np.nan
        by_tree = treelite.gtil.predict_per_tree(model, rows, nthread=1).reshape(len(rows), n_trees)
        used = rounds * len(margins) * side_by_side or n_trees
        return by_tree[:, :used] @ np.eye(len(margins))[outputs[:used]] + (0 if offset_width else margins), ()

    objective = json.loads(_attribute(content, "objective") or "{}") | {"name": header["objective"].decode()}
    if step := _attribute(content, "count_poisson_max_delta_step"):
        objective["poisson_regression_param"] = {"max_delta_step": step}
    trees = {
        "trees": [_tree(model.get_tree_accessor(number).get_field) for number in range(model.num_tree)],
        "tree_info": outputs,
        "gbtree_model_param": {"num_trees": n_trees, "num_parallel_tree": side_by_side},
    }
    learner = {
        "attributes": {key: text for key in ("best_iteration", "scikit_learn") if (text := _attribute(content, key))},
        "gradient_booster": {"name": "gbtree", "model": trees},  # treelite has multiplied DART's weights in
        "learner_model_param": {
            "base_score": str(base_score),
            "num_feature": n_inputs,
            "num_class": n_classes,
            "num_target": n_targets,
        },
        "objective": objective,
    }
    return {"learner": learner, "version": [major, minor]}, scores


def _tree(field: Callable[[str], Any]) -> dict[str, Any]:
    tree = {name: field(source).copy() for name, source in _TREE_FIELDS.items()}
    is_leaf = tree["left_children"] == -1
    conditions = np.where(is_leaf, field("leaf_value"), field("threshold"))
    return tree | {"split_conditions": conditions, "tree_param": {"num_nodes": len(is_leaf)}}


def _attribute(content: bytes, key: str) -> str | None:
    """One of the notes that end the file, which treelite skips. Each key and each text follows its length."""
    marker = struct.pack("<Q", len(key)) + key.encode()
    if (start := content.rfind(marker)) < 0:
        return None
    (length,) = struct.unpack_from("<Q", content, start + len(marker))
    return content[start + len(marker) + 8 :][:length].decode()
