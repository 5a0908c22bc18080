import warnings

import numpy as np
import pytest

import tablewright as tw
from tablewright.rating.filing import Filing
from tablewright.review.scorecards.keeping import with_card_of
from tablewright_runtime.features import bin_rows

LOW, HIGH = ("B1", "Balance too low"), ("B2", "Balance too high")


@pytest.fixture(scope="module")
def loans():
    """Risk is U-shaped in the balance."""
    rng = np.random.default_rng(0)
    X = {"balance": rng.uniform(0, 1000, 6000), "late": rng.poisson(1, 6000), "age": rng.integers(18, 80, 6000)}
    raw = ((X["balance"] - 500) / 350) ** 2 + 0.4 * X["late"] - 2.5 + (X["age"] < 30) * (1.5 - 0.9 * X["late"])
    return X, (rng.random(6000) < 1 / (1 + np.exp(-raw))) * 1


@pytest.fixture(scope="module")
def model(loans):
    return tw.TableClassifier(rules="scorecard").fit(*loans).model_


def given(card, X, text):
    return (card.reasons(X) == text).any(axis=1)


@pytest.mark.parametrize("low", ["< 123.4", (None, 123.4), "[0, 123.4)", " Below 123.4"])
def test_a_range_has_its_own_code_to_its_very_end(model, loans, low):
    X = loans[0]
    card = tw.scorecard(model, X, reason_codes={("balance", low): LOW, ("balance", ">= 500"): HIGH})
    edge = {"balance": [-1, np.nextafter(123.4, 0), 123.4, 990], "late": [0] * 4, "age": [50] * 4}
    assert card.reasons(edge)[:, 0].tolist() == [": ".join(LOW)] * 2 + ["balance", ": ".join(HIGH)]
    assert np.array_equal(given(card, X, ": ".join(LOW)), X["balance"] < 123.4)
    assert np.array_equal(card.predict(X), model.predict(X))
    assert np.array_equal(with_card_of(card, model).reasons(X), card.reasons(X))


def test_one_code_for_both_ends_is_pointed_out(model, loans):
    with pytest.warns(UserWarning, match="Both low and high values of 'balance'"):
        tw.scorecard(model, loans[0], reason_codes={"balance": HIGH})
    with warnings.catch_warnings(action="error"):
        tw.scorecard(model, loans[0], reason_codes={"balance": HIGH, ("balance", "< 500"): LOW, "late": "L"})


def test_the_words_of_a_band_are_a_range_that_adds_no_cut(model, loans):
    bands = [row["band"].removesuffix(", or missing") for row in tw.bands(model).to_pylist() if row["table"] == "late"]
    assert bands[0] in ("0", "0 to 1")
    card = tw.scorecard(model, loans[0], reason_codes={("late", band): f"Late {band}" for band in bands})
    assert [len(f.cuts) for f in card.features] == [len(f.cuts) for f in model.features]


def test_the_least_shortfall(model, loans):
    X = loans[0]
    shares = -20 / np.log(2) * model.contributions(X).values
    card = tw.scorecard(model, X, min_shortfall=5)
    for column, name in enumerate(model.feature_names):
        assert np.array_equal(given(card, X, name), shares[:, column].mean() - shares[:, column] >= 5)
    whole = tw.scorecard(model, X, integer=True, baseline="max")
    points = [row["points"] for row in tw.bands(whole).to_pylist() if row["table"] == "balance"]
    for least, is_given in ((np.ptp(points), True), (np.ptp(points) + 0.01, False)):
        strict = tw.scorecard(model, X, integer=True, baseline="max", min_shortfall=least)
        assert given(strict, X, "balance").any() == is_given


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ({"balance": "B", "age": "A"}, "no reason code for 'late'. Add"),
        ({("balance", "< 500"): "B", "age": "A", "late": "L"}, "'balance' where it is >= 500, or missing"),
        ({("balance", "< 500"): "B", ("balance", "400 to 600"): "C"}, "two reasons"),
        ({("balance", (600, 400)): "B"}, "is empty"),
        ({("balance", "lowish"): "B"}, "or a range such as"),
    ],
)
def test_strict_codes_leave_no_gap(model, loans, codes, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.scorecard(model, loans[0], reason_codes=codes, strict=True)


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("rules", [None, tw.Rules(max_bands=6, max_interactions=2)])
def test_a_best_band_is_never_a_reason(loans, rules, integer):
    X = loans[0]
    model = tw.TableClassifier(rules=rules).fit(*loans).model_
    card = tw.scorecard(model, X, integer=integer)
    assert any(len(table.features) > 1 for table in card.tables)
    filing, bins = Filing(card), bin_rows(card.features, card.encode(X))
    for table in filing.one_way.values():
        points = filing.points(table)[table.locate(bins)]
        assert not given(card, X, table.name)[points == points.max()].any()
        assert given(card, X, table.name).any()


def test_the_command_and_its_exports(model, loans, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.json")
    lines = 'balance,"[0, 480)",B1,Too low\nbalance,,B2,Too high\nlate,,L,Late\nage,,A,Age\nincome,,I,Unused\n'
    (tmp_path / "codes.csv").write_text(f"feature,value,code,wording\n{lines}")
    result = cli(
        "scorecard",
        *["model.json", "--reason-codes", "codes.csv", "--strict", "--min-shortfall", "3", "-o", "card.json"],
    )
    assert "3 points or more" in result.out and "codes of 'income'" in result.err
    card = tw.load("card.json")
    assert (loans[0]["balance"][given(card, loans[0], "B2: Too high")] >= 480).all()
    tw.export_onnx(card, "card.onnx", outputs=["reasons"])
    (tmp_path / "card.sql").write_text(tw.export_sql(card, "duckdb", "t", outputs=["reasons"]))
    assert all(tw.verify(card, name, loans[0], max_probes=300).passed for name in ("card.onnx", "card.sql"))
