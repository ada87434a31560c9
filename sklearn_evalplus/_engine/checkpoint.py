"""Finished work, kept in an SQLite file under keys that cover everything that a reply depends on."""

import functools
import hashlib
import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .._data.arrays import RowSet
from .._estimators import unseeded_components
from .._io.archive import array_from_bytes, array_to_bytes, decode_value, encode_value
from .._scoring.predictions import library_versions
from .._validation import warn_caller
from ..exceptions import StorageError
from .candidates import Candidate
from .fingerprint import Fingerprinter, Unreadable, version_of
from .plan import Context, Fit, Reply, Request, ShortcutUse

_MOST_DIGESTS_KEPT = 64
_SETTINGS_THAT_CHANGE_RESULTS = (
    "transform_output",
    "enable_metadata_routing",
    "enable_metadata_auto_requests",
    "sparse_interface",
    "assume_finite",
)
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"SKEP", "big")
_SECONDS_TO_WAIT_FOR_A_LOCK = 120
_KEYS_PER_QUERY = 500


class Checkpoint:
    """Stores and restores the replies of one run."""

    def __init__(self, path: str | PathLike[str], context: Context, candidates: list[Candidate]) -> None:
        # Every digest is taken now, before a fit can change any state that the user's code refers to.
        self._fingerprint = Fingerprinter(durable=True)
        self._unreadable: set[str] = set()
        target = context.target
        settings = [context.config.get(name) for name in _SETTINGS_THAT_CHANGE_RESULTS]
        libraries = library_versions(), version_of("sklearn"), sys.byteorder
        common = target.y, target.given, target.is_classification, libraries, settings
        self._data = [self._digest((X, *common)) for X in context.feature_sets]
        metadata = {key: self._digest(value) for key, value in context.metadata.items()}
        groups = self._digest((target.named_groups, target.groups_are_copies, target.periods, target.gap))
        steps = {
            step: _joined(
                [self._digest((step.estimator, list(step.arguments))), *map(metadata.get, step.arguments.values())]
                + [groups] * step.may_need_rule
            )
            for step in {step for candidate in candidates for step in candidate.steps}
        }
        self._candidates = {c.key: _joined([c.outline, *map(steps.get, c.steps)]) for c in candidates}
        self._metrics = {
            slot: self._digest((m.scorer, m.needs_estimator, dict(m.metadata))) for slot, m in context.metrics.items()
        }
        self._is_approximate = context.share_work == "approximate"
        self._digest_of = functools.lru_cache(maxsize=_MOST_DIGESTS_KEPT)(_digest_of_rows)
        self._file = CheckpointFile(path)
        self.is_empty = not self._file.n_records
        self._warn(unseeded_components(step.estimator for step in steps))

    def _digest(self, value: Any) -> bytes | None:
        """Return a value's digest, or None if it cannot be read, in which case nothing that uses it is stored."""
        try:
            return self._fingerprint(value)
        except Unreadable as error:
            self._unreadable.add(str(error))
            return None

    def _warn(self, unseeded: list[str]) -> None:
        if self._unreadable:
            message = (
                f"The checkpoint cannot read {', '.join(sorted(self._unreadable))}, so it could not tell a change. The "
                "fits that depend on it are not stored, and are made again in every run."
            )
            warn_caller(UserWarning(message))
        if unseeded:
            message = (
                f"{', '.join(unseeded)} has no random_state, so the checkpoint repeats one random outcome, and a "
                "resumed run differs from an unbroken one. Pass a seed."
            )
            warn_caller(UserWarning(message))

    def _key(self, fit: Fit, request: Request) -> bytes | None:
        rows, (features, permutation) = fit.train
        parts = [self._data[features], self._candidates[fit.candidate.key], self._digest_of(rows)]
        if self._is_approximate and not request.must_be_exact:
            parts.append(b"approximate")
        if permutation is not None:
            parts.append(b"permuted" + self._digest_of(permutation))
        if request.targets is not None:
            parts.append(repr(request.targets).encode())
        parts += [self._digest_of(request.rows), *(self._metrics[slot] for slot in request.slots)]
        joined = _joined([*parts, repr((request.slots, request.stored)).encode()])
        return joined and hashlib.sha256(joined).digest()

    def restore(self, fits: list[Fit]) -> None:
        wanted = [(f, q, key) for f in fits for q in f.open_requests if not q.keeps_model and (key := self._key(f, q))]
        found = self._file.read([key for _, _, key in wanted])
        for fit, request, key in wanted:
            fit.replies[request] = found.get(key)

    def store(self, fits: list[Fit]) -> None:
        """Store these fits' replies. Failures are left out, since they may pass, and models, which need pickle."""
        self._file.write(
            {
                key: reply
                for fit in fits
                for request, reply in fit.replies.items()
                if reply is not None and not request.keeps_model and _is_storable(reply)
                if (key := self._key(fit, request))
            }
        )

    def close(self) -> None:
        self._file.close()


def _digest_of_rows(rows: RowSet | None) -> bytes:
    return b"" if rows is None else hashlib.sha256(bytes([rows.is_bitmask]) + rows.data).digest()


def _joined(digests: list[bytes | None]) -> bytes | None:
    return None if None in digests else b"".join(filter(None, digests))


def _is_storable(reply: Reply) -> bool:
    chosen = reply.chosen
    is_plain = chosen is None or decode_value(encode_value(chosen)) == chosen
    return bool(is_plain) and not reply.failures and not any(r.dtype.hasobject for r in reply.responses.values())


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
                owner = db.execute("PRAGMA application_id").fetchone()[0]
                version = db.execute("PRAGMA user_version").fetchone()[0]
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
    plain = ("scores", "fit_time", "predict_time", "is_own_fit", "shortcuts", "stopped_at")
    record = {name: getattr(reply, name) for name in plain}
    record["responses"] = {method: len(data) for method, data in arrays.items()}
    record["chosen"] = encode_value(reply.chosen)
    return json.dumps(record), b"".join(arrays.values())


def _decode(record: str, arrays: bytes) -> Reply:
    fields = json.loads(record)
    responses, start = {}, 0
    for method, size in fields["responses"].items():
        responses[method] = array_from_bytes(arrays[start : start + size])
        start += size
    fields["shortcuts"] = tuple(ShortcutUse(*use) for use in fields.get("shortcuts", ()))
    return Reply(**{**fields, "responses": responses, "chosen": decode_value(fields["chosen"])})
