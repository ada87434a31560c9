"""Scoring the predictions of several splits together, where a mean of their scores would mislead."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._data import Array, Responses, RowSet, Target
from ..exceptions import EvaluationError
from .metric import Metric, take_responses
from .stand_in import NeedsEstimator


@contextmanager
def quietly() -> Iterator[None]:
    """Silence warnings while scoring parts or resamples, on which a metric is expected to be undefined at times."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def lack_a_class(metric: Metric, target: Target, parts: Sequence[RowSet]) -> Array:
    """Return, for each part, whether its own score would mislead for want of a class."""
    if not metric.is_class_wise:
        return np.zeros(len(parts), dtype=bool)
    expected = weighty_classes(metric, target, np.arange(len(target.y)))
    lacking = expected & ~np.array([weighty_classes(metric, target, part.array()) for part in parts])
    return np.asarray(lacking[:, metric.options.get("labels", slice(None))].any(axis=1))


def check_tested_classes(metric: Metric, target: Target, parts: Sequence[RowSet]) -> None:
    """Refuse tested rows that are all of one class, on which guessing that class would score perfectly."""
    if (
        target.is_multilabel
        and metric.function == "roc_auc_score"
        and metric.options.get("average", "macro") in ("macro", "weighted")
    ):
        labels = target.y[metric.counted(np.concatenate([part.array() for part in parts]))]
        for column in np.flatnonzero(labels.all(axis=0) | ~labels.any(axis=0)):
            raise EvaluationError(
                f"{metric.title} is undefined for the label {target.columns[column]!r}, which is on no test row, or on "
                "all. Leave that label out."
            )
    if not metric.is_class_wise or metric.function is None or metric.is_row_mean:
        return
    tested = np.zeros(target.n_classes, dtype=bool)
    for part in parts:
        tested |= weighty_classes(metric, target, part.array())
        if tested.sum() > 1:
            return
    needed = {"recall": metric.positive, "specificity": 1 - (metric.positive or 0)}.get(metric.ratio or "")
    if needed is None or not tested[needed]:
        raise EvaluationError(
            f"{metric.title} needs test rows of at least two classes, but there are none of class "
            f"{target.classes[~tested][0].item()!r}. Use cross-validation, or a larger, stratified test part."
        )


def weighty_classes(metric: Metric, target: Target, rows: Array) -> Array:
    return target.class_counts(metric.counted(rows)) > 0


def join(parts: Sequence[RowSet], responses: Sequence[Responses]) -> tuple[Array, Responses]:
    """Return the parts' rows and responses end to end. Only the methods that every split's model has are kept."""
    shared = [m for m in responses[0] if all(m in r and r[m].shape[1:] == responses[0][m].shape[1:] for r in responses)]
    rows = np.concatenate([part.array() for part in parts])
    return rows, {method: np.concatenate([split[method] for split in responses]) for method in shared}


class Tested(NamedTuple):
    """The test parts of several splits, with what each split's model gave on its part."""

    target: Target
    parts: Sequence[RowSet]
    responses: Sequence[Responses]
    repeat_sizes: Sequence[int]  # the number of splits in each repeat

    def repeats(self) -> Iterator["Tested"]:
        for start, end in pairwise([0, *np.cumsum(self.repeat_sizes)]):
            yield Tested(self.target, self.parts[start:end], self.responses[start:end], [end - start])

    def joined(self) -> tuple[Array, Responses]:
        return join(self.parts, self.responses)

    def by_part(self) -> Iterator[tuple[Array, Responses]]:
        return zip((part.array() for part in self.parts), self.responses, strict=True)

    def part_numbers(self) -> Array:
        """Return the position of the part of each joined row."""
        return np.repeat(np.arange(len(self.parts)), [part.size for part in self.parts])


def pooled_score(metric: Metric, tested: Tested) -> float:
    kinds = [split.keys() & set(metric.methods) for split in tested.responses]
    if all(kinds) and not set.intersection(*kinds):
        raise ValueError(
            "it has to be pooled, but some splits chose a model with only probabilities and others one with only "
            "decision values, which cannot be ranked together. Compare those models separately, or use fewer folds."
        )
    return float(np.mean([metric.score(tested.target, *repeat.joined()) for repeat in tested.repeats()]))


def pseudo_values(metric: Metric, tested: Tested) -> Array:
    """Return the jackknife's stand-ins for split scores, centred on the pooled score so that it stays the estimate."""
    wholes, values = [], []
    with quietly():
        for repeat in tested.repeats():
            k, fold_of_row, (rows, joined) = len(repeat.parts), repeat.part_numbers(), repeat.joined()
            wholes.append(metric.score(tested.target, rows, joined))
            for fold in range(k):
                kept = np.flatnonzero(fold_of_row != fold)
                rest = score_or_nan(metric, tested.target, rows[kept], take_responses(joined, kept))
                values.append(k * wholes[-1] - (k - 1) * rest)
    return np.asarray(np.array(values) + (np.mean(wholes) - np.mean(values)))


def score_or_nan(
    metric: Metric, target: Target, rows: Array, responses: Responses, weights: Array | None = None
) -> float:
    """Score some rows, and return NaN if the metric is undefined on them."""
    try:
        return metric.score(target, rows, responses, weights)
    except (NeedsEstimator, AttributeError, MemoryError):
        raise
    except Exception:  # the user's own function may raise anything on rows that it did not expect
        return math.nan


def counting_once(rows: Array, weights: Array | None) -> Array:
    """Return weights under which a row counts once, however often it was tested."""
    return np.asarray((1 if weights is None else weights[rows]) / np.bincount(rows)[rows])
