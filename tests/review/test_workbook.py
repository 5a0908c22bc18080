import csv
import itertools
import math
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.formula.translate import Translator

import tablewright as tw
from spreadsheets import cell_of, editing, saved_by_libreoffice, sheet_of
from synthetic_models import assert_agree, random_model, random_rows
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

LABELS = ("007", "=1+1", "#N/A", "TRUE", "1e3", "a | b", "(missing)", "_x0041_", " pad ", "bell\a", "@x", "-5", "*")
POLICIES = {
    "age": [20, 30, 30, 50, 70, math.nan],
    "area": ["town", "city", "town", "town", "city", "moon"],
    "years": [1, 0.5, 1, 2, 1, 0.25],
    "claims": [1, 0, 2, 0, 1, 0],
}


def grid(features, columns, relativities):
    axes = tuple(Axis(c, np.arange(features[c].n_bins, dtype=np.int32)) for c in columns)
    return GridTable(axes, (Channel(0),), np.log(relativities).reshape(-1, 1))


def plan_of(features, *tables, base=0.1, **record):
    sums = TableSum(np.log([base]), tuple(grid(features, *table) for table in tables))
    return Model(features, sums, "log", Record(objective="poisson", source="test", takes_exposure=True, **record))


@pytest.fixture
def plan():
    """The rate falls with age. Bins start with missing."""
    features = (NumericFeature("age", np.array([25.0, 40.0, 60.0])), TextFeature("area", ("city", "town")))
    young_in_city = np.ones((5, 4))
    young_in_city[1, 1] = 1.3
    ages, areas = np.array([1.1, 2, 1.5, 1.2, 0.9]) / 1.2, np.array([1, 1.4, 0.7, 1]) / 0.7
    tables = ([0], ages), ([1], areas), ([0, 1], young_in_city)
    model = plan_of(features, *tables, base=0.084, monotone={"age": -1}, filed=True)
    return model.with_reference(POLICIES, POLICIES["years"])


@pytest.fixture
def path(plan, tmp_path):
    return tw.export_workbook(plan, tmp_path / "plan.xlsx", POLICIES, target="claims", exposure="years")


def awkward_model():
    """Labels that a spreadsheet would reinterpret, and cuts that its 15 digits cannot hold."""
    above = np.nextafter
    cuts = [-1.797693134862315e308, 5e-324, 0.1 + 0.2, 24.99999904632568, 30, above(30, 99), above(above(30, 99), 99)]
    features = (
        NumericFeature("=x", np.array([*cuts, above(31, 99)]), (-9.0, 1 / 3)),
        TextFeature("it's [a]/b", LABELS),
    )
    rng = np.random.default_rng(0)
    return plan_of(features, ([0], rng.uniform(0.5, 2, 12)), ([0, 1], rng.uniform(0.5, 2, (12, 15))))


def test_a_sheet_shows_bands_experience_and_relativities(plan, path):
    book = openpyxl.load_workbook(path)
    assert book.sheetnames[:5] == ["Summary", "Calculator", "1 age", "2 area", "3 age x area"]
    rows = list(book["1 age"].values)
    assert rows[0] == (
        *("age from", "age to", "age band", "Exposure", "Actual", "Expected", "Actual / expected"),
        *("Indicated relativity", "Selected relativity", "95% low", "95% high"),
        *("Expected as selected", "Band in the chart"),
    )
    assert rows[1][:5] == ("lowest", 25, "from <= x < to", 1, 1)
    assert rows[2][3:9] == pytest.approx((1.5, 2, 0.21, 2 / 0.21, 1.25, 1.25))
    assert rows[3][3:5] == (2, 0) and rows[3][8] == 1
    assert rows[5][:4] == (None, None, "missing", 0.25)
    assert [row[6] for row in book["2 area"].values][1:3] == pytest.approx([2, 1])
    assert book["Summary"]["C4"].value == pytest.approx(plan.predict({"age": 50, "area": "town"})[0])


def test_a_forgotten_exposure_is_pointed_out(plan, tmp_path):
    model = plan_of(plan.features, ([1], [1, 1.4, 0.7, 1]), trained_with="offset")
    with pytest.warns(UserWarning, match="trained with an exposure"):
        tw.export_workbook(model, tmp_path / "plan.xlsx", POLICIES, target="claims")


