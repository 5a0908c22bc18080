"""A model as the tables of bands that reports, workbooks, CSV files and plain exports all show."""
