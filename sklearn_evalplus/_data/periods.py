"""Reading ``time``: one sortable value for each row, of which equal ones are one period."""

import datetime
import re
from typing import Any

import numpy as np

from .arrays import Array, as_column, codes_by_appearance, first_true

_FEWEST_DATES = 4  # fewer are more likely snapshots than a series
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d.*)?)?")


def dates_in_index(*containers: Any) -> Any:
    """Return the first level of a pandas index among these that holds several dates or periods, or None."""
    indexes = (container.index for container in containers if hasattr(container, "iloc"))
    levels = (index.get_level_values(level) for index in indexes for level in range(index.nlevels))
    dated = (one for one in levels if one.inferred_type in ("datetime64", "datetime", "date", "period"))
    return next((one for one in dated if one.nunique() >= _FEWEST_DATES), None)


def are_dates(values: Array) -> bool:
    if values.dtype.kind not in "OU":
        return values.dtype.kind == "M"
    return all(_is_date(one) for one in dict.fromkeys(values.tolist()))


def _is_date(value: Any) -> bool:
    if isinstance(value, str):
        return _ISO.fullmatch(value.strip()) is not None
    return isinstance(value, datetime.date | np.datetime64) or hasattr(value, "start_time")


def as_periods(time: Any) -> tuple[Array, Array]:
    """Return the number of each row's period, counting from the earliest, and the periods as numbers or local times."""
    if hasattr(time, "factorize"):  # pandas would otherwise make an object of every date
        codes, distinct = time.factorize()
        if (row := first_true(codes < 0)) is not None:
            raise ValueError(f"time is missing at row {row}, counting from 0. Give every row a time, or drop it.")
        names = as_column(distinct, "time")
    else:
        names = as_column(time, "time")
        codes = codes_by_appearance(names) if names.dtype.kind in "OU" else np.arange(len(names))
        names = names[np.unique(codes, return_index=True)[1]] if names.dtype.kind in "OU" else names
    instants = names
    if names.dtype.kind in "OU":
        moments = list(map(_as_moment, names.tolist()))
        if len(zones := {str(one.tzinfo or "none") for one in moments}) > 1:
            raise ValueError(f"time mixes the time zones {sorted(zones)}. Use one, as with to_datetime(utc=True).")
        names = np.array([one.replace(tzinfo=None) for one in moments], dtype="datetime64[us]")
        instants = names - np.array([one.utcoffset() or datetime.timedelta() for one in moments], dtype="m8[us]")
    _, firsts, ranks = np.unique(instants, return_index=True, return_inverse=True)
    return ranks[codes], names[firsts]


def _as_moment(value: Any) -> datetime.datetime:
    try:
        if isinstance(value, str) and _is_date(value):
            text = value.strip().replace("Z", "+00:00") + "-01" * (len(value.strip()) == 7)
            # Python 3.10 reads only three or six digits of a second.
            return datetime.datetime.fromisoformat(re.sub(r"\.\d+", lambda found: found[0].ljust(7, "0")[:7], text))
        value = getattr(value, "start_time", value)
        value = value.astype("datetime64[us]").item() if isinstance(value, np.datetime64) else value
        return value if isinstance(value, datetime.datetime) else datetime.datetime.combine(value, datetime.time())
    except (TypeError, ValueError):
        raise ValueError(
            f"time has {value!r}, whose order is ambiguous. Pass numbers, dates, periods or ISO text such as "
            '"2024-01-31". Convert other text first, as with to_datetime(format=...).'
        ) from None
