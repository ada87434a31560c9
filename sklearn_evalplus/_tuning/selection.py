"""Choosing a candidate from its inner scores."""

from collections.abc import Callable

import numpy as np

from .._data import Array

SELECTIONS = ("best", "one_se")


def select(means: Array, rule: str, split_scores: Callable[[int], Array]) -> int:
    """Return the first candidate that meets the rule. One whose mean is NaN never does."""
    best = int(np.flatnonzero(means == np.nanmax(means))[0])
    if rule == "best":
        return best
    scores = split_scores(best)
    standard_error = np.nan_to_num(scores.std(ddof=1) / np.sqrt(len(scores)))
    return int(np.argmax(means >= means[best] - standard_error))
