"""Users' containers in, plain arrays and row slices out. Rows are always taken by position."""

import copy
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral, Number
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable

from ._names import as_text, check_index_order, index_of
from ._target_kinds import CLASSES, LABELS, SCORES, SURVIVAL, VALUES, TargetKind

_LARGEST_EXACT = 2**53  # of the whole numbers that a float can hold
T = TypeVar("T")
Array: TypeAlias = NDArray[Any]
Table: TypeAlias = dict[str, Any]  # columns of equal length
Responses: TypeAlias = Mapping[str, Array]  # the name of a prediction method -> its output


class RowSet(NamedTuple):
    """Ordered row positions, hashable and compact, so that a plan's memory does not grow with its folds."""

    data: bytes
    is_bitmask: bool
    size: int

    @classmethod
    def of(cls, rows: Array) -> "RowSet":
        if len(rows) and 32 * len(rows) > rows[-1] and (rows[1:] > rows[:-1]).all():
            mask = np.zeros(rows[-1] + 1, dtype=bool)
            mask[rows] = True
            return cls(np.packbits(mask).tobytes(), True, len(rows))
        return cls(rows.astype("<u4").tobytes(), False, len(rows))

    def array(self) -> Array:
        if self.is_bitmask:
            return np.flatnonzero(np.unpackbits(np.frombuffer(self.data, dtype=np.uint8)).view(bool))
        return np.frombuffer(self.data, dtype="<u4").astype(np.intp)


class Split(NamedTuple):
    """Rows to fit on, and rows to score on."""

    train: RowSet
    test: RowSet

    @classmethod
    def of(cls, train: Array, test: Array) -> "Split":
        return cls(RowSet.of(train), RowSet.of(test))


class PickledByFields:
    """For a dataclass: its cached properties are neither pickled nor restored."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        vars(self).update({field.name: state[field.name] for field in fields(self) if field.name in state})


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
        """Return these rows' targets for the user's code: in the shape and container, and with the labels, that came
        in.
        """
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

    def with_copies(self, copies: Array | None) -> "Target":
        """Return the target in which the rows with one number in ``copies`` are a group."""
        return self if copies is None else replace(self, groups=codes_by_appearance(copies), groups_are_copies=True)

    def as_binary(self, is_positive: Array) -> "Target":
        """Return a target of two classes with the same groups."""
        return Target(is_positive, True, self.groups, declared_classes=np.array([False, True]))

    def with_every_class(self) -> "Target":
        """Return the target with a made-up row of each declared class, on which a scorer can be tried."""
        if self.declared_classes is None or self.class_counts().all():
            return self
        return Target(np.append(self.y, self.classes), True)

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
        return values.shape == self.y.shape and not any(map(_is_special_label, set(map(type, values.flat))))

    @property
    def named_groups(self) -> Array | None:
        """Each row's group, by the user's name for it where that is known."""
        return self.groups if self.groups is None or self.group_names is None else self.group_names[self.groups]

    def name_of_group(self, row: int) -> Any:
        assert self.named_groups is not None
        return self.named_groups[[row]].tolist()[0]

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
        return part if self.is_labelled.all() else RowSet.of(part.array()[self.is_labelled[part.array()]])

    @property
    def strata(self) -> Array | None:
        """A number for each row's class, or for whether it had an event; None for any other target."""
        if not self.kind.stratified_by:
            return None
        return codes_by_appearance(self.y["event"] if self.kind == SURVIVAL else self.y)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def class_counts(self, rows: Array | slice = slice(None)) -> Array:
        return np.bincount(self.codes[rows], minlength=self.n_classes)[: self.n_classes or None]


def n_rows(X: Any) -> int:
    shape = getattr(X, "shape", None)
    if shape:
        return int(shape[0])
    if isinstance(X, str) or not hasattr(X, "__len__"):
        raise TypeError(f"Expected an array, a table or a list with one entry for each row; got {type(X).__name__}.")
    return len(X)


def n_columns(X: Any) -> int | None:
    shape: Any = getattr(X, "shape", ())
    return int(shape[1]) if len(shape) == 2 else None


def is_sparse(X: Any) -> bool:
    return sparse.issparse(X)


def as_sliceable(X: Any) -> Any:
    return None if X is None else indexable(X)[0]


