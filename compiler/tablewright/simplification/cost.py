"""What a simpler model loses against its parent, as entries of its record."""

import numpy as np

from tablewright.data.label_order import recoded
from tablewright.data.objectives import has_known_loss, objective_of
from tablewright.data.samples import Sample
from tablewright.fitting.totals import raw_scores
from tablewright_runtime.arrays import Floats
from tablewright_runtime.links import INVERSE_LINKS
from tablewright_runtime.model import Model
from tablewright_runtime.record import ClassLabel


def cost_of(parent: Model, simple: Model, rows: Sample, has_target: bool, stated: bool) -> dict[str, ClassLabel]:
    """`stated` rows are the user's held-out ones. Others were only kept from the refit: the parent may know them."""
    before = raw_scores(parent, rows.rows)
    after = raw_scores(simple, recoded(parent.features, simple.features, rows.rows))

    def mean(by_row: Floats) -> Floats:
        return np.asarray(np.average(by_row, axis=0, weights=rows.amounts))

    gaps = np.abs(INVERSE_LINKS[parent.link](after) - INVERSE_LINKS[parent.link](before)).max(axis=1)
    variance = float(mean((before - mean(before)) ** 2).sum())
    kept = 1 - float(mean((after - before) ** 2).sum()) / variance if variance else 1.0
    figures = {"held_out_rows": len(rows), "r_squared": kept, "mean_prediction_change": float(mean(gaps))}
    which = "held-out rows" if stated else "rows held out from the refit"
    text = (
        f"On {len(rows):,} {which}, its raw score has an R squared of {kept:.4f} against the parent's, "
        f"and a prediction moves by {mean(gaps):.3g} on average."
    )
    if has_target:
        old, new = _loss(parent, rows, before), _loss(parent, rows, after)
        figures |= {"parent_loss": old, "loss": new}
        name = objective_of(parent).loss_name if has_known_loss(parent) else "mean squared error"
        text += f" The {name} goes from {old:.5g} to {new:.5g}{f' ({new / old - 1:+.2%})' if old else ''}."
        if not stated:
            text += " If the parent was trained on those rows, that overstates the cost."
    return {f"simplify_{name}": figure for name, figure in figures.items()} | {"approximation_cost": text}


def _loss(model: Model, rows: Sample, raw: Floats) -> float:
    if has_known_loss(model):
        return objective_of(model).mean_loss(rows.y, raw, rows.weights, rows.exposure)
    targets = rows.y[:, None] if raw.shape[1] == 1 else rows.y[:, None] == np.arange(raw.shape[1])
    return float(np.average(((INVERSE_LINKS[model.link](raw) - targets) ** 2).sum(axis=1), weights=rows.weights))
