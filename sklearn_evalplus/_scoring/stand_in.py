"""Objects that let a scorer read stored predictions as if it had the model and its input."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags

from .._data.arrays import Array, Responses, copy_of, n_rows, with_natural_dtype
from .._data.responses import ask
from .._data.targets import Target
from .._estimators import last_step
from .ranking import scores_of_class

RESPONSE_METHODS = ("predict", "predict_proba", "decision_function", "predict_log_proba")
SCORE_METHODS = ("predict_proba", "decision_function")
UNSEEN_MARGIN = -1e30  # for a class that a model never saw; ranking metrics refuse infinity
_NEVER = {"predict_proba": 0.0, "predict_log_proba": -np.inf, "decision_function": UNSEEN_MARGIN}


class NeedsEstimator(Exception):
    """Not an AttributeError, so that a scorer's ``hasattr`` cannot turn it into a silently different score."""


class AbsentInput:
    """Takes the place of ``X``."""

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise NeedsEstimator("it reads X")

    __getattr__ = __getitem__ = __len__ = __iter__ = __array__ = _refuse


class StoredModel:
    """Takes the place of the model, and hands out its stored responses."""

    def __init__(self, target: Target, responses: Responses, takes_any_input: bool = False) -> None:
        self._responses, self._takes_any_input = responses, takes_any_input
        self._is_classifier = target.is_classification
        if target.is_classification:
            # Three or more classes make a scorer pass a multilabel response through unchanged.
            self.classes_ = target.classes if target.n_classes else np.arange(3)

    def __sklearn_tags__(self) -> Tags:
        if self._is_classifier:
            return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())
        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())

    def __getattr__(self, name: str) -> Callable[[Any], Array]:
        if name.startswith("_") or name == "classes_" or (name in RESPONSE_METHODS and name not in self._responses):
            raise AttributeError(f"The stored predictions do not include {name}.")
        if name not in RESPONSE_METHODS:
            raise NeedsEstimator(f"it reads the model's {name}")

        def respond(X: Any) -> Array:
            if not (isinstance(X, AbsentInput) or self._takes_any_input):
                raise NeedsEstimator("it predicts on other rows")
            return self._responses[name].copy()

        respond.__name__ = name  # scorers decide by this name how to read the output
        return respond


def aligned_response(method: str, output: Any, fitted_classes: Any, target: Target, n: int) -> Array:
    """Return a model's output as one array, with a column for every class, also for those it was not trained on."""
    if isinstance(output, list) and method != "predict" and target.y.ndim == 2:
        # A label that training never saw positive has only the column of its absence.
        seen = [True] * len(output) if not isinstance(fitted_classes, list) else [c[-1] != 0 for c in fitted_classes]
        output = np.column_stack(
            [o[:, -1] if s else np.full(n, _NEVER[method]) for o, s in zip(output, seen, strict=True)]
        )
    response = np.asarray(output.toarray() if hasattr(output, "toarray") else output)
    if response.shape[:1] != (n,):
        raise ValueError(f"{method} returned shape {response.shape} for {n} rows.")
    if method == "predict":
        response = with_natural_dtype(response)
        if target.y.ndim == 1 and response.shape == (n, 1):
            response = response[:, 0]
        if target.n_classes and (response.dtype.kind in "US") != (target.y.dtype.kind in "US"):
            raise ValueError(f"A mix of label types: y holds {target.y.dtype}, but predict gave {response.dtype}.")
        if response.dtype.kind == "U" and not target.is_given_plainly and not np.isin(response, target.classes).all():
            raise ValueError(
                f"predict gave {np.setdiff1d(response, target.classes).tolist()}, which y lacks. Some estimators "
                "misread the members of an Enum: pass their values as y."
            )
        return response
    if target.n_classes and fitted_classes is not None:
        fitted_classes = with_natural_dtype(np.asarray(fitted_classes))
    if not target.n_classes or fitted_classes is None or np.array_equal(fitted_classes, target.classes):
        return response[:, 0] if method == "decision_function" and response.shape == (n, 1) else response
    if method == "decision_function" and response.ndim == 1:
        response = np.column_stack([-response, response])
    if response.shape[1] != len(fitted_classes) or not np.isin(fitted_classes, target.classes).all():
        raise ValueError(f"The columns of {method} cannot be matched to the classes {target.classes.tolist()}.")
    aligned = np.full((n, target.n_classes), _NEVER[method])
    aligned[:, target.classes.searchsorted(fitted_classes)] = response
    if method == "decision_function" and target.n_classes == 2:
        return np.asarray((aligned[:, 1] - aligned[:, 0]) / 2)
    return aligned


def class_scores(responses: Responses, code: int) -> Array:
    """Return what a threshold is compared with: one class's probability, or else its decision value."""
    return scores_of_class(responses["predict_proba" if "predict_proba" in responses else "decision_function"], code)


def decide(scores: Array, threshold: float, positive: int, classes: Array) -> Array:
    return np.asarray(classes[np.where(scores >= threshold, positive, 1 - positive)])


def scores_by_class(responses: Responses) -> Array:
    scores = responses["predict_proba" if "predict_proba" in responses else "decision_function"]
    return scores if scores.ndim == 2 else np.column_stack([-scores, scores])


def decides_by_pairs(model: Any) -> bool:
    return getattr(last_step(model), "decision_function_shape", None) == "ovo"


def refuse_pairs_as_classes(model: Any, classes: Any) -> None:
    """Refuse one-against-one decision values of three classes, whose three columns could be taken for the classes."""
    if decides_by_pairs(model) and len(classes) == 3:
        raise ValueError('Its decision values are for pairs of classes. Use decision_function_shape="ovr".')


def refuse_pair_columns(scores: Array, target: Target) -> None:
    """Refuse to read one-against-one decision values of more than three classes as a column for each class."""
    if scores.ndim == 2 and scores.shape[1] > target.n_classes > 3:
        raise ValueError(
            f"{scores.shape[1]} decision values for {target.n_classes} classes are for pairs of classes. Use "
            'decision_function_shape="ovr".'
        )


def response_of(model: Any, method: str, X: Any, target: Target) -> Array:
    classes = getattr(model, "classes_", None)
    if method == "decision_function":
        refuse_pairs_as_classes(model, classes)
    return aligned_response(method, ask(model, method, X), classes, target, n_rows(X))


def responses_of(model: Any, methods: Sequence[str], X: Any, target: Target) -> Responses:
    """Return the model's output for each method. Pass a copy of X, since a step may overwrite its input."""
    return {name: response_of(model, name, X if name == methods[-1] else copy_of(X), target) for name in methods}
