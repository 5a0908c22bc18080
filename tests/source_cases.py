"""Small models of other libraries, one for each way in which a library is known to behave."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import sklearn
import treelite
import xgboost as xgb
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

import tablewright as tw
from tablewright.algebra.probes import probe_columns

XGBOOST, SKLEARN = (tuple(map(int, library.__version__.split(".")[:2])) for library in (xgb, sklearn))
NUMBERS = ["tenths", "gappy", "often zero", "eight digits"]


def sample(seed=0, n=400):
    """Columns of every kind, and a signal that depends on each."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "tenths": rng.normal(size=n).round(1),
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "often zero": np.where(rng.random(n) < 0.4, 0.0, rng.normal(size=n)),
            "eight digits": rng.integers(20_240_100, 20_240_120, n),
            "town": pd.Categorical(rng.choice(["Oslo", "Bern", "a'b", "Riga", "Pisa", None], n)),
            "plan": pd.Categorical(rng.choice([30, 10, 20], n), categories=[30, 10, 20, 40]),
            "flag": rng.random(n) < 0.5,
        }
    )
    signal = X.tenths + X.gappy.fillna(2) * (X.tenths > 0) + 2.0 * (X["often zero"] == 0) + X["often zero"]
    signal += X["eight digits"] % 20 / 7 + 2 * X.town.isin(["Oslo", "Riga", None]) - 2 * (X.plan == 10) + X.flag
    return X, ((signal - signal.mean()) / signal.std()).to_numpy()


X, SIGNAL = sample()
NUMERIC = X[NUMBERS]
TEXT = X.assign(town=X.town.astype(object).fillna("none"), plan=X.plan.astype(int))
CODES = np.column_stack([X.tenths, X.town.cat.codes.replace(-1, np.nan), X.plan.cat.codes * 17])
TARGETS = {
    "real": SIGNAL,
    "positive": np.exp(SIGNAL / 2),
    "share": expit(SIGNAL),
    "binary": (SIGNAL > 0.4).astype(int),
    "classes": np.digitize(SIGNAL, [-0.3, 0.8]),
    "pair": np.column_stack([SIGNAL, X.tenths]),
    "flags": np.column_stack([SIGNAL > 0, X.flag]).astype(int),
}
NOISE = np.random.default_rng(1).normal(size=len(X))
WORDS = np.array(["low", "mid", "top"])[TARGETS["classes"]]


@dataclass
class Case:
    source: object
    data: object
    predict: Callable | None = None  # the library's prediction, if it is not predict_proba or predict
    options: dict = field(default_factory=dict)
    refuses: str = ""  # what the library raises an error for: "nan", "inf", "unseen", "no label"
    bound: float = 1e-12

    def expected(self, rows):
        with warnings.catch_warnings(action="ignore"):
            if XGBOOST < (3, 1) and isinstance(self.source, xgb.XGBModel | xgb.Booster):
                rows = in_codes_of(self.data, rows)
            if self.predict:
                return self.predict(rows)
            if not hasattr(self.source, "predict_proba"):
                return self.source.predict(rows)
            shares = self.source.predict_proba(rows)
        return shares[:, 1] if shares.shape[1] == 2 and np.allclose(shares.sum(axis=1), 1) else shares

    def awkward_rows(self, model):
        """The training rows, then every cut and its neighbours, NaN, zero, infinity and unseen labels."""
        known = pd.DataFrame(self.data).set_axis(getattr(self.data, "columns", model.feature_names), axis=1)
        probes = probe_columns(model.features)
        n_rows = len(next(iter(probes.values())))
        rng, rows = np.random.default_rng(0), {}
        for name, own in known.items():
            usual = own.sample(n_rows, replace=True, random_state=rng).to_numpy(object)
            values = probes.get(name, usual).astype(object)
            missing = pd.isna(values) | (values == "")
            values[missing] = np.nan
            if own.dtype.kind in "fiub" and name not in self.whole_numbers():
                refused = ("inf" in self.refuses) & (np.abs(values.astype(float)) > 1e30) | (
                    "nan" in self.refuses
                ) & missing
                rows[name] = np.where(refused, usual, values).astype(np.float64)
                continue
            unseen = ~missing & ~pd.Series(values).isin(own.astype(object))
            refused = ("unseen" in self.refuses) & unseen | ("no label" in self.refuses) & missing
            if own.dtype.name == "category" and own.cat.categories.dtype.kind == "i":
                refused |= np.isinf(values.astype(float))  # scikit-learn's encoders take no infinite label
            if any(value is None for value in own):
                values[missing] = None
            values = pd.Series(np.where(refused, usual, values), dtype=object)
            if own.dtype == "category":
                labels = [*own.cat.categories, *values[~values.isin(own.cat.categories)].dropna().unique()]
                values = pd.Categorical(values, labels[::-1], ordered=own.cat.ordered)
            elif own.dtype.kind in "iu":
                values = np.where(missing | ~(np.abs(values.astype(float)) < 1e9), usual, values).astype(np.int64)
            rows[name] = values
        frame = pd.DataFrame(rows)
        return frame if isinstance(self.data, pd.DataFrame) else frame.to_numpy()

    def save(self, path):
        if isinstance(self.source, catboost.CatBoost):
            self.source.save_model(str(path), format=path.suffix[1:])
        else:
            getattr(self.source, "booster_", self.source).save_model(path)
        return path

    def whole_numbers(self):
        return getattr(self.source, "get_param", lambda _: None)("cat_features") or ()

    def check(self):
        """Compiles the source, and compares the result with the library. Returns the model and the rows."""
        model = tw.compile(self.source, self.data, **self.options)
        assert model.record.settings["import_check"] == "passed"
        awkward = self.awkward_rows(model)
        for rows in (self.data, awkward):
            expected = np.squeeze(self.expected(rows))
            np.testing.assert_allclose(model.predict(rows), expected, rtol=self.bound, atol=self.bound)
        return model, awkward