def test_labels_stay_text(tmp_path):
    book = openpyxl.load_workbook(tw.export_workbook(awkward_model(), tmp_path / "plan.xlsx"))
    cells = [row[0] for row in book.worksheets[3].iter_rows(min_row=2, max_row=8)]
    assert [(cell.value, cell.data_type) for cell in cells] == [(label, "s") for label in LABELS[:7]]
    formulas = {sheet.title for sheet in book for row in sheet.iter_rows() for cell in row if cell.data_type == "f"}
    assert formulas == {"Calculator", "1 =x"}  # which names its bands for its chart


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from(["log", "identity"]))
def test_one_edit_changes_only_its_rows(tmp_path_factory, seed, link):
    model = random_model(seed, link, n_grids=2, n_trees=1, depth=2)
    path = tw.export_workbook(model, tmp_path_factory.mktemp("book") / "plan.xlsx")
    assert tw.import_workbook(path).hash == model.hash
    with editing(path) as book:
        sheet = book.worksheets[2 + seed % (len(book.worksheets) - 4)]
        cell = cell_of(sheet, 2 + seed % (sheet.max_row - 1), "Selected")
        cell.value = cell.value * math.e if link == "log" else cell.value + 1
    edited, rows = tw.import_workbook(path), random_rows(model.features, 2000)
    moves = edited.predict_raw(rows) - model.predict_raw(rows)
    assert_agree(moves, np.rint(moves).clip(0, 1))
    assert edited.record.parent == model.hash
    assert len(tw.diff(model, edited).cells) == 1


def add_cases(path, model, columns):
    """Copies the calculator's column to the right, and types in the inputs."""
    with editing(path) as book:
        sheet = book["Calculator"]
        for label, first in sheet.iter_rows(min_row=2, max_col=2):
            for case in range(len(columns[model.feature_names[0]])):
                cell = sheet.cell(first.row, 3 + case)
                if first.data_type == "f":
                    cell.value = Translator(first.value, first.coordinate).translate_formula(cell.coordinate)
                elif label.value in columns and (value := columns[label.value][case]) == value:
                    cell.value = value
                    cell.data_type = "s" if isinstance(value, str) else "n"


def results(path, name):
    sheet = openpyxl.load_workbook(path, data_only=True)["Calculator"]
    return np.array(next(row[1:] for row in sheet.values if row[0] == name), float)


def test_no_formula_passes_excels_limit_on_the_widest_table(tmp_path):
    features = tuple(NumericFeature(f"{letter} long name", np.array([1.0, 2.0])) for letter in "abcdef")
    model = plan_of(features, (range(6), np.random.default_rng(0).uniform(0.5, 2, 4**6)))
    path = tw.export_workbook(model, tmp_path / "plan.xlsx")
    formulas = [row[1] for row in openpyxl.load_workbook(path)["Calculator"].values if str(row[1]).startswith("=")]
    assert 4000 < max(map(len, formulas)) < 6000


def typed_rows(model, n_rows):
    """Values as they can be typed: at most 15 digits."""
    rows = random_rows(model.features, n_rows)
    for name, values in rows.items():
        if values.dtype.kind == "f":
            rows[name] = [float(f"{v:.15g}") if abs(v) > 1e-300 else v * 0 for v in values.clip(-1e9, 1e9)]
    return rows


