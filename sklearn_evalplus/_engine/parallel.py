"""Cut the fits of a round into tasks, and run them on the joblib backend that the user chose."""

import copy
import math
import os
import socket
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils import parallel

from .._data.arrays import group_by
from .fitting.process import recording_warnings
from .fitting.task import TaskResult, run_task
from .fitting.walk import Task
from .plan import Context, Fit

_TASKS_PER_WORKER = 8
_TASKS_PER_WAVE_AND_WORKER = 4


def spread(batches: list[list[Fit]], n_workers: int) -> list[list[Fit]]:
    """Cut training sets' fits into more tasks where there are too few to keep the workers busy."""
    if n_workers == 1:
        return batches
    wanted = math.ceil(_TASKS_PER_WORKER * n_workers / len(batches))
    # Cutting between different first steps repeats no work.
    batches = [piece for fits in batches for piece in _deal(_branches(fits, 0), wanted)]
    # Cutting deeper repeats the common prefix, which is free only on workers that would stand idle.
    wanted = n_workers // len(batches)
    if wanted < 2:
        return batches
    pieces = []
    for fits in batches:
        depths = range(max(len(fit.candidate.steps) for fit in fits))
        cuts = [_branches(fits, depth) for depth in depths]
        even = (cut for cut in cuts if len(cut) % wanted == 0 or len(cut) >= 4 * wanted)
        # As a last resort the siblings of one shortcut are parted too: the shortcut may well decline.
        pieces += _deal(next(even, cuts[-1] if len(cuts[-1]) >= wanted else [[fit] for fit in fits]), wanted)
    return pieces


def _branches(fits: list[Fit], depth: int) -> list[list[Fit]]:
    def branch(fit: Fit) -> Any:
        *prefix, step = fit.candidate.steps[: depth + 1]
        return *prefix, step.sibling_key

    return group_by(fits, branch)


def _deal(branches: list[list[Fit]], n_pieces: int) -> list[list[Fit]]:
    """Deal branches to pieces back and forth, since the cost of a fit tends to rise or fall along a grid."""
    pieces: list[list[Fit]] = [[] for _ in range(min(n_pieces, len(branches)))]
    for i, fits in enumerate(branches):
        lap, seat = divmod(i, len(pieces))
        pieces[-1 - seat if lap % 2 else seat] += fits
    return pieces


class JoblibPool:
    """Runs tasks through ``Parallel``.

    That hands results out one by one, and drops those still queued when a worker dies or on Ctrl-C. Behind a slow
    checkpoint that could be nearly all of them. So each result is also put in ``arrived`` as it reaches this process.
    """

    def __init__(self, context: Context, backend: Any, n_jobs: int | None) -> None:
        self._context, self.n_workers = context, effective_n_jobs(n_jobs)
        self._arrived: deque[TaskResult] = deque()
        self._streams = bool(getattr(backend, "supports_return_generator", False))
        self.parallel = Parallel(
            self.n_workers,
            backend=_reporting_to(self._arrived, backend),
            return_as="generator_unordered" if self._streams else "list",
            batch_size=1,  # a batch that is killed half-way would lose its finished tasks
        )

    def run(self, tasks: list[Task]) -> Generator[list[TaskResult], None, None]:
        # A backend that returns only whole lists works in waves, so that a checkpoint still grows.
        wave = len(tasks) if self._streams else _TASKS_PER_WAVE_AND_WORKER * self.n_workers
        awaited = {task.number for task in tasks}
        try:
            for start in range(0, len(tasks), wave):
                yield from self._run_wave(tasks[start : start + wave], awaited)
        except (Exception, KeyboardInterrupt):
            yield self._take_new(awaited)
            raise

    def _run_wave(self, tasks: list[Task], awaited: set[int]) -> Iterator[list[TaskResult]]:
        results = self.parallel(delayed(run_task)(self._context, task) for task in tasks)
        try:
            for result in results:
                self._arrived.append(result)
                if new := self._take_new(awaited):
                    yield new
        finally:
            if self._streams:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", r"\d+ tasks")  # joblib's remark on stopping early
                    results.close()

    def _take_new(self, awaited: set[int]) -> list[TaskResult]:
        arrived = [self._arrived.popleft() for _ in range(len(self._arrived))]  # other threads may be adding more
        new = {result.number: result for result in arrived if result.number in awaited}
        awaited.difference_update(new)
        return list(new.values())


