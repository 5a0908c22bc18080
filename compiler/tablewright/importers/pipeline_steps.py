"""Follows each column through a pipeline's steps: where it ends up, and which of its values get special treatment."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import sklearn
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from tablewright.importers.inputs import distinct_labels
from tablewright.importers.source import Label, plain
from tablewright.importers.thresholds import through
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)


@dataclass(eq=False)
class RawColumn:
    name: str
    narrow: bool | None  # float32, in which scalers then compute; None until the data or a step tells
    labels: dict[Label | None, None] = field(default_factory=dict)  # in order; None if that is how it is missing
    boxed: bool = False  # an encoder saw it as Python objects, and takes it in no other form
    cuts: list[float] = field(default_factory=list)  # at which a step bins it


@dataclass(frozen=True)
class Flow:
    """One column of a step's output."""

    origin: RawColumn
    narrow: bool
    ordered: bool = True  # it rises with its origin, apart from the origin's labels; else it depends only on those
    scalings: tuple[Callable[..., Floats], ...] = ()
    short: bool = False  # integers of up to 16 bits, which become float32 beside a float32 column

    def scale(self, values: Floats) -> Floats:
        if self.origin.narrow:
            values = _rounded_to_float32(values)
        for scaling in self.scalings:
            values = scaling(values)
        return values

    def scale_in_float32(self, values: Floats) -> Floats:
        for scaling in self.scalings:
            values = scaling(values, dtype=np.float32)
        return values

    def single_out(self, labels: Sequence[Label | None]) -> None:
        """Notes values that a step treats specially."""
        if self.ordered and self.scalings:
            raise TablewrightError(
                f"The pipeline scales {self.origin.name!r} and then looks for exact values in it. "
                "Put its imputer or encoder before the scaler."
            )
        if self.ordered:
            self.origin.labels |= dict.fromkeys(labels)


def trace(step: Any, flows: list[Flow]) -> list[Flow]:
    """The outputs of a fitted step. Its encoders are changed to accept unseen labels, so pass a copy."""
    kind = type(step)
    if step is None or step == "passthrough" or (kind is preprocessing.FunctionTransformer and step.func is None):
        return flows
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            flows = trace(inner, flows)
        return flows
    if kind is ColumnTransformer and not step.transformer_weights:
        chosen = step._transformer_to_input_indices
        used = [(inner, chosen[name]) for name, inner, _ in step.transformers_ if inner != "drop" and len(chosen[name])]
        outputs = [flow for inner, positions in used for flow in trace(inner, [flows[at] for at in positions])]
        as_frame = getattr(step, "_sklearn_output_config", {}).get("transform", "default") != "default"
        return outputs if as_frame else _stacked(outputs)
    if kind is SimpleImputer:
        return _imputed(step, _taken_by(step, flows))
    if kind in (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder):
        return _encoded(step, flows)
    if kind is preprocessing.KBinsDiscretizer:
        return _discretised(step, _stacked(flows))
    if isinstance(step, SelectorMixin):
        as_frame = getattr(step, "_sklearn_output_config", {}).get("transform", "default") != "default"
        return list(compress(flows if as_frame else _stacked(flows), step.get_support()))
    if kind in _SCALERS:
        return [
            replace(flow, scalings=(*flow.scalings, _scaling(step, position, flow.narrow)))
            for position, flow in enumerate(_taken_by(step, flows))
        ]
    raise unsupported("transformer_weights" if kind is ColumnTransformer else kind.__name__)


def unsupported(name: str) -> TablewrightError:
    return TablewrightError(
        f"The pipeline's {name} cannot be folded into tables: only SimpleImputer, one-hot, ordinal and target "
        "encoders, KBinsDiscretizer, selectors and linear scalers can. "
        "Apply it yourself, and compile the steps after it."
    )


@contextmanager
def quietly() -> Iterator[None]:
    """The steps are shown infinities and unseen labels on purpose."""
    with sklearn.config_context(assume_finite=True), warnings.catch_warnings(action="ignore"):
        yield


def _stacked(flows: list[Flow]) -> list[Flow]:
    """Columns of one array share its type."""
    narrow = any(flow.narrow for flow in flows) and all(flow.narrow or flow.short for flow in flows)
    for flow in flows:
        if narrow and flow.short:
            flow.origin.narrow = True
    return [replace(flow, narrow=narrow, short=False) for flow in flows]


def _taken_by(step: Any, flows: list[Flow]) -> list[Flow]:
    """An imputer or a scaler takes one array. All but StandardScaler keep a trace of its type in training."""
    traces = [getattr(step, name, None) for name in ("data_min_", "max_abs_", "center_")]
    dtype = next((traced.dtype for traced in traces if traced is not None), getattr(step, "_fit_dtype", None))
    for flow in flows:
        if dtype is not None and flow.ordered and flow.origin.narrow is None:
            flow.origin.narrow = bool(dtype == np.float32)
    return _stacked(flows)


def _imputed(imputer: Any, flows: list[Flow]) -> list[Flow]:
    marker = imputer.missing_values
    if marker is None or isinstance(marker, str) or (isinstance(marker, Real) and marker == marker):
        for flow in flows:
            flow.single_out([None] if marker is None else plain([marker]))
    dropped = [value != value and not imputer.keep_empty_features for value in imputer.statistics_]
    flagged = imputer.indicator_.features_ if imputer.add_indicator else ()
    kept = [flow for flow, empty in zip(flows, dropped, strict=True) if not empty]
    return [*kept, *(replace(flows[position], ordered=False) for position in flagged)]


def _encoded(encoder: Any, flows: list[Flow]) -> list[Flow]:
    one_hot = isinstance(encoder, preprocessing.OneHotEncoder)
    dtype = getattr(encoder, "dtype", np.float64)
    if getattr(encoder, "handle_unknown", None) == "error":
        encoder.handle_unknown = "ignore" if one_hot else "use_encoded_value"
        encoder.unknown_value = np.nan if np.dtype(dtype).kind == "f" else -1
    # A target encoder of several classes has a column for each.
    each = len(encoder.encodings_) // len(flows) if isinstance(encoder, preprocessing.TargetEncoder) else 1
    widths = encoder._n_features_outs if one_hot else [each] * len(flows)
    outputs = []
    for flow, categories, width in zip(flows, encoder.categories_, widths, strict=True):
        flow.single_out(distinct_labels(categories, flow.origin.name))
        flow.origin.boxed |= flow.ordered and categories.dtype == object
        outputs += [Flow(flow.origin, np.dtype(dtype) == np.float32, ordered=False)] * width
    return outputs


@quietly()
def _discretised(binner: Any, flows: list[Flow]) -> list[Flow]:
    outputs = []
    for flow, edges, n_bins in zip(flows, binner.bin_edges_, binner.n_bins_, strict=True):
        narrow = flow.narrow if binner.dtype is None else binner.dtype == np.float32
        if flow.ordered and len(edges) > 2:
            if flow.scalings and flow.origin.narrow is None:
                raise unknown_precision()
            seen = replace(flow, scalings=(*flow.scalings, _rounded_to_float32)) if narrow else flow
            cuts = through(seen.scale, np.asarray(edges[1:-1], np.float64))
            flow.origin.cuts += cuts[np.isfinite(cuts)].tolist()
        outputs += [Flow(flow.origin, narrow, ordered=False)] * (1 if binner.encode == "ordinal" else int(n_bins))
    return outputs


def _rounded_to_float32(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


def unknown_precision() -> TablewrightError:
    return TablewrightError(
        "This pipeline's scores depend on whether its scaler computes in float32 or float64, which it does not "
        "record. Pass some rows as data=, with the column types of training."
    )


def _scaling(scaler: Any, position: int, narrow: bool) -> Callable[..., Floats]:
    """The scaler itself, cut down to one column, so that its arithmetic is exactly the library's."""
    single = copy.copy(scaler)
    for name, value in vars(scaler).items():
        if isinstance(value, np.ndarray) and value.shape == (scaler.n_features_in_,):
            setattr(single, name, value[position : position + 1])
    vars(single).pop("feature_names_in_", None)
    single.n_features_in_, single._sklearn_output_config = 1, {"transform": "default"}
    return partial(_scaled, single, dtype=np.float32 if narrow else np.float64)


def _scaled(scaler: Any, values: Floats, dtype: type) -> Floats:
    return np.asarray(scaler.transform(values.astype(dtype)[:, None]), np.float64)[:, 0]
