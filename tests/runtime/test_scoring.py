import copy
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tablewright as tw
from synthetic_models import assert_agree, naive_bin, naive_sums, random_model, random_rows
from tablewright_runtime.features import NumericFeature, TextFeature, bin_rows
from tablewright_runtime.fusing import fuse_grids
from tablewright_runtime.layout import block_plan, schedule, small_trees
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.scoring import Scorer
from tablewright_runtime.strided import ColumnArrays
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum
from wide_models import located_sums, rows_at_the_edges, wide_model

doubles = st.floats(allow_nan=False, allow_infinity=False)
ODD_NANS = np.array([0x7FF0000000000001, 0x7FFFFFFFFFFFFFFF, 0xFFF0000000000001, 2**64 - 1], np.uint64).view(np.float64)


def one_by_one(score, rows):
    return np.concatenate([score(rows[row : row + 1]) for row in range(len(rows))])


def bin_numbers(feature):
    """A scorer whose score is the bin."""
    bins = np.arange(feature.n_bins, dtype=np.int32)
    return Scorer([feature], TableSum(np.zeros(1), (GridTable((Axis(0, bins),), (Channel(0),), bins[:, None] * 1.0),)))


@settings(max_examples=150)
@given(
    cuts=st.lists(doubles | st.integers(-5, 5).map(float) | st.floats(1, 1 + 1e-14), max_size=40),
    specials=st.lists(doubles | st.integers(-5, 5).map(float), max_size=4),
    others=st.lists(st.floats(), min_size=20, max_size=20),
)
def test_any_double_finds_its_bin(cuts, specials, others):
    feature = NumericFeature("x", np.unique(cuts), tuple(np.unique(specials).tolist()))
    marks = np.array([*cuts, *specials, 0.0, -0.0, np.inf, -np.inf])
    with np.errstate(over="ignore"):
        values = np.concatenate([marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf), others, ODD_NANS])
    expected, score = [naive_bin(feature, value) for value in values], bin_numbers(feature)
    assert score(values[:, None])[:, 0].tolist() == expected
    assert one_by_one(score, values[:, None])[:, 0].tolist() == expected
    assert feature.bin(values).tolist() == expected


def test_a_code_that_is_no_label_is_unseen():
    feature = TextFeature("x", tuple(map(str, range(70_000))))
    codes = np.array([0, -0.0, 1, 69_999, np.nan, 70_000, -1, 0.5, np.inf, 1e300] * 3)[:, None]
    assert bin_numbers(feature)(codes)[:, 0].tolist() == [1, 1, 2, 70_000, 0, *[70_001] * 5] * 3


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10_000),
    n_outputs=st.sampled_from([1, 3]),
    slopes=st.booleans(),
    n_grids=st.sampled_from([0, 3, 30]),
    n_trees=st.sampled_from([0, 3, 20]),
    depth=st.sampled_from([0, 1, 3, 6, 10]),
)
def test_blocks_and_single_rows_match_the_naive_sum_and_each_other(seed, n_outputs, slopes, n_grids, n_trees, depth):
    model = random_model(seed, "identity", n_outputs, slopes, n_grids, n_trees, depth)
    rows = random_rows(model.features, 300, seed)
    batch = model.predict(rows)
    head = {name: values[:40] for name, values in rows.items()}
    assert_agree(batch[:40].reshape(40, -1), naive_sums(model.features, model.sums, head))
    assert np.array_equal(one_by_one(model.predict, model.encode(rows)), batch)


def test_a_model_too_large_for_the_fast_plans_is_walked(monkeypatch):
    model = random_model(1, n_trees=20, depth=3)
    rows = random_rows(model.features, 300)
    expected = model.predict(rows)
    monkeypatch.setattr(block_plan, "_MOST_PLANES", 0)
    monkeypatch.setattr(small_trees, "_MOST_BYTES", 0)
    assert np.array_equal(replace(model).predict(rows), expected)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("plan", ["usual", "walked", "walked below a crown", "few planes"])
