"""Measure false alarms, power, coverage and width, through the package's splitters, scoring and statistics."""

import argparse
import importlib
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import populations as pop
from harness import is_too_often, print_row, rate, write_table
from joblib import Parallel, delayed
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, StratifiedShuffleSplit

from sklearn_evalplus import Evaluation, HoldoutSplit, NestedCrossValidator, NestedKFold, compare_evaluations
from sklearn_evalplus._data.targets import Dataset
from sklearn_evalplus._scoring.predictions import Predictions
from sklearn_evalplus._scoring.recognise import describe
from sklearn_evalplus._scoring.resolve import name_scorers
from sklearn_evalplus._scoring.rows import Outputs, take_responses
from sklearn_evalplus._scoring.scores import Scores
from sklearn_evalplus._splitters._draw import OuterSplits

SPLITTERS = {
    "default": lambda seed: None,
    "5x5": lambda seed: NestedKFold(5, n_repeats=5, random_state=seed),
    "5": lambda seed: NestedKFold(5, random_state=seed),
    "10": lambda seed: NestedKFold(10, random_state=seed),
    "loso": lambda seed: LeaveOneGroupOut(),
    "subsampling": lambda seed: StratifiedShuffleSplit(15, test_size=0.2, random_state=seed),
    "10x10": lambda seed: NestedKFold(10, n_repeats=10, random_state=seed),
    "5x2": lambda seed: NestedKFold(2, n_repeats=5, random_state=seed),
    "holdout": lambda seed: HoldoutSplit(random_state=seed),
    "loo": lambda seed: LeaveOneOut(),
}
TESTS, FIVE_BY_TWO = ("guarded_t", "corrected_t", "paired_t"), ("5x2cv_t", "5x2cv_f")
METHODS = ("guarded_t", "corrected_t", "naive_t")
RARE = ("uar", "f1", "roc_auc")
PARTS = ("on_real_data", "of_reports", "of_decisions", "in_time")
MSE = "neg_mean_squared_error"


class Cell(NamedTuple):
    n: int
    learner: Any = pop.Centroid
    draw: Any = pop.gaussian
    metrics: tuple[str, ...] = ("accuracy",)
    cv: str = "5x5"
    aggregate: str = "auto"
    level: float = 0.95
    grid: Any = None
    n_blocks: int = 3
    share_of_runs: float = 1  # less for the costly cells
    with_5x2: bool = False


def own_net_benefit(y_true, y_proba):
    return np.mean((y_proba >= 0.2) * np.where(y_true == 1, 1, -0.25))


def own_roc_auc(y_true, y_proba):
    ranks, n_positive = rankdata(y_proba)[y_true == 1], (y_true == 1).sum()
    return (ranks.mean() - (n_positive + 1) / 2) / (len(y_true) - n_positive)


OWN = {
    "own net benefit": make_scorer(own_net_benefit, response_method="predict_proba"),
    "own ROC AUC": make_scorer(own_roc_auc, response_method="predict_proba"),
}


