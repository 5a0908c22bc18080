"""How groups fare against a reference group, and which features account for the gaps."""

from collections.abc import Mapping, Sequence

import numpy as np

from tablewright.review.evaluation.cutoffs import Decision, decision_measures
from tablewright.review.evaluation.result import Row
from tablewright.review.evaluation.scoring import Subject
from tablewright.review.evaluation.statistics import Estimate
from tablewright.review.evaluation.tally import Group
from tablewright_runtime.errors import TablewrightError, suggest

_SHARED = ("rows", "mean_prediction", "mean_points", "actual_over_expected", "gini")


def fairness_rows(
    subject: Subject,
    groups: Sequence[Group],
    measures: Mapping[str, Mapping[str, Estimate]],
    decision: Decision | None,
    reference_group: object,
) -> tuple[list[Row], list[Row]]:
    """A row for each group, and one for each group and feature. The reference group is by default the largest."""
    by_name = {group.name: group for group in groups if group.is_scored}
    if not by_name:
        return [], []
    reference = max(by_name, key=lambda name: by_name[name]["sizes"][1])
    if reference_group is not None:
        reference = f"{reference_group:.15g}" if isinstance(reference_group, float) else str(reference_group)
        if reference not in by_name:
            raise TablewrightError(f"There is no group {reference!r} to compare with. {suggest(reference, by_name)}")
    rates = {name: decision_measures(group, decision)["approval_rate"] for name, group in by_name.items() if decision}
    rows: list[Row] = []
    for name, group in by_name.items():
        row: Row = {"group": name, "reference_group": reference}
        row |= {measure: measures[name].get(measure, Estimate()).value for measure in _SHARED}
        row["prediction_ratio"] = np.divide(row["mean_prediction"], measures[reference]["mean_prediction"].value)
        if rates:
            ratio = _ratio(rates[name], group, rates[reference], by_name[reference])
            row["approval_rate"] = rates[name].value
            row |= dict(zip(("adverse_impact_ratio", "low", "high"), ratio, strict=True))
        rows.append(row)
    return rows, _gap_rows(subject, by_name, reference)


def _ratio(rate: Estimate, group: Group, base: Estimate, reference: Group) -> Estimate:
    """With Donner and Zou's interval (MOVER) from the two of Wilson, which holds at a rate of zero too."""
    if not base.value > 0:
        return Estimate()
    if group is reference:
        return Estimate(1.0, 1.0, 1.0)
    product = rate.value * base.value
    low_terms = rate.low * (2 * rate.value - rate.low), base.high * (2 * base.value - base.high)
    high_terms = rate.high * (2 * rate.value - rate.high), base.low * (2 * base.value - base.low)
    low = low_terms[0] / (product + np.sqrt(max(product**2 - np.prod(low_terms), 0))) if product else 0.0
    high = (product + np.sqrt(max(product**2 - np.prod(high_terms), 0))) / high_terms[1]
    return Estimate(rate.value / base.value, float(low), float(high))


def _gap_rows(subject: Subject, by_name: Mapping[str, Group], reference: str) -> list[Row]:
    """Contributions add up to the raw score, so their gaps add up to the gap in its mean."""
    model, rows = subject.model, list[Row]()
    if "contributions" not in by_name[reference].sums:
        return rows
    means = {name: group["contributions"] / group.by_risk.total.amount for name, group in by_name.items()}
    scale = model.card and model.card.scale
    for name in (name for name in by_name if name != reference):
        gaps = means[name] - means[reference]
        for column in np.argsort(-np.abs(gaps), kind="stable").tolist():
            row: Row = {"group": name, "feature": model.feature_names[column], "gap": gaps[column]}
            if scale:
                row["points"] = gaps[column] * scale.slope
            rows.append(row | {"share_of_gap": gaps[column] / gaps.sum()})
    return rows
