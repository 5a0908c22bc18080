import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestRegressor

import tablewright as tw
from directrs_cases import XGBOOST_OBJECTIVES, boosted, case, problem
from synthetic_models import assert_agree, naive_bin, naive_cell, random_features, random_tree
from tablewright.algebra.packing import cell_weight
from tablewright.data.objectives import Objective
from tablewright.directrs.kernels import sort_by_leaf
from tablewright.importers import read_ensemble
from tablewright_runtime.validation import validate

NUMERIC = ["a", "b", "c", "idle"]
CLEARLY_BETTER = 0.95  # a classifier cannot fall much further: most of its loss is noise


def loss_ratio(refiner, objective, X, y, **amounts):
    refined, base = (
        Objective(objective).mean_loss(np.asarray(y, float), model.predict_raw(X), **amounts)
        for model in (refiner.model_, refiner.base_model_)
    )
    return refined / base


class Unfolded:
    """The method as written down, with dense matrices and an explicit S', sharing no code with the product."""

    def __init__(self, base, X, slopes):
        self.ensemble, self.X, self.slopes = read_ensemble(base, X), X, slopes
        metric = np.zeros((5, 5))
        for member in self.ensemble.members:
            for _, path in member.table.tree.paths():
                v = np.sqrt(np.bincount(member.table.tree.column[list(path)], member.gains[list(path)], 5))
                metric += np.outer(v, v)
        self.metric = metric * 5 / metric.trace()

    def z(self, X):
        own = self.X[NUMERIC].to_numpy()
        low, high = np.nanquantile(own, [0.005, 0.995], axis=0, method="inverted_cdf")
        own, other = (np.clip(rows, low, high) - low for rows in (own, X[NUMERIC].to_numpy()))
        return (other - np.nanmean(own, axis=0)) / np.nanstd(own, axis=0)

    def leaves(self, table, X):
        features = self.ensemble.features
        rows = X.astype(object).itertuples(index=False)
        return np.array([naive_cell(table, list(map(naive_bin, features, row))) for row in rows])

    def embedding(self, table, X):
        """phi = leaf (x) [1, S' z], with each leaf's columns and its S'."""
        leaves, training_leaves = self.leaves(table, X), self.leaves(table, self.X)
        blocks, stretches = [], []
        for leaf, path in sorted(table.tree.paths()):
            used = table.tree.column[list(path)] if self.slopes == "path" else range(4)
            columns = sorted({column for column in used if column < 4 and self.metric[column, column] > 0})
            stretch = sqrtm(self.metric[np.ix_(columns, columns)]) if columns else np.empty((0, 0))
            means = np.ma.masked_invalid(self.z(self.X)[training_leaves == leaf]).mean(axis=0).filled(0)
            centred = np.nan_to_num(self.z(X) - means)[:, columns]
            blocks.append((leaves == leaf)[:, None] * np.column_stack([np.ones(len(X)), centred @ stretch]))
            stretches.append((columns, stretch))
        return np.hstack(blocks), stretches


def awkward_rows():
    X, _ = problem(n_rows=60, seed=5)
    X.loc[:4, "a"] = [1e30, -1e30, np.nan, 0.0, 1e-300]
    X.loc[5:6, "c"] = [np.nan, 0.0]
    return X


@pytest.mark.parametrize("slopes", ["path", "all"])
def test_the_fit_is_backfitted_ridge_on_the_stretched_embedding(slopes):
    X, y = problem(n_rows=500)
    base, test = boosted(X, y, n_estimators=6, learning_rate=0.3), awkward_rows()
    refiner = tw.DirectRS(base, ridge_alpha=30, slopes=slopes).fit(X, y, *problem(n_rows=500, seed=1))
    method = Unfolded(base, X, slopes)
    np.testing.assert_allclose(refiner.stretch_ @ refiner.stretch_, method.metric, atol=1e-12)
    tables = [member.table for member in method.ensemble.members]
    designs = [method.embedding(table, X)[0] for table in tables]
    betas, left_over = [np.zeros(phi.shape[1]) for phi in designs], y - refiner.base_model_.predict_raw(X)
    for tree, phi in [*enumerate(designs)] * 2:
        left_over += phi @ betas[tree]
        betas[tree] = np.linalg.solve(phi.T @ phi + 30 * np.eye(phi.shape[1]), phi.T @ left_over)
        left_over -= phi @ betas[tree]
    correction = sum(method.embedding(table, test)[0] @ beta for table, beta in zip(tables, betas, strict=True))
    assert refiner.step_ > 0
    assert_agree(refiner.model_.predict_raw(test), refiner.base_model_.predict_raw(test) + refiner.step_ * correction)


