"""What a careful reviewer would say of an evaluation. An ordinary, sound one gets no note."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from .._data.arrays import Responses, group_by
from .._data.targets import SURVIVAL, VALUES
from .._report.format import format_estimate, join_words
from .._scoring.aggregation import why_no_mean
from .._scoring.metric import Metric
from .._scoring.predictions import FitLog, Note, Predictions, Tuning
from .._scoring.risks import Recalibration
from .._scoring.rows import TestRows, take_responses
from .._scoring.scores import Scores
from .._validation import is_integer, is_number, quietly
from ..metrics._counts import divide
from ..metrics._survival import Censoring
from .defaults import default_test
from .estimate import independent_units, units_by_class
from .intervals import estimate_interval
from .pairs import run_test
from .variances.influence import has_influence, influence_of
from .variances.splits import share_slopes

_IMBALANCE = 3  # the largest class over the smallest
_FEW_TEST_UNITS = 10
_NEARLY_ALL = 0.85
_FEW_HELD_OUT_UNITS = 30  # of a regression, whose losses are skewed
_OVERFITTING_GAP = 0.2  # of a bounded score; a loss must double
_UNLIKE_FOLDS = 3  # times the variance between folds that their rows explain

_APPROXIMATE_DESIGNS = {
    "leave_one_out": "Intervals and tests are approximate for leave-one-out. Repeated 5-fold is better founded.",
    "bootstrap": "Intervals and tests were not derived for bootstrap splits. Repeated 5-fold is better founded.",
}
_MOSTLY = 0.7
_COUNT_FEATURES = ("k", "n_components", "n_features_to_select", "max_features")
_FRACTIONS = ("ratio", "subsample", "max_features", "max_samples", "max_df", "fraction", "shrinkage")
_LEAST_INTEGERS = {"min_samples_split": 2, "max_leaf_nodes": 2, "C": 0, "alpha": 0, "gamma": 0}


def review(predictions: Predictions, scores: Sequence[Scores], main: Scores) -> tuple[Note, ...]:
    notes = [*predictions.notes]
    if main.rows.design.kind in _APPROXIMATE_DESIGNS:
        notes.append(Note("approximate_inference", _APPROXIMATE_DESIGNS[main.rows.design.kind]))
    notes += [*_hidden_class_shares(scores), *_certain_probabilities(scores)]
    by_metric = ((one.metric.title, (*_on_aggregation(one), estimate_interval(one)[1])) for one in scores)
    notes += _merged((title, note) for title, own in by_metric for note in own if note)
    if predictions.target.n_classes:
        notes += [
            *_on_predicted_labels(predictions, scores, main.own_rows),
            *_on_classes(predictions, main),
            *_other_positive_class(predictions, scores),
            *_extreme_threshold(predictions, main.own_rows),
            *_untested_classes(predictions, scores),
        ]
    else:
        notes += _few_units(predictions, main)
    notes += [
        *_no_better_than_constant(main),
        *_overfitting(main),
        *_maximised_loss(main.metric),
        *_folds_like_sites(main),
    ]
    if predictions.log:
        notes += (Note("grid_edge", message) for message in grid_edges(predictions.log))
    return tuple(dict.fromkeys(notes))


def _merged(notes: Iterable[tuple[str, Note]]) -> Iterator[Note]:
    """Yield one note for those that differ only in the title of their metric."""
    for alike in group_by(notes, lambda one: (one[1].code, one[1].message.replace(one[0], "", 1))):
        (_, first), others = alike[0], [title for title, _ in alike[1:]]
        yield Note(first.code, f"{first.message} The same holds for {join_words(others, 100)}.") if others else first


def _certain_probabilities(scores: Sequence[Scores]) -> Iterator[Note]:
    for inputs in (one.formula_inputs for one in scores if isinstance(one.metric.formula, Recalibration)):
        if inputs and (share := np.isin(inputs[1], (0, 1)).mean()):
            yield Note(
                "certain_probabilities",
                f"{share:.1%} of the probabilities are exactly 0 or 1, and have no logit. For the calibration slope "
                "and intercept they were moved inwards, by at most 0.001. Look at the calibration curve too.",
            )


def _hidden_class_shares(scores: Sequence[Scores]) -> Iterator[Note]:
    design, target = scores[0].predictions.design, scores[0].predictions.target
    if design.is_stratified and design.kind != "holdout" and target.n_classes:
        blind = [one.metric.title for one in scores if one.metric.needs_estimator and not len(share_slopes(one))]
        if blind:
            yield Note(
                "fixed_class_shares",
                f"The scorer of {join_words(blind)} was not tried on rows with other class shares, so its interval "
                "takes those as fixed, and may be too narrow. Run it again, or use make_scorer.",
            )


def _on_aggregation(scores: Scores) -> Iterator[Note]:
    metric = scores.metric
    if scores.mixes_scales and scores.predictions.aggregate == "pooled":
        yield Note(
            "pooled",
            f"{metric.title} is pooled, as was asked for. That mixes the scores of several models, which need not "
            "share a scale, and can be far too low.",
        )
    is_averaged = scores.aggregation.is_mean and max(scores.rows.repeat_sizes) > 1 and not math.isnan(scores.estimate)
    if is_averaged and not metric.traits.is_row_mean and (reason := why_no_mean(metric, scores.rows)):
        remedy = (
            "Its scorer needs the fitted model, so use fewer folds."
            if metric.needs_estimator
            else 'Use aggregate="auto".'
        )
        yield Note("not_pooled", f"The mean of {metric.title} over splits may mislead, because {reason}. {remedy}")


def _folds_like_sites(scores: Scores) -> Iterator[Note]:
    """Yield a note if folds that were not drawn at random differ by far more than chance in their rows explains."""
    predictions, design = scores.predictions, scores.rows.design
    may_be_sites = design.kind == "kfold" and design.n_repeats == 1 and not scores.rows.is_grouped
    if not may_be_sites or (predictions.log and predictions.log.is_shuffled) or not has_influence(scores):
        return
    values, folds = influence_of(scores).values[0][scores.rows.units], scores.rows.part_numbers
    sums, sizes = np.bincount(folds, values), np.bincount(folds)
    by_chance = sizes / sizes.sum() * (values**2).sum()
    excess, df = divide(sums**2, by_chance, 0.0).sum(), len(sums) - 1
    if excess > max(_UNLIKE_FOLDS * df, stats.chi2.isf(0.001, df)):
        yield Note(
            "folds_differ",
            f"{scores.metric.title} differs between the folds by more than chance. If they are sites or periods, the "
            "interval holds for these ones only, and is too narrow for new ones. Pass them as groups, and use "
            "by_site().",
        )


def _on_predicted_labels(predictions: Predictions, scores: Sequence[Scores], rows: TestRows) -> Iterator[Note]:
    labels, given = predictions.target.classes.tolist(), np.unique(rows.responses["predict"])
    are_scores = given.dtype.kind == "f" and (given % 1).any()  # as a ranker predicts
    if are_scores or not any(one.metric.reads_labels for one in scores):
        return
    predicted = set(given.tolist())
    missed, foreign = [label for label in labels if label not in predicted], sorted(predicted - set(labels), key=str)
    if foreign:
        yield Note(
            "unknown_predicted_label",
            f"The model predicts {join_words(map(repr, foreign))}, but y holds only {join_words(map(repr, labels))}, "
            "so those predictions count as wrong. That suits a model that abstains; otherwise encode y as it does.",
        )
    elif missed:
        reads_risks = any(one.metric.methods == ("predict_proba",) and not one.metric.is_ranking for one in scores)
        remedies = "class_weight, resampling or " * (not reads_risks) + "another decision threshold"
        is_dummy = predictions.log and predictions.log.is_dummy
        advice = "" if is_dummy else f" Look at confusion_matrix(), and try {remedies}."
        yield Note("class_never_predicted", f"Class {join_words(map(repr, missed))} is never predicted.{advice}")


def _on_classes(predictions: Predictions, main: Scores) -> Iterator[Note]:
    target, rows = predictions.target, predictions.described_rows
    labels, sizes = target.classes.tolist(), np.bincount(target.codes[rows], main.rows.weight_of[rows])
    if main.metric.is_accuracy and sizes.max() >= _IMBALANCE * sizes.min():
        yield Note(
            "accuracy_on_imbalanced",
            f"Accuracy can hide a missed class when classes are imbalanced: the largest has "
            f'{sizes.max() / sizes.sum():.0%} of the rows. Use scoring="uar".',
        )
    units = units_by_class(main.rows)
    few = [f"{label!r} ({count})" for label, count in zip(labels, units, strict=True) if count < _FEW_TEST_UNITS]
    if few:
        yield Note(
            "few_test_rows",
            f"Very few {predictions.unit_word} of class {join_words(few)} are tested, so "
            f"scores, intervals and tests are unsteady. {_remedy_for_few(predictions)}",
        )


def _other_positive_class(predictions: Predictions, scores: Sequence[Scores]) -> Iterator[Note]:
    code, labels = predictions.threshold_class, predictions.target.classes.tolist()
    titles = [one.metric.title for one in scores if one.metric.positive not in (None, code)]
    if titles and predictions.thresholds is not None:
        yield Note(
            "other_positive_class",
            f"The threshold takes class {labels[code]!r} as positive, but for {join_words(titles)} it is class "
            f"{labels[1 - code]!r}. Give the threshold and the scorers the same pos_label.",
        )


def _extreme_threshold(predictions: Predictions, view: TestRows) -> Iterator[Note]:
    if predictions.thresholds is None or predictions.subgroup is not None:
        return
    rows, responses = view.rows, view.responses
    label = predictions.target.classes[predictions.threshold_class]
    is_flagged, is_positive = responses["predict"] == label, predictions.target.y[rows] == label
    extremes = ("nearly all", is_flagged, ~is_positive), ("almost no", ~is_flagged, is_positive)
    for extreme, is_alike, are_others in extremes:
        if are_others.any() and min(is_alike.mean(), is_alike[are_others].mean()) >= _NEARLY_ALL:
            yield Note(
                "extreme_threshold",
                f"The threshold flags {extreme} rows as class {label.item()!r} ({is_flagged.mean():.0%}), so it hardly "
                'separates the classes. Choose it by a metric of both classes, such as "uar", or ask for less.',
            )


def _remedy_for_few(predictions: Predictions) -> str:
    has_untested_rows = predictions.design.kind == "holdout" and predictions.log and predictions.subgroup is None
    return "Cross-validation tests every row." if has_untested_rows else "Only more data can help."


def _untested_classes(predictions: Predictions, scores: Sequence[Scores]) -> Iterator[Note]:
    titles = [one.metric.title for one in scores if one.metric.is_class_wise]
    untested = predictions.target.classes[units_by_class(scores[0].rows) == 0].tolist()
    if titles and untested:
        yield Note(
            "class_not_tested",
            f"No row of class {join_words(map(repr, untested))} is tested, so {join_words(titles)} can describe only "
            f"the other classes. {_remedy_for_few(predictions)}",
        )


def _few_units(predictions: Predictions, main: Scores) -> Iterator[Note]:
    count, is_holdout = independent_units(main), predictions.design.kind == "holdout"
    unit = predictions.unit_word + " with an event" * (predictions.target.kind == SURVIVAL)
    if count < (_FEW_HELD_OUT_UNITS if is_holdout and not main.metric.is_share else _FEW_TEST_UNITS):
        yield Note(
            "few_test_rows",
            f"Only {count} {unit} are tested, so intervals cover less often than they state. "
            f"{_remedy_for_few(predictions)}",
        )


def _constant_guesses(view: TestRows, metric: Metric) -> Iterator[Responses]:
    target, rows, n = view.target, view.distinct, len(view.distinct)
    if target.n_classes:
        counts = target.class_counts(rows)
        shares = np.broadcast_to(counts / n, (n, target.n_classes))
        margins = np.zeros(n) if target.n_classes == 2 else shares
        for code in {int(counts.argmax()), int(counts.argmin())}:
            yield {"predict": target.classes[np.full(n, code)], "predict_proba": shares, "decision_function": margins}
    elif target.kind == SURVIVAL:
        known = Censoring(target.y[rows], metric.horizon, view.weight_of[rows]) if metric.horizon else None
        yield dict.fromkeys(("predict", *metric.methods), np.full(n, known.mean(known.is_case)[0] if known else 0.0))
    elif target.kind == VALUES and target.y.dtype.kind in "iuf":
        for centre in (np.mean, np.median):
            yield {"predict": np.repeat([centre(target.y[rows], axis=0)], n, axis=0)}


def _is_beyond_a_constant(metric: Metric) -> bool:
    """Return whether a constant guess is no yardstick, as for a recall, which guessing one class maximises."""
    if metric.ratio in ("recall", "specificity") or metric.traits.ideal is not None:
        return True
    is_narrowed = len(metric.options.get("labels", [])) == 1 or metric.traits.may_favour_a_class
    return is_narrowed and metric.traits.averages_recalls


def _no_better_than_constant(scores: Scores) -> Iterator[Note]:
    predictions, metric = scores.predictions, scores.metric
    if not scores.can_replay or _is_beyond_a_constant(metric) or math.isnan(scores.estimate):
        return
    try:
        with quietly():
            score = partial(metric.score, predictions.target, scores.rows.distinct)
            best = score(guess := max(_constant_guesses(scores.rows, metric), key=score))
    except Exception:  # the scorer cannot judge a constant guess
        return
    interval = estimate_interval(scores)[0]
    if math.isinf(interval.low) and scores.estimate > best:  # the note on its tail says enough
        return
    if np.fmin(interval.low, scores.estimate) <= best + 1e-12 * abs(best) and not _beats(scores, guess):
        shown = best * (abs(best) > 1e-12 * metric.traits.is_skill)
        ours, theirs = format_estimate(scores.value), format_estimate(metric.sign * shown)
        advice = "Check the features and the labels, or try another model."
        if scores.estimate > best and independent_units(scores) < _FEW_HELD_OUT_UNITS:
            advice = f"There may just be too few {predictions.unit_word} to show it."
        elif interval.high < best and (metric.is_ranking or metric.horizon):
            case = "an earlier event" if predictions.target.kind == SURVIVAL else "the class that they are of"
            advice = f"It is clearly worse, so the scores may be reversed: they must be higher for {case}."
        yield Note(
            "no_better_than_constant",
            f"{metric.title} ({ours}) is not clearly better than a constant guess ({theirs}). {advice}",
        )


def _beats(scores: Scores, guess: Responses) -> bool:
    """Return whether the default test of a pair finds it better than this guess, whose errors go with its own."""
    target = scores.rows.target

    def constant(split: int, rows: Any, responses: Responses) -> Responses:
        return take_responses(guess, np.zeros(len(responses["predict"]), dtype=np.intp))

    if scores.formula_inputs is None:
        return False
    with quietly(), suppress(ValueError):
        other = Scores.compute(scores.predictions.mapped(constant, target), scores.metric)
        result = run_test(default_test([(scores, other)]), ("ours", "guess"), {"ours": scores, "guess": other})[0]
        return result.pvalue < 0.05 and result.difference > 0
    return False


def _maximised_loss(metric: Metric) -> Iterator[Note]:
    if metric.sign > 0 and metric.traits.ideal is None and str(metric.function).endswith(("loss", "error", "deviance")):
        message = (
            f"{metric.title} is a loss, but more of it counts as better. Pass greater_is_better=False to make_scorer."
        )
        yield Note("maximised_loss", message)


def _overfitting(scores: Scores) -> Iterator[Note]:
    if scores.training is None:
        return
    metric = scores.metric
    training, test = float(scores.training.mean()), scores.estimate
    is_loss = metric.sign < 0 and metric.range[1] > 1
    if (test < 2 * training) if is_loss else (metric.range[1] == 1 and training - test > _OVERFITTING_GAP):
        yield Note(
            "overfitting",
            f"{metric.title} is {format_estimate(metric.sign * training)} on training rows but "
            f"{format_estimate(metric.sign * test)} on test rows. More regularisation or more data may help.",
        )


def grid_edges(log: FitLog) -> Iterator[str]:
    """Yield a message for each parameter whose smallest or largest value mostly won."""
    if log.tuning is not None:
        for family in log.families or [""]:
            members = [not family or params["family"] == family for params in log.tuning.params]
            yield from _edges(log.tuning, members, log.n_features)


def _edges(tuning: Tuning, members: list[bool], n_features: int | None) -> Iterator[str]:
    means = np.nan_to_num(tuning.means, nan=-np.inf)
    settings = [params if is_member else {} for params, is_member in zip(tuning.params, members, strict=True)]
    for name in tuning.names:
        values = [params[name] for params in settings if name in params]
        numbers = sorted({value for value in values if is_number(value)})
        is_sampled = any(key.rpartition(" ")[2] == name for key in tuning.distributions or ())  # its edges are chance
        if len(numbers) < 3 or is_sampled:
            continue
        edges = []
        if not _is_least_possible(name, numbers[0]):
            edges.append(("smallest", numbers[0], "smaller"))
        # Nothing lies beyond the largest number if the grid also holds None or "all".
        if all(map(is_number, values)) and not _is_greatest_possible(name, numbers, n_features):
            edges.append(("largest", numbers[-1], "larger"))
        for side, value, further in edges:
            at_edge = np.array([is_number(p.get(name)) and p[name] == value for p in settings])
            is_outright = means[:, at_edge].max(axis=1) > means[:, ~at_edge].max(axis=1)  # a tie shows nothing
            wins = int((at_edge[tuning.winners] & is_outright).sum())
            if wins >= _MOSTLY * len(means):
                often = f" in {wins} of {len(means)} splits" if len(means) > 1 else ""
                yield f"The {side} {name} in the grid ({value:g}) was chosen{often}; try {further} values."


def _is_least_possible(name: str, value: Any) -> bool:
    return bool(value == 0 or (is_integer(value) and value == _LEAST_INTEGERS.get(name.rpartition("__")[2], 1)))


def _is_greatest_possible(name: str, numbers: list[Any], n_features: int | None) -> bool:
    value = numbers[-1]
    if value == 1 and not is_integer(value) and numbers[0] >= 0 and name.endswith(_FRACTIONS):
        return True
    if name.rpartition("__")[2] in _COUNT_FEATURES:
        return bool(value >= (n_features or math.inf))
    return bool(value == 100 and "percentile" in name)
