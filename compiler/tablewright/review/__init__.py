"""What people review: scorecards, workbooks, differences, simpler models and the report."""
