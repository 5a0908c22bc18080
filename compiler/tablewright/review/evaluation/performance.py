"""How well a group's predictions rank its outcomes, and how close they come."""

from collections.abc import Iterator

import numpy as np
from scipy.special import xlogy

from tablewright.review.evaluation.calibration import decile_sums
from tablewright.review.evaluation.result import Row
from tablewright.review.evaluation.scoring import Subject
from tablewright.review.evaluation.statistics import (
    Estimate,
    Ranked,
    band_starts,
    calibration_test,
    event_rate,
    level_of,
    mean,
    share,
)
from tablewright.review.evaluation.sums import Moments, band_sums
from tablewright.review.evaluation.tally import Group, Ladder
from tablewright_runtime.record import FEWEST_ROWS

_CURVE_POINTS = 50


def measures_of(subject: Subject, group: Group) -> dict[str, Estimate]:
    total, (rows, amount, amount_squares) = group.by_risk.total, group["sizes"]
    measures = {"rows": Estimate(rows), "rows_with_outcome": Estimate(float(total.judged_rows))}
    if group.is_judged:
        measures |= _ranking(subject, group) | _level(subject, group) | _losses(subject, group)
    if group.is_scored:
        measures["mean_prediction"] = Estimate(float(total.predicted / total.amount))
        if subject.model.card:
            measures["mean_points"] = Estimate(
                float(group.by_safety.scores @ group.by_safety.cells.amount / total.amount)
            )
    measures["unknown_share"] = share(group["unknown"][1], group["unknown"][2], amount, amount_squares)
    return measures


def gini_of(ladder: Ladder, is_class: bool) -> Estimate:
    """Amounts below zero have no Lorenz curve."""
    cells = ladder.cells
    if not is_class and (cells.actual < 0).any():
        return Estimate()
    return Ranked.of(cells.actual, cells.judged, is_class).auc(cells, is_class).times(2, -1)


def _ranking(subject: Subject, group: Group) -> dict[str, Estimate]:
    cells, total = group.by_risk.cells, group.by_risk.total
    if subject.kind == "classes":
        ginis = [gini_of(group.ladder(f"class {output}"), True) for output in range(subject.model.sums.n_outputs)]
        known = np.array([gini for gini in ginis if not np.isnan(gini.value)] or [Estimate()])
        # The classes' errors are correlated, and the mean of their intervals holds whatever that correlation is.
        gini = Estimate(*known.mean(axis=0).tolist())
        accuracy = event_rate(total)
        return {"gini": gini, "auc": gini.times(0.5, 0.5), "accuracy": accuracy}
    is_class = subject.kind == "binary"
    measures = {"gini": (gini := gini_of(group.by_risk, is_class))}
    if is_class:
        measures |= {"auc": gini.times(0.5, 0.5), "ks": Ranked.of(cells.actual, cells.judged, True).ks(cells)}
    if is_class or (cells.expected >= 0).all():
        measures["expected_gini"] = Estimate(2 * Ranked.of(cells.expected, cells.judged, is_class).area - 1)
    return measures


def _level(subject: Subject, group: Group) -> dict[str, Estimate]:
    total = group.by_risk.total
    level, expected = level_of(total, subject.kind), float(total.expected / total.judged)
    ratio = Estimate(*map(float, level[:3]))
    actual = Estimate(float(total.actual / total.judged), *sorted(ratio.times(expected)[1:]))
    if subject.kind in ("binary", "classes"):
        actual = event_rate(total)
    deciles = level_of(Moments.of(decile_sums(group.by_risk)), subject.kind)
    return {
        "actual": actual,
        "expected": Estimate(expected),
        "actual_over_expected": ratio,
        "calibration_p_value": Estimate(calibration_test(deciles)[2]),
    }


def _losses(subject: Subject, group: Group) -> dict[str, Estimate]:
    objective, losses, total = subject.objective, group.losses, group.by_risk.total
    if subject.kind == "classes" and objective.name != "softmax":
        return {}
    loss, squared = mean(losses.addends), float(losses.squared / total.judged)
    loss = loss._replace(low=max(loss.low, 0.0))
    explained = Estimate(float(1 - losses.addends[1] / _loss_of_best_constant(subject, group)))
    if objective.name in ("logistic", "softmax"):
        measures = {"deviance": loss.times(2), "log_loss": loss, "deviance_explained": explained}
    elif subject.kind == "amount":
        root = Estimate(*np.sqrt(loss).tolist())
        absolute = Estimate(float(losses.absolute / total.judged))
        measures = {"deviance": loss, "rmse": root, "r_squared": explained, "mean_absolute_error": absolute}
    else:
        measures = {"deviance": loss, "deviance_explained": explained}
    return measures | ({"brier_score": Estimate(squared)} if subject.kind == "binary" else {})


def _loss_of_best_constant(subject: Subject, group: Group) -> float:
    """A deviance is a Bregman divergence, so a constant's exceeds the best one's by what it loses at the mean."""
    objective, model, total = subject.objective, subject.model, group.by_risk.total
    if subject.kind == "classes":
        amounts = np.array([group.ladder(f"class {output}").total.actual for output in range(model.sums.n_outputs)])
        return float(-xlogy(amounts, amounts / amounts.sum()).sum())
    y = np.array([total.actual / total.judged])
    y = 1 - y if subject.bad_is_first else y
    at_mean = objective.losses(y, model.sums.intercept) - objective.losses(y, objective.best_constant(y))
    loss = float(group.losses.of_intercept - total.judged * at_mean[0])
    return loss if loss > 1e-9 * group.losses.of_intercept else np.nan


def curve_rows(subject: Subject, whole: Group) -> Iterator[Row]:
    """The ROC or Lorenz curve, through bands of rows, since the steps of the full curve are single rows."""
    ladder = whole.by_risk
    if subject.kind in ("binary", "rate") and whole.is_judged:
        starts = band_starts(ladder.cells.judged, ladder.cells.judged_rows, _CURVE_POINTS)
        bands = Moments.of(band_sums(ladder.sums, starts))
        others = bands.judged - bands.actual * (subject.kind == "binary")
        for across, up in zip(
            *(np.append(0, np.cumsum(part)) / part.sum() for part in (others, bands.actual)), strict=True
        ):
            yield {"others": across, "events": up}


def class_rows(subject: Subject, whole: Group) -> Iterator[Row]:
    if subject.kind != "classes" or not whole.is_judged:
        return
    for output, label in enumerate(subject.model.output_labels):
        ladder = whole.ladder(f"class {output}")
        total, level = ladder.total, level_of(ladder.total, "binary")
        figures = {"actual": total.actual / total.judged, "expected": total.expected / total.judged}
        figures |= {"actual_over_expected": level.ratio, "low": level.low, "high": level.high}
        # Kish's effective number, which is never above the count of rows.
        is_shown = total.actual**2 >= (FEWEST_ROWS - 1e-9) * total.actual_squares > 0
        yield {"class": label, **(figures | {"gini": gini_of(ladder, True).value} if is_shown else {})}
