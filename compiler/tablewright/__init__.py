"""Turns boosted trees into exact lookup tables, and exports them as verified C, ONNX and SQL."""

import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tablewright.algebra.anova import anova as anova
    from tablewright.data.rules import Rules as Rules
    from tablewright.datafiles import read_labelled as read_labelled
    from tablewright.datafiles import read_table as read_table
    from tablewright.datafiles import score_file as score_file
    from tablewright.deployment.building import build as build
    from tablewright.deployment.duckdb_function import register_duckdb as register_duckdb
    from tablewright.deployment.tracking import log_mlflow as log_mlflow
    from tablewright.directrs.estimator import DirectRS as DirectRS
    from tablewright.directrs.formulas import formula as formula
    from tablewright.directrs.importance_comparison import compare_importance as compare_importance
    from tablewright.importers.compiling import compile as compile
    from tablewright.lifecycle.calibrating import calibrate as calibrate
    from tablewright.lifecycle.combining import combine as combine
    from tablewright.lifecycle.fixing import fix as fix
    from tablewright.lifecycle.refitting import refit as refit
    from tablewright.review.band_table import bands as bands
    from tablewright.review.difference.comparing import diff as diff
    from tablewright.review.evaluation import evaluate as evaluate
    from tablewright.review.plotting import plot as plot
    from tablewright.review.rating_csv import export_csv as export_csv
    from tablewright.review.reporting import report as report
    from tablewright.review.scorecards.scaling import scorecard as scorecard
    from tablewright.review.screening import screen as screen
    from tablewright.review.table_import.importing import import_tables as import_tables
    from tablewright.review.workbook.exporting import export_workbook as export_workbook
    from tablewright.review.workbook.importing import import_workbook as import_workbook
    from tablewright.simplification import simplify as simplify
    from tablewright.spark.scoring import score_spark as score_spark
    from tablewright.spark.training import fit_spark as fit_spark
    from tablewright.targets.c.export import export_c as export_c
    from tablewright.targets.onnx import export_onnx as export_onnx
    from tablewright.targets.registry import export as export
    from tablewright.targets.sql import export_sql as export_sql
    from tablewright.targets.sql import export_sql_check as export_sql_check
    from tablewright.targets.sql import export_sql_tables as export_sql_tables
    from tablewright.train.comparison import compare_interactions as compare_interactions
    from tablewright.train.comparison import compare_sizes as compare_sizes
    from tablewright.train.estimators import TableClassifier as TableClassifier
    from tablewright.train.estimators import TableRegressor as TableRegressor
    from tablewright.verification import verify as verify
    from tablewright_runtime.errors import TablewrightError as TablewrightError
    from tablewright_runtime.model import Model as Model
    from tablewright_runtime.modelfile import load as load

__version__ = "0.1.0"

# Names load on first use, so that `tablewright --help` and plain scoring do not pay for the rest.
# The imports above are the one list of them, which type checkers and this module both read.
_IMPORTS = re.findall(r"from (\S+) import (\w+) as", Path(__file__).read_text("utf-8"))
_HOMES = {name: home for home, name in _IMPORTS}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tablewright' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
