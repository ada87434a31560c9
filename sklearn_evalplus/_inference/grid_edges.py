"""A winner at the edge of its grid suggests that the best value lies beyond it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._store.predictions import FitLog, Tuning
from .._validation import is_integer, is_number

_MOSTLY = 0.7
_COUNT_FEATURES = ("k", "n_components", "n_features_to_select", "max_features")
_FRACTIONS = ("ratio", "subsample", "max_features", "max_samples", "max_df", "fraction", "shrinkage")
_LEAST_INTEGERS = {"min_samples_split": 2, "max_leaf_nodes": 2, "C": 0, "alpha": 0, "gamma": 0}


def grid_edges(log: FitLog) -> Iterator[str]:
    """Yield a message for each parameter whose smallest or largest value mostly won."""
    if log.tuning is not None:
        for family in log.families or [""]:
            members = [not family or params["family"] == family for params in log.tuning.params]
            yield from _edges(log.tuning, members, log.n_features)


def _edges(tuning: Tuning, members: list[bool], n_features: int | None) -> Iterator[str]:
    means = np.nan_to_num(tuning.means, nan=-np.inf)
    settings = [params if is_member else {} for params, is_member in zip(tuning.params, members, strict=True)]
    for name in tuning.names:
        values = [params[name] for params in settings if name in params]
        numbers = sorted({value for value in values if is_number(value)})
        is_sampled = any(key.rpartition(" ")[2] == name for key in tuning.distributions or ())  # its edges are chance
        if len(numbers) < 3 or is_sampled:
            continue
        edges = []
        if not _is_least_possible(name, numbers[0]):
            edges.append(("smallest", numbers[0], "smaller"))
        # Nothing lies beyond the largest number if the grid also holds None or "all".
        if all(map(is_number, values)) and not _is_greatest_possible(name, numbers, n_features):
            edges.append(("largest", numbers[-1], "larger"))
        for side, value, further in edges:
            at_edge = np.array([is_number(p.get(name)) and p[name] == value for p in settings])
            is_outright = means[:, at_edge].max(axis=1) > means[:, ~at_edge].max(axis=1)  # a tie shows nothing
            wins = int((at_edge[tuning.winners] & is_outright).sum())
            if wins >= _MOSTLY * len(means):
                often = f" in {wins} of {len(means)} splits" if len(means) > 1 else ""
                yield f"The {side} {name} in the grid ({value:g}) was chosen{often}; try {further} values."


def _is_least_possible(name: str, value: Any) -> bool:
    return bool(value == 0 or (is_integer(value) and value == _LEAST_INTEGERS.get(name.rpartition("__")[2], 1)))


def _is_greatest_possible(name: str, numbers: list[Any], n_features: int | None) -> bool:
    value = numbers[-1]
    if value == 1 and not is_integer(value) and numbers[0] >= 0 and name.endswith(_FRACTIONS):
        return True
    if name.rpartition("__")[2] in _COUNT_FEATURES:
        return bool(value >= (n_features or math.inf))
    return bool(value == 100 and "percentile" in name)
