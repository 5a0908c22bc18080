"""A model's tables as text."""

from tablewright_runtime.card import Card, Rounding
from tablewright_runtime.errors import listed
from tablewright_runtime.parts import ModelParts
from tablewright_runtime.record import Lowering, Record

_LARGEST_SHOWN = 10
_AVERAGED_SHARES = ("gini", "entropy", "log_loss")  # the objectives of forests, whose leaves hold probabilities


def summarise(model: ModelParts) -> str:
    lines = [
        f"{model.record.source}, {model.record.objective}: {len(model.features):,} features, "
        f"{len(model.tables):,} tables, {model.sums.cells:,} cells, {model.link} link"
    ]
    if parents := " and ".join(model.record.parents):
        lines.append(
            f"This is {'an approximation of' if model.record.approximates_parent else 'derived from'} model {parents}."
        )
    if model.record.note:
        lines.append(model.record.note)
    if model.record.lowering:
        lines += _budget_lines(model.record.lowering)
    elif budget := model.record.max_table_cells:
        most = max((table.cells for table in model.tables if len(table.features) > 1), default=0)
        use = f"the largest on several features has {most:,}" if most else "tables on one feature are exempt"
        lines.append(f"Budget of {budget:,} cells per table: {use}.")
    if sloped := sorted({column for _, column in model.sums.slopes}):
        lines.append(f"The cells also hold slopes, on {listed(model.features[column].name for column in sloped)}.")
    if rule := unknown_rule_line(model.record):
        lines.append(rule)
    if model.card:
        lines += ["", *card_lines(model.card)]
    cells_by_kind: dict[str, list[int]] = {}
    for table in sorted(model.tables, key=lambda table: (table.kind, len(table.features))):
        kind = "trees" if table.kind == "tree" else f"{len(table.features)}-way grids"
        cells_by_kind.setdefault(kind, []).append(table.cells)
    lines += ["", f"{'kind':<14}{'tables':>8}{'cells':>12}{'largest':>10}"]
    lines += [f"{kind:<14}{len(cells):>8,}{sum(cells):>12,}{max(cells):>10,}" for kind, cells in cells_by_kind.items()]
    largest = sorted(model.tables, key=lambda table: -table.cells)[:_LARGEST_SHOWN]
    lines += ["", "Largest tables:" if len(model.tables) > len(largest) else "Tables:"]
    for table in largest:
        names = " x ".join(table.features) if len(table.features) <= 4 else f"{len(table.features)} features"
        lines.append(f"{table.cells:>9,}  {table.kind}  {names}")
    return "\n".join(lines)


def unknown_rule_line(record: Record) -> str | None:
    """What becomes of inputs that training never saw, if the model has a rule for them."""
    if record.unknown is None:
        return None
    if record.unknown == "refuse":
        return "A blank, code or label that training never saw, or a number out of range, gets no result."
    how = "its feature's average" if record.unknown == "average" else "its feature's riskiest band"
    return f"A blank, code or label that training never saw scores as {how}, and a number out of range as its end band."


def prediction_meaning(model: ModelParts) -> str | None:
    """Which class a classifier's prediction is about, as one line for every export to carry."""
    classes, n_outputs = model.record.classes, model.sums.n_outputs
    if not classes and model.link != "softmax" and (model.link != "logit" or n_outputs > 1):
        return None
    is_probability = model.link in ("logit", "softmax") or model.record.objective in _AVERAGED_SHARES
    measure = "probability" if is_probability else "score"
    if n_outputs > 1:
        return f"The {measure} of each class, in the order {', '.join(map(repr, classes or range(n_outputs)))}"
    negative, positive = classes or (0, 1)
    if model.link == "step":
        return f"1 for class {positive!r}, and 0 for {negative!r}"
    return f"The {measure} of class {positive!r}, against {negative!r}"


def card_lines(card: Card) -> list[str]:
    """The scale, the rounding and the reasons of a scorecard, a sentence or two to a line."""
    scale = card.scale
    lines = [
        f"Bad class: {scale.bad_class!r}. Higher points are safer.",
        f"Scale: {scale.base_points:g} points at odds of {scale.base_odds:g} to 1, doubling every {scale.pdo:g}: "
        f"points = {scale.offset:.4f} - {scale.factor:.4f} * logit(P(bad)).",
    ]
    if scale.cutoff is not None:
        lines.append(f"Cut-off: {scale.cutoff:g} points or more is accepted.")
    if scale.grades:
        steps = (f"{name} below" if least is None else f"{name} from {least:g}" for name, least in scale.grades)
        lines.append(f"Grades, in points: {', '.join(steps)}.")
    if card.rounding:
        lines += _rounding_lines(card.rounding)
    if card.reasons:
        baseline = card.reasons.baseline
        rows = f"{baseline.rows:,} rows" if baseline.rows else "the reference"
        against = {
            "mean": f"mean points in {rows}",
            "cutoff": f"mean points in the {rows} at or up to {baseline.window or 0:g} points above the cut-off",
            "max": f"highest points in {rows}",
        }[baseline.kind]
        against += f", if it is {baseline.min_shortfall:g} points or more" if baseline.min_shortfall else ""
        lines.append(f"Reasons: up to {card.reasons.count} of {len(card.reasons.texts)}, by shortfall from {against}.")
    return lines


def _rounding_lines(rounding: Rounding) -> list[str]:
    lines = [f"Rounding: whole points are never more than {rounding.bound:.2f} from real ones."]
    if rounding.rows:
        drift = f"the largest drift is {rounding.largest_drift:.2f} and the mean {rounding.mean_drift:.2f}"
        lines.append(f"In {rounding.rows:,} rows, {drift}.")
    if rounding.newly_accepted is not None and rounding.newly_declined is not None:
        lines.append(
            f"Rounding flips {rounding.newly_accepted + rounding.newly_declined:,} decisions: "
            f"{rounding.newly_accepted:,} to accept and {rounding.newly_declined:,} to decline."
        )
    if rounding.lifted:
        lines.append(f"The whole points need not be monotone in {', '.join(rounding.lifted)}.")
    return lines


def _budget_lines(lowering: Lowering) -> list[str]:
    kept = lowering.trees - lowering.trees_in_grids
    effects = {
        "feature sets spread over several grids": lowering.groups_split,
        "trees kept out of grids": lowering.trees_over_budget,
        "trees cut into several tables": lowering.trees_split,
    }
    happened = "; ".join(f"{count:,} {effect}" for effect, count in effects.items() if count)
    return [
        f"Of {lowering.trees:,} trees, {lowering.trees_in_grids:,} became grids and {kept:,} stayed trees.",
        f"Budget of {lowering.max_table_cells:,} cells per table: {happened or 'everything fitted'}.",
    ]
