"""Cards and plans: every rule is counted again here, from predictions and raw values alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import tablewright as tw
from tablewright.fitting.classing.round_cuts import round_cuts
from tablewright.monotone import check_monotone

GRADES = ["low", "fair", "good", "high", "top"]


def applicants(n=6000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "income": rng.lognormal(10, 0.6, n),
            "balance": rng.normal(size=n),
            "arrears": rng.poisson(0.4, n),
            "grade": rng.choice(GRADES, n),
            "region": rng.choice([f"r{i}" for i in range(40)], n),
        }
    )
    raw = -2 - 0.03 * (X.age - 45) - 0.8 * (np.log(X.income) - 10) + 0.5 * X.balance**2 + 0.6 * X.arrears
    raw += -0.25 * (X.grade.map(GRADES.index) - 2) + 0.6 * (X.region.str[1:].astype(int) % 2)
    X.loc[rng.random(n) < 0.02, "income"] = np.nan
    return X, (rng.random(n) < expit(raw)).to_numpy().astype(int)


def policies(n=40_000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"age": rng.integers(18, 85, n), "power": rng.integers(40, 200, n), "fuel": rng.choice(["d", "p"], n)}
    )
    X["long"], X["lat"] = rng.uniform(2.5, 6, n), rng.uniform(49.5, 51.5, n)
    raw = -1.5 + np.exp(-(X.age - 18) / 8) + 0.004 * (X.power - 100) + 0.8 * ((X.age < 35) & (X.power > 120))
    raw += 0.9 * np.exp(-((X.long - 4.3) ** 2 + (X.lat - 50.8) ** 2) / 0.3)
    exposure = rng.uniform(0.1, 1, n)
    return X, rng.poisson(np.exp(raw) * exposure), exposure


def effects(model, X, name):
    """The score of each row's value of one feature, with the others held at the first row's."""
    probe = X.iloc[np.zeros(len(X), int)].reset_index(drop=True).assign(**{name: X[name].to_numpy()})
    return pd.Series(model.predict_raw(probe).round(11), X.index)


def bands_of(model, X, name):
    """A number for each row's band, or -1 where it is blank."""
    values, scores = X[name].dropna().sort_values(), effects(model, X, name)
    if pd.api.types.is_numeric_dtype(values):
        return (scores[values.index].diff() != 0).cumsum().reindex(X.index, fill_value=-1)
    return scores.rank(method="dense")


def assert_keeps(model, X, y, rules, weights=None):
    weights = pd.Series(1.0 if weights is None else weights, X.index)
    assert len(model.tables) <= rules.max_features
    for table in model.tables:
        (name,) = table.features
        limits, band = rules.of_feature(name), bands_of(model, X, name)
        groups = pd.DataFrame({"weight": weights, "bads": y, "goods": 1 - y})[band >= 0].groupby(band)
        assert groups.ngroups <= limits.max_bands
        assert groups.weight.sum().min() >= limits.min_band_share * weights.sum()
        assert groups[["bads", "goods"]].sum().min().min() >= limits.min_band_events
        if pd.api.types.is_numeric_dtype(X[name]):
            steps = np.sign(effects(model, X, name)[band >= 0].groupby(band).first().diff().dropna())
            assert (steps.diff().dropna() != 0).sum() <= 1


@pytest.fixture(scope="module")
def card():
    X, y = applicants()
    return tw.TableClassifier(rules="scorecard", ordered={"grade": GRADES}).fit(X, y).model_, X, y


def test_a_card_keeps_its_rules_and_finds_each_trend(card):
    model, X, y = card
    assert_keeps(model, X, y, tw.Rules())
    trends = {"age": "falling", "income": "falling", "balance": "valley", "arrears": "rising", "grade": "falling"}
    assert model.record.trends == trends
    assert all(verdict.proved for verdict in check_monotone(model))
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-5)


def test_cuts_are_round(card):
    features = {feature.name: feature for feature in card[0].features}
    assert (features["age"].cuts % 1 == 0).all()
    assert all(float(f"{cut:.3g}") == cut for name in ("income", "balance") for cut in features[name].cuts)


