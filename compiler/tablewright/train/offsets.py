"""Training on top of an offset: numbers on the link scale, or a model that becomes part of the result."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np

from tablewright.algebra.derivation import as_model, derive
from tablewright.algebra.model_sums import sum_of_models
from tablewright.data.inputs import Target
from tablewright.data.objectives import Objective
from tablewright.data.samples import Sample
from tablewright.monotone import check_monotone
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import Columns
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import bin_rows, reference_of
from tablewright_runtime.model import Model
from tablewright_runtime.record import TrainingRows
from tablewright_runtime.unknowns import with_unknown_bins

_LARGEST = 50.0  # on a log or logit scale. Beyond it, the numbers are surely on the scale of the target


@dataclass(frozen=True, eq=False)
class Offset:
    X: Any  # the training rows, as they were given
    numbers: Any = None
    model: Model | None = None
    frozen: tuple[str, ...] = ()  # features of the model that training must not use

    @classmethod
    def of(cls, given: Any, frozen: str | Sequence[str] | None, X: Any, target: Target) -> Self:
        names = (frozen,) if isinstance(frozen, str) else tuple(map(str, frozen or ()))
        if given is not None and target.objective.name == "softmax":
            raise TablewrightError("An offset is one number for each row, so it cannot serve several classes.")
        if not isinstance(given, Model | str | PathLike) and not hasattr(given, "fit"):
            if names:
                raise TablewrightError("frozen names features of an offset model. Pass that as offset=.")
            return cls(X, given)
        if isinstance(given, str) and given in (Columns(X).names or ()):
            raise TablewrightError(f"offset={given!r} names a feature. Take it out of X, and pass its numbers.")
        model, link = as_model(given), target.objective.link
        if model.link != link or model.sums.n_outputs > 1:
            raise TablewrightError(
                f"The offset model has {model.sums.n_outputs} score(s) with the {model.link} link, and this fit has "
                f"one with the {link} link. Choose an objective with the same link."
            )
        if model.record.classes and target.classes is not None and model.record.classes != (*target.classes.tolist(),):
            raise TablewrightError(
                f"The offset model's classes are {listed(model.record.classes)}, and the target's are "
                f"{listed(target.classes.tolist())}. Code the target as the model has it."
            )
        for name in names:
            model.position(name)
        return cls(X, _scores(model, X), model, names)

    def of_other_rows(self, X: Any) -> Floats | None:
        if self.model is None and self.numbers is not None:
            raise TablewrightError("eval_set has no offsets. Leave it out, or give the offset as a model.")
        return None if self.model is None else _scores(self.model, X)

    def added_to(self, fitted: Model, weights: Any, exposure: Any) -> Model:
        if self.model is None:
            note = "It was fitted on top of offsets, which its predictions leave out."
            return fitted if self.numbers is None else replace(fitted, record=fitted.record.replace(note=note))
        rows = fitted.encode(self.X)
        counted = Sample.checked(rows, np.zeros(len(rows)), weights, exposure, Objective("poisson"))
        total = sum_of_models([self._seeing_frozen(fitted, counted), self.model])
        counted = Sample.checked(total.encode(self.X), np.zeros(len(rows)), weights, exposure, Objective("poisson"))
        record = derive(total, [self.model, fitted], "fit").record
        proved = {v.feature: v.direction for v in check_monotone(total, fitted.record.monotone) if v.proved}
        if lost := [name for name in fitted.record.monotone if name not in proved | record.monotone]:
            warnings.warn(
                f"The offset model goes against the constraint on {listed(lost)}, so only the part that was fitted "
                "on top of it is monotone.",
                stacklevel=3,
            )
        record = record.replace(
            parents=(self.model.hash,),
            note="It is an offset model together with what was fitted on top of that.",
            settings=fitted.record.settings,
            monotone=record.monotone | proved,
            training_rows=(*self.model.record.training_rows, TrainingRows.of(counted.rows)),
        )
        return replace(total, record=record).with_encoded_reference(counted.rows, counted.amounts)

    def _seeing_frozen(self, fitted: Model, rows: Sample) -> Model:
        """Training was shown one value of a frozen feature, but the others are not unknown."""
        features = [replace(f, unknown_bins=None) if f.name in self.frozen else f for f in fitted.features]
        reference = reference_of(features, bin_rows(features, rows.rows), rows.amounts)
        return replace(fitted, features=with_unknown_bins(features, reference), reference=reference)


def checked_offsets(sample: Sample, objective: Objective) -> Sample:
    """An offset on the identity link is simply taken from the target."""
    if sample.offset is None:
        return sample
    if objective.link == "identity":
        return replace(sample, y=sample.y - sample.offset, offset=None)
    if (largest := np.abs(sample.offset).max()) > _LARGEST:
        remedy = "logarithms" if objective.link == "log" else "log odds"
        raise TablewrightError(f"The offset reaches {largest:g}, but it is on the link scale. Pass {remedy}.")
    return sample


def absorbed(sample: Sample, objective: Objective) -> Sample:
    """The same loss in terms that every engine knows. They add the log of an exposure to the score, on any link."""
    if sample.offset is None:
        return sample
    factors = np.exp(sample.offset)
    if objective.name in ("gamma", "tweedie"):
        weights = sample.weights * factors / objective.exposure_weights(factors)
        return replace(sample, y=sample.y / factors, weights=weights, offset=None)
    return replace(sample, exposure=factors * (1.0 if sample.exposure is None else sample.exposure), offset=None)


def _scores(model: Model, X: Any) -> Floats:
    if (refused := np.isnan(scores := model.predict_raw(X))).any():
        raise TablewrightError(
            f"The offset model refuses {refused.sum():,} of the rows, the first being row {refused.argmax()}. "
            "Drop them, or give it another rule for unknown inputs with tw.compile(model, unknown=...)."
        )
    return scores