def _reporting_to(arrived: deque[TaskResult], backend: Any) -> Any:
    """Return a copy of the backend, with a wider form of the hook through which joblib gets each result."""
    reporting = copy.copy(backend)
    if getattr(backend, "supports_retrieve_callback", False):
        retrieve = reporting.retrieve_result_callback

        def retrieve_and_report(output: Any) -> Any:
            results = retrieve(output)
            arrived.extend(results)
            return results

        reporting.retrieve_result_callback = retrieve_and_report
    return reporting


def map_in_blocks(
    function: Callable[[Sequence[Any]], list[Any]], items: Sequence[Any], n_jobs: int | None
) -> list[Any]:
    """Apply a function that fits nothing. Each worker gets one block of items, so the function is copied once."""
    size = math.ceil(len(items) / effective_n_jobs(n_jobs))
    blocks = (parallel.delayed(function)(items[start : start + size]) for start in range(0, len(items), size))
    return [result for block in parallel.Parallel(n_jobs)(blocks) for result in block]


class DaskPool:
    """Uses the backend's client directly.

    Through ``Parallel`` the data is scattered anew for each phase and dies with the worker that holds it, and a task
    that the scheduler gives up on is waited for for ever. A plugin reaches each worker once, a restarted one too.
    """

    def __init__(self, backend: Any, plugin_name: str) -> None:
        self._backend, self._plugin_name = backend, plugin_name
        self.n_workers: int = backend.effective_n_jobs(-1)

    def run(self, tasks: list[Task]) -> Generator[list[TaskResult], None, None]:
        from distributed import as_completed

        client = self._backend.client
        options = {**self._backend.submit_kwargs, "pure": False}
        futures = client.map(_run_on_dask, [_Sealed(task) for task in tasks], plugin_name=self._plugin_name, **options)
        try:
            with self._backend.retrieval_context():
                for arrived in as_completed(futures, loop=client.loop, with_results=True, raise_errors=False).batches():
                    yield [result for _, result in arrived if isinstance(result, TaskResult)]
                    for future, result in arrived:
                        if not isinstance(result, TaskResult):
                            yield [future.result()]  # a failed or cancelled task raises
                        future.release()
        finally:
            client.cancel([future for future in futures if not future.done()])


class _Sealed:
    """Keeps Dask from searching a task's tuples and lists for graph keys."""

    def __init__(self, task: Task) -> None:
        self.task = task


def _run_on_dask(sealed: _Sealed, plugin_name: str) -> TaskResult:
    from distributed import get_worker

    plugin: Any = get_worker().plugins[plugin_name]
    return run_task(plugin.context, sealed.task, plugin.log)


@contextmanager
def _dask_pool(backend: Any, context: Context) -> Iterator[DaskPool]:
    from distributed import WorkerPlugin

    class Carrier(WorkerPlugin):
        """Brings the context to a worker, and records the warnings of its threads."""

        def __init__(self, context: Context) -> None:
            self.context = context
            self._caller = socket.gethostname(), os.getpid()

        def setup(self, worker: Any) -> None:
            self._undo, self.log = ExitStack(), None
            if self._caller != (socket.gethostname(), os.getpid()):  # the caller records for its own process
                self.log = self._undo.enter_context(recording_warnings(self.context.warning_filters, for_process=True))

        def teardown(self, worker: Any) -> None:
            self.context.is_stopped = True
            self._undo.close()

    name = f"sklearn-evalplus-{uuid.uuid4().hex}"
    pool = DaskPool(backend, name)
    backend.client.register_plugin(Carrier(context), name=name)
    try:
        yield pool
    finally:
        with suppress(Exception):  # a lost cluster must not hide the error that ended the run
            backend.client.unregister_worker_plugin(name)


def open_pool(context: Context, n_jobs: int | None, stack: ExitStack) -> JoblibPool | DaskPool:
    backend, _ = get_active_backend()
    if type(backend).__name__ == "DaskDistributedBackend":
        return stack.enter_context(_dask_pool(backend, context))
    pool = JoblibPool(context, backend, n_jobs)
    stack.enter_context(pool.parallel)
    return pool
