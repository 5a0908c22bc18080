"""The one reader of CSV, TSV, Parquet and xlsx files."""

from tablewright.datafiles.cells import DataNote, ReadOptions
from tablewright.datafiles.reader import DataFile, read_table

__all__ = ["DataFile", "DataNote", "ReadOptions", "read_table"]
