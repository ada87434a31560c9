"""Ways to serve many values of one parameter from one piece of work.

To add one, put a module here that defines a ``SHORTCUTS`` list; it is found by its presence.
"""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from ._interface import Fitted, Shortcut, Work

__all__ = ["Fitted", "Shortcut", "Work", "shortcut_for"]


@functools.cache
def _by_class() -> dict[type, Shortcut]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    shortcuts = [s for name in names for s in importlib.import_module(f"{__name__}.{name}").SHORTCUTS]
    return {cls: shortcut for shortcut in shortcuts for cls in shortcut.classes}


def shortcut_for(estimator: Any, arguments: Mapping[str, str]) -> Shortcut | None:
    """None for a subclass, a parameter that the shortcut was not written for, or metadata that it does not handle."""
    shortcut = _by_class().get(type(estimator))
    if shortcut is None or not arguments.keys() <= ({"sample_weight"} if shortcut.takes_weights else set()):
        return None
    if not estimator.get_params(deep=False).keys() <= {*shortcut.varied, *shortcut.known.split()}:
        return None
    return shortcut if shortcut.accepts(estimator) else None
