"""scikit-learn's linear and generalised linear models, alone or at the end of a pipeline."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sklearn

from tablewright.importers.additive.design import Design, Term, tabulate
from tablewright.importers.additive.losses import link_named, tweedie_record
from tablewright.importers.additive.source import AdditiveSource
from tablewright.importers.pipeline_steps import Flow, quietly
from tablewright.importers.pipelines import Preparation, steps_of
from tablewright.importers.source import Hints, class_weight_of, plain, unfitted
from tablewright.importers.thresholds import above, through
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.limits import check_limit
from tablewright_runtime.links import Link
from tablewright_runtime.record import Record
from tablewright_runtime.validation import require

_POWERS = {"PoissonRegressor": 1, "GammaRegressor": 2}
_FAR = 1e30


def from_object(model: Any, hints: Hints) -> AdditiveSource:
    steps, final = steps_of(model)
    if not hasattr(final, "n_features_in_"):
        raise unfitted(final)
    if not hasattr(final, "coef_"):
        raise TablewrightError(
            f"scikit-learn's {type(final).__name__} cannot be compiled. Pass the linear model in it."
        )
    if hints.trained_with == "offset":
        raise TablewrightError("scikit-learn cannot train with an offset. For a rate, use trained_with='weight'.")
    stored = final.coef_.toarray() if hasattr(final.coef_, "toarray") else np.asarray(final.coef_)
    coefficients = stored.astype(np.float64).reshape(-1, final.n_features_in_).T
    intercept = np.array(np.broadcast_to(final.intercept_, coefficients.shape[1]), np.float64)
    link, record = _link_and_record(final, len(intercept))

    features: Sequence[Feature]
    as_trained: Callable[[Floats], Any]
    matrix: Callable[[Floats], Any]
    if steps:
        preparation = Preparation(steps, hints)
        require(len(preparation.flows) == len(coefficients), "its steps do not give the columns that its model takes")
        features, terms = _features_and_terms(preparation)
        matrix = partial(preparation.transform, features, in_float64=True)
        as_trained = partial(_through_pipeline, steps, preparation, features)
        narrow = any(flow.narrow or flow.origin.narrow for flow in preparation.flows)
    else:
        check_limit("features", len(coefficients))
        names = list(getattr(final, "feature_names_in_", ())) or hints.names(len(coefficients), "x")
        features, terms = [NumericFeature(name) for name in names], [Term((c,), [c], c) for c in range(len(names))]
        matrix = as_trained = np.asarray
        narrow = False

    def score(rows: Floats) -> tuple[Any, Any]:
        with warnings.catch_warnings(action="ignore"):  # about the names that a matrix lacks
            return _scores(final, link, as_trained(rows))

    design = Design(features, terms, matrix, coefficients, intercept, lambda rows: score(rows)[0])
    tabulated, sums, ordinary = tabulate(design)
    return AdditiveSource(tabulated, sums, link, record, score, ordinary, narrow or stored.dtype == np.float32)


def _through_pipeline(steps: Sequence[Any], preparation: Preparation, features: Sequence[Feature], rows: Floats) -> Any:
    """By the user's own steps, which refuse what they always did."""
    table = preparation.raw_table(features, rows)
    for step in steps:
        table = step.transform(table)
    return table


def _features_and_terms(preparation: Preparation) -> tuple[list[Feature], list[Term]]:
    features, terms = preparation.features(), []
    for column, raw in enumerate(preparation.kept):
        flows = {position: flow for position, flow in enumerate(preparation.flows) if flow.origin is raw}
        rising = [flow for flow in flows.values() if flow.ordered]
        if isinstance(feature := features[column], NumericFeature):
            bends = [bend for flow in rising for bend in _bends(flow)]
            features[column] = replace(feature, cuts=np.union1d(feature.cuts, bends))
        terms += [Term((column,), list(flows), column if rising else None)] if flows else []
    return features, terms


@quietly()
def _bends(flow: Flow) -> list[float]:
    """Where a scaler with `clip=True` starts and stops rising."""
    if not flow.scalings:
        return []
    lowest, low, high, highest = flow.scale(np.array([-2 * _FAR, -_FAR, _FAR, 2 * _FAR]))
    if lowest != low or high != highest or not -np.inf < low < high < np.inf:
        return []
    return list(through(flow.scale, np.array([above(low), high])))


def _link_and_record(model: Any, n_outputs: int) -> tuple[Link, Record]:
    kind = type(model).__name__
    source = f"scikit-learn {sklearn.__version__}, {kind}"
    if hasattr(model, "_base_loss"):
        link = link_named(type(model._base_loss.link).__name__.removesuffix("Link"), "scikit-learn")
        return link, tweedie_record(_POWERS.get(kind, getattr(model, "power", 0)), source)
    if not hasattr(model, "classes_"):
        return "identity", Record(objective="squared_error", source=source)
    classes, has_probabilities = plain(model.classes_), hasattr(model, "predict_proba")
    if n_outputs > 1 and not (has_probabilities and kind.startswith("Logistic")):
        raise TablewrightError(
            f"scikit-learn's {kind} of several classes cannot be compiled. Use a multinomial LogisticRegression."
        )
    if getattr(model, "loss", None) == "modified_huber":
        raise TablewrightError("The modified_huber loss has no link that can be compiled. Fit with loss='log_loss'.")
    weight = class_weight_of(getattr(model, "class_weight", None), classes)
    if not has_probabilities:
        return "step", Record(objective=str(getattr(model, "loss", kind)), source=source, classes=classes)
    if n_outputs > 1:
        return "softmax", Record(objective="softmax", source=source, classes=classes)
    return "logit", Record(objective="logistic", source=source, classes=classes, class_weight=weight)


def _scores(model: Any, link: Link, table: Any) -> tuple[Any, Any]:
    if not hasattr(model, "classes_"):
        return getattr(model, "_linear_predictor", model.predict)(table), model.predict(table)
    if link == "step":
        return model.decision_function(table), model.predict(table) == model.classes_[1]
    return model.decision_function(table), model.predict_proba(table)[:, int(link == "logit") :]
