"""The source models that the scoring benchmarks share."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

from benchmarks.harness import load_set

SHAPES = ((500, 2), (500, 3), (100, 6))  # trees, depth
TUNED_SETS = ("california", "taiwan_credit")
# Not used while tuning. Both have text columns, and adult has missing values.
OTHER_SETS = ("adult", "bemtpl97_freq")
_TRAINING_ROWS = 30_000


@cache
def training_rows(data: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Features named f0, f1, ..., as onnxmltools needs, with text columns as categories."""
    train, _ = load_set(data, name).split()
    X = train.X.iloc[:_TRAINING_ROWS].set_axis([f"f{j}" for j in range(train.X.shape[1])], axis=1)
    types = {name: "float64" if pd.api.types.is_numeric_dtype(X[name]) else "category" for name in X}
    return X.astype(types), train.y[:_TRAINING_ROWS].astype(np.float64)


@cache
def xgboost_model(data: Path, name: str, trees: int, depth: int) -> xgboost.Booster:
    """Squared error at rate 0.1, on one thread."""
    X, y = training_rows(data, name)
    settings = {"max_depth": depth, "eta": 0.1, "nthread": 1}
    return xgboost.train(settings, xgboost.DMatrix(X, y, enable_categorical=True, nthread=1), trees)


def scoring_rows(data: Path, name: str, n_rows: int) -> pd.DataFrame:
    X, _ = training_rows(data, name)
    return X.iloc[np.random.default_rng(1).integers(len(X), size=n_rows)].reset_index(drop=True)
