"""Evaluates a sum of tables on encoded rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock

import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.block_kernel import Scratch, score_blocks, scratch_for
from tablewright_runtime.features import Feature
from tablewright_runtime.jit import specialised
from tablewright_runtime.kernels import score_rows
from tablewright_runtime.layout.binning import plan_binning
from tablewright_runtime.layout.block_plan import FEWEST_BLOCK_ROWS, BlockPlan, plan_blocks
from tablewright_runtime.layout.lookups import Lookups
from tablewright_runtime.layout.row_plan import plan_rows
from tablewright_runtime.layout.search_trees import SearchTrees, plan_search_trees
from tablewright_runtime.links import INVERSE_LINKS, Link
from tablewright_runtime.strided import ColumnArrays, Rows, Strided, is_readable, strided
from tablewright_runtime.tables import TableSum
from tablewright_runtime.threads import run_in_chunks

_CHUNK_ROWS = 16_384


class Scorer:
    def __init__(self, features: Sequence[Feature], sums: TableSum) -> None:
        self.n_outputs = sums.n_outputs
        self.binning = plan_binning(features)
        self.lookups = Lookups(features, sums)
        self.row_plan, self._walks = plan_rows(self.lookups)
        self._block_plans: list[BlockPlan | None] = []
        self._planning = Lock()
        self._idle: list[tuple[Callable[..., None], Scratch]] = []  # a thread takes one while it scores

    @property
    def block_plan(self) -> BlockPlan | None:
        """Planned on first use, which a service that scores single rows never pays for."""
        with self._planning:
            if not self._block_plans:
                self._block_plans.append(plan_blocks(self.lookups, self.row_plan, self._walks))
        return self._block_plans[0]

    @cached_property
    def search_trees(self) -> SearchTrees:
        return plan_search_trees(self.lookups.features)

    @cached_property
    def _score_rows(self) -> Callable[..., None]:
        rows = np.empty(0)
        rows.flags.writeable = False
        return specialised(score_rows, rows, self.binning, self.row_plan, np.empty((1, 1)))

    def __call__(self, rows: Rows, n_jobs: int | None = None, link: Link = "identity") -> Floats:
        """Encoded rows [N, F] to [N, outputs]."""
        out = np.empty((len(rows), self.n_outputs))
        blocks = self.block_plan if len(rows) >= FEWEST_BLOCK_ROWS else None
        in_place = strided(rows) if blocks and (isinstance(rows, ColumnArrays) or is_readable(rows)) else None

        def score(chunk: slice) -> None:
            chunk_out = out[chunk]
            if blocks and in_place:
                self._score_blocks(in_place, chunk.start, blocks, chunk_out)
            elif blocks:
                widened = np.array(rows[chunk], np.float64)
                self._score_blocks(strided(widened), 0, blocks, chunk_out)
            else:
                flat = np.require(rows[chunk], np.float64, ["C", "A"]).ravel()
                flat.flags.writeable = False  # one type of array, so one compilation
                self._score_rows(flat, self.binning, self.row_plan, chunk_out)
            if link != "identity":
                chunk_out[:] = INVERSE_LINKS[link](chunk_out)

        run_in_chunks(score, len(rows), _CHUNK_ROWS, n_jobs)
        return out

    def _score_blocks(self, rows: Strided, first_row: int, plan: BlockPlan, out: Floats) -> None:
        plans = self.binning, self.search_trees, self.row_plan, plan
        try:
            run, scratch = self._idle.pop()
        except IndexError:
            scratch = scratch_for(plan, len(self.row_plan.start))
            run = specialised(score_blocks, rows, first_row, *plans, scratch, out)
        run(rows, first_row, *plans, scratch, out)
        self._idle.append((run, scratch))
