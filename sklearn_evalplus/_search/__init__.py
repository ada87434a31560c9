"""The nested procedure: unpack the estimators, prepare a run, tune, test, and collect the results."""
