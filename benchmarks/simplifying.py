"""What `simplify` costs in loss."""

from pathlib import Path

import xgboost

import tablewright as tw
from benchmarks.harness import Result, at_most, load_set

SETS = ("adult", "spambase", "california", "taiwan_credit", "hmeq", "give_me_some_credit")
_ESTIMATORS = {"logistic": xgboost.XGBClassifier, "squared_error": xgboost.XGBRegressor}


def measure(data: Path) -> list[Result]:
    changes = {name: _change(data, name) for name in SETS}
    at_most("Rise in loss on adult", changes["adult"], 0.02)
    listed = ", ".join(f"{change:+.1%} on {name}" for name, change in changes.items())
    summary = f"In 2,000 cells of order 2, the test loss of XGBoost's default model changes by {listed}."
    return [Result("Simplifying", summary)]


def _change(data: Path, name: str) -> float:
    whole = load_set(data, name)
    for column in whole.X.select_dtypes(exclude="number"):
        whole.X[column] = whole.X[column].astype("category")
    train, test = whole.split()
    source = _ESTIMATORS[whole.objective](n_jobs=1, enable_categorical=True).fit(train.X, train.y)
    simple = tw.simplify(tw.compile(source, train.X), train.X, max_order=2, max_cells=2000, held_out=(test.X, test.y))
    before, after = (float(simple.record.settings[f"simplify_{key}"] or 0) for key in ("parent_loss", "loss"))
    return after / before - 1
