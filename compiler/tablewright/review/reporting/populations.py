"""The sets of rows in a report, each evaluated and marked with what is known of its part in making the model."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from tablewright.data.intake import optional_sample, parts_of
from tablewright.data.samples import Sample
from tablewright.datafiles import ReadOptions
from tablewright.review.evaluation import Evaluation, evaluate
from tablewright.review.evaluation.references import rows_in_memory
from tablewright.review.reporting.page import Cell
from tablewright_runtime.arrays import Ints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import bin_rows, reference_of
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS, TrainingRows

_TELLING_BINS = 8
Role = Literal["training", "reference", "unknown", "validation", "evaluated", "cross_validated", "held_out"]
_UNKNOWN = "Nothing shows whether these include training rows. If they do, figures on them flatter the model."
_ROLES: dict[Role, tuple[str, str]] = {
    "training": ("Training rows", "The model was fitted on these rows, so figures on them flatter it."),
    "reference": (
        "Reference rows, not known to be held out",
        "These rows gave the model its reference. They are usually its training rows, whose figures flatter it.",
    ),
    "unknown": ("Rows not known to be held out", _UNKNOWN),
    "validation": ("Validation rows", "These rows helped to choose the model, so figures on them flatter it a little."),
    "evaluated": ("Evaluated rows", _UNKNOWN),
    "cross_validated": ("Cross-validated rows", ""),
    "held_out": ("Held-out rows", "Stated by the author of this report to have had no part in making the model."),
}


@dataclass(frozen=True, eq=False)
class Population:
    model: Model
    role: Role
    figures: Evaluation
    sample: Sample | None = None  # without its target; None where only the figures were given
    is_reference: bool = False
    fitted: Sample | None = None  # the reference rows of a card or a plan with their target, for its bands' intervals

    @property
    def name(self) -> str:
        return _ROLES[self.role][0]

    @property
    def meaning(self) -> str:
        return self.figures.context.cross_validation or _ROLES[self.role][1]

    @property
    def is_independent(self) -> bool:
        return self.role in ("cross_validated", "held_out")

    @property
    def has_target(self) -> bool:
        return self.figures.get("rows_with_outcome").value >= FEWEST_ROWS

    @property
    def badge(self) -> Cell:
        return Cell(self.name, "plain" if self.is_independent else "caution")

    @cached_property
    def bins(self) -> Ints:
        assert self.sample
        return bin_rows(self.model.features, self.sample.rows)


def populations_of(
    model: Model, given: dict[Role, Any], evaluation: Evaluation | None, options: dict[str, Any]
) -> list[Population]:
    """From the least independent of the model to the most. `options` are those of `evaluate`, for the last set."""
    if given["unknown"][0] is None:
        optional_sample(model, *given.pop("unknown"))
    reading: Any = {name: options[name] for name in ReadOptions.__annotations__ if name in options}
    sets = {stated: parts_of(rows, stated) for stated, rows in given.items() if rows is not None}
    if not sets and (unused := options.keys() - reading):
        raise TablewrightError(f"{min(unused)} is about rows. Pass data= (--data) or held_out= (--held-out) too.")
    samples = {stated: rows_in_memory(model, X, None, *rest, **reading) for stated, (X, _, *rest) in sets.items()}
    if small := [stated for stated, sample in samples.items() if len(sample) < FEWEST_ROWS]:
        name = _ROLES[small[0]][0].lower()
        warnings.warn(f"The report leaves out the {name}: under {FEWEST_ROWS} could be told apart.", stacklevel=3)
    found: list[Population] = []
    kept = [stated for stated in sets if stated not in small]
    for stated in kept:
        (X, y, weights, exposure), sample = sets[stated], samples[stated]
        role, is_reference = _role(model, stated, sample, found)
        asked = options if stated == kept[-1] else reading | {"bad_class": options.get("bad_class")}
        base = next((earlier.sample for earlier in found if earlier.is_reference), None)
        if base and model.score_spread is None:
            asked = {"reference": base} | asked
        figures = evaluate(model, X, y, sample_weight=weights, exposure=exposure, **asked)
        fitted, is_complete = None, figures.get("rows_with_outcome").value == len(sample)
        if is_reference and is_complete and (model.card or model.record.filed):
            fitted = rows_in_memory(model, X, y, weights, exposure, **reading)
        found.append(Population(model, role, figures, sample, is_reference, fitted))
    if evaluation is not None:
        if not isinstance(evaluation, Evaluation) or evaluation.context.model != model.hash:
            raise TablewrightError("evaluation is not a result of tw.evaluate for this model. Evaluate this one.")
        found.append(
            Population(model, "cross_validated" if evaluation.context.cross_validation else "evaluated", evaluation)
        )
    return found


def _role(model: Model, stated: Role, sample: Sample, earlier: list[Population]) -> tuple[Role, bool]:
    """With whether these are the reference rows. For a model that has none, the first set is."""
    has_shares = _has_reference_shares(model, sample)
    is_training = TrainingRows.of(sample.rows) in model.record.training_rows
    if stated != "unknown" and is_training and _is_telling(model):
        raise TablewrightError(f"The {_ROLES[stated][0].lower()} are the model's training rows. Pass them as data.")
    for other in earlier if stated == "held_out" else ():
        if other.role in ("training", "validation") and other.sample and sample.mostly_within(other.sample):
            raise TablewrightError(f"Most held-out rows are also {other.name.lower()}. Pass rows that were kept apart.")
    is_reference = has_shares or (model.reference is None and not earlier)
    if stated == "unknown" and (is_training or has_shares):
        return "training" if is_training else "reference", is_reference
    return stated, is_reference


def _is_telling(model: Model) -> bool:
    """In a model with hardly any bins, other rows can match the training rows by chance."""
    return sum(int(np.count_nonzero(shares)) - 1 for shares in model.reference or ()) >= _TELLING_BINS


def _has_reference_shares(model: Model, sample: Sample) -> bool:
    """Other rows all but never have the very same share in every bin of every feature."""
    if model.reference is None:
        return False
    for column, (feature, shares) in enumerate(zip(model.features, model.reference, strict=True)):
        bins = feature.bin(sample.rows[:, column])[None]
        found = (reference_of([feature], bins, weights)[0] for weights in (sample.amounts, sample.weights, None))
        if not any(np.allclose(candidate, shares, 1e-9, 0) for candidate in found):
            return False
    return True
