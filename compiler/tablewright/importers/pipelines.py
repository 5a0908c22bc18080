"""A scikit-learn pipeline, with its preparation folded into the bins of the raw columns."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from tablewright.algebra.probes import decode
from tablewright.importers.inputs import Input, Wiring, codes_of, labelled_feature, labels_of, wire_directly
from tablewright.importers.pipeline_precision import check_precision_is_known
from tablewright.importers.pipeline_steps import Flow, RawColumn, quietly, trace, unsupported
from tablewright.importers.source import Hints, Source, unfitted
from tablewright.importers.thresholds import above
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import TextColumn
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.validation import require

_VALUES_AT_ONCE = 2**22
_SHORT = ("bool", "boolean", "int8", "uint8", "int16", "uint16")


def steps_of(pipeline: Any) -> tuple[list[Any], Any]:
    """The steps before a pipeline's model, and that model. Any other estimator has none."""
    steps, final = [], pipeline
    while isinstance(final, Pipeline):
        steps += [step for _, step in final.steps[:-1] if step not in (None, "passthrough")]
        final = final.steps[-1][1]
    if steps and not pipeline.__sklearn_is_fitted__():
        raise unfitted(pipeline)
    if steps and not hasattr(steps[0], "n_features_in_"):
        raise unsupported(type(steps[0]).__name__)
    return steps, final


def read_pipeline(pipeline: Any, hints: Hints, read: Callable[[Any, Hints], Source]) -> tuple[Source, Wiring]:
    steps, final = steps_of(pipeline)
    if not steps:
        return (source := read(final, hints)), wire_directly(source)
    preparation = Preparation(steps, hints)
    # CatBoost learns its labels from data, which must be as it saw them.
    needs_data = hints.data is not None and hasattr(final, "get_cat_feature_indices")
    source = read(final, replace(hints, data=preparation.of_data(hints) if needs_data else None))
    require(len(preparation.flows) == len(source.names), "its steps do not give the columns that its model takes")
    for position, labels in source.labels.items():
        preparation.flows[position].single_out(labels)
        preparation.flows[position] = replace(preparation.flows[position], ordered=False)
    check_precision_is_known(preparation.flows, source)
    return preparation.wire(source)


