"""The entry points: check the arguments, call down, wrap the result."""
