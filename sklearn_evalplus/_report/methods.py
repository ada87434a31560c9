"""The sentences of a methods paragraph. Each must be true of every run that it is written for."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._format.numbers import format_level, join_words
from .._inference.pairs import PairResult
from .._scoring.aggregation import AGGREGATION_NAMES
from .._store.predictions import Predictions, Tuning
from .._store.scores import Scores
from .._validation import is_number
from ..stats._adjust import CORRECTIONS
from .wording import describe_value, has_adjusted_bounds, interval_names, scheme

_JACKKNIFE = "The influence variance is the jackknife variance over the test rows, summed within any groups."
_INFLUENCE_VARIANCE = (
    "The influence variance is the jackknife variance over the tested rows, summed within any groups, with an "
    "allowance for the overlap of training sets that rests on simulation."
)
_GUARDED_VARIANCE = (
    "The guarded variance is Nadeau and Bengio's (2003) corrected variance with the factor of a single repeat, a "
    "conservative variant that rests on simulation."
)
_MOST_VALUES_LISTED = 8


def data_sentence(predictions: Predictions) -> str:
    groups = predictions.target.groups
    return f"The data had {len(predictions.target.y)} rows{'' if groups is None else f' in {groups.max() + 1} groups'}."


def splits_in_words(predictions: Predictions) -> str:
    """What follows "Performance was estimated"."""
    design, target = predictions.design, predictions.target
    repeats = f" repeated {design.n_repeats} times" if design.n_repeats > 1 else ""
    text = {
        "holdout": f"on a held-out test set of {design.n_test:.0f} rows",
        "kfold": f"by {design.n_folds}-fold cross-validation{repeats}",
        "leave_one_out": "by leave-one-out cross-validation",
    }.get(design.kind, f"on {scheme(design)}")
    if design.is_stratified:
        text += ", stratified by " + ("class" if target.is_classification else "the target")
    if target.groups is not None:
        text += ", with all rows of a group kept on one side of every test and validation split"
    return f"{text}. The splits came from {design.source}."


def tuning_sentences(name: str, predictions: Predictions) -> list[str]:
    log = predictions.described().log
    if log is None:
        return []
    if log.tuning is not None:
        sentences = [_search_sentence(name, log.tuning)]
    elif predictions.is_tuned:
        sentences = [f"{name} ran its own search inside each training set."]
    else:
        sentences = [f"{name} was given no parameter grid."]  # it may still tune itself, as RidgeCV does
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


def _search_sentence(name: str, tuning: Tuning) -> str:
    space = join_words(
        (f"{parameter} ({_listed(tuning.values_of(parameter))})" for parameter in tuning.names), most=100
    )
    if len(tuning.params) == 1:
        untrained = "" if tuning.merge_validation else ", and trained without the validation rows"
        return f"{name} was run with one setting{f' of {space}' if space else ''}{untrained}."
    kind = "randomly sampled settings" if tuning.is_sampled else "settings"
    settings = f"{len(tuning.params)} {kind} of {space or 'its parameters'}"
    rule = "the best" if tuning.selection == "best" else "the first within one standard error of the best"
    tested = "was refitted on that whole training set" if tuning.merge_validation else "was tested without a refit"
    return (
        f"For {name}, {settings} were compared inside each training set on {tuning.inner}; {rule} by {tuning.title} "
        f"{tested}."
    )


def _listed(values: list[Any]) -> str:
    if len(values) <= _MOST_VALUES_LISTED:
        return ", ".join(map(describe_value, values))
    if not all(map(is_number, values)):
        return f"{len(values)} values"
    return f"{len(values)} values from {describe_value(min(values))} to {describe_value(max(values))}"


def _metric_in_words(scores: Scores) -> str:
    metric, predictions = scores.metric, scores.predictions
    kind = scores.aggregation.kind
    shown = {
        key: value for key, value in metric.options.items() if key not in ("positive", "ranks") and value != "binary"
    }
    if metric.options.get("unusual"):
        details = [metric.description]
    else:
        details = [f"{key}={describe_value(value)}" for key, value in shown.items()]
    if metric.positive is not None:
        details.insert(0, f"positive class {predictions.target.classes[metric.positive]}")
    if metric.weights is not None:
        details.append("with sample weights")
    if len(predictions.splits) > 1:
        details.append("pooled over each repeat" if kind == "pooled" else AGGREGATION_NAMES[kind])
    return f"{metric.title} ({', '.join(details)})" if details else metric.title


def scores_sentences(scores: Sequence[Scores], level: float) -> str:
    target, intervals = scores[0].predictions.target, interval_names(scores)
    metrics = join_words(map(_metric_in_words, scores), most=100)
    sentences = [f"We report {metrics} with {format_level(level)} confidence intervals ({intervals})."]
    if "bootstrap" in intervals:
        rows = "rows within classes" if target.n_classes else "rows"
        units = rows if target.groups is None else "whole groups"
        sentences.append(f"The bootstrap resampled {units} of the test set.")
    if "influence" in intervals:
        sentences.append(_JACKKNIFE if scores[0].predictions.design.kind == "holdout" else _INFLUENCE_VARIANCE)
    if "guarded" in intervals:
        sentences.append(_GUARDED_VARIANCE)
    return " ".join(sentences)


def adjustment_sentence(correction: str | None, pairs: Sequence[PairResult], baseline: str | None) -> str:
    n_pairs = len(pairs)
    if n_pairs == 1:
        return ""
    family = f"the {n_pairs} " + (f"comparisons with {baseline}" if baseline else "pairwise comparisons")
    if correction is None:
        return f"P-values were not adjusted for {family}."
    what = "P-values and intervals" if has_adjusted_bounds(pairs) else "P-values, but not intervals,"
    return f"{what} were adjusted for {family} by the {CORRECTIONS[correction]} method."


def versions_sentence(versions: Sequence[Mapping[str, str]]) -> str:
    used = [f"{name} {'/'.join(dict.fromkeys(one[name] for one in versions))}" for name in versions[0]]
    return f"The analysis used {join_words(used)}."
