"""Points tables and rating tables as people keep them, against scores worked out by hand."""

import csv
import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import tablewright as tw
from synthetic_policies import check_every_target, policies
from tablewright.cli import app
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import TextFeature
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum

SCALE = {"pdo": 20, "base_points": 600, "base_odds": 50}
CARD = """Variable,Band,Points
Base points,,500
age,<25,-10
age,25-34,5
age,35+,20
age,Missing,-15
income,"[0, 1500.5)",0
income,"[1500.5, inf)",12
income,-9,-4
home,"own, mortgage",30
home,rent,3
home,Other,1
"""
APPLICANTS = pd.DataFrame(
    {
        "age": [24, 25, 34, 35, None, 90],
        "income": [0, 1500, 1500.5, -9, 1e6, 3],
        "home": ["own", "mortgage", "rent", "boat", "own", "rent"],
    }
)
POINTS = [520, 535, 520, 517, 527, 523]
TARIFF = """Motor tariff 2024

Base rate,250

Driver age
Band,Exposure,Relativity
17-24,"1,200",1.8
25-69,"9,000",1.00
70 and over,800,1.25
Total,"11,000",

region,fuel,Relativity
north,petrol,1
,diesel,1.1
south,petrol,0.9
,diesel,0.95

power \\ doors,2,"3, 5"
up to 6,1,1.05
7+,1.5,1.2

Approved by the pricing committee
"""
POLICIES = pd.DataFrame(
    {
        "driver_age": [17, 69, 70],
        "region": ["north", "south", "north"],
        "fuel": ["diesel", "petrol", "petrol"],
        "power": [6, 7, 12],
        "doors": [5, 2, 3],
    }
)
PREMIUMS = [250 * 1.8 * 1.1 * 1.05, 250 * 0.9 * 1.5, 250 * 1.25 * 1.2]
ROWS = policies()


@pytest.fixture
def read(tmp_path):
    def read(text, *arguments, **options):
        (tmp_path / "tables.txt").write_text(text, "utf-8")
        return tw.import_tables(tmp_path / "tables.txt", *arguments, **options)

    return read


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_a_card_gives_its_points_and_the_probability_of_its_scale(read, tmp_path):
    card = read(CARD, APPLICANTS, **SCALE, cutoff=521)
    assert card.points(APPLICANTS).tolist() == POINTS
    odds = 50 * 2 ** ((np.array(POINTS) - 600) / 20)
    np.testing.assert_allclose(card.predict(APPLICANTS), 1 / (1 + odds), rtol=1e-12)
    assert card.reasons(APPLICANTS)[0, 0] == "age"
    listed = tw.bands(card, APPLICANTS).to_pandas().set_index(["table", "band"]).points
    assert listed["age", "25 to 34"] == 5
    check_every_target(card, APPLICANTS, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        CARD.replace("\n", "\r\n").replace("Variable,Band,Points", "\ufeffCHARACTERISTIC , Attribute ,Score"),
        "Retail card\nVersion 3\n\n" + CARD.replace("\nincome", "\n,,\nincome", 1) + "\nSigned off in March\n",
        "\n".join(";".join(row) for row in rows_of(CARD.replace("1500.5", "1.500,5"))),
        CARD.replace("age,<25", "age,,\n,under 25")
        .replace("age,25-34", ",25 \u2013 34 years")
        .replace("35+", "\u226535"),
        "\n".join("\t".join(row[::-1]) for row in rows_of(CARD)),
        CARD.replace("own, mortgage", "<ArrowStringArray>\n['own', 'mortgage']\nLength: 2, dtype: str"),
        CARD.replace("25-34", "25 <= age < 35").replace("<25", '"(-inf, 25)"').replace("35+", "35 or more"),
        CARD.replace('"own, mortgage"', "['own' 'mortgage']").replace('"[0, 1500.5)"', '"$0 to <$1,500.50"'),
        "Feature,From,To,Level,Count,Points\nIntercept,,,,,500\nage,,24,,7,-10\nage,25,34,,7,5\nage,35,,,7,20\n"
        "age,,,missing,7,-15\nincome,0,1500.4,,7,0\nincome,1500.5,,,7,12\nincome,-9,-9,,7,-4\n"
        "home,,,own | mortgage,7,30\nhome,,,rent,7,3\nhome,,,else,7,1\n",
        "Starting points,500\n\nage,Points,,income,Points,,home,Points\n<=24,-10,,0 to <1500.5,0,,own;mortgage,30\n"
        "25 to 34,5,,>=1500.5,12,,rent,3\n>34,20,,code -9,(4),,all others,1\nN/A,-15\n",
    ],
)
def test_other_ways_to_write_the_card_give_the_same_points(read, text):
    assert read(text, **SCALE).points(APPLICANTS).tolist() == POINTS


