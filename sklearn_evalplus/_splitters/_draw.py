"""Draw a run's splits once, check that nothing leaks, and give the same rule to whatever splits rows in a fit."""

import copy
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.model_selection import (
    PredefinedSplit,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
    check_cv,
)

from .._data.arrays import Array, RowSet, Split, codes_by_appearance, first_leaked, take_rows
from .._data.screens import ARE_DISTINCT_CASES, find_copies
from .._data.targets import Dataset, Target
from .._validation import check_count, is_integer, is_number
from ._base import Layout, NestedSplit, SeededSplitter, assign_holdout, strata_of
from ._design import Design, least_gap
from ._holdout import HoldoutSplit, PredefinedHoldoutSplit
from ._kfold import BootstrapSplit, NestedKFold

_DEFAULT_INNER_FOLDS = 5
_STRATIFYING = (RepeatedStratifiedKFold, StratifiedGroupKFold, StratifiedKFold, StratifiedShuffleSplit)
IS_A_PARTITION = " If cv is one listed split, and the order of the rows means nothing, say so with inner_cv=KFold()."
MOST_FITS = 10_000_000
_MOST_SPLITS, _MOST_SPLIT_ROWS = 200_000, 5_000_000_000


def check_plan_size(n_fits: int, what: str) -> None:
    if n_fits > MOST_FITS:
        raise ValueError(
            f"{what} would need at least {n_fits:,} fits, and the limit for one run is {MOST_FITS:,}. "
            "Sample the grid with n_iter, or use fewer splits."
        )


def check_split_count(n_splits: int, n_rows: int, what: str) -> None:
    if n_splits > _MOST_SPLITS or n_splits * n_rows > _MOST_SPLIT_ROWS:
        raise ValueError(
            f"{what} would need {n_splits:,} splits of {n_rows:,} rows. The limit for one run is {_MOST_SPLITS:,} "
            f"splits, and {_MOST_SPLIT_ROWS:,} for splits times rows. Use fewer splits."
        )


def _is_splitter(cv: Any) -> bool:
    return hasattr(cv, "split") and not isinstance(cv, str | bytes)


def _is_known(splitter: Any) -> bool:
    return type(splitter).__module__.partition(".")[0] in ("sklearn", "sklearn_evalplus")


def is_ready_made(cv: Any) -> bool:
    """Return whether ``cv`` holds fixed row positions, also as scikit-learn's ``check_cv`` wraps them."""
    return not _is_splitter(cv) or isinstance(cv, PredefinedSplit | PredefinedHoldoutSplit | type(check_cv([])))


def keeps_copies_together(cv: Any) -> bool:
    """Return whether ``cv`` is one of ours that is free to choose its rows."""
    if isinstance(cv, HoldoutSplit):
        return not is_ready_made(cv) and cv.shuffle
    return cv is None or is_integer(cv) or isinstance(cv, SeededSplitter)


def is_made_for_time(cv: Any) -> bool:
    is_holdout = isinstance(cv, HoldoutSplit) and not is_ready_made(cv) and not cv.shuffle and cv.stratify is not True
    return is_holdout or isinstance(cv, TimeSeriesSplit)


def with_time_order(
    outer: "OuterSplits", data: Dataset, dates: Any, inner_cvs: list[Any]
) -> tuple["OuterSplits", Dataset]:
    """Return the splits and the data in time order, if a ``time`` was given or the splits all look forward.

    ``dates`` are those of a pandas index, or None. Without them and a ``time``, each row is a period. One
    listed split is then just a partition in file order, if groups, sorted classes or an inner splitter say so.
    """
    cv, target = outer.cv, data.target
    is_listed = cv is not None and is_ready_made(cv) and not isinstance(cv, PredefinedHoldoutSplit)
    ignores_time = any(_is_splitter(one) and not is_made_for_time(one) for one in inner_cvs)
    is_sorted = target.n_classes > 0 and np.count_nonzero(np.diff(target.codes)) < 2 * target.n_classes
    if len(outer.splits) == 1 and dates is None and (ignores_time or is_sorted or data.groups is not None):
        is_listed = False
    if target.periods is None and (is_made_for_time(cv) or is_listed or (_is_splitter(cv) and not _is_known(cv))):
        by_position = replace(target, periods=np.arange(data.n))
        dated = by_position if dates is None or dates.hasnans else target.with_time(dates)
        if any(one.periods is not None and least_gap(outer.splits, one.periods) >= 0 for one in (by_position, dated)):
            target = dated
            pairs = ([part.array() for part in split] for split in outer.splits)
            outer = replace(outer, splits=_checked(pairs, replace(data, target=dated), "cv"))
    if target.periods is None:
        return outer, data
    data = replace(data, target=replace(target, gap=least_gap(outer.splits, target.periods)))
    return OuterSplits.of(cv, outer.splits, data), data


