"""Fits, with no idea of tuning: what is asked for is planned, shared, and run or read from a checkpoint."""
