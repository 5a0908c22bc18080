"""A feature as a step function of its encoded value, so that cuts, special codes and labels share one search."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.targets.onnx.graph import Graph, Value, column
from tablewright.targets.onnx.lookups import Stack, bands, stack_of
from tablewright_runtime.arrays import Floats, Ints
from tablewright_runtime.features import Feature, segment_starts

_IDLE_ROUNDS_FOR_A_BAND = 16
_BYTE_ROUNDS = 8


@dataclass(frozen=True)
class Steps:
    """A value's step is the number of `starts` that it is at or above. The first is -inf, so step 0 is NaN."""

    starts: Floats
    bins: Ints  # a bin of each step

    @property
    def rounds(self) -> int:
        return len(self.starts).bit_length()


def steps_of(feature: Feature, uses: Iterable[NDArray[Any]] | None = None) -> Steps:
    """With `uses`, which are arrays over the bins, a step starts only where one of them changes."""
    starts = segment_starts(feature)
    bins = feature.bin(starts)
    needed = np.full(len(starts), uses is None)
    needed[0] = True
    for use in () if uses is None else uses:
        needed[1:] |= np.diff(use[bins]) != 0
    return Steps(starts[needed], feature.bin(np.append(np.nan, starts[needed])))


def find_steps(graph: Graph, by_feature: Value, n_features: int, steps: Mapping[int, Steps]) -> Stack:
    """The step of each of these columns as int32, by a binary search on all of them at once."""
    columns, each = list(steps), list(steps.values())
    groups = bands([search.rounds for search in each], _IDLE_ROUNDS_FOR_A_BAND)
    found = []
    for group in groups:
        values = graph.rows(by_feature, n_features, [columns[item] for item in group])
        rounds = each[group[0]].rounds
        starts = np.full((len(group), 2**rounds - 1), np.nan)  # nothing is at or above NaN
        for row, item in zip(starts, group, strict=True):
            row[: len(each[item].starts)] = each[item].starts
        dtype = np.uint8 if rounds <= _BYTE_ROUNDS else np.int32
        step = graph.cast(graph("GreaterOrEqual", values, column(starts[:, 2 ** (rounds - 1) - 1], np.float64)), dtype)
        for left in reversed(range(rounds - 1)):
            index = step if dtype == np.int32 else graph.cast(step, np.int32)
            middles = graph("GatherElements", starts[:, 2**left - 1 :: 2 ** (left + 1)], index, axis=1)
            step = graph("Add", graph("Add", step, step), graph.cast(graph("GreaterOrEqual", values, middles), dtype))
        found.append(step if dtype == np.int32 else graph.cast(step, np.int32))
    graph.note_width(8 * n_features)
    return stack_of(graph, found, groups)
