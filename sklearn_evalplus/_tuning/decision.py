"""A calibration and a threshold, fitted on a candidate's inner predictions."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils.metaestimators import available_if

from .._data import Array, Responses, Target
from .._scoring.metric import Metric
from .._scoring.rows import TestRows, take_responses
from .._scoring.stand_in import SCORE_METHODS, UNSEEN_MARGIN, class_scores, decide, refuse_pair_columns
from .threshold import ThresholdRule

_FAINT = 1e-3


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


class _BothScores(_GivenScores):
    """Gives useful decision values and useless probabilities, to show which of the two scikit-learn calibrates."""

    def predict_proba(self, X: Array) -> Array:
        return np.full((len(X), 2), 0.5)


@cache
def _calibrated_methods() -> tuple[str, str]:
    """Return the methods in the order in which this version's ``CalibratedClassifierCV`` prefers them."""
    scores = np.array([[-1.0], [1.0]] * 3)
    calibrator = _fitted_calibrator(_BothScores("decision_function"), "isotonic", scores, np.arange(6) % 2, None)
    reads_margins = np.ptp(calibrator.predict_proba(scores)[:, 1]) > 0
    return ("decision_function", "predict_proba") if reads_margins else ("predict_proba", "decision_function")


def _fitted_calibrator(given: _GivenScores, method: str, scores: Array, codes: Array, weights: Array | None) -> Any:
    everything = np.arange(len(codes))
    calibrator = CalibratedClassifierCV(given, method=method, cv=[(everything, everything)], ensemble=False)
    with config_context(enable_metadata_routing=False):
        return calibrator.fit(scores, codes, sample_weight=weights)


def _reversed_centres(calibrator: Any, scores: Array, weights: Array | None) -> Array | None:
    """Return the mean of each column whose order the calibrator turns round, and NaN for the others; None if none."""
    seen: Any = np.ma.masked_less_equal(scores.astype(float), UNSEEN_MARGIN)
    centres, n_columns = np.ma.filled(np.ma.average(seen, axis=0, weights=weights), 0), scores.shape[1]
    low, high = (
        calibrator.predict_proba(np.where(np.eye(n_columns), ends.filled(0), centres))[:, -n_columns:].diagonal()
        for ends in (seen.min(axis=0), seen.max(axis=0))
    )
    is_reversed = np.full(2, high[1] < low[1]) if n_columns == 2 else high < low
    return np.where(is_reversed, centres, np.nan) if is_reversed.any() else None


@dataclass(frozen=True, eq=False)
class Decision:
    """Turns a model's responses into the final ones: first the calibration, then the threshold."""

    classes: Array
    calibrator: Any = None
    threshold: float | None = None
    positive: int = 1
    reversed_centres: Array | None = None

    def apply(self, responses: Responses) -> Responses:
        if self.calibrator is not None:
            raw = responses[self.calibrator.estimator.method]
            raw = raw.reshape(len(raw), -1)
            if (centres := self.reversed_centres) is not None:
                # A falling calibrator gets the scores mirrored and shrunk, so that it rises, and only slightly.
                mirrored = centres - _FAINT * (np.maximum(raw, centres - 1 / _FAINT) - centres)
                is_share = self.calibrator.estimator.method == "predict_proba"
                raw = np.where(np.isnan(centres), raw, mirrored.clip(0, 1) if is_share else mirrored)
            probabilities = self.calibrator.predict_proba(raw)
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
        """Return whether candidates are scored by this metric after their own decision, and not as they are."""
        if "predict" in metric.wanted_methods and self.threshold is not None:
            return True
        return self.supplies_probabilities and metric.methods == ("predict_proba",)

    def check_validation_rows(self, rows: Array, target: Target, known: Array) -> None:
        """Refuse validation rows that lack a class. ``known`` are the rows from which they were drawn."""
        weights = self.sample_weight
        counts = target.class_counts(rows if weights is None else rows[weights[rows] > 0])
        if counts.all():
            return
        remedy = "Use more validation rows, or inner folds that validate every row."
        if not target.class_counts(known if weights is None else known[weights[known] > 0])[counts.argmin()]:
            remedy = "The training set has none either: merge the class with another, or collect more groups of it."
        raise ValueError(
            f"its inner validation rows lack a class: class {target.classes[counts.argmin()].item()!r}. {remedy}"
        )

    def fit_to(self, validated: TestRows) -> Decision:
        target, order = validated.target, np.argsort(validated.rows, kind="stable")
        rows, responses = validated.rows[order], take_responses(validated.responses, order)
        if not responses.keys() & set(SCORE_METHODS):
            raise ValueError("the model gave neither probabilities nor decision values.")
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        decision = Decision(target.classes)
        if self.calibration is not None:
            is_repeated = (np.diff(rows) == 0).any()
            once = validated.weights_once[order] if is_repeated else weights
            method = next(method for method in _calibrated_methods() if method in responses)
            refuse_pair_columns(responses[method], target)
            raw = responses[method].reshape(len(rows), -1)
            calibrator = _fitted_calibrator(_GivenScores(method), self.calibration, raw, target.codes[rows], once)
            centres = _reversed_centres(calibrator, raw, once) if self.calibration == "sigmoid" else None
            decision = Decision(target.classes, calibrator, reversed_centres=centres)
        if self.threshold is None:
            return decision
        scores = class_scores(decision.apply(responses), self.threshold.positive)
        threshold = self.threshold.choose(target, rows, scores, weights)
        return replace(decision, threshold=threshold, positive=self.threshold.positive)
