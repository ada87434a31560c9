"""The file formats, and what opens the files and pickles of earlier releases."""
