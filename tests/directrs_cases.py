"""Small synthetic problems, and boosted models of them, for the DirectRS tests."""

from functools import cache

import numpy as np
import pandas as pd
import xgboost

XGBOOST_OBJECTIVES = {
    "squared_error": "reg:squarederror",
    "logistic": "binary:logistic",
    "softmax": "multi:softprob",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie",
}


def problem(objective="squared_error", n_rows=3000, seed=0):
    """Smooth effects, one interaction, a category, missing values and a feature far from zero."""
    rng = np.random.default_rng(seed)
    a, b, c, idle = rng.normal(size=(4, n_rows))
    kind = rng.integers(3, size=n_rows)
    score = 0.8 * a + 0.5 * np.sin(2 * b) + 0.3 * a * c + 0.4 * c + 0.5 * (kind == 1)
    X = pd.DataFrame({"a": a, "b": b, "c": 1e6 + 100 * c, "idle": idle})
    X["kind"] = pd.Categorical.from_codes(kind, ["north", "south", "west"])
    X.loc[rng.random(n_rows) < 0.1, "b"] = np.nan
    draw = {
        "squared_error": lambda: score + 0.3 * rng.normal(size=n_rows),
        "logistic": lambda: (2 * score + rng.logistic(size=n_rows) > 0).astype(int),
        "softmax": lambda: np.digitize(3 * score + rng.logistic(size=n_rows), [-1, 2]),
        "poisson": lambda: rng.poisson(np.exp(score)),
        "gamma": lambda: rng.gamma(4, np.exp(score) / 4),
        "tweedie": lambda: rng.poisson(np.exp(score)) * rng.gamma(4, 0.25, n_rows),
    }
    return X, draw[objective]()


def boosted(X, y, objective="squared_error", **settings):
    kind = xgboost.XGBClassifier if objective in ("logistic", "softmax") else xgboost.XGBRegressor
    usual = {"n_estimators": 12, "max_depth": 2, "learning_rate": 0.1, "n_jobs": 1, "enable_categorical": True}
    return kind(objective=XGBOOST_OBJECTIVES[objective], **usual | settings).fit(X, y)


@cache
def case(objective="squared_error"):
    """Training rows, and a base that has much left to learn."""
    X, y = problem(objective)
    return X, y, boosted(X, y, objective)
