"""A model as rating tables: what workbooks, CSV files and differences show."""
