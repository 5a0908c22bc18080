from dataclasses import replace
from functools import reduce
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, naive_sums, random_model, random_rows
from tablewright.algebra.lowering import lower_sum
from tablewright_runtime.features import bin_rows
from tablewright_runtime.tables import TableSum


def view_sum(view, rows):
    bins = bin_rows(view.model.features, rows)
    total = np.tile(view.intercept, (len(rows), 1))
    for term in view.terms(max_order=6, max_cells=10**7):
        assert term.exact
        total += term.table.values[term.table.locate(bins)]
    return total


@given(st.integers(0, 10_000), st.sampled_from([1, 3]))
def test_terms_are_centred_and_add_up_to_the_model(seed, n_outputs):
    # Those two properties define the decomposition.
    model = random_model(seed, n_outputs=n_outputs)
    columns = random_rows(model.features, 40, seed)
    view = tw.anova(model)
    assert_agree(view_sum(view, model.encode(columns)), naive_sums(model.features, model.sums, columns))
    for term in view.terms(max_order=3):
        for position, axis in enumerate(term.axes):
            shares = np.bincount(axis.levels, model.reference[axis.column])
            assert np.abs(np.tensordot(term.values, shares, (position, 0))).max() < 1e-13


@pytest.mark.parametrize("seed", range(4))
def test_slopes_count_at_the_mean_of_each_bin(seed):
    model = random_model(seed, n_outputs=2, slopes=True, depth=2)
    rows = model.encode(random_rows(model.features, 300, seed))
    bins, at_means = bin_rows(model.features, rows), rows.copy()
    view = tw.anova(model, rows)
    expected = np.tile(model.sums.intercept, (len(rows), 1))
    for column in range(3):
        clipped = np.clip(rows[:, column], *model.features[column].clip)
        at_means[:, column] = [clipped[bins[column] == own].mean() for own in bins[column]]
    for table in model.sums.tables:
        for (output, part, j), found in zip(table.channels, table.values[table.locate(bins)].T, strict=True):
            if part != "value":
                term = found * (at_means[:, j] - model.features[j].centre) if part == "slope" else -found
                found = np.where(bins[j] >= model.features[j].first_interval, term, 0)
            expected[:, output] += found
    assert_agree(view_sum(view, rows), expected)


def test_variances_add_up_to_the_variance_over_independent_features():
    model = random_model(3, depth=3)
    sample = model.encode(random_rows(model.features, 3))
    every_mix = np.array(list(product(*sample.T)))
    view = tw.anova(model, sample)
    raw = model.predict_raw(every_mix)
    assert view.intercept == pytest.approx(raw.mean())
    assert sum(view.importance(3).table["importance"].to_pylist()) == pytest.approx(raw.var())
    assert sum(view.term_importance(3).table["variance"].to_pylist()) == pytest.approx(raw.var())


def test_the_view_does_not_depend_on_how_the_model_is_stored():
    model = random_model(5, n_grids=0, n_trees=20, depth=3, slopes=True)
    in_grids = replace(model, sums=lower_sum(model.features, model.sums, 10**6, grid_order=3)[0])
    assert {table.kind for table in in_grids.tables} == {"grid"}
    first, second = (tw.anova(own).importance(3).table for own in (model, in_grids))
    assert first["feature"] == second["feature"]
    assert_agree(first["importance"].to_numpy(), second["importance"].to_numpy())


@pytest.mark.parametrize("seed", range(3))
def test_a_term_that_is_too_large_is_averaged_over_wider_bands(seed):
    model = random_model(seed, n_grids=30, n_trees=60)
    view = tw.anova(model)
    for names in combinations(model.feature_names[:3], 2):
        fine, coarse = view.term(*names), view.term(*names, max_cells=64)
        assert fine.exact and not coarse.exact and coarse.table.cells <= 64
        by_bin = fine.values[np.ix_(*(axis.levels for axis in fine.axes))][..., 0]
        weights = reduce(np.multiply.outer, [model.reference[axis.column] for axis in fine.axes])
        cell = np.add.outer(coarse.axes[0].levels * coarse.axes[1].size, coarse.axes[1].levels).ravel()
        means = np.bincount(cell, (by_bin * weights).ravel()) / np.bincount(cell, weights.ravel())
        np.testing.assert_allclose(coarse.values.ravel(), means, atol=1e-11)


def test_a_model_with_no_tables_has_zero_main_effects():
    model = replace(random_model(0), sums=TableSum(np.array([2.0]), ()))
    view = tw.anova(model)
    assert view.intercept == [2.0]
    assert [term.variance for term in view.terms()] == [0.0] * len(model.features)
    assert view.importance().table["share"].to_pylist() == [0.0] * len(model.features)


def test_bad_requests_name_their_cause():
    model = random_model(0)
    for call, message in [
        (lambda: tw.anova(replace(model, reference=None)), "Pass data="),
        (lambda: tw.anova(3), "compiled model"),
        (lambda: tw.anova(model, np.empty((0, 7))), "no rows"),
        (lambda: tw.anova(model).term("agee"), "Did you mean 'age'"),
        (lambda: tw.anova(model).importance(0), "cannot have 0"),
        (lambda: tw.anova(model).importance().plot("pie"), "no plot 'pie'"),
    ]:
        with pytest.raises(tw.TablewrightError, match=message):
            call()
