"""Sums of models and fixed features are exact, whatever bins, spellings and rules the parts have."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, naive_sums, random_model, random_rows
from tablewright.targets.registry import TARGETS
from tablewright_runtime.features import NO_CLIP, NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum
from tablewright_runtime.validation import validate


def unlike(model):
    """The same tables, over features with other names, codes, labels and clips."""
    age, income, months, region, branch, select, unused = model.features
    features = (
        replace(age, cuts=age.cuts + 0.25, clip=(30.0, 95.0)),
        replace(income, clip=NO_CLIP, usual_range=(0.0, 9e4)),
        replace(months, specials=(-9.0, 3.0, 99.0), clip=(1.0, 24.0), aliases=((-7.0, None), (-8.0, -9.0))),
        replace(region, labels=("new", *region.labels[:0:-1]), aliases=(("a", "new"), ("n/a", None))),
        replace(branch, specials=(5.0, 10.0, 30.0)),
        replace(select, name="other"),
        unused,
    )
    return replace(model, features=features)


def rows_for(*models, n_rows=150):
    frames = [pd.DataFrame(random_rows(model.features, n_rows)) for model in models]
    rows = pd.concat([frame.combine_first(other) for frame in frames for other in frames], ignore_index=True)
    rows["net income"] = rows["net income"].clip(-1e6, 1e6)
    rows.loc[::7, "months"], rows.loc[::11, "region"] = -7.0, "n/a"
    return rows.assign(age=np.where(rows.index % 3, rows["age"], rows.index % 110))


def one_way(feature, values, link="log", **record):
    table = GridTable((Axis(0, np.arange(feature.n_bins, dtype=np.int32)),), (Channel(0),), np.log([values]).T)
    record = Record(objective="poisson", source="test", takes_exposure=True, **record)
    return Model((feature,), TableSum(np.zeros(1), (table,)), link, record)


@settings(max_examples=12)
@given(st.integers(0, 500), st.booleans(), st.sampled_from([1, 3]))
def test_a_sum_is_exact_and_valid(seed, slopes, n_outputs):
    first = random_model(seed, n_outputs=n_outputs, slopes=slopes, n_grids=3, n_trees=2, depth=3)
    second = unlike(random_model(seed + 1, n_outputs=n_outputs, slopes=slopes, n_grids=3, n_trees=2, depth=3))
    rows = rows_for(first, second)
    for parts in ([first, second], [second, first]):
        validate(total := tw.combine(parts, factor=0.5))
        expected = (first.predict(rows) + second.predict(rows)) / 2
        assert_agree(total.predict(rows), expected)
    assert total.record.parents == (second.hash, first.hash)
    assert total.feature_names == [*second.feature_names, "select"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_product_exports_and_verifies(tmp_path, target):
    parts = [random_model(1, "log", n_grids=3, n_trees=0), unlike(random_model(2, "log", n_grids=3, n_trees=0))]
    premium, rows = tw.combine(parts, 1.25), rows_for(*parts)
    assert_agree(premium.predict(rows, exposure=0.5), 0.625 * parts[0].predict(rows) * parts[1].predict(rows))
    path = tw.export(premium, tmp_path / f"Premium{TARGETS[target].suffixes[0]}")
    assert tw.verify(premium, path, rows, max_probes=100).passed


def test_a_product_refuses_exactly_the_rows_that_a_part_does():
    strict = NumericFeature("age", np.array([30.0]), unknown_bins=(0,), valid_range=(18.0, 80.0))
    coded = NumericFeature("age", specials=(-1.0, 50.0), unknown_bins=(0,), valid_range=(25.0, 60.0))
    area = TextFeature("area", ("A",), unknown_bins=(0, 2))
    parts = [
        one_way(strict, [1, 2, 3], unknown="refuse"),
        one_way(coded, [5, 7, 11, 13], unknown="average"),
        one_way(area, [17, 19, 23], unknown="worst"),
    ]
    rows = {"age": [np.nan, -1, 17, 18, 50, 80, 81], "area": ["A", "A", "A", "new", None, "A", "A"]}
    expected = [np.nan, np.nan, np.nan, 2 * 13 * 23, 3 * 11 * 17, 3 * 13 * 19, np.nan]
    np.testing.assert_allclose(tw.combine(parts).predict(rows), expected, rtol=1e-12)


def test_a_label_that_one_part_knows_is_known():
    wide, narrow = TextFeature("area", ("A", "B"), (0, 3)), TextFeature("area", ("A",), (0, 2))
    product = tw.combine(
        [one_way(wide, [1, 2, 3, 4], unknown="average"), one_way(narrow, [1, 5, 7], unknown="average")]
    )
    rows = {"area": ["A", "B", "C"]}
    assert_agree(product.predict(rows), np.array([10.0, 21.0, 28.0]))
    assert (product.unknowns(rows).tolist(), product.record.unknown) == ([0, 0, 1], "average")


def test_labels_that_spell_numbers_meet_a_number():
    labelled, banded = TextFeature("power", ("10", "4")), NumericFeature("power", np.array([5.0]))
    product = tw.combine([one_way(labelled, [1, 2, 3, 5]), one_way(banded, [1, 7, 11])])
    assert_agree(product.predict({"power": [4, 10, 6, np.nan]}), np.array([21.0, 22.0, 55.0, 1.0]))
    with pytest.raises(tw.TablewrightError, match="a number in one model and text in another"):
        tw.combine([one_way(TextFeature("power", ("low",)), [1, 2, 3]), one_way(banded, [1, 7, 11])])


def test_whole_numbers_keep_the_names_of_their_bands():
    parts = [one_way(NumericFeature("age", np.array([cut]), whole=True), [1, 2, 3]) for cut in (25.0, 40.0)]
    assert "25 to 39" in tw.bands(tw.combine(parts))["band"].to_pylist()


def test_two_spellings_are_pointed_out():
    parts = [one_way(TextFeature("fuel", (label,)), [1, 2, 3]) for label in ("Diesel", "diesel")]
    with pytest.warns(match="spell labels of 'fuel' differently"):
        tw.combine(parts)


def test_what_cannot_be_combined_is_refused():
    rate, odds = random_model(0, "log"), random_model(0, "logit")
    for arguments, message in (
        (([rate, odds],), "different links"),
        (([odds], 2), "tw.calibrate"),
        (([rate], 0), "above 0"),
        ((rate,), "a list of models"),
    ):
        with pytest.raises(tw.TablewrightError, match=message):
            tw.combine(*arguments)


@settings(max_examples=12)
@given(st.integers(0, 500), st.booleans(), st.sampled_from([-9, 12, 30, 100, None]))
def test_a_fixed_model_scores_as_the_whole_one_does_at_those_values(seed, slopes, months):
    model = random_model(seed, n_outputs=1 + seed % 2, slopes=slopes)
    values, rows = {"months": months, "region": "it's", "age": 33.3}, random_rows(model.features, 60)
    validate(fixed := tw.fix(model, values))
    assert fixed.feature_names == [name for name in model.feature_names if name not in values]
    held = rows | {name: [np.nan if value is None else value] * 60 for name, value in values.items()}
    assert_agree(fixed.predict(rows).reshape(60, -1), naive_sums(model.features, model.sums, held))


def test_a_fixed_card_is_still_a_card():
    model = random_model(4, "logit", n_trees=0)
    rows = random_rows(model.features, 100)
    card = tw.scorecard(model, rows, pdo=40, cutoff=400, grades={"A": 400, "B": None}, reason_codes={"age": "R1"})
    fixed = tw.fix(card, {"age": 40})
    assert_agree(fixed.points(rows), card.points(rows | {"age": np.full(100, 40.0)}))
    assert fixed.card.scale == card.card.scale
    assert "R1" not in fixed.reasons(rows)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"region": "Zurich"}, "Did you mean 'Zürich'"),
        ({"agee": 3}, "Did you mean 'age'"),
        ({"age": [1]}, "one number"),
    ],
)
def test_a_mistyped_value_is_refused(values, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.fix(random_model(0), values)


def test_the_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one_way(NumericFeature("year", np.array([2024.0])), [1, 2, 3]).save("trend.json")
    one_way(TextFeature("area", ("A",)), [1, 5, 7]).save("area.json")
    assert cli("combine", "trend.json", "area.json", "--factor", 2, "-o", "both.json").code == 0
    assert cli("fix", "both.json", "year=2024", "-o", "rated.json").code == 0
    assert tw.load("rated.json").record.note == "Held fixed: year at 2024."
    assert_agree(tw.load("rated.json").predict({"area": ["A"]}), np.array([30.0]))
    assert cli("fix", "both.json", "year=2024", "-o", "both.json").code == 1
