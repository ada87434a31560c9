"""The arguments that hold for a whole run, which an estimator's own search may have set too."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

DEFAULTS: dict[str, Any] = {
    "cv": None,
    "aggregate": "auto",
    "random_state": 0,
    "share_work": True,
    "error_score": math.nan,
    "n_jobs": None,
    "progress": "auto",
    "checkpoint": None,
    "return_train_score": False,
}
_CHANGE_NO_NUMBER = ("n_jobs", "progress", "error_score", "return_train_score")


def own_run_settings(search: Any, names: Iterable[str]) -> tuple[tuple[str, Any], ...]:
    """Return those of a search's settings that differ from the defaults."""
    return tuple(
        (name, getattr(search, name)) for name in names if not _are_same(getattr(search, name), DEFAULTS[name])
    )


def settled(given: Mapping[str, Any], own: Iterable[tuple[str, Any]]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the run's settings, and the cause for each setting of an estimator that could not be used.

    The call's arguments come first. One that was left at its default takes the value on which the estimators agree.
    """
    settings, unused, own = DEFAULTS | dict(given), {}, list(own)
    for name in dict(own):
        values = [value for key, value in own if key == name]
        is_agreed = all(_are_same(value, values[0]) for value in values)
        if _are_same(settings[name], DEFAULTS[name]) and (is_agreed or name in _CHANGE_NO_NUMBER):
            settings[name] = values[0]
        elif name not in _CHANGE_NO_NUMBER and not all(_are_same(value, settings[name]) for value in values):
            unused[name] = "this call sets it otherwise" if is_agreed else "they differ in it"
    return settings, unused


def _are_same(first: Any, second: Any) -> bool:
    """Compare by contents, since splitters have no equality of their own."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_are_same, first, second))
    if hasattr(first, "split") and hasattr(first, "__dict__"):
        return _are_same(list(vars(first).items()), list(vars(second).items()))
    if isinstance(first, np.random.RandomState):
        return _are_same(first.get_state(), second.get_state())
    return bool(np.array_equal(first, second)) or repr(first) == repr(second) == "nan"
