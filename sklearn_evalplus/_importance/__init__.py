"""What fitted models rely on: columns shuffled on test rows, and the columns that they selected."""
