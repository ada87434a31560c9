"""Settings that belong to the whole process, changed for a while by tasks that may run in several threads."""

import functools
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from joblib import cpu_count
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from ..._data import n_columns
from ..._estimators import components_in, loaded

# Below this many multiplications, waking a thread pool costs more than it saves.
_SMALL_PROBLEM = 5e8
_SMALL_TABLE = 200_000  # cells
_LIGHTGBM_THREADS = ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads")


class SharedSetting:
    """The first task to enter makes the change, and the last to leave undoes it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    @contextmanager
    def changed_by(self, change: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._undo.enter_context(change())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


_blas_threads = SharedSetting()


@functools.lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Find the pools again whenever something was imported, since a library may bring its own."""
    return ThreadpoolController()


@contextmanager
def threads_for(n_multiplications: float) -> Iterator[None]:
    """Limit a small problem to one thread, since the idle pools of NumPy, SciPy and OpenMP spin and slow each other
    down.
    """
    with ExitStack() as stack:
        if n_multiplications < _SMALL_PROBLEM:
            blas, openmp = (_thread_pools(len(sys.modules)).select(user_api=name) for name in ("blas", "openmp"))
            stack.enter_context(_blas_threads.changed_by(lambda: blas.limit(limits=1)))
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


def following_openmp(estimator: Any) -> Any:
    """Return the estimator, or a copy in which LightGBM keeps to OpenMP's limit. By default it takes every core."""

    def takes_every_core(component: Any) -> bool:
        is_lightgbm = isinstance(component, loaded("lightgbm.LGBMModel") or ())
        return is_lightgbm and all(component.get_params().get(name) is None for name in _LIGHTGBM_THREADS)

    if not any(map(takes_every_core, components_in(estimator))):
        return estimator
    estimator = clone(estimator)
    for component in filter(takes_every_core, components_in(estimator)):
        component.n_jobs = 0
    return estimator