def test_rows_are_read_where_they_lie(monkeypatch, kind, plan):
    if plan == "walked":
        monkeypatch.setattr(block_plan, "_MOST_SPLITS", 0)
    if plan == "walked below a crown":
        monkeypatch.setattr(block_plan, "_MOST_MEAN_LEAVES", 0)
        monkeypatch.setattr(block_plan, "_CROWN_SPLITS", 3)
    if plan == "few planes":
        monkeypatch.setattr(schedule, "_PLANE_BUDGET", 0)
        monkeypatch.setattr(schedule, "_FEWEST_KEPT", 5)
    model = wide_model()
    rows = rows_at_the_edges(model.features, 1101, kind)
    score, expected = model.scorer(model.sums), located_sums(model, rows)
    assert bool(score.block_plan.n_lanes) == plan.startswith("walked")
    unaligned = np.frombuffer(b"." + rows.tobytes(), kind, offset=1).reshape(rows.shape)
    layouts = [
        rows,
        np.asfortranarray(rows),
        np.repeat(rows, 2, axis=1)[:, ::2],
        np.hstack([rows, rows])[:, : rows.shape[1]],
        rows[::-1].copy()[::-1],
        rows.astype(rows.dtype.newbyteorder()),
        unaligned,
        ColumnArrays([column.astype(np.float64) if n % 3 else column for n, column in enumerate(rows.T)]),
    ]
    for layout in layouts:
        for n_rows in (1101, 5, 70):
            assert_agree(score(layout[:n_rows]), expected[:n_rows])


def test_a_processor_without_avx512_gives_the_same_sums():
    script = (
        "from tablewright_runtime.avx512 import AVAILABLE; from wide_models import *; assert not AVAILABLE;"
        "model = wide_model(); rows = rows_at_the_edges(model.features, 700, np.float64);"
        "np.testing.assert_allclose(model.predict_raw(rows), located_sums(model, rows)[:, 0], rtol=0, atol=1e-12)"
    )
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], env=plain, check=True)


@pytest.mark.parametrize("scale", [1.0, 1e6])
def test_the_order_of_tables_changes_no_bit(scale):
    model = random_model(2, n_grids=40, n_trees=40)
    tables = [replace(table, values=table.values * scale) for table in model.sums.tables]
    forward, backward = (replace(model, sums=TableSum(model.sums.intercept, tuple(t))) for t in (tables, tables[::-1]))
    rows = random_rows(model.features, 2000)
    assert np.array_equal(forward.predict(rows), backward.predict(rows))


@given(seed=st.integers(0, 10_000), max_cells=st.sampled_from([1, 30, 4096]), padded=st.booleans())
def test_fused_grids_keep_the_sum_and_the_limit(seed, max_cells, padded):
    model = random_model(seed, n_outputs=2, slopes=True, n_grids=25, n_trees=0)
    fused = fuse_grids(model.sums.tables, max_cells, padded=padded)
    rows = random_rows(model.features, 30, seed)
    expected = naive_sums(model.features, model.sums, rows)
    assert_agree(naive_sums(model.features, replace(model.sums, tables=fused), rows), expected)
    if not padded:
        assert max(grid.cells for grid in fused) <= max(max_cells, *(grid.cells for grid in model.sums.tables))
    assert max_cells < 4096 or len(fused) < 25


def test_threads_forks_and_copies_change_nothing():
    model = random_model(3, "logit")
    rows = model.encode(random_rows(model.features, 50_000))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda n_jobs: model.predict(rows, n_jobs), [1, 2, -1]))
    with multiprocessing.get_context("fork").Pool(1) as forked:
        results.append(forked.apply(model.predict, (rows, 2)))
    results.append(copy.deepcopy(model).predict(rows))
    bins = bin_rows(model.features, rows)
    raw = model.sums.intercept + sum(table.values[table.locate(bins), 0] for table in model.sums.tables)
    assert_agree(results[0], 1 / (1 + np.exp(-raw)))
    assert all(np.array_equal(result, results[0]) for result in results)
    with pytest.raises(tw.TablewrightError, match="n_jobs=0"):
        model.predict(rows, 0)


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("logit", [0, 0.25, 0.75, 1]),
        ("log", [0, 1 / 3, 3, np.exp(700)]),
        ("softmax", [0, 0, 0, 1]),
        ("softplus", [0, np.log(4 / 3), np.log(4), 1000]),
        ("signed_square", [-1e6, -(np.log(3) ** 2), np.log(3) ** 2, 1e6]),
        ("step", [0, 0, 1, 1]),
    ],
)
def test_links_stay_finite(link, expected):
    assert_agree(INVERSE_LINKS[link](np.array([[-1000, -np.log(3), np.log(3), 1000]]))[0], np.array(expected, float))
