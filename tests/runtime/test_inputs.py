from dataclasses import replace
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, naive_sums, random_model, random_rows
from tablewright_runtime.encoding import Encoder, encode
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.links import INVERSE_LINKS

MODEL = random_model(0, "log")
ROWS = random_rows(MODEL.features, 200)
TEXTS = ["region", "select"]


def polars_frame():
    return pl.DataFrame({name: values.tolist() for name, values in ROWS.items()})


CONTAINERS = {
    "dict": lambda: ROWS,
    "pandas": lambda: pd.DataFrame(ROWS),
    "pandas objects": lambda: pd.DataFrame(ROWS).astype(object),
    "pandas categories": lambda: pd.DataFrame(ROWS).astype(dict.fromkeys([*TEXTS, "branch"], "category")),
    "pandas nullable": lambda: pd.DataFrame(ROWS).astype({"age": "Float64", "region": "string[python]"}),
    "pandas on Arrow": lambda: pa.table(ROWS).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas with no names": lambda: pd.DataFrame(ROWS).set_axis(range(7), axis=1),
    "reordered, with a date": lambda: pd.DataFrame(ROWS).iloc[:, ::-1].assign(day=pd.Timestamp("2020-01-01")),
    "polars": polars_frame,
    "polars categories": lambda: polars_frame().cast(dict.fromkeys(TEXTS, pl.Categorical)),
    "polars lazy": lambda: polars_frame().lazy(),
    "Arrow": lambda: pa.table(ROWS),
    "Arrow in chunks": lambda: pa.concat_tables([pa.table(ROWS).slice(0, 30), pa.table(ROWS).slice(30)]),
    "DuckDB": lambda: duckdb.from_arrow(pa.table(ROWS)),
    "object array": lambda: pd.DataFrame(ROWS).to_numpy(),
    "lists": lambda: pd.DataFrame(ROWS).to_numpy().tolist(),
    "codes": lambda: np.ascontiguousarray(MODEL.encode(ROWS)),
    "strided codes": lambda: np.repeat(MODEL.encode(ROWS), 2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_scores_alike(container):
    assert_agree(MODEL.predict_raw(CONTAINERS[container]()), naive_sums(MODEL.features, MODEL.sums, ROWS)[:, 0])


@pytest.mark.parametrize(
    "container", [pd.DataFrame(ROWS)[:0], polars_frame()[:0], pa.table(ROWS)[:0], np.empty((0, 7))]
)
def test_no_rows_give_no_scores(container):
    assert MODEL.predict(container).shape == (0,)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        ([True, None, False], [1, np.nan, 0]),
        ([2**53, None, -3], [2**53, np.nan, -3]),
        ([Decimal("0.10"), None, Decimal("1234567.89")], [0.1, np.nan, 1234567.89]),
        (["0.1", "", " 7 "], [0.1, np.nan, 7]),
        ([None, None], [np.nan, np.nan]),
    ],
)
def test_numbers_of_any_type(frame, values, numbers):
    np.testing.assert_array_equal(encode([NumericFeature("x")], frame({"x": values}))[:, 0], numbers)


def test_labels_that_a_reader_took_for_numbers_are_matched_or_refused():
    branch = TextFeature("branch", ("007", "12"))
    np.testing.assert_array_equal(encode([branch], {"branch": [7, 12, 5, None]})[:, 0], [0, 1, -1, np.nan])
    with pytest.raises(tw.TablewrightError, match="'007', '7'"):
        encode([TextFeature("branch", ("007", "7"))], {"branch": [7]})
    with pytest.raises(tw.TablewrightError, match="labels or codes"):
        encode([branch], np.array([[1.0]]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame(ROWS).rename(columns={"age": "Age "}), "no column 'age'.*Did you mean 'Age '"),
        (pd.concat([pd.DataFrame(ROWS)] * 2, axis=1), "two columns named"),
        (ROWS | {"age": ["12"] * 199 + ["n/a"]}, "row 199 holds 'n/a'"),
        (ROWS | {"region": np.zeros(200)}, "'region' is text"),
        (pd.DataFrame(ROWS).assign(age=pd.Timestamp("2020-01-01")), "'age' holds datetime"),
        (np.zeros((3, 6)), "6 columns, but the model has 7"),
        (np.zeros(7), "2-D"),
        (np.full((1, 7), 0.5), "not one of its codes"),
        (scipy.sparse.csr_matrix((2, 7)), "sparse"),
    ],
)
def test_bad_rows_are_refused_by_cause(data, message):
    with pytest.raises(tw.TablewrightError, match=message):
        MODEL.predict(data)


