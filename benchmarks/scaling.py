"""How time and memory grow with rows, candidates, folds and cores."""

import argparse
from functools import partial

import numpy as np
from harness import peak_megabytes, print_machine, print_row, time_shares, timed
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from workloads import Workload, sklearn_nested

from sklearn_evalplus import HoldoutSplit, NestedCrossValidator, NestedKFold


def rows():
    print_row(["rows x 100", "candidates", "folds", "our overhead (s)", "our peak (MB)", "scikit-learn's (MB)"], True)
    for n, n_candidates, k in ((20_000, 2, 3), (20_000, 12, 3), (20_000, 2, 8), (200_000, 2, 3)):
        y = np.arange(n) % 2
        X = np.random.default_rng(0).normal(size=(n, 100)) + 0.1 * y[:, None]
        grid = {"gaussiannb__var_smoothing": np.logspace(-9, 0, n_candidates)}
        work = Workload(None, make_pipeline(StandardScaler(), GaussianNB()), grid)
        fit = partial(NestedCrossValidator(work.estimator, grid, scoring=work.scoring, cv=k).fit, X, y)
        seconds, shares = timed(partial(time_shares, fit))
        theirs = "-"
        if (n_candidates, k) == (2, 3):
            theirs = (
                f"{peak_megabytes(partial(sklearn_nested, work, X, y, list(NestedKFold(k).split_nested(X, y)))):.0f}"
            )
        print_row([n, n_candidates, k, f"{seconds * shares['overhead']:.2f}", f"{peak_megabytes(fit):.0f}", theirs])


def cores():
    X, y = load_digits(return_X_y=True)
    noisy = np.tile(X, (3, 1)) + np.random.default_rng(0).normal(0, 4, (3 * len(X), 64))
    pipeline = make_pipeline(StandardScaler(), SVC())
    jobs = {
        "NestedKFold(5)": (X, y, NestedKFold(5), {"svc__gamma": np.logspace(-3, -1.5, 18)}),
        "HoldoutSplit()": (noisy, np.tile(y, 3), HoldoutSplit(), {"svc__C": np.logspace(-1, 2, 30)}),
    }
    print_row(["splitter", "one job (s)", "two jobs (s)", "speed-up"], True)
    NestedCrossValidator(pipeline, cv=4, n_jobs=2).fit(X, y)  # starts the workers
    for name, (X, y, cv, grid) in jobs.items():
        model = NestedCrossValidator(pipeline, grid, cv=cv, progress=False)
        with threadpool_limits(1):
            one, two = (timed(partial(model.set_params(n_jobs=n_jobs).fit, X, y))[0] for n_jobs in (1, 2))
        print_row([name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}x"])


def splitting():
    rng = np.random.default_rng(0)
    groups, y = rng.integers(100_000, size=1_000_000), rng.random(1_000_000) < 0.1
    ours, theirs = (timed(partial(list, cv.split(y, y, groups)))[0] for cv in (NestedKFold(), StratifiedGroupKFold()))
    print(f"A million rows in 100,000 groups: {ours:.1f} s, against {theirs:.1f} s for StratifiedGroupKFold.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rows", "cores", "splitting"])
    print_machine()
    for part in parser.parse_args().parts:
        {"rows": rows, "cores": cores, "splitting": splitting}[part]()
        print()
