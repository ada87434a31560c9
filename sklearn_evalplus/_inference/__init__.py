"""Variances, intervals, tests of pairs, and notes."""
