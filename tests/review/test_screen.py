import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from scipy.stats.contingency import association
from sklearn.metrics import auc, roc_auc_score

import tablewright as tw

N = 5000


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.integers(0, 6, N), "score": rng.normal(size=N), "noise": rng.normal(size=N)})
    X["twin"] = np.exp(-X.score + rng.normal(size=N) / 3)
    X["home"] = rng.choice(["own", "rent", "other", None], N)
    X["tenure"] = np.where(rng.random(N) < 0.8, X.home, "rent")
    return X, 0.25 * X.level + 0.7 * X.score + 0.5 * (X.home == "rent") - 2, rng.uniform(0.2, 3, N)


def screened(*arguments, **options):
    return tw.screen(*arguments, **options).to_pandas().set_index("feature")


def by_hand(bands, first, second):
    totals = pd.DataFrame({"a": first, "b": second}).groupby(bands.to_numpy(object), dropna=False).sum()
    shares = (totals / totals.sum()).eval("risk = a / b").sort_values("risk", ascending=False)
    area = auc([0, *shares.b.cumsum()], [0, *shares.a.cumsum()])
    return ((shares.a - shares.b) * np.log(shares.a / shares.b)).sum(), 2 * area - 1


@pytest.mark.parametrize("kind", ["classes", "counts", "numbers"])
def test_information_value_and_gini_agree_with_other_code(rows, kind):
    (X, raw, weights), rng = rows, np.random.default_rng(1)
    if kind == "counts":
        y = rng.poisson((years := rng.uniform(0.1, 1, N)) * np.exp(raw))
        found, sides = screened(X, y, weights, years), (weights * y, weights * years)
    else:
        y = raw + rng.logistic(size=N)
        is_high = y > (0 if kind == "classes" else np.average(y, weights=weights))
        found = screened(X, np.where(is_high, "bad", "good") if kind == "classes" else y, weights)
        sides = weights * is_high, weights * ~is_high
        assert found.gini["score"] == pytest.approx(
            2 * roc_auc_score(is_high, X.score, sample_weight=weights) - 1, 0.03
        )
    for name in ("level", "home"):
        assert tuple(found.loc[name, ["information_value", "gini"]]) == pytest.approx(by_hand(X[name], *sides))
    deciles = pd.qcut(X.score, 10, labels=False)
    assert found.information_value["score"] == pytest.approx(by_hand(deciles, *sides)[0], rel=0.05)
    assert found.index[0] == "score" and found.information_value["noise"] < 3 * found.by_chance["noise"]
    assert found.leakage.isna().all() and not found.special_codes.map(len).any()


def test_copies_are_no_evidence_and_counts_are(rows):
    X, raw, _ = rows
    X = X.assign(bad=raw + np.random.default_rng(1).logistic(size=N) > 0)
    pd.testing.assert_frame_equal(screened(pd.concat([X] * 3), "bad"), screened(X, "bad"))
    coarse = X[["level", "home", "bad"]]
    grouped = coarse.value_counts(dropna=False).reset_index()
    pd.testing.assert_frame_equal(screened(grouped, "bad", "count"), screened(coarse, "bad"))


def test_blanks_and_correlates(rows):
    X, raw, _ = rows
    found = screened(X.assign(bad=raw > -1), "bad")
    assert found.blanks["home"] == pytest.approx(X.home.isna().mean()) and "bad" not in found.index
    assert found.closest_correlate[["score", "home"]].tolist() == ["twin", "tenure"]
    assert found.correlation["score"] == pytest.approx(spearmanr(X.score, X.twin).statistic)
    cramer = association(pd.crosstab(X.home.fillna(""), X.tenure.fillna("")))
    assert found.correlation["home"] == pytest.approx(cramer, abs=0.005)


def test_special_codes_are_suspected_and_honest_numbers_are_not():
    rng = np.random.default_rng(0)

    def coded(values, *codes):
        return np.where(rng.random(N) < 0.05, rng.choice(codes, N), values)

    X = {
        "months": coded(rng.integers(0, 200, N), -9, -8, -7),
        "late": coded(rng.poisson(1.5, N), 96, 98),
        "income": coded(np.rint(rng.lognormal(10, 1, N)), 99999),
        "days": coded(-rng.integers(0, 15000, N), 365243),
        "since": coded(rng.integers(0, 900, N), -1),
        "change": np.rint(rng.normal(8, 3, N)),
        "amount": np.where(rng.random(N) < 0.7, 0, rng.uniform(5000, 6000, N)),
        "percent": rng.integers(0, 100, N),
        "tail": np.rint(rng.pareto(1, N)),
    }
    found = screened(X, y := rng.integers(0, 2, N)).special_codes.map(list).to_dict()
    expected = {"months": [-9, -8, -7], "late": [96, 98], "income": [99999], "days": [365243], "since": [-1]}
    assert {name: codes for name, codes in found.items() if codes} == expected
    assert not len(screened(X, y, special_values={"late": [96, 98]}).special_codes["late"])


def test_signs_of_leakage():
    rng = np.random.default_rng(0)
    y = rng.random(N) < np.linspace(0.05, 0.35, N)
    X = {
        "status": y + rng.normal(size=N) / 5,
        "recovered": np.where(y & (rng.random(N) < 0.3), rng.uniform(1, 900, N), 0),
        "agent": np.where(y & (rng.random(N) < 0.2), "Ann", None),
        "number": np.arange(N) * 3,
        "strong": y * 1.2 + rng.normal(size=N),
    }
    signs = screened(X, y).leakage
    assert "gives the target away" in signs["status"] and "only one outcome" in signs["recovered"]
    assert "blank" in signs["agent"] and "like an id" in signs["number"] and pd.isna(signs["strong"])


def test_a_number_that_is_certain_only_at_its_far_end_is_no_leak():
    rng = np.random.default_rng(0)
    gain = np.where(rng.random(N) < 0.1, rng.uniform(0, 20, N), 0)
    y = rng.logistic(size=N) + gain > 1
    code = np.where(y & (rng.random(N) < 0.2), -1, rng.integers(0, 50, N))
    fee = np.where(y & (rng.random(N) < 0.03), rng.uniform(1, 9, N), 0)  # too few in any one band to surprise
    signs = screened({"gain": gain, "code": code, "fee": fee}, y).leakage
    assert pd.isna(signs["gain"]) and signs[["code", "fee"]].str.contains("only one outcome").all()


@pytest.mark.parametrize(
    ("y", "message"),
    [(["a", "b", "c"], "more than two"), ([0.5] * 3, "in every row"), ([1, np.nan, 0], "finite"), ([0, 1], "2 values")],
)
def test_bad_targets_are_refused(y, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.screen({"x": [1, 2, 3]}, y)


def test_the_command(rows, cli, tmp_path):
    X, raw, _ = rows
    X.assign(bad=(raw > -1) * 1, flat=1, empty=np.nan).to_csv(data := tmp_path / "rows.csv", index=False)
    assert cli("screen", data, "--target", "bad").out.splitlines()[1].startswith("score")
    assert cli("screen", data, "--target", "bad", "--drop", "twin", "-o", tmp_path / "out.csv").code == 0
    assert len(pd.read_csv(tmp_path / "out.csv")) == 6
    assert "--target" in cli("screen", data).err
