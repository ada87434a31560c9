"""From an entry point's arguments to finished evaluations: check, draw, run, record."""
