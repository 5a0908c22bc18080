"""Evaluates a sum of tables on encoded rows."""

from collections.abc import Sequence

import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature, NumericFeature, bin_rows
from tablewright_runtime.links import INVERSE_LINKS, Link
from tablewright_runtime.tables import TableSum


class Scorer:
    def __init__(self, features: Sequence[Feature], sums: TableSum) -> None:
        self._features, self._sums = features, sums

    def __call__(self, rows: Floats, n_jobs: int | None = None, link: Link = "identity") -> Floats:
        """Encoded rows [N, F] to sums [N, outputs]."""
        bins = bin_rows(self._features, rows)
        totals = np.tile(self._sums.intercept, (len(rows), 1))
        for table in self._sums.tables:
            for channel, found in zip(table.channels, table.values[table.locate(bins)].T, strict=True):
                feature = self._features[channel.column]
                if channel.part != "value" and isinstance(feature, NumericFeature) and feature.clip:
                    distance = np.clip(rows[:, channel.column], *feature.clip) - feature.centre
                    term = found * distance if channel.part == "slope" else -found
                    found = np.where(bins[channel.column] >= feature.first_interval, term, 0.0)
                totals[:, channel.output] += found
        return INVERSE_LINKS[link](totals)
