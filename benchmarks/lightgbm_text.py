"""An ensemble as a LightGBM file, so that LightGBM, lleaves and tl2cgen score the very model that XGBoost grew."""

import numpy as np

from tablewright.algebra.ensemble import Ensemble
from tablewright_runtime.features import TextFeature
from tablewright_runtime.tables import TreeTable
from tablewright_runtime.trees import mask_of

_CATEGORICAL, _MISSING_LEFT, _MISSING_IS_NAN = 1, 2, 8


def lightgbm_text(ensemble: Ensemble) -> str:
    features = ensemble.features
    header = {
        "version": "v4",
        "num_class": 1,
        "num_tree_per_iteration": 1,
        "label_index": 0,
        "max_feature_idx": len(features) - 1,
        "objective": "regression",
        "feature_names": [feature.name for feature in features],
        "feature_infos": ["0:1" if isinstance(feature, TextFeature) else "[0:1]" for feature in features],
    }
    trees = [
        {"Tree": number} | _tree(member.table, ensemble, ensemble.intercept[0] * (number == 0))
        for number, member in enumerate(ensemble.members)
    ]
    blocks = [_block(tree) + "\n\n" for tree in trees]
    header["tree_sizes"] = [len(block) for block in blocks]
    return "tree\n" + _block(header) + "\n" + "".join(blocks) + "end of trees\n\npandas_categorical:null\n"


def _block(entries: dict) -> str:
    return "".join(f"{key}={' '.join(map(str, np.atleast_1d(value)))}\n" for key, value in entries.items())


def _tree(table: TreeTable, ensemble: Ensemble, offset: float) -> dict:
    tree = table.tree
    left, right = tree.left.copy(), tree.right.copy()
    thresholds, kinds, words, word_ends = [], [], [], [0]
    for split, column in enumerate(tree.column):
        feature = ensemble.features[column]
        goes_right = mask_of(tree.right_set(split), feature.n_bins)
        if isinstance(feature, TextFeature):
            if not goes_right[0]:  # LightGBM always sends a missing label right
                goes_right, left[split], right[split] = ~goes_right, right[split], left[split]
            listed = np.pad(~goes_right[1:-1], (0, -len(feature.labels) % 32))
            words += np.packbits(listed, bitorder="little").view(np.uint32).tolist()
            thresholds.append(len(word_ends) - 1), kinds.append(_CATEGORICAL), word_ends.append(len(words))
        else:
            cut = feature.cuts[np.argmax(goes_right[feature.first_interval + 1 :])]
            thresholds.append(float(np.nextafter(cut, -np.inf)))
            kinds.append(_MISSING_IS_NAN + _MISSING_LEFT * (not goes_right[0]))
    return {
        "num_leaves": tree.n_leaves,
        "num_cat": len(word_ends) - 1,
        "split_feature": tree.column,
        "split_gain": np.ones(tree.n_splits),
        "threshold": np.array(thresholds, object),
        "decision_type": kinds,
        "left_child": left,
        "right_child": right,
        "leaf_value": table.values[:, 0] + offset,
        **({"cat_boundaries": word_ends, "cat_threshold": words} if words else {}),
        "shrinkage": 1,
    }
