"""The native engine: boost a bagged forest, then condense it into tables."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import msgspec
import numpy as np

from tablewright.ensemble import Ensemble
from tablewright.lower.rebinning import drop_unused_cuts
from tablewright.progress import progress
from tablewright.train.boosting import boost
from tablewright.train.condensing import Condenser
from tablewright.train.job import Fitted, Job
from tablewright.train.lessons import lessons_of
from tablewright.train.settings import whole_number
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.model import Model
from tablewright_runtime.tables import TableSum

_BAGS=0
_ENGINE_PARAMS = ("max_bin", "n_bags")


def fit_native(job: Job) -> Fitted:
    settings, stop = job.settings, Event()
    for name in settings.engine_params.keys() - _ENGINE_PARAMS:
        raise TablewrightError(f"The native engine has no setting {name!r}. {suggest(name, _ENGINE_PARAMS)}")
    n_bags = whole_number("n_bags", settings.engine_params.get("n_bags", _default_bags(job)), 1, 256)
    pool = ThreadPoolExecutor(settings.threads)
    try:
        with progress("Growing trees", settings.n_estimators) as advance:
            boosted = boost(job, job.constraints.max_order, n_bags, pool, advance)
        outputs = range(len(boosted.forest.intercept))
        with progress("Fitting tables"):
            lessons = lessons_of(job, boosted, pool)

            def condense(output: int):
                condenser = Condenser(job, boosted, lessons, output)
                return *condenser.run(stop), condenser.stand_ins

            intercepts, tables, stand_ins = zip(*pool.map(condense, outputs), strict=True)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    record = msgspec.structs.replace(
        job.record, settings=job.record.settings | {"rounds": boosted.rounds, "bags": n_bags}
    )
    ordered = sorted((table for own in tables for table in own), key=lambda t: (len(t.axes), t.columns))
    link, forest = job.objective.link, boosted.forest
    model = Model(job.features, TableSum(np.array(intercepts), tuple(ordered)), link, record, job.reference)
    ensemble = Ensemble(job.features, forest.intercept, forest.members(stand_ins[0]), link, record, job.reference)
    return Fitted(drop_unused_cuts(model), ensemble, boosted.rounds)


def _default_bags(job: Job) -> int:
    return _BAGS or (8 if len(job.sample) < 50_000 else 4)
