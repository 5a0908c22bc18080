"""Synthetic books of loans and of policies, of any size, whose true risks are known."""

from functools import cache

import numpy as np
import pandas as pd

import tablewright as tw


def loans(n_rows, seed):
    rng = np.random.default_rng(seed)
    wealth = rng.normal(size=n_rows)
    book = pd.DataFrame(
        {
            "age": (44 + 9 * wealth + rng.normal(0, 8, n_rows)).clip(18, 85).round(),
            "balance": (3000 * wealth + rng.normal(0, 2500, n_rows)).round(),
            "arrears": rng.poisson(0.4 * np.exp(-0.4 * wealth)).clip(0, 6) * 1.0,
            "home": np.where(wealth + rng.normal(size=n_rows) > 0, "owner", rng.choice(["rent", "family"], n_rows)),
        }
    )
    raw = (
        -1.9
        - 0.02 * (book["age"] - 44)
        - book["balance"] / 9000
        + 0.7 * book["arrears"]
        + 0.3 * (book["home"] == "rent")
    )
    return book.assign(
        bad=(rng.random(n_rows) < 1 / (1 + np.exp(-raw))) * 1,
        sex=np.where(wealth + rng.normal(0, 2, n_rows) > 0.5, "f", "m"),
        date=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 366, n_rows), "D"),
        weight=rng.uniform(0.2, 3, n_rows).round(2),
    )


def policies(n_rows, seed):
    rng = np.random.default_rng(seed)
    book = pd.DataFrame({"age": (18 + 60 * rng.beta(2, 3, n_rows)).round(), "area": rng.choice(list("ABCD"), n_rows)})
    rate = 0.12 * (1 + 3 * np.exp((18 - book["age"]) / 5)) * np.where(book["area"] == "D", 1.6, 1.0)
    years = rng.uniform(0.05, 1, n_rows).round(3)
    return book.assign(years=years, claims=rng.poisson(rate * years), weight=rng.uniform(0.2, 3, n_rows).round(2))


FEATURES = ["age", "balance", "arrears", "home"]


@cache
def loan_model(n_rows=6000, features=tuple(FEATURES)):
    book = loans(n_rows, 0)
    return tw.TableClassifier(n_jobs=1).fit(book[list(features)], book["bad"]).model_


@cache
def tariff(features=("age", "area")):
    book = policies(20_000, 0)
    return (
        tw.TableRegressor("poisson", n_jobs=1).fit(book[list(features)], book["claims"], exposure=book["years"]).model_
    )


def values(result, *measures, group="all"):
    return [result.get(measure, group).value for measure in measures]
