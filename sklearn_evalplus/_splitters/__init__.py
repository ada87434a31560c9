"""Splitters that keep groups whole and classes balanced."""
