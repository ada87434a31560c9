"""The cost of a checkpoint, Dask, planning and threads. The cluster runs on this machine's loopback address."""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import psutil
from harness import peak_megabytes, print_machine, timed
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_evalplus import NestedCrossValidator, NestedKFold
from sklearn_evalplus._engine.checkpoint import Checkpoint
from sklearn_evalplus._engine.execute import Executor

X, y = load_digits(return_X_y=True)
JOB = NestedCrossValidator(
    make_pipeline(StandardScaler(), SVC()), {"svc__gamma": np.logspace(-3, -1.5, 18)}, cv=5, progress=False
)


def checkpoint():
    """Two runs differ by more noise than a checkpoint costs, so its own calls are timed as well."""
    spent = []

    def clocked(name):
        original = getattr(Checkpoint, name)
        return mock.patch.object(Checkpoint, name, lambda *a: spent.append(timed(partial(original, *a))[0]))

    plain, _ = timed(partial(clone(JOB).fit, X, y))
    with tempfile.TemporaryDirectory() as folder:
        model = clone(JOB).set_params(checkpoint=Path(folder) / "run.sqlite")
        with clocked("__init__"), clocked("restore"), clocked("store"):
            first, _ = timed(partial(model.fit, X, y))
        again, _ = timed(partial(model.fit, X, y))
    refit, _ = timed(partial(clone(model.best_estimator_).fit, X, y))
    print(
        f"Without a checkpoint {plain:.1f} s; with one {first:.1f} s, of which {sum(spent) / first:.1%} in its calls."
    )
    print(f"Repeating the finished run: {again:.2f} s, or {(again - refit) / first:.1%} with the final refit aside.")


def loopback_bytes():
    return sum(c.bytes_sent for name, c in psutil.net_io_counters(pernic=True).items() if name.startswith("lo"))


def dask():
    from distributed import Client, LocalCluster

    trivial = NestedCrossValidator(DummyClassifier(), cv=NestedKFold(5, n_repeats=60), refit=False, progress=False)
    for n_workers in (1, 2):
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        cluster = LocalCluster(n_workers=n_workers, threads_per_worker=1, **loopback)
        with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
            clone(trivial).set_params(cv=4).fit(X, y)  # the workers import the package
            before = loopback_bytes()
            seconds, _ = timed(partial(clone(JOB).fit, X, y))
            sent = loopback_bytes() - before
            per_task = timed(partial(trivial.fit, X, y))[0] / 300
        print(
            f"{n_workers} Dask workers: {seconds:.1f} s, {sent / 1e6:.1f} MB sent in all for an X of "
            f"{X.nbytes / 1e6:.1f} MB, {1000 * per_task:.1f} ms for each trivial task."
        )


class Planned(Exception):
    pass


def plan(n_fits):
    """Everything up to the first task, for an inner loop of this many fits."""
    model = clone(JOB).set_params(param_grid={"svc__C": np.linspace(1, 2, n_fits // 10)})
    with mock.patch.object(Executor, "run", side_effect=Planned):
        try:
            model.fit(X, y)
        except Planned:
            return


def planning():
    for n_fits in (10_000, 100_000):
        seconds, _ = timed(partial(plan, n_fits), repeats=2)
        print(f"Planning {n_fits:,} fits: {seconds:.2f} s, {peak_megabytes(partial(plan, n_fits)):.1f} MB.")


def threads():
    """Small boosters by default, and with a thread for each core. Run it with OMP_NUM_THREADS unset."""
    from lightgbm import LGBMClassifier

    n_cores = joblib.cpu_count()
    for booster in (HistGradientBoostingClassifier(max_iter=10), LGBMClassifier(n_estimators=10, verbose=-1)):
        model = NestedCrossValidator(booster, {"learning_rate": [0.1, 0.3]}, cv=3, random_state=0, progress=False)
        fit = partial(model.fit, X[:600], y[:600] % 2)
        for state, n_others in (("idle", 0), ("busy", n_cores)):
            others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(n_others)]
            try:
                default, _ = timed(fit, repeats=2)
                with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(n_cores)):
                    threaded, _ = timed(fit)
            finally:
                for other in others:
                    other.kill()
                    other.wait()
            print(f"{type(booster).__name__}, {state}: {default:.2f} s by default, {threaded:.2f} s on every core.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["checkpoint", "dask", "planning", "threads"])
    print_machine()
    for part in parser.parse_args().parts:
        {"checkpoint": checkpoint, "dask": dask, "planning": planning, "threads": threads}[part]()
