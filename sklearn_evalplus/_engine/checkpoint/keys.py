"""The keys of stored replies, which cover everything that a reply depends on."""

import functools
import hashlib
import sys
from os import PathLike
from typing import Any

from ..._data import RowSet
from ..._store.encoding import decode_value, encode_value
from ..._store.predictions import library_versions
from ..._validation import warn_caller
from ..candidates import Candidate
from ..context import Context
from ..identity.fingerprint import Fingerprinter
from ..identity.libraries import version_of
from ..identity.user_code import Unreadable
from ..plan import Fit, Reply, Request
from ..seeds import unseeded_components
from .file import CheckpointFile

_MOST_DIGESTS_KEPT = 64
_SETTINGS_THAT_CHANGE_RESULTS = (
    "transform_output",
    "enable_metadata_routing",
    "enable_metadata_auto_requests",
    "sparse_interface",
    "assume_finite",
)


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
        groups = self._digest((target.named_groups, target.groups_are_copies))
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
        """Return a value's digest, or None if it cannot be read. Nothing that depends on such a value is stored or
        served.
        """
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
        """Write these fits' replies, except failures, whose cause may pass, and models, which only pickle could
        hold.
        """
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
