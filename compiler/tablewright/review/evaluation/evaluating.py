"""From rows to every figure: a look at the `by` column, one pass for the sums, and one more against a baseline."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tablewright.review.evaluation.alerts import THRESHOLDS, Alerts
from tablewright.review.evaluation.bandings import feature_bands
from tablewright.review.evaluation.calibration import calibration_rows
from tablewright.review.evaluation.champion import (
    Baseline,
    Comparison,
    double_lift_rows,
    holds_totals,
    sums_for_unit,
    swap_rows,
)
from tablewright.review.evaluation.cutoffs import (
    Aim,
    cutoff_rows,
    decision_measures,
    reason_rows,
    rounded_cutoff,
    shown_cutoff,
)
from tablewright.review.evaluation.drift import Drift
from tablewright.review.evaluation.fairness import fairness_rows
from tablewright.review.evaluation.grouping import Grouping, count_values, grouping_of
from tablewright.review.evaluation.performance import class_rows, curve_rows, measures_of
from tablewright.review.evaluation.price_changes import PriceChanges
from tablewright.review.evaluation.result import Context, Evaluation, Row
from tablewright.review.evaluation.scoring import Subject
from tablewright.review.evaluation.sources import Roles, Source
from tablewright.review.evaluation.statistics import Estimate
from tablewright.review.evaluation.tally import Group, Plan, groups_of
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS


@dataclass(frozen=True, eq=False)
class Questions:
    """The arguments of `evaluate` that are not about rows."""

    subject: Subject
    model_hash: str  # of the model as it was given, whatever reference it has now
    baseline: Model | None = None
    period: str | None = None
    aim: Aim = field(default_factory=Aim)
    changes: PriceChanges = field(default_factory=PriceChanges)
    reference_group: Any = None
    thresholds: Mapping[str, float | None] | None = None


@np.errstate(all="ignore")  # a figure that cannot be had, such as a Gini with no bads, is NaN and then null
def answer(asked: Questions, source: Source, roles: Roles) -> Evaluation:
    subject, plan = asked.subject, _plan(asked, source, roles)
    baseline = None
    if asked.baseline is not None or roles.baseline is not None:
        baseline = Baseline.of(plan, asked.baseline)
        if roles.baseline is not None and roles.exposure is not None:
            baseline = replace(baseline, is_total=holds_totals(source.add_up(sums_for_unit, features=False)))
    sums = source.add_up((baseline or plan).summarise)
    groups = list(groups_of(plan, sums))
    whole = _checked(groups[0])

    tables: dict[str, list[Row]] = defaultdict(list)
    measures = {group.name: measures_of(subject, group) for group in groups}
    drift = Drift(plan, whole, feature_bands(plan, sums))
    for group in groups:
        score = drift.of_score(group)
        psi = score.shift.psi if score else Estimate()
        measures[group.name]["psi"] = Estimate(psi.value) if drift.basis["score"] == "estimated reference" else psi
        for name, rows in zip(("drift", "drift_bands"), drift.rows(group), strict=True):
            tables[name] += rows
    tables["calibration"], tables["calibration_tests"] = calibration_rows(subject, groups, drift.features)
    tables["curve"], tables["classes"] = list(curve_rows(subject, whole)), list(class_rows(subject, whole))

    decision, cutoff = None, None
    if subject.kind == "binary" and whole.is_scored:
        decision = asked.aim.decision(subject, whole)
        if not asked.aim.stated(subject):
            decision = decision._replace(least=rounded_cutoff(whole.by_safety, decision.least))
        cutoff = float(shown_cutoff(subject, decision.least)) if np.isfinite(decision.least) else None
        tables["cutoffs"] = list(cutoff_rows(subject, whole, asked.aim))
        tables["reasons"] = list(reason_rows(subject, sums))
        if not decision.is_assumed:
            measures[whole.name]["cutoff"] = Estimate(np.nan if cutoff is None else cutoff)
            for group in (group for group in groups if group.is_scored):
                measures[group.name] |= decision_measures(group, decision)

    if baseline:
        comparison = Comparison(baseline, groups, decision, asked.changes)
        paired = source.add_up(comparison.second_pass().summarise)
        for group in groups:
            measures[group.name] |= comparison.measures(group, paired)
        tables["swap_set"], tables["double_lift"] = list(swap_rows(paired)), list(double_lift_rows(paired))
        tables["dislocation"], tables["caps"] = asked.changes.rows(groups, paired)
    if _compares_groups(asked, plan.grouping):
        tables["fairness"], tables["gaps"] = fairness_rows(
            subject, groups[1:], measures, decision, asked.reference_group
        )

    thresholds = dict(asked.thresholds or THRESHOLDS)
    tables["measures"] = [
        {"group": group, "measure": name, **estimate._asdict()}
        for group, estimates in measures.items()
        for name, estimate in estimates.items()
    ]
    context = Context(
        model=asked.model_hash,
        kind=subject.kind,
        bad_class=subject.bad_class if subject.kind == "binary" else None,
        has_exposure=roles.exposure is not None,
        by=None if roles.by is None else plan.grouping.name or "group",
        by_period=plan.grouping.is_period,
        compared_with=drift.basis,
        baseline=_baseline_name(asked, roles) if baseline else None,
        cutoff=cutoff,
        cutoff_reason=decision and decision.reason,
        cutoff_is_assumed=decision is None or decision.is_assumed,
        thresholds=thresholds,
    )
    alerts = Alerts(drift, groups, measures, tables["fairness"], thresholds)
    return Evaluation.of(tables | {"flags": alerts.flags}, alerts.sentences, context)


def _plan(asked: Questions, source: Source, roles: Roles) -> Plan:
    model, grouping = asked.subject.model, Grouping()
    if roles.by is not None:
        counts, name = source.add_up(_count_groups, features=False), _name_of(roles.by)
        grouping = grouping_of(counts, name, asked.period, is_feature=name in model.feature_names, typed=source.typed)
    elif asked.period is not None or asked.reference_group is not None:
        raise TablewrightError("period and reference_group are about groups. Name their column with by= (--by).")
    explains = _compares_groups(asked, grouping) and model.reference is not None and model.sums.n_outputs == 1
    if explains and asked.reference_group is None:  # deep trees take long to explain, so only when asked
        explains = not model.output("contributions").deep_trees
    stated = asked.aim.stated(asked.subject)
    return Plan(asked.subject, grouping, stated and stated.least, explains)


def _compares_groups(asked: Questions, grouping: Grouping) -> bool:
    return bool(grouping.names) and (not grouping.is_period or asked.reference_group is not None)


def _count_groups(part: Any) -> dict[str, Any]:
    return count_values(part.roles.by)


def _baseline_name(asked: Questions, roles: Roles) -> str:
    return asked.baseline.hash if asked.baseline else _name_of(roles.baseline) or "baseline"


def _name_of(column: Any) -> str:
    name = getattr(column, "name", column)
    return name if isinstance(name, str) else ""


def _checked(whole: Group) -> Group:
    rows, scored = whole["sizes"][0], whole.by_risk.total.rows
    if rows < FEWEST_ROWS:
        raise TablewrightError(
            f"{rows:.0f} rows have any weight, and no figure stands for under {FEWEST_ROWS}. Pass more."
        )
    if scored < rows:
        message = f"Rows that the model refuses are left out: {rows - scored:,.0f} of {rows:,.0f}."
        warnings.warn(f"{message} They still count for the drift of features.", stacklevel=5)
    return whole
