"""Scorecards: points to double the odds, and reason codes."""
