"""Choosing from inner results."""
