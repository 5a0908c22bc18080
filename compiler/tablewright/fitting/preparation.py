"""The steps from the rows that a user gives to those that a model learns from, in training and in `simplify` alike."""

from tablewright.data.binning import Bins
from tablewright.data.objectives import Objective
from tablewright.data.observations import observations
from tablewright.data.outliers import capped, without_coded_targets
from tablewright.data.samples import Sample
from tablewright_runtime.record import Record


def observed(sample: Sample, objective: Objective, seed: int) -> Sample:
    """One row for each observation whose outcome is known."""
    sample, _ = observations(without_coded_targets(sample), objective, seed)
    weighs_rates = objective.name in ("gamma", "tweedie")  # for Poisson, an offset is the same thing
    return sample.as_rates() if weighs_rates else sample


def learned_and_totalled(sample: Sample, bins: Bins, objective: Objective, record: Record) -> tuple[Sample, Sample]:
    """Wild targets are capped while the effects are learned, and count again in the total that sets the intercept."""
    learned, totalled = (sample, sample) if record.classes else capped(sample, bins)
    return learned, totalled if objective.link == "identity" else sample
