"""Any `treelite.Model`, scored as treelite's own predictor scores it."""

from typing import Any

import numpy as np
import treelite

from tablewright.importers.forest import Forest, Indices, Shape, Tests, joined, ranges, starts_of, walk
from tablewright.importers.native import LINK_ROWS, Scores
from tablewright.importers.source import Hints, Source, numbered_classes
from tablewright.importers.thresholds import above, float32_above, float32_at_least
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.limits import check_limit
from tablewright_runtime.links import Link
from tablewright_runtime.record import Record
from tablewright_runtime.validation import require

_LINKS: dict[str, Link] = {
    "identity": "identity",
    "identity_multiclass": "identity",
    "signed_square": "signed_square",
    "hinge": "step",
    "sigmoid": "logit",
    "multiclass_ova": "logit",
    "exponential": "log",
    "exponential_standard_ratio": "log",
    "logarithm_one_plus_exp": "softplus",
    "softmax": "softmax",
}
_BINARY, _MULTICLASS = 0, 2  # task types
_CATEGORICAL = 2  # a node type
_EQUAL, _BELOW, _AT_MOST, _ABOVE, _AT_LEAST = range(1, 6)  # comparisons; a row that passes goes left


def from_object(model: Any, hints: Hints) -> Source:
    if not isinstance(model, treelite.Model):
        raise TablewrightError(f"A treelite {type(model).__name__} is not a model. Pass a treelite.Model.")
    if hints.trained_with == "offset":
        raise TablewrightError(
            "treelite does not say whether an offset replaces the intercept. Compile the original model."
        )
    check_limit("features", model.num_feature)
    check_limit("trees", model.num_tree)
    header = model.get_header_accessor().get_field
    n_classes, n_targets = int(header("num_class").max()), int(header("num_target")[0])
    if n_classes > 1 and n_targets > 1:
        raise TablewrightError("A classifier of several targets is not supported. Train one for each target.")
    n_outputs, postprocessor = n_classes * n_targets, header("postprocessor")
    link, scale = _LINKS.get(postprocessor), 1.0
    if link == "logit":
        scale = float(header("sigmoid_alpha")[0])
    elif postprocessor == "exponential_standard_ratio":
        scale = -np.log(2) / float(header("ratio_c")[0])

    nodes = _Nodes(model)
    shape = walk(nodes.sizes, nodes["cleft"], nodes["cright"])
    outputs = np.maximum(header("target_id"), 0).astype(np.int64) + np.maximum(header("class_id"), 0)
    if (width := int(header("leaf_vector_shape").prod())) > 1:
        values = nodes.lists("leaf_vector", shape.leaves)[1].reshape(-1, width)
        require(len(values) == len(shape.leaves), "only some of its leaves are vectors")
    else:
        owner, single = nodes.lists("leaf_vector", shape.leaves)
        values = nodes["leaf_value"][shape.leaves, None]
        values[owner, 0] = single
    values = values.astype(np.float64)
    if header("average_tree_output")[0]:
        values /= shape.per_leaf(np.bincount(outputs)[outputs])[:, None]

    narrow = model.input_type == "float32"
    tests, nominal = _tests(nodes, shape, narrow)
    task = header("task_type")[0]
    classifies = task == _MULTICLASS or (task == _BINARY and n_outputs == 1)
    covers = nodes.statistic("sum_hess", shape)
    covers = nodes.statistic("data_count", shape) if covers is None else covers

    @np.errstate(over="ignore")
    def score(matrix: Floats) -> Scores:
        raw = treelite.gtil.predict(model, matrix, nthread=1, pred_margin=True).astype(np.float64)
        return scale * raw, treelite.gtil.predict(model, matrix[:LINK_ROWS], nthread=1)

    names = hints.names(model.num_feature, "f")
    return Source(
        names=names,
        forest=Forest(shape, tests, scale * values, outputs, nodes.statistic("gain", shape), covers),
        intercept=scale * header("base_scores"),
        link=link,
        record=Record(
            objective=postprocessor,
            source=f"treelite {treelite.__version__}",
            classes=numbered_classes(n_outputs) if classifies else (),
        ),
        score=score,
        labels=hints.stated_labels(names),
        unseen_code=-1.0,
        nominal=nominal,
        sums_in_float32=model.output_type == "float32",
    )


class _Nodes:
    """The fields of all trees, end to end. They are copies: treelite's views die with their model."""

    def __init__(self, model: Any) -> None:
        self._trees = [model.get_tree_accessor(number) for number in range(model.num_tree)]
        self.sizes = [len(tree.get_field("cleft")) for tree in self._trees]

    def __getitem__(self, name: str) -> Any:
        parts = [tree.get_field(name) for tree in self._trees]
        return joined(parts, np.float64 if parts and parts[0].dtype.kind == "f" else np.int64)

    def lists(self, name: str, nodes: Indices) -> tuple[Indices, Any]:
        """The items that some nodes hold, as (position in `nodes`, item)."""
        begin, end = self[f"{name}_begin"][nodes], self[f"{name}_end"][nodes]
        first = np.repeat(starts_of([len(tree.get_field(name)) for tree in self._trees])[:-1], self.sizes)[nodes]
        return np.repeat(np.arange(len(nodes)), end - begin), self[name][ranges(first + begin, end - begin)]

    def statistic(self, name: str, shape: Shape) -> Floats | None:
        present = self[f"{name}_present"]
        whole = len(present) == sum(self.sizes) and present[shape.splits].all()
        return self[name][shape.splits].astype(np.float64) if whole else None


def _tests(nodes: _Nodes, shape: Shape, narrow: bool) -> tuple[Tests, frozenset[int]]:
    at_least, over = (float32_at_least, float32_above) if narrow else (np.asarray, above)
    column, threshold = nodes["split_index"][shape.splits], nodes["threshold"][shape.splits]
    categorical = nodes["node_type"][shape.splits] == _CATEGORICAL
    comparison = np.where(categorical, 0, nodes["cmp"][shape.splits])
    starts_right = np.isin(comparison, (_EQUAL, _ABOVE, _AT_LEAST))
    starts_right |= categorical & (nodes["category_list_right_child"][shape.splits] == 0)
    changes_at = np.flatnonzero(np.isin(comparison, (_EQUAL, _BELOW, _AT_LEAST)))
    changes_after = np.flatnonzero(np.isin(comparison, (_EQUAL, _AT_MOST, _ABOVE)))
    if not narrow and (threshold[changes_at] == np.inf).any():
        raise TablewrightError("A treelite split sets infinity apart from every number. Use a finite threshold.")
    owner, codes = nodes.lists("category_list", shape.splits)
    tests = Tests.of(
        column,
        nodes["default_left"][shape.splits] == 0,
        (np.flatnonzero(starts_right), -np.inf),
        (changes_at, at_least(threshold[changes_at])),
        (changes_after, over(threshold[changes_after])),
        (owner, at_least(codes)),
        (owner, at_least(codes + 1)),
    )
    return tests, frozenset(np.unique(column[categorical]).tolist())
