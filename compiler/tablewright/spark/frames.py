"""Checks on a Spark DataFrame, made on the driver so that a mistake does not come back as a failed job."""

from collections.abc import Sequence
from typing import Any

from tablewright.targets.sql.dialects import SPARK
from tablewright_runtime.errors import TablewrightError, listed, suggest


def require_columns(frame: Any, names: Sequence[str]) -> None:
    if not hasattr(frame, "mapInArrow"):
        raise TablewrightError(f"Expected a Spark DataFrame, not {type(frame).__name__}. Use spark.createDataFrame.")
    if absent := [name for name in names if name not in frame.columns]:
        raise TablewrightError(f"The DataFrame has no column {listed(absent)}. {suggest(absent[0], frame.columns)}")
    if twice := [name for name in names if frame.columns.count(name) > 1]:
        raise TablewrightError(f"The DataFrame has two columns named {twice[0]!r}. Drop or rename one.")


def is_text(frame: Any, name: str) -> bool:
    """Refuses a column that holds neither numbers nor text."""
    from pyspark.sql import types

    kind = frame.schema[name].dataType
    if not isinstance(kind, types.StringType | types.NumericType | types.BooleanType | types.NullType):
        raise TablewrightError(
            f"{name!r} holds {kind.simpleString()}, which is neither numbers nor text. Convert it or leave it out."
        )
    return isinstance(kind, types.StringType)


def numbered(frame: Any) -> Any:
    """With the columns named by position, since `mapInArrow` fails on a name with a dot."""
    return frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))


def column(frame: Any, name: str) -> Any:
    """By its exact name, dots and all."""
    return frame[SPARK.quote(name)]
