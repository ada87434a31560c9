"""Every published interval and test, on every design and kind of metric. The models are plain NumPy."""

import warnings

import numpy as np
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import LeaveOneOut, ShuffleSplit, TimeSeriesSplit

import sklearn_evalplus as ev

INTERVALS = "corrected_t naive_t wilson clopper_pearson wald delong"
TESTS = "corrected_t paired_t wilcoxon sign randomization 5x2cv_t 5x2cv_f mcnemar delong"


class Centroids(ClassifierMixin, BaseEstimator):
    def __init__(self, n_columns=3):
        self.n_columns = n_columns

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        self.means_ = np.array([X[y == label, : self.n_columns].mean(axis=0) for label in self.classes_])
        return self

    def predict_proba(self, X):
        return softmax(-((X[:, None, : self.n_columns] - self.means_) ** 2).sum(axis=2) / 2, axis=1)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Line(RegressorMixin, BaseEstimator):
    def __init__(self, n_columns=3):
        self.n_columns = n_columns

    def fit(self, X, y, sample_weight=None):
        self.slopes_ = np.linalg.lstsq(X[:, : self.n_columns], y, rcond=None)[0]
        return self

    def predict(self, X):
        return X[:, : self.n_columns] @ self.slopes_


ROWS = np.arange(120)
DESIGNS = {
    "one repeat": {"cv": 5},
    "repeats": {"cv": ev.NestedKFold(4, n_repeats=3)},
    "5x2": {"cv": ev.NestedKFold(2, n_repeats=5)},
    "groups": {"cv": ev.NestedKFold(4, n_repeats=2), "groups": ROWS // 5},
    "few groups": {"cv": 4, "groups": ROWS // 15},
    "weights": {"cv": ev.NestedKFold(4, n_repeats=2), "sample_weight": 1.0 + ROWS % 7},
    "leave one out": {"cv": LeaveOneOut()},
    "subsampling": {"cv": ShuffleSplit(6, test_size=0.3, random_state=0)},
    "bootstrap": {"cv": ev.BootstrapSplit(6)},
    "time": {"cv": TimeSeriesSplit(3)},
    "holdout": {"cv": ev.HoldoutSplit(0.1, 0.5)},
    "holdout of groups": {"cv": ev.HoldoutSplit(0.1, 0.5), "groups": ROWS // 5},
}
TARGETS = {
    "binary": (
        (ROWS % 3 == 0).astype(int),
        ["accuracy", "uar", "f1", "precision", "cohen_kappa", "roc_auc", "average_precision", "neg_log_loss"],
    ),
    "four classes": (ROWS % 4, ["accuracy", "f1_macro", "roc_auc_ovr"]),
    "values": (np.sin(ROWS * 1.7), ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error"]),
}


def numbers(design, target, intervals=INTERVALS, tests=TESTS):
    """Key -> the numbers of each method that applies."""
    (y, names), found = TARGETS[target], {}
    X = np.random.RandomState(0).normal(size=(120, 3)) + y[:, None]
    kind = Line if target == "values" else Centroids
    scoring = {name: name for name in names}
    if design != "weights":
        scoring["own"] = sk.make_scorer(lambda truth, guess: -np.mean(np.abs(truth - guess)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run = ev.compare_estimators({"a": kind(3), "b": kind(1)}, X, y, scoring=scoring, **DESIGNS[design])
        for metric in scoring:
            for method in intervals.split():
                try:
                    interval = run.evaluations["a"].interval(metric, method=method)
                    found[f"{metric} interval {method}"] = [interval.low, interval.high]
                except ValueError:
                    continue
            for test in tests.split():
                try:
                    pair = ev.compare_evaluations(run.evaluations, metric=metric, test=test).pairs[0]
                    found[f"{metric} test {test}"] = [pair.pvalue, pair.low, pair.high]
                except ValueError:
                    continue
    return found
