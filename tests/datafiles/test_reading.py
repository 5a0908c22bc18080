import csv
import datetime
import gzip
import math
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tablewright.datafiles import DataNote, read_table
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature, TextFeature

pytestmark = pytest.mark.filterwarnings("ignore::tablewright.datafiles.DataNote")

CLEAN = "id,net_income,rate,home\n007,51800,0.48,rent\n008,,1.125,own\n009,1234567,12.5,\n010,950,-3,rent\n"
VALUES = {
    "id": ["007", "008", "009", "010"],
    "net_income": [51800, None, 1234567, 950],
    "rate": [0.48, 1.125, 12.5, -3],
    "home": ["rent", "own", None, "rent"],
}
FEATURES = (NumericFeature("net_income"), NumericFeature("rate"), TextFeature("home", ("own", "rent")))
GERMAN = "id;net_income;rate;home\n007;51.800;0,48;rent\n008;;1,125;own\n009;1.234.567;12,5;\n010;950;-3;rent\n"

SAME_AS_CLEAN = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "separator line": "sep=;\n" + GERMAN,
    "spaces between thousands": GERMAN.replace(".", "\u202f"),
    "thousands commas": CLEAN.replace("51800", '"51,800"').replace("1234567", '"1,234,567"'),
    "lakhs": CLEAN.replace("1234567", '"12,34,567"'),
    "Swiss thousands": CLEAN.replace("51800", "51'800"),
    "typeset minus": CLEAN.replace("-3", "\u22123"),
    "exponent": CLEAN.replace("0.48", "+4.8E-1"),
    "title": '"Loans,\nMay"\n\n' + CLEAN,
    "padded title": "Loans,,,\nExported,2024-05-01,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("own\n", "own\n\n   \n,,,\n") + "\n,,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("home,", "home"),
    **{word: CLEAN.replace(",,", f",{word},").replace(",\n", f",{word}\n") for word in ("NA", "#N/A", "null", "NaN")},
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(edit=lambda sheet: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        edit(sheet)
        book.save(path := tmp_path / "data.xlsx")
        return path

    return save


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, form):
    path = saved(SAME_AS_CLEAN[form])
    assert read_table(path).to_pydict() == VALUES
    assert read_table(path, FEATURES, ["id"]).to_pydict() == VALUES


def test_a_model_finds_its_columns_under_other_spellings_and_a_second_header_row(saved):
    path = saved("Key,Money,Money,Other\n" + CLEAN.replace("id,net_income,rate", "ID,Net Income ,RATE"))
    assert read_table(path, FEATURES, ["id"]).to_pydict() == VALUES


def test_one_column_never_stands_for_two_features(saved):
    features = [NumericFeature("a"), NumericFeature("A")]
    assert read_table(saved("A,a\n1,2\n"), features).to_pydict() == {"a": [2], "A": [1]}
    with pytest.raises(TablewrightError, match="no column 'A'"):
        read_table(saved("a,b\n1,2\n"), features)


def test_a_compressed_file_is_unpacked_and_text_that_is_not_utf8_is_refused(saved):
    assert read_table(saved(gzip.compress(CLEAN.encode()), "data.csv.gz")).to_pydict() == VALUES
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(TablewrightError, match="not UTF-8 text"):
            read_table(saved("town,n\nZürich,1\n".encode(encoding)))


@pytest.mark.parametrize("features", [(), [NumericFeature("rate")]])
def test_a_file_of_one_column(saved, features):
    for text in ("rate\n1,5\n2,25\nNA\n3\n", 'rate\r\n\r\n1.5\r\n2.25\r\n""\r\n3\r\n\r\n'):
        assert read_table(saved(text), features).to_pydict() == {"rate": [1.5, 2.25, None, 3]}
    assert read_table(saved('rate\n1.5\n""\n'), features).to_pydict() == {"rate": [1.5, None]}
    with pytest.raises(TablewrightError, match=r"row 3: an empty row .* could be a missing value"):
        read_table(saved("rate\n1.5\n\n3\n"), features)


def test_a_title_that_names_the_one_feature_is_not_the_header(saved):
    assert read_table(saved("Rate\nid,rate\n1,5\n2,25\n"), [NumericFeature("rate")]).to_pydict() == {"rate": [5, 25]}


def test_a_header_is_found_above_many_columns_with_no_name(saved):
    path = saved(CLEAN.replace("\n", ",a,b,c,d,e,f\n").replace("home,a,b,c,d,e,f", "home,,,,,,"))
    assert read_table(path, FEATURES, ["id"]).to_pydict() == VALUES


