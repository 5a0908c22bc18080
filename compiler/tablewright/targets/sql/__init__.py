"""The SQL target: one generator, with each dialect as data."""

from tablewright.targets.sql.dialects import DIALECTS
from tablewright.targets.sql.exporting import FORMS, SqlTables, export_sql, export_sql_tables
from tablewright.targets.sql.self_check import export_sql_check

__all__ = ["DIALECTS", "FORMS", "SqlTables", "export_sql", "export_sql_check", "export_sql_tables"]
