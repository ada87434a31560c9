"""Parameter values as JSON and arrays as bytes, with no pickle."""

import datetime
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._data import Array
from .._estimators import loaded
from .._validation import import_extra


def describe(value: Any) -> str:
    """Return a value on one line, without a memory address."""
    if isinstance(value, np.generic):
        value = value.item()
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    return re.sub(r" at 0x\w+", "", " ".join(repr(value).split()))


def described(settings: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return the settings with descriptions in place of objects. Those that would read alike, such as two lambdas, are
    numbered.
    """
    seen: dict[tuple[str, str], list[str]] = {}

    def in_words(name: str, value: Any) -> Any:
        if _is_data(value):
            return value
        text = describe(value)
        alike = seen.setdefault((name, text), [])
        if repr(value) not in alike:
            alike.append(repr(value))
        position = alike.index(repr(value))
        return f"{text} #{position + 1}" if position else text

    return [{name: in_words(name, value) for name, value in params.items()} for params in settings]


def _is_data(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    return value is None or isinstance(value, bool | int | float | str)


def encode_value(value: Any, own_form: Callable[[Any], Any] = lambda value: None) -> Any:
    """Return a value as JSON can hold it. An object, such as an estimator in a grid, is kept as its description.

    ``own_form`` may give another form for any value inside; None leaves the value to this function.
    """
    if (form := own_form(value)) is not None:
        return form
    if isinstance(value, np.generic | np.ndarray):
        value = float(value) if isinstance(value, np.floating) else value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, loaded("pandas.Interval") or ()):
        return {"interval": encode_value([value.left, value.right, value.closed])}
    if isinstance(value, loaded("pandas.Period") or ()):
        return {"period": [value.start_time.isoformat(), value.freqstr]}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    if isinstance(value, list):
        return [encode_value(item, own_form) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode_value(list(value), own_form)}
    if isinstance(value, dict):
        return {"dict": [encode_value([key, item], own_form) for key, item in value.items()]}
    return describe(value)


def decode_value(value: Any, own_readers: Mapping[str, Any] | None = None) -> Any:
    """Undo ``encode_value``. A form ``{tag: arguments}`` is passed to the function that ``own_readers`` has for it."""
    if isinstance(value, list):
        return [decode_value(item, own_readers) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if own_readers and tag in own_readers:
        return own_readers[tag](*content)
    return _READERS[tag](decode_value(content, own_readers))


def _parse_datetime(text: str) -> datetime.datetime:
    return datetime.datetime.fromisoformat(re.sub(r"(?<=\.\d{6})\d+", "", text))  # pandas also writes nanoseconds


def _pandas_interval(ends: list[Any]) -> Any:
    pandas = import_extra("pandas", "pandas")
    kinds = {datetime.datetime: pandas.Timestamp, datetime.timedelta: pandas.Timedelta}
    return pandas.Interval(*(kinds[type(one)](one) if type(one) in kinds else one for one in ends))


_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "decimal": Decimal,
    "date": datetime.date.fromisoformat,
    "datetime": _parse_datetime,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "interval": _pandas_interval,
    "period": lambda parts: import_extra("pandas", "pandas").Period(*parts),
}


def array_to_bytes(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.ascontiguousarray(array), version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def array_from_bytes(data: bytes) -> Array:
    """Return a view of the bytes, so that a header cannot claim more memory than the file holds."""
    buffer = io.BytesIO(data)
    np.lib.format.read_magic(buffer)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(buffer)
    if dtype.hasobject:
        raise ValueError("an array holds Python objects")
    return np.frombuffer(data, dtype, offset=buffer.tell()).reshape(shape, order="F" if is_fortran else "C")
