"""The model against a baseline on the same rows. What depends on both rankings takes a second pass."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tablewright.fitting.totals import raw_scores
from tablewright.review.evaluation.cutoffs import Decision, approved_sums
from tablewright.review.evaluation.performance import gini_of
from tablewright.review.evaluation.price_changes import PriceChanges
from tablewright.review.evaluation.result import Row
from tablewright.review.evaluation.scoring import Scored, Subject
from tablewright.review.evaluation.sources import Part
from tablewright.review.evaluation.statistics import (
    Estimate,
    Ranked,
    band_starts,
    event_rate,
    mean,
    mean_addends,
)
from tablewright.review.evaluation.sums import Cells, Moments, Sums, band_sums, totals
from tablewright.review.evaluation.tally import Group, Ladder, Plan
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import column_of
from tablewright_runtime.encoding import encode_column, per_row_amounts
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS

_SWAP_SETS = ("declined by both", "swapped out", "swapped in", "approved by both")
_OTHER_UNIT = 2.0  # a baseline whose total is this many times the model's, or that part of it, is in another unit


@dataclass(frozen=True, eq=False)
class Baseline:
    """A model, or else a column. A row that either side does not score is left out of the comparison."""

    plan: Plan
    model: Subject | None
    is_total: bool = False  # the column is for each row's whole exposure

    @classmethod
    def of(cls, plan: Plan, model: Model | None) -> Self:
        subject = plan.subject
        if subject.kind == "classes":
            raise TablewrightError("baseline is for a model with one output. Evaluate each model by itself.")
        if model is None:
            return cls(plan, None)
        classes, other = [list(map(str, m.record.classes or (0, 1))) for m in (subject.model, model)], Subject.of(model)
        if (other.kind == "binary") != (subject.kind == "binary") or other.kind == "classes":
            raise TablewrightError("The baseline predicts another kind of outcome. Pass its scores as a column.")
        if set(classes[0]) == set(classes[1]) and subject.kind == "binary":
            other = replace(other, bad_is_first=classes[1][0] == str(subject.bad_class))
        return cls(plan, other)

    def values(self, part: Part, scored: Scored) -> Floats:
        if self.model:
            model = self.model.model
            values = self.model.risks(raw_scores(model, model.encode(part.baseline_X)))[scored.kept]
        else:
            values = _numbers(part.roles.baseline)[scored.kept]
            values = values / scored.exposure if self.is_total and scored.exposure is not None else values
        return np.where(np.isfinite(values) & ~np.isnan(scored.predicted), values, np.nan)

    def summarise(self, part: Part) -> Sums:
        """The plan's own sums, and both rankings of the rows that both sides score."""
        scored = Scored.of(self.plan.subject, part, self.plan.grouping)
        values = self.values(part, scored)
        both = ~np.isnan(values)
        keys = {"paired risk": -scored.predicted, "baseline": -values, "baseline reversed": values}
        keys |= {"paired points": scored.safety} if self.plan.subject.has_whole_points else {}
        if self.model or self.plan.subject.kind != "binary":
            del keys["baseline reversed"]
        groups, moments = scored.groups[both], scored.moments[both]
        cells = {name: Cells.of(groups, key[both], moments, self.plan.most_cells) for name, key in keys.items()}
        return self.plan.sums_of(scored) | cells


def sums_for_unit(part: Part) -> Sums:
    """For the slope of the log of a baseline column on that of the exposure: near 1 for totals, and 0 for rates."""
    values = _numbers(part.roles.baseline)
    exposure = per_row_amounts(part.roles.exposure, len(values), "exposure")
    usable = np.isfinite(values) & (values > 0) & (exposure > 0)
    x, y = np.log(exposure[usable]), np.log(values[usable])
    return {"unit": np.array([len(x), x.sum(), y.sum(), x @ x, x @ y])}


def holds_totals(sums: Sums) -> bool:
    n, x, y, xx, xy = sums["unit"]
    return bool(n * xx - x * x > 1e-3 * n * n and n * xy - x * y > 0.5 * (n * xx - x * x))


def _numbers(values: Any) -> Floats:
    return encode_column(NumericFeature("baseline"), column_of(values, "baseline"))


class _Influence(NamedTuple):
    """How each cell of one group's ranking moves its area."""

    scores: Floats
    slopes: Floats
    levels: Floats

    @classmethod
    def of(cls, ladder: Ladder, is_class: bool) -> Self:
        return cls(ladder.scores, *Ranked.of(ladder.cells.actual, ladder.cells.judged, is_class).influence(is_class))

    def at(self, scores: Floats, actual: Floats) -> Floats:
        order, cells = np.argsort(scores), np.empty(len(scores), np.intp)
        cells[order] = np.searchsorted(self.scores, scores[order], "right") - 1  # far quicker in order
        return np.asarray(self.slopes[cells] * actual + self.levels[cells])


