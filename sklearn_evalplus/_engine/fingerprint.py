"""Digests that are equal only if two objects would compute the same.

``joblib.hash`` will not do: it fails on lambdas, and does not see a change to a function's body.
"""

import copyreg
import dis
import functools
import hashlib
import importlib.util
import os
import pickle
import pkgutil
import re
import sys
import sysconfig
import types
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import is_sparse

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis)})
_ELEMENTS_AT_ONCE = 1 << 20
if sys.version_info >= (3, 11):
    from importlib import metadata
else:  # 3.10's own module misses the packages of distributions that have no top_level.txt
    import importlib_metadata as metadata

_OWN = __name__.partition(".")[0]
_CLASS_BOOKKEEPING = re.compile(
    r"_abc_impl|__(dict|weakref|module|doc|slotnames|firstlineno|annotat\w+|orig_bases|parameters|dataclass_\w+)__"
)
_IS_MADE_AT_RUN_TIME = 1 << 9  # the flag of a class that was not compiled in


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
            self._add_all("code", ingredients(value))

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
        parts = contents_of(value)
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


def is_library(module: str | None) -> bool:
    if module is None or module not in sys.modules or module == "__main__":
        return False
    top = module.partition(".")[0]
    file = getattr(sys.modules[module], "__file__", None) or getattr(sys.modules.get(top), "__file__", None)
    return top in sys.stdlib_module_names if file is None else is_library_file(top, file)


def is_library_file(top: str, file: str) -> bool:
    """Return whether an installed distribution owns the file. Any other file counts as the user's own code."""
    path = Path(file)
    if top in sys.stdlib_module_names:
        return path.is_relative_to(Path(os.__file__).parent) or path.is_relative_to(sysconfig.get_path("platstdlib"))
    return top == _OWN or (bool({"site-packages", "dist-packages"} & {*path.parts}) and top in _providers(_stamp()))


def version_of(module: str, ask_module: bool = True) -> str:
    """Return a module's installed version and its loaded one, which differ after an upgrade in a running process."""
    top = module.partition(".")[0]
    loaded = getattr(sys.modules.get(top), "__version__", "") if ask_module else ""
    if top in sys.stdlib_module_names or top == _OWN:
        return str(loaded)
    return f"{loaded} {_installed_versions(top, _stamp())}"


def _stamp() -> Hashable:
    """Return when the folders of packages last changed. Reading them takes a while, so that is cached under this."""
    folders = (folder for folder in sys.path if "-packages" in folder and os.path.isdir(folder))
    return tuple((folder, os.stat(folder).st_mtime_ns) for folder in folders)


@functools.lru_cache(maxsize=1)
def _providers(stamp: Hashable) -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


@functools.cache
def _installed_versions(top: str, stamp: Hashable) -> str:
    """Return the versions of the distributions that provide this package, and of all that those require."""
    names, versions = list(_providers(stamp).get(top, [])), {}
    for name in names:  # it grows
        for found in metadata.distributions(name=name) if name.lower() not in versions else ():
            files = [line for line in (found.read_text("RECORD") or "").splitlines() if line.startswith(top)]
            versions[name.lower()] = found.version, hashlib.sha256("".join(files).encode()).hexdigest()
            names += [re.split(r"[^\w.-]", line)[0] for line in found.requires or [] if "extra" not in line]
            break
    return repr(sorted(versions.items()))


class Unreadable(Exception):
    """A digest cannot see what this object would compute."""


class _Names(NamedTuple):
    """What a piece of code refers to."""

    variables: frozenset[str]  # global ones
    attributes: frozenset[str]
    imports: frozenset[tuple[int, str]]  # the level of a relative import, and the module


def ingredients(value: Any) -> list[Any]:
    """Return what identifies a value: a library's object by name and version, the user's own by its contents."""
    if isinstance(value, types.ModuleType):
        return [value.__name__, version_of(value.__name__) if is_library(value.__name__) else _source(value)]
    module, name = value.__module__, value.__qualname__
    if is_library(module) and _is_known_by_name(value):
        return [module, name, version_of(module)]
    return _class_contents(value) if isinstance(value, type) else _function_contents(value)