def check_inner_cv(inner_cv: Any) -> None:
    if is_integer(inner_cv):
        check_count("inner_cv", inner_cv, 2)
    elif inner_cv is not None and is_ready_made(inner_cv):
        raise ValueError(
            f"inner_cv (or a search's cv) must be an int or a splitter; got {type(inner_cv).__name__}. Ready-made "
            "indices cannot serve, because each outer training set has other rows."
        )


@dataclass(frozen=True, eq=False)
class OuterSplits:
    """A run's outer splits, and the ``cv`` that gave them."""

    cv: Any
    splits: list[Split]
    design: Design

    @classmethod
    def draw(cls, cv: Any, data: Dataset, seed: int) -> "OuterSplits":
        if cv is None or is_integer(cv):
            check_count("cv", 5 if cv is None else cv, 2)
            options: dict[str, Any] = {"random_state": seed}
            if strata_of(data.target.y, "auto") is not None and not data.target.kind.stratified_by:
                options["stratify"] = False  # a regression's few values are no classes
            if data.target.periods is not None:
                cv = TimeSeriesSplit(cv or 5)
            else:
                is_repeated = cv is None and not data.target.is_large(data.sample_weight)
                cv = NestedKFold(cv or 5, n_repeats=5 if is_repeated else 1, **options)
        if isinstance(cv, PredefinedSplit) and len(cv.test_fold) != data.n:
            raise ValueError(
                f"cv has fold numbers for {len(cv.test_fold)} rows, and X has {data.n}. Pass one for each."
            )
        if isinstance(cv, HoldoutSplit):
            drawn: Iterable[Any] = [(s.train, s.test) for s in _nested(cv, data)]
        elif _is_splitter(cv):
            drawn = _apply(cv, data, np.arange(data.n))
        elif isinstance(cv, Iterable) and not isinstance(cv, str):
            drawn = cv
        else:
            raise ValueError(f"cv must be None, an int, a splitter or a list of (train, test) pairs; got {cv!r}.")
        return cls.of(cv, _checked(drawn, data, "cv"), data)

    @classmethod
    def of(cls, cv: Any, pairs: list[Split], data: Dataset) -> "OuterSplits":
        if not pairs:
            raise ValueError("cv gave no splits. A generator can be used only once: pass a list or a splitter.")
        is_ordered = data.target.periods is not None
        if isinstance(cv, SeededSplitter) and not is_ordered:
            is_stratified = cv._layout(*_arguments(cv, data)).strata is not None
        else:
            is_unknown = not (_is_known(cv) or is_ready_made(cv) or is_ordered)
            is_stratified = isinstance(cv, _STRATIFYING) or (is_unknown and _keep_class_shares(pairs, data.target))
        source = describe_splitter(cv) if _is_splitter(cv) else "a given list of splits"
        return cls(cv, pairs, Design.read(pairs, data.n, is_stratified, source, is_ordered=is_ordered))

    def drawn_again(self, data: Dataset) -> "OuterSplits":
        """Return the splits for another target, on which stratified ones depend."""
        return self if is_ready_made(self.cv) else self.draw(self.cv, data, 0)

    def are_fixed(self, other: Dataset) -> bool:
        """Return whether the splits may suit the true target, but would not follow another one, as ``other`` has."""
        return is_ready_made(self.cv) or (not _is_known(self.cv) and self.drawn_again(other).splits == self.splits)

    def moved(self, order: Array, data: Dataset) -> "OuterSplits":
        """Return the splits in which each row stands where the row ``order`` gives for it stood."""

        def follow(part: RowSet) -> Array:
            return np.repeat(np.arange(data.n), np.bincount(part.array(), minlength=data.n)[order])

        splits = [Split.of(follow(train), follow(test)) for train, test in self.splits]
        return self.of(splits, splits, data)

    def unused_rows(self, target: Target) -> Array:
        is_used = ~target.is_labelled
        for train, test in self.splits:
            is_used[train.array()] = is_used[test.array()] = True
        return np.flatnonzero(~is_used)

    def resolve_inner(self, inner_cv: Any) -> Any:
        """Return what splits each training set: an int, a splitter, or None for the outer splitter's inner pairs."""
        if inner_cv is not None or hasattr(self.cv, "split_nested"):
            return inner_cv
        return _DEFAULT_INNER_FOLDS if is_ready_made(self.cv) or isinstance(self.cv, BootstrapSplit) else self.cv

    def inner_pairs(self, inner_cv: Any, data: Dataset) -> Iterator[list[Split]]:
        """Yield the (train, validation) pairs of each outer split."""
        inner_cv = self.resolve_inner(inner_cv)
        if inner_cv is not None:
            for pair in self.splits:
                yield split_inside(pair.train, inner_cv, data)
            return
        nested = (split for split in _nested(self.cv, data) if data.target.is_labelled[split.test].any())
        for outer, split in zip(self.splits, nested, strict=True):
            if np.isin(split.test, np.concatenate([rows for pair in split.inner for rows in pair]), kind="table").any():
                raise ValueError("The inner pairs of cv.split_nested hold outer test rows. Pass inner_cv.")
            if data.target.labelled(RowSet.of(data.target.in_time_order(np.asarray(split.test)))) != outer.test:
                raise ValueError("cv.split_nested and cv.split give different splits. Seed cv, or pass inner_cv.")
            yield _checked(split.inner, data, "cv")


