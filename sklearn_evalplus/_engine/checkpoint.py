"""Finished answers in one SQLite file, under keys that cover everything they depend on."""

import hashlib
import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from .._data import RowSet
from .._results.encoding import array_from_bytes, array_to_bytes, decode_value, encode_value
from .._results.record import library_versions
from ..exceptions import StorageError
from .candidates import Candidate
from .context import Context
from .fingerprint import Fingerprinter
from .plan import Answer, Fit, Question

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"SKEP", "big")
_SECONDS_TO_WAIT_FOR_A_LOCK = 120
_SETTINGS_THAT_CHANGE_RESULTS = ("transform_output", "enable_metadata_routing", "sparse_interface", "assume_finite")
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
        """Read as bytes, because merely opening another program's database can change it."""
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            header = file.read(100)
        if not header:
            return
        if not header.startswith(b"SQLite format 3\0") or int.from_bytes(header[68:72], "big") != _APPLICATION_ID:
            raise self._refusal("is not a checkpoint of sklearn_evalplus")
        version = int.from_bytes(header[60:64], "big")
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
        digest = Fingerprinter(durable=True)
        target = context.target
        settings = [context.config.get(name) for name in _SETTINGS_THAT_CHANGE_RESULTS]
        self._run = digest((context.X, target.y, target.is_classification, library_versions(), sys.byteorder, settings))
        if digest.unreadable:
            raise TypeError(
                f"A checkpoint cannot tell if X has changed, since it holds a {type(digest.unreadable[0]).__name__}"
                ". Pass X as an array, a table or a list, or leave checkpoint out."
            )
        metadata = {key: digest(value) for key, value in context.metadata.items()}
        steps = {
            step: digest((step.estimator, {name: metadata[key] for name, key in step.arguments.items()}))
            for step in {step for candidate in candidates for step in candidate.steps}
        }
        self._candidates = {c.key: c.outline + b"".join(steps[s] for s in c.steps) for c in candidates}
        self._metrics = {slot: digest((m.scorer, m.is_live, dict(m.metadata))) for slot, m in context.metrics.items()}
        self._rows: dict[RowSet | None, bytes] = {None: b""}
        self._file = CheckpointFile(path)
        self.is_empty = not self._file.n_records

    def _digest_of(self, rows: RowSet | None) -> bytes:
        if rows is not None and rows not in self._rows:
            self._rows[rows] = hashlib.sha256(bytes([rows.is_bitmask]) + rows.data).digest()
        return self._rows[rows]

    def _key(self, fit: Fit, question: Question) -> bytes:
        parts = [self._run, self._candidates[fit.candidate.key], self._digest_of(fit.train)]
        parts += [self._digest_of(question.rows), *(self._metrics[slot] for slot in question.slots)]
        return hashlib.sha256(b"".join(parts) + repr((question.slots, question.stored)).encode()).digest()

    def restore(self, fits: list[Fit]) -> None:
        wanted = [(f, q, self._key(f, q)) for f in fits for q in f.open_questions if not q.keeps_model]
        found = self._file.read([key for _, _, key in wanted])
        for fit, question, key in wanted:
            fit.answers[question] = found.get(key)

    def store(self, fits: list[Fit]) -> None:
        """A failure is not stored, since its cause may pass; nor is a model, which only pickle could hold."""
        self._file.write(
            {
                self._key(fit, question): answer
                for fit in fits
                for question, answer in fit.answers.items()
                if answer is not None and not question.keeps_model and _is_storable(answer)
            }
        )

    def close(self) -> None:
        self._file.close()


def _is_storable(answer: Answer) -> bool:
    chosen = answer.chosen
    is_plain = chosen is None or decode_value(encode_value(chosen)) == chosen
    return bool(is_plain) and not answer.failures and not any(r.dtype.hasobject for r in answer.responses.values())
