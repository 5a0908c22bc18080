"""The first screen: what is wrong, how good the model is, against what, and how stable."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tablewright.review.plotting.svg import Svg
from tablewright.review.reporting.champion import baseline_name
from tablewright.review.reporting.page import Cell, Section, Tone, count, fixed, percent, ranged
from tablewright.review.reporting.performance import measure_names
from tablewright.review.reporting.plots import group_chart
from tablewright.review.reporting.populations import Population
from tablewright.review.reporting.stability import largest_shifts

_MOST_ALERTS = 12


@dataclass(frozen=True)
class Tile:
    question: str
    anchor: str
    name: str
    figure: Cell
    note: str = ""


@dataclass(frozen=True)
class Overview:
    verdict: Cell
    problems: Sequence[str]
    more_problems: Sequence[str]
    tiles: Sequence[Tile]
    charts: Sequence[Svg]


def overview_of(populations: Sequence[Population], moved: Population | None, sections: Sequence[Section]) -> Overview:
    # Where the training rows were split by group, they say more than cross-validation does.
    alerting = [rows for rows in populations[:-1] if rows.figures.context.by] + list(populations[-1:])
    problems = [alert for population in alerting for alert in population.figures.alerts]
    for section in (section for section in sections if section.anchor in ("monotonicity", "verification")):
        problems += [f"{name}: {cell.text}." for name, cell in section.findings if cell.tone == "bad"]
    judged = next((population for population in populations[::-1] if population.has_target), None)
    tiles = [*_quality(judged), _comparison(populations), _stability(moved)] if populations else []
    charts = []
    if judged:
        gini = group_chart(judged.figures, "gini", "Gini", "expected_gini")
        charts = [gini, group_chart(judged.figures, "actual_over_expected", "Actual / expected", 1.0)]
    verdict = _verdict(populations, len(problems))
    return Overview(verdict, problems[:_MOST_ALERTS], problems[_MOST_ALERTS:], tiles, [Svg(c) for c in charts if c])


def _verdict(populations: Sequence[Population], n_problems: int) -> Cell:
    if n_problems:
        return Cell(f"{n_problems} alert{'s' * (n_problems > 1)}", "bad")
    if not populations:
        return Cell("No rows were given, so nothing was tested on data.", "caution")
    last = populations[-1]
    if last.role in ("training", "reference"):
        return Cell("No alerts, but these are the model's own rows. Only other rows can test it.", "caution")
    rows = f"{count(last.figures.get('rows').value)} {last.name.lower()}"
    return Cell(f"No alerts on {rows}{'' if last.has_target else ', whose outcomes are not known yet'}.", "good")


def _quality(judged: Population | None) -> list[Tile]:
    if judged is None:
        return [
            Tile("How good?", "performance", "Performance", Cell("Not measured", "plain"), "No outcomes were given")
        ]
    figures, tiles = judged.figures, []
    headline, name = next(iter(measure_names(judged.model, figures.context.kind).items()))
    for question, measure, title, shown in (
        ("How good?", headline, name, fixed(3)),
        ("How well calibrated?", "actual_over_expected", "Actual / expected", fixed(2)),
    ):
        note, tone = judged.name, None
        if flagged := [flag["group"] for flag in figures.rows("flags", measure=measure)]:
            whole = figures.get(measure).value
            worst = max(flagged, key=lambda group: abs(figures.get(measure, group).value - whole))
            note, tone = note + f"; {shown(figures.get(measure, worst).value)} in {worst}" * (worst != "all"), "bad"
        tiles.append(
            Tile(question, "performance", title, ranged(figures.get(measure), shown, "bad" if tone else None), note)
        )
    return tiles


def _comparison(populations: Sequence[Population]) -> Tile:
    """With the baseline or, without one, with a constant."""
    figures = next((rows for rows in populations if rows.figures.context.baseline), populations[-1]).figures
    for measure, better in (("gini", 1), ("deviance", -1)):
        if not np.isnan((difference := figures.get(f"{measure}_difference")).value):
            ends = better * np.array(difference[1:])
            tone: Tone | None = "good" if ends.min() > 0 else "bad" if ends.max() < 0 else None
            note = f"Against {baseline_name(figures)}" + ": no clear difference" * (tone is None)
            name = f"{measure.capitalize()}, less the baseline's"
            return Tile("Against what?", "baseline", name, ranged(difference, fixed(3, "+"), tone), note)
    if figures.context.baseline:
        return Tile("Against what?", "baseline", "Baseline", Cell("No outcomes", "plain"), baseline_name(figures))
    explained = figures.get("r_squared" if figures.context.kind == "amount" else "deviance_explained").value
    note = "Against a constant; no baseline was given"
    return Tile("Against what?", "performance", "Deviance explained", Cell(percent(explained)), note)


def _stability(moved: Population | None) -> Tile:
    if moved is None or not (shifts := largest_shifts(moved.figures)):
        return Tile("How stable?", "stability", "PSI", Cell("Not measured", "plain"), "That needs newer rows")
    psi, feature, group = shifts[0]
    is_flagged = moved.figures.is_flagged("psi") or moved.figures.is_flagged("unknown_share")
    note = ("The score" if feature is None else feature) + f", in {group}" * (group != "all")
    return Tile("How stable?", "stability", "Largest PSI", Cell(fixed(3)(psi), "bad" if is_flagged else None), note)
