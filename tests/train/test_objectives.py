from functools import partial

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from tablewright.data.objectives import LINKS, Objective

PEERS = {
    "squared_error": (metrics.mean_squared_error, lambda raw: raw[:, 0]),
    "logistic": (metrics.log_loss, lambda raw: expit(raw[:, 0])),
    "softmax": (metrics.log_loss, partial(softmax, axis=1)),
    "poisson": (metrics.mean_poisson_deviance, lambda raw: np.exp(raw[:, 0])),
    "gamma": (metrics.mean_gamma_deviance, lambda raw: np.exp(raw[:, 0])),
    "tweedie": (partial(metrics.mean_tweedie_deviance, power=1.3), lambda raw: np.exp(raw[:, 0])),
}


@pytest.fixture(params=LINKS)
def case(request):
    rng, name = np.random.default_rng(0), request.param
    y = rng.integers(0, 2 if name == "logistic" else 3, 50) + (0.5 if name == "gamma" else 0.0)
    exposure = rng.uniform(0.2, 2, 50) if LINKS[name] == "log" else None
    return Objective(name, 1.3), y, rng.normal(size=(50, 3 if name == "softmax" else 1)), rng.uniform(size=50), exposure


def test_mean_loss_is_that_of_scikit_learn(case):
    objective, y, raw, weights, exposure = case
    metric, inverse = PEERS[objective.name]
    sizes = np.ones(len(y)) if exposure is None else exposure
    rates = y if exposure is None else y / exposure
    expected = metric(rates, inverse(raw), sample_weight=weights * sizes) * np.average(sizes, weights=weights)
    assert objective.mean_loss(y, raw, weights, exposure) == pytest.approx(expected, rel=1e-12)


def test_derivatives_are_those_of_the_loss(case):
    objective, y, raw, weights, exposure = case
    gradients, hessians = objective.derivatives(y, raw, weights, exposure)
    scale = weights * (1.0 if objective.name in ("logistic", "softmax") else 0.5)
    for output, step in enumerate(1e-4 * np.eye(raw.shape[1])):
        below, here, above = (scale * objective.losses(y, raw + way * step, exposure) for way in (-1, 0, 1))
        np.testing.assert_allclose(gradients[:, output], (above - below) / 2e-4, atol=1e-6)
        np.testing.assert_allclose(hessians[:, output], (above - 2 * here + below) / 1e-8, atol=1e-5)


def test_best_constant_has_no_gradient(case):
    objective, y, _, weights, exposure = case
    raw = np.tile(objective.best_constant(y, weights, exposure), (len(y), 1))
    np.testing.assert_allclose(objective.derivatives(y, raw, weights, exposure)[0].sum(axis=0), 0, atol=1e-12)
