"""Warnings and interrupts from fits, carried back to the caller as data."""

import signal
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from ..._validation import warn_caller
from .threads import SharedSetting

WarningKey: TypeAlias = tuple[type[Warning], str]

# scikit-learn's neural networks swallow Ctrl-C, say this, and return a half-trained model.
_INTERRUPTED = "Training interrupted by user."

_warning_state = SharedSetting()
_this_thread = threading.local()


@contextmanager
def _intercepting(filters: list[Any]) -> Iterator[None]:
    show = warnings.showwarning

    def route(message: Any, category: type[Warning], *place: Any, **named: Any) -> None:
        caught = getattr(_this_thread, "caught", None)
        if caught is None:
            show(message, category, *place, **named)
        else:
            caught[category, str(message)] += 1

    # The user's "ignore" and "error" still hold; everything else is counted each time.
    with warnings.catch_warnings():
        warnings.showwarning = route
        warnings.resetwarnings()
        for action, message, category, module, line in filters:
            message, module = (getattr(pattern, "pattern", pattern) or "" for pattern in (message, module))
            kept: Any = action if action in ("ignore", "error") else "always"
            for one in category if isinstance(category, tuple) else [category]:
                warnings.filterwarnings(kept, message, one, module, line, append=True)
        warnings.simplefilter("always", append=True)
        warnings.filterwarnings("always", _INTERRUPTED)
        yield


@contextmanager
def collect_warnings(filters: list[Any]) -> Iterator[Counter[WarningKey]]:
    caught: Counter[WarningKey] = Counter()
    outer = getattr(_this_thread, "caught", None)
    with _warning_state.changed_by(lambda: _intercepting(filters)):
        _this_thread.caught = caught
        try:
            yield caught
        finally:
            _this_thread.caught = outer


def was_interrupted(caught: Counter[WarningKey]) -> bool:
    return (UserWarning, _INTERRUPTED) in caught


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
