"""The kernels on symmetric trees, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tablewright.data.objectives import Objective
from tablewright.fitting.cells import smoothed
from tablewright.train.forest import FEW_BINS, MANY_BINS, WITH_MISSING, Trees, add_trees
from tablewright.train.growing import Rows
from tablewright.train.out_of_bag import OutOfBag
from tablewright.train.tree_parts import negate_the_rest

BINS = (32, 5, 33, 300)


def random_trees(rng, n_trees, depth):
    trees = Trees.blank(n_trees, depth, max(BINS))
    for tree in range(n_trees):
        n_levels = rng.integers(depth + 1)
        trees.values[tree, : 2**n_levels], trees.covers[tree, : 2**n_levels] = rng.normal(size=2**n_levels), 1.0
        for level in range(n_levels):
            column = trees.columns[tree, level] = rng.integers(len(BINS))
            if rng.random() < 0.5:
                trees.thresholds[tree, level] = threshold = rng.integers(1, BINS[column])
                trees.sides[tree, level, threshold : BINS[column]] = 1
            else:
                trees.thresholds[tree, level] = FEW_BINS if BINS[column] <= 32 else MANY_BINS
                trees.sides[tree, level, : BINS[column]] = rng.integers(2, size=BINS[column])
    return trees


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 3), st.integers(1, 8), st.sampled_from([1, 70, 4100]))
def test_trees_score_as_their_sides_say(seed, n_rounds, n_outputs, depth, n_rows):
    rng = np.random.default_rng(seed)
    trees = random_trees(rng, n_rounds * n_outputs, depth)
    bins = np.array([rng.integers(size, size=n_rows) for size in BINS], np.uint16)
    scores, expected = np.zeros((2, n_outputs, n_rows))
    add_trees(trees, bins, scores)
    for tree, columns in enumerate(trees.columns):
        leaves = sum(
            trees.sides[tree, level, bins[c]].astype(int) << level for level, c in enumerate(columns) if c >= 0
        )
        expected[tree % n_outputs] += trees.values[tree, leaves]
    assert scores == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("kept", "left"),
    [([], ["ab", "bc", "abc"]), ([[0, 1]], ["bc", "abc"]), ([[0, 1], [1, 2]], ["abc"]), ([[0, 1, 2]], [])],
)
def test_the_rest_of_a_tree_is_the_interactions_not_kept(kept, left):
    a, b, c = (2.0 * (np.arange(8) >> level & 1) - 1 for level in range(3))
    parts = {"ab": 2 * a * b, "bc": 3 * b * c, "abc": 5 * a * b * c}
    trees = Trees.blank(1, 3, 2)
    trees.columns[0], trees.covers[0], trees.values[0] = [0, 1, 2], 1.0, 7 + a - c + sum(parts.values())
    negate_the_rest(trees, np.array([np.isin(range(3), own) for own in kept], bool).reshape(-1, 3))
    assert trees.values[0] == pytest.approx(-sum((parts[name] for name in left), np.zeros(8)), abs=1e-12)


def test_an_empty_cell_follows_its_neighbours():
    weights, wanted = np.full(9, 1e6), np.arange(9.0)
    weights[4], values = 0.0, np.zeros(9)
    for _ in range(10):
        values = smoothed(values, weights, weights * (wanted - values), np.array([3, 3], np.int32), 1.0)
    assert values == pytest.approx(wanted, abs=1e-4)


def test_the_calibration_slope_undoes_a_shrunken_score_and_allows_for_noise():
    rng = np.random.default_rng(0)
    truth, noise = rng.normal(size=(2, 1, 20_000))
    rows = Rows(np.zeros((1, 20_000), np.uint16), truth[0], np.ones(20_000), 0 * truth)
    judge = OutOfBag(Objective("squared_error"), rows, [np.arange(20_000)])
    assert judge.calibration_slope([truth / 1.05], [0 * truth], 0 * truth) == pytest.approx(1.05)
    assert judge.calibration_slope([truth / 2], [0 * truth], 0 * truth) == pytest.approx(1.1)
    noisy = [truth + 0.25 * noise]
    assert judge.calibration_slope(noisy, [0 * truth], 0 * truth) == pytest.approx(1 / (1 + 0.25**2), abs=0.005)
    assert judge.calibration_slope(noisy, [0 * truth], 0 * truth + 0.25**2) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("threshold", [1, 2, 200])
@pytest.mark.parametrize("missing_goes_right", [False, True])
def test_a_threshold_routes_as_its_sides_do(threshold, missing_goes_right):
    bins, trees = np.arange(300, dtype=np.uint16)[None], Trees.blank(1, 1, 300)
    trees.columns[:], trees.thresholds[:] = 0, threshold + WITH_MISSING * missing_goes_right
    trees.values[0, 1], scores = 1.0, np.zeros((1, 300))
    add_trees(trees, bins, scores)
    assert scores[0].tolist() == [missing_goes_right, *(bins[0, 1:] >= threshold)]
