"""Time the workloads beside scikit-learn on the same splits, and check that the answers agree."""

import argparse
import tempfile
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np
from harness import print_machine, print_row, time_shares, timed
from sklearn.base import is_classifier
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from workloads import WORKLOADS, Workload, cancer, sklearn_nested

from sklearn_evalplus import NestedCrossValidator, NestedKFold

# Redrawn inner folds, no prefix and no shortcut leave no fit to share but the outer refits.
UNSHARED = Workload(cancer, SVC(), {"gamma": np.logspace(-8, -3, 6)})


def baseline(work, X, y, splits, n_jobs):
    seconds, result = timed(lambda: sklearn_nested(work, X, y, splits, n_jobs=n_jobs))
    if not isinstance(work.estimator, Pipeline):
        return seconds, result
    with tempfile.TemporaryDirectory() as folder:
        cached, _ = timed(lambda: sklearn_nested(work, X, y, splits, memory=folder, n_jobs=n_jobs))
    return min(seconds, cached), result


def nestkit_seconds(work, X, y, folds):
    """Its own folds, of the same number and size. It fits no final model, so it does less than the other two."""
    import nestkit

    kind = nestkit.NestedCVClassifier if is_classifier(work.estimator) else nestkit.NestedCVRegressor
    outer, inner = KFold(folds, shuffle=True, random_state=0), KFold(folds - 1)
    rival = kind(work.estimator, work.grid, outer_cv=outer, inner_cv=inner, scoring=work.scoring)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return f"{timed(lambda: rival.fit(X, y))[0]:.2f}"
        except (ValueError, TypeError, AttributeError):  # it needs predict_proba, and an array
            return "cannot run it"


def measure(name, options):
    work = UNSHARED if name == "unshared" else WORKLOADS[name]
    X, y = work.data()
    cv = NestedKFold(options.folds, inner=options.folds - 1 if name == "unshared" else "remaining")
    model = NestedCrossValidator(
        work.estimator, work.grid, scoring=work.scoring, cv=cv, n_jobs=options.n_jobs, progress=False
    )
    fit = partial(model.fit, X, y)
    if options.n_jobs != 1:
        fit()  # starts the workers, for both sides
    ours, _ = timed(fit)
    theirs, (scores, choices, search) = baseline(work, X, y, list(cv.split_nested(X, y)), options.n_jobs)
    np.testing.assert_allclose(model.evaluation_.scores[work.scoring], scores, rtol=1e-9)
    np.testing.assert_allclose(model.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"], rtol=1e-9)
    assert (model.evaluation_.best_params, model.best_params_) == (choices, search.best_params_)
    cells = [name, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}x"]
    if options.n_jobs == 1:
        shares = time_shares(fit)
        cells += [f"{shares['overhead']:.0%}", f"{shares['shortcuts']:.0%}"]
    print_row(cells + ([nestkit_seconds(work, X, y, options.folds)] if options.nestkit else []))
    return theirs / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, "unshared"])
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--nestkit", action="store_true", help="also time nestkit, which must be installed")
    parser.add_argument("--threads", type=int, help="limit BLAS and OpenMP threads on both sides")
    options = parser.parse_args()
    threadpool_limits(options.threads)
    print_machine()
    header = ["workload", "scikit-learn (s)", "ours (s)", "speed-up"]
    header += ["our overhead", "shortcut arithmetic"] * (options.n_jobs == 1) + ["nestkit (s)"] * options.nestkit
    print_row(header, is_header=True)
    ratios = {name: measure(name, options) for name in options.workloads}
    shared = [ratio for name, ratio in ratios.items() if name in WORKLOADS] or list(ratios.values())
    print(f"\nGeometric mean {geometric_mean(shared):.1f}x, least {min(shared):.1f}x. All scores and choices agree.")


if __name__ == "__main__":
    main()
