"""The runtime's plan for one sum of tables, as the arrays and sizes of its C."""

from typing import NamedTuple

import numpy as np

from tablewright.targets.c.spelling import Array, array, unsigned_type
from tablewright_runtime.layout.block_plan import BLOCK_ROWS, STAGE_LOOKUPS
from tablewright_runtime.layout.small_trees import FIRST_LEFT_IN
from tablewright_runtime.outputs import Output
from tablewright_runtime.scoring import Scorer

# Scratch space lives on the stack. This leaves room on the smallest common one, the 128 KB of a musl thread.
_STACK_BUDGET = 112 * 1024
_FRAME_BYTES = 4096


class Program(NamedTuple):
    name: str
    arrays: dict[str, Array]
    n_outputs: int
    n_lanes: int
    lane_type: str
    n_cells: int
    round_steps: int
    walks_on: bool  # some tree is deeper than one round
    n_accumulators: int
    words: int  # 64-bit words in a plane; 0 when rows are scored one at a time
    n_inputs: int
    n_planes: int
    cell_type: str
    stack_bytes: int

    @property
    def block_rows(self) -> int:
        return max(64 * self.words, 1)


def program_of(name: str, scorer: Scorer, ranked: bool) -> Program:
    rows, blocks = scorer.row_plan, scorer.block_plan
    n_features, n_accumulators = len(scorer.binning.searches), len(rows.start)
    lane_type = np.min_scalar_type(max(rows.maps.max(initial=0), scorer.binning.segment_bin.max()))
    n_cells = len(rows.axis_ends) + len(rows.roots) + 1
    # A ranking needs the sums of a whole block beside the accumulators.
    doubles_per_row = n_accumulators + ranked * scorer.n_outputs
    row_bytes = (
        _FRAME_BYTES
        + 8 * (n_features + len(rows.words))
        + lane_type.itemsize * rows.n_lanes
        + 4 * n_cells
        + 8 * len(rows.roots)
        + 8 * doubles_per_row
    )

    words = block_bytes = 0
    cell_bytes = 2
    if blocks is not None:
        cell_bytes = 2 if blocks.most_digits <= 2 else 4
        kept_bins = n_features if len(rows.slope_terms) else 1
        per_row = 8 * doubles_per_row + cell_bytes * (STAGE_LOOKUPS + 1) + 4 * kept_bins + 8
        word_bytes = 8 * blocks.n_planes + 64 * per_row
        fitting = (BLOCK_ROWS // 64 >> halvings for halvings in range(3))
        words = next((count for count in fitting if count * word_bytes + row_bytes <= _STACK_BUDGET), 0)
        block_bytes = words * word_bytes

    parts = rows._asdict() | ({"first_left_in": FIRST_LEFT_IN} if len(rows.words) else {})
    if blocks is not None and words:
        parts |= {f"block_{part}": values for part, values in blocks._asdict().items()}
        parts["values"] = parts.pop("block_values")
    arrays = {part: array(values) for part, values in parts.items() if np.ndim(values) and len(values)}
    if "maps" in arrays:  # lanes are copied from it
        arrays["maps"] = arrays["maps"]._replace(type=f"{lane_type}_t")
    return Program(
        name=name,
        arrays=arrays,
        n_outputs=scorer.n_outputs,
        n_lanes=rows.n_lanes,
        lane_type=f"{lane_type}_t",
        n_cells=n_cells,
        round_steps=rows.round_steps,
        walks_on=any(table.tree.depth > rows.round_steps for table in scorer.lookups.trees),
        n_accumulators=n_accumulators,
        words=words,
        n_inputs=blocks.n_inputs if blocks else 0,
        n_planes=blocks.n_planes if blocks else 0,
        cell_type=unsigned_type(256**cell_bytes - 1),
        stack_bytes=row_bytes + block_bytes,
    )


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
