"""A calibration and a threshold, fitted on a candidate's inner predictions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils.metaestimators import available_if

from .._data.arrays import Array, Responses
from .._data.targets import Target
from .._scoring.formulas import FromCounts, LabelMean
from .._scoring.metric import Metric
from .._scoring.ranking import Ranking
from .._scoring.recognise import recipe_of
from .._scoring.resolve import make_metric, name_scorers, on_predictions
from .._scoring.rows import TestRows, take_responses
from .._scoring.stand_in import SCORE_METHODS, UNSEEN_MARGIN, class_scores, decide, refuse_pair_columns
from .._validation import is_number, quietly
from ..metrics._counts import positive_label

_MOST_THRESHOLDS_BY_SCORER = 1000
_GOALS = ("sensitivity", "specificity")
_FORMS = 'a metric\'s name, a scorer of labels, {"sensitivity": 0.9} or {"specificity": 0.9}'
_FAINT = 1e-3


@dataclass(frozen=True, eq=False)
class ThresholdRule:
    """Either a metric to maximise, or a sensitivity or specificity to reach."""

    positive: int  # the position of the class whose score is compared with the threshold
    metric: Metric | None = None
    goal: str = ""
    least: float = math.nan

    @classmethod
    def of(cls, threshold: Any, target: Target) -> "ThresholdRule":
        if target.n_classes != 2:
            found = f"{target.n_classes} classes" if target.n_classes else "no single column of classes"
            raise ValueError(f"A threshold needs two classes, but y has {found}. Leave threshold out.")
        if isinstance(threshold, Mapping):
            return cls._of_goal(threshold, target)
        if not isinstance(threshold, str) and not callable(threshold):
            raise ValueError(
                f"threshold must be {_FORMS}; got {threshold!r}. For a fixed one, wrap the estimator in scikit-learn's "
                "FixedThresholdClassifier."
            )
        ((name, scorer),) = name_scorers(threshold, target.classes.tolist()).items()
        metric = on_predictions(make_metric(name, scorer, target, {}, []), target)
        if metric.needs_estimator or metric.is_ranking or "predict" not in metric.wanted_methods:
            raise ValueError(
                f"threshold={threshold!r} is not a metric of predicted labels alone, so no threshold maximises it. Use "
                'one such as "uar" or "f1".'
            )
        return cls(next(one for one in (metric.positive, target.positive, 1) if one is not None), metric)

    @classmethod
    def _of_goal(cls, threshold: Mapping[str, Any], target: Target) -> "ThresholdRule":
        goals = [key for key in threshold if key != "pos_label"]
        if len(goals) != 1 or goals[0] not in _GOALS:
            raise ValueError(f"threshold must be {_FORMS}; got {threshold!r}.")
        least = threshold[goals[0]]
        if not is_number(least) or not 0 < least <= 1:
            raise ValueError(f"The {goals[0]} to reach must be above 0 and at most 1, such as 0.9; got {least!r}.")
        named = target.pos_label if threshold.get("pos_label") is None else threshold["pos_label"]
        label = positive_label(target.classes, named, f"Pass it, as in pos_label={target.classes[-1].item()!r}.")
        return cls(target.classes.tolist().index(label), goal=goals[0], least=float(least))

    def in_words(self, target: Target) -> str:
        aim = f"reach a {self.goal} of {self.least:g}"
        if self.metric:
            recipe, title = recipe_of(self.metric.scorer), self.metric.title
            title = getattr(recipe.function, "__name__", title) if recipe and title == "score" else title
            title = "a given metric" if title in ("score", "<lambda>") else title
            aim = f"{'maximise' if self.metric.sign > 0 else 'minimise'} {title}"
        return f"{aim} (positive class {target.classes[self.positive]})"

    def choose(self, target: Target, rows: Array, scores: Array, weights: Array | None) -> float:
        """Return the highest of the best thresholds. It is one of the scores, or a value just above them all."""
        is_positive, masses = target.codes[rows] == self.positive, np.ones(len(rows)) if weights is None else weights
        thresholds = np.append(np.unique(scores)[::-1], np.nextafter(scores.max(), np.inf, dtype=scores.dtype))
        hits, alarms = (np.append(counts, 0) for counts in Ranking.cumulative_counts(is_positive, scores, masses))
        misses, rejections = hits.max() - hits, alarms.max() - alarms
        if self.goal == "sensitivity":
            return float(thresholds[hits >= (self.least - 1e-12) * hits.max()].max())
        if self.metric is None:
            return float(thresholds[rejections >= (self.least - 1e-12) * alarms.max()].min())
        if not isinstance(self.metric.formula, FromCounts | LabelMean):
            step = math.ceil(len(thresholds) / _MOST_THRESHOLDS_BY_SCORER)
            thresholds = thresholds[::step]
            labels = (decide(scores, threshold, self.positive, target.classes) for threshold in thresholds)
            with quietly():
                values = np.array([self.metric.score(target, rows, {"predict": one}, weights) for one in labels])
        else:  # four rows, one for each cell of the confusion matrix, under the weights of each threshold
            positive, negative = self.positive, 1 - self.positive
            cells = np.array([[positive, negative, positive, negative], [positive, positive, negative, negative]])
            counts = np.column_stack([hits, alarms, misses, rejections])
            with quietly():
                values = self.metric.sign * self.metric.formula.many(cells[0], cells[1], counts)
        return float(thresholds[np.argmax(values >= np.nanmax(values) - 1e-12)])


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
