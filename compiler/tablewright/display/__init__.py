"""What people are shown: result tables, plots, progress bars and filled templates."""
