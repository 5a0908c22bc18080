"""Logs a model to MLflow."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

import tablewright_runtime
from tablewright.algebra.derivation import as_model
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import write_atomically
from tablewright_runtime.outputs import DEFAULT_OUTPUTS

_RUNTIME_NEEDS = ("msgspec", "narwhals", "numba", "numpy", "pandas", "pyarrow")


def log_mlflow(
    model: Any,
    name: str = "model",
    *,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
    **options: Any,
) -> Any:
    """Logs the model as a pyfunc, and returns MLflow's `ModelInfo`. Nothing is pickled.

    The scoring code goes with it, so the service that loads it need not have Tablewright.

    Args:
        model: A model, a fitted estimator or the path of a model file.
        name: The logged model's name.
        outputs: The results to give, such as "prediction" and "reasons".
        exposure: A column that multiplies the prediction.
        **options: For `mlflow.pyfunc.log_model`, such as `registered_model_name`, `signature` and `input_example`.
    """
    try:
        import mlflow.pyfunc
    except ImportError:
        raise TablewrightError("MLflow is not installed. Install Tablewright's mlflow extra.") from None
    from tablewright_runtime import pyfunc

    model = as_model(model)
    names = [output.name for output in model.outputs(outputs, exposure)]
    options.setdefault("pip_requirements", [f"{library}=={version(library)}" for library in _RUNTIME_NEEDS])
    options["metadata"] = {**(options.get("metadata") or {}), "model_hash": model.hash}
    options["code_paths"] = [*options.get("code_paths", ()), str(Path(tablewright_runtime.__file__).parent)]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "tables")
        model.save(folder / pyfunc.MODEL_FILE)
        write_atomically(folder / pyfunc.OPTIONS_FILE, msgspec.json.encode({"outputs": names, "exposure": exposure}))
        try:
            return mlflow.pyfunc.log_model(name=name, loader_module=pyfunc.__name__, data_path=str(folder), **options)
        except mlflow.MlflowException as error:
            raise TablewrightError(f"MLflow did not log the model: {error}") from error
