"""How many rounds XGBoost or LightGBM boosts for."""

from collections.abc import Callable

import numpy as np

from tablewright.algebra.ensemble import Member
from tablewright.data.samples import FEW_ROWS, LUCK, Positions, Sample
from tablewright.train.job import Job
from tablewright_runtime.arrays import Floats

FOLDS = 8  # of which one is held out
_CROSS_VALIDATION_FOLDS, _CROSS_VALIDATED_ROUNDS = 4, 100

Booster = Callable[[list[Sample], int], tuple[Member, ...]]  # from rows to train on, any to stop on, and most rounds


def stopped_early(job: Job, boost: Booster, most_rounds: int) -> tuple[Member, ...]:
    sample, stratify, rng = job.sample, bool(job.record.classes), np.random.default_rng(job.settings.seed)
    if not job.holds_out:
        stops = job.validation is not None and job.settings.early_stopping
        return boost([sample, job.validation] if job.validation and stops else [sample], most_rounds)
    if len(sample) <= FEW_ROWS:
        folds = sample.folds(min(_CROSS_VALIDATION_FOLDS, sample.n_independent), stratify, rng)
        rounds = _cross_validated_rounds(job, boost, folds, min(most_rounds, _CROSS_VALIDATED_ROUNDS))
        return boost([sample], rounds) if rounds else ()
    held, *rest = sample.folds(min(FOLDS, sample.n_independent), stratify, rng)
    return boost([sample.take(np.concatenate(rest)), sample.take(held)], most_rounds)


def _cross_validated_rounds(job: Job, boost: Booster, folds: list[Positions], most_rounds: int) -> int:
    """The best number, or 0 unless that clearly beats a constant."""
    sample = job.sample
    losses = np.empty((most_rounds + 1, len(sample)))
    for held in folds:
        members = boost([sample.take(np.delete(np.arange(len(sample)), held))], most_rounds)
        losses[:, held] = _staged_losses(job, members, held, most_rounds)
    gains = (losses[0] - losses) * sample.weights
    best = int(gains.mean(axis=1).argmax())
    return best if gains[best].mean() > LUCK * gains[best].std() / np.sqrt(sample.n_independent) else 0


def _staged_losses(job: Job, members: tuple[Member, ...], held: Positions, rounds: int) -> Floats:
    """[rounds + 1, held rows]. An engine may have run out of splits before the last round."""
    rows, bins = job.sample.take(held), job.bins[:, held].astype(np.int32, order="C")
    intercept = job.objective.best_constant(job.sample.y, job.sample.weights, job.sample.exposure)
    steps = np.zeros((rounds + 1, len(held), len(intercept)))
    per_round = max(len(intercept), len(members) // rounds)
    for number, member in enumerate(members):
        outputs = [channel.output for channel in member.table.channels]
        steps[1 + number // per_round][:, outputs] += member.table.values[member.table.locate(bins)]
    return np.array([job.objective.losses(rows.y, raw, rows.exposure) for raw in intercept + steps.cumsum(axis=0)])
