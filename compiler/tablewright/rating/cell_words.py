"""What leads to each cell of a table as it is stored."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from tablewright.rating.spelling import Labels, spelling_of
from tablewright_runtime.features import Feature
from tablewright_runtime.tables import GridTable, Table


class CellWords:
    def __init__(self, features: Sequence[Feature], most_labels: int | None = None) -> None:
        self._features, self._most_labels = features, most_labels
        self._spellings = [spelling_of(feature, exact=True) for feature in features]
        self._band = lru_cache(4096)(self._words)  # leaves share most of their bands

    def of(self, table: Table) -> Iterator[str]:
        if isinstance(table, GridTable):
            axes = [[self._words(a.column, (a.levels == n).tobytes()) for n in range(a.size)] for a in table.axes]
            return map("; ".join, product(*axes))
        boxes = dict(table.tree.boxes(self._features))
        return ("; ".join(self._band(c, bins.tobytes()) for c, bins in boxes[leaf].items()) for leaf in sorted(boxes))

    def _words(self, column: int, mask: bytes) -> str:
        spelling, bins = self._spellings[column], np.flatnonzero(np.frombuffer(mask, np.bool_))
        is_cut_short = isinstance(spelling, Labels) and len(bins) > (self._most_labels or len(bins))
        shown = bins[: self._most_labels] if is_cut_short else bins
        return f"{self._features[column].name}: {spelling.words(shown.tolist()) or 'none'}{' ...' * is_cut_short}"
