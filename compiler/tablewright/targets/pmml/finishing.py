"""From an output's totals to its results: the link, the ranking or the grade."""

from collections.abc import Callable

from tablewright.targets.pmml.elements import Expression, Fields, apply, graded, variadic
from tablewright_runtime.links import EXP_LIMIT, Link
from tablewright_runtime.outputs import Output, Ranking


def _exp(x: Expression) -> Expression:
    return apply("exp", apply("min", apply("max", x, -EXP_LIMIT), EXP_LIMIT))


_LINKS: dict[Link, Callable[[str], Expression]] = {
    "identity": lambda x: x,
    "logit": lambda x: apply("/", 1.0, apply("+", 1.0, _exp(apply("-", 0.0, x)))),
    "log": _exp,
    "softplus": lambda x: apply("+", apply("max", x, 0.0), apply("ln1p", _exp(apply("-", 0.0, apply("abs", x))))),
    "signed_square": lambda x: apply("*", x, apply("abs", x)),
    "step": lambda x: apply("if", apply("greaterThan", x, 0.0), 1.0, 0.0),
}


def results_of(output: Output, totals: list[str], fields: Fields) -> list[Expression]:
    """One for each of the output's columns."""
    if output.ranking:
        return _ranked(output.ranking, totals, fields)
    if output.grading:
        return [graded(totals[0], [None, *output.grading.cuts, None], output.grading.texts)]
    if output.link != "softmax":
        return list(map(_LINKS[output.link], totals))
    top = fields.add("top score", variadic("max", totals))
    odds = [fields.add(f"odds {number}", _exp(apply("-", total, top))) for number, total in enumerate(totals)]
    all_odds = fields.add("all odds", variadic("sum", odds))
    return [apply("/", part, all_odds) for part in odds]


def _ranked(ranking: Ranking, totals: list[str], fields: Fields) -> list[Expression]:
    """A score's place is the count of those that come before it."""
    scores, numbers = totals[: len(totals) // 2], totals[len(totals) // 2 :]
    places = []
    for position, score in enumerate(scores):
        before = [
            apply("if", apply("greaterOrEqual" if other < position else "greaterThan", rival, score), 1.0, 0.0)
            for other, rival in enumerate(scores)
            if other != position
        ]
        place = apply("if", apply("greaterThan", score, 0.0), variadic("sum", [1.0, *before]), 0.0)
        places.append(fields.add(f"place of score {position}", place))
    results: list[Expression] = []
    for rank in range(1, ranking.count + 1):
        offers = [apply("if", apply("equal", p, float(rank)), n, -1.0) for p, n in zip(places, numbers, strict=True)]
        number = fields.add(f"text at rank {rank}", variadic("max", offers))
        results.append(graded(number, range(len(ranking.texts) + 1), ranking.texts))
    return results