def test_exposure_multiplies_the_prediction_and_must_be_an_amount():
    exposure = np.linspace(0, 2, 200)
    assert_agree(MODEL.predict(ROWS, exposure=pd.Series(exposure)), np.exp(MODEL.predict_raw(ROWS)) * exposure)
    for wrong, message in ((-exposure, "row 1"), (exposure[1:], "199 values"), (np.nan, "finite")):
        with pytest.raises(tw.TablewrightError, match=message):
            MODEL.predict(ROWS, exposure=wrong)
    with pytest.raises(tw.TablewrightError, match="log link"):
        random_model(0, "logit").predict(ROWS, exposure=exposure)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_single_row_is_encoded_as_it_is_in_a_batch(container, monkeypatch):
    many, few = MODEL.encode(ROWS), {name: values[:1] for name, values in ROWS.items()}
    monkeypatch.setitem(globals(), "ROWS", few)
    np.testing.assert_array_equal(MODEL.encode(CONTAINERS[container]()), many[:1])


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("repeats", [1, 50, 11_000])
def test_text_is_encoded_alike_at_every_size(frame, repeats):
    rows = encode([TextFeature("x", ("a", "é"))], frame({"x": ["é", None, "new", "", "a"] * repeats}))
    np.testing.assert_array_equal(rows[:, 0], [1, np.nan, -1, np.nan, 0] * repeats)


@pytest.mark.parametrize("repeats", [1, 20_000])
def test_a_frame_of_mixed_number_types_keeps_every_digit(repeats):
    columns = {"small": np.float32([0.1]), "spare": [5], "flag": [True], "big": [2**53 - 1], 7: np.uint8([200])}
    frame = pd.DataFrame({key: np.repeat(values, repeats) for key, values in columns.items()})
    features = [NumericFeature(name) for name in ("big", "7", "flag", "small")]
    for own in (frame, frame.assign(spare="text")):
        assert encode(features, own).tolist() == [[2**53 - 1, 200, 1, float(np.float32(0.1))]] * repeats
    with pytest.raises(tw.TablewrightError, match="'big' holds datetime"):
        encode(features, frame.assign(big=pd.Timestamp("2020-01-01")))


def test_a_model_works_out_its_encoding_once(monkeypatch):
    model, made = random_model(0, "log"), []
    monkeypatch.setattr("tablewright_runtime.model.Encoder", lambda given: made.append(given) or Encoder(given))
    matrix = model.encode(ROWS)
    np.testing.assert_array_equal(model.predict(matrix), model.predict(ROWS))
    assert made == [model.features]


@pytest.mark.parametrize("value", [1, 2.5, True, None, float("nan"), np.int64(3), np.float32(1.5), "2", "", "zzz"])
def test_a_dict_of_single_values_is_read_as_its_columns_are(value):
    model = random_model(0)
    for name in model.feature_names:
        row = dict.fromkeys(model.feature_names) | {name: value}
        try:
            expected = model.encode({other: [item] for other, item in row.items()})
        except tw.TablewrightError as error:
            with pytest.raises(tw.TablewrightError) as refusal:
                model.encode(row)
            assert str(refusal.value) == str(error)
        else:
            np.testing.assert_array_equal(model.encode(row), expected)
    with pytest.raises(tw.TablewrightError, match="no column"):
        model.encode(dict.fromkeys(model.feature_names[1:]))


@pytest.mark.parametrize(
    ("link", "n_outputs"), [*((link, 3 if link == "softmax" else 1) for link in INVERSE_LINKS), ("log", 2)]
)
@pytest.mark.parametrize("shift", [0.0, -800.0, 800.0])
def test_a_dict_scores_to_the_last_bit_as_its_row_of_a_batch(link, n_outputs, shift):
    model = random_model(1, link, n_outputs, slopes=True)
    model = replace(model, sums=replace(model.sums, intercept=model.sums.intercept + shift))
    columns = random_rows(model.features, 20)
    rows = pl.DataFrame({name: values.tolist() for name, values in columns.items()}).to_dicts()
    for score in (model.predict, model.predict_raw):
        np.testing.assert_array_equal(np.concatenate([score(row) for row in rows]), score(columns), strict=True)


