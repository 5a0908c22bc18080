"""Finds the reader for a source, and turns what it finds into an `Ensemble`."""

import codecs
import struct
from collections import Counter
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tablewright.algebra.ensemble import Ensemble
from tablewright.importers.binning import over_bins
from tablewright.importers.constraints import with_constraints
from tablewright.importers.file_formats import OWN_HEADER, damaged, library_of_file
from tablewright.importers.inputs import Wiring, wire_directly
from tablewright.importers.parity import check_parity
from tablewright.importers.source import Hints, Source, chosen_link
from tablewright_runtime.encoding import encode
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import bin_rows, reference_of
from tablewright_runtime.limits import check_limit
from tablewright_runtime.record import ReferenceRows
from tablewright_runtime.validation import Inconsistent, require

_ADDITIVE = ("glum", "statsmodels", "interpret", "optbinning", "linear", "calibrated")
# Each is a module, or the start of its name. Most estimators of the others are scikit-learn's too, so it comes last.
_HOMES = {
    **{name: name for name in ("tablewright", "xgboost", "lightgbm", "catboost", "treelite", *_ADDITIVE[:4])},
    "sklearn.calibration": "calibrated",
    "sklearn.linear_model": "linear",
    "sklearn": "sklearn",
}
# What reading a document of the wrong shape can raise.
_MALFORMED = (
    Inconsistent,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    struct.error,
)


def import_ensemble(model: Any, hints: Hints) -> Ensemble:
    if isinstance(model, str | PathLike):
        return _import_file(model, hints)
    if not has_only_trees(model):
        raise TablewrightError(f"This {type(model).__name__} is not a sum of trees. Pass it to tw.compile first.")
    try:
        if _is_pipeline(model):
            from tablewright.importers.pipelines import read_pipeline

            return _assemble(*read_pipeline(model, hints, read_object), hints)
        return _assemble(read_object(model, hints), None, hints)
    except Inconsistent as error:
        raise TablewrightError(f"This {type(model).__name__} cannot be compiled: {error}. Train it again.") from None


def is_own_file(path: str | PathLike[str]) -> bool:
    return OWN_HEADER.search(_content(Path(path), 200)) is not None


def has_only_trees(model: Any) -> bool:
    """Whether `read_ensemble` is the way to read it."""
    return library_of(model) not in _ADDITIVE


def library_of(model: Any) -> str | None:
    """The reader of a model, or of the last step of a pipeline."""
    while _is_pipeline(model):
        model = model.steps[-1][1]
    modules = [f"{kind.__module__}." for kind in type(model).__mro__]
    return next((name for home, name in _HOMES.items() if any(m.startswith(f"{home}.") for m in modules)), None)


def _is_pipeline(model: Any) -> bool:
    return any(kind.__module__ == "sklearn.pipeline" for kind in type(model).__mro__) and hasattr(model, "steps")


def read_object(model: Any, hints: Hints) -> Source:
    if (library := library_of(model)) == "tablewright":
        raise TablewrightError(
            "A Tablewright estimator needs no pipeline: it takes text and missing values as they are."
        )
    if library is None:
        raise TablewrightError(
            f"A {type(model).__name__} is not a model that can be compiled. Pass a fitted XGBoost, LightGBM, "
            "CatBoost, scikit-learn, treelite, glum, statsmodels, InterpretML or optbinning model, or the path of "
            "a saved one."
        )
    source: Source = _reader(library, hints).from_object(model, hints)
    return source


def _reader(library: str, hints: Hints) -> Any:
    check_options(library, hints)
    return import_module(f"tablewright.importers.{library}_models")


def check_options(library: str | None, hints: Hints) -> None:
    for option in ("missing", "rounds"):
        if library != "xgboost" and getattr(hints, option) is not None:
            raise TablewrightError(f"{option}= is for XGBoost models only. Leave it out.")


def _content(path: Path, most: int = -1) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise TablewrightError(f"{path} is not a file. Pass the path of a saved model.")
        check_limit("bytes in a model file", path.stat().st_size)
        with path.open("rb") as file:
            return file.read(most).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise TablewrightError(f"Cannot read {str(path)[:200]}: {error.strerror}. Check the path.") from None


