"""One step of a model's life keeps what the steps before it have settled."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm

import tablewright as tw
from spreadsheets import editing
from synthetic_policies import policies

ROWS = policies()
X = ROWS[["age", "power", "region"]]
OLD, NEW = ROWS.iloc[::2], ROWS.iloc[1::2]
RELEASED = Path(__file__).parents[2] / "fixtures" / "models" / "exported-by-0.1.0"


def frequency(terms, rows=OLD):
    return sm.GLM.from_formula(f"claims ~ {terms}", rows, family=sm.families.Poisson(), exposure=rows.exposure).fit()


def points_of(card):
    return {(row["table"], row["band"]): row["points"] for row in tw.bands(card, X).to_pylist()}


@pytest.fixture(scope="module")
def card():
    model = tw.TableClassifier(rules="scorecard").fit(X, ROWS.bad).model_
    reasons = {"reason_codes": {"age": ("R1", "Age")}, "baseline": "max", "n_reasons": 2, "unknown": "average"}
    return tw.scorecard(model, X, 25, 500, 1, integer=True, cutoff=525, grades={"A": 550, "B": None}, **reasons)


@pytest.mark.parametrize(
    "terms",
    [
        "np.minimum(age, 50) + region",
        "age + np.maximum(age - 40, 0) + np.clip(density, 5, 80)",
        "age + I(age > 60) + C(np.minimum(power, 9))",
        "fuel + fuel:np.minimum(age, 50)",
    ],
)
def test_a_refitted_glm_is_the_glm_of_the_new_rows(terms):
    refitted = tw.refit(tw.compile(frequency(terms), OLD), NEW, "claims", exposure="exposure", penalty=0)
    np.testing.assert_allclose(refitted.predict(ROWS), frequency(terms, NEW).predict(ROWS), rtol=1e-6)


def test_a_cap_stays_a_cap_under_the_penalty():
    model = tw.compile(frequency("np.minimum(age, 50)"), OLD)
    refitted = tw.refit(model, NEW, NEW.claims * (1 + (NEW.age > 45)), exposure="exposure")
    young, *capped = refitted.predict({"age": [20, 50 - 1e-9, 50, 90]}) / model.predict({"age": [20, 50, 50, 50]})
    assert capped == pytest.approx([capped[0]] * 3, rel=1e-9)
    assert capped[0] > 1.2 * young


def test_the_levels_of_a_capped_count_are_bands():
    model = tw.compile(frequency("C(np.clip(power, 6, 9))"), OLD)
    assert tw.bands(model, OLD)["band"].to_pylist() == ["up to 6", "7", "8", "9 or more", "missing"]


def test_a_rate_times_an_imported_severity_takes_an_exposure():
    gamma = sm.families.Gamma(sm.families.links.Log())
    severity = sm.GLM.from_formula("density ~ region", ROWS, family=gamma).fit()
    counts = frequency("age")
    premium = tw.combine([tw.compile(counts, OLD), tw.compile(severity, OLD)])
    expected = counts.predict(NEW, exposure=NEW.exposure) * severity.predict(NEW)
    np.testing.assert_allclose(premium.predict(NEW, exposure=NEW.exposure), expected, rtol=1e-11)


def test_a_card_keeps_what_is_not_stated_again(card):
    again = tw.scorecard(card, cutoff=530)
    assert (again.card.scale.cutoff, again.record.unknown) == (530, "average")
    for output in ("points", "reasons", "grade"):
        assert getattr(again, output)(X).tolist() == getattr(card, output)(X).tolist()
    doubled = tw.scorecard(card, X, pdo=50, integer=False)
    assert (doubled.card.scale.cutoff, doubled.card.scale.grades) == (550, (("A", 600), ("B", None)))
    assert (doubled.card.reasons.texts, doubled.card.whole_points) == (card.card.reasons.texts, None)


def test_cells_that_keep_their_values_keep_their_whole_points(card, tmp_path):
    with editing(tw.export_workbook(card, tmp_path / "card.xlsx")) as book:
        book["Points"]["C3"].value += 3
    edited = tw.import_workbook(tmp_path / "card.xlsx")
    before = points_of(edited)
    assert points_of(tw.calibrate(edited, X, mean=0.03)) == before
    assert tw.fix(edited, {"age": 30}).points(X).tolist() == edited.points(X.assign(age=30)).tolist()
    for rows in (ROWS[ROWS.age < 40], ROWS[ROWS.age > 40], NEW):
        after = points_of(tw.refit(edited, rows, "bad", frozen=["age"]))
        assert all(after[cell] == points for cell, points in before.items() if cell[0] == "age")


def test_points_typed_into_a_workbook_of_the_first_release_are_refused(tmp_path):
    path = shutil.copy(RELEASED / "card.xlsx", tmp_path)
    assert tw.import_workbook(path).hash == tw.load(RELEASED.parent / "integer_scorecard.json").hash
    with editing(path) as book:
        book["Points"]["C4"].value += 1
    with pytest.raises(tw.TablewrightError, match=r"Points'?!C4 was changed"):
        tw.import_workbook(path)


def test_a_diff_lists_each_edit_as_it_was_typed(tmp_path):
    model = tw.compile(frequency("np.minimum(age, 50) + region"), OLD)
    for number, (name, typed) in enumerate([("age", 1.5), ("region", 0.7), ("region", 0.8)]):
        with editing(path := tw.export_workbook(model, tmp_path / f"{number}.xlsx")) as book:
            sheet = next(sheet for sheet in book if sheet.title.endswith(name))
            cell = sheet.cell(2, [cell.value for cell in sheet[1]].index("Selected relativity") + 1)
            shown, cell.value = cell.value, typed
        old, model = model, tw.import_workbook(path)
        [change] = tw.diff(old, model).cells.to_pylist()
        assert (change["old"], change["new"]) == pytest.approx((shown, typed))


def test_directrs_takes_imported_rating_tables(tmp_path):
    (tmp_path / "tariff.csv").write_text(
        "Variable,Band,Relativity\nBase rate,,0.1\nage,<50,1\nage,50+,1\npower,<8,1\npower,8+,1.1"
    )
    claims = np.random.default_rng(0).poisson(ROWS.exposure * np.exp(0.2 * (ROWS.power - 8)))
    tariff = tw.calibrate(tw.import_tables(tmp_path / "tariff.csv", X), X, target=claims, exposure=ROWS.exposure)
    refined = tw.DirectRS(tariff).fit(X, claims, exposure=ROWS.exposure).model_
    low, high = refined.predict({"age": [30, 30], "power": [5, 7]})
    assert high > 1.2 * low


def test_a_refitted_glm_shows_its_frozen_and_hand_set_values_as_before(tmp_path):
    model = tw.compile(frequency("np.minimum(age, 50) + region + fuel"), OLD)
    with editing(path := tw.export_workbook(model, tmp_path / "plan.xlsx")) as book:
        sheet = next(sheet for sheet in book if sheet.title.endswith("region"))
        sheet.cell(2, [cell.value for cell in sheet[1]].index("Selected relativity") + 1, 0.7)
    edited = tw.import_workbook(path)
    refitted = tw.refit(edited, NEW[NEW.age > 30], "claims", frozen=["age", "fuel"], exposure="exposure")
    before, after = (tw.bands(m, NEW).to_pandas().set_index("table")["value"] for m in (edited, refitted))
    assert after["fuel"].dropna().tolist() == pytest.approx(before["fuel"].dropna().tolist(), abs=1e-12)
    assert np.exp(after["region"].iloc[0]) == pytest.approx(0.7)
    assert refitted.record.parent == edited.hash
    assert set(tw.diff(edited, refitted).cells["table"].to_pylist()) == {"Base rate", "region"}