def test_whole_amounts_get_round_cuts_and_years_get_each_year():
    rng, shares = np.random.default_rng(0), np.full(1000, 0.001)
    amounts = round_cuts(rng.lognormal(7.8, 0.8, 1000).round(), shares, 0.005)
    assert len(amounts) > 100 and all(float(f"{cut:.3g}") == cut for cut in amounts)
    for first in (2001, 20240101):
        days = np.arange(first, first + 20.0)
        assert round_cuts(days.repeat(50), shares, 0.005).tolist() == days[1:].tolist()


def test_an_input_that_training_never_saw_scores_as_the_riskiest_band(card):
    model, X, _ = card
    for name, value in (("age", np.nan), ("grade", "new"), ("region", None)):
        row = X.iloc[:1].astype({name: object if value != value else X[name].dtype}).assign(**{name: value})
        assert model.predict_raw(row)[0] == pytest.approx(effects(model, X, name).max())


def test_noise_stays_out_and_is_no_input():
    X, y = applicants()
    X = X.join(pd.DataFrame(np.random.default_rng(1).normal(size=(len(X), 20))).add_prefix("noise"))
    estimator = tw.TableClassifier(rules="scorecard").fit(X, y)
    assert set(estimator.model_.feature_names) == set(X.columns[:6])
    assert len(estimator.feature_importances_) == 26
    assert np.array_equal(estimator.predict_proba(X.to_numpy())[:, 1], estimator.model_.predict(X))


def test_of_two_columns_that_say_the_same_one_enters():
    X, y = applicants()
    model = tw.TableClassifier(rules="scorecard").fit(X.assign(monthly=X.income / 12), y).model_
    assert len({"income", "monthly"} & {*model.feature_names}) == 1


def test_a_feature_whose_stated_trend_the_data_deny_is_reported():
    with pytest.warns(UserWarning, match="Left out.*'age'"):
        tw.TableClassifier(rules=tw.Rules(trends={"age": "rising"})).fit(*applicants(2000))


def test_a_card_that_adds_nothing_to_its_offset_is_not_called_a_constant():
    X, y = applicants()
    first = tw.TableClassifier(rules="scorecard").fit(X[["income"]], y).model_
    with pytest.warns(UserWarning, match="only a constant is added to the offset"):
        tw.TableClassifier(rules="scorecard").fit(X[["income"]], y, offset=first)


def test_order_copies_and_the_scale_of_weights_change_nothing(card):
    model, X, y = card
    order = np.random.default_rng(0).permutation(2 * len(X)) % len(X)
    again = tw.TableClassifier(rules="scorecard", ordered={"grade": GRADES}, random_state=5)
    again.fit(X.iloc[order], y[order], np.full(len(order), 0.01))
    np.testing.assert_allclose(again.model_.predict_raw(X), model.predict_raw(X), atol=1e-6)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 6), st.integers(2, 9), st.sampled_from([0, 0.02, 0.2]), st.integers(0, 60))
def test_any_rules_are_kept_on_weighted_rows(seed, features, bands, share, events):
    X, y = applicants(1500, seed)
    weights = np.random.default_rng(seed).lognormal(0, 0.5, len(y))
    rules = tw.Rules(
        max_features=features, max_bands={"*": bands, "age": 3}, min_band_share=share, min_band_events=events
    )
    model = tw.TableClassifier(rules=replace(rules, max_cells=20)).fit(X, y, weights).model_
    assert 0 < model.sums.cells <= 20
    assert_keeps(model, X, y, rules, weights)


@pytest.mark.parametrize("unknown", ["worst", "average", "refuse"])
def test_the_rules_hold_as_filed_with_the_rows_of_unknown_inputs(unknown):
    X, y = applicants()
    options = {"special_values": {"age": [-9, -8], "income": [-1]}, "unknown": unknown}
    model = tw.TableClassifier(rules=tw.Rules(max_cells=26, max_bands=4), **options).fit(X, y)
    filed = tw.bands(model, X).to_pandas()
    assert 24 <= len(filed) <= 26 and {"code -9", "code -8", "code -1"} <= set(filed.band)
    held = filed[(filed.rows > 0) & (filed.band != "missing")]
    assert held.share.min() >= 0.05 and held.table.value_counts().max() <= 4 and "region" in set(held.table)
    assert filed.value.isna().tolist() == ((filed.rows == 0) & (unknown == "refuse")).tolist()

    X, claims, exposure = policies(15_000)
    rules = tw.Rules.of("tariff", max_cells=40, zones={("long", "lat"): 8})
    plan = tw.TableRegressor("poisson", rules=rules, special_values={"age": [0]}, unknown=unknown)
    filed = tw.bands(plan.fit(X, claims, exposure=exposure))
    assert len(filed) <= 40 and "age x power" in filed["table"].to_pylist()


