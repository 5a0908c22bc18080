import csv
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tablewright as tw
from known_effects import covered
from review.test_workbook import add_cases, results
from spreadsheets import editing, saved_by_libreoffice
from synthetic_models import assert_agree, random_model, random_rows
from tablewright.rating.band_text import Boundary, interval_in, interval_text
from tablewright.rating.filing import Filing, as_filed
from tablewright_runtime.features import NumericFeature, TextFeature, bin_rows
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum, TreeTable
from tablewright_runtime.trees import Tree


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 8000), "late": rng.poisson(1, 8000), "value": rng.gamma(3, 1, 8000)})
    X["area"] = rng.choice([*"abcdefgh"], 8000)
    raw = 0.8 * (X.age < 25) + 0.3 * X.late + 0.1 * X.value + 0.4 * (X.area < "c") * (1 + (X.age > 50)) - 1.5
    years = rng.uniform(0.2, 1, 8000)
    return X, rng.poisson(years * np.exp(raw)), years


def test_a_plan_has_the_same_rows_and_numbers_everywhere(book, tmp_path):
    X, y, years = book
    plan = tw.TableRegressor("poisson", rules="tariff").fit(X, y, exposure=years).model_
    bands = tw.bands(plan, X, y, years).to_pandas()
    assert len(bands) == plan.sums.cells and any(len(table.features) == 2 for table in plan.tables)
    sheets = openpyxl.load_workbook(tw.export_workbook(plan, tmp_path / "plan.xlsx", X, y, years)).worksheets[2:]
    files = tw.export_csv(plan, tmp_path, X, y, years)
    parts = zip(bands.groupby("table", sort=False), plan.sums.tables, sheets, files, strict=False)
    for (_, rows), stored, sheet, file in parts:
        assert sorted(rows.value) == sorted(stored.values[:, 0])
        assert (rows["rows"].sum(), rows.events.sum(), rows.share.sum()) == pytest.approx((len(X), y.sum(), 1))
        assert " x " in rows.table.iloc[0] or rows.share @ rows.value == pytest.approx(0, abs=1e-12)
        heading, *lines = sheet.values
        in_sheet = pd.DataFrame(lines, columns=heading).rename(columns={"Selected relativity": "Relativity"})
        for shown in (in_sheet, pd.read_csv(file)):
            found = shown[["Relativity", "95% low", "95% high"]].to_numpy(float)
            np.testing.assert_allclose(found, np.exp(rows[["value", "low", "high"]]), rtol=1e-12)
    assert bands[bands.table == "late"].band.iloc[0] == "0" and "." not in "".join(bands[bands.table == "age"].band)

    (axes,) = tw.plot(plan, "late", X, y, years).axes
    boxes = [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in axes.containers[0]]
    np.testing.assert_allclose(boxes, np.exp(bands[bands.table == "late"][["low", "high"]]))


@pytest.mark.parametrize("rules", [None, "scorecard"])
@pytest.mark.parametrize("integer", [False, True])
def test_the_points_of_the_bands_are_the_cards(book, rules, integer, tmp_path):
    X, y = book[0], (book[1] > 0) * 1
    card = tw.scorecard(tw.TableClassifier(rules=rules).fit(X, y), X, integer=integer)
    listed = tw.bands(card, X, y)
    bands, total = listed.to_pandas(), float(listed.schema.metadata[b"base_points"])
    for table in Filing(card).tables:
        total += bands[bands.table == table.name].points.to_numpy()[
            table.locate(bin_rows(card.features, card.encode(X)))
        ]
    assert_agree(total, card.points(X))
    assert np.abs(bands.points + 20 / np.log(2) * bands.value).max() <= (1 if integer else 1e-12)
    tw.export_csv(card, tmp_path)
    assert_agree(pd.read_csv(tmp_path / "points.csv").Points[1:].to_numpy(), bands.points.to_numpy())
    steps = tw.plot(card, "age").axes[0].lines[1].get_ydata()
    assert np.isclose(steps[:, None], bands[bands.table == "age"].points.to_numpy()).any(axis=1).all()


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_a_one_way_table_is_the_main_effect_and_the_tables_add_up(seed):
    model = random_model(seed, "log", n_grids=4, n_trees=1, depth=3)
    rows, filing, view = random_rows(model.features, 200), Filing(model), tw.anova(model)
    bins = bin_rows(model.features, model.encode(rows))
    assert_agree(
        filing.base + sum(table.values[table.locate(bins)] for table in filing.tables), model.predict_raw(rows)
    )
    for table in filing.one_way.values():
        main = view.term(table.name).table
        assert_agree(table.values[table.locate(bins)], main.values[main.locate(bins), 0])
    assert_agree(as_filed(model).predict_raw(rows), model.predict_raw(rows))


def model_of(features, *tables, link="log", **record):
    return tw.Model(features, TableSum(np.zeros(1), tables), link, Record(objective="", source="test", **record))


def one_way(column, *values, parts=("value",)):
    channels = tuple(Channel(0, part, -1 if part == "value" else column) for part in parts)
    axis = Axis(column, np.arange(len(values), dtype=np.int32))
    return GridTable((axis,), channels, np.array(values, float).reshape(len(values), -1))


def test_equal_neighbours_are_one_band():
    feature = NumericFeature("n", np.array([0.5, 2.5, 3.5, 4.5, 6.5]), whole=True, valid_range=(0, 9))
    bands = tw.bands(model_of((feature,), one_way(0, 0, 1, 1, 2, 1, 1, 3)))
    assert bands["band"].to_pylist() == ["0 to 2", "3", "4 to 6", "7 or more", "missing"]
    assert bands["value"].to_pylist() == [1, 2, 1, 3, 0] and bands["low"].null_count == bands["rows"].null_count == 5


