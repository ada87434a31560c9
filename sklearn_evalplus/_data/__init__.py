"""The user's inputs: containers, columns, targets, tables and names."""
