"""Synthetic data whose effects are known: two features are correlated, one is noise, and two interact."""

import numpy as np

import tablewright as tw
from tablewright.rating.filing import Filing
from tablewright_runtime.features import bin_rows


def covered(objective, rules, n_rows, seed):
    """For each band of the one-way tables and of the two-way tables, whether its interval holds the truth."""
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, n_rows))
    kind, age = rng.choice(6, n_rows, p=[0.4, 0.25, 0.15, 0.1, 0.07, 0.03]), rng.integers(18, 80, n_rows)
    X = {"a": a, "b": 0.7 * a + 0.7 * b, "c": c, "noise": noise, "age": age, "kind": np.array([*"pqrstu"])[kind]}
    effects = {
        "a": 0.4 * np.tanh(a),
        "b": 0.3 * (X["b"] > 0.5),
        "c": 0.15 * c,
        "age": 0.5 * ((age - 50) / 30) ** 2,
        "kind": np.array([0, 0.3, -0.2, 0.1, 0.5, -0.4])[kind],
        "c x age": 0.25 * np.sign(c) * np.sign(age - 48.5),
    }
    raw, exposure = np.sum(list(effects.values()), axis=0) - 1.5, None
    if objective == "logistic":
        y = (rng.random(n_rows) < 1 / (1 + np.exp(-raw))) * 1
    elif objective == "poisson":
        y = rng.poisson((exposure := rng.uniform(0.1, 1, n_rows)) * np.exp(raw))
    else:
        y = raw + rng.normal(size=n_rows) * (1 + (kind == 1))
    estimator = tw.TableClassifier if objective == "logistic" else tw.TableRegressor
    model = estimator(objective=objective, rules=rules, n_jobs=1).fit(X, y, exposure=exposure).model_
    listed, bins = tw.bands(model, X, y, exposure).to_pandas(), bin_rows(model.features, model.encode(X))
    hits = {1: [], 2: []}
    for table in Filing(model).tables:
        effect, rows = effects.get(table.name, np.zeros(n_rows)), table.locate(bins)
        counts, bands = np.bincount(rows, minlength=len(table)), listed[listed["table"] == table.name]
        truth = np.bincount(rows, effect - effect.mean(), len(table)) / np.maximum(counts, 1)
        if len(table.columns) < 3 and len(bands) == len(table):
            hits[len(table.columns)] += list(((bands["low"] <= truth) & (truth <= bands["high"]))[counts > 0])
    return np.array(hits[1]), np.array(hits[2])
