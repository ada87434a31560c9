"""Finished answers in one SQLite file, under keys that cover everything they depend on."""

import hashlib
import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from ..._data import RowSet
from ..._store.encoding import array_from_bytes, array_to_bytes, decode_value, encode_value
from ..._store.predictions import library_versions
from ..._validation import warn_caller
from ...exceptions import StorageError
from ..candidates import Candidate
from ..context import Context
from ..identity.fingerprint import Fingerprinter
from ..identity.libraries import version_of
from ..identity.user_code import Unreadable
from ..plan import Answer, Fit, Question
from .seeds import unseeded_parts

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"SKEP", "big")
_SECONDS_TO_WAIT_FOR_A_LOCK = 120
_SETTINGS_THAT_CHANGE_RESULTS = (
    "transform_output",
    "enable_metadata_routing",
    "enable_metadata_auto_requests",
    "sparse_interface",
    "assume_finite",
)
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
        with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro&immutable=1", uri=True)) as db:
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

    def read(self, keys: list[bytes]) -> dict[bytes, Answer]:
        found = {}
        with self._explained():
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                query = f"SELECT key, record, arrays FROM answers WHERE key IN ({','.join('?' * len(some))})"
                found.update({key: _decode(record, arrays) for key, record, arrays in self._db.execute(query, some)})
        return found

    def write(self, answers: dict[bytes, Answer]) -> None:
        encoded = [(key, *_encode(answer)) for key, answer in answers.items()]
        rows = [(key, record, arrays, _checksum(key, record.encode(), arrays)) for key, record, arrays in encoded]
        if rows:
            with self._explained(), self._transaction():
                self._db.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?)", rows)

    def close(self) -> None:
        self._db.close()


def _checksum(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()[:8]


def _encode(answer: Answer) -> tuple[str, bytes]:
    arrays = {method: array_to_bytes(response) for method, response in answer.responses.items()}
    record = {
        "scores": answer.scores,
        "responses": {method: len(data) for method, data in arrays.items()},
        "fit_time": answer.fit_time,
        "predict_time": answer.predict_time,
        "is_own_fit": answer.is_own_fit,
        "chosen": encode_value(answer.chosen),
    }
    return json.dumps(record), b"".join(arrays.values())


def _decode(record: str, arrays: bytes) -> Answer:
    fields = json.loads(record)
    responses, start = {}, 0
    for method, size in fields["responses"].items():
        responses[method] = array_from_bytes(arrays[start : start + size])
        start += size
    return Answer(**{**fields, "responses": responses, "chosen": decode_value(fields["chosen"])})


class Checkpoint:
    def __init__(self, path: str | PathLike[str], context: Context, candidates: list[Candidate]) -> None:
        # Every digest is taken now, before a fit can change any state that the user's code refers to.
        self._fingerprint = Fingerprinter(durable=True)
        self._unreadable: set[str] = set()
        target = context.target
        settings = [context.config.get(name) for name in _SETTINGS_THAT_CHANGE_RESULTS]
        libraries = library_versions(), version_of("sklearn"), sys.byteorder
        self._run = self._digest((context.X, target.y, target.given, target.is_classification, libraries, settings))
        metadata = {key: self._digest(value) for key, value in context.metadata.items()}
        steps = {
            step: _joined(
                [self._digest((step.estimator, list(step.arguments))), *map(metadata.get, step.arguments.values())]
            )
            for step in {step for candidate in candidates for step in candidate.steps}
        }
        self._candidates = {c.key: _joined([c.outline, *map(steps.get, c.steps)]) for c in candidates}
        self._metrics = {
            slot: self._digest((m.scorer, m.is_live, dict(m.metadata))) for slot, m in context.metrics.items()
        }
        self._rows: dict[RowSet | None, bytes] = {None: b""}
        self._file = CheckpointFile(path)
        self.is_empty = not self._file.n_records
        self._warn(unseeded_parts(step.estimator for step in steps))

    def _digest(self, value: Any) -> bytes | None:
        """None for what cannot be read. Nothing that depends on it is stored or served."""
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

    def _digest_of(self, rows: RowSet | None) -> bytes:
        if rows is not None and rows not in self._rows:
            self._rows[rows] = hashlib.sha256(bytes([rows.is_bitmask]) + rows.data).digest()
        return self._rows[rows]

    def _key(self, fit: Fit, question: Question) -> bytes | None:
        parts = [self._run, self._candidates[fit.candidate.key], self._digest_of(fit.train)]
        parts += [self._digest_of(question.rows), *(self._metrics[slot] for slot in question.slots)]
        joined = _joined([*parts, repr((question.slots, question.stored)).encode()])
        return joined and hashlib.sha256(joined).digest()

    def restore(self, fits: list[Fit]) -> None:
        wanted = [(f, q, key) for f in fits for q in f.open_questions if not q.keeps_model and (key := self._key(f, q))]
        found = self._file.read([key for _, _, key in wanted])
        for fit, question, key in wanted:
            fit.answers[question] = found.get(key)

    def store(self, fits: list[Fit]) -> None:
        """A failure is not stored, since its cause may pass; nor is a model, which only pickle could hold."""
        self._file.write(
            {
                key: answer
                for fit in fits
                for question, answer in fit.answers.items()
                if answer is not None and not question.keeps_model and _is_storable(answer)
                if (key := self._key(fit, question))
            }
        )

    def close(self) -> None:
        self._file.close()


def _joined(digests: list[bytes | None]) -> bytes | None:
    return None if None in digests else b"".join(filter(None, digests))


def _is_storable(answer: Answer) -> bool:
    chosen = answer.chosen
    is_plain = chosen is None or decode_value(encode_value(chosen)) == chosen
    return bool(is_plain) and not answer.failures and not any(r.dtype.hasobject for r in answer.responses.values())
