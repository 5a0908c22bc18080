"""Credibility: how much of the effect that each class of rows shows is to be believed.

The classes' effects are random, with a variance that is averaged over as in a hyper-g prior. Each function takes the
sums of the residuals and of the hessians in each class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tablewright_runtime.arrays import Floats

# An effect under 2.5 standard errors counts as none, which keeps the evidence for pure noise low.
_LEAST_SIGNAL = 2.5**2


class Posterior(NamedTuple):
    effects: Floats  # of each class, averaging zero
    evidence: float  # the log of the Bayes factor against no effect
    prior: Floats  # the covariance of the effects that the data suggest, or the variance of each


def of_labels(residuals: Floats, hessians: Floats) -> Posterior:
    """Bühlmann-Straub credibility: classes are independent, and a thin one is drawn toward the mean."""
    residuals = residuals - hessians * (residuals.sum() / hessians.sum())
    variances = _variances(residuals, hessians)
    doubts = 1 / (1 + variances[:, None] * hessians)
    precisions = doubts @ hessians
    means = doubts @ residuals / precisions
    effects = variances[:, None] * doubts * (residuals - means[:, None] * hessians)
    log_ratios = (effects @ residuals + np.log(doubts).sum(axis=1) - np.log(precisions / hessians.sum())) / 2
    chances, evidence = _weighed(log_ratios)
    mean = chances @ effects
    variance = np.exp(chances @ np.log(variances))
    return Posterior(mean - mean @ hessians / hessians.sum(), evidence, np.full(len(mean), variance))


def of_neighbours(kernels: Sequence[Floats], residuals: Floats, hessians: Floats) -> Posterior:
    """Gaussian process regression, averaged over the kernels: a class borrows from those near it."""
    shares, roots = hessians / hessians.sum(), np.sqrt(hessians)
    priors = np.array([centred(kernel, shares) for kernel in kernels])
    priors /= np.einsum("kii,i->k", priors, shares)[:, None, None]
    strengths, directions = np.linalg.eigh(priors * roots * roots[:, None])
    signals, variances = (residuals / roots) @ directions, _variances(residuals, hessians)
    ratios = variances[:, None] * np.maximum(strengths, 0.0)[:, None]
    believed = ratios / (1 + ratios) * signals[:, None]
    chances, evidence = _weighed((believed * signals[:, None] - np.log1p(ratios)).sum(axis=2) / 2)
    effects = np.einsum("kij,kj->i", directions, np.einsum("kv,kvj->kj", chances, believed)) / roots
    variance = np.exp(chances.sum(axis=0) @ np.log(variances))
    return Posterior(effects, evidence, variance * np.tensordot(chances.sum(axis=1), priors, 1))


def evidence_of_terms(residuals: Floats, hessians: Floats) -> float:
    """For terms that have one prior variance, taking their estimates to be independent."""
    variances = _variances(residuals, hessians)[:, None]
    ratios = variances * hessians
    return _weighed((variances * residuals**2 / (1 + ratios) - np.log1p(ratios)).sum(axis=1) / 2)[1]


def centred(covariance: Floats, shares: Floats) -> Floats:
    """The covariance of effects from which their weighted mean is taken."""
    covariance = covariance - shares @ covariance
    return np.asarray(covariance - (covariance @ shares)[:, None])


def of_bands(prior: Floats, levels: np.typing.NDArray[np.integer], weights: Floats) -> Floats:
    """The prior covariance of each band's mean effect."""
    parts = weights / np.bincount(levels, weights)[levels]
    if prior.ndim == 1:
        return np.diag(np.bincount(levels, prior * parts**2)).astype(np.float64)
    means = (levels == np.arange(levels.max() + 1)[:, None]) * parts
    return np.asarray(means @ prior @ means.T)


def _variances(residuals: Floats, hessians: Floats) -> Floats:
    """Each is twice the last, until they pass all that the classes show."""
    doublings = np.log2(1 + (residuals**2 / hessians).sum() / _LEAST_SIGNAL) + 8
    return np.asarray(_LEAST_SIGNAL * 2.0 ** np.arange(int(doublings)) / hessians.sum())


def _weighed(log_ratios: Floats) -> tuple[Floats, float]:
    """The posterior chance of each variance, whose prior chance halves as it doubles, and the evidence of all."""
    n_variances = log_ratios.shape[-1]
    joint = log_ratios - np.log(2) * np.arange(1, n_variances + 1) - np.log(log_ratios.size / n_variances)
    chances = np.exp(joint - joint.max())
    return chances / chances.sum(), float(joint.max() + np.log(chances.sum()))
