"""The form in which a target writes a model that must tell valid numbers from others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tablewright.algebra.common_bins import bins_in
from tablewright.algebra.rebinning import rebin
from tablewright_runtime.arrays import Floats
from tablewright_runtime.features import Feature
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import Output
from tablewright_runtime.tables import TableSum
from tablewright_runtime.unknowns import unknown_mask


def with_range_bins(model: Model, outputs: Sequence[Output]) -> Model:
    """The same model, hash and all, on bins that every sum of these outputs can share. It is not for saving.

    The count of unknowns needs a cut at each end of a valid range. Without that count, the model serves as it is.
    """
    if not any(output.name == "unknowns" or output.refusal for output in outputs):
        return model
    features = model.checked_features
    if [feature.n_bins for feature in features] == [feature.n_bins for feature in model.features]:
        return model

    def moved(sums: TableSum) -> TableSum:
        return rebin(sums, model.features, features)

    reference = model.reference and tuple(map(_shares, model.features, features, model.reference))
    if card := model.card:
        reasons = card.reasons and replace(card.reasons, shortfalls=moved(card.reasons.shortfalls))
        if reasons and reasons.deep:
            pairs = zip(model.features, features, strict=True)
            codes = {old.name: tuple(reasons.of_bins(old)[bins_in(new, old)].tolist()) for old, new in pairs}
            reasons = replace(reasons, codes=codes)
        card = replace(card, reasons=reasons, whole_points=card.whole_points and moved(card.whole_points))
    finer = replace(model, features=features, sums=moved(model.sums), reference=reference).with_card(card)
    vars(finer)["hash"] = model.hash
    return finer


def _shares(coarse: Feature, fine: Feature, shares: Floats) -> Floats:
    """The share of a bin that a range end divides goes wholly to its valid part."""
    origins = bins_in(fine, coarse)
    order = np.lexsort((unknown_mask(fine), origins))
    moved = np.zeros(fine.n_bins)
    moved[order[np.searchsorted(origins, np.arange(coarse.n_bins))]] = shares
    return moved
