"""One C99 source file and its header."""

from tablewright.targets.c.export import export_c

__all__ = ["export_c"]
