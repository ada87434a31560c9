"""Estimators, splitters and search spaces in words: what was tuned, how, and what was chosen."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from .._estimators import SEARCH_SPACES, is_at_default, is_estimator, is_skipped, stops_early
from .._scoring.predictions import Predictions, Tuning
from .._validation import is_integer, is_number
from .format import join_words
from .wording import describe_params, describe_value

_MOST_VALUES_LISTED = 8
_UNREPORTED = ("random_state", "n_jobs", "verbose", "verbosity", "copy", "memory", "cv", "scoring", "refit", "missing")
_RULES = {
    "best": "the best by {}",
    "one_se": "the first within one standard error of the best by {}",
    "callable": "the one that a given rule chose",
}


def tuning_sentences(name: str, predictions: Predictions, with_choices: bool = True) -> list[str]:
    log = predictions.described().log
    if log is None:
        seeds, what = len(predictions.design.seeds), "predictions" if predictions.target.has_truth else "items' scores"
        return [f"{name} was fitted elsewhere{f', with {seeds} seeds' * bool(seeds)}; only its {what} were analysed."]
    sentences = []
    for family, steps in (log.models or {}).items():
        is_named_by_class = re.search(rf"(^|then ){re.escape(family or name)}( \(|,|$)", steps)
        if steps not in ("", family or name):
            verb = "consisted of" if ", " in steps.partition(" (")[0] or ", then " in steps else "was"
            sentences.append(f"{'The model' if is_named_by_class else family or name} {verb} {steps}.")
    if log.tuning is not None and (any(log.tuning.params) or not (log.calibration or log.threshold_aim)):
        sentences.append(_search_sentence(name, log.tuning, log.families))
    elif any(log.best_params):
        searched = join_words(dict.fromkeys(parameter for params in log.best_params for parameter in params))
        sentences.append(f"{name} ran its own search inside each training set, over {searched}.")
    else:
        sentences.append(f"{name} was given no parameter grid.")  # it may still tune itself, as RidgeCV does
    if log.tuning is not None and log.calibration:
        sentences.append(
            f"Its probabilities were calibrated by {log.calibration} regression on its pooled validation predictions "
            f"from {log.tuning.inner}."
        )
    if log.tuning is not None and log.threshold_aim:
        sentences.append(
            f"Its decision threshold was set inside each training set, on the pooled validation predictions from "
            f"{log.tuning.inner}, to {log.threshold_aim}."
        )
    if with_choices:
        sentences += choices(predictions)
    if log.is_approximate:
        kinds = join_words(dict.fromkeys(row[1] for row in log.shortcuts if row[2]))
        sentences.append(
            f"The tuning of {name} used approximate fits ({kinds}); every model that was tested or returned was an "
            "ordinary fit."
        )
    if log.are_fits_weighted:
        sentences.append(f"{name} was fitted with sample weights.")
    if log.has_frozen_part:
        sentences.append(f"A part of {name} was fitted beforehand, and not refitted inside the splits.")
    if log.splits_without_groups:
        sentences.append(f"The cross-validation inside {name} did not keep groups together.")
    if log.has_failed_candidates:
        sentences.append(f"Some settings of {name} failed, and were not chosen where they did.")
    return sentences


def _space(settings: Sequence[Mapping[str, Any]], tuning: Tuning, family: str = "") -> str:
    values: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in (item for params in settings for item in params.items()):
        values[name][repr(value)] = value
    words = []
    for name, own in values.items():
        drawn = (tuning.distributions or {}).get(f"{family} {name}".lstrip())
        words.append(f"{name} ({listed(own.values())}{f'; sampled as {drawn}' if drawn else ''})")
    return join_words(words, most=100)


def _family_space(family: str, tuning: Tuning) -> str:
    own = [
        {name: value for name, value in p.items() if name != "family"} for p in tuning.params if p["family"] == family
    ]
    return f"{family} with {_space(own, tuning, family)}" if any(own) else family


def _search_sentence(name: str, tuning: Tuning, families: Sequence[str]) -> str:
    space = _space(tuning.params, tuning)
    if families:
        space = f"the families ({'; '.join(_family_space(family, tuning) for family in families)})"
    if len(tuning.params) == 1:
        untrained = "" if tuning.merge_validation else ", and trained without the validation rows"
        return f"{name} was run with one setting{f' of {space}' if space else ''}{untrained}."
    kind = "randomly sampled settings" if tuning.is_sampled else "settings"
    settings = f"{len(tuning.params)} {kind} of {space or 'its parameters'}"
    tested = "was refitted on that whole training set" if tuning.merge_validation else "was tested without a refit"
    return (
        f"For {name}, {settings} were compared inside each training set on {tuning.inner}; "
        f"{_RULES[tuning.selection].format(tuning.title)} {tested}."
    )


def choices(predictions: Predictions) -> Iterator[str]:
    log, n_splits = predictions.described().log, len(predictions.splits)
    if log is None:
        yield from (f"Threshold: {spread_in_words(own)}." for own in predictions.thresholds_by_scale().values())
        return
    if log.families and n_splits > 1:
        wins = Counter(params["family"] for params in log.best_params)
        counts = ", ".join(f"{name} {wins[name]}" for name in sorted(log.families, key=lambda name: -wins[name]))
        yield f"Splits won by each family, of {n_splits}: {counts}."
    if any(len(params) > (1 if log.families and n_splits > 1 else 0) for params in log.best_params):
        choice, times = Counter(map(describe_params, log.best_params)).most_common(1)[0]
        often = f" most often ({times} of {n_splits} splits)" if n_splits > 1 else ""
        yield f"Chosen{often}: {choice}."
    if iterations := [count for count in log.stopped_at if count is not None]:
        yield f"Iterations kept by early stopping: {spread_in_words(iterations)}."
    for scale, thresholds in predictions.thresholds_by_scale().items():
        yield f"Threshold{scale} to {log.threshold_aim}: {spread_in_words(thresholds)}."
    yield from final_choice(predictions)


def final_choice(predictions: Predictions) -> list[str]:
    """Return a line on the model that ships, if anything was chosen for it."""
    log = predictions.described().log
    chosen = dict(log.final_params or {}) if log else {}
    chosen |= {"threshold": log.final_threshold} if log and log.final_threshold is not None else {}
    return [f"The final model, tuned on all rows, has {describe_params(chosen)}."] if chosen else []


def spread_in_words(values: Any) -> str:
    low, middle, high = np.nanquantile(values, [0, 0.5, 1])
    return f"{low:.4g}" if low == high else f"median {middle:.4g}, from {low:.4g} to {high:.4g}"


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
        branches = [inside(*one) for one in estimator.transformer_list if one[1] != "drop"]
        return f"a union of features [{'; '.join(branches)}]"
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
    is_plain = isinstance(value, str | Real | tuple) or hasattr(value, "__name__")
    is_short = (is_plain or (isinstance(value, dict) and len(value) < 6)) and len(describe_value(value)) < 60
    return bool(is_short and value == value and not is_at_default(estimator, name, value))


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
    values = getattr(values, "choices", values)
    values = list(values) if isinstance(values, Iterable) else [values]
    if len(values) <= _MOST_VALUES_LISTED:
        return ", ".join(map(describe_value, values))
    if not all(map(is_number, values)):
        return f"{len(values)} values"
    return f"{len(values)} values from {describe_value(min(values))} to {describe_value(max(values))}"