@pytest.mark.parametrize("unknown", ["worst", "average", "refuse"])
@pytest.mark.parametrize("shape", ["riskiest code", "ordered with blanks", "map with codes"])
def test_max_cells_counts_every_row_that_is_filed(unknown, shape):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 1, (6000, 2)), columns=["x", "y"])
    is_odd, rules, options = rng.random(len(X)) < 0.1, tw.Rules.of("tariff"), {"special_values": [-9, -8]}
    claims = rng.poisson(np.exp(np.where(is_odd, 2, X.x) + X.y))
    X["x"] = X.x.mask(is_odd, -9)
    if shape == "ordered with blanks":
        X["x"] = (10 * X.x).astype(int).map(dict(enumerate("abcdefghij")))
        options = {"ordered": {"x": [*"abcdefghij"]}}
    elif shape == "map with codes":
        rules = replace(rules, zones={("x", "y"): 30})
    for most in range(40, 45) if rules.zones else range(12, 17):
        plan = tw.TableRegressor("poisson", rules=replace(rules, max_cells=most), unknown=unknown, **options)
        assert most / 3 < len(tw.bands(plan.fit(X, claims))) <= most


def test_a_map_needs_numbers_in_both_coordinates():
    X, claims, _ = policies(2000)
    with pytest.raises(tw.TablewrightError, match="zones names 'lat', which has only blanks"):
        tw.TableRegressor("poisson", rules=tw.Rules(zones={("long", "lat"): 8})).fit(X.assign(lat=np.nan), claims)


def test_a_table_that_moves_no_price_by_one_percent_is_left_out():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.integers(0, 2, 2000), "stated": rng.choice([1.0, np.nan], 2000)})
    counts = rng.poisson(5000 * np.exp(0.3 * X["size"] + 0.005 * X.stated.isna()))  # eight standard errors
    assert list(tw.TableRegressor("poisson", rules="tariff").fit(X, counts).model_.feature_names) == ["size"]


def test_blanks_do_not_hide_that_a_size_cannot_be_met():
    X, y = applicants(2000)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    for share, name in ((0.6, "age"), ({"income": 0.6}, "income")):
        with pytest.raises(tw.TablewrightError, match=f"min_band_share=0.6 cannot be met for '{name}'"):
            tw.TableClassifier(rules=tw.Rules(min_band_share=share)).fit(X, y)


def test_the_users_cuts_and_codes_are_exempt_from_the_sizes():
    X, y = applicants()
    X.loc[:2, "arrears"], y[:3] = -9, 1
    options = {"cut_points": {"age": [19, 50]}, "special_values": {"arrears": [-9]}}
    model = tw.TableClassifier(rules="scorecard", **options).fit(X, y).model_
    assert model.features[model.position("age")].cuts.tolist() == [19, 50]
    scores = effects(model, X, "arrears")
    assert scores.min() < scores[0] < scores.max()  # three bads of three are drawn toward the average


def test_a_tariff_finds_the_pair_and_keeps_a_monotone_constraint_through_it():
    X, claims, exposure = policies()
    estimator = tw.TableRegressor("poisson", rules="tariff", monotone_constraints={"power": 1})
    model = estimator.fit(X, claims, exposure=exposure).model_
    assert ("age", "power") in [table.features for table in model.tables]
    assert model.sums.cells <= 200
    grid = pd.MultiIndex.from_product([range(18, 85), range(40, 200)], names=["age", "power"]).to_frame()
    prices = model.predict(grid.assign(fuel="d", long=4.0, lat=50.0)).reshape(67, -1)
    assert np.diff(prices).min() >= 0


def test_a_map_is_one_table_of_zones(tmp_path):
    X, claims, exposure = policies()
    rules = tw.Rules.of("tariff", zones={("long", "lat"): 12})
    model = tw.TableRegressor("poisson", rules=rules).fit(X, claims, exposure=exposure).model_
    assert [table.features for table in model.tables if {"long", "lat"} & set(table.features)] == [("long", "lat")]
    prices = pd.Series(model.predict(X.assign(age=40, power=100, fuel="d")))
    assert 5 <= prices.nunique() <= 12
    assert pd.Series(exposure).groupby(prices).sum().min() >= 0.01 * exposure.sum()
    assert np.hypot(*(X[prices == prices.max()][["long", "lat"]].mean() - [4.3, 50.8])) < 0.2


