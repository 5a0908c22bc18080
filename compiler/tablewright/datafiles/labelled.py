"""A data file as features, target, weights and exposure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tablewright.algebra.derivation import as_model
from tablewright.algebra.ensemble import Ensemble
from tablewright.datafiles.cells import Batch, Cells, ReadOptions, any_of, note
from tablewright.datafiles.labels import DATE, LabelMatcher
from tablewright.datafiles.numbers import is_number_type
from tablewright.datafiles.reader import DataFile
from tablewright.datafiles.spellings import Spellings
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Feature, TextFeature
from tablewright_runtime.files import PathLike
from tablewright_runtime.model import Model
from tablewright_runtime.record import Record

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|ref|no|nr)$|^id[\W_]|[\W_](number|num)$|^(index|row|unnamed: 0|__index_level.*)$)"
    r"|[a-z](ID|Id|No|Number)$|^ID[a-z]"
)
_PARTY_ID_NAME = re.compile(
    r"(?i)^(cust(omer)?|client|account|borrower|member|policy|loan|contract)[\W_]?(id|no|number)$"
)
_FEWEST_IDS = 20  # a column with fewer distinct values than this identifies nobody


class _Outline(NamedTuple):
    features: tuple[Feature, ...]
    record: Record


Described: TypeAlias = Model | Ensemble | _Outline  # the reader needs only the features and the record


@dataclass(frozen=True, eq=False)
class LabelledRows:
    X: pa.Table
    y: NDArray[Any] | None
    sample_weight: Floats | None
    exposure: Floats | None
    groups: pa.Array | None = None  # ids of rows that belong together
    offset: Floats | None = None

    @property
    def amounts(self) -> Floats | None:
        """How much of the population each row stands for, unless all are alike."""
        parts = [part for part in (self.sample_weight, self.exposure) if part is not None]
        return np.prod(parts, axis=0) if parts else None

    def as_tuple(self) -> tuple[Any, ...]:
        """In the order of an estimator's `fit`, which is also the form of `eval_set`."""
        return self.X, self.y, self.sample_weight, self.exposure

    def outline(self) -> Described:
        """Stands in for a model that is yet to be trained on these rows, so that other rows can be read alike."""
        features = tuple(
            (Spellings.of(field.metadata) or Spellings()).feature(
                field.name, None if is_number_type(field.type) else tuple(column.drop_null().unique().to_pylist())
            )
            for field, column in zip(self.X.schema, self.X.columns, strict=True)
        )
        classes = tuple(np.unique(self.y)) if self.y is not None and self.y.dtype == object else ()
        return _Outline(features, Record(objective="", source="", classes=classes))


def read_labelled(
    path: PathLike,
    target: str | None = None,
    *,
    model: Any = None,
    weight: str | None = None,
    exposure: str | None = None,
    features: Sequence[str] = (),
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    group_by: str | None = None,
    offset: str | None = None,
    **options: Unpack[ReadOptions],
) -> LabelledRows:
    """Reads the features of `model`, or the named `features`, or else every column that is fit to train on.

    Args:
        path: A CSV, TSV, Parquet or xlsx file.
        target: The name of its column.
        model: A model, a fitted estimator of ours or the path of a model file, whose features to read.
        weight: The column of weights.
        exposure: The column of exposures.
        features: The only columns to train on.
        drop: Columns to leave out.
        keep: Ids, dates or empty columns to train on. Others are left out with a `DataNote`.
        group_by: The column that gives `groups`. By default, an id that was left out and whose values repeat.
        offset: The column of numbers to add to the raw score.
        **options: Answers to what a file can leave open: `decimal`, `encoding`, `missing`, `sheet`, `text`, `numeric`.
    """
    model = model if model is None or hasattr(model, "features") else as_model(model)
    roles = [name for name in (target, weight, exposure, group_by, offset) if name is not None]
    file = DataFile(path, model.features if model else (), [*roles, *features, *drop, *keep], **options)
    batch = file.read()
    features, keep = file.titles(features), file.titles(keep)
    if target is not None and file.titles([target])[0] in (*features, *keep):
        raise TablewrightError(f"{target!r} is the target, so it cannot be a feature too. Leave it out.")
    candidates = [] if model or features else _other_columns(file, batch, [*roles, *drop, *keep])
    plausible = [cells.name for cells in file.cells(batch, candidates) if not _left_out(cells.name, _unfit(cells))]
    amounts = [name for name in (weight, exposure, offset) if name is not None]
    classes = tuple(label for label in model.record.classes if isinstance(label, str)) if model else ()
    inferred = [*features, *keep, *plausible, *([target] if target is not None and not classes else [])]
    table = file.convert(batch, inferred, amounts)

    kept = [name for name in plausible if not _left_out(name, _identifies_rows(table[name].chunk(0)))]
    chosen = {*keep, *kept}
    names = [f.name for f in model.features] if model else features or [name for name in file.names if name in chosen]
    if not names:
        raise TablewrightError(f"{path} has no column to learn from. Add one, or name one with --keep.")
    y = None
    if target is not None:
        [cells] = file.cells(batch, [target])
        y = _target(cells, LabelMatcher(TextFeature(target, classes), None).read(cells) if classes else table[target])
    weights, exposures = (None if name is None else file.amounts(batch, table, name) for name in (weight, exposure))
    groups = None
    if group_by is not None:
        groups = file.cells(batch, [group_by])[0].values
    elif model is None and target is not None:
        unused = [name for name in file.names if name not in {*names, *file.titles(roles)}]
        groups = _repeating_id(file.cells(batch, unused))
    offsets = None if offset is None else table[offset].to_numpy()
    return LabelledRows(table.select(names), y, weights, exposures, groups, offsets)


