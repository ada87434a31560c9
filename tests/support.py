"""Estimators that report on their use, and scikit-learn's way of doing our job."""

import copy
import os
import signal
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.utils import _safe_indexing

from sklearn_evalplus import NestedCrossValidator


class Log(list):
    """It pickles as empty, so that its entries are no part of a checkpoint's key."""

    def __reduce__(self):
        return Log, ()


FITS = Log()
TRANSFORMER_FITS = Log()


class Counting(ClassifierMixin, BaseEstimator):
    """A nearest-centroid classifier whose threshold is ``shift``."""

    def __init__(self, shift=0.0):
        self.shift = shift

    def fit(self, X, y, sample_weight=None):
        FITS.append(len(y))
        if self.shift == "fail":
            raise ArithmeticError("this candidate cannot be fitted")
        self.classes_ = np.unique(y)
        self.means_ = np.array([np.mean(X[y == label], axis=0) for label in self.classes_])
        return self

    def decision_function(self, X):
        return (X - self.means_.mean(axis=0)) @ (self.means_[-1] - self.means_[0]) - self.shift

    def predict(self, X):
        return self.classes_[np.where(self.decision_function(X) > 0, -1, 0)]


class CountingTransformer(TransformerMixin, BaseEstimator):
    def __init__(self, scale=1.0):
        self.scale = scale

    def fit(self, X, y=None):
        TRANSFORMER_FITS.append(len(X))
        self.fitted_ = True
        return self

    def transform(self, X):
        return np.asarray(X) * self.scale


class Spy(Counting):
    """Column 0 of X is an identity. Predicting one that it was fitted on is an error."""

    def fit(self, X, y):
        self.seen_ = set(X[:, 0])
        return super().fit(X[:, 1:], y)

    def decision_function(self, X):
        assert not self.seen_ & set(X[:, 0]), "a leak"
        return super().decision_function(X[:, 1:])


class Witness(Spy):
    """A spy that takes weights, for use inside calibrators and stacks."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(np.asarray(X), np.asarray(y))

    def decision_function(self, X):
        return super().decision_function(np.asarray(X))


class SpyingBooster(HistGradientBoostingClassifier):
    """Column 0 of X is an identity. Stopping early on one that it trains on is an error."""

    def fit(self, X, y, sample_weight=None, X_val=None, y_val=None, sample_weight_val=None):
        identities = np.asarray(X)[:, 0]
        if X_val is not None:
            assert not set(identities) & set(np.asarray(X_val)[:, 0]), "a leak"
        elif self.early_stopping is True or len(identities) > 10_000:
            assert len(set(identities)) == len(identities), "a leak"
        return super().fit(X, y, sample_weight, X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val)


class Logged(Counting):
    """Logs each fit to the folder in $FIT_LOG, from any process; a file there can order a death or a pause."""

    def fit(self, X, y):
        folder = Path(os.environ["FIT_LOG"])
        with (folder / "fits").open("a") as log:
            log.write(".")
        for order in folder.glob("die_at_*"):
            if fits_logged(folder) >= int(order.name.rpartition("_")[2]):
                try:
                    order.unlink()
                except FileNotFoundError:  # another worker took it
                    continue
                os.kill(os.getpid(), signal.SIGKILL)
        if (folder / "pause").exists() and fits_logged(folder) > 12:
            time.sleep(60)
        return super().fit(X, y)


class Noisy(Counting):
    def fit(self, X, y):
        warnings.warn("a remark from a fit", RuntimeWarning, stacklevel=1)
        return super().fit(X, y)


def fits_logged(folder):
    return (folder / "fits").stat().st_size if (folder / "fits").exists() else 0


def codes(result):
    return {note.code for note in result.notes}


def evaluate(estimator, X, y, grid=None, *, groups=None, sample_weight=None, cv=5, **options):
    model = NestedCrossValidator(estimator, grid, cv=cv, refit=False, **options)
    return model.fit(X, y, groups=groups, sample_weight=sample_weight).evaluation_


def assert_same_run(first, second, tolerance=0):
    a, b = first.evaluation_, second.evaluation_
    assert repr(a.best_params) == repr(b.best_params)
    assert repr(first.best_params_) == repr(second.best_params_)
    tables = [(a.scores, b.scores), (a.predictions, b.predictions)]
    tables += [(first.cv_results_, {k: v for k, v in second.cv_results_.items() if "_test_" in k and "rank" not in k})]
    tables += [(a.inner_results, {"mean_score": b.inner_results["mean_score"]})]
    for ours, theirs in tables:
        for name, column in theirs.items():
            if column.dtype.kind == "f":
                np.testing.assert_allclose(ours[name], column, rtol=tolerance, atol=tolerance, err_msg=name)
            else:
                np.testing.assert_array_equal(ours[name], column, err_msg=name)


def assert_equals_grid_search(estimator, grid, X, y, cv, scoring=None, groups=None, weights=None, **options):
    model = NestedCrossValidator(estimator, grid, scoring=scoring, cv=cv, aggregate="mean", **options)
    model.fit(X, y, groups=groups, sample_weight=weights)

    def weighted(rows):
        return {} if weights is None else {"sample_weight": weights[rows]}

    splits = list(cv.split_nested(X, y, groups))
    scores = next(iter(model.evaluation_.scores.values()))
    for split, score, chosen in zip(splits, scores, model.evaluation_.best_params, strict=True):
        inner = [tuple(split.train.searchsorted(rows) for rows in pair) for pair in split.inner]
        search = GridSearchCV(estimator, grid, cv=inner, scoring=scoring)
        search.fit(_safe_indexing(X, split.train), y[split.train], **weighted(split.train))
        expected = search.scorer_(
            search.best_estimator_, _safe_indexing(X, split.test), y[split.test], **weighted(split.test)
        )
        assert chosen == search.best_params_
        np.testing.assert_allclose(score, expected, rtol=1e-9, atol=1e-12)
    final = GridSearchCV(estimator, grid, cv=list(cv.split(X, y, groups)), scoring=scoring)
    final.fit(copy.deepcopy(X), y, **weighted(slice(None)))  # a copy=False step overwrites its input
    np.testing.assert_allclose(model.cv_results_["mean_test_score"], final.cv_results_["mean_test_score"], 1e-9, 1e-12)
    assert model.cv_results_.keys() == final.cv_results_.keys()
    assert (model.best_params_, model.best_index_) == (final.best_params_, final.best_index_)
    np.testing.assert_array_equal(model.predict(copy.deepcopy(X)), final.predict(copy.deepcopy(X)))
    return model


def texts(n=60, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    words = np.array([f"{letter}{i}" for i in range(15) for letter in "aBcd"])
    return [" ".join(words[(rng.zipf(1.3, rng.integers(0, 15)) + 2 * label) % len(words)]) for label in y], y


def bounds(interval):
    return interval.estimate, interval.low, interval.high
