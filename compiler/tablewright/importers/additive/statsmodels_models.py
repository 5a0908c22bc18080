"""statsmodels' GLMs and their relatives, fitted on a matrix or a formula."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels

from tablewright.importers.additive.design import Design, Term, tabulate
from tablewright.importers.additive.formulas import formulaic_terms, patsy_terms, read_formula
from tablewright.importers.additive.losses import link_named, tweedie_record
from tablewright.importers.additive.source import AdditiveSource
from tablewright.importers.source import Hints
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.links import Link
from tablewright_runtime.record import Record

# The link and the family of each kind of model that does not state its own.
_KINDS: dict[str, tuple[str, str] | None] = {
    "GLM": None,
    "Logit": ("logit", "Binomial"),
    "Poisson": ("log", "Poisson"),
    "NegativeBinomial": ("log", "NegativeBinomial"),
    **dict.fromkeys(("OLS", "WLS", "GLS"), ("identity", "Gaussian")),
}
_POWERS = {"Gaussian": 0, "Poisson": 1, "Gamma": 2}


class _Layout(NamedTuple):
    features: list[Feature]
    terms: list[Term]
    constants: Floats  # the design's constant columns, with 0 for the others
    table: Callable[[Floats], Any]  # what the library predicts from
    matrix: Callable[[Floats], Any]


def from_object(results: Any, hints: Hints) -> AdditiveSource:
    if not hasattr(results, "params"):
        raise TablewrightError(f"This {type(results).__name__} is not fitted. Pass the results that its fit() returns.")
    model = results.model
    if (kind := type(model).__name__) not in _KINDS:
        raise TablewrightError(f"statsmodels' {kind} cannot be compiled. Pass the results of one of {listed(_KINDS)}.")
    link, record = _link_and_record(model, kind)
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    layout = _of_matrix(model, hints) if spec is None else _of_formula(model, spec, hints)

    def score(rows: Floats) -> tuple[Any, Any]:
        given = layout.table(rows)
        mean = results.predict(given)
        return mean if link == "identity" else results.predict(given, which="linear"), mean

    # The dispersion of a negative binomial follows the coefficients.
    coefficients = np.array(results.params, np.float64)[: len(layout.constants), None]
    intercept = layout.constants @ coefficients

    def predict(rows: Floats) -> Any:
        return results.predict(layout.table(rows))

    design = Design(layout.features, layout.terms, layout.matrix, coefficients, intercept, predict, spec is not None)
    features, sums, ordinary = tabulate(design)
    return AdditiveSource(features, sums, link, record, score, ordinary)


def _link_and_record(model: Any, kind: str) -> tuple[Link, Record]:
    link, family = _KINDS[kind] or (type(model.family.link).__name__, type(model.family).__name__)
    source = f"statsmodels {statsmodels.__version__}, {kind}"
    if family == "Binomial":
        record = Record(objective="logistic", source=source, classes=(0, 1))
    elif family in (*_POWERS, "Tweedie"):
        record = tweedie_record(model.family.var_power if family == "Tweedie" else _POWERS[family], source)
    else:
        record = Record(objective=family, source=source)
    if getattr(model, "exposure", None) is not None:
        record = record.replace(takes_exposure=True, trained_with="offset")
    return link_named(link, "statsmodels"), record


def _of_matrix(model: Any, hints: Hints) -> _Layout:
    """The constant column joins the intercept, unless the data has it and can be read only by position."""
    exog, named = model.exog, isinstance(model.data.orig_exog, pd.DataFrame | pd.Series)
    by_position = not named and hints.columns is not None and hints.columns.n_columns == exog.shape[1]
    constants = np.where((np.ptp(exog, axis=0) == 0) & (not by_position), exog[0], 0.0)
    positions = np.flatnonzero(constants == 0).tolist()
    names = [str(model.exog_names[at]) for at in positions] if named else hints.names(len(positions), "x")

    def matrix(rows: Floats) -> Floats:
        whole = np.tile(constants, (len(rows), 1))
        whole[:, positions] = rows
        return whole

    terms = [Term((column,), [position], column) for column, position in enumerate(positions)]
    return _Layout([NumericFeature(name) for name in names], terms, constants, matrix, matrix)


def _of_formula(model: Any, spec: Any, hints: Hints) -> _Layout:
    is_patsy = hasattr(spec, "factor_infos")
    written = patsy_terms(spec) if is_patsy else formulaic_terms(spec, {"np": np, "pd": pd})
    formula = read_formula(written, list(model.data.frame.keys()), hints, labels_as_text=False)

    def matrix(rows: Floats) -> Any:
        if not is_patsy:
            return spec.get_model_matrix(formula.frame(rows), context={"np": np, "pd": pd})
        from patsy import build_design_matrices

        return build_design_matrices([spec], formula.frame(rows), NA_action="raise")[0]

    constants = np.isin(np.arange(model.exog.shape[1]), formula.constants) * model.exog[0]
    return _Layout([column.feature for column in formula.columns], formula.terms, constants, formula.frame, matrix)
