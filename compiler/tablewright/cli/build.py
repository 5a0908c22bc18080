"""`tablewright build`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, echo

import tablewright as tw
from tablewright.cli.model_options import Constraints, Refining, Selection, describe
from tablewright.cli.options import DataArgument, Outputs, Reading, Roles, output_names
from tablewright.cli.report import HeldOut
from tablewright.cli.training import (
    GroupBy,
    Positive,
    Recipe,
    Training,
    Validation,
    read_training_rows,
    read_validation_rows,
)
from tablewright_runtime.errors import TablewrightError, require_known
from tablewright_runtime.files import check_not_input

if TYPE_CHECKING:
    from tablewright.datafiles import LabelledRows


def build(
    data: DataArgument,
    *,
    folder: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Where the files go.")],
    roles: Roles,
    model_path: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Build this Tablewright model, and train none.")
    ] = None,
    positive: Positive = None,
    validation: Validation = None,
    held_out: HeldOut = None,
    cv: Annotated[
        int | None,
        Option(
            "--cv", "--folds", metavar="N", help="Folds for honest figures, without --held-out. Up to 5; 0 for none."
        ),
    ] = None,
    outputs: Outputs = None,
    key: Annotated[list[str] | None, Option(metavar="COLUMN", help="A column that the SQL passes through.")] = None,
    exposure_input: Annotated[
        str | None, Option(metavar="NAME", help="An input of the exports that multiplies the rate.")
    ] = None,
    group_by: GroupBy = None,
    selection: Selection,
    constraints: Constraints,
    training: Training,
    refining: Refining,
    reading: Reading,
) -> None:
    """Train a model, and export it as verified C, ONNX and SQL."""
    from tablewright.datafiles.reader import DataFile
    from tablewright.deployment import building
    from tablewright.deployment.cross_validation import check_folds

    building.check_folder(folder)
    check_folds(cv)
    evaluation = None
    check_not_input([folder / name for name in building.FILES], [data, validation, held_out, model_path])
    keys = DataFile(data, columns=key, **reading.options()).titles(key) if key else []
    if model_path is None:
        rows = read_training_rows(data, roles, selection, reading, group_by)
        checking, unseen = (read_validation_rows(path, rows, roles, reading) for path in (validation, held_out))
        estimator = training.estimator(rows, roles, constraints)
        is_card = estimator.objective == "logistic" and estimator.rules is not None
        _check_before_training(output_names(outputs), exposure_input, estimator.objective, is_card)
        recipe = Recipe(estimator, checking, positive, refining)
        model, refiner = recipe.train(rows)
        model = _as_card(model, rows) if is_card else model
        if unseen is None:
            evaluation = recipe.cross_validate(model, rows, cv)
    elif (
        positive
        or validation
        or group_by
        or cv
        or any(group != type(group)() for group in (selection, constraints, training, refining))
    ):
        raise TablewrightError("--model is trained already, so options for training do nothing. Remove them.")
    else:
        model, refiner, checking = tw.load(model_path), None, None
        rows = roles.read(data, reading, model)
        unseen = None if held_out is None else roles.read(held_out, reading, model)
    describe(model, rows if model_path is None else None)
    file = DataFile(data, model.features, **reading.options())
    result = building.build(
        model,
        folder,
        rows.X,
        outputs=output_names(outputs),
        keys=keys,
        exposure_input=exposure_input,
        labels_as_written=file.labels_as_written(file.read()),
        target=rows.y,
        sample_weight=rows.sample_weight,
        exposure=rows.exposure,
        validation=checking and checking.as_tuple(),
        held_out=unseen and unseen.as_tuple(),
        evaluation=evaluation,
        directrs=refiner,
    )
    echo(result)
    raise Exit(int(result.failed))


def _as_card(model: "tw.Model", rows: "LabelledRows") -> "tw.Model":
    """On the usual scale. Rounding keeps the trends of one-way tables, so only those get whole points."""
    from tablewright.review.scorecards.keeping import with_history_of

    record = model.record
    card = tw.scorecard(
        model,
        rows.X,
        bad_class=record.classes[not record.low_is_risky],
        integer=all(len(table.features) == 1 for table in model.tables) and not model.sums.slopes,
        sample_weight=rows.sample_weight,
        unknown=record.unknown,
    )
    return with_history_of(model, card)


def _check_before_training(outputs: list[str], exposure_input: str | None, objective: str, is_card: bool) -> None:
    """The exports would refuse these too, but only once the time had been spent and the model lost."""
    from tablewright.data.objectives import Objective
    from tablewright_runtime.model_outputs import OUTPUT_NAMES

    for name in outputs:
        require_known("output", name, OUTPUT_NAMES)
        if name == "grade" or (name in ("points", "reasons") and not is_card):
            raise TablewrightError(f"Only a scorecard has {name}. Run fit and scorecard, then build with --model.")
    if exposure_input is not None and Objective(objective).link != "log":
        raise TablewrightError(f"--exposure-input multiplies a rate, and {objective} predicts none. Leave it out.")
