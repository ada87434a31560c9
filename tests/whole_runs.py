"""Whole runs drawn at random: data, a procedure and an entry point, each in any of the forms that users have."""

import io
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import Ridge, RidgeClassifier, RidgeClassifierCV, SGDClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, StratifiedGroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import sklearn_evalplus as ev

LABELS = {"int": [0, 1], "signed": [-1, 1], "bool": [False, True], "text": ["cat", "dog"], "reversed": ["dog", "cat"]}
CHOICES = {
    "splitter": ["folds", "repeats", "by_subject", "group_folds", "listed", "listed_repeats", "holdout"],
    "grouping": ["none", "one_label", "mixed"],
    "learner": ["shrunk", "ridge", "grid", "families", "stopping", "own_folds", "own_stopping"],
    "threshold": [None, None, "uar", "sensitivity"],
    "calibration": [None, "sigmoid", "isotonic"],
    "is_weighted": [False, False, True],
    "is_unequal": [False, True],
    "container": ["array", "frame", "list", "sparse"],
    "labels": list(LABELS),
}
METRICS = ["uar", "roc_auc"]


class OnTimes(BaseEstimator):
    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y, sample_weight=None):
        self.model_ = Ridge(self.alpha).fit(X, -y["f1"], sample_weight)
        return self

    def predict(self, X):
        return self.model_.predict(X)


