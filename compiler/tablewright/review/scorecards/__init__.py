"""Scorecards: points to double the odds, and reason codes."""

from tablewright.review.scorecards.scaling import scorecard

__all__ = ["scorecard"]