@pytest.mark.parametrize("objective", ["squared_error", "gamma", "tweedie"])
def test_amounts_with_a_heavy_tail(objective):
    X, _, _ = policies(8000)
    rng = np.random.default_rng(0)
    mean = 1000 * np.exp(0.01 * (X.power - 100))
    y = mean * rng.lognormal(-0.5, 1, len(X)) * (rng.random(len(X)) < (0.3 if objective == "tweedie" else 1))
    model = tw.TableRegressor(objective, rules="tariff").fit(X, y).model_
    assert model.feature_names == ["power"]
    assert np.corrcoef(model.predict(X), mean)[0, 1] > 0.97


@pytest.mark.parametrize("engine", ["native", "lightgbm"])
def test_ordered_labels_without_rules_can_be_monotone(engine):
    X, y = applicants()
    X["code"] = X.pop("grade").map(dict(zip(GRADES, [4, 1, 3, 9, 2], strict=True)))
    options = {"ordered": {"code": [4, 1, 3, 9, 2]}, "monotone_constraints": {"code": -1}}
    model = tw.TableClassifier(engine=engine, **options).fit(X, y).model_
    scores = np.array([model.predict_raw(X.assign(code=code)) for code in (4, 1, 3, 9, 2)])
    assert np.diff(scores, axis=0).max() <= 1e-12  # lowering adds the trees up in another order
    assert (scores[0] - scores[-1]).mean() > 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "score card"}, "scorecard"),
        ({"rules": tw.Rules(min_band_events=5000)}, "min_band_events=5000 cannot be met for 'age'"),
        ({"rules": tw.Rules(min_band_share={"arrears": 0.45})}, "min_band_share=0.45 cannot be met for 'arrears'"),
        ({"rules": tw.Rules(max_bands=2), "cut_points": {"age": [30, 50]}}, "'age' 3 bands, and max_bands is 2"),
        ({"rules": tw.Rules(max_cells=2), "cut_points": {"age": [30, 50]}}, "max_cells=2 cannot be met.*'age'"),
        ({"rules": tw.Rules(trends={"region": "rising"})}, "trends names 'region'"),
        ({"rules": tw.Rules(trends={"agee": "rising"})}, "trends names 'agee'"),
        ({"rules": tw.Rules(trends={"age": "peak"}), "monotone_constraints": {"age": -1}}, "trends makes 'age' peak"),
        ({"ordered": {"grade": GRADES[1:]}}, "ordered does not list 'low', which 'grade' holds"),
    ],
)
def test_what_cannot_be_met_is_named(options, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.TableClassifier(**options).fit(*applicants(2000))


def test_three_classes_are_refused():
    X, y = applicants(600)
    with pytest.raises(tw.TablewrightError, match=r"rules.*classes"):
        tw.TableClassifier(rules="scorecard").fit(X, y + (X.age > 60))


@pytest.mark.parametrize("has_target", [True, False])
def test_an_imported_model_becomes_a_card(has_target):
    import lightgbm

    (X, y), (new, outcomes) = applicants(), applicants(seed=1)
    X, new = (rows.astype({"grade": "category", "region": "category"}) for rows in (X, new))
    parent = tw.compile(lightgbm.LGBMClassifier(n_estimators=60, max_depth=4, verbose=-1).fit(X, y), data=X)
    simple = tw.simplify(parent, X, rules="scorecard", ordered={"grade": GRADES}, target=y if has_target else None)
    assert_keeps(simple, X, y, tw.Rules(min_band_events=30 * has_target))
    assert simple.record.unknown == "worst"
    losses = [np.logaddexp(0, m.predict_raw(new) * (1 - 2 * outcomes)).mean() for m in (simple, parent)]
    assert losses[0] < 1.02 * losses[1]


def test_loss_is_compared_against_size(tmp_path):
    X, y = applicants(4000)
    comparison = tw.compare_sizes(tw.TableClassifier(), X, y, cv=2)
    assert comparison["scorecard"].cells.mean() > comparison.variants[0].cells.mean()
    assert comparison["scorecard"].loss < comparison.variants[0].loss
    assert "against free" in str(comparison)
    assert comparison.plot().axes[0].get_xscale() == "log"