def test_libreoffice_calculates_the_model_and_saves_the_same_one(plan, path, tmp_path):
    awkward, card = awkward_model(), tw.scorecard(random_model(5, "logit", n_grids=3, n_trees=1, depth=2))
    pairs = list(zip(itertools.cycle([0, 0.3, 25, 30, 31, 31.1, -9, math.nan]), [*LABELS, "new", None, "7"] * 2))
    awkward_rows = dict(zip(awkward.feature_names, zip(*pairs, strict=True), strict=True))
    awkward_rows["it's [a]/b"] = [{"bell\a": "new", "_x0041_": "A", "(missing)": "*"}.get(v, v) for _, v in pairs]
    with editing(path) as book:
        book["1 age"]["B3"] = 60
        book["1 age"]["I3"] = "=H3*0.9"
        book["1 age"].delete_rows(4)
        book["2 area"]["A2"] = "city|(unseen)"
        book["2 area"].delete_rows(5)
        book["2 area"]["G2"] = 1.9
        book["Summary"]["C4"] = 0.2
    with pytest.raises(tw.TablewrightError, match="'1 age'!I3 is a formula with no result"):
        tw.import_workbook(path)
    cases = [
        (awkward, awkward_rows | {"Exposure of the case": [1] * len(pairs)}),
        (card, typed_rows(card, 40)),
        (plan, POLICIES | {"Exposure of the case": POLICIES["years"]}),
    ]
    paths = [tw.export_workbook(awkward, tmp_path / "a.xlsx"), tw.export_workbook(card, tmp_path / "b.xlsx"), path]
    for own, (model, rows) in zip(paths, cases, strict=True):
        add_cases(own, model, rows)
    with editing(mistyped := tw.export_workbook(plan, tmp_path / "mistyped.xlsx")) as book:
        book["1 age"]["F4"] = "1,05"
    *saved, mistyped = saved_by_libreoffice([*paths, mistyped], tmp_path / "saved")
    assert ("Prediction", "#N/A") in [
        row[:2] for row in openpyxl.load_workbook(mistyped, data_only=True)["Calculator"].values
    ]

    for own, (model, rows) in zip(saved[:2], cases, strict=False):
        assert tw.import_workbook(own).hash == model.hash
        assert_agree(results(own, "Prediction")[1:], model.predict(rows))
    assert_agree(results(saved[1], "Points")[1:], card.points(cases[1][1]))
    edited = tw.import_workbook(saved[2])
    assert_agree(results(saved[2], "Prediction")[1:], edited.predict(POLICIES, exposure=POLICIES["years"]))
    assert results(saved[2], "Prediction")[0] == pytest.approx(0.2 * 1.25 * 0.9)


def rates(model, ages, area="town"):
    return model.predict({"age": ages, "area": [area] * len(ages)})


def test_merged_bands_and_labels_come_through(plan, path):
    with editing(path) as book:
        book["1 age"]["B3"] = 60
        book["1 age"].delete_rows(4)
        book["2 area"]["A2"] = "city|(unseen)"
        book["2 area"].delete_rows(5)
        book["2 area"]["F2"] = None
    with pytest.warns(UserWarning, match=r"weighted mean: '1 age'!I3 \(1.107\)"):
        edited = tw.import_workbook(path)
    mean = np.average(rates(plan, [30, 50]), weights=[1.5, 2])
    assert_agree(rates(edited, [20, 30, 50, 60]), np.array([*rates(plan, [20]), mean, mean, *rates(plan, [60])]))
    assert {cell.merged for cell in edited.record.overrides if cell.bands[0].feature == "age"} == {True}
    assert_agree(rates(edited, [70], "moon"), rates(plan, [70], "city"))
    assert [table.cells for table in edited.tables[:2]] == [4, 3]
    assert edited.record.monotone == {"age": -1} and "edits to age, area" in edited.summary()


def test_a_moved_boundary_needs_data_for_its_reference(plan, path):
    with editing(path) as book:
        sheet = book["1 age"]
        sheet["B2"], sheet["C2"], sheet["A3"], sheet["C3"] = 30, "from ≤ x ≤ to", "30", "From < x < to"
    with pytest.warns(UserWarning, match="no reference"):
        assert tw.import_workbook(path).reference is None
    edited = tw.import_workbook(path, POLICIES, exposure="years")
    assert_agree(rates(edited, [27, 30, 30.000001]), rates(plan, [20, 20, 30]))
    assert_agree(edited.reference[0] * 5.75, np.array([0.25, 1, 1.5, 0, 2, 1]))


def test_sorting_titles_and_working_columns_change_nothing(plan, path):
    with editing(path) as book:
        sheet = book["3 age x area"]
        rows = list(sheet.values)
        sheet.delete_rows(1, len(rows))
        for row in [["Reviewed in May"], [], ["note", *rows[0]], *(["ok", *row] for row in rows[:0:-1])]:
            sheet.append(row)
        book.create_sheet("Notes", 0)
    assert tw.import_workbook(path).hash == plan.hash


