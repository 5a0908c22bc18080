"""The step that gives a model its rule, against scores averaged or compared row by row."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, naive_sums
from tablewright.algebra.valid_ranges import training_ranges
from tablewright_runtime.features import NumericFeature
from unknown_cases import UNKNOWN_VALUES, known_rows, mixed_rows, with_rule, with_values

SEEDS, NAMES = st.integers(0, 10_000), st.sampled_from(sorted(UNKNOWN_VALUES))


def scores_at_each_value(model, rows, name):
    """[values, N, K]: the rows with this feature at each of its values in the reference."""
    stacked = {other: np.tile(values, 200) for other, values in rows.items()}
    stacked[name] = np.repeat(known_rows()[name], len(rows[name]))
    return model.predict_raw(stacked).reshape(200, len(rows[name]), -1)


@given(SEEDS, NAMES, st.sampled_from([1, 3]))
def test_average_is_the_mean_score_over_the_reference(seed, name, n_outputs):
    plain, model = with_rule("average", seed, n_outputs=n_outputs, depth=3)
    rows = known_rows(10, seed)
    found = naive_sums(model.features, model.sums, with_values(rows, **{name: UNKNOWN_VALUES[name]}))
    assert_agree(found, scores_at_each_value(plain, rows, name).mean(axis=0))
    assert_agree(model.predict_raw(known_rows()), plain.predict_raw(known_rows()))


@given(SEEDS, st.sampled_from([8, 30]))
def test_averaging_keeps_within_the_budget(seed, budget):
    plain, roomy = with_rule("average", seed, n_trees=0)
    small = tw.compile(tw.compile(plain, max_table_cells=budget), max_table_cells=budget, unknown="average")
    assert max(table.cells for table in small.tables if len(table.features) > 1) <= budget
    if all(table.kind == "grid" for table in small.tables):
        assert_agree(small.predict_raw(mixed_rows()[0]), roomy.predict_raw(mixed_rows()[0]))


def test_a_full_grid_gets_its_average_in_a_second_table():
    plain, roomy = with_rule("average", 3, n_trees=0)
    budget = max(table.cells for table in plain.tables if len(table.features) > 1)
    full = replace(plain, record=type(plain.record)(objective="x", source="x", max_table_cells=budget))
    model = tw.compile(full, unknown="average")
    assert len(model.tables) > len(plain.tables)
    assert max(table.cells for table in model.tables if len(table.features) > 1) <= budget
    assert_agree(model.predict_raw(mixed_rows()[0]), roomy.predict_raw(mixed_rows()[0]))


@pytest.mark.parametrize("name", sorted(UNKNOWN_VALUES))
def test_deep_trees_are_averaged_as_a_whole(name):
    plain, model = with_rule("average", 1, n_grids=0, depth=8)
    assert any(table.kind == "tree" for table in model.tables)
    blank = with_values(known_rows(3), **{name: UNKNOWN_VALUES[name]})
    column = model.position(name)
    # Against a reference in which the feature always has this value, the base is the mean score there.
    shares = np.eye(model.features[column].n_bins)[model.features[column].bin(model.encode(blank)[:, column])[0]]
    fixed = replace(model, reference=(*model.reference[:column], shares, *model.reference[column + 1 :]))
    assert_agree(*(np.array(own.contributions(blank, by="table").base) for own in (fixed, plain)))


@given(SEEDS, NAMES)
def test_worst_scores_as_one_band_and_none_is_riskier(seed, name):
    plain, model = with_rule("worst", seed, n_trees=2, depth=3)
    assert model.sums.cells <= plain.sums.cells
    rng = np.random.default_rng(seed)
    rows = {other: rng.permutation(np.tile(values, 2)) for other, values in known_rows().items()}
    assert_agree(model.predict_raw(rows), plain.predict_raw(rows))
    found = model.predict_raw(with_values(rows, **{name: UNKNOWN_VALUES[name]}))
    encoded, column, bands = plain.encode(rows), plain.position(name), []
    for value in plain.features[column].examples():
        encoded[:, column] = value
        bands.append(plain.predict_raw(encoded))
    assert min(np.abs(band - found).max() for band in bands) < 1e-11
    means = (
        scores_at_each_value(plain, {other: values[:100] for other, values in rows.items()}, name)[..., 0] - found[:100]
    )
    assert (means.mean(axis=1) <= 4 * means.std(axis=1) / 10 + 1e-11).all()


def test_a_later_rule_replaces_an_earlier_one():
    rows, (_, average), (_, worst) = mixed_rows()[0], with_rule("average", n_trees=0), with_rule("worst", n_trees=0)
    assert_agree(tw.compile(worst, unknown="average").predict_raw(rows), average.predict_raw(rows))
    assert_agree(tw.compile(average, unknown="worst").predict_raw(rows), worst.predict_raw(rows))


def test_unknown_inputs_are_counted_and_refused_in_every_output(tmp_path):
    (plain, model), (rows, counts) = with_rule("refuse"), mixed_rows()
    tw.scorecard(model).save(tmp_path / "card.json")
    card, refused = tw.load(tmp_path / "card.json"), counts > 0
    assert card.unknowns(rows).tolist() == counts.tolist()
    for found in (card.predict(rows), card.predict_raw(rows), card.points(rows), *card.contributions(rows).values.T):
        assert np.array_equal(np.isnan(found), refused)
    assert set(card.reasons(rows)[refused].ravel()) == {None}
    assert_agree(card.predict(rows)[~refused], plain.predict(rows)[~refused])


def test_a_model_with_no_rule_counts_by_its_reference():
    plain, (rows, counts) = with_rule("refuse")[0], mixed_rows()
    assert plain.unknowns(rows).tolist() == [0] * 4 + counts[4:].tolist()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([18, 97, -9, np.nan], (10, 100)),
        ([0, 3], (0, 3)),
        ([2015, 2024], (2015, 2024)),
        ([-0.034, 0.25], (-0.1, 0.3)),
        ([0, 1.2], (0, 1.3)),  # which holds 1.2 as a float32
        ([7, 7], (7, 7)),
        ([1, 4, np.inf], (1, None)),
        ([-1.7e308, 1.7e308], (None, None)),
    ],
)
def test_the_training_range_is_rounded_outwards(values, expected):
    assert training_ranges([NumericFeature("x", specials=(-9.0,))], np.array([values], float).T) == {"x": expected}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unknown": "wurst"}, "'worst'"),
        ({"valid_ranges": {"aeg": (1, 2)}}, "'age'"),
        ({"valid_ranges": {"region": (1, 2)}}, "categories"),
        ({"valid_ranges": [1, 2]}, "Use a dict"),
        *(({"valid_ranges": {"age": ends}}, "least and then") for ends in [(2, 1), 5, "12", (1, 2, 3), (np.nan, 1)]),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.compile(with_rule("refuse")[0], **options)


def test_a_rule_needs_rows_and_worst_needs_one_score():
    with pytest.raises(tw.TablewrightError, match="data="):
        tw.compile(replace(with_rule("refuse")[0], reference=None), unknown="average")
    with pytest.raises(tw.TablewrightError, match="one score"):
        with_rule("worst", link="softmax", n_outputs=3)
