"""One offline HTML file of evidence about a model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tablewright.algebra.derivation import as_model
from tablewright.display.templating import render
from tablewright.review.evaluation import Evaluation
from tablewright.review.plotting.outlook import Outlook
from tablewright.review.reporting.champion import baseline_section
from tablewright.review.reporting.decisions import cutoff_section, fairness_section, scorecard_section
from tablewright.review.reporting.deployed import deployed_section, listed_filing
from tablewright.review.reporting.effects import Effects
from tablewright.review.reporting.overview import overview_of
from tablewright.review.reporting.page import counted
from tablewright.review.reporting.performance import groups_section, performance_section
from tablewright.review.reporting.populations import Role, populations_of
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
    evaluation: Evaluation | None = None,
    verifications: Verification | Sequence[Verification] = (),
    directrs: "DirectRS | None" = None,
    title: str | None = None,
    **options: Any,
) -> None:
    """Writes the report. It shows no single row, and marks each figure with the rows that it comes from.

    Args:
        model: A model, a fitted estimator of ours or DirectRS, or the path of a model file.
        path: The HTML file to write.
        data: Any rows, or a data file. They are marked as training rows, or else as not known to be held out.
        target: A value for each row of `data`, or the name of one of its columns.
        exposure: Likewise.
        sample_weight: Likewise.
        validation: Rows that helped to choose the model, as `(X, y)`, which may go on with weights and an exposure.
        held_out: Rows that had no part in making the model, in the same form.
        evaluation: A result of `evaluate` for this model, such as one on Spark, to draw as the last set of rows.
        verifications: Results of `verify` for this model.
        directrs: The fitted DirectRS that made the model, for its analyses.
        title: The heading.
        options: Those of `evaluate`, such as `by` and `baseline`, for the last set of rows that is passed.
    """
    if directrs is None and hasattr(model, "get_global_stretch_analysis"):
        directrs = model
    model = as_model(model)
    verifications = [verifications] if isinstance(verifications, Verification) else list(verifications)
    verification = verification_section(model, verifications)
    given: dict[Role, Any] = {"unknown": (data, target, sample_weight, exposure), "validation": validation}
    populations = populations_of(model, given | {"held_out": held_out}, evaluation, options)
    judged = [population for population in populations if population.has_target]
    reference = next((population for population in populations if population.is_reference), None)
    asked = [population for population in populations if population.role != "cross_validated"]
    last = populations[-1] if populations else None
    # Cross-validation knows nothing of `by` and `baseline`.
    last = asked[-1] if asked and (asked[-1].figures.context.by or asked[-1].figures.context.baseline) else last
    # Reference rows cannot drift, though their periods can differ.
    moved = next((rows for rows in asked[-1:] if not rows.is_reference or rows.figures.context.by_period), None)
    outlook = Outlook(model, reference.sample, reference.fitted) if reference else Outlook(model)
    effects = Effects(model, outlook, reference, judged[-1] if judged else None)
    filing = listed_filing(model)
    sections = [
        deployed_section(model, filing, outlook, reference),
        performance_section(judged),
        groups_section(last),
        baseline_section(last),
        cutoff_section(last),
        scorecard_section(model, last),
        fairness_section(last),
        stability_section(moved),
        constraints_section(model),
        verification,
        effects.importance_section(),
        effects.features_section(),
        effects.interactions_section(),
        directrs_section(outlook, directrs),
        model_section(model, populations),
        settings_section(model),
    ]
    shown = [section for section in sections if section]
    sizes = {"feature": len(model.features), "table": len(model.tables), "cell": model.sums.cells}
    if filing:  # a stored cell may be listed as several rows, and the reader counts those
        sizes = {"feature": len(model.features), "table": len(filing.tables), "row": sum(map(len, filing.tables))}
    page = render(
        "report/report.html.jinja",
        title=title or "Model report",
        subtitle=", ".join(counted(count, noun) for noun, count in sizes.items()),
        model_hash=model.hash,
        overview=overview_of(populations, moved, shown),
        sections=shown,
        fewest_rows=FEWEST_ROWS,
    )
    write_atomically(path, page)
