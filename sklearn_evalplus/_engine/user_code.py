"""What a function, class or module is made of, for a digest that changes when the user edits it."""

import dis
import functools
import importlib.util
import re
import site
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any, NamedTuple

_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD"}
# What follows the load of a tally or log: x.append(...), x += 1, x[key] += 1, x[key] = value.
_WRITE = re.compile(
    r"LOAD_(ATTR|METHOD):(append|extend) "
    r"|LOAD_\w+:\S* (BINARY_OP:\+=|INPLACE_ADD:) (SWAP:\S* |ROT_TWO: )?STORE_(GLOBAL|DEREF|ATTR)"
    r"|LOAD_\w+:\S* (STORE_SUBSCR|DUP_TOP_TWO|COPY:2 COPY:2)"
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
    visible = {} if _is_library(scope.get("__name__")) else {name: scope[name] for name in names.read if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            if name not in names.only_written:
                visible[name] = cell.cell_contents
        except ValueError:  # a variable that is not bound yet
            continue
    for level, name in names.imported:
        name = importlib.util.resolve_name("." * level + name, scope.get("__package__")) if level else name
        visible[f"import {name}"] = _source(name)
    for name, module in list(visible.items()):
        if isinstance(module, types.ModuleType) and not _is_library(module.__name__):
            visible[f"in {name}"] = {key: vars(module)[key] for key in sorted(names.read & vars(module).keys())}
    return [code, function.__defaults__, function.__kwdefaults__, dict(sorted(visible.items()))]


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