def in_codes_of(training, rows):
    """For an XGBoost that takes a category's codes as they come."""
    dtypes = {name: dtype for name, dtype in dict(getattr(training, "dtypes", {})).items() if dtype == "category"}
    return rows.astype(dict.fromkeys(dtypes, object)).astype(dtypes) if dtypes else rows


def xgboost(target="real", data=X, kind=xgb.XGBRegressor, fit=None, **settings):
    settings = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1, "enable_categorical": True} | settings
    with warnings.catch_warnings(action="ignore"):
        model = kind(**settings).fit(data, TARGETS[target], **fit or {})
    return Case(model, data, refuses="unseen", bound=1e-5)


def xgboost_booster(settings, train=None, **labels):
    rows = xgb.DMatrix(NUMERIC, **{"label": SIGNAL} | labels)
    booster = xgb.train({"max_depth": 3, "nthread": 1} | settings, rows, 8, verbose_eval=False, **train or {})
    return Case(booster, NUMERIC, booster.inplace_predict, bound=1e-5)


def xgboost_softmax():
    case = xgboost("classes", kind=xgb.XGBClassifier, objective="multi:softmax")
    assert np.array_equal(tw.compile(case.source, X).predict(X).argmax(axis=1), case.source.predict(X))
    return case


def xgboost_sliced():
    booster = xgboost().source.get_booster()
    return Case(booster[:3], X, lambda rows: booster.inplace_predict(rows, iteration_range=(0, 3)), {}, "unseen", 1e-5)


def xgboost_sparse():
    source = xgboost(data=csr_matrix(FULL.to_numpy())).source
    return Case(
        source,
        FULL.to_numpy(),
        lambda rows: source.predict(csr_matrix(rows.astype(np.float32))),
        {"missing": 0},
        "inf",
        1e-5,
    )


def xgboost_offset():
    exposure = np.random.default_rng(0).uniform(0.1, 1, len(X))
    case = xgboost("positive", objective="count:poisson", fit={"base_margin": np.log(exposure)})
    case.predict = lambda rows: case.source.predict(rows, base_margin=np.zeros(len(rows)))
    return changed(case, options={"trained_with": "offset"})


def squared_error(target, raw):
    return raw - target, np.ones_like(raw)