def _other_columns(file: DataFile, batch: Batch, taken: Sequence[str]) -> list[str]:
    positions = set(file.find(taken).values())
    for position, (title, column) in enumerate(zip(file.source.header, batch.values.columns, strict=True)):
        if not title.strip() and column.null_count < len(column):
            note(f"Left out column {position + 1}, which has no name.")
    return [name for name, position in file.find(file.names).items() if position not in positions]


def _repeating_id(unused: Sequence[Cells]) -> pa.Array | None:
    """Of several, the one with the largest groups: a customer's accounts belong together too."""
    repeats = {}
    for cells in unused:
        values = cells.values.drop_null()
        if cells.is_text or is_number_type(values.type):
            distinct = values.unique()
            # Unless it is named so, text with many labels may as well be amounts that were dropped.
            is_id = _is_named_id(cells.name, distinct, len(values)) or (
                cells.is_text and _holds_codes(distinct, len(values))
            )
            if is_id and len(distinct) < len(values):
                repeats[cells] = len(values) - len(distinct)
    if not repeats:
        return None
    chosen = max(repeats, key=repeats.__getitem__)
    note(f"Rows with the same {chosen.name!r} are held out together, since it repeats. --group-by names another id.")
    return chosen.values


def _is_named_id(name: str, distinct: pa.Array, n_values: int) -> bool:
    """A branch's id may be a feature, but a customer's is none, however many rows each customer has."""
    fewest = _FEWEST_IDS if _PARTY_ID_NAME.search(name) else max(_FEWEST_IDS, n_values / 10)
    if not _ID_NAME.search(name) or len(distinct) < fewest:
        return False
    return not any_of(pc.match_substring_regex(distinct.cast(pa.string()), r"^-?\d*[.,]\d*[1-9]\d*$"))


def _holds_codes(distinct: pa.Array, n_values: int) -> bool:
    if len(distinct) < _FEWEST_IDS or 2 * len(distinct) <= n_values:
        return False
    wordy, dates = (pc.match_substring_regex(distinct, pattern).true_count for pattern in (r"\pL", DATE))
    return bool(2 * (wordy - dates) > len(distinct))


def _left_out(name: str, reason: str | None) -> bool:
    if reason:
        note(f"Left out {name!r}, which {reason}.")
    return reason is not None


def _unfit(cells: Cells) -> str | None:
    """Why a column is no feature, as far as can be told before it is read as numbers or labels."""
    values = cells.values.drop_null()
    if not len(values):
        return "is empty"
    if not cells.is_text and not is_number_type(values.type):
        return f"holds {values.type}. Convert it to numbers or labels to train on it"
    distinct = values.unique()
    if cells.is_text and 2 * pc.match_substring_regex(distinct, DATE).true_count > len(distinct):
        return "holds dates. Convert them to ages, say, to train on them"
    return "is named like an id. --keep trains on it" if _is_named_id(cells.name, distinct, len(values)) else None


def _identifies_rows(column: pa.Array) -> str | None:
    values = column.drop_null()
    n_distinct = len(values.unique())
    if n_distinct < _FEWEST_IDS:
        return None
    if not is_number_type(values.type):
        return "has a label of its own for most rows. --keep trains on it" if 2 * n_distinct > len(values) else None
    numbers = np.asarray(values, np.float64)
    if n_distinct < len(column) or (numbers != np.floor(numbers)).any():
        return None
    steps = np.diff(numbers)
    if (steps > 0).all() or (steps < 0).all() or np.ptp(numbers) < 2 * len(numbers):
        return "numbers the rows like an id. --keep trains on it"
    return None


def _target(cells: Cells, values: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    if not cells.is_text and not is_number_type(values.type):
        raise TablewrightError(f"The target {cells.name!r} holds {values.type}. Convert it to numbers or labels.")
    if any_of(absent := pc.is_null(values, nan_is_null=True)):
        raise cells.refusal(absent, "but every row needs a target. Fill it in, or remove the row.")
    y: NDArray[Any] = np.asarray(values)
    # Whole numbers may be classes, which should be called 1 and not 1.0.
    is_whole = y.dtype.kind == "f" and (y == np.floor(y)).all() and np.abs(y).max() < 2**53
    return y.astype(np.int64) if is_whole else y
