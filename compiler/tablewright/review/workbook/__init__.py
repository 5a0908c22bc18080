"""Rating tables as an Excel workbook, and the model that its edits make."""
