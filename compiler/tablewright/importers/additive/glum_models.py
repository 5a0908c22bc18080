"""glum's generalised linear models, fitted on a frame, an array or a formula."""

from collections.abc import Callable
from typing import Any

import glum
import numpy as np
import pandas as pd

from tablewright.importers.additive.columns import LibraryColumn, category_column, frame_of
from tablewright.importers.additive.design import Design, Term, tabulate
from tablewright.importers.additive.formulas import formulaic_terms, read_formula
from tablewright.importers.additive.losses import link_named, tweedie_record
from tablewright.importers.additive.source import AdditiveSource
from tablewright.importers.source import Hints, unfitted
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.record import Record

_CONTEXT = {"np": np, "numpy": np, "pd": pd, "pandas": pd}  # a fitted model does not keep that of its formula


def from_object(model: Any, hints: Hints) -> AdditiveSource:
    if not hasattr(model, "coef_"):
        raise unfitted(model)
    link = link_named(type(model.link_instance).__name__.removesuffix("Link"), "glum")
    table: Callable[[Floats], Any]
    if (spec := getattr(model, "X_model_spec_", None)) is not None:
        read = sorted({part for name in spec.required_variables for part in (name, name.partition(".")[0])})
        in_data = [name for name in (hints.columns and hints.columns.names) or () if name in read]
        formula = read_formula(formulaic_terms(spec, _CONTEXT), [*in_data, *read], hints, labels_as_text=True)
        columns, terms, table = formula.columns, formula.terms, formula.frame
    else:
        columns, terms, table = _plain_columns(model, hints)

    convert = getattr(model, "_convert_from_df", None) or model._convert_from_pandas  # its name in earlier releases

    def matrix(rows: Floats) -> Any:
        given = table(rows)
        return given if isinstance(given, np.ndarray) else convert(given, context=_CONTEXT)

    def score(rows: Floats) -> tuple[Any, Any]:
        given = table(rows)
        return model.linear_predictor(given, context=_CONTEXT), model.predict(given, context=_CONTEXT)

    coefficients, intercept = np.array(model.coef_, np.float64)[:, None], np.array([model.intercept_], np.float64)
    features = [column.feature for column in columns]
    design = Design(features, terms, matrix, coefficients, intercept, lambda rows: score(rows)[0], spec is not None)
    tabulated, sums, ordinary = tabulate(design)
    return AdditiveSource(tabulated, sums, link, _record(model), score, ordinary, model.coef_.dtype == np.float32)


def _plain_columns(model: Any, hints: Hints) -> tuple[list[LibraryColumn], list[Term], Callable[[Floats], Any]]:
    levels = getattr(model, "categorical_levels_", None)
    if levels is None and (dtypes := getattr(model, "feature_dtypes_", None)):  # earlier releases keep only these
        levels = {name: list(dtype.categories) for name, dtype in dtypes.items() if dtype.name == "category"}
    if levels is None:
        names = hints.names(len(model.coef_), "x")
        numbers = [LibraryColumn(NumericFeature(name)) for name in names]
        return numbers, [Term((column,), [column], column) for column in range(len(names))], lambda rows: rows
    titles = list(dict.fromkeys(model.term_names_))
    columns = [category_column(t, levels[t]) if t in levels else LibraryColumn(NumericFeature(t)) for t in titles]
    # A column of one label may have no coefficient.
    constant = {title: pd.Categorical(labels[:1]) for title, labels in levels.items() if title not in titles}
    owners = np.array([titles.index(title) for title in model.term_names_])
    terms = [
        Term((column,), np.flatnonzero(owners == column).tolist(), None if title in levels else column)
        for column, title in enumerate(titles)
    ]

    def table(rows: Floats) -> Any:
        frame = frame_of(columns, rows).astype({title: "category" for title in titles if title in levels})
        return frame.assign(**{title: labels.repeat(len(rows)) for title, labels in constant.items()})

    return columns, terms, table


def _record(model: Any) -> Record:
    family, source = model.family_instance, f"glum {glum.__version__}, {type(model).__name__}"
    name = type(family).__name__.removesuffix("Distribution")
    if name == "Binomial":
        return Record(objective="logistic", source=source, classes=(0, 1))
    power = {"Normal": 0, "Poisson": 1, "Gamma": 2}.get(name, getattr(family, "power", None))
    return Record(objective=name, source=source) if power is None else tweedie_record(power, source)