def take_rows(X: Any, rows: Array) -> Any:
    """Return a copy of these rows, in the container that they came in."""
    if type(X) is np.ndarray:
        return X[rows]
    taken = _safe_indexing(X, rows)
    if isinstance(taken, list):  # the rows of a list of lists are still the caller's own objects
        return list(map(copy.copy, taken))
    if hasattr(X, "iloc") and len(taken) == len(X):  # asked for all rows in order, pandas gives a view
        return taken.copy()
    return taken


def take_columns(X: Any, columns: Array) -> Any:
    return _safe_indexing(X, columns, axis=1)


def take_pairwise(X: Any, rows: Array, columns: Array) -> Any:
    """Slice a kernel or distance matrix on both axes."""
    if isinstance(X, np.ndarray | list):
        return np.asarray(X)[np.ix_(rows, columns)]
    return take_columns(take_rows(X, rows), columns)


def take_metadata(metadata: Mapping[str, Any], rows: Array, n: int) -> dict[str, Any]:
    """Slice each value that has one entry for each of the ``n`` rows, as scikit-learn does."""
    return {name: take_rows(value, rows) if is_per_row(value, n) else value for name, value in metadata.items()}


def is_per_row(value: Any, n: int) -> bool:
    return (isinstance(value, list | tuple) or bool(getattr(value, "shape", None))) and n_rows(value) == n


def copy_of(X: Any) -> Any:
    """Return a copy that an estimator may overwrite, with the same memory layout."""
    if isinstance(X, np.ndarray):
        return X.copy(order="K")
    return X.copy() if is_sparse(X) else copy.deepcopy(X)


def read_only(values: Any) -> Array:
    array = np.array(values)
    array.flags.writeable = False
    return array


def first_true(mask: Array) -> int | None:
    """Return the position of the first row in which the mask has a true value, or None."""
    return int(np.argwhere(mask)[0, 0]) if mask.any() else None


def as_values(values: Any, name: str) -> Array:
    """Copy labels or targets to an array of their natural dtype, and refuse missing ones."""
    if is_sparse(values):
        values = values.toarray()
    # numpy would turn a NaN in a list of strings into the label "nan".
    array = np.array(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values).copy()
    if array.ndim == 0:
        raise ValueError(f"{name} must have one entry for each row; got {values!r}.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.dtype.names:
        return _as_survival(array, name)
    _refuse_missing(array, name, values)
    if array.dtype == np.float16:  # its squares and sums overflow
        return array.astype(np.float32)
    if array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] == "ns":  # tolist() would give bare integers
        coarser = array.astype(f"{array.dtype.kind}8[us]")
        return coarser if np.array_equal(coarser, array) else array
    return with_natural_dtype(array)


def _event_first(dtype: Any) -> list[str]:
    return sorted(dtype.names or (), key=lambda field: dtype[field].kind != "b")


def _as_survival(given: Array, name: str) -> Array:
    """Copy scikit-survival's structured array to one with the fields "event" and "time"."""
    fields = _event_first(given.dtype)
    if len(fields) != 2 or given.ndim != 1:
        raise ValueError(f"A structured {name} must have two fields, the event and the time; got {given.dtype}.")
    events, times = (as_numbers(given[field], f"The field {field!r} of {name}") for field in fields)
    if (row := first_true(~np.isin(events, (0, 1)))) is not None:
        raise ValueError(
            f"The event field {fields[0]!r} of {name} has {events[row]:g} at row {row}, counting from 0. It must come "
            "first, and be True for an event and False for censoring. Competing risks are not served: evaluate the "
            "time to the first event of any cause."
        )
    if (row := first_true(times < 0)) is not None:
        raise ValueError(
            f"{name} has the negative time {times[row]:g} at row {row}, counting from 0. Correct or drop it."
        )
    survival = np.empty(len(given), dtype=[("event", bool), ("time", float)])
    survival["event"], survival["time"] = events, times
    return survival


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
        names = tuple(_event_first(np.asarray(given).dtype))
    return Target(
        read_only(y), is_classification, declared_classes=classes, column_names=names * (len({*names}) == len(names))
    )


