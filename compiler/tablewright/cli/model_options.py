"""Options of the commands that make a model, whether by training or from another library's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

import tablewright as tw
from tablewright.cli.command import given
from tablewright.cli.printing import band_lines
from tablewright.cli.values import assignments, groups
from tablewright_runtime.errors import TablewrightError, listed

if TYPE_CHECKING:
    from tablewright.datafiles import LabelledRows
    from tablewright.directrs.estimator import DirectRS
    from tablewright_runtime.model import Model


@dataclass(frozen=True)
class Selection:
    """Which columns are features, and of what type."""

    feature: Annotated[list[str] | None, Option(metavar="COLUMN", help="Use only the columns so named.")] = None
    drop: Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave this column out.")] = None
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Use it, though it looks like an id.")] = None
    text: Annotated[list[str] | None, Option(metavar="COLUMN", help="Read this column as labels.")] = None
    numeric: Annotated[list[str] | None, Option(metavar="COLUMN", help="Read this column as numbers.")] = None

    def options(self) -> dict[str, Any]:
        return given(features=self.feature, drop=self.drop, keep=self.keep, text=self.text, numeric=self.numeric)


@dataclass(frozen=True)
class Constraints:
    monotone: Annotated[
        list[str] | None,
        Option("--monotone", "--monotone-constraints", metavar="COLUMN=SIGN", help="1 for rising, -1 for falling."),
    ] = None
    interaction_constraints: Annotated[
        list[str] | None, Option(metavar="A,B", help="A group. No table mixes two groups; other features join any.")
    ] = None
    allowed_interactions: Annotated[
        list[str] | None, Option(metavar="A,B", help="A set that may interact. Other features stand alone.")
    ] = None
    max_table_cells: Annotated[int | None, Option(metavar="N", help="The hard limit on the size of a table.")] = None

    def options(self) -> dict[str, Any]:
        return given(
            monotone_constraints=assignments("--monotone", self.monotone, int, "income=-1"),
            interaction_constraints=groups(self.interaction_constraints),
            allowed_interactions=groups(self.allowed_interactions),
            max_table_cells=self.max_table_cells,
        )


@dataclass(frozen=True)
class Unknowns:
    """Inputs that training never saw."""

    unknown: Annotated[
        str | None, Option(metavar="RULE", help="For inputs that training never saw: average, worst or refuse.")
    ] = None
    valid_range: Annotated[
        list[str] | None,
        Option("--valid-range", "--valid-ranges", metavar="COLUMN=LOW,HIGH", help="Leave an end empty for no limit."),
    ] = None

    def options(self) -> dict[str, Any]:
        def ends(text: str) -> tuple[float | None, ...]:
            return tuple(float(end) if end.strip() else None for end in text.split(","))

        return given(
            unknown=self.unknown, valid_ranges=assignments("--valid-range", self.valid_range, ends, "age=17,99")
        )


@dataclass(frozen=True)
class Refining:
    directrs: Annotated[bool, Option("--directrs", help="Refine the trees with slopes.")] = False
    slopes: Annotated[str | None, Option(metavar="MODE", help="For --directrs: path, all or global.")] = None
    ridge_alpha: Annotated[float | None, Option(metavar="X", help="For --directrs: the penalty.")] = None

    def __post_init__(self) -> None:
        if not self.directrs and given(slopes=self.slopes, ridge_alpha=self.ridge_alpha):
            raise TablewrightError("--slopes and --ridge-alpha are settings of DirectRS. Add --directrs.")

    def refine(self, base: Any, rows: "LabelledRows", validation: "LabelledRows | None", **options: Any) -> "DirectRS":
        refiner: DirectRS = tw.DirectRS(base, **given(slopes=self.slopes, ridge_alpha=self.ridge_alpha), **options)
        checking = {}
        if validation is not None:
            checking = {"X_val": validation.X, "y_val": validation.y}
            checking |= {"sample_weight_val": validation.sample_weight, "exposure_val": validation.exposure}
        refiner.fit(
            rows.X, rows.y, sample_weight=rows.sample_weight, exposure=rows.exposure, groups=rows.groups, **checking
        )
        if refiner.step_:  # a step of 0 comes as a warning
            echo(refiner.summary())
        return refiner


def describe(model: "Model", rows: "LabelledRows | None" = None) -> None:
    """A card or a plan is shown whole, beside the rows that it was fitted on."""
    if len(classes := model.record.classes) == 2 and model.sums.n_outputs == 1:
        echo(f"Positive class: {classes[1]!r}. The prediction is its probability, against {classes[0]!r}.")
    elif classes:
        echo(f"Classes: {listed(classes, 30)}.")
    if rows and model.record.filed and model.tables and not model.sums.slopes:
        from tablewright_runtime.summary import card_lines

        table = tw.bands(model, rows.X, rows.y, rows.exposure, sample_weight=rows.sample_weight)
        echo("\n".join([*(card_lines(model.card) if model.card else ()), "", band_lines(model, table), ""]))
    else:
        echo(f"\n{model.summary()}\n")
