"""Scoring and training on Spark DataFrames."""

from tablewright.spark.scoring import score_spark
from tablewright.spark.training import fit_spark

__all__ = ["fit_spark", "score_spark"]
