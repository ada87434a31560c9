"""Fit one estimator on training sets that may hold copies of rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Dataset, Split
from .._engine.addressing import group_takers
from .._engine.execute import RunOptions
from .._estimators import splits_by_groups, stops_early
from .._nested_cv.prepare import Run, prepare
from .._nested_cv.procedure import Goals
from .._nested_cv.search import Search
from .._splitters._draw import OuterSplits


def prepare_resamples(search: Search, data: Dataset, pairs: list[Split], scoring: Any, n_jobs: int | None) -> Run:
    takers = (part for estimator in search.estimators for _, part in group_takers(estimator))
    if data.groups is None and any(splits_by_groups(part) or stops_early(part) for part in takers):
        data = replace(data, groups=np.arange(data.n))  # a search that is fitted whole must keep copies together
    scoring = search.scoring if scoring is None else scoring
    outer = OuterSplits.of(None, pairs, data)
    run = prepare({search.name: search}, data, outer, RunOptions(n_jobs), Goals(), scoring=scoring)
    if len(run.metrics) > 1:
        raise ValueError(f"This procedure takes one metric; got scoring={scoring!r}.")
    return run
