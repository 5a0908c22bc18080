"""InterpretML's explainable boosting machines, whose terms are tables already."""

from importlib.metadata import version
from typing import Any

import numpy as np

from tablewright.importers.additive.columns import LibraryColumn, category_column, frame_of, numbers_behind
from tablewright.importers.additive.design import coarsest_grid, inner_examples
from tablewright.importers.additive.losses import link_named, tweedie_record
from tablewright.importers.additive.source import AdditiveSource
from tablewright.importers.source import Hints, plain, unfitted
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.limits import check_limit
from tablewright_runtime.links import Link
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, GridTable, TableSum, value_channels

_POWERS = {"rmse": 0, "poisson_deviance": 1, "gamma_deviance": 2}
_UNSEEN = -1  # the last slice of a term, as the first is for missing


def from_object(model: Any, hints: Hints) -> AdditiveSource:
    if not any("ExplainableBoosting" in kind.__name__ for kind in type(model).__mro__):
        raise TablewrightError(f"InterpretML's {type(model).__name__} cannot be compiled. Pass one of its EBMs.")
    if not hasattr(model, "term_scores_"):
        raise unfitted(model)
    link: Link = "softmax" if model.link_ == "mlogit" else link_named(model.link_, "InterpretML")
    names = list(model.feature_names_in_)
    if names == [f"feature_{position:04}" for position in range(len(names))] and hints.columns is not None:
        names = hints.names(len(names), "feature_") if hints.columns.names not in (None, names) else names
    columns = [_column(name, position, model.bins_[position], hints) for position, name in enumerate(names)]
    intercept = np.array(model.intercept_, np.float64).ravel()

    tables = []
    for term, scores in zip(model.term_features_, model.term_scores_, strict=True):
        check_limit("cells", scores.size)
        # Each order of term has its own bins, and the highest orders share the last.
        slices = [_slices(columns[c], model.bins_[c][min(len(term), len(model.bins_[c])) - 1]) for c in term]
        distinct = [np.unique(part, return_inverse=True) for part in slices]
        cube = scores.reshape(*scores.shape[: len(term)], -1)[np.ix_(*(used for used, _ in distinct))]
        order = np.argsort(term)
        grid = coarsest_grid(sorted(term), value_channels(len(intercept)), cube.transpose(*order, -1))
        axes = (Axis(a.column, a.levels[distinct[at][1]]) for a, at in zip(grid.axes, order, strict=True))
        tables.append(GridTable(tuple(axes), grid.channels, grid.values))

    def score(rows: Floats) -> tuple[Any, Any]:
        table = frame_of(columns, rows).set_axis(model.feature_names_in_, axis=1)
        if not hasattr(model, "classes_"):
            return model._predict_score(table), model.predict(table)
        return model.decision_function(table), model.predict_proba(table)[:, int(len(intercept) == 1) :]

    features = tuple(column.feature for column in columns)
    ordinary = np.array([inner_examples(feature)[1] for feature in features])
    return AdditiveSource(features, TableSum(intercept, tuple(tables)), link, _record(model), score, ordinary)


def _column(name: str, position: int, binnings: list[Any], hints: Hints) -> LibraryColumn:
    if binnings and isinstance(binnings[0], dict):
        labels = list(dict.fromkeys(label for binning in binnings for label in binning))
        return category_column(name, labels, numbers_behind(labels, name, position, hints))
    return LibraryColumn(NumericFeature(name, np.unique(np.concatenate([np.empty(0), *binnings])) + 0.0))


def _slices(column: LibraryColumn, binning: Any) -> Ints:
    """The slice of a term that each of our bins reads."""
    if isinstance(binning, dict):
        return np.array([0, *(binning.get(label, _UNSEEN) for label in column.originals), _UNSEEN], np.int32)
    starts = column.feature.examples()[1:]
    return np.array([0, *1 + np.searchsorted(binning, starts, "right")], np.int32)


def _record(model: Any) -> Record:
    source = f"InterpretML {version('interpret-core')}, {type(model).__name__}"
    if hasattr(model, "classes_"):
        classes = plain(model.classes_)
        return Record(objective="logistic" if len(classes) == 2 else "softmax", source=source, classes=classes)
    name, _, power = str(model.objective).replace(" ", "").partition(":variance_power=")
    if name in (*_POWERS, "tweedie_deviance"):
        return tweedie_record(_POWERS.get(name, float(power or 1.5)), source)
    return Record(objective=name, source=source)
