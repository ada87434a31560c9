"""What a fit shares with its process: warnings and interrupts, which go back to the caller, and thread limits."""

import functools
import math
import os
import signal
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, TypeAlias

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from ..._data.arrays import n_columns
from ..._estimators import components_in, is_estimator, loaded
from ..._validation import warn_caller

WarningKey: TypeAlias = tuple[type[Warning], str]

# scikit-learn's neural networks swallow Ctrl-C, say this, and return a half-trained model.
_INTERRUPTED = "Training interrupted by user."
# Below this many multiplications, waking a thread pool costs more than it saves.
_SMALL_PROBLEM = 5e8
_SMALL_TABLE = 200_000  # cells
_LIGHTGBM_THREADS = ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads")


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


class _Limit(int):
    """A number of threads that the run has set, and not the user."""

    def __deepcopy__(self, memo: Any) -> "_Limit":  # clone wants CatBoost to hand back the very same object
        return self


_blas_is_limited = threading.Lock()  # the limit is the whole process's, so only the thread that set it may lift it


@functools.lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Find the pools again whenever something was imported, since a library may bring its own."""
    return ThreadpoolController()


@contextmanager
def threads_for(n_multiplications: float) -> Iterator[None]:
    """Limit a small problem to one thread: the idle pools of NumPy, SciPy and OpenMP slow each other down."""
    with ExitStack() as stack:
        if n_multiplications < _SMALL_PROBLEM:
            blas, openmp = (_thread_pools(len(sys.modules)).select(user_api=name) for name in ("blas", "openmp"))
            if _blas_is_limited.acquire(blocking=False):
                stack.callback(_blas_is_limited.release)
                stack.enter_context(blas.limit(limits=1))
            stack.enter_context(openmp.limit(limits=1))  # this one belongs to the calling thread
        yield


def openmp_threads_for(X: Any, n_rows: int) -> AbstractContextManager[object]:
    """Limit the fits on a small table to one OpenMP thread, unless the user has set their number.

    Boosters wake their threads for every node of every tree. On a busy machine that takes far longer than the work.
    """
    if "OMP_NUM_THREADS" in os.environ or n_rows * (n_columns(X) or math.inf) > _SMALL_TABLE:
        return nullcontext()
    pools = _thread_pools(len(sys.modules)).select(user_api="openmp")
    is_unset = all(pool["num_threads"] >= _n_cores() for pool in pools.info())
    limit: AbstractContextManager[object] = pools.limit(limits=1) if is_unset else nullcontext()
    return limit


_n_cores = functools.cache(cpu_count)


def _openmp_limit() -> int:
    pools = _thread_pools(len(sys.modules)).select(user_api="openmp").info()
    return min((int(pool["num_threads"]) for pool in pools), default=_n_cores())


def limit_threads(estimator: Any) -> Any:
    """Make LightGBM and CatBoost inside an unfitted copy keep to OpenMP's limit. By default they take every core."""
    for part in components_in(estimator):
        if isinstance(part, loaded("lightgbm.LGBMModel") or ()):
            if all(part.get_params().get(name) is None for name in _LIGHTGBM_THREADS):
                part.n_jobs = _Limit(0)  # which stands for OpenMP's own number
        elif isinstance(part, loaded("catboost.CatBoost") or ()) and "thread_count" not in part.get_params():
            part.set_params(thread_count=_Limit(_openmp_limit()))
    return estimator


def prediction_limit(model: Any) -> dict[str, int]:
    """Return the arguments with which a model predicts within the limit. CatBoost ignores its own setting there."""
    is_catboost = type(model) in map(loaded, ("catboost.CatBoostClassifier", "catboost.CatBoostRegressor"))
    return {"thread_count": model.get_params().get("thread_count", _openmp_limit())} if is_catboost else {}


def lift_limit(value: Any) -> None:
    """Undo ``limit_threads`` in a fitted model, and in the fitted copies inside it, before the user gets it."""
    if isinstance(value, loaded("lightgbm.LGBMModel") or ()):
        value.n_jobs = None if isinstance(value.n_jobs, _Limit) else value.n_jobs
    elif isinstance(value, loaded("catboost.CatBoost") or ()):
        if isinstance(value._init_params.get("thread_count"), _Limit):  # a fitted one refuses set_params
            del value._init_params["thread_count"]
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            lift_limit(item)
    elif is_estimator(value) or type(value).__module__.startswith("sklearn."):
        lift_limit(getattr(value, "__dict__", None))
