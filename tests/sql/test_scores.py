from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from sql_engines_under_test import Engine, only_on, without_spark
from synthetic_models import assert_agree, naive_sums, random_model, random_rows, random_tree
from tablewright.targets.sql import DIALECTS
from tablewright.targets.sql.layout import Layout, estimate, fast_layout
from tablewright.targets.sql.named_lists import NamedLists
from tablewright.targets.sql.query import QueryBuilder
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output, Ranking
from tablewright_runtime.record import Record
from tablewright_runtime.tables import Axis, Channel, GridTable, TableSum, TreeTable, value_channels
from tablewright_runtime.trees import Tree

pytestmark = pytest.mark.usefixtures("fast_style")


def model_of(features, tables, link="identity", intercept=0.25):
    record = Record(objective="synthetic", source="synthetic")
    return Model(tuple(features), TableSum(np.array([intercept]), tuple(tables)), link, record)


def by_bin(features, column, values=None):
    """A table with a value of its own for each bin."""
    bins = np.arange(features[column].n_bins, dtype=np.int32)
    values = bins + 1.0 if values is None else np.array(values, float)
    return GridTable((Axis(column, bins),), (Channel(0),), values[:, None])


def test_multiclass_with_slopes_and_contributions(engine):
    model = random_model(1, "softmax", 3, slopes=True, n_grids=4, n_trees=2, depth=3)
    columns = random_rows(model.features, 300)
    text = tw.export_sql(model, engine.name, keys=["id"], outputs=["prediction", "raw", "contributions"])
    found, raw = engine.run(model, text, columns), naive_sums(model.features, model.sums, columns)
    assert_agree(found["raw"], raw)
    assert_agree(found["prediction"], np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True))
    assert_agree(found["contributions"], model.contributions(columns).values)
    assert_agree(found["contributions"].sum(axis=1) + model.contributions(columns).base, raw)


@given(st.integers(0, 10**6), st.sampled_from(["duckdb", "sqlite"]), st.integers(1, 2), st.booleans())
def test_random_models(tmp_path_factory, seed, name, n_outputs, slopes):
    model = random_model(seed, n_outputs=n_outputs, slopes=slopes, depth=1 + seed % 5)
    Engine(name, None, tmp_path_factory.mktemp("sql")).assert_raw_is_right(model, 100)


@without_spark
@pytest.mark.parametrize("link", ["logit", "log", "softplus", "signed_square", "step"])
def test_links_hold_where_exp_would_overflow(engine, link):
    raws = [0.0, -1e4, -720.0, -30.5, -1.0, -1e-200, 1e-200, 0.3, 30.5, 699.0, 720.0, 1e4]
    features = [NumericFeature("x", np.arange(len(raws) - 2.0))]
    model = model_of(features, [by_bin(features, 0, raws)], link, 0.0)
    engine.assert_verifies(model, tw.export_sql(model, engine.name))


@without_spark
def test_exposure_multiplies_the_prediction_and_a_bad_one_gives_null(engine):
    model = random_model(2, "log", n_grids=2, n_trees=0)
    columns, exposure = random_rows(model.features, 6), np.array([0.5, 0.0, 2.0, -1.0, np.nan, np.nan])
    text = tw.export_sql(model, engine.name, outputs=["prediction", "raw"], exposure="years")
    found, raw = engine.run(model, text, columns, exposure), naive_sums(model.features, model.sums, columns)[:, 0]
    assert_agree(found["raw"], raw)
    assert_agree(found["prediction"][:3], np.exp(raw[:3]) * exposure[:3])
    assert np.isnan(found["prediction"][3:]).all()


def test_cuts_of_every_spread(engine):
    rng = np.random.default_rng(0)
    spreads = [
        rng.normal(size=200),
        rng.lognormal(0, 6, 400),
        -rng.lognormal(0, 3, 50),
        1.7e18 + 256.0 * np.arange(20),
        [-1.7e308, *range(20), 1.7e308],
        [-1e-35, -5e-324, 0.0, 5e-324, 1e-300, 1e-35, 1.0, np.nextafter(1, 2), 2.0],
    ]
    features = [NumericFeature(f"x{n}", np.unique(cuts)) for n, cuts in enumerate(spreads)]
    model = model_of(features, [by_bin(features, column) for column in range(len(features))])
    engine.assert_verifies(model, tw.export_sql(model, engine.name))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.floats(-9, 9), min_size=8, max_size=40))
