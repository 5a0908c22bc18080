"""A refit finds the likelihood's maximum, leans toward the old values, and keeps what it was told to keep."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from glum import GeneralizedLinearRegressor, TweedieDistribution
from hypothesis import given, settings
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, random_model, random_rows
from tablewright.monotone import check_monotone
from tablewright_runtime.features import NO_CLIP, NumericFeature, TextFeature, bin_rows
from tablewright_runtime.model import Model
from tablewright_runtime.overrides import Band, Override
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum
from tablewright_runtime.validation import validate

AGE = NumericFeature("age", np.array([25.0, 35.0, 50.0, 65.0]))
AREA = TextFeature("area", ("A", "B", "C"))
POWER = NumericFeature("power", clip=NO_CLIP)
AGES, AREAS = Axis(0, np.array([2, 0, 1, 2, 3, 4], np.int32)), Axis(1, np.array([0, 0, 1, 2, 0], np.int32))
YOUNG, IN_C = Axis(0, np.array([1, 0, 0, 1, 1, 1], np.int32)), Axis(1, np.array([0, 0, 0, 1, 0], np.int32))
LINKS = {"poisson": "log", "gamma": "log", "tweedie": "log", "logistic": "logit", "squared_error": "identity"}


def tariff(objective="poisson", ages=(0.4, 0.2, 0.0, -0.1, -0.2), **record):
    def grid(axes, values, channel=Channel(0)):  # noqa: B008
        return GridTable(axes, (channel,), np.array(values, float)[:, None])

    tables = (
        grid((AGES,), ages),
        grid((AREAS,), [0.0, 0.1, 0.3]),
        grid((Axis(2, np.zeros(2, np.int32)),), [0.002], Channel(0, "slope", 2)),
        grid((YOUNG, IN_C), [0.0, 0.1, 0.0, 0.0]),
    )
    record = Record(objective=objective, source="test", takes_exposure=LINKS[objective] == "log", **record)
    return Model((AGE, AREA, POWER), TableSum(np.array([-1.0]), tables), LINKS[objective], record)


def book(truth, n_rows=20_000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(18, 80, n_rows), "area": rng.choice(list("ABC"), n_rows)})
    X["power"] = rng.lognormal(4.3, 0.4, n_rows)
    exposure, mean = rng.uniform(0.1, 1, n_rows), truth.predict(X)
    draw = {
        "poisson": lambda: rng.poisson(mean * exposure),
        "gamma": lambda: rng.gamma(2, mean * exposure / 2),
        "tweedie": lambda: rng.gamma(2 * rng.poisson(mean * exposure), 0.5),
        "logistic": lambda: rng.binomial(1, mean),
        "squared_error": lambda: rng.normal(mean),
    }
    return X, draw[truth.record.objective](), exposure if truth.link == "log" else None


def ages_of(model):
    return model.sums.tables[0].values[:, 0]


@pytest.mark.parametrize("objective", LINKS)
def test_with_no_penalty_it_is_glums_fit(objective):
    X, y, exposure = book(tariff(objective, ages=(0.9, 0.1, 0.0, 0.2, 0.5)), 4000)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    design = pd.DataFrame({"age": pd.cut(X["age"], [0, 25, 35, 50, 65, 99], right=False, labels=False)})
    design = design.assign(area=X["area"]).astype("category")
    design = design.assign(power=X["power"], pair=1.0 * ((X["age"] < 35) & (X["area"] == "C")))
    families = {"tweedie": TweedieDistribution(1.5), "logistic": "binomial", "squared_error": "normal"}
    peer = GeneralizedLinearRegressor(
        family=families.get(objective, objective), alpha=0, drop_first=True, gradient_tol=1e-11
    )
    per = 1.0 if exposure is None else exposure
    peer.fit(design, y / per, sample_weight=weights * per)
    new = tw.refit(tariff(objective), X, y, exposure=exposure, sample_weight=weights, penalty=0)
    np.testing.assert_allclose(new.predict(X), peer.predict(design), rtol=1e-6, atol=1e-7)


def test_it_follows_many_rows_and_leans_to_the_old_values_on_few():
    old, truth = tariff(), tariff(ages=(0.9, 0.4, 0.0, -0.1, -0.2))
    gains, followed = [], []
    for n_rows in (40, 100_000):
        X, y, exposure = book(truth, n_rows)
        new = tw.refit(old, X, y, exposure=exposure)
        gains.append(np.subtract(*ages_of(new)[[0, 2]]) - 0.4)
        was, now = (model.predict(X, exposure=exposure).sum() for model in (old, new))
        followed.append((now - was) / (y.sum() - was))
    assert abs(gains[0]) < 0.1
    assert 0.1 < followed[0] < 0.3 and followed[1] == pytest.approx(1)
    assert gains[1] == pytest.approx(0.5, abs=0.05)
    assert (new.record.parents, new.record.step) == ((old.hash,), "refit")


def test_the_scale_of_the_weights_and_copies_of_rows_are_no_evidence():
    X, y, exposure = book(tariff(ages=(0.9, 0.4, 0.0, -0.1, -0.2)), 600)
    once = tw.refit(tariff(), X, y, exposure=exposure).predict(X)
    heavy = tw.refit(tariff(), X, y, exposure=exposure, sample_weight=np.full(600, 1e4))
    np.testing.assert_allclose(heavy.predict(X), once, rtol=1e-6)
    index = np.tile(np.arange(600), 20)
    copied = tw.refit(tariff(), X.iloc[index], y[index], exposure=exposure[index], groups=index)
    np.testing.assert_allclose(copied.predict(X), once, rtol=1e-6)
    copied = tw.refit(tariff(), X.iloc[index], y[index], exposure=exposure[index])
    np.testing.assert_allclose(copied.predict(X), once, rtol=1e-6)


def test_grouped_rows_count_as_the_rows_that_they_stand_for():
    X, y, _ = book(tariff("logistic", ages=(0.9, 0.4, 0.0, -0.1, -0.2)), 5000)
    rows = X.assign(age=X["age"] // 10 * 10, power=70.0, y=y)
    counted = rows.value_counts().reset_index()
    grouped = tw.refit(tariff("logistic"), counted, "y", sample_weight="count")
    np.testing.assert_allclose(grouped.predict(rows), tw.refit(tariff("logistic"), rows, "y").predict(rows), rtol=1e-6)


@pytest.mark.parametrize(("frozen", "kept"), [("age", {0, 3}), (["power", ("age", "area")], {2, 3})])
def test_frozen_tables_keep_their_values(frozen, kept):
    X, y, exposure = book(tariff(ages=(0.9, 0.4, 0.0, -0.1, -0.2)))
    old = tariff().with_reference(X, exposure)
    new = tw.refit(old, X, y, frozen, exposure)
    pairs = enumerate(zip(old.sums.tables, new.sums.tables, strict=True))
    assert {n for n, (a, b) in pairs if np.allclose(a.values, b.values, rtol=0, atol=1e-14)} == kept


@pytest.mark.parametrize("penalty", [0, 1])
def test_a_cell_set_by_hand_keeps_its_relativity_and_no_other_makes_up_for_it(penalty):
    youngest = Override(bands=(Band(feature="age", intervals=((None, 25.0),)),), change=-0.3)
    old = tariff(filed=True, overrides=(youngest,))
    X, y, exposure = book(tariff(ages=(0.9, 0.5, 0.0, -0.1, -0.2)))
    new = tw.refit(old, X, y, exposure=exposure, penalty=penalty)
    assert ages_of(new)[[0, 2]].tolist() == [0.4, 0.0]
    probes = pd.DataFrame({"age": [20, 30, 40] * 3, "area": np.repeat(list("ABC"), 3), "power": 70})
    by_age = new.predict_raw(probes).reshape(3, 3).mean(axis=0)
    assert by_age[:2] - by_age[2] == pytest.approx([0.4 + 0.1 / 3, 0.5 + 0.1 / 3], abs=0.06)
    assert new.record.overrides[0].change == pytest.approx(-0.5, abs=0.06)
    assert new.predict(X, exposure=exposure).sum() == pytest.approx(y.sum())


@pytest.mark.parametrize("penalty", [0, 1])
@pytest.mark.parametrize("limit", [{"trends": {"age": "falling"}}, {"monotone": {"age": -1}}], ids=str)
def test_directions_hold_against_the_rows(limit, penalty):
    X, y, exposure = book(tariff(ages=(0.9, -0.3, 0.0, 0.3, -0.6)))
    new = tw.refit(tariff(**limit), X, y, exposure=exposure, penalty=penalty)
    assert all(verdict.proved for verdict in check_monotone(new))
    assert "monotone" in limit or (np.diff(ages_of(new)) <= 0).all()
    assert np.subtract(*ages_of(new)[[0, 4]]) > 1.1


@pytest.mark.parametrize("monotone", [None, {"x0": 1}])
def test_a_large_model_learns_a_drift_and_is_not_harmed_by_none(monotone):
    rng = np.random.default_rng(0)

    def rows(drift):
        X = pd.DataFrame(rng.normal(size=(6000, 4)), columns=["x0", "x1", "x2", "x3"])
        mean = X.x0 + np.sin(2 * X.x1) * X.x2 + X.x1 * X.x3 + drift * (np.abs(X.x2) - 0.7 * X.x0)
        return X, mean + rng.normal(0, 0.5, len(X))

    old = tw.TableRegressor(monotone_constraints=monotone, max_interaction_order=2).fit(*rows(0)).model_
    assert old.sums.cells > 1000
    for drift, most in ((0, 1.005), (1, 0.4)):
        new, (X, y) = tw.refit(old, *rows(drift)), rows(drift)
        assert np.mean((new.predict(X) - y) ** 2) < most * np.mean((old.predict(X) - y) ** 2)
        assert all(verdict.proved for verdict in check_monotone(new))
        assert [len(feature.cuts) for feature in new.features] == [len(feature.cuts) for feature in old.features]


@settings(max_examples=8)
@given(st.integers(0, 500), st.sampled_from([2, 3, 5]), st.sampled_from([0, 1]))
def test_imported_trees_stay_monotone_on_rows_that_go_the_other_way(seed, depth, penalty):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(0, 8, (3000, 4)), columns=list("abcd"), dtype=float)
    y = X.a * (1 + X.b % 3) - X.c * (X.d > 3) + rng.normal(size=3000)
    trees = xgboost.XGBRegressor(n_estimators=6, max_depth=depth, monotone_constraints={"a": 1, "c": -1}, n_jobs=1)
    old = tw.compile(trees.fit(X, y), X)
    other = X.c - X.a * (X.b < 4) + X.a * (X.b > 6) + rng.normal(size=3000)
    new = tw.refit(old, X, other, penalty=penalty)
    assert [verdict.status for verdict in check_monotone(new)] == ["proved"] * 2
    assert np.var(new.predict(X) - other) < np.var(old.predict(X) - other)


@settings(max_examples=10)
@given(st.integers(0, 500), st.booleans(), st.sampled_from([0, 1]))
def test_any_shape_of_model_fits_its_rows_better(seed, slopes, penalty):
    old = random_model(seed, slopes=slopes, n_grids=3, n_trees=2, depth=3)
    X = random_rows(old.features, 1500, seed)
    y = random_model(seed, slopes=slopes, n_grids=2, n_trees=0).predict(X) + np.random.default_rng(0).normal(size=1500)
    validate(new := tw.refit(old, X, y, penalty=penalty))
    assert np.var(new.predict(X) - y) <= np.var(old.predict(X) - y)
    assert np.mean(new.predict(X) - y) == pytest.approx(0, abs=1e-7)


def test_several_classes_move_toward_new_shares():
    old = random_model(0, "softmax", 3, slopes=True, n_grids=3, n_trees=1, depth=2)
    truth = replace(
        old, sums=TableSum(old.sums.intercept, tuple(replace(t, values=-t.values) for t in old.sums.tables))
    )
    X = random_rows(old.features, 20_000)
    drawn = (truth.predict(X).cumsum(axis=1) < np.random.default_rng(0).random((20_000, 1))).sum(axis=1)
    validate(new := tw.refit(old, X, np.array(old.record.classes)[drawn]))
    before, after = (np.square(model.predict(X) - truth.predict(X)).mean() for model in (old, new))
    assert after < 0.05 * before
    assert new.predict(X).mean(axis=0) == pytest.approx(np.bincount(drawn) / 20_000, rel=1e-5)


def test_a_card_keeps_its_scale_and_its_blanks_stay_at_the_riskiest_band():
    X, y, _ = book(tariff("logistic"), 8000)
    model = tw.TableClassifier(rules="scorecard").fit(X, y)
    scale = {"pdo": 40, "cutoff": 410, "grades": {"A": 420, "B": None}}
    old = tw.scorecard(model, X, integer=True, reason_codes={"age": "R1"}, **scale)
    X, y, _ = book(tariff("logistic", ages=(0.9, 0.7, 0.0, -0.5, -0.9)), 8000, seed=1)
    X.loc[:9, "area"] = "new"
    with pytest.warns(match="10 of 8,000 rows have a blank, code or label of 'area'"):
        new = tw.refit(old, X, y)
    assert (new.card.scale, new.card.reasons.texts) == (old.card.scale, old.card.reasons.texts)
    assert np.ptp(new.points(X)) > np.ptp(old.points(X)) + 30
    points = new.points({"age": [40] * 4, "area": ["A", "B", "C", None], "power": [70] * 4})
    assert points[3] == points[:3].min()


def test_what_cannot_be_refitted_is_refused():
    X, y, _ = book(tariff(), 100)
    for model, options, message in (
        (tariff(), {"frozen": ["ages"]}, "Did you mean 'age'"),
        (tariff(), {"frozen": [["age", "power"]]}, "no table on just"),
        (tariff(), {"penalty": -1}, "penalty cannot be"),
        (tariff(), {"y": 0 * y}, "same outcome"),
        (replace(tariff(classes=(0, 1)), link="identity"), {}, "on the log odds"),
    ):
        with pytest.raises(tw.TablewrightError, match=message):
            tw.refit(model, X, **{"y": y} | options)


def test_calibration_moves_only_the_level():
    old = tariff()
    X, y, exposure = book(old, 2000)
    for options, total in (
        ({"mean": 0.07}, 0.07 * exposure.sum()),
        ({"target": y}, y.sum()),
        ({"target": y, "loss_ratio": 0.65}, y.sum() / 0.65),
    ):
        new = tw.calibrate(old, X, exposure=exposure, **options)
        assert new.predict(X, exposure=exposure).sum() == pytest.approx(total, rel=1e-12)
        assert new.sums.tables == old.sums.tables


def test_calibration_undoes_oversampling_and_says_what_becomes_of_the_points():
    truth = replace(tariff("logistic"), sums=TableSum(np.array([-4.0]), tariff().sums.tables[:2]))
    X, y, _ = book(truth, 200_000)
    kept = (y == 1) | (np.arange(len(y)) % 20 == 0)
    inflated = replace(truth, sums=replace(truth.sums, intercept=truth.sums.intercept + np.log(20)))
    card = tw.scorecard(inflated, X[kept], integer=True, cutoff=510)
    new = tw.calibrate(card, X[kept], mean=y.mean(), target=y[kept])
    assert new.sums.intercept[0] == pytest.approx(truth.sums.intercept[0], abs=0.03)
    [move] = np.unique(new.points(X[kept]) - card.points(X[kept]))
    assert f"Every score rises by {move:g} points. The cut-off of 510 now accepts 100.0%" in new.record.note
    assert (new.reasons(X[:500]) == card.reasons(X[:500])).all()
    assert tw.calibrate(card, X, mean=1e-6).predict(X).mean() == pytest.approx(1e-6, rel=1e-10)


def test_each_class_gets_its_share():
    model = random_model(0, "softmax", 3)
    X, y = random_rows(model.features, 100), np.repeat(model.record.classes, [50, 30, 20])
    assert_agree(tw.calibrate(model, X, target=y).predict(X).mean(axis=0), np.array([0.5, 0.3, 0.2]))


@pytest.mark.parametrize(
    ("objective", "options", "message"),
    [
        ("logistic", {}, "needs the level"),
        ("logistic", {"mean": 3}, "between 0 and 1"),
        ("logistic", {"target": np.zeros(50)}, "never occurs"),
        ("poisson", {"target": np.ones(50), "mean": 1}, "target alone"),
        ("poisson", {"target": np.ones(50), "loss_ratio": 65}, "as a fraction"),
    ],
)
def test_an_unclear_level_is_refused(objective, options, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.calibrate(tariff(objective), book(tariff(), 50)[0], **options)


def test_the_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, exposure = book(tariff(), 2000)
    X.assign(claims=y, years=exposure, shift=np.log(2)).to_csv("book.csv", index=False)
    tariff().save("old.json")
    rows = ("old.json", "book.csv", "--target", "claims", "--exposure", "years")
    done = cli("refit", *rows, "--frozen", "area", "--offset", "shift", "--penalty", 2, "-o", "new.json")
    assert done.code == 0, done.err
    assert "Frozen tables: 'area', 'age x area'" in tw.load("new.json").record.note
    expected = tw.refit(tariff(), X, y, "area", 2 * exposure, penalty=2)
    np.testing.assert_allclose(tw.load("new.json").predict(X), expected.predict(X), rtol=1e-5)
    assert "is multiplied by" in cli("calibrate", *rows, "--loss-ratio", 0.5, "-o", "level.json").out
    assert tw.load("level.json").predict(X, exposure=exposure).sum() == pytest.approx(2 * y.sum())


def test_a_long_column_is_binned_as_a_short_one_is():
    model = random_model(0)
    rows = model.encode(random_rows(model.features, 12_000))
    in_parts = np.hstack([bin_rows(model.features, part) for part in np.split(rows, 2)])
    np.testing.assert_array_equal(bin_rows(model.features, rows), in_parts, strict=True)
