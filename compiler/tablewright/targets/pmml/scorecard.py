"""A sum as a Scorecard's characteristics: an attribute for each cell, with conditions on the raw values."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from xml.etree.ElementTree import Element

import numpy as np

from tablewright.algebra.grid_trees import boxes_of
from tablewright.targets.pmml.elements import element, joined
from tablewright.targets.pmml.reason_codes import Characteristic
from tablewright_runtime.arrays import Mask
from tablewright_runtime.features import MISSING_BIN, Feature, NumericFeature, TextFeature
from tablewright_runtime.trees import edges_of


def characteristics(features: Sequence[Feature], parts: Sequence[Characteristic]) -> Element:
    @cache
    def condition(column: int, inside: bytes) -> Element:
        return condition_on(features[column], np.frombuffer(inside, np.bool_))

    made = element("Characteristics")
    for table, codes, baseline in parts:
        attributes = (
            element(
                "Attribute",
                joined("and", [deepcopy(condition(column, bins.tobytes())) for column, bins in box.items()]),
                reasonCode=codes[cell] if codes else None,
                partialScore=table.values.item(cell) + 0.0,
            )
            for cell, box in boxes_of(table, features)
        )
        name = " x ".join(features[column].name for column in table.columns)
        made.append(element("Characteristic", *attributes, name=name, baselineScore=baseline))
    return made


def condition_on(feature: Feature, bins: Mask) -> Element:
    """A comparison with a missing value is neither true nor false, so it chooses no attribute."""
    ways = _labels(feature, bins) if isinstance(feature, TextFeature) else _numbers(feature, bins)
    return joined("or", [*ways, *[_test(feature, "isMissing")] * int(bins[MISSING_BIN])])


def _labels(feature: TextFeature, bins: Mask) -> list[Element]:
    inside = {text: bins[int(code) + 1] for text, code in feature.codes.items() if not np.isnan(code)}
    if not bins[feature.unseen_bin]:
        return [_test(feature, "equal", text) for text, chosen in inside.items() if chosen]
    others = [_test(feature, "notEqual", text) for text, chosen in inside.items() if not chosen]
    return [joined("and", others or [_test(feature, "isNotMissing")])]


def _numbers(feature: NumericFeature, bins: Mask) -> list[Element]:
    codes = dict(zip(feature.points.tolist(), bins[feature.bin(feature.points)], strict=True))
    edges, cuts = edges_of(np.append(bins[feature.first_interval :], False)), [-np.inf, *feature.cuts.tolist(), np.inf]
    ways = []
    for low, high in ((cuts[start], cuts[stop]) for start, stop in zip(edges[::2], edges[1::2], strict=True)):
        ends = {"greaterOrEqual": low, "lessThan": high}
        tests = [_test(feature, operator, end) for operator, end in ends.items() if np.isfinite(end)]
        tests += [_test(feature, "notEqual", x) for x, chosen in codes.items() if low <= x < high and not chosen]
        ways.append(joined("and", tests or [_test(feature, "isNotMissing")]))
    return [*ways, *(_test(feature, "equal", code) for code, chosen in codes.items() if chosen)]


def _test(feature: Feature, operator: str, value: str | float | None = None) -> Element:
    return element("SimplePredicate", field=feature.name, operator=operator, value=value)
