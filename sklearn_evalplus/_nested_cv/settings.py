"""The arguments that hold for a whole run, which an estimator's own search may have set too."""

import math
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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
    return tuple((name, getattr(search, name)) for name in names if not are_same(getattr(search, name), DEFAULTS[name]))


@dataclass(frozen=True, eq=False, repr=False)
class _NotGiven:
    """The default of an argument, which reads as its value but can be told from the same value that a caller gave."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return bool(self.value == other)

    def __repr__(self) -> str:
        return repr(self.value)


AGGREGATE: Any = _NotGiven(DEFAULTS["aggregate"])
RANDOM_STATE: Any = _NotGiven(DEFAULTS["random_state"])
SHARE_WORK: Any = _NotGiven(DEFAULTS["share_work"])


def settled(call: Mapping[str, Any], own: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return the run's settings, from the call's arguments and the estimators' own. Refuse two that conflict."""
    given = [
        (name, value)
        for name, value in call.items()
        if not isinstance(value, _NotGiven)
        and not (are_same(value, DEFAULTS[name]) and (value is None or name in _CHANGE_NO_NUMBER))
    ]
    settings: dict[str, Any] = {}
    for name, value in (*given, *own):
        if not are_same(settings.setdefault(name, value), value) and name not in _CHANGE_NO_NUMBER:
            first = "the call" if name in dict(given) else "one estimator"
            raise ValueError(
                f"{name} holds for the whole run, but {first} has {_shown(settings[name])} and "
                f"{'an' if name in dict(given) else 'another'} estimator has {_shown(value)}. Set it in one place."
            )
    return DEFAULTS | settings


def _shown(value: Any) -> str:
    return textwrap.shorten(repr(value), 100)


def are_same(first: Any, second: Any) -> bool:
    """Compare by contents, since splitters have no equality of their own."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(are_same, first, second))
    if hasattr(first, "split") and hasattr(first, "__dict__"):
        return are_same(list(vars(first).items()), list(vars(second).items()))
    if isinstance(first, np.random.RandomState):
        return are_same(first.get_state(), second.get_state())
    return bool(np.array_equal(first, second)) or repr(first) == repr(second) == "nan"
