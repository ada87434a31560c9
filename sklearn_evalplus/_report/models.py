"""Estimators, splitters and search spaces in words, for a methods text."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from .._estimators import SEARCH_SPACES, is_at_default, is_estimator, is_skipped, stops_early
from .._format.numbers import join_words
from .._validation import is_integer, is_number
from .wording import describe_value

_MOST_VALUES_LISTED = 8
_UNREPORTED = ("random_state", "n_jobs", "verbose", "verbosity", "copy", "memory", "cv", "scoring", "refit", "missing")


def steps_in_words(estimator: Any, tuned: Collection[str] = (), remark: str = "") -> str:
    """Return every step with its settings. ``tuned`` are the paths of the parameters that a search sets, and
    ``remark`` is on the last step."""

    def inside(name: str, step: Any, remark: str = "") -> str:
        own = [path.removeprefix(f"{name}__") for path in tuned if path.startswith(f"{name}__")]
        return steps_in_words(step, own, remark)

    if isinstance(estimator, str):
        return {"passthrough": "no change"}.get(estimator, estimator)
    if isinstance(estimator, Pipeline):
        steps, last = [one for one in estimator.steps if not is_skipped(one[1])], estimator.steps[-1][0]
        return ", then ".join(inside(name, step, remark * (name == last)) for name, step in steps)
    if isinstance(estimator, ColumnTransformer):
        branches = [
            f"{inside(name, step)} for {_columns(own)}" for name, step, own in estimator.transformers if step != "drop"
        ]
        branches += [f"{inside('remainder', estimator.remainder)} for the rest"] * (estimator.remainder != "drop")
        return f"a transformation by column [{'; '.join(branches)}]"
    if isinstance(estimator, FeatureUnion):
        return (
            f"a union of features [{'; '.join(inside(*one) for one in estimator.transformer_list if one[1] != 'drop')}]"
        )
    if stops_early(estimator):
        size, (patience, _) = estimator.validation_size, estimator._limits()
        rows = f"{size} training rows" if is_integer(size) else f"{100 * size:g}% of the training rows"
        rows = rows if estimator.shuffle else f"the last {rows}"
        return inside("estimator", estimator.estimator, f"stopped early on {rows}, with a patience of {patience}")
    settings, inner = [remark] if remark else [], []
    for name, value in estimator.get_params(deep=False).items() if is_estimator(estimator) else ():
        if is_estimator(value):
            inner.append(inside(name, value))
        elif name == "estimators" and isinstance(value, list):
            inner += [inside(*member) for member in value if is_estimator(member[1])]
        elif name in SEARCH_SPACES and isinstance(value, Mapping):
            settings += [f"{key} {distribution_in_words(own) or listed(own)}" for key, own in value.items()]
        elif name not in (*tuned, *_UNREPORTED) and _is_chosen(estimator, name, value):
            settings.append(f"{name} {describe_value(value)}")
    around = f" around ({'; '.join(inner)})" if inner else ""
    return type(estimator).__name__ + (f" ({', '.join(settings)})" if settings else "") + around


def _is_chosen(estimator: Any, name: str, value: Any) -> bool:
    is_short = (
        isinstance(value, str | Real | tuple)
        or hasattr(value, "__name__")
        or (isinstance(value, dict) and len(value) < 6)
    )
    return bool(
        is_short and value == value and not is_at_default(estimator, name, value) and len(describe_value(value)) < 60
    )


def _columns(columns: Any) -> str:
    if isinstance(columns, str):
        return columns
    if isinstance(columns, slice) or callable(columns) or np.asarray(columns).dtype == bool:
        return "some columns"
    names = np.ravel(columns).tolist()
    return f"column{'s' * (len(names) > 1)} {join_words(names)}"


def distribution_in_words(values: Any) -> str:
    """Return a distribution of SciPy's or Optuna's in words, or "" for anything else."""
    if hasattr(values, "low") and hasattr(values, "high"):
        return f"{'log-' * bool(getattr(values, 'log', False))}uniform from {values.low:g} to {values.high:g}"
    if not hasattr(values, "rvs"):
        return ""
    if not hasattr(values, "dist"):
        return f"drawn by {type(values).__name__}"
    names = {
        "loguniform": "log-uniform",
        "reciprocal": "log-uniform",
        "randint": "uniform whole numbers",
        "norm": "normal",
        "expon": "exponential",
    }
    name, (low, high) = names.get(values.dist.name, values.dist.name), values.support()
    if "uniform" in name:
        return f"{name} from {low:g} to {high:g}"
    return f"{name} with a mean of {values.mean():.4g} and a standard deviation of {values.std():.4g}"


def listed(values: Any) -> str:
    values = (
        list(getattr(values, "choices", values))
        if isinstance(getattr(values, "choices", values), Iterable)
        else [values]
    )
    if len(values) <= _MOST_VALUES_LISTED:
        return ", ".join(map(describe_value, values))
    if not all(map(is_number, values)):
        return f"{len(values)} values"
    return f"{len(values)} values from {describe_value(min(values))} to {describe_value(max(values))}"
