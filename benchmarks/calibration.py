"""Measure false alarms, power, coverage and width, through the package's splitters, scoring and statistics."""

import argparse
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import populations as pop
from harness import print_row
from joblib import Parallel, delayed
from sklearn.base import is_classifier
from sklearn.model_selection import LeaveOneOut, TimeSeriesSplit

from sklearn_evalplus import Evaluation, HoldoutSplit, NestedCrossValidator, NestedKFold, compare_evaluations, stats
from sklearn_evalplus._data import Dataset
from sklearn_evalplus._scoring.recognise import describe
from sklearn_evalplus._scoring.resolve import name_scorers
from sklearn_evalplus._splitters._draw import OuterSplits
from sklearn_evalplus._store.predictions import Predictions
from sklearn_evalplus._store.scores import Scores

SPLITTERS = {
    "5x5": lambda seed: NestedKFold(5, n_repeats=5, random_state=seed),
    "10x10": lambda seed: NestedKFold(10, n_repeats=10, random_state=seed),
    "5x2": lambda seed: NestedKFold(2, n_repeats=5, random_state=seed),
    "holdout": lambda seed: HoldoutSplit(random_state=seed),
    "loo": lambda seed: LeaveOneOut(),
    "time": lambda seed: TimeSeriesSplit(5),
}
# The notes that tell a user that an interval or a p-value may be off.
CAUTIONS = {"heavy_tails", "few_test_rows", "approximate_inference", "many_folds", "undefined_interval"}
RARE = ("uar", "f1", "roc_auc")
MSE = "neg_mean_squared_error"


class Cell(NamedTuple):
    n: int
    learner: Any = pop.Centroid
    draw: Any = pop.gaussian
    metrics: tuple[str, ...] = ("accuracy",)
    cv: str = "5x5"
    aggregate: str = "auto"


rare = partial(pop.gaussian, positives=0.05)
small_groups = partial(pop.grouped, size=4, label_by_group=True)
large_groups = partial(pop.grouped, size=30, label_by_group=False)
weak = partial(pop.gaussian, positives=0.1, distance=1)
weighted = partial(pop.gaussian, weighted=True)
CELLS = {
    "stable, n=50": Cell(50),
    "stable, n=200": Cell(200),
    "stable, n=1000": Cell(1000),
    "1-NN, n=50": Cell(50, pop.Neighbours),
    "1-NN, n=200": Cell(200, pop.Neighbours),
    "no signal, n=100": Cell(100, draw=partial(pop.gaussian, distance=0)),
    "tuned k-NN, n=100": Cell(100, pop.TunedNeighbours),
    "accuracy near 1, n=200": Cell(200, draw=partial(pop.gaussian, distance=4.5)),
    "5% positives, n=200": Cell(200, draw=rare, metrics=RARE),
    "5% positives, n=1000": Cell(1000, draw=rare, metrics=RARE),
    "pooled, 5% positives, n=100": Cell(100, draw=rare, metrics=RARE, aggregate="pooled"),
    "pooled, 1-NN, n=100": Cell(100, pop.Neighbours, metrics=("uar",), aggregate="pooled"),
    "probabilities, 10% positives, n=1000": Cell(1000, pop.Posterior, weak, ("neg_brier_score", "neg_log_loss")),
    "classes traded, n=200": Cell(200, pop.Biased),
    "50 groups of 4": Cell(200, draw=small_groups),
    "80 groups of 4, 10% positive": Cell(320, draw=partial(small_groups, positives=0.1), metrics=("uar", "roc_auc")),
    "10 groups of 30": Cell(300, draw=large_groups),
    "weights, n=200": Cell(200, draw=weighted),
    "diamonds, stable, n=200": Cell(200, draw=pop.diamonds),
    "diamonds, 1-NN, n=200": Cell(200, pop.Neighbours, pop.diamonds),
    "1-NN, 10 folds x 10, n=100": Cell(100, pop.Neighbours, cv="10x10"),
    "leave-one-out, n=50": Cell(50, cv="loo"),
    "leave-one-out, 1-NN, n=50": Cell(50, pop.Neighbours, cv="loo"),
    "holdout, n=250": Cell(250, pop.FixedClassifier, metrics=("accuracy", "uar", "roc_auc"), cv="holdout"),
    "holdout, 5% positives, n=1000": Cell(1000, pop.FixedClassifier, rare, RARE, "holdout"),
    "holdout, probabilities, n=1000": Cell(1000, pop.FixedPosterior, weak, ("neg_brier_score",), "holdout"),
    "holdout, classes traded, weights": Cell(500, pop.Biased, weighted, cv="holdout"),
    "holdout, 100 groups of 4": Cell(400, pop.FixedClassifier, small_groups, cv="holdout"),
    "holdout, 25 groups of 30": Cell(750, pop.FixedClassifier, large_groups, cv="holdout"),
    "holdout, weights, n=500": Cell(500, pop.FixedClassifier, weighted, ("accuracy", "matthews_corrcoef"), "holdout"),
    "regression, n=100": Cell(100, pop.LeastSquares, pop.linear, (MSE, "r2")),
    "regression, t(3) noise, n=100": Cell(
        100, pop.LeastSquares, partial(pop.linear, tail_df=3), (MSE, "neg_mean_absolute_error")
    ),
    "holdout, regression, n=500": Cell(500, pop.FixedRegressor, pop.linear, (MSE, "r2"), "holdout"),
    "holdout, regression, 50 groups of 20": Cell(
        1000, pop.FixedRegressor, partial(pop.grouped_linear, size=20), (MSE, "r2"), "holdout"
    ),
    "time series, AR(0.5), n=300": Cell(300, pop.FixedRegressor, partial(pop.linear, memory=0.5), (MSE,), "time"),
}


