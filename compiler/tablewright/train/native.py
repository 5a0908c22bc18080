"""The native engine: boost a bagged forest, then distil it into tables."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any

from numba.core import event

from tablewright.algebra.ensemble import Ensemble
from tablewright.algebra.rebinning import drop_unused_cuts
from tablewright.data.arguments import whole_number
from tablewright.data.samples import FEW_CLASSES, MANY_ROWS
from tablewright.display.progress import progress
from tablewright.fitting.grower import sum_of
from tablewright.train.boosting import boost
from tablewright.train.distillation import Distiller, distillation_set
from tablewright.train.job import Fitted, Job
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.model import Model

_ENGINE_PARAMS = ("max_bin", "n_bags")


def fit_native(job: Job) -> Fitted:
    settings = job.settings
    for name in settings.engine_params.keys() - _ENGINE_PARAMS:
        raise TablewrightError(
            f"The native engine has no setting {name!r} in engine_params. {suggest(name, _ENGINE_PARAMS)}"
        )
    is_large = len(job.sample) >= MANY_ROWS or len(job.record.classes) > 2 * FEW_CLASSES
    n_bags = whole_number("n_bags", settings.engine_params.get("n_bags", 4 if is_large else 12), 1)
    # Kernels run in the pool even on one thread, which leaves this one free to hear Ctrl-C.
    pool, stop = ThreadPoolExecutor(settings.threads), Event()
    try:
        with (
            progress("Growing trees", settings.n_estimators) as advance,
            event.install_listener("numba:compile", _Notice()),
        ):
            boosted = boost(job, n_bags, pool, advance)
        forest, outputs = boosted.forest, range(len(boosted.forest.intercept))
        with progress("Fitting tables", len(outputs)) as advance:
            examples = distillation_set(job, boosted, pool)
            distillers, parts = list(pool.map(partial(Distiller, job, boosted, examples), outputs)), []
            for part in pool.map(lambda distiller: distiller.run(stop), distillers):
                parts.append(part)
                advance(1)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    made = {"rounds": boosted.rounds, "bags": n_bags}
    record, link = job.record.replace(settings=job.record.settings | made), job.objective.link
    model = drop_unused_cuts(Model(job.features, sum_of(parts), link, record, job.reference))
    ensemble = Ensemble(
        job.features, forest.intercept, forest.members(distillers[0].stand_ins()), link, record, job.reference
    )
    return Fitted(model, ensemble, boosted.rounds)


class _Notice(event.Listener):  # type: ignore[misc]
    """Numba reports a compilation only when its disk cache has nothing."""

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].__name__ == "grow_rounds":
            print("Compiling the trainer for this machine. This happens once, and takes some seconds.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass
