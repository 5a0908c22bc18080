"""Actual against expected by decile, by points, by grade and by the bands of each feature."""

from collections.abc import Iterator, Sequence

import numpy as np

from tablewright.rating.band_text import Boundary, interval_texts
from tablewright.review.evaluation.bandings import FeatureBands
from tablewright.review.evaluation.result import Row
from tablewright.review.evaluation.scoring import Subject
from tablewright.review.evaluation.statistics import Z, band_starts, calibration_test, level_of
from tablewright.review.evaluation.sums import Moments, band_sums
from tablewright.review.evaluation.tally import Group, Ladder
from tablewright_runtime.arrays import Floats
from tablewright_runtime.record import FEWEST_ROWS


def decile_sums(ladder: Ladder) -> Floats:
    """From the lowest prediction up. The tenths are of the rows that have an outcome."""
    starts = band_starts(ladder.cells.judged[::-1], ladder.cells.judged_rows[::-1], 10)
    return band_sums(ladder.sums[::-1], starts)


def calibration_rows(
    subject: Subject, groups: Sequence[Group], features: Sequence[FeatureBands]
) -> tuple[list[Row], list[Row]]:
    """A row for each band, and one for each test of a set of bands."""
    bands: list[Row] = []
    tests: list[Row] = []
    for group in groups:
        for by, feature, names, sums in _band_sets(subject, group, features):
            key = {"group": group.name, "by": by, "feature": feature}
            moments = Moments.of(sums)
            judged = Moments.of(np.where(moments.judged_rows[:, None] >= FEWEST_ROWS, sums, np.nan))
            level = level_of(judged, subject.kind)
            expected = np.where(
                np.isnan(judged.rows), moments.predicted / moments.amount, judged.expected / judged.judged
            )
            figures = {"rows": moments.rows, "share": moments.amount / moments.amount.sum(), "expected": expected}
            figures |= {"actual": judged.actual / judged.judged, "chance": Z * level.chance / judged.judged}
            figures |= {
                "actual_over_expected": level.ratio,
                "low": level.low,
                "high": level.high,
                "p_value": level.p_value,
            }
            for band, name in enumerate(names):
                shown = figures if moments.rows[band] >= FEWEST_ROWS else {}
                bands.append({**key, "band": name, **{column: values[band] for column, values in shown.items()}})
            if group.is_judged:
                tests.append(key | dict(zip(("chi_squared", "bands", "p_value"), calibration_test(level), strict=True)))
    return bands, tests


def _band_sets(
    subject: Subject, group: Group, features: Sequence[FeatureBands]
) -> Iterator[tuple[str, str | None, Sequence[str], Floats]]:
    model = subject.model
    if group.is_judged:
        sums = decile_sums(group.by_risk)
        yield "decile", None, [str(rank + 1) for rank in range(len(sums))], sums
    if model.card and group.is_scored:
        ladder = group.by_safety
        if model.card.scale.grades and (grading := model.output("grade").grading):
            sums = np.array(
                [part.sum(axis=0) for part in np.split(ladder.sums, np.searchsorted(ladder.scores, grading.cuts))]
            )
            yield "grade", None, grading.texts[::-1], sums[::-1]
        if group.number is None:
            firsts = np.flatnonzero(np.diff(np.floor(ladder.scores), prepend=-np.inf)).astype(np.int32)
            whole = np.floor(ladder.scores[firsts])
            by_point = Moments.of(sums := band_sums(ladder.sums, firsts))
            starts = band_starts(by_point.amount, by_point.rows, 10)
            names = interval_texts(list(map(Boundary.of, whole[starts[1:]].tolist())), bool(model.card.whole_points))
            yield "points", None, names, band_sums(sums, starts)
    if group.number is None and group.is_judged:
        for feature in features:
            yield "band", feature.name, *feature.for_outcomes()
            if tails := feature.for_tails():
                yield "band with tails", feature.name, *tails
