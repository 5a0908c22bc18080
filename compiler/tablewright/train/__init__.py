"""Training: from a user's table to an Ensemble and its tables."""