def first_conflict(keys: Array, values: Array) -> tuple[int, int] | None:
    """Return the first two positions with the same key and different values, or None."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    places = np.flatnonzero(values != values[firsts][inverse])
    return (int(firsts[inverse[places[0]]]), int(places[0])) if len(places) else None


def first_leaked(codes: Array, train: Array, test: Array) -> int | None:
    """Return the first test row whose code, such as that of its group, a training row has too; or None."""
    is_trained = np.zeros(codes.max() + 1, dtype=bool)
    is_trained[codes[train]] = True
    leaked = test[is_trained[codes[test]]]
    return int(leaked[0]) if len(leaked) else None


def with_natural_dtype(array: Array) -> Array:
    """Convert an array of objects that are all strings, or all numbers, to an array of those."""
    if array.dtype.kind not in "OT":
        return array
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    if all(issubclass(kind, str) for kind in kinds):
        # numpy would read the member of a string Enum by its name, cut to the length of its value.
        return np.array([str.__str__(item) for item in items]).reshape(array.shape)
    if all(issubclass(kind, Number | np.bool_) for kind in kinds):
        numbers = np.array(items)
        whole = (int(item) for item in items if isinstance(item, Integral))
        if numbers.dtype.kind in "fO" and any(abs(item) > _LARGEST_EXACT for item in whole):
            return array.astype(object)  # as floats, two long ids could become one
        return (numbers.astype(float) if numbers.dtype.hasobject else numbers).reshape(array.shape)
    return array


def _is_special_label(kind: type) -> bool:
    """Return whether labels of this type equal a string or a number but are more than that, as an Enum's members
    are.
    """
    return issubclass(kind, str | int) and kind not in (str, int, bool, np.str_)


def place_of(mask: Array, given: Any) -> str:
    """Return the row, and any column, of a mask's first true cell. ``given`` is the user's container."""
    row, *column = np.argwhere(mask)[0].tolist()
    headings = list(getattr(given, "columns", range(mask.shape[-1])))
    return f"row {row}, counting from 0" + "".join(f", in column {headings[one]!r}" for one in column[:1])


def require_numbers(array: Array, name: str, given: Any = None, remedy: str = "") -> None:
    """Refuse an array that is not numeric, and name its first cell that is no number."""
    if array.dtype.kind in "biuf":
        return
    is_dirty = ~reads_as_number(array)
    if not is_dirty.any():
        raise ValueError(f"{name} must hold numbers, but holds them as text (dtype {array.dtype}). Convert it.")
    raise ValueError(
        f"{name} must hold numbers, but {place_of(is_dirty, given)}, has {array[is_dirty].tolist()[0]!r}. "
        f"{remedy if is_dirty.all() and remedy else 'Correct what is no number, and convert the rest.'}"
    )


def reads_as_number(array: Array) -> Array:
    pattern = re.compile(r"(?i)\s*(true|false|[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*")
    return np.reshape([bool(pattern.fullmatch(str(cell))) for cell in array.flat], array.shape)


def _refuse_missing(array: Array, name: str, given: Any) -> None:
    if array.dtype.kind in "fc":
        missing = ~np.isfinite(array)
    elif array.dtype.kind in "mM":
        missing = np.isnat(array)
    elif array.dtype.kind == "O":
        missing = np.array([_is_missing(value) for value in array.ravel()], dtype=bool).reshape(array.shape)
    else:
        return
    if missing.any():
        raise ValueError(
            f"{name} has a missing or infinite value (NaN, None or inf) at {place_of(missing, given)}; "
            f"{len(np.unique(np.nonzero(missing)[0]))} in all. Fill in or drop those rows."
        )


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value) or value in (np.inf, -np.inf)
    except TypeError:  # pandas.NA has no truth value
        return True


def as_column(values: Any, name: str) -> Array:
    array = as_values(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one column, with one value for each row; got shape {array.shape}.")
    return array


def as_ids(values: Any, name: str) -> Array:
    """Read a column that names rows, groups, folds or the like. Names that differ only in their type become one."""
    ids = as_column(values, name)
    if ids.dtype.kind == "f" and (row := first_true(np.abs(ids) >= 2.0 ** (np.finfo(ids.dtype).nmant + 1))) is not None:
        raise ValueError(
            f"{name} has {ids[row]} at row {row}, counting from 0. As a float it has lost digits, so different ids may "
            "have become one. Read the column as text, as with read_csv(dtype=str)."
        )
    if ids.dtype.kind != "O" or len(set(map(type, ids))) == 1:
        return ids
    texts = {one: as_text(one) for one in dict.fromkeys(ids)}
    of_other_types = {text for one, text in texts.items() if not isinstance(one, str)}
    return np.array([texts[one] if texts[one] in of_other_types else one for one in ids])


def as_numbers(values: Any, name: str) -> Array:
    array = as_column(values, name)
    require_numbers(array, name)
    return array.astype(float)


def as_weights(sample_weight: Any) -> Array | None:
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight")
    if (row := first_true(weights < 0)) is not None:
        raise ValueError(f"sample_weight must not be negative; row {row} has {weights[row]}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")
    return weights


def as_labels(**columns: Any) -> list[Array]:
    """Read columns of class labels that are to be compared with each other."""
    arrays = {name: as_column(values, name) for name, values in columns.items()}
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise ValueError(f"Labels must be non-empty and of the same length; got {lengths}.")
    for name, array in arrays.items():
        check_class_labels(array, name)
    is_text = {name: array.dtype.kind in "US" for name, array in arrays.items()}
    if len(set(is_text.values())) > 1:
        kinds = ", ".join(f"{name} holds {'strings' if text else 'numbers'}" for name, text in is_text.items())
        raise ValueError(f"A mix of string and number labels can never match: {kinds}. Encode them the same way.")
    return list(arrays.values())


def check_class_labels(labels: Array, name: str) -> None:
    if labels.dtype.kind == "O":
        raise ValueError(f"Unknown label type: {name} holds a mix of types. Use only strings or only integers.")
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise ValueError(f"Unknown label type: {name} is continuous, but class labels are needed here.")


def codes_by_appearance(values: Array) -> Array:
    """Number the distinct values from 0, so that renaming them changes nothing."""
    if values.dtype.kind == "O":
        seen: dict[Any, int] = {}
        return np.array([seen.setdefault(value, len(seen)) for value in values], dtype=np.intp)
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def sorted_codes(values: Array) -> tuple[Array, Array]:
    """Return the distinct values in sorted order, and each value's position among them."""
    if values.dtype.kind != "O":
        distinct, codes = np.unique(values, return_inverse=True)
        if values.dtype.kind == "U" and reads_as_number(distinct[:1]).all():
            with suppress(ValueError):  # numbers sort alike as text
                order = np.argsort(distinct.astype(float), kind="stable")
                return distinct[order], np.argsort(order)[codes]
        return distinct, codes
    codes = codes_by_appearance(values)
    distinct = values[np.unique(codes, return_index=True)[1]]
    try:
        order = np.argsort(distinct)
    except TypeError:  # a mix of types
        order = np.argsort(list(map(repr, distinct)))
    return distinct[order], np.argsort(order)[codes]


