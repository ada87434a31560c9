"""The sentences of a methods text. Each must be true of every run that it is written for."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from .._data.arrays import group_by
from .._data.targets import SURVIVAL
from .._inference.intervals import INTERVAL_NAMES, estimate_interval, source_of
from .._inference.pairs import PairResult
from .._inference.variances.influence import choices_of, has_biased_parts, knows_training, needs_guarding
from .._scoring.catalogue import SPELT_OUT
from .._scoring.predictions import Predictions
from .._scoring.scores import Scores
from ..stats._types import CORRECTIONS
from .format import PARAGRAPH, format_level, join_words
from .tuning import tuning_sentences
from .wording import describe_value, has_adjusted_bounds, leaves_rows_unused, scheme, tested_parts, tested_span

_MOST_CLASSES_LISTED = 8
_JACKKNIFE = "The influence variance is the jackknife variance over the test rows, summed within any groups."
_COSINES = (
    "The rows' jackknife influences were summed by period, and their variance was taken from the first cosine "
    "coefficients (Lazarus, Lewis, Stock and Watson, 2018). It describes the tested periods."
)
_BETWEEN_WINDOWS = " No interval of a score is narrower than that from the spread between the windows."
_INFLUENCE_VARIANCE = (
    "The influence variance starts from the jackknife variance over the tested rows, summed within any groups, which "
    "is the cross-validation variance of Bayle, Bayle, Janson and Mackey (2020)"
)
_ENLARGED = {
    True: "adding the jackknife variance of the folds' models' scores on all rows, and by a factor of 1.25",
    False: "adding, for classes, the variance from the level of the models' log-odds, and by a factor of 2",
}
_BY_CHOICE = (
    " Where the folds chose different parameters, their scores were compared only within each choice, provided that "
    "this lowered the variance, and to no less than twice that of the rows and of the level of any log-odds."
)
_FOR_SMALL_PARTS = "The variance of {} also allows for the gap between the mean over the parts and their joint score."
_SEEDS_VARIANCE = (
    "Scores are means over the training seeds. Their variance is Obuchowski and Rockette's (1995), with seeds and test "
    "rows both random, and the critical value is Cochran and Cox's weighted one."
)
_ON_FOLDS = " To allow for the overlap of training sets, the rows' term was about doubled."

_GUARDED_VARIANCE = (
    "The guarded variance is Nadeau and Bengio's (2003) corrected variance with the factor of a single repeat, "
    "widened for chance in any class shares: a conservative variant that rests on simulation."
)


def data_sentence(predictions: Predictions) -> str:
    rows, target = predictions.described_rows, predictions.target
    subject = "The data" if predictions.subgroup is None else f"The subgroup {predictions.subgroup}"
    text = f"{subject} had {len(rows)} {predictions.row_word}"
    if predictions.combined_by:
        sources = {"vote": "majority of the labels", "mean": "mean of the outputs"}
        source = " and the ".join(sources[one] for one in predictions.combined_by.split(" and "))
        text += f", for each of which one prediction was made from the {source} for its rows"
    if target.groups is not None:
        n_groups = len(np.unique(target.groups[rows]))
        text += f" ({n_groups} without their copies)" if target.groups_are_copies else f" in {n_groups} groups"
    if target.kind == SURVIVAL:
        n_events = target.y["event"][rows].sum()
        text += f", of which {n_events} {predictions.row_word} had an event and the rest were censored"
    elif 0 < target.n_classes <= _MOST_CLASSES_LISTED:
        counts = zip(target.class_counts(rows), target.classes, strict=True)
        text += ": " + join_words(f"{count} {predictions.row_word} of class {label}" for count, label in counts)
    n_unlabelled = (~target.is_labelled).sum()
    return f"{text}." + f" Another {n_unlabelled} were unlabelled, and served only for training." * bool(n_unlabelled)


def splits_in_words(predictions: Predictions) -> str:
    """Return the words on the splits that follow "Performance was estimated"."""
    design, target = predictions.design, predictions.target
    repeats = f" repeated {design.n_repeats} times" if design.n_repeats > 1 and not design.seeds else ""
    text = {
        "holdout": f"on a {'held-out ' if predictions.log else ''}test set "
        f"of {design.n_test:.0f} {predictions.row_word}",
        "kfold": f"by {design.n_folds}-fold cross-validation{repeats}",
        "leave_one_out": "by leave-one-out cross-validation",
    }.get(design.kind, f"on {scheme(design)}")
    if predictions.subgroup is not None:
        text = f"on its {predictions.row_word} in {tested_parts(design)} of the whole evaluation, without refitting"
    if design.is_ordered:
        text += f", {tested_span(predictions)}" + ", with all tuning on earlier periods" * (predictions.log is not None)
    if leaves_rows_unused(predictions):
        text += f", training on {design.n_train:.0f} {predictions.row_word} on average"
    if predictions.log is None:
        if target.groups is not None:
            text += ", with groups as the independent units"
        return f"{text}."
    if design.is_stratified:
        text += f", stratified by {target.kind.stratified_by or 'the target'}"
    if target.groups is not None or predictions.combined_by:
        together = "copies of a row" if target.groups_are_copies else "rows of a group"
        text += f", with all {together} kept on one side of every test and validation split"
    return f"{text}. The splits came from {design.source}."


def _metric_in_words(scores: Scores) -> str:
    metric, predictions = scores.metric, scores.predictions
    shown = {key: value for key, value in metric.options.items() if key != "positive" and value != "binary"}
    if metric.traits.is_unusual:
        details = re.findall(r"(?<=, )(?!response_method|greater_is_better)(\w+=.*?)(?=, \w+=|\)$)", metric.description)
    else:
        details = [f"{key}={describe_value(value)}" for key, value in shown.items()]
    if metric.positive is not None:
        details.insert(0, f"positive class {predictions.target.classes[metric.positive]}")
    if metric.sample_weight is not None:
        details.append("with sample weights")
    if len(predictions.splits_of_one_seed) > 1:
        details.append(scores.aggregation.words)
    if metric.title in SPELT_OUT and metric.function:
        return f"{SPELT_OUT[metric.title]} ({'; '.join(filter(None, [metric.title, ', '.join(details)]))})"
    return f"{metric.title} ({', '.join(details)})" if details else metric.title


def _interval_names(scores: Sequence[Scores]) -> str:
    """Return the kinds of interval in words, with their metrics if they differ. Scores may share a metric."""
    by_title: dict[str, dict[str, None]] = {}
    found = [(one.metric.title, estimate_interval(one)[0].method) for one in scores if not math.isnan(one.estimate)]
    for title, method in found:
        by_title.setdefault(title, {})[INTERVAL_NAMES[method]] = None
    methods = {title: ", or ".join(names) for title, names in by_title.items()}
    if len(set(methods.values())) == 1:
        return next(iter(methods.values()))
    alike = group_by(methods, methods.get)
    return "; ".join(f"{methods[titles[0]]} for {join_words(titles, most=100)}" for titles in alike) or "none"


def scores_sentences(scores: Sequence[Scores], level: float, others: Sequence[Scores] = ()) -> str:
    """Return the sentences on one estimator's metrics, which hold for those of the ``others`` too."""
    target, design = scores[0].predictions.target, scores[0].predictions.design
    is_one_part = design.n_splits == design.n_repeats  # a holdout, or a subgroup that no repeat divides
    metrics = join_words(map(_metric_in_words, scores), most=100)
    kinds = _interval_names([*scores, *others])
    sentences = [PARAGRAPH, f"We report {metrics} with {format_level(level)} confidence intervals ({kinds})."]
    sources = {
        one: source_of(estimate_interval(one)[0].method) for one in (*scores, *others) if not math.isnan(one.estimate)
    }
    if "bootstrap" in sources.values():
        rows = "rows within classes, and chance in the class shares was added" if target.n_classes else "rows"
        sentences.append(f"The bootstrap resampled {'whole groups' if scores[0].rows.is_grouped else rows}.")
    if by_influence := [one for one in sources if sources[one] == "influence"]:
        if design.is_ordered:
            sentences.append(_COSINES + _BETWEEN_WINDOWS * (not is_one_part and not scores[0].predictions.subgroup))
        else:
            sentences.append(_JACKKNIFE if is_one_part else _influence_sentences(by_influence))
        if small := [one.metric.title for one in by_influence if has_biased_parts(one)]:
            sentences.append(_FOR_SMALL_PARTS.format(join_words(dict.fromkeys(small))))
        if guarded := [one.metric.title for one in by_influence if needs_guarding(one)]:
            sentences.append(f"For {join_words(dict.fromkeys(guarded))}, it was at least the guarded variance.")
        if by_scorer := [one.metric.title for one in by_influence if one.metric.formula is None]:
            titles = join_words(dict.fromkeys(by_scorer))
            sentences.append(f"For {titles}, rows were repeated under a balanced design instead of left out.")
    if any(one.metric.horizon for one in scores):
        sentences.append(
            "At a horizon, rows were weighted by the inverse of the Kaplan-Meier probability of remaining uncensored, "
            "and the variance allows for the estimation of those weights."
        )
    if "seeds" in sources.values():
        sentences.append(_SEEDS_VARIANCE + _ON_FOLDS * (not is_one_part and not design.is_ordered))
    if "guarded" in sources.values() or any(map(needs_guarding, by_influence)):
        sentences.append(_GUARDED_VARIANCE)
    return " ".join(sentences)


