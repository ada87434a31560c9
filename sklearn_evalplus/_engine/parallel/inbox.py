"""Collect each report the moment that it reaches the calling process.

``Parallel`` hands results out one by one, and drops those still queued when a worker dies or on Ctrl-C. Behind a slow
checkpoint that could be nearly all of them.
"""

import uuid
from collections import deque
from typing import Any

from ..fitting.task import Report

_open_inboxes: dict[str, deque[Report]] = {}


class Inbox:
    def __init__(self) -> None:
        self.address = uuid.uuid4().hex
        self._reports = _open_inboxes[self.address] = deque()

    def take_all(self) -> list[Report]:
        return [self._reports.popleft() for _ in range(len(self._reports))]  # other threads may be adding more

    def close(self) -> None:
        del _open_inboxes[self.address]


class Parcel:
    """Delivers its report when it is built, or unpickled, in the process that has the inbox."""

    def __init__(self, address: str, report: Report) -> None:
        self._address, self._report = address, report
        if (reports := _open_inboxes.get(address)) is not None:
            reports.append(report)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._address, self._report)
