"""Ways to serve many values of one parameter from one piece of work.

To add one, put a module here that defines a ``SHORTCUTS`` list; it is found by its presence.
"""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from ...._estimators import is_at_default
from ._interface import Fitted, Shortcut, Work, decline_near_ties

__all__ = ["Fitted", "Shortcut", "Work", "decline_near_ties", "shortcut_for"]


@functools.cache
def _by_class() -> dict[type, Shortcut]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    shortcuts = [s for name in names for s in importlib.import_module(f"{__name__}.{name}").SHORTCUTS]
    return {cls: shortcut for shortcut in shortcuts for cls in shortcut.classes}


def shortcut_for(estimator: Any, arguments: Mapping[str, str]) -> Shortcut | None:
    """None for a subclass, metadata that the shortcut does not handle, or an unknown parameter that has been set."""
    shortcut = _by_class().get(type(estimator))
    if shortcut is None or not arguments.keys() <= ({"sample_weight"} if shortcut.takes_weights else set()):
        return None
    if not all(is_at_default(estimator, name, value) for name, value in shortcut.unknown(estimator).items()):
        return None
    return shortcut if shortcut.accepts(estimator) else None
