"""Users' containers in, plain arrays and row slices out. Rows are always taken by position."""

import copy
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from numbers import Integral, Number
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable

from .names import as_text

_LARGEST_EXACT = 2**53  # of the whole numbers that a float can hold
T = TypeVar("T")
Array: TypeAlias = NDArray[Any]
Table: TypeAlias = dict[str, Any]  # columns of equal length
Responses: TypeAlias = Mapping[str, Array]  # the name of a prediction method -> its output
is_sparse: Callable[[Any], bool] = sparse.issparse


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

    def where(self, is_kept: Array) -> "RowSet":
        """Return those of the rows that a mask over all rows keeps."""
        rows = self.array()
        return RowSet.of(rows[is_kept[rows]])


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


def event_first(dtype: Any) -> list[str]:
    return sorted(dtype.names or (), key=lambda field: dtype[field].kind != "b")


def _as_survival(given: Array, name: str) -> Array:
    """Copy scikit-survival's structured array to one with the fields "event" and "time"."""
    fields = event_first(given.dtype)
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


def is_special_label(kind: type) -> bool:
    """Return whether labels of this type, like an Enum's members, are more than the text or number they equal."""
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
    texts = {one: as_text(one, digits=17) for one in dict.fromkeys(ids)}
    by_text = {text: one for one, text in texts.items() if not isinstance(one, str)}
    return with_natural_dtype(np.fromiter((by_text.get(texts[one], one) for one in ids), dtype=object))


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


def group_by(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
