"""Reads a points table or rating tables as people keep them."""

from tablewright.review.table_import.importing import import_tables

__all__ = ["import_tables"]
