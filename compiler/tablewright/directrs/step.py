"""How much of the correction to take: only as much as the checking rows show to help."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tablewright.directrs.ridge import Correction
from tablewright.directrs.sample import Sample
from tablewright_runtime.arrays import Floats

_STEPS = np.arange(1, 21) / 20
_STANDARD_ERRORS = 2.0
FEWEST_ROWS = 30  # below this a standard error means little


@dataclass(frozen=True, eq=False)
class Check:
    """Rows that take no part in fitting the correction."""

    sample: Sample
    rows: NDArray[np.intp]
    weights: Floats
    groups: NDArray[np.intp] | None = None  # rows that share one err together

    def losses(self, raw: Floats) -> Floats:
        """Each row's loss, given raw scores [K, len(rows)]."""
        return self.sample.objective.losses(self.sample.y[self.rows], (raw + self.sample.offsets[self.rows]).T)

    def mean_and_error(self, values: Floats) -> tuple[float, float]:
        shares = self.weights / self.weights.sum()
        mean = float(shares @ values)
        errors = shares * (values - mean)
        return mean, float(np.linalg.norm(errors if self.groups is None else np.bincount(self.groups, errors)))

    def new_to_the_base(self, base: Floats, training: "Check") -> bool:
        """Whether the base does clearly worse here than on its training rows, as it would on rows it never saw."""
        (loss, error), (usual, _) = (rows.mean_and_error(rows.losses(base[:, rows.rows])) for rows in (self, training))
        return loss > usual + _STANDARD_ERRORS * error

    def best_step(self, base: Floats, refined: Floats, optimism: float) -> float:
        """The step with the lowest loss, among those whose gain is clear of its sampling error."""
        start, move = base[:, self.rows], refined[:, self.rows] - base[:, self.rows]
        before, best, lowest = self.losses(start), 0.0, 0.0
        for step in _STEPS.tolist() if len(self.rows) >= FEWEST_ROWS else ():
            changes = self.losses(start + step * move) - before + step * optimism
            change, _ = self.mean_and_error(changes)
            # One huge gain swells the error. Cutting the largest gains down can only understate the rest.
            clear = self._is_fall(changes) or self._is_fall(changes.clip(np.quantile(changes, 0.02)))
            if not (clear and change < lowest):
                break
            best, lowest = step, change
        return best

    def _is_fall(self, changes: Floats) -> bool:
        change, error = self.mean_and_error(changes)
        return change + _STANDARD_ERRORS * error < 0


def optimism_of(corrections: Sequence[Correction], luck: Sequence[Floats], sample: Sample) -> float:
    """The fall in mean loss, for each unit of step, that rows seen by the base show and new rows would not.

    The base chose its splits to fit the noise in all its rows, so pushing a lucky split further also
    seems to help on those of them that the correction never saw.
    """
    along_luck = sum(
        float(np.vdot(correction.coefficients[..., 0], sums))
        for correction, sums in zip(corrections, luck, strict=True)
    )
    loss_per_gradient = 1.0 if sample.objective.link in ("logit", "softmax") else 2.0  # deviances are doubled
    return max(-along_luck, 0.0) * loss_per_gradient / float(sample.weights.sum())
