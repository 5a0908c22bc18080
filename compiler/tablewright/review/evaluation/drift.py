"""How far each group's score and features have moved from the reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit, softmax

from tablewright.review.evaluation.bandings import FeatureBands
from tablewright.review.evaluation.result import Row
from tablewright.review.evaluation.statistics import Shift, band_starts, psi_terms, shift_of
from tablewright.review.evaluation.sums import totals
from tablewright.review.evaluation.tally import Group, Plan
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.links import EXP_LIMIT
from tablewright_runtime.record import FEWEST_ROWS

_USUAL_ROWS = 1000  # stands in for the size of a reference that was not counted
_MOST_TILT = 10.0  # per standard deviation of the score


class Banded(NamedTuple):
    """One group's rows in the bands of the score or of a feature."""

    feature: str | None  # None for the score
    names: Sequence[str]
    reference: Floats  # shares
    reference_rows: float
    sums: Floats  # [bands, 3]: rows, amount and its square

    @property
    def shift(self) -> Shift:
        return shift_of(self.reference, self.reference_rows, self.sums[:, 1], self.sums[:, 2])


@dataclass(frozen=True, eq=False)
class Drift:
    """Where the model records no reference, each group is compared with all the rows."""

    plan: Plan
    whole: Group
    features: Sequence[FeatureBands]

    @cached_property
    def reference_rows(self) -> float:
        """How many equal rows the reference is as sure as, erring on the low side."""
        model = self.plan.subject.model
        if model.reference is None:
            return float(self.whole["sizes"][1] ** 2 / self.whole["sizes"][2])
        counted, profile = model.record.reference_rows, model.record.profile
        return max(profile.effective_rows if profile else counted.worth if counted else _USUAL_ROWS, 1)

    @property
    def basis(self) -> dict[str, str]:
        """What the score and the features are compared with."""
        score = "reference" if self.plan.score_spread else "estimated reference" if self._can_estimate else "all rows"
        return {"score": score, "features": "all rows" if self.plan.subject.model.reference is None else "reference"}

    @property
    def _can_estimate(self) -> bool:
        model = self.plan.subject.model
        return model.reference is not None and model.sums.n_outputs == 1 and model.link in ("logit", "log", "identity")

    @cached_property
    def _tenths(self) -> tuple[Ints, Floats]:
        """The cells that start the tenths of all rows, and the shares that groups are compared with.

        Where it can be, they are tilted exponentially until the mean raw score is less by the features' shifts.
        Of all shares with that mean, those are the nearest in Kullback and Leibler's divergence.
        """
        subject, ladder = self.plan.subject, self.whole.by_risk
        starts = band_starts(ladder.cells.amount, ladder.cells.rows, 10)
        amounts = np.add.reduceat(ladder.cells.amount, starts)
        shares = amounts / amounts.sum()
        if not self._can_estimate or len(starts) == 1:
            return starts, shares
        raw = -ladder.scores
        if subject.model.link != "identity":
            raw = (logit(raw) if subject.model.link == "logit" else np.log(raw)).clip(-EXP_LIMIT, EXP_LIMIT)
        means = np.add.reduceat(ladder.cells.amount * raw, starts) / amounts * (-1 if subject.bad_is_first else 1)
        means -= shares @ means
        spread, moved = np.sqrt(shares @ means**2), self._shifts(self.whole).sum()

        def tilted(tilt: float) -> Floats:
            return np.asarray(softmax(np.log(shares) + tilt * means / spread))

        wanted = np.clip(-moved, tilted(-_MOST_TILT) @ means, tilted(_MOST_TILT) @ means)
        if not np.isfinite(wanted):
            return starts, shares
        return starts, tilted(brentq(lambda tilt: tilted(tilt) @ means - wanted, -_MOST_TILT, _MOST_TILT))

    def _shifts(self, group: Group) -> Floats:
        """The change in each feature's mean effect on the raw score."""
        shifts, by_segment = np.full(len(self.features), np.nan), group["group segments"]
        for column, feature in enumerate(self.features):
            if (effects := feature.effects) is not None:
                amounts = by_segment[feature.place, 1]
                now = amounts @ effects[feature.segments.bins] / amounts.sum()
                shifts[column] = now - feature.reference.shares @ effects
        return np.asarray(shifts + (group["slope terms"] / group["sizes"][1] if "slope terms" in group.sums else 0.0))

    def of_score(self, group: Group) -> Banded | None:
        if not group.is_scored:
            return None
        if spread := self.plan.score_spread:
            shares, sums, n_rows = np.array(spread.shares), group["score bands"], self.reference_rows
        elif group.number is None and not self._can_estimate:
            return None
        else:
            whole, ladder, (starts, shares) = self.whole.by_risk, group.by_risk, self._tenths
            places = np.searchsorted(whole.scores[starts[1:]], ladder.scores, "right")
            shares, sums = shares[::-1], totals(places, ladder.sums[:, :3], len(starts))[::-1]
            n_rows = float(whole.total.amount**2 / whole.total.amount_squares)
            n_rows = self.reference_rows if self._can_estimate else n_rows
        if spread and self.plan.subject.bad_is_first:
            shares, sums = shares[::-1], sums[::-1]
        return Banded(None, [str(rank + 1) for rank in range(len(shares))], shares, n_rows, sums)

    def of_features(self, group: Group) -> Iterator[tuple[FeatureBands, Floats, Banded]]:
        """Each with the group's sums by segment."""
        if self.plan.subject.model.reference is None and group.number is None:
            return
        by_segment = group["group segments"]
        for feature in self.features:
            (names, bands, shares), sums = feature.for_drift, by_segment[feature.place]
            yield (
                feature,
                sums,
                Banded(feature.name, names, shares, self.reference_rows, totals(bands, sums, len(names))),
            )

    def rows(self, group: Group) -> tuple[list[Row], list[Row]]:
        """A row for each feature, and one for each band of the score and of the features."""
        model, score = self.plan.subject.model, self.of_score(group)
        features, bands = [], list(_band_rows(group, score)) if score else []
        scale = model.card and model.card.scale
        for moved, (feature, sums, banded) in zip(self._shifts(group), self.of_features(group), strict=False):
            amounts, shift = sums[:, 1], banded.shift
            row: Row = {"group": group.name, "feature": feature.name, "p_value": shift.p_value}
            row |= dict(zip(("psi", "low", "high"), shift.psi, strict=True))
            row["unknown_share"] = amounts @ feature.segments.unknown / amounts.sum()
            row |= {"shift": moved, "points": moved * scale.slope if scale else np.nan}
            features.append(row)
            bands += _band_rows(group, banded)
        return features, bands


def _band_rows(group: Group, banded: Banded) -> Iterator[Row]:
    rows, amounts = banded.sums[:, 0], banded.sums[:, 1]
    terms = psi_terms(banded.reference, amounts)
    for band in np.flatnonzero(rows + banded.reference).tolist():
        row: Row = {"group": group.name, "feature": banded.feature, "band": banded.names[band]}
        if not 0 < banded.reference[band] * banded.reference_rows < FEWEST_ROWS - 1e-6:
            row["reference_share"] = banded.reference[band]
        if not 0 < rows[band] < FEWEST_ROWS:
            row |= {"rows": rows[band], "share": amounts[band] / amounts.sum(), "psi": terms[band]}
        yield row
