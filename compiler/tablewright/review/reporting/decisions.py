"""The sections on a card's points and reasons, on the cut-off and on how groups fare."""

import numpy as np

from tablewright.display.drawing import BLUE, GREY, ORANGE
from tablewright.review.evaluation import Evaluation
from tablewright.review.plotting.chart import Chart, Line, Ruler
from tablewright.review.plotting.svg import Svg
from tablewright.review.reporting.page import (
    Block,
    Cell,
    Charts,
    Section,
    Table,
    Text,
    Tone,
    count,
    fixed,
    number,
    percent,
    ranged,
)
from tablewright.review.reporting.performance import calibration_sections
from tablewright.review.reporting.plots import column, share_ruler
from tablewright.review.reporting.populations import Population
from tablewright_runtime.arrays import Floats
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS
from tablewright_runtime.summary import card_lines

_APPROVAL_RATES = np.array([0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.0])
_DRAWN_RATES, _LEADING_FEATURES = np.linspace(0.04, 1, 49), 3


def scorecard_section(model: Model, population: Population | None) -> Section | None:
    if model.card is None:
        return None
    scale = model.card.scale
    blocks: list[Block] = [Text(line) for line in card_lines(model.card)]
    finding = f"{scale.base_points:g} points at {scale.base_odds:g} to 1, PDO {scale.pdo:g}; bad is {scale.bad_class!r}"
    if population:
        blocks += calibration_sections(population, ["grade", "points"])
    if population and (reasons := population.figures.rows("reasons")):
        few = f"< {FEWEST_ROWS} rows"
        rows: list[list[str | Cell]] = [
            [r["reason"], percent(r["first"], few), Cell(percent(r["at_all"], few), bar=np.nan_to_num(r["at_all"]))]
            for r in reasons
        ]
        whose = "rows below the cut-off" if reasons[0]["rows"] < population.figures.get("rows").value else "rows"
        parts: list[Block] = [
            Text(f"Among {count(reasons[0]['rows'])} {whose}."),
            Table(["Reason", "Given first", "Given at all"], rows),
        ]
        blocks.append(Section("reasons", "Reason frequencies", parts, population.name))
    elif model.card.reasons:
        blocks.append(Table(["Reasons that can be given"], [[text] for text in model.card.reasons.texts]))
        blocks.append(Text(f"How often each is given is not measured: that needs {FEWEST_ROWS} declined rows or more."))
    return Section("scorecard", "Scorecard", blocks, findings=[("Scorecard", Cell(finding))])


def cutoff_section(population: Population | None) -> Section | None:
    if population is None or not (cutoffs := (figures := population.figures).rows("cutoffs")):
        return None
    rates, is_card = column(cutoffs, "approval_rate"), bool(population.model.card)
    chosen = _nearest(rates, _APPROVAL_RATES)
    names = {"approval_rate": "Approved", "bad_rate": "Bad rate of accepts", "expected_bad_rate": "Expected"}
    names = (
        names | {"bads_declined": "Bads declined"}
        if population.has_target
        else {k: names[k] for k in ("approval_rate", "expected_bad_rate")}
    )
    rows = [
        [f"{cutoffs[at]['cutoff']:.{5 if is_card else 3}g}", *(percent(cutoffs[at][name]) for name in names)]
        for at in chosen
    ]
    drawn = [cutoffs[at] for at in _nearest(rates, _DRAWN_RATES)]
    lines = [Line(column(drawn, "approval_rate"), column(drawn, "expected_bad_rate"), BLUE, "Expected")]
    lines += [Line(lines[0].x, column(drawn, "bad_rate"), ORANGE, "Actual")] * population.has_target
    y = Ruler.spanning("Bad rate of accepts", np.concatenate([[0], *(line.y for line in lines)]), ".1%")
    blocks: list[Block] = []
    findings = []
    if not figures.context.cutoff_is_assumed:
        approved, bads = figures.get("approval_rate").value, figures.get("bad_rate_of_accepts").value
        text = f"{cutoff_words(population)} approves {percent(approved)}"
        text += f", of whom {percent(bads)} are bad" * (not np.isnan(bads))
        text = text if figures.context.cutoff is not None else f"None meets the aim: {figures.context.cutoff_reason}"
        blocks, findings = [Text(f"{text}.")], [("Cut-off", Cell(text))]
        lines.append(Line(np.array([approved] * 2), np.array([y.low, y.high]), GREY, "The cut-off", "dashed"))
    table = Table(["Least points" if is_card else "Highest chance of bad", *names.values()], rows)
    blocks += [Charts([Svg(Chart("Approvals against bads", share_ruler("Approved"), y, lines))], beside=table)]
    return Section("cutoff", "Cut-off", blocks, population.name, findings)