def _import_file(path: str | PathLike[str], hints: Hints) -> Ensemble:
    content = _content(Path(path))
    library = library_of_file(content, path)
    reader = _reader(library, hints)
    release = reader.release_of(content)
    untested, written_by = release > reader.NEWEST_TESTED, f"{library} {'.'.join(map(str, release))}"
    too_new = f"{path} is from {written_by}, which is newer than any that this Tablewright was tested with"
    unchecked = f"{too_new}. Upgrade Tablewright, or install {written_by} so that the import is checked."
    try:
        return _assemble(reader.from_file(content, hints), None, hints, unchecked if untested else None)
    except TablewrightError:
        raise
    except _MALFORMED as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:300]
        if untested:
            raise TablewrightError(f"{too_new}, and cannot be read: {fault}. Upgrade Tablewright.") from error
        raise damaged(path, fault) from error


def _assemble(source: Source, wiring: Wiring | None, hints: Hints, unchecked: str | None = None) -> Ensemble:
    """`unchecked` is the refusal of a source that is only safe to import if its library confirms the scores."""
    _check_source(source)
    link = chosen_link(source.link, source.record, len(source.intercept), hints)
    wiring = wiring or wire_directly(source)
    _check_names([feature.name for feature in wiring.features], source, hints)
    features, members = over_bins(source.forest, wiring)
    rows = None if hints.data is None else encode(features, hints.data)
    if rows is not None and not len(rows):
        raise TablewrightError("The data has no rows. Pass some, or leave it out.")
    reference = None if rows is None else reference_of(features, bin_rows(features, rows))
    ensemble = Ensemble(features, source.intercept, members, link, source.record, reference, rows)
    parity = check_parity(ensemble, source, wiring, rows)
    if unchecked and parity["import_check"] != "passed":
        raise TablewrightError(unchecked)
    record = source.record.replace(
        takes_exposure=hints.takes_exposure,
        trained_with=None if hints.trained_with == "none" else hints.trained_with,
        reference_rows=None if rows is None else ReferenceRows.of(len(rows)),
    )
    record = record.replace(settings=record.settings | record.loss_settings() | parity)
    return with_constraints(replace(ensemble, record=record), hints.constraints, source, wiring.inputs)


def _check_source(source: Source) -> None:
    forest, n_outputs = source.forest, len(source.intercept)
    check_limit("features", len(source.names))
    check_limit("outputs", n_outputs)
    check_limit("numbers in the tables", forest.values.size)
    require(source.names and all(isinstance(name, str) for name in source.names), "its features have no names")
    columns, outputs = forest.tests.column, forest.first_output
    require(((columns >= 0) & (columns < len(source.names))).all(), "a split tests a feature that it lacks")
    in_range = (outputs >= 0) & (outputs <= n_outputs - forest.values.shape[1])
    require(in_range.all(), "a tree adds to an output that it lacks")
    require(np.isfinite(forest.values).all(), "a leaf value is not finite")
    require(n_outputs and np.isfinite(source.intercept).all(), "its intercept is not finite")
    require(source.link != "softmax" or n_outputs > 1, "it is multiclass, but has one output")


def _check_names(names: list[str], source: Source, hints: Hints) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise TablewrightError(f"The model has two features named {name!r}. Train it with distinct names.")
    tests = source.forest.tests
    highest = np.zeros(len(source.names))
    np.maximum.at(highest, tests.column[tests.owner], np.nan_to_num(tests.points, posinf=0.0))
    for position in source.nominal & source.labels.keys():
        if highest[position] > len(source.labels[position]):
            raise TablewrightError(
                f"The trees use more labels of {source.names[position]!r} than the {len(source.labels[position])} "
                "that are known. Give all those of training, in data= or labels=."
            )
    labelled = [source.names[position] for position in source.labels]
    for name in hints.labels:
        if name not in labelled:
            hint = suggest(str(name), labelled) if labelled else "Leave it out."
            raise TablewrightError(f"labels= names {name!r}, which is not a category feature of the model. {hint}")
