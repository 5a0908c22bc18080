"""Fits a few small tables under `Rules`, with no random step.

Each feature's effect is first smoothed over fine classes, and kept if there is evidence for it. Its bands are the steps
that come closest to the smooth effect within the rules. The values of all bands are then estimated together.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from tablewright.algebra.rebinning import drop_unused_cuts
from tablewright.data.constraints import Constraints
from tablewright.data.objectives import Objective
from tablewright.data.rules import DIRECTIONS, Rules
from tablewright.data.samples import Sample
from tablewright.fitting.classing.checks import check_features, check_tables, for_features, note_left_out
from tablewright.fitting.classing.choosing import fit_classes
from tablewright.fitting.classing.filed_rows import spare_rows
from tablewright.fitting.classing.fine_classes import band_sizes, fine_classes
from tablewright.fitting.likelihood import Likelihood
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature, bin_rows, reference_of
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record, UnknownRule

# The share of amounts that are capped while tables are chosen. Without it, a few large claims buy a two-way table.
_LARGE_LOSSES = 0.01


def fit_under_rules(
    rules: Rules,
    features: Sequence[Feature],
    sample: Sample,
    objective: Objective,
    constraints: Constraints,
    record: Record,
    *,
    unknown: UnknownRule,
    fixed: Collection[int] = (),
    teacher: Floats | None = None,
    has_targets: bool = True,
) -> Model:
    """A card or a plan.

    Args:
        unknown: The rule that the model will be given, which can add cells.
        fixed: The features whose cuts the user chose.
        teacher: Another model's mean for each target. The bands are then chosen on these, and only their values on
            the targets.
        has_targets: If not, `sample.y` holds the teacher's means too.
    """
    stated_rules, rules = rules, for_features(rules, features, constraints)
    sizes = band_sizes(sample, objective, is_expected=not has_targets)
    classes = [
        fine_classes(column, feature, sample.rows[:, column], sizes, rules.of_feature(feature.name), column in fixed)
        for column, feature in enumerate(features)
    ]
    check_features(rules, classes)
    features = tuple(fine.feature for fine in classes)
    reference = reference_of(features, bin_rows(features, sample.rows), sample.amounts)
    spare = [spare_rows(feature, shares, unknown) for feature, shares in zip(features, reference, strict=True)]
    choosing = finishing = Likelihood.of(objective, sample)
    if teacher is None and objective.name not in ("logistic", "poisson"):
        choosing = replace(choosing, winsorised=_LARGE_LOSSES)
    elif teacher is not None:
        choosing = replace(
            Likelihood.of(objective, replace(sample, y=teacher)), least_dispersion=_noise(sample, objective)
        )
        finishing = finishing if has_targets else choosing
    classed = fit_classes(choosing, finishing, classes, sizes, rules, constraints.permits, spare)
    check_tables(rules, classes, classed.sums, spare)
    note_left_out(rules, classes, classed.sums, sample.offset is not None)

    trends = {features[column].name: trend for column, trend in classed.trends.items() if trend != "free"}
    shared = {features[column].name for table in classed.sums.tables if table.columns[1:] for column in table.columns}
    stated = {fine.feature.name: DIRECTIONS[fine.trend] for fine in classes if fine.trend in DIRECTIONS}
    found = {name: DIRECTIONS[trend] for name, trend in trends.items() if trend in DIRECTIONS and name not in shared}
    record = record.replace(
        monotone=found | stated,
        trends=trends,
        max_cells=stated_rules.max_cells,
        settings=record.settings | stated_rules.for_record(),
    )
    return drop_unused_cuts(Model(features, classed.sums, objective.link, record, reference))


def _noise(sample: Sample, objective: Objective) -> float:
    """A teacher's means have none, so an effect counts only if as many real outcomes could show it."""
    return float(np.mean(sample.weights)) if objective.name in ("logistic", "poisson") else 0.0
