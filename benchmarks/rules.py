"""Scorecards against optbinning and tariffs against a GLM: loss, steadiness, noise and time."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tablewright as tw
from benchmarks.harness import DataSet, Result, at_least, at_most, geometric_mean, load_set
from tablewright.data.objectives import Objective

CARDS = ("german_credit", "taiwan_credit", "adult", "spambase", "hmeq", "bank_marketing", "give_me_some_credit")
TARIFFS = {"bemtpl97_freq": 0.9, "fremtpl2_freq": 0.55}  # the share of the gap to close
MOST_POLICIES, REFITS = 260_000, 5


def measure(data: Path) -> list[Result]:
    return [_cards(data), _tariffs(data)]


def _cards(data: Path) -> Result:
    rows, ratios = [], []
    for name in CARDS:
        whole = load_set(data, name)
        train, test = replace(whole, y=np.unique(whole.y, return_inverse=True)[1]).split()
        card, share_of_time = _timed_beside_default(train, "scorecard")[::2]
        raw = card.predict_raw(test.X)
        ratios.append(_loss(test, raw) / (theirs := _loss(test, _optbinning(train)(test.X))))
        approved = [scores <= np.quantile(scores, 0.8) for scores in (raw, *_refitted(train, test, "scorecard"))]
        flips = np.mean(approved[0] != np.array(approved[1:]), axis=1)
        noise = pd.DataFrame(np.random.default_rng(2).normal(size=(len(train.y), 20))).add_prefix("noise")
        noisy = _fit(replace(train, X=train.X.join(noise)), "scorecard")
        entered = sum(table.features[0] in noise for table in noisy.tables)
        figures = f"{_loss(test, raw):.4f} {theirs:.4f} {ratios[-1]:.3f} {flips.mean():.1%} {flips.max():.1%}"
        rows.append([name, str(card.sums.cells), *figures.split(), str(entered), f"{share_of_time:.2f}"])
        at_most(f"{name}: loss over optbinning's", ratios[-1], 1.005)
        at_most(f"{name}: percent flipped, at worst", 100 * flips.max(), 1)
    rows.append(["Geometric mean", "", "", "", f"{geometric_mean(ratios):.3f}", "", "", "", ""])
    at_most("Cards' loss over optbinning's", geometric_mean(ratios), 0.975)
    method = (
        "Log loss on a fifth of the rows, of sets that informed the defaults, mostly by other splits. optbinning has "
        "the same limits, its twelve features of most information value, and a logistic regression on the weights of "
        "evidence. A decision flips if it differs, at 80% approval, after a refit on 99% of the rows: the mean and "
        f"the worst of {REFITS} draws. Noise counts the features that enter from twenty random columns. Time is over a "
        "default fit's, on one thread."
    )
    header = ["Set", "Cells", "Loss", "optbinning", "Ratio", "Flips", "Worst", "Noise", "Time"]
    return Result("Scorecards", method, header, rows)


def _tariffs(data: Path) -> Result:
    rows = []
    for name, target in TARIFFS.items():
        train, test = load_set(data, name).split()
        train = train.take(np.arange(min(len(train.y), MOST_POLICIES)))
        plan, free, share_of_time = _timed_beside_default(train, "tariff")
        raw = plan.predict_raw(test.X)
        ours, best, glm = (_loss(test, scores) for scores in (raw, free.predict_raw(test.X), _glm(train)(test.X)))
        moved = np.sqrt(np.mean((raw - _refitted(train, test, "tariff")) ** 2, axis=1))
        closed = (glm - ours) / (glm - best)
        figures = f"{glm:.5f} {ours:.5f} {best:.5f} {closed:.0%} {moved.mean():.3f} {moved.max():.3f}"
        rows.append([name, str(plan.sums.cells), *figures.split(), f"{share_of_time:.2f}"])
        at_least(f"{name}: gap closed", closed, target)
        at_most(f"{name}: movement, at worst", moved.max(), 0.025)
    method = (
        f"Poisson deviance on the same split, from up to {MOST_POLICIES:,} policies. The GLM has one-hot labels and "
        "deciles, with `alpha=1e-4`. Movement is the root mean square of the log ratio of prices after those refits."
    )
    header = ["Set", "Cells", "GLM", "Tariff", "Default model", "Gap closed", "Movement", "Worst", "Time"]
    return Result("Tariffs", method, header, rows)


def _fit(train: DataSet, rules: str | None, seed: int = 0) -> tw.Model:
    kind = tw.TableClassifier if train.objective == "logistic" else tw.TableRegressor
    estimator = kind(objective=train.objective, rules=rules, n_jobs=1, random_state=seed)
    return estimator.fit(train.X, train.y, train.weight, train.exposure).model_


def _timed_beside_default(train: DataSet, rules: str) -> tuple[tw.Model, tw.Model, float]:
    models, seconds = [], []
    for given in (rules, None):
        _fit(train.take(np.arange(800)), given and tw.Rules.of(given, min_band_events=0))  # compiles
        start = time.perf_counter()
        models.append(_fit(train, given))
        seconds.append(time.perf_counter() - start)
    return *models, seconds[0] / seconds[1]


def _refitted(train: DataSet, test: DataSet, rules: str) -> np.ndarray:
    """[draws, test rows]: the raw scores after each refit on 99% of the rows, shuffled, with another seed."""
    scores = []
    for seed in range(1, REFITS + 1):
        nearly = train.take(np.random.default_rng(seed).permutation(len(train.y))[: int(0.99 * len(train.y))])
        scores.append(_fit(nearly, rules, seed).predict_raw(test.X))
    return np.array(scores)


def _loss(test: DataSet, raw: np.ndarray) -> float:
    return Objective(test.objective).mean_loss(test.y.astype(float), raw, test.weight, test.exposure)


def _optbinning(train: DataSet) -> Callable[[Any], np.ndarray]:
    from optbinning import BinningProcess
    from sklearn.linear_model import LogisticRegression

    def plain(X: pd.DataFrame) -> pd.DataFrame:
        return X.astype(dict.fromkeys(labelled, object))

    labelled = list(train.X.select_dtypes(exclude="number"))
    process = BinningProcess(
        list(train.X),
        categorical_variables=labelled,
        max_n_bins=8,
        min_bin_size=0.05,
        selection_criteria={"iv": {"strategy": "highest", "top": 12}},
        binning_fit_params={name: {"min_bin_n_event": 30, "min_bin_n_nonevent": 30} for name in train.X},
    )
    with warnings.catch_warnings(action="ignore"):
        evidence = process.fit(plain(train.X), train.y).transform(plain(train.X), metric_missing="empirical")
    regression = LogisticRegression(max_iter=1000).fit(evidence, train.y)
    return lambda X: regression.decision_function(process.transform(plain(X), metric_missing="empirical"))


def _glm(train: DataSet) -> Callable[[Any], np.ndarray]:
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import PoissonRegressor
    from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

    deciles = (KBinsDiscretizer(10, subsample=None), list(train.X.select_dtypes("number")))
    encoder = make_column_transformer(deciles, remainder=OneHotEncoder(handle_unknown="ignore"))
    with warnings.catch_warnings(action="ignore"):  # of deciles that coincide
        design = encoder.fit_transform(train.X)
    glm = PoissonRegressor(alpha=1e-4, solver="newton-cholesky").fit(design, train.y / train.exposure, train.exposure)
    return lambda X: np.log(glm.predict(encoder.transform(X)))
