"""One ZIP file with a JSON document and the arrays that it refers to. Nothing in it is pickled."""

import datetime
import errno
import io
import json
import math
import os
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._data.arrays import Array
from .._estimators import loaded
from .._validation import import_extra
from ..exceptions import StorageError

FORMAT = "sklearn_evalplus.result"
FORMAT_VERSION = 4
_DOCUMENT = "result.json"
_ARRAY = "$array"
_OBJECTS = "$objects"
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, ValueError, TypeError, RuntimeError)


def describe(value: Any) -> str:
    """Return a value on one line, without a memory address."""
    if isinstance(value, np.generic):
        value = value.item()
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    return re.sub(r" at 0x\w+", "", " ".join(repr(value).split()))


def described(settings: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return the settings with words in place of objects. Two that read alike, such as lambdas, are numbered."""
    seen: dict[tuple[str, str], dict[str, int]] = {}

    def in_words(name: str, value: Any) -> Any:
        if _is_data(value):
            return value
        text = describe(value)
        alike = seen.setdefault((name, text), {})
        position = alike.setdefault(repr(value), len(alike))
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
    # pandas also writes nanoseconds
    "datetime": lambda text: datetime.datetime.fromisoformat(re.sub(r"(?<=\.\d{6})\d+", "", text)),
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


def write_archive(document: dict[str, Any], path: str | PathLike[str]) -> None:
    members: dict[bytes, str] = {}

    def refer(value: Any) -> Any:
        if isinstance(value, np.generic):
            return encode_value(value)
        if value.dtype.hasobject:
            return {_OBJECTS: [value.shape, encode_value(value.ravel())]}
        return {_ARRAY: members.setdefault(array_to_bytes(value), f"arrays/{len(members)}.npy")}

    text = json.dumps({"format": FORMAT, "version": FORMAT_VERSION, **document}, default=refer, allow_nan=False)
    with replacing(path, "save the result") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_DOCUMENT, text)
        for data, name in members.items():
            archive.writestr(name, data)


@contextmanager
def replacing(path: str | PathLike[str], purpose: str) -> Iterator[IO[bytes]]:
    """Write beside ``path`` and then rename, so that a failure leaves an earlier file as it was.

    A link is followed, and the new file gets the permissions and the owner of the one that it replaces.
    """
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise OSError(errno.EACCES, "it is no file that may be written")
        with partial.open("xb") as file:
            if target.exists():
                with suppress(AttributeError, PermissionError):  # Windows has no owners, and few may give a file away
                    os.chown(partial, -1, target.stat().st_gid)
                    os.chown(partial, target.stat().st_uid, -1)
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise OSError(error.errno, f"Cannot {purpose}: {error.strerror or error}", str(target)) from error
    finally:
        partial.unlink(missing_ok=True)


def read_archive(path: str | PathLike[str], max_bytes: int) -> dict[str, Any]:
    with Path(path).expanduser().open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path, max_bytes)
        except StorageError:
            raise
        except _READ_ERRORS as error:
            raise damaged(path, error) from error


def damaged(path: str | PathLike[str], error: Exception) -> StorageError:
    return StorageError(f"{path} is truncated, damaged, or not a result saved by sklearn_evalplus ({error}).")


def _read(archive: zipfile.ZipFile, path: str | PathLike[str], max_bytes: int) -> dict[str, Any]:
    size = sum(member.file_size for member in archive.infolist())
    if size > max_bytes:
        raise StorageError(
            f"{path} is too large: it unpacks to {size:,} bytes, over the limit of {max_bytes:,}. If you trust it, "
            "pass a larger max_bytes."
        )
    text = archive.read(_DOCUMENT)
    head = json.loads(text)
    if not isinstance(head, dict) or head.get("format") != FORMAT or head["version"] < 1:
        raise ValueError("it names another format")
    if head["version"] > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {head['version']}, from a newer sklearn_evalplus. Upgrade to read it."
        )
    array_named = cache(lambda name: array_from_bytes(archive.read(name)))

    def resolve(value: dict[str, Any]) -> Any:
        if value.keys() == {_OBJECTS}:
            shape, items = value[_OBJECTS]
            return np.fromiter(decode_value(items), dtype=object).reshape(shape)
        return array_named(value[_ARRAY]) if value.keys() == {_ARRAY} else value

    document: dict[str, Any] = json.loads(text, object_hook=resolve)
    return document