def test_a_tariff_in_a_file_a_folder_or_a_workbook(read, tmp_path):
    (folder := tmp_path / "tariff").mkdir()
    book = openpyxl.Workbook()
    for name, block in zip(["base", "Driver age", "zones", "cars"], TARIFF.split("\n\n")[1:], strict=False):
        (folder / f"{name}.csv").write_text(block := block.removeprefix("Driver age\n"))
        sheet = book.create_sheet(name)
        for row in rows_of(block):
            sheet.append([None, *(float(cell) if cell.replace(".", "").isdigit() else cell or None for cell in row)])
    book.save(tmp_path / "tariff.xlsx")
    for model in (read(TARIFF, POLICIES), *(tw.import_tables(p, POLICIES) for p in (folder, tmp_path / "tariff.xlsx"))):
        np.testing.assert_allclose(model.predict(POLICIES, exposure=[2, 2, 2]), np.multiply(PREMIUMS, 2), rtol=1e-13)


def test_an_input_with_no_row_has_no_result(read):
    odd = POLICIES.assign(driver_age=[16, None, 30], region=["north", "north", "west"])
    with pytest.warns(UserWarning, match="3 of 6 rows get no result"):
        model = read(TARIFF, pd.concat([POLICIES, odd]))
    assert np.isnan(model.predict(odd)).all()
    assert np.isfinite(tw.compile(model, POLICIES, unknown="average").predict(odd)).all()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("25-34", "26-34", r"cell B[34] .* gap: no row covers age 25\b"),
        ("25-34", "25-33", r"cell B[45] .* gap"),
        ("25-34", "24-34", r"cell B4 \('24-34'\) overlaps B3"),
        ("25-34", "25-35", r"cell B4 \('25-35'\) and B5 .* unclear"),
        ("25-34", "34-25", "cell B4 .* ends before it starts"),
        ("25-34", "25-3a", "cell B4 .* not a band of numbers"),
        ("25-34", "", "cell B4 is blank"),
        ("25-34,5", "25-34,", "cell C4 is blank"),
        ("25-34,5", "25-34,five", "cell C4 .* not a number"),
        ("home,rent", 'home,"rent, own"', "cell B11 .* overlaps B10"),
        ("age,Missing", "age,Other", "cell B6 .* which numbers"),
        ('"[0, 1500.5)"', '"[0, 1500.5]"', "cell B8 .* overlaps B7"),
        ("home,Other,1", "Intercept,,4", "cell C12 .* second base"),
        ("Points", "Punkte", "cell A2|cell A3 .* no heading"),
        ("Variable,", "PDO,20\nBase score,600\n\nVariable,", "cell A2 .* may be where every score starts"),
        ("age,<25,-10\nage,25-34,5\nage,35+", "age,<25%,-10\nage,25%+", "cell B3 .* percentage"),
    ],
)
def test_a_fault_is_refused_with_its_cell(read, old, new, words):
    with pytest.raises(TablewrightError, match=words):
        read(CARD.replace(old, new), **SCALE)


def test_a_band_that_a_spreadsheet_made_a_date_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (["claims", "Points"], [0, 9], [datetime.date(2024, 1, 2), 4], ["3+", 0]):
        book.active.append(row)
    book.save(tmp_path / "card.xlsx")
    with pytest.raises(TablewrightError, match=r"'Sheet'!A3 .* is a date"):
        tw.import_tables(tmp_path / "card.xlsx", **SCALE)


def test_what_is_unclear_is_settled_by_an_option_or_by_the_data(read):
    shared, at_ends = "x,Points\n0-10,1\n10-20,2\n20+,3\n", {"x": [0, 10, 20]}
    assert read(shared, **SCALE, closed="left").points(at_ends).tolist() == [1, 2, 3]
    assert read(shared, **SCALE, closed="right").points(at_ends).tolist() == [1, 1, 2]
    for values in ([0.1, 0.3, 0.9], [10, 30, 90]):
        assert read("x,Points\n<30%,1\n30%+,2\n", {"x": values}, **SCALE).points({"x": values}).tolist() == [1, 2, 2]
    banded = {"x": ["0-10", "20+"]}
    assert read(shared, banded, **SCALE).points(banded).tolist() == [1, 3]
    with pytest.raises(TablewrightError, match=r"cell B4 .* the data has 34\.5"):
        read(CARD, APPLICANTS.assign(age=34.5), **SCALE)
    with pytest.raises(TablewrightError, match="--decimal"):
        read("x;Points\n<1.500;1\n1.500+;2\n", **SCALE)
    with pytest.raises(TablewrightError, match="--link"):
        read("x,Coefficient\na,0.1\nb,0\n")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-40, 120), min_size=1, max_size=5, unique=True).map(sorted), st.randoms(use_true_random=False)
)
def test_any_bands_of_whole_numbers_in_any_words_and_order(tmp_path_factory, cuts, random):
    def words(low, high):
        if low is None:
            return random.choice([f"<{high}", f"<= {high - 1}", f"up to {high - 1}", f"(-inf, {high})"])
        if high is None:
            return random.choice([f"{low}+", f">={low}", f"{low} and over"])
        return random.choice([f"{low} to {high - 1}", f"[{low}, {high})", f"[{low}, {high - 1}]", f"{low}-{high - 1}"])

    rows = [f'"{words(*ends)}",{n}' for n, ends in enumerate(zip([None, *cuts], [*cuts, None], strict=True))]
    random.shuffle(rows)
    (path := tmp_path_factory.mktemp("card") / "card.csv").write_text("\n".join(["x,Points", *rows]))
    values = np.arange(-45, 125)
    assert (tw.import_tables(path, **SCALE).points({"x": values}) == np.searchsorted(cuts, values, "right")).all()


