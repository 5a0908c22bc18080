"""Fits tables to scores or to targets, for training, simplifying and refitting."""
