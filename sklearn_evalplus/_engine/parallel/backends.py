"""Run tasks on the joblib backend that the user chose, yielding at each turn all reports that have arrived."""

import uuid
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from ..context import Context
from ..fitting.task import Report, Task, run_task
from .inbox import Inbox, Parcel

_TASKS_PER_WAVE_AND_WORKER = 4


class JoblibPool:
    def __init__(self, context: Context, parallel: Parallel, n_workers: int, streams: bool) -> None:
        self._context, self._parallel, self.n_workers, self._streams = context, parallel, n_workers, streams

    def run(self, tasks: list[Task]) -> Generator[list[Report], None, None]:
        # A backend that returns only whole lists works in waves, so that a checkpoint still grows.
        wave = len(tasks) if self._streams else _TASKS_PER_WAVE_AND_WORKER * self.n_workers
        with closing(Inbox()) as inbox:
            try:
                for start in range(0, len(tasks), wave):
                    yield from self._run_wave(tasks[start : start + wave], inbox)
            except (Exception, KeyboardInterrupt):
                yield inbox.take_all()
                raise

    def _run_wave(self, tasks: list[Task], inbox: Inbox) -> Iterator[list[Report]]:
        parcels = self._parallel(delayed(_run_and_post)(self._context, task, inbox.address) for task in tasks)
        try:
            for _ in parcels:
                if reports := inbox.take_all():
                    yield reports
        finally:
            if self._streams:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", r"\d+ tasks")  # joblib's remark on stopping early
                    parcels.close()


def _run_and_post(context: Context, task: Task, address: str) -> Parcel:
    return Parcel(address, run_task(context, task))


class DaskPool:
    """Uses the backend's client directly.

    Through ``Parallel`` the data is scattered anew for each phase and dies with the worker that holds it, and a task
    that the scheduler gives up on is waited for for ever. A plugin reaches each worker once, a restarted one too.
    """

    def __init__(self, backend: Any, plugin_name: str) -> None:
        self._backend, self._plugin_name = backend, plugin_name
        self.n_workers: int = backend.effective_n_jobs(-1)

    def run(self, tasks: list[Task]) -> Generator[list[Report], None, None]:
        from distributed import as_completed

        client = self._backend.client
        options = {**self._backend.submit_kwargs, "pure": False}
        futures = client.map(_run_on_dask, [_Sealed(task) for task in tasks], plugin_name=self._plugin_name, **options)
        try:
            with self._backend.retrieval_context():
                for arrived in as_completed(futures, loop=client.loop, with_results=True, raise_errors=False).batches():
                    yield [report for _, report in arrived if isinstance(report, Report)]
                    for future, report in arrived:
                        if not isinstance(report, Report):
                            yield [future.result()]  # a failed or cancelled task raises
                        future.release()
        finally:
            client.cancel([future for future in futures if not future.done()])


class _Sealed:
    """Keeps Dask from searching a task's tuples and lists for graph keys."""

    def __init__(self, task: Task) -> None:
        self.task = task


def _run_on_dask(sealed: _Sealed, plugin_name: str) -> Report:
    from distributed import get_worker

    plugin: Any = get_worker().plugins[plugin_name]
    return run_task(plugin.context, sealed.task)


@contextmanager
def _dask_pool(backend: Any, context: Context) -> Iterator[DaskPool]:
    from distributed import WorkerPlugin

    class Carrier(WorkerPlugin):
        def __init__(self, context: Context) -> None:
            self.context = context

        def teardown(self, worker: Any) -> None:
            self.context.is_stopped = True

    name = f"sklearn-evalplus-{uuid.uuid4().hex}"
    pool = DaskPool(backend, name)
    backend.client.register_plugin(Carrier(context), name=name)
    try:
        yield pool
    finally:
        with suppress(Exception):  # a lost cluster must not hide the error that ended the run
            backend.client.unregister_worker_plugin(name)


@contextmanager
def open_pool(context: Context, n_jobs: int | None) -> Iterator[JoblibPool | DaskPool]:
    backend, _ = get_active_backend()
    if type(backend).__name__ == "DaskDistributedBackend":
        with _dask_pool(backend, context) as pool:
            yield pool
        return
    streams = bool(getattr(backend, "supports_return_generator", False))
    # One task at a time, because a batch that is killed half-way would lose its finished tasks.
    with Parallel(n_jobs, return_as="generator_unordered" if streams else "list", batch_size=1) as parallel:
        yield JoblibPool(context, parallel, effective_n_jobs(n_jobs), streams)
