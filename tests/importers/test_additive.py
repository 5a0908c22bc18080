"""GLMs, EBMs and optbinning's cards, against their own predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import tablewright as tw
from synthetic_policies import check_every_target, policies
from tablewright_runtime.errors import TablewrightError

ROWS = policies()
EDGES = [17, 25, 40.5, 65, 120]
BANDED = ROWS.assign(band=pd.cut(ROWS.age, EDGES), **{"vehicle age": ROWS.power * 2})
FORMULAS = [
    "age + density + region + C(doors) + garage",
    "0 + band + region * fuel + region:density",
    "pd.cut(age, [17, 25, 40.5, 65, 120]) + np.minimum(density, 50) + I(power > 8) + I(region == 'south'):age",
    "np.maximum(age / 2 - 15, 0) + np.clip(density, 5, 80) + C(np.minimum(power, 9)) + I(doors == 3) + center(age)",
]


def glm(formula, family=None, **options):
    import statsmodels.api as sm

    return sm.GLM.from_formula(formula, BANDED, family=family or sm.families.Poisson(), **options).fit()


def glum_model(**options):
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(**{"family": "poisson", "alpha": 0.01} | options)


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, np.asarray(theirs), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        *FORMULAS,
        "C(region, Treatment('south')) + C(fuel, Sum) + Q('vehicle age')",
        "pd.cut(age, EDGES, right=False, labels=False)",
        "C(np.digitize(age, EDGES)) + region.isin(['north', 'east']) + density.between(10, 20) + standardize(power)",
    ],
)
def test_statsmodels_formulas(terms):
    fitted = glm(f"claims ~ {terms}", exposure=ROWS.exposure)
    model = tw.compile(fitted, BANDED)
    assert_same(model.predict(BANDED, exposure=ROWS.exposure), fitted.fittedvalues)
    assert_same(tw.compile(fitted).predict(BANDED), fitted.predict(BANDED))


@pytest.mark.parametrize(
    "terms",
    [
        *FORMULAS[:2],
        "np.maximum(age - 30, 0) + I(power > 9) + np.clip(density, 5, 80)",
        "`vehicle age` + np.minimum(`vehicle age`, 12) + C(region)",
    ],
)
def test_glum_formulas(terms):
    fitted = glum_model(formula=f"claims ~ {terms}", fit_intercept="0 +" not in terms).fit(BANDED, context={"pd": pd})
    for data in (BANDED, None):
        assert_same(tw.compile(fitted, data).predict(BANDED), fitted.predict(BANDED, context={"pd": pd}))


@pytest.mark.parametrize("options", [{"drop_first": True}, {"cat_missing_method": "convert"}, {"family": "tweedie"}])
def test_glum_frames_and_arrays(options):
    X = ROWS[["age", "region", "doors", "garage"]].astype({"region": "category", "doors": "category"})
    if "cat_missing_method" in options:
        X = X.assign(region=X.region.mask(ROWS.power > 10))
    for rows in (X, ROWS[["age", "power"]].to_numpy(float)):
        fitted = glum_model(**options).fit(rows, ROWS.claims)
        assert_same((model := tw.compile(fitted, rows)).predict(rows), fitted.predict(rows))
    assert model.record.tweedie_power == (1.5 if "family" in options else None)


def test_statsmodels_matrices():
    import statsmodels.api as sm

    X = pd.get_dummies(ROWS[["age", "region"]], drop_first=True, dtype=float)
    gamma = sm.families.Gamma(sm.families.links.Log())
    for rows in (X, X.to_numpy()):
        design = sm.add_constant(rows)
        kinds = (sm.GLM(ROWS.cost, design, gamma), sm.OLS(ROWS.cost, design), sm.Logit(ROWS.bad, design))
        for fitted in (kind.fit() for kind in kinds):
            assert_same(tw.compile(fitted, rows).predict(rows), fitted.predict(design))


def test_rows_that_a_formula_has_no_result_for_have_none():
    model = tw.compile(glm("claims ~ pd.cut(age, EDGES) + region + density"))
    rows = {"age": [17, 17.5, 120, 121, 30, 30], "region": [*["north"] * 5, "new"], "density": [1, 1, 1, 1, None, 1]}
    assert np.isnan(model.predict(pd.DataFrame(rows))).tolist() == [True, False, False, True, True, True]


@pytest.mark.parametrize(
    "term",
    [
        "np.log(density)",
        "I(age ** 2)",
        "age:density",
        "bs(age, df=4)",
        "I(age > power)",
        "I(age / 3 > 10)",
        "pd.qcut(age, 3)",
    ],
)
def test_a_term_that_no_table_holds_is_refused_by_name(term):
    with pytest.raises(TablewrightError, match="no table holds") as refusal:
        tw.compile(glm(f"claims ~ region + {term}"))
    assert term in str(refusal.value)


def test_other_links_are_refused_by_name():
    import statsmodels.api as sm

    with pytest.raises(TablewrightError, match="Probit link"):
        tw.compile(glm("bad ~ age", sm.families.Binomial(sm.families.links.Probit())))


def ebm(target, X):
    from interpret import glassbox

    options = {"outer_bags": 1, "max_rounds": 10, "smoothing_rounds": 0, "n_jobs": 1, "max_bins": 40}
    options |= {"interactions": 0 if target == "fuel" else [(1, 0), (0, 2)], "interaction_smoothing_rounds": 0}
    if target == "claims":
        return glassbox.ExplainableBoostingRegressor(objective="poisson_deviance", **options).fit(X, ROWS[target])
    return glassbox.ExplainableBoostingClassifier(**options).fit(X, ROWS[target])


@pytest.mark.filterwarnings("ignore:Missing values detected")
@pytest.mark.parametrize("target", ["bad", "claims", "fuel"])
def test_explainable_boosting_machines(target):
    X = ROWS[["age", "density", "region", "garage", "doors"]].assign(doors=(ROWS.doors > 2) * 1.0)
    X = X.assign(density=X.density.mask(ROWS.power > 11))
    fitted = ebm(target, X)
    rows = pd.concat([X, X[:3].assign(region=["new", None, "north"], age=[np.nan, 500, -1], doors=[0, 7, np.nan])])
    theirs = fitted.predict(rows) if target == "claims" else fitted.predict_proba(rows)[:, int(target == "bad") :]
    for data in (X, None):
        assert_same(tw.compile(fitted, data).predict(rows), theirs.squeeze())


def optbinning_card(target="bad", metric="empirical", **options):
    from optbinning import BinningProcess, Scorecard

    X = ROWS[["age", "density", "region", "doors", "power"]].astype({"region": object})
    X = X.assign(age=X.age.mask(ROWS.exposure < 0.2), density=X.density.mask(ROWS.exposure > 0.9, -9))
    process = BinningProcess(
        list(X),
        categorical_variables=["doors"],
        special_codes=[-9],
        max_n_prebins=6,
        selection_criteria={"quality_score": {"strategy": "highest", "top": 4}},
    )
    card = Scorecard(process, LogisticRegression() if target == "bad" else LinearRegression(), **options)
    return card.fit(X, ROWS[target], metric_special=metric, metric_missing=metric), X


PDO = {"scaling_method": "pdo_odds", "scaling_method_params": {"pdo": 25, "odds": 30, "scorecard_points": 500}}
RANGE = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}


@pytest.mark.any_release
@pytest.mark.parametrize(
    "options",
    [
        PDO,
        PDO | {"rounding": True, "intercept_based": True, "metric": 0},
        PDO | {"reverse_scorecard": True},
        RANGE | {"rounding": True},
        RANGE | {"reverse_scorecard": True, "metric": 0},
    ],
)
def test_an_optbinning_card_keeps_its_probability_and_its_points(options):
    fitted, X = optbinning_card(**options)
    model = tw.compile(fitted, X)
    assert_same(model.predict(X), fitted.predict_proba(X)[:, 1])
    assert_same(model.points(X), fitted.score(X))


@pytest.mark.any_release
def test_an_optbinning_card_of_amounts():
    fitted, X = optbinning_card("cost")
    assert_same(tw.compile(fitted).predict(X), fitted.predict(X))


@pytest.mark.any_release
def test_a_formula_with_bands_caps_and_slopes_by_label_runs_on_every_target(tmp_path):
    check_every_target(tw.compile(glm(f"claims ~ {FORMULAS[2]}"), BANDED), BANDED, tmp_path)
