"""What an engine is given, and what it gives back."""

from dataclasses import dataclass, replace

from tablewright.algebra.ensemble import Ensemble
from tablewright.data.binning import Bins
from tablewright.data.constraints import Constraints
from tablewright.data.label_order import Ranks
from tablewright.data.objectives import Objective
from tablewright.data.samples import Sample
from tablewright.fitting.totals import shifted
from tablewright.train.settings import Settings
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature, Reference, bin_rows, reference_of
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record


@dataclass(frozen=True, eq=False)
class Job:
    features: tuple[Feature, ...]
    user_cut: set[int]  # the features whose cuts the user chose
    sample: Sample
    bins: Bins  # of the sample
    validation: Sample | None  # the user's
    objective: Objective
    constraints: Constraints
    settings: Settings
    record: Record
    reference: Reference

    @property
    def holds_out(self) -> bool:
        """Whether training keeps some of its rows back to stop on."""
        return self.settings.early_stopping and self.validation is None and len(self.sample) > 1


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    ensemble: Ensemble
    rounds: int

    def shifted(self, shift: Floats) -> "Fitted":
        ensemble = replace(self.ensemble, intercept=self.ensemble.intercept + shift)
        return Fitted(shifted(self.model, shift), ensemble, self.rounds)

    def labelled(self, ranks: Ranks, sample: Sample) -> "Fitted":
        """With the labels in place of their ranks, as `sample` has them."""
        model, trees = ranks.labelled_model(self.model, sample), self.ensemble
        if model is self.model:
            return self
        members = tuple(replace(m, table=ranks.labelled_table(m.table, trees.features)) for m in trees.members)
        features = ranks.labelled_features(trees.features)
        reference = reference_of(features, bin_rows(features, sample.rows), sample.amounts)
        trees = replace(trees, features=features, members=members, record=model.record, reference=reference)
        return Fitted(model, trees, self.rounds)
