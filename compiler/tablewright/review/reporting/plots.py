"""Charts of an evaluation's tables."""

from collections.abc import Mapping, Sequence

import numpy as np

from tablewright.display.drawing import BLUE, GREY, ORANGE
from tablewright.display.text_tables import shortened
from tablewright.review.evaluation import Evaluation
from tablewright.review.evaluation.result import Row
from tablewright.review.plotting.chart import LIGHT_BLUE, Boxes, Chart, Line, Ruler, guide
from tablewright.review.plotting.terms import with_support
from tablewright.review.reporting.populations import Population
from tablewright_runtime.arrays import Floats

_MOST_TICKS = 24


def column(rows: Sequence[Row], name: str) -> Floats:
    return np.array([row[name] for row in rows], np.float64)


def outcome_name(figures: Evaluation) -> str:
    names = {"classes": "Accuracy", "binary": "Bad rate"}
    return names.get(figures.context.kind, "Rate per unit of exposure" if figures.context.has_exposure else "Mean")


def names_ruler(label: str, names: Sequence[str]) -> Ruler:
    every = -(-len(names) // _MOST_TICKS)
    ticks = [(place + 0.5, shortened(name, 18)) for place, name in enumerate(names)][::every]
    return Ruler(label, 0, len(names), ticks, slanted=(max(len(text) for _, text in ticks) + 1) * len(ticks) > 68)


def series(means: Mapping[str, tuple[Floats, str]], joined: Sequence[bool] | bool = True) -> list[Line]:
    """Dots in the middle of equally wide bands, and lines between those that are `joined`."""
    lines = []
    for name, (values, colour) in means.items():
        places = np.arange(0.5, len(values))
        lines += [
            Line(places, np.where(joined, values, np.nan), colour, name),
            Line(places, values, colour, style="dots"),
        ]
    return lines


def calibration_chart(judged: Sequence[Population]) -> Chart:
    lines = []
    for population, colour in _coloured(judged):
        deciles = population.figures.rows("calibration", group="all", by="decile")
        line = Line(column(deciles, "expected"), column(deciles, "actual"), colour)
        lines += [line._replace(name=population.name), line._replace(style="dots")]
    x = Ruler.spanning("Expected", np.concatenate([side for line in lines for side in (line.x, line.y)]))
    title = f"Calibration by decile: {outcome_name(judged[-1].figures).lower()}"
    return Chart(title, x, x._replace(label="Actual"), [guide([x.low, x.high], [x.low, x.high]), *lines])


def ranking_chart(judged: Sequence[Population]) -> Chart:
    lines = [guide([0, 1], [0, 1])]
    for population, colour in _coloured(judged):
        points = population.figures.rows("curve")
        x, y = (np.nan_to_num(column(points, name)) for name in ("others", "events"))
        lines.append(Line(x, y, colour, population.name))
    names = ("Share of goods declined", "Share of bads declined", "ROC curve")
    if judged[-1].figures.context.kind != "binary":
        names = ("Share of the population, highest prediction first", "Share of the outcome", "Lorenz curve")
    return Chart(names[2], share_ruler(names[0]), share_ruler(names[1]), lines)


def share_ruler(label: str) -> Ruler:
    return Ruler.spanning(label, np.array([0.04, 0.96]), ".0%")._replace(low=0, high=1)


def outcome_chart(population: Population, feature: str, is_ordered: bool) -> Chart:
    bands = population.figures.rows("calibration", by="band with tails", feature=feature)
    bands = bands or population.figures.rows("calibration", by="band", feature=feature)
    names, actual, expected = [band["band"] for band in bands], column(bands, "actual"), column(bands, "expected")
    joined = [is_ordered and not name.startswith(("missing", "code")) for name in names]
    y = Ruler.spanning(outcome_name(population.figures), np.append(actual, expected))
    places = np.arange(0.5, len(bands))
    low, high = (np.clip(expected + sign * column(bands, "chance"), y.low, y.high) for sign in (-1, 1))
    chance = Boxes(places - 0.2, places + 0.2, low, high, LIGHT_BLUE, "95% range of chance")
    y, bars = with_support(y, np.nan_to_num(column(bands, "share")), "rows")
    lines = series({"Actual": (actual, ORANGE), "Expected": (expected, BLUE)}, joined)
    return Chart(
        f"Actual against expected: {population.name.lower()}", names_ruler(feature, names), y, lines, [chance, bars]
    )


def group_chart(figures: Evaluation, measure: str, title: str, against: float | str) -> Chart | None:
    """One measure for each group, with its interval, against a fixed line or another measure."""
    groups = figures.groups[1:]
    value, low, high = np.array([figures.get(measure, group) for group in groups]).reshape(-1, 3).T
    if np.isnan(value).all():
        return None
    places, is_period = np.arange(0.5, len(groups)), figures.context.by_period
    if isinstance(against, str):
        others = np.array([figures.get(against, group).value for group in groups])
        guides = series({"Implied by the predictions": (others, GREY)}, is_period)
    else:
        others, guides = np.array([against]), [guide([0, len(groups)], [against] * 2)]
    reach = np.nanmedian(np.append(high - low, 0))  # a thin group's interval is cut off, or it would flatten the rest
    y = Ruler.spanning(title, np.concatenate([np.fmax(low, value - reach), np.fmin(high, value + reach), others]))
    intervals = Boxes(
        places - 0.15, places + 0.15, low.clip(y.low), high.clip(None, y.high), LIGHT_BLUE, "95% interval"
    )
    by = figures.context.by or ""
    return Chart(
        f"{title} by {by}",
        names_ruler(by, groups),
        y,
        [*guides, *series({"Measured": (value, BLUE)}, is_period)],
        [intervals],
    )


def _coloured(judged: Sequence[Population]) -> list[tuple[Population, str]]:
    return list(zip(reversed(judged), (BLUE, ORANGE, GREY), strict=False))[::-1]
