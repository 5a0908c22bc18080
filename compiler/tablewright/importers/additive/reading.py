"""Finds the reader for a model that is not just a sum of trees."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from tablewright.importers.additive.source import assemble
from tablewright.importers.reading import check_options, library_of
from tablewright.importers.source import Hints
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.model import Model
from tablewright_runtime.validation import Inconsistent


def import_additive(model: Any, hints: Hints, read: Callable[[Any, Hints], Model]) -> Model:
    """`read` imports the classifier inside a calibration."""
    library = library_of(model)
    check_options(library, hints)
    try:
        if library == "calibrated":
            from tablewright.importers.calibrated import read_calibrated

            return read_calibrated(model, hints, read)
        if library != "linear" and hasattr(model, "steps"):
            raise TablewrightError(
                f"A pipeline that ends in a model of {library} cannot be compiled. Apply its steps yourself, and "
                "compile the model alone."
            )
        reader = import_module(f"tablewright.importers.additive.{library}_models")
        return assemble(reader.from_object(model, hints), hints)
    except Inconsistent as error:
        raise TablewrightError(f"This {type(model).__name__} cannot be compiled: {error}. Train it again.") from None
