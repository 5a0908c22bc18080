"""`tablewright scorecard`."""

from typing import Annotated

from typer import Option, echo

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.model_options import Unknowns
from tablewright.cli.options import DataOption, ModelArgument, ModelOutput, Reading, ReasonCodes, Roles, Weight
from tablewright.cli.values import assignments
from tablewright_runtime.files import check_not_input


def scorecard(
    model_path: ModelArgument,
    *,
    output: ModelOutput,
    data: DataOption = None,
    pdo: Annotated[float | None, Option(metavar="X", help="Points to double the odds; by default, 20.")] = None,
    base_points: Annotated[float | None, Option(metavar="X", help="Points at the base odds; by default, 600.")] = None,
    base_odds: Annotated[float | None, Option(metavar="X", help="Goods for each bad; by default, 50.")] = None,
    bad_class: Annotated[str | None, Option(metavar="CLASS", help="By default, the positive class.")] = None,
    integer: Annotated[bool | None, Option("--integer/--no-integer", help="Round each cell to whole points.")] = None,
    cutoff: Annotated[float | None, Option(metavar="POINTS", help="The least points that are accepted.")] = None,
    grade: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=LIMIT", help="A rating grade and its least points or highest P(bad); NAME= for the worst."
        ),
    ] = None,
    baseline: Annotated[str | None, Option(metavar="NAME", help="For reasons: mean (default), cutoff or max.")] = None,
    window: Annotated[
        float | None, Option(metavar="POINTS", help="How far above the cut-off that baseline reaches; by default, PDO.")
    ] = None,
    reason_codes: ReasonCodes = None,
    n_reasons: Annotated[int | None, Option(metavar="N", help="Reasons for each row; by default, 4.")] = None,
    min_shortfall: Annotated[
        float | None, Option(metavar="POINTS", help="The least shortfall that is a reason; by default, any.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Refuse a card in which a feature has no reason code.")] = False,
    lift: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A monotone constraint that rounding may break.")
    ] = None,
    weight: Weight = None,
    unknowns: Unknowns,
    reading: Reading,
) -> None:
    """Scale a binary model to points, with reason codes. A card keeps all that is not stated again."""
    from tablewright_runtime.summary import card_lines, unknown_rule_line

    check_not_input([output], [model_path, data, reason_codes])
    model = tw.load(model_path)
    applicants = Roles(weight=weight).arguments(data, reading, model)
    scale = given(pdo=pdo, base_points=base_points, base_odds=base_odds, bad_class=bad_class, cutoff=cutoff)
    scale |= given(grades=assignments("--grade", grade, lambda text: float(text) if text.strip() else None, "A=640"))
    reasons = given(baseline=baseline, window=window, reason_codes=reason_codes, n_reasons=n_reasons)
    reasons |= given(min_shortfall=min_shortfall, strict=strict)
    card = tw.scorecard(model, integer=integer, lift=lift or (), **applicants, **scale, **reasons, **unknowns.options())
    card.save(output)
    assert card.card
    echo("\n".join(filter(None, [*card_lines(card.card), unknown_rule_line(card.record), f"Wrote {output}."])))
