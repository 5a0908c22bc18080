"""Arguments and options that several commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tablewright.cli.command import given
from tablewright.cli.values import split_names

if TYPE_CHECKING:
    from tablewright.datafiles import LabelledRows
    from tablewright.datafiles.labelled import Described

_DATA_HELP = "A CSV, TSV, Parquet or xlsx file."

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A Tablewright model file.")]
DataArgument = Annotated[Path, Argument(metavar="DATA", help=_DATA_HELP)]
DataOption = Annotated[Path | None, Option("--data", metavar="DATA", help=_DATA_HELP)]
ModelOutput = Annotated[Path, Option("--output", "-o", metavar="FILE", dir_okay=False, help="The model file to write.")]
Outputs = Annotated[
    list[str] | None,
    Option(
        "--outputs",
        metavar="NAMES",
        help="Any of prediction (the default), raw, contributions, points, reasons, grade, unknowns.",
    ),
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="The weight of each row.")]
Exposure = Annotated[str | None, Option(metavar="COLUMN", help="The exposure of each row.")]
ReasonCodes = Annotated[
    Path | None, Option(metavar="FILE", help="A table with the columns feature, value, code and wording.")
]
Jobs = Annotated[int | None, Option("--n-jobs", "-j", metavar="N", help="Threads. By default, one for each core.")]


def output_names(values: list[str] | None) -> list[str]:
    from tablewright_runtime.outputs import DEFAULT_OUTPUTS

    return list(DEFAULT_OUTPUTS) if values is None else split_names(values)


@dataclass(frozen=True)
class Reading:
    """What a data file can leave open."""

    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The data's decimal mark, '.' or ',', where it does not show.")
    ] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The encoding of a text file, such as cp1252. By default, UTF-8.")
    ] = None
    missing: Annotated[
        list[str] | None, Option(metavar="WORD", help="What the data writes for missing, in place of NA and the like.")
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook that holds the data.")] = None

    def options(self) -> dict[str, Any]:
        return given(**asdict(self))


@dataclass(frozen=True)
class Roles:
    """The columns that are not features."""

    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None
    weight: Weight = None
    exposure: Annotated[str | None, Option(metavar="COLUMN", help="Exposure, for a model of a rate.")] = None

    def read(self, path: Path, reading: Reading, model: "Described | None" = None, **columns: Any) -> "LabelledRows":
        """Gives `.X`, and `.y`, `.sample_weight` and `.exposure`, which are None unless their option was set."""
        from tablewright.datafiles import read_labelled

        return read_labelled(
            path, self.target, model=model, weight=self.weight, exposure=self.exposure, **columns, **reading.options()
        )

    def arguments(self, path: Path | None, reading: Reading, model: "Described | None" = None) -> dict[str, Any]:
        """`data` and these columns, as the API names them. With no file it gets their names, and refuses them."""
        if path is None:
            return given(target=self.target, sample_weight=self.weight, exposure=self.exposure)
        rows = self.read(path, reading, model)
        return given(data=rows.X, target=rows.y, sample_weight=rows.sample_weight, exposure=rows.exposure)
