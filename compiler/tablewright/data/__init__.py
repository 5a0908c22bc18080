"""What a fit is given: rows, targets, weights, objectives and constraints."""
