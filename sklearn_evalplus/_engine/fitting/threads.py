"""Settings that belong to the whole process, changed for a while by tasks that may run in several threads."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

# Below this many multiplications, waking a thread pool costs more than it saves.
_SMALL_PROBLEM = 5e8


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
_thread_pools = functools.cache(ThreadpoolController)


@contextmanager
def threads_for(n_multiplications: float) -> Iterator[None]:
    """Limit a small problem to one thread, since the idle pools of NumPy, SciPy and OpenMP spin and slow each other
    down.
    """
    with ExitStack() as stack:
        if n_multiplications < _SMALL_PROBLEM:
            blas, openmp = (_thread_pools().select(user_api=name) for name in ("blas", "openmp"))
            stack.enter_context(_blas_threads.changed_by(lambda: blas.limit(limits=1)))
            stack.enter_context(openmp.limit(limits=1))  # this one belongs to the calling thread
        yield
