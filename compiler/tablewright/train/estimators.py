"""The scikit-learn estimators."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from tablewright.algebra.lowering import DEFAULT_MAX_TABLE_CELLS
from tablewright.algebra.rebinning import drop_unused_features
from tablewright.data.inputs import Target, class_target, numeric_target, plain_columns, rows_for, training_columns
from tablewright.data.objectives import Objective
from tablewright.train.fitting import drops_features, fit_model
from tablewright.train.importance import importance_of
from tablewright.train.offsets import Offset
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Columns
from tablewright_runtime.errors import TablewrightError

# Dataclasses, so that the parameters are listed once. They are stored as given and checked by `fit`.

_SHARED_ARGUMENTS = """
        rules: "scorecard", "tariff" or a `Rules`, to train a card or a plan.
        ordered: A feature's labels from lowest to highest, as in `{"area": ["A", "B", "C"]}`.
        engine: "native", "xgboost" or "lightgbm".
        engine_params: `max_bin`, the native engine's `n_bags`, or another engine's own settings.
        max_interaction_order: The most features in a table.
        max_depth: The most splits on a path.
        interaction_constraints: Disjoint groups of features that never mix.
        allowed_interactions: Sets of features, which may overlap, outside which nothing interacts.
        monotone_constraints: `{feature: 1 or -1}`, or a direction for each feature.
        interaction_gain_hurdle: How much better than a tree's first split a new feature must be.
        interaction_gain_hurdle_mode: "adaptive" or "fixed".
        table_budget_cells: A soft preference for small tables.
        table_budget_order_shrink: Divides that budget once for each order above 3.
        max_table_cells: The hard limit on a table of two features or more.
        special_values: `{feature: [codes]}`, or a list of codes for every numeric feature.
        cut_points: `{feature: [cuts]}`.
        categorical_features: Numeric columns that hold category codes.
        unknown: "average", "worst" or "refuse", for inputs that training never saw.
        valid_ranges: `{feature: (least, greatest)}`. By default, the training ranges.
        n_estimators: The most rounds.
        learning_rate: A fixed rate, in place of the engine's schedule.
        early_stopping: Whether to stop when held-out loss no longer falls.
        n_jobs: Threads. By default, one for each core.
        random_state: Seeds all sampling.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class _TableEstimator(BaseEstimator):  # type: ignore[misc]
    rules: Any = None
    ordered: Any = None
    engine: str = "native"
    engine_params: dict[str, Any] | None = None
    max_interaction_order: int = 3
    max_depth: int | None = None
    interaction_constraints: Any = None
    allowed_interactions: Any = None
    monotone_constraints: Any = None
    interaction_gain_hurdle: float = 2.0
    interaction_gain_hurdle_mode: str = "adaptive"
    table_budget_cells: int | None = None
    table_budget_order_shrink: float = 2.0
    max_table_cells: int = DEFAULT_MAX_TABLE_CELLS
    special_values: Any = None
    cut_points: Any = None
    categorical_features: Any = None
    unknown: str | None = None
    valid_ranges: Any = None
    n_estimators: int | None = None
    learning_rate: float | None = None
    early_stopping: bool = True
    n_jobs: int | None = None
    random_state: Any = 0
    _numbered_columns = False

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        exposure: Any = None,
        eval_set: Any = None,
        groups: Any = None,
        offset: Any = None,
        frozen: Any = None,
    ) -> Self:
        """Learns the tables.

        Args:
            X: The features, as an array or a frame.
            y: The target.
            sample_weight: Sampling weights, or the counts of grouped rows.
            exposure: With it, y is a total such as a count of claims, and the model predicts its rate.
            eval_set: `(X, y)`, which may go on with its weights and its exposure. Training stops early on those
                rows; without them it holds out rows of its own.
            groups: An id for each row, such as its customer. Rows that share one are held out together.
            offset: What to fit on top of: a number for each row on the link scale, or a model that reads X. A model
                becomes part of `model_`, and numbers do not.
            frozen: Features of the offset model that keep its values, with nothing fitted on them.
        """
        columns = training_columns(X)
        target = self._target(y, sample_weight)
        start = Offset.of(offset, frozen, X, target)
        fitted = fit_model(self.get_params(), columns, target, sample_weight, exposure, eval_set, groups, start)
        self.model_, self.ensemble_ = start.added_to(fitted.model, sample_weight, exposure), fitted.ensemble
        self._input_names = fitted.model.feature_names
        if drops_features(self.rules, columns):
            self.model_ = drop_unused_features(self.model_)
        self.n_iter_ = fitted.rounds
        self.n_features_in_, self._numbered_columns = columns.n_columns, columns.numbered
        self.__dict__.pop("feature_names_in_", None)
        if columns.names is not None:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        if target.classes is not None:
            self.classes_ = target.classes
        return self

    def importance(self, kind: str = "gain") -> dict[str, float]:
        """Each feature's share of `model_`, largest first.

        Args:
            kind: "gain" shares out the variance of the raw score, "split" the tables' cuts, and "cover" their axes.
        """
        check_is_fitted(self)
        shares = dict.fromkeys(self._input_names, 0.0) | importance_of(self.model_, kind)
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    @property
    def feature_importances_(self) -> Floats:
        shares = self.importance()
        return np.array([shares[name] for name in self._input_names])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _target(self, y: Any, sample_weight: Any) -> Target:
        raise NotImplementedError

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        by_name = hasattr(self, "feature_names_in_")
        rows = rows_for(X, self._input_names, by_name, type(self).__name__, self._numbered_columns)
        if len(self.model_.features) == self.n_features_in_ or (columns := Columns(rows)).names is not None:
            return rows
        return dict(zip(self._input_names, plain_columns(columns).values(), strict=True))


