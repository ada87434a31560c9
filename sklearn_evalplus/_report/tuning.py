"""What was tuned, how, and what was chosen."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._format.numbers import join_words
from .._store.predictions import Predictions, Tuning
from .models import listed
from .wording import describe_params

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


def spread_in_words(values: Any) -> str:
    low, middle, high = np.nanquantile(values, [0, 0.5, 1])
    return f"{low:.4g}" if low == high else f"median {middle:.4g}, from {low:.4g} to {high:.4g}"