rare = partial(pop.gaussian, positives=0.05)
small_groups = partial(pop.grouped, size=4, label_by_group=True)
large_groups = partial(pop.grouped, size=30, label_by_group=False)
weak = partial(pop.gaussian, positives=0.1, distance=1)
weighted = partial(pop.gaussian, weighted=True)
tenth = partial(pop.gaussian, positives=0.1)
fifth = partial(pop.gaussian, positives=0.2)
no_signal = partial(small_groups, distance=0)
close = partial(pop.gaussian, weaker=0.88)
close_and_rare = partial(close, positives=0.02)
# Just below and above the two sizes from which the default design has one repeat.
AT_THE_LIMITS = {
    f"default design, {name}, n={n}": Cell(n, learner, draw, metrics, "default", share_of_runs=share)
    for name, learner, draw, metrics, sizes, share in [
        ("stable", pop.Centroid, close, ("accuracy", "roc_auc"), (1900, 2200), 1),
        ("1-NN", pop.Neighbours, close, ("accuracy",), (1900, 2200), 0.5),
        ("balanced weights, 2% positives", pop.Balanced, close_and_rare, ("accuracy",), (19_000, 20_000), 0.4),
        ("boosting, 2% positives", pop.Boosting, close_and_rare, ("roc_auc",), (19_000, 20_000), 0.25),
    ]
    for n in sizes
}
CELLS = {
    "stable, n=50": Cell(50, with_5x2=True),
    "stable, n=200": Cell(200, with_5x2=True),
    "stable, n=1000": Cell(1000),
    "1-NN, n=50": Cell(50, pop.Neighbours),
    "1-NN, n=200": Cell(200, pop.Neighbours, with_5x2=True),
    "no signal, n=100": Cell(100, draw=partial(pop.gaussian, distance=0), with_5x2=True),
    "tuned k-NN, n=100": Cell(100, pop.TunedNeighbours),
    "accuracy near 1, n=200": Cell(200, draw=partial(pop.gaussian, distance=4.5)),
    "5% positives, n=200": Cell(200, draw=rare, metrics=RARE),
    "5% positives, n=1000": Cell(1000, draw=rare, metrics=RARE),
    "pooled, 5% positives, n=100": Cell(100, draw=rare, metrics=RARE[:2], aggregate="pooled"),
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
    "forest, n=150": Cell(150, pop.Forest, metrics=("accuracy", "roc_auc"), share_of_runs=0.4),
    "boosting, n=150": Cell(150, pop.Boosting, metrics=("accuracy", "roc_auc"), share_of_runs=0.4),
    "nested tuning of k-NN, n=100": Cell(100, pop.KNeighbours, grid={"k": [1, 5, 15]}, share_of_runs=0.5),
    "nested tuning, nearest mean, 5% positives": Cell(
        600, pop.FirstFeatures, rare, ("accuracy",), "5", grid={"n_features": [4, 5]}, share_of_runs=0.5
    ),
    "three classes, n=200": Cell(
        200, pop.Centroids, pop.three_classes, ("f1_macro", "matthews_corrcoef", "roc_auc_ovr")
    ),
    "20% positives, n=200": Cell(200, draw=fifth, metrics=("precision", "recall", "average_precision")),
    "5% positives, n=300, 10 folds": Cell(
        300, draw=rare, metrics=("average_precision", "lift"), cv="10", share_of_runs=0.5
    ),
    "5% positives, n=100": Cell(100, draw=rare, metrics=("roc_auc",)),
    "different learners that tie, n=200": Cell(200, pop.Rivals),
    "one repeat, stable, n=200": Cell(200, metrics=("accuracy", "roc_auc"), cv="5"),
    "one repeat, 1-NN, n=200": Cell(200, pop.Neighbours, cv="5"),
    "weights, 20% positives, n=300": Cell(300, draw=partial(fifth, weighted=True), metrics=("f1", "roc_auc")),
    "own scorer, n=300": Cell(300, pop.Posterior, fifth, ("own net benefit",), share_of_runs=0.5),
    "leave-one-subject-out, 30 groups of 4": Cell(120, draw=small_groups, metrics=("roc_auc",), cv="loso"),
    "leave-one-subject-out, no signal": Cell(120, pop.Posterior, no_signal, ("roc_auc",), "loso"),
    "subsampling, classes traded, n=200": Cell(200, pop.Biased, cv="subsampling"),
    "family of 6 pairs, stable": Cell(200, draw=pop.five_blocks, n_blocks=5, share_of_runs=0.5),
    "family of 6 pairs, 1-NN": Cell(200, pop.Neighbours, pop.five_blocks, n_blocks=5, share_of_runs=0.5),
    "90% level, stable, n=200": Cell(200, level=0.9),
    "90% level, 1-NN, n=200": Cell(200, pop.Neighbours, level=0.9),
    "99% level, stable, n=200": Cell(200, level=0.99),
    "99% level, 1-NN, n=200": Cell(200, pop.Neighbours, level=0.99),
    "nearest mean, 5% positives, n=600": Cell(600, pop.NearestMean, rare, ("accuracy", "neg_log_loss")),
    "one repeat, nearest mean, 5% positives": Cell(600, pop.NearestMean, rare, ("accuracy", "neg_log_loss"), "5"),
    "balanced weights, 10% positives, n=300": Cell(300, pop.Balanced, tenth, ("accuracy", "uar", "neg_log_loss")),
    "one repeat, balanced weights": Cell(300, pop.Balanced, tenth, ("accuracy", "uar", "neg_log_loss"), "5"),
    "tuned threshold, 10% positives, n=300": Cell(300, pop.TunedThreshold, tenth, ("accuracy", "uar")),
    "one repeat, tuned threshold": Cell(300, pop.TunedThreshold, tenth, ("accuracy", "uar"), "5"),
    "one repeat, three classes, n=200": Cell(200, pop.Centroids, pop.three_classes, ("f1_macro",), "5"),
    "one repeat, weights, n=200": Cell(200, draw=weighted, cv="5"),
    "one repeat, 50 groups of 4": Cell(200, draw=small_groups, cv="5"),
    "one repeat, regression, n=100": Cell(100, pop.LeastSquares, pop.linear, (MSE,), "5"),
    "leave-one-site-out, 10 unequal sites": Cell(600, pop.Posterior, pop.sites, ("neg_brier_score", "roc_auc"), "loso"),
    "own ROC AUC, n=200": Cell(200, pop.Posterior, fifth, ("own ROC AUC",), share_of_runs=0.3),
    "holdout, own scorer, n=1000": Cell(
        1000, pop.FixedPosterior, weak, ("own net benefit",), "holdout", share_of_runs=0.3
    ),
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
    **AT_THE_LIMITS,
}