def fit(cell, block, sample, rows):
    weights = {} if sample.weights is None else {"sample_weight": sample.weights[rows]}
    return cell.learner(block).fit(sample.X[rows], sample.y[rows], **weights)


def respond(model, X):
    if not is_classifier(model):
        return {"predict": model.predict(X)}
    margins = model.decision_function(X)
    probabilities = {"predict_proba": model.predict_proba(X)} if hasattr(model, "predict_proba") else {}
    return {"predict": (margins > 0).astype(int), "decision_function": margins, **probabilities}


def metrics_for(cell, data):
    weights = {} if data.sample_weight is None else {"sample_weight": data.sample_weight}
    scorers = name_scorers(list(cell.metrics), [])
    return [replace(describe(name, scorer, data.target), metadata=weights) for name, scorer in scorers.items()]


def through_engine(cell, sample, cv):
    model = NestedCrossValidator(
        cell.learner(), scoring=list(cell.metrics), cv=cv, aggregate=cell.aggregate, refit=False
    )
    return model.fit(sample.X, sample.y, groups=sample.groups, sample_weight=sample.weights)


def evaluate(cell, sample, cv):
    """One evaluation for each block. It skips the engine, which costs more than these fits; run_cell checks both."""
    data = Dataset.check(*sample, is_classifier(cell.learner()))
    outer, metrics = OuterSplits.draw(cv, data, 0), metrics_for(cell, data)
    splits = [(train.array(), test.array()) for train, test in outer.splits]
    evaluations = []
    for block in range(3):
        responses = [respond(fit(cell, block, sample, train), sample.X[test]) for train, test in splits]
        record = Predictions(
            str(block), data.target, data.sample_weight, outer.splits, outer.design, cell.aggregate, responses, {}
        )
        evaluations.append(Evaluation(record, {m.name: Scores.compute(record, m) for m in metrics}, cell.metrics[0]))
    return evaluations


def true_scores(cell, rng):
    """The mean score, on fresh rows, of models trained on all n rows of fresh samples."""
    scores = []
    for _ in range(400):
        sample, fresh = cell.draw(rng, cell.n), cell.draw(rng, 3000)
        model = fit(cell, 0, sample, slice(None))
        data = Dataset.check(*fresh, is_classifier(model))
        scores.append([m.score(data.target, np.arange(3000), respond(model, fresh.X)) for m in metrics_for(cell, data)])
    return dict(zip(cell.metrics, np.mean(scores, axis=0), strict=True))