def describe_splitter(cv: Any) -> str:
    """Return a splitter in words, such as "KFold (3 splits, shuffled with seed 0)"."""
    settings = {name: value for name, value in vars(cv).items() if is_number(value)} if hasattr(cv, "__dict__") else {}
    seed, n_splits = settings.pop("random_state", None), settings.pop("n_splits", None)
    n_repeats = settings.pop("n_repeats", 1)
    details = [] if n_splits is None else [f"{n_splits} splits"]
    details += [f"{name.replace('_', ' ')} {value:g}" for name, value in settings.items() if name[0] != "_" and value]
    details += [f"{n_repeats} repeats"] if n_repeats > 1 else []
    is_shuffled = getattr(cv, "shuffle", seed is not None)
    details += [f"shuffled with seed {seed}" if seed is not None else "shuffled"] if is_shuffled else []
    return type(cv).__name__ + (f" ({', '.join(details)})" if details else "")


def _keep_class_shares(splits: list[Split], target: Target) -> bool:
    """Return whether every test part has each class's overall share, to within one row."""
    parts = (split.test.array() for split in splits)
    gaps = (target.class_counts(rows) - target.class_counts() * len(rows) / len(target.y) for rows in parts)
    return target.n_classes > 0 and all(np.abs(gap).max() <= 1 for gap in gaps)


def split_inside(train: RowSet, inner_cv: Any, data: Dataset) -> list[Split]:
    rows = train.array()
    # Copies of a row, as in a bootstrap sample, must stay on one side.
    distinct = rows if np.bincount(rows).max() == 1 else np.unique(rows)
    if is_integer(inner_cv) and data.target.periods is not None:
        inner_cv = TimeSeriesSplit(inner_cv, gap=data.target.gap)
    elif is_integer(inner_cv):
        inner_cv = NestedKFold(inner_cv, stratify=bool(data.target.kind.stratified_by) and "auto", shuffle=False)
    try:
        drawn = ([distinct[side] for side in pair] for pair in _apply(inner_cv, data, distinct))
        if len(distinct) < len(rows):
            drawn = ([rows[np.isin(rows, side)] for side in pair] for pair in drawn)
        pairs = _checked((_purged(pair, data.target) for pair in drawn), data, "the inner splitter")
        if not pairs:
            raise ValueError("It gave no splits. If it holds a generator, that can be used only once.")
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"A training set cannot be split for tuning; pass another inner_cv, such as a smaller number of folds. "
            f"{error}"
        ) from error
    return pairs


def _purged(pair: Any, target: Target) -> Any:
    """Return a split that looks forward without the training rows that lie in the gap, or whose group is validated."""
    train, test = pair
    if target.periods is None or not len(test) or target.periods[train].max(initial=-1) >= target.periods[test].min():
        return pair
    is_kept = target.periods[train] < target.periods[test].min() - target.gap
    if target.groups is not None:
        is_kept &= ~np.isin(target.groups[train], target.groups[test])
    return train[is_kept], test


