"""Warnings and interrupts from fits, carried back to the caller as data."""

import signal
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

WarningKey: TypeAlias = tuple[type[Warning], str]

# scikit-learn's neural networks swallow Ctrl-C, say this, and return a half-trained model.
_INTERRUPTED = "Training interrupted by user."


class _Interceptor:
    """Python's warning state belongs to the process, so the first task to start changes it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.local = threading.local()

    def enter(self, filters: list[Any]) -> None:
        with self.lock:
            self.users += 1
            if self.users > 1:
                return
            self._saved = warnings.catch_warnings()
            self._saved.__enter__()
            self._show, warnings.showwarning = warnings.showwarning, self._route
            # The user's "ignore" and "error" still hold; everything else is counted each time.
            counting: Any = [(f[0] if f[0] in ("ignore", "error") else "always", *f[1:]) for f in filters]
            warnings.filters = counting
            warnings.simplefilter("always", append=True)
            warnings.filterwarnings("always", _INTERRUPTED)

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self._saved.__exit__(None, None, None)

    def _route(self, message: Any, category: type[Warning], *place: Any, **named: Any) -> None:
        caught = getattr(self.local, "caught", None)
        if caught is None:
            self._show(message, category, *place, **named)
        else:
            caught[category, str(message)] += 1


_interceptor = _Interceptor()


@contextmanager
def collect_warnings(filters: list[Any]) -> Iterator[Counter[WarningKey]]:
    caught: Counter[WarningKey] = Counter()
    outer = getattr(_interceptor.local, "caught", None)
    _interceptor.enter(filters)
    _interceptor.local.caught = caught
    try:
        yield caught
    finally:
        _interceptor.local.caught = outer
        _interceptor.leave()


def was_interrupted(caught: Counter[WarningKey]) -> bool:
    return (UserWarning, _INTERRUPTED) in caught


def reissue(caught: Counter[WarningKey]) -> None:
    for (category, message), count in caught.items():
        text = f"{message} (raised {count} times)" if count > 1 else message
        try:
            warning = category(text)
        except TypeError:  # a class that wants other arguments
            warning = UserWarning(f"{category.__name__}: {text}")
        warnings.warn(warning, stacklevel=2)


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
