"""A search object that is fitted whole gets what our own tuning would have: the groups, and the run's metric."""

from typing import Any

from sklearn.base import clone

from .._data import Dataset
from .._engine.addressing import group_takers
from .._estimators import is_search, predictors_in, splits_by_groups
from .._responses import has_response
from .._scoring.recognise import recipe_of
from .._splitters import NestedKFold
from .._splitters._draw import OuterSplits, check_inner_cv
from .._validation import is_integer

DEFAULT_SEARCH_FOLDS = 5


def adapted(estimator: Any, data: Dataset, scorer: Any) -> Any:
    """Return a copy in which each search that is fitted whole has the run's scorer and keeps groups whole; without one,
    the estimator itself.
    """
    if not _splitting_parts(estimator, data) and not _searches_without_metric(estimator, scorer):
        return estimator
    estimator = clone(estimator)
    for search in _searches_without_metric(estimator, scorer):
        search.set_params(scoring=scorer)
    for component in _splitting_parts(estimator, data):
        if component.cv is None or is_integer(component.cv):  # scikit-learn's folds would ignore the groups
            component.set_params(cv=NestedKFold(component.cv or DEFAULT_SEARCH_FOLDS, shuffle=False))
        _check_splitter(component, data)
    return estimator


def _splitting_parts(estimator: Any, data: Dataset) -> list[Any]:
    return (
        []
        if data.groups is None
        else [component for _, component in group_takers(estimator) if splits_by_groups(component)]
    )


def _searches_without_metric(estimator: Any, scorer: Any) -> list[Any]:
    if scorer is None:
        return []
    searches = [
        component
        for component in predictors_in(estimator)
        if is_search(component) and getattr(component, "scoring", "") is None
    ]
    components = recipe_of(scorer)
    if components is None:  # it reads the model or X, which only the outermost search has as the run has them
        return [search for search in searches if search is estimator]
    return [
        search for search in searches if any(has_response(search.estimator, method) for method in components.methods)
    ]


def _check_splitter(component: Any, data: Dataset) -> None:
    """Try a search's own splitter on all rows, since the splits that it draws inside a fit are never seen."""
    check_inner_cv(component.cv)
    try:
        OuterSplits.draw(component.cv, data, 0)
    except ValueError as error:
        raise ValueError(f"In {type(component).__name__}: {error}") from error
