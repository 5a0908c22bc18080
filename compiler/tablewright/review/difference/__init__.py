"""What changed between two models, and what that does to a book of rows."""

from tablewright.review.difference.comparing import Difference, diff

__all__ = ["Difference", "diff"]