def _by_period(splitter: Any, data: Dataset, rows: Array) -> tuple[Array, Callable[[Any], Any]]:
    """Return the rows that a splitter gets, and what turns its positions into positions among all these rows.

    In time order it gets one row for each period, sorted. Otherwise, or if it holds fixed positions, it gets them all.
    """
    if data.target.periods is None or is_ready_made(splitter):
        return rows, lambda side: side
    periods, stand_ins = data.target.periods[rows], np.full(data.target.periods.max() + 1, -1)
    stand_ins[periods] = rows
    present = np.flatnonzero(stand_ins >= 0)
    return stand_ins[present], lambda side: np.flatnonzero(np.isin(periods, present[side], kind="table"))


def _nested(cv: Any, data: Dataset) -> Iterator[NestedSplit]:
    given, expand = _by_period(cv, data, np.arange(data.n))
    for split in _copy_of(cv).split_nested(*_arguments(cv, data, given)):
        inner = [(expand(train), expand(validation)) for train, validation in split.inner]
        yield NestedSplit(expand(split.train), expand(split.test), inner)


def _arguments(splitter: Any, data: Dataset, rows: Array | None = None) -> list[Any]:
    """Return the X, the y and any groups with which to call a splitter on some rows; by default on all."""
    target, rows = data.target, np.arange(data.n) if rows is None else rows
    groups = target.named_groups if isinstance(splitter, SeededSplitter) else data.groups
    groups = groups if target.period_names is None else None  # a period has no one group
    # The run has looked for copies already, so the known splitters need only the number of rows.
    X = np.zeros((len(rows), 1)) if _is_known(splitter) else take_rows(data.X, rows)
    return [X, target.y[rows] if _is_known(splitter) else target.take(rows), None if groups is None else groups[rows]]


def _apply(splitter: Any, data: Dataset, rows: Array) -> Iterator[Any]:
    """Split these rows, with a copy of the splitter so that the user's RandomState does not advance."""
    given, expand = _by_period(splitter, data, rows)
    arguments = [one for one in _arguments(splitter, data, given) if one is not None]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")  # a straddling group is refused anyway
        if _is_known(splitter):
            check_split_count(splitter.get_n_splits(*arguments), len(rows), f"The splitter {type(splitter).__name__}")
        pairs: Iterable[Any] = _copy_of(splitter).split(*arguments)
        if data.target.periods is None:
            return iter(pairs)
        try:
            return ([expand(side) for side in pair] for pair in list(pairs))
        except ValueError as error:
            hint = IS_A_PARTITION if data.target.period_names is None else ""
            raise ValueError(
                f"{type(splitter).__name__} cannot split {len(given)} periods, which it takes as its samples: {error} "
                f"Use fewer splits, or a smaller gap or test_size. Inner splits keep the gap of the outer ones.{hint}"
            ) from None


def _copy_of(splitter: Any) -> Any:
    """Return a copy of a splitter, or the splitter itself if it cannot be copied, as when it holds a generator."""
    try:
        return copy.deepcopy(splitter)
    except (TypeError, copy.Error):
        return splitter


def _checked(pairs: Iterable[Any], data: Dataset, source: str) -> list[Split]:
    """Return the splits, with only labelled test rows. Refuse one that leaks."""
    target, splits = data.target, []
    for pair in pairs:
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"{source} must give (train, test) pairs of row positions.")
        train, test = (_positions(side, data.n, source) for side in pair)
        if (row := first_leaked(np.arange(data.n), train, test)) is not None:
            raise ValueError(f"{source} puts row {row} in both parts of a split. The parts must not overlap.")
        if target.periods is not None and target.periods[train].max() >= target.periods[test].min():
            raise ValueError(
                f"The rows are in time order, but {source} trains on row {train[target.periods[train].argmax()]} and "
                f"tests row {test[target.periods[test].argmin()]}, which is no later. Use an int, TimeSeriesSplit or "
                "HoldoutSplit(shuffle=False)."
            )
        if target.groups is not None and (row := first_leaked(target.groups, train, test)) is not None:
            what, remedy = f"group {target.name_of_group(row)!r}", "or GroupKFold, or an int."
            if target.groups_are_copies:
                what, remedy = f"copies of row {row}", f"or an int. {ARE_DISTINCT_CASES}"
            elif target.periods is not None:
                remedy = "and no time; or leave groups out, since the series of a panel are no groups."
            raise ValueError(
                f"{source} puts {what} on both sides of a split, which would leak. Use a splitter that keeps them "
                f"together, such as NestedKFold {remedy}"
            )
        splits.append(Split.of(target.in_time_order(train), target.in_time_order(test[target.is_labelled[test]])))
    return [split for split in splits if split.test.size]