def scoring_of(cell):
    return {name: OWN.get(name, name) for name in cell.metrics}


def fit(cell, block, sample, rows):
    weights = {} if sample.weights is None else {"sample_weight": sample.weights[rows]}
    return cell.learner(block).fit(sample.X[rows], sample.y[rows], **weights)


def respond(model, X):
    if not is_classifier(model):
        return {"predict": model.predict(X)}
    responses = {"predict_proba": model.predict_proba(X)} if hasattr(model, "predict_proba") else {}
    if not hasattr(model, "decision_function"):
        return {"predict": responses["predict_proba"].argmax(axis=1), **responses}
    margins = model.decision_function(X)
    return {"predict": (margins > 0).astype(int), "decision_function": margins, **responses}


def metrics_for(cell, data):
    weights = {} if data.sample_weight is None else {"sample_weight": data.sample_weight}
    scorers = name_scorers(scoring_of(cell), [])
    return [replace(describe(name, scorer, data.target), metadata=weights) for name, scorer in scorers.items()]


def through_engine(cell, sample, cv, block=0, refit=False):
    model = NestedCrossValidator(
        cell.learner(block), cell.grid, scoring=scoring_of(cell), cv=cv, aggregate=cell.aggregate, refit=refit
    )
    return model.fit(sample.X, sample.y, groups=sample.groups, sample_weight=sample.weights)


def evaluate(cell, sample, cv):
    """One evaluation for each block. Plain cells skip the engine, which costs more than their fits."""
    if cell.grid or cell.cv in ("loso", "5") or cell.metrics[0] in OWN:
        return [through_engine(cell, sample, cv, block).evaluation_ for block in range(cell.n_blocks)]
    data = Dataset.check(*sample, is_classifier(cell.learner()))
    outer, metrics = OuterSplits.draw(cv, data, 0), metrics_for(cell, data)
    splits = [(train.array(), test.array()) for train, test in outer.splits]
    blank = Predictions("", data.target, data.sample_weight, outer.splits, outer.design, cell.aggregate, Outputs(), {})
    evaluations = []
    for block in range(cell.n_blocks):
        on_all_rows = [respond(fit(cell, block, sample, train), sample.X) for train, _ in splits]
        on_test_rows = [take_responses(own, test) for own, (_, test) in zip(on_all_rows, splits, strict=True)]
        is_kept = outer.design.kind == "kfold" and not data.target.is_large(data.sample_weight)
        outputs = Outputs(on_test_rows, None, on_all_rows if is_kept else None)
        predictions = replace(blank, outputs=outputs)
        scores = {metric.name: Scores.compute(predictions, metric) for metric in metrics}
        evaluations.append(Evaluation(predictions, scores, cell.metrics[0]))
    return evaluations


def true_scores(cell, rng):
    """The mean score, on fresh rows, of models trained on all n rows of fresh samples."""
    scores = []
    for _ in range(400):
        sample, fresh = cell.draw(rng, cell.n), cell.draw(rng, 3000)
        model = through_engine(cell, sample, 5, refit=True) if cell.grid else fit(cell, 0, sample, slice(None))
        data, responses = Dataset.check(*fresh, is_classifier(model)), respond(model, fresh.X)
        scores.append([metric.score(data.target, np.arange(3000), responses) for metric in metrics_for(cell, data)])
    return dict(zip(cell.metrics, np.mean(scores, axis=0), strict=True))


