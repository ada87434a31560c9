"""Digests that are equal only if two objects would compute the same.

``joblib.hash`` will not do: it fails on lambdas, and does not see a change to a function's body.
"""

import copyreg
import hashlib
import pickle
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._data.arrays import is_sparse
from . import user_code
from .user_code import Unreadable

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis)})
_ELEMENTS_AT_ONCE = 1 << 20


class Fingerprinter:
    """Within a run, functions and classes count by identity. A ``durable`` digest covers their code instead.

    An object that cannot be read counts by identity within a run, and makes a durable digest raise ``Unreadable``.
    """

    def __init__(self, durable: bool = False) -> None:
        self.durable = durable
        self._by_identity: dict[int, Any] = {}  # kept alive, so that no other object takes their id
        self._arrays: dict[int, tuple[Any, bytes]] = {}

    def __call__(self, value: Any) -> bytes:
        self._hash = hashlib.sha256()
        self._open: dict[int, int] = {}
        self._code: dict[int, tuple[int, Any]] = {}
        try:
            self._add(value)
        except RecursionError as error:
            if self.durable:
                raise Unreadable("an object that is nested too deeply") from error
            self._add_code(value)
        return self._hash.digest()

    def _text(self, text: str) -> None:
        self._hash.update(f"{len(text)}:{text}".encode(errors="surrogatepass"))

    def _add_all(self, kind: str, values: Iterable[Any]) -> None:
        values = list(values)
        if ATOMS.issuperset(map(type, values)):
            self._text(kind + repr(values))
        else:
            self._text(f"{kind}{len(values)}")
            for value in values:
                self._add(value)

    def _add(self, value: Any) -> None:
        if type(value) in ATOMS:
            self._text(repr(value))
        elif isinstance(value, type | types.FunctionType | types.ModuleType):
            self._add_code(value)
        elif id(value) in self._open:
            self._text(f"cycle{self._open[id(value)]}")
        else:
            self._open[id(value)] = len(self._open)
            self._add_object(value)
            del self._open[id(value)]

    def _add_code(self, value: Any) -> None:
        if not self.durable:
            self._text(f"id{id(self._by_identity.setdefault(id(value), value))}")
        elif id(value) in self._code:
            self._text(f"code{self._code[id(value)][0]}")
        else:
            self._code[id(value)] = len(self._code), value
            self._add_all("code", user_code.ingredients(value))

    def _add_object(self, value: Any) -> None:
        kind = type(value)
        if kind in (list, tuple):
            self._add_all(kind.__name__, value)
        elif kind in (dict, types.MappingProxyType):
            self._add_all("dict", [item for pair in value.items() for item in pair])
        elif kind in (set, frozenset):
            self._add_all("set", sorted(value, key=repr))
        elif kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            self._add_array(value)
        elif is_sparse(value) and value.format in ("csr", "csc"):
            self._add_all(kind.__name__, [value.shape, value.data, value.indices, value.indptr])
        elif kind.__name__ in ("DataFrame", "Series") and kind.__module__.startswith(("pandas", "polars")):
            self._add_all(kind.__name__, [kind, *_frame_contents(value)])
        else:
            self._add_all("object", self._reduced(value))

    def _add_array(self, value: Any) -> None:
        array = np.asarray(value)
        self._text(f"array{array.dtype!r}{array.shape}")
        if array.dtype.kind in "OTV":
            self._add_all("items", array.ravel().tolist())
            return
        if id(value) not in self._arrays:
            digest = hashlib.sha256()
            rows = np.atleast_1d(array)
            step = max(1, _ELEMENTS_AT_ONCE * len(rows) // max(rows.size, 1))
            for start in range(0, len(rows), step):
                digest.update(rows[start : start + step].tobytes())
            self._arrays[id(value)] = value, digest.digest()
        self._hash.update(self._arrays[id(value)][1])

    def _reduced(self, value: Any) -> list[Any]:
        """Return what pickle would store, and the function behind a wrapper that pickles by name."""
        parts = user_code.contents_of(value)
        if parts is not None:
            return parts
        is_estimator = hasattr(type(value), "get_params") and hasattr(value, "__dict__")
        # An estimator's __getstate__ may drop a parameter; scikit-learn's own add nothing to their attributes.
        parts = [type(value), vars(value)] if is_estimator else []
        if is_estimator and type(value).__module__.startswith("sklearn."):
            return parts
        try:
            return [type(value), _without_handles(value), *_as_pickled(value)] if is_estimator else _as_pickled(value)
        except Exception as error:
            if self.durable:
                raise Unreadable(f"an object of type {type(value).__name__}") from error
            return [*parts, id(self._by_identity.setdefault(id(value), value))]


def _without_handles(estimator: Any) -> dict[str, Any]:
    """Return an estimator's attributes, less handles on compiled objects, which its pickled state stands for."""

    def is_handle(value: Any) -> bool:
        if callable(value) or isinstance(value, types.ModuleType):
            return False
        try:
            _as_pickled(value)
        except TypeError:
            return True
        return False

    parameters = estimator.get_params(deep=False)
    return {name: value for name, value in vars(estimator).items() if name in parameters or not is_handle(value)}


def _as_pickled(value: Any) -> list[Any]:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if hasattr(value, "__wrapped__") and isinstance(reduced, str):
        return [type(value), value.__wrapped__]
    if isinstance(reduced, str) or isinstance(value, np.ufunc):
        # Pickle refuses a name that leads to another object. The module shows the version, or the user's file.
        name = value.__name__ if isinstance(value, np.ufunc) else reduced
        return [pickle.dumps(value, 4), sys.modules[pickle.whichmodule(value, name)]]  # type: ignore[attr-defined]
    return [*reduced[:3], *(None if items is None else list(items) for items in reduced[3:5])]


def _frame_contents(frame: Any) -> list[Any]:
    """Return a table's contents column by column, because the layout of its blocks is an accident of its history."""
    if hasattr(frame, "iloc"):
        axes = [(axis.names, axis.dtype, np.asarray(axis), getattr(axis, "freqstr", None)) for axis in frame.axes]
        columns = [column for _, column in frame.items()] if frame.ndim == 2 else [frame]
        return [axes, frame.attrs, *((column.name, _pandas_values(column)) for column in columns)]
    columns = frame.get_columns() if len(frame.shape) == 2 else [frame]
    return [(column.name, str(column.dtype), _polars_values(column)) for column in columns]


def _pandas_values(column: Any) -> Any:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    if hasattr(column.dtype, "categories"):
        return column.dtype.categories.tolist(), column.dtype.ordered, column.array.codes
    return repr(column.dtype), np.asarray(column.array, dtype=object)


def _polars_values(column: Any) -> Any:
    is_plain = (column.dtype.is_float() or column.dtype.is_integer()) and not column.null_count()
    return column.to_numpy() if is_plain else column.to_list()