@pytest.mark.parametrize(
    ("sheet", "cell", "value", "message"),
    [
        ("1 age", "B3", 35, r"'1 age'!(B3|A4) is beside a gap: no row covers age \[35, 40\)"),
        ("1 age", "A2", 18, r"'1 age'!A2 is beside a gap: no row covers age < 18"),
        ("1 age", "B3", 45, r"'1 age'!B3 and '1 age'!A4 overlap: both rows cover age \[40, 45\)"),
        ("1 age", "C3", "from <= x <= to", r"'1 age'!B3 and '1 age'!A4 overlap: both rows cover age \[40, 40\]"),
        ("1 age", "B3", 20, "'1 age'!B3 is not above"),
        ("1 age", "B3", None, "'1 age'!B3 is blank"),
        ("1 age", "B5", "60+", "'1 age'!B5 holds '60.'.*or 'highest'"),
        ("1 age", "C3", "between", "'1 age'!C3 holds 'between'"),
        ("1 age", "I3", None, "'1 age'!I3 is blank"),
        ("1 age", "I3", 0, "'1 age'!I3 is 0"),
        ("1 age", "I3", -1.2, "'1 age'!I3 is -1.2"),
        ("1 age", "I3", "1,2", "'1 age'!I3 holds '1,2', which is not a number.*decimal mark"),
        ("1 age", "I3", "1_2", "'1 age'!I3 holds '1_2'"),
        ("1 age", "I3", True, "'1 age'!I3 holds 'True'"),
        ("1 age", "I3", "#DIV/0!", "'1 age'!I3 holds '#DIV/0!'"),
        ("1 age", "H3", 1.3, "'1 age'!H3 was changed, but only '1 age'!I3 counts"),
        ("1 age", "I1", "Mine", "has no column 'Selected relativity'"),
        ("1 age", "I5", 1.1, r"'1 age'!I5 breaks a monotone constraint.*with 'age x area'.*lift=\['age'\]"),
        ("3 age x area", "J2", 0.5, "'3 age x area'!J2 breaks a monotone constraint"),
        ("3 age x area", "D2", "town", "'3 age x area'!B2 and '3 age x area'!A3 overlap"),
        ("2 area", "A2", "citty", "'2 area'!A2 names 'citty'.*Did you mean 'city'"),
        ("Summary", "C4", 0, "'Summary'!C4 is 0"),
        ("Tablewright", "A1", "x", "hidden sheet 'Tablewright'.*was changed"),
    ],
)
def test_a_bad_edit_is_refused_by_its_cell(path, sheet, cell, value, message):
    with editing(path) as book:
        book[sheet][cell] = value
    with pytest.raises(tw.TablewrightError, match=message):
        tw.import_workbook(path)


@pytest.mark.parametrize("typed", ["105%", " 1.05\xa0", "+1.05"])
def test_a_number_may_be_typed_as_text(plan, path, typed):
    with editing(path) as book:
        book["1 age"]["I3"] = typed
    assert_agree(rates(tw.import_workbook(path), [30]), 1.05 * rates(plan, [50]))


@pytest.mark.parametrize("typed", [105, 0.05])
def test_a_percentage_in_place_of_a_relativity_is_pointed_out(path, typed):
    with editing(path) as book:
        book["2 area"]["G2"] = typed
    with pytest.warns(UserWarning, match=f"'2 area'!G2, which is {typed} where 2 was indicated"):
        tw.import_workbook(path)


def test_notes_and_totals_below_a_table_change_nothing(plan, path):
    with editing(path) as book:
        book["1 age"].append(["Total", None, None, 5.75, 4, 1, 4, 1.1, 1.1])
        book["2 area"].append(["Weighted average", 5.75, 4, 1, 4, 1.1, 1.1])
        for name in ("1 age", "2 area", "3 age x area"):
            book[name]["A40"] = "Agreed with underwriting"
            book[name].merge_cells("A40:D40")
    assert tw.import_workbook(path).hash == plan.hash
    with editing(path) as book:
        book["2 area"]["G2"] = None
    with pytest.raises(tw.TablewrightError, match="'2 area'!G2 is blank"):
        tw.import_workbook(path)


def test_a_column_inserted_beside_the_base_rate_is_not_taken_for_it(plan, path):
    with editing(path) as book:
        book["Summary"].insert_cols(3)
        book["Summary"]["C3"], book["Summary"]["C4"] = "Last year", 0.07
    assert tw.import_workbook(path).hash == plan.hash


