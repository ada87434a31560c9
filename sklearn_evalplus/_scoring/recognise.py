"""Learn what a ``make_scorer`` object computes from its repr, since scikit-learn has no public accessor.

A repr can mislead, so the fast formula that it points to is used only after it has matched the scorer on a trial.
"""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from .._data import Array, Responses, Target
from . import catalogue
from .metric import Metric
from .stand_in import RESPONSE_METHODS

_MADE_SCORER = type(get_scorer("accuracy"))
_REPR = re.compile(r"make_scorer\((.*?)(, greater_is_better=False)?, response_method=('\w+'|[(\[].*?[)\]])(.*)\)", re.S)
_OPTION = re.compile(r", (\w+)=")
_NUMERIC_OPTIONS = ("alpha", "beta", "zero_division")
# These leave a metric's range and meaning as they are, but not its formula.
_UNUSUAL_OPTIONS = ("labels", "cost_matrix", "class_weight", "depth", "k", "multioutput", "weights")
_TRIAL_ROWS = 60


def describe(name: str, scorer: Any, target: Target) -> Metric:
    description = re.sub(r" at 0x\w+", "", repr(scorer))
    found = _REPR.fullmatch(description) if type(scorer) is _MADE_SCORER else None
    if found is None:
        return Metric(name, scorer, name, is_live=True, n_classes=target.n_classes, description=description)
    function, is_loss, methods, arguments = found.groups()
    options = _read_options(arguments, target) if function in catalogue.RANGES else None
    metric = Metric(
        name,
        scorer,
        name,
        methods=tuple(re.findall(r"\w+", methods)),
        sign=-1 if is_loss else 1,
        function=None if options is None else function,
        options=options or {},
        n_classes=target.n_classes,
        is_vectorised=target.y.ndim == 1,
        description=description,
    )
    return replace(
        metric, is_vectorised=metric.formula is not None, is_live=not {*metric.methods} <= {*RESPONSE_METHODS}
    )


def _read_options(arguments: str, target: Target) -> dict[str, Any] | None:
    """None if an argument may change what the function means, as ``normalize=False`` does."""
    pieces = _OPTION.split(arguments)[1:]
    texts = dict(zip(pieces[::2], pieces[1::2], strict=True))
    labels = target.classes.tolist()
    matches = [i for i, label in enumerate(labels) if str(label) == texts.get("pos_label")]
    matches += [i for i, label in enumerate(labels) if label == (0 if texts.get("pos_label") in ("0", "False") else 1)]
    options: dict[str, Any] = {"positive": matches[0] if matches else max(len(labels) - 1, 0)}
    for key, text in texts.items():
        if key in _NUMERIC_OPTIONS and text != "warn":
            try:
                options[key] = float(text)
            except ValueError:
                return None
        elif key in ("average", "multi_class", "zero_division"):
            options[key] = text
        elif key in _UNUSUAL_OPTIONS:
            if key != "labels" or text != str(labels) or texts.keys() != {"labels"}:
                options |= {"unusual": True} | _emphasis(key, text, labels)
        elif key != "pos_label":
            return None
    return options


def _emphasis(key: str, text: str, labels: list[Any]) -> dict[str, Any]:
    """Which classes an unusual option lets the metric rest on, as far as its text shows."""
    if key == "labels":
        with suppress(ValueError, SyntaxError, TypeError):
            return {"labels": [labels.index(label) for label in ast.literal_eval(text)]}
    return {"may_favour_a_class": True} if key in ("labels", "cost_matrix", "class_weight") else {}


def trial(target: Target) -> tuple[Array, Responses]:
    """Some rows, with every class among them, and made-up responses of a mediocre model."""
    rng = np.random.default_rng(0)
    rows = rng.choice(len(target.y), min(len(target.y), _TRIAL_ROWS), replace=False)
    if target.n_classes:
        rows = np.concatenate([np.unique(target.codes, return_index=True)[1], rows])
    truth = target.y[rows]
    if not target.is_classification:
        return rows, {"predict": (truth + target.y.mean(axis=0)) / 2 if truth.dtype.kind in "biuf" else truth}
    predicted = truth[np.where(rng.random(len(rows)) < 0.6, np.arange(len(rows)), rng.permutation(len(rows)))]
    probabilities = rng.dirichlet(np.ones(target.n_classes or truth.shape[1]), len(rows))
    margins = probabilities[:, 1] - 0.5 if target.n_classes == 2 else probabilities
    return rows, dict(zip(RESPONSE_METHODS, (predicted, probabilities, margins, np.log(probabilities)), strict=True))


def confirmed(metric: Metric, target: Target, rows: Array, responses: Responses) -> Metric:
    """Try the scorer, which may raise, and forget what its repr said if the formula gives another value."""
    plain = replace(metric, is_vectorised=False, metadata=_with_usable_weights(metric, target))
    value = plain.score(target, rows, responses)
    if metric.formula is None:
        low, high = metric.range
        agrees = not (metric.sign * value < low or metric.sign * value > high)
    else:
        try:
            fast = replace(plain, is_vectorised=True).score(target, rows, responses)
        except (IndexError, ValueError):  # it reads another kind of response than the formula does
            fast = np.inf
        agrees = bool(np.isclose(fast, value, rtol=1e-6, atol=1e-12, equal_nan=True))
    if agrees:
        return replace(metric, is_vectorised=metric.is_vectorised and metric.metadata.keys() <= {"sample_weight"})
    return replace(metric, is_vectorised=False, function=None, options={})


def _with_usable_weights(metric: Metric, target: Target) -> dict[str, Any]:
    # The user's own weights might all be zero on the trial rows.
    weights = {} if metric.weights is None else {"sample_weight": 1.0 + np.arange(len(target.y)) % 3}
    return {**metric.metadata, **weights}
