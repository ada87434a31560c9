"""The parts of the calibration benchmark that need no pair of models: further intervals, and the permutation test."""

import warnings
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import populations as pop
from harness import is_too_often, rate, seeded
from scipy.special import expit
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_curve

from sklearn_evalplus import NestedCrossValidator, evaluate_fitted, evaluate_learning_curve, permutation_test
from sklearn_evalplus._inference.curves import benefit_band, probabilities_of, ranked, roc_band
from sklearn_evalplus.metrics import make_net_benefit_scorer

CLINICAL = {name: name for name in ("calibration_slope", "calibration_intercept", "npv")}
CLINICAL["net benefit"] = make_net_benefit_scorer(0.2)
USUAL = {name: name for name in ("accuracy", "roc_auc")}
FRESH_ROWS = 4000


class Risk(pop.Centroid):
    """Probabilities that are somewhat too extreme and too high."""

    def fit(self, X, y):
        self.prior_ = np.log(y.mean() / (1 - y.mean())) + 0.3
        return super().fit(X, y)

    def decision_function(self, X):
        return 1.2 * super().decision_function(X) + self.prior_

    def predict_proba(self, X):
        return expit(self.decision_function(X)[:, None] * [-1, 1])


def as_it_is(evaluation, sample):
    return evaluation


def by_group(evaluation, sample):
    return evaluation.by_group()


def subgroup(evaluation, sample):
    """About a quarter of the rows, or of the groups, with fewer positives than the rest."""
    firsts = slice(None) if sample.groups is None else np.searchsorted(sample.groups, sample.groups)
    return evaluation.subgroups(sample.X[firsts, -1] < -0.75).evaluations[True]


class Cell(NamedTuple):
    n: int
    draw: Any
    scoring: dict
    view: Any = as_it_is
    is_one_model: bool = False  # on one test set; else a procedure, on 5 folds x 5
    train_size: float | None = None


fifth = partial(pop.gaussian, positives=0.2)
subjects = partial(pop.grouped, size=4, label_by_group=True, positives=0.35)
INTERVALS = {
    "test set, n=300": Cell(300, fifth, CLINICAL, is_one_model=True),
    "test set, 5% positives, n=1000": Cell(1000, partial(pop.gaussian, positives=0.05), CLINICAL, is_one_model=True),
    "test set, 100 groups of 4": Cell(400, subjects, CLINICAL, is_one_model=True),
    "folds, n=300": Cell(300, fifth, CLINICAL),
    "by_group, test set, 100 groups": Cell(400, subjects, USUAL, by_group, is_one_model=True),
    "by_group, folds, 60 groups": Cell(240, subjects, USUAL, by_group),
    "subgroup, test set, 200 groups": Cell(800, subjects, USUAL, subgroup, is_one_model=True),
    "subgroup, folds, n=300": Cell(300, pop.gaussian, USUAL, subgroup),
    "learning curve at 40 of 160 rows": Cell(200, pop.gaussian, USUAL, train_size=0.25),
}


def tested(cell, model, sample):
    evaluation = evaluate_fitted(model, sample.X, sample.y, groups=sample.groups, scoring=cell.scoring)
    return cell.view(evaluation, sample)


def cross_validated(cell, sample, seed):
    options = {"scoring": cell.scoring, "random_state": seed, "progress": False}
    if cell.train_size:
        return evaluate_learning_curve(Risk(), *sample[:2], train_sizes=[cell.train_size], **options).evaluations[0]
    model = NestedCrossValidator(Risk(), refit=False, **options).fit(*sample[:2], groups=sample.groups)
    return cell.view(model.evaluation_, sample)


def coverage(name, n_runs, rng):
    """The truth is the mean score on fresh rows: of the one model, or of models fitted on fresh samples."""
    cell, found = INTERVALS[name], defaultdict(list)
    n_train = round(cell.n * 0.8 * cell.train_size) if cell.train_size else cell.n
    models = [Risk().fit(*cell.draw(rng, n_train)[:2]) for _ in range(200)]
    models = models[:1] * len(models) if cell.is_one_model else models
    fresh = [tested(cell, model, cell.draw(rng, FRESH_ROWS)) for model in models]
    truths = {metric: np.mean([one.score(metric) for one in fresh]) for metric in cell.scoring}
    for seed in range(n_runs):
        sample = cell.draw(rng, cell.n)
        evaluation = tested(cell, models[0], sample) if cell.is_one_model else cross_validated(cell, sample, seed)
        for metric, truth in truths.items():
            interval = evaluation.interval(metric)
            found[metric].append(not interval.low <= truth <= interval.high)
    return found


