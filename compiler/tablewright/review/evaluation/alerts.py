"""Alerts. Each needs a figure past its threshold, and more evidence than chance gives in a run of so many tests.

The reference is a sample too, so each test allows for its noise as well as that of the rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtr

from tablewright.review.evaluation.bandings import FeatureBands
from tablewright.review.evaluation.drift import Banded, Drift
from tablewright.review.evaluation.grouping import ALL
from tablewright.review.evaluation.result import Row
from tablewright.review.evaluation.statistics import Estimate, Ranked, level_of, psi_terms, rarer_class_rows
from tablewright.review.evaluation.tally import Group
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError, require_known
from tablewright_runtime.record import FEWEST_ROWS

THRESHOLDS: dict[str, float | None] = {
    "actual_over_expected": 0.1,  # its distance from 1
    "gini_drop": 0.2,  # as a share of the expected Gini
    "psi": 0.1,
    "unknown_share": 0.01,
    # These three can hold on the very population that the model was made for, so they are off unless set.
    "min_gini": None,
    "behind_baseline": None,  # in Gini
    "adverse_impact_ratio": None,
}
_CHANCE = 0.01  # of a false alarm in one run, for each of the four kinds that are on by default
_MOST_NAMED = 6


def checked_thresholds(given: Mapping[str, float | None] | None) -> dict[str, float | None]:
    if not isinstance(given, Mapping | None):
        raise TablewrightError(f"thresholds={given!r} is not valid. Use a dict such as {{'psi': 0.25}}.")
    for name, value in (given or {}).items():
        require_known("threshold", name, THRESHOLDS)
        if value is not None and not (isinstance(value, Real) and float(value) >= 0):
            raise TablewrightError(
                f"The threshold {name} is {value!r}. Give a number of 0 or more, or None for no alert."
            )
    return THRESHOLDS | dict(given or {})


class _Test(NamedTuple):
    feature: str | None  # None for the score
    group: str
    size: float  # the figure that the threshold is for
    p_value: float
    words: str


@dataclass(frozen=True, eq=False)
class Alerts:
    drift: Drift
    groups: Sequence[Group]
    measures: Mapping[str, Mapping[str, Estimate]]
    fairness: Sequence[Row]
    thresholds: Mapping[str, float | None]

    @cached_property
    def _raised(self) -> dict[str, list[_Test]]:
        """By the measure that each is about."""
        judged = [group for group in self.groups if group.is_judged]
        families = {
            ("actual_over_expected", "actual_over_expected"): [self._level(group) for group in judged],
            ("gini", "gini_drop"): [test for group in judged for test in self._gini_drop(group)],
            ("unknown_share", "unknown_share"): [test for group in self.groups for test in self._unknowns(group)],
            ("psi", "psi"): self._shifts(),
        }
        raised: dict[str, list[_Test]] = defaultdict(list)
        for (measure, threshold), tests in families.items():
            if (least := self.thresholds[threshold]) is not None:
                raised[measure] = [test for test in tests if test.size >= least and test.p_value * len(tests) < _CHANCE]
        for measure, test in self._limits():
            raised[measure].append(test)
        return raised

    @property
    def flags(self) -> list[Row]:
        return [
            {"group": test.group, "measure": measure, "feature": test.feature}
            for measure, tests in self._raised.items()
            for test in tests
        ]

    @property
    def sentences(self) -> list[str]:
        """One for each kind and feature, about its worst group. A shift that unknown values explain is not said."""
        unknown = {(test.feature, test.group) for test in self._raised["unknown_share"]}
        by_topic: dict[tuple[str, str | None], list[_Test]] = {}
        for measure, tests in self._raised.items():
            for test in sorted(tests, key=lambda test: (test.feature is not None, -test.size)):
                if measure != "psi" or (test.feature, test.group) not in unknown:
                    by_topic.setdefault((measure, test.feature), []).append(test)
        return [self._sentence(*tests) for tests in by_topic.values()]

    def _sentence(self, worst: _Test, *rest: _Test) -> str:
        grouping, others = self.drift.plan.grouping, {test.group for test in rest} - {worst.group}
        word = "in" if grouping.is_period else "for"
        column = "" if grouping.is_period and not worst.group.isdigit() else f"{grouping.name or 'group'} "
        where = "over all rows, " * bool(grouping.names) if worst.group == ALL else f"{word} {column}{worst.group}, "
        names = [group.name for group in self.groups[1:] if group.name in others]
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        also = [f"{word} {', '.join(names[:_MOST_NAMED])}{more}"] * bool(names) + ["over all rows"] * (ALL in others)
        sentence = f"{where}{worst.words}."
        return sentence[0].upper() + sentence[1:] + f" Likewise {', and '.join(also)}." * bool(also)

    def _is_segment(self, group: Group) -> bool:
        """A segment is expected to differ from the reference, and a period is not."""
        return group.number is not None and not self.drift.plan.grouping.is_period

    def _inflation(self, group: Group) -> float:
        total = (self.groups[0] if self._is_segment(group) else group).by_risk.total
        has_reference = self.drift.plan.subject.model.reference is not None
        return 1 + has_reference * float(total.judged**2 / total.judged_squares) / self.drift.reference_rows

    @property
    def _dispersion(self) -> float:
        """A sample of heavy-tailed amounts usually lacks the largest, and so hides how much they vary."""
        profile = self.drift.plan.subject.model.record.profile
        return (profile and profile.dispersion) or 0.0

    def _level(self, group: Group) -> _Test:
        kind, total, measures = self.drift.plan.subject.kind, group.by_risk.total, self.measures[group.name]
        # Chances near 0 or 1 claim hardly any variance, and a few surprises among them are no change of level.
        least_variance = self._dispersion * total.expected_squares if kind == "rate" else total.error_squares
        level = level_of(total, kind, least_variance, self._inflation(group))
        ratio, actual, expected = (measures[name] for name in ("actual_over_expected", "actual", "expected"))
        size = abs(ratio.value - 1)
        if kind == "amount":  # whose mean may be near zero
            size = abs(actual.value - expected.value) / max(abs(expected.value), measures["rmse"].value)
        style = ".1%" if kind in ("binary", "classes") else ",.4g" if abs(expected.value) < 1000 else ",.0f"
        what = {"binary": "the bad rate", "classes": "accuracy"}.get(kind, "the mean outcome")
        words = f"actual over expected is {ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f}): {what} is "
        words += f"{actual.value:{style}}, where the model expects {expected.value:{style}}"
        return _Test(None, group.name, size, float(level.p_value), words)

    def _gini_drop(self, group: Group) -> Iterator[_Test]:
        subject, cells, measures = self.drift.plan.subject, group.by_risk.cells, self.measures[group.name]
        gini, expected = measures["gini"], measures.get("expected_gini", Estimate()).value
        if not expected > 0 or np.isnan(gini.value):
            return
        is_class = subject.kind == "binary"
        if is_class and rarer_class_rows(cells) < FEWEST_ROWS:
            return
        slopes, _ = Ranked.of(cells.expected, cells.judged, is_class).influence(is_class)
        if_right = 4 * slopes**2 @ np.maximum(cells.variance, self._dispersion * cells.expected_squares)
        spread = np.sqrt(max(float(if_right), gini.variance) * self._inflation(group))
        size, least = 1 - gini.value / expected, expected
        if not subject.model.record.trained:
            # Another library's model may have been overconfident from the start. So a group must also fall short of
            # all rows, and those must clearly be past what its size can explain.
            whole = self.measures[ALL]
            reached = min(whole["gini"].value / whole.get("expected_gini", Estimate()).value, 1.0)
            allowed = min(self._optimism, 2 * (self.thresholds["gini_drop"] or 0.0))
            least *= 1 - allowed if group.number is None else reached
        words = f"the Gini is {gini.value:.2f} ({gini.low:.2f} to {gini.high:.2f}), where the model's own predictions "
        words += f"imply {expected:.2f}: it ranks these rows worse than it should"
        p_value = float(ndtr((gini.value - least) / spread))
        yield _Test(None, group.name, size, p_value, words)

    @property
    def _optimism(self) -> float:
        """Van Houwelingen and le Cessie's: the model's cells over its chi-squared on the reference rows."""
        model, ladder = self.drift.plan.subject.model, self.groups[0].by_risk
        if model.reference is None:
            return np.inf
        total = ladder.total
        signal = ladder.cells.judged @ (ladder.scores + total.expected / total.judged) ** 2 / total.judged
        noise = (total.variance or total.error_squares) / total.judged_squares
        return float(model.sums.cells * noise / (self.drift.reference_rows * signal))

    def _shifts(self) -> list[_Test]:
        whole, tests = {banded.feature: banded for banded in self._banded(self.groups[0])}, []
        for group in self.groups:
            found = [self._shift(group, banded, whole.get(banded.feature)) for banded in self._banded(group)]
            # The reference scores are of rows that the model has seen, and new rows may score less extremely.
            by_features = min((test.p_value * len(found) for test in found if test.feature is not None), default=0.0)
            tests += [t._replace(p_value=1.0) if t.feature is None and by_features > _CHANCE else t for t in found]
        return tests

    def _banded(self, group: Group) -> list[Banded]:
        return [*filter(None, [self.drift.of_score(group)]), *(banded for *_, banded in self.drift.of_features(group))]

    def _shift(self, group: Group, banded: Banded, whole: Banded | None) -> _Test:
        psi, p_value = banded.shift
        if self._is_segment(group):  # only if all rows have shifted, and less so without this segment
            rest = whole and whole._replace(sums=(whole.sums - banded.sums).clip(0))
            is_cause = whole and rest and rest.shift.psi.value < whole.shift.psi.value
            p_value = max(p_value, whole.shift.p_value / len(self.groups)) if whole and is_cause else 1.0
        shares, is_shown = banded.sums[:, 1] / banded.sums[:, 1].sum(), banded.sums[:, 0] >= FEWEST_ROWS
        band = int(np.where(is_shown & (shares > banded.reference), psi_terms(banded.reference, shares), -1).argmax())
        what, name = f"the feature {banded.feature!r}", repr(banded.names[band])
        if banded.feature is None:
            what = "the score"
            name = f"band {banded.names[band]} of {len(shares)}, counting from the lowest prediction,"
        is_estimate = banded.feature is None and self.drift.basis["score"] == "estimated reference"
        words = f"{what} has shifted, with {'an estimated' if is_estimate else 'a'} PSI of {psi.value:.2f}"
        if is_shown[band] and shares[band] > banded.reference[band]:
            words += f": {name} holds {shares[band]:.0%} of rows, up from {banded.reference[band]:.0%}"
        return _Test(banded.feature, group.name, psi.value, p_value, words)

    @cached_property
    def _unknowns_of_whole(self) -> dict[str | None, _Test]:
        return {test.feature: test for test in sorted(self._unknown_tests(self.groups[0]), key=lambda t: -t.p_value)}

    def _unknowns(self, group: Group) -> Iterator[_Test]:
        for test in self._unknown_tests(group):
            if self._is_segment(group):  # rare values may well gather in one segment
                whole = self._unknowns_of_whole.get(test.feature)
                test = test._replace(p_value=max(test.p_value, whole.p_value / len(self.groups) if whole else 1.0))
            yield test

    def _unknown_tests(self, group: Group) -> Iterator[_Test]:
        model, n_reference = self.drift.plan.subject.model, self.drift.reference_rows
        by_segment, (_, amount, amount_squares) = group["group segments"], group["sizes"]
        for feature, checked in zip(self.drift.features, model.features, strict=True):
            sums, segments, shares = by_segment[feature.place], feature.segments, feature.reference.shares
            seen = 0.0
            if model.reference is not None:
                # Good and Turing: new labels are about as common as those that the reference holds once.
                is_label = np.arange(len(shares)) < getattr(checked, "first_interval", len(shares))
                once = is_label & (shares > 0) & (shares * n_reference < 1.5)
                is_unknown = np.isin(np.arange(len(shares)), segments.bins[segments.unknown]) & is_label
                seen = float(shares @ (once | is_unknown))
            rows, part, part_squares = segments.unknown @ sums
            unit = max(amount_squares / amount, part_squares / part if part else 0)
            p_value = _more_than(part / unit, amount / unit, seen, n_reference) if rows >= FEWEST_ROWS else 1.0
            words = f"{feature.name!r} has a value that training never saw in {part / amount:.1%} of rows"
            words = f"the feature {words}{_usual_value(feature, sums)}"
            yield _Test(feature.name, group.name, part / amount, p_value, words)
            if model.reference is not None:
                yield from _new_code(feature, group.name, sums, amount**2 / amount_squares, n_reference)

    def _limits(self) -> Iterator[tuple[str, _Test]]:
        """Each is raised only where all of the 95% interval is past the limit."""
        limits = {name: np.nan if limit is None else limit for name, limit in self.thresholds.items()}
        for name, measures in self.measures.items():
            gini, gap = (measures.get(measure, Estimate()) for measure in ("gini", "gini_difference"))
            if gini.high < limits["min_gini"]:
                words = f"the Gini is {gini.value:.2f}, below the least allowed, {limits['min_gini']:g}"
                yield "gini", _Test(None, name, -gini.value, 0, words)
            if gap.high < -limits["behind_baseline"]:
                yield (
                    "gini_difference",
                    _Test(None, name, -gap.value, 0, f"the Gini is {-gap.value:.3f} below the baseline's"),
                )
        for row in self.fairness:
            if row.get("high", np.nan) < limits["adverse_impact_ratio"]:
                words = f"the approval rate is {row['adverse_impact_ratio']:.2f} of that for {row['reference_group']}"
                yield (
                    "adverse_impact_ratio",
                    _Test(None, row["group"], -row["adverse_impact_ratio"], 0, f"{words} (the adverse impact ratio)"),
                )


def _more_than(count: float, n_rows: float, reference_share: float, n_reference: float) -> float:
    """The chance of so large a count, given the total of it and the reference's: a conditional binomial test."""
    return float(betainc(count, reference_share * n_reference + 1, n_rows / (n_rows + n_reference))) if count else 1.0


