"""What a function, class or module is made of, for a digest that changes when the user edits it."""

import dis
import functools
import importlib.util
import pkgutil
import re
import site
import sys
import sysconfig
import types
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD"}
# What follows the load of a tally or log: x.append(...), x += 1, x[key] += 1, x[key] = value.
_OPERAND = r"LOAD_(CONST|FAST|FAST_BORROW|SMALL_INT):\S* "
_WRITE = re.compile(
    r"LOAD_(ATTR|METHOD):(append|extend) "
    rf"|{_OPERAND}(BINARY_OP:\+=|INPLACE_ADD:) (SWAP:\S* |ROT_TWO: )?STORE_(GLOBAL|DEREF|ATTR)"
    rf"|{_OPERAND}(STORE_SUBSCR|DUP_TOP_TWO|COPY:2 COPY:2)"
)
_CLASS_BOOKKEEPING = re.compile(
    r"_abc_impl|__(dict|weakref|module|doc|slotnames|firstlineno|annotat\w+|orig_bases|parameters|dataclass_\w+)__"
)


class _Names(NamedTuple):
    read: frozenset[str]
    only_written: frozenset[str]
    imported: frozenset[tuple[int, str]]


def ingredients(value: Any) -> list[Any]:
    """A library's object counts by its name and version; the user's by its contents."""
    if isinstance(value, types.ModuleType):
        return [value.__name__, _version(value.__name__) if _is_library(value.__name__) else _source(value.__name__)]
    module, name = value.__module__, value.__qualname__
    if _is_library(module) and (isinstance(value, type) or getattr(sys.modules[module], name, None) is value):
        return [module, name, _version(module)]
    return _class_contents(value) if isinstance(value, type) else _function_contents(value)


def parts_of(value: Any) -> list[Any] | None:
    """The parts of code-bearing objects that pickle refuses, or stores by name alone."""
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
    return None


def _function_contents(function: types.FunctionType) -> list[Any]:
    code, scope = function.__code__, function.__globals__
    names = _names_in(code)
    visible = {} if _is_library(scope.get("__name__")) else _used(scope, names)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that is not bound yet
            visible |= _used({name: cell.cell_contents}, names)
    for level, name in names.imported:
        name = importlib.util.resolve_name("." * level + name, scope.get("__package__")) if level else name
        visible |= {f"import {module.__name__}": module for module in _own_imports(name, names)}
    modules = [value for value in visible.values() if isinstance(value, types.ModuleType)]
    for module in modules:  # it grows, with the submodules that the function reaches
        if not _is_library(module.__name__) and f"in {module.__name__}" not in visible:
            members = visible[f"in {module.__name__}"] = _used(vars(module), names)
            modules += [value for value in members.values() if isinstance(value, types.ModuleType)]
    attributes = {name: value for name, value in vars(function).items() if name not in names.only_written}
    return [code, function.__defaults__, function.__kwdefaults__, attributes, dict(sorted(visible.items()))]


def _used(scope: Mapping[str, Any], names: _Names) -> dict[str, Any]:
    found = {name: scope[name] for name in sorted((names.read | names.only_written) & scope.keys())}
    return {name: v for name, v in found.items() if name in names.read or not isinstance(v, list | dict | int)}


def _own_imports(name: str, names: _Names) -> list[types.ModuleType]:
    """The user's own modules that an import inside a function loads, loaded now as that function would."""
    top = name.partition(".")[0]
    try:
        spec = importlib.util.find_spec(top)
        homes = [] if spec is None else [*(spec.submodule_search_locations or []), *[spec.origin] * spec.has_location]
        if not homes or top == "sklearn_evalplus" or any(map(_is_installed, homes)):
            return []
        module = importlib.import_module(name)
        inside = pkgutil.iter_modules(getattr(module, "__path__", []))
        for submodule in names.read & {found.name for found in inside}:
            importlib.import_module(f"{name}.{submodule}")
    except (ImportError, ValueError):
        return []
    return [sys.modules[top], module]


def _class_contents(cls: type) -> list[Any]:
    methods = [_names_in(member.__code__) for member in vars(cls).values() if isinstance(member, types.FunctionType)]
    tallies = {name for method in methods for name in method.only_written}
    tallies -= {name for method in methods for name in method.read}
    members = {
        name: member
        for name, member in sorted(vars(cls).items())
        if name not in tallies and not _CLASS_BOOKKEEPING.fullmatch(name)
    }
    return [cls.__qualname__, cls.__bases__, members]


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> _Names:
    """A name that is only ever written to, such as a call counter, cannot change a result."""
    read: set[str] = set()
    written: set[str] = set()
    imported = set()
    steps = list(dis.get_instructions(code))
    words = [f"{step.opname}:{step.argrepr if step.opname == 'BINARY_OP' else step.argval}" for step in steps]
    words = [word.removesuffix("None") for word in words]
    for i, step in enumerate(steps):
        if step.opname in _LOADS:
            (written if _WRITE.match(" ".join(words[i + 1 : i + 5]) + " ") else read).add(step.argval)
        elif step.opname == "IMPORT_FROM":
            read.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            imported.add((steps[i - 2].argval if isinstance(steps[i - 2].argval, int) else 0, step.argval))
    for inner in (_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)):
        read |= inner.read
        written |= inner.only_written
        imported |= inner.imported
    return _Names(frozenset(read), frozenset(written - read), frozenset(imported))


def _is_library(module: str | None) -> bool:
    if module not in sys.modules or module == "__main__":
        return False
    file = getattr(sys.modules[module], "__file__", None)
    if file is None:
        return module.partition(".")[0] in sys.stdlib_module_names
    return module.partition(".")[0] == "sklearn_evalplus" or _is_installed(file)


@functools.lru_cache(maxsize=1024)
def _is_installed(file: str) -> bool:
    homes = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    path = Path(file).resolve()
    return "site-packages" in path.parts or any(path.is_relative_to(Path(home).resolve()) for home in homes)


def _version(module: str) -> str:
    return str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))


def _source(module: str) -> bytes | None:
    """The text of the user's own module; None for a library's."""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    if spec is None or spec.origin is None or not spec.has_location or _is_installed(spec.origin):
        return None
    return Path(spec.origin).read_bytes()
