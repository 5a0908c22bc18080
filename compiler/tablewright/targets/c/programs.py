"""The runtime's plan for one sum of tables, as the arrays and sizes of its C."""

from typing import Any, NamedTuple

import numpy as np

from tablewright.targets.c.spelling import Array, array
from tablewright_runtime.layout.block_plan import BINNED_ROWS, BLOCK_ROWS, STAGE_LOOKUPS
from tablewright_runtime.layout.small_trees import FIRST_LEFT_IN
from tablewright_runtime.outputs import Output
from tablewright_runtime.scoring import Scorer

# Scratch space lives on the stack. This leaves room on the smallest common one, the 128 KB of a musl thread.
STACK_KB = 112
_FRAME_BYTES = 8192  # with a block of counts of unknown inputs
_BINNING_BYTES = 10 * 8 * BINNED_ROWS


class Program(NamedTuple):
    name: str
    arrays: dict[str, Array]
    vector_arrays: dict[str, Array]  # which only a build with AVX-512 reads
    n_outputs: int
    n_lanes: int
    lane_type: str
    n_cells: int
    round_steps: int
    walks_on: bool  # some tree is deeper than one round
    walks: bool  # in blocks too
    n_accumulators: int
    words: int  # 64-bit words in a plane; 0 when rows are scored one at a time
    n_inputs: int
    n_planes: int
    cell_type: str
    stack_bytes: int

    @property
    def block_rows(self) -> int:
        return max(64 * self.words, 1)


def program_of(name: str, scorer: Scorer, ranked: bool, stack_bytes: int) -> Program:
    rows, blocks = scorer.row_plan, scorer.block_plan
    n_features, n_accumulators = len(scorer.binning.searches), len(rows.start)
    lane_type = np.min_scalar_type(max(rows.maps.max(initial=0), scorer.binning.segment_bin.max()))
    n_cells = len(rows.axis_ends) + len(rows.roots) + 1
    # A ranking needs the sums of a whole block beside the accumulators.
    doubles_per_row = n_accumulators + ranked * scorer.n_outputs
    row_bytes = (
        _FRAME_BYTES
        + 8 * (3 * n_features + len(rows.words))
        + lane_type.itemsize * rows.n_lanes
        + 4 * n_cells
        + 8 * len(rows.roots)
        + 8 * doubles_per_row
    )

    words = block_bytes = 0
    if blocks is not None:
        walking = blocks.n_lanes and blocks.n_lanes * lane_type.itemsize + 8
        per_row = 8 * doubles_per_row + blocks.cell_bytes * (STAGE_LOOKUPS + 1) + 2 + walking
        word_bytes, fixed_bytes = 8 * blocks.n_planes + 64 * per_row, _FRAME_BYTES + _BINNING_BYTES + 16 * n_features
        fitting = (BLOCK_ROWS // 64 >> halvings for halvings in range(4))
        words = next((count for count in fitting if count * word_bytes + fixed_bytes <= stack_bytes), 0)
        block_bytes = words and words * word_bytes + fixed_bytes

    parts = rows._asdict() | ({"first_left_in": FIRST_LEFT_IN} if len(rows.words) else {})
    vector_parts = {}
    if blocks is not None and words:
        parts |= {f"block_{part}": values for part, values in blocks._asdict().items()}
        parts["values"] = parts.pop("block_values")
        del parts["block_sliced"], parts["block_nodes"]  # the row plan's nodes take the narrowest types here
        if not blocks.n_lanes:
            del parts["block_exits"]
        vector_parts = {f"sliced_{part}": values for part, values in blocks.sliced._asdict().items()}
    arrays = _arrays(parts)
    if "maps" in arrays:  # lanes are copied from it
        arrays["maps"] = arrays["maps"]._replace(type=f"{lane_type}_t")
    if "block_inputs" in arrays:  # all programs are binned by one function
        arrays["block_inputs"] = arrays["block_inputs"]._replace(type="struct input", fields="")
    return Program(
        name=name,
        arrays=arrays,
        vector_arrays=_arrays(vector_parts),
        n_outputs=scorer.n_outputs,
        n_lanes=rows.n_lanes,
        lane_type=f"{lane_type}_t",
        n_cells=n_cells,
        round_steps=rows.round_steps,
        walks_on=any(table.tree.depth > rows.round_steps for table in scorer.lookups.trees),
        walks=bool(blocks and blocks.n_lanes),
        n_accumulators=n_accumulators,
        words=words,
        n_inputs=2 + 8 * int(blocks.inputs["n_digits"].sum()) if blocks else 0,
        n_planes=blocks.n_planes if blocks else 0,
        cell_type=f"uint{8 * blocks.cell_bytes}_t" if blocks else "",
        stack_bytes=max(row_bytes + 8 * 64 * words * ranked * scorer.n_outputs, block_bytes),
    )


def _arrays(parts: dict[str, Any]) -> dict[str, Array]:
    return {part: array(values) for part, values in parts.items() if np.ndim(values) and len(values)}


def deep_arrays(output: Output) -> dict[str, Array]:
    """What an output needs to explain its deep trees at scoring time."""
    if (deep := output.deep) is None:
        return {}
    parts = {part: values for part, values in deep.planned[0]._asdict().items() if np.ndim(values)}
    if deep.reasons:
        parts |= {"of_bin": np.concatenate(deep.reasons), "first_bin": np.cumsum([0, *map(len, deep.reasons)])}
    return {f"{output.name}_deep_{part}": array(values) for part, values in parts.items()}


def deep_stack_bytes(output: Output) -> int:
    if (deep := output.deep) is None:
        return 0
    plan, n_features = deep.planned[0], len(deep.features)
    numbers = len(plan.points) * (4 * plan.n_levels + deep.n_scores * n_features)
    return _FRAME_BYTES + 8 * numbers + 16 * plan.n_levels + 4 * n_features
