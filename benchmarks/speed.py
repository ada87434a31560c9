"""Time the workloads beside scikit-learn on the same splits, and check that the answers agree."""

import argparse
import tempfile
import time
import warnings
from functools import partial
from statistics import geometric_mean

import default_workloads
import long_workloads
import numpy as np
from field_workloads import FIELD, splitting
from harness import peak_megabytes, print_machine, print_row, time_shares, timed, write_table
from sklearn.base import is_classifier
from sklearn.linear_model import ElasticNetCV, LassoCV
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import _safe_indexing
from threadpoolctl import threadpool_limits
from workloads import WORKLOADS, Workload, cancer, sklearn_nested

from sklearn_evalplus import NestedCrossValidator, NestedKFold

# Redrawn inner folds, no prefix and no shortcut leave no fit to share but the outer refits.
UNSHARED = Workload(cancer, SVC(kernel="sigmoid"), {"gamma": np.logspace(-8, -3, 6)})


EVERY = {name: lambda work=work: work for name, work in WORKLOADS.items()} | FIELD
APPROXIMATE = ["lasso", "elastic_net", "logistic_l2", "logistic_l1", "logistic_enet", "tree_depth", "forest_depth"]
IN_A_LOOP = {"lasso": LassoCV, "elastic_net": ElasticNetCV}


def baseline(work, X, y, splits, options):
    seconds, result = timed(lambda: sklearn_nested(work, X, y, splits, n_jobs=options.n_jobs), clock=options.clock)
    if not isinstance(work.estimator, Pipeline) or options.no_cache:
        return seconds, result
    with tempfile.TemporaryDirectory() as folder:
        cached, _ = timed(
            lambda: sklearn_nested(work, X, y, splits, memory=folder, n_jobs=options.n_jobs), clock=options.clock
        )
    return min(seconds, cached), result


def path_estimator_seconds(name, work, X, y, splits, clock):
    """LassoCV or ElasticNetCV in a loop. The scaler sees the inner validation rows there, so it does less."""
    grid = {key.rpartition("__")[2]: values for key, values in work.grid.items()}
    settings = {"alphas": grid.pop("alpha"), "max_iter": work.estimator[-1].max_iter, **grid}

    def fit(rows, pairs):
        inner = [tuple(np.searchsorted(rows, side) for side in pair) for pair in pairs]
        return make_pipeline(StandardScaler(), IN_A_LOOP[name](cv=inner, **settings)).fit(X[rows], y[rows])

    def loop():
        for split in splits:
            fit(split.train, split.inner).score(X[split.test], y[split.test])
        fit(np.arange(len(y)), [(split.train, split.test) for split in splits])

    return timed(loop, repeats=2, clock=clock)[0]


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


def data_of(name, work, options):
    """More rows are copies with a little noise, which keeps the columns, the signal and the groups."""
    (X, y), (cv, groups) = work.data(), splitting(name)
    if name != "loso":
        cv = NestedKFold(options.folds, inner=options.folds - 1 if name == "unshared" else "remaining")
    if options.rows == 1:
        return X, y, cv, groups
    rows, rng = np.tile(np.arange(len(y)), options.rows), np.random.default_rng(0)
    X = _safe_indexing(X, rows)
    if isinstance(X, np.ndarray):
        X = X + 0.3 * X.std(axis=0) * rng.normal(size=X.shape)
    return X, y[rows], cv, None if groups is None else groups[rows]


