"""Matching names of rows and classes, in whatever type a table, a CSV file or a saved result holds them."""

import datetime
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._validation import import_extra


def as_text(name: Any, digits: int = 7) -> str:
    """Return one text for all the forms of a name, such as 7, 7.0 and "007", or a date and its ISO text.

    Fractions keep ``digits`` digits; by default as many as single precision has.
    """
    if isinstance(name, datetime.timedelta | np.timedelta64):  # as pandas writes it
        name = import_extra("pandas", "pandas").Timedelta(name)
    text = str(name).strip()
    if isinstance(name, datetime.date | np.datetime64) or re.match(r"\d{4}-\d\d-\d\d|\d+ days", text):
        return re.sub(r"( 00:00(:00)?)?$", "", re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", text.replace("T", " ")))
    with suppress(ValueError):
        return str(int(text))
    with suppress(ValueError, OverflowError):
        return str(int(float(text))) if float(text).is_integer() else f"{float(text):.{digits}g}"
    return text.lower() if text.lower() in ("true", "false") else text


def positions_of(names: Sequence[Any], among: Sequence[Any]) -> NDArray[Any]:
    """Return the position of each name among others. Raise KeyError with the first name that is not there."""
    missing = []
    # A saved result holds other objects as their repr.
    for key in (lambda name: name, as_text, lambda name: name if isinstance(name, str) else repr(name)):
        position_of = {key(name): position for position, name in enumerate(among)}
        positions = np.array([position_of.get(key(name), -1) for name in names], dtype=np.intp)
        if (positions >= 0).all() and len(position_of) == len(among) and len(np.unique(positions)) == len(set(names)):
            return positions
        missing.append(positions < 0)
    raise KeyError(names[int(np.argmax(min(missing, key=np.sum)))])


def index_of(*containers: Any) -> NDArray[Any] | None:
    """Return a hash of each entry of the first pandas index among these, or None. It shows the order, not the names."""
    indexes = [container.index for container in containers if hasattr(container, "iloc")]
    return hashed(indexes[0]) if indexes else None


def hashed(names: Any) -> NDArray[Any] | None:
    """Return a hash of each of these names, as the entries of a pandas index, or None if they have none."""
    pandas = import_extra("pandas", "pandas")
    try:
        return np.asarray(pandas.util.hash_pandas_object(pandas.Index(names)))
    except TypeError:  # entries that cannot be hashed
        return None


def is_reordered(first: NDArray[Any] | None, second: NDArray[Any] | None) -> bool:
    """Return whether two results of ``index_of`` hold the same entries in another order."""
    if first is None or second is None or np.array_equal(first, second):
        return False
    return np.array_equal(np.sort(first), np.sort(second))


def check_index_order(containers: Mapping[str, Any]) -> None:
    """Refuse two pandas objects that have the same index in another order."""
    labelled = [(name, container) for name, container in containers.items() if hasattr(container, "iloc")]
    for (first, ours), (second, theirs) in combinations(labelled, 2):
        if not ours.index.equals(theirs.index) and is_reordered(index_of(ours), index_of(theirs)):
            raise ValueError(
                f"Rows are taken by position, but {first} and {second} have the same index in another order. Sort them "
                "alike, or use reset_index(drop=True) if the positions are right."
            )


def shown_name(name: Any) -> str:
    return str(name).removesuffix(" 00:00:00")
