"""From training to a card, a simpler model, a workbook and the commands."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xgboost

import tablewright as tw
from spreadsheets import cell_of, editing, saved_by_libreoffice, sheet_of
from synthetic_models import assert_agree
from tablewright.monotone import check_monotone

RNG, N = np.random.default_rng(5), 3000
X = pd.DataFrame(
    {
        "late": RNG.choice([0.0, 1, 2], N, p=[0.75, 0.18, 0.07]),
        "age": RNG.integers(18, 78, N).astype(float),
        "home": RNG.choice(["own", "rent"], N),
    }
)
RISK = 1.2 * X["late"] - 0.03 * X["age"] + (X["home"] == "rent") * (0.3 + 0.7 * X["late"]) - 0.8
Y = (RNG.random(N) < 1 / (1 + np.exp(-RISK))).astype(int)
BLANK, SMALL = X.assign(late=np.nan), {"n_estimators": 40, "learning_rate": 0.2, "n_jobs": 1}
ODD = pd.DataFrame({"late": [0, np.nan, 0, np.nan], "age": [30, 30, 140, 30], "home": ["own", "own", "own", "boat"]})


def averaged(model):
    return sum(share * model.predict_raw(X.assign(late=late)) for late, share in X["late"].value_counts(True).items())


@pytest.fixture(scope="module")
def fitted():
    return tw.TableClassifier(monotone_constraints={"age": -1}, **SMALL).fit(X, Y)


@pytest.fixture(scope="module")
def refusing():
    return tw.TableClassifier(unknown="refuse", valid_ranges={"age": (17, 99)}, **SMALL).fit(X, Y)


@pytest.mark.parametrize("engine", ["native", "xgboost", "lightgbm"])
def test_every_engine_averages_by_default(engine):
    options = {"special_values": {"late": [-9]}, "monotone_constraints": {"age": -1}}
    model = tw.TableClassifier(engine=engine, **options, **SMALL).fit(X, Y).model_
    for late in (np.nan, -9):
        assert_agree(model.predict_raw(X.assign(late=late)), averaged(model))
    assert not model.unknowns(X).any() and model.unknowns(ODD).tolist() == [0, 1, 1, 2]
    assert_agree(model.predict(X.assign(age=140)), model.predict(X.assign(age=77)))
    assert all(verdict.proved for verdict in check_monotone(model))


def test_a_blank_that_training_saw_keeps_what_it_learnt():
    rows = X.assign(late=X["late"].replace(0, np.nan))
    model = tw.TableClassifier(unknown="worst", **SMALL).fit(rows, Y).model_
    assert not model.unknowns(rows).any()
    assert model.predict(BLANK).mean() < model.predict(X.assign(late=1)).mean()


def test_a_refused_row_has_no_class(refusing):
    assert refusing.predict(ODD).tolist() == [0, None, None, None]
    assert refusing.model_.unknowns(X[:3].assign(age=[17, 99, 99.5])).tolist() == [0, 0, 1]


def test_worst_takes_the_rarer_of_two_named_classes_for_bad():
    with pytest.warns(UserWarning, match="'bad' is taken as the bad class"):
        model = tw.TableClassifier(unknown="worst", **SMALL).fit(X, np.where(Y, "bad", "good")).model_
    assert_agree(model.predict(BLANK), model.predict(X.assign(late=2)))


@pytest.mark.parametrize(("bad_class", "late"), [(1, 2), (0, 0)])
def test_a_card_gives_a_blank_the_fewest_points(fitted, bad_class, late):
    card = tw.scorecard(fitted, X, bad_class=bad_class, integer=True)
    assert np.array_equal(card.points(BLANK), card.points(X.assign(late=late)))
    assert_agree(tw.scorecard(card, unknown="average").predict_raw(BLANK), averaged(fitted.model_))


def test_a_card_of_a_first_release_model_does_too():
    model = tw.load(Path(__file__).parents[2] / "fixtures" / "models" / "grids.json")
    assert (model.record.unknown, tw.scorecard(model).record.unknown) == (None, "worst")


def test_an_import_keeps_its_way_unless_asked():
    numbers, blank = X[["late", "age"]], BLANK[["late", "age"]]
    source = xgboost.XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1).fit(numbers, Y)
    card = tw.scorecard(tw.compile(source, numbers))
    assert np.allclose(card.predict(blank), source.predict_proba(blank)[:, 1], atol=1e-6)
    model = tw.compile(source, numbers, unknown="average")
    assert_agree(model.predict_raw(BLANK), averaged(model))
    assert model.unknowns(ODD).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("max_cells", [8, 20])
def test_a_simpler_model_keeps_the_rule_within_its_cells(fitted, max_cells):
    simple = tw.simplify(fitted, X, max_cells=max_cells, held_out=ODD)
    assert simple.sums.cells <= max_cells and simple.unknowns(ODD).tolist() == [0, 1, 1, 2]
    assert_agree(simple.predict_raw(BLANK), averaged(simple))


@pytest.mark.parametrize("engine", ["native", "xgboost"])
def test_directrs_keeps_the_rule(engine):
    base = tw.TableRegressor(engine=engine, cut_points={"age": [45]}, **SMALL).fit(X, RISK)
    model = tw.DirectRS(base).fit(X, RISK).model_
    assert model.sums.slopes and model.unknowns(ODD).tolist() == [0, 1, 1, 2]
    assert abs(model.predict(X.assign(age=np.nan)).mean() - RISK.mean()) < 0.02
    worst = tw.compile(model, unknown="worst")
    assert abs(worst.predict(X.assign(age=np.nan)).mean() - model.predict(X.assign(age=18)).mean()) < 0.02


def row_of(sheet, word):
    return next(row[0].row for row in sheet.iter_rows() if word in [cell.value for cell in row])


def test_a_cell_set_by_hand_is_no_longer_unknown(fitted, tmp_path):
    path = tw.export_workbook(fitted, tmp_path / "plan.xlsx")
    with editing(path) as book:
        sheet = sheet_of(book, "late")
        cell_of(sheet, row_of(sheet, "missing"), "Selected").value -= 2
    edited = tw.import_workbook(path)
    assert edited.unknowns(ODD).tolist() == [0, 0, 1, 1]
    assert "A blank 'late' is no longer unknown." in str(tw.diff(fitted, edited))
    assert_agree(tw.scorecard(edited).predict_raw(BLANK), averaged(fitted.model_) - 2)
    simple = tw.simplify(edited, X, max_order=1, max_cells=16)
    assert abs(simple.predict_raw(BLANK).mean() - edited.predict_raw(BLANK).mean()) < 0.2


def test_a_workbook_refuses_until_a_number_is_typed(refusing, tmp_path):
    model, paths = refusing.model_, [tmp_path / f"{number}.xlsx" for number in range(3)]
    for path, (_, case) in zip(paths, ODD.iterrows(), strict=False):
        with editing(tw.export_workbook(model, path)) as book:
            for label, cell in book["Calculator"].iter_rows(min_row=2, max_row=4, max_col=2):
                cell.value = None if pd.isna(case[label.value]) else case[label.value]
    saved = saved_by_libreoffice(paths, tmp_path / "saved")
    sheets = [openpyxl.load_workbook(path, data_only=True)["Calculator"] for path in saved]
    found = [sheet.cell(row_of(sheet, "Prediction"), 2).value for sheet in sheets]
    assert found == [pytest.approx(model.predict(ODD)[0]), "#N/A", "#N/A"]
    assert tw.import_workbook(saved[0]).hash == model.hash
    with editing(paths[0]) as book:
        sheet = sheet_of(book, "late")
        row = row_of(sheet, "refused")
        cell_of(sheet, row, "Selected").value = cell_of(sheet, row, "Indicated").value
    assert np.isnan(tw.import_workbook(paths[0]).predict(ODD)).tolist() == [False, False, True, True]
    assert '"missing",0.0,"refused"' in tw.export_csv(model, tmp_path / "tables")[0].read_text()


def test_review_leaves_out_refused_rows(fitted, refusing, tmp_path):
    rows = pd.concat([X[:500], ODD])
    difference = tw.diff(fitted, refusing, rows)
    assert difference.effect.refused == (0, 3)
    assert difference.effect.new_total == pytest.approx(np.nansum(refusing.model_.predict(rows)))
    with pytest.warns(UserWarning, match="left out: 3 of 504"):
        tw.report(refusing.model_, tmp_path / "report.html", rows, target=np.resize(Y, 504))
    assert "gets no result" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(bad=Y).to_csv("book.csv", index=False)
    ODD.to_csv("odd.csv", index=False)
    options = ["--unknown", "refuse", "--valid-range", "age=17,", "--n-estimators", 20, "-j", 1]
    assert cli("fit", "book.csv", "--target", "bad", *options, "-o", "model.json").code == 0
    done = cli("score", "model.json", "odd.csv", "--outputs", "prediction,unknowns")
    rows = list(csv.DictReader(done.out.splitlines()))
    assert [(bool(row["prediction"]), row["unknowns"]) for row in rows] == [(1, "0"), (0, "1"), (1, "0"), (0, "2")]
    assert "late: 2 unseen, such as a blank" in done.err and "home: 1 unseen, such as 'boat'" in done.err
    assert "riskiest" in cli("scorecard", "model.json", "--unknown", "worst", "-o", "card.json").out
    assert cli("compile", "model.json", "--unknown", "average", "--valid-range", "age=,99", "-o", "new.json").code == 0
    assert tw.load("new.json").unknowns(ODD).tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize("change", [tw.compile, tw.scorecard])
@pytest.mark.parametrize("unknown", ["average", "refuse"])
def test_another_rule_may_not_take_a_model_past_its_max_cells(change, unknown):
    tight, roomy = (tw.TableClassifier(rules=tw.Rules(max_cells=most)).fit(X, Y) for most in (7, 50))
    with pytest.raises(tw.TablewrightError, match=r"max_cells=7\. Fit it again"):
        change(tight, unknown=unknown)
    assert len(tw.bands(change(tight, unknown="worst"))) <= 7
    assert len(tw.bands(roomy)) < len(tw.bands(change(roomy, unknown=unknown))) <= 50
