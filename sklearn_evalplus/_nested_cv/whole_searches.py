"""A search object that is fitted whole gets what our own tuning would have: the groups, and the run's metric."""

from typing import Any

from sklearn.base import clone

from .._data import Dataset
from .._engine.addressing import group_takers
from .._estimators import is_search, predictors_in, splits_by_groups
from .._scoring.recognise import parts_of
from .._splitters import NestedKFold
from .._splitters._draw import OuterSplits, check_inner_cv
from .._validation import is_integer

DEFAULT_SEARCH_FOLDS = 5


def adapted(estimator: Any, data: Dataset, scorer: Any) -> Any:
    """A copy with those settings, or the estimator itself if it holds no such search."""
    if not _splitting_parts(estimator, data) and not _searches_without_metric(estimator, scorer):
        return estimator
    estimator = clone(estimator)
    for search in _searches_without_metric(estimator, scorer):
        search.set_params(scoring=scorer)
    for part in _splitting_parts(estimator, data):
        if part.cv is None or is_integer(part.cv):  # scikit-learn's folds would ignore the groups
            part.set_params(cv=NestedKFold(part.cv or DEFAULT_SEARCH_FOLDS, shuffle=False))
        _check_splitter(part, data)
    return estimator


def _splitting_parts(estimator: Any, data: Dataset) -> list[Any]:
    return [] if data.groups is None else [part for _, part in group_takers(estimator) if splits_by_groups(part)]


def _searches_without_metric(estimator: Any, scorer: Any) -> list[Any]:
    if scorer is None:
        return []
    searches = [part for part in predictors_in(estimator) if is_search(part) and getattr(part, "scoring", "") is None]
    parts = parts_of(scorer)
    if parts is None:  # it reads the model or X, which only the outermost search has as the run has them
        return [search for search in searches if search is estimator]
    return [search for search in searches if any(hasattr(search.estimator, method) for method in parts.methods)]


def _check_splitter(part: Any, data: Dataset) -> None:
    """Its splits are never seen, so its splitter is tried on all rows."""
    check_inner_cv(part.cv)
    try:
        OuterSplits.draw(part.cv, data, 0)
    except ValueError as error:
        raise ValueError(f"In {type(part).__name__}: {error}") from error
