"""Rendering numbers and tables as text, Markdown, LaTeX and HTML."""