@dataclass(eq=False, repr=False)
class TableRegressor(RegressorMixin, _TableEstimator):  # type: ignore[misc]
    __doc__ = f"""Boosted trees as tables, for amounts, counts and rates. See docs/training.md.

    After `fit`, `model_` is the Model to save, export and review, and `ensemble_` holds the trees.

    Args:
        objective: "squared_error", "poisson", "gamma" or "tweedie".
        tweedie_power: Between 1 and 2.{_SHARED_ARGUMENTS}"""

    objective: str = "squared_error"
    tweedie_power: float = 1.5

    def predict(self, X: Any, exposure: Any = None) -> Floats:
        rows = self._rows(X)
        return self.model_.predict(rows, self.n_jobs, exposure=exposure)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R squared."""
        return float(r2_score(y, self.predict(X, exposure), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.objective != "squared_error"
        return tags

    def _target(self, y: Any, sample_weight: Any) -> Target:
        if self.objective in ("logistic", "softmax"):
            raise TablewrightError(f"objective={self.objective!r} is for classes. Use TableClassifier.")
        return numeric_target(y, Objective(self.objective, self.tweedie_power))


@dataclass(eq=False, repr=False)
class TableClassifier(ClassifierMixin, _TableEstimator):  # type: ignore[misc]
    __doc__ = f"""Boosted trees as tables, for two classes or more. See docs/training.md.

    After `fit`, `model_` is the Model to save, export and review, and `ensemble_` holds the trees.

    Args:
        objective: "auto" is "logistic" for two classes, and "softmax" for more.{_SHARED_ARGUMENTS}"""

    objective: str = "auto"

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row, or None for one that `unknown="refuse"` refuses."""
        shares = self.predict_proba(X)
        likeliest, refused = np.asarray(self.classes_[shares.argmax(axis=1)]), np.isnan(shares[:, 0])
        return np.where(refused, np.array(None), likeliest) if refused.any() else likeliest

    def predict_proba(self, X: Any) -> Floats:
        rows = self._rows(X)
        shares = self.model_.predict(rows, self.n_jobs)
        return np.column_stack([1 - shares, shares]) if shares.ndim == 1 else shares

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second class or, with more classes, a raw score for each."""
        rows = self._rows(X)
        return self.model_.predict_raw(rows, self.n_jobs)

    def _target(self, y: Any, sample_weight: Any) -> Target:
        target = class_target(y, sample_weight)
        if self.objective not in ("auto", "softmax", target.objective.name):
            raise TablewrightError(
                f"objective={self.objective!r} does not suit these classes. Use 'auto', or TableRegressor for numbers."
            )
        return target
