"""Finished work, kept on disk."""
