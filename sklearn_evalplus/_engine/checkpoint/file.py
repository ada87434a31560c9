"""The SQLite file that holds a checkpoint."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from urllib.parse import quote

from ..._store.encoding import array_from_bytes, array_to_bytes, decode_value, encode_value
from ...exceptions import StorageError
from ..plan import Reply, ShortcutUse

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"SKEP", "big")
_SECONDS_TO_WAIT_FOR_A_LOCK = 120
_KEYS_PER_QUERY = 500


class CheckpointFile:
    """A table of checksummed records by key."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()
        with self._explained():
            self._check_header()
            self._db = sqlite3.connect(self._path, timeout=_SECONDS_TO_WAIT_FOR_A_LOCK, isolation_level=None)
        try:
            with self._explained():
                self._check_or_create()
        except BaseException:
            self.close()
            raise

    def _check_header(self) -> None:
        """Read as immutable, because merely opening another program's database can change it.

        Reading the bytes ourselves will not do: closing any handle on a file drops this process's locks on it.
        """
        if not self._path.exists() or not self._path.stat().st_size:
            return
        # Not as_uri: it makes the server of a Windows share the URI's authority, which SQLite refuses.
        path = self._path.as_posix()
        uri = "file://" + quote(os.fsencode(path if path.startswith("/") else f"/{path}"), safe="/:")
        with closing(sqlite3.connect(f"{uri}?mode=ro&immutable=1", uri=True)) as db:
            db.execute("PRAGMA writable_schema = ON")  # do not judge the length of a file that is being written
            try:
                owner, version = (
                    db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
                )
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                owner = version = 0
        if owner != _APPLICATION_ID:
            raise self._refusal("is not a checkpoint of sklearn_evalplus")
        if version > FORMAT_VERSION:
            raise self._refusal(f"has format version {version}, from a newer sklearn_evalplus; upgrade to read it")

    def _check_or_create(self) -> None:
        with self._transaction():
            if not self._db.execute("PRAGMA application_id").fetchone()[0]:
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                self._db.execute("CREATE TABLE answers (key BLOB PRIMARY KEY, record TEXT, arrays BLOB, checksum BLOB)")
            if self._db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
                raise self._refusal("is damaged")
            self.n_records = 0
            for *row, checksum in self._db.execute("SELECT key, CAST(record AS BLOB), arrays, checksum FROM answers"):
                if not all(isinstance(part, bytes) for part in row) or _checksum(*row) != checksum:
                    raise self._refusal("is damaged: a record does not match its checksum")
                self.n_records += 1

    def _refusal(self, problem: str) -> StorageError:
        return StorageError(f"{self._path} {problem}. It was left untouched. Pass another path as checkpoint.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise StorageError(
                f"Cannot use the checkpoint {self._path}: {error}. What it already holds is kept. Check that its "
                "folder exists, is writable and has free space, then repeat the call."
            ) from error
        except sqlite3.DatabaseError as error:
            raise self._refusal(f"is damaged ({error})") from error

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def read(self, keys: list[bytes]) -> dict[bytes, Reply]:
        found = {}
        with self._explained():
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                query = f"SELECT key, record, arrays FROM answers WHERE key IN ({','.join('?' * len(some))})"
                found.update({key: _decode(record, arrays) for key, record, arrays in self._db.execute(query, some)})
        return found

    def write(self, replies: dict[bytes, Reply]) -> None:
        encoded = [(key, *_encode(reply)) for key, reply in replies.items()]
        rows = [(key, record, arrays, _checksum(key, record.encode(), arrays)) for key, record, arrays in encoded]
        if rows:
            with self._explained(), self._transaction():
                self._db.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?)", rows)

    def close(self) -> None:
        self._db.close()


def _checksum(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()[:8]


def _encode(reply: Reply) -> tuple[str, bytes]:
    arrays = {method: array_to_bytes(response) for method, response in reply.responses.items()}
    record = {
        "scores": reply.scores,
        "responses": {method: len(data) for method, data in arrays.items()},
        "fit_time": reply.fit_time,
        "predict_time": reply.predict_time,
        "is_own_fit": reply.is_own_fit,
        "chosen": encode_value(reply.chosen),
        "shortcuts": reply.shortcuts,
        "stopped_at": reply.stopped_at,
    }
    return json.dumps(record), b"".join(arrays.values())


def _decode(record: str, arrays: bytes) -> Reply:
    fields = json.loads(record)
    responses, start = {}, 0
    for method, size in fields["responses"].items():
        responses[method] = array_from_bytes(arrays[start : start + size])
        start += size
    fields["shortcuts"] = tuple(ShortcutUse(*use) for use in fields.get("shortcuts", ()))
    return Reply(**{**fields, "responses": responses, "chosen": decode_value(fields["chosen"])})