def one_run(cell, truths, rng):
    """Yield (metric, what was measured, value)."""
    sample, seed = cell.draw(rng, cell.n), int(rng.integers(2**31))
    evaluations = evaluate(cell, sample, SPLITTERS[cell.cv](seed))
    has_folds = cell.cv not in ("holdout", "time")
    halves = (
        evaluate(cell._replace(metrics=cell.metrics[:1]), sample, SPLITTERS["5x2"](seed)) if cell.cv == "5x5" else None
    )
    for metric, truth in truths.items():
        for question, other in (("alarm", 1), ("power", 2)):
            for test in ("auto", "corrected_t", "paired_t") if has_folds else ("auto",):
                comparison = compare_evaluations(
                    {"a": evaluations[0], "b": evaluations[other]}, metric=metric, test=test
                )
                yield metric, (question, test), comparison.pairs[0].pvalue < 0.05
                if (question, test) == ("alarm", "auto"):
                    yield metric, "test", comparison.pairs[0].method
                    tested = comparison
            if halves and metric == cell.metrics[0]:
                scores = [halves[block]._metric(metric).units for block in (0, other)]
                for test, function in (("5x2cv_t", stats.five_by_two_t_test), ("5x2cv_f", stats.five_by_two_f_test)):
                    yield metric, (question, test), np.isfinite(scores).all() and function(*scores).pvalue < 0.05
        for method in ("auto", "corrected_t", "naive_t") if has_folds else ("auto",):
            interval = evaluations[0].interval(metric, method=method)
            is_covered = interval.low <= truth <= interval.high  # no interval is a miss
            yield metric, ("coverage", method), is_covered
            yield metric, ("width", method), interval.high - interval.low
            if method == "auto" and (not is_covered or tested.pairs[0].pvalue < 0.05):
                notes = (*evaluations[0].notes, *tested._test_notes)
                yield metric, "error noted", any(note.code in CAUTIONS for note in notes)


def run_cell(name, n_runs, seed):
    cell, rng = CELLS[name], np.random.default_rng([seed, *name.encode()])
    found = defaultdict(lambda: defaultdict(list))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sample, cv = cell.draw(rng, cell.n), SPLITTERS[cell.cv](0)
        direct, real = evaluate(cell, sample, cv)[0], through_engine(cell, sample, cv).evaluation_
        assert all(direct.interval(metric) == real.interval(metric) for metric in cell.metrics)
        truths = true_scores(cell, rng)
        for _ in range(n_runs):
            for metric, what, value in one_run(cell, truths, rng):
                found[metric][what].append(value)
    return {(name, metric.removeprefix("neg_")): dict(values) for metric, values in found.items()}


def rate(values, with_error=False):
    if not values:
        return "-"
    share = np.mean(values)
    return f"{100 * share:.1f}" + (f" ± {100 * np.sqrt(share * (1 - share) / len(values)):.1f}" if with_error else "")


def fails(found):
    """Beyond two Monte-Carlo standard errors of the nominal level."""
    slack = 2 * np.sqrt(0.05 * 0.95 / len(found["test"]))
    return np.mean(found["alarm", "auto"]) > 0.05 + slack or np.mean(found["coverage", "auto"]) < 0.95 - slack


def report(results):
    print("The defaults. Percentages, ± one Monte-Carlo standard error.\n")
    print_row(["cell", "metric", "test", "false alarms", "power", "coverage", "width", "errors noted"], is_header=True)
    for (name, metric), found in results.items():
        label = f"**{name} (fails)**" if fails(found) else name
        rates = [rate(found[what, "auto"], what != "power") for what in ("alarm", "power", "coverage")]
        width = f"{np.nanmedian(found['width', 'auto']):.3f}"
        print_row(
            [label, metric, found["test"][0], *rates, width, rate(found.get("error noted")) if fails(found) else "-"]
        )
    print("\nThe alternatives: false alarms / power, and coverage / median width.\n")
    tests, methods = ("corrected_t", "paired_t", "5x2cv_t", "5x2cv_f"), ("corrected_t", "naive_t")
    print_row(["cell", "metric", *tests, *(f"{method} interval" for method in methods)], is_header=True)
    for (name, metric), found in results.items():
        if ("alarm", "paired_t") in found:
            cells = [f"{rate(found.get(('alarm', test)))} / {rate(found.get(('power', test)))}" for test in tests]
            cells += [f"{rate(found['coverage', m])} / {np.nanmedian(found['width', m]):.3f}" for m in methods]
            print_row([name, metric, *cells])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="*", default=[""], help="run the cells whose names hold one of these")
    parser.add_argument("--n-jobs", type=int, default=-1)
    options = parser.parse_args()
    names = [name for name in CELLS if any(part in name for part in options.only)]
    cells = Parallel(options.n_jobs, batch_size=1)(delayed(run_cell)(n, options.runs, options.seed) for n in names)
    report({key: found for cell in cells for key, found in cell.items()})


if __name__ == "__main__":
    main()
