"""An edit in a workbook changes its own cell and nothing else, through any number of round trips."""

import difflib
import json

import numpy as np
import openpyxl
import pytest
import statsmodels.api as sm
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tablewright as tw
from spreadsheets import cell_of, editing, saved_by_libreoffice, sheet_of
from synthetic_models import assert_agree
from synthetic_policies import check_every_target, policies

ROWS = policies()
X = ROWS[["age", "power", "region", "garage"]]
CODES = {"age": ("R1", "Age"), "power": ("R2", "Power")}


@pytest.fixture(scope="module")
def boosted():
    """Its tables are stored otherwise than they are shown."""
    trees = HistGradientBoostingClassifier(max_iter=12, max_depth=2, learning_rate=0.3, categorical_features=["region"])
    return tw.compile(trees.fit(X, ROWS.bad), X)


@pytest.fixture(scope="module")
def banded():
    return tw.TableClassifier(rules="scorecard", monotone_constraints={"age": -1}).fit(X, ROWS.bad).model_


@pytest.fixture(params=["boosted", "banded", "banded with real points"])
def card(request):
    model = request.getfixturevalue(request.param.split()[0])
    options = {"cutoff": 500, "reason_codes": CODES, "grades": {"A": 510, "B": None}, "baseline": "max"}
    return tw.scorecard(model, X, 25, 500, 1, integer="real" not in request.param, **options)


def listed(model):
    return tw.bands(model, X).to_pandas().set_index(["table", "band"])[["value", "points"]]


def edited(model, path, edit, *data, **options):
    with editing(tw.export_workbook(model, path, X)) as book:
        edit(book)
    return tw.import_workbook(path, *data, **options)


def points_cell(book, table, number):
    return [row[2] for row in book["Points"].iter_rows() if row[0].value == table][number]


def test_an_edit_in_points_moves_its_band_alone(card, tmp_path):
    def edit(book):
        points_cell(book, "age", 0).value -= 7

    new = edited(card, tmp_path / "card.xlsx", edit)
    moves = (listed(new) - listed(card)).loc[lambda rows: rows.abs().max(axis=1) > 1e-12]
    assert moves.index.tolist() == [("age", listed(card).loc["age"].index[0])]
    assert_agree(moves.to_numpy()[0], np.array([7 / card.card.scale.factor, -7]))
    inside = np.abs(new.predict_raw(X) - card.predict_raw(X)) > 1e-12
    assert_agree(new.points(X), card.points(X) - 7 * inside)
    assert inside.any() and (new.reasons(X) == card.reasons(X))[~inside].all()
    assert (new.reasons(X)[inside] == "R1: Age").any(axis=1).all()
    assert new.card.scale == card.card.scale

    for name, model in (("old", card), ("new", new)):
        model.save(tmp_path / f"{name}.json")
    # As one value on a line, so that the layout of the file hides nothing.
    old_lines, new_lines = (
        json.dumps(
            {k: v for k, v in json.loads(path.read_text()).items() if k in ("features", "intercept", "tables")},
            indent=0,
        ).splitlines()
        for path in (tmp_path / "old.json", tmp_path / "new.json")
    )
    if card.record.filed:
        assert sum(line.startswith("+ ") for line in difflib.ndiff(old_lines, new_lines)) == 1
    untouched = [t for t in card.sums.tables if t.columns != (card.position("age"),)]
    assert all(any(np.array_equal(t.values, other.values) for other in new.sums.tables) for t in untouched)


def test_an_edit_in_values_gets_whole_points_and_runs_on_every_target(boosted, tmp_path):
    card = tw.scorecard(boosted, X, integer=True)
    name = next(" x ".join(table.features) for table in card.tables if len(table.features) == 2)

    def edit(book):
        cell_of(sheet_of(book, name), 2, "Selected").value += 0.5

    new = edited(card, tmp_path / "card.xlsx", edit)
    moves = (listed(new) - listed(card)).loc[lambda rows: rows.abs().max(axis=1) > 1e-12]
    assert len(moves) == 1 and moves.points.item() in (-14, -15)
    real = new.card.scale.offset - new.card.scale.factor * new.predict_raw(X)
    assert np.abs(new.points(X) - real).max() <= new.card.rounding.bound
    check_every_target(new, X, tmp_path)


def test_the_indicated_value_stays_until_the_edit_is_undone(card, tmp_path):
    def shown(model):
        book = openpyxl.load_workbook(tw.export_workbook(model, tmp_path / "shown.xlsx"))
        sheet = sheet_of(book, "region")
        return [cell_of(sheet, 2, name).value for name in ("Indicated", "Selected")], book["Summary"]["B4"].value

    def setting(value):
        def edit(book):
            cell_of(sheet_of(book, "region"), 2, "Selected").value = value
            book["Summary"]["C4"].value = base + (value != indicated)

        return edit

    (indicated, _), base = shown(card)
    model = card
    for number, value in enumerate((0.9, -0.4, indicated)):
        model = edited(model, tmp_path / f"{number}.xlsx", setting(value))
        assert shown(model) == (pytest.approx([indicated, value]), pytest.approx(base))
        assert tw.import_workbook(tmp_path / "shown.xlsx").hash == model.hash
    assert model.record.overrides == ()
    assert_agree(model.points(X), card.points(X))


