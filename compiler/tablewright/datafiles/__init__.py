"""The one reader of CSV, TSV, Parquet and xlsx files, and scoring from file to file."""

from tablewright.datafiles.cells import DataNote, ReadOptions
from tablewright.datafiles.labelled import LabelledRows, read_labelled
from tablewright.datafiles.reader import read_table
from tablewright.datafiles.scoring import ScoredFile, score_file

__all__ = ["DataNote", "LabelledRows", "ReadOptions", "ScoredFile", "read_labelled", "read_table", "score_file"]
