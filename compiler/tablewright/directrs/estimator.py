"""DirectRS as users meet it."""

import warnings
from collections.abc import Sequence
from inspect import signature
from numbers import Real
from typing import Any, Self

import numpy as np

from tablewright.algebra.probes import decode
from tablewright.data.arguments import whole_number
from tablewright.data.intake import whole_sample
from tablewright.directrs import fitting, importance, stretch_analyses
from tablewright.directrs.base import Base
from tablewright.directrs.local_explanation import Decomposition, LocalExplanation, explain
from tablewright.directrs.step import FEWEST_ROWS
from tablewright.display.analysis import Analysis
from tablewright.importers import compiling
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, checked_choice, suggest
from tablewright_runtime.model import Model

SLOPES = ("path", "all", "global")

Names = Sequence[str] | None


class DirectRS:
    """Refines a model with a Ridge correction for each tree or table, and folds it in: `model_`, after `fit`.

    Args:
        base_model: A model, a fitted estimator or a path, or another library's model as `compile` takes it.
        ridge_alpha: The penalty on each leaf's slopes. By default 100, or less for a few small tables.
        slopes: "path" (the features on each leaf's path), "all" (every numeric feature) or "global" (one linear
            surrogate in place of the trees).
        objective: The loss to refit to, where the base's own is not one of ours.
        max_table_cells: The most cells in a table of two or more features. A base of ours keeps its own.
        random_state: Seeds the rows that are held out to choose the step.
        **compile_options: Those of `compile`, for another library's trees.
    """

    def __init__(
        self,
        base_model: Any,
        ridge_alpha: float | None = None,
        slopes: str = "path",
        *,
        objective: str | None = None,
        max_table_cells: int | None = None,
        random_state: int = 0,
        **compile_options: Any,
    ) -> None:
        self.base_model, self.ridge_alpha, self.slopes = base_model, ridge_alpha, slopes
        self.max_table_cells, self.random_state, self.compile_options = max_table_cells, random_state, compile_options
        self.objective = objective
        self._fit: fitting.Fit | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        X_val: Any = None,
        y_val: Any = None,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        sample_weight_val: Any = None,
        exposure_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fits on the base's training rows. The step is chosen on `X_val`, or else on a fifth of `X`.

        Rows that share an id in `groups` are held out together.
        """
        checked_choice("slopes", self.slopes, SLOPES)
        if self.ridge_alpha is not None and not (isinstance(self.ridge_alpha, Real) and 0 < self.ridge_alpha < np.inf):
            raise TablewrightError(f"ridge_alpha={self.ridge_alpha!r} is not valid. Use a finite number above 0.")
        if X_val is None and any(given is not None for given in (y_val, sample_weight_val, exposure_val)):
            raise TablewrightError("y_val, sample_weight_val and exposure_val describe X_val. Pass it too.")
        if X_val is not None and (exposure is None) != (exposure_val is None):
            raise TablewrightError("Only one of X and X_val has an exposure. Pass both exposure and exposure_val.")
        options = compiling.option_names()
        for name in sorted(self.compile_options.keys() - options):
            known = [*signature(DirectRS).parameters, *options]
            raise TablewrightError(f"DirectRS has no option {name!r}. {suggest(name, known)}")
        seed = whole_number("random_state", self.random_state or 0, 0)
        base = Base.of(self.base_model, X, self.max_table_cells, self.compile_options)
        objective = base.objective(self.objective)
        if base.outline.record.trained_with and exposure is None and sample_weight is None:
            raise TablewrightError("The base was trained with an exposure. Pass the same as exposure= (--exposure).")
        if y is None or (X_val is not None and y_val is None):
            raise TablewrightError("DirectRS needs the target of each row. Pass y with X, and y_val with X_val.")
        training = whole_sample(base.outline, X, y, sample_weight, exposure, groups=groups, objective=objective)
        validation = None
        if X_val is not None:
            validation = whole_sample(base.outline, X_val, y_val, sample_weight_val, exposure_val, objective=objective)
            if validation.mostly_within(training):  # a step chosen on them would be too long
                raise TablewrightError("Most rows of X_val are also in X. Pass rows that were kept apart, or none.")
        alpha = float(self.ridge_alpha or base.usual_alpha)
        self._fit = fitting.fit(base, objective, training, validation, alpha, self.slopes, seed)
        if base.fitted and base.fitted.card:
            warnings.warn("The refined model has no points or reasons. Make its scorecard afresh.", stacklevel=2)
        if not self._fit.step:
            warnings.warn(self.summary(), stacklevel=2)
        elif self._fit.imbalance and self.slopes != "global" and not self.objective:
            predicted, actual = self._fit.imbalance
            warnings.warn(
                f"The base predicts {predicted:.4g} on average where the target averages {actual:.4g}, and DirectRS "
                "works to close that gap. If the base was trained with weights, class weights, an exposure or a "
                "transformed target, pass the same here.",
                stacklevel=2,
            )
        return self

    def __repr__(self) -> str:
        return f"<{self.summary()}>" if self._fit else f"<DirectRS, slopes={self.slopes!r}, not fitted>"

    @property
    def model_(self) -> Model:
        """The refined model."""
        return self._fitted.model

    @property
    def base_model_(self) -> Model:
        """The base, compiled without the correction."""
        return self._fitted.base.model

    @property
    def step_(self) -> float:
        """The share of the correction that was taken, from 0 to 1."""
        return self._fitted.step

    @property
    def stretch_(self) -> Floats:
        """S', in the order of `model_.feature_names`."""
        return self._fitted.geometry.stretch

    def summary(self) -> str:
        fit = self._fitted
        if self.slopes == "global":
            return "DirectRS: one linear surrogate stands in for the trees. It is far less accurate than they are."
        if not fit.step:
            reason = f"no clear gain on {fit.checking_rows:,} checking rows"
            if not fit.base.ensemble.members:
                reason = "the base has no trees"
            elif not fit.corrections:
                reason = "every tree splits on a monotone feature or has a cell set by hand"
            elif fit.checking_rows < FEWEST_ROWS:
                reason = f"a step needs {FEWEST_ROWS} checking rows and there are {fit.checking_rows}"
            return f"DirectRS: {reason}, so the step is 0 and the base is kept as it is."
        refitted = "grid" if fit.base.of_cells else "tree"
        n_sloped = len({column for _, column in fit.model.sums.slopes})
        return (
            f"DirectRS: step {fit.step:g}, chosen on {fit.checking_rows:,} checking rows; "
            f"{len(fit.corrections):,} {refitted}(s) refitted, with slopes on {n_sloped:,} feature(s)."
        )

    def get_global_stretch_analysis(self, feature_names: Names = None) -> stretch_analyses.StretchAnalysis:
        """S' and its effective dimension. Plots: "eigenvalue_spectrum" and "feature_activity"."""
        return stretch_analyses.stretch_analysis(self._fitted.geometry, self._names(feature_names))

    def explain_local(self, X: Any, feature_names: Names = None) -> LocalExplanation:
        """Each row's raw score as the base plus one contribution for each feature. Plot: "waterfall"."""
        return explain(Decomposition.of(self.model_, X), self._names(feature_names))

    def importance_global(self, mode: str = "slope", feature_names: Names = None, *, X: Any = None) -> Analysis:
        """Features by "slope", "slope2", "contrib_abs" or "contrib_rms", over `X` or else the training rows."""
        checked_choice("mode", mode, importance.MEASURES)
        model, weights = self.model_, None
        if X is None:
            X, weights = decode(model.features, self._fitted.kept.rows), self._fitted.kept.amounts
        if mode.startswith("contrib"):
            amounts = Decomposition.of(model, X).values
        else:
            if not self.step_:
                warnings.warn(
                    "The step is 0, so these are the slopes of a correction that was turned down, and the model "
                    "has none. mode='contrib_abs' ranks the features of the model itself.",
                    stacklevel=2,
                )
            amounts = importance.row_slopes(self._fitted.corrections, self._fitted.base.outline, X)
        return importance.global_importance(amounts, weights, mode, self._names(feature_names))

    def importance_main_interaction(self, X: Any, feature_names: Names = None) -> importance.VarianceSplit:
        """The variance of the raw score over `X`, split into main effects and interaction."""
        return importance.split_variance(Decomposition.of(self.model_, X), self._names(feature_names))

    def geometric_interaction_traces(
        self, K: int = 4, gamma: float = 0.5, feature_names: Names = None
    ) -> stretch_analyses.InteractionTraces:
        """Walks of up to K steps over the off-diagonal of log S'. Plots: "adjacency" and "spectrum"."""
        return stretch_analyses.interaction_traces(self._fitted.geometry, self._names(feature_names), K, gamma)

    def get_off_diagonal_analysis(self, top_k: int = 15, feature_names: Names = None) -> Analysis:
        """Pairs of features, ranked by their entry in S'. Plots: "bars" and "matrix"."""
        return stretch_analyses.off_diagonal_analysis(self._fitted.geometry, self._names(feature_names), top_k)

    @property
    def _fitted(self) -> fitting.Fit:
        if self._fit is None:
            raise TablewrightError("This DirectRS is not fitted. Call fit first.")
        return self._fit

    def _names(self, given: Names) -> list[str]:
        known = self.model_.feature_names
        names = known if given is None else [str(name) for name in given]
        if isinstance(given, str) or not len(names) == len(set(names)) == len(known):
            raise TablewrightError(
                f"feature_names needs {len(known)} distinct names, in the order of model_.feature_names."
            )
        return names