def test_a_value_may_span_lines(saved):
    path = saved(CLEAN.replace("008", '"1 High St, Flat 2\nLeeds, UK"'))
    assert read_table(path, FEATURES)["rate"].to_pylist() == VALUES["rate"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,net_income,rate,home\n", "no rows"),
        ("id,net_income,rate,home", "no rows"),
        (CLEAN.partition("\n")[2], "header row"),
        (CLEAN.replace("51800", "about 5"), r"row 2: 'net_income' holds 'about 5'"),
        (CLEAN.replace("own\n", "own\n \n\n").replace("950", "-"), r"row 7: 'net_income' holds '-'"),
        (CLEAN.replace("0.48", "48%"), "'rate' holds '48%'"),
        (CLEAN.replace("0.48", "#DIV/0!"), "'rate' holds '#DIV/0!'"),
        (CLEAN.replace("-3", '"3,5"'), "row 5: 'rate' holds '3,5', but the decimal mark in use is '.'"),
        (CLEAN.replace("51800", "51,800"), "row 2: expected 4 values but found 5"),
        (CLEAN[:-9], "row 5: expected 4 values but found 2"),
        (CLEAN.replace("own", '"own'), "row 3: the quote before 'own'"),
        (CLEAN.replace("rent", '"rent"').replace("own", '"own'), "row 3: the quote before 'own'"),
        (CLEAN.replace("rent\n", '"rent\n', 1).replace("own", '"own"'), "row 2: the quote before 'rent'"),
        (CLEAN.replace("007", '"007').replace("009", '"009"'), "row 2: the quote before '007,"),
        (CLEAN + "Total,1287317,11.105,\n", "row 6: 'Total' starts a row of totals"),
        (CLEAN.replace("id,", "rate,"), "Columns 1 and 3 .* could both be 'rate'"),
    ],
)
@pytest.mark.parametrize("features", [(), FEATURES])
def test_a_faulty_file_is_refused_by_its_cause(saved, text, message, features):
    with pytest.raises(TablewrightError, match=message):
        read_table(saved(text), features)


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_a_mark_that_could_mean_two_things_is_not_guessed(saved, mark, other):
    path = saved(f"a;b\n1{mark}234;5\n950;6\n")
    with pytest.raises(TablewrightError, match=r"row 2: 'a' .* --decimal"):
        read_table(path)
    assert read_table(path, decimal=mark)["a"].to_pylist() == [1.234, 950]
    assert read_table(path, decimal=other)["a"].to_pylist() == [1234, 950]
    assert read_table(saved(f"a;b\n1{mark}234;0{other}5\n"))["a"].to_pylist() == [1234]
    with pytest.raises(TablewrightError, match="--decimal"):
        read_table(saved(f"a;b;c\n1{mark}234;0.5;0,5\n"))


def test_numbers_with_words_or_units_never_become_labels_unasked(saved):
    mostly_words = "n,x\n" + "1,refused\n" * 30 + "1,10\n1,20\n1,35\n"
    with_units = "n,x\n" + "".join(f"1,{'$€'[amount % 2]}{amount}\n" for amount in range(20))
    for text in (mostly_words, with_units):
        with pytest.raises(TablewrightError, match="--text 'x'"):
            read_table(saved(text))
        assert read_table(saved(text), text=["x"])["x"].type == pa.string()
    assert read_table(saved(mostly_words), missing=["refused"])["x"].to_pylist() == [None] * 30 + [10, 20, 35]
    assert read_table(saved("n,x\n1,36 months\n1,60 months\n"))["x"].to_pylist() == ["36 months", "60 months"]


def test_codes_keep_their_digits_and_flags_are_numbers(saved):
    path = saved("zip,card,flag\n02134,12345678901234567891,TRUE\n90210,12345678901234567892,false\n")
    assert read_table(path).to_pylist()[0] == {"zip": "02134", "card": "12345678901234567891", "flag": 1}
    assert read_table(path, numeric=["zip"])["zip"].to_pylist() == [2134, 90210]


def test_one_leading_zero_does_not_turn_amounts_into_labels(saved):
    with pytest.raises(TablewrightError, match="row 2: 'x' holds '0500', a code among"):
        read_table(saved("n,x\n1,0500\n" + "".join(f"1,{amount * 17}\n" for amount in range(100))))
    with pytest.warns(DataNote, match="'x' has leading zeros"):
        assert read_table(saved("n,x\n1,007\n1,7\n1,12\n"))["x"].to_pylist() == ["007", "7", "12"]


def test_na_among_codes_is_not_guessed(saved):
    path = saved("market,n\nEU,1\nNA,2\nAPAC,3\n")
    with pytest.raises(TablewrightError, match="row 3: 'market' holds 'NA'"):
        read_table(path)
    assert read_table(path, missing=[""])["market"].to_pylist() == ["EU", "NA", "APAC"]
    assert read_table(path, missing=["NA"])["market"].to_pylist() == ["EU", None, "APAC"]
    assert read_table(path, [TextFeature("market", ("EU", "NA"))])["market"].to_pylist() == ["EU", "NA", "APAC"]


