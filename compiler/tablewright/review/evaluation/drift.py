"""How far each group's score and features have moved from the reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tablewright.review.evaluation.bandings import FeatureBands
from tablewright.review.evaluation.result import Row
from tablewright.review.evaluation.statistics import Shift, band_starts, psi_terms, shift_of
from tablewright.review.evaluation.sums import totals
from tablewright.review.evaluation.tally import Group, Plan
from tablewright_runtime.arrays import Floats
from tablewright_runtime.record import FEWEST_ROWS

_USUAL_ROWS = 1000  # stands in for the size of a reference that was not counted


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
        known = {"score": self.plan.score_spread, "features": self.plan.subject.model.reference}
        return {part: "all rows" if given is None else "reference" for part, given in known.items()}

    def of_score(self, group: Group) -> Banded | None:
        if not group.is_scored:
            return None
        if spread := self.plan.score_spread:
            shares, sums, n_rows = np.array(spread.shares), group["score bands"], self.reference_rows
        elif group.number is None:
            return None
        else:
            whole, ladder = self.whole.by_risk, group.by_risk
            starts = band_starts(whole.cells.amount, whole.cells.rows, 10)
            places = np.searchsorted(whole.scores[starts[1:]], ladder.scores, "right")
            shares = np.add.reduceat(whole.cells.amount, starts)[::-1] / whole.total.amount
            sums = totals(places, ladder.sums[:, :3], len(starts))[::-1]
            n_rows = float(whole.total.amount**2 / whole.total.amount_squares)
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
        slopes = (
            group["slope terms"] / group["sizes"][1] if "slope terms" in group.sums else np.zeros(len(self.features))
        )
        for column, (feature, sums, banded) in enumerate(self.of_features(group)):
            amounts, shift, effects = sums[:, 1], banded.shift, feature.effects
            row: Row = {"group": group.name, "feature": feature.name, "p_value": shift.p_value}
            row |= dict(zip(("psi", "low", "high"), shift.psi, strict=True))
            row["unknown_share"] = amounts @ feature.segments.unknown / amounts.sum()
            if effects is not None:
                now = amounts @ effects[feature.segments.bins] / amounts.sum()
                row["shift"] = moved = now - feature.reference.shares @ effects + slopes[column]
                if scale:
                    row["points"] = moved * scale.slope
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