@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e6))
def test_the_words_of_a_range_are_read_back(start, width):
    low, high = Boundary.of(start), Boundary.of(start + width)
    for ends in ((low, high), (None, high), (low, None)):
        assert interval_text(*interval_in(interval_text(*ends))) == interval_text(*ends)


def test_zones_and_slopes_are_listed_calculated_and_kept(tmp_path):
    x, y = (NumericFeature(name, np.array([1.0, 2.0])) for name in "xy")
    features = (x, y, NumericFeature("z", np.array([5.0]), clip=(0, 20)), TextFeature("kind", ("a", "b", "c")))
    tree = Tree.of([0, 1], [~0, ~1], [1, ~2], [(2,), (3,)])
    zones = TreeTable(tree, (Channel(0),), np.array([[0.1], [0.2], [0.4]]))
    line = one_way(2, (0.3, 9, 9), (0.1, 0.02, -0.05), (0, 0.01, 0), parts=("value", "slope", "offset"))
    kinds = GridTable((Axis(3, np.array([0, 1, 0, 1, 0], np.int32)),), (Channel(0),), np.array([[0.0], [0.5]]))
    channels = (Channel(0, "offset", 2), Channel(0, "slope", 2))
    by_kind = GridTable(kinds.axes, channels, np.array([[0.1, 0.0], [0.2, 0.03]]))
    model = model_of(features, zones, line, kinds, by_kind, filed=True)
    bands = tw.bands(model).to_pandas()
    assert bands.table.value_counts().to_dict() == {"z": 3, "x x y": 3, "kind": 2, "z x kind": 4}
    assert bands.band.iloc[-1] == ">= 1 ; >= 2" and bands[["slope", "pivot"]].iloc[0].tolist() == [0.02, 7.5]
    assert list(csv.reader(tw.export_csv(model, tmp_path)[-2].open()))[2][1:] == [
        "2",
        ">= 5",
        "z",
        "0.01",
        "10.0",
        "0",
        "20",
    ]

    path = tw.export_workbook(model, tmp_path / "plan.xlsx")
    assert tw.import_workbook(path).hash == model.hash
    cases = {"x": [0, 1, 3, np.nan], "y": [3, 1, 2, 2], "z": [-4, 7, 30, np.nan], "kind": ["a", "b", "c", "new"]}
    add_cases(path, model, cases)
    with editing(path) as book:
        book["Summary"]["C4"] = 2
    [saved] = saved_by_libreoffice([path], tmp_path / "saved")
    assert_agree(results(saved, "Prediction")[1:5], 2 * model.predict(cases))
    assert_agree(tw.import_workbook(saved).predict(cases), 2 * model.predict(cases))


@pytest.mark.parametrize(("objective", "rules"), [("logistic", None), ("logistic", "scorecard"), ("poisson", "tariff")])
def test_intervals_hold_the_truth(objective, rules):
    assert np.concatenate([covered(objective, rules, 4000, seed)[0] for seed in range(100, 104)]).mean() >= 0.88


def test_intervals_narrow_with_rows_but_not_with_copies_or_weights(book):
    X, y, years = book
    plan = tw.TableRegressor("poisson", rules=tw.Rules(max_bands=3, max_interactions=0)).fit(X, y, exposure=years)

    def width(index, weight=1.0):
        bands = tw.bands(plan, X.iloc[index], y[index], years[index], sample_weight=np.full(len(index), weight))
        return np.median(bands["high"].to_numpy() - bands["low"].to_numpy())

    quarter = np.arange(2000)
    assert width(np.arange(1, 8000)) == pytest.approx(width(quarter) / 2, rel=0.15)
    assert tw.bands(plan, X, 0 * y, years)["low"].null_count == plan.model_.sums.cells
    assert width(quarter.repeat(4)) == pytest.approx(width(quarter)) == width(quarter, 100.0)


def test_intervals_allow_for_an_offset(book):
    X, y, years = book
    offset = 0.1 * X.late.to_numpy() + np.log(years)
    model = tw.TableRegressor("poisson", rules="tariff").fit(X, y, offset=offset)
    late = tw.bands(model, X, y, offset=offset).to_pandas().query("table == 'late'").iloc[0]
    assert late.low < -0.2 * X.late.mean() < late.high < late.low + 0.15


def test_the_command(book, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = book[0], (book[1] > 0) * 1
    card = tw.scorecard(tw.TableClassifier(rules="scorecard").fit(X, y), X, integer=True)
    card.save("card.json")
    X.assign(bad=y).to_csv("rows.csv", index=False)
    printed = cli("bands", "card.json", "--data", "rows.csv", "--target", "bad").out.splitlines()
    assert printed[2].split() == ["table", "band", "rows", "share", "events", "value", "low", "high", "points"]
    assert len(printed) == 3 + card.sums.cells and "starting points" in printed[0]
    assert cli("bands", "card.json", "-o", "bands.csv").code == 0
    assert pd.read_csv("bands.csv").points.tolist() == tw.bands("card.json")["points"].to_pylist()
    assert "Add --data" in cli("bands", "card.json", "--target", "bad").err
    replace(card, sums=TableSum(np.zeros(1), ())).save("flat.json")
    assert cli("bands", "flat.json").code == 0