@dataclass(frozen=True, eq=False)
class _SecondPass:
    baseline: Baseline
    sign: float  # turns the baseline's values into safeties
    factor: float | None  # turns them into predictions; None if they only rank
    influences: dict[int | None, tuple[_Influence, _Influence]]
    cutoffs: tuple[float, float, float, float] | None  # ours; the baseline's last cell, the next, and the share of it
    changes: PriceChanges | None

    def summarise(self, part: Part) -> Sums:
        plan = self.baseline.plan
        scored = Scored.of(plan.subject, part, plan.grouping)
        values, n_groups = self.baseline.values(part, scored), len(plan.grouping)
        both = ~np.isnan(values)
        judged, safety = both & ~np.isnan(scored.y), self.sign * values
        sums: Sums = {"gini variances": np.zeros(n_groups + 1)}
        for number, (ours, theirs) in self.influences.items():
            rows = np.flatnonzero(judged if number is None else judged & (scored.groups == number))
            actual = scored.actual[rows]
            gaps = scored.amounts[rows] * (ours.at(-scored.predicted[rows], actual) - theirs.at(safety[rows], actual))
            sums["gini variances"][-1 if number is None else number] = 4 * gaps @ (gaps / scored.counts[rows])
        if self.cutoffs:
            least, last, above, part_of_last = self.cutoffs
            approved = np.where(safety >= above, 1.0, (safety >= last) * part_of_last)[:, None]
            places = np.where(both, 2 * (scored.safety >= least), -1)
            declined_sums = totals(places, scored.moments * (1 - approved), 4)
            sums["swaps"] = declined_sums + np.roll(totals(places, scored.moments * approved, 4), 1, axis=0)
        if self.factor is not None:
            predicted = self.factor * values if self.sign < 0 else 1 - values
            losses = scored.losses(self._raw(predicted))
            addends = [
                *mean_addends(scored.weights, losses, scored.counts),
                *mean_addends(scored.weights, scored.losses(scored.raw) - losses, scored.counts),
            ]
            sums["paired losses"] = totals(np.where(judged, scored.groups, -1), np.stack(addends, axis=1), n_groups)
            rows = np.flatnonzero(both & (predicted > 0))
            extended = np.column_stack([scored.moments[rows], scored.moments[rows, 5] * predicted[rows]])
            ratios = scored.predicted[rows] / predicted[rows]
            sums["by ratio"] = Cells.of(np.zeros(len(rows), np.int32), ratios, extended, plan.most_cells)
            if self.changes:
                sums |= self.changes.sums_of(
                    scored.groups[rows], n_groups, scored.amounts[rows], predicted[rows], ratios
                )
        return sums

    def _raw(self, predicted: Floats) -> Floats:
        subject = self.baseline.plan.subject
        if subject.kind == "binary":
            predicted = np.clip(1 - predicted if subject.bad_is_first else predicted, 1e-15, 1 - 1e-15)
        if subject.objective.link == "logit":
            return np.asarray(np.log(predicted / (1 - predicted)))
        return np.log(np.maximum(predicted, 1e-300)) if subject.objective.link == "log" else predicted


