"""Scores one encoded row. Handing a plan's arrays to a kernel takes longer than that, so they are handed over once."""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.typed import List

from tablewright_runtime.arrays import Floats
from tablewright_runtime.jit import kernel, specialised
from tablewright_runtime.kernels import score_rows
from tablewright_runtime.layout.binning import Binning
from tablewright_runtime.layout.row_plan import RowPlan
from tablewright_runtime.links import INVERSE_LINKS, Link


class RowScorer:
    def __init__(self, binning: Binning, plan: RowPlan, n_outputs: int, link: Link) -> None:
        self._plans = binning, plan  # kept alive for `_held`
        self._held = _hold(binning, plan)
        self._shape = (1, n_outputs) if n_outputs > 1 else (1,)
        self._link = None if link == "identity" else INVERSE_LINKS[link]
        self._score = specialised(_score_row, b"", self._held, np.empty(self._shape))

    def score(self, row: bytes) -> Floats:
        """From the bytes of F doubles to [1], or [1, outputs]."""
        out = np.empty(self._shape)
        self._score(row, self._held, out)
        if self._link is None:
            return out
        if out.ndim > 1:
            return self._link(out)
        out[0] = self._link(out[0])
        return out


@intrinsic  # type: ignore[untyped-decorator]
def _uncounted(typing_context: Any, parts: Any) -> Any:
    """A tuple whose arrays have no reference count, which a call would otherwise raise and lower many times over."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        members = cgutils.unpack_tuple(builder, arguments[0])
        for place, kind in enumerate(parts):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, members[place])
                array.meminfo = cgutils.get_null_value(array.meminfo.type)
                members[place] = array._getvalue()
        return context.make_tuple(builder, parts, members)

    return parts(parts), generate


@kernel
def _hold(binning: Binning, plan: RowPlan) -> Any:
    """A typed list keeps its items in the kernels' own form."""
    held = List()
    held.append((_uncounted(binning), _uncounted(plan)))
    return held


@kernel
def _score_row(row: bytes, held: Any, out: Floats) -> None:
    binning, plan = held[0]
    score_rows(np.frombuffer(row, np.float64), binning, plan, out.reshape(1, -1))
