"""Choosing a candidate from its inner scores."""

from collections.abc import Callable

import numpy as np

from .._data import Array


def best(means: Array, split_scores: Callable[[int], Array]) -> int:
    return int(np.flatnonzero(means == np.nanmax(means))[0])


def within_one_standard_error(means: Array, split_scores: Callable[[int], Array]) -> int:
    leader = best(means, split_scores)
    scores = split_scores(leader)
    standard_error = np.nan_to_num(scores.std(ddof=1) / np.sqrt(len(scores)))
    return int(np.argmax(means >= means[leader] - standard_error))


# Each rule gets the candidates' mean scores, NaN for one that failed, and a function for one's scores by split.
SELECTIONS = {"best": best, "one_se": within_one_standard_error}
