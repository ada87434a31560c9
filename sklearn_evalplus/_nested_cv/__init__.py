"""The nested procedure: unpack the estimators, prepare a run, run it, collect its results."""