def test_renamed_sheets_are_known_by_their_headings(plan, path):
    with editing(path) as book:
        book["1 age"]["I2"] = 2
        book.move_sheet("3 age x area", -3)
        for number, name in enumerate(["Summary", "1 age", "2 area", "3 age x area"]):
            book[name].title = f"Mine {number}"
    assert_agree(rates(tw.import_workbook(path), [20]), 2 * rates(plan, [50]))
    with editing(path) as book:
        book.copy_worksheet(book["Mine 1"])
    with pytest.raises(tw.TablewrightError, match=r"no sheet '1 age'.*'Mine 1 Copy'"):
        tw.import_workbook(path)


def test_a_copy_of_a_sheet_is_not_passed_over_in_silence(plan, path):
    with editing(path) as book:
        book.copy_worksheet(book["1 age"])["I2"] = 2
    with pytest.warns(UserWarning, match="'1 age Copy' looks like a copy"):
        assert tw.import_workbook(path).hash == plan.hash


def test_columns_that_were_sorted_apart_are_refused(path):
    with editing(path) as book:
        cells = [row[0] for row in book["2 area"]["A2:A5"]]
        for cell, label in zip(cells, sorted(cell.value for cell in cells), strict=True):
            cell.value = label
    with pytest.raises(tw.TablewrightError, match="'2 area'!F2 belongs to another band"):
        tw.import_workbook(path)


def test_merged_cells_that_hide_a_value_are_refused(path):
    with editing(path) as book:
        book["1 age"].merged_cells.add("I2:I3")  # as LibreOffice does, keeping I3
    with pytest.raises(tw.TablewrightError, match="'1 age'!I2:I3 are merged cells"):
        tw.import_workbook(path)


def test_a_constraint_can_be_lifted(plan, path):
    with editing(path) as book:
        book["1 age"]["I5"] = 1.1
    edited = tw.import_workbook(path, lift=["age"])
    assert edited.record.monotone == {} and edited.record.settings["lifted_constraints"] == "age"
    assert_agree(rates(edited, [70]), 1.1 * rates(plan, [50]))


def test_a_value_copied_from_its_neighbour_is_level_with_it(path):
    with editing(path) as book:
        book["1 age"]["I3"] = float(f"{book['1 age']['I2'].value:.15g}")
    assert len(set(rates(tw.import_workbook(path), [20, 30]))) == 1


def test_exporting_again_keeps_the_edits(plan, path):
    tw.export_workbook(plan, path)
    with editing(path) as book:
        cell_of(sheet_of(book, "area"), 2, "Selected").value = 3
    with pytest.warns(UserWarning, match="had edits"):
        tw.export_workbook(plan, path)
    assert sorted(own.name for own in path.parent.iterdir()) == ["plan.edited-1.xlsx", "plan.xlsx"]
    assert tw.import_workbook(path.with_name("plan.edited-1.xlsx")).record.parent == tw.import_workbook(path).hash


def test_exporting_again_keeps_notes_and_working(plan, path):
    with editing(path) as book:
        book.create_sheet("Notes")["A1"] = "A day's work"
    with pytest.warns(UserWarning, match="kept as"):
        tw.export_workbook(plan, path)
    assert openpyxl.load_workbook(path.with_name("plan.edited-1.xlsx"))["Notes"]["A1"].value == "A day's work"


def test_other_files_are_refused(path, tmp_path):
    openpyxl.Workbook().save(tmp_path / "other.xlsx")
    (tmp_path / "cut.xlsx").write_bytes(path.read_bytes()[:2000])
    with editing(path) as book:
        del book["2 area"]
    messages = {
        "other": "lacks the hidden sheet",
        "cut": "not a whole",
        "none": "Cannot read",
        "plan": "no sheet '2 area'",
    }
    for name, message in messages.items():
        with pytest.raises(tw.TablewrightError, match=message):
            tw.import_workbook(tmp_path / f"{name}.xlsx")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (random_model(0, n_trees=30, depth=9), "too large.*simplify"),
        (random_model(0, slopes=True), "slopes.*simplify"),
        (random_model(0, "softmax", 3), "one score"),
    ],
)
def test_a_model_that_is_no_rating_plan_is_refused(tmp_path, model, message):
    with pytest.raises(tw.TablewrightError, match=message):
        tw.export_workbook(model, tmp_path / "plan.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_model_with_no_tables(plan, tmp_path):
    flat = replace(plan, sums=TableSum(np.zeros(1), ()))
    assert tw.import_workbook(tw.export_workbook(flat, tmp_path / "flat.xlsx")).hash == flat.hash


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))


