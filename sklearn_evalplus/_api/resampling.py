"""Fit one estimator on training sets that may hold copies of rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Dataset, Pair
from .._engine.addressing import group_takers
from .._engine.execute import RunOptions
from .._estimators import splits_by_groups
from .._nested_cv.prepare import Study
from .._nested_cv.search import Recipe
from .._splitters._draw import OuterSplits


def study_of(recipe: Recipe, data: Dataset, pairs: list[Pair], scoring: Any, n_jobs: int | None) -> Study:
    if data.groups is None and any(splits_by_groups(part) for _, part in group_takers(recipe.estimator)):
        data = replace(data, groups=np.arange(data.n))  # a search that is fitted whole must keep copies together
    scoring = recipe.scoring if scoring is None else scoring
    study = Study({recipe.name: recipe}, data, OuterSplits.of(None, pairs, data), RunOptions(n_jobs), scoring=scoring)
    if len(study.metrics) > 1:
        raise ValueError(f"This procedure takes one metric; got scoring={scoring!r}.")
    return study
