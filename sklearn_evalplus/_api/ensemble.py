"""The models of the cross-validation folds, used together."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.arrays import Array, copy_of, n_rows
from .._data.targets import Target
from .._estimators import copy_fitted_facts, predictors_in, tags_of
from .._scoring.aggregation import lack_a_class
from .._scoring.rows import TestRows
from .._scoring.stand_in import UNSEEN_MARGIN, aligned_response, decides_by_pairs
from .._search.collect import collect, run_all
from .._search.decided import DecidedClassifier
from .._search.prepare import prepare
from .._search.procedure import Goals
from .._search.run_notes import on_unused_rows
from .._search.search import Search
from .._validation import check_option, warn_caller
from .nested import NestedCrossValidator


def _gives(method: str) -> Any:
    def check(self: "FoldEnsembleClassifier") -> bool:
        if self.combine == "vote":
            return method == "predict_proba"
        models = getattr(self, "estimators_", [self.estimator])
        # Predictions follow the mean probability where there is one, and the mean margin might disagree with it.
        is_overruled = (
            method == "decision_function" and self.combine == "average" and hasattr(models[0], "predict_proba")
        )
        return not is_overruled and all(hasattr(model, method) for model in models)

    return check


class FoldEnsembleClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Fit one model on each fold's training rows, and predict with all of them or with the best.

    The best fold's own score is optimistic, and its model is no better than a refit on all rows. Only a held-out score
    counts: ``NestedCrossValidator(FoldEnsembleClassifier(...), cv=HoldoutSplit())`` gives one.

    Parameters
    ----------
    estimator : classifier or search object
        A search is tuned inside each fold's training rows.
    cv : int, splitter or list of (train, test) pairs, default=5
        As in :class:`NestedCrossValidator`.
    combine : {"average", "vote", "best"}, default="average"
        Average the class probabilities (or, without them, the decision values); take the majority label, the first
        class on a tie; or use the model with the best score on its own fold.
    scoring : str or scorer, optional
        Scores each fold's model, and so chooses the best.
    pos_label, n_jobs
        As in :class:`NestedCrossValidator`.

    Attributes
    ----------
    estimators_ : list
        The folds' models.
    scores_ : ndarray
        Each model's score on the rows that it did not train on; NaN if they lack a class that the metric needs.
    best_index_ : int
        The position of the best of them.
    classes_ : ndarray
        The labels.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_evalplus import FoldEnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> FoldEnsembleClassifier(GaussianNB(), combine="vote").fit(X, y).predict_proba(X[:1])
    array([[1., 0., 0.]])
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    pos_label: Any = None  # for pickles from before release 0.4.0

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        combine: str = "average",
        scoring: Any = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.combine = combine
        self.scoring = scoring
        self.pos_label = pos_label
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> "FoldEnsembleClassifier":
        """Fit the folds' models.

        Parameters
        ----------
        X, y, groups, sample_weight
            As in ``NestedCrossValidator.fit``.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_option("combine", self.combine, ["average", "vote", "best"])
        search = Search.of(self.estimator)
        inner = (one for model in search.estimators for one in predictors_in(model))
        if self.combine == "average" and any(map(_has_threshold, (search, *inner))):
            raise ValueError('combine="average" would ignore each model\'s threshold. Use combine="vote".')
        settings = {"cv": self.cv, "pos_label": self.pos_label, "n_jobs": self.n_jobs, "progress": False}
        run = prepare(search, X, y, groups, sample_weight, self.scoring, goals=Goals(keeps_models=True), **settings)
        data, outer = run.data, run.procedures[0].outer
        for note in on_unused_rows(run):  # an ensemble has no notes of its own
            warn_caller(UserWarning(note.message))
        if not data.target.n_classes:
            raise ValueError("FoldEnsembleClassifier needs a classifier, and one column of class labels.")
        for model in search.estimators:
            if tags_of(model).input_tags.pairwise:
                raise ValueError(
                    "FoldEnsembleClassifier cannot take a precomputed kernel: each model has other columns."
                )
            has_scores = hasattr(model, "predict_proba") or hasattr(model, "decision_function")
            if self.combine == "average" and not has_scores and hasattr(model, "predict"):
                raise ValueError('combine="average" needs predict_proba or decision_function. Use combine="vote".')
        rows = TestRows.of(data.target, outer.splits, run.metrics[0].sample_weight)
        lacking = np.ones(len(outer.splits), bool)
        lacking[rows.split_positions] = lack_a_class(run.metrics[0], rows)
        run.metrics[0].require_direction("score the folds' models")
        if self.combine == "best" and lacking.all():
            raise ValueError('combine="best" needs a fold with every class, for a score to choose by. Use fewer folds.')
        (outcome,) = run_all(run)
        self.scores_ = np.where(lacking, np.nan, collect(run, [outcome])[search.name]._metric(None).by_split)
        self.estimators_ = outcome.outer_models()
        self.best_index_ = int(np.argmax(np.nan_to_num(self.scores_, nan=-np.inf)))
        self.classes_ = data.target.classes
        copy_fitted_facts(self.estimators_[0], self)
        return self

    def _responses(self, method: str, X: Any) -> list[Array]:
        check_is_fitted(self)
        target = Target(self.classes_, True)
        models = [self.estimators_[self.best_index_]] if self.combine == "best" else self.estimators_
        outputs = [getattr(model, method)(copy_of(X)) for model in models]  # a step may overwrite its input
        return [
            aligned_response(method, out, m.classes_, target, n_rows(out))
            for m, out in zip(models, outputs, strict=True)
        ]

    def predict(self, X: Any) -> Array:
        """Return the combined labels."""
        if self.combine == "best":
            return self._responses("predict", X)[0]
        has_probabilities = hasattr(self, "predict_proba")
        scores = self.predict_proba(X) if has_probabilities else self.decision_function(X)
        if not has_probabilities and scores.ndim == 2 and any(map(decides_by_pairs, self.estimators_)):
            raise ValueError(
                'combine="average" cannot choose a class from decision values for pairs of classes. Use '
                'decision_function_shape="ovr", or combine="vote".'
            )
        return np.asarray(self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)])

    @available_if(_gives("predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """Return the mean class probabilities, the shares of the votes, or the best model's probabilities."""
        if self.combine == "vote":
            votes = [labels[:, None] == self.classes_ for labels in self._responses("predict", X)]
            return np.asarray(np.mean(votes, axis=0))
        return np.asarray(np.mean(self._responses("predict_proba", X), axis=0))

    @available_if(_gives("decision_function"))
    def decision_function(self, X: Any) -> Array:
        """Return the mean decision values, or the best model's."""
        margins = np.ma.masked_less_equal(self._responses("decision_function", X), UNSEEN_MARGIN)
        return np.asarray(margins.mean(axis=0).filled(UNSEEN_MARGIN))

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), tags_of(self.estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags


def _has_threshold(model: Any) -> bool:
    if isinstance(model, Search | NestedCrossValidator | DecidedClassifier):
        return model.threshold is not None
    return isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV)
