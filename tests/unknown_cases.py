"""Random models that were "trained" without some blanks, codes and labels, and the rows to try them on."""

import math
from dataclasses import replace

import numpy as np

import tablewright as tw
from synthetic_models import random_model

RANGES = {"age": (20, 70), "months": (0, None)}
UNKNOWN_VALUES = {"age": math.nan, "months": -9.0, "region": "Mars", "branch": 40.0, "select": None}


def known_rows(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "age": rng.uniform(20, 70, n_rows),
        "net income": np.where(rng.random(n_rows) < 0.2, np.nan, rng.uniform(0, 1e5, n_rows)),
        "months": rng.choice([-8.0, 0.0, 0.5, 5.0, 20.0, 50.0], n_rows),
        "region": rng.choice(np.array(["a", "A", "it's", "Zürich"], object), n_rows),
        "branch": rng.choice([10.0, 20.0, 30.0], n_rows),
        "select": rng.choice(np.array(["no", "yes"], object), n_rows),
        "unused": rng.random(n_rows),
    }


def with_values(rows, **values):
    return rows | {name: np.full(len(rows[name]), value, rows[name].dtype) for name, value in values.items()}


def mixed_rows(n_rows=300):
    """Rows, and how many unknown inputs each has."""
    rows, counts, rng = known_rows(n_rows, 1), np.zeros(n_rows, int), np.random.default_rng(2)
    rows["age"][:4] = 20, 70, 20, 70
    for name, value in UNKNOWN_VALUES.items():
        chosen = (rng.random(n_rows) < 0.1) & (np.arange(n_rows) >= 4)
        rows[name][chosen] = value
        counts += chosen
    rows["age"][2:4], counts[2:4] = np.nextafter([20, 70], [0, 99]), 1
    return rows, counts


def with_rule(rule, seed=0, link="logit", **shape):
    """A model as it was fitted, and the same under the rule."""
    plain = replace(random_model(seed, link, **shape), reference=None).with_reference(known_rows())
    ruled = tw.compile(plain, unknown=rule, valid_ranges=RANGES)
    return plain, ruled
