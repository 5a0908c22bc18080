"""The generated C, compiled and run, against the naive evaluator."""

import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

import tablewright as tw
from synthetic_models import AWKWARD_LABELS, assert_agree, naive_sums, random_model, random_rows
from tablewright_runtime.features import TextFeature
from tablewright_runtime.layout import block_plan
from tablewright_runtime.links import INVERSE_LINKS
from unknown_cases import mixed_rows, with_rule
from wide_models import located_sums, rows_at_the_edges, wide_model

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wconversion"]
BUILDS = [["-O2"], ["-O2", "-march=native"]]  # the second has AVX-512 where the machine does
ALL_OUTPUTS = ["prediction", "raw", "contributions"]


def library(model, folder, *flags, compiler="gcc", **options):
    source = tw.export_c(model, folder, **options)
    built = source.with_suffix(".so")
    subprocess.run([compiler, *STRICT, *flags, "-shared", "-fPIC", source, "-o", built, "-lm"], check=True)
    return ctypes.CDLL(built)


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


def call(function, rows, width):
    rows, out = np.ascontiguousarray(rows), np.full((len(rows), width), np.nan)
    assert function(pointer(rows), ctypes.c_size_t(len(rows)), pointer(out)) == 0
    return out


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10_000),
    link=st.sampled_from(list(INVERSE_LINKS)),
    slopes=st.booleans(),
    n_grids=st.sampled_from([0, 20]),
    n_trees=st.sampled_from([0, 12]),
    depth=st.sampled_from([0, 3, 9]),
    compiler=st.sampled_from(["gcc", "clang"]),
    flags=st.sampled_from(BUILDS),
)
def test_batches_of_any_length_match_the_naive_sum(
    tmp_path_factory, seed, link, slopes, n_grids, n_trees, depth, compiler, flags
):
    width = 3 if link == "softmax" or seed % 2 else 1
    model = random_model(seed, link, width, slopes, n_grids, n_trees, depth)
    built = library(model, tmp_path_factory.mktemp("c"), *flags, compiler=compiler, outputs=["prediction", "raw"])
    columns = random_rows(model.features, 590, seed)
    rows, raw = model.encode(columns), naive_sums(model.features, model.sums, columns)
    for n_rows in (0, 1, 23, 24, 65, 513, 590):
        assert_agree(call(built.model_raw_batch, rows[:n_rows], width), raw[:n_rows])
        assert_agree(call(built.model_predict_batch, rows[:n_rows], width), INVERSE_LINKS[link](raw[:n_rows]))


@pytest.mark.parametrize("flags", BUILDS)
@pytest.mark.parametrize("walked", [False, True])
def test_floats_and_columns_score_as_rows_of_doubles_do(tmp_path, monkeypatch, flags, walked):
    if walked:
        monkeypatch.setattr(block_plan, "_MOST_MEAN_LEAVES", 0)
        monkeypatch.setattr(block_plan, "_CROWN_SPLITS", 3)
    model = wide_model()
    built = library(model, tmp_path, *flags, outputs=["raw", "contributions"])
    assert ("_walk(" in (tmp_path / "model.c").read_text()) == walked
    for kind, ending in ((np.float64, ""), (np.float32, "_float")):
        rows = rows_at_the_edges(model.features, 1101, kind)
        columns, expected = np.ascontiguousarray(rows.T), located_sums(model, rows)
        starts = np.array([column.ctypes.data for column in columns], np.uintp)
        for n_rows in (3, 1101):
            for name, batch in ((f"batch{ending}", rows), (f"columns{ending}", starts)):
                for output, wanted in (("raw", expected), ("contributions", model.contributions(rows).values)):
                    out = np.zeros((n_rows, wanted.shape[1]))
                    function = getattr(built, f"model_{output}_{name}")
                    assert function(pointer(batch), ctypes.c_size_t(n_rows), pointer(out)) == 0
                    assert_agree(out, wanted[:n_rows])
    starts[-1] = 0
    assert built.model_raw_columns_float(pointer(starts), ctypes.c_size_t(1), pointer(out)) == 1


def test_each_layout_gives_a_card_its_texts_and_refuses_the_same_rows(tmp_path):
    card = tw.scorecard(with_rule("refuse")[1], grades={"A": 500, "B": None})
    built = library(card, tmp_path, *BUILDS[1], outputs=["reasons", "grade"])
    encoded = card.encode(mixed_rows(601)[0])
    for kind, ending in ((np.float64, ""), (np.float32, "_float")):
        rows = np.ascontiguousarray(encoded, kind)
        columns = np.ascontiguousarray(rows.T)
        starts = np.array([column.ctypes.data for column in columns], np.uintp)
        for name, batch in ((f"batch{ending}", rows), (f"columns{ending}", starts)):
            for output, wanted in (("reasons", card.reasons(rows)), ("grade", card.grade(rows))):
                out = (ctypes.c_char_p * wanted.size)()
                assert getattr(built, f"model_{output}_{name}")(pointer(batch), ctypes.c_size_t(601), out) == 3
                assert [text and text.decode() for text in out] == wanted.ravel().tolist()


