"""Checks of arguments, with errors that give the rule, the value received and a remedy."""

import copy
import difflib
import importlib
import inspect
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def suggestion(value: object, options: Iterable[object]) -> str:
    """Return a sentence that offers the option nearest to a misspelt value, or an empty string."""
    names = [str(option) for option in options]
    text = str(value)
    nearest = [name for name in names if name.endswith(f"__{text}") or name == f"neg_{text}"]
    nearest += difflib.get_close_matches(text, names, n=1) or difflib.get_close_matches(text.lower(), names, n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def check_option(name: str, value: object, options: Iterable[object]) -> None:
    options = list(options)
    if isinstance(value, np.generic):
        value = value.item()
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise ValueError(f"{name} must be one of {options}; got {value!r}.{suggestion(value, options)}")


def check_flag(name: str, value: object) -> None:
    check_option(name, value, [True, False])


def check_count(name: str, value: Any, minimum: int, maximum: float = 1_000_000) -> None:
    if not is_integer(value) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    if value > maximum:
        raise ValueError(f"{name} is {value:,}, and the limit is {maximum:,}. Pass a smaller number.")


def check_confidence_level(value: Any) -> None:
    if not is_number(value) or not 0 < value < 1:
        raise ValueError(f"confidence_level must lie strictly between 0 and 1, such as 0.95; got {value!r}.")


def check_same_length(**arrays: Any) -> None:
    lengths = {name: len(array) for name, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"These must have the same length, one entry for each row; got {lengths}.")


def fixed_seed(random_state: Any) -> int:
    """Turn any ``random_state`` into one integer, without advancing a generator that the caller owns."""
    if is_integer(random_state) and random_state >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(copy.deepcopy(random_state).integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(copy.deepcopy(random_state)).randint(2**31 - 1))
    raise ValueError(f"random_state must be a non-negative integer, a RandomState or None; got {random_state!r}.")


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}, which comes with the '{extra}' extra of sklearn_evalplus. "
            f'Run `pip install {package}`, or `pip install ".[{extra}]"` in a clone of the project.'
        ) from error


def warn_caller(warning: Warning) -> None:
    """Point a warning at the user's own line, however deep in the package it arises."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in (__package__, "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def check_name(role: str, name: str, names: Sequence[str]) -> None:
    if name not in names:
        raise ValueError(f"Unknown {role} {name!r}; this result has {list(names)}.{suggestion(name, names)}")


def check_positive(name: str, value: Any, meaning: str = "in the metric's own units, such as 0.02") -> None:
    if not is_number(value) or not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number, {meaning}; got {value!r}.")


@contextmanager
def quietly() -> Iterator[None]:
    """Silence warnings while scoring parts or resamples, on which a metric is expected to be undefined at times."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