BANDS = {
    "bands, test set, 10% positives, n=200": Cell(200, partial(pop.gaussian, positives=0.1), {}, is_one_model=True),
    "bands, test set, 60 groups of 4": Cell(240, subjects, {}, is_one_model=True),
    "bands, folds, n=200": Cell(200, fifth, {}),
}
RATES, THRESHOLDS = np.array([0.1, 0.4, 0.8]), np.array([0.1, 0.4, 0.8])


def bands_of(evaluation, level):
    """The curves' values and bounds at some points, by name."""
    roc = roc_band(ranked(evaluation._metric(None), 1), 0.95) if level else None
    risks = probabilities_of(evaluation._metric(None), 1)
    if roc is None:
        alarms, hits, _ = roc_curve(risks.is_positive, risks.scores)
        roc = alarms, hits, hits, hits
    curves = {"ROC": (RATES, roc), "net benefit": (THRESHOLDS, benefit_band(risks, THRESHOLDS, level))}
    return {
        f"{name} at {x:g}": [np.interp(x, band[0], side) for side in band[1:]]
        for name, (points, band) in curves.items()
        for x in points
    }


def band_coverage(name, n_runs, rng):
    cell, found = BANDS[name]._replace(scoring=USUAL), defaultdict(list)
    models = [Risk().fit(*cell.draw(rng, cell.n)[:2]) for _ in range(200)]
    models = models[:1] * len(models) if cell.is_one_model else models
    fresh = [bands_of(tested(cell, model, cell.draw(rng, FRESH_ROWS)), None) for model in models]
    truths = {point: np.mean([one[point][0] for one in fresh]) for point in fresh[0]}
    for seed in range(n_runs):
        sample = cell.draw(rng, cell.n)
        evaluation = tested(cell, models[0], sample) if cell.is_one_model else cross_validated(cell, sample, seed)
        for point, (_, low, high) in bands_of(evaluation, 0.95).items():
            found[point].append(not low <= truths[point] <= high)
    return found


def labels_within_subjects(rng, n):
    """Subjects differ in their features and in their share of positives, but no row tells its own label."""
    groups = np.arange(n) // 10
    traits = rng.normal(size=(groups[-1] + 1, len(pop.STRENGTH)))
    y = (rng.random(n) < expit(rng.normal(size=len(traits)))[groups]).astype(int)
    return pop.Sample(traits[groups] + rng.normal(size=(n, len(pop.STRENGTH))), y, groups)


noise = partial(pop.gaussian, distance=0)
by_subject = partial(subjects, n=120, positives=0.5)
# The procedure, a draw of noise, and a draw with some signal.
PERMUTATIONS = {
    "permutations, n=60": (pop.Centroid(), partial(noise, n=60), partial(noise, n=60, distance=1.2)),
    "permutations, labels by subject, 30 of 4 rows": (
        pop.Centroid(),
        partial(by_subject, distance=0),
        partial(by_subject, distance=1.5),
    ),
    "permutations, labels within subjects, 12 of 10 rows": (
        pop.Centroid(),
        partial(labels_within_subjects, n=120),
        None,
    ),
    "permutations, tuned ridge, n=60": (
        (RidgeClassifier(), {"alpha": [1, 100]}),
        partial(noise, n=60),
        partial(noise, n=60, distance=1.2),
    ),
}


def false_alarms(name, n_runs, rng):
    """With 19 permutations, p <= 0.05 has a chance of 5% if the test is exact. Both shuffles get the same samples."""
    (entry, *draws), found = PERMUTATIONS[name], defaultdict(list)
    for seed in range(n_runs):
        options = {"n_permutations": 19, "scoring": "roc_auc", "cv": 3, "random_state": seed, "progress": False}
        for outcome, draw in zip(["false alarms", "power"], filter(None, draws), strict=False):
            X, y, groups, _ = draw(rng)
            for shuffle in ("free", "within_folds"):
                result = permutation_test(entry, X, y, groups=groups, shuffle=shuffle, **options)
                found[f"{shuffle}: {outcome}"].append(result.pvalue <= 0.05)
    return found


CELLS = INTERVALS | BANDS | PERMUTATIONS


def run_cell(name, n_runs, seed):
    measure = coverage if name in INTERVALS else band_coverage if name in BANDS else false_alarms
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {(name, metric): errors for metric, errors in measure(name, n_runs, seeded(name, seed)).items()}


def lines_of(results):
    for (name, metric), errors in results.items():
        outcome, events = ("significant", errors) if name in PERMUTATIONS else ("coverage", np.logical_not(errors))
        misses = "yes" if is_too_often(errors, 0.05) and "power" not in metric else "no"
        yield {"cell": name, "metric": metric, "outcome": outcome, "percent": rate(events), "misses": misses}
