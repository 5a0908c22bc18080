"""scikit-learn's linear models, the steps that bin and select, and calibration, against their own predictions."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import linear_model as lm
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import tablewright as tw
from synthetic_policies import check_every_target, policies
from tablewright_runtime.errors import TablewrightError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning")
ROWS = policies()
NUMBERS = ["age", "density", "power"]
FAR = ROWS.assign(age=ROWS.age * 3 - 100, density=ROWS.density * 40)


def columns(numbers, labels=None):
    labels = labels or pre.OneHotEncoder(drop="first")
    return make_column_transformer((numbers, NUMBERS), (labels, ["region", "doors"]))


def theirs(fitted, X):
    if not hasattr(fitted, "predict_proba"):
        return fitted.predict(X)
    shares = fitted.predict_proba(X)
    return shares[:, 1] if shares.shape[1] == 2 else shares


CASES = {
    "logistic": (lm.LogisticRegression(), "bad"),
    "multinomial": (lm.LogisticRegression(), "fuel"),
    "least squares": (lm.LinearRegression(), "cost"),
    "lasso": (lm.Lasso(30), "cost"),
    "poisson": (make_pipeline(columns(pre.StandardScaler()), lm.PoissonRegressor(alpha=0.01)), "claims"),
    "gamma": (make_pipeline(columns(pre.RobustScaler(), pre.TargetEncoder()), lm.GammaRegressor()), "cost"),
    "tweedie": (make_pipeline(columns(pre.MinMaxScaler(clip=True)), lm.TweedieRegressor(power=1.3)), "cost"),
    "binned": (make_pipeline(columns(pre.KBinsDiscretizer(4)), lm.LogisticRegression()), "bad"),
    "binned, scaled and encoded": (
        make_pipeline(
            columns(
                make_pipeline(pre.StandardScaler(), pre.KBinsDiscretizer(4, encode="ordinal"), pre.TargetEncoder())
            ),
            lm.LogisticRegression(),
        ),
        "fuel",
    ),
    "selected": (make_pipeline(columns(pre.StandardScaler()), SelectKBest(k=2), lm.LogisticRegression()), "bad"),
    "trees on bins and on the number": (
        make_pipeline(
            make_column_transformer(
                (pre.KBinsDiscretizer(5, encode="onehot-dense", dtype=np.float32), NUMBERS),
                (pre.TargetEncoder(target_type="continuous"), ["region"]),
                ("passthrough", ["age"]),
            ),
            VarianceThreshold(),
            HistGradientBoostingRegressor(max_iter=8),
        ),
        "cost",
    ),
    "selected for trees": (
        make_pipeline(columns("passthrough"), SelectFromModel(lm.Ridge()), XGBClassifier(n_estimators=5, n_jobs=1)),
        "bad",
    ),
    "calibrated pipeline": (
        CalibratedClassifierCV(make_pipeline(columns(pre.StandardScaler()), LinearSVC()), ensemble=False),
        "bad",
    ),
    "pipeline that calibrates trees": (
        make_pipeline(
            columns("passthrough"), CalibratedClassifierCV(GradientBoostingClassifier(n_estimators=5), ensemble=False)
        ),
        "bad",
    ),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    estimator, target = CASES[request.param]
    names = NUMBERS if hasattr(estimator, "fit_intercept") else [*NUMBERS, "region", "doors"]
    return estimator.fit(ROWS[names], ROWS[target]), ROWS[names]


def test_it_predicts_as_the_library_does_far_outside_the_training_rows_too(case):
    fitted, X = case
    model, rows = tw.compile(fitted, X), pd.concat([X, FAR[X.columns]])
    assert model.record.settings["import_check"] == "passed"
    bound = 1e-6 if "xgboost" in model.record.source else 1e-11
    np.testing.assert_allclose(model.predict(rows), theirs(fitted, rows), rtol=bound, atol=1e-12)


@pytest.mark.any_release
@pytest.mark.parametrize("name", ["poisson", "multinomial"])
def test_slopes_without_clipping_run_on_every_target(name, tmp_path):
    estimator, target = CASES[name]
    X = ROWS[NUMBERS] if name == "multinomial" else ROWS[[*NUMBERS, "region", "doors"]]
    check_every_target(tw.compile(estimator.fit(X, ROWS[target]), X), FAR, tmp_path)


def test_a_slope_is_the_coefficient_and_its_contribution_is_measured_from_the_mean():
    X = ROWS[NUMBERS]
    fitted = lm.LinearRegression().fit(X, ROWS.cost)
    expected = ((X - X.mean()) * fitted.coef_).to_numpy()
    for model in (tw.compile(fitted, X), tw.compile(fitted).with_reference(X)):
        slopes = [
            t.values[t.axes[0].levels[-1], [c.part for c in t.channels].index("slope")] for t in model.sums.tables
        ]
        assert slopes == list(fitted.coef_)
        np.testing.assert_allclose(model.contributions(X).values, expected, atol=1e-9)


def test_what_the_library_refuses_has_no_result_until_a_rule_is_asked_for():
    X = ROWS[[*NUMBERS, "region", "doors"]]
    odd = pd.concat([X[:1]] * 3).assign(age=[np.nan, 40, 40], region=["north", "new", "north"])
    strict = make_pipeline(columns(pre.StandardScaler()), lm.LogisticRegression()).fit(X, ROWS.bad)
    assert np.isnan(tw.compile(strict).predict(odd)).tolist() == [True, True, False]
    averaged = tw.compile(strict, X, unknown="average")
    assert averaged.unknowns(odd).tolist() == [1, 1, 0]
    assert averaged.predict(odd[:1]) == pytest.approx(theirs(strict, odd[:1].assign(age=X.age.mean())))

    steps = columns(SimpleImputer(add_indicator=True), pre.OneHotEncoder(handle_unknown="ignore"))
    lenient = make_pipeline(steps, lm.LogisticRegression()).fit(X.assign(age=X.age.mask(X.power > 9)), ROWS.bad)
    np.testing.assert_allclose(tw.compile(lenient).predict(odd), theirs(lenient, odd), rtol=1e-12)


def test_float32_columns_and_arrays():
    X = ROWS[NUMBERS].to_numpy(np.float32)
    for steps in ([pre.StandardScaler()], [pre.StandardScaler(), pre.KBinsDiscretizer(7)], []):
        fitted = make_pipeline(*steps, lm.LogisticRegression()).fit(X, ROWS.bad)
        np.testing.assert_allclose(tw.compile(fitted, X).predict(X), theirs(fitted, X), atol=1e-5)


def test_a_probability_is_calibrated_only_where_the_sigmoid_reads_the_raw_score():
    """From 1.10 scikit-learn takes the logit of a probability first, which is a booster's score and not a forest's."""
    X, takes_logit = ROWS[NUMBERS], tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)
    pair = RandomForestClassifier(4, max_depth=3, random_state=0), XGBClassifier(n_estimators=3, n_jobs=1)
    fitted = [CalibratedClassifierCV(FrozenEstimator(inner.fit(X, ROWS.bad))).fit(X, ROWS.bad) for inner in pair]
    exact, other = fitted[::-1] if takes_logit else fitted
    np.testing.assert_allclose(tw.compile(exact).predict(X), theirs(exact, X), rtol=1e-5)
    with pytest.raises(TablewrightError, match="does not put its sigmoid on the raw score"):
        tw.compile(other)


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (CalibratedClassifierCV(lm.LogisticRegression(), cv=2), "averages 2 classifiers"),
        (CalibratedClassifierCV(lm.LogisticRegression(), method="isotonic", ensemble=False), "isotonic"),
        (make_pipeline(pre.PolynomialFeatures(), lm.Ridge()), "PolynomialFeatures"),
        (make_pipeline(pre.FunctionTransformer(np.log), lm.Ridge()), "FunctionTransformer"),
        (lm.SGDClassifier(loss="modified_huber"), "modified_huber"),
    ],
)
def test_what_no_table_holds_is_refused_by_name(estimator, words):
    with pytest.raises(TablewrightError, match=words):
        tw.compile(estimator.fit(ROWS[NUMBERS], ROWS.bad))


def test_stated_constraints_are_proved():
    fitted = make_pipeline(pre.KBinsDiscretizer(3), lm.LogisticRegression()).fit(ROWS[NUMBERS], ROWS.bad)
    assert tw.compile(fitted, monotone_constraints={"age": -1}).record.monotone == {"age": -1}
    with pytest.raises(TablewrightError, match="Take 'age' out"):
        tw.compile(fitted, monotone_constraints={"age": 1})