@dataclass(frozen=True, eq=False)
class Comparison:
    baseline: Baseline
    groups: Sequence[Group]  # all rows first
    decision: Decision | None
    changes: PriceChanges

    @cached_property
    def _ladders(self) -> dict[str, tuple[Ladder, Ladder]]:
        name = "baseline" if self._sign < 0 else "baseline reversed"
        return {group.name: (group.ladder("paired risk"), group.ladder(name)) for group in self.groups}

    @cached_property
    def _sign(self) -> float:
        """A column may be of risks or of points. Which, is seen from the model's predictions and not from outcomes."""
        if "baseline reversed" not in self.groups[0].sums:
            return -1.0
        cells = self.groups[0].ladder("baseline").cells
        return 1.0 if Ranked.of(cells.predicted, cells.amount, False).area < 0.5 else -1.0

    def _factor(self) -> float | None:
        ladder, subject = self._ladders[self.groups[0].name][1], self.baseline.plan.subject
        values = self._sign * ladder.scores
        if self.baseline.model:
            return 1.0
        if subject.kind == "binary":
            return 1.0 if values.min() >= 0 and values.max() <= 1 else None
        if subject.kind == "amount" or values.min() < 0:
            return 1.0 if subject.kind == "amount" else None
        factor = float(ladder.total.predicted / (values @ ladder.cells.amount))
        if 1 / _OTHER_UNIT < factor < _OTHER_UNIT:
            return 1.0
        warnings.warn(
            f"The baseline's total is {1 / factor:.3g} times the model's, so it is rescaled to the same total.",
            stacklevel=4,
        )
        return factor

    def second_pass(self) -> _SecondPass:
        subject, whole = self.baseline.plan.subject, self.groups[0]
        ours, theirs = self._ladders[whole.name]
        if ours.total.rows < FEWEST_ROWS:
            raise TablewrightError(
                f"The baseline scores under {FEWEST_ROWS} of these rows. Fill it in, or leave it out."
            )
        is_class, cutoffs = subject.kind == "binary", None
        influences = {
            group.number: (_Influence.of(pair[0], is_class), _Influence.of(pair[1], is_class))
            for group in self.groups
            if (pair := self._ladders[group.name])[0].total.judged_rows >= FEWEST_ROWS
        }
        if self.decision:
            # Rows that tie at the baseline's cut-off are approved in part, so that both approve the very same share.
            by_safety = whole.ladder("paired points") if subject.has_whole_points else whole.in_safeties(ours)
            approved = approved_sums(by_safety, self.decision).amount
            safer = np.append(np.cumsum(theirs.cells.amount[::-1])[::-1], 0)
            last = min(int(np.flatnonzero(safer >= min(approved, safer[0]))[-1]), len(theirs.scores) - 1)
            part = float(np.round((approved - safer[last + 1]) / theirs.cells.amount[last], 9))
            cutoffs = (self.decision.least, theirs.scores[last], np.append(theirs.scores, np.inf)[last + 1], part)
        return _SecondPass(
            self.baseline, self._sign, self._factor(), influences, cutoffs, None if is_class else self.changes
        )

    def measures(self, group: Group, sums: Sums) -> dict[str, Estimate]:
        """Differences are the model's figure less the baseline's."""
        subject, (ours, theirs) = self.baseline.plan.subject, self._ladders[group.name]
        measures = {"rows_with_baseline": Estimate(float(ours.total.rows))}
        if ours.total.judged_rows < FEWEST_ROWS:
            return measures
        gini, other = (gini_of(ladder, subject.kind == "binary") for ladder in (ours, theirs))
        variance = sums["gini variances"][-1 if group.number is None else group.number]
        measures |= {"baseline_gini": other, "gini_difference": Estimate.normal(gini.value - other.value, variance)}
        if "paired losses" in sums:
            addends = replace(group, sums=sums)["paired losses"]
            to_deviance = 2 if subject.objective.name == "logistic" else 1
            for name, part in zip(("baseline_deviance", "deviance_difference"), np.split(addends, 2), strict=True):
                measures[name] = mean(part).times(to_deviance)
        return measures


def swap_rows(sums: Sums) -> Iterator[Row]:
    """ "Swapped in" is approved by the model and declined by the baseline."""
    for name, part in zip(_SWAP_SETS, sums.get("swaps", ()), strict=False):
        moments, row = Moments.of(part), dict[str, Any](set=name)
        if not 0 < moments.rows < FEWEST_ROWS:
            row |= {"rows": round(float(moments.rows)), "share": moments.amount / sums["swaps"][:, 1].sum()}
        if moments.judged_rows >= FEWEST_ROWS:
            rate = event_rate(moments)
            row |= dict(zip(("bad_rate", "low", "high"), rate, strict=True))
        yield row


def double_lift_rows(sums: Sums) -> Iterator[Row]:
    """By tenths of the model's prediction over the baseline's."""
    cells = sums["by ratio"].sums if "by ratio" in sums else np.zeros((0, len(Moments._fields) + 1))
    moments = Moments.of(cells[:, :-1])
    if moments.judged_rows.sum() >= FEWEST_ROWS:
        for rank, part in enumerate(band_sums(cells, band_starts(moments.judged, moments.judged_rows, 10))):
            band, baseline = Moments.of(part[:-1]), part[-1]
            means = {"actual": band.actual, "expected": band.expected, "baseline": baseline}
            row: Row = {"band": str(rank + 1), "rows": band.judged_rows, "share": band.judged / moments.judged.sum()}
            yield (
                row | {"ratio": band.expected / baseline} | {name: total / band.judged for name, total in means.items()}
            )
