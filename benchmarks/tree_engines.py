"""YDF and oneDAL, each holding another library's trees."""

import json
from collections.abc import Callable
from copy import deepcopy

import daal4py
import numpy as np
import pandas as pd
import treelite
import xgboost
import ydf


def onedal_predictor(source) -> Callable[[np.ndarray], np.ndarray]:
    """Takes a row-major float32 matrix."""
    daal4py.daalinit(1)
    readable = source if isinstance(source, xgboost.Booster) else treelite.sklearn.import_model(_strict(source))
    return daal4py.mb.convert_model(readable).predict


def _strict(forest):
    """oneDAL tests `x < threshold` in float32 where scikit-learn tests `<=`, so it gets the next float32 above."""
    forest = deepcopy(forest)
    for thresholds in (tree.tree_.threshold for tree in forest):
        nearest = thresholds.astype(np.float32)
        thresholds[:] = np.where(nearest > thresholds, nearest, np.nextafter(nearest, np.inf))
    return forest


def ydf_predictor(booster: xgboost.Booster, X: pd.DataFrame) -> Callable[[dict[str, np.ndarray]], np.ndarray]:
    """Takes float32 columns with no blanks. YDF cannot import the trees, so they are planted in a model of its own."""
    ydf.verbose(0)
    learner = ydf.GradientBoostedTreesLearner("y", ydf.Task.REGRESSION, num_trees=1, validation_ratio=0.0)
    model = learner.train(X.assign(y=X.index))
    model.remove_tree(0)
    columns = {column.name: (number, column.numerical.mean) for number, column in enumerate(model.data_spec().columns)}

    def planted(node: dict):
        if "leaf" in node:
            return ydf.tree.Leaf(ydf.tree.RegressionValue(value=node["leaf"], num_examples=1))
        (number, mean), threshold = columns[node["split"]], float(np.float32(node["split_condition"]))
        # Its fastest engine needs blanks to go the way of the mean.
        test = ydf.tree.NumericalHigherThanCondition(mean >= threshold, score=0, attribute=number, threshold=threshold)
        below, above = map(planted, node["children"])
        return ydf.tree.NonLeaf(condition=test, pos_child=above, neg_child=below)

    for tree in booster.get_dump(dump_format="json"):
        model.add_tree(ydf.tree.Tree(planted(json.loads(tree))))
    model.set_initial_predictions(
        json.loads(json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"])
    )
    return lambda rows: model.predict(rows, num_threads=1)