STORAGES = {
    "string": lambda texts: pa.table({"x": pa.array(texts, pa.string())}),
    "view": lambda texts: pa.table({"x": pa.array(texts, pa.string_view())}),
    "chunks": lambda texts: pa.table({"x": pa.chunked_array([texts[:3], [], texts[3:]], pa.large_string())}),
    "pandas": lambda texts: pd.DataFrame({"x": pd.array(texts, "string[pyarrow]")}),
    "categories": lambda texts: pd.DataFrame({"x": pd.array(texts, "string[pyarrow]")}).astype("category"),
    "polars": lambda texts: pl.DataFrame({"x": texts}, {"x": pl.String}),
}
# Of every length about those at which the layouts change, and alike at both ends.
ALIKE = st.builds(
    lambda n, middle, m: "a" * n + middle + "z" * m, st.integers(0, 18), st.text("a\0é", max_size=2), st.integers(0, 9)
)


@given(st.lists(ALIKE, min_size=1, unique=True), st.lists(st.none() | ALIKE), st.integers(0, 9))
def test_arrow_text_is_matched_byte_for_byte(labels, others, start):
    feature, texts = TextFeature("x", tuple(labels)), [*others, *labels, *others]
    expected = [np.nan if text is None else feature.codes.get(text, -1) for text in texts[start:]]
    for stored in STORAGES.values():
        np.testing.assert_array_equal(encode([feature], stored(texts)[start:])[:, 0], expected)


@pytest.mark.parametrize("storage", STORAGES)
def test_many_long_labels_that_differ_only_in_the_middle(storage):
    texts = [f"a long common start {number:05} and a common end" for number in range(6000)]
    feature = TextFeature("x", tuple(texts[:5000]), aliases=((texts[5000], texts[7]), (texts[5001], None)))
    found = encode([feature], STORAGES[storage](texts))[:, 0]
    np.testing.assert_array_equal(found, [*range(5000), 7, np.nan, *[-1] * 998])


def test_a_frame_with_two_levels_of_column_names_is_refused_by_name():
    with pytest.raises(tw.TablewrightError, match="no column 'x'"):
        encode([NumericFeature("x")], pd.DataFrame({("x", "mean"): [1.0]}))


@pytest.mark.parametrize("wrap", [dict, lambda row: [row]])
def test_an_integer_past_the_largest_double_is_refused_by_name(wrap):
    with pytest.raises(tw.TablewrightError, match="'x' holds a number too large"):
        encode([NumericFeature("x")], wrap({"x": 10**400}))


def test_codes_are_read_from_a_mapped_or_masked_matrix(tmp_path):
    matrix = MODEL.encode(ROWS)
    np.save(tmp_path / "rows.npy", matrix)
    masked = np.ma.masked_array(np.where(np.isnan(matrix), 1, matrix), np.isnan(matrix))
    for rows in (np.load(tmp_path / "rows.npy", mmap_mode="r"), masked):
        np.testing.assert_array_equal(MODEL.predict(rows), MODEL.predict(matrix))


def narrow_rows(n_rows):
    columns = random_rows(MODEL.features, n_rows)
    with np.errstate(over="ignore"):
        return {name: values if name in TEXTS else values.astype(np.float32) for name, values in columns.items()}


@pytest.mark.parametrize(
    "frame",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"age": "Float32"}),
        lambda columns: pd.DataFrame(columns)[::-1][::-1],
        lambda columns: pa.table(pd.DataFrame(columns)),
        lambda columns: pl.from_pandas(pd.DataFrame(columns)),
    ],
)
def test_a_large_frame_of_float32_is_scored_in_place_as_its_matrix_is(frame):
    columns = narrow_rows(5000)
    matrix = MODEL.encode(columns)
    assert matrix.dtype == np.float64
    np.testing.assert_array_equal(MODEL.predict(frame(columns)), MODEL.predict(matrix))
    np.testing.assert_array_equal(MODEL.contributions(frame(columns)).values, MODEL.contributions(matrix).values)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int8, ">f8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_rows", [5, 70_001])
def test_a_matrix_of_any_type_is_scored_and_its_codes_checked(dtype, order, n_rows):
    matrix = np.random.default_rng(0).integers(-1, 2, (n_rows, 7)).astype(dtype, order)
    np.testing.assert_array_equal(MODEL.predict(matrix), MODEL.predict(np.ascontiguousarray(matrix, np.float64)))
    assert matrix.flags.writeable
    for wrong in (-2, len(MODEL.features[3].labels)):
        matrix[-1, 3] = wrong
        with pytest.raises(tw.TablewrightError, match=f"'region' is text, and {wrong}.0 in row {n_rows - 1} is"):
            MODEL.predict(matrix)