def _usual_value(feature: FeatureBands, sums: Floats) -> str:
    segments = feature.segments
    unknown = np.where(segments.unknown, sums[:, 0], 0)
    commonest = int(unknown.argmax())
    if unknown[commonest] < max(FEWEST_ROWS, unknown.sum() / 2):
        return ""
    if commonest == 0 or commonest in segments.codes:
        return f", mostly {'a blank' if commonest == 0 else f'the code {segments.edges[commonest - 2]:g}'}"
    return ", mostly numbers out of range" if len(segments.codes) else ", mostly new labels"


def _new_code(feature: FeatureBands, group: str, sums: Floats, n_rows: float, n_reference: float) -> Iterator[_Test]:
    """A usual code inside the valid range is new if its bin has swollen, and is nearer its old share without it."""
    segments, shares = feature.segments, sums[:, 1] / sums[:, 1].sum()
    if not len(codes := segments.codes[~segments.unknown[segments.codes]]):
        return
    code = codes[shares[codes].argmax()]
    now, before = shares @ (segments.bins == segments.bins[code]), feature.reference.shares[segments.bins[code]]
    without = (now - shares[code]) / (1 - shares[code])
    if sums[code, 0] >= FEWEST_ROWS and now > before and not abs(without - before) > (now - before) / 2:
        pooled = (now * n_rows + before * n_reference) / (n_rows + n_reference)
        p_value = float(ndtr((before - now) / np.sqrt(pooled * (1 - pooled) * (1 / n_rows + 1 / n_reference))))
        words = f"the feature {feature.name!r} is {segments.edges[code - 2]:g} in {shares[code]:.1%} of rows. "
        words += "That looks like a new code, and the model scores it as a plain number"
        yield _Test(feature.name, group, shares[code], p_value, words)
