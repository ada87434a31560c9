"""Asking a model for a response. Beside its own methods there are those of survival, named "method@argument"."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ._estimators import last_step, predictors_in

RISK_SCORE = "predict@risk"  # higher for an earlier event, also if the model predicts times
_RISK_BY = "predict_survival_function@"
_WITHOUT_CURVES = {"fit_baseline_model": False, "low_memory": True}  # scikit-survival's method then only raises


def risk_by(horizon: float) -> str:
    """Return the name of the response that is the probability of an event by this time."""
    return f"{_RISK_BY}{float(horizon)!r}"


def horizon_of(method: str) -> float | None:
    return float(method.removeprefix(_RISK_BY)) if method.startswith(_RISK_BY) else None


def own_method(method: str) -> str:
    return method.partition("@")[0]


def has_response(model: Any, method: str) -> bool:
    if "@" not in method:
        return hasattr(model, method)
    return hasattr(_learner_of(model), own_method(method)) and not _settings_for(model, method)


def _settings_for(model: Any, method: str) -> list[str]:
    """Return the settings, as a user writes them, that the model's method needs to give this response."""
    settings = _WITHOUT_CURVES.items() if horizon_of(method) else ()
    return [f"{name}={not value}" for name, value in settings if getattr(_learner_of(model), name, None) == value]


def no_response_message(metric_name: str, methods: Sequence[str], model: Any, name: str) -> str:
    """Return the message for a metric that needs one of these responses from a model that has none."""
    remedy = "".join(f"Set {setting}, or use" for setting in _settings_for(model, methods[0])) or "Use"
    needed = " or ".join(map(own_method, methods))
    return f"The metric {metric_name!r} needs {needed}, which {name} lacks. {remedy} another metric"


def _learner_of(model: Any) -> Any:
    return [*predictors_in(getattr(model, "best_estimator_", model))][-1]


def ask(model: Any, method: str, X: Any) -> Any:
    if "@" not in method:
        return getattr(model, method)(X)
    if hasattr(model, "best_estimator_"):
        return ask(model.best_estimator_, method, X)
    if isinstance(model, Pipeline):
        return ask(model[-1], method, model[:-1].transform(X) if len(model) > 1 else X)
    if (horizon := horizon_of(method)) is None:
        return np.asarray(model.predict(X), dtype=float) * (-1 if _predicts_times(model) else 1)
    # A curve ends at the last time of its training rows, and stays level from there.
    curves = model.predict_survival_function(X)
    return 1 - np.array([float(curve(min(horizon, getattr(curve, "domain", (0, horizon))[1]))) for curve in curves])


def _predicts_times(model: Any) -> bool:
    """Read scikit-survival's mark on its models of time, also through a wrapper."""
    model = last_step(getattr(model, "best_estimator_", model))
    if hasattr(model, "estimator_") and not hasattr(model, "_predict_risk_score"):
        return _predicts_times(model.estimator_)
    return not getattr(model, "_predict_risk_score", True)
