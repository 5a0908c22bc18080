"""The sections on performance and calibration, over all rows and by group."""

from collections.abc import Sequence

import numpy as np

from tablewright.data.objectives import objective_of
from tablewright.review.evaluation import Evaluation
from tablewright.review.plotting.svg import Svg
from tablewright.review.reporting.page import (
    Block,
    Cell,
    Charts,
    Section,
    Table,
    Text,
    count,
    fixed,
    number,
    percent,
    ranged,
)
from tablewright.review.reporting.plots import calibration_chart, group_chart, ranking_chart
from tablewright.review.reporting.populations import Population
from tablewright.review.reporting.stability import psi_cell
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS

_BAND_SETS = {"decile": "Decile, lowest prediction first", "grade": "Grade", "points": "Points"}
_SIGNIFICANT = 0.01


def measure_names(model: Model, kind: str) -> dict[str, str]:
    """Those that the report shows, with the headline first."""
    means = {"actual": "Mean actual", "expected": "Mean expected", "actual_over_expected": "Actual / expected"}
    losses = {"log_loss": "Log loss", "deviance_explained": "Deviance explained"}
    if kind == "classes":
        ranking = {"accuracy": "Accuracy", "auc": "Mean AUC, each class against the rest"}
        return ranking | losses | {"expected": "Mean chance given to the likeliest class"}
    if kind == "binary":
        return {"gini": "Gini", "auc": "AUC", "ks": "KS"} | losses | {"brier_score": "Brier score"} | means
    if kind == "rate":
        deviance = f"Mean {objective_of(model).name.replace('p', 'P').replace('tw', 'Tw')} deviance"
        return {
            "gini": "Gini of the Lorenz curve",
            "deviance": deviance,
            "deviance_explained": "Deviance explained",
        } | means
    return {
        "r_squared": "R squared",
        "rmse": "Root mean squared error",
        "mean_absolute_error": "Mean absolute error",
    } | means


def performance_section(judged: Sequence[Population]) -> Section:
    if not judged:
        needs = Text(f"Not measured: that needs {FEWEST_ROWS} rows or more, with their target.")
        return Section(
            "performance", "Performance", [needs], findings=[("Performance", Cell("Not measured", "caution"))]
        )
    best, kind = judged[-1], judged[-1].figures.context.kind
    names = measure_names(best.model, kind)
    blocks: list[Block] = []
    if not best.is_independent:
        blocks.append(Text(f"No figure here is known to be from held-out rows. {best.meaning}", "caution"))
    elif best.role == "cross_validated":
        blocks.append(Text(best.meaning, "plain"))
    rows: list[list[str | Cell]] = [[name] for name in ("Rows", *names.values())]
    for population in judged:
        rows[0] += [count(population.figures.get("rows_with_outcome").value), ""]
        for row, measure in zip(rows[1:], names, strict=True):
            cell = ranged(population.figures.get(measure), number)
            row += [cell.text, Cell("", aside=cell.aside)]
    blocks.append(
        Table(["Measure", *(name for population in judged for name in (population.name, "95% interval"))], rows)
    )
    charts = [calibration_chart(judged), *([ranking_chart(judged)] if kind in ("binary", "rate") else [])]
    blocks += [Charts([Svg(chart) for chart in charts]), *calibration_sections(best, ["decile"])]
    if kind == "classes":
        blocks.append(_by_class(best))
    shown = list(names.items())[:2]
    headline = ", ".join(f"{name.split(',')[0]} {number(best.figures.get(key).value)}" for key, name in shown)
    finding = Cell(f"{headline}, on {best.name.lower()}", None if best.is_independent else "caution")
    return Section("performance", "Performance", blocks, findings=[("Performance", finding)])


def calibration_sections(population: Population, band_sets: Sequence[str]) -> list[Section]:
    figures, sections = population.figures, []
    mean = percent if figures.context.kind in ("binary", "classes") else number
    for by in band_sets:
        rows: list[list[str | Cell]] = []
        for band in figures.rows("calibration", group="all", by=by):
            ratio = ranged((band["actual_over_expected"], band["low"], band["high"]), fixed(2))
            test = Cell(p_value(band["p_value"]), "caution" if band["p_value"] < _SIGNIFICANT else None)
            rows.append([band["band"], count(band["rows"]), percent(band["share"]), mean(band["expected"])])
            rows[-1] += [mean(band["actual"]), ratio, test] * population.has_target
        if rows:
            header = [_BAND_SETS[by], "Rows", "Share", "Expected", "Actual", "Actual / expected", "p-value"]
            blocks: list[Block] = [Table(header[: len(rows[0])], rows), *calibration_test(figures, by=by)]
            sections.append(Section(f"by-{by}", f"Actual against expected by {by}", blocks, population.name))
    return sections


def calibration_test(figures: Evaluation, **which: str) -> list[Text]:
    return [
        Text(
            f"Hosmer-Lemeshow test: chi-squared {fixed(1)(test['chi_squared'])} on {test['bands']} bands, "
            f"p-value {p_value(test['p_value'])}.",
            "aside",
        )
        for test in figures.rows("calibration_tests", group="all", **which)
    ]


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else fixed(3)(value)


def groups_section(population: Population | None) -> Section | None:
    if population is None or len((figures := population.figures).groups) < 2:
        return None
    headline, name = next(iter(measure_names(population.model, figures.context.kind).items()))
    columns = {"Rows": "rows", "With an outcome": "rows_with_outcome", name.split(" of ")[0]: headline}
    columns |= {"Actual / expected": "actual_over_expected", "Score PSI": "psi", "Unknown inputs": "unknown_share"}
    if figures.get("rows_with_outcome").value == figures.get("rows").value:
        del columns["With an outcome"]
    columns |= {"Approved": "approval_rate", "Gini less the baseline's": "gini_difference"}
    known = {
        title: m
        for title, m in columns.items()
        if any(figures.get(m, group).value >= -np.inf for group in figures.groups)
    }
    rows: list[list[str | Cell]] = [
        [group, *(_group_cell(figures, measure, group) for measure in known.values())]
        for group in (*figures.groups[1:], "all")
    ]
    by = figures.context.by or ""
    charts = [
        Svg(chart) for chart in [group_chart(figures, "psi", "Score PSI", 0.1)] if chart and figures.context.by_period
    ]
    return Section("groups", f"By {by}", [Table([by, *known], rows), Charts(charts)], population.name)


def _group_cell(figures: Evaluation, measure: str, group: str) -> str | Cell:
    estimate = figures.get(measure, group)
    if measure.startswith("rows"):
        return count(estimate.value)
    if measure == "psi":
        return psi_cell(figures, None, group, estimate.value)
    if measure in ("unknown_share", "approval_rate"):
        return Cell(percent(estimate.value), "bad" if figures.is_flagged(measure, group) else None)
    is_off = figures.is_flagged(measure, group)
    return ranged(estimate, fixed(2 if measure == "actual_over_expected" else 3), "bad" if is_off else None)


def _by_class(population: Population) -> Section:
    rows: list[list[str | Cell]] = [
        [
            row["class"],
            percent(row["expected"]),
            percent(row["actual"]),
            ranged((row["actual_over_expected"], row["low"], row["high"]), fixed(2)),
            fixed(3)(row["gini"]),
        ]
        for row in population.figures.rows("classes")
    ]
    table = Table(["Class", "Expected", "Actual", "Actual / expected", "Gini"], rows)
    return Section("by-class", "By class", [table], population.name)
