"""Jinja templates of the C and SQL targets and of the report."""