def test_any_cuts_are_searched_exactly(tmp_path_factory, cuts):
    features = [NumericFeature("x", np.unique(cuts))]
    model = model_of(features, [by_bin(features, 0)])
    Engine("duckdb", None, tmp_path_factory.mktemp("sql")).assert_verifies(model, tw.export_sql(model))


@only_on("clickhouse")
def test_cuts_too_many_for_the_fast_search_still_fit(engine):
    rng = np.random.default_rng(0)
    features = [NumericFeature(f"x{n}", np.sort(rng.normal(size=250))) for n in range(30)]
    tables = [GridTable((Axis(n, np.arange(252, dtype=np.int32) % 2),), (Channel(0),), np.eye(2, 1)) for n in range(30)]
    assert "arrayCount" not in tw.export_sql(model_of(features, tables[:3]), "clickhouse")
    assert "arrayCount" in tw.export_sql(model_of(features, tables), "clickhouse")
    engine.assert_raw_is_right(model_of(features, tables), 100)


@without_spark
def test_many_labels_and_codes(engine):
    features = [
        TextFeature("zip", tuple(f"{letter}{n}{end}" for letter in "aB_" for n in range(40) for end in ("", " "))),
        TextFeature("town", tuple(f"é{n}" for n in range(60))),
        NumericFeature("branch", specials=tuple(np.arange(-5.0, 200.0)), nominal=True),
    ]
    model = model_of(features, [by_bin(features, column) for column in range(3)])
    engine.assert_verifies(model, tw.export_sql(model, engine.name))


@without_spark
def test_a_tree_far_deeper_than_case_can_nest(engine):
    depth, features = 150, [NumericFeature("x", np.arange(150.0))]
    chain = Tree.of(
        [0] * depth, [*range(1, depth), ~depth], [~n for n in range(depth)], [(depth + 1 - n,) for n in range(depth)]
    )
    table = TreeTable(chain, (Channel(0),), np.arange(depth + 1.0)[:, None])
    engine.assert_raw_is_right(model_of(features, [table]))


@only_on("sqlite")
def test_a_full_tree_deeper_than_case_can_nest(engine):
    rng, n_splits = np.random.default_rng(0), 2**12 - 1
    features = [NumericFeature(f"x{n}", np.array([0.0, 1.0])) for n in range(12)]
    left, right = (
        [c if c < n_splits else ~(c - n_splits) for c in range(side, 2 * n_splits + 1, 2)] for side in (1, 2)
    )
    tree = Tree.of([(s + 1).bit_length() - 1 for s in range(n_splits)], left, right, [(2,)] * n_splits)
    engine.assert_raw_is_right(model_of(features, [TreeTable(tree, (Channel(0),), rng.normal(size=(2**12, 1)))]))


@only_on("duckdb", "postgres")
def test_many_tables_are_added_in_several_rounds(engine):
    rng, model = np.random.default_rng(0), random_model(0, n_outputs=2)
    features = [NumericFeature(f"x{n}", np.arange(40.0)) for n in range(30)]
    trees = [random_tree(rng, features, 2) for _ in range(600)]
    tables = tuple(TreeTable(tree, value_channels(2), rng.normal(size=(tree.n_leaves, 2))) for tree in trees)
    model = replace(model, features=tuple(features), sums=TableSum(np.zeros(2), tables), reference=None)
    columns = random_rows(features, 10)
    query = tw.export_sql_tables(model, engine.name, outputs="raw").query
    assert "tw_raw_sum_2" in query
    assert_agree(engine.run(model, query, columns)["raw"], naive_sums(features, model.sums, columns))


