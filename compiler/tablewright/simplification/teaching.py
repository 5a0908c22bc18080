"""The bins of the simple model, and the rows on which it learns its parent's scores."""

from dataclasses import replace

import numpy as np

from tablewright.data.binning import MAX_BINS, Bins, first_ordered, small_bins
from tablewright.data.constraints import Constraints
from tablewright.data.objectives import has_known_loss, objective_of
from tablewright.data.samples import Sample
from tablewright.fitting.distillation_set import DistillationSet, neighbours
from tablewright.fitting.totals import raw_scores
from tablewright.train.estimators import TableRegressor
from tablewright.train.job import Job
from tablewright.train.settings import Settings
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, NumericFeature, reference_of
from tablewright_runtime.model import Model

_MOST_CUTS, _SLOPE_CUTS = 1024, 128
_ENOUGH_ROWS, _MOST_ROWS, _MOST_COPIES = 150_000, 300_000, 40
_MOST_NUMBERS = 30_000_000  # of rows times features times outputs
_ABSENT_SHARE = 0.01
_FLOOR = 0.25  # of the mean curvature: where the parent is sure, the loss is flat only close by


def job_of(parent: Model, sample: Sample, max_order: int) -> Job:
    """What the trainer's parts need to know, with the parent's constraints."""
    record, names = parent.record, tuple(parent.feature_names)
    sloped = {column for _, column in parent.sums.slopes}
    features = tuple(_without_slope(f, sample, c, c in sloped) for c, f in enumerate(parent.features))
    sets = record.allowed_interactions
    allowed = None if sets is None else tuple(frozenset(map(parent.position, group)) for group in sets)
    monotone = {parent.position(name): direction for name, direction in record.monotone.items()}
    constraints = Constraints(names, max_order, max_order, allowed, monotone)
    bins, settings = small_bins(features, sample.rows), Settings.of(TableRegressor().get_params())
    reference = reference_of(features, bins.astype(np.int32), sample.amounts)
    return Job(features, set(), sample, bins, None, objective_of(parent), constraints, settings, record, reference)


def lessons_from(parent: Model, job: Job, rng: np.random.Generator) -> DistillationSet:
    """The sample's rows and synthetic neighbours of them, which show what the parent does where new rows fall."""
    sample = job.sample
    most = max(min(_MOST_NUMBERS // (len(job.features) * parent.sums.n_outputs), _MOST_ROWS), 20_000)
    real = rng.permutation(len(sample))[:most]
    extra = np.resize(real, max(min(_ENOUGH_ROWS, _MOST_COPIES * len(real), most) - len(real), 0))
    bins = np.concatenate([job.bins[:, real], neighbours(job, extra, rng) if len(extra) else job.bins[:, :0]], axis=1)
    _show_absent_bins(job, bins[:, len(real) :], rng)
    order = rng.permutation(bins.shape[1])
    origins, bins = np.concatenate([real, extra])[order], np.ascontiguousarray(bins[:, order])
    rows = sample.rows[origins]
    for column, (feature, real_bins) in enumerate(zip(job.features, job.bins, strict=True)):
        # A value that moved to another bin becomes one that some row has there.
        values, moved = feature.examples(), bins[column] != real_bins[origins]
        values[real_bins] = sample.rows[:, column]
        rows[moved, column] = values[bins[column, moved]]
    scores, curvature = raw_scores(parent, rows), np.ones((1, len(rows)))
    if has_known_loss(parent):
        offsets = 0.0 if sample.exposure is None else np.log(sample.exposure[origins, None])
        curvature = job.objective.curvature(scores + offsets).T
    weights = (curvature + _FLOOR * curvature.mean(axis=1, keepdims=True)) * sample.weights[origins]
    weights = np.broadcast_to(weights / sample.weights[origins].sum(), scores.T.shape)
    return DistillationSet(bins, np.array(scores.T, order="C"), np.array(weights, order="C"))


def _show_absent_bins(job: Job, synthetic: Bins, rng: np.random.Generator) -> None:
    """Gives some synthetic rows each blank, code and label that the parent knows and the sample lacks."""
    for feature, shares, bins in zip(job.features, job.reference, synthetic, strict=True):
        absent = np.setdiff1d(np.flatnonzero(shares[: first_ordered(feature)] == 0), feature.unknown_bins or ())
        if feature.unknown_bins is not None and len(absent):
            chosen = rng.choice(len(bins), int(_ABSENT_SHARE * len(bins)), replace=False)
            bins[chosen] = np.resize(absent, len(chosen))


def _without_slope(feature: Feature, sample: Sample, column: int, sloped: bool) -> Feature:
    """Steps stand in for a slope, and a forest's countless cuts are thinned."""
    if isinstance(feature, NumericFeature):
        cuts, values = feature.cuts, sample.rows[:, column]
        if sloped and len(values := values[np.isfinite(values)]):
            quantiles = np.quantile(values, np.linspace(0, 1, _SLOPE_CUTS)[1:-1], method="nearest")
            cuts = np.union1d(cuts, quantiles)
        feature = replace(feature.with_cuts(cuts[:: 1 + len(cuts) // _MOST_CUTS]), clip=None)
    if feature.n_bins > 2 * MAX_BINS:
        raise TablewrightError(
            f"{feature.name!r} has {feature.n_bins - 2:,} labels, and simplify takes up to {2 * MAX_BINS - 2:,}. "
            "Pool the rare ones, and train again."
        )
    return feature
