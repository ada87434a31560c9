"""Deciding whether two estimators, functions or arrays are the same."""
