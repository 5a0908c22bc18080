"""The section on performance and calibration."""

from collections.abc import Sequence

import numpy as np

from tablewright.display.drawing import BLUE, GREY, ORANGE
from tablewright.review.plotting.chart import Chart, Line, Ruler, guide
from tablewright.review.plotting.svg import Svg
from tablewright.review.reporting.measures import Outcomes, class_separation, is_classifier, measures_of
from tablewright.review.reporting.page import NO_FIGURE, Block, Cell, Charts, Section, Table, Text, number, percent
from tablewright.review.reporting.populations import Population
from tablewright_runtime.record import FEWEST_ROWS

_CURVE_POINTS = 50


def performance_section(judged: Sequence[Population]) -> Section:
    if not judged:
        needs = f"Not measured: that needs {FEWEST_ROWS} rows or more, with their target."
        return Section(
            "performance", "Performance", [Text(needs)], findings=[("Performance", Cell("Not measured", "caution"))]
        )
    best, measures = judged[-1], [measures_of(population) for population in judged]
    blocks: list[Block] = []
    if best.role != "held_out":
        blocks.append(Text(f"No figure here is known to be from held-out rows. {best.meaning}", "caution"))
    rows = [[name, *(number(own[name]) for own in measures)] for name in measures[0]]
    rows.insert(0, ["Rows", *(f"{len(population.sample):,}" for population in judged)])
    blocks.append(Table(["Measure", *(population.name for population in judged)], rows))
    charts = [_calibration_chart(judged)]
    model = best.model
    if model.sums.n_outputs == 1 and (is_classifier(model) or model.link == "log"):
        charts.append(_ranking_chart(judged))
    blocks += [Charts([Svg(chart) for chart in charts]), _by_prediction(best)]
    if model.sums.n_outputs > 1:
        blocks.append(_by_class(best))
    headline = ", ".join(f"{name.split(',')[0]} {number(value)}" for name, value in list(measures[-1].items())[:2])
    finding = Cell(f"{headline}, on {best.name.lower()}", None if best.role == "held_out" else "caution")
    return Section("performance", "Performance", blocks, findings=[("Performance", finding)])


def outcome_name(population: Population) -> str:
    model = population.model
    if model.sums.n_outputs > 1:
        return "Accuracy"
    if is_classifier(model):
        return f"Rate of class {model.record.classes[1]}" if model.record.classes else "Rate"
    return "Mean" if population.sample.exposure is None else "Rate per unit of exposure"


def _coloured(judged: Sequence[Population]) -> list[tuple[Population, str]]:
    return list(zip(reversed(judged), (BLUE, ORANGE, GREY), strict=False))[::-1]


def _calibration_chart(judged: Sequence[Population]) -> Chart:
    lines = []
    for population, colour in _coloured(judged):
        groups = Outcomes.of(population).by_prediction(10)
        line = Line(groups.expected, groups.actual, colour)
        lines += [line._replace(name=population.name), line._replace(style="dots")]
    x = Ruler.spanning("Expected", np.concatenate([own for line in lines for own in (line.x, line.y)]))
    name = outcome_name(judged[-1])
    title = f"Calibration: {name[0].lower()}{name[1:]}"
    return Chart(title, x, x._replace(label="Actual"), [guide([x.low, x.high], [x.low, x.high]), *lines])


def _ranking_chart(judged: Sequence[Population]) -> Chart:
    """Drawn through groups of rows, since the steps of the full curve are single rows."""
    classifies, lines = is_classifier(judged[0].model), [guide([0, 1], [0, 1])]
    for population, colour in _coloured(judged):
        groups = Outcomes.of(population).by_prediction(_CURVE_POINTS)
        events = groups.shares * groups.actual
        sides = (groups.shares - events, events) if classifies else (groups.shares, events)
        x, y = (np.append(0, np.cumsum(own[::-1])) / (own.sum() or np.inf) for own in sides)
        lines.append(Line(x, y, colour, population.name))
    names = ("Share of the rest caught", "Share of events caught", "ROC curve")
    if not classifies:
        names = ("Share of the population, highest prediction first", "Share of the outcome", "Lorenz curve")
    across, up = (Ruler.spanning(name, np.array([0.04, 0.96]), ".0%")._replace(low=0, high=1) for name in names[:2])
    return Chart(names[2], across, up, lines)


def _by_prediction(population: Population) -> Section:
    groups = Outcomes.of(population).by_prediction(10)
    rows = [
        [str(rank), f"{count:,}", percent(share), number(expected), number(actual), _ratio(actual, expected)]
        for rank, (count, share, actual, expected, _) in enumerate(zip(*groups, strict=True), 1)
    ]
    table = Table(["Group, lowest prediction first", "Rows", "Share", "Expected", "Actual", "Actual / expected"], rows)
    return Section("by-prediction", "Actual against expected", [table], population.name)


def _by_class(population: Population) -> Section:
    sample, rows = population.sample, []
    for output, label in enumerate(population.model.output_labels):
        hits = sample.y == output
        actual, expected = (
            np.average(own, weights=sample.weights) for own in (hits, population.predictions[:, output])
        )
        figures = [f"{hits.sum():,}", percent(expected), percent(actual), _ratio(actual, expected)]
        figures.append(number(class_separation(population, output)[0]))
        rows.append([label, *(figures if hits.sum() >= FEWEST_ROWS else [f"< {FEWEST_ROWS}", *[NO_FIGURE] * 4])])
    table = Table(["Class", "Rows", "Expected", "Actual", "Actual / expected", "AUC"], rows)
    return Section("by-class", "By class", [table], population.name)


def _ratio(actual: float, expected: float) -> str:
    return f"{actual / expected:.2f}" if expected > 0 and actual >= 0 else NO_FIGURE
