"""CatBoost's split conditions as small decisions, each step of which tests one input.

A condition on a counter (CTR) may depend on several columns at once. It is worked out for every combination of
their labels, and that grid of answers becomes a nest of plain tests.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright.importers.catboost_labels import Categories, counts_by_key, mixed, signed
from tablewright.importers.thresholds import float32_above
from tablewright_runtime.arrays import Mask
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.validation import require

_NO_HASH = 2**40  # stands for an unseen label: no 32-bit hash equals it


class Test(NamedTuple):
    column: int
    missing_right: bool
    points: tuple[float, ...]


class Step(NamedTuple):
    """One test of a decision. An axis is the labels of a column, or the two sides of a border."""

    test: int
    axis: int
    right: int  # the places along the axis that pass, a bit for each
    left: int
    if_left: "Decision"
    if_right: "Decision"


Decision: TypeAlias = Step | bool
_Axis: TypeAlias = tuple[int, float | None]  # a category feature and None, or a float feature and a border


class Conditions:
    def __init__(
        self, document: dict[str, Any], categories: dict[int, Categories], names: Sequence[str], budget: int
    ) -> None:
        info = document["features_info"]
        self.tests: dict[Test, int] = {}
        self._tables = document.get("ctr_data", {})
        self._categories = categories
        self._names = names
        self._budget = budget
        self._floats = {entry["feature_index"]: entry for entry in info.get("float_features", ())}
        self._axes: dict[_Axis, int] = {}
        self._decisions: dict[tuple[Any, ...], Decision] = {}
        self._grids: dict[str, tuple[list[_Axis], NDArray[np.float64]]] = {}
        # Splits are numbered through the borders, then the one-hot values, then the borders of the counters.
        first = sum(len(entry.get("borders") or ()) for entry in self._floats.values())
        first += sum(len(entry.get("values", ())) for entry in info.get("categorical_features", ()))
        counters = [(counter, border) for counter in info.get("ctrs", ()) for border in counter["borders"]]
        self._counters = dict(enumerate(counters, first))
        for counter, _ in counters:
            self._axes_of(counter)

    def decision(self, split: dict[str, Any]) -> Decision:
        key = tuple(split.items())
        if key not in self._decisions:
            axes, answers = self._answers(split)
            self._decisions[key] = self._nest(axes, answers)
        return self._decisions[key]

    def _answers(self, split: dict[str, Any]) -> tuple[list[_Axis], Mask]:
        kind = split["split_type"]
        if kind == "FloatFeature":
            return [(split["float_feature_index"], float(split["border"]))], np.array([False, True])
        if kind == "OneHotFeature":
            return [(split["cat_feature_index"], None)], self._matches(split)
        require(kind == "OnlineCtr", f"it has a split of the unknown type {kind!r}")
        counter, border = self._counters[split["split_index"]]
        require(border == split["border"], "a split does not match its counter")
        if counter["identifier"] not in self._grids:
            self._grids[counter["identifier"]] = self._counts(counter)
        axes, counts = self._grids[counter["identifier"]]
        return axes, _counter_values(counter, counts) > np.float32(border)

    def _hashes(self, index: int) -> NDArray[np.int64]:
        """Along a category axis: unseen, then each label."""
        return np.append(_NO_HASH, self._categories[index].hashes)

    def _matches(self, element: dict[str, Any]) -> Mask:
        matches: Mask = self._hashes(element["cat_feature_index"]) == signed(element["value"])
        self._categories[element["cat_feature_index"]].require_all(int(not matches.any()))
        return matches

    def _axes_of(self, counter: dict[str, Any]) -> list[_Axis]:
        """The longest comes last, where it costs a single test."""
        axes = sorted(dict.fromkeys(map(_axis_of, counter["elements"])), key=self._length)
        if len(axes) > 1 and (cells := prod(map(self._length, axes))) > self._budget:
            columns = listed(dict.fromkeys(self._names[self._column(axis)] for axis in axes))
            raise TablewrightError(
                f"A CatBoost counter combines {columns} into {cells:,} cells, past max_table_cells={self._budget}. "
                "Train with max_ctr_complexity=1, or raise the budget."
            )
        return axes

    def _length(self, axis: _Axis) -> int:
        return 1 + len(self._categories[axis[0]].labels) if axis[1] is None else 2

    def _column(self, axis: _Axis) -> int:
        index, border = axis
        return self._categories[index].position if border is None else int(self._floats[index]["flat_feature_index"])

    def _counts(self, counter: dict[str, Any]) -> tuple[list[_Axis], NDArray[np.float64]]:
        """The counter's counts for every cell of its axes, and zeros for a combination that it never saw."""
        axes, grid = self._axes_of(counter), np.zeros(1, np.uint64)
        for element in counter["elements"]:
            axis = _axis_of(element)
            part: Any = (
                [0, 1]
                if axis[1] is not None
                else self._matches(element)
                if "value" in element
                else self._hashes(axis[0])
            )
            grid = mixed(grid, np.reshape(part, [-1 if other == axis else 1 for other in axes]))
        table = self._tables[counter["identifier"]]
        keys, counts = counts_by_key(table)
        if absent := int(np.isin(keys, grid, invert=True, kind="sort").sum()):  # NumPy 2.0's other kind overflows
            owners = [self._categories[index] for index, border in axes if border is None]
            min(owners, key=lambda categories: len(categories.labels)).require_all(absent)
        if counter["ctr_type"] in ("Counter", "FeatureFreq"):
            counts = np.column_stack([counts, np.full(len(counts), table["counter_denominator"])])
        rows = np.where(np.isin(grid, keys, kind="sort"), np.searchsorted(keys, grid), -1)
        return axes, np.vstack([counts, np.zeros(counts.shape[1])])[rows]

    def _nest(self, axes: list[_Axis], answers: Mask) -> Decision:
        if answers.all() or not answers.any():
            return bool(answers.any())
        groups: dict[bytes, list[int]] = {}
        for place, rest in enumerate(answers):
            groups.setdefault(rest.tobytes(), []).append(place)

        def among(alike: list[list[int]]) -> Decision:
            if len(alike) == 1:
                return self._nest(axes[1:], answers[alike[0][0]])
            lower, upper = alike[: len(alike) // 2], alike[len(alike) // 2 :]
            passes = np.zeros(len(answers), np.bool_)
            passes[[place for places in upper for place in places]] = True
            bits = int.from_bytes(np.packbits(passes, bitorder="little").tobytes(), "little")
            axis = self._axes.setdefault(axes[0], len(self._axes))
            test = self.tests.setdefault(self._test(axes[0], passes), len(self.tests))
            return Step(test, axis, bits, (1 << len(answers)) - 1 - bits, among(lower), among(upper))

        return among(list(groups.values()))

    def _test(self, axis: _Axis, passes: Mask) -> Test:
        """Place 0 never passes, since it heads the first group."""
        index, border = axis
        if border is None:  # CatBoost refuses a missing label. It goes with the unseen ones, which have code -1.
            return Test(self._column(axis), False, tuple(np.flatnonzero(np.diff(passes)).tolist()))
        missing_right = self._floats[index]["nan_value_treatment"] == "AsTrue"
        return Test(self._column(axis), missing_right, (float(float32_above(np.float32(border))),))


def _axis_of(element: dict[str, Any]) -> _Axis:
    if element["combination_element"] == "float_feature":
        return element["float_feature_index"], float(element["border"])
    return element["cat_feature_index"], None


@np.errstate(all="ignore")
def _counter_values(counter: dict[str, Any], counts: NDArray[np.float64]) -> NDArray[np.float32]:
    """In float32, as the library works them out."""
    kind, target = counter["ctr_type"], counter["target_border_idx"]
    if kind == "Borders":
        hits, total = counts[..., target + 1 :].sum(axis=-1), counts.sum(axis=-1)
    elif kind == "Buckets":
        hits, total = counts[..., target], counts.sum(axis=-1)
    else:  # a count and its denominator, or a sum of targets and its count
        hits, total = counts[..., 0], counts[..., 1]
    prior, weight, shift, scale = (
        np.float32(counter[key]) for key in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    values: NDArray[np.float32] = (
        (hits.astype(np.float32) + prior) / (total.astype(np.float32) + weight) + shift
    ) * scale
    return values