@pytest.mark.parametrize(("kilobytes", "block"), [(112, 512), (54, 256), (34, 128), (24, 64), (1, None)])
def test_a_model_that_needs_more_stack_gets_smaller_blocks(tmp_path, kilobytes, block):
    model = random_model(1, slopes=True)
    built = library(
        model, tmp_path, "-O3", "-march=native", "-fstack-usage", "-dumpdir", f"{tmp_path}/", stack_kb=kilobytes
    )
    source, columns = (tmp_path / "model.c").read_text(), random_rows(model.features, 300)
    assert f"ROWS = {block}," in source if block else "bin_rows" not in source
    assert_agree(
        call(built.model_predict_batch, model.encode(columns), 1), naive_sums(model.features, model.sums, columns)
    )
    (usage,) = tmp_path.glob("*.su")
    promised = int((tmp_path / "model.h").read_text().split("MODEL_STACK_BYTES ")[1].split()[0])
    assert sum(int(line.split("\t")[1]) for line in usage.read_text().splitlines()) <= promised


def test_contributions_add_up_with_the_base_in_the_header(tmp_path):
    model = random_model(2, slopes=True)
    built = library(model, tmp_path, "-O2", outputs=ALL_OUTPUTS)
    rows = model.encode(random_rows(model.features, 300))
    base = float((tmp_path / "model.h").read_text().split("_BASE {")[1].split("}")[0])
    parts = call(built.model_contributions_batch, rows, 7)
    assert_agree(parts, model.contributions(rows).values)
    assert_agree(base + parts.sum(axis=1), call(built.model_raw_batch, rows, 1)[:, 0])


def test_exposure_multiplies_and_bad_arguments_are_reported(tmp_path):
    model = random_model(3, "log")
    built = library(model, tmp_path, exposure="years")
    rows, out = np.ascontiguousarray(model.encode(random_rows(model.features, 50))), np.zeros(50)
    exposure, n_rows = np.linspace(0, 2, 50), ctypes.c_size_t(50)
    assert built.model_predict_exposure_batch(pointer(rows), pointer(exposure), n_rows, pointer(out)) == 0
    assert_agree(out, model.predict(rows) * exposure)
    for wrong in (-exposure, exposure * np.nan):
        assert built.model_predict_exposure_batch(pointer(rows), pointer(wrong), n_rows, pointer(out)) == 2
    assert built.model_predict_batch(None, n_rows, pointer(out)) == 1
    assert built.model_predict(None, pointer(out)) == 1


def test_awkward_names_and_labels_stay_text(tmp_path):
    names = ["int", "Int", "*/ #error ??/", "地域", "1st\\", "INFINITY", "size_t"]
    model = random_model(4)
    model = replace(model, features=tuple(replace(f, name=name) for f, name in zip(model.features, names, strict=True)))
    built = library(model, tmp_path, "-trigraphs", outputs=ALL_OUTPUTS)
    built.model_feature_name.restype, built.model_category_code.restype = ctypes.c_char_p, ctypes.c_double
    assert [built.model_feature_name(ctypes.c_size_t(j)) for j in range(8)] == [*(n.encode() for n in names), None]
    labels = [*(label.encode() for label in AWKWARD_LABELS), b"other", b"", None]
    codes = [built.model_category_code(ctypes.c_size_t(3), label) for label in labels]
    np.testing.assert_array_equal(codes, [*range(len(AWKWARD_LABELS)), -1, np.nan, np.nan])
    assert tw.verify(model, tmp_path / "model.c").passed


def test_what_c_cannot_hold_is_refused_and_nothing_is_written(tmp_path):
    model = random_model(5)
    for prefix in ("my model", "1st", "../up", "math"):
        with pytest.raises(tw.TablewrightError, match="prefix="):
            tw.export_c(model, tmp_path, prefix)
    with pytest.raises(tw.TablewrightError, match="whole kilobytes"):
        tw.export(model, tmp_path / "model.c", stack_kb="1 MB")
    features = (*model.features[:5], TextFeature("select", ("no", "y\0s")), model.features[6])
    with pytest.raises(tw.TablewrightError, match="NUL"):
        tw.export_c(replace(model, features=features), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flags", BUILDS)
def test_a_grown_forest_in_parts_scores_as_its_library_does(tmp_path, flags):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9001, 4)).astype(np.float32).astype(np.float64)
    y = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.05] = np.nan
    forest = RandomForestRegressor(2, random_state=0).fit(X, y)
    model = tw.compile(forest)
    assert len(model.tables) > 2 and model.scorer(model.sums).block_plan.n_lanes
    out = np.empty(len(X))
    built = library(model, tmp_path, *flags)
    built.model_predict_batch(pointer(X), ctypes.c_size_t(len(X)), pointer(out))
    assert_agree(out, forest.predict(X))
    assert_agree(model.predict(X), forest.predict(X))


@pytest.mark.parametrize("flags", BUILDS)
def test_a_model_of_one_small_table_builds_with_no_warning(tmp_path, flags):
    X, out = np.arange(100.0)[:, None], np.empty(100)
    model = tw.compile(RandomForestRegressor(1, max_depth=2, random_state=0).fit(X, X[:, 0]))
    library(model, tmp_path, *flags).model_predict_batch(pointer(X), ctypes.c_size_t(len(X)), pointer(out))
    assert_agree(out, model.predict(X))
