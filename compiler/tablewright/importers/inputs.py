"""How a source's inputs follow from the columns that the user has."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from tablewright.importers.source import Label, Source, plain
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, TextFeature


@dataclass(frozen=True, eq=False)
class Input:
    """One input as a function of one feature."""

    column: int
    fixed: Floats  # its value in each of the feature's first bins
    ordered: bool = False  # in later bins it rises with the feature; otherwise it keeps the last fixed value
    scale: Callable[[Floats], Floats] | None = None  # how it rises, if it is not the feature itself


@dataclass(frozen=True, eq=False)
class Wiring:
    features: Sequence[Feature]  # with no cuts yet but those of a step that bins them
    inputs: Sequence[Input]
    feed: Callable[[Floats], Floats]  # encoded rows to the matrix of inputs


def wire_directly(source: Source) -> Wiring:
    """Each input is a feature."""
    features: list[Feature] = []
    inputs = []
    for column, name in enumerate(source.names):
        if column in source.labels:
            labels = source.labels[column]
            features.append(feature := labelled_feature(name, [label for label in labels if label is not None]))
            codes = codes_of([None, *labels_of(feature)], labels, source.unseen_code)
            inputs.append(Input(column, np.array([*codes, source.unseen_code])))
        else:
            features.append(NumericFeature(name, nominal=column in source.nominal))
            inputs.append(Input(column, np.array([np.nan]), ordered=True))

    def feed(rows: Floats) -> Floats:
        matrix = np.array(rows, order="C")
        for column in source.labels:
            matrix[:, column] = inputs[column].fixed[features[column].bin(rows[:, column])]
        return matrix

    return Wiring(features, inputs, feed)


def labelled_feature(name: str, labels: Sequence[Label]) -> Feature:
    feature: Feature
    if labels and all(isinstance(label, Real | np.bool_) for label in labels):
        feature = NumericFeature(name, specials=tuple(sorted(map(float, labels))), nominal=True)
        if not np.isfinite(feature.specials).all():
            raise TablewrightError(f"{name!r} has an infinite label. Train with its labels as text.")
        if inexact := [label for label in plain(labels) if float(label) != label]:
            raise TablewrightError(
                f"No double holds the label {inexact[0]} of {name!r}. Train with its labels as text."
            )
    else:
        feature = TextFeature(name, tuple(map(str, labels)))
    if len(set(labels_of(feature))) != len(labels):
        raise TablewrightError(
            f"Two labels of {name!r} are the same as text or as doubles. Train with distinct text labels."
        )
    return feature


def labels_of(feature: Feature) -> Sequence[Label]:
    return feature.labels if isinstance(feature, TextFeature) else feature.specials


def codes_of(values: Sequence[Label | None], labels: Sequence[Label | None], unseen: float) -> list[float]:
    """The position of each value among the labels. None and NaN are missing."""
    known: dict[Label | None, float] = {None: np.nan}
    known |= {str(label): code for code, label in enumerate(labels) if label is not None}
    known |= {label: code for code, label in enumerate(labels)}
    return [known.get(value if value == value else None, unseen) for value in values]


def distinct_labels(categories: Iterable[Any], name: str) -> list[Label | None]:
    """A scikit-learn encoder's categories, without the NaN that may end them."""
    found = list(categories)
    labels = [None if label is None else plain([label])[0] for label in found if label == label]
    if None in labels and len(labels) < len(found):
        raise TablewrightError(
            f"{name!r} was trained with None and NaN as two categories. Train with just one of them."
        )
    return labels
