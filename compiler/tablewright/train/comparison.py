"""What interactions buy: additive, grouped and unconstrained models, cross-validated side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from tablewright.progress import progress
from tablewright.train.estimators import TableClassifier, TableRegressor
from tablewright.train.inputs import plain_columns, training_columns
from tablewright.train.samples import dealt_order
from tablewright.train.settings import Settings, whole_number
from tablewright_runtime.arrays import Floats
from tablewright_runtime.encoding import per_row_amounts
from tablewright_runtime.errors import TablewrightError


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
    variants: tuple[Variant, ...]  # the additive one first

    def __getitem__(self, name: str) -> Variant:
        return {variant.name: variant for variant in self.variants}[name]

    def __repr__(self) -> str:
        additive, rows = self.variants[0], [("model", self.loss_name, "against additive", "tables", "cells")]
        for variant in self.variants:
            changes = (variant.losses - additive.losses) / (additive.loss or 1.0)
            error = changes.std(ddof=1) / np.sqrt(len(changes))
            change = "" if variant is additive else f"{changes.mean():+.2%} +/- {error:.2%}"
            sizes = (f"{size.mean():,.0f}" for size in (variant.tables, variant.cells))
            rows.append((variant.name, f"{variant.loss:.5g}", change, *sizes))  # type: ignore[arg-type]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
        return "\n".join([*lines, f"Means over {len(additive.losses)} folds; +/- is the standard error of the change."])


def compare_interactions(
    estimator: TableRegressor | TableClassifier,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    cv: int = 5,
    sample_weight: Any = None,
    exposure: Any = None,
) -> Comparison:
    """Cross-validates copies of an estimator that differ only in the interactions that they may use.

    `groups` are the grouped model's `interaction_constraints`, and default to the estimator's own constraints.
    With neither, a model of pairs takes its place.
    """
    if not isinstance(estimator, TableRegressor | TableClassifier):
        raise TablewrightError(f"A {type(estimator).__name__} is not ours. Pass a TableRegressor or TableClassifier.")
    settings, columns = Settings.of(estimator.get_params()), training_columns(X)
    target, data = estimator._target(y, sample_weight), plain_columns(columns)
    if len(target.y) != columns.n_rows:
        raise TablewrightError(f"y has {len(target.y):,} values for {columns.n_rows:,} rows. Give one for each row.")
    amounts = [
        None if given is None else per_row_amounts(given, columns.n_rows, name)
        for name, given in (("sample_weight", sample_weight), ("exposure", exposure))
    ]
    target.objective.check_targets(target.y, amounts[1])
    counted = np.flatnonzero(np.ones(columns.n_rows) if amounts[0] is None else amounts[0])
    n_folds = whole_number("cv", cv, 2, max(len(counted), 2))
    if target.classes is not None and (sizes := np.bincount(target.y[counted].astype(np.intp))).min() < 2:
        lonely = target.classes.tolist()[sizes.argmin()]
        raise TablewrightError(f"The class {lonely!r} has one row, so a fold would train without it. Drop or merge it.")
    order = dealt_order(target.y[counted], n_folds, target.classes is not None, np.random.default_rng(settings.seed))
    folds = [counted[fold] for fold in order]

    def part(rows: np.typing.NDArray[np.intp]) -> tuple[Any, ...]:
        own = {name: values[rows] for name, values in data.items()}
        return own, target.y[rows], *(None if values is None else values[rows] for values in amounts)

    variants, results = _variants(estimator, groups), {}
    with progress("Cross-validating", len(variants) * n_folds) as advance:
        for name in sorted(variants, key=lambda name: name != "grouped"):  # first, since it alone can be refused
            figures = []
            for fold in folds:
                model = clone(estimator).set_params(**variants[name]).fit(*part(np.setdiff1d(counted, fold))).model_
                rows, observed, *own_amounts = part(fold)
                loss = target.objective.mean_loss(observed, model.predict_raw(rows, estimator.n_jobs), *own_amounts)
                figures.append((loss, len(model.tables), model.sums.cells))
                advance(1)
            results[name] = Variant(name, *np.array(figures).T)
    return Comparison(target.objective.loss_name, tuple(results[name] for name in variants))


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
    return {"additive": free | {"max_interaction_order": 1}, **middle, "unconstrained": free}
