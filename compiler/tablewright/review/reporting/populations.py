"""The sets of rows in a report, each marked with what is known of its part in making the model."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from tablewright.data.intake import optional_sample, parts_of, sample_for
from tablewright.data.samples import Sample
from tablewright.fitting.totals import raw_scores
from tablewright.review.reporting.page import Cell
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.columns import Columns
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import bin_rows, reference_of
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS

_TELLING_BINS = 8
Role = Literal["training", "reference", "unknown", "validation", "held_out"]
_ROLES: dict[Role, tuple[str, str]] = {
    "training": ("Training rows", "The model was fitted on these rows, so figures on them flatter it."),
    "reference": (
        "Reference rows, not known to be held out",
        "These rows gave the model its reference. They are usually its training rows, whose figures flatter it.",
    ),
    "unknown": (
        "Rows not known to be held out",
        "Nothing shows whether these include training rows. If they do, figures on them flatter the model.",
    ),
    "validation": ("Validation rows", "These rows helped to choose the model, so figures on them flatter it a little."),
    "held_out": ("Held-out rows", "Stated by the author of this report to have had no part in making the model."),
}


@dataclass(frozen=True, eq=False)
class Population:
    model: Model
    role: Role
    sample: Sample
    has_target: bool
    is_reference: bool

    @property
    def name(self) -> str:
        return _ROLES[self.role][0]

    @property
    def meaning(self) -> str:
        return _ROLES[self.role][1]

    @property
    def badge(self) -> Cell:
        return Cell(self.name, "plain" if self.role == "held_out" else "caution")

    @cached_property
    def bins(self) -> Ints:
        return bin_rows(self.model.features, self.sample.rows)

    @cached_property
    def raw(self) -> Floats:
        """[N, K]."""
        return raw_scores(self.model, self.sample.rows)

    @cached_property
    def predictions(self) -> Floats:
        """[N, K], without the exposure."""
        return INVERSE_LINKS[self.model.link](self.raw)


def populations_of(model: Model, data: tuple[Any, ...], validation: Any, held_out: Any) -> list[Population]:
    """From the least independent of the model to the most. Sets that are too small to show are left out."""
    if data[0] is None:
        optional_sample(model, *data)
    given: dict[Role, Any] = {"unknown": None if data[0] is None else data, "validation": validation}
    given["held_out"] = held_out
    found: list[Population] = []
    for stated, rows in given.items():
        if rows is None:
            continue
        parts = parts_of(rows, stated)
        sample = sample_for(model, *parts)
        is_reference = _has_reference_shares(model, sample)
        is_training = is_reference and model.record.settings.get("training_rows") == Columns(parts[0]).n_rows
        role: Role = stated
        if stated == "unknown" and is_reference:
            role = "training" if is_training else "reference"
        elif stated != "unknown" and is_training and _is_telling(model):
            raise TablewrightError(f"The {_ROLES[stated][0].lower()} are the model's training rows. Pass them as data.")
        found.append(Population(model, role, sample, parts[1] is not None, is_reference))
    if found and found[-1].role == "held_out":
        for other in found[:-1]:
            if other.role in ("training", "validation") and found[-1].sample.mostly_within(other.sample):
                raise TablewrightError(
                    f"Most held-out rows are also {other.name.lower()}. Pass rows that were kept apart."
                )
    if small := [own.name.lower() for own in found if len(own.sample) < FEWEST_ROWS]:
        warnings.warn(f"The report leaves out the {small[0]}: under {FEWEST_ROWS} could be told apart.", stacklevel=3)
    return [population for population in found if len(population.sample) >= FEWEST_ROWS]


def _is_telling(model: Model) -> bool:
    """In a model with hardly any bins, other rows can match the reference by chance."""
    return sum(int(np.count_nonzero(shares)) - 1 for shares in model.require_reference()) >= _TELLING_BINS


def _has_reference_shares(model: Model, sample: Sample) -> bool:
    """Other rows all but never have the very same share in every bin of every feature."""
    if model.reference is None:
        return False
    for column, (feature, shares) in enumerate(zip(model.features, model.reference, strict=True)):
        bins = feature.bin(sample.rows[:, column])[None]
        weightings = (sample.amounts, sample.weights, None)
        if not any(np.allclose(reference_of([feature], bins, own)[0], shares, 1e-9, 0) for own in weightings):
            return False
    return True
