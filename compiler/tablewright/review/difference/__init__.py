"""What changed between two models, and what that does to a book of rows."""
