"""Which constraints an imported ensemble is known to keep. Each is checked on the trees before it is recorded."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tablewright.algebra.ensemble import Ensemble
from tablewright.data.constraints import resolve_constraints
from tablewright.importers.inputs import Input
from tablewright.importers.source import Source
from tablewright.monotone import check_sum
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature


def with_constraints(
    ensemble: Ensemble, stated: dict[str, Any], source: Source | None = None, inputs: Sequence[Input] = ()
) -> Ensemble:
    """One that the user states must hold. One that the library was asked for is recorded if so, else reported."""
    features, multiclass = ensemble.features, len(ensemble.record.classes) > 2
    known = resolve_constraints(features, max_interaction_order=max(2, len(features)), multiclass=multiclass, **stated)
    if mixed := known.forbidden_mix(ensemble.sums.tables):
        raise TablewrightError(
            f"A path of the model mixes {mixed}, against the stated constraints. Correct them, or leave them out."
        )
    broken = []
    if known.allowed is None and source and source.interaction_sets is not None:
        sets = (
            frozenset(inputs[at].column for at in positions if 0 <= at < len(inputs))
            for positions in source.interaction_sets
        )
        asked = replace(known, allowed=tuple(dict.fromkeys(columns for columns in sets if len(columns) > 1)))
        if mixed := asked.forbidden_mix(ensemble.sums.tables):
            broken.append(f"The source breaks its interaction constraints: a path mixes {mixed}.")
        else:
            known = asked

    monotone = dict(known.monotone)
    for column, direction in known.monotone.items():
        if not (verdict := check_sum(features, ensemble.sums, column, direction)).proved:
            raise TablewrightError(f"{verdict} Take {verdict.feature!r} out of monotone_constraints.")
    for source_input, direction in zip(inputs, () if multiclass or not source else source.monotone, strict=False):
        feature = features[source_input.column]
        open_question = direction in (-1, 1) and source_input.column not in monotone
        has_order = isinstance(feature, NumericFeature) and not feature.nominal
        if open_question and has_order:
            if (verdict := check_sum(features, ensemble.sums, source_input.column, direction)).proved:
                monotone[source_input.column] = direction
            elif verdict.status == "broken":
                broken.append(f"The source breaks its monotone constraint on {feature.name!r}. {verdict}")
    record = ensemble.record.replace(**replace(known, monotone=monotone).for_record())
    if broken:
        report = " ".join(broken)
        record = record.replace(settings=record.settings | {"broken_constraints": report})
        warnings.warn(f"{report} The tables score as the source does, so they break it too.", stacklevel=1)
    return replace(ensemble, record=record)
