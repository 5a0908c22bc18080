"""Exact lowering of trees into tables under a size budget."""

from tablewright.lower.lowering import DEFAULT_MAX_TABLE_CELLS, check_budget, lower, lower_sum

__all__ = ["DEFAULT_MAX_TABLE_CELLS", "check_budget", "lower", "lower_sum"]
