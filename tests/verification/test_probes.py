from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synthetic_models import random_model
from tablewright.algebra.probes import decode, probe_columns
from tablewright.verification.cell_probes import cell_probes
from tablewright_runtime.features import NumericFeature, TextFeature, bin_rows
from tablewright_runtime.tables import Axis, Channel, GridTable, TreeTable
from tablewright_runtime.trees import Tree


def test_every_cut_special_and_label_is_probed_with_its_neighbours():
    features = random_model(0).features
    columns = probe_columns(features)
    for feature in features:
        values = columns[feature.name]
        if isinstance(feature, TextFeature):
            near_misses = {change(label) for label in feature.labels for change in (str.swapcase, "{} ".format)}
            assert {None, "", *feature.labels, *near_misses} <= set(values)
            continue
        marks = np.append(feature.cuts, feature.specials)
        assert {*marks, *np.nextafter(marks, np.inf), *np.nextafter(marks, -np.inf), np.inf, -np.inf} <= set(values)
        assert np.isnan(values).any()


def test_decoded_rows_encode_back_even_if_a_label_looks_unseen():
    model = replace(random_model(0), features=(TextFeature("kind", ("an unseen label", "b")),))
    rows = np.array([[0.0], [1.0], [-1.0], [np.nan]])
    np.testing.assert_array_equal(model.encode(decode(model.features, rows)), rows)


@given(seed=st.integers(0, 10**6), slopes=st.booleans())
def test_every_reachable_cell_gets_a_row(seed, slopes):
    model = random_model(seed, slopes=slopes, depth=6)
    rows, coverage = cell_probes(model.features, model.sums.tables, [], 20_000)
    bins, reachable = bin_rows(model.features, rows), 0
    # The special code 12 sits on a cut, but leaves no interval empty.
    for table in model.sums.tables:
        if table.kind == "tree":
            cells = {leaf for leaf, box in table.tree.boxes(model.features) if all(map(np.any, box.values()))}
        else:
            cells = set(range(table.cells))
        assert set(table.locate(bins).tolist()) == cells
        reachable += len(cells)
    assert coverage.cells_reached == coverage.cells == reachable
    assert coverage.borders_reached == coverage.borders


@pytest.mark.parametrize("seed", range(3))
def test_each_slope_is_seen_on_a_row_where_it_acts(seed):
    model = random_model(seed, slopes=True)
    bins = bin_rows(model.features, cell_probes(model.features, model.sums.tables, [], 20_000)[0])
    plenty = np.stack([np.random.default_rng(c).integers(f.n_bins, size=99_999) for c, f in enumerate(model.features)])
    for table in model.sums.tables:
        for column in {channel.column for channel in table.channels if channel.part == "slope"}:
            first = model.features[column].first_interval
            probed, possible = (set(table.locate(b.astype(np.int32))[b[column] >= first]) for b in (bins, plenty))
            assert possible <= probed


@pytest.mark.parametrize("seed", range(3))
def test_moving_any_one_threshold_of_a_tree_changes_a_probe(seed):
    rng = np.random.default_rng(seed)
    features = [NumericFeature(f"x{column}", np.arange(500.0)) for column in range(6)]
    columns = [(split + 1).bit_length() - 1 for split in range(63)]  # one feature for each depth
    children = [[c if c < 63 else ~(c - 63) for c in range(side, 127, 2)] for side in (1, 2)]
    tree = Tree.of(columns, *children, [(int(edge),) for edge in rng.integers(3, 500, 63)])
    rows, _ = cell_probes(features, [TreeTable(tree, (Channel(0),), np.zeros((64, 1)))], [], 20_000)
    bins = bin_rows(features, rows)
    for split, step in product(range(63), (-1, 1)):
        moved = replace(tree, edges=tree.edges + step * (np.arange(63) == split).astype(np.int32))
        assert (moved.locate(bins) != tree.locate(bins)).any()


def test_an_interval_that_a_special_code_fills_is_not_counted():
    features = [NumericFeature("x", np.array([1.0, np.nextafter(1.0, 2.0)]), (1.0,))]
    grid = GridTable((Axis(0, np.arange(5, dtype=np.int32)),), (Channel(0),), np.zeros((5, 1)))
    assert cell_probes(features, [grid], [], 100)[1][:2] == (4, 4)


@pytest.mark.parametrize("max_rows", [0, 20])
def test_a_short_budget_is_kept_and_reported(max_rows):
    model = random_model(1)
    rows, coverage = cell_probes(model.features, model.sums.tables, [], max_rows)
    assert len(rows) <= max_rows
    assert coverage.cells_reached < coverage.cells
    assert coverage.borders_reached < coverage.borders