class Preparation:
    """What the steps make of each raw column."""

    def __init__(self, steps: list[Any], hints: Hints) -> None:
        steps = copy.deepcopy(steps)
        self._steps, self._named = steps, hasattr(steps[0], "feature_names_in_")
        names = list(steps[0].feature_names_in_) if self._named else hints.names(steps[0].n_features_in_, "x")
        types = _types_in(hints, names)
        self._columns = [RawColumn(name, types[name] == "float32" if name in types else None) for name in names]
        for _ in range(2):  # the first pass settles which columns are float32
            for column in self._columns:
                column.cuts.clear()
            self.flows = [
                Flow(column, bool(column.narrow), short=types.get(column.name) in _SHORT) for column in self._columns
            ]
            for step in steps:
                self.flows = trace(step, self.flows)
        used = {flow.origin for flow in self.flows}
        # An array goes by position, so it must keep even the columns that are dropped.
        self.kept = [column for column in self._columns if column in used or not self._named]

    def of_data(self, hints: Hints) -> Any:
        assert hints.columns is not None
        raw = {}
        for position, column in enumerate(self._columns):
            if column in self.kept and (found := hints.find(column.name, position)) is not None:
                values: Any = hints.columns[found]
                if isinstance(values, TextColumn):
                    values = np.array([*values.labels, None], np.object_)[values.codes]
                raw[column.name] = values
        if absent := [column.name for column in self.kept if column.name not in raw]:
            raise TablewrightError(f"The data has no column {absent[0]!r}. Add or rename it.")
        table = self._transformed(self._table(raw))
        return table.toarray() if hasattr(table, "toarray") else table

    def wire(self, source: Source) -> tuple[Source, Wiring]:
        features = self.features(source.nominal)
        # No step mixes columns, so one pass over a value from each bin of each feature gives every fixed value.
        examples = [feature.examples() for feature in features]
        for example in examples:
            example[np.isneginf(example)] = np.nextafter(
                np.float32(np.nanmin([0, *example[np.isfinite(example)]])) * 2 - 1, -np.inf
            )
        rows = np.stack([np.resize(example, max(map(len, examples))) for example in examples], axis=1)
        # To XGBoost, a zero that a sparse matrix leaves out is missing.
        sparse = hasattr(self.transform(features, rows[:1]), "toarray")
        zero_is_missing = sparse and source.record.source.startswith("xgboost")
        feed = partial(self._feed, features, source, zero_is_missing)
        if zero_is_missing:
            source = replace(source, forest=source.forest.with_missing_band(0.0, float(above(0.0))))

        inputs, place = [], {column: position for position, column in enumerate(self.kept)}
        # One-hot columns are as many as labels, so only those that the trees read are kept, a few rows at a time.
        used = np.unique(source.forest.tests.column)
        parts = np.array_split(rows, 1 + len(rows) * len(self.flows) // _VALUES_AT_ONCE)
        fixed = dict(zip(used.tolist(), np.concatenate([feed(part)[:, used] for part in parts]).T, strict=True))
        for position, flow in enumerate(self.flows):
            values = fixed.get(position, np.empty(0))
            feature = features[column := place[flow.origin]]
            ordered = flow.ordered and isinstance(feature, NumericFeature)
            scale = quietly()(flow.scale) if flow.scalings or flow.origin.narrow else None
            inputs.append(
                Input(
                    column,
                    values[: 1 + len(labels_of(feature))] if ordered else values[: feature.n_bins],
                    ordered,
                    scale,
                )
            )
        return source, Wiring(features, inputs, feed)

    def features(self, nominal: Collection[int] = ()) -> list[Feature]:
        """For the columns that are kept. `nominal` are the outputs that the model takes for category codes."""
        return [self._feature(column, nominal) for column in self.kept]

    def raw_table(self, features: Sequence[Feature], rows: Floats, in_float64: bool = False) -> Any:
        """Encoded rows as the first step takes them."""
        return self._table(decode(features, rows), in_float64)

    def transform(self, features: Sequence[Feature], rows: Floats, in_float64: bool = False) -> Any:
        return self._transformed(self.raw_table(features, rows, in_float64))

    def _feature(self, column: RawColumn, nominal: Collection[int]) -> Feature:
        labels = [label for label in column.labels if label is not None]
        rising = [position for position, flow in enumerate(self.flows) if flow.origin is column and flow.ordered]
        feature = labelled_feature(column.name, labels) if labels else NumericFeature(column.name)
        if not rising and not column.cuts:
            return feature
        if isinstance(feature, TextFeature):
            raise TablewrightError(
                f"The pipeline treats {column.name!r} both as text and as a number. Convert it before the pipeline."
            )
        return replace(feature, cuts=np.unique(column.cuts) + 0.0, nominal=any(at in nominal for at in rising))

    def _feed(self, features: Sequence[Feature], source: Source, zero_is_missing: bool, rows: Floats) -> Floats:
        table = self.transform(features, rows)
        table = table.toarray() if hasattr(table, "toarray") else np.array(table)
        for position, labels in source.labels.items():
            table[:, position] = codes_of(table[:, position].tolist(), labels, source.unseen_code)
        matrix = table.astype(np.float64)
        return np.where(matrix == 0, np.nan, matrix) if zero_is_missing else matrix

    @quietly()
    def _table(self, raw: dict[str, NDArray[Any]], in_float64: bool = False) -> Any:
        n_rows = len(next(iter(raw.values())))
        columns = [
            _as_trained(raw[column.name] if column.name in raw else _filler(column, n_rows), column, in_float64)
            for column in self._columns
        ]
        return _frame(self._columns, columns) if self._named else np.stack(columns, axis=1)

    @quietly()
    def _transformed(self, table: Any) -> Any:
        for step in self._steps:
            table = step.transform(table)
        return table


def _filler(column: RawColumn, n_rows: int) -> NDArray[Any]:
    """For a column that a selector drops, which the steps before it must still take."""
    label = next((label for label in column.labels if label is not None), 0.0)
    return np.full(n_rows, label, object if isinstance(label, str) else np.float64)


def _as_trained(values: NDArray[Any], column: RawColumn, in_float64: bool) -> NDArray[Any]:
    if values.dtype == object and None not in column.labels:
        return np.where(values == np.array(None), np.nan, values)
    if values.dtype != object and None in column.labels:
        return np.where(np.isnan(values), np.array(None), values)
    return values.astype(object if column.boxed else np.float32 if column.narrow and not in_float64 else values.dtype)


def _frame(columns: Sequence[RawColumn], values: Sequence[NDArray[Any]]) -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise TablewrightError("A pipeline that was fitted on a data frame needs pandas. Install it.") from None
    return pd.DataFrame(
        {c.name: pd.Series(column, dtype=column.dtype) for c, column in zip(columns, values, strict=True)}
    )


def _types_in(hints: Hints, names: Sequence[str]) -> dict[str, str]:
    """The name of the type of each column that the data has."""
    found = {name: at for position, name in enumerate(names) if (at := hints.find(name, position)) is not None}
    frame = nw.from_native(hints.data, pass_through=True)
    dtypes: Sequence[object]
    if isinstance(frame, nw.DataFrame):
        dtypes = frame.schema.dtypes()
    elif isinstance(hints.data, Mapping):
        dtypes = [getattr(column, "dtype", None) for column in hints.data.values()]
    else:
        return dict.fromkeys(found, str(getattr(hints.data, "dtype", None)))
    return {name: str(dtypes[at]).lower() for name, at in found.items()}
