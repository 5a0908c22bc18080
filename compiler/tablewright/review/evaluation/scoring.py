"""What a model is judged on, and a batch of rows once it is scored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy.special import logit

from tablewright.data.intake import encoded_targets
from tablewright.data.objectives import Objective, objective_of
from tablewright.data.observations import are_grouped, weights_are_counts
from tablewright.data.samples import Sample
from tablewright.fitting.totals import raw_scores
from tablewright.review.evaluation.grouping import Grouping
from tablewright.review.evaluation.sources import Part
from tablewright.review.evaluation.sums import Moments, row_moments
from tablewright_runtime.arrays import Floats, Ints, Mask
from tablewright_runtime.columns import TextColumn, column_of
from tablewright_runtime.contributions import by_table
from tablewright_runtime.encoding import per_row_amounts
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.links import EXP_LIMIT, INVERSE_LINKS
from tablewright_runtime.model import Model

Kind = Literal["binary", "classes", "rate", "amount"]


@dataclass(frozen=True, eq=False)
class Subject:
    """Of two classes, outcomes and predictions are those of the bad one. Of more, that the likeliest is right."""

    model: Model
    kind: Kind
    bad_is_first: bool = False

    @classmethod
    def of(cls, model: Model, bad_class: Any = None) -> Self:
        if model.sums.n_outputs == 1 and (model.link in ("logit", "step") or model.record.classes):
            return cls(model, "binary", _bad_is_first(model, bad_class))
        if bad_class is not None:
            raise TablewrightError("bad_class is for a model of two classes. Leave it out.")
        return cls(model, "classes" if model.sums.n_outputs > 1 else "rate" if model.link == "log" else "amount")

    @property
    def objective(self) -> Objective:
        return objective_of(self.model)

    @property
    def bad_class(self) -> Any:
        return (self.model.record.classes or (0, 1))[not self.bad_is_first]

    @property
    def has_whole_points(self) -> bool:
        """Those rank rows a little differently from the prediction."""
        return bool(self.model.card and self.model.card.whole_points)

    def risks(self, raw: Floats) -> Floats:
        """[N], from raw scores [N, K]."""
        predictions: Floats = INVERSE_LINKS[self.model.link](raw).max(axis=1)
        return 1 - predictions if self.bad_is_first else predictions

    def safety(self, risks: Floats) -> Floats:
        """A card's points before any rounding, or else the risks with their sign turned."""
        if (card := self.model.card) is None:
            return -risks
        log_odds = logit(risks).clip(-EXP_LIMIT, EXP_LIMIT)
        return np.asarray(np.round(card.scale.offset - card.scale.factor * log_odds, 9))  # so that 520 reaches 520


def _bad_is_first(model: Model, stated: Any) -> bool:
    """As stated, or the card's, or the class 1. Of two named classes, the rarer."""
    record = model.record
    if stated is not None:
        texts = list(map(str, record.classes or (0, 1)))
        if str(stated) not in texts:
            raise TablewrightError(f"bad_class={stated!r} is not a class of the model. Use {listed(texts)}.")
        is_first = str(stated) == texts[0]
        if model.card and is_first == model.card.scale.bad_is_positive:
            raise TablewrightError(f"The card's bad class is {model.card.scale.bad_class!r}. Leave bad_class out.")
        return is_first
    if model.card:
        return not model.card.scale.bad_is_positive
    if record.unknown == "worst" or record.classes in ((), (0, 1)):
        return record.low_is_risky
    mean = by_table(model.sums, model.features, model.reference).base if model.reference else model.sums.intercept
    return bool(mean[0] > (0.5 if model.link == "identity" else 0.0))