@only_on("sqlite", "postgres")
def test_features_too_many_to_copy_still_fit(engine):
    features = [NumericFeature(f"x{n}", np.arange(2.0)) for n in range(1050)]
    stumps = [Tree.of([n], [~0], [~1], [edges]) for n in range(1050) for edges in ((2,), (0, 1, 3))]
    model = model_of(features, [TreeTable(tree, (Channel(0),), np.eye(2, 1)) for tree in stumps])
    engine.assert_raw_is_right(model, 10)


@without_spark
def test_many_shallow_trees(engine):
    engine.assert_raw_is_right(random_model(3, n_grids=10, n_trees=80, depth=3), 100)


@only_on("postgres", "spark")
@pytest.mark.parametrize(("n_trees", "depth"), [(500, 3), (100, 6)])
def test_boosted_forests_run_on_default_settings(engine, n_trees, depth):
    import xgboost

    rng = np.random.default_rng(0)
    X = np.where(rng.random((3000, 20)) < 0.05, np.nan, rng.normal(size=(3000, 20)))
    settings = {"max_depth": depth, "eta": 0.1, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(X, rng.normal(size=3000), nthread=1), n_trees)
    engine.assert_raw_is_right(tw.compile(booster), 100)


@only_on("postgres")
def test_deep_trees_add_nothing_to_the_cost_that_starts_the_jit(engine):
    features = [NumericFeature(f"x{n}", np.arange(40.0)) for n in range(8)]
    rng, costs = np.random.default_rng(0), []
    trees = [random_tree(rng, features, 7) for _ in range(40)]
    tables = [TreeTable(tree, (Channel(0),), rng.normal(size=(tree.n_leaves, 1))) for tree in trees]
    with engine.session() as session:
        session.create(f"CREATE TABLE data ({', '.join(f'x{n} float8' for n in range(8))})")
        for count in (10, 40):
            plan = session.fetch(f"EXPLAIN {tw.export_sql(model_of(features, tables[:count]), 'postgres')}")[1][0]
            costs.append(float(plan[0].partition("..")[2].split()[0]))
    assert costs[1] < 1.2 * costs[0]


@without_spark
def test_a_model_with_no_tables(engine):
    engine.assert_raw_is_right(model_of([NumericFeature("x")], []), 5)


@only_on("postgres")
def test_positions_that_each_fit_32_bits_may_add_up_past_them(engine, monkeypatch):
    features = [NumericFeature(f"x{n}", np.arange(bins - 2.0)) for n, bins in enumerate([2] * 8 + [8, 16])]

    def grid(*columns):
        axes = tuple(by_bin(features, column).axes[0] for column in columns)
        return GridTable(axes, (Channel(0),), np.arange(np.prod([a.size for a in axes]), dtype=float)[:, None])

    # The last cell of the fourth grid is at 2**31, and its two features come after the first bracket of the sum.
    word = [*[grid(*range(1, 8))] * 3, grid(8, 9), grid(0)]
    monkeypatch.setattr("tablewright.targets.sql.query.fast_layout", lambda *_: Layout([0.25], [word], []))
    model, columns = model_of(features, word), {feature.name: np.array([99.0]) for feature in features}
    assert engine.run(model, tw.export_sql(model, "postgres"), columns)["prediction"].tolist() == [4 * 127 + 1.25]


def test_points_and_reasons(engine):
    model = random_model(7, "logit", n_grids=4, n_trees=1, depth=2)
    columns = random_rows(model.features, 300)
    card = tw.scorecard(model, data=columns, integer=True, n_reasons=3)
    texts = [tw.export_sql(card, engine.name, outputs=["points", "reasons"])]
    if engine.name in ("sqlite", "postgres"):
        texts.append(tw.export_sql_tables(card, engine.name, outputs=["points", "reasons"]).query)
    for text in texts:
        found = engine.run(card, text, columns)
        assert found["points"].tolist() == card.points(columns).tolist()
        assert found["reasons"].tolist() == card.reasons(columns).tolist()
    if engine.name != "spark":
        with engine.session() as session:
            assert not len(session.fetch(tw.export_sql_check(card, engine.name, outputs=["points", "reasons"]))[1][0])


