"""One ZIP file with a JSON document and the arrays that it refers to."""

import errno
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._data import Array
from ..exceptions import StorageError
from .encoding import array_from_bytes, array_to_bytes, decode_value, encode_value

FORMAT = "sklearn_evalplus.result"
FORMAT_VERSION = 4
_DOCUMENT = "result.json"
_ARRAY = "$array"
_OBJECTS = "$objects"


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
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            LookupError,
            ValueError,
            TypeError,
            RuntimeError,
        ) as error:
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
    arrays: dict[str, Array] = {}

    def resolve(value: dict[str, Any]) -> Any:
        if value.keys() == {_OBJECTS}:
            shape, items = value[_OBJECTS]
            return np.fromiter(decode_value(items), dtype=object).reshape(shape)
        if value.keys() != {_ARRAY}:
            return value
        if value[_ARRAY] not in arrays:
            arrays[value[_ARRAY]] = array_from_bytes(archive.read(value[_ARRAY]))
        return arrays[value[_ARRAY]]

    document: dict[str, Any] = json.loads(text, object_hook=resolve)
    return document