def test_csv_files_alone_give_the_rate(tmp_path):
    model = awkward_model()
    tw.export_csv(model, tmp_path)
    (_, _, base), *index = read_csv(tmp_path / "tables.csv")[1:]
    tables = [read_csv(tmp_path / name)[1:] for _, name, _ in index]
    assert [row[0] for row in tables[1][:4]] == ["007", "'=1+1", "#N/A", "TRUE"]

    def holds(cells, x, label):
        if len(cells) != 3:
            return cells[-1].removeprefix("'") == label and (len(cells) == 1 or holds(cells[:3], x, label))
        low, high, rule = cells
        if rule in ("missing", "code") or x != x or x in (-9, 1 / 3):
            return (rule == "missing" and x != x) or (rule == "code" and x == low)
        above = low == "lowest" or x > low or (x == low and "from <=" in rule)
        return above and (high == "highest" or x < high or (x == high and "<= to" in rule))

    for x, label in zip(random_rows(model.features, 100)["=x"].tolist(), itertools.cycle(LABELS)):
        found = [row[-1] for table in tables for row in table if holds(row[:-1], x, label)]
        assert len(found) == 3
        assert_agree(base * math.prod(found), model.predict([[x, label]])[0])


def test_csv_files_of_two_models_are_never_mixed(plan, tmp_path):
    assert tw.export_csv(plan, tmp_path) == tw.export_csv(plan, tmp_path)
    with pytest.raises(tw.TablewrightError, match="03_age_x_area"):
        tw.export_csv(replace(plan, sums=replace(plan.sums, tables=plan.sums.tables[:2])), tmp_path)


def test_the_commands(plan, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan.save("plan.json")
    (tmp_path / "book.csv").write_text(
        "id,age,area,years,claims\n001,20,town,1,1\n002,30,city,0.5,0\n003,50,town,2,0\n"
    )
    data = ["--data", "book.csv", "--exposure", "years"]
    assert cli("workbook", "export", "plan.json", *data, "--target", "claims", "-o", "plan.xlsx").code == 0
    assert "Nothing was edited" in cli("workbook", "import", "plan.xlsx", "-o", "same.json").out
    assert (tmp_path / "same.json").read_bytes() == (tmp_path / "plan.json").read_bytes()
    with editing("plan.xlsx") as book:
        book["1 age"]["I2"] = 0.5
    refused = cli("workbook", "import", "plan.xlsx", "-o", "new.json")
    assert refused.code == 1 and "'1 age'!I2" in refused.err and not (tmp_path / "new.json").exists()
    assert "Edited: age." in cli("workbook", "import", "plan.xlsx", "--lift", "age", "-o", "new.json").out
    printed = cli("diff", "plan.json", "new.json", *data, "--key", "id", "--cells", "cells.csv").out
    assert "1 cell changed" in printed and "-70.00%" in printed and " 001 " in printed and "'age' is gone" in printed
    assert read_csv(tmp_path / "cells.csv")[1] == pytest.approx(["age", "< 25", 2 / 1.2, 0.5, -0.7, 1])
    assert "Wrote 4 files" in cli("workbook", "export", "new.json", "--csv", "-o", "tables").out
    assert "or a folder with --csv" in cli("workbook", "export", "new.json", "-o", "tables.csv").err
    assert "Pass data=" in cli("workbook", "export", "new.json", "--target", "claims", "-o", "x.xlsx").err


def test_the_calculator_takes_a_code_that_training_read_as_missing(tmp_path):
    model = plan_of((NumericFeature("age", np.array([30.0]), aliases=((-999.0, None),)),), ([0], np.array([3.0, 1, 2])))
    path = tw.export_workbook(model, tmp_path / "plan.xlsx")
    add_cases(path, model, cases := {"age": [-999.0, np.nan, -998.0], "Exposure of the case": [1, 1, 1]})
    [saved] = saved_by_libreoffice([path], tmp_path / "saved")
    found = results(saved, "Prediction")[1:4]
    assert_agree(found, model.predict(cases))
    assert found[0] == found[1] != found[2]
