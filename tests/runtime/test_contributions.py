import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, naive_bin, naive_sums, random_model, random_rows
from tablewright.algebra.lowering import lower_sum
from tablewright_runtime.tables import TableSum


def small_model(seed, **options):
    """Each feature's reference sits on three bins, so that expectations can be enumerated."""
    model = random_model(seed, n_grids=3, n_trees=2, **options)
    return model.with_reference(random_rows(model.features, 3, seed), [1.0, 2.0, 4.0])


def brute_force_shapley(model, row):
    """By the definition: every coalition, with every draw of the absent features."""
    bins = [naive_bin(feature, row[feature.name]) for feature in model.features]
    n_features = len(bins)

    def worth(present):
        draws = [
            [(bins[j], 1.0)] if j in present else [(b, share) for b, share in enumerate(shares) if share]
            for j, shares in enumerate(model.reference)
        ]
        combinations = np.array(list(itertools.product(*draws)))
        drawn, chances = combinations[..., 0].T.astype(np.int32), combinations[..., 1].prod(axis=1)
        total = model.sums.intercept.copy()
        for table in model.sums.tables:
            for channel, mean in zip(table.channels, chances @ table.values[table.locate(drawn)], strict=True):
                total[channel.output] += mean if channel.part == "value" else 0.0
        return total

    sizes = range(n_features + 1)
    worths = {frozenset(s): worth(s) for size in sizes for s in itertools.combinations(range(n_features), size)}
    shapley = [
        sum(
            (worths[s | {j}] - worths[s]) / (n_features * math.comb(n_features - 1, len(s)))
            for s in worths
            if j not in s
        )
        for j in range(n_features)
    ]
    return worths[frozenset()], np.array(shapley)


def slope_terms(model, rows):
    def of_column(column):
        tables = [
            replace(table, values=table.values * [channel.column == column for channel in table.channels])
            for table in model.sums.tables
        ]
        return naive_sums(model.features, TableSum(0 * model.sums.intercept, tuple(tables)), rows)

    return np.stack([of_column(column) for column in range(len(model.features))], axis=1)


@settings(max_examples=12)
@given(seed=st.integers(0, 10_000), n_outputs=st.sampled_from([1, 3]), slopes=st.booleans())
def test_contributions_are_shapley_values_plus_own_slope_terms(seed, n_outputs, slopes):
    model = small_model(seed, n_outputs=n_outputs, slopes=slopes)
    rows = random_rows(model.features, 1, seed + 1)
    base, shapley = brute_force_shapley(model, {name: values[0] for name, values in rows.items()})
    found = model.contributions(rows)
    assert found.values.shape == ((1, 7, 3) if n_outputs == 3 else (1, 7))
    assert_agree(np.atleast_1d(found.base), base)
    assert_agree(found.values.reshape(7, -1), shapley + slope_terms(model, rows)[0])


@pytest.mark.parametrize("by", ["feature", "table"])
@given(seed=st.integers(0, 10_000), n_outputs=st.sampled_from([1, 3]), depth=st.integers(0, 6))
def test_contributions_add_up_to_the_raw_score(by, seed, n_outputs, depth):
    model = random_model(seed, n_outputs=n_outputs, slopes=True, depth=depth)
    rows = random_rows(model.features, 300, seed)
    found = model.contributions(rows, by=by)
    assert found.values.shape[1] == (len(model.tables) if by == "table" else 7)
    assert_agree(found.base + found.values.sum(axis=1), model.predict_raw(rows))


@pytest.mark.parametrize("budget", [12, 64, 4096])
def test_the_budget_does_not_change_contributions(budget):
    model = random_model(7, n_grids=0, n_trees=12, slopes=False)
    lowered = replace(model, sums=lower_sum(model.features, model.sums, budget, grid_order=4)[0])
    rows = random_rows(model.features, 200)
    assert lowered.tables != model.tables
    assert_agree(lowered.contributions(rows).values, model.contributions(rows).values)


def test_without_a_reference_it_asks_for_data():
    model = replace(random_model(0), reference=None)
    with pytest.raises(tw.TablewrightError, match="data="):
        model.contributions(random_rows(model.features, 1))
