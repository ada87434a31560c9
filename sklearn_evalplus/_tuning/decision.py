"""A calibration and a threshold, fitted on a candidate's inner predictions, and the classifier that applies them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data import Array, Responses, Target, copy_of
from .._scoring.metric import Metric, take_responses
from .._scoring.pooling import Tested, counting_once
from .._scoring.stand_in import SCORE_METHODS, class_scores, decide, refuse_pair_columns, responses_of
from .threshold import ThresholdRule


class _GivenScores(ClassifierMixin, BaseEstimator):
    """Hands its input on as its response, so that scikit-learn's calibration can be fitted on stored predictions."""

    def __init__(self, method: str) -> None:
        self.method = method

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> "_GivenScores":
        self.classes_ = np.unique(y)
        return self

    def predict(self, X: Array) -> Array:
        raise AttributeError("It gives only scores.")

    @available_if(lambda self: self.method == "predict_proba")
    def predict_proba(self, X: Array) -> Array:
        return X

    @available_if(lambda self: self.method == "decision_function")
    def decision_function(self, X: Array) -> Array:
        return X[:, 0] if X.shape[1] == 1 else X


@dataclass(frozen=True, eq=False)
class Decision:
    """From a model's responses to the final ones."""

    classes: Array
    calibrator: Any = None
    threshold: float | None = None
    positive: int = 1

    def apply(self, responses: Responses) -> Responses:
        if self.calibrator is not None:
            raw = responses[self.calibrator.estimator.method]
            probabilities = self.calibrator.predict_proba(raw.reshape(len(raw), -1))
            responses = {"predict": self.classes[probabilities.argmax(axis=1)], "predict_proba": probabilities}
        if self.threshold is None:
            return responses
        labels = decide(class_scores(responses, self.positive), self.threshold, self.positive, self.classes)
        return {**responses, "predict": labels}


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """How a ``Decision`` is fitted."""

    calibration: str | None
    threshold: ThresholdRule | None
    sample_weight: Array | None
    supplies_probabilities: bool  # some candidate has none of its own

    def changes(self, metric: Metric) -> bool:
        """Whether candidates are scored by this metric after their own decision, and not as they are."""
        if "predict" in metric.wanted_methods and self.threshold is not None:
            return True
        return self.supplies_probabilities and metric.methods == ("predict_proba",)

    def fit_to(self, tested: Tested) -> Decision:
        target, (rows, responses) = tested.target, tested.joined()
        order = np.argsort(rows, kind="stable")
        rows, responses = rows[order], take_responses(responses, order)
        if not responses.keys() & set(SCORE_METHODS):
            raise ValueError("the model gave neither probabilities nor decision values.")
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        decision = Decision(target.classes)
        if self.calibration is not None:
            is_repeated = (np.diff(rows) == 0).any()
            once = counting_once(rows, self.sample_weight) if is_repeated else weights
            decision = replace(decision, calibrator=self._calibrator(target, rows, responses, once))
        if self.threshold is None:
            return decision
        scores = class_scores(decision.apply(responses), self.threshold.positive)
        threshold = self.threshold.choose(target, rows, scores, weights)
        return replace(decision, threshold=threshold, positive=self.threshold.positive)

    def _calibrator(self, target: Target, rows: Array, responses: Responses, weights: Array | None) -> Any:
        if not target.class_counts(rows).all():
            raise ValueError("its inner validation rows lack a class. Use more validation rows, or inner_cv=5.")
        method = "decision_function" if "decision_function" in responses else "predict_proba"  # scikit-learn's order
        refuse_pair_columns(responses[method], target)
        everything = np.arange(len(rows))
        calibrator = CalibratedClassifierCV(
            _GivenScores(method), method=self.calibration, cv=[(everything, everything)], ensemble=False
        )
        with config_context(enable_metadata_routing=False):
            return calibrator.fit(responses[method].reshape(len(rows), -1), target.codes[rows], sample_weight=weights)


def _offers(method: str) -> Callable[[Any], bool]:
    def check(self: "DecidedClassifier") -> bool:
        if self.decision.calibrator is not None:
            return method == "predict_proba"
        return hasattr(getattr(self, "estimator_", self.estimator), method)

    return check


class DecidedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """The fitted model in ``estimator_``, with the calibration and the threshold that were chosen for it."""

    def __init__(self, estimator: Any, decision: Decision) -> None:
        self.estimator = estimator
        self.decision = decision

    def with_fitted(self, model: Any) -> "DecidedClassifier":
        self.estimator_, self.classes_ = model, self.decision.classes
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
        return self

    def fit(self, X: Any, y: Any, **params: Any) -> "DecidedClassifier":
        """Fit the model again. The calibration and the threshold stay as they are."""
        return self.with_fitted(clone(self.estimator).fit(X, y, **params))

    def _responses(self, X: Any) -> Responses:
        check_is_fitted(self)
        model, target = self.estimator_, Target(self.classes_, True)
        methods = [method for method in SCORE_METHODS if hasattr(model, method)]
        return self.decision.apply(responses_of(model, methods, copy_of(X), target))

    def predict(self, X: Any) -> Array:
        return self._responses(X)["predict"]

    @available_if(_offers("predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        return self._responses(X)["predict_proba"]

    @available_if(_offers("predict_proba"))
    def predict_log_proba(self, X: Any) -> Array:
        return np.asarray(np.log(self.predict_proba(X)))

    @available_if(_offers("decision_function"))
    def decision_function(self, X: Any) -> Array:
        return self._responses(X)["decision_function"]
