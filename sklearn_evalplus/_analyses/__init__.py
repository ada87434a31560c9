"""One module for each analysis: its function, its result, its notes and its sentences."""
