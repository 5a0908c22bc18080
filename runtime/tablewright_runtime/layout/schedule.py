"""Puts a circuit's gates in order, and gives each a plane to write.

All of a large circuit's planes would overflow the cache and the C's stack. So the signals that most look-ups need are
kept, the others are worked out again by each look-up that needs them, and a plane is reused after its last reader.
"""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from tablewright_runtime.arrays import Ints, Mask
from tablewright_runtime.jit import bare_kernel
from tablewright_runtime.layout.circuit import Circuit

_PLANE_BUDGET = 1100  # 70 KB
_FEWEST_KEPT = 200
_WORTH_MORE_PLANES = 0.5  # of the gates. The C may have to halve its block for them
_GATES_APART = 48  # a gate that reads a plane which was just written takes twice as long


class Schedule(NamedTuple):
    gates: Ints  # [gates, 4] of planes: target, test, off, on
    gate_ends: Ints  # for each group of outputs
    outputs: list[int]  # the plane that holds each, once its group's gates have run
    n_planes: int


def schedule(circuit: Circuit, groups: Sequence[Sequence[int]]) -> Schedule:
    operands = np.zeros((circuit.n_inputs + len(circuit.gates), 3), np.int32)
    operands[circuit.n_inputs :] = np.fromiter(chain(*circuit.gates), np.int32).reshape(-1, 3)
    outputs, starts = np.fromiter(chain(*groups), np.int32), np.array([0, *accumulate(map(len, groups))], np.int32)
    # The high bits of a feature with few bins are never read.
    spare = np.setdiff1d(np.arange(2, circuit.n_inputs), np.fromiter(chain(*circuit.bits.values()), np.intp))

    def scheduled(kept: Mask, n_gates: int) -> tuple[Schedule, Ints]:
        order, turns, ends = np.empty(n_gates, np.int32), np.empty(n_gates, np.int32), np.zeros(len(starts), np.int32)
        held_until, turn_of, uses, stack = np.zeros((4, len(operands)), np.int32)
        held_until[: circuit.n_inputs] = len(groups)
        _order_gates(operands, outputs, starts, kept, held_until, turn_of, stack, order, turns, ends, uses)
        if ends[-1] > n_gates:
            return scheduled(kept, ends[-1])
        order = order[np.argsort(turns[: ends[-1]], kind="stable")]

        planes = np.arange(len(operands), dtype=np.int32)
        free = np.concatenate([planes[circuit.n_inputs :][::-1], spare], dtype=np.int32)
        planes[circuit.n_inputs :] = -1
        gates, placed = np.empty((len(order), 4), np.int32), np.empty_like(outputs)
        _assign_planes(operands, outputs, starts, order, ends, planes, free, gates, placed)
        return Schedule(gates, ends[1:], placed.tolist(), max(circuit.n_inputs, int(gates.max(initial=0)) + 1)), uses

    least, uses = scheduled(np.zeros(len(operands), np.bool_), 0)
    rank, n_kept = np.argsort(np.argsort(-uses, kind="stable")), max(_PLANE_BUDGET - least.n_planes, _FEWEST_KEPT)
    best, _ = scheduled(rank < n_kept, len(least.gates))
    if n_kept < len(circuit.gates):
        # With many features, the budget holds too few of the parts of their comparisons.
        roomier, _ = scheduled(rank < n_kept + 3 * circuit.n_inputs, len(least.gates))
        return roomier if len(roomier.gates) < _WORTH_MORE_PLANES * len(best.gates) else best
    return best


@bare_kernel
def _order_gates(
    operands: Ints,
    outputs: Ints,
    starts: Ints,
    kept: Mask,
    held_until: Ints,
    turn_of: Ints,
    stack: Ints,
    order: Ints,
    turns: Ints,
    ends: Ints,
    uses: Ints,
) -> None:
    """Depth first, so that few signals wait for a reader. A gate's turn then puts it well after its operands.

    With too little room in `order`, it only counts.
    """
    count = last_turn = 0
    for group in range(len(starts) - 1):
        turn = last_turn
        for output in range(starts[group], starts[group + 1]):
            top, stack[0] = 0, outputs[output]
            while top >= 0 and held_until[stack[top]] <= group:
                signal, operand = stack[top], 2
                while operand >= 0 and held_until[operands[signal, operand]] > group:
                    operand -= 1
                if operand >= 0:
                    top += 1
                    stack[top] = operands[signal, operand]
                    continue
                turn_of[signal] = turn = turn + 1
                for operand in range(3):
                    turn_of[signal] = max(turn_of[signal], turn_of[operands[signal, operand]] + _GATES_APART)
                last_turn = max(last_turn, turn_of[signal])
                if count < len(order):
                    order[count], turns[count] = signal, turn_of[signal]
                held_until[signal] = len(starts) if kept[signal] else group + 1
                uses[signal] += 1
                count, top = count + 1, top - 1
        ends[group + 1] = count


@bare_kernel
def _assign_planes(
    operands: Ints,
    outputs: Ints,
    starts: Ints,
    order: Ints,
    ends: Ints,
    planes: Ints,
    free: Ints,
    gates: Ints,
    placed: Ints,
) -> None:
    """Linear scan, backwards: a signal takes a plane at its last reader, and gives it up at its gate."""
    n_free = len(free)
    for group in range(len(starts) - 2, -1, -1):
        for output in range(starts[group], starts[group + 1]):
            if planes[outputs[output]] < 0:
                n_free -= 1
                planes[outputs[output]] = free[n_free]
            placed[output] = planes[outputs[output]]
        for gate in range(ends[group + 1] - 1, ends[group] - 1, -1):
            gates[gate, 0] = free[n_free] = planes[order[gate]]
            planes[order[gate]] = -1
            n_free += 1
            for operand in range(3):
                signal = operands[order[gate], operand]
                if planes[signal] < 0:
                    n_free -= 1
                    planes[signal] = free[n_free]
                gates[gate, operand + 1] = planes[signal]
