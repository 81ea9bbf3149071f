"""Scores of a detector, and the baseline that they stand beside."""
