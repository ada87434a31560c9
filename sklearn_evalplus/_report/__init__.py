"""Turning numbers into text and tables."""
