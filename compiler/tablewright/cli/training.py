"""From a data file and options to a trained model, for `build`, `fit` and `compare`."""

import io
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

import tablewright as tw
from tablewright.cli.command import given, tell
from tablewright.cli.model_options import Constraints, Refining, Selection, Unknowns
from tablewright.cli.options import Jobs, Reading, Roles
from tablewright.cli.rule_options import Ruling
from tablewright.cli.values import assignments, json_or_text, numbers, special_codes
from tablewright_runtime.errors import TablewrightError, listed, suggest

if TYPE_CHECKING:
    from tablewright.datafiles import LabelledRows
    from tablewright.review.evaluation import Evaluation

Validation = Annotated[
    Path | None, Option(metavar="DATA", help="Rows that choose when to stop. By default, some are held out.")
]
GroupBy = Annotated[
    str | None,
    Option(metavar="COLUMN", help="An id, such as the customer's. Rows that share one are held out together."),
]
Positive = Annotated[str | None, Option(metavar="CLASS", help="Of two classes, the one whose chance is predicted.")]


@dataclass(frozen=True)
class Training(Unknowns, Ruling):
    """The estimators' parameters, under their own names."""

    objective: Annotated[
        str | None,
        Option(metavar="NAME", help="logistic, softmax, squared_error, poisson, gamma or tweedie. Inferred if unset."),
    ] = None
    tweedie_power: Annotated[float | None, Option(metavar="X", help="Between 1 and 2.")] = None
    special_values: Annotated[
        list[str] | None,
        Option(
            "--special",
            "--special-values",
            metavar="[COLUMN=]X,Y",
            help="Codes that each get a bin of their own, in this column or in every numeric one.",
        ),
    ] = None
    cut_points: Annotated[list[str] | None, Option(metavar="COLUMN=X,Y", help="Your own bands.")] = None
    categorical_features: Annotated[
        list[str] | None, Option("--categorical", metavar="COLUMN", help="Numbers that name categories.")
    ] = None
    max_interaction_order: Annotated[
        int | None, Option(metavar="N", help="The most features in a table; 1 is additive.")
    ] = None
    max_depth: Annotated[int | None, Option(metavar="N", help="The depth of the trees.")] = None
    interaction_gain_hurdle: Annotated[
        float | None, Option(metavar="X", help="What an interaction must gain; 0 turns the hurdle off.")
    ] = None
    interaction_gain_hurdle_mode: Annotated[str | None, Option(metavar="MODE", help="adaptive or fixed.")] = None
    table_budget_cells: Annotated[int | None, Option(metavar="N", help="Steers training toward small tables.")] = None
    table_budget_order_shrink: Annotated[
        float | None, Option(metavar="X", help="Divides that budget for each order above 3.")
    ] = None
    n_estimators: Annotated[int | None, Option(metavar="N", help="The most rounds of boosting.")] = None
    learning_rate: Annotated[float | None, Option(metavar="X", help="Above 0 and up to 1.")] = None
    early_stopping: Annotated[
        bool | None, Option("--early-stopping/--no-early-stopping", help="On by default.", show_default=False)
    ] = None
    engine: Annotated[str | None, Option(metavar="NAME", help="native, xgboost or lightgbm.")] = None
    engine_params: Annotated[
        list[str] | None, Option("--engine-param", metavar="NAME=VALUE", help="A setting of the chosen engine.")
    ] = None
    random_state: Annotated[int | None, Option("--seed", "--random-state", metavar="N", help="0 by default.")] = None
    n_jobs: Jobs = None

    def estimator(self, rows: "LabelledRows", roles: Roles, constraints: Constraints) -> Any:
        """Says what it is about to learn, and from what."""
        from tablewright.data.objective_choice import choose_objective
        from tablewright.data.objectives import Objective

        assert rows.y is not None
        objective, why = self.objective, ""
        if objective is None:
            objective, reason = choose_objective(rows.y, rows.exposure is not None)
            why = f", since {roles.target!r} {reason}. --objective changes that"
        link = Objective(objective).link
        if self.tweedie_power is not None and objective != "tweedie":
            raise TablewrightError(f"--tweedie-power does nothing for {objective}. Add --objective tweedie.")
        parameters = asdict(self) | {
            "objective": objective,
            "special_values": special_codes(self.special_values),
            "cut_points": assignments("--cut-points", self.cut_points, numbers, "age=25,40,60"),
            "engine_params": assignments("--engine-param", self.engine_params, json_or_text, "tree_method=exact"),
        }
        for name in ("valid_range", *(field.name for field in fields(Ruling))):
            del parameters[name]
        parameters |= self.options() | self.rule_options()
        kind = tw.TableClassifier if link in ("logit", "softmax") else tw.TableRegressor
        estimator = kind(**given(**parameters), **constraints.options())
        echo(f"Data: {len(rows.X):,} rows, {rows.X.num_columns:,} features: {listed(rows.X.column_names, 30)}.")
        echo(f"Objective: {objective}{why}.")
        for name in rows.X.column_names:
            if link == "log" and name.lower() in ("exposure", "expo"):
                tell(f"Note: {name!r} is a feature here. For a rate per unit of it, pass --exposure {name}.")
        return estimator


def read_training_rows(
    data: Path, roles: Roles, selection: Selection, reading: Reading, group_by: str | None, offset: str | None = None
) -> "LabelledRows":
    if roles.target is None:
        raise TablewrightError("Training needs a target. Name the column to predict with --target.")
    return roles.read(data, reading, group_by=group_by, offset=offset, **selection.options())


