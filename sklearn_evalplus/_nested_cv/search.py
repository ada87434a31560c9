"""Every way of giving an estimator and its tuning, reduced to one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._estimators import last_step
from .._splitters._draw import check_inner_cv, check_plan_size
from .._tuning.selection import SELECTIONS
from .._validation import check_count, check_flag, check_option, fixed_seed
from .whole_searches import DEFAULT_SEARCH_FOLDS


@dataclass(frozen=True, eq=False)
class Search:
    """An estimator, its candidates and how they are chosen among."""

    estimator: Any
    param_grid: Any = None
    n_iter: int | None = None
    random_state: Any = 0  # of the sampling of candidates
    scoring: Any = None  # its own, which then tunes it
    tuning_name: str | None = None  # which of several metrics tunes
    inner_cv: Any = None
    selection: str = "best"
    merge_validation: bool = True

    @classmethod
    def of(cls, given: Any) -> "Search":
        """From an estimator, an (estimator, grid) pair, a search object or a ``NestedCrossValidator``."""
        if isinstance(given, tuple) and len(given) == 2:
            return cls(*given).unpacked()
        search: Search = given._as_search() if hasattr(type(given), "_as_search") else cls(given).unpacked()
        return search

    def unpacked(self) -> "Search":
        search = self.estimator
        if isinstance(search, type) or not hasattr(search, "get_params") or not hasattr(search, "fit"):
            raise TypeError(
                f"Expected an estimator instance, such as SVC(), or an (estimator, param_grid) pair; got {search!r}."
            )
        is_ours = hasattr(type(search), "_as_search")
        if not is_ours and (type(search) not in (GridSearchCV, RandomizedSearchCV) or callable(search.refit)):
            return self
        if self.param_grid is not None or self.n_iter is not None:
            raise ValueError(
                f"The {type(search).__name__} already has its candidates. Leave param_grid and n_iter out."
            )
        if is_ours:
            inner: Search = search._as_search()
        else:
            is_sampled = isinstance(search, RandomizedSearchCV)
            inner = Search(
                estimator=search.estimator,
                param_grid=search.param_distributions if is_sampled else search.param_grid,
                n_iter=search.n_iter if is_sampled else None,
                random_state=search.random_state if is_sampled else 0,
                scoring=search.scoring,
                tuning_name=search.refit if isinstance(search.refit, str) else None,
                inner_cv=DEFAULT_SEARCH_FOLDS if search.cv is None else search.cv,
            )
        return replace(
            inner,
            inner_cv=inner.inner_cv if self.inner_cv is None else self.inner_cv,
            selection=inner.selection if self.selection == "best" else self.selection,
            merge_validation=inner.merge_validation and self.merge_validation,
        )

    @property
    def name(self) -> str:
        final = last_step(self.estimator)
        return type(final if hasattr(final, "fit") else self.estimator).__name__

    def check(self) -> None:
        check_option("selection", self.selection, SELECTIONS)
        check_flag("merge_validation", self.merge_validation)
        check_inner_cv(self.inner_cv)
        if self.n_iter is not None:
            check_count("n_iter", self.n_iter, 1)
            if self.param_grid is None:
                raise ValueError("n_iter samples from param_grid, which is None. Pass a grid, or leave n_iter out.")

    def _grids(self) -> list[Mapping[str, Any]]:
        grids = [self.param_grid] if isinstance(self.param_grid, Mapping) else self.param_grid
        if not isinstance(grids, list | tuple) or not grids or not all(isinstance(grid, Mapping) for grid in grids):
            raise TypeError(f"param_grid must be a dict, or a non-empty list of dicts; got {self.param_grid!r}.")
        for name, values in (item for grid in grids for item in grid.items()):
            if hasattr(values, "rvs"):
                if self.n_iter is None:
                    raise ValueError(f"param_grid gives a distribution for {name!r}. Pass n_iter to sample from it.")
            elif isinstance(values, str) or not isinstance(values, Sequence | np.ndarray):
                raise TypeError(f"param_grid needs a list of values for {name!r}; got {values!r}. Wrap it in a list.")
            elif not len(values):
                raise ValueError(f"param_grid has an empty list of values for {name!r}. Give one, or leave it out.")
        return list(grids)

    def size_of_space(self) -> float:
        """Counted without building the grid; infinite if it holds a distribution."""
        if self.param_grid is None:
            return 1
        grids = self._grids()
        if any(hasattr(values, "rvs") for grid in grids for values in grid.values()):
            return math.inf
        return sum(math.prod(map(len, grid.values())) for grid in grids)

    def count_candidates(self) -> int:
        count = int(min(self.size_of_space(), self.n_iter or math.inf))
        check_plan_size(count, f"A grid of {count:,} candidates")
        return count

    def settings(self) -> list[dict[str, Any]]:
        if self.param_grid is None:
            return [{}]
        if self.n_iter is None:
            return list(ParameterGrid(self._grids()))
        seed = self.random_state
        seed = clone(seed, safe=False) if isinstance(seed, np.random.RandomState) else fixed_seed(seed)
        return list(ParameterSampler(self._grids(), self.count_candidates(), random_state=seed))

    def estimator_type(self) -> str | None:
        """That of the first candidate, since a grid may supply a pipeline's last step."""
        kind: str | None = get_tags(self.estimator).estimator_type
        if kind is not None or not isinstance(self.estimator, Pipeline) or self.param_grid is None:
            return kind
        finals = [value for grid in self._grids() for value in grid.get(self.estimator.steps[-1][0], [])]
        return get_tags(finals[0]).estimator_type if finals and hasattr(finals[0], "fit") else None