@dataclass(frozen=True)
class Case:
    seed: int
    splitter: str
    grouping: str
    learner: str
    threshold: str | None
    calibration: str | None
    is_weighted: bool
    is_unequal: bool
    container: str
    labels: str
    shift: float = 0.0

    @classmethod
    def draw(cls, seed, **fixed):
        rng = np.random.default_rng([seed, 1])
        case = cls(seed, **{name: options[rng.integers(len(options))] for name, options in CHOICES.items()} | fixed)
        needs_groups = case.splitter in ("by_subject", "group_folds") and case.grouping == "none"
        return replace(case, grouping="one_label") if needs_groups else case

    def sample(self, n_subjects=12, stream=0):
        """Features, classes as 0 and 1, subjects and weights."""
        rng = np.random.default_rng([self.seed, 2, stream])
        sizes = rng.integers(3, 9, n_subjects) if self.is_unequal else np.full(n_subjects, 6)
        subjects = np.repeat(np.arange(n_subjects), sizes)
        codes = subjects % 2 if self.grouping == "one_label" else np.arange(len(subjects)) % 2
        X = rng.normal(size=(len(codes), 6)) + self.shift * codes[:, None]
        if self.grouping != "none":
            X += 0.5 * rng.normal(size=(n_subjects, 6))[subjects]
        weights = rng.integers(1, 4, len(codes)).astype(float) if self.is_weighted else None
        return X, codes, None if self.grouping == "none" else subjects, weights

    def dressed(self, X, codes):
        """As the user holds them."""
        y = np.array(LABELS[self.labels])[codes]
        if self.container == "frame":
            index = np.random.default_rng(0).permutation(len(y)) + 100
            return pd.DataFrame(X, index, list("abcdef")), pd.Series(y, index)
        if self.container == "list":
            return X.tolist(), y.tolist()
        return sparse.csr_matrix(X) if self.container == "sparse" and self.learner == "shrunk" else X, y

    def cv(self, X, codes, groups):
        if self.splitter.startswith("listed"):
            units = np.arange(len(codes)) if groups is None else groups
            seeds = range(2 if self.splitter == "listed_repeats" else 1)
            kinds = (StratifiedGroupKFold(3, shuffle=True, random_state=seed) for seed in seeds)
            folds = [ev.NestedKFold(4, random_state=seed) for seed in seeds] if groups is None else kinds
            return [split for kind in folds for split in kind.split(X, codes, units)]
        return {
            "folds": 4,
            "repeats": ev.NestedKFold(3, n_repeats=2),
            "by_subject": LeaveOneGroupOut(),
            "group_folds": GroupKFold(4),
            "holdout": ev.HoldoutSplit(0.3, 0.35),
        }[self.splitter]

    def model(self, cv, **options):
        stopping = ev.EarlyStopping(SGDClassifier(random_state=0), max_epochs=4, patience=2, validation_size=0.3)
        estimator, grid = {
            "shrunk": (SVC(C=0.01), None),
            "ridge": (RidgeClassifier(alpha=1000.0), None),
            "grid": (RidgeClassifier(), {"alpha": [1.0, 100.0, 10000.0]}),
            "families": ({"ridge": (RidgeClassifier(), {"alpha": [1.0, 1000.0]}), "svm": SVC(C=0.1)}, None),
            "stopping": (stopping, None),
            "own_folds": (RidgeClassifierCV([1.0, 1000.0], cv=2), None),
            "own_stopping": (
                HistGradientBoostingClassifier(
                    max_iter=3, min_samples_leaf=4, early_stopping=True, validation_fraction=0.3, random_state=0
                ),
                None,
            ),
        }[self.learner]
        goal = {"sensitivity": 0.8} | ({} if self.seed % 2 else {"pos_label": LABELS[self.labels][1]})
        threshold = goal if self.threshold == "sensitivity" else self.threshold
        settings = {"scoring": METRICS, "cv": cv, "inner_cv": 3 if isinstance(cv, list | GroupKFold) else None}
        settings["pos_label"] = LABELS[self.labels][1] if self.seed % 2 else None
        return ev.NestedCrossValidator(
            estimator, grid, threshold=threshold, calibration=self.calibration, **settings | options
        )

    def fit(self, sample=None, cv=None, **options):
        X, codes, groups, weights = sample or self.sample()
        model = self.model(self.cv(X, codes, groups) if cv is None else cv, **options)
        return model.fit(*self.dressed(X, codes), groups=groups, sample_weight=weights)

    def call(self, entry_point, **options):
        X, codes, groups, weights = self.sample()
        model = self.model(self.cv(X, codes, groups))
        entries = {"ours": model, "nb": GaussianNB()} if entry_point is ev.compare_estimators else model
        X, y = replace(self, container="array").dressed(X, codes)
        return entry_point(entries, X, y, groups=groups, sample_weight=weights, **options)

    def of_another_target(self, kind):
        """A procedure, noise for it, and the score of chance."""
        (X, codes, groups, weights), rng = self.sample(), np.random.default_rng([self.seed, 4])
        y = rng.exponential(size=len(X)) + (0 if groups is None else rng.exponential(size=len(X))[groups])
        options = {"cv": self.cv(X, codes, groups), "refit": False}
        if kind == "survival":
            model = ev.NestedCrossValidator(OnTimes(), {"alpha": [1, 100]}, scoring="concordance_index", **options)
            return model, X, np.rec.fromarrays([rng.random(len(y)) < 0.7, y]), groups, weights, 0.5
        own = make_scorer(
            lambda truth, guess, sample_weight=None: np.average((truth > 1) == (guess > 1), weights=sample_weight)
        )
        scoring, chance = ("pearson", 0) if kind == "values" else (own, max(np.mean(y > 1), np.mean(y <= 1)))
        return (
            ev.NestedCrossValidator(Ridge(), {"alpha": [1, 100]}, scoring=scoring, **options),
            X,
            y,
            groups,
            weights,
            chance,
        )


def as_table(case, n_repeats=2):
    """A long table of three classes' out-of-fold probabilities, and the names of the classes."""
    rng = np.random.default_rng([case.seed, 3])
    n, names = 90, np.array(rng.permutation([["dog", "cat", "bird"], [7, 10, 3]][case.seed % 2]))
    codes, subjects = np.arange(n) % 3, np.arange(n) // (1 if case.grouping == "none" else 3)
    tables = []
    for repeat in range(n_repeats):
        table = pd.DataFrame({"row": np.arange(n), "repeat": repeat})
        table["fold"] = (rng.permutation(subjects.max() + 1) % 3)[subjects]
        table["y"], table["subject"], table["weight"] = names[codes], subjects, 1.0 + case.is_weighted * (subjects % 3)
        for model in "ab":
            odds = np.exp(rng.normal(size=(n, 3)) + np.eye(3)[codes])
            table[[f"{model}{i}" for i in range(3)]] = odds / odds.sum(axis=1, keepdims=True)
        tables.append(table)
    return pd.concat(tables, ignore_index=True), names


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)))
