"""Telling the user of fits that failed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NoReturn

import numpy as np

from .._data import Target
from .._engine.plan import Failure, Fit
from .._tuning.tuner import Tuner
from .._validation import warn_caller
from ..exceptions import CandidateFailedWarning, EvaluationError

_MOST_CAUSES_SHOWN = 5


class _WrongTypeError(EvaluationError, TypeError):
    """scikit-learn's convention is that input of the wrong type raises a TypeError."""


def raise_failure(what: str, fit: Fit, failure: Failure, target: Target) -> NoReturn:
    kind = _WrongTypeError if isinstance(failure.error, TypeError) else EvaluationError
    raise kind(f"{what}. {_explained(fit, failure, target)}") from failure.traced()


def _explained(fit: Fit, failure: Failure, target: Target) -> str:
    cause = failure.in_words(fit.candidate)
    missing = target.classes[target.class_counts(fit.train.rows.array()) == 0].tolist() if target.n_classes else []
    if (
        target.is_multilabel
        and (is_constant := ~np.ptp(target.y[fit.train.rows.array()] * 1, axis=0).astype(bool)).any()
    ):
        label = target.columns[int(is_constant.argmax())]
        return f"The label {label!r} is on no training row, or on all, which may be the cause: leave it out. {cause}"
    if not missing:
        return cause
    return (
        f"Class {', '.join(map(repr, missing))} is missing from the training set, which may be the cause: merge "
        f"it with another class, or collect more rows of it. {cause}"
    )


def causes_of_failure(tuners: Sequence[Tuner]) -> Counter[str]:
    causes = {fit: _explained(fit, failure, t.rules.target) for t in tuners for fit, failure in t.failures()}
    return Counter(causes.values())


def warn_of_failures(tuners_by_name: Mapping[str, Sequence[Tuner]]) -> None:
    lines = []
    for name, tuners in tuners_by_name.items():
        causes = causes_of_failure(tuners)
        lines += [f"{name}: {count} fits: {cause}" for cause, count in causes.most_common(_MOST_CAUSES_SHOWN)]
        if len(causes) > _MOST_CAUSES_SHOWN:
            lines.append(f"{name}: {len(causes) - _MOST_CAUSES_SHOWN} more causes")
        if not causes and any(np.isnan(tuner.means).any() for tuner in tuners):
            lines.append(f"{name}: {tuners[0].metrics[0].name!r} was NaN for some candidates")
    if lines:
        head = 'Some candidates failed, and were not chosen where they did. Pass error_score="raise" to debug.'
        warn_caller(CandidateFailedWarning("\n".join([head, *lines])))
