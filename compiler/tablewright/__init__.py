"""Turns boosted trees into exact lookup tables, and exports them as verified C, ONNX and SQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tablewright_runtime.errors import TablewrightError as TablewrightError
    from tablewright_runtime.model import Model as Model
    from tablewright_runtime.modelfile import load as load

__version__ = "0.1.0"

# Names load on first use, so that `tablewright --help` and plain scoring do not pay for the rest.
_HOMES = {
    "build": "tablewright.building",
    "read_labelled": "tablewright.datafiles",
    "read_table": "tablewright.datafiles",
    "score_file": "tablewright.datafiles",
    "DirectRS": "tablewright.directrs.estimator",
    "TableClassifier": "tablewright.train.estimators",
    "TableRegressor": "tablewright.train.estimators",
    "anova": "tablewright.anova_view",
    "compare_interactions": "tablewright.train.comparison",
    "compare_importance": "tablewright.directrs.importance_comparison",
    "compile": "tablewright.compiling",
    "diff": "tablewright.review.difference",
    "export_c": "tablewright.targets.c",
    "export_csv": "tablewright.review.rating_csv",
    "export_onnx": "tablewright.targets.onnx",
    "export_sql": "tablewright.targets.sql",
    "export_sql_tables": "tablewright.targets.sql",
    "export_sql_check": "tablewright.targets.sql",
    "export_workbook": "tablewright.review.workbook",
    "formula": "tablewright.directrs.formulas",
    "import_workbook": "tablewright.review.workbook",
    "plot": "tablewright.review.plotting",
    "report": "tablewright.review.reporting",
    "scorecard": "tablewright.review.scorecards",
    "simplify": "tablewright.review.simplification",
    "verify": "tablewright.verification",
    "score_spark": "tablewright.spark",
    "fit_spark": "tablewright.spark",
    "Model": "tablewright_runtime.model",
    "TablewrightError": "tablewright_runtime.errors",
    "load": "tablewright_runtime.modelfile",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tablewright' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
