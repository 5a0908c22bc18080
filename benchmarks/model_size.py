"""The default model's size, loss, steadiness and time, against the first release's.

`python -m benchmarks.model_size DATA_FOLDER [SET ...]` prints the comparison; three small sets take under a minute.
Run with another version of the package on the path, its first lines are that version's entries for `RELEASED`.
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from sklearn import metrics

import tablewright as tw
from benchmarks.harness import DataSet, Result, at_most, geometric_mean, load_set


class Figures(NamedTuple):
    loss: float
    cells: float
    tables: float
    movement: float
    seconds: float


RELEASED = {
    "german_credit": Figures(0.53846, 914, 73.5, 0.1618, 0.30),
    "fremtpl2_sev": Figures(1.54575, 114, 8.5, 0.0268, 0.30),
    "taiwan_credit": Figures(0.42869, 1176, 42.5, 0.0895, 1.55),
    "spambase": Figures(0.11346, 7482, 334.5, 0.2964, 4.20),
    "hpc_jobs": Figures(0.40610, 36267, 110, 0.2865, 3.20),
    "bemtpl97_freq": Figures(0.54292, 2032, 39, 0.0495, 1.55),
    "adult": Figures(0.26979, 6692, 64, 0.1460, 3.45),
    "california": Figures(0.18301, 99982, 65, 0.0846, 7.15),
    "bike": Figures(6.23644, 64305, 231.5, 0.0316, 14.30),
}
TARGETS = (1.002, 0.4, 0.6, 2 / 3)  # for each figure but the time, which was recorded in another run
METHOD = (
    "Default settings, one thread, 80% of the rows to train and the rest to test, as a mean of seeds 0 and 1. Movement "
    "is the root mean square gap between the two seeds' raw scores on the test rows. In brackets is the ratio to the "
    "first release, whose figures were recorded in another run. These sets informed the defaults, mostly by "
    "other splits."
)


def measure(data: Path) -> list[Result]:
    return [compared({name: figures_of(load_set(data, name)) for name in RELEASED})]


def compared(by_set: dict[str, Figures]) -> Result:
    ratios = {name: np.divide(figures, RELEASED[name]) for name, figures in by_set.items()}
    forms = ("{:.4f} ({:.3f})", "{:,.0f} ({:.2f})", "{:.0f} ({:.2f})", "{:.3f} ({:.2f})", "{:.1f} ({:.2f})")
    rows = [[name, *map(str.format, forms, figures, ratios[name])] for name, figures in by_set.items()]
    means = [geometric_mean(column) for column in zip(*ratios.values(), strict=True)]
    rows.append(["Geometric mean of the ratios", *(f"{mean:.4f}" for mean in means)])
    header = ["Set", "Loss", "Cells", "Tables", "Movement", "CPU seconds"]
    return Result("Size and steadiness", METHOD, header, rows)


def figures_of(whole: DataSet) -> Figures:
    has_classes = whole.objective in ("logistic", "softmax")
    train, test = (replace(whole, y=np.unique(whole.y, return_inverse=True)[1]) if has_classes else whole).split()
    estimator = tw.TableClassifier(n_jobs=1) if has_classes else tw.TableRegressor(whole.objective, n_jobs=1)
    runs, scores = [], []
    for seed in (0, 1):
        start = time.process_time()
        model = estimator.set_params(random_state=seed).fit(train.X, train.y, train.weight, train.exposure).model_
        seconds, raw = time.process_time() - start, model.predict_raw(test.X)
        runs.append((_loss(test, raw), model.sums.cells, len(model.tables), seconds))
        scores.append(raw - raw.mean(axis=1, keepdims=True) if raw.ndim > 1 else raw)
    loss, cells, tables, seconds = np.mean(runs, axis=0).tolist()
    return Figures(loss, cells, tables, float(np.sqrt(np.mean((scores[0] - scores[1]) ** 2))), seconds)


def _loss(test: DataSet, raw: np.ndarray) -> float:
    if test.objective in ("logistic", "softmax"):
        scores = raw if raw.ndim > 1 else np.column_stack([np.zeros(len(raw)), raw])
        return float(np.mean(logsumexp(scores, axis=1) - scores[np.arange(len(raw)), test.y]))
    power = {"squared_error": 0, "poisson": 1, "gamma": 2}[test.objective]
    means = np.exp(raw) * (1.0 if test.exposure is None else test.exposure) if power else raw
    return float(metrics.mean_tweedie_deviance(test.y, means, sample_weight=test.weight, power=power))


def main(data: Path, names: Sequence[str]) -> None:
    X = np.random.default_rng(0).normal(size=(300, 3))
    tw.TableRegressor(n_jobs=1, n_estimators=100).fit(X, X[:, 0] * (1 + X[:, 1]))  # loads the kernels
    by_set = {}
    for name in names:
        by_set[name] = figures_of(load_set(data, name))
        print(f'"{name}": {by_set[name]},', flush=True)
    print((result := compared(by_set)).markdown())
    for measured, mean, target in zip(Figures._fields, result.rows[-1][1:], TARGETS, strict=False):
        at_most(measured, float(mean), target)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(RELEASED))
