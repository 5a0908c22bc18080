"""The exact decomposition of single rows, and its waterfall."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from tablewright.display.analysis import Analysis
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import Feature, TextFeature
from tablewright_runtime.model import Model

if TYPE_CHECKING:
    from tablewright.display.drawing import Plot

_MOST_STEPS = 12


def some_rows(model: Model, X: Any) -> Floats:
    rows = model.encode(X)
    if not len(rows):
        raise TablewrightError("The data has no rows. Pass at least one.")
    return rows


@dataclass(frozen=True, eq=False)
class Decomposition:
    """`raw = base + values.sum(axis=1)`."""

    model: Model
    rows: Floats  # encoded
    base: Floats  # [K]
    values: Floats  # [N, F, K]

    @classmethod
    def of(cls, model: Model, X: Any) -> Self:
        rows = some_rows(model, X)
        base, values = model.contributions(X)
        return cls(model, rows, np.atleast_1d(base), values.reshape(len(rows), len(model.features), -1))

    @property
    def raw(self) -> Floats:
        return np.asarray(self.base + self.values.sum(axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class LocalExplanation(Analysis):
    base: Floats  # [] or [K]
    values: Floats  # [N, F] or [N, F, K]
    raw: Floats  # [N] or [N, K]
    _parts: Decomposition
    _names: list[str]

    def plot(self, kind: str | None = None, *, row: int = 0, label: object = None) -> "Plot":
        """The waterfall of one row. With several classes it is that of `label`, or else of the likeliest."""
        self._chosen(kind)
        if not isinstance(row, Integral) or not 0 <= int(row) < len(self.raw):
            raise TablewrightError(f"There is no row {row!r}. Use 0 to {len(self.raw) - 1}.")
        labels = self._parts.model.output_labels
        if label is not None and str(label) not in labels:
            raise TablewrightError(f"The model has no score for {label!r}. {suggest(str(label), labels)}")
        return _waterfall(self._parts, self._names, row, None if label is None else labels.index(str(label)))


def explain(parts: Decomposition, names: list[str]) -> LocalExplanation:
    n_rows, _, n_outputs = parts.values.shape
    columns: dict[str, object] = {"row": np.repeat(np.arange(n_rows), n_outputs)}
    if n_outputs > 1:
        columns["class"] = list(parts.model.output_labels) * n_rows
    columns["base"] = np.tile(parts.base, n_rows)
    columns |= {f"contribution_{name}": parts.values[:, column].ravel() for column, name in enumerate(names)}
    columns["raw"] = parts.raw.ravel()
    base, values, raw = (part if n_outputs > 1 else part[..., 0] for part in (parts.base, parts.values, parts.raw))
    plots = {"waterfall": partial(_waterfall, parts, names, 0, None)}
    return LocalExplanation(pa.table(columns), plots, base, values, raw, parts, names)


def _waterfall(parts: Decomposition, names: list[str], row: int, output: int | None) -> "Plot":
    from tablewright.display.drawing import BLUE, GREY, INK, ORANGE, canvas, height_for, label_rows
    from tablewright.display.text_tables import shortened

    model, totals = parts.model, parts.base + parts.values[row].sum(axis=0)
    output = int(totals.argmax()) if output is None else output
    values, base, raw = parts.values[row, :, output], parts.base[output], totals[output]
    order = np.argsort(-np.abs(values), kind="stable")
    shown, rest = np.split(order, [_MOST_STEPS if len(order) > _MOST_STEPS + 1 else len(order)])
    labels = [f"{shortened(names[c], 24)} = {_value_text(model.features[c], parts.rows[row, c])}" for c in shown]
    steps = values[shown]
    if len(rest):
        labels, steps = [*labels, f"{len(rest)} other features"], np.append(steps, values[rest].sum())
    ends = base + np.cumsum(steps)
    title = f"Row {row}" + (f", class {shortened(model.output_labels[output])}" if len(totals) > 1 else "")
    with canvas(title, height=height_for(len(steps) + 2)) as (figure, axes):
        places = np.arange(1, len(steps) + 1)
        axes.use_sticky_edges = False
        axes.barh(places, steps, 0.66, ends - steps, color=[ORANGE if step > 0 else BLUE for step in steps])
        axes.vlines(
            [base, *ends], np.arange(len(ends) + 1), np.arange(len(ends) + 1) + 1, GREY, linewidth=0.8, zorder=0.9
        )
        axes.plot([base, raw], [0, len(steps) + 1], "D", color=INK, markersize=5)
        notes = [f"{base:.5g}", *(f"{step:+.3g}" for step in steps), f"{raw:.5g}"]
        for place, (note, at) in enumerate(zip(notes, [base, *np.maximum(ends, ends - steps), raw], strict=True)):
            axes.annotate(note, (at, place), (6, 0), textcoords="offset points", va="center")
        label_rows(axes, ["Base", *labels, "Raw score"])
        axes.margins(x=0.14)
        axes.set_xlabel("Raw score" if model.link == "identity" else f"Raw score ({model.link} link)")
    return figure


def _value_text(feature: Feature, value: float) -> str:
    if np.isnan(value):
        return "missing"
    if isinstance(feature, TextFeature):
        return feature.labels[int(value)] if value >= 0 else "unseen"
    return f"{value:.6g}"
