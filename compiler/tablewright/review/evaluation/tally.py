"""The pass over the rows, and its sums by group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tablewright.review.evaluation.feature_bins import Segments, add_by_segment
from tablewright.review.evaluation.grouping import ALL, Grouping
from tablewright.review.evaluation.scoring import Scored, Subject
from tablewright.review.evaluation.sources import Part
from tablewright.review.evaluation.statistics import mean_addends
from tablewright.review.evaluation.sums import Cells, Moments, Sums, row_moments, totals
from tablewright_runtime.arrays import Floats
from tablewright_runtime.contributions import by_feature
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.record import FEWEST_ROWS, Spread
from tablewright_runtime.tables import TableSum, with_part

_MOST_CLASS_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class Plan:
    """What is added up. It goes to Spark's workers as it is."""

    subject: Subject
    grouping: Grouping
    declined_below: float | None  # the points under which reasons are counted
    with_contributions: bool
    most_cells = 2**18  # groups and scores that are told apart, whatever the source, so that all give the same figures

    @cached_property
    def segments(self) -> list[Segments]:
        model = self.subject.model
        slopes = model.record.profile.slopes if model.record.profile else {}
        features = [
            replace(feature, cuts=np.union1d(feature.cuts, slopes[feature.name].edges))
            if feature.name in slopes and isinstance(feature, NumericFeature)
            else feature
            for feature in model.features
        ]
        return list(map(Segments.of, features, model.checked_features))

    @cached_property
    def score_spread(self) -> Spread | None:
        return self.subject.model.score_spread

    @cached_property
    def _slope_terms(self) -> TableSum | None:
        """An output for each feature."""
        model = self.subject.model
        if not model.sums.slopes or model.reference is None or model.sums.n_outputs > 1:
            return None
        tables = filter(None, (with_part(table, constant=False) for table in model.sums.tables))
        return by_feature(TableSum(np.zeros(1), tuple(tables)), model.features, model.reference).sums

    def summarise(self, part: Part) -> Sums:
        return self.sums_of(Scored.of(self.subject, part, self.grouping))

    def sums_of(self, scored: Scored) -> Sums:
        model, n_groups, accepted = self.subject.model, len(self.grouping), scored.accepted
        sums: Sums = {}
        sums["segments"], sums["group segments"] = add_by_segment(
            self.segments, scored.rows, scored.groups, n_groups, scored.moments
        )
        unknown = model.evaluate(model.output("unknowns"), scored.rows) > 0
        sizes = np.ascontiguousarray(scored.moments[:, :3])
        sums["sizes"] = totals(scored.groups, sizes, n_groups)
        sums["unknown"] = totals(np.where(unknown, scored.groups, -1), sizes, n_groups)

        groups, moments, amounts = scored.groups[accepted], scored.moments[accepted], scored.amounts[accepted]
        sums["by risk"] = Cells.of(groups, -scored.predicted[accepted], moments, self.most_cells)
        if self.subject.has_whole_points:
            sums["by points"] = Cells.of(groups, scored.safety[accepted], moments, self.most_cells)
        if model.card and model.card.reasons:
            sums["reasons"] = self._reasons(scored)
        if spread := self.score_spread:
            places = groups * len(spread.shares) + np.searchsorted(spread.edges, scored.raw[accepted, 0], "right")
            sums["score bands"] = totals(places, sizes[accepted], n_groups * len(spread.shares)).reshape(
                n_groups, -1, 3
            )
        if (known := ~np.isnan(scored.y)).any():
            sums["losses"] = self._losses(scored)
            if self.subject.kind == "classes":
                sums |= self._by_class(scored, np.flatnonzero(known))
        if self.with_contributions:
            shares = model.evaluate(model.output("contributions"), scored.rows[accepted])
            sums["contributions"] = totals(groups, shares * amounts[:, None], n_groups)
        if self._slope_terms:
            terms = model.scorer(self._slope_terms)(scored.rows, None, "identity")
            sums["slope terms"] = totals(scored.groups, terms * scored.amounts[:, None], n_groups)
        return sums

    def _losses(self, scored: Scored) -> Floats:
        """Those of `Losses`, by group. The loss of the intercept alone leads to that of the best constant."""
        constant = np.broadcast_to(self.subject.model.sums.intercept, scored.raw.shape)
        errors = scored.actual - scored.predicted
        others = [scored.weights * scored.losses(constant), scored.amounts * errors**2, scored.amounts * np.abs(errors)]
        groups = np.where(np.isnan(scored.y), len(self.grouping), scored.groups)
        addends = [*others, *mean_addends(scored.weights, scored.losses(scored.raw), scored.counts)]
        return np.array([np.bincount(groups, part, len(self.grouping) + 1)[:-1] for part in addends], np.float64).T

    def _by_class(self, scored: Scored, known: np.typing.NDArray[np.intp]) -> Sums:
        shares, sums = INVERSE_LINKS[self.subject.model.link](scored.raw[known]), {}
        most = min(self.most_cells, _MOST_CLASS_CELLS // shares.shape[1] * 2)
        for output, chances in enumerate(np.ascontiguousarray(shares.T)):
            hits = (scored.y[known] == output) * 1.0
            moments = row_moments(scored.amounts[known], hits, chances, chances * (1 - chances), scored.counts[known])
            sums[f"class {output}"] = Cells.of(scored.groups[known], -chances, moments, most)
        return sums

    def _reasons(self, scored: Scored) -> Floats:
        """[2, reasons + 1, 2]: the rows and amount given each first, and at all. The last is all declined rows."""
        model, output = self.subject.model, self.subject.model.output("reasons")
        assert output.ranking is not None
        declined = np.flatnonzero(scored.safety < (np.inf if self.declined_below is None else self.declined_below))
        given = output.ranking.top_numbers(model.totals(output, scored.rows[declined]))
        sizes, n_texts = scored.moments[declined, :2], len(output.ranking.texts)
        by_place = np.array([totals(numbers, sizes, n_texts + 1) for numbers in given.T])
        sums = np.array([by_place[0], by_place.sum(axis=0)])
        sums[:, -1] = sizes.sum(axis=0)
        return sums


class Losses(NamedTuple):
    of_intercept: float
    squared: float
    absolute: float
    addends: Floats  # of the mean loss


class Ladder(NamedTuple):
    """One group's cells, from the riskiest to the safest."""

    scores: Floats
    sums: Floats
    cells: Moments
    total: Moments


@dataclass(frozen=True, eq=False)
class Group:
    """One of the groups, or all rows."""

    subject: Subject
    name: str
    sums: Sums
    number: int | None = None

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self.sums[name].sum(axis=0) if self.number is None else self.sums[name][self.number])

    def ladder(self, name: str) -> Ladder:
        cells: Cells = self.sums[name]
        scores, sums = cells.pooled().within(0) if self.number is None else cells.within(self.number)
        return Ladder(scores, sums, Moments.of(sums), Moments.of(sums.sum(axis=0)))

    @cached_property
    def by_risk(self) -> Ladder:
        return self.ladder("by risk")

    @cached_property
    def by_safety(self) -> Ladder:
        """By the score that a cut-off acts on."""
        return self.ladder("by points") if self.subject.has_whole_points else self.in_safeties(self.by_risk)

    def in_safeties(self, by_risk: Ladder) -> Ladder:
        return by_risk._replace(scores=self.subject.safety(-by_risk.scores))

    @property
    def is_scored(self) -> bool:
        return bool(self.by_risk.total.rows >= FEWEST_ROWS)

    @property
    def is_judged(self) -> bool:
        return bool(self.by_risk.total.judged_rows >= FEWEST_ROWS)

    @property
    def losses(self) -> Losses:
        sums = self["losses"]
        return Losses(sums[0], sums[1], sums[2], sums[3:])


def groups_of(plan: Plan, sums: Sums) -> Iterator[Group]:
    """All rows first. Groups that are too small to show are left out."""
    yield Group(plan.subject, ALL, sums)
    for number, name in enumerate(plan.grouping.names):
        if sums["sizes"][number, 0] >= FEWEST_ROWS:
            yield Group(plan.subject, name, sums, number)