@pytest.mark.parametrize(
    ("objective", "slopes", "depth", "budget"),
    [("logistic", "path", 5, 4096), ("softmax", "path", 2, 12), ("gamma", "all", 3, 24)],
)
def test_the_folded_model_equals_the_per_tree_formula(objective, slopes, depth, budget):
    X, y = problem(objective, 1500)
    base, test = boosted(X, y, objective, n_estimators=3, max_depth=depth), awkward_rows()
    refiner = tw.DirectRS(base, slopes=slopes, max_table_cells=budget).fit(X, y)
    method, expected = Unfolded(base, X, slopes), refiner.base_model_.predict_raw(test).reshape(len(test), -1)
    for member, own in zip(method.ensemble.members, refiner._fit.corrections, strict=True):
        phi, stretches = method.embedding(member.table, test)
        beta = []
        for coefficients, (columns, stretch) in zip(own.coefficients[0], stretches, strict=True):
            w = coefficients[1 + np.searchsorted(own.columns, columns)]
            beta += [coefficients[0], *np.linalg.solve(stretch, w)]
        expected[:, own.outputs[0]] += refiner.step_ * phi @ beta
    assert refiner.step_ > 0
    assert_agree(refiner.model_.predict_raw(test), expected.squeeze())
    for table in refiner.model_.sums.tables:
        assert len(table.columns) == 1 or table.cells * cell_weight(table.columns, table.channels) <= budget


@settings(max_examples=50)
@given(st.integers(0, 10_000), st.integers(0, 6))
def test_sorting_rows_by_leaf_agrees_with_walking_the_tree(seed, depth):
    rng = np.random.default_rng(seed)
    features = random_features(rng)
    tree, bins = (
        random_tree(rng, features, depth),
        np.array([rng.integers(f.n_bins, size=200) for f in features], np.int32),
    )
    order, spare = np.empty((2, 200), np.uint32)
    runs = sort_by_leaf(tree.column, tree.left, tree.right, tree.edge_start, tree.edges, bins, order, spare)
    for leaf, (start, end) in enumerate(runs):
        assert order[start:end].tolist() == np.flatnonzero(tree.locate(bins) == leaf).tolist()


@pytest.mark.parametrize("slopes", ["path", "all"])
@pytest.mark.parametrize("objective", XGBOOST_OBJECTIVES)
def test_an_underfitted_base_improves_under_every_loss(objective, slopes, tmp_path):
    X, y, base = case(objective)
    refiner = tw.DirectRS(base, slopes=slopes).fit(X, y)
    X_new, y_new = problem(objective, seed=1)
    assert loss_ratio(refiner, objective, X_new, y_new) < CLEARLY_BETTER
    validate(refiner.model_)
    refiner.model_.save(tmp_path / "model.json")
    base_value, values = tw.load(tmp_path / "model.json").contributions(X_new)
    assert_agree(base_value + values.sum(axis=1), refiner.model_.predict_raw(X_new))


