"""`tw.combine`."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from numbers import Real
from typing import Any

from tablewright.algebra.derivation import as_model, derive
from tablewright.algebra.model_sums import sum_of_models
from tablewright.data.objectives import Objective, recorded_objective
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Profile
from tablewright_runtime.tables import TableSum


def combine(models: Sequence[Any], factor: float = 1.0) -> Model:
    """The exact product of log-link models, or the sum of the raw scores of others, over all their features.

    Args:
        models: Models, fitted estimators or paths, all with one link. The first gives the reference population.
        factor: Multiplies the prediction, as a loading does. For the log and identity links.
    """
    if not isinstance(models, list | tuple) or not models:
        raise TablewrightError("combine takes a list of models, such as [frequency, severity].")
    parts = [as_model(part) for part in models]
    if not isinstance(factor, Real) or not 0 < float(factor) < math.inf:
        raise TablewrightError(f"factor cannot be {factor!r}. Give a number above 0, such as 1.25.")
    total = sum_of_models(parts)
    _note_spellings(parts)
    if any(part.card for part in parts):
        warnings.warn("The combined model has no points or reasons. Make its scorecard afresh.", stacklevel=2)
    kind = "product" if total.link == "log" else "sum"
    note = f"This is the {kind} of {len(parts)} model{'s' * (len(parts) > 1)}"
    note += "." if factor == 1 else f", times {factor:g}."
    records = [part.record for part in parts]
    return derive(
        _times(total, float(factor)),
        parts,
        "combine",
        {"factor": float(factor)},
        note=note,
        profile=_profile(parts),
        source=" and ".join(dict.fromkeys(record.source for record in records)),
        trained=all(record.trained for record in records),
        takes_exposure=_takes_exposure(parts),
        trained_with=next((record.trained_with for record in records if record.trained_with), None),
        **_loss(parts),
    )


def _takes_exposure(parts: Sequence[Model]) -> bool:
    """A rate times an amount is a rate. Only of a count must it be known how exposure entered its training."""
    others = [part for part in parts if not part.record.takes_exposure]
    return len(others) < len(parts) and all(recorded_objective(part) == "gamma" for part in others)


def _profile(parts: Sequence[Model]) -> Profile | None:
    """How the parts' scores vary together is not known, so the spread of their sum is left out."""
    profiles = [profile for part in parts if (profile := part.record.profile)]
    if len(profiles) < len(parts):
        return None
    slopes = {name: spread for profile in reversed(profiles) for name, spread in profile.slopes.items()}
    dispersions = [profile.dispersion or 0.0 for profile in profiles]
    dispersion, objectives = max(dispersions), [part.record.objective for part in parts]
    if "poisson" in objectives:  # a compound Poisson sum varies as its count does, times the amounts' second moment
        of_amounts = (found for found, name in zip(dispersions, objectives, strict=True) if name == "gamma")
        dispersion = max(dispersion, dispersions[objectives.index("poisson")] * (1 + max(of_amounts, default=0.0)))
    return Profile(min(profile.effective_rows for profile in profiles), slopes, dispersion=dispersion or None)


def _times(model: Model, factor: float) -> Model:
    if factor == 1:
        return model
    if model.link == "log":
        return replace(model, sums=replace(model.sums, intercept=model.sums.intercept + math.log(factor)))
    if model.link != "identity":
        raise TablewrightError(
            f"A factor cannot multiply a model with the {model.link} link. To move its level, use tw.calibrate."
        )
    tables = tuple(replace(table, values=table.values * factor) for table in model.sums.tables)
    return replace(model, sums=TableSum(model.sums.intercept * factor, tables))


def _loss(parts: Sequence[Model]) -> dict[str, Any]:
    """A count times an amount is a compound sum, whose loss is Tweedie's."""
    by_loss = {recorded_objective(part): part.record for part in reversed(parts)}
    by_loss.pop(None, None)
    if parts[0].link == "log" and len(by_loss) > 1 and "tweedie" not in by_loss:
        return {"objective": "tweedie", "tweedie_power": Objective.tweedie_power}
    record = by_loss.get("tweedie") or next(iter(by_loss.values()), parts[0].record)
    return {"objective": record.objective, "tweedie_power": record.tweedie_power}


def _note_spellings(parts: Sequence[Model]) -> None:
    """The product is exact either way, but one part would take the other's spelling for something new."""

    def twins(first: Sequence[str], second: Sequence[str]) -> list[str]:
        folded = {_folded(text): text for text in set(second) - set(first)}
        lone = sorted(set(first) - set(second))
        return [text for name in lone if _folded(name) in folded for text in (name, folded[_folded(name)])]

    for first, second in combinations(parts, 2):
        if names := twins(first.feature_names, second.feature_names):
            warnings.warn(f"The models spell features differently, so each is an input: {listed(names)}.", stacklevel=3)
        texts = {feature.name: feature for feature in first.features if isinstance(feature, TextFeature)}
        for feature in second.features:
            if not isinstance(feature, TextFeature) or feature.name not in texts:
                continue
            if labels := twins([*texts[feature.name].codes], [*feature.codes]):
                warnings.warn(
                    f"The models spell labels of {feature.name!r} differently, so each takes the other's for unknown: "
                    f"{listed(labels)}. Fit them on one spelling.",
                    stacklevel=3,
                )


def _folded(text: str) -> str:
    return text.strip(" '\"").casefold()