@without_spark
def test_ranking_breaks_ties_by_position_and_pads_with_null(engine):
    scores = np.array([[0, 0, 0], [1, 1, 1], [1, 2, 2], [-1, 3, 0], [3, 1, 3], [0.5, -2, 4]], float)
    codes = np.array([[0, 1, 2]] * 5 + [[3, 1, 2]], float)
    features = [NumericFeature("x", np.arange(4.0))]
    table = replace(by_bin(features, 0), channels=value_channels(6), values=np.hstack([scores, codes]))
    a, b, c, d = texts = ("it's", "back\\slash", "Zürich\n", "${x}")
    output = Output("reasons", TableSum(np.zeros(6), (table,)), (4,), tuple("1234"), ranking=Ranking(4, texts))
    with engine.session() as session:
        source = "(" + " UNION ALL ".join(f"SELECT {x} AS x" for x in ("NULL", -1, 0, 1, 2, 3)) + ")"
        query = QueryBuilder(model_of(features, []), DIALECTS[engine.name], [output], None).build(source, ["x"], "tw_")
        steps = ", ".join(f"{block.name} AS ({block.query})" for block in query.blocks)
        _, found = session.fetch(
            f"WITH {steps} SELECT {', '.join(query.results)} FROM tw_results ORDER BY COALESCE(_k1, -9)"
        )
    rows = [[text for text in row if text is not None] for row in zip(*found, strict=True)]
    assert rows == [[], [a, b, c], [b, c, a], [b], [a, c, b], [c, d]]


@pytest.mark.parametrize("scale", [2.0**-1074, 2.0**-60, 1.0, 2.0**900, 0.1, 0.0])
def test_long_lists_on_duckdb_keep_every_bit(scale):
    import duckdb

    rng, lists = np.random.default_rng(0), NamedLists(DIALECTS["duckdb"], "_cells", "DOUBLE")
    due = [rng.integers(1 - 2**53, 2**53, size) * scale for size in (1, 30_000, 5)] + [np.array([0.0, 3 * scale])]
    names = [lists.name_of(values) for values in due]
    query = f"SELECT {', '.join(names)} FROM ({lists.query()})"
    assert duckdb.sql(query).fetchall() == [tuple(values.tolist() for values in due)]
    assert ("units" in query) == (0 < scale < 0.1)


@pytest.mark.parametrize("name", ["duckdb", "postgres"])
def test_a_query_stays_quick_to_plan_at_some_cost_to_batches(name):
    rng, dialect = np.random.default_rng(0), DIALECTS[name]
    features = [NumericFeature(f"x{n}", np.arange(12.0)) for n in range(24)]
    axes = [by_bin(features, column).axes[0] for column in range(24)]
    tables = [GridTable(pair, (Channel(0),), rng.normal(size=(14 * 14, 1))) for pair in combinations(axes, 2)]
    sums = TableSum(np.zeros(1), tuple(tables))
    quick, unhurried = (
        estimate(features, fast_layout(features, sums, own, own.max_bytes, None), own).size
        for own in (dialect, replace(dialect, quick_bytes=np.inf))
    )
    assert quick <= dialect.quick_bytes < unhurried


def test_a_column_named_like_a_list_joins_none_to_the_source():
    features = [NumericFeature("n_cells", np.arange(30.0))]
    assert "AS src CROSS JOIN" not in tw.export_sql(model_of(features, [by_bin(features, 0)]))


def test_duckdb_keeps_the_order_of_rows_on_several_threads():
    import duckdb
    import pyarrow as pa

    features = [NumericFeature("x", np.arange(30.0))]
    model, rows = model_of(features, [by_bin(features, 0)]), pa.table({"x": np.arange(600_000) % 31.0})
    with duckdb.connect(config={"threads": 4}) as database:
        database.register("arrow", pa.Table.from_batches(rows.to_batches(10_000)))
        database.execute("CREATE TABLE stored AS FROM arrow")
        for source in ("arrow", "stored", *["stream"] * 8):  # a fault here shows in about half of the runs
            database.register("stream", pa.RecordBatchReader.from_batches(rows.schema, rows.to_batches(10_000)))
            found = database.execute(tw.export_sql(model, source=source)).fetchnumpy()["prediction"]
            assert_agree(found, model.predict(rows))
