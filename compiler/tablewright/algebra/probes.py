"""Awkward values for each feature: every cut and its neighbours, every label and its near misses."""

import unicodedata
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import NO_CLIP, Feature, NumericFeature, TextFeature

# Raw columns by name: doubles with NaN for missing, or objects that are str or None.
RawColumns: TypeAlias = dict[str, NDArray[Any]]

_FEWEST_ROWS = 301  # enough to fill a target's block of rows and leave a ragged end
_LABELS_WITH_NEAR_MISSES = 64
_LARGEST = np.finfo(np.float64).max
_EXTREMES = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 5e-324, -5e-324, 1e39, -1e39, _LARGEST, -_LARGEST)


def probe_columns(features: Sequence[Feature]) -> RawColumns:
    """Rows in which each feature takes each of its awkward values, beside a seeded draw of the others'."""
    pools = [_texts(f) if isinstance(f, TextFeature) else _numbers(f) for f in features]
    n_rows = max([_FEWEST_ROWS, *map(len, pools)])
    rng = np.random.default_rng(0)
    return {f.name: rng.permutation(np.resize(pool, n_rows)) for f, pool in zip(features, pools, strict=True)}


def decode(features: Sequence[Feature], rows: Floats) -> RawColumns:
    """Raw columns that encode to these rows."""
    columns: RawColumns = {}
    for feature, values in zip(features, rows.T, strict=True):
        if isinstance(feature, TextFeature):
            by_bin = np.array([None, *feature.labels, _unseen_label(feature)], dtype=object)
            columns[feature.name] = by_bin[feature.bin(values)]
        else:
            columns[feature.name] = np.ascontiguousarray(values)
    return columns


def _numbers(feature: NumericFeature) -> Floats:
    marks = np.concatenate([feature.cuts, feature.points, feature.clip or ()])
    with np.errstate(over="ignore"):
        neighbours = [np.nextafter(marks, -np.inf), np.nextafter(marks, np.inf)]
    inside_clip = np.linspace(*feature.clip, 7) if feature.clip else ()
    if feature.clip == NO_CLIP:  # one huge term hides all the others of its row, so most values are ordinary
        low, high = feature.usual_range or (-10, 10)
        inside_clip = np.linspace(low, high, _FEWEST_ROWS)
    return np.concatenate([marks, *neighbours, np.add(feature.specials, 0.5), inside_clip, _EXTREMES])


def _texts(feature: TextFeature) -> NDArray[np.object_]:
    texts = [None, "", " ", "NULL", "nan", _unseen_label(feature), *feature.codes]
    for label in feature.labels[:: 1 + len(feature.labels) // _LABELS_WITH_NEAR_MISSES]:
        # What a lax collation, a trimmed or truncated comparison, or a cast to a number would take for the label.
        decomposed = unicodedata.normalize("NFD", label)
        unaccented = "".join(c for c in decomposed if not unicodedata.combining(c))
        texts += [label.swapcase(), f"{label} ", f" {label}", label.strip(), label[:-1], f"{label}x", f"0{label}"]
        texts += [decomposed, unaccented]
    return np.array(list(dict.fromkeys(texts)), dtype=object)


def _unseen_label(feature: TextFeature) -> str:
    label = "an unseen label"
    while label in feature.codes:
        label += "?"
    return label
