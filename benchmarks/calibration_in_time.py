"""Error rates for rows in time order. Models a and b read exchangeable series, and c reads a weaker one."""

import warnings
from collections import defaultdict
from itertools import product

import numpy as np
from harness import is_too_often, rate, seeded
from scipy.signal import lfilter
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import TimeSeriesSplit

from sklearn_evalplus import HoldoutSplit, compare_estimators, compare_evaluations

N_SERIES, HORIZON = 4, 12


def independent(rng):
    return rng.normal(size=(N_SERIES, 600)), np.arange(600)


def autoregressive(rng):
    return lfilter([np.sqrt(0.19)], [1, -0.9], rng.normal(size=(N_SERIES, 1600)))[:, 100:], np.arange(1500)


def overlapping(rng):
    """Sums over the next twelve steps."""
    sums = lfilter(np.ones(HORIZON) / np.sqrt(HORIZON), [1], rng.normal(size=(N_SERIES, 1500 + HORIZON)))
    return sums[:, HORIZON:], np.arange(1500)


def panel(rng):
    """120 dates of 20 to 50 rows, in no order. Half of the variance is the date's common shock."""
    dates = rng.permutation(np.repeat(np.arange(120), rng.integers(20, 51, 120)))
    return (rng.normal(size=(N_SERIES, 120))[:, dates] + rng.normal(size=(N_SERIES, len(dates)))) / np.sqrt(2), dates


DATA = {"independent": independent, "AR(0.9)": autoregressive, "12-step targets": overlapping, "dated panel": panel}
DESIGNS = {"holdout": HoldoutSplit(shuffle=False), "five windows": TimeSeriesSplit(5)}
CELLS = {", ".join(key): key for key in product(DATA, DESIGNS, ["fixed", "tuned"])}
METRICS = {"MSE": "neg_mean_squared_error", "accuracy": "accuracy", "AUC": "roc_auc"}


class Line(BaseEstimator):
    """One column as it is, or with a level and a shrunk slope that are fitted."""

    def __init__(self, column=0, shrinkage=None):
        self.column, self.shrinkage = column, shrinkage

    def fit(self, X, y):
        self.slope_, self.level_ = 1, 0
        if self.shrinkage is not None:
            y = y - 0.5 if hasattr(self, "classes_") else y
            self.slope_, self.level_ = np.polyfit(X[:, self.column], y, 1) * [1 - self.shrinkage, 1]
        return self

    def output(self, X):
        return self.level_ + self.slope_ * X[:, self.column]


class Regressor(RegressorMixin, Line):
    def predict(self, X):
        return self.output(X)


class Classifier(ClassifierMixin, Line):
    classes_ = np.arange(2)

    def decision_function(self, X):
        return self.output(X)

    def predict(self, X):
        return 1 * (self.output(X) > 0)


def one_run(data, design, models, rng):
    """Yield each metric's estimate, bounds, false alarm and detection."""
    series, time = DATA[data](rng)
    values, grid = [1, 1, 0.65, 1] @ series, {"shrinkage": [0, 0.3] if models == "tuned" else [None]}
    for kind, y, titles in ((Regressor, values, ["MSE"]), (Classifier, 1 * (values > 0), ["accuracy", "AUC"])):
        entries = {
            name: (kind(column), grid) if models == "tuned" else kind(column) for column, name in enumerate("abc")
        }
        scoring = [METRICS[title] for title in titles]
        options = {"time": time, "cv": DESIGNS[design], "scoring": scoring, "progress": False}
        results = compare_estimators(entries, series[:3].T, y, **options).evaluations
        for title, metric in zip(titles, scoring, strict=True):
            interval = results["a"].interval(metric)
            pairs = compare_evaluations(results, metric=metric, baseline="a", correction=None).pairs
            yield title, (interval.estimate, interval.low, interval.high, *(pair.pvalue < 0.05 for pair in pairs))


def run_cell(name, n_runs, seed):
    rng, found = seeded(name, seed), defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(n_runs):
            for title, values in one_run(*CELLS[name], rng):
                found[title].append(values)
    return {name: {title: np.transpose(values) for title, values in found.items()}}


def lines_of(results):
    """Coverage is of the mean estimate over the runs."""
    for name, found in results.items():
        for metric, (estimates, low, high, alarms, detections) in found.items():
            line = dict(zip(("rows", "design", "models"), CELLS[name], strict=True)) | {"metric": metric}
            covers = (low <= estimates.mean()) & (estimates.mean() <= high)
            misses = "yes" if is_too_often(alarms, 0.05) or is_too_often(~covers, 0.05) else "no"
            yield line | {
                "coverage": rate(covers),
                "false alarms": rate(alarms),
                "power": rate(detections),
                "misses": misses,
            }
