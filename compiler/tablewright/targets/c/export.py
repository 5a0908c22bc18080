"""Writes the two files."""

from collections.abc import Sequence
from hashlib import sha256
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from tablewright.display.templating import render
from tablewright.targets.c.interface import LAYOUTS, call_of, fields_of
from tablewright.targets.c.programs import STACK_KB, deep_arrays, deep_stack_bytes, program_of
from tablewright.targets.c.spelling import Array, Texts, array, check_prefix, comment, string_literal
from tablewright.targets.manifest import Manifest, prepared
from tablewright_runtime.arrays import struct, structs
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, TextFeature
from tablewright_runtime.files import PathLike, write_together
from tablewright_runtime.layout.block_plan import BINNED_ROWS, BLOCK_ROWS, FEWEST_BLOCK_ROWS, STAGE_LOOKUPS, WALK_STEPS
from tablewright_runtime.layout.row_plan import TREES_AT_ONCE
from tablewright_runtime.layout.search_trees import UNPACKING_ORDER
from tablewright_runtime.layout.sliced_tables import ZIPPING_ORDER
from tablewright_runtime.links import EXP_LIMIT
from tablewright_runtime.outputs import DEFAULT_OUTPUTS, with_refusal
from tablewright_runtime.summary import prediction_meaning


def export_c(
    model: Any,
    folder: PathLike,
    prefix: str = "model",
    *,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
    stack_kb: int = STACK_KB,
) -> Path:
    """Writes PREFIX.h and PREFIX.c into the folder, and returns the path of the source.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        folder: Where to write.
        prefix: Of the files, and of every name in them.
        outputs: The results to give: "prediction", "raw", "contributions", "unknowns", and a card's "points", "grade"
            and "reasons".
        exposure: With a name here, the prediction has further calls that multiply it by an exposure.
        stack_kb: The stack that a batch may take as scratch space. With hundreds of features, more is quicker.
    """
    check_prefix(prefix)
    if not isinstance(stack_kb, Integral) or stack_kb < 1:
        raise TablewrightError(f"stack_kb={stack_kb!r} is not a size. Give whole kilobytes, such as 1024.")
    model, chosen = prepared(model, outputs, exposure, deep=True)
    manifest = Manifest.of("c", model, chosen, exposure, prefix=prefix)
    for_texts = {output.sums for output in chosen if output.is_text}
    programs = {
        sums: program_of(f"sum{number}", model.scorer(sums), sums in for_texts, 1024 * int(stack_kb))
        for number, sums in enumerate(dict.fromkeys(output.sums for output in with_refusal(chosen)))
    }
    texts = Texts()
    scorer = model.scorer(chosen[0].sums)
    shared = {part: array(values) for part, values in scorer.binning._asdict().items()}
    search_trees = scorer.search_trees._asdict() if any(program.words for program in programs.values()) else {}
    shared |= {"feature_names": array(texts.add(model.feature_names))} | _label_arrays(model.features, texts)
    shared |= {f"{o.name}_texts": array(texts.add(o.texts)) for o in chosen if o.is_text}
    shared |= {f"{o.name}_cuts": array(np.array(o.grading.cuts)) for o in chosen if o.grading}
    for output in chosen:
        shared |= deep_arrays(output)
    holes = {
        "prefix": prefix,
        "macro": prefix.upper(),
        "manifest": manifest,
        "build": sha256(f"{manifest.line()} {stack_kb}".encode()).hexdigest()[:8],  # ties the header to this source
        "meaning": comment(prediction_meaning(model) or ""),
        "classes": [string_literal(str(label)) for label in model.record.classes],
        "binary": model.sums.n_outputs == 1,
        "fields": fields_of(model.features),
        "outputs": [(output, call_of(output, prefix, exposure), programs[output.sums]) for output in chosen],
        "refusal": next((programs[output.refusal.sums] for output in chosen if output.refusal), None),
        "programs": list(programs.values()),
        "arrays": shared | {"texts": texts.array()},
        "search_arrays": {f"search_{part}": array(values) for part, values in search_trees.items()},
        "orders": {"unpacking": UNPACKING_ORDER, "zipping": ZIPPING_ORDER},
        "layouts": LAYOUTS,
        "stack_bytes": max(program.stack_bytes for program in programs.values()) + max(map(deep_stack_bytes, chosen)),
        "limits": {
            "exp": EXP_LIMIT,
            "fewest_rows": FEWEST_BLOCK_ROWS,
            "stage": STAGE_LOOKUPS,
            "trees": TREES_AT_ONCE,
            "block_rows": BLOCK_ROWS,
            "binned_rows": BINNED_ROWS,
            "walk_steps": WALK_STEPS,
        },
    }
    source_path = Path(folder) / f"{prefix}.c"
    source, header = render("c/source.c.jinja", **holes), render("c/header.h.jinja", **holes)
    write_together({source_path: source, source_path.with_suffix(".h"): header})
    return source_path


def _label_arrays(features: Sequence[Feature], texts: Texts) -> dict[str, Array]:
    """Each feature's labels and aliases in the order of strcmp, as (start in the texts, bin)."""
    starts, rows = [0], [np.empty((0, 2), np.uint32)]
    for feature in features:
        if isinstance(feature, TextFeature):
            known = sorted([*feature.labels, *(alias for alias, _ in feature.aliases)])
            bins = feature.bin(np.array([feature.codes[text] for text in known]))
            rows.append(np.stack([texts.add(known), bins], axis=1).astype(np.uint32))
        starts.append(starts[-1] + (len(rows[-1]) if isinstance(feature, TextFeature) else 0))
    return {
        "takes_labels": array(np.array([isinstance(feature, TextFeature) for feature in features], np.uint8)),
        "first_label": array(np.array(starts, np.uint32)),
        "labels": array(structs(np.concatenate(rows), struct("text bin"))),
    }
