"""From a sum [outputs, N] to an output [N, ...]: the link, the ranking or the grade."""

from collections.abc import Callable

import numpy as np

from tablewright.targets.onnx.graph import Graph, Value, int64
from tablewright_runtime.links import EXP_LIMIT, Link
from tablewright_runtime.outputs import Output, Ranking

_ZERO, _ONE = np.array(0.0), np.array(1.0)


def _exp(graph: Graph, raw: Value) -> Value:
    return graph("Exp", graph("Clip", raw, np.array(-EXP_LIMIT), np.array(EXP_LIMIT)))


def _softmax(graph: Graph, raw: Value) -> Value:
    odds = _exp(graph, graph("Sub", raw, graph("ReduceMax", raw, int64([0]))))
    return graph("Div", odds, graph("ReduceSum", odds, int64([0])))


def _softplus(graph: Graph, raw: Value) -> Value:
    tail = graph("Log", graph("Add", _exp(graph, graph("Neg", graph("Abs", raw))), _ONE))
    return graph("Add", graph("Max", raw, _ZERO), tail)


# Sigmoid and Softmax are not used, since runtimes approximate them.
_LINKS: dict[Link, Callable[[Graph, Value], Value]] = {
    "identity": lambda graph, raw: raw,
    "logit": lambda graph, raw: graph("Reciprocal", graph("Add", _exp(graph, graph("Neg", raw)), _ONE)),
    "log": _exp,
    "softmax": _softmax,
    "softplus": _softplus,
    "signed_square": lambda graph, raw: graph("Mul", raw, graph("Abs", raw)),
    "step": lambda graph, raw: graph.cast(graph("Greater", raw, _ZERO), np.float64),
}


def finish(graph: Graph, output: Output, total: Value) -> Value:
    """Doubles [N, *output.shape]. A text is its position in `output.texts`, where one past the end is no text."""
    if output.ranking:
        return _rank(graph, output.ranking, total, output.sums.n_outputs // 2)
    if output.grading:
        reached = graph("GreaterOrEqual", total, np.array(output.grading.cuts)[:, None])
        return graph.reshape(graph("ReduceSum", graph.cast(reached, np.float64), int64([0])), -1)
    linked = _LINKS[output.link](graph, total)
    return graph.reshape(linked if output.sums.n_outputs == 1 else graph.transpose(linked), -1, *output.shape)


def unless_refused(graph: Graph, output: Output, result: Value, unknowns: Value) -> Value:
    """What `finish` gave, with NaN or no text in each row that has an unknown input."""
    refused = graph.reshape(graph("Greater", unknowns, _ZERO), -1, *[1] * len(output.shape))
    return graph("Where", refused, np.array(float(len(output.texts)) if output.is_text else np.nan), result)


def texts_of(graph: Graph, output: Output, positions: Value) -> Value:
    """ONNX has no NULL, so the empty string stands for it."""
    return graph("Gather", np.array([*output.texts, ""], dtype=object), graph.cast(positions, np.int64))


def _rank(graph: Graph, ranking: Ranking, total: Value, n_scores: int) -> Value:
    scores, texts = (graph.transpose(half) for half in graph.several("Split", 2, total, num_outputs=2))
    count, no_text = min(ranking.count, n_scores), np.array(float(len(ranking.texts)))
    best, places = graph.several("TopK", 2, scores, int64([count]))  # the standard puts the earlier first on a tie
    chosen = graph("Where", graph("Greater", best, _ZERO), graph("GatherElements", texts, places, axis=1), no_text)
    return graph("Pad", chosen, int64([0, 0, 0, ranking.count - count]), no_text) if count < ranking.count else chosen
