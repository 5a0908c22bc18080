"""Evaluates a sum of tables on encoded rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock

import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature
from tablewright_runtime.jit import specialised
from tablewright_runtime.kernels import score_blocks, score_rows
from tablewright_runtime.layout.binning import plan_binning
from tablewright_runtime.layout.block_plan import FEWEST_BLOCK_ROWS, BlockPlan, plan_blocks
from tablewright_runtime.layout.lookups import Lookups
from tablewright_runtime.layout.row_plan import plan_rows
from tablewright_runtime.links import INVERSE_LINKS, Link
from tablewright_runtime.tables import TableSum
from tablewright_runtime.threads import run_in_chunks

_CHUNK_ROWS = 16_384


class Scorer:
    def __init__(self, features: Sequence[Feature], sums: TableSum) -> None:
        self.n_outputs = sums.n_outputs
        self.binning = plan_binning(features)
        self.lookups = Lookups(features, sums)
        self.row_plan = plan_rows(self.lookups)
        self._block_plans: list[BlockPlan | None] = []
        self._planning = Lock()

    @property
    def block_plan(self) -> BlockPlan | None:
        """Planned on first use, which a service that scores single rows never pays for."""
        with self._planning:
            if not self._block_plans:
                self._block_plans.append(plan_blocks(self.lookups))
        return self._block_plans[0]

    @cached_property
    def _score_rows(self) -> Callable[..., None]:
        rows = np.empty(0)
        rows.flags.writeable = False
        return specialised(score_rows, rows, 0, 0, self.binning, self.row_plan, np.empty((1, 1)))

    def __call__(self, rows: Floats, n_jobs: int | None = None, link: Link = "identity") -> Floats:
        """Encoded rows [N, F] to [N, outputs]."""
        if not rows.flags.forc:
            rows = np.ascontiguousarray(rows)
        n_rows, n_columns = rows.shape
        row_step, column_step = (n_columns, 1) if rows.flags.c_contiguous else (1, n_rows)
        flat = rows.ravel("K")
        flat.flags.writeable = False  # one type of array, so one compilation
        blocks = self.block_plan if n_rows >= FEWEST_BLOCK_ROWS else None
        out = np.empty((n_rows, self.n_outputs))

        def score(chunk: slice) -> None:
            chunk_rows, chunk_out = flat[chunk.start * row_step :], out[chunk]
            if blocks is None:
                self._score_rows(chunk_rows, row_step, column_step, self.binning, self.row_plan, chunk_out)
            else:
                score_blocks(chunk_rows, row_step, column_step, self.binning, self.row_plan, blocks, chunk_out)
            if link != "identity":
                chunk_out[:] = INVERSE_LINKS[link](chunk_out)

        run_in_chunks(score, n_rows, _CHUNK_ROWS, n_jobs)
        return out
