"""Every way of giving an estimator and its tuning, reduced to one, with the settings that hold for a whole run."""

import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags

from .._estimators import is_ours, name_of_model, own_tags
from .._splitters._draw import check_inner_cv, check_plan_size
from .._validation import check_count, check_flag, check_option, fixed_seed, is_integer
from .decided import DecidedClassifier
from .tuner import SELECTIONS


class _DefaultFolds(int):
    """The number of folds of a search that names no ``cv``, which can be told from the same number that it names."""


DEFAULT_FOLDS = _DefaultFolds(5)
DEFAULTS: dict[str, Any] = {
    "cv": None,
    "pos_label": None,
    "aggregate": "auto",
    "random_state": 0,
    "share_work": True,
    "error_score": math.nan,
    "n_jobs": None,
    "progress": "auto",
    "checkpoint": None,
    "return_train_score": False,
}
_CHANGE_NO_NUMBER = ("n_jobs", "progress", "error_score", "return_train_score")


@dataclass(frozen=True, eq=False)
class Search:
    """An estimator, its candidates and how they are chosen among."""

    estimator: Any  # or a dict of families, each a Search
    param_grid: Any = None
    n_iter: int | None = None
    random_state: Any = 0  # of the sampling of candidates
    scoring: Any = None  # its own, which then tunes it
    tuning_name: str | None = None  # which of several metrics tunes
    inner_cv: Any = None
    selection: str = "best"
    merge_validation: bool = True
    choose: Callable[[dict[str, Any]], Any] | None = None  # a callable refit, which takes the place of selection
    threshold: Any = None
    calibration: str | None = None
    run_settings: tuple[tuple[str, Any], ...] = ()  # its own values for arguments of the whole run, such as cv

    @classmethod
    def of(cls, given: Any) -> "Search":
        """Return the search for an estimator, a pair with its grid, a search object or a NestedCrossValidator."""
        if isinstance(given, tuple) and len(given) == 2:
            return cls(*given).unpacked()
        search: Search = given._as_search() if hasattr(type(given), "_as_search") else cls(given).unpacked()
        return search

    def unpacked(self) -> "Search":
        search = self.estimator
        if isinstance(search, Mapping):
            return self._with_families(search)
        if isinstance(search, type) or not hasattr(search, "get_params") or not hasattr(search, "fit"):
            raise TypeError(
                f"Expected an estimator instance, such as SVC(), or an (estimator, param_grid) pair; got {search!r}."
            )
        if isinstance(search, DecidedClassifier) and self.param_grid is None and not self.decides:
            search._check_parameters()
            inner_cv = replace(self, inner_cv=search.cv).with_inner_cv(self.inner_cv).inner_cv
            rules = {"threshold": search.threshold, "calibration": search.calibration, "inner_cv": inner_cv}
            run_settings = self.run_settings + own_run_settings(search, ["pos_label"])
            return replace(self, estimator=search.estimator, run_settings=run_settings, **rules).unpacked()
        is_nested = hasattr(type(search), "_as_search")
        if not is_nested and is_ours(search) and hasattr(search, "pos_label"):
            return replace(self, run_settings=self.run_settings + own_run_settings(search, ["pos_label"]))
        if not is_nested and (type(search) not in (GridSearchCV, RandomizedSearchCV) or callable(search.refit)):
            return self
        if self.param_grid is not None or self.n_iter is not None:
            raise ValueError(
                f"The {type(search).__name__} already has its candidates. Leave param_grid and n_iter out."
            )
        if is_nested:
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
                inner_cv=DEFAULT_FOLDS if search.cv is None else search.cv,
                run_settings=own_run_settings(search, ["n_jobs", "error_score"]),
            )
        for name, field in {"threshold": "threshold", "calibration": "calibration", "refit": "choose"}.items():
            ours, theirs = getattr(self, field), getattr(inner, field)
            if ours is not None and theirs is not None and not are_same(ours, theirs):
                raise ValueError(f"{name} is {ours!r}, but the estimator has {theirs!r}. Set it in one place.")
        return replace(
            inner.with_inner_cv(self.inner_cv),
            selection=inner.selection if self.selection == "best" else self.selection,
            merge_validation=inner.merge_validation and self.merge_validation,
            choose=self.choose or inner.choose,
            threshold=inner.threshold if self.threshold is None else self.threshold,
            calibration=self.calibration or inner.calibration,
            run_settings=self.run_settings + inner.run_settings,
        )

    def with_inner_cv(self, inner_cv: Any) -> "Search":
        """Return the search with these inner splits. They replace a number of folds, but no splitter of its own."""
        if inner_cv is None:
            return self
        if not (self.inner_cv is None or is_integer(self.inner_cv) or are_same(self.inner_cv, inner_cv)):
            raise ValueError(f"inner_cv is {inner_cv!r}, but {self.name} has its own {self.inner_cv!r}. Set one.")
        return replace(self, inner_cv=inner_cv)

    def sampled(self, n_iter: int, random_state: Any) -> "Search":
        """Return the search with ``n_iter`` for each grid that holds a distribution and has no ``n_iter`` yet."""
        if self.has_families:
            families = {name: one.sampled(n_iter, random_state) for name, one in self.families.items()}
            return self if families == self.families else replace(self, estimator=families)
        sampled = replace(self, n_iter=n_iter, random_state=dict(self.run_settings).get("random_state", random_state))
        return sampled if self.n_iter is None and math.isinf(sampled.size_of_space()) else self

    def _with_families(self, given: Mapping[str, Any]) -> "Search":
        if not given or not all(isinstance(name, str) for name in given):
            raise TypeError(f"A dict of families needs at least one, with strings as names; got {list(given)}.")
        if self.param_grid is not None:
            raise ValueError("Each family brings its own grid, in a pair with its estimator. Leave param_grid out.")
        families = {name: Search.of(entry) for name, entry in given.items()}
        for name, one in families.items():
            has_own_rules = one.threshold is not None or one.calibration or one.choose or one.selection != "best"
            if one.has_families or has_own_rules or not one.merge_validation:
                raise ValueError(
                    f"The family {name!r} has its own families or rules of choice, but all are judged alike. "
                    "Give it only an estimator and a grid, and set the rest beside the dict."
                )
            if one.n_iter is None and one.param_grid is not None:
                families[name] = replace(one, n_iter=self.n_iter, random_state=self.random_state)
        families, own = {name: one.with_inner_cv(self.inner_cv) for name, one in families.items()}, {}
        for setting in ("scoring", "tuning_name", "inner_cv"):
            values = [getattr(one, setting) for one in families.values() if getattr(one, setting) is not None]
            if values and getattr(self, setting) is None:
                if len(set(map(repr, values))) > 1:
                    raise ValueError(
                        f"The families' searches differ in {setting}, but are judged together. Give all the same."
                    )
                own[setting] = min(values, key=lambda value: value is DEFAULT_FOLDS)
        run_settings = sum((one.run_settings for one in families.values()), self.run_settings)
        return replace(self, estimator=families, n_iter=None, run_settings=run_settings, **own)

    @property
    def has_families(self) -> bool:
        return isinstance(self.estimator, Mapping)

    @property
    def families(self) -> dict[str, "Search"]:
        """A search of one estimator is its own only family, with no name."""
        return dict(self.estimator) if self.has_families else {"": self}

    @property
    def estimators(self) -> list[Any]:
        return [family.estimator for family in self.families.values()]

    @property
    def decides(self) -> bool:
        return self.threshold is not None or self.calibration is not None

    @property
    def has_inner_loop(self) -> bool:
        return self.param_grid is not None or self.has_families or self.decides

    @property
    def name(self) -> str:
        if self.has_families:
            return " or ".join(self.families)
        return " or ".join(dict.fromkeys(map(name_of_model, self.swapped_in() or [self.estimator])))

    def swapped_in(self) -> list[Any]:
        """Return the last steps among which a pipeline's grid chooses."""
        if not isinstance(self.estimator, Pipeline) or self.param_grid is None:
            return []
        name, own = self.estimator.steps[-1]
        choices = [grid.get(name, [own]) for grid in self._grids()]
        return [step for steps in choices if not hasattr(steps, "rvs") for step in steps if hasattr(step, "fit")]

    def check(self) -> None:
        check_option("selection", self.selection, SELECTIONS)
        check_flag("merge_validation", self.merge_validation)
        check_inner_cv(self.inner_cv)
        check_option("calibration", self.calibration, [None, "sigmoid", "isotonic"])
        if self.choose is not None and self.selection != "best":
            raise ValueError(f"A callable refit and selection={self.selection!r} would both choose. Pass one of them.")
        for family in self.families.values() if self.has_families else ():
            family.check()
            if family.param_grid is not None and any("family" in grid for grid in family._grids()):
                raise ValueError('"family" names the winner, so no grid may vary it. Wrap that family in a pipeline.')
        if self.n_iter is not None:
            check_count("n_iter", self.n_iter, 1, math.inf)
            if self.param_grid is None:
                raise ValueError("n_iter samples from param_grid, which is None. Pass a grid, or leave n_iter out.")

    def _grids(self) -> list[Mapping[str, Any]]:
        grids = [self.param_grid] if isinstance(self.param_grid, Mapping) else self.param_grid
        if not isinstance(grids, list | tuple) or not grids or not all(isinstance(grid, Mapping) for grid in grids):
            raise TypeError(f"param_grid must be a dict, or a non-empty list of dicts; got {self.param_grid!r}.")
        for name, values in (item for grid in grids for item in grid.items()):
            if hasattr(values, "rvs"):
                if self.n_iter is None:
                    raise ValueError(
                        f"The grid gives a distribution for {name!r}. Say how many candidates to sample: pass n_iter "
                        "to NestedCrossValidator or compare_estimators, or wrap the estimator in RandomizedSearchCV."
                    )
            elif isinstance(values, str) or not isinstance(values, Sequence | np.ndarray):
                raise TypeError(f"param_grid needs a list of values for {name!r}; got {values!r}. Wrap it in a list.")
            elif not len(values):
                raise ValueError(f"param_grid has an empty list of values for {name!r}. Give one, or leave it out.")
        return list(grids)

    def size_of_space(self) -> float:
        """Return the number of settings without building the grid. It is infinite if the grid holds a distribution."""
        if self.has_families:
            return sum(family.size_of_space() for family in self.families.values())
        if self.param_grid is None:
            return 1
        grids = self._grids()
        if any(hasattr(values, "rvs") for grid in grids for values in grid.values()):
            return math.inf
        return sum(math.prod(map(len, grid.values())) for grid in grids)

    def count_candidates(self) -> int:
        count = sum(int(min(one.size_of_space(), one.n_iter or math.inf)) for one in self.families.values())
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

    def estimator_types(self, read_tags: Callable[[Any], Tags] = own_tags) -> set[str]:
        """Return the kinds of model, such as "classifier". A grid may supply a pipeline's last step."""
        kinds = set()
        for family in self.families.values():
            kind = read_tags(family.estimator).estimator_type
            kinds |= {kind} if kind else {read_tags(step).estimator_type for step in family.swapped_in()[:1]}
        return kinds - {None}


