"""Real processes: killed, interrupted, and spread over each backend. All of them are started here, on loopback."""

import os
import re
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
from joblib.externals.loky import get_reusable_executor
from sklearn.neural_network import MLPClassifier
from support import FITS, Counting, Logged, Noisy, assert_same_run, evaluate, fits_logged

from sklearn_evalplus import HoldoutSplit, NestedCrossValidator, compare_estimators
from sklearn_evalplus._engine import execute
from sklearn_evalplus._engine.checkpoint import CheckpointFile

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
GRID = {"shift": [-1, 0, 1]}
ALL = 46
SCRIPT = """
import signal, sys
import numpy as np
from support import Logged
from sklearn_evalplus import NestedCrossValidator
signal.signal(signal.SIGINT, signal.default_int_handler)
y = np.tile([0, 1], 30)
X = np.random.RandomState(0).normal(size=(60, 3)) + 0.8 * y[:, None]
NestedCrossValidator(Logged(), {"shift": [-1, 0, 1]}, cv=5, n_jobs=int(sys.argv[2]), checkpoint=sys.argv[1]).fit(X, y)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FIT_LOG", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    return tmp_path


@pytest.fixture
def unbroken(data):
    return NestedCrossValidator(Counting(), GRID, cv=5).fit(*data)


def start(folder, n_jobs=1):
    return subprocess.Popen([sys.executable, "-c", SCRIPT, folder / "run.db", str(n_jobs)], stderr=subprocess.DEVNULL)


@contextmanager
def two_dask_workers():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}  # None would still claim port 8787
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback)
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        yield client


def resumable(folder, **options):
    return NestedCrossValidator(Logged(), GRID, cv=5, checkpoint=folder / "run.db", **options)


def test_a_run_killed_at_several_points_repeats_only_one_training_set(data, folder, unbroken):
    for point in (8, 2 + 35):  # each two fits into a training set: in the inner loop, then among the outer fits
        (folder / f"die_at_{point}").touch()
        assert start(folder).wait() == -signal.SIGKILL
    assert_same_run(resumable(folder).fit(*data), unbroken)
    assert fits_logged(folder) == ALL + 2 + 2


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def slow_disk(folder, monkeypatch):
    """No write ends before 25 fits have begun. Gives the number of answers in each write."""
    sizes, write = [], CheckpointFile.write

    def write_late(self, answers):
        if not sizes:
            wait_until(lambda: fits_logged(folder) >= 25)
            time.sleep(0.5)
        sizes.append(len(answers))
        write(self, answers)

    monkeypatch.setattr(CheckpointFile, "write", write_late)
    return sizes


@pytest.fixture(params=["loky", "threading", "dask"])
def streaming_backend(request, folder):
    get_reusable_executor().shutdown()  # new workers must see $FIT_LOG
    with two_dask_workers() if request.param == "dask" else joblib.parallel_config(backend=request.param):
        yield


def test_tasks_that_finish_during_a_write_are_stored_together(data, folder, unbroken, slow_disk, streaming_backend):
    assert_same_run(resumable(folder, n_jobs=2).fit(*data), unbroken)
    assert max(slow_disk) > len(GRID["shift"]) * 2  # more answers than any one task has


@pytest.mark.parametrize("disk", ["tmp_path", "slow_disk"])
def test_a_killed_loky_worker_is_an_error_and_the_run_resumes(data, folder, unbroken, disk, request):
    request.getfixturevalue(disk)
    get_reusable_executor().shutdown()  # new workers must see $FIT_LOG
    (folder / "die_at_25").touch()
    with pytest.raises(BrokenExecutor):
        resumable(folder, n_jobs=2).fit(*data)
    before = fits_logged(folder)
    assert_same_run(resumable(folder).fit(*data), unbroken)
    assert fits_logged(folder) - before <= ALL - 25 + 6


def test_ctrl_c_stops_the_workers_and_keeps_the_checkpoint(data, folder, unbroken):
    (folder / "pause").touch()
    process = start(folder, n_jobs=2)
    wait_until(lambda: fits_logged(folder) >= 14)
    time.sleep(1)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) != 0  # sooner than the paused fits would end
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, 5)[1])
    (folder / "pause").unlink()
    assert_same_run(resumable(folder).fit(*data), unbroken)
    assert fits_logged(folder) < ALL + 14


class Swallowing(Counting):
    def fit(self, X, y):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            return super().fit(X, y)


class InterruptedNetwork(MLPClassifier):
    def _backprop(self, *arguments):
        raise KeyboardInterrupt


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("learner", [Swallowing(), InterruptedNetwork()])
def test_a_swallowed_interrupt_still_stops_the_run(data, tmp_path, learner):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            evaluate(learner, *data, checkpoint=tmp_path / "run.db")
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert b"scores" not in (tmp_path / "run.db").read_bytes()


@pytest.mark.parametrize("backend", ["sequential", "loky", "threading", "multiprocessing"])
def test_each_backend_gives_the_same_and_each_warning_once(data, unbroken, backend, capsys):
    with joblib.parallel_config(backend=backend), pytest.warns(RuntimeWarning) as caught:
        model = NestedCrossValidator(Noisy(), GRID, cv=5, n_jobs=2, progress=True).fit(*data)
    assert [str(w.message) for w in caught if w.category is RuntimeWarning] == ["a remark from a fit (raised 46 times)"]
    assert_same_run(model, unbroken)
    assert "46/46" in capsys.readouterr().err


def test_the_users_warning_filters_hold_in_workers(data):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        with pytest.raises(ValueError, match="RuntimeWarning: a remark"):
            evaluate(Noisy(), *data, n_jobs=2)


class Travelling(np.ndarray):
    """Logs each time that it is unpickled."""

    def __reduce_ex__(self, protocol):
        return arrive, (np.asarray(self),)


def arrive(array):
    with (Path(os.environ["FIT_LOG"]) / "arrivals").open("a") as log:
        log.write(f"{os.getpid()}\n")
    return array


def test_dask_sends_the_data_once_and_survives_a_killed_worker(data, folder, unbroken):
    with two_dask_workers() as client:
        FITS.clear()
        assert_same_run(NestedCrossValidator(Logged(), GRID, cv=5).fit(data[0].view(Travelling), data[1]), unbroken)
        assert sorted(map(int, (folder / "arrivals").read_text().split())) == sorted(client.run(os.getpid).values())
        assert (len(FITS), fits_logged(folder)) == (0, ALL)
        (folder / f"die_at_{ALL + 20}").touch()
        assert_same_run(resumable(folder).fit(*data), unbroken)
    assert not list(folder.glob("die_at_*"))
    assert fits_logged(folder) <= 2 * ALL + 20  # results still on the dead worker were in flight too


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 4},
        {"cv": 4, "refit": False},
        {"cv": HoldoutSplit()},
        {"cv": 3, "share_work": False},
        {"cv": 3, "param_grid": None},
    ],
)
def test_the_bar_knows_its_total_from_the_start(data, capsys, options):
    model = NestedCrossValidator(**{"estimator": Counting(), "param_grid": GRID, **options}, progress=True).fit(*data)
    states = re.findall(r"(\d+)/(\d+) \[", capsys.readouterr().err)
    assert {total for _, total in states} == {states[-1][0]} == {str(model.evaluation_.n_fits)}


def test_auto_shows_a_bar_only_to_a_person_and_only_in_a_long_run(data, capsys, monkeypatch):
    def printed():
        compare_estimators([Counting(), Counting(1)], *data)
        return "".join(capsys.readouterr())

    monkeypatch.setattr(execute, "_SECONDS_BEFORE_SHOWING", 0)
    assert not printed()
    monkeypatch.setattr(execute, "_is_watched", lambda: True)
    assert "50/50" in printed()
    monkeypatch.setattr(execute, "_SECONDS_BEFORE_SHOWING", 999)
    assert not printed()


def test_a_fit_leaves_the_warning_filters_as_they_were():
    script = (
        "import warnings, numpy as np; from sklearn.svm import SVC; from sklearn_evalplus import NestedCrossValidator\n"
        "fit = lambda: NestedCrossValidator(SVC(), cv=2).fit(np.eye(8), np.arange(8) % 2)\n"
        "filters, before, show = warnings.filters, list(warnings.filters), warnings.showwarning; fit()\n"
        "assert warnings.filters is filters and filters == before and warnings.showwarning is show"
    )
    subprocess.run([sys.executable, "-X", "context_aware_warnings", "-c", script], check=True)
