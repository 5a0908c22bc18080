"""Rating tables as CSV files."""

import csv
import io
import math
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from tablewright.algebra.valid_ranges import ranges_of
from tablewright.rating.plan import Plan
from tablewright_runtime.card import Scale
from tablewright_runtime.errors import TablewrightError, listed
from tablewright_runtime.features import Feature, NumericFeature
from tablewright_runtime.files import PathLike, write_together
from tablewright_runtime.summary import prediction_meaning

_MOST_ROWS = 2_000_000
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?\Z)(\s*[-+=@]|[\t\r'])")


def export_csv(
    model: Any,
    folder: PathLike,
    data: Any = None,
    target: Any = None,
    exposure: Any = None,
    *,
    sample_weight: Any = None,
) -> list[Path]:
    """Writes a file for each rating table, and `tables.csv`, which lists them and holds the base rate.

    A classifier also gets `prediction.csv`, which names its class, a scorecard `points.csv` and `scale.csv`, and a
    model that refuses unknown inputs `valid_ranges.csv`. `spellings.csv` holds any other ways to write an input.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        folder: Where to write.
        data: Rows. With them, each band shows its exposure and expected total, and with a target its actual one.
        target: A value for each row of `data`, or the name of one of its columns.
        exposure: Likewise.
        sample_weight: Likewise.
    """
    plan = Plan.of(model, data, target, sample_weight, exposure, exact=True, most_rows=_MOST_ROWS)
    heading, files = "Relativity" if plan.units.multiply else "Value", {}
    index: list[list[Any]] = [["Table", "File", heading], [plan.units.base, "", plan.base]]
    for number, table in enumerate(plan.tables, 1):
        names, columns = table.names, plan.experience(table) | plan.limits(table)
        name = f"{number:02}_" + re.sub(r"[^A-Za-z0-9]+", "_", "_x_".join(names))[:80] + ".csv"
        rows = zip(table.cells(), *(column.tolist() for column in columns.values()), plan.selected(table), strict=True)
        files[name] = csv_text([[*table.headers, *columns, heading], *([*cells, *numbers] for cells, *numbers in rows)])
        index.append([" x ".join(names), name, ""])
    if (meaning := prediction_meaning(plan.model)) or plan.model.link not in ("identity", "log"):
        classes = plan.model.record.classes
        titles = ("Prediction", "Link", *("First class", "Second class")[: len(classes)])
        files["prediction.csv"] = csv_text([titles, (meaning, plan.model.link, *map(str, classes))])
    if plan.filing.slopes:
        files["slopes.csv"] = csv_text(plan.slopes())
    if plan.model.card:
        files["points.csv"] = csv_text([("Table", "Band", "Points"), *plan.points()])
        files["scale.csv"] = csv_text(_scale_rows(plan.model.card.scale))
    if plan.model.record.unknown == "refuse":
        ranges = [(name, *ends) for name, ends in ranges_of(plan.model.features).items()]
        files["valid_ranges.csv"] = csv_text([("Feature", "Least", "Greatest"), *ranges])
    if spellings := list(_spellings(plan.model.features)):
        files["spellings.csv"] = csv_text([("Feature", "Aliases", "Notation"), *spellings])
    files["tables.csv"] = csv_text(index)
    _refuse_leftovers(Path(folder), files)
    write_together({Path(folder) / name: files[name] for name in ("tables.csv", *files)})
    return [Path(folder) / name for name in files]


def _spellings(features: Iterable[Feature]) -> Iterator[list[str]]:
    """As JSON, in which the spaces around a label can be seen and are kept."""
    for feature in features:
        notation = feature.notation if isinstance(feature, NumericFeature) else None
        if feature.aliases or notation:
            yield [feature.name, *(msgspec.json.encode(part).decode() for part in (feature.aliases, notation))]


def _scale_rows(scale: Scale) -> list[tuple[str, Any]]:
    return [
        ("Setting", "Value"),
        ("PDO", scale.pdo),
        ("Base points", scale.base_points),
        ("Base odds", scale.base_odds),
        ("Bad class", str(scale.bad_class)),
        *([] if scale.cutoff is None else [("Cutoff", scale.cutoff)]),
        *((f"Grade {name}", least) for name, least in scale.grades),
    ]


def _refuse_leftovers(folder: Path, names: Container[str]) -> None:
    """Whoever loads the whole folder would apply the tables of an earlier export too."""
    if (folder / "tables.csv").is_file():
        ours = (
            path.name
            for path in folder.iterdir()
            if re.fullmatch(r"(\d{2,3}_\w*|points|scale|slopes|prediction|valid_ranges|spellings)\.csv", path.name)
        )
        if left := sorted(name for name in ours if name not in names):
            raise TablewrightError(
                f"{folder} holds {listed(left)}, which this model lacks. Remove the old tables, or use another folder."
            )


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if _FORMULA.match(value) else value  # or a spreadsheet would run it
        return "" if value is None or math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()