@pytest.mark.parametrize(
    ("objective", "base"),
    [
        ("squared_error", lightgbm.LGBMRegressor(n_estimators=10, num_leaves=5, n_jobs=1, verbose=-1)),
        ("squared_error", HistGradientBoostingRegressor(max_iter=10, max_depth=2)),
        ("squared_error", RandomForestRegressor(5, max_depth=3, random_state=0)),
        ("logistic", GradientBoostingClassifier(n_estimators=10, max_depth=2, random_state=0)),
        ("softmax", catboost.CatBoostClassifier(8, 0.1, 2, thread_count=1, verbose=0, allow_writing_files=False)),
        ("squared_error", tw.TableRegressor(n_estimators=10, learning_rate=0.1, n_jobs=1, random_state=0)),
        ("softmax", tw.TableClassifier(n_estimators=10, learning_rate=0.1, n_jobs=1, random_state=0)),
        ("poisson", tw.TableRegressor(objective="poisson", engine="lightgbm", n_estimators=10, n_jobs=1)),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_every_kind_of_base_improves_and_keeps_its_table_shapes(objective, base):
    (X, y), (X_new, y_new) = problem(objective), problem(objective, seed=1)
    X, X_new = (own[NUMERIC].fillna(0) for own in (X, X_new))
    refiner = tw.DirectRS(base.fit(X, y)).fit(X, y)
    assert loss_ratio(refiner, objective, X_new, y_new) < CLEARLY_BETTER
    assert refiner.model_.tables == refiner.base_model_.tables == tw.compile(base, X).tables
    assert np.isfinite(refiner.stretch_).all() and refiner.stretch_[0, 0] > refiner.stretch_[3, 3]


def test_a_saved_file_gives_the_same_model_as_the_object(tmp_path):
    X, y, base = case()
    base.save_model(tmp_path / "base.json")
    from_file, from_object = (tw.DirectRS(own).fit(X, y).model_ for own in (tmp_path / "base.json", base))
    assert_agree(from_file.predict(X), from_object.predict(X))


def test_exposure_is_an_offset():
    (X, _), rng = problem(), np.random.default_rng(0)
    exposure = rng.uniform(0.05, 1, len(X))
    rate = 4 * np.exp(0.6 * X["a"].to_numpy())
    claims = rng.poisson(exposure * rate)
    base = xgboost.XGBRegressor(objective="count:poisson", n_estimators=8, max_depth=2, n_jobs=1)
    base.fit(X[NUMERIC], claims / exposure, sample_weight=exposure)
    refiner = tw.DirectRS(base, trained_with="weight").fit(X, claims, exposure=exposure)
    error, base_error = (np.abs(np.log(own.predict(X) / rate)).mean() for own in (refiner.model_, refiner.base_model_))
    assert error < 0.1 < base_error
    assert refiner.model_.predict(X, exposure=exposure).sum() == pytest.approx(claims.sum(), rel=0.05)
    with pytest.raises(tw.TablewrightError, match="trained_with"):
        tw.DirectRS(base).fit(X, claims, exposure=exposure)


def test_weights_are_relative_and_rows_of_no_weight_do_not_count():
    X, y, base = case()
    weights = np.where(np.arange(len(y)) % 3, np.random.default_rng(0).uniform(1, 2, len(y)), 0.0)
    kept = weights > 0
    spoiled = tw.DirectRS(base).fit(X, np.where(kept, y, 1e9), sample_weight=weights * 2**20)
    clean = tw.DirectRS(base).fit(X[kept], y[kept], sample_weight=weights[kept])
    assert_agree(spoiled.model_.predict(X), clean.model_.predict(X))
    heavy = np.arange(len(y)) % 2 == 0
    pulled = tw.DirectRS(base).fit(X, y + heavy, sample_weight=np.where(heavy, 9, 1))
    assert np.mean(pulled.model_.predict(X) - y) / pulled.step_ == pytest.approx(0.9, abs=0.03)


def test_class_labels_are_matched_by_name():
    X, y = problem("logistic")
    labels = np.array(["good", "bad"])[y]
    base = lightgbm.LGBMClassifier(n_estimators=5, num_leaves=4, n_jobs=1, verbose=-1).fit(X, labels)
    assert loss_ratio(tw.DirectRS(base).fit(X, labels), "logistic", X, labels == "good") < 0.9
    with pytest.raises(tw.TablewrightError, match="Use 'bad', 'good'"):
        tw.DirectRS(base).fit(X, y)


@pytest.mark.parametrize("objective", ["squared_error", "softmax"])
def test_global_is_one_ridge_formula_for_the_base_scores(objective):
    X, y, base = case(objective)
    refiner = tw.DirectRS(base, slopes="global").fit(X, y)
    method, raw = Unfolded(base, X, "all"), refiner.base_model_.predict_raw(X)
    phi = np.nan_to_num(method.z(X)) @ sqrtm(method.metric[:4, :4] + 1e-30 * np.eye(4))
    beta = np.linalg.solve(phi.T @ phi + 100 * np.eye(4), phi.T @ (raw - raw.mean(axis=0)))
    assert_agree(refiner.model_.predict_raw(X), raw.mean(axis=0) + phi @ beta)
    assert all(table.cells == 1 for table in refiner.model_.tables)
    assert refiner.model_.record.approximation and refiner.model_.record.parent == refiner.base_model_.hash
