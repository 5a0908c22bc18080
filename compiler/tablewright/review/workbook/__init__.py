"""Rating tables as an Excel workbook, and the model that its edits make."""

from tablewright.review.workbook.exporting import export_workbook
from tablewright.review.workbook.importing import import_workbook

__all__ = ["export_workbook", "import_workbook"]
