"""`register_duckdb`."""

from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from tablewright.algebra.derivation import as_model
from tablewright.targets.sql.query import used_columns
from tablewright_runtime.columns import column_of
from tablewright_runtime.encoding import encode_column
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import NumericFeature
from tablewright_runtime.outputs import DEFAULT_OUTPUTS


def register_duckdb(
    model: Any,
    connection: Any,
    name: str = "scores",
    *,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
) -> list[str]:
    """Makes the runtime a vectorised function of a DuckDB connection, and returns the names of its arguments.

    The arguments are the features that the outputs use, in the model's order, and then any exposure. They may have
    any type that `predict` reads. One result is the function's value, and several are a struct.

    Args:
        model: A model, a fitted estimator or the path of a model file.
        connection: A DuckDB connection.
        name: The name of the function. `<name>_hash()` gives the model's hash.
        outputs: The results to give, such as "prediction" and "reasons".
        exposure: The name of a further argument that multiplies the prediction.
    """
    model = as_model(model)
    chosen = model.outputs(outputs, exposure)
    features = {column: model.features[column] for column in used_columns(chosen)}
    arguments = list(dict.fromkeys([*(feature.name for feature in features.values()), *filter(None, [exposure])]))
    results = {column: output.is_text for output in chosen for column in output.columns}
    if not arguments:
        raise TablewrightError("These outputs depend on no feature, so a function has no rows. Use export_sql.")

    def score(*given: Any) -> Any:
        if len(given) != len(arguments):
            raise TablewrightError(f"{name} takes {len(arguments)} arguments, not {len(given)}: {arguments}.")
        rows = np.full((len(model.features), len(given[0])), np.nan).T
        for (column, feature), values in zip(features.items(), given, strict=False):
            rows[:, column] = encode_column(feature, column_of(values, feature.name))
        found = []
        for output in chosen:
            values = model.evaluate(output, rows, 1).reshape(len(rows), -1)
            if exposure and output.name == "prediction":
                amounts = encode_column(NumericFeature(exposure), column_of(given[arguments.index(exposure)], exposure))
                values *= np.where((amounts >= 0) & (amounts < np.inf), amounts, np.nan)[:, None]
            found += [pa.array(part, pa.string() if output.is_text else None, from_pandas=True) for part in values.T]
        return found[0] if len(found) == 1 else pa.StructArray.from_arrays(found, list(results))

    types = {column: duckdb.sqltype("VARCHAR" if is_text else "DOUBLE") for column, is_text in results.items()}
    returned = duckdb.struct_type(types) if len(types) > 1 else next(iter(types.values()))
    try:
        connection.create_function(name, score, None, returned, type="arrow", null_handling="special")
        connection.create_function(f"{name}_hash", lambda: model.hash, [], duckdb.sqltype("VARCHAR"))
    except duckdb.Error as error:
        raise TablewrightError(f"DuckDB did not take the function {name!r}: {error} Give it another name.") from None
    return arguments
