"""Warnings and interrupts from fits, carried back to the caller as data."""

import signal
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from ..._validation import warn_caller

WarningKey: TypeAlias = tuple[type[Warning], str]

# scikit-learn's neural networks swallow Ctrl-C, say this, and return a half-trained model.
_INTERRUPTED = "Training interrupted by user."


class WarningLog:
    """Counts the warnings that ``catch_warnings`` records."""

    def __init__(self, recorded: list[warnings.WarningMessage]) -> None:
        self._recorded = recorded
        self._counts: Counter[WarningKey] = Counter()
        self._lock = threading.Lock()

    def _count(self) -> None:
        while self._recorded:  # other threads may be adding more
            entry = self._recorded.pop(0)
            self._counts[entry.category, str(entry.message)] += 1

    def saw_an_interrupt(self) -> bool:
        with self._lock:
            self._count()
            return (UserWarning, _INTERRUPTED) in self._counts

    def take(self) -> Counter[WarningKey]:
        with self._lock:
            self._count()
            counts, self._counts = self._counts, Counter()
        return counts


@contextmanager
def recording_warnings(filters: list[Any], for_process: bool = False) -> Iterator[WarningLog]:
    """Record every warning each time; the user's "ignore" and "error" filters still hold.

    Unless warnings are context-aware, their state belongs to the process, and threads that changed it would undo each
    other's changes. So only the main thread records, for all of them.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main or for_process or getattr(sys.flags, "context_aware_warnings", False)):
        yield WarningLog([])
        return
    with warnings.catch_warnings(record=True) as recorded:
        warnings.resetwarnings()
        for action, message, category, module, line in filters:
            message, module = (getattr(pattern, "pattern", pattern) or "" for pattern in (message, module))
            kept: Any = action if action in ("ignore", "error") else "always"
            for one in category if isinstance(category, tuple) else [category]:
                warnings.filterwarnings(kept, message, one, module, line, append=True)
        warnings.simplefilter("always", append=True)
        warnings.filterwarnings("always", _INTERRUPTED)
        yield WarningLog(recorded)


def reissue(caught: Counter[WarningKey]) -> None:
    for (category, message), count in caught.items():
        text = f"{message} (raised {count} times)" if count > 1 else message
        try:
            warning = category(text)
        except TypeError:  # a class that wants other arguments
            warning = UserWarning(f"{category.__name__}: {text}")
        warn_caller(warning)


@contextmanager
def noticing_interrupts(notice: Callable[[], None]) -> Iterator[None]:
    """Call ``notice`` on Ctrl-C, so that the run stops even if an estimator swallows the exception."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def interrupt(number: int, frame: Any) -> None:
        notice()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