def _is_known_by_name(value: Any) -> bool:
    if isinstance(value, type) and not value.__flags__ & _IS_MADE_AT_RUN_TIME:
        return True
    found: Any = sys.modules[value.__module__]
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def contents_of(value: Any) -> list[Any] | None:
    """Return the contents of a function, class or other object that pickle refuses, or stores by name alone."""
    if isinstance(value, types.CodeType):
        handlers = getattr(value, "co_exceptiontable", None)
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_argcount, handlers]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, types.GetSetDescriptorType):  # of a compiled class
        return [value.__qualname__]
    return None


def _function_contents(function: types.FunctionType) -> list[Any]:
    code, scope = function.__code__, function.__globals__
    names, home = _names_in(code), scope.get("__name__", "")
    visible: dict[str, Any] = {"library": version_of(home)} if is_library(home) else _used(scope, names.variables)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that is not bound yet
            visible[name] = cell.cell_contents
    for level, name in () if is_library(home) else names.imports:
        name = importlib.util.resolve_name("." * level + name, scope.get("__package__")) if level else name
        visible |= _imported(name, names)
    modules = [value for value in visible.values() if isinstance(value, types.ModuleType)]
    for module in modules:  # it grows, with the submodules that the function reaches
        if not is_library(module.__name__) and f"in {module.__name__}" not in visible:
            members = visible[f"in {module.__name__}"] = _used(vars(module), names.attributes)
            modules += [value for value in members.values() if isinstance(value, types.ModuleType)]
    return [code, function.__defaults__, function.__kwdefaults__, vars(function), dict(sorted(visible.items()))]


def _used(scope: Mapping[str, Any], names: frozenset[str]) -> dict[str, Any]:
    return {name: scope[name] for name in sorted(names & scope.keys())}


def _imported(name: str, names: _Names) -> dict[str, Any]:
    """Return what an import inside a function loads: a library's version, or the user's own modules, loaded now."""
    top = name.partition(".")[0]
    try:
        spec = importlib.util.find_spec(top)
        if spec is None:
            return {}
        homes = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or [])
        if all(is_library_file(top, str(home)) for home in homes):
            return {f"import {top}": version_of(top, ask_module=False)}
        module = importlib.import_module(name)
        for submodule in names.attributes & {m.name for m in pkgutil.iter_modules(getattr(module, "__path__", []))}:
            importlib.import_module(f"{name}.{submodule}")
    except (ImportError, ValueError) as error:
        raise Unreadable(f"the module {name}") from error
    return {f"import {top}": sys.modules[top], f"import {name}": module}


def _class_contents(cls: type) -> list[Any]:
    members = {name: member for name, member in sorted(vars(cls).items()) if not _CLASS_BOOKKEEPING.fullmatch(name)}
    module = sys.modules.get(cls.__module__)
    is_compiled = not (getattr(module, "__file__", None) or ".py").endswith(".py")  # its methods show no code
    return [cls.__qualname__, cls.__bases__, members, module if is_compiled or is_library(cls.__module__) else None]


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> _Names:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    variables = {step.argval for step in steps if step.opname.endswith(("_GLOBAL", "_GLOBALS", "LOAD_NAME"))}
    # An import's level is loaded two steps before it.
    imports = {(steps[i - 2].argval, step.argval) for i, step in enumerate(steps) if step.opname == "IMPORT_NAME"}
    attributes = set(code.co_names)
    for inner in (_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)):
        variables |= inner.variables
        attributes |= inner.attributes
        imports |= inner.imports
    return _Names(frozenset(variables), frozenset(attributes), frozenset(imports))


def _source(module: types.ModuleType) -> bytes | None:
    """Return the file of the user's own module. One without a file counts by the members that are used."""
    file = getattr(module, "__file__", None)
    try:
        return None if file is None else Path(file).read_bytes()
    except OSError as error:
        raise Unreadable(f"the module {module.__name__}") from error
