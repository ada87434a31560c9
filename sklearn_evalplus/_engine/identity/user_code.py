"""What a function, class or module is made of, for a digest that changes when the user edits it."""

import dis
import functools
import importlib.util
import pkgutil
import re
import sys
import types
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .libraries import is_library, is_library_file, version_of

_CLASS_BOOKKEEPING = re.compile(
    r"_abc_impl|__(dict|weakref|module|doc|slotnames|firstlineno|annotat\w+|orig_bases|parameters|dataclass_\w+)__"
)
_IS_MADE_AT_RUN_TIME = 1 << 9  # the flag of a class that was not compiled in


class Unreadable(Exception):
    """A digest cannot see what this object would compute."""


class _Names(NamedTuple):
    """What a piece of code refers to."""

    variables: frozenset[str]  # global ones
    attributes: frozenset[str]
    imports: frozenset[tuple[int, str]]  # the level of a relative import, and the module


def ingredients(value: Any) -> list[Any]:
    """Return what identifies a value: a library's object by its name and version, and the user's own by its
    contents.
    """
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
