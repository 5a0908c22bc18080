"""The rows that an artifact is run on, in batches of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tablewright.algebra.probes import RawColumns, decode
from tablewright.targets.manifest import Manifest
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.columns import Columns, TextColumn
from tablewright_runtime.encoding import encode_column, per_row_amounts
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model

_LARGEST_EXPOSURE = 1e100


@dataclass(frozen=True)
class Batch:
    source: Literal["data", "generated"]
    indices: Ints  # of each row within its source
    columns: RawColumns
    rows: Floats  # encoded
    exposure: Floats | None


class Job(NamedTuple):
    """What a runner is given."""

    model: Model
    artifact: Path
    manifest: Manifest
    columns: RawColumns
    exposure: Floats | None


class Rows:
    """A table of rows, checked against the model. Labels stay as they were written, unseen ones included.

    Where a reader has mended the labels of `data`, the artifact is given those of `labels_as_written`.
    """

    def __init__(
        self,
        source: Literal["data", "generated"],
        model: Model,
        manifest: Manifest,
        data: Any,
        labels_as_written: Any = None,
    ) -> None:
        self._source, self._features = source, model.features
        self._rows = model.encode(data)
        self._kept = np.arange(len(self._rows), dtype=np.int32)
        table = Columns(data)
        names = table.names_for(model.feature_names) or model.feature_names
        position = {name: number for number, name in enumerate(names)}
        texts = {f.name: table[position[f.name]] for f in model.features if isinstance(f, TextFeature)}
        if labels_as_written is not None:
            written = Columns(labels_as_written)
            texts |= {name: written[number] for number, name in enumerate(written.names or ())}
        self._texts = {name: column for name, column in texts.items() if isinstance(column, TextColumn)}
        self._exposure: Floats | None = None
        if (name := manifest.exposure) is None:
            return
        if name in model.feature_names and manifest.target != "c":
            # One input is both a feature and the exposure, so only values that suit both can be tried.
            self._exposure = self._rows[:, model.position(name)]
            self._kept = self._kept[(self._exposure >= 0) & (self._exposure < _LARGEST_EXPOSURE)]
        elif name in position and name not in model.feature_names:
            amounts = encode_column(NumericFeature(name), table[position[name]])
            self._exposure = per_row_amounts(amounts, len(self._rows), name)
        else:
            self._exposure = np.random.default_rng(0).uniform(0.5, 3.0, len(self._rows))
            self._exposure[100::1009] = 0.0

    def __len__(self) -> int:
        return len(self._kept)

    def batches(self, size: int) -> Iterator[Batch]:
        for start in range(0, len(self), size):
            indices = self._kept[start : start + size]
            rows = self._rows[indices]
            columns = decode(self._features, rows)
            for name, text in self._texts.items():
                columns[name] = np.array([*text.labels, None], dtype=object)[text.codes[indices]]
            exposure = None if self._exposure is None else self._exposure[indices]
            yield Batch(self._source, indices, columns, rows, exposure)
