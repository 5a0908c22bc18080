"""One offline HTML file of evidence about a model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tablewright.algebra.derivation import as_model
from tablewright.display.templating import render
from tablewright.review.plotting.outlook import Outlook
from tablewright.review.reporting.effects import Effects
from tablewright.review.reporting.page import counted
from tablewright.review.reporting.performance import performance_section
from tablewright.review.reporting.points import scorecard_section
from tablewright.review.reporting.populations import populations_of
from tablewright.review.reporting.provenance import (
    constraints_section,
    model_section,
    settings_section,
    verification_section,
)
from tablewright.review.reporting.slopes import directrs_section
from tablewright.review.reporting.stability import stability_section
from tablewright.verification import Verification
from tablewright_runtime.files import PathLike, write_atomically
from tablewright_runtime.record import FEWEST_ROWS

if TYPE_CHECKING:
    from tablewright.directrs.estimator import DirectRS


def report(
    model: Any,
    path: PathLike,
    data: Any = None,
    target: Any = None,
    *,
    exposure: Any = None,
    sample_weight: Any = None,
    validation: Any = None,
    held_out: Any = None,
    verifications: Verification | Sequence[Verification] = (),
    directrs: "DirectRS | None" = None,
    title: str | None = None,
) -> None:
    """Writes the report. It shows no single row, and marks each figure with the rows that it comes from.

    Args:
        model: A model, a fitted estimator of ours or DirectRS, or the path of a model file.
        path: The HTML file to write.
        data: Any rows. They are marked as training rows, or else as not known to be held out.
        target: A value for each row of `data`, or the name of one of its columns.
        exposure: Likewise.
        sample_weight: Likewise.
        validation: Rows that helped to choose the model, as `(X, y)`, which may go on with weights and an exposure.
        held_out: Rows that had no part in making the model, in the same form.
        verifications: Results of `verify` for this model.
        directrs: The fitted DirectRS that made the model, for its analyses.
        title: The heading.
    """
    if directrs is None and hasattr(model, "get_global_stretch_analysis"):
        directrs = model
    model = as_model(model)
    verifications = [verifications] if isinstance(verifications, Verification) else list(verifications)
    verification = verification_section(model, verifications)
    populations = populations_of(model, (data, target, sample_weight, exposure), validation, held_out)
    judged = [population for population in populations if population.has_target]
    reference = next((own for own in populations if own.is_reference or model.reference is None), None)
    outlook = Outlook(model, reference.sample if reference else None)
    effects = Effects(model, outlook, reference, judged[-1] if judged else None)
    sections = [
        model_section(model, populations),
        performance_section(judged),
        scorecard_section(model, populations),
        stability_section(model, populations, reference),
        constraints_section(model),
        verification,
        effects.importance_section(),
        effects.features_section(),
        effects.interactions_section(),
        directrs_section(outlook, directrs),
        settings_section(model),
    ]
    sizes = {"feature": len(model.features), "table": len(model.tables), "cell": model.sums.cells}
    page = render(
        "report/report.html.jinja",
        title=title or "Model report",
        subtitle=", ".join(counted(count, noun) for noun, count in sizes.items()),
        model_hash=model.hash,
        sections=[section for section in sections if section],
        fewest_rows=FEWEST_ROWS,
    )
    write_atomically(path, page)
