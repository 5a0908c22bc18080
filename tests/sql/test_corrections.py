"""Sums that are written as a typical row's value plus guarded corrections."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from sql_engines_under_test import Engine, only_on
from synthetic_models import assert_agree, random_model, random_rows, random_tree
from tablewright.targets.sql import DIALECTS
from tablewright.targets.sql.likely_rows import guessed_shares
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.tables import Channel, TableSum, TreeTable
from tablewright_runtime.trees import Tree

pytestmark = pytest.mark.usefixtures("fast_style")

where_they_pay = only_on("sqlite", "postgres", "mysql")


def with_corrections(model, name, **options):
    """The export on an engine where nothing else is as cheap."""
    costs = DIALECTS[name].costs._replace(guard=0, branch=1e6, lookup=1e6, plan_branch=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(DIALECTS, name, replace(DIALECTS[name], costs=costs))
        patch.setattr("tablewright.targets.sql.layout._FEWEST_CORRECTED_TABLES", 1)
        text = tw.export_sql(model, name, **options)
    assert "corrections" in text
    return text


def model_of(features, trees, scale=1.0):
    rng = np.random.default_rng(0)
    tables = (TreeTable(tree, (Channel(0),), scale * rng.normal(size=(tree.n_leaves, 1))) for tree in trees)
    return replace(random_model(0), features=tuple(features), sums=TableSum(np.zeros(1), tuple(tables)), reference=None)


@given(st.integers(0, 10**6), st.integers(1, 2), st.booleans(), st.booleans())
def test_random_models(tmp_path_factory, seed, n_outputs, slopes, has_reference):
    model = random_model(seed, n_outputs=n_outputs, slopes=slopes, n_trees=12, depth=1 + seed % 4)
    model = model if has_reference else replace(model, reference=None)
    engine, columns = Engine("sqlite", None, tmp_path_factory.mktemp("sql")), random_rows(model.features, 100)
    found = engine.run(model, with_corrections(model, "sqlite", outputs="raw"), columns)
    assert_agree(found["raw"], model.predict_raw(columns))


@where_they_pay
@pytest.mark.parametrize("form", ["select", "view"])
def test_labels_codes_slopes_and_contributions(engine, form):
    model = random_model(1, "softmax", 3, slopes=True, n_grids=8, n_trees=30, depth=3)
    outputs = ["prediction", "contributions"]
    engine.assert_verifies(model, with_corrections(model, engine.name, outputs=outputs, form=form))


@where_they_pay
@pytest.mark.parametrize("scale", [1e-200, 1e9])
def test_sums_have_the_same_bits_as_the_runtime(engine, scale):
    rng = np.random.default_rng(0)
    features = [NumericFeature(f"x{n}", np.arange(40.0)) for n in range(8)]
    model = model_of(features, [random_tree(rng, features, 4) for _ in range(150)], scale)
    columns = random_rows(features, 300)
    found = engine.run(model, with_corrections(model, engine.name, outputs="raw"), columns)
    assert found["raw"].tolist() == model.predict_raw(columns).tolist()


@where_they_pay
def test_long_chains_of_guards_stay_within_the_parser(engine):
    rng = np.random.default_rng(0)
    features = [NumericFeature(f"x{n}", np.arange(400.0)) for n in range(4)]

    def path(bounds):
        return Tree.of(range(4), [~0, ~1, ~2, ~3], [1, 2, 3, ~4], [(bound,) for bound in bounds])

    # Long chains on each feature in turn, behind the innermost guards of the features before it.
    bounds = [[401] * n + [bound] + [9] * (3 - n) for n in range(4) for bound in range(10, 400, 3)]
    model = model_of(features, map(path, bounds + rng.integers(3, 400, (300, 4)).tolist()), 0.01)
    model = replace(model, reference=tuple(np.r_[0, 0.6, np.full(400, 0.001)] for _ in features))
    engine.assert_verifies(model, with_corrections(model, engine.name, form="view"))
    with engine.session() as session:
        assert not len(session.fetch(tw.export_sql_check(model, engine.name))[1][0])


@only_on("postgres")
def test_postgres_neither_counts_nor_compiles_rare_corrections(engine):
    rng = np.random.default_rng(0)
    features = [NumericFeature(f"x{n}", np.arange(40.0)) for n in range(8)]
    model = model_of(features, [random_tree(rng, features, 3) for _ in range(150)])
    with engine.session() as session:
        session.create(f"CREATE TABLE data ({', '.join(f'x{n} float8' for n in range(8))})")
        plan = "\n".join(session.fetch(f"EXPLAIN VERBOSE {with_corrections(model, 'postgres')}")[1][0])
    # With no subplan of its own, the row of VALUES would be set up again for each row that is scored.
    assert "SubPlan" in plan.partition("Values Scan")[2]


def test_rows_are_guessed_to_lie_where_leaves_are_small():
    features = [NumericFeature("x", np.arange(9.0))]
    stumps = [(bound, [0.01, 1.0] if bound > 3 else [1.0, 0.01]) for bound in range(2, 11)]
    tables = [TreeTable(Tree.of([0], [~0], [~1], [(b,)]), (Channel(0),), np.array([v]).T) for b, v in stumps]
    (shares,) = guessed_shares(features, tables)
    assert shares.argmax() == 3
    assert shares.sum() == pytest.approx(1)
