"""Plan the fits, share their work, and run them: the only place where a model is fitted."""