def lightgbm(target="real", data=X, kind=lgb.LGBMRegressor, fit=None, **settings):
    small = {"n_estimators": 8, "num_leaves": 8, "min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1}
    with warnings.catch_warnings(action="ignore"):
        model = kind(**small | settings, n_jobs=1, verbose=-1).fit(data, TARGETS.get(target, WORDS), **fit or {})
    return Case(model, data)


def lightgbm_kept_training():
    rows = lgb.Dataset(NUMERIC, SIGNAL)
    noise = lgb.Dataset(NUMERIC, NOISE, reference=rows)
    stop = [lgb.early_stopping(3, verbose=False)]
    booster = lgb.train({"verbose": -1}, rows, 30, [noise], callbacks=stop, keep_training_booster=True)
    assert booster.best_iteration < booster.num_trees()
    return Case(booster, NUMERIC)


def cat(target="real", data=NUMERIC, kind=catboost.CatBoostRegressor, fit=None, **settings):
    settings = {"iterations": 8, "depth": 3, "learning_rate": 0.3, "thread_count": 1, "silent": True} | settings
    model = kind(**settings, allow_writing_files=False).fit(data, TARGETS.get(target, WORDS), **fit or {})
    return Case(model, data, refuses="no label")


def cat_labels(target="real", kind=catboost.CatBoostRegressor, **settings):
    return cat(target, TEXT, kind, cat_features=["town", "plan"], **settings)


def cat_rescaled():
    case = cat()
    case.source.set_scale_and_bias(0.25, [3.0])
    return case


def sk(model, target="real", data=NUMERIC, refuses="inf"):
    small = {"n_estimators": 4, "max_iter": 6, "max_depth": 4, "random_state": 0}
    final = model[-1] if hasattr(model, "steps") else model
    final.set_params(**{name: value for name, value in small.items() if name in final.get_params()})
    with warnings.catch_warnings(action="ignore"):
        model.fit(data, TARGETS.get(target, WORDS))
    return Case(model, data, refuses=refuses, bound=1e-5 if isinstance(final, xgb.XGBModel) else 1e-12)


def prepared(final, *parts, target="real", data=TEXT, refuses="inf", **options):
    return sk(make_pipeline(make_column_transformer(*parts, **options), final), target, data, refuses)


def through_treelite(case, load):
    model = load(case.source)

    in_float32 = model.output_type == "float32" or model.get_header_accessor().get_field("postprocessor") == "softmax"

    def predict(rows):
        with np.errstate(over="ignore"):
            return treelite.gtil.predict(model, rows)

    return Case(model, np.asarray(case.data, float), predict, bound=1e-5 if in_float32 else 1e-12)


def treelite_built(postprocessor, precision="float64"):
    """One stump for each comparison, and for each side that a list of categories can take."""
    from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

    tests = [{"opname": name, "threshold": 0.1 * n} for n, name in enumerate(["<", "<=", "==", ">", ">="])]
    tests += [{"category_list": [0, 2, 3], "category_list_right_child": side} for side in (False, True)]
    builder = ModelBuilder(
        threshold_type=precision,
        leaf_output_type=precision,
        metadata=Metadata(2, "kRegressor", True, 1, [1], (1, 1)),
        tree_annotation=TreeAnnotation(len(tests), [0] * len(tests), [0] * len(tests)),
        postprocessor=PostProcessorFunc(postprocessor, sigmoid_alpha=0.5, ratio_c=3.0),
        base_scores=[-0.4],
    )
    for number, test in enumerate(tests):
        builder.start_tree()
        builder.start_node(0)
        add = builder.numerical_test if "opname" in test else builder.categorical_test
        add(int("opname" not in test), default_left=number % 2 == 0, left_child_key=1, right_child_key=2, **test)
        builder.end_node()
        for node in (1, 2):
            builder.start_node(node)
            builder.leaf((number + 1) * (node - 1.4))
            builder.end_node()
        builder.end_tree()
    return through_treelite(Case(None, CODES[:, :2]), lambda _: builder.commit())


def changed(case, **fields):
    return Case(**vars(case) | fields)


FULL = NUMERIC.fillna(0.5)
CODED = NUMERIC.fillna(-999)
UMLAUTS = X.assign(town=X.town.cat.rename_categories({"Riga": "Zürich", "a'b": "東京"}))
RANKED = X.assign(town=X.town.cat.as_ordered())
GAPS = TEXT.assign(town=X.town.astype(object))
NONES = TEXT.assign(town=X.town.astype(object).where(X.town.notna(), None))
STOPPING = {"eval_set": [(X, NOISE)], "verbose": False}
XGBC, LGBC, CATC = xgb.XGBClassifier, lgb.LGBMClassifier, catboost.CatBoostClassifier
HGB, HGBC = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
GB, GBC = ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier
FROM_XGBOOST = lambda model: treelite.frontend.from_xgboost(model.get_booster())  # noqa: E731
FROM_LIGHTGBM = lambda model: treelite.frontend.from_lightgbm(model.booster_)  # noqa: E731

CASES = {
    "xgboost hist": xgboost,
    "xgboost approx": lambda: xgboost(tree_method="approx"),
    "xgboost exact, pruned": lambda: xgboost(
        data=NUMERIC, tree_method="exact", enable_categorical=False, gamma=8, max_depth=6
    ),
    "xgboost lossguide": lambda: xgboost(grow_policy="lossguide", max_leaves=9, max_depth=0),
    "xgboost no NaN in training": lambda: xgboost(data=FULL),
    "xgboost one-leaf trees": lambda: xgboost(gamma=1e9),
    "xgboost partitions": lambda: xgboost(max_cat_to_onehot=1),
    "xgboost codes": lambda: xgboost(data=CODES, feature_types=["q", "c", "c"]),
    "xgboost non-ASCII labels": lambda: (
        (case := xgboost(data=UMLAUTS))
        and changed(case, predict=lambda rows: case.source.predict(in_codes_of(UMLAUTS, rows)))
    ),
    "xgboost ordered category": lambda: xgboost(data=RANKED),
    "xgboost sliced": xgboost_sliced,
    "xgboost missing=-999": lambda: xgboost(data=CODED, missing=-999),
    "xgboost sparse": xgboost_sparse,
    "xgboost missing=0": lambda: xgboost(data=FULL, missing=0),
    "xgboost wrapper stops early": lambda: xgboost(n_estimators=30, early_stopping_rounds=3, fit=STOPPING),
    "xgboost booster uses all rounds": lambda: xgboost_booster(
        {}, {"evals": [(xgb.DMatrix(NUMERIC, NOISE), "noise")], "early_stopping_rounds": 3}
    ),
    "xgboost dart": lambda: xgboost(booster="dart", rate_drop=0.5),
    "xgboost dart stops early": lambda: xgboost(booster="dart", rate_drop=0.5, early_stopping_rounds=2, fit=STOPPING),
    "xgboost forest": lambda: xgboost("classes", kind=xgb.XGBRFClassifier, n_estimators=3),
    "xgboost parallel trees stop early": lambda: xgboost(num_parallel_tree=3, early_stopping_rounds=2, fit=STOPPING),
    "xgboost two targets": lambda: xgboost("pair"),
    "xgboost two labels": lambda: xgboost("flags", kind=XGBC),
    "xgboost vector leaves": lambda: xgboost("pair", NUMERIC, multi_strategy="multi_output_tree"),
    "xgboost vector classes": lambda: xgboost("classes", NUMERIC, XGBC, multi_strategy="multi_output_tree"),
    "xgboost one quantile": lambda: xgboost(objective="reg:quantileerror", quantile_alpha=0.9),
    "xgboost softprob": lambda: xgboost("classes", kind=XGBC),
    "xgboost softmax": xgboost_softmax,
    "xgboost base_score near 1": lambda: xgboost("binary", kind=XGBC, base_score=0.9999),
    "xgboost survival:aft": lambda: xgboost_booster(
        {"objective": "survival:aft"}, label_lower_bound=TARGETS["positive"], label_upper_bound=TARGETS["positive"] + 1
    ),
    "xgboost custom objective": lambda: changed(xgboost(objective=squared_error), options={"link": "identity"}),
    "xgboost offset": xgboost_offset,
    "lightgbm": lightgbm,
    "lightgbm no NaN in training": lambda: lightgbm(data=FULL),
    "lightgbm use_missing=False": lambda: lightgbm(use_missing=False),
    "lightgbm zero_as_missing": lambda: lightgbm(zero_as_missing=True),
    "lightgbm infinite threshold": lambda: lightgbm(data=X.assign(gappy=X.gappy * 0 + 1)),
    "lightgbm codes": lambda: lightgbm(data=CODES, fit={"categorical_feature": [1, 2]}),
    "lightgbm ordered category": lambda: lightgbm(data=RANKED),
    "lightgbm boolean category": lambda: lightgbm(data=X.astype({"flag": "category"})),
    "lightgbm non-ASCII labels": lambda: lightgbm(data=UMLAUTS),
    "lightgbm one-leaf trees": lambda: lightgbm(min_split_gain=1e9),
    "lightgbm stops early": lambda: lightgbm(early_stopping_round=3, n_estimators=30, fit={"eval_set": [(X, NOISE)]}),
    "lightgbm keeps training": lightgbm_kept_training,
    "lightgbm dart": lambda: lightgbm(boosting_type="dart", drop_rate=0.5),
    "lightgbm forest": lambda: lightgbm("words", kind=LGBC, boosting_type="rf", subsample=0.7, subsample_freq=1),
    "lightgbm sigmoid": lambda: lightgbm("binary", kind=LGBC, sigmoid=0.7123456789),
    "lightgbm multiclass": lambda: lightgbm("words", kind=LGBC),
    "lightgbm multiclassova": lambda: lightgbm("words", kind=LGBC, objective="multiclassova", sigmoid=1.5),
    "lightgbm sqrt": lambda: lightgbm(reg_sqrt=True),
    "lightgbm lambdarank": lambda: lightgbm("classes", kind=lgb.LGBMRanker, fit={"group": [200, 200]}),
    "lightgbm custom objective": lambda: changed(lightgbm(objective=squared_error), options={"link": "identity"}),
    "lightgbm offset": lambda: changed(
        lightgbm("positive", objective="poisson", fit={"init_score": NOISE}), options={"trained_with": "offset"}
    ),
    "catboost": cat,
    "catboost array": lambda: cat(data=NUMERIC.to_numpy()),
    "catboost nan_mode=Max": lambda: cat(nan_mode="Max", iterations=20),
    "catboost nan_mode=Forbidden": lambda: cat(data=FULL, nan_mode="Forbidden"),
    "catboost scale and bias": cat_rescaled,
    "catboost best round": lambda: cat(fit={"eval_set": (NUMERIC, NOISE)}),
    "catboost every round": lambda: cat(fit={"eval_set": (NUMERIC, NOISE)}, use_best_model=False),
    "catboost one-leaf trees": lambda: cat(depth=0),
    "catboost Depthwise": lambda: cat_labels(grow_policy="Depthwise"),
    "catboost Lossguide": lambda: cat_labels("words", CATC, grow_policy="Lossguide"),
    "catboost one-hot": lambda: cat_labels(one_hot_max_size=10),
    "catboost counters": lambda: cat_labels("binary", CATC, iterations=20),
    "catboost other counters": lambda: cat_labels(
        iterations=20,
        simple_ctr=["Buckets:TargetBorderCount=3", "BinarizedTargetMeanValue", "Borders:TargetBorderCount=3"],
    ),
    "catboost combined counters": lambda: cat_labels(iterations=30, depth=5, max_ctr_complexity=4, model_size_reg=0),
    "catboost counters with one-hot": lambda: cat_labels(
        iterations=30, depth=5, max_ctr_complexity=4, model_size_reg=0, one_hot_max_size=3
    ),
    "catboost MultiClass": lambda: cat_labels("words", CATC),
    "catboost MultiClassOneVsAll": lambda: cat("classes", kind=CATC, loss_function="MultiClassOneVsAll"),
    "catboost MultiLogloss": lambda: cat("flags", kind=CATC, loss_function="MultiLogloss"),
    "catboost CrossEntropy": lambda: cat("share", kind=CATC, loss_function="CrossEntropy"),
    "catboost ranker": lambda: cat("share", kind=catboost.CatBoostRanker, fit={"group_id": np.arange(len(X)) // 20}),
    "catboost MultiRMSE": lambda: cat("pair", loss_function="MultiRMSE"),
    "sklearn tree": lambda: sk(tree.DecisionTreeRegressor()),
    "sklearn tree of classes": lambda: sk(tree.DecisionTreeClassifier(class_weight="balanced"), "words"),
    "sklearn forest": lambda: sk(ensemble.RandomForestClassifier(), "binary"),
    "sklearn forest, no NaN in training": lambda: sk(ensemble.RandomForestRegressor(), "pair", FULL),
    "sklearn forest, infinite threshold": lambda: sk(ensemble.RandomForestRegressor(), data=NUMERIC[["gappy"]] * 0),
    "sklearn extra trees": lambda: sk(ensemble.ExtraTreesClassifier(), "words"),
    "sklearn boosting": lambda: sk(GB(loss="huber"), data=FULL, refuses="inf nan"),
    "sklearn boosting from zero": lambda: sk(GBC(init="zero"), "binary", FULL, "inf nan"),
    "sklearn boosting of classes": lambda: sk(GBC(), "words", FULL, "inf nan"),
    "sklearn exponential loss": lambda: sk(GBC(loss="exponential"), "binary", FULL, "inf nan"),
    "sklearn histogram": lambda: sk(HGB(), data=X, refuses=""),
    "sklearn histogram, no NaN in training": lambda: sk(HGBC(), "binary", FULL, ""),
    "sklearn histogram of classes": lambda: sk(HGBC(early_stopping=True), "words", X, ""),
    "sklearn histogram codes": lambda: sk(HGB(loss="poisson", categorical_features=[1, 2]), "positive", CODES, "inf"),
    "sklearn histogram gamma": lambda: sk(HGB(loss="gamma"), "positive", refuses=""),
    "pipeline": lambda: prepared(
        GBC(),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), NUMBERS),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")), ["town"]),
        (OneHotEncoder(handle_unknown="ignore"), ["plan", "flag"]),
        target="binary",
        data=GAPS,
    ),
    "pipeline of scalers": lambda: prepared(
        xgb.XGBRegressor(),
        (MinMaxScaler(clip=True), ["tenths"]),
        (RobustScaler(), ["gappy", "tenths"]),
        (make_pipeline(MaxAbsScaler(), StandardScaler()), ["often zero", "eight digits"]),
    ),
    "pipeline, sparse into xgboost": lambda: prepared(
        xgb.XGBRegressor(),
        ("passthrough", NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), ["town", "plan"]),
        sparse_threshold=1.0,
    ),
    "pipeline, rare and dropped labels": lambda: prepared(
        ensemble.RandomForestRegressor(),
        (OneHotEncoder(drop="first", max_categories=4, handle_unknown="infrequent_if_exist"), ["town"]),
        data=GAPS,
        remainder=StandardScaler(),
    ),
    "pipeline, None as a category": lambda: prepared(
        HGB(), (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["town"]), data=NONES
    ),
    "pipeline, ordinal codes as categories": lambda: prepared(
        HGB(categorical_features=[0, 1]),
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan), ["town", "plan"]),
        ("passthrough", NUMBERS),
        data=GAPS,
    ),
    "pipeline, booleans with gaps": lambda: prepared(
        HGB(),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["flag"]),
        data=TEXT.assign(flag=X.flag.astype(object).where(X.gappy.notna(), np.nan)),
    ),
    "pipeline, one column as a number and as labels": lambda: prepared(
        GB(), (StandardScaler(), ["tenths"]), (OneHotEncoder(handle_unknown="ignore"), ["tenths"]), refuses="inf nan"
    ),
    "pipeline, strict encoder": lambda: prepared(
        lgb.LGBMRegressor(verbose=-1), (OrdinalEncoder(), ["town"]), remainder="passthrough", refuses="unseen no label"
    ),
    "pipeline, imputed code": lambda: sk(
        make_pipeline(SimpleImputer(missing_values=-999), StandardScaler(), GB()),
        data=CODED.to_numpy(),
        refuses="inf nan",
    ),
    "pipeline, empty column": lambda: sk(make_pipeline(SimpleImputer(), HGB()), data=NUMERIC.assign(tenths=np.nan)),
    "pipeline, frames between steps": lambda: sk(
        make_pipeline(
            make_column_transformer((StandardScaler(), NUMBERS), remainder="passthrough").set_output(
                transform="pandas"
            ),
            HGB(),
        ),
        data=X,
    ),
    "pipeline into catboost": lambda: prepared(
        catboost.CatBoostRegressor(n_estimators=4, cat_features=[0], silent=True, allow_writing_files=False),
        (SimpleImputer(strategy="constant", fill_value="gap"), ["town"]),
        (StandardScaler(), ["tenths"]),
        data=GAPS,
    ),
    "treelite of xgboost": lambda: through_treelite(xgboost("classes", NUMERIC, XGBC), FROM_XGBOOST),
    "treelite of xgboost codes": lambda: through_treelite(xgboost("pair", CODES, feature_types=[*"qcc"]), FROM_XGBOOST),
    "treelite of pruned trees": lambda: through_treelite(CASES["xgboost exact, pruned"](), FROM_XGBOOST),
    "treelite of lightgbm codes": lambda: through_treelite(CASES["lightgbm codes"](), FROM_LIGHTGBM),
    "treelite of a lightgbm forest": lambda: through_treelite(
        lightgbm("classes", FULL, LGBC, boosting_type="rf", subsample=0.7, subsample_freq=1), FROM_LIGHTGBM
    ),
    "treelite of a forest": lambda: through_treelite(CASES["sklearn extra trees"](), treelite.sklearn.import_model),
    "treelite of a histogram": lambda: through_treelite(
        CASES["sklearn histogram codes"](), treelite.sklearn.import_model
    ),
    "treelite float32": lambda: treelite_built("identity", "float32"),
}
if XGBOOST < (3, 4):
    CASES["xgboost quantiles"] = lambda: xgboost(objective="reg:quantileerror", quantile_alpha=[0.1, 0.5, 0.9])