def _positions(side: Any, n: int, source: str) -> Array:
    rows = np.asarray(side)
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"{source} gives a split with an empty part. Every part needs at least one row.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n:
        raise ValueError(f"{source} must give integer row positions from 0 to {n - 1}, not index labels.")
    return rows.astype(np.intp, copy=False)


def with_copies(data: Dataset) -> Dataset:
    """Return data without groups with each row and its copies as a group, if there are many copies."""
    if data.groups is not None:
        return data
    return replace(data, target=data.target.with_copies(find_copies(data.X, data.target.y, data.target.strata)))


@dataclass(frozen=True, eq=False)
class SplitRule:
    """The rows that one fit gets, and the ways to split them that keep each group, and each row's copies, together.

    In time order they also look only forward. The methods take and return positions among these rows.
    """

    data: Dataset
    rows: Array  # in the data; a bootstrap sample has some of them several times

    def take(self, positions: Array) -> "SplitRule":
        return replace(self, rows=self.rows[positions])

    @cached_property
    def units(self) -> Array:
        """A number for each row, which the rows that must stay together share."""
        groups = self.data.target.groups
        return codes_by_appearance(self.rows if groups is None else groups[self.rows])

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def joins_rows(self) -> bool:
        """Whether a plain split of the rows could break the rule."""
        return self.is_in_time or self.n_units < len(self.rows)

    @property
    def is_in_time(self) -> bool:
        return self.data.target.periods is not None

    def handed_to(self, data: Dataset) -> Dataset:
        """Return the data that one of our own estimators has read from these rows, with their periods and the gap."""
        target = self.data.target
        if target.periods is None:
            return data
        return replace(data, target=replace(data.target, periods=target.periods[self.rows], gap=target.gap))

    def folds(self, cv: Any, shuffle: bool = False) -> list[tuple[Array, Array]]:
        """Return the (train, test) pairs of a splitter or of a number of folds: fewer, if units are too few."""
        target = self.data.target
        if is_integer(cv) and target.periods is not None:
            cv = max(2, min(cv, len(np.unique(target.periods[self.rows])) // (target.gap + 2) - 1))
        elif is_integer(cv):
            codes = target.codes[self.rows] if target.n_classes else np.zeros(len(self.rows))
            most = min(len(np.unique(self.units[codes == code])) for code in np.unique(codes))
            stratify = bool(target.kind.stratified_by) and "auto"
            cv = NestedKFold(max(2, min(cv, most)), stratify=stratify, shuffle=shuffle)
        splits = split_inside(RowSet.of(self.rows), cv, self.data)
        return [(self._positions_of(train), self._positions_of(test)) for train, test in splits]

    def _positions_of(self, part: RowSet) -> Array:
        return np.flatnonzero(np.isin(self.rows, part.array()))

    def holdout(self, size: float, seed: int | None) -> tuple[Array, Array]:
        """Return the training and the validation rows: stratified at random; in time, or unseeded, the last ones."""
        target, rng = self.data.target, None if seed is None else np.random.default_rng(seed)
        if target.periods is not None:
            periods = target.periods[self.rows]
            n_held_out = min(int(size) if is_integer(size) else math.ceil(size * len(periods)), len(periods))
            is_held_out = periods >= max(np.sort(periods)[-n_held_out], periods.min() + 1)
            sides = _purged((self.rows[~is_held_out], self.rows[is_held_out]), target)
            if not all(map(len, sides)):
                raise ValueError("There are too few periods for a validation part and the gap. Use fewer splits.")
            return self._positions_of(RowSet.of(sides[0])), np.flatnonzero(is_held_out)
        codes = codes_by_appearance(target.codes[self.rows]) if target.n_classes else None
        layout = Layout(len(self.rows), None if rng is None else codes, self.units if self.joins_rows else None)
        is_held_out = assign_holdout(layout, {"validation_size": size}, rng) == 1
        if codes is not None:  # a class must not be left without training rows
            is_held_out &= ~np.isin(self.units, self.units[~np.isin(codes, codes[~is_held_out])])
        if not is_held_out.any():
            raise ValueError("No validation rows can be held out without taking a whole class. Pass more groups.")
        return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