def test_two_spellings_of_a_label_are_not_trained_apart_unasked(saved):
    path = saved("home,n\nrent,1\nrent,1\nRent,1\nrent,1\n")
    with pytest.raises(TablewrightError, match="row 4: 'home' holds 'Rent', but other rows hold 'rent'"):
        read_table(path)
    assert read_table(path, text=["home"])["home"][2].as_py() == "Rent"


@pytest.mark.parametrize(
    ("typed", "known"),
    [
        ("RENT", "rent"),
        (" rent ", "rent"),
        ("own\u00a0 it", "own it"),
        ("Zu\u0308rich", "Zürich"),
        ("7", "007"),
        ("ownit", "own it"),
        ("re nt", "rent"),
        ("rent\u200b", "rent"),
        (' "rent"', "rent"),
    ],
)
def test_a_near_label_is_read_as_the_known_one_and_reported(saved, typed, known):
    feature = TextFeature("x", ("rent", "own it", "Zürich", "007"))
    with pytest.warns(DataNote, match=f"was read as '{known}'|Spaces around labels"):
        assert read_table(saved(f"n,x\n1,{typed}\n1,new\n"), [feature])["x"].to_pylist() == [known, "new"]


def test_a_label_that_could_be_two_and_a_date_in_another_form_are_refused(saved):
    feature = TextFeature("x", ("ab", "AB"))
    assert read_table(saved("n,x\n1,AB\n1, ab\n"), [feature])["x"].to_pylist() == ["AB", "ab"]
    with pytest.raises(TablewrightError, match="row 2: 'x' holds 'Ab', which could be any of"):
        read_table(saved("n,x\n1,Ab\n"), [feature])
    with pytest.raises(TablewrightError, match="a date written unlike the model's '2024-02-01'"):
        read_table(saved("n,x\n1,01/02/2024\n"), [TextFeature("x", ("2024-02-01",))])


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "price": [Decimal("1234567.891"), None],
        "ratio": pa.array([0.1, 2], pa.float32()),
        "market": pa.array(["NA", "12"]).dictionary_encode(),
        "day": [datetime.date(2024, 2, 1), None],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "data.parquet")
    first = {"price": 1234567.891, "ratio": float(np.float32(0.1)), "market": "NA", "day": datetime.date(2024, 2, 1)}
    assert read_table(path).to_pylist()[0] == first
    assert read_table(path, [TextFeature("market", ("EU",))])["market"].to_pylist() == ["NA", "12"]
    with pytest.raises(TablewrightError, match=r"'day' .* not numbers"):
        read_table(path, [NumericFeature("day")])


@pytest.mark.parametrize("name", ["data.parquet", "data.xlsx", "data.xls", "data.csv.gz", "data.csv"])
def test_a_damaged_file_is_refused(saved, name):
    with pytest.raises(TablewrightError, match=name):
        read_table(saved(b"PK\x03\x04\xff\xfe" * 40, name))


def test_a_workbook_with_notes_a_title_and_padded_ids(workbook):
    rows = [[None, int(row[0]), *row[1:]] for row in zip(*VALUES.values(), strict=True)]
    rows[0][2] = "51,800"

    def pad(sheet):
        for cell in sheet["B"]:
            cell.number_format = "000"

    path = workbook(pad, notes=[["Read me"]], loans=[["Loans"], [], [None, *VALUES], *rows])
    # Stored numbers have no decimal mark, so they say nothing about one that was typed as text.
    with pytest.raises(TablewrightError, match="row 4: 'net_income' holds '51,800'"):
        read_table(path)
    assert read_table(path, decimal=".").to_pydict() == VALUES


def test_a_workbook_is_refused_for_two_likely_sheets_or_an_uncalculated_formula(workbook):
    path = workbook(old=[["a", "b"], [1, 2]], new=[["a", "b"], [3, 4]])
    with pytest.raises(TablewrightError, match="--sheet"):
        read_table(path)
    assert read_table(path, sheet="new").to_pylist() == [{"a": 3, "b": 4}]
    with pytest.raises(TablewrightError, match="formula in B3 has no saved result"):
        read_table(workbook(data=[["a", "b"], [1, 2], [3, "=A3*2"]]))


@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.text('ab ,;"\n\t|é', min_size=1)), min_size=1, max_size=20),
    st.sampled_from([",.", ";,", "\t.", "\t,"]),
)
def test_any_doubles_and_labels_come_back_exactly(tmp_path_factory, rows, convention):
    separator, mark = convention
    path = tmp_path_factory.mktemp("drawn") / "data.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        written = [(label, repr(number).replace(".", mark)) for number, label in rows]
        csv.writer(file, delimiter=separator).writerows([("label", "x"), *written])
    features = [NumericFeature("x"), TextFeature("label", tuple({label for _, label in rows}))]
    found = read_table(path, features, decimal=mark)
    assert list(zip(*found.to_pydict().values(), strict=True)) == rows
    assert [math.copysign(1, x) for x in found["x"].to_pylist()] == [math.copysign(1, x) for x, _ in rows]
