"""Scoring the predictions of several splits together, where a mean of their scores would mislead."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from .._data import Array, Responses, RowSet, Target
from ..exceptions import EvaluationError
from .metric import Metric, take_responses
from .stand_in import NeedsLiveModel


@contextmanager
def quietly() -> Iterator[None]:
    """For scores of parts or resamples that are expected to be undefined at times."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def reason_to_pool(metric: Metric, target: Target, parts: Sequence[RowSet], known: RowSet | None = None) -> str | None:
    """Say why these parts cannot be scored one by one. Only the labels of the ``known`` rows are looked at."""
    if len(parts) < 2:
        return None
    if all(part.size == 1 for part in parts):
        return "each part is a single row"
    if metric.is_class_wise:
        expected = _weighty_classes(metric, target, np.arange(len(target.y)) if known is None else known.array())
        for part in parts:
            lacking = expected & ~_weighty_classes(metric, target, part.array())
            if lacking.any():
                return f"a part has no rows of class {target.classes[lacking][0].item()!r}"
    if target.is_multilabel and not metric.is_row_mean and metric.options.get("average") not in ("micro", "samples"):
        varies = np.ptp(target.y[slice(None) if known is None else known.array()].astype(int), axis=0) > 0
        for part in parts:
            labels = target.y[part.array()]
            constant = ~labels.any(axis=0) | (labels.all(axis=0) & metric.known.is_ranking)
            if (varies & constant).any():
                return f"label {np.argmax(varies & constant)} is on no row of a part, or on every row"
    values = (target.y[part.array()] for part in parts)
    if metric.known.is_skill and any((y == y[0]).all() for y in values):
        return "the target does not vary within a part"
    if metric.weights is not None and not all(metric.weights[part.array()].any() for part in parts):
        return "a part has no weight"
    return None


def lack_a_class(metric: Metric, target: Target, parts: Sequence[RowSet]) -> Array:
    """For each part, whether its own score would mislead for want of a class."""
    if not metric.is_class_wise:
        return np.zeros(len(parts), dtype=bool)
    expected = _weighty_classes(metric, target, np.arange(len(target.y)))
    lacking = expected & ~np.array([_weighty_classes(metric, target, part.array()) for part in parts])
    return np.asarray(lacking[:, metric.options.get("labels", slice(None))].any(axis=1))


def check_tested_classes(metric: Metric, target: Target, parts: Sequence[RowSet]) -> None:
    """Where all the tested rows are of one class, guessing that class would score perfectly."""
    if not metric.is_class_wise or metric.function is None or metric.is_row_mean:
        return
    tested = np.zeros(target.n_classes, dtype=bool)
    for part in parts:
        tested |= _weighty_classes(metric, target, part.array())
        if tested.sum() > 1:
            return
    needed = {"recall": metric.positive, "specificity": 1 - (metric.positive or 0)}.get(metric.ratio or "")
    if needed is None or not tested[needed]:
        raise EvaluationError(
            f"{metric.title} needs test rows of at least two classes, but there are none of class "
            f"{target.classes[~tested][0].item()!r}. Use cross-validation, or a larger, stratified test part."
        )


def undefined_precision(metric: Metric, target: Target, responses: Sequence[Responses]) -> str | None:
    """Say so if a class is predicted in only some parts: the others' precision is 0/0, which would count as 0."""
    is_default = metric.options.get("zero_division", "warn") == "warn" and metric.options.get("average") != "micro"
    if metric.known.ratio != "precision" or metric.formula is None or not is_default:
        return None
    classes = target.classes if metric.positive is None else target.classes[[metric.positive]]
    predicted = np.array([np.isin(classes, split["predict"]) for split in responses])
    patchy = classes[predicted.any(axis=0) & ~predicted.all(axis=0)].tolist()
    return f"it is 0/0 on a part where class {patchy[0]!r} is never predicted" if patchy else None


def _weighty_classes(metric: Metric, target: Target, rows: Array) -> Array:
    return target.class_counts(metric.counted(rows)) > 0


def join(parts: Sequence[RowSet], responses: Sequence[Responses]) -> tuple[Array, Responses]:
    """Only the methods that every split's model has: a margin cannot be ranked against a probability."""
    shared = [m for m in responses[0] if all(m in r and r[m].shape[1:] == responses[0][m].shape[1:] for r in responses)]
    rows = np.concatenate([part.array() for part in parts])
    return rows, {method: np.concatenate([split[method] for split in responses]) for method in shared}


def by_repeat(
    parts: Sequence[RowSet], responses: Sequence[Responses], n_repeats: int
) -> Iterator[tuple[Array, Responses]]:
    size = len(parts) // n_repeats
    for start in range(0, len(parts), size):
        yield join(parts[start : start + size], responses[start : start + size])


def pooled_score(
    metric: Metric, target: Target, parts: Sequence[RowSet], responses: Sequence[Responses], n_repeats: int
) -> float:
    kinds = [split.keys() & set(metric.methods) for split in responses]
    if all(kinds) and not set.intersection(*kinds):
        raise ValueError(
            "it has to be pooled, but some splits chose a model with only probabilities and others one with only "
            "decision values, which cannot be ranked together. Compare those models separately, or use fewer folds."
        )
    return float(np.mean([metric.score(target, *repeat) for repeat in by_repeat(parts, responses, n_repeats)]))


def pseudo_values(
    metric: Metric, target: Target, parts: Sequence[RowSet], responses: Sequence[Responses], n_repeats: int
) -> Array:
    """The jackknife's stand-ins for split scores, centred on the pooled score so that it stays the estimate."""
    k = len(parts) // n_repeats
    folds = np.arange(k)
    wholes, values = [], []
    with quietly():
        for repeat, (rows, joined) in enumerate(by_repeat(parts, responses, n_repeats)):
            fold_of_row = np.repeat(folds, [part.size for part in parts[repeat * k : (repeat + 1) * k]])
            wholes.append(metric.score(target, rows, joined))
            for fold in folds:
                kept = np.flatnonzero(fold_of_row != fold)
                rest = score_or_nan(metric, target, rows[kept], take_responses(joined, kept))
                values.append(k * wholes[-1] - (k - 1) * rest)
    return np.asarray(np.array(values) + (np.mean(wholes) - np.mean(values)))


def score_or_nan(metric: Metric, target: Target, rows: Array, responses: Responses) -> float:
    """For a subset of rows on which the metric may be undefined."""
    try:
        return metric.score(target, rows, responses)
    except (NeedsLiveModel, AttributeError, MemoryError):
        raise
    except Exception:  # the user's own function may raise anything on rows that it did not expect
        return math.nan