def exported_models():
    X = ROWS[["age", "density", "region", "doors"]].assign(density=ROWS.density.mask(ROWS.power > 11))
    rate = tw.TableRegressor(objective="poisson", n_estimators=8, max_interaction_order=2, unknown="refuse")
    yield rate.fit(X, ROWS.claims, exposure=ROWS.exposure).model_, X
    banded = tw.TableClassifier(rules="scorecard").fit(X, np.where(ROWS.bad, "bad", "good"))
    yield (
        tw.scorecard(banded, X, 25, 500, 30, bad_class="bad", integer=True, cutoff=400, grades={"A": 380, "B": None}),
        X,
    )
    by_label = sm.GLM.from_formula("cost ~ region * np.minimum(age, 60) + C(doors):power", ROWS).fit()
    yield tw.compile(by_label, ROWS), ROWS
    numbers = ROWS[["age", "power"]]
    yield tw.scorecard(tw.compile(LogisticRegression().fit(numbers, ROWS.bad), numbers), numbers), numbers


def test_our_own_export_comes_back_as_the_same_function(tmp_path):
    for number, (model, X) in enumerate(exported_models()):
        tw.export_csv(model, tmp_path / str(number), X)
        rows = pd.concat([X, X[:9].assign(age=500), X[:9].assign(age=np.nan), X[:9].assign(region="new")])
        again = tw.import_tables(tmp_path / str(number))
        np.testing.assert_allclose(again.predict(rows), model.predict(rows), rtol=1e-12)
        assert again.record.classes == model.record.classes
        if model.card:
            assert again.card.scale == model.card.scale
            np.testing.assert_allclose(again.points(rows), model.points(rows), rtol=1e-12)
        if model.card and model.card.whole_points:
            assert (tw.import_tables(tmp_path / str(number) / "points.csv", **SCALE).points(X) == model.points(X)).all()


def test_the_spellings_of_training_come_back(tmp_path):
    rng = np.random.default_rng(0)
    term, rate, late = rng.choice([" 36 months", "60 months", "N/A"], 900), rng.integers(5, 25, 900), rng.random(900)
    raw = pd.DataFrame({"term": term, "rate": [f"{r}%" for r in rate], "late": np.where(late < 0.2, -999, late)})
    raw.assign(y=(term == " 36 months") + 3 * (term == "N/A") + rate / 5 + late).to_csv(
        tmp_path / "rows.csv", index=False
    )
    rows = tw.read_labelled(tmp_path / "rows.csv", "y", missing=["N/A", "-999"])
    model = tw.TableRegressor(rules="tariff").fit(rows.X, rows.y).model_
    assert model.feature_names == list(raw)
    tw.export_csv(model, tmp_path / "plan")
    np.testing.assert_allclose(tw.import_tables(tmp_path / "plan").predict(raw), model.predict(raw), rtol=1e-12)
    (tmp_path / "plan" / "spellings.csv").write_text("Feature,Aliases,Notation\nrate,none,null\n")
    with pytest.raises(TablewrightError, match="does not suit its feature"):
        tw.import_tables(tmp_path / "plan")


def test_labels_that_look_like_other_things_come_back_as_labels(tmp_path):
    labels = ("Total", "Average", "Other", "missing", "=1+1", "-5", "a, b", " pad ", "<25", "Base", "007", "NA")
    feature, values = TextFeature("score", labels), np.linspace(-1, 1, len(labels) + 2)[:, None]
    table = GridTable((Axis(0, np.arange(feature.n_bins, dtype=np.int32)),), (Channel(0),), values)
    model = tw.Model((feature,), TableSum(np.zeros(1), (table,)), "softplus", Record(source="test", objective="test"))
    tw.export_csv(model, tmp_path)
    rows = {"score": [*labels, None, "new"]}
    np.testing.assert_allclose(tw.import_tables(tmp_path).predict(rows), model.predict(rows), rtol=1e-13)


def test_the_command(tmp_path):
    (tmp_path / "points.csv").write_text(CARD)
    APPLICANTS.to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["import-tables", str(tmp_path / "points.csv"), "--data", str(tmp_path / "rows.csv"), "--pdo", "40"]
    result = CliRunner().invoke(
        app, [*arguments, "--base-points", "500", "--base-odds", "1", "-o", str(tmp_path / "m.json")]
    )
    assert result.exit_code == 0, result.exception
    card = tw.load(tmp_path / "m.json")
    assert card.points(APPLICANTS).tolist() == POINTS
    assert card.predict(APPLICANTS)[0] == pytest.approx(1 / (1 + 2**0.5))