def _influence_sentences(scores: Sequence[Scores]) -> str:
    has_auc = any(one.metric.function == "roc_auc_score" for one in scores)
    for_auc = ", and for ROC AUC that of LeDell, Petersen and van der Laan (2015)" * has_auc
    ways = dict.fromkeys(_ENLARGED[knows_training(one)] for one in scores)
    joined = "; or, where those scores are not known, by ".join(sorted(ways, key=lambda way: "log-odds" in way))
    by_choice = _BY_CHOICE * any(knows_training(one) and choices_of(one).any() for one in scores)
    return (
        f"{_INFLUENCE_VARIANCE}{for_auc}. To allow for the overlap of training sets it was enlarged by {joined}."
        f"{by_choice} That enlargement rests on simulation."
    )


def adjustment_sentence(correction: str | None, pairs: Sequence[PairResult], baseline: str | None) -> str:
    n_pairs = len(pairs)
    if n_pairs == 1:
        return ""
    tests = f"the {n_pairs} " + (f"comparisons with {baseline}" if baseline else "pairwise comparisons")
    if correction is None:
        return f"P-values were not adjusted for {tests}."
    what = "P-values and intervals" if has_adjusted_bounds(pairs) else "P-values, but not intervals,"
    return f"{what} were adjusted for {tests} by the {CORRECTIONS[correction]} method."


def versions_sentence(versions: Sequence[Mapping[str, str]]) -> str:
    used = [f"{name} {'/'.join(dict.fromkeys(one[name] for one in versions))}" for name in versions[0]]
    return f"{PARAGRAPH}The analysis used {join_words(used)}."


def procedure_sentences(predictions: Predictions, with_choices: bool = True) -> list[str]:
    return [
        data_sentence(predictions),
        f"Performance was estimated {splits_in_words(predictions)}",
        *tuning_sentences(predictions.estimator, predictions, with_choices),
    ]


def resampling_sentences(predictions: Predictions) -> tuple[str, ...]:
    """Return the sentences on the data, the tuning and the versions, for an analysis that words its splits itself."""
    tuning = tuning_sentences(predictions.estimator, predictions, with_choices=False)
    return data_sentence(predictions), *tuning, versions_sentence([predictions.versions])
