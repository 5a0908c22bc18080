"""Hypothesis draws the data and the settings; the library says what is right."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble, preprocessing
from sklearn.impute import SimpleImputer

import source_cases as cases
from tablewright.importers.thresholds import float32_above, float32_at_least, through

ROWS = len(cases.X)
LABELS = st.lists(st.text("aB 0'_", min_size=1, max_size=3), min_size=2, max_size=40, unique=True)


@st.composite
def frames(draw, gaps=True, text=True):
    """Columns that follow the target, each with few distinct values of any size."""
    rng, columns = np.random.default_rng(draw(st.integers(0, 99))), {}

    def spread(values):
        rank = (cases.SIGNAL + rng.normal(size=ROWS)).argsort().argsort()
        column = pd.Series(np.array(values)[rank * len(values) // ROWS])
        return column.mask(rng.random(ROWS) < draw(st.sampled_from([0, 0.3]))) if gaps else column

    numbers = st.floats(-1e25, 1e25) | st.sampled_from([0.0, 1e-35, -1e-35, 0.1, -999.0, 2.0**24 + 1])
    for name in "abc"[: draw(st.integers(1, 3))]:
        columns[name] = spread([-1.5, 2.5, *draw(st.lists(numbers, min_size=1, max_size=12))])
    if text:
        labels = draw(LABELS)
        columns["label"] = pd.Categorical(spread(labels), draw(st.permutations(labels)))
    return pd.DataFrame(columns)


def some(**choices):
    return st.fixed_dictionaries({}, optional={name: st.sampled_from(own) for name, own in choices.items()})


TASKS = st.sampled_from(["real", "binary", "classes"])


@given(
    frames(),
    TASKS,
    some(max_depth=[1, 6], tree_method=["approx"], missing=[0.0, -999.0, 0.1], num_parallel_tree=[2], gamma=[5]),
)
def test_xgboost(rows, task, options):
    if options.get("missing") == 0:  # the library would take the first label of whichever order it is shown
        rows = rows.drop(columns="label")
    cases.xgboost(task, rows, cases.xgb.XGBRegressor if task == "real" else cases.XGBC, **options).check()


@given(frames(), TASKS, some(num_leaves=[2, 40], zero_as_missing=[True], use_missing=[False], boosting_type=["dart"]))
def test_lightgbm(rows, task, options):
    cases.lightgbm(task, rows, cases.lgb.LGBMRegressor if task == "real" else cases.LGBC, **options).check()


@settings(max_examples=12)
@given(frames(), TASKS, some(nan_mode=["Max"], grow_policy=["Depthwise"], one_hot_max_size=[9], max_ctr_complexity=[3]))
def test_catboost(rows, task, options):
    rows["label"] = rows.label.astype(object).fillna("none")
    kind = cases.catboost.CatBoostRegressor if task == "real" else cases.CATC
    cases.cat(task, rows, kind, cat_features=["label"], **options).check()


@settings(max_examples=12)
@given(frames(text=False), st.sampled_from([ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor, cases.HGB]))
def test_scikit_learn(rows, kind):
    cases.sk(kind(), data=rows).check()


@settings(max_examples=12)
@given(
    frames(),
    st.sampled_from([preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.RobustScaler]),
    st.sampled_from([cases.HGB, cases.xgb.XGBRegressor]),
    some(min_frequency=[12], drop=["first"]),
)
def test_pipelines(rows, scaler, final, options):
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=final is not cases.HGB, **options)
    numbers = cases.make_pipeline(SimpleImputer(strategy="median"), scaler())
    cases.prepared(final(), (encoder, ["label"]), data=rows, remainder=numbers).check()


@settings(max_examples=300)
@given(st.floats(allow_nan=False, allow_infinity=False) | st.floats(width=32, allow_nan=False, allow_infinity=False))
@np.errstate(over="ignore")
def test_a_folded_cut_is_the_least_double_that_passes(threshold):
    narrow = np.float32(threshold)
    for cut, passes in (
        (float32_above(threshold), lambda x: float(np.float32(x)) > threshold),
        (float32_at_least(narrow), lambda x: np.float32(x) >= narrow),
        (through(lambda x: (x - 0.3) / 7, np.array([threshold]))[0], lambda x: (x - 0.3) / 7 >= threshold),
    ):
        assert passes(cut)
        assert cut == -np.inf or not passes(np.nextafter(cut, -np.inf))