def test_a_refit_keeps_the_cell_that_was_typed(banded, tmp_path):
    def edit(book):
        cell_of(sheet_of(book, "region"), 2, "Selected").value = 0.9

    new = edited(tw.scorecard(banded, X), tmp_path / "card.xlsx", edit)
    assert listed(tw.refit(new, X[:700], ROWS.bad[:700])).loc["region"].value.iloc[0] == pytest.approx(0.9)


@pytest.mark.parametrize("has_data", [True, False])
def test_a_card_keeps_its_points_and_reasons_across_a_new_boundary(card, has_data, tmp_path):
    def edit(book):
        sheet = sheet_of(book, "age")
        sheet.append([cell.value for cell in sheet[2]])
        sheet["A2"] = sheet.cell(sheet.max_row, 2).value = 19.25
        cell_of(sheet, sheet.max_row, "Selected").value += 0.4
        sheet.cell(sheet.max_row, 3).value = "from <= x < to"

    with pytest.warns(UserWarning, match="no reference") if not has_data else np.errstate():
        new = edited(card, tmp_path / "card.xlsx", edit, *[X] * has_data)
    young = (X.age < 19.25).to_numpy()
    assert_agree(new.predict_raw(X), card.predict_raw(X) + 0.4 * young)
    assert_agree(new.points(X)[~young], card.points(X)[~young])
    assert (new.reasons(X) == card.reasons(X))[~young].all()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (2, 3.5, "'Points'!C3 is 3.5, but the card has whole points"),
        (2, None, "'Points'!C3 is blank"),
        (2, 400, "'Points'!C3 breaks a monotone constraint"),
        (1, "under 30", "'Points'!B3 is not a band that was exported"),
    ],
)
def test_a_bad_edit_in_points_is_refused_by_its_cell(banded, tmp_path, column, value, message):
    def edit(book):
        assert book["Points"]["A3"].value == "age"
        book["Points"][3][column].value = value

    with pytest.raises(tw.TablewrightError, match=message):
        edited(tw.scorecard(banded, X, integer=True), tmp_path / "card.xlsx", edit)


def test_points_and_a_value_cannot_both_change_a_band(banded, tmp_path):
    def edit(book):
        points_cell(book, "age", 0).value -= 7
        cell_of(sheet_of(book, "age"), 2, "Selected").value += 1

    with pytest.raises(tw.TablewrightError, match="both change one band"):
        edited(tw.scorecard(banded, X), tmp_path / "card.xlsx", edit)


def test_charts_and_expected_totals_follow_the_selected_values(banded, tmp_path):
    rate = tw.TableRegressor("poisson", rules="tariff").fit(X, ROWS.claims, exposure=ROWS.exposure).model_
    cases = {"rate": (rate, ROWS.exposure, 1e-9), "odds": (banded, None, 1e-3)}
    for name, (model, exposure, _) in cases.items():
        with editing(tw.export_workbook(model, tmp_path / f"{name}.xlsx", X, exposure=exposure)) as book:
            one_way = [table.features[0] for table in model.tables if len(table.features) == 1]
            assert [len(sheet_of(book, feature)._charts) for feature in one_way] == [1] * len(one_way)
            cell_of(sheet_of(book, "region"), 2, "Selected").value += 0.1
            book["Summary"]["C4"].value *= 1.1
    saved = saved_by_libreoffice([tmp_path / f"{name}.xlsx" for name in cases], tmp_path / "saved")
    for path, (_, exposure, bound) in zip(saved, cases.values(), strict=True):
        summary = {row[0]: row[1] for row in openpyxl.load_workbook(path, data_only=True)["Summary"].values}
        expected = tw.import_workbook(path).predict(X, exposure=exposure).sum()
        assert summary["Total expected as selected"] == pytest.approx(expected, rel=bound)
        assert summary["Total expected"] != pytest.approx(expected, rel=0.01)


def test_an_edit_to_a_glm_is_one_cell_of_its_diff_and_a_new_slope_another(tmp_path):
    def compiled(rows):
        steps = make_column_transformer(("passthrough", ["age"]), (OneHotEncoder(), ["region"]))
        fitted = make_pipeline(steps, PoissonRegressor(alpha=0.01, max_iter=500)).fit(X[rows], ROWS.claims[rows])
        return tw.compile(fitted, X[rows]), fitted[-1].coef_[0]

    def edit(book):
        cell_of(sheet_of(book, "age"), 2, "Selected").value *= 1.1

    (model, slope), (other, other_slope) = compiled(slice(None)), compiled(slice(700))
    new = edited(model, tmp_path / "plan.xlsx", edit)
    assert_agree(new.predict(X), 1.1 * model.predict(X))
    assert tw.diff(model, new).cells["change"].to_pylist() == pytest.approx([0.1])
    assert not len(tw.diff(model, model.with_reference(X[:100])).cells)
    cells = tw.diff(model, other).cells.to_pandas().set_index("table")
    assert cells.loc["age (per unit)", ["old", "new"]].tolist() == pytest.approx(np.exp([slope, other_slope]))


def test_a_slope_that_differs_by_label_is_edited_and_compared_by_cell(tmp_path):
    def edit(book):
        cell_of(sheet_of(book, "age x region"), 2, "Selected").value += 5

    model = tw.compile(sm.OLS.from_formula("cost ~ region * age", ROWS).fit(), X)
    new = edited(model, tmp_path / "plan.xlsx", edit)
    assert set(np.round(new.predict(X) - model.predict(X), 9)) == {0, 5}
    assert tw.diff(model, new).cells["change"].to_pylist() == pytest.approx([5])
    assert not len(tw.diff(model, model.with_reference(X[:100])).cells)