def one_run(cell, truths, rng):
    """Yield (metric, what was measured, value). In a family, an alarm is any among its equal models."""
    sample, seed, alpha = cell.draw(rng, cell.n), int(rng.integers(2**31)), 1 - cell.level
    evaluations = evaluate(cell, sample, SPLITTERS[cell.cv](seed))
    halves = evaluate(cell, sample, SPLITTERS["5x2"](seed)) if cell.with_5x2 else None
    has_folds = cell.cv != "holdout"
    others = list(range(3, cell.n_blocks))
    for metric, truth in truths.items():
        for question, blocks in (("alarm", [0, 1, *others]), ("power", [0, 2, *others])):
            for test in ("auto", *(TESTS if has_folds else ()), *(FIVE_BY_TWO if halves else ())):
                source = halves if test in FIVE_BY_TWO else evaluations
                named = {str(block): source[block] for block in blocks}
                pairs = compare_evaluations(named, metric=metric, test=test, confidence_level=cell.level).pairs
                judged = pairs if question == "alarm" else pairs[:1]
                yield metric, (question, test), any(pair.adjusted_pvalue < alpha for pair in judged)
                if (question, test) == ("alarm", "auto"):
                    yield metric, "test", pairs[0].method
        for method in ("auto", *(METHODS if has_folds else ())):
            interval = evaluations[0].interval(metric, method=method, confidence_level=cell.level)
            yield metric, ("coverage", method), interval.low <= truth <= interval.high  # no interval is a miss
            yield metric, ("width", method), interval.high - interval.low


def run_cell(name, n_runs, seed):
    cell, rng = CELLS[name], np.random.default_rng([seed, *name.encode()])
    found = defaultdict(lambda: defaultdict(list))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sample, cv = cell.draw(rng, cell.n), SPLITTERS[cell.cv](0)
        direct, real = evaluate(cell, sample, cv)[0], through_engine(cell, sample, cv).evaluation_
        for ours, theirs in ((direct.interval(metric), real.interval(metric)) for metric in cell.metrics):
            assert np.allclose([ours.low, ours.high], [theirs.low, theirs.high], equal_nan=True), name
        truths = true_scores(cell, rng)
        for _ in range(round(n_runs * cell.share_of_runs)):
            for metric, what, value in one_run(cell, truths, rng):
                found[metric][what].append(value)
    return {(name, metric.removeprefix("neg_")): dict(values) for metric, values in found.items()}


def fails(name, found):
    errors = found["alarm", "auto"], np.logical_not(found["coverage", "auto"])
    return any(is_too_often(one, 1 - CELLS[name].level) for one in errors)


def lines_of(results):
    """Yield a line for each cell and metric: the default's percentages and median width, then the guarded t's."""
    for (name, metric), found in results.items():
        line = {"cell": name, "metric": metric, "runs": len(found["test"]), "test": found["test"][0]}
        for test, prefix in (("auto", ""), ("guarded_t", "guarded_t ")):
            if ("alarm", test) in found:
                rates = {"false alarms": "alarm", "power": "power", "coverage": "coverage"}
                line |= {prefix + title: rate(found[what, test]) for title, what in rates.items()}
                line[f"{prefix}width"] = f"{np.nanmedian(found['width', test]):.3f}"
        yield line | {"misses": "yes" if fails(name, found) else "no"}


def report(results):
    on_folds = {key: found for key, found in results.items() if ("alarm", "guarded_t") in found}
    print(f"\nThe alternatives, over the {len(on_folds)} rows on folds. Rates are of the rows at the 95% level.\n")
    print_row(["test", "rows", "mean power", "false alarms", "rows with too many", "least coverage"], is_header=True)
    for test in ("auto", *TESTS, *FIVE_BY_TWO):
        rows = [
            found for (name, _), found in on_folds.items() if ("alarm", test) in found and CELLS[name].level == 0.95
        ]
        if rows:
            alarms = [100 * np.mean(found["alarm", test]) for found in rows]
            covered = [
                100 * np.mean(found.get(("coverage", test.replace("paired", "naive")), np.nan)) for found in rows
            ]
            cells = [test, len(rows), f"{100 * np.mean([np.mean(found['power', test]) for found in rows]):.1f}"]
            cells += [
                f"{min(alarms):.1f} to {max(alarms):.1f}",
                sum(is_too_often(f["alarm", test], 0.05) for f in rows),
            ]
            print_row([*cells, "-" if np.isnan(covered).all() else f"{min(covered):.1f}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="*", default=[""], help="run the cells whose names hold one of these")
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--part", choices=PARTS, help="run the cells of calibration_<part>.py instead")
    parser.add_argument("--csv", help="write the table of every cell to this file")
    options = parser.parse_args()
    part = importlib.import_module(f"calibration_{options.part}" if options.part else "calibration")
    names = [name for name in part.CELLS if any(piece in name for piece in options.only)]
    jobs = (delayed(part.run_cell)(name, options.runs, options.seed) for name in names)
    results = {key: found for cell in Parallel(options.n_jobs, batch_size=1)(jobs) for key, found in cell.items()}
    write_table(part.lines_of(results), options.csv)
    if hasattr(part, "report"):
        part.report(results)


if __name__ == "__main__":
    main()
