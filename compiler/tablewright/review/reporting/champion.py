"""The section on the model against a baseline."""

import numpy as np

from tablewright.display.drawing import BLUE, GREY, ORANGE
from tablewright.review.evaluation import Evaluation
from tablewright.review.plotting.chart import Boxes, Chart, Ruler
from tablewright.review.plotting.svg import Svg
from tablewright.review.reporting.decisions import cutoff_words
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
from tablewright.review.reporting.plots import column, names_ruler, outcome_name, series
from tablewright.review.reporting.populations import Population


def baseline_name(figures: Evaluation) -> str:
    name = figures.context.baseline or ""
    return f"model {name[:12]}" if len(name) == len(figures.context.model) else f"the column {name!r}"


def baseline_section(population: Population | None) -> Section | None:
    if population is None or (figures := population.figures).context.baseline is None:
        return None
    rows: list[list[str | Cell]] = [
        [name, ranged(figures.get(f"baseline_{measure}"), number), ranged(difference, fixed(4, "+"))]
        for measure, name in (("gini", "Gini"), ("deviance", "Mean deviance"))
        if not np.isnan((difference := figures.get(f"{measure}_difference")).value)
    ]
    shared = count(figures.get("rows_with_baseline").value)
    about = f"The baseline is {baseline_name(figures)}. Both sides score {shared} rows."
    blocks: list[Block] = [Text(about + " The intervals of the differences are paired." * bool(rows))]
    blocks += [Table(["Measure", "Baseline", "This model, less the baseline"], rows)] * bool(rows)
    blocks.append(Charts([Svg(chart) for chart in (_double_lift(figures), _dislocation(figures)) if chart]))
    if swaps := figures.rows("swap_set"):
        rows = [
            [
                row["set"],
                count(row["rows"]),
                percent(row["share"]),
                ranged((row["bad_rate"], row["low"], row["high"]), percent),
            ]
            for row in swaps
        ]
        method = f"{cutoff_words(population)} decides for this model, and the baseline approves the same share. "
        method += "Rows that are swapped in are approved by this model alone."
        blocks.append(
            Section("swap-set", "Swap set", [Text(method), Table(["Rows that are", "Rows", "Share", "Bad rate"], rows)])
        )
    if figures.rows("caps"):
        blocks.append(_caps(figures))
    return Section("baseline", "Against the baseline", blocks, population.name)


def _double_lift(figures: Evaluation) -> Chart | None:
    if not (bands := figures.rows("double_lift")):
        return None
    sides = {"Baseline": ("baseline", GREY), "This model": ("expected", BLUE), "Actual": ("actual", ORANGE)}
    lines = series({name: (column(bands, side), colour) for name, (side, colour) in sides.items()})
    x = names_ruler(
        "This model's prediction over the baseline's, by decile", [fixed(2)(band["ratio"]) for band in bands]
    )
    return Chart(
        "Double lift", x, Ruler.spanning(outcome_name(figures), np.concatenate([line.y for line in lines])), lines
    )


def _dislocation(figures: Evaluation) -> Chart | None:
    if not (bands := figures.rows("dislocation", group="all")):
        return None
    shares, places = np.nan_to_num(column(bands, "share")), np.arange(len(bands), dtype=np.float64)
    x = names_ruler("Change from the baseline", [band["change"] for band in bands])
    y = Ruler.spanning("Share of the population", np.append(shares, 0), ".0%")._replace(low=0)
    return Chart("Dislocation", x, y, boxes=[Boxes(places + 0.1, places + 0.9, 0 * shares, shares, BLUE)])


def _caps(figures: Evaluation) -> Section:
    by_group = {group: caps for group in figures.groups if (caps := figures.rows("caps", group=group))}
    signed = fixed(1, "+", "%")
    rows: list[list[str | Cell]] = []
    for group, (free, *caps) in by_group.items():
        notes = (f"{percent(cap['share_capped_up'])} held down, {percent(cap['share_capped_down'])} up" for cap in caps)
        capped = (Cell(signed(cap["total_change"]), aside=note) for cap, note in zip(caps, notes, strict=True))
        rows.append([group, signed(free["total_change"]), *capped])
    header = [figures.context.by or "", "No cap", *(f"Cap of {100 * cap['cap']:g}%" for cap in by_group["all"][1:])]
    method = Text(
        "The change in the total, when each row's rise or fall is capped, and the share of rows that a cap holds."
    )
    return Section("caps", "The effect of caps", [method, Table(header, rows)])
