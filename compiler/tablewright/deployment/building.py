"""Writes a model with its C, ONNX and SQL, runs them, and keeps them only if they agree with it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from sklearn.base import clone
from sklearn.utils import _safe_indexing

import tablewright as tw
from tablewright.algebra.derivation import as_model
from tablewright.data.intake import values_of, whole_sample
from tablewright.datafiles import LabelledRows
from tablewright.deployment.cross_validation import check_folds, cross_validated
from tablewright.review.evaluation import Evaluation
from tablewright.targets.registry import TARGETS
from tablewright.verification import Verification
from tablewright_runtime.errors import TablewrightError, TooLargeToExport
from tablewright_runtime.files import PathLike, check_no_unfinished_write, move_together, write_atomically
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import DEFAULT_OUTPUTS
from tablewright_runtime.record import TrainingRows

_ARTIFACTS = {f"model.{name}": TARGETS[name] for name in ("c", "onnx", "sql")}
FILES = ("model.json", "model.h", *_ARTIFACTS, "verification.json", "report.html")


@dataclass(frozen=True)
class Build:
    folder: Path
    verifications: tuple[Verification, ...]
    left_out: Mapping[str, str] = field(default_factory=dict)  # each file that is too large for its engine, and why

    @property
    def files(self) -> list[str]:
        return [name for name in FILES if name not in self.left_out]

    @property
    def failed(self) -> bool:
        """If so, nothing was written. An artifact that this machine cannot run is not a failure."""
        return any(result.status == "failed" for result in self.verifications)

    def __str__(self) -> str:
        lines = list(map(str, self.verifications))
        lines += [f"{name} was left out. {reason}" for name, reason in self.left_out.items()]
        if self.failed:
            return "\n".join([*lines, f"Nothing was written to {self.folder}."])
        titles = [TARGETS[result.target].title for result in self.verifications if result.passed]
        agreeing = " and ".join(", ".join(titles).rsplit(", ", 1))
        if agreeing:
            lines.append(f"{agreeing} {'agree' if ' ' in agreeing else 'agrees'} with the model.")
        lines += [f"The {TARGETS[result.target].title} was not run." for result in self.verifications if not result]
        return "\n".join([*lines, f"Wrote {', '.join(self.files)} to {self.folder}."])


def build(
    model: Any,
    folder: PathLike,
    data: Any = None,
    *,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    keys: Sequence[str] = (),
    exposure_input: str | None = None,
    labels_as_written: Any = None,
    cv: int | None = None,
    groups: Any = None,
    **report_options: Any,
) -> Build:
    """Writes `FILES` into `folder`, and verifies the three artifacts on generated rows and on `data`.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        folder: Where to write.
        data: Rows to verify on and to report on.
        outputs: The results to give: "prediction", "raw", "contributions", "unknowns", and a card's "points", "grade"
            and "reasons".
        keys: Columns that pass through the SQL.
        exposure_input: The name of an extra input of each artifact, which multiplies the prediction.
        labels_as_written: As in `verify`.
        cv: For an estimator with its training rows and no `held_out`: the folds that give the report honest figures.
            By default, up to five fits are made. 0 makes none.
        groups: As in the estimator's `fit`, for those folds.
        **report_options: Those of `report`, such as `target`.
    """
    given, model, folder = model, as_model(model), Path(folder)
    check_folder(folder)
    check_folds(cv)
    if isinstance(given, tw.TableClassifier | tw.TableRegressor):
        report_options = {"evaluation": _honest_figures(given, data, groups, cv, report_options)} | report_options
    with _staging(folder) as staging:
        model.save(staging / "model.json")
        saved = tw.load(staging / "model.json")  # what is verified is what will be shipped
        left_out = {}
        for name, target in reversed(_ARTIFACTS.items()):  # SQL first, which refuses a mistaken key
            options = {"keys": keys} if target is TARGETS["sql"] else {}
            try:
                target.write(saved, staging / name, outputs=outputs, exposure=exposure_input, **options)
            except TooLargeToExport as error:
                left_out[name] = str(error)
        written = (name for name in _ARTIFACTS if name not in left_out)
        results = tuple(
            replace(tw.verify(saved, staging / name, data, labels_as_written=labels_as_written), artifact=name)
            for name in written
        )
        outcome = Build(folder, results, left_out)
        if not outcome.failed:
            absent = {name: {"status": "left out", "passed": False, "problem": why} for name, why in left_out.items()}
            record = msgspec.json.encode({result.artifact: result.record() for result in results} | absent)
            write_atomically(staging / "verification.json", msgspec.json.format(record) + b"\n")
            tw.report(saved, staging / "report.html", data, verifications=results, **report_options)
            move_together({folder / name: staging / name for name in outcome.files}, map(folder.joinpath, left_out))
    return outcome


def _honest_figures(
    estimator: Any, data: Any, groups: Any, cv: int | None, options: dict[str, Any]
) -> Evaluation | None:
    """Only where the report would otherwise have nothing but the estimator's training rows."""
    y, weights, exposure = (options.get(name) for name in ("target", "sample_weight", "exposure"))
    if y is None or any(options.get(name) is not None for name in ("held_out", "evaluation")):
        return None
    model = estimator.model_
    if TrainingRows.of(whole_sample(model, data, y, weights, exposure).rows) not in model.record.training_rows:
        return None

    def fit(rows: LabelledRows) -> Model:
        return as_model(clone(estimator).fit(*rows.as_tuple(), options.get("validation"), rows.groups))

    names = list(getattr(estimator, "feature_names_in_", ()))
    X = _safe_indexing(data, names, axis=1) if names else data
    parts = (values_of(part, data) for part in (y, weights, exposure, groups))
    return cross_validated(model, fit, LabelledRows(X, *parts), cv)


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise TablewrightError(f"{folder} is a file. Name a folder to build into.")
    for path in (folder / name for name in FILES):
        if path.exists() and not path.is_file():
            raise TablewrightError(f"Cannot write {path}: it is not a regular file. Move it, or name another folder.")
    check_no_unfinished_write(folder / FILES[0])


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, so that moving its files out is only a renaming."""
    existed = folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".building-", dir=folder.resolve()) as staging:
            try:
                yield Path(staging)
            except TablewrightError as error:  # it names a file in a folder that the user never sees
                error.args = (str(error).replace(staging, str(folder)),)
                raise
    except OSError as error:
        raise TablewrightError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    finally:
        if not existed:
            with suppress(OSError):
                folder.rmdir()  # succeeds only if nothing was built