@dataclass(frozen=True)
class Recipe:
    """All that a fit needs but its rows."""

    estimator: Any
    validation: "LabelledRows | None"
    positive: str | None
    refining: Refining
    offset_model: Path | None = None
    frozen: Sequence[str] = ()

    def train(self, rows: "LabelledRows") -> tuple["tw.Model", "tw.DirectRS | None"]:
        model, refiner = self._fitted(rows)
        _print_totals(model, rows)
        return model, refiner

    def cross_validate(self, model: "tw.Model", rows: "LabelledRows", n_folds: int | None) -> "Evaluation | None":
        """Trains again as `train` did, without each fold, and says what that showed and cost."""
        from sklearn.base import clone

        from tablewright.deployment.cross_validation import cross_validated

        def fit(part: "LabelledRows") -> "tw.Model":
            with redirect_stdout(io.StringIO()):
                return replace(self, estimator=clone(self.estimator))._fitted(part)[0]

        start = time.perf_counter()
        if figures := cross_validated(model, fit, rows, n_folds):
            measure, name = {"classes": ("accuracy", "accuracy"), "amount": ("r_squared", "R squared")}.get(
                figures.context.kind, ("gini", "Gini")
            )
            value, low, high = figures.get(measure)
            n_held, n_given = figures.get("rows").value, len(rows.X)
            held = f"{n_held:,.0f} " + (f"observations from {n_given:,} rows" if n_held > n_given else "rows")
            echo(
                f"Cross-validated on {held}: {name} {value:.3f}"
                + f" ({low:.3f} to {high:.3f})" * (low <= high)
                + f", actual over expected {figures.get('actual_over_expected').value:.3f}. "
                + f"That took {time.perf_counter() - start:.1f} s; --cv 0 skips it."
            )
            for alert in figures.alerts:
                echo(f"Alert: {alert}")
        return figures

    def _fitted(self, rows: "LabelledRows") -> tuple["tw.Model", "tw.DirectRS | None"]:
        estimator, validation = self.estimator, self.validation
        classes = None if self.positive is None else _negative_and_positive(rows, self.positive, estimator)
        if classes:  # an estimator sorts its classes, so it is given their positions
            rows, validation = _by_position(rows, classes), validation and _by_position(validation, classes)
        start = rows.offset if self.offset_model is None else _coded_by_position(tw.load(self.offset_model), classes)
        checking = validation and validation.as_tuple()
        estimator.fit(*rows.as_tuple(), eval_set=checking, groups=rows.groups, offset=start, frozen=self.frozen)
        if n_capped := estimator.model_.record.settings.get("capped_targets"):
            tell(
                f"Note: {n_capped} target(s) lie far from all the others, "
                "and were capped while the effects were learned."
            )
        refiner = None
        if self.refining.directrs:
            refiner = self.refining.refine(estimator, rows, validation, random_state=estimator.random_state)
        model: tw.Model = (refiner or estimator).model_
        return replace(model, record=model.record.replace(classes=classes)) if classes else model, refiner


def read_validation_rows(
    path: Path | None, like: "LabelledRows", roles: Roles, reading: Reading
) -> "LabelledRows | None":
    """Rows with the columns, types and labels of the training rows."""
    return None if path is None else roles.read(path, reading, like.outline())


def _print_totals(model: "tw.Model", rows: "LabelledRows") -> None:
    import numpy as np

    from tablewright.data.outliers import is_coded

    assert rows.y is not None
    if model.link == "identity" or rows.offset is not None:
        return
    weights = np.ones(len(rows.y)) if rows.sample_weight is None else rows.sample_weight
    classes = model.record.classes
    outcomes = np.column_stack([rows.y == label for label in classes[-model.sums.n_outputs :]] if classes else [rows.y])
    means = model.predict(rows.X, exposure=rows.exposure).reshape(len(weights), -1)
    scored = ~np.isnan(means[:, 0])  # a model may refuse rows outside the ranges that it was given
    scored &= ~is_coded(outcomes[:, 0])
    actual, expected = (weights[scored] @ values[scored] for values in (outcomes, means))
    if expected.all():
        ratios = actual / expected
        which = " (the class furthest from 1)" if len(ratios) > 1 else ""
        echo(f"Actual over expected on the training rows: {ratios[np.abs(ratios - 1).argmax()]:.3f}{which}.")


def _negative_and_positive(rows: "LabelledRows", positive: str, estimator: Any) -> tuple[Any, Any]:
    assert rows.y is not None
    by_text = {str(label): label for label in sorted(set(rows.y.tolist()))}
    if len(by_text) != 2 or not isinstance(estimator, tw.TableClassifier):
        raise TablewrightError("--positive is for a target with two classes. Leave it out.")
    if positive not in by_text:
        raise TablewrightError(f"The target has no class {positive!r}. {suggest(positive, by_text)}")
    second = by_text.pop(positive)
    return by_text.popitem()[1], second


def _coded_by_position(model: "tw.Model", classes: tuple[Any, Any] | None) -> "tw.Model":
    return replace(model, record=model.record.replace(classes=())) if model.record.classes == classes else model


def _by_position(rows: "LabelledRows", classes: tuple[Any, Any]) -> "LabelledRows":
    from tablewright.data.inputs import class_positions

    return replace(rows, y=class_positions(rows.y, classes).astype(int))