@dataclass(frozen=True, eq=False)
class Scored:
    """The rows that have any weight. A refused row has NaN for its scores and its outcome."""

    subject: Subject
    kept: Mask  # of the batch's rows
    rows: Floats
    groups: Ints
    y: Floats  # as the objective takes it, with NaN where it is not known yet
    weights: Floats
    exposure: Floats | None
    counts: Floats  # the observations that each row stands for
    raw: Floats
    is_out_of_fold: bool  # the raw scores are those of other fits
    given_rows: Floats | None  # shown in place of the counts, which still set the intervals

    @classmethod
    def of(cls, subject: Subject, part: Part, grouping: Grouping) -> Self:
        model, roles = subject.model, part.roles
        rows = model.encode(part.X)
        n_rows = len(rows)
        weights, exposure = np.ones(n_rows), None
        if roles.sample_weight is not None:
            weights = per_row_amounts(roles.sample_weight, n_rows, "sample_weight")
        if roles.exposure is not None:
            exposure = per_row_amounts(roles.exposure, n_rows, "exposure")
        y = np.full(n_rows, np.nan) if roles.target is None else _outcomes(subject, roles.target, exposure)
        groups = grouping.groups(roles.by, n_rows)
        kept = (weights > 0) & (True if exposure is None else exposure > 0)
        raw = raw_scores(model, rows) if part.raw is None else part.raw
        y = np.where(np.isnan(raw[:, 0]), np.nan, y)
        if not kept.all():
            rows, groups, y, weights, raw = rows[kept], groups[kept], y[kept], weights[kept], raw[kept]
            exposure = None if exposure is None else exposure[kept]
        is_grouped = not part.is_scattered and _weights_are_counts(subject, Sample(rows, y, weights, exposure), groups)
        counts = np.array(weights) if is_grouped else np.ones(len(y))
        given = None if part.given_rows is None else part.given_rows[kept]
        return cls(subject, kept, rows, groups, y, weights, exposure, counts, raw, part.raw is not None, given)

    @cached_property
    def accepted(self) -> Mask | slice:
        """Picks the rows that the model did not refuse."""
        refused = np.isnan(self.raw[:, 0])
        return ~refused if refused.any() else slice(None)

    @cached_property
    def amounts(self) -> Floats:
        return self.weights if self.exposure is None else self.weights * self.exposure

    @cached_property
    def predicted(self) -> Floats:
        return self.subject.risks(self.raw)

    @cached_property
    def actual(self) -> Floats:
        if self.subject.kind == "classes":
            return np.where(np.isnan(self.y), np.nan, self.raw.argmax(axis=1) == self.y)
        if self.subject.bad_is_first:
            return 1 - self.y
        return self.y if self.exposure is None else self.y / self.exposure

    @cached_property
    def safety(self) -> Floats:
        """What a cut-off acts on: a card's points, or else the prediction with its sign turned."""
        model = self.subject.model
        if self.subject.has_whole_points and not self.is_out_of_fold:
            return model.evaluate(model.output("points"), self.rows)
        unrounded = self.subject.safety(self.predicted)
        return np.round(unrounded) if self.subject.has_whole_points else unrounded

    @cached_property
    def moments(self) -> Floats:
        predicted, variances = self.predicted, np.zeros(len(self.y))
        if self.subject.kind in ("binary", "classes"):
            variances = predicted * (1 - predicted)
        elif self.subject.objective.name == "poisson":
            is_count = self.y == np.floor(self.y)
            variances = is_count * predicted / (1.0 if self.exposure is None else self.exposure)
        moments = row_moments(
            *(
                np.require(part, float, ["C", "W"])
                for part in (self.amounts, self.actual, predicted, variances, self.counts)
            )
        )
        if self.given_rows is not None:
            shown = Moments.of(moments)
            shown.rows[:], shown.judged_rows[:] = self.given_rows, self.given_rows * ~np.isnan(self.actual)
        return moments

    def losses(self, raw: Floats) -> Floats:
        """Each row's loss under these scores, or 0 where it has no outcome."""
        known = ~np.isnan(self.y)
        return np.where(known, self.subject.objective.losses(np.where(known, self.y, 1.0), raw, self.exposure), 0.0)


def _weights_are_counts(subject: Subject, sample: Sample, groups: Ints) -> bool:
    """Only classes and counts of events are equal often enough to be grouped. Other rows with a count are means."""
    if not (sample.weights > 1).any() or (subject.kind in ("rate", "amount") and subject.objective.name != "poisson"):
        return False
    known = np.flatnonzero(~np.isnan(sample.y))
    return weights_are_counts(sample.take(known), subject.objective) if len(known) else are_grouped(sample, groups)


def _outcomes(subject: Subject, target: Any, exposure: Floats | None) -> Floats:
    column = column_of(target, "target")
    if isinstance(column, TextColumn):
        values = np.array([*column.labels, ""], object)[column.codes]
        known = np.array([*(bool(label.strip()) for label in column.labels), False])[column.codes]
    else:
        values, known = column, ~np.isnan(column)
    if not known.any():
        return np.full(len(known), np.nan)
    # Blanks borrow an outcome while the rest are checked, so that an error names the right row.
    filled = target if known.all() else np.where(known, values, values[known.argmax()])
    y = encoded_targets(subject.model, subject.objective, filled)
    subject.objective.check_targets(y, None if exposure is None else np.where(known, exposure, 1.0))
    return np.where(known, y, np.nan)
