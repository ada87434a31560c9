"""The target with its groups, the kinds of target, and the data set of one run."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .arrays import (
    Array,
    PickledByFields,
    RowSet,
    as_ids,
    as_sliceable,
    as_values,
    as_weights,
    check_class_labels,
    check_row_counts,
    codes_by_appearance,
    event_first,
    is_sparse,
    is_special_label,
    n_rows,
    read_only,
    take_rows,
)
from .names import check_index_order, index_of
from .periods import as_periods
from .responses import RISK_SCORE

_MANY_UNITS, _MANY_OF_A_KIND, ALWAYS_LARGE = 2000, 1000, 20_000


class TargetKind(NamedTuple):
    """One kind of target. ``Target.kind`` says which a run has."""

    name: str  # as in the catalogue of metrics
    words: str
    metrics: tuple[str, ...]  # some that suit it; the first is the default
    stratified_by: str = ""  # what our own splits keep the shares of
    responses: tuple[str, ...] = ("predict",)  # those that are stored whatever the metrics
    row_word: str = "rows"


_OF_CLASSES = ("predict", "predict_proba", "decision_function")
CLASSES = TargetKind("classes", "one column of class labels", ("accuracy", "uar", "f1_macro"), "class", _OF_CLASSES)
LABELS = TargetKind("classes", "several columns of labels", ("accuracy", "f1_macro"), "", _OF_CLASSES)
VALUES = TargetKind("values", "a regression's values", ("r2", "neg_mean_absolute_error"))
SURVIVAL = TargetKind("survival", "survival times", ("concordance_index",), "event", ("predict", RISK_SCORE))
SCORES = TargetKind("scores", "one score for each item, and no labels or predictions", (), row_word="items")


@dataclass(frozen=True, eq=False)
class Target(PickledByFields):
    """All that scoring and inference know of the data."""

    y: Array
    is_classification: bool
    groups: Array | None = None  # codes from 0, in order of appearance
    given: Any = None  # y as the user's code gets it, if that is not the array y
    group_names: Array | None = None  # by code
    declared_classes: Array | None = None  # sorted, if y lacks a class, or marks unlabelled rows
    column_names: tuple[Any, ...] = ()  # the user's names for several columns, or for the event and the time
    has_truth: bool = True  # if not, the responses are the items' scores, and y is all ones
    groups_are_copies: bool = False  # the user passed no groups, and each of these is a row with its copies
    periods: Array | None = None  # if the rows are in time order: codes from 0 for the earliest
    period_names: Array | None = None  # by code, unless each row is a period by its position
    gap: int = 0  # the periods that every split leaves out between its training rows and its test rows
    pos_label: Any = None  # one of two classes, if the user named the positive one

    @property
    def kind(self) -> TargetKind:
        if self.is_classification:
            return CLASSES if self.y.ndim == 1 else LABELS
        return SURVIVAL if self.y.dtype.names else VALUES if self.has_truth else SCORES

    def require(self, what: str, *kinds: TargetKind) -> None:
        if self.kind not in kinds:
            raise ValueError(f"{what} needs {' or '.join(kind.words for kind in kinds)}; this has {self.kind.words}.")

    @property
    def columns(self) -> list[Any]:
        """The names, or else the positions, of the columns of a y that has several."""
        return list(self.column_names or range(self.y.shape[1]))

    def take(self, rows: Array) -> Any:
        """Return these rows' targets as the user passed them: in the same shape and container, with the same labels."""
        if self.given is not None:
            return take_rows(self.given, rows)
        if self.kind == SURVIVAL and self.column_names:
            return self.y[rows].astype(list(zip(self.column_names, (bool, float), strict=True)))
        return self.y[rows]

    def with_groups(self, groups: Array | None) -> "Target":
        if groups is None:
            return self
        codes = codes_by_appearance(groups)
        return replace(self, groups=codes, group_names=groups[np.unique(codes, return_index=True)[1]])

    def with_time(self, time: Any) -> "Target":
        if time is None:
            return self
        periods, names = as_periods(time)
        check_row_counts(len(self.y), time=periods)
        return replace(self, periods=periods, period_names=names)

    def with_pos_label(self, pos_label: Any) -> "Target":
        if pos_label is None:
            return self
        if self.n_classes != 2:
            found = f"{self.n_classes} classes" if self.n_classes else self.kind.words
            raise ValueError(f"pos_label names one of two classes, but y holds {found}. Leave pos_label out.")
        labels = self.classes.tolist()
        if np.ndim(pos_label) or pos_label not in labels:
            raise ValueError(f"pos_label must be one of the classes in y, {labels}; got {pos_label!r}.")
        return replace(self, pos_label=labels[labels.index(pos_label)])

    @property
    def positive(self) -> int | None:
        """The position of the class that the user named as positive, or None."""
        return None if self.pos_label is None else int(self.classes.tolist().index(self.pos_label))

    def in_time_order(self, rows: Array) -> Array:
        """Return the rows as they are, or sorted by their period if they have one."""
        return rows if self.periods is None else rows[np.argsort(self.periods[rows], kind="stable")]

    def with_copies(self, copies: Array | None) -> "Target":
        """Return the target in which the rows with one number in ``copies`` are a group."""
        return self if copies is None else replace(self, groups=codes_by_appearance(copies), groups_are_copies=True)

    def as_binary(self, is_positive: Array) -> "Target":
        """Return a target of two classes with the same groups and periods."""
        return Target(is_positive, True, self.groups, declared_classes=np.array([False, True]), periods=self.periods)

    def with_every_class(self) -> "Target":
        """Return the target with a made-up row of each declared class, on which a scorer can be tried."""
        if self.declared_classes is None or self.class_counts().all():
            return self
        return Target(np.append(self.y, self.classes), True, pos_label=self.pos_label)

    def permuted(self, order: Array) -> "Target":
        """Return the target in which each row has the value of the row that ``order`` gives for it. The groups stay."""
        given: Any = None if self.given is None else take_rows(self.given, order)
        if hasattr(given, "iloc"):  # or code that aligns y with X would undo the shuffle
            given = given.set_axis(self.given.index)
        return replace(self, y=self.y[order], given=given)

    def weights_after(self, order: Array, weights: Array) -> Array:
        """Return the weights for ``permuted(order)``. Each target's mean weight moves with it, and the rest stays.

        Weights that balance the classes would otherwise suit the true labels only.
        """
        values = np.unique(self.y, axis=0, return_inverse=True)[1].ravel() if self.y.ndim > 1 else self.y
        codes = codes_by_appearance(values)
        means = (np.bincount(codes, weights) / np.bincount(codes, weights > 0).clip(1))[codes]
        return np.asarray(means[order] * np.divide(weights, means, out=np.zeros(len(means)), where=means > 0))

    @cached_property
    def is_given_plainly(self) -> bool:
        """Whether ``take`` differs from ``y`` in its container at most."""
        if self.given is None:
            return True
        if is_sparse(self.given):
            return False
        values = np.asarray(self.given, dtype=object)
        return values.shape == self.y.shape and not any(map(is_special_label, set(map(type, values.flat))))

    @property
    def named_groups(self) -> Array | None:
        """Each row's group, by the user's name for it where that is known."""
        return self.groups if self.groups is None or self.group_names is None else self.group_names[self.groups]

    def name_of_group(self, row: int) -> Any:
        assert self.groups is not None
        return (self.groups[[row]] if self.group_names is None else self.group_names[self.groups[[row]]]).tolist()[0]

    @property
    def is_numeric(self) -> bool:
        return self.y.dtype.kind in "biuf"

    @cached_property
    def is_multilabel(self) -> bool:
        return self.is_classification and self.y.ndim == 2 and self.is_numeric and bool(np.isin(self.y, (0, 1)).all())

    @cached_property
    def classes(self) -> Array:
        """The sorted labels; empty for a regression or a target with several columns."""
        if self.declared_classes is not None:
            return self.declared_classes
        return np.unique(self.y) if self.is_classification and self.y.ndim == 1 else np.empty(0)

    @cached_property
    def codes(self) -> Array:
        """The position of each row's class. An unlabelled row has the position after the last."""
        return np.where(self.is_labelled, np.searchsorted(self.classes, self.y), self.n_classes)

    @cached_property
    def is_labelled(self) -> Array:
        """False for the rows that a semi-supervised model trains on without a label. They are never scored."""
        return np.ones(len(self.y), bool) if self.declared_classes is None else np.isin(self.y, self.declared_classes)

    def labelled(self, part: RowSet) -> RowSet:
        return part if self.is_labelled.all() else part.where(self.is_labelled)

    @property
    def strata(self) -> Array | None:
        """A number for each row's class, or for whether it had an event; None for any other target."""
        if not self.kind.stratified_by:
            return None
        return codes_by_appearance(self.y["event"] if self.kind == SURVIVAL else self.y)

    def is_large(self, weights: Array | None) -> bool:
        """Return whether there are so many independent units that chance in the splits and the training is small."""
        is_counted = self.is_labelled if weights is None else self.is_labelled & (weights > 0)
        units = np.flatnonzero(is_counted) if self.groups is None else self.groups[is_counted]
        y = self.y[is_counted]
        kinds: Iterable[Array] = [y["event"]] if self.kind == SURVIVAL else []
        if self.is_classification:
            kinds = (column == label for column in y.reshape(len(y), -1).T for label in np.unique(column))
        n_units = int(np.count_nonzero(np.bincount(units)))
        has_enough = (np.count_nonzero(np.bincount(units[own])) >= _MANY_OF_A_KIND for own in kinds)
        return n_units >= ALWAYS_LARGE or (n_units >= _MANY_UNITS and all(has_enough))

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def class_counts(self, rows: Array | slice = slice(None), weights: Array | None = None) -> Array:
        own = None if weights is None else weights[rows]
        return np.bincount(self.codes[rows], own, self.n_classes)[: self.n_classes or None]