def one_for_each_row(values: Array, rows: Array, name: str) -> Array:
    """Return one value for each row, from one for each line of a table. Refuse lines of the same row that disagree."""
    firsts = np.unique(rows, return_index=True)[1]
    if (line := first_true(values != values[firsts][rows])) is not None:
        first = firsts[rows[line]]
        raise ValueError(
            f"{name} is {values[first]} at row {first} but {values[line]} at row {line}, counting from 0, although "
            "both describe the same case. It must not change between repeats, or within a combined group."
        )
    return np.asarray(values[firsts])


def check_row_counts(n: int, **columns: Array | None) -> None:
    if n == 0:
        raise ValueError("X is empty: it has 0 samples. Pass at least a few rows.")
    for name, column in columns.items():
        if column is not None and len(column) != n:
            raise ValueError(
                f"X and {name} have inconsistent lengths: {n} rows and {len(column)}. Pass one entry for each row."
            )


def as_given(y: Any) -> Any:
    """Check ``y``, and return a copy in the form in which the user's code gets it."""
    values = as_values(y, "y")
    return Target(values, False, given=_as_given(y, values)).take(np.arange(len(values)))


def _as_given(given: Any, y: Array) -> Any:
    """Return a copy of ``y`` as it came in. Only values that scikit-learn would refuse or misread are converted."""
    if isinstance(given, list | tuple):
        has_special_strings = y.dtype.kind == "U" and any(map(_is_special_label, set(map(type, given))))
        return y.tolist() if has_special_strings else copy.deepcopy(list(given))
    given = as_sliceable(given)
    if y.dtype.kind in "biuf" and not is_sparse(given) and np.asarray(given).dtype.hasobject:
        return given.astype(y.dtype) if hasattr(given, "astype") else y
    if isinstance(given, np.ndarray):
        if given.dtype.kind == "T":
            return y.reshape(given.shape)
        return None if (given.shape, given.dtype) == (y.shape, y.dtype) else np.array(given)
    return copy.deepcopy(given) if hasattr(given, "shape") else None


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


def group_by(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
