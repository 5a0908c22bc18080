"""From sums to results: the link, the ranking of reasons, or the grade."""

from collections.abc import Sequence

from tablewright.targets.sql.dialect import Dialect
from tablewright.targets.sql.expressions import balanced_sum, call_on_all
from tablewright.targets.sql.steps import Step
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.links import EXP_LIMIT, Link
from tablewright_runtime.outputs import Grading, Ranking

_SQUARE_UNDERFLOWS = 1e-150
_LINE = "\n      "


def linked(link: Link, sums: Sequence[str], dialect: Dialect, steps: list[Step]) -> list[str]:
    """An expression for each sum on the response scale. Adds the steps that they need."""
    zero, one = dialect.double(0), dialect.double(1)

    def exp(power: str) -> str:
        return f"EXP({dialect.clamp.format(x=power, low=dialect.double(-EXP_LIMIT), high=dialect.double(EXP_LIMIT))})"

    if link == "softmax":
        odds = {f"_e{position}": exp(f"{raw} - _m1") for position, raw in enumerate(sums, 1)}
        steps += [
            Step("largest", "The largest raw score.", {"_m1": call_on_all(dialect.greatest, sums)}),
            Step("odds", "The odds of each class against the likeliest.", odds),
            Step("total", "The sum of the odds.", {"_m2": balanced_sum(list(odds), dialect.flat_sum, " + ")}),
        ]
        return [f"{name} / _m2" for name in odds]
    tiny = dialect.double(_SQUARE_UNDERFLOWS)
    formulas = {
        "identity": "{raw}",
        "logit": f"{one} / ({one} + {exp('-{raw}')})",
        "log": exp("{raw}"),
        "softplus": f"{dialect.greatest}({{raw}}, {zero}) + {dialect.ln}({one} + {exp('-ABS({raw})')})",
        "signed_square": f"CASE WHEN ABS({{raw}}) < {tiny} THEN {zero} ELSE {{raw}} * ABS({{raw}}) END",
        "step": f"CASE WHEN {{raw}} > 0 THEN {one} ELSE {zero} END",
    }
    return [formulas[link].format(raw=raw) for raw in sums]


def ranked(ranking: Ranking, sums: Sequence[str], dialect: Dialect, steps: list[Step], gate: str) -> list[str]:
    """An expression for each place. A round finds the best score that is left, and the first entry that has it.

    `gate` is empty, or multiplies a number by NULL in the rows that get no reasons.
    """
    scores, codes = sums[: len(sums) // 2], sums[len(sums) // 2 :]
    zero, places = dialect.double(0), []
    texts = _strings(ranking.texts, "reason", dialect)
    left = list(scores)
    for place in range(1, min(ranking.count, len(scores)) + 1):
        best, pick, code = f"largest_{place}", f"pick_{place}", f"code_{place}"
        has_best = [f"{score} = {best}" for score in scores]
        if place > 1:
            # An entry is still in the running if it comes after the last pick, by score and then by position.
            last, last_pick = f"largest_{place - 1}", f"pick_{place - 1}"
            open_ = [f"({s} < {last} OR {s} = {last} AND {last_pick} < {n})" for n, s in enumerate(scores, 1)]
            left = [f"{_LINE}CASE WHEN {test} THEN {s} ELSE {zero} END" for test, s in zip(open_, scores, strict=True)]
            has_best = [f"{test} AND ({best} < {last} OR {last_pick} < {n})" for n, test in enumerate(has_best, 1)]

        def first_best(results: Sequence[object], tests: Sequence[str] = has_best) -> str:
            arms = (f"{_LINE}WHEN {test} THEN {result}" for test, result in zip(tests, results, strict=True))
            return f"CASE{''.join(arms)} ELSE 0 END"

        picked = {pick: first_best(range(1, len(scores) + 1)), code: first_best(codes)}
        steps += [
            Step("shortfall", f"The shortfall in place {place}.", {best: call_on_all(dialect.greatest, left)}),
            Step("reason", f"The reason in place {place}. The earlier one wins a tie.", picked),
        ]
        arms = "".join(f"{_LINE}WHEN {code} = {number} THEN {text}" for number, text in enumerate(texts))
        text = f"CASE{arms} END"
        places.append(f"CASE WHEN {best}{gate} > 0 THEN {text} END")
    return places + [f"NULLIF({dialect.string('')}, {dialect.string('')})"] * (ranking.count - len(places))


def graded(grading: Grading, points: str, dialect: Dialect, gate: str) -> str:
    """The scale as people write it, from the best grade down. `gate` is that of `ranked`."""
    worst, *others = _strings(grading.texts, "grade", dialect)
    cuts = list(map(dialect.double, grading.cuts))
    arms = [f"{_LINE}WHEN {points}{gate} >= {cut} THEN {text}" for cut, text in zip(cuts, others, strict=True)]
    return f"CASE{''.join(reversed(arms))}{_LINE}WHEN {points}{gate} < {cuts[0]} THEN {worst} END"


def _strings(texts: Sequence[str], kind: str, dialect: Dialect) -> list[str]:
    if unwritable := [text for text in texts if not dialect.can_hold(text)]:
        raise TablewrightError(f"{dialect.title} cannot hold the NUL in the {kind} {unwritable[0]!r}. Reword it.")
    return list(map(dialect.string, texts))