def _nearest(rates: Floats, wanted: Floats) -> list[int]:
    """The cut-offs nearest to these approval rates, from the strictest."""
    return sorted(set(np.abs(rates[:, None] - wanted).argmin(axis=0).tolist()), reverse=True)


def cutoff_words(population: Population) -> str:
    context = population.figures.context
    if context.cutoff is None:
        return "A cut-off that approves nobody"
    size = f"{context.cutoff:.6g} points" if population.model.card else f"a {100 * context.cutoff:.3g}% chance of bad"
    return f"A cut-off at {size} ({'none was given: ' * context.cutoff_is_assumed}{context.cutoff_reason})"


def fairness_section(population: Population | None) -> Section | None:
    if population is None or not (groups := (figures := population.figures).rows("fairness")):
        return None
    is_binary, reference = figures.context.kind == "binary", groups[0]["reference_group"]
    rows: list[list[str | Cell]] = []
    for row in groups:
        rows.append([row["group"], (percent if is_binary else number)(row["mean_prediction"])])
        if is_binary:
            impact = row["adverse_impact_ratio"], row["low"], row["high"]
            tone: Tone | None = "bad" if figures.is_flagged("adverse_impact_ratio", row["group"]) else None
            rows[-1] += [
                percent(row["approval_rate"]),
                "1" if row["group"] == reference else ranged(impact, fixed(2), tone),
            ]
        else:
            rows[-1].append(fixed(2)(row["prediction_ratio"]))
        rows[-1] += [fixed(2)(row["actual_over_expected"]), fixed(3)(row["gini"])]
    middle = ["Approved", "Adverse impact ratio"] if is_binary else [f"Over that of {reference}"]
    header = [figures.context.by or "", "Mean prediction", *middle, "Actual / expected", "Gini"]
    about = f"Each group is compared with {reference}." + f" {cutoff_words(population)} decides approval." * is_binary
    blocks: list[Block] = [Text(about), Table(header, rows), *_gaps(figures, bool(population.model.card))]
    findings = []
    if is_binary:
        ratio, lowest = min((np.nan_to_num(row["adverse_impact_ratio"], nan=1), row["group"]) for row in groups)
        text = f"The lowest adverse impact ratio against {reference} is {ratio:.2f}, for {lowest}"
        findings = [("Groups", Cell(text))]
    return Section("fairness", "Fairness", blocks, population.name, findings)


def _gaps(figures: Evaluation, is_card: bool) -> list[Block]:
    unit, shown, rows = "points" if is_card else "gap", fixed(1 if is_card else 3, "+"), []
    for group in figures.groups[1:]:
        if gaps := figures.rows("gaps", group=group):
            leaders = ", ".join(f"{gap['feature']} ({shown(gap[unit])})" for gap in gaps[:_LEADING_FEATURES])
            rows.append([group, leaders, shown(float(column(gaps, unit).sum()))])
    method = Text("The gap in the mean score, and the features whose exact contributions account for most of it.")
    header = [figures.context.by or "", "Leading features", f"Gap in {'points' if is_card else 'raw score'}"]
    return [method, Table(header, rows, 2)] if rows else []
