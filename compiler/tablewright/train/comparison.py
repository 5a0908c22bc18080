"""What interactions buy and what rules cost: kinds of model, cross-validated side by side."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from tablewright.data.arguments import whole_number
from tablewright.data.inputs import comparable_rows, plain_columns, training_columns
from tablewright.data.observations import observations
from tablewright.data.rules import Rules
from tablewright.data.samples import Positions, Sample
from tablewright.display.progress import progress
from tablewright.train.estimators import TableClassifier, TableRegressor
from tablewright.train.settings import Settings
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError

if TYPE_CHECKING:
    from tablewright.display.drawing import Plot


@dataclass(frozen=True, eq=False)
class Variant:
    """One kind of model. Its arrays have an entry per fold."""

    name: str
    losses: Floats
    tables: Floats
    cells: Floats

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    loss_name: str
    variants: tuple[Variant, ...]
    baseline: str  # the variant that the others are set against

    def __getitem__(self, name: str) -> Variant:
        return {variant.name: variant for variant in self.variants}[name]

    def plot(self) -> "Plot":
        """Loss against size, as a matplotlib figure. A bar is the standard error of the change from the baseline."""
        from tablewright.display.drawing import BLUE, canvas

        with canvas(f"Cross-validated {self.loss_name} against size") as (figure, axes):
            for variant in self.variants:
                error = (variant.losses - self[self.baseline].losses).std(ddof=1) / np.sqrt(len(variant.losses))
                point = (max(variant.cells.mean(), 1), variant.loss)
                axes.errorbar(*point, error, fmt="o", color=BLUE)
                axes.annotate(variant.name, point, xytext=(6, 4), textcoords="offset points")
            axes.set(xscale="log", xlabel="cells", ylabel=self.loss_name)
            axes.margins(0.15)
            axes.grid()
        return figure

    def __repr__(self) -> str:
        baseline = self[self.baseline]
        rows = [("model", self.loss_name, f"against {baseline.name}", "tables", "cells")]
        for variant in self.variants:
            changes = (variant.losses - baseline.losses) / (baseline.loss or 1.0)
            error = changes.std(ddof=1) / np.sqrt(len(changes))
            change = "" if variant is baseline else f"{changes.mean():+.2%} +/- {error:.2%}"
            sizes = (f"{size.mean():,.0f}" for size in (variant.tables, variant.cells))
            rows.append((variant.name, f"{variant.loss:.5g}", change, *sizes))  # type: ignore[arg-type]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
        return "\n".join([*lines, f"Means over {len(baseline.losses)} folds; +/- is the standard error of the change."])


def compare_interactions(
    estimator: TableRegressor | TableClassifier,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    cv: int = 5,
    sample_weight: Any = None,
    exposure: Any = None,
    group_by: Any = None,
) -> Comparison:
    """Cross-validates copies of an estimator that differ only in the interactions that they may use.

    Args:
        estimator: A `TableRegressor` or `TableClassifier`.
        X: The features.
        y: The target.
        groups: The grouped model's `interaction_constraints`, by default the estimator's own constraints. With
            neither, a model of pairs takes its place.
        cv: The number of folds.
        sample_weight: As in `fit`.
        exposure: As in `fit`.
        group_by: An id for each row, as `groups` is in `fit`.
    """
    variants = _variants(_ours(estimator), groups)
    return _cross_validated(estimator, variants, "additive", X, y, cv, sample_weight, exposure, group_by)


def compare_sizes(
    estimator: TableRegressor | TableClassifier,
    X: Any,
    y: Any,
    *,
    cv: int = 5,
    sample_weight: Any = None,
    exposure: Any = None,
    group_by: Any = None,
) -> Comparison:
    """Cross-validates an estimator under tighter and looser rules, and with none, to show what the rules cost.

    Args:
        estimator: Without rules of its own, it is given "scorecard" for two classes and "tariff" for amounts.
        X: The features.
        y: The target.
        cv: The number of folds.
        sample_weight: As in `fit`.
        exposure: As in `fit`.
        group_by: An id for each row, as `groups` is in `fit`.
    """
    given = _ours(estimator).rules or ("scorecard" if isinstance(estimator, TableClassifier) else "tariff")
    rules = Rules.of(given)
    small = {"max_cells": rules.max_cells // 4} if rules.max_cells else {"max_features": (rules.max_features or 8) // 3}
    loose = Rules.of("tariff", max_interactions=8, max_cells=None, trends=rules.trends, zones=rules.zones)
    variants: dict[str, dict[str, Any]] = {
        "smaller": {"rules": Rules.of(rules, **{rule: max(most, 2) for rule, most in small.items()})},
        given if isinstance(given, str) else "your rules": {"rules": rules},
        "looser": {"rules": Rules.of(loose, min_band_events=rules.min_band_events)},
        "additive": {"rules": None, "max_interaction_order": 1},
        "free": {"rules": None},
    }
    return _cross_validated(estimator, variants, "free", X, y, cv, sample_weight, exposure, group_by)


def _ours(estimator: Any) -> TableRegressor | TableClassifier:
    if not isinstance(estimator, TableRegressor | TableClassifier):
        raise TablewrightError(f"A {type(estimator).__name__} is not ours. Pass a TableRegressor or TableClassifier.")
    return estimator


def _cross_validated(
    estimator: TableRegressor | TableClassifier,
    variants: dict[str, dict[str, Any]],
    baseline: str,
    X: Any,
    y: Any,
    cv: int,
    sample_weight: Any,
    exposure: Any,
    group_by: Any,
) -> Comparison:
    settings, columns = Settings.of(estimator.get_params()), training_columns(X)
    target, data = estimator._target(y, sample_weight), plain_columns(columns)
    numbered_rows = np.column_stack([np.arange(columns.n_rows), comparable_rows(columns)])
    sample = Sample.checked(numbered_rows, target.y, sample_weight, exposure, target.objective, group_by)
    positions = sample.rows[:, 0].astype(np.intp)
    sample, origins = observations(replace(sample, rows=sample.rows[:, 1:]), target.objective, settings.seed)
    n_folds = whole_number("cv", cv, 2, max(sample.n_independent, 2))
    folds = sample.folds(n_folds, target.classes is not None, np.random.default_rng(settings.seed))
    for position, label in enumerate([] if target.classes is None else target.classes.tolist()):
        if sum((sample.y[fold] == position).any() for fold in folds) < 2:
            raise TablewrightError(
                f"The class {label!r} has one row or group, so a fold would train without it. Drop or merge it."
            )

    def part(index: Positions) -> tuple[Any, ...]:
        rows = {name: values[positions[origins[index]]] for name, values in data.items()}
        return rows, sample.y[index], sample.weights[index], None if sample.exposure is None else sample.exposure[index]

    answering = {"unknown": "average"} if estimator.unknown == "refuse" else {}  # every held-out row needs a loss
    results = {}
    with progress("Cross-validating", len(variants) * n_folds) as advance:
        for name in sorted(variants, key=lambda name: name != "grouped"):  # first, since it alone can be refused
            figures = []
            for fold in folds:
                rest = np.delete(np.arange(len(sample)), fold)
                ids = None if sample.groups is None else sample.groups[rest]
                model = clone(estimator).set_params(**variants[name], **answering).fit(*part(rest), groups=ids).model_
                rows, observed, *fold_amounts = part(fold)
                loss = target.objective.mean_loss(observed, model.predict_raw(rows, estimator.n_jobs), *fold_amounts)
                figures.append((loss, len(model.tables), model.sums.cells))
                advance(1)
            results[name] = Variant(name, *np.array(figures).T)
    return Comparison(target.objective.loss_name, tuple(results[name] for name in variants), baseline)


def _variants(estimator: TableRegressor | TableClassifier, groups: Any) -> dict[str, dict[str, Any]]:
    order = estimator.max_interaction_order if estimator.max_interaction_order > 1 else 3
    free = {"interaction_constraints": None, "allowed_interactions": None, "max_interaction_order": order}
    middle: dict[str, dict[str, Any]] = {}
    if groups is not None:
        middle["grouped"] = free | {"interaction_constraints": groups}
    elif estimator.interaction_constraints is not None or estimator.allowed_interactions is not None:
        middle["grouped"] = {"max_interaction_order": order}
    elif order > 2:
        middle["pairs"] = free | {"max_interaction_order": 2}
    if estimator.rules is not None and Rules.of(estimator.rules).max_interactions == 0:
        raise TablewrightError("These rules allow no interactions. Use compare_sizes (--sizes), or leave rules out.")
    return {"additive": free | {"max_interaction_order": 1}, **middle, "unconstrained": free}