def own_run_settings(search: Any, names: Iterable[str]) -> tuple[tuple[str, Any], ...]:
    """Return those of a search's settings that differ from the defaults."""
    return tuple((name, getattr(search, name)) for name in names if not are_same(getattr(search, name), DEFAULTS[name]))


@dataclass(frozen=True, eq=False, repr=False)
class _NotGiven:
    """The default of an argument, which reads as its value but can be told from the same value that a caller gave."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return bool(self.value == other)

    def __repr__(self) -> str:
        return repr(self.value)


AGGREGATE: Any = _NotGiven(DEFAULTS["aggregate"])
RANDOM_STATE: Any = _NotGiven(DEFAULTS["random_state"])
SHARE_WORK: Any = _NotGiven(DEFAULTS["share_work"])


def settled(call: Mapping[str, Any], own: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return the run's settings, from the call's arguments and the estimators' own. Refuse two that conflict."""
    given = [
        (name, value)
        for name, value in call.items()
        if not isinstance(value, _NotGiven)
        and not (are_same(value, DEFAULTS[name]) and (value is None or name in _CHANGE_NO_NUMBER))
    ]
    settings: dict[str, Any] = {}
    for name, value in (*given, *own):
        if not are_same(settings.setdefault(name, value), value) and name not in _CHANGE_NO_NUMBER:
            first, second = ("the call", "an") if name in dict(given) else ("one estimator", "another")
            kept, other = (textwrap.shorten(repr(one), 100) for one in (settings[name], value))
            raise ValueError(
                f"{name} holds for the whole run, but {first} has {kept} and {second} estimator has {other}. Set it in "
                "one place."
            )
    return DEFAULTS | settings


def are_same(first: Any, second: Any) -> bool:
    """Compare by contents, since splitters have no equality of their own."""
    first, second = (one.item() if isinstance(one, np.generic) else one for one in (first, second))
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(are_same, first, second))
    if hasattr(first, "split") and hasattr(first, "__dict__"):
        return are_same(list(vars(first).items()), list(vars(second).items()))
    if isinstance(first, np.random.RandomState):
        return are_same(first.get_state(), second.get_state())
    return bool(np.array_equal(first, second)) or repr(first) == repr(second) == "nan"
