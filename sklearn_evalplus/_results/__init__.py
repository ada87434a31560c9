"""Stored predictions, and the views of them. Nothing here fits a model."""
