"""Setting a decision threshold from pooled inner predictions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Array, Target
from .._scoring.metric import Metric
from .._scoring.ranking import Ranking
from .._scoring.recognise import recipe_of
from .._scoring.resolve import make_metric, name_scorers, on_predictions
from .._scoring.stand_in import decide
from .._validation import is_number, quietly
from ..metrics._labels import positive_label

_MOST_THRESHOLDS_BY_SCORER = 1000
_GOALS = ("sensitivity", "specificity")
_FORMS = 'a metric\'s name, a scorer of labels, {"sensitivity": 0.9} or {"specificity": 0.9}'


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
        return cls(1 if metric.positive is None else metric.positive, metric)

    @classmethod
    def _of_goal(cls, threshold: Mapping[str, Any], target: Target) -> "ThresholdRule":
        goals = [key for key in threshold if key != "pos_label"]
        if len(goals) != 1 or goals[0] not in _GOALS:
            raise ValueError(f"threshold must be {_FORMS}; got {threshold!r}.")
        least = threshold[goals[0]]
        if not is_number(least) or not 0 < least <= 1:
            raise ValueError(f"The {goals[0]} to reach must be above 0 and at most 1, such as 0.9; got {least!r}.")
        remedy = f'Add it, as in threshold={{"{goals[0]}": {least}, "pos_label": {target.classes[-1].item()!r}}}.'
        label = positive_label(target.classes, threshold.get("pos_label"), remedy)
        return cls(target.classes.tolist().index(label), goal=goals[0], least=float(least))

    def in_words(self, target: Target) -> str:
        aim = f"reach a {self.goal} of {self.least:g}"
        if self.metric:
            recipe, title = recipe_of(self.metric.scorer), self.metric.title
            title = getattr(recipe.function, "__name__", title) if recipe and title == "score" else title
            aim = (
                f"{'maximise' if self.metric.sign > 0 else 'minimise'} "
                f"{'a given metric' if title in ('score', '<lambda>') else title}"
            )
        return f"{aim} (positive class {target.classes[self.positive]})"

    def choose(self, target: Target, rows: Array, scores: Array, weights: Array | None) -> float:
        """Return the threshold: one of the scores, or a value just above them all. Of equally good ones, it is the
        highest.
        """
        is_positive, masses = target.codes[rows] == self.positive, np.ones(len(rows)) if weights is None else weights
        thresholds = np.append(np.unique(scores)[::-1], np.nextafter(scores.max(), np.inf, dtype=scores.dtype))
        hits, alarms = (np.append(counts, 0) for counts in Ranking.cumulative_counts(is_positive, scores, masses))
        misses, rejections = hits.max() - hits, alarms.max() - alarms
        if self.goal == "sensitivity":
            return float(thresholds[hits >= (self.least - 1e-12) * hits.max()].max())
        if self.metric is None:
            return float(thresholds[rejections >= (self.least - 1e-12) * alarms.max()].min())
        if self.metric.formula is None:
            step = math.ceil(len(thresholds) / _MOST_THRESHOLDS_BY_SCORER)
            thresholds = thresholds[::step]
            labels = (decide(scores, threshold, self.positive, target.classes) for threshold in thresholds)
            with quietly():
                values = np.array([self.metric.score(target, rows, {"predict": one}, weights) for one in labels])
        else:  # four rows, one for each cell of the confusion matrix, under the weights of each threshold
            positive, negative = self.positive, 1 - self.positive
            cells = np.array([[positive, negative, positive, negative], [positive, positive, negative, negative]])
            with quietly():
                values = self.metric.sign * self.metric.formula.many(
                    cells[0], cells[1], np.column_stack([hits, alarms, misses, rejections])
                )
        return float(thresholds[np.argmax(values >= np.nanmax(values) - 1e-12)])
