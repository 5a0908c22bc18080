"""What becomes of a finished model: it is combined, fixed, refitted and calibrated."""
