"""What each cut-off approves, the best one for a stated aim, and the reasons that declines are given."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Real
from typing import NamedTuple

import numpy as np

from tablewright.review.evaluation.result import Row
from tablewright.review.evaluation.scoring import Subject
from tablewright.review.evaluation.statistics import Estimate, band_starts, event_rate, share
from tablewright.review.evaluation.sums import Moments, Sums, band_sums
from tablewright.review.evaluation.tally import Group, Ladder
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.record import FEWEST_ROWS

_ASSUMED_RATE = 0.8  # for swap sets and groups' approval rates, when no cut-off is given
_MOST_CUTOFFS = 1000


class Decision(NamedTuple):
    """Rows are approved at this safety or above: their points, or their chance of bad with its sign turned."""

    least: float
    reason: str
    is_assumed: bool = False


@dataclass(frozen=True)
class Aim:
    """At most one is given, but for gain and loss, which go together."""

    cutoff: float | None = None
    approval_rate: float | None = None
    bad_rate: float | None = None
    gain: float | None = None
    loss: float | None = None

    def check(self, subject: Subject) -> None:
        given = {part.name: value for part in fields(self) if (value := getattr(self, part.name)) is not None}
        if given and subject.kind != "binary":
            raise TablewrightError(f"{next(iter(given))} is for a model of two classes. Leave it out.")
        if given and [*given] not in (["cutoff"], ["approval_rate"], ["bad_rate"], ["gain", "loss"]):
            raise TablewrightError("Choose the cut-off in one way: cutoff, approval_rate, bad_rate, or gain with loss.")
        for name, value in given.items():
            is_number = isinstance(value, Real) and np.isfinite(float(value))
            if name in ("gain", "loss") or (name == "cutoff" and subject.model.card):
                if not is_number or (name != "cutoff" and value <= 0):
                    raise TablewrightError(
                        f"{name}={value!r} is not valid. Give a number{' above 0' * (name != 'cutoff')}."
                    )
            elif not is_number or not 0 < value <= 1:
                hint = " Only a scorecard has a cut-off in points." * (name == "cutoff")
                raise TablewrightError(f"{name}={value!r} is not a share. Give a number above 0 and up to 1.{hint}")

    def stated(self, subject: Subject) -> Decision | None:
        """The cut-off, if it needs no rows."""
        card = subject.model.card
        if self.cutoff is not None:
            return Decision(self.cutoff if card else -self.cutoff, "as stated")
        if self == Aim() and card and card.scale.cutoff is not None:
            return Decision(card.scale.cutoff, "the card's own")
        return None

    def decision(self, subject: Subject, whole: Group) -> Decision:
        if stated := self.stated(subject):
            return stated
        ladder = whole.by_safety
        if self.bad_rate is None and self.gain is None:
            rate = self.approval_rate or _ASSUMED_RATE
            approved = np.cumsum(ladder.cells.amount[::-1])[::-1]
            tightest = np.flatnonzero(approved >= rate * approved[0] * (1 - 1e-12))[-1]
            reason = f"the strictest that approves {100 * rate:g}%"
            return Decision(ladder.scores[tightest], reason, self.approval_rate is None)
        accepts = _accepts(ladder.sums)
        rows, amount, bads, word = accepts.judged_rows, accepts.judged, accepts.actual, ""
        if not whole.is_judged:
            rows, amount, bads, word = accepts.rows, accepts.amount, accepts.predicted, "expected "
        if self.gain is not None and self.loss is not None:
            profits = np.where(rows >= FEWEST_ROWS, self.gain * (amount - bads) - self.loss * bads, -np.inf)
            reason = f"the most {word}profit at a gain of {self.gain:g} on a good and a loss of {self.loss:g} on a bad"
            return Decision(ladder.scores[profits.argmax()] if profits.max() > 0 else np.inf, reason)
        assert self.bad_rate is not None
        within = np.flatnonzero((rows >= FEWEST_ROWS) & (bads <= self.bad_rate * amount * (1 + 1e-12)))
        reason = f"the most approvals with the {word}bad rate at {100 * self.bad_rate:g}% or less"
        return Decision(ladder.scores[within[0]] if len(within) else np.inf, reason)


def shown_cutoff(subject: Subject, least: float) -> float:
    """Points to reach, or a chance of bad not to pass."""
    return least if subject.model.card else -least


def approved_sums(ladder: Ladder, decision: Decision) -> Moments:
    return Moments.of(ladder.sums[np.searchsorted(ladder.scores, decision.least) :].sum(axis=0))


def decision_measures(group: Group, decision: Decision) -> dict[str, Estimate]:
    total, accepts = group.by_safety.total, approved_sums(group.by_safety, decision)
    measures = {"approval_rate": share(accepts.amount, accepts.amount_squares, total.amount, total.amount_squares)}
    if accepts.judged_rows >= FEWEST_ROWS:
        measures["bad_rate_of_accepts"] = event_rate(accepts)
    return measures


def cutoff_rows(subject: Subject, whole: Group, aim: Aim) -> Iterator[Row]:
    """Every cut-off that parts ten rows or more from the one before; past a thousand, evenly spaced ones."""
    ladder = whole.by_safety
    rows = ladder.cells.judged_rows if whole.is_judged else ladder.cells.rows
    wanted = np.cumsum(rows)[:-1] / rows.sum() if len(rows) <= _MOST_CUTOFFS else _MOST_CUTOFFS
    starts = band_starts(rows, rows, wanted if isinstance(wanted, int) else wanted[wanted < 1 - 1e-9])
    accepts, total = _accepts(band_sums(ladder.sums, starts)), ladder.total
    figures = {"rows": accepts.rows, "approval_rate": accepts.amount / total.amount}
    figures["expected_bad_rate"] = accepts.predicted / accepts.amount
    if whole.is_judged:
        figures |= {"bad_rate": accepts.actual / accepts.judged, "bads_declined": 1 - accepts.actual / total.actual}
        if aim.gain is not None and aim.loss is not None:
            figures["profit"] = (
                aim.gain * (accepts.judged - accepts.actual) - aim.loss * accepts.actual
            ) / total.judged
    for place, start in enumerate(starts.tolist()):
        cutoff = shown_cutoff(subject, rounded_cutoff(ladder, float(ladder.scores[start])))
        yield {"cutoff": cutoff, **{name: values[place] for name, values in figures.items()}}


def rounded_cutoff(ladder: Ladder, least: float) -> float:
    """The shortest number that approves the same rows, so that it is seldom a row's own score."""
    place = int(np.searchsorted(ladder.scores, least))
    if place == len(ladder.scores):
        return least
    below = ladder.scores[place - 1] if place else -np.inf
    candidates = (np.floor(least * 10.0**digits) / 10.0**digits for digits in range(16))
    return next((float(number) for number in candidates if below < number <= least), least)


def reason_rows(subject: Subject, sums: Sums) -> Iterator[Row]:
    card = subject.model.card
    if card and card.reasons and sums["reasons"][0, -1, 0] >= FEWEST_ROWS:
        rows, amounts = np.moveaxis(sums["reasons"], -1, 0)
        first, at_all = np.where(rows >= FEWEST_ROWS, amounts / amounts[0, -1], np.nan)[:, :-1]
        for place in np.argsort(-np.nan_to_num(at_all), kind="stable").tolist():
            texts = card.reasons.texts
            yield {"reason": texts[place], "rows": rows[0, -1], "first": first[place], "at_all": at_all[place]}


def _accepts(sums: Floats) -> Moments:
    """Of each cell and all safer ones."""
    return Moments.of(np.cumsum(sums[::-1], axis=0)[::-1])
