"""Features whose labels a library keeps in a form of its own, and data frames in that form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tablewright.algebra.probes import decode
from tablewright.importers.inputs import labelled_feature, labels_of
from tablewright.importers.source import Hints, Label, plain
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import TextColumn
from tablewright_runtime.features import Feature, NumericFeature

_TRUTH = {"False": False, "True": True}


@dataclass(frozen=True, eq=False)
class LibraryColumn:
    feature: Feature
    originals: Sequence[Any] = ()  # each label of the feature, as the library knows it

    def values(self, encoded: Floats) -> Any:
        import pandas as pd

        (decoded,) = decode([self.feature], encoded[:, None]).values()
        if isinstance(self.feature, NumericFeature) and self.feature.whole:
            return pd.Series(np.floor(decoded))  # the library has a level for each whole number only
        if not self.originals:
            return pd.Series(decoded)
        values, bins = decoded.astype(object), self.feature.bin(encoded)
        named = (bins >= 1) & (bins <= len(self.originals))
        values[named] = np.fromiter(self.originals, object)[bins[named] - 1]
        values[bins == 0] = np.nan
        # A column of categories with a stray number must not pass for a column of numbers.
        is_number = isinstance(self.feature, NumericFeature) and (named.all() or not self.feature.nominal)
        return pd.Series(values, dtype=object).infer_objects() if is_number else pd.Series(values, dtype=object)


def category_column(name: str, categories: Sequence[Any], meanings: Sequence[Any] | None = None) -> LibraryColumn:
    """`meanings` are the categories as the user's data has them, if the library keeps them otherwise."""
    labels = plain(categories if meanings is None else meanings)
    feature = labelled_feature(name, labels)
    original = dict(zip(map(float if isinstance(feature, NumericFeature) else str, labels), categories, strict=True))
    return LibraryColumn(feature, [original[label] for label in labels_of(feature)])


def numbers_behind(texts: Sequence[Any], name: str, position: int, hints: Hints) -> list[Label]:
    """Labels that a library turned into text, as the numbers that they were, unless the data has them as text."""
    found = hints.find(name, position)
    if not all(isinstance(text, str) for text in texts) or (
        found is not None and hints.columns is not None and isinstance(hints.columns[found], TextColumn)
    ):
        return list(texts)
    if set(texts) <= _TRUTH.keys():
        return [_TRUTH[text] for text in texts]
    try:
        numbers = [int(text) if text.lstrip("-").isdigit() else float(text) for text in texts]
    except ValueError:
        return list(texts)
    were_numbers = list(map(str, numbers)) == list(texts) and np.isfinite(np.array(numbers, float)).all()
    return list(numbers) if were_numbers and len(set(numbers)) == len(numbers) else list(texts)


def frame_of(columns: Sequence[LibraryColumn], rows: Floats) -> Any:
    import pandas as pd

    return pd.DataFrame({c.feature.name: c.values(encoded) for c, encoded in zip(columns, rows.T, strict=True)})
