"""Predictions and scores, the log of the fits, and their file format."""