def measure(name, options):
    work = UNSHARED if name == "unshared" else EVERY[name]()
    X, y, cv, groups = data_of(name, work, options)
    splits = list(cv.split_nested(X, y, groups))
    model = NestedCrossValidator(work.estimator, work.grid, scoring=work.scoring, cv=cv, n_jobs=options.n_jobs)
    model.set_params(progress=False, share_work="approximate" if options.approximate else True)
    fit = partial(model.fit, X, y, groups=groups)
    if options.n_jobs != 1:
        fit()  # starts the workers, for both sides
    ours, _ = timed(fit, repeats=2 if options.rows == 1 else 1, clock=options.clock)
    theirs, (scores, choices, search) = baseline(work, X, y, splits, options)
    cells, evaluation = [name, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}x"], model.evaluation_
    if options.approximate:
        changed = sum(a != b for a, b in zip(evaluation.best_params, choices, strict=True))
        rival = f"{path_estimator_seconds(name, work, X, y, splits, options.clock):.2f}" if name in IN_A_LOOP else "-"
        cells += [f"{changed} of {len(choices)}", f"{evaluation.score() - scores.mean():+.4f}", rival]
    else:
        np.testing.assert_allclose(evaluation.scores[work.scoring], scores, rtol=1e-9)
        np.testing.assert_allclose(model.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"], 1e-9)
        assert (evaluation.best_params, model.best_params_) == (choices, search.best_params_)
    if options.shares:
        shares = time_shares(fit)
        cells += [f"{shares[kind]:.0%}" for kind in ("estimators", "shortcuts", "overhead")]
    if options.memory:  # one search has the peak of scikit-learn's whole loop
        search.set_params(cv=[(splits[0].train, splits[0].test)])
        cells += [f"{peak_megabytes(fit):.1f} / {peak_megabytes(partial(search.fit, X, y)):.1f}"]
    return theirs / ours, cells + ([nestkit_seconds(work, X, y, options.folds)] if options.nestkit else [])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=1, help="multiply the number of rows by this")
    parser.add_argument("--long", action="store_true", help="run the jobs of long_workloads.py instead")
    parser.add_argument("--defaults", action="store_true", help="run those of default_workloads.py instead")
    parser.add_argument("--sizes", type=int, nargs="*", default=default_workloads.SIZES, help="with --defaults")
    parser.add_argument("--features", type=int, default=1, help="with --long, multiply the number of features by this")
    parser.add_argument("--permutations", type=int, default=199)
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--threads", type=int, help="limit BLAS and OpenMP threads on both sides")
    parser.add_argument("--approximate", action="store_true", help='with share_work="approximate"')
    parser.add_argument("--shares", action="store_true", help="also show where our time goes")
    parser.add_argument("--memory", action="store_true", help="also show the peak of the allocations on each side")
    parser.add_argument("--no-cache", action="store_true", help="do not try scikit-learn with memory= as well")
    parser.add_argument("--nestkit", action="store_true", help="also time nestkit, which must be installed")
    parser.add_argument("--csv", help="also write the table to this file")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(options.threads)
    # On one thread, processor time is the same measure with less of a busy machine's noise.
    options.clock = time.process_time if (options.threads, options.n_jobs) == (1, 1) else time.perf_counter
    print_machine()
    columns = {
        "defaults": ["with cv=5"],
        "approximate": ["choices changed", "change in score", "path estimator in a loop (s)"],
        "shares": ["in estimators", "in shortcuts", "overhead"],
        "memory": ["peak MB: ours / theirs"],
        "nestkit": ["nestkit (s)"],
    }
    extra = [title for option, titles in columns.items() if getattr(options, option) for title in titles]
    header = ["workload", "scikit-learn (s)", "ours (s)", "speed-up", *extra]
    print_row(header, is_header=True)
    if options.defaults:
        cases = [(name, n) for n in options.sizes for name in options.workloads or default_workloads.SEARCHES]
        jobs = {case: partial(default_workloads.measure, *case) for case in cases}
        sets = {"from 20,000 rows": [case for case in cases if case[1] >= 20_000]}
    elif options.long:
        long, further = long_workloads.jobs()
        sets, every = {"long jobs": long}, long | further
        jobs = {name: partial(long_workloads.measure, name, every[name]) for name in options.workloads or every}
    else:
        sets = {"first set": WORKLOADS, "field": FIELD, "all": EVERY}
        names = options.workloads or (APPROXIMATE if options.approximate else [*EVERY, "unshared"])
        jobs = {name: partial(measure, name) for name in names}
    ratios, lines = {}, []
    for name, job in jobs.items():
        ratios[name], cells = job(options)
        print_row(cells)
        lines.append(dict(zip(header, cells, strict=False)))
    if options.csv:
        write_table(lines, options.csv)
    for title, members in sets.items():
        if found := [ratio for name, ratio in ratios.items() if name in members]:
            print(f"{title} ({len(found)}): {geometric_mean(found):.2f}x, from {min(found):.1f} to {max(found):.1f}")


if __name__ == "__main__":
    main()
