"""Tells from the thresholds whether a StandardScaler, which does not say, may have been fitted on float32 columns.

It matters where a threshold is itself a scaled training value: the last bit then decides the side of ordinary rows.
"""

from collections.abc import Sequence

import numpy as np

from tablewright.importers.pipeline_steps import Flow, quietly, unknown_precision
from tablewright.importers.source import Source
from tablewright.importers.thresholds import through
from tablewright_runtime.arrays import Floats

_NEAR_ZERO = 1e-30  # libraries put thresholds here in either precision


@quietly()
def check_precision_is_known(flows: Sequence[Flow], source: Source) -> None:
    tests = source.forest.tests
    inputs = tests.column[tests.owner]
    usable = np.isfinite(tests.points) & (np.abs(tests.points) > _NEAR_ZERO)
    doubtful = [
        (flows[position], np.unique(tests.points[usable & (inputs == position)]))
        for position in np.unique(inputs[usable]).tolist()
        if flows[position].ordered and flows[position].scalings and flows[position].origin.narrow is None
    ]
    if source.record.source.startswith("xgboost"):
        # The outermost thresholds may lie past the data, to set missing values apart.
        suspect = bool(doubtful) and all(_float32_scaling_reaches(flow, points[1:-1]) for flow, points in doubtful)
    else:
        thresholds = (np.nextafter(points, -np.inf) for _, points in doubtful)
        suspect = any((cuts.astype(np.float32) == cuts).any() for cuts in thresholds)
    if suspect:
        raise unknown_precision()


def _float32_scaling_reaches(flow: Flow, points: Floats) -> bool:
    if not len(points):
        return True
    reached = flow.scale_in_float32(through(flow.scale_in_float32, points))
    return bool((reached == points.astype(np.float32)).all())
