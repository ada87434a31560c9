"""Asking a model for a response. Beside its own methods there are those of survival, named "method@argument"."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .._estimators import last_step, members_of, predictors_in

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


def ask(model: Any, method: str, X: Any, **options: Any) -> Any:
    if "@" not in method:
        return getattr(model, method)(X, **options)
    if hasattr(model, "best_estimator_"):
        return ask(model.best_estimator_, method, X)
    if isinstance(model, Pipeline):
        return ask(model[-1], method, model[:-1].transform(X) if len(model) > 1 else X)
    if (horizon := horizon_of(method)) is None:
        return np.asarray(model.predict(X), dtype=float) * (-1 if _predicts_times(model) else 1)
    return 1 - _survival_at(horizon, model, X)


def _survival_at(horizon: float, model: Any, X: Any) -> Any:
    """Read curves that are functions, a table of times by rows, or an array of rows by the model's times."""
    curves, n_rows = model.predict_survival_function(X), len(X) if isinstance(X, list) else X.shape[0]
    if np.shape(curves) == (n_rows,) and all(map(callable, curves)):
        _check_follow_up(horizon, min(getattr(curve, "domain", (0, horizon))[1] for curve in curves))
        return np.array([float(curve(horizon)) for curve in curves])
    times, table = getattr(model, "unique_times_", ()), np.asarray(curves)
    if hasattr(curves, "iloc"):
        times, table = curves.index, table.T
    is_table = table.shape == (n_rows, len(times)) and table.dtype.kind == "f" and np.asarray(times).dtype.kind in "iuf"
    if not is_table or (np.diff(times) <= 0).any() or (np.diff(table) > 1e-6).any():
        raise ValueError(
            "predict_survival_function must give a function for each row, a pandas table with the times as its index "
            "and a column for each row, or an array of rows by the model's unique_times_."
        )
    _check_follow_up(horizon, np.max(times))
    n_passed = np.searchsorted(times, horizon, side="right")
    return table[:, n_passed - 1] if n_passed else np.ones(n_rows)


def _check_follow_up(horizon: float, end: float) -> None:
    if horizon > end:
        raise ValueError(
            f"The horizon {horizon:g} lies beyond the model's follow-up: its survival curves end at {end:g}. Use an "
            "earlier one."
        )


def _predicts_times(model: Any) -> bool:
    """Read scikit-survival's mark on its models of time, also through wrappers."""
    model = last_step(model)
    if hasattr(model, "_predict_risk_score"):
        return not model._predict_risk_score
    names = ("best_estimator_", "final_estimator_", "estimator_")
    wrapped = [getattr(model, name) for name in names if hasattr(model, name)]
    inside = [one for one in wrapped[:1] or members_of(model) if hasattr(one, "predict")]
    return bool(inside) and all(map(_predicts_times, inside))