def target_of(y: Array, given: Any, is_classification: bool, classes: Array | None = None) -> Target:
    """Return the target for ``as_values(given)``, and refuse one that nothing can be learnt from or scored on."""
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold labels or real numbers.")
    if y.dtype.names and is_classification:
        raise ValueError("y holds survival times, but the model or a metric is for classes. Use one for survival.")
    if y.dtype.names and not y["event"].any():
        raise ValueError("y has no events: every time is censored. Check that True marks an event.")
    names = tuple(getattr(given, "columns", ())) if y.ndim == 2 else ()
    if y.dtype.names:
        names = tuple(event_first(np.asarray(given).dtype))
    names = names if len(set(names)) == len(names) else ()
    return Target(read_only(y), is_classification, declared_classes=classes, column_names=names)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The checked inputs of one run."""

    X: Any
    target: Target
    sample_weight: Array | None = None
    index: Array | None = None  # see index_of

    @classmethod
    def check(
        cls, X: Any, y: Any, groups: Any, sample_weight: Any, is_classification: bool, classes: Array | None = None
    ) -> "Dataset":
        if y is None:
            raise ValueError("Evaluation requires y to be passed, but the target y is None.")
        containers = {"X": X, "y": y, "groups": groups, "sample_weight": sample_weight}
        check_index_order(containers)
        X = as_sliceable(X)
        given, y = y, as_values(y, "y")
        groups = None if groups is None else as_ids(groups, "groups")
        sample_weight = as_weights(sample_weight)
        check_row_counts(n_rows(X), y=y, groups=groups, sample_weight=sample_weight)
        target = replace(target_of(y, given, is_classification, classes), given=_as_given(given, y)).with_groups(groups)
        if is_classification:
            check_class_labels(y, "y")
        if target.n_classes == 1:
            raise ValueError(f"y has only one class ({target.classes[0].item()!r}); a classifier needs at least two.")
        return cls(X, target, sample_weight, index_of(*containers.values()))

    @cached_property
    def groups(self) -> Array | None:
        """The groups that the user passed, by their names."""
        return None if self.target.groups_are_copies else self.target.named_groups

    @property
    def n(self) -> int:
        return len(self.target.y)


def as_given(y: Any) -> Any:
    """Check ``y``, and return a copy in the form in which the user's code gets it."""
    values = as_values(y, "y")
    return Target(values, False, given=_as_given(y, values)).take(np.arange(len(values)))


def _as_given(given: Any, y: Array) -> Any:
    """Return a copy of ``y`` as it came in. Only values that scikit-learn would refuse or misread are converted."""
    if isinstance(given, list | tuple):
        has_special_strings = y.dtype.kind == "U" and any(map(is_special_label, set(map(type, given))))
        return y.tolist() if has_special_strings else copy.deepcopy(list(given))
    given = as_sliceable(given)
    if y.dtype.kind in "biuf" and not is_sparse(given) and np.asarray(given).dtype.hasobject:
        return given.astype(y.dtype) if hasattr(given, "astype") else y
    if isinstance(given, np.ndarray):
        if given.dtype.kind == "T":
            return y.reshape(given.shape)
        return None if (given.shape, given.dtype) == (y.shape, y.dtype) else np.array(given)
    return copy.deepcopy(given) if hasattr(given, "shape") else None
