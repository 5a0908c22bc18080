"""`tablewright evaluate`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, echo

import tablewright as tw
from tablewright.cli.command import given, tell
from tablewright.cli.options import DataArgument, ModelArgument, Reading, Roles
from tablewright.cli.values import assignments, numbers
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import check_not_input

ALERT_EXIT_CODE = 4  # the lower ones are for errors


@dataclass(frozen=True)
class Questions:
    """The options of `tw.evaluate`, which `report` shares."""

    by: Annotated[str | None, Option(metavar="COLUMN", help="Dates or segments, each measured by itself.")] = None
    period: Annotated[str | None, Option(metavar="NAME", help="month (the default), quarter or year.")] = None
    baseline: Annotated[
        str | None, Option(metavar="MODEL|COLUMN", help="The champion: a model file, or its scores or premiums.")
    ] = None
    caps: Annotated[str | None, Option(metavar="X,Y", help="Limits on a price's change, such as 0.1,0.25.")] = None
    cutoff: Annotated[
        float | None, Option(metavar="X", help="A card's least points, or else the highest chance of bad.")
    ] = None
    approval_rate: Annotated[float | None, Option(metavar="X", help="Find the cut-off that approves this share.")] = (
        None
    )
    bad_rate: Annotated[float | None, Option(metavar="X", help="Find the cut-off with this bad rate of accepts.")] = (
        None
    )
    gain: Annotated[
        float | None, Option(metavar="X", help="What a good earns. With --loss, find the best cut-off.")
    ] = None
    loss: Annotated[float | None, Option(metavar="X", help="What a bad costs.")] = None
    bad_class: Annotated[str | None, Option(metavar="CLASS", help="By default 1, or else the rarer class.")] = None
    reference_group: Annotated[
        str | None, Option(metavar="LABEL", help="The group that others are compared with. By default, the largest.")
    ] = None
    threshold: Annotated[
        list[str] | None, Option(metavar="NAME=X", help="An alert's threshold, such as psi=0.25 or psi=off.")
    ] = None

    def options(self) -> dict[str, Any]:
        try:
            options: dict[str, Any] = asdict(self) | {"caps": self.caps and numbers(self.caps)}
        except ValueError:
            raise TablewrightError(f"--caps cannot take {self.caps!r}. Write it as --caps 0.1,0.25.") from None
        thresholds = assignments("--threshold", options.pop("threshold"), _threshold, "psi=0.25")
        return given(**options, thresholds=thresholds)


def evaluate(
    model_path: ModelArgument,
    data: DataArgument,
    *,
    roles: Roles,
    questions: Questions,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="PATH", help="A .json file, a .csv file of measures, or a folder of CSV files."
        ),
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="An HTML report that draws these figures.")] = None,
    reference: Annotated[
        Path | None, Option(metavar="DATA", help="Rows to measure drift against. By default, the model's reference.")
    ] = None,
    fail_on_alert: Annotated[bool, Option("--fail-on-alert", help="Exit with 4 if there is an alert.")] = False,
    reading: Reading,
) -> None:
    """Measure a model on rows, and raise alerts.

    Gives performance, drift, cut-offs, a comparison with a champion and the figures of groups, in bounded memory.
    """
    from tablewright.review.evaluation.result import saved_files

    outputs = [report, output, *(output / name for name in saved_files() if output)]
    check_not_input(outputs, [model_path, data, reference, questions.baseline])
    model = tw.load(model_path)
    columns: dict[str, Any] = {"sample_weight": roles.weight, "exposure": roles.exposure, "reference": reference}
    result = tw.evaluate(model, data, roles.target, **columns, **questions.options(), **reading.options())
    echo(result)
    if output:
        result.save(output)
    if report:
        tw.report(model, report, evaluation=result)
    for path in filter(None, (output, report)):
        tell(f"Wrote {path}.")
    raise Exit(ALERT_EXIT_CODE if fail_on_alert and result.alerts else 0)


def _threshold(text: str) -> float | None:
    return None if text.lower() in ("off", "none") else float(text)