else:
    CASES["xgboost expectile"] = lambda: xgboost(objective="reg:expectileerror", expectile_alpha=0.2)
    CASES["xgboost drops trees without dart"] = lambda: xgboost(rate_drop=0.5)
if SKLEARN >= (1, 10):
    _BY_DTYPE = {"categorical_features": "from_dtype"}
    CASES |= {
        "sklearn tree on categories": lambda: sk(tree.DecisionTreeClassifier(**_BY_DTYPE), "binary", X),
        "sklearn forest on categories": lambda: sk(ensemble.RandomForestRegressor(**_BY_DTYPE), data=X),
        "sklearn extra trees on categories": lambda: sk(ensemble.ExtraTreesClassifier(**_BY_DTYPE), "words", X),
        "sklearn forest on codes": lambda: sk(ensemble.RandomForestRegressor(categorical_features=[1, 2]), data=CODES),
        "pipeline into a forest on categories": lambda: prepared(
            ensemble.RandomForestRegressor(categorical_features=[0]),
            (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan), ["town"]),
            ("passthrough", NUMBERS),
            data=GAPS,
        ),
    }
for _name in (
    "sigmoid",
    "exponential",
    "exponential_standard_ratio",
    "logarithm_one_plus_exp",
    "signed_square",
    "hinge",
):
    CASES[f"treelite {_name}"] = lambda name=_name: treelite_built(name)
for _target, _names in {
    "real": "reg:absoluteerror reg:pseudohubererror",
    "positive": "reg:squaredlogerror count:poisson reg:gamma reg:tweedie survival:cox",
    "binary": "binary:logistic reg:logistic binary:logitraw binary:hinge rank:pairwise rank:ndcg rank:map",
}.items():
    for _name in _names.split():
        CASES[f"xgboost {_name}"] = lambda target=_target, name=_name: xgboost(target, objective=name)
for _target, _names in {
    "positive": "regression_l1 huber fair quantile mape poisson gamma tweedie",
    "share": "cross_entropy cross_entropy_lambda",
}.items():
    for _name in _names.split():
        CASES[f"lightgbm {_name}"] = lambda target=_target, name=_name: lightgbm(target, objective=name)
for _name in ("Poisson", "Tweedie:variance_power=1.3", "Quantile", "LogLinQuantile", "Huber:delta=1"):
    CASES[f"catboost {_name}"] = lambda name=_name: cat("positive", loss_function=name)
