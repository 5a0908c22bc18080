"""Scoring and training on Spark DataFrames."""
